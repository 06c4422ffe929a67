from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from compilation import jit_unoptimized
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.neighbors import KernelDensity
from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

from parzax import bandwidth, kde, kernels

MATRIX = np.array([[0.3, 0.1], [-0.15, 0.2]])
DOMAINS = {
    "free": {},
    "box": {"bounds": (0, 1)},
    "half": {"bounds": ([0, -inf], [inf, 1])},
    "cylinder": {"bounds": ([0, -inf], [1, inf]), "period": [inf, 0.7]},
}


def assert_log_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", kernels.BY_NAME)
@pytest.mark.parametrize("size", [30, 2100])
def test_pdf_matches_formula_for_every_kernel(rng, name, size):
    x, data = rng.normal(size=(2, size, 2))
    options = {"weights": rng.random(size), "scales": rng.uniform(0.5, 2, size)}
    actual = kde.pdf(x, data, [0.6, 0.9], kernel=kernels.BY_NAME[name], **options)
    rows = np.s_[:: 1 + size // 100]
    expected = reference.pdf(x[rows], data, [0.6, 0.9], name, **options)
    assert_allclose(np.asarray(actual)[rows], expected, 1e-4, 1e-7)


@pytest.mark.parametrize("domain", DOMAINS.values(), ids=DOMAINS)
@pytest.mark.parametrize("h", [0.05, [1.5, 0.3], MATRIX], ids=["narrow", "wide", "matrix"])
def test_logpdf_combines_options_on_host_and_traced(rng, domain, h):
    x = rng.uniform(-0.2, 1.2, (12, 2))
    data = rng.random((9, 2))
    options = {"weights": rng.random(9), "scales": rng.uniform(0.5, 1.5, 9)} | domain
    expected = reference.logpdf(x, data, h, **options)
    assert_log_close(kde.logpdf(x, data, h, **options), expected)
    assert_log_close(jit_unoptimized(kde.logpdf)(x, data, h, **options), expected)


@pytest.mark.parametrize("h", [np.array([0.02, 0.3]), MATRIX / 8], ids=["vector", "matrix"])
def test_logpdf_tiled_sum_combines_options(rng, h):
    x = rng.uniform(-0.2, 1.2, (130, 2))
    data = rng.random((130, 2)) * [0.3, 1]  # distant queries then underflow in linear space
    options = {"weights": rng.random(130), "scales": rng.uniform(0.5, 1.5, 130)}
    options |= DOMAINS["cylinder"]
    expected = reference.logpdf(x, data, h, image_count=5, **options)
    assert_log_close(kde.logpdf(x, data, h, **options), expected)


@pytest.mark.parametrize("dim", [1, 3, 8, 40])
@pytest.mark.parametrize(("separation", "h"), [(0, 0.5), (0, 0.01), (6, 0.5), (1000, 1.0)])
def test_logpdf_stays_accurate_for_large_sums(rng, dim, separation, h):
    x, data = rng.normal(size=(2, 2100, dim)) + separation * rng.integers(2, size=(2, 2100, 1))
    x[:40] = data[:40]
    assert_log_close(np.asarray(kde.logpdf(x, data, h))[:80], reference.logpdf(x[:80], data, h))
    x = x.astype(np.float32)
    data = data.astype(np.float32)
    traced = np.asarray(jax.jit(kde.logpdf)(x, data, float(h)))
    assert_log_close(traced[:80], reference.logpdf(x[:80], data, h))


@pytest.mark.parametrize(("domain", "h"), [("free", MATRIX), ("cylinder", [0.3, 0.4])])
def test_logpdf_gradients_match_finite_differences(rng, domain, h):
    args = {"x": rng.random((3, 2)), "data": rng.random((3, 2)), "h": np.array(h)}
    args |= {"weights": rng.random(3), "scales": rng.uniform(0.8, 1.2, 3)}

    def sum_values(function, args):
        rest = {name: args[name] for name in ("weights", "scales")} | DOMAINS[domain]
        return function(args["x"], args["data"], args["h"], **rest).sum()

    gradient = jit_unoptimized(jax.grad(partial(sum_values, kde.logpdf)))(args)
    for name, value in args.items():
        expected = reference.slope(
            lambda v, n=name: sum_values(reference.logpdf, args | {n: v}), value
        )
        assert_allclose(gradient[name], expected, rtol=2e-3, atol=2e-4, err_msg=name)


@pytest.mark.parametrize(("dim", "separation"), [(1, 0), (2, 500), (8, 0), (8, 500)])
def test_logpdf_tiled_gradients_match_closed_form(rng, dim, separation):
    x, data = rng.normal(size=(2, 2100, dim)) + separation * rng.integers(2, size=(2, 2100, 1))
    x, data = (a.astype(np.float32).astype(float) for a in (x, data))
    offsets = (x[:, None] - data) / 0.7
    terms = np.exp(-0.5 * (offsets**2).sum(2))[..., None]
    gradients = terms / terms.sum(1, keepdims=True) * offsets / 0.7
    actual = jit_unoptimized(jax.grad(lambda *a: kde.logpdf(*a).sum(), (0, 1, 2)))(x, data, 0.7)
    assert_allclose(actual[0], -gradients.sum(1), atol=2e-3)
    assert_allclose(actual[1], gradients.sum(0), atol=2e-3)
    assert_allclose(actual[2], (gradients * offsets).sum() - x.size / 0.7, rtol=1e-3, atol=0.05)


def test_logpdf_tiled_derivatives_match_finite_differences(rng):
    x, data = rng.normal(size=(2, 1100))
    weights = rng.random(1100)
    direction = rng.normal(size=(3, 1100))

    def sum_along_line(function, t):
        dx, dy, dw = (t * row for row in direction)
        return function(x + dx, data + dy, 0.5 + t, weights=weights * (1 + dw)).sum()

    expected = [sum_along_line(reference.logpdf, t) for t in (-1e-4, 0, 1e-4)]
    derivative = jax.grad(partial(sum_along_line, kde.logpdf))
    first, second = jit_unoptimized(jax.value_and_grad(derivative))(0.0)
    assert first == pytest.approx((expected[2] - expected[0]) / 2e-4, rel=1e-3)
    curvature = np.diff(expected, 2)[0] / 1e-8
    assert second == pytest.approx(curvature, rel=1e-3)


@pytest.mark.parametrize("dim", [2, 32])
def test_logpdf_gradient_has_bounded_memory(dim):
    size, max_bytes = (20_000, 100e6) if jax.default_backend() == "cpu" else (200_000, 3e9)
    points = jax.ShapeDtypeStruct((size, dim), jnp.float32)
    gradient = jit_unoptimized(jax.grad(lambda *a: kde.logpdf(*a).sum(), (0, 1, 2)))
    memory = gradient.lower(points, points, 0.5).compile().memory_analysis()
    assert memory.temp_size_in_bytes < max_bytes


def test_logpdf_under_vmap_is_nan_only_for_invalid_bandwidth(rng):
    x, data = rng.normal(size=(2, 1100))
    compute = jit_unoptimized(jax.vmap(partial(kde.logpdf, x, data)))
    result = np.asarray(compute(np.array([0.01, 0.5, -1.0])))
    assert_log_close(result[:2], [reference.logpdf(x, data, h) for h in (0.01, 0.5)])
    assert np.isnan(result[2]).all()


@given(st.sampled_from(sorted(kernels.BY_NAME)), st.floats(0.05, 5), st.booleans())
def test_pdf_integrates_to_one_inside_domain(name, h, periodic):
    domain = {"period": 1} if periodic else {"bounds": (0, 1)}
    x = (np.arange(8192) + 0.5) / 8192
    kernel = kernels.BY_NAME[name]
    density = [
        kde.pdf(part, [0, 0.2, 0.93], h, kernel=kernel, **domain) for part in x.reshape(-1, 128)
    ]
    assert np.mean(density) == pytest.approx(1, abs=2e-3)


@given(st.floats(-30, 30), st.floats(-1e6, 1e6), st.permutations(range(20)))
def test_logpdf_is_invariant_to_units_and_row_order(power, shift, order):
    data = np.sin(np.arange(20.0) ** 2)
    unit = 10.0**power
    moved = kde.logpdf((data[:5] + shift) * unit, (data[order] + shift) * unit, 0.2 * unit)
    assert_log_close(np.asarray(moved) + np.log(unit), reference.logpdf(data[:5], data, 0.2))


def test_logpdf_agrees_with_scipy_and_scikit_learn(rng):
    x = rng.normal(size=(20, 2))
    data = rng.normal(size=(50, 2)) @ MATRIX
    w = rng.random(50)
    actual = kde.logpdf(x, data, bandwidth.full_matrix(data, weights=w), weights=w)
    assert_log_close(actual, stats.gaussian_kde(data.T, weights=w).logpdf(x.T))
    expected = KernelDensity(bandwidth=0.9, breadth_first=False).fit(data).score_samples(x)
    assert_log_close(kde.logpdf(x, data, 0.9), expected)


def test_conditional_agrees_with_statsmodels(rng):
    x, data = rng.normal(size=(2, 30, 2))
    model = KDEMultivariateConditional([data[:, 0]], [data[:, 1]], "c", "c", bw=[0.4, 0.6], rng=0)
    assert_allclose(kde.conditional(x, data, [0.4, 0.6], 1), model.pdf(x[:, 0], x[:, 1]), 1e-4)


@pytest.mark.parametrize("domain", ["free", "box"])
def test_marginal_is_the_integral_of_the_joint(rng, domain):
    data = rng.random((6, 2))
    options = DOMAINS[domain]
    line = np.linspace(0, 1, 2001) if options else np.linspace(-3, 4, 2001)
    joint = kde.pdf(np.stack([line, np.full(2001, 0.3)], 1), data, MATRIX, **options)
    assert_allclose(
        kde.marginal([0.3], data, MATRIX, 1, **options), np.trapezoid(joint, line), 1e-4
    )


@pytest.mark.parametrize("size", [20, 1200])
def test_leave_one_out_matches_formula(rng, size):
    data = rng.normal(size=(size, 2))
    weights = rng.random(size)
    expected = np.log(reference.left_out(data, 0.4, weights=weights))
    assert_log_close(kde.leave_one_out(data, 0.4, weights=weights), expected)
