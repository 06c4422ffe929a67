"""Moving mass between points and a regular lattice.

Each point is split among its three nearest nodes on each axis, by a quadratic B-spline. Unlike
linear binning, this adds the same variance wherever the point lies, a quarter of a squared step,
and the kernel can be narrowed by just that much. What is left is of third order in the step.
"""

import itertools
import math
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import get_namespace, on_host, pad
from parzax._utils.compiling import tuned_jit
from parzax._utils.types import AnyArray, Array
from parzax.kernels import Kernel

SPLINE_VARIANCE = 1 / 4
_SUBDIVISIONS = 128  # in a step, for counting on the host: a point moves by at most half of one
_MAX_HOST_NODES = 2048  # nodes, whose subcells stay in the cache
_HOST_BLOCK_SIZE = 2**16  # points whose temporaries stay in the cache


def round_node_count(needed: float) -> int:
    """The next power of 2, or 1.5 times one, so that few lattices are ever compiled."""
    power = 2 ** math.ceil(math.log2(max(needed, 32)))
    return power * 3 // 4 if needed <= power * 3 // 4 else power


def subtract_variance(bandwidth: AnyArray, kernel: Kernel, variance: AnyArray) -> AnyArray:
    """The bandwidth that gives the right spread once `variance` is added to it."""
    squared = bandwidth**2
    return (
        get_namespace(squared, variance).maximum(squared - variance / kernel.std**2, squared / 4)
        ** 0.5
    )


def bin_points(
    data: AnyArray,
    weights: AnyArray | None,
    origin: AnyArray,
    step: AnyArray,
    shape: tuple[int, ...],
    dtype: np.dtype,
    exact: bool,
) -> AnyArray:
    """Distribute `(d, N)` points among nodes at `origin + step * index`. Points off it are dropped.

    Many tied points make a float32 sum drift by up to 0.07%. `exact` stops that, at some cost.
    """
    size = data.shape[1]
    if not on_host(data, weights, origin, step):
        positions = ((data - origin) / step).astype(dtype)
        return _bin_in_blocks(
            positions, None if weights is None else weights.astype(dtype), shape, exact
        )
    if len(shape) == 1 and shape[0] <= _MAX_HOST_NODES and not exact:
        return _bin_on_host(data[0], weights, origin.item(), step.item(), shape[0]).astype(dtype)
    # The host prepares one block while the device counts the one before.
    max_block_size = _choose_block_size(shape, exact)
    counts = np.zeros(shape, dtype)
    for start in range(0, size, max_block_size):
        part = data[:, start : start + max_block_size]
        block = min(max_block_size, 2 ** math.ceil(math.log2(max(part.shape[1], 1024))))
        block = (
            max_block_size if size > max_block_size and len(shape) > 1 else block
        )  # one program is enough
        positions = np.empty((len(shape), block), dtype)
        positions[:, part.shape[1] :] = np.inf
        with np.errstate(over="ignore"):
            np.subtract(part, origin, out=positions[:, : part.shape[1]], casting="unsafe")
            positions *= np.asarray(1 / step, dtype)
        fractions = (
            None if weights is None else weights[start : start + max_block_size].astype(dtype)
        )
        counts = _add_block(
            counts, positions, None if fractions is None else pad(fractions, block, 0), exact=exact
        )
    return counts


def interpolate_lattice(values: Array, positions: Array) -> Array:
    """Read the lattice at `(d, M)` positions, in steps from its first node; 0 off it."""
    first, fractions = _compute_stencil(positions, values.shape)
    flat = values.ravel()
    strides = _compute_strides(values.shape)
    total = jnp.zeros_like(positions[0])
    for corner in itertools.product(range(3), repeat=len(fractions)):
        fraction = math.prod(axis[i] for axis, i in zip(fractions, corner, strict=True))
        total += fraction * flat.at[first + int(np.dot(corner, strides))].get(mode="clip")
    return jnp.where(first < values.size, total, 0)


def _bin_on_host(
    values: np.ndarray, weights: np.ndarray | None, origin: float, step: float, node_count: int
) -> np.ndarray:
    """Count the points in narrow subcells, and bin those: one addition for each point."""
    subcell_count = node_count * _SUBDIVISIONS
    counts = np.zeros(subcell_count)
    for start in range(0, len(values), _HOST_BLOCK_SIZE):  # threads would wait for the GIL
        block = slice(start, start + _HOST_BLOCK_SIZE)
        positions = values[block] - (origin - step / 2)
        with np.errstate(over="ignore"):
            positions *= _SUBDIVISIONS / step
        indices = positions.clip(0.0, subcell_count - 1.0, out=positions).astype(np.intp)
        np.add.at(counts, indices, 1.0 if weights is None else weights[block])
    # The outermost nodes hold the points that are off the lattice.
    inner_counts = counts.reshape(node_count, -1)[1:-1]
    total = np.zeros(node_count)
    for shift, masses in enumerate(_SUBCELL_WEIGHTS @ inner_counts.T):
        total[shift : shift + node_count - 2] += masses
    return total


@partial(jax.jit, static_argnums=(2, 3))
def _bin_in_blocks(
    positions: Array, weights: Array | None, shape: tuple[int, ...], exact: bool
) -> Array:
    count = -(-positions.shape[1] // _choose_block_size(shape, exact))
    length = count * -(-positions.shape[1] // count)
    blocks = (
        pad(positions, length, -9).reshape(len(positions), count, -1).swapaxes(0, 1),
        None if weights is None else pad(weights, length, 0).reshape(count, -1),
    )
    start = jnp.zeros(shape, positions.dtype)
    return jax.lax.scan(
        lambda counts, block: (_add_block(counts, *block, exact=exact), None), start, blocks
    )[0]


@tuned_jit("exact")
def _add_block(counts: Array, positions: Array, weights: Array | None, exact: bool) -> Array:
    first, fractions = _compute_stencil(positions, counts.shape)
    strides = _compute_strides(counts.shape)
    # Multiples of this add up without rounding, and what they leave over is too small to drift.
    total = positions.shape[1] if weights is None else jax.lax.stop_gradient(weights.sum()) + 1e-30
    quantum = jnp.ldexp(jnp.ones((), counts.dtype), jnp.frexp(total)[1] - 23)
    # The three nodes along the last axis are neighbours in memory, and take one update.
    layout = jax.lax.ScatterDimensionNumbers((1,), (), (0,))
    sums = [jnp.zeros(counts.size, counts.dtype)] * (1 + exact)
    for corner in itertools.product(range(3), repeat=len(fractions) - 1):
        factors = [axis[i] for axis, i in zip(fractions, corner, strict=False)]
        fraction = reduce(jnp.multiply, factors, 1 if weights is None else weights)
        updates = jnp.stack([fraction * last for last in fractions[-1]], 1)
        rounded = jnp.round(updates / quantum) * quantum
        starts = first[:, None] + int(np.dot(corner, strides[:-1]))
        parts = zip(sums, [rounded, updates - rounded] if exact else [updates], strict=True)
        sums = [jax.lax.scatter_add(old, starts, new, layout, mode="drop") for old, new in parts]
    # Without the barrier XLA adds straight into the running counts, which then stall.
    return counts + reduce(jnp.add, jax.lax.optimization_barrier(sums)).reshape(counts.shape)


def _choose_block_size(shape: tuple[int, ...], exact: bool) -> int:
    """Points counted at a time: few enough for the cache, but worth a pass over the lattice."""
    return 2 ** min(max(16, math.prod(shape).bit_length() - 4), 20) if exact else 2**16


def _compute_stencil(
    positions: Array, shape: tuple[int, ...]
) -> tuple[Array, list[tuple[Array, ...]]]:
    """Each point's first node as a flat index, past the end if off the lattice, and its weights."""
    first = jnp.int32(0)
    is_inside = jnp.bool_(True)
    fractions: list[tuple[Array, ...]] = []
    for position, nodes, stride in zip(positions, shape, _compute_strides(shape), strict=True):
        nearest = jnp.floor(position + 0.5)
        t = position - nearest
        is_inside &= (nearest >= 1) & (nearest <= nodes - 2)
        first += (nearest.astype(jnp.int32) - 1) * stride
        fractions.append(_compute_spline_weights(t))
    return jnp.where(is_inside, first, math.prod(shape)), fractions


def _compute_spline_weights(t: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray]:
    """The weights of three nodes in a point that lies `t` steps past the middle one."""
    return (0.5 - t) ** 2 / 2, 0.75 - t**2, (0.5 + t) ** 2 / 2


_SUBCELL_WEIGHTS = np.stack(
    _compute_spline_weights((np.arange(_SUBDIVISIONS) + 0.5) / _SUBDIVISIONS - 0.5)
)


def _compute_strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
