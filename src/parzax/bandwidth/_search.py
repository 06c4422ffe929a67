"""The one search behind every bandwidth that minimizes a criterion."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from parzax._utils.series import call_with_custom_rule
from parzax._utils.types import AnyArray, Array, PyTree

type Criterion = Callable[[Array, PyTree], Array]

_SCAN_POINT_COUNT = 24
_AXIS_POINT_COUNT = 7
_MAX_SWEEPS = 12
_SWEEP_TOLERANCE = 4e-3  # in the logarithm of a width
_END_TOLERANCE = 1e-3  # likewise: a minimum this close to an end of the range is on it


class SearchRange(NamedTuple):
    """The widths to search on each axis."""

    low: AnyArray
    high: AnyArray
    fallback: AnyArray  # for a criterion that only falls towards `low`, as it does with ties


def minimize_criterion(criterion: Criterion, args: PyTree, widths: SearchRange) -> Array:
    """Return the `(d,)` widths that minimize `criterion(log_widths, args)`.

    A scan of the whole range finds the best local minimum, and coordinate descent refines it.
    The derivative with respect to `args` is that of the minimum itself, not of the search.
    """
    low = jnp.log(jax.lax.stop_gradient(widths.low))
    high = jnp.maximum(jnp.log(jax.lax.stop_gradient(widths.high)), low + 1)
    best = _find_minimum(criterion, args, low, high)
    fallback = jnp.maximum(widths.low, widths.fallback)
    return jnp.where(best < low + _END_TOLERANCE, fallback, jnp.exp(best))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _find_minimum(criterion: Criterion, args: PyTree, low: Array, high: Array) -> Array:
    search_segment = partial(_search_segment, criterion, args)
    best = search_segment(low, high, _SCAN_POINT_COUNT, skip_start=True)
    if len(low) == 1:
        return best

    def refine_axis(axis: Array, best: Array) -> Array:
        start, end = jnp.clip(best[axis] + jnp.array([-1, 1]), low[axis], high[axis])
        ends = best.at[axis].set(start), best.at[axis].set(end)
        return search_segment(*ends, _AXIS_POINT_COUNT, skip_start=False)

    def sweep_axes(state: tuple) -> tuple:
        best, _, sweep_count = state
        return jax.lax.fori_loop(0, len(low), refine_axis, best), best, sweep_count + 1

    def should_continue(state: tuple) -> Array:
        best, previous, sweep_count = state
        return (jnp.abs(best - previous).max() > _SWEEP_TOLERANCE) & (sweep_count < _MAX_SWEEPS)

    return jax.lax.while_loop(should_continue, sweep_axes, (best, best + 1, 0))[0]


@_find_minimum.defjvp
def _differentiate_minimum(
    criterion: Criterion, primals: tuple, tangents: tuple
) -> tuple[Array, Array]:
    args, low, high = primals
    best = call_with_custom_rule(partial(_find_minimum, criterion), *primals)
    compute_gradient = jax.jacfwd(criterion)
    is_interior = (best > low + _END_TOLERANCE) & (best < high - _END_TOLERANCE)
    hessian = jax.jacfwd(compute_gradient)(best, args)
    hessian = jnp.where(is_interior & is_interior[:, None], hessian, jnp.eye(len(low)))
    _, gradient_tangent = jax.jvp(partial(compute_gradient, best), (args,), (tangents[0],))
    # A kernel with corners may have no curvature there; its width then moves only with the scale.
    inverse = jnp.nan_to_num(jnp.linalg.inv(hessian), posinf=0, neginf=0) * is_interior
    return best, -(inverse * gradient_tangent).sum(1)


def _search_segment(
    criterion: Criterion, args: PyTree, start: Array, end: Array, point_count: int, skip_start: bool
) -> Array:
    """Minimize between two points: on a grid, on a finer one about its best, and by a parabola."""

    def evaluate_fraction(t: Array) -> Array:
        return criterion(start + t * (end - start), args)

    def refine_bracket(state: tuple, is_first: Array) -> tuple[tuple, None]:
        t = jnp.linspace(state[0], state[1], point_count)
        values = jnp.nan_to_num(jax.lax.map(evaluate_fraction, t), nan=jnp.inf, posinf=jnp.inf)
        eligible = values
        if skip_start:  # a monotone descent to the start is no minimum
            is_monotone = jnp.cumprod(jnp.diff(values, prepend=-jnp.inf) >= 0) > 0
            remaining = jnp.where(is_first & is_monotone, jnp.inf, values)
            eligible = jnp.where(jnp.isfinite(remaining).any(), remaining, values)
        best = jnp.argmin(eligible)
        before = jnp.maximum(best - 1, 0)
        after = jnp.minimum(best + 1, point_count - 1)
        right = values[after] - values[best]
        left = values[before] - values[best]
        is_convex = (right + left > 0) & (right + left < jnp.inf) & (after - before == 2)
        shift = jnp.where(is_convex, jnp.clip((left - right) / (2 * (right + left)), -1, 1), 0)
        return (t[before], t[after], t[best] + shift * (t[1] - t[0])), None

    zero = jnp.zeros((), start.dtype)
    state, _ = jax.lax.scan(refine_bracket, (zero, zero + 1, zero), jnp.array([True, False]))
    return start + state[2] * (end - start)
