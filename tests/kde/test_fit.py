"""What `kde.fit` makes of each kind of data."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from parzax import kde

INF = np.inf


def compute_total_variation(density, truth):
    """The total variation, which is the truth's mean of `(1 - estimate / truth)⁺`."""
    x = truth.rvs(size=2000, random_state=1)
    return np.maximum(1 - np.asarray(density.pdf(x)) / truth.pdf(x), 0).mean()


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        (stats.gumbel_r(), {}),
        (stats.cauchy(), {}),
        (stats.semicircular(), {}),
        (stats.expon(), {"bounds": (0, INF)}),
        (stats.lognorm(2), {"bounds": (0, INF)}),
        (stats.beta(0.5, 2), {"bounds": (0, 1)}),
        (stats.vonmises(3), {"period": 2 * np.pi}),
        (stats.multivariate_t([0, 0], [[1, 0.99], [0.99, 1]], df=6), {}),
    ],
)
def test_fit_recovers_analytic_densities(truth, options):
    assert (
        compute_total_variation(kde.fit(truth.rvs(size=2000, random_state=0), **options), truth)
        < 0.045
    )


def test_fit_follows_a_curve(rng):
    x, noise = rng.normal(size=(2, 3000))
    density = kde.fit(np.c_[x, x**2 + noise / 3][:2000])
    truth = stats.norm.logpdf(x) + stats.norm.logpdf(noise / 3, scale=1 / 3)
    assert (truth - density.logpdf(np.c_[x, x**2 + noise / 3]))[2000:].mean() < 0.05


def test_fit_recovers_heavy_tailed_clusters(rng):
    parts = [stats.multivariate_t([m, 0], [[1, r], [r, 1]], df=5) for m, r in [(0, 0.9), (2, -0.9)]]
    train, test = (np.vstack([part.rvs(size, rng) for part in parts]) for size in (1000, 2000))
    truth = np.log(np.mean([part.pdf(test) for part in parts], 0))
    assert (truth - kde.fit(train).logpdf(test)).mean() < 0.02


def test_fit_resolves_many_narrow_modes(rng):
    density = kde.fit(np.round(rng.normal(0, 2, 1500)) + rng.normal(0, 0.08, 1500))
    assert_allclose(density.pdf([0, 0.5]), [0.197 * stats.norm.pdf(0, 0, 0.08), 0], atol=0.2)


@pytest.mark.parametrize("seed", range(2))
def test_fit_finds_modes_that_a_small_mixture_cannot_explain(seed):
    rng = np.random.default_rng(seed)
    points = rng.random((6000, 2))
    points = points[2 * rng.random(6000) < 1 + np.cos(4 * np.pi * points).prod(1)]
    # The true density scores 0.143, and a flat one 0.
    assert kde.fit(points[:2000], bounds=(0, 1)).logpdf(points[2000:]).mean() > 0.07


def test_fit_bins_many_samples_without_loss(rng):
    assert compute_total_variation(kde.fit(rng.gamma(3, size=100_000)), stats.gamma(3)) < 0.008


def test_fit_handles_bounds_on_many_axes(rng):
    train, test = abs(rng.normal(size=(2, 400, 5)))
    density = kde.fit(train, bounds=(0, INF))
    assert_allclose(
        density.logpdf(test).mean(), stats.halfnorm.logpdf(test).sum(1).mean(), atol=0.15
    )
    assert np.isfinite(density.logpdf(np.zeros(5)))
    assert_allclose((density.pdf(test) / stats.halfnorm.pdf(test).prod(1)).mean(), 1, atol=0.06)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_fit_ignores_units_and_row_order(rng, factor):
    data = rng.gumbel(size=(300, 2))
    x = rng.gumbel(size=(9, 2))
    moved = kde.fit((rng.permutation(data) + 50) * [factor, 1]).logpdf((x + 50) * [factor, 1])
    assert_allclose(moved + np.log(factor), kde.fit(data).logpdf(x), atol=2e-3)


@pytest.mark.parametrize("start", [np.float64(1.8e9), np.int64(18 * 10**17 + 1)])
def test_fit_keeps_the_precision_of_timestamps(rng, start):
    offsets = rng.normal(0, 300, 300).astype(int)
    x = np.array([-100, 7, 200])
    assert_allclose(kde.fit(start + offsets).pdf(start + x), kde.fit(offsets).pdf(x), 1e-3)


def test_fit_conditions_on_categories(rng):
    kind = rng.integers(3, size=3000)
    density = kde.fit(np.c_[10 * kind, rng.normal(4 * kind)], discrete=[0])
    near, far, unseen = density.conditional([[10, 4], [0, 4], [5, 4]], given=0)
    assert abs(near - 0.4) < 0.04 and far < 1e-3 and np.isnan(unseen)
    assert_allclose(density.marginal([0, 10, 20], 0), np.bincount(kind) / 3000, atol=0.005)
    assert density.quantile([0.1, 0.5, 0.9])[:, 0].tolist() == [0, 10, 20]
    assert_allclose(density.cdf([10, 4]), 0.5, atol=0.02)
    draws = density.sample(jax.random.key(0), 100)
    assert abs(draws[:, 1] - 0.4 * draws[:, 0]).max() < 4


def test_fit_follows_importance_weights(rng):
    data = rng.normal(0, 2, 3000)
    target = stats.norm(1, 0.5)
    assert (
        compute_total_variation(
            kde.fit(data, weights=target.pdf(data) / stats.norm.pdf(data, 0, 2)), target
        )
        < 0.04
    )


@pytest.mark.parametrize("step", [0.1, 1])
def test_fit_smooths_rounded_values(rng, step):
    assert (
        compute_total_variation(
            kde.fit(np.round(rng.normal(size=2000) / step) * step), stats.norm()
        )
        < 0.05
    )


def test_fit_separates_a_point_mass(rng):
    density = kde.fit(rng.exponential(size=2000) * (rng.random(2000) < 0.7), bounds=(0, INF))
    assert_allclose([density.cdf(0.01), density.pdf(0.2)], [0.307, 0.7 * np.exp(-0.2)], 0.12)
    (axis,), values = density.grid()
    assert_allclose(np.trapezoid(values, axis), 1, atol=0.01)


@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_fit_merges_chain_repeats(rng, order):
    chain = np.repeat(rng.normal(size=2000), rng.geometric(0.24, 2000))
    assert compute_total_variation(kde.fit(order(chain)), stats.norm()) < 0.03


def test_fit_discounts_serial_correlation(rng):
    chain = np.zeros(10_000)
    for i, step in enumerate(rng.normal(size=9999) * np.sqrt(1 - 0.99**2)):
        chain[i + 1] = 0.99 * chain[i] + step
    assert compute_total_variation(kde.fit(chain), stats.norm(chain.mean(), chain.std())) < 0.03


@pytest.mark.parametrize(("fill", "count"), [(-99999.0, 3), (999999999.0, 3000)])
def test_fit_isolates_fill_values(rng, fill, count):
    density = kde.fit(np.r_[rng.normal(size=2000), [fill] * count])
    fraction = 2000 / (2000 + count)
    assert_allclose(density.pdf([0, 1]), fraction * stats.norm.pdf([0, 1]), 0.06)
    assert_allclose(density.probability(fill - 9, fill + 9), 1 - fraction, 0.01)
    assert abs(density.quantile(density.cdf(0.5)) - 0.5) < 1e-4


def test_grid_resolves_the_peak_beside_long_tails(rng):
    for data, peak in [
        (rng.standard_cauchy(5000), 1 / np.pi),
        ([*rng.normal(size=999), -1e5], 0.4),
    ]:
        assert_allclose(kde.fit(data).grid()[1].max(), peak, 0.1)


@pytest.mark.parametrize("size", [1, 2, 7, 8, 20])
def test_fit_accepts_tiny_samples_and_constant_columns(rng, size):
    data = np.c_[rng.normal(size=size), np.full(size, 7654321.123)]
    density = kde.fit(data)
    assert np.isfinite(density.logpdf(data)).all()
    assert_allclose(density.marginal(7654321.123, 1), stats.norm.pdf(0), 0.2)
    assert_allclose(density.cdf([INF, INF]), 1, 1e-6)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([0, np.nan], {}, "`data` is not finite"),
        ([], {}, "`data` has shape"),
        ([1j], {}, "`data` must be an array of real numbers"),
        ([-1, 1], {"bounds": (0, INF)}, "`data` lies outside `bounds`"),
        ([0, 1], {"weights": [0, 0]}, "`weights` are all 0"),
        ([0, 1], {"period": 0}, "`period` must be above 0"),
        ([0, 1], {"discrete": [1]}, "`discrete` must be different axes"),
        (np.arange(2000), {"discrete": 0}, "2,000 categories"),
        (np.eye(99), {}, "99 columns"),
    ],
)
def test_fit_refuses_bad_arguments(data, options, message):
    with pytest.raises(ValueError, match=message):
        kde.fit(data, **options)


@pytest.mark.parametrize("transform", [jax.jit, jax.grad])
@pytest.mark.parametrize(
    "function",
    [
        kde.fit,
        kde.entropy,
        lambda data: kde.mutual_information(data, np.arange(9.0)),
        lambda x: kde.confidence_band(x, np.arange(20.0)),
    ],
)
def test_host_functions_name_a_pure_alternative(transform, function):
    with pytest.raises(ValueError, match=r"runs on the host.*pure alternative is .*`kde\."):
        transform(function)(np.arange(9.0))


@pytest.mark.parametrize("truth", [stats.uniform(), stats.beta(2, 1), stats.triang(0.3)])
def test_fit_follows_a_slope_between_bounds(truth):
    assert (
        compute_total_variation(kde.fit(truth.rvs(size=2000, random_state=0), bounds=(0, 1)), truth)
        < 0.015
    )


@pytest.mark.parametrize("size", [5, 60, 2000])
def test_fit_gives_constant_data_a_unit_variance(size):
    assert_allclose(kde.fit(np.full(size, 3.5)).covariance(), 1, 0.2)


def test_fit_keeps_quantiles_near_a_small_tied_sample():
    rng = np.random.default_rng(2)
    z = rng.normal(size=(2, 9))
    half_tied = np.r_[np.zeros(4), 1e6 + z[1, 4:]]
    data = np.c_[z[0].round(), half_tied, 1 + 1e-15 * rng.integers(0, 3, 9)]
    quantiles = kde.fit(data).quantile([0.1, 0.9])
    assert (abs(quantiles - np.median(data, 0)) < 10 * np.ptp(data, axis=0)).all()
