"""Plots of densities on one or two axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.dates import AutoDateLocator, date2num, num2date
from matplotlib.lines import Line2D

from parzax import kde
from parzax._utils.axis_limits import LIMIT_FRACTIONS, choose_axis_limits
from parzax._utils.types import ArrayLike
from parzax.plots._axes import escape_text, get_or_create_axes, label_axes, subsample_rows

_MIN_REPORTED_MASS = 0.005  # less is within the error of a sum over a grid
_MAX_EMPTY_RATIO = 3  # of an axis's length to the length on which the density is visible
_MAX_REACH = 64  # widths of the central 90%, beyond which a mode would leave it too few pixels
_SPIKE_RATIO = 5  # of a cell's density to that of the cells on either side of it
_STEM_GROUP_WIDTH = 0.02  # of an axis's length: the span of all categories' stems at one value


def density(
    axes: Sequence[ArrayLike] | kde.Density,
    values: ArrayLike | None = None,
    *,
    data: ArrayLike | None = None,
    names: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw a density on one axis as a curve, or on two axes as filled contours.

    A point mass is drawn as a stem, against a second axis of probability. Long tails are cut, and
    a note gives the mass that is left outside.

    Args:
        axes: The axes that a `grid` returns; or a `kde.Density`, whose default grid is drawn.
        values: The density on those axes.
        data: Samples to mark beneath a density that has no categories.
        names: The labels of the axes; by default those of a `kde.Density`.
        ax: Where to draw; by default a new figure.

    >>> density(*kde.grid([0.0, 1.0], 0.5), names=["length"]).get_xlabel()
    'length'
    """
    if isinstance(axes, kde.Density):
        return _draw_fitted(axes, data, names if len(names) else axes.names, ax)
    if values is None:
        raise ValueError("`values` is needed unless `axes` is a `kde.Density`")
    if len(axes) > 2:
        raise ValueError(f"`axes` has {len(axes)} entries; only one or two can be drawn")
    grid_shape = tuple(np.size(axis) for axis in axes)
    if np.shape(values) != grid_shape:
        raise ValueError(f"`values` has shape {np.shape(values)}; expected {grid_shape}")
    grid_axes, heights = merge_grid_points(axes, values)
    ax = get_or_create_axes(ax)
    masses = compute_cell_masses(grid_axes, heights)
    spikes = [_find_spikes(axis, _sum_onto_axis(masses, i)) for i, axis in enumerate(grid_axes)]
    points = (
        np.empty((0, len(axes)))
        if data is None
        else subsample_rows(np.reshape(data, (-1, len(axes))))
    )
    if len(axes) == 1:
        color = _draw_curve(ax, grid_axes[0], heights, masses, spikes[0])
        ax.plot(points, np.zeros(len(points)), "|", color=color, alpha=0.3)
    else:
        _draw_plane(ax, grid_axes, heights, spikes)
        ax.plot(*points.T, "k.", markersize=2, alpha=0.4, scalex=False, scaley=False)

    for i, axis in enumerate(grid_axes):
        low, high = _choose_view(axis, _sum_onto_axis(masses, i), spikes[i])
        (ax.set_xlim, ax.set_ylim)[i](low, high)  # also keeps far `data` from widening the view
        masses = masses.compress((low <= axis) & (axis <= high), axis=i)
    outside_mass = 1 - masses.sum()
    if outside_mass > _MIN_REPORTED_MASS:
        ax.set_title(f"{outside_mass:.1%} of the mass lies outside", loc="right", fontsize="small")
    label_axes(ax, names)
    return ax


def merge_grid_points(
    axes: Sequence[ArrayLike], values: ArrayLike
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return a grid whose axes have distinct points, with the mean density at each.

    Far from 0, adjacent points of a grid can round to the same float.
    """
    distinct_axes = []
    heights = np.asarray(values, float)
    for index, axis in enumerate(axes):
        points = np.asarray(axis, float)
        starts = np.flatnonzero(np.diff(points, prepend=np.nan) != 0)
        if len(starts) == 1 < len(points):
            raise ValueError(f"all points of axis {index} round to {points[0]}: subtract an offset")
        counts = np.diff(starts, append=len(points))
        sums = np.moveaxis(np.add.reduceat(heights, starts, index), index, -1)
        heights = np.moveaxis(sums / counts, -1, index)
        distinct_axes.append(points[starts])
    return distinct_axes, heights


def draw_stems(ax: Axes, values: np.ndarray, probabilities: np.ndarray, color: Any) -> Line2D:
    """Draw point masses as vertical lines with a dot on top, and return the dots."""
    (dots,) = ax.plot(values, probabilities, "o", color=color, markersize=4, clip_on=False)
    ax.vlines(values, 0, probabilities, color=dots.get_color(), clip_on=False)
    return dots


def remove_point_masses(axis: np.ndarray, heights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a density on a grid, interpolated across the cells that hold one of `values`."""
    cell_width = axis[1] - axis[0]
    is_continuous = (abs(axis - values[:, None]) > 0.51 * cell_width).all(0)
    if not is_continuous.any():
        return np.zeros(len(axis))
    return np.interp(axis, axis[is_continuous], heights[is_continuous])


def label_ticks(axis: Axis, fitted: kde.Density) -> None:
    """Label `axis`, within its limits, with the categories or the times of a one-axis density."""
    for codes in fitted.categories.values():
        axis.set_ticks(list(codes.values()), [escape_text(category) for category in codes])
    if not fitted.time_axes:
        return
    limits = np.rint(axis.get_view_interval()).astype("datetime64[us]")
    days = AutoDateLocator(minticks=2, maxticks=6).tick_values(*num2date(date2num(limits)))
    times = np.array([time.replace(tzinfo=None) for time in num2date(days)], limits.dtype)
    times = times[(limits[0] <= times) & (times <= limits[1])]
    labels = np.datetime_as_string(times, unit="auto")
    axis.set_ticks(times.astype(float), labels)
    has_time_of_day = any("T" in label for label in labels)
    if has_time_of_day and isinstance(axis, XAxis):  # such long labels would overlap
        axis.set_tick_params(labelrotation=30, labelrotation_mode="xtick")


def _draw_fitted(
    fitted: kde.Density, data: ArrayLike | None, names: Sequence[str], ax: Axes | None
) -> Axes:
    """Draw one curve or one row of bars for each category, where there are categories."""
    if fitted.dim > 2:
        raise ValueError(f"the density has {fitted.dim} axes; only one or two can be drawn")
    axes, heights = merge_grid_points(*fitted.grid())
    if not fitted.discrete:
        points = None if data is None else _read_points(fitted, data)
        ax = density(axes, heights, data=points, names=names, ax=ax)
        for i in range(fitted.dim):
            label_ticks((ax.xaxis, ax.yaxis)[i], fitted.keep(i))
        return ax
    ax = get_or_create_axes(ax)
    group_axis = fitted.discrete[-1]
    x_axis = 0 if fitted.dim == 1 else 1 - group_axis
    codes = axes[group_axis]
    rows = np.moveaxis(heights, group_axis, 0) if fitted.dim == 2 else heights[None]
    categories = fitted.keep(group_axis).to_columns(codes).popitem()[1]
    if x_axis in fitted.discrete:
        artists = _draw_bars(ax, axes[x_axis], rows)
    else:
        artists = _draw_category_curves(ax, fitted.keep([group_axis, x_axis]), axes[x_axis], rows)
    if fitted.dim == 2:
        title = escape_text(names[group_axis]) if len(names) else None
        ax.legend(artists, [escape_text(category) for category in categories], title=title)
    label_ticks(ax.xaxis, fitted.keep(x_axis))
    label_axes(ax, names[x_axis : x_axis + 1])
    return ax


def _read_points(fitted: kde.Density, data: Any) -> np.ndarray:
    """Return `data` in the coordinates of `fitted`: columns by name, and times as numbers."""
    if not hasattr(data, "columns") and np.asarray(data).dtype.kind in "biuf":
        return np.asarray(data)
    coordinates, shape = fitted._layout.read_coordinates("data", data, allow_missing=True)
    return np.asarray(fitted._layout.restore_points(coordinates, shape))


def _draw_bars(ax: Axes, codes: np.ndarray, rows: np.ndarray) -> list[Any]:
    """Draw each row of probabilities as bars, side by side, and return an artist for each."""
    width = 0.8 * np.diff(codes).min(initial=1) / len(rows)
    offsets = _compute_group_offsets(width, len(rows))
    ax.set_ylabel("probability")
    return [ax.bar(codes + offset, row, width) for offset, row in zip(offsets, rows, strict=True)]


def _draw_category_curves(
    ax: Axes, fitted: kde.Density, axis: np.ndarray, rows: np.ndarray
) -> list[Any]:
    """Draw a curve and stems for each category, and return an artist for each.

    Args:
        ax: Where to draw.
        fitted: A density with categories on axis 0 and numbers on axis 1.
        axis: The grid of axis 1, `(n_points,)`.
        rows: The joint density on that grid, `(n_categories, n_points)`.
    """
    codes, _ = fitted.get_point_masses(0)
    values, marginal_probabilities = fitted.get_point_masses(1)
    has_continuous_part = 1 - marginal_probabilities.sum() > _MIN_REPORTED_MASS
    values = values[(axis[0] <= values) & (values <= axis[-1])]
    curves = []
    if has_continuous_part:
        curves = [ax.plot(axis, remove_point_masses(axis, row, values))[0] for row in rows]
        ax.set_ylabel("density")
    if not len(values):
        return curves

    points = np.stack(np.meshgrid(codes, values, indexing="ij"), axis=-1)
    probabilities = np.asarray(fitted.pdf(points))
    group_width = np.min(np.diff(values) / 2, initial=_STEM_GROUP_WIDTH * np.ptp(axis))
    offsets = _compute_group_offsets(group_width / len(codes), len(codes))
    colors: list[Any] = [curve.get_color() for curve in curves] or [None] * len(codes)
    stem_ax = ax.twinx() if has_continuous_part else ax
    stems = [
        draw_stems(stem_ax, values + offset, row, color)
        for offset, row, color in zip(offsets, probabilities, colors, strict=True)
    ]
    _scale_stem_axis(ax, stem_ax, probabilities)
    return curves or stems


def _compute_group_offsets(spacing: float, count: int) -> np.ndarray:
    """Return `count` evenly spaced offsets that are centered on 0."""
    return spacing * (np.arange(count) + 0.5 - count / 2)


def _scale_stem_axis(ax: Axes, stem_ax: Axes, probabilities: np.ndarray) -> None:
    """Label and scale `stem_ax`, and align its zero with that of the density on `ax`."""
    stem_ax.set_ylabel("probability of a point mass")
    stem_ax.set_ylim(0, 1.08 * probabilities.max())
    ax.set_ylim(bottom=0)


def _draw_curve(
    ax: Axes, axis: np.ndarray, heights: np.ndarray, masses: np.ndarray, is_spike: np.ndarray
) -> Any:
    """Draw the continuous part as a curve and the spikes as stems, and return their color."""
    curve = np.interp(axis, axis[~is_spike], heights[~is_spike])
    (line,) = ax.plot(axis, curve)
    color = line.get_color()
    ax.fill_between(axis, curve, alpha=0.2, color=color)
    ax.set_ylabel("density")
    if is_spike.any():
        probabilities = masses[is_spike] * (1 - curve[is_spike] / heights[is_spike])
        has_continuous_part = masses[~is_spike].sum() > _MIN_REPORTED_MASS
        stem_ax = ax.twinx() if has_continuous_part else ax
        draw_stems(stem_ax, axis[is_spike], probabilities, color)
        _scale_stem_axis(ax, stem_ax, probabilities)
    return color


def _draw_plane(
    ax: Axes, axes: Sequence[np.ndarray], heights: np.ndarray, spikes: Sequence[np.ndarray]
) -> None:
    """The color scale follows the continuous part, so that point masses saturate it."""
    maximum = heights[np.ix_(~spikes[0], ~spikes[1])].max()
    is_saturated = 1e-5 * heights.max() < maximum < heights.max()
    levels = np.linspace(0, maximum, 13) if is_saturated else 12
    extend = "max" if is_saturated else "neither"
    filled = ax.contourf(*axes, heights.T, levels, cmap="Blues", extend=extend)
    ax.figure.colorbar(filled, label="density")


def compute_cell_widths(axis: np.ndarray) -> np.ndarray:
    return np.convolve(np.diff(axis), [0.5, 0.5])


def compute_cell_masses(axes: Sequence[np.ndarray], heights: np.ndarray) -> np.ndarray:
    masses = heights
    for widths in np.ix_(*map(compute_cell_widths, axes)):
        masses = masses * widths
    return masses


def _sum_onto_axis(masses: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(masses, axis, 0).reshape(masses.shape[axis], -1).sum(1)


def _find_spikes(axis: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return a mask of the single cells that hold a point mass, or detail finer than the grid."""
    heights = np.pad(masses / compute_cell_widths(axis), 1)
    neighbors = np.maximum(heights[:-2], heights[2:])
    return (heights[1:-1] > _SPIKE_RATIO * neighbors) & (masses > 1e-4)


def _choose_view(axis: np.ndarray, masses: np.ndarray, is_spike: np.ndarray) -> tuple[float, float]:
    """Return the limits of an axis: the whole grid, unless most of it would look empty."""
    totals = (masses * ~is_spike).cumsum()
    if totals[-1] > _MIN_REPORTED_MASS:
        quantiles = np.interp(LIMIT_FRACTIONS * totals[-1], totals, axis)
        shown = [*map(float, choose_axis_limits(quantiles, _MAX_REACH))]
        shown += list(axis[is_spike & (masses > _MIN_REPORTED_MASS)])
        if 0 < _MAX_EMPTY_RATIO * np.ptp(shown) < np.ptp(axis):
            return max(min(shown), axis[0]), min(max(shown), axis[-1])
    return axis[0], axis[-1]
