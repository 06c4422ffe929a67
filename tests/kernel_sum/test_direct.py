"""A single query against more samples than fit in one tile."""

import jax
import numpy as np
import pytest
from compilation import jit_unoptimized
from numpy.testing import assert_allclose
from scipy.special import softmax

from parzax import kde

DATA = np.random.default_rng(0).normal(size=(17_000, 2)).astype(np.float32)
POINTS = np.array([[0.3, -1.0], [6.0, 2.0]], np.float32)
BANDWIDTH = 0.5


def compute_terms(point):
    """Return each sample's responsibility, and its offset over the squared bandwidth."""
    offsets = (DATA.astype(float) - point) / BANDWIDTH**2
    return softmax(-((offsets * BANDWIDTH) ** 2).sum(1) / 2), offsets


def test_gradients_in_query_and_bandwidth_match_formula_under_vmap():
    compute_gradients = jax.vmap(jax.grad(kde.logpdf, (0, 2)), (0, None, None))
    gradients = jit_unoptimized(compute_gradients)(POINTS, DATA, BANDWIDTH)
    for point, in_query, in_bandwidth in zip(POINTS, *gradients, strict=True):
        weights, offsets = compute_terms(point)
        assert_allclose(in_query, weights @ offsets, atol=2e-4)
        expected = BANDWIDTH * weights @ (offsets**2).sum(1) - 2 / BANDWIDTH
        assert_allclose(in_bandwidth, expected, 1e-4, 1e-3)


def test_gradient_in_samples_matches_formula():
    gradient = jit_unoptimized(jax.grad(kde.logpdf, 1))(POINTS[0], DATA, BANDWIDTH)
    weights, offsets = compute_terms(POINTS[0])
    assert_allclose(gradient, -weights[:, None] * offsets, 1e-3, 1e-8)


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
def test_hessian_in_query_matches_formula(outer):
    hessian = jit_unoptimized(outer(jax.grad(kde.logpdf)))(POINTS[0], DATA, BANDWIDTH)
    weights, offsets = compute_terms(POINTS[0])
    expected = np.cov(offsets.T, aweights=weights, ddof=0) - np.eye(2) / BANDWIDTH**2
    assert_allclose(hessian, expected, atol=2e-3)
