"""Credible contours across point masses and categories."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.path import Path

from parzax import kde, plots


@pytest.mark.parametrize("discrete", [0, None], ids=["categories", "point masses"])
def test_contours_enclose_the_requested_mass_of_bands(rng, discrete):
    is_zero = rng.random(1000) < 0.5
    first = 1.0 * ~is_zero if discrete == 0 else np.where(is_zero, 0, rng.normal(4, 1, 1000))
    data = np.c_[first, rng.normal(3 * is_zero)]
    ax = plots.contours(kde.fit(data, discrete=discrete), masses=[0.68])
    (outline,) = ax.collections[-1].get_paths()
    is_point_mass = is_zero | (discrete == 0)
    data[:, 0] += is_point_mass * rng.normal(0, 0.012 * np.ptp(ax.get_xlim()), 1000)
    is_inside = [Path(polygon).contains_points(data) for polygon in outline.to_polygons()]
    assert np.any(is_inside, 0).mean() == pytest.approx(0.68, abs=0.04)
    plt.close(ax.figure)
