"""Entropy and mutual information have known values, and obey their laws."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from parzax import kde

SIZE = 400
# Each turns standard normal values into a column of one type.
COLUMN_TYPES = {
    "normal": np.asarray,
    "heavy tails": lambda z: stats.cauchy.ppf(stats.norm.cdf(z)),
    "counts": lambda z: stats.poisson.ppf(stats.norm.cdf(z), 3),
    "zeros": lambda z: np.exp(z) * (z > 0.25),
    "rare label": lambda z: 1.0 * (z > 1.6),
    "rounded": lambda z: np.round(z, 1),
}
column_types = st.sampled_from(list(COLUMN_TYPES)).map(COLUMN_TYPES.get)
seeds = st.integers(0, 1000)


def draw_normals(seed):
    return np.random.default_rng(seed).normal(size=(2, SIZE))


def test_entropy_matches_the_formula(rng):
    assert_allclose(kde.entropy(rng.exponential(size=3000), bounds=(0, np.inf)), 1, atol=0.05)
    # On its own samples, a Gaussian in 12 dimensions would read 0.22 too low.
    data = rng.normal(size=(200, 12))
    assert_allclose(kde.entropy(data), -stats.norm.logpdf(data).sum(1).mean(), atol=0.1)


def test_entropy_of_counts_ignores_units_and_derived_columns(rng):
    counts = rng.poisson(1.5, 2000)
    expected = kde.entropy(counts)
    assert_allclose(expected, stats.poisson.entropy(1.5), atol=0.04)
    for data in (2.54 * counts, np.exp(counts), np.c_[counts, counts % 2]):
        assert_allclose(kde.entropy(data), expected)


def test_entropy_ignores_copies_linear_functions_and_constants():
    a, b = draw_normals(0)
    assert kde.entropy(np.c_[a, np.exp(-a), b, a - 2 * b, np.ones(SIZE)]) == kde.entropy(
        np.c_[a, b]
    )
    assert kde.entropy(np.ones(SIZE)) == 0


def test_entropy_of_bell_shaped_counts_ignores_units(rng):
    counts = rng.binomial(20, 0.5, SIZE)
    assert_allclose(kde.entropy(2.54 * counts), stats.binom.entropy(20, 0.5), atol=0.08)


def test_entropy_of_a_density_shifts_with_its_units(rng):
    data = rng.gumbel(size=SIZE)
    assert_allclose(kde.entropy(1000 * data), kde.entropy(data) + np.log(1000), atol=2e-3)


def test_mutual_information_matches_the_formula(rng):
    x, noise = rng.normal(size=(2, 1000))
    assert_allclose(kde.mutual_information(np.exp(x), x + noise), np.log(2) / 2, atol=0.06)
    assert kde.mutual_information(x, noise) < 0.01
    kind = rng.integers(2, size=1000)
    assert_allclose(kde.mutual_information(kind, x + 20 * kind, discrete=0), np.log(2), atol=0.02)


def test_mutual_information_resolves_sharp_edges(rng):
    """The mixture alone reads 0.09 too low. Every row has nearly the same log ratio."""
    x, noise = rng.random((2, 500))
    assert_allclose(kde.mutual_information(x, (x + 0.4 * noise) % 1), -np.log(0.4), atol=0.05)


@pytest.mark.parametrize("correlation", [0.999, 0.9999])
def test_mutual_information_allows_for_the_noise_of_ranks(rng, correlation):
    """The fit to the scores reads about 0.15 and 0.3 too low, or too high if on a lattice."""
    x, y = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 500).T
    expected = -np.log(1 - np.corrcoef(x, y)[0, 1] ** 2) / 2
    assert_allclose(kde.mutual_information(x, y), expected, rtol=0.025)


def test_mutual_information_finds_a_pattern_of_many_modes(rng):
    points = rng.random((1000, 2))
    ratios = 1 + np.cos(4 * np.pi * points).prod(1)  # of the density to its uniform marginals
    is_accepted = 2 * rng.random(1000) < ratios
    expected = np.log(ratios[is_accepted]).mean()
    assert_allclose(kde.mutual_information(*points[is_accepted].T), expected, atol=0.05)


def test_mutual_information_of_independent_ties_is_zero(rng):
    assert kde.mutual_information(*np.random.default_rng(0).poisson(3, (2, 500))) < 0.01
    assert (
        kde.mutual_information(*rng.lognormal(size=(2, 500)) * (rng.random((2, 500)) < 0.4)) < 0.02
    )
    assert kde.mutual_information(*rng.permutation(np.tile(draw_normals(0), 3), axis=1)) < 0.01


def test_mutual_information_of_a_label_with_itself_is_its_entropy(rng):
    label = rng.permutation(500) < 25
    assert_allclose(kde.mutual_information(label, label, discrete=1), 0.199, atol=0.003)


@settings(max_examples=6)
@given(column_types, column_types, seeds)
def test_mutual_information_of_independent_columns_is_zero(first_type, second_type, seed):
    a, b = draw_normals(seed)
    assert 0 <= kde.mutual_information(first_type(a), second_type(b)) < 0.02


@settings(max_examples=3)
@given(st.sampled_from(["counts", "rare label"]), seeds)
def test_mutual_information_is_bounded_by_a_discrete_entropy(name, seed):
    z, _ = draw_normals(seed)
    label = COLUMN_TYPES[name](z)
    entropy = kde.entropy(label, discrete=0)
    assert 0.8 * entropy < kde.mutual_information(label, z) <= entropy


@settings(max_examples=3)
@given(column_types, seeds)
def test_mutual_information_ignores_units_monotone_maps_and_copies(column_type, seed):
    z, noise = draw_normals(seed)
    x = column_type(z)
    mapped = np.c_[np.arcsinh(x), 1.8 * x + 32, -x]
    assert kde.mutual_information(mapped, 1e9 * np.exp(z + noise)) == kde.mutual_information(
        x, z + noise
    )


def test_mutual_information_ignores_a_derived_column():
    a, noise = draw_normals(0)
    expected = kde.mutual_information(a, a + noise)
    assert_allclose(expected, np.log(2) / 2, atol=0.07)
    assert_allclose(kde.mutual_information(np.c_[a**2, a], a + noise), expected, atol=0.02)


def test_mutual_information_refuses_sides_of_different_lengths():
    with pytest.raises(ValueError, match="`x` has 2 rows"):
        kde.mutual_information([0, 1], [0, 1, 2])


def test_entropy_keeps_a_column_that_is_constant_in_the_complete_rows():
    first = np.r_[np.zeros(100), np.arange(100) % 4]
    second = np.ma.masked_array(np.arange(200) % 2, np.arange(200) >= 100)
    first_entropy = stats.entropy([125, 25, 25, 25])
    assert first_entropy < kde.entropy(np.ma.column_stack([first, second])) < first_entropy + 0.8


def test_mutual_information_refuses_empty_samples():
    with pytest.raises(ValueError, match="`x` has shape"):
        kde.mutual_information([], [])
