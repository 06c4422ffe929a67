"""What the panels of a corner plot show."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from parzax import plots


def test_corner_follows_weights_and_bounds(rng):
    data = np.c_[abs(rng.normal(0, 1.5, 1500)), rng.normal(0, 1.5, 1500)]
    weights = (stats.norm.pdf(data) / stats.norm.pdf(data, 0, 1.5)).prod(1)
    figure = plots.corner(data, weights=weights, bounds=([0, -np.inf], np.inf), masses=[0.68])
    line, pair, _ = figure.axes
    assert pair.get_xlim()[0] == 0
    assert_allclose(line.lines[0].get_xydata()[0], [0, stats.halfnorm.pdf(0)], 0.12)
    radii = np.hypot(*pair.collections[-1].get_paths()[0].vertices.T)
    assert_allclose(radii, np.sqrt(-2 * np.log(0.32)), 0.1)
    plt.close(figure)


def test_corner_labels_only_the_outer_panels(rng):
    table = pd.DataFrame({"a": rng.normal(size=60), "b": ["x", "y"] * 30, "c": rng.random(60)})
    figure = plots.corner(table)
    assert [ax.get_xlabel() for ax in figure.axes] == ["", "", "", "a", "b", "c"]
    assert [ax.get_ylabel() for ax in figure.axes] == ["", "b", "", "c", "", ""]
    plt.close(figure)


def test_corner_refuses_names_of_the_wrong_length():
    with pytest.raises(ValueError, match="`names` has 1"):
        plots.corner(np.eye(2), names=["a"])


def test_corner_bands_are_independent_of_simulated_data():
    values = np.random.default_rng(0).normal(size=300)
    _, pair, _ = plots.corner(np.c_[np.arange(300) % 2, values], discrete=0, masses=[0.68]).axes
    vertices = pair.collections[-1].get_paths()[0].vertices
    band = vertices[vertices[:, 0] < 0.5]
    assert abs(np.corrcoef(band.T)[0, 1]) < 0.3
    assert np.ptp(band[:, 1]) > 2
