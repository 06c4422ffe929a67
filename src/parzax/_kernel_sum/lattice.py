"""The Gaussian sum in one or two dimensions, in time linear in samples plus queries.

A Gaussian is the convolution of two narrower ones. Samples spread one of them onto a lattice, and
queries gather with the other. The lattice turns the convolution's integral into the trapezoid rule,
whose *relative* error is the same for every pair, and all terms are positive. So the logarithm is
accurate too, down to densities at which the stencil's missing tail shows. Those are left to the
caller.

On a CPU each point touches a small stencil of nodes. On an accelerator it touches every node: then
spreading and gathering are matrix products, which unlike a scatter give the same bits on every run.

References:
    Greengard and Lee, Accelerating the nonuniform fast Fourier transform, 2004.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum import pairs
from parzax._kernel_sum.pairs import Metric, Points, Queries, Samples, TileShape
from parzax._kernel_sum.tiling import fold_samples, map_queries, sum_rows
from parzax._utils.arrays import central_value, is_cpu_backend, matmul, on_host, stop_gradient
from parzax._utils.types import Array
from parzax.kernels import Kernel, gaussian


class _Rule(NamedTuple):
    step: float  # in bandwidths; each axis errs by 2 exp(-π² / 2 step²)
    stencil_size: int  # nodes on each axis; the tail that they miss is erfc(stencil_size step / 2)


_RULES = {4: _Rule(5 / 8, 16), 8: _Rule(13 / 32, 32)}  # by bytes in a float: 7e-6 and 2e-13
_MIN_DENSITY = 1e-6  # of a kernel's peak: above it, the missing tail is within the rule's error
_STEP_BITS = 6  # so that a node's coordinate, a multiple of the step, is exact in float32
_MIN_PAIRS = 2**21  # fewer take less time than clearing the lattice
_CPU_MAX_NODES = {1: 2**16, 2: 1024}  # on each axis, by dimension
# Samples are added up in blocks, because a long float32 sum of tied values drifts.
_CPU_BLOCK = TileShape(queries=1024, samples=1024)
_ACCELERATOR_BLOCK = TileShape(queries=2**15, samples=2**15)
_CPU_PAIRS_PER_NODE = 12  # of the dense sum, in the time that one node of a stencil takes
_ACCELERATOR_NODES_PER_PAIR = {1: 1, 2: 16}  # an exponential each, or a multiplication each
_ACCELERATOR_COST_FRACTION = 1 / 6  # of the dense sum: the loss if the lattice covers no query
_ACCELERATOR_MIN_NODES = {1: 1024, 2: 192}
_ACCELERATOR_MAX_NODES = {1: 4096, 2: 512}  # a block's factors then take 512 MB at most


class LatticeLayout(NamedTuple):
    """Where the nodes are. Arrays are `(d, 1)`."""

    node_count: int  # on each axis
    stencil_size: int
    first_node: Array  # its coordinate, in steps
    step: Array
    inverse_bandwidth: Array


class _Stencils(NamedTuple):
    """The nodes that each of `n` points touches."""

    corners: Array  # `(n, d)`: the first node of the stencil, or `node_count` if off the lattice
    offsets: Array  # `(d, n, k)`: from the point to its `k` nodes on each axis, in bandwidths
    factors: Array  # `(d, n, k)`: `exp(-offsets²)`


def choose_node_count(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> int | None:
    """Return the nodes on each axis, or None if the method does not apply or would be slower."""
    dim, query_count = queries.points.high.shape
    has_options = any(
        part is not None for part in (metric.images, samples.inverse_scales, queries.ids)
    )
    if kernel is not gaussian or has_options or dim > 2:
        return None
    pair_count = pairs.count_pairs(queries, samples)
    pairs_per_point = pair_count / (query_count + len(samples.weights))
    rule = _RULES[samples.weights.dtype.itemsize]
    if not is_cpu_backend():
        budget = _ACCELERATOR_COST_FRACTION * pairs_per_point * _ACCELERATOR_NODES_PER_PAIR[dim]
        node_count = min(int(budget ** (1 / dim)) // 64 * 64, _ACCELERATOR_MAX_NODES[dim])
        return node_count if node_count >= _ACCELERATOR_MIN_NODES[dim] else None
    if pair_count <= _MIN_PAIRS or pairs_per_point <= _CPU_PAIRS_PER_NODE * rule.stencil_size**dim:
        return None
    max_nodes = _CPU_MAX_NODES[dim]
    if not on_host(samples.points.high, metric.inverse):
        return max_nodes // 2
    radius = abs(samples.points.high - central_value(samples.points.high)).max(1) * metric.inverse
    required = 2.1 * float(radius.max()) / rule.step + 4 * rule.stencil_size
    return int(np.clip(np.exp2(np.ceil(np.log2(required))), max_nodes // 8, max_nodes))


def compute_log_sum(
    queries: Queries, samples: Samples, metric: Metric, node_count: int
) -> tuple[Array, Array]:
    """Return `dispatch.log_sum`, and a mask of the queries for which it is accurate."""
    layout = make_layout(samples, metric, node_count)
    lattice = spread_samples(layout, samples)
    total = gather_moments(layout, lattice, queries, samples, degree=0).ravel()
    is_accurate = is_resolved(layout, total)
    return jnp.log(jnp.where(is_accurate, total, 1)), is_accurate


def make_layout(samples: Samples, metric: Metric, node_count: int) -> LatticeLayout:
    """Centre a lattice on the samples."""
    rule = _RULES[samples.weights.dtype.itemsize]
    inverse_bandwidth = metric.inverse[:, None]
    mantissa, exponent = jnp.frexp(stop_gradient(rule.step / inverse_bandwidth))
    step = jnp.ldexp(jnp.round(mantissa * 2**_STEP_BITS), exponent - _STEP_BITS)
    return LatticeLayout(
        node_count=node_count,
        stencil_size=rule.stencil_size,
        first_node=jnp.round(central_value(samples.points.high) / step) - node_count // 2,
        step=step,
        inverse_bandwidth=inverse_bandwidth,
    )


def spread_samples(layout: LatticeLayout, samples: Samples) -> Array:
    """Return `Σₙ wₙ exp(-|node - xₙ|²)` at every node. The weights may be negative."""
    dim = len(layout.step)

    def add_block(lattice: Array, block: Samples) -> Array:
        corners, _, factors = _make_stencils(layout, block.points)
        weights = block.weights
        if block.log_factors is not None:
            weights *= jnp.exp(block.log_factors)
        if not is_cpu_backend():
            weights *= (corners < layout.node_count).all(1)
            if dim == 1:
                return lattice + sum_rows(weights, factors[0])
            return lattice + matmul(factors[0].T * weights, factors[1])
        patches = weights[:, None] * factors[0]
        if dim == 2:
            patches = patches[:, :, None] * factors[1][:, None]
        numbers = jax.lax.ScatterDimensionNumbers(tuple(range(1, dim + 1)), (), tuple(range(dim)))
        added = jax.lax.scatter_add(jnp.zeros_like(lattice), corners, patches, numbers, mode="drop")
        return lattice + jax.lax.optimization_barrier(added)

    empty = jnp.zeros((layout.node_count,) * dim, samples.weights.dtype)
    return fold_samples(add_block, empty, _with_block_size(samples))


def gather_moments(
    layout: LatticeLayout, lattice: Array, queries: Queries, samples: Samples, degree: int
) -> Array:
    """Return each query's kernel sum, with each node's term times powers of its offset.

    The result has an axis of length `degree + 1` for the power of each coordinate, and then the
    queries. It is 0 for a query so near the lattice's edge that it would miss samples beyond it.
    """
    dim = len(layout.step)
    margin = layout.stencil_size

    def gather_block(block: Queries) -> Array:
        corners, offsets, factors = _make_stencils(layout, block.points)
        terms = jnp.stack([factors * offsets**power for power in range(degree + 1)], 1)
        if is_cpu_backend():
            axes = tuple(range(dim))
            numbers = jax.lax.GatherDimensionNumbers(tuple(range(1, dim + 1)), (), axes)
            patches = jax.lax.gather(lattice, corners, numbers, (margin,) * dim, mode="clip")
            rows = patches if dim == 1 else (patches * terms[1][:, :, None]).sum(-1)
        else:
            rows = lattice if dim == 1 else matmul(terms[1], lattice.T)
        sums = ((terms[0] if dim == 1 else terms[0][:, None]) * rows).sum(-1)
        is_inside = ((corners >= margin) & (corners <= layout.node_count - 2 * margin)).all(1)
        return jnp.where(is_inside, sums, 0)

    cell_volume = (layout.step * layout.inverse_bandwidth / math.pi).prod()
    return cell_volume * map_queries(gather_block, queries, _with_block_size(samples))


def is_resolved(layout: LatticeLayout, total: Array) -> Array:
    """Return which of the kernel sums from `gather_moments` have the rule's relative accuracy."""
    max_index = 2.0 ** (jnp.finfo(total.dtype).nmant + 1 - _STEP_BITS)
    has_exact_nodes = (abs(layout.first_node) + layout.node_count < max_index).all()
    return has_exact_nodes & (total > _MIN_DENSITY * (2 * math.pi) ** (-len(layout.step) / 2))


def _with_block_size(samples: Samples) -> Samples:
    return samples._replace(tile=_CPU_BLOCK if is_cpu_backend() else _ACCELERATOR_BLOCK)


def _make_stencils(layout: LatticeLayout, points: Points) -> _Stencils:
    node_count, size, first_node, step, inverse_bandwidth = layout
    low = 0 if points.low is None else points.low
    corner = jnp.floor(stop_gradient(points.high + low) / step) - (size // 2 - 1)
    is_covered = ((corner >= first_node) & (corner <= first_node + node_count - size)).all(0)
    corners = jnp.where(is_covered, corner - first_node, node_count)
    # Measuring from the corner, whose coordinate is exact, keeps the low digits of the point.
    from_corner = jnp.where(is_covered, points.high - corner * step + low, 0)
    if is_cpu_backend():
        nodes = jnp.arange(size, dtype=step.dtype)
    else:
        nodes = jnp.arange(node_count, dtype=step.dtype) - corners[..., None]
    offsets = (step[..., None] * nodes - from_corner[..., None]) * inverse_bandwidth[..., None]
    return _Stencils(
        corners=corners.astype(jnp.int32).T, offsets=offsets, factors=jnp.exp(-offsets * offsets)
    )
