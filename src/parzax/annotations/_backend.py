"""The few operations that differ between NumPy and JAX.

The estimator is written once for both. On the host it runs in NumPy, because compiling it takes
ten times as long as running it.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import matmul, on_host

type Array = jax.Array | np.ndarray

_BATCH_ROWS = 64  # their intermediate arrays stay in the CPU cache


def iterate_steps[State](
    step_count: int, update: Callable[[Any, State], State], state: State
) -> State:
    """Return `jax.lax.fori_loop(0, step_count, update, state)`, as a plain loop on the host."""
    if not on_host(*jax.tree.leaves(state)):
        return jax.lax.fori_loop(0, step_count, update, state)
    for step in range(step_count):
        state = update(step, state)
    return state


def add_to_rows(
    matrix: Array, mask: Array, compute_terms: Callable[[Array | slice], Array]
) -> Array:
    """Return `matrix` plus `compute_terms(rows)` in the rows of `mask`.

    On the host, only those rows are computed, and `matrix` is updated in place.
    """
    if not on_host(matrix, mask):
        return matrix + jnp.where(mask[:, None], compute_terms(slice(None)), 0)
    indices = np.flatnonzero(mask)
    for start in range(0, len(indices), _BATCH_ROWS):
        rows = indices[start : start + _BATCH_ROWS]
        matrix[rows] += compute_terms(rows)
    return matrix


def multiply_matrices(left: Array, right: Array) -> Array:
    """Return the matrix product in full precision."""
    return np.matmul(left, right) if on_host(left, right) else matmul(left, right)
