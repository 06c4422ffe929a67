"""Tools for `custom_jvp` rules that get symbolic zeros, and skip the work for them."""

from collections.abc import Callable, Iterable

import jax
from jax.custom_derivatives import SymbolicZero

from parzax._utils.arrays import partition_leaves
from parzax._utils.types import Array, PyTree


def select_nonzero_tangents(tangents: PyTree) -> dict[int, Array]:
    """Return the tangents that are not symbolic zeros, by their index among the leaves."""
    return partition_leaves(tangents, lambda tangent: not isinstance(tangent, SymbolicZero))[0]


def restrict_to_leaves(
    function: Callable, args: tuple, indices: Iterable[int]
) -> tuple[Callable, dict[int, Array]]:
    """Return `function(*args)` as a function of the leaves at `indices`, and those leaves."""
    leaves, rebuild = partition_leaves(args, lambda _: True)
    selected = {index: leaves[index] for index in indices}
    return lambda new_leaves: function(*rebuild(new_leaves)), selected


def compute_sparse_jvp(function: Callable, primals: tuple, tangents: tuple) -> tuple:
    """`jax.jvp`, for tangents of which some are symbolic zeros."""
    nonzero_tangents = select_nonzero_tangents(tangents)
    restricted, leaves = restrict_to_leaves(function, primals, nonzero_tangents)
    return jax.jvp(restricted, (leaves,), (nonzero_tangents,))
