import jax
import numpy as np
import pytest
import reference
from compilation import jit_unoptimized
from numpy.testing import assert_allclose

from parzax import kde, kernels


def solve_local_lines(x, data, y, bandwidth, kernel="gaussian", weights=1.0):
    """Return the intercepts of weighted least squares in float64, with the documented ridge."""
    ridge = 1e-5 * kernels.BY_NAME[kernel].std ** 2
    intercepts = []
    for query in x:
        offsets = (data - query) / bandwidth
        row_weights = weights * reference.SHAPES[kernel](offsets).prod(1)
        design = np.c_[np.ones(len(data)), offsets]
        weighted = design.T * row_weights / row_weights.sum()
        penalty = np.diag([0] + [ridge] * data.shape[1])
        intercepts.append(np.linalg.solve(weighted @ design + penalty, weighted @ y)[0])
    return np.array(intercepts)


@pytest.mark.parametrize(
    ("size", "dim", "bandwidth", "kernel"),
    [
        pytest.param(99, 2, 0.7, "gaussian", id="centred"),
        pytest.param(3000, 3, 0.4, "gaussian", id="product"),
        pytest.param(1100, 1, 0.5, "epanechnikov", id="compact"),
        pytest.param(6500, 1, 0.05, "gaussian", id="line"),
        pytest.param(6500, 2, 0.2, "gaussian", id="plane"),
    ],
)
def test_regression_equals_weighted_least_squares(rng, size, dim, bandwidth, kernel):
    data = rng.normal(size=(size, dim))
    data[:30] += 1000  # a cluster in which raw moments would cancel
    y = np.sin(2 * data.sum(1)) + rng.normal(0, 0.3, size)
    weights = rng.uniform(0.1, 1, size)
    x = data + rng.normal(0, 0.1 * bandwidth, data.shape)
    options = {"kernel": kernels.BY_NAME[kernel], "weights": weights}
    actual = kde.regression(x + 1.8e9, data + 1.8e9, y + 1e9, bandwidth, **options) - 1e9
    outermost = 30 + np.square(data[30:]).sum(1).argsort()[-30:]
    rows = np.r_[:90, outermost]
    expected = solve_local_lines(x[rows], data, y, bandwidth, kernel, weights)
    assert_allclose(actual[rows], expected, atol=2e-3)
    assert np.median(abs(actual[rows] - expected)) < 1e-5


def test_regression_gradient_in_responses_reproduces_predictions(rng):
    """The fit is linear in `y`, also for the queries that the product leaves to the fallback."""
    data = rng.normal(size=(1100, 2))
    data[:9] += 200
    y = rng.normal(size=1100)
    gradient = jit_unoptimized(jax.grad(lambda y: kde.regression(data, data, y, 0.5).sum()))(y)
    assert_allclose(gradient @ y, solve_local_lines(data, data, y, 0.5).sum(), atol=0.01)


def test_regression_is_nan_beyond_compact_kernel():
    actual = kde.regression([0.5, 9], [0, 1], [1, 3], 1.0, kernel=kernels.biweight)
    assert_allclose(actual, [2, np.nan], 1e-5)


def test_regression_bandwidth_holds_out_duplicate_rows_as_a_group(rng):
    x = rng.uniform(-3, 3, 150)
    y = np.sin(x) + rng.normal(0, 0.4, 150)
    expected = kde.regression_bandwidth(x, y)
    assert_allclose(kde.regression_bandwidth(np.tile(x, 2), np.tile(y, 2)), expected)
    grid = np.linspace(-2.5, 2.5, 50)
    errors = kde.regression(grid, np.tile(x, 2), np.tile(y, 2)) - np.sin(grid)
    assert np.sqrt(np.mean(errors**2)) < 0.15


def test_regression_bandwidth_separates_rows_equal_by_chance(rng):
    """Five doses with a binary outcome: each dose has its own rate, which smoothing would lose."""
    rates = np.array([0.1, 0.9, 0.1, 0.9, 0.1])
    doses = np.arange(5).repeat(30)
    y = rng.random(150) < rates[doses]
    assert_allclose(kde.regression(np.arange(5), doses, y), y.reshape(5, -1).mean(1), atol=0.05)


def test_regression_takes_one_query_and_a_width_for_each_axis(rng):
    data = rng.normal(size=(99, 2))
    y = rng.normal(size=99)
    weights = rng.random(99)
    x = np.array([0.3, 1])
    actual = kde.regression(x + 1.8e9, data + 1.8e9, y + 1e9, [0.5, 2], weights=weights) - 1e9
    assert_allclose(actual, solve_local_lines([x], data, y, [0.5, 2], weights=weights), atol=1e-4)


def test_regression_chooses_its_bandwidth_and_wraps(rng):
    angle = rng.uniform(0, 2 * np.pi, 500)
    x = np.linspace(-1, 1, 9)
    y = np.sin(2 * angle) + rng.normal(0, 0.2, 500)
    assert_allclose(kde.regression(x, angle, y, period=2 * np.pi), np.sin(2 * x), atol=0.12)


def test_regression_has_derivatives():
    data = np.linspace(-4, 4, 100)
    curvature = jit_unoptimized(jax.hessian(lambda x: kde.regression(x, data, data**2, 0.4)))(0.5)
    assert_allclose(curvature, 2, 0.01)


def test_regression_refuses_a_missing_response():
    with pytest.raises(ValueError, match="`y` is not finite"):
        kde.regression(0, [0, 1], [0, np.nan], 1)
