"""The methods of a fitted density agree with each other, on the host and under transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compilation import jit_unoptimized
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from parzax import kde
from parzax.kde._mixture import mixture

KEY = jax.random.key(0)
INF = np.inf


@pytest.fixture(scope="module")
def plane():
    """An angle, and a proportion that depends on it."""
    rng = np.random.default_rng(0)
    angle = rng.vonmises(0, 1, 300)
    data = np.c_[angle, rng.beta(2 + np.sin(angle), 1.5)]
    return kde.fit(data, period=[2 * np.pi, INF], bounds=([-INF, 0], [INF, 1]))


@pytest.fixture(scope="module")
def mesh(plane):
    a = np.linspace(0, 2 * np.pi, 61)
    b = np.linspace(0, 1, 201)
    return a, b, np.asarray(plane.pdf(np.stack(np.meshgrid(a, b, indexing="ij"), -1)))


@pytest.fixture(scope="module")
def normal():
    return kde.fit(stats.norm.ppf((np.arange(2000) + 0.5) / 2000))


def test_cdf_is_the_integral_and_ends_at_one(plane, mesh):
    a, b, values = mesh
    mass = cumulative_trapezoid(cumulative_trapezoid(values, b), a, axis=0)
    assert_allclose(mass[-1, -1], 1, atol=2e-3)
    for i, j in [(9, 50), (40, 120), (60, 200)]:
        assert_allclose(plane.cdf([a[i], b[j]]), mass[i - 1, j - 1], atol=2e-3)
    box = mass[39, 119] - mass[8, 119] - mass[39, 49] + mass[8, 49]
    assert_allclose(plane.probability([a[9], b[50]], [a[40], b[120]]), box, atol=2e-3)


def test_marginal_and_conditional_match_quadrature(plane, mesh):
    a, b, values = mesh
    assert_allclose(plane.marginal(b, 1), np.trapezoid(values, a, axis=0), 1e-3)
    sliced = values[7] / np.trapezoid(values[7], b)
    assert_allclose(plane.given(0, a[7] - 2 * np.pi).pdf(b), sliced, 3e-3)
    assert_allclose(plane.conditional(np.c_[np.full(201, a[7]), b], 0), sliced, 3e-3)
    assert_allclose(plane.keep([1, 0]).pdf([b[30], a[7]]), values[7, 30], 1e-5)


def test_sample_agrees_with_quantiles_and_levels(plane):
    draws = plane.sample(KEY, 4000)
    for axis in range(2):
        assert stats.kstest(draws[:, axis], plane.keep(axis).cdf).pvalue > 0.01
    assert_allclose(plane.cdf([2, 0.5]), (draws <= [2, 0.5]).all(1).mean(), atol=0.02)
    assert_allclose(plane.keep(1).cdf(plane.quantile([0, 0.3, 1])[:, 1]), [0, 0.3, 1], atol=1e-6)
    level = plane.levels(jax.random.key(1), 0.8, draws=4000)
    assert_allclose((plane.pdf(draws) > level).mean(), 0.8, atol=0.03)


def test_grid_covers_the_domain(plane):
    (a, b), values = plane.grid(size=(40, 60))
    assert_allclose([a[0], a[-1], b[0], b[-1]], [0, 2 * np.pi, 0, 1])
    assert_allclose(np.trapezoid(np.trapezoid(values, b), a), 1, atol=5e-3)
    assert_allclose(values[5, 30], plane.pdf([a[5], b[30]]), 1e-5)


def test_logpdf_handles_any_shape_and_far_points(plane, normal):
    shapes = [(2,), (0, 2), (3, 4, 2)]
    assert [plane.logpdf(np.zeros(shape)).shape for shape in shapes] == [(), (0,), (3, 4)]
    assert [normal.cdf(np.zeros(shape)).shape for shape in [(), (3, 1), (3, 2)]] == [
        (),
        (3,),
        (3, 2),
    ]
    assert normal.sample(KEY, 3).shape == (3,) and plane.quantile([0.5]).shape == (1, 2)
    assert normal.pdf([-INF, 1e300]).tolist() == [0, 0] and plane.logpdf([0, 1.1]) == -INF


def test_logpdf_is_the_same_when_compiled(normal, monkeypatch):
    x = np.linspace(-4, 4, 20_000)
    expected = normal.logpdf(x)
    monkeypatch.setattr(mixture, "_COMPILATION_THRESHOLD", 0)
    assert_allclose(normal.logpdf(x), expected, atol=1e-4)


def test_logpdf_hessian_matches_finite_differences(plane):
    def differentiate_numerically(function, x, step=0.01):
        return np.array([function(x + e) - function(x - e) for e in step * np.eye(2)]) / 2 / step

    x = np.array([0.1, 0.4])
    hessian = jit_unoptimized(jax.hessian(kde.Density.logpdf, 1))(plane, x)
    expected = differentiate_numerically(lambda x: differentiate_numerically(plane.logpdf, x), x)
    assert_allclose(hessian, expected, 0.01, 0.01)


def test_quantile_has_a_second_derivative(normal):
    z = stats.norm.ppf(0.9)
    assert_allclose(
        jit_unoptimized(jax.hessian(normal.quantile))(0.9), z / stats.norm.pdf(z) ** 2, 0.02
    )


def test_given_works_under_vmap_and_grad(rng):
    x, noise = rng.normal(size=(2, 1000))
    density = kde.fit(np.c_[x, 2 * x + noise])
    curve = jax.vmap(jax.value_and_grad(lambda at: density.given(0, at).quantile(0.9)))
    values, slopes = jit_unoptimized(curve)(jnp.array([-1, 1, jnp.nan]))
    assert_allclose(values, np.array([-2, 2, np.nan]) + stats.norm.ppf(0.9), atol=0.15)
    assert_allclose(slopes[:2], 2, atol=0.15)
    with pytest.raises(TypeError, match="no derivative in the weights"):
        jax.eval_shape(jax.grad(lambda at: density.given(0, at).sample(KEY, 9).mean()), 0.0)


def test_sample_and_pdf_work_under_jit(normal):
    def sample_and_evaluate(density, key, x):
        return density.sample(key, 9), density.pdf(x)

    draws, values = jit_unoptimized(sample_and_evaluate)(normal, KEY, np.array([0, np.nan, INF]))
    assert_allclose(draws, normal.sample(KEY, 9), atol=1e-4)
    assert_allclose(values, [stats.norm.pdf(0), np.nan, 0], 0.01)


def test_modes_finds_peaks_on_bounds_and_periods(rng):
    data = np.r_[rng.exponential(size=1200), rng.normal(6, 0.7, 600)]
    assert_allclose(kde.fit(data, bounds=(0, INF)).modes(), [0, 6], atol=0.15)
    angles = np.r_[rng.normal([0, 0], [9, 1], (600, 2)), rng.normal([150, 4], [9, 1], (300, 2))]
    modes = kde.fit(angles, period=[360, INF]).modes()
    assert_allclose(((modes + 90) % 360 - 90) / [9, 1], [[0, 0], [150 / 9, 4]], atol=0.25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.pdf([0, 1, 2]), r"`x` has shape \(3,\)"),
        (lambda d: d.cdf([0, np.nan]), "`x` holds NaN"),
        (lambda d: d.quantile(2), "`q` must lie between"),
        (lambda d: d.given(1, 2.0), "`values` cannot occur"),
        (lambda d: d.given([0, 1], [0, 0]), "must leave an axis"),
        (lambda d: d.keep(2), "`axes` must be different axes"),
    ],
)
def test_density_refuses_bad_arguments(plane, call, message):
    with pytest.raises(ValueError, match=message):
        call(plane)
