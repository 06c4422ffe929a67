"""Argument handling that the plain and the automatic density share."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero

from parzax._kernel_sum.domain import Domain
from parzax._utils.arrays import get_namespace, is_traced, on_host
from parzax._utils.checks import check_count
from parzax._utils.limits import GRID_CELLS
from parzax._utils.types import AnyArray, Array

type Axes = int | str | Sequence[int | str]

DEFAULT_GRID_SIZES = {1: 1024, 2: 256, 3: 64}  # points on each axis, by dimension


def resolve_axes(name: str, axes: Any, dim: int, names: Sequence[str] = ()) -> np.ndarray:
    """Return one axis or several as indices from 0. An axis is an integer, or one of `names`."""
    indices = []
    for axis in np.atleast_1d(np.asarray(axes, object)):
        if isinstance(axis, str) and axis in names:
            indices.append(names.index(axis))
        elif np.ndim(axis) == 0 and np.asarray(axis).dtype.kind in "iu" and -dim <= axis < dim:
            indices.append(int(axis) % dim)
    if not 0 < len(set(indices)) == np.size(axes):
        options = f"from 0 to {dim - 1}" + (f" or from {list(names)}" if names else "")
        raise ValueError(f"`{name}` must be different axes {options}, not {axes!r}")
    return np.array(indices)


def resolve_grid_sizes(
    name: str, size: int | tuple[int, ...], dim: int, minimum: int
) -> tuple[int, ...]:
    """Return the number of grid points on each axis, from one number or `dim` numbers."""
    requested = size if isinstance(size, tuple | list) else [size] * dim
    sizes = tuple(check_count(name, value, minimum) for value in requested)
    if len(sizes) != dim:
        raise ValueError(f"`{name}` has {len(sizes)} entries; expected one number, or {dim}")
    cell_count = math.prod(sizes)
    if cell_count > GRID_CELLS:
        raise ValueError(f"`{name}` asks for {cell_count:,} cells; the limit is {GRID_CELLS:,}")
    return sizes


def wrap_cdf_queries(domain: Domain, x: AnyArray) -> AnyArray:
    """Move finite `(d, m)` points into the first period. Its end stays, as the cdf is 1 there."""
    xp = get_namespace(x, *domain)
    is_wrapped = domain.periodic & (x != domain.high) & xp.isfinite(x)
    return xp.where(is_wrapped, domain.wrap(xp.where(is_wrapped, x, 0)), x)


def require_concrete(function_name: str, alternative: str, *arguments: Any) -> None:
    """Raise `ValueError` if a function that runs on the host has received a traced argument."""
    if is_traced(*arguments):
        raise ValueError(
            f"`{function_name}` runs on the host, so it cannot take traced arguments: call it "
            f"outside `jit`, `vmap` and `grad`. The pure alternative is {alternative}"
        )


def forbid_derivative(message: str, weights: AnyArray) -> AnyArray:
    """Return `weights`, such that differentiating through them raises `TypeError(message)`.

    The derivative of a draw in its component's weight is 0 for each draw, but not on average.
    """
    return weights if on_host(weights) else _apply_identity(message, weights)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _apply_identity(message: str, weights: Array) -> Array:
    return weights


@partial(_apply_identity.defjvp, symbolic_zeros=True)
def _raise_on_tangent(message: str, primals: tuple, tangents: tuple) -> tuple[Array, AnyArray]:
    if not isinstance(tangents[0], SymbolicZero):
        raise TypeError(message)
    return primals[0], tangents[0]
