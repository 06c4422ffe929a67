"""The mixture as a distribution: probabilities of boxes, and quantiles."""

from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from parzax._utils.arrays import get_namespace
from parzax._utils.solve import bisect
from parzax._utils.types import AnyArray, Array
from parzax.kde._mixture.bijectors import MAX_COORDINATE
from parzax.kde._mixture.evaluation import (
    jit_unless_on_host,
    map_in_blocks,
    multiply_matrices,
)
from parzax.kde._mixture.mixture import (
    DensityMixture,
    find_states,
)

_SOBOL_NODE_COUNT = 256  # for the integral over all axes but the last; the error is about 1e-4


@jit_unless_on_host
def compute_probability(mixture: DensityMixture, low: AnyArray, high: AnyArray) -> AnyArray:
    """Return the probability of each box `low < x ≤ high`, whose corners are `(d, m)`."""
    xp = get_namespace(low)
    node_count = _SOBOL_NODE_COUNT if sum(axis.has_density for axis in mixture.axes) > 1 else 1
    boxes = xp.stack(xp.broadcast_arrays(low, high))
    integrate_block = partial(_integrate_boxes, mixture, mixture.cholesky_factors)
    return map_in_blocks(integrate_block, boxes, len(mixture.log_weights) * node_count)


def compute_cdf(mixture: DensityMixture, x: AnyArray) -> AnyArray:
    """Return the probability at or below `(d, m)` points."""
    return compute_probability(mixture, np.full((len(mixture.axes), 1), -np.inf), x)


@jit_unless_on_host
def compute_quantile(mixture: DensityMixture, q: AnyArray) -> AnyArray:
    """Return the least value at which the cdf of a one-axis mixture reaches each `q`, `(m,)`."""
    xp = get_namespace(q)
    (levels,) = mixture.levels
    nan_if_invalid = 0 * mixture.log_weights.max()
    if not mixture.axes[0].has_density:
        totals = compute_state_probabilities(mixture, 0)[: len(levels) - 1].cumsum()
        return levels[(totals[:, None] < q).sum(0)] + nan_if_invalid
    interior_q = xp.where((q == 0) | (q == 1), 0.5, q)

    def compute_excess(x: AnyArray) -> AnyArray:
        return compute_cdf(mixture, x[None]) - interior_q

    if xp is np:
        root = _bisect_real_line(compute_excess, interior_q)
    else:  # derivatives of any order, by the implicit function theorem
        template = interior_q.astype(mixture.means.dtype)
        root = jax.lax.custom_root(compute_excess, template, _bisect_real_line, _solve_tangent)
    root = _snap_to_levels(levels, root)
    root = xp.where(q == 0, mixture.low[0, 0], xp.where(q == 1, mixture.high[0, 0], root))
    return root + nan_if_invalid


def compute_state_probabilities(mixture: DensityMixture, axis: int) -> AnyArray:
    """Return the marginal probability of each level of `axis`, and of its continuous state."""
    sources = mixture.source_indices
    weights = get_namespace(mixture.log_weights).exp(mixture.log_weights[sources])
    return (weights[:, None] * mixture.state_probabilities[axis][sources]).sum(0)


def _integrate_boxes(mixture: DensityMixture, factors: AnyArray, boxes: AnyArray) -> AnyArray:
    """Integrate over `(2, d, m)` boxes axis by axis, each given the earlier ones.

    References:
        Genz, Numerical computation of multivariate normal probabilities, 1992.
    """
    xp = get_namespace(factors, boxes)
    special = scipy.special if xp is np else jax.scipy.special
    clipped = xp.where(boxes < mixture.low, mixture.low, boxes)  # `clip` would halve the gradient
    clipped = xp.where(clipped > mixture.high, mixture.high, clipped)
    t = xp.stack([mixture.bijectors.apply_to_limits(corner) for corner in clipped], 1)
    offsets = mixture.expand_to_components(t) - mixture.means[:, None]
    offsets = xp.clip(offsets, -MAX_COORDINATE, MAX_COORDINATE)[..., None]  # (K, 2, d, m, 1)

    density_axes = [i for i, axis in enumerate(mixture.axes) if axis.has_density]
    total = xp.exp(mixture.log_weights)[:, None, None]
    normals: dict[int, AnyArray] = {}
    for i in range(len(mixture.axes)):
        level_mass = _sum_levels_in_interval(mixture, i, boxes[:, i])
        if i not in density_axes:
            total = total * level_mass
            continue
        row = factors[:, i, :, None, None]
        mean = sum(row[:, j] * z for j, z in normals.items())
        start, end = (
            special.ndtr(xp.clip((offsets[:, side, i] - mean) / row[:, i], -30, 30))
            for side in range(2)
        )
        width = xp.maximum(end - start, 0)
        continuous_mass = mixture.state_probabilities[i][:, -1, None, None]
        total = total * (level_mass + continuous_mass * width)
        if i != density_axes[-1]:
            nodes = _make_sobol_nodes(len(density_axes) - 1)[len(normals)]
            fractions = start + nodes * width
            if len(mixture.levels[i]):
                fractions = _invert_step_density(nodes, start, width, level_mass, continuous_mass)
            normals[i] = special.ndtri(xp.clip(fractions, 1e-9, 1 - 1e-7))
    return total.mean(-1).sum(0) + xp.where(xp.isnan(boxes).any((0, 1)), xp.nan, 0)


def _sum_levels_in_interval(mixture: DensityMixture, axis: int, intervals: AnyArray) -> AnyArray:
    """Return each component's probability of the levels in `(2, m)` intervals, `(K, m, 1)`."""
    levels = mixture.levels[axis]
    if not len(levels):
        return 0.0
    low, high = _snap_to_levels(levels, intervals)
    is_inside = (low < levels[:, None]) & (levels[:, None] <= high)
    probabilities = mixture.state_probabilities[axis][:, :-1] * ~mixture.is_image[:, axis, None]
    return multiply_matrices(probabilities, is_inside.astype(probabilities.dtype))[..., None]


def _invert_step_density(
    q: AnyArray, start: AnyArray, width: AnyArray, base: AnyArray, extra: AnyArray
) -> AnyArray:
    """Return quantiles on [0, 1] of a density that is `base`, plus `extra` on an interval."""
    xp = get_namespace(start, base)
    mass = q * (base + extra * width)
    inside = (mass - base * start) / xp.maximum(base + extra, 1e-12)
    outside = (mass - extra * xp.clip(inside, 0, width)) / xp.maximum(base, 1e-12)
    return xp.where((inside >= 0) & (inside <= width), start + inside, outside)


def _snap_to_levels(levels: AnyArray, values: AnyArray) -> AnyArray:
    if not len(levels):
        return values
    xp = get_namespace(levels, values)
    states = find_states(levels, values)
    return xp.where(states < len(levels), levels[xp.minimum(states, len(levels) - 1)], values)


def _bisect_real_line(increasing: Callable[[AnyArray], AnyArray], template: AnyArray) -> AnyArray:
    """Return the roots, in the shape and the type of `template`."""
    infinity = get_namespace(template).full_like(template, np.inf)
    return bisect(increasing, -infinity, infinity)


def _solve_tangent(linearized: Callable[[Array], Array], tangent: Array) -> Array:
    density = linearized(jnp.ones_like(tangent))
    return tangent / jnp.where(density == 0, jnp.inf, density)  # 0 only at a point mass


@cache
def _make_sobol_nodes(dim: int) -> np.ndarray:
    from scipy.stats import qmc  # slow to import

    return qmc.Sobol(dim, scramble=False).random(_SOBOL_NODE_COUNT).T + 0.5 / _SOBOL_NODE_COUNT
