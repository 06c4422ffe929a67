"""Array operations that run in NumPy on the host, and in JAX under a trace."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import get_namespace, matmul, on_host, pad
from parzax._utils.types import AnyArray, PyTree

BLOCK_SIZE = 2**16  # intermediate values for one block of points, which then stay in cache


def jit_unless_on_host(function: Callable) -> Callable:
    """Run `function` in NumPy if every argument is on the host, else as one compiled call."""
    compiled = jax.jit(function)

    @functools.wraps(function)
    def dispatch_call(*args: PyTree) -> PyTree:
        if not on_host(*jax.tree.leaves(args)):
            return compiled(*args)
        # Far from the data, underflow to 0 is the correct result.
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return function(*args)

    return dispatch_call


def map_in_blocks(
    function: Callable[[PyTree], AnyArray], points: PyTree, values_per_point: int
) -> AnyArray:
    """Map `function` over the last axis of the leaves of `points`, in bounded memory."""
    leaves = jax.tree.leaves(points)
    point_count = leaves[0].shape[-1]
    block_size = max(16, 1 << (BLOCK_SIZE // values_per_point).bit_length())
    if point_count <= block_size:
        return function(points)
    if on_host(*leaves):
        results = []
        for start in range(0, point_count, block_size):
            index = (..., slice(start, start + block_size))
            results.append(function(jax.tree.map(lambda leaf, i=index: leaf[i], points)))
        return np.concatenate(results)
    block_count = -(-point_count // block_size)

    def split_into_blocks(leaf: AnyArray) -> AnyArray:
        padded = pad(leaf, block_count * block_size)
        return jnp.moveaxis(padded.reshape(*leaf.shape[:-1], block_count, block_size), -2, 0)

    results = jax.lax.map(jax.checkpoint(function), jax.tree.map(split_into_blocks, points))
    return results.ravel()[:point_count]


def multiply_matrices(a: AnyArray, b: AnyArray) -> AnyArray:
    """Return `a @ b`. A short inner axis is unrolled, so that XLA fuses the product."""
    inner_size = a.shape[-1]
    if inner_size == 1 or (1 < inner_size <= 4 and not on_host(a, b)):
        return sum(a[..., i, None] * b[..., i, None, :] for i in range(inner_size))
    return a @ b if on_host(a, b) else matmul(a, b)


def triangularize_rows(rows: AnyArray) -> AnyArray:
    """Return the Cholesky factor of `rows rowsᵀ`, without the rounding error of that product."""
    xp = get_namespace(rows)
    upper = xp.linalg.qr(rows.swapaxes(1, 2), mode="r")
    return upper.swapaxes(1, 2) * xp.sign(xp.diagonal(upper, axis1=1, axis2=2))[:, None]
