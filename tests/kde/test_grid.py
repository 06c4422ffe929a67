from functools import partial

import jax
import numpy as np
import pytest
import reference
from compilation import jit_unoptimized
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from scipy.stats import norm

from parzax import kde, kernels

MATRIX = np.array([[0.1, 0.03], [-0.05, 0.08]])
domains = pytest.mark.parametrize(
    "domain", [{}, {"bounds": (0, 1)}, {"bounds": (0, inf)}, {"period": 0.8}], ids=str
)


def make_grid_points(axes):
    return np.stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")], 1)


def compute_expected_grid(axes, data, h, weights=None, **domain):
    """Return the Gaussian estimate on a grid, from one kernel matrix for each axis."""
    low, high = domain.get("bounds", (-inf, inf))
    period = domain.get("period", inf)
    weights = np.ones(len(data)) if weights is None else weights
    operands = [weights / weights.sum(), [0]]
    for index, (axis, column) in enumerate(zip(axes, data.reshape(len(data), -1).T, strict=True)):
        images = np.array(reference.images(np.clip(axis, low, high), low, high, period, 4))
        operands += [norm.pdf(images[:, None], column[:, None], h).sum(0), [0, index + 1]]
    return np.einsum(*operands, list(range(1, len(axes) + 1))).ravel()


def assert_near(actual, expected, fraction_of_peak):
    assert_allclose(np.ravel(actual), expected, rtol=0, atol=fraction_of_peak * np.max(expected))


@domains
@pytest.mark.parametrize(
    ("dim", "size", "h", "sample_count"),
    [(1, 301, 0.05, 700), (2, (41, 50), 0.1, 20), (2, (41, 50), 0.1, 700), (3, 14, 0.3, 700)],
)
def test_grid_matches_the_exact_density(rng, domain, dim, size, h, sample_count):
    data = rng.beta(0.7, 2, (sample_count, dim))
    options = {"weights": rng.random(sample_count)} | domain
    axes, density = kde.grid(data, h, size=size, **options)
    assert density.shape == tuple(map(len, axes))
    assert np.asarray(density).min() >= 0
    assert_near(density, compute_expected_grid(axes, data, h, **options), 1e-3)


@pytest.mark.parametrize("name", kernels.BY_NAME)
def test_grid_matches_formula_for_every_kernel(rng, name):
    data = rng.normal(size=5000)
    (axis,), density = kde.grid(data, 0.5, kernel=kernels.BY_NAME[name])
    assert_near(
        np.asarray(density)[::7],
        reference.pdf(axis[::7], data, 0.5, name),
        2e-2 if name == "box" else 2e-3,
    )


@pytest.mark.parametrize("limits", [(-1e-3, 1e-3), (2, 3), (-40, 40), (-inf, 0)])
def test_grid_counts_samples_outside_limits(rng, limits):
    data = np.append(rng.normal(size=3000), [] if limits[0] == -inf else [1e9])
    (axis,), density = kde.grid(data, 0.4, limits=limits)
    assert_near(density, reference.pdf(axis, data, 0.4), 1e-3)


@given(
    st.sampled_from(["gaussian", "box", "triangular"]), st.floats(-4, 0), st.sampled_from([2, 900])
)
def test_grid_preserves_mass_at_any_step(name, power, sample_count):
    data = np.sin(np.arange(sample_count) ** 2.0)
    kernel = kernels.BY_NAME[name]
    (axis,), density = kde.grid(data, 10**power, size=64, limits=(-7, 7), kernel=kernel)
    assert np.asarray(density).sum() * (axis[1] - axis[0]) == pytest.approx(1, abs=0.01)


@partial(jit_unoptimized, static_argnames="size")
def compute_grid_and_gradient(data, h, size, **domain):
    """Return the default grid, and the derivative in `h` of the density at 0."""

    def compute_density_at_zero(h):
        return kde.grid(data, h, size=size, limits=(0, 1), **domain)[1][0]

    return kde.grid(data, h, size=size, **domain), jax.grad(compute_density_at_zero)(h)


@domains
def test_grid_works_under_jit_and_grad(rng, domain):
    data = rng.random(2000)
    traced_domain = jax.tree.map(float, domain)  # both kinds of bounds then share a program
    (axes, density), gradient = compute_grid_and_gradient(data, 0.05, 200, **traced_domain)
    axes = [np.asarray(axis, float) for axis in axes]
    assert_near(density, compute_expected_grid(axes, data, 0.05, **domain), 1e-3)
    expected = reference.slope(lambda h: reference.pdf([0.0], data, h, **domain)[0], 0.05)
    assert_allclose(gradient, expected, 0.01, 1e-3)


def test_grid_accepts_bandwidth_matrix(rng):
    data = rng.random((3000, 2))
    axes, density = kde.grid(data, MATRIX, size=60, bounds=(0, 1))
    points = np.clip(make_grid_points(axes), 0, 1)
    expected = reference.pdf(points, data, MATRIX, bounds=(0, 1), image_count=1)
    assert_near(density, expected, 1e-3)


def test_grid_counts_more_ties_than_float32_resolves():
    _, density = kde.grid(np.zeros(2**25, np.float32), 1.0, size=101)
    assert density[50] == pytest.approx(1 / np.sqrt(2 * np.pi), rel=2e-3)


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("tolerance", [1e-2, 1e-3, 1e-4])
def test_approximate_pdf_meets_tolerance_for_isolated_kernels(rng, dim, tolerance):
    centres = rng.uniform(0, 9, (3, dim))
    x = centres[rng.integers(3, size=50_000)] + rng.normal(size=(50_000, dim))
    actual = kde.approximate_pdf(x, centres.repeat(60_000, 0), 1.0, tolerance=tolerance)
    assert_near(actual, reference.pdf(x, centres, 1.0), tolerance)


@domains
@pytest.mark.parametrize("name", ["gaussian", "biweight"])
def test_approximate_pdf_combines_options(rng, domain, name):
    x = rng.uniform(-0.2, 1.2, (50_000, 2))
    data = rng.random((3000, 2))
    options = {"weights": rng.random(3000)} | domain
    kernel = kernels.BY_NAME[name]
    h = MATRIX / kernel.std
    expected = reference.pdf(x[:300], data, h, name, image_count=1, **options)
    actual = kde.approximate_pdf(x, data, h, kernel=kernel, **options)
    assert_near(np.asarray(actual)[:300], expected, 1e-3)


def test_approximate_pdf_works_under_jit_and_grad(rng):
    x, data = rng.normal(size=(2, 3000))
    compute = jit_unoptimized(jax.value_and_grad(lambda h: kde.approximate_pdf(x, data, h).mean()))
    u = (x[:, None] - data) / 0.3
    expected = (np.exp(-(u**2) / 2) * (u**2 - 1)).mean() / (0.3**2 * np.sqrt(2 * np.pi))
    assert_allclose(compute(0.3)[1], expected, 0.01)
    assert np.isnan(jit_unoptimized(kde.approximate_pdf)(x, data, 1e-5)).all()


@pytest.mark.parametrize("run", [lambda f: f, lambda f: jit_unoptimized(f, static_argnums=1)])
def test_histogram_agrees_with_numpy(rng, run):
    data = rng.normal(size=(500, 2))
    weights = rng.random(500)
    edges, density = run(kde.histogram)(data, (5, 7), weights=weights)
    expected, expected_edges = np.histogramdd(data, (5, 7), weights=weights, density=True)
    assert_allclose(density, expected, atol=1e-6)
    assert_allclose(edges[1], expected_edges[1], atol=1e-5)


def test_histogram_wraps_and_keeps_samples_outside():
    assert_allclose(kde.histogram([10, 370, -10, 200], 2, period=360)[1], [1 / 360, 1 / 360])
    assert_allclose(kde.histogram([0.5, 9], 1, limits=(0, 1))[1], [0.5])


@pytest.mark.parametrize("period", [None, 1.0])
def test_knn_agrees_with_a_tree(rng, period):
    x = rng.random((300, 2))
    data = rng.random((1500, 2))
    radius = KDTree(data, boxsize=period).query(x, 7)[0][:, -1]
    expected = 7 / (1500 * np.pi * radius**2)
    assert_allclose(kde.knn(x, data, 7, period=period), expected, 1e-4)
    assert_allclose(
        jit_unoptimized(lambda *a: kde.knn(*a, 7, period=period))(x, data), expected, 1e-4
    )
