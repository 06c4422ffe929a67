"""A weight below float32's range still decides the density where no other sample is near."""

import jax
import numpy as np
import pytest
import reference
from compilation import jit_unoptimized
from numpy.testing import assert_allclose

from parzax import kde, kernels


def make_problem(size, dim, tiny_weight):
    """Return samples in the unit cube and one of tiny weight at 10, with queries near both."""
    rng = np.random.default_rng(0)
    data = rng.random((size, dim))
    data[-1] = 10
    weights = np.append(np.ones(size - 1), tiny_weight)
    queries = data + rng.uniform(-0.01, 0.01, data.shape)
    return queries[::-1], data, weights


def test_logpdf_keeps_weight_below_float32_range():
    weights = np.append(np.ones(199), 1e-40)
    actual = kde.logpdf(np.full(100, 10.0), np.append(np.zeros(199), 10), 0.1, weights=weights)
    assert_allclose(actual, np.log(1e-40 / 199 / 0.1 / np.sqrt(2 * np.pi)), 1e-6)


@pytest.mark.parametrize(
    ("size", "dim", "bandwidth", "kernel", "options"),
    [
        pytest.param(200, 1, 0.1, "epanechnikov", {}, id="compact"),
        pytest.param(600, 6, 0.3, "gaussian", {}, id="product"),
        pytest.param(5000, 1, 0.1, "gaussian", {}, id="lattice"),
        pytest.param(5000, 1, 0.02, "biweight", {"bounds": (-1, 10.01)}, id="unfolding-nearby"),
    ],
)
def test_host_backends_keep_tiny_weight(size, dim, bandwidth, kernel, options):
    x, data, weights = make_problem(size, dim, 1e-200)
    options = options | {"weights": weights}
    actual = kde.logpdf(x, data, bandwidth, kernel=kernels.BY_NAME[kernel], **options)
    assert_allclose(
        actual[:3], reference.logpdf(x[:3], data, bandwidth, kernel, **options), 1e-5, 1e-4
    )


@pytest.mark.parametrize("query_count", [3, 900], ids=["direct", "tiled"])
def test_traced_weights_are_normalised_in_log_space(query_count):
    x, data, weights = make_problem(20, 1, 1e-30)
    x = np.resize(x, (query_count, 1))
    weights[:-1] = 1e30

    def compute_first_logpdf(x, weights):
        return kde.logpdf(x, data, 0.1, weights=weights)[0]

    value, gradients = jit_unoptimized(jax.value_and_grad(compute_first_logpdf, (0, 1)))(x, weights)
    assert_allclose(value, reference.logpdf(x, data, 0.1, weights=weights)[0], 1e-5)
    assert_allclose(gradients[0][0], (10 - x[0]) / 0.1**2, 2e-3)
    assert_allclose(gradients[1][-1], 1e30, 1e-4)


def test_regression_keeps_tiny_weight():
    weights = [1, 1, 1e-100]
    assert_allclose(kde.regression([10.0], [0, 1, 10], [0, 0, 7], 0.1, weights=weights), 7, 1e-5)
