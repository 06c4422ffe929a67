"""What every selector makes of units, weights, ties, Markov chains and boundaries."""

import numpy as np
import pytest
from compilation import jit_unoptimized
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from parzax import bandwidth

SEARCHES = [bandwidth.sheather_jones, bandwidth.likelihood_cv, bandwidth.least_squares_cv]
SELECTORS = [bandwidth.scott, bandwidth.silverman, *SEARCHES]
VALUES = np.sin(np.arange(50.0) ** 2)


def run_metropolis(rng, steps, walkers, stride):
    """A random walk on a standard normal, `(steps, walkers)`."""
    states = [rng.normal(size=walkers)]
    for move, uniform in zip(
        rng.normal(0, stride, (steps, walkers)), rng.random((steps, walkers)), strict=True
    ):
        old = states[-1]
        new = old + move
        states.append(np.where(uniform < np.exp((old**2 - new**2) / 2), new, old))
    return np.array(states[1:])


@pytest.mark.parametrize("select", SELECTORS)
@given(st.floats(-9, 9), st.floats(-1e6, 1e6), st.permutations(range(50)))
def test_selectors_ignore_units_and_row_order(select, power, shift, order):
    assert_allclose(select((VALUES[order] + shift) * 10**power), select(VALUES) * 10**power, 2e-3)


@pytest.mark.parametrize("select", SELECTORS)
def test_selectors_ignore_samples_without_weight(select):
    weights = np.append(np.ones(50), [0, 0])
    assert_allclose(select(np.append(VALUES, [0.1, 1e6]), weights=weights), select(VALUES), 0.01)


@pytest.mark.parametrize("select", SELECTORS)
def test_selectors_work_under_jit(rng, select):
    data = rng.normal(size=40)
    assert_allclose(jit_unoptimized(select)(data), select(data), 0.005)


@pytest.mark.parametrize("select", SEARCHES)
@pytest.mark.parametrize("size", [500, 50_000])
def test_selectors_do_not_collapse_on_rounded_or_duplicated_data(rng, select, size):
    data = rng.normal(size=size)
    ideal = 1.06 * size**-0.2
    assert max(0.2, ideal / 2) * 0.99 <= select(np.round(data * 5) / 5) < max(0.4, 2 * ideal)
    assert ideal / 2 < select(np.repeat(data, 2)) < 2 * ideal


@pytest.mark.parametrize("select", SELECTORS)
def test_selectors_discount_a_markov_chain(rng, select):
    draws = rng.normal(size=500)
    assert 1 / 1.5 < select(np.repeat(draws, rng.geometric(0.24, 500))) / select(draws) < 1.5
    interleaved = run_metropolis(rng, 200, 10, 5.0).ravel()
    assert 0.15 < select(interleaved) < 0.6
    # Steps of 0.2 take about a hundred to cross the density, so this is worth about 100 samples.
    assert 0.2 < select(run_metropolis(rng, 10_000, 1, 0.2)[:, 0]) < 0.7


def test_scott_keeps_chance_ties_in_small_rounded_samples(rng):
    tables = rng.normal(size=(200, 80)).round(1)
    assert_allclose([bandwidth.scott(t) for t in tables], tables.std(1, ddof=1) * 80**-0.2, 1e-5)


def test_scott_detects_chains_under_jit_but_not_sorted_tables(rng):
    chain = run_metropolis(rng, 500, 4, 0.7).ravel()
    assert bandwidth.scott(chain) > 1.2 * chain.std() * 2000**-0.2
    assert_allclose(jit_unoptimized(bandwidth.scott)(chain), bandwidth.scott(chain), 1e-4)
    draws = rng.normal(size=2000)
    for table in (np.sort(draws).round(1), draws + 9 * (np.arange(2000) // 700), draws.round()):
        assert_allclose(bandwidth.scott(table), table.std(ddof=1) * 2000**-0.2, 1e-5)


@pytest.mark.parametrize("select", [*SELECTORS, bandwidth.full_matrix, bandwidth.plug_in_matrix])
def test_selectors_ignore_the_wrap_around_point(rng, select):
    angles = rng.normal(0, 20, 60)
    assert_allclose(select(angles % 360, period=360), select(angles), 0.01)
    with pytest.raises(ValueError, match="`data` lies outside `bounds`"):
        select(angles, bounds=(0, np.inf))


@pytest.mark.parametrize("select", [bandwidth.sheather_jones, bandwidth.least_squares_cv])
def test_selectors_ignore_the_jump_at_a_bound(select):
    half = stats.halfnorm.ppf((np.arange(5000) + 0.5) / 5000)
    # The reflected estimate of a half normal is that of the whole, from twice the samples.
    ideal = 1.06 * 10_000**-0.2
    assert select(half) < ideal / 2 < select(half, bounds=(0, np.inf))
    assert_allclose(bandwidth.sheather_jones(half, bounds=(0, np.inf)), ideal, 0.05)
