import jax
import numpy as np
import pytest
import reference
from compilation import jit_unoptimized
from numpy import inf
from numpy.testing import assert_allclose
from scipy import integrate, stats

from parzax import kde, kernels

DATA = np.array([0.05, 0.3, 0.35, 0.9])
OPTIONS = {"weights": np.array([1.0, 2, 0, 3]), "scales": np.array([1.0, 0.5, 1, 2])}
KEY = jax.random.key(0)
domains = pytest.mark.parametrize(
    "domain",
    [{}, {"bounds": (0, 1)}, {"bounds": (0, inf)}, {"bounds": (-inf, 1)}, {"period": 1}],
    ids=str,
)


@domains
@pytest.mark.parametrize("name", ["gaussian", "epanechnikov"])
def test_cdf_quantile_and_sample_describe_the_density(domain, name):
    low, high = np.clip(domain.get("bounds", (0, 1) if domain else (-inf, inf)), -6, 7)
    x = np.linspace(low, high, 4001)
    density = reference.pdf(x, DATA, 0.4, name, **OPTIONS, **domain)
    mass = integrate.cumulative_trapezoid(density, x, initial=0)
    options = OPTIONS | domain | {"kernel": kernels.BY_NAME[name]}
    assert_allclose(kde.cdf(x, DATA, 0.4, **options), mass, atol=1e-4)
    q = np.array([0.01, 0.4, 0.97])
    assert_allclose(np.interp(kde.quantile(q, DATA, 0.4, **options), x, mass), q, atol=1e-4)
    draws = kde.sample(KEY, 3000, DATA, 0.4, **options)
    assert stats.kstest(draws, lambda v: np.interp(v, x, mass)).pvalue > 1e-3


def test_cdf_and_quantile_reach_the_ends_of_the_support():
    assert_allclose(kde.cdf([-inf, inf], DATA, 0.4), [0, 1], atol=1e-6)
    assert_allclose(kde.cdf([-1, 2], DATA, 0.4, bounds=(0, 1)), [0, 1], atol=1e-6)
    assert_allclose(kde.quantile([0, 1], DATA, 0.4), [-inf, inf])
    assert_allclose(kde.quantile([0, 1], DATA, 0.4, kernel=kernels.box), [-0.15, 1.1], atol=1e-6)


def test_cdf_is_a_product_over_axes(rng):
    x, data = rng.normal(size=(2, 10, 2))
    expected = stats.norm.cdf(x[:, None], data, [0.3, 0.8]).prod(2).mean(1)
    assert_allclose(kde.cdf(x, data, [0.3, 0.8]), expected, atol=1e-6)


def test_cdf_quantile_and_sample_have_gradients_under_jit():
    width_gradient = jit_unoptimized(
        jax.grad(lambda h: kde.quantile(0.9, [3.0], h, bounds=(-50, inf)))
    )(2.0)
    assert width_gradient == pytest.approx(stats.norm.ppf(0.9), rel=1e-3)
    query_gradient = jit_unoptimized(jax.grad(lambda x: kde.cdf(x, DATA, 0.4, period=1).sum()))(
        np.array([0.2])
    )
    assert_allclose(query_gradient, reference.pdf([0.2], DATA, 0.4, period=1), 1e-4)
    data_gradient = jit_unoptimized(jax.grad(lambda data: kde.sample(KEY, 50, data, 0.4).mean()))(
        DATA
    )
    assert data_gradient.sum() == pytest.approx(1)


def test_sample_with_a_matrix_has_its_covariance():
    matrix = np.array([[1.0, 0.5], [-0.3, 2.0]])
    draws = kde.sample(KEY, 20_000, np.zeros((1, 2)), matrix)
    assert_allclose(np.cov(draws.T), matrix @ matrix.T, atol=0.1)


def test_levels_match_the_formula_for_a_normal():
    mass = np.array([0.5, 0.9])
    assert_allclose(kde.levels(KEY, mass, np.zeros((1, 2)), 1.0) * 2 * np.pi, 1 - mass, atol=0.015)


@pytest.mark.parametrize("fill", [999_999_999.0, -9.97e36])
def test_quantile_is_precise_beside_a_majority_of_fill_values(fill):
    z = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    data = np.append(z, np.full(600, fill))
    q = np.array([0.1, 0.2, 0.3]) + 0.6 * (fill < 0)
    assert_allclose(kde.quantile(q, data, 0.3), [-0.704, 0, 0.704], atol=1e-3)
    assert_allclose(kde.pdf(z, data, 0.3), 0.4 * reference.pdf(z, z, 0.3), 1e-4)


def test_quantile_is_precise_in_each_of_two_far_clusters():
    actual = kde.quantile([0.05, 0.95], [-1e9, 1e9], 1.0)
    assert_allclose(actual - [-1e9, 1e9], stats.norm.ppf([0.1, 0.9]), atol=1e-4)
