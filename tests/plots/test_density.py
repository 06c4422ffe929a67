"""What the plot of a density shows."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from parzax import kde, plots


def test_density_plot_cuts_tails_and_states_their_mass():
    axis = np.linspace(-500, 500, 9999)
    ax = plots.density([axis], stats.cauchy.pdf(axis), data=[0, 9000])
    low, high = ax.get_xlim()
    assert high - low < 50
    stated = float(ax.get_title("right").partition("%")[0]) / 100
    assert_allclose(stated, 1 - np.diff(stats.cauchy.cdf([low, high])), atol=0.001)
    assert plots.density([axis], axis * 0 + 1e-3, data=[9000], ax=ax).get_xlim() == (-500, 500)
    plt.close(ax.figure)


def test_density_plot_draws_a_stem_for_each_category(rng):
    kinds = np.repeat(["a", "b"], 200)
    amounts = np.r_[np.zeros(120), rng.normal(5, 1, 240), np.zeros(40)]
    ax = plots.density(kde.fit({"amount": amounts, "kind": kinds}))
    stems = ax.figure.axes[1].lines
    assert_allclose([stem.get_ydata()[0] for stem in stems], [0.3, 0.1], atol=0.02)
    assert_allclose([stem.get_xdata()[0] for stem in stems], 0, atol=0.1)
    assert [stem.get_color() for stem in stems] == [curve.get_color() for curve in ax.lines]
    areas = [np.trapezoid(curve.get_ydata(), curve.get_xdata()) for curve in ax.lines]
    assert_allclose(areas, [0.2, 0.4], atol=0.02)
    plt.close(ax.figure)


@pytest.mark.filterwarnings("error")
def test_density_plot_merges_grid_points_that_round_to_one_value(rng):
    ax = plots.density(kde.fit(1e15 + np.round(8 * rng.normal(size=7))))
    points, heights = ax.lines[0].get_data()
    assert (np.diff(points) > 0).all()
    assert_allclose(np.trapezoid(heights, points), 1, atol=0.02)
    plt.close(ax.figure)


def test_density_plot_marks_a_frame_by_name_with_its_dates(rng):
    days = pd.to_timedelta(30 * rng.normal(size=50), "D")
    frame = pd.DataFrame({"date": pd.Timestamp("2020-01-01") + days, "size": rng.normal(size=50)})
    ax = plots.density(kde.fit(frame), data=frame[["size", "date"]], names=frame.columns)
    dates, sizes = ax.lines[-1].get_data()
    assert_allclose(dates, frame.date.to_numpy("datetime64[us]").astype(float))
    assert_allclose(sizes, frame["size"], rtol=1e-6)
    assert ax.get_xlabel() == "date"
    plt.close(ax.figure)
