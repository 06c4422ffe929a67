"""The shared root finder and log-sum-exp, in NumPy and in JAX."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from parzax._utils.solve import bisect, compute_logsumexp


@pytest.mark.parametrize("xp", [np, jnp])
def test_bisect_is_exact_at_any_magnitude(xp):
    roots = xp.asarray([-3e30, -1.5, -1e-20, 1e-20, 0.1, 3e30])
    infinity = xp.full_like(roots, np.inf)
    assert_array_equal(bisect(lambda x: xp.where(x < roots, -1, 1), -infinity, infinity), roots)


def test_bisect_returns_the_start_of_a_flat_interval():
    roots = bisect(lambda x: np.floor(x) - np.arange(-1, 2), np.full(3, -5.0), np.full(3, 5.0))
    assert_array_equal(roots, [-1, 0, 1])


@pytest.mark.parametrize("xp", [np, jnp])
def test_logsumexp_matches_scipy_on_extreme_terms(xp):
    terms = np.array([[1000, -1000, -np.inf, -np.inf], [1001, -1002, 3, -np.inf]])
    with np.errstate(divide="ignore"):
        actual = compute_logsumexp(xp.asarray(terms))
    assert_allclose(actual, scipy.special.logsumexp(terms, 0), rtol=1e-6)
