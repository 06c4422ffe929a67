"""The automatic density on a regular grid."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import get_namespace, stop_gradient
from parzax._utils.axis_limits import LIMIT_FRACTIONS, choose_axis_limits
from parzax._utils.types import AnyArray
from parzax.kde._mixture.distribution import (
    compute_cdf,
    compute_quantile,
    compute_state_probabilities,
)
from parzax.kde._mixture.mixture import DensityMixture, compute_log_density, compute_marginal

_MIN_CENTRAL_POINTS = 16  # a far mode is cut once it would leave fewer on the central 90%
_BOUNDARY_REACH = 0.25  # of the grid's length: a boundary this close becomes its end
_CELL_TOLERANCE = 0.02  # relative difference between a point's density and its cell's mean
_MIN_CELL_MASS = 1e-5


class _GridAxis(NamedTuple):
    points: AnyArray
    evaluation_points: AnyArray  # where the density is evaluated for each point
    factors: AnyArray  # on those values


def evaluate_grid(
    mixture: DensityMixture, sizes: tuple[int, ...], low: AnyArray, high: AnyArray
) -> tuple[list[AnyArray], AnyArray]:
    """Return the axes and the density on them. Infinite limits are replaced by defaults."""
    axes = [
        _make_axis(compute_marginal(mixture, np.array([i])), size, low[i], high[i])
        for i, size in enumerate(sizes)
    ]
    points, evaluation_points, factors = zip(*axes, strict=True)
    xp = get_namespace(*evaluation_points)
    mesh = xp.stack([row.ravel() for row in xp.meshgrid(*evaluation_points, indexing="ij")])
    values = xp.exp(compute_log_density(mixture, mesh)).reshape([len(axis) for axis in points])
    for factor in xp.meshgrid(*factors, indexing="ij", sparse=True):
        values = values * factor
    return list(points), values


def _make_axis(marginal: DensityMixture, size: int, low: AnyArray, high: AnyArray) -> _GridAxis:
    """Evaluate a cell that does not resolve the density at its median, scaled to its mass."""
    marginal, xp = marginal.match_namespace(low, high)
    (axis,) = marginal.axes
    if axis.kind == "categorical":
        (levels,) = marginal.levels
        return _GridAxis(levels, levels, xp.ones(len(levels)))
    default_low, default_high = _choose_limits(marginal, size)
    low = xp.where(xp.isinf(low), default_low, low)
    high = xp.where(xp.isinf(high), default_high, high)
    points = xp.linspace(low, high, size)
    edges = low + (high - low) * (np.arange(size + 1) - 0.5) / (size - 1)

    lower_bound = marginal.low[0, 0]
    upper_bound = marginal.high[0, 0]
    if axis.is_periodic:
        periods = xp.floor(edges / upper_bound)
        cumulative = periods + compute_cdf(marginal, (edges - periods * upper_bound)[None])
        is_inside = True
    else:
        cumulative = compute_cdf(marginal, edges[None])
        edges = xp.clip(edges, lower_bound, upper_bound)
        is_inside = (lower_bound <= points) & (points <= upper_bound)
    masses = xp.diff(cumulative)
    means = masses / xp.where(xp.diff(edges) > 0, xp.diff(edges), xp.inf)
    densities = xp.exp(compute_log_density(marginal, points[None]))
    is_unresolved = (abs(densities - means) > _CELL_TOLERANCE * means) & (masses > _MIN_CELL_MASS)
    is_unresolved &= is_inside

    fractions = stop_gradient(
        xp.where(is_unresolved, (cumulative[1:] + cumulative[:-1]) / 2 % 1, 0.5)
    )
    if xp is jnp:
        evaluation_points = jnp.where(is_unresolved, compute_quantile(marginal, fractions), points)
    else:
        evaluation_points = points.copy()
        evaluation_points[is_unresolved] = compute_quantile(marginal, fractions[is_unresolved])
    densities = xp.exp(compute_log_density(marginal, evaluation_points[None]))
    is_scaled = is_unresolved & (densities > 0)
    factors = xp.where(is_scaled, means / xp.where(is_scaled, densities, 1), 1)
    return _GridAxis(points, evaluation_points, factors)


def _choose_limits(marginal: DensityMixture, size: int) -> tuple[AnyArray, AnyArray]:
    xp = get_namespace(marginal.low)
    (axis,) = marginal.axes
    (levels,) = marginal.levels
    lower_bound = marginal.low[0, 0]
    upper_bound = marginal.high[0, 0]
    if axis.is_periodic:
        return lower_bound, upper_bound
    max_reach = size / _MIN_CENTRAL_POINTS
    if axis.has_density:
        quantiles = compute_quantile(_drop_point_masses(marginal), LIMIT_FRACTIONS)
        low, high = choose_axis_limits(quantiles, max_reach)
    else:
        low = levels[0]
        high = levels[-1]
    if len(levels):
        # A point mass in the first or last cell would count half in the trapezoidal rule.
        reach = max_reach * (high - low) / 2
        shown = xp.where(
            (levels >= low - reach) & (levels <= high + reach), levels, low / 2 + high / 2
        )
        margin = max(0.04, 2 / size) * (
            xp.maximum(high, shown.max()) - xp.minimum(low, shown.min())
        )
        low = xp.minimum(low, shown.min() - margin)
        high = xp.maximum(high, shown.max() + margin)
    reach = _BOUNDARY_REACH * (high - low)
    return (
        xp.where(lower_bound >= low - reach, lower_bound, low),
        xp.where(upper_bound <= high + reach, upper_bound, high),
    )


def _drop_point_masses(marginal: DensityMixture) -> DensityMixture:
    """Return the continuous part of a one-axis mixture, normalized."""
    xp = get_namespace(marginal.log_weights)
    (probabilities,) = marginal.state_probabilities
    continuous_mass = compute_state_probabilities(marginal, 0)[-1]
    return dataclasses.replace(
        marginal,
        log_weights=marginal.log_weights + xp.log(probabilities[:, -1] / continuous_mass),
        levels=(marginal.levels[0][:0],),
        state_probabilities=(xp.ones_like(probabilities[:, -1:]),),
        axes=(marginal.axes[0]._replace(kind="continuous"),),
    )
