"""The corner plot: each column's distribution, and each pair's credible contours."""

import itertools
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from parzax import kde
from parzax._utils.checks import per_axis
from parzax._utils.types import ArrayLike
from parzax.plots._axes import escape_text
from parzax.plots._contours import compute_category_margin, contours
from parzax.plots._density import draw_stems, label_ticks, merge_grid_points, remove_point_masses

_MAX_AXES = 20
_GRID_SIZE = 1024


def corner(
    data: Any,
    *,
    weights: ArrayLike | None = None,
    bounds: Any = None,
    period: Any = None,
    discrete: int | str | Sequence[int | str] | None = None,
    names: Sequence[str] | None = None,
    masses: Sequence[float] = (0.68, 0.95),
    truth: ArrayLike | None = None,
    color: str = "C0",
    figure: Figure | None = None,
) -> Figure:
    """Draw each column's distribution and each pair's credible contours, by `kde.fit`.

    Point masses and categories are stems on the diagonal, and narrow bands in the other panels.

    Args:
        data: Samples, `(N, d)`, in any form that `kde.fit` takes. Keep a Markov chain in its own
            order, which shows its correlation.
        weights: As in `kde.fit`, as are `bounds`, `period` and `discrete`.
        names: The labels of the columns; by default those of a table.
        masses: The probability within each contour. The first is also shaded about each median.
        truth: A point to mark, `(d,)`.
        color: Of the curves and contours.
        figure: An earlier corner plot of the same columns, to draw over in another `color`.

    >>> len(corner(np.random.default_rng(0).normal(size=(200, 2)), names=["a", "b"]).axes)
    3
    """
    observations = kde.read_observations(
        data, weights=weights, bounds=bounds, period=period, discrete=discrete
    )
    dim = len(observations.x)
    if dim > _MAX_AXES:
        raise ValueError(f"`data` has {dim} columns; a corner plot takes {_MAX_AXES} at most")
    if names is None and observations.columns:
        names = [column.name for column in observations.columns]
    if names is not None and len(names) != dim:
        raise ValueError(f"`names` has {len(names)} entries; expected {dim}")
    marks = None if truth is None else per_axis("truth", truth, dim)
    is_new = figure is None
    figure = _make_figure(dim, names) if figure is None else figure
    positions = [(i, j) for i in range(dim) for j in range(i + 1)]
    if len(figure.axes) != len(positions):
        raise ValueError(f"`figure` is not a corner plot of {dim} columns")
    panels = dict(zip(positions, figure.axes, strict=True))

    marginals = [kde.fit_observations(observations.select_axes([i])) for i in range(dim)]
    limits = [
        _draw_marginal(panels[i, i], marginals[i], masses[0], color, is_new) for i in range(dim)
    ]
    unnamed = observations._replace(columns=())  # only the outer panels are labelled
    for j, i in itertools.combinations(range(dim), 2):
        pair = kde.fit_observations(unnamed.select_axes([j, i]))
        contours(pair, masses, color=color, ax=panels[i, j])
    for (i, j), ax in panels.items():
        ax.set_xlim(limits[j])
        label_ticks(ax.xaxis, marginals[j])
        if marginals[j].categories or marginals[j].time_axes:
            ax.tick_params("x", labelrotation=45, labelrotation_mode="xtick")
        if marks is not None:
            ax.axvline(float(marks[j]), color="k", linewidth=0.6, linestyle="--")
        if i != j:
            ax.set_ylim(limits[i])
            label_ticks(ax.yaxis, marginals[i])
            if marks is not None:
                ax.axhline(float(marks[i]), color="k", linewidth=0.6, linestyle="--")
    return figure


def _make_figure(dim: int, names: Sequence[str] | None) -> Figure:
    """Return a figure whose axes are the lower triangle, row by row."""
    side = 1 + 1.8 * dim
    figure = plt.figure(figsize=(side, side), layout="constrained")
    cells = figure.add_gridspec(dim, dim)
    for i in range(dim):
        for j in range(i + 1):
            ax = figure.add_subplot(cells[i, j])
            ax.xaxis.set_major_locator(MaxNLocator(4))
            ax.yaxis.set_major_locator(MaxNLocator(4))
            ax.ticklabel_format(scilimits=(-3, 4))
            is_bottom = i == dim - 1
            is_left = j == 0 < i
            ax.tick_params(labelbottom=is_bottom, labelleft=is_left, left=i != j)
            if names is not None:
                ax.set_xlabel(escape_text(names[j]) if is_bottom else "")
                ax.set_ylabel(escape_text(names[i]) if is_left else "")
    return figure


def _draw_marginal(
    ax: Axes, marginal: kde.Density, mass: float, color: str, is_new: bool
) -> tuple[float, float]:
    """Draw one column, and return limits that show it and what the panel held before."""
    (axis,), grid = merge_grid_points(*marginal.grid(size=_GRID_SIZE))
    levels, probabilities = marginal.get_point_masses()
    ends = [axis[0], axis[-1], *(() if is_new else ax.get_xlim())]
    if marginal.discrete:
        margin = compute_category_margin(levels)
        ends += [levels[0] - margin, levels[-1] + margin]
        draw_stems(ax, levels, probabilities, color)
        ax.set_ylim(0, 1.08 * ax.dataLim.ymax)
        return float(min(ends)), float(max(ends))

    low, median, high = marginal.quantile(np.array([1 - mass, 1, 1 + mass]) / 2)[:, 0].tolist()
    is_shown = (axis[0] <= levels) & (levels <= axis[-1])
    heights = remove_point_masses(axis, grid, levels)
    ax.plot(axis, heights, color=color)
    ax.fill_between(
        axis, heights, where=(low <= axis) & (axis <= high), color=color, alpha=0.3, lw=0
    )
    if is_shown.any():
        # The panel has no scale: a stem has the height of its mass spread over a tenth of the axis.
        draw_stems(ax, levels[is_shown], 10 * probabilities[is_shown] / np.ptp(axis), color)
    ax.set_ylim(0, 1.08 * ax.dataLim.ymax)
    if is_new:
        format_title = _format_median_time if marginal.time_axes else _format_interval
        ax.set_title(format_title(low, median, high), fontsize="medium")
    return float(min(ends)), float(max(ends))


def _format_interval(low: float, median: float, high: float) -> str:
    digits = max(0, 1 - int(np.floor(np.log10((high - low) / 2 or 1))))
    parts = [f"{number:.{digits}f}" for number in (median, high - median, median - low)]
    return "${}^{{+{}}}_{{-{}}}$".format(*parts)


def _format_median_time(low: float, median: float, high: float) -> str:
    """Format microseconds since 1970 as a date, with the time of day if the interval is short."""
    is_long = np.timedelta64(round(high - low), "us") > np.timedelta64(10, "D")
    return str(np.datetime_as_string(np.datetime64(round(median), "us"), "D" if is_long else "s"))
