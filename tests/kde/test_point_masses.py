"""Columns with ties, several scales or far outliers: every method agrees with the data."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from compilation import jit_unoptimized
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from parzax import kde, plots

KEY = jax.random.key(0)
INF = np.inf


@pytest.fixture(scope="module")
def incomes():
    rng = np.random.default_rng(0)
    return rng.permutation(np.r_[np.zeros(450), rng.lognormal(10, 0.6, 550)])


@pytest.fixture(scope="module")
def income_density(incomes):
    return kde.fit(incomes, bounds=(0, INF))


def test_point_mass_has_its_frequency_in_every_method(incomes, income_density):
    density = income_density
    assert_allclose([density.cdf(0), density.cdf(1), density.pdf(0)], 0.45, atol=0.001)
    assert_allclose(density.probability([-1, 0], [0, INF]), [0.45, 0.55], atol=1e-6)
    assert density.quantile([0.01, 0.44]).tolist() == [0, 0]
    assert_allclose(density.quantile(0.725), np.exp(10), 0.06)
    assert_allclose(np.mean(density.sample(KEY, 4000) == 0), 0.45, atol=0.025)
    assert_allclose(density.pdf(2e4), 0.55 * stats.lognorm.pdf(2e4, 0.6, scale=np.exp(10)), 0.1)
    assert_allclose([density.mean(), density.covariance()], [incomes.mean(), incomes.var()], 0.1)
    assert density.modes()[0] == 0
    (axis,), values = density.grid()
    assert_allclose(np.trapezoid(values, axis), 1, atol=0.01)


@pytest.mark.parametrize("reorder", [np.sort, lambda x: x[np.argsort(x > 0, kind="stable")]])
def test_point_mass_does_not_depend_on_row_order(incomes, income_density, reorder):
    density = kde.fit(reorder(incomes), bounds=(0, INF))
    assert_allclose(density.cdf([0, 2e4]), income_density.cdf([0, 2e4]), 1e-5)


def test_point_mass_under_jit_equals_host_result(income_density):
    def evaluate_methods(x, q):
        return income_density.logpdf(x), income_density.cdf(x), income_density.quantile(q)

    arguments = np.array([0, 2e4]), np.array([0.2, 0.8])
    assert_allclose(
        jit_unoptimized(evaluate_methods)(*arguments), evaluate_methods(*arguments), 1e-4
    )


def test_plot_shows_point_mass_and_continuous_part(income_density):
    ax = plots.density(*income_density.grid())
    assert_allclose(ax.figure.axes[1].lines[0].get_xydata(), [[0, 0.45]], atol=0.005)
    assert ax.get_ylim()[1] < 2 * income_density.pdf(1.5e4)
    plt.close(ax.figure)


DISCRETE_COLUMNS = {
    "rare ones": lambda rng: rng.random(500) < 0.09,
    "ratings": lambda rng: rng.choice(5, 500, p=[0.15, 0.05, 0.1, 0.25, 0.45]) + 1,
    "counts": lambda rng: rng.poisson(1.5, 500),
    "zero-inflated counts": lambda rng: rng.poisson(4, 500) * (rng.random(500) < 0.5),
    "irregular values": lambda rng: rng.choice([0.1, 1.7, 9.3, 250], 500),
}


@pytest.mark.parametrize("name", DISCRETE_COLUMNS)
def test_discrete_column_keeps_its_values(rng, name):
    data = DISCRETE_COLUMNS[name](rng).astype(float)
    density = kde.fit(data)
    values, counts = np.unique(data, return_counts=True)
    assert_allclose(density.cdf(values), counts.cumsum() / 500, atol=0.002)
    assert_allclose(density.pdf(values), counts / 500, atol=0.002)
    assert np.isin(density.sample(KEY, 4000), values).all()
    assert density.quantile(0.53) == np.quantile(data, 0.53, method="inverted_cdf")
    assert -INF < density.logpdf(values[-1] + 1) < density.logpdf(values).min()


def test_censored_column_has_a_point_mass_at_each_end(rng):
    density = kde.fit(rng.normal(size=2000).clip(-1, 1.5))
    values, probabilities = density.get_point_masses()
    assert_array_equal(values, [-1, 1.5])
    assert_allclose(probabilities, stats.norm.cdf([-1, -1.5]), atol=0.02)


@pytest.mark.parametrize("name", ["duplicates", "bootstrap", "rounded", "logarithm of rounded"])
def test_ties_of_a_continuous_column_are_no_point_masses(rng, name):
    values = rng.gamma(9, size=300)
    data = {
        "duplicates": np.tile(values, 5),
        "bootstrap": rng.choice(values, 1000),
        "rounded": np.round(values * 2) / 2,
        "logarithm of rounded": np.log(np.round(values * 5)),
    }[name]
    assert not len(kde.fit(rng.permutation(data)).get_point_masses()[0])


@pytest.mark.parametrize("rate", [0.5, 3, 30])
def test_counts_have_the_same_density_in_other_units(rng, rate):
    counts = rng.poisson(rate, 500)
    scaled = kde.fit(2.54 * counts).logpdf(2.54 * counts) + np.log(2.54)
    assert_allclose(scaled, kde.fit(counts).logpdf(counts), atol=2e-3)


def test_point_masses_can_be_switched_off(incomes):
    density = kde.fit(incomes, bounds=(0, INF), point_masses=False)
    assert density.cdf(0) == 0
    assert_allclose(density.cdf(200), 0.45, atol=0.02)


@pytest.mark.parametrize("zero_count", [15, 300])  # integrated out, and fitted separately
def test_point_mass_in_a_joint_density(rng, zero_count):
    x, noise = rng.normal(size=(2, 600))
    y = np.where(np.arange(600) < zero_count, 0, 5 + x + noise / 2)
    data = rng.permutation(np.c_[x, y])
    density = kde.fit(data)
    fraction = zero_count / 600
    assert_allclose(density.pdf([0, 0]), fraction * stats.norm.pdf(0), 0.35)
    assert_allclose(density.cdf([0.5, 5]), (data <= [0.5, 5]).all(1).mean(), atol=0.03)
    assert_allclose(density.covariance(), np.cov(data.T), 0.1, 0.1)
    at_zero = density.given(1, 0.0)
    assert_allclose(at_zero.pdf(0.3), density.conditional([0.3, 0], 1), 1e-5)
    assert_allclose(at_zero.cdf(0.3), density.cdf([0.3, 0]) / density.cdf([INF, 0]), atol=0.005)
    assert_allclose(
        jit_unoptimized(density.logpdf)(data[:9] * [1, 0]), density.logpdf(data[:9] * [1, 0]), 1e-4
    )


@pytest.mark.parametrize("factor", [1e3, 1e6, 1e12])
@pytest.mark.parametrize("bounds", [None, (0, INF)])
def test_values_in_two_units_keep_both_clusters(rng, factor, bounds):
    data = rng.permutation(rng.lognormal(0, 0.5, 500) * np.repeat([1, factor], [350, 150]))
    density = kde.fit(data, bounds=bounds)
    assert_allclose(density.probability(0, 6), 0.7, atol=0.015)
    assert_allclose(density.cdf([1, factor]), [0.35, 0.85], atol=0.05)


@pytest.mark.parametrize(("scale", "count"), [(1e12, 75), (1e30, 75), (1e4, 250), (1e6, 400)])
def test_far_outliers_leave_cdf_quantile_and_draws_consistent(rng, scale, count):
    data = rng.permutation(rng.normal(size=500) * np.repeat([scale, 1], [count, 500 - count]))
    density = kde.fit(data)
    q = np.array([0.001, 0.01, 0.3, 0.5, 0.9, 0.99])
    quantiles = density.quantile(q)
    assert_allclose(density.cdf(quantiles), q, atol=1e-5)
    assert_allclose((density.sample(KEY, 4000)[:, None] <= quantiles).mean(0), q, atol=0.025)
    assert_allclose(density.probability(-1, 1), np.mean(abs(data) < 1), atol=0.04)


def test_default_grid_and_plot_hold_a_small_far_mode(rng):
    density = kde.fit(rng.normal(size=1000) + 30 * (rng.random(1000) < 0.04))
    ax = plots.density(*density.grid())
    low, high = ax.get_xlim()
    assert -7 < low < -3 and 32 < high < 37
    plt.close(ax.figure)


def test_default_grid_ends_near_the_data(rng):
    durations = np.r_[rng.normal(2, 0.3, 100), 5.5 - rng.gamma(6, 0.2, 199)].clip(0.8, 5.5)
    (axis,), _ = kde.fit(durations).grid()
    assert 0 < axis[0] < durations.min() + 0.2 and durations.max() - 0.2 < axis[-1] < 6.3
