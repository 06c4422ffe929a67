"""Conditional residuals, and the entropy of their windows."""

import numpy as np
from numpy.testing import assert_allclose

from parzax import kde
from parzax.kde._residuals import compute_residuals, estimate_windowed_entropy


def test_residuals_match_the_conditional_cdf(rng):
    x, noise = rng.normal(size=(2, 300))
    points = np.array([x, np.exp(x**2 / 4 + noise / 3)])
    density = kde.fit(points.T)
    expected = [density.given(0, first).cdf(second) for first, second in points.T[:5]]
    assert_allclose(compute_residuals(density._mixture, points)[:5], expected, atol=1e-5)


def test_windowed_entropy_of_uniform_values_is_zero(rng):
    assert_allclose(estimate_windowed_entropy(rng.random(5000)), 0, atol=0.015)


def test_windowed_entropy_is_conditional_on_the_order(rng):
    """The values are uniform on [0, 1], but each half of the sequence covers half of that.

    Spacings that span a gap, and windows that span both halves, raise the estimate.
    """
    residuals = (rng.random(20_000) + np.repeat([0, 1], 10_000)) / 2
    assert 0 < estimate_windowed_entropy(residuals) + np.log(2) < 0.1
