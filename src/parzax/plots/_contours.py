"""Credible contours of a density on two axes."""

from collections.abc import Sequence

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from parzax import kde
from parzax.plots._axes import get_or_create_axes, label_axes
from parzax.plots._density import (
    compute_cell_masses,
    compute_cell_widths,
    label_ticks,
    merge_grid_points,
)

_GRID_SIZE = 160
_BAND_STD = 0.012  # of an axis's length


def contours(
    fitted: kde.Density,
    masses: Sequence[float] = (0.68, 0.95),
    *,
    names: Sequence[str] = (),
    color: str = "C0",
    ax: Axes | None = None,
) -> Axes:
    """Draw credible contours: the smallest regions that hold given masses of a density.

    Point masses and categories are drawn as narrow bands.

    Args:
        fitted: A density on two axes.
        masses: The probability within each contour.
        names: The labels of the axes; by default those of `fitted`.
        color: Of the contours.
        ax: Where to draw; by default a new figure.

    >>> fitted = kde.fit(np.random.default_rng(0).normal(size=(200, 2)))
    >>> contours(fitted, names=["mass", "spin"]).get_ylabel()
    'spin'
    """
    if fitted.dim != 2:
        raise ValueError(f"`fitted` must have two axes, not {fitted.dim}: `keep` two")
    ax = get_or_create_axes(ax)
    axes, heights = merge_grid_points(*fitted.grid(size=_GRID_SIZE))
    if any(len(fitted.get_point_masses(axis)[0]) for axis in range(2)):
        x_axis, x_spread = _spread_point_masses(fitted, 0, axes[0])
        y_axis, y_spread = _spread_point_masses(fitted, 1, axes[1])
        axes = [x_axis, y_axis]
        heights = x_spread.T @ heights @ y_spread
        # The bands' heights depend on their width, which `fitted.levels` cannot know.
        order = np.argsort(-heights, axis=None)
        enclosed = compute_cell_masses(axes, heights).ravel()[order].cumsum()
        levels = np.unique(np.interp(masses, enclosed, heights.ravel()[order]))
    else:
        levels = np.unique(fitted.levels(jax.random.key(0), np.asarray(masses)))
    shades = [to_rgba(color, alpha) for alpha in np.linspace(0, 0.55, len(levels) + 1)[1:]]
    ax.contourf(*axes, heights.T, [*levels, 2 * max(heights.max(), levels[-1])], colors=shades)
    ax.contour(*axes, heights.T, levels, colors=color, linewidths=1)
    for i, axis in enumerate((ax.xaxis, ax.yaxis)):
        label_ticks(axis, fitted.keep(i))
    label_axes(ax, names if len(names) else fitted.names)
    return ax


def _spread_point_masses(
    fitted: kde.Density, axis: int, grid_axis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points to draw on an axis, and the matrix that carries the grid's values there.

    A category, or a cell that holds a point mass, becomes a normal band of the same mass.
    """
    values, _ = fitted.get_point_masses(axis)
    if axis in fitted.discrete:
        margin = compute_category_margin(values)
        points = np.linspace(values[0] - margin, values[-1] + margin, _GRID_SIZE)
        return points, _make_bands(values, points)
    shown = values[(grid_axis[0] <= values) & (values <= grid_axis[-1])]
    cells = np.unique(abs(grid_axis - shown[:, None]).argmin(1))
    cell_widths = compute_cell_widths(grid_axis)
    matrix = np.eye(len(grid_axis))
    matrix[cells] = cell_widths[cells, None] * _make_bands(grid_axis[cells], grid_axis)
    return grid_axis, matrix


def compute_category_margin(codes: np.ndarray) -> float:
    """Return the space to show beyond the first and the last category."""
    return float(np.diff(codes).min() if len(codes) > 1 else 1) / 2


def _make_bands(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return a density about each centre that integrates to 1 on the points, one in each row."""
    offsets = (points - centres[:, None]) / (_BAND_STD * np.ptp(points))
    bands = np.exp(-(offsets**2) / 2)
    return bands / np.trapezoid(bands, points)[:, None]
