"""Small numerical tools that several layers use."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import get_namespace, stop_gradient
from parzax._utils.types import AnyArray, Array


def safe_log(value: Array) -> Array:
    """The logarithm, with -inf and a zero gradient at 0."""
    zero = value <= 0
    return jnp.where(zero, -jnp.inf, jnp.log(jnp.where(zero, 1, value)))


def compute_logsumexp(terms: AnyArray) -> AnyArray:
    """Reduce the first axis of terms below +inf. SciPy's function takes five times as long."""
    xp = get_namespace(terms)
    peak = xp.maximum(stop_gradient(terms.max(0)), xp.finfo(terms.dtype).min)
    return peak + xp.log(xp.exp(terms - peak).sum(0))


def bisect(function: Callable[[AnyArray], AnyArray], low: AnyArray, high: AnyArray) -> AnyArray:
    """Return the least float in `(low, high]` at which an increasing function is not negative.

    Each step halves the number of floats in the bracket, so one step for each bit gives the exact
    root at any magnitude. The ends may be infinite. Host arrays are processed by NumPy.
    """
    xp = get_namespace(low, high)
    bit_count = 8 * low.dtype.itemsize
    integer_type = np.dtype(f"int{bit_count}")

    def reorder_negatives(bits: AnyArray) -> AnyArray:
        """Map a float's bits to its ordinal among all floats, or back."""
        return xp.where(bits < 0, np.iinfo(integer_type).min - bits, bits)

    def halve_bracket(_: int, ordinals: tuple[AnyArray, AnyArray]) -> tuple[AnyArray, AnyArray]:
        start, end = ordinals
        middle = (start | end) - ((start ^ end) >> 1)  # the mean, rounded up, without overflow
        is_below = function(reorder_negatives(middle).view(low.dtype)) < 0
        return xp.where(is_below, middle, start), xp.where(is_below, end, middle)

    ordinals = reorder_negatives(low.view(integer_type)), reorder_negatives(high.view(integer_type))
    if xp is np:
        for step in range(bit_count):
            ordinals = halve_bracket(step, ordinals)
    else:
        ordinals = jax.lax.fori_loop(0, bit_count, halve_bracket, ordinals)
    return reorder_negatives(ordinals[1]).view(low.dtype)


def run_if(condition: Array, function: Callable[[], Array], otherwise: Array) -> Array:
    """`lax.cond`, without a derivative. Under `vmap` it too is skipped, unless one needs it."""

    def run_once(_: tuple[Array, Array]) -> tuple[Array, Array]:
        return jnp.bool_(False), function()

    return jax.lax.while_loop(lambda state: state[0], run_once, (condition, otherwise))[1]


@jax.custom_batching.custom_vmap
def holds_for_batch(condition: Array) -> Array:
    """Return the scalar `condition`, or under `vmap` whether it holds for every member.

    `lax.cond` then takes one branch for the whole batch, where it would compute both.
    """
    return condition


@holds_for_batch.def_vmap
def _reduce_batch(_size: int, _is_batched: list[bool], condition: Array) -> tuple[Array, bool]:
    return holds_for_batch(condition.all()), False
