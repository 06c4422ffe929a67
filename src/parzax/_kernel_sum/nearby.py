"""The exact sum over narrow kernels, without the pairs that are too far apart to count.

The points are ordered so that each tile fills a small box. A tile of queries then visits the
tiles of samples, nearest first, until all the rest could not change the last bit of its sums.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum import pairs
from parzax._kernel_sum.pairs import Metric, Queries, Samples, TileShape
from parzax._kernel_sum.tiling import RunningSum
from parzax._utils.arrays import on_host
from parzax._utils.types import AnyArray, Array, PyTree
from parzax.kernels import BY_NAME, Kernel

SORT_COST = 1024  # queries that the dense sum does in the time that sorting the points takes
_TILE = TileShape(queries=128, samples=256)
_MIN_SAMPLES = 2048
_PROBE_COUNT = 32  # queries and samples from which the fraction of near pairs is estimated


def is_applicable(kernel: Kernel, samples: Samples, metric: Metric) -> bool:
    """Return whether the boxes' bound holds. A user's own kernel need not fall with distance."""
    is_built_in = BY_NAME.get(kernel.name) is kernel
    return is_built_in and metric.inverse.ndim == 1 and len(samples.weights) >= _MIN_SAMPLES


def is_faster_than_dense(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> AnyArray:
    """Return whether a few pairs suggest that the bound would skip most of them."""
    dim, query_count = queries.points.high.shape
    sample_count = len(samples.weights)
    sample_stride = sample_count // _PROBE_COUNT
    x = queries.points.high[:, :: query_count // _PROBE_COUNT]
    data = samples.points.high[:, ::sample_stride]
    offsets = abs(x[:, None] - data[:, :, None]) * metric.inverse[:, None, None]
    inverse_scales = (
        1 if samples.inverse_scales is None else samples.inverse_scales[::sample_stride, None]
    )
    near_fraction = (offsets.max(0) * inverse_scales < kernel.radius).mean()
    # The region visited is as wide as a kernel, a box of queries and a box of samples together.
    volumes = (near_fraction, _TILE.queries / query_count, _TILE.samples / sample_count)
    # A visit works in logarithms, which the dense sum of a compact kernel does not even need.
    relative_cost = 2 if kernel.profile is None else 8
    return sum(volume ** (1 / dim) for volume in volumes) < relative_cost ** (-1 / dim)


def has_enough_tiles(queries: Queries, samples: Samples) -> bool:
    """Return whether `is_faster_than_dense` could hold at some bandwidth."""
    dim, query_count = queries.points.high.shape
    volumes = (4 * _TILE.queries / query_count, 4 * _TILE.samples / len(samples.weights))
    return sum(volume ** (1 / dim) for volume in volumes) < 1


def sort_points(queries: Queries, samples: Samples, metric: Metric) -> tuple[AnyArray, Samples]:
    """Return the order for the queries, and the samples in theirs."""
    is_concrete = on_host(queries.points.high, samples.points.high, metric.inverse)
    compute_order = _compute_tree_order if is_concrete else _compute_serpentine_order
    inverse = metric.inverse[:, None]
    query_order = compute_order(queries.points.high * inverse, _TILE.queries)
    sample_order = compute_order(samples.points.high * inverse, _TILE.samples)
    return query_order, pairs.take_points(samples, sample_order)


def compute_unordered_log_sum(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> Array:
    """`sort_points` and `compute_log_sum` together, under a trace."""
    query_count = queries.points.high.shape[1]
    sample_count = len(samples.weights)
    queries = pairs.pad_queries(queries, query_count + -query_count % _TILE.queries)
    samples = pairs.pad_samples(samples, sample_count + -sample_count % _TILE.samples)
    order, samples = sort_points(queries, samples, metric)
    values = compute_log_sum(kernel, pairs.take_points(queries, order), samples, metric)
    return jnp.zeros_like(values).at[order].set(values)[:query_count]


def compute_log_sum(kernel: Kernel, queries: Queries, samples: Samples, metric: Metric) -> Array:
    """`dispatch.log_sum` for points in the order that `sort_points` gave."""
    sample_tiles = _split_contiguous(samples, _TILE.samples)
    boxes = jax.vmap(_compute_bounding_box, out_axes=1)(sample_tiles.points.high)
    sum_tile = partial(_sum_nearest_first, kernel, sample_tiles, boxes, metric)
    return jax.lax.map(sum_tile, _split_contiguous(queries, _TILE.queries)).ravel()


def _sum_nearest_first(
    kernel: Kernel, sample_tiles: Samples, boxes: Array, metric: Metric, queries: Queries
) -> Array:
    dtype = sample_tiles.weights.dtype
    log_kernel = partial(pairs.compute_log_kernel, kernel, queries, metric=metric)

    def has_relevant_tile(state: tuple[RunningSum, Array]) -> Array:
        running, bounds = state
        return bounds.max() > jnp.nanmin(running.log) + jnp.log(jnp.finfo(dtype).eps)

    def add_nearest_tile(state: tuple[RunningSum, Array]) -> tuple[RunningSum, Array]:
        running, bounds = state
        index = bounds.argmax()
        tile = jax.tree.map(lambda leaf: leaf[index], sample_tiles)
        return running.add_tile(log_kernel, tile), bounds.at[index].set(-jnp.inf)

    box = _compute_bounding_box(queries.points.high)
    bounds = _bound_log_kernel(kernel, box, boxes, sample_tiles.inverse_scales, metric).astype(
        dtype
    )
    start = (RunningSum.make_empty(queries), bounds)
    return jax.lax.while_loop(has_relevant_tile, add_nearest_tile, start)[0].log


def _compute_tree_order(points: np.ndarray, tile_size: int) -> np.ndarray:
    """Return an order from halving the points along their longest side, as a k-d tree does."""

    def split_node(indices: np.ndarray) -> list[np.ndarray]:
        if len(indices) <= tile_size:
            return [indices]
        node_points = points.take(indices, 1)
        half = -(-len(indices) // tile_size) // 2 * tile_size
        longest_axis = np.ptp(node_points, axis=1).argmax()
        indices = indices[node_points[longest_axis].argpartition(half)]
        return split_node(indices[:half]) + split_node(indices[half:])

    if len(points) == 1:
        return points[0].argsort()
    return np.concatenate(split_node(np.arange(points.shape[1])))


def _compute_serpentine_order(points: Array, tile_size: int) -> Array:
    """Return an order that alternates direction through quantile bins. It takes a single sort."""
    dim, length = points.shape
    bins_per_axis = math.ceil((length / tile_size) ** (1 / dim))
    cell = jnp.zeros(length, jnp.uint32)
    cell_count = 1
    for axis, coordinates in enumerate(points):
        bin_count = bins_per_axis if axis < dim - 1 else 4 * bins_per_axis
        subsample = jnp.sort(coordinates[:: max(1, length // (16 * bin_count))])
        edges = subsample[np.arange(1, bin_count) * len(subsample) // bin_count]
        bins = jnp.searchsorted(edges, coordinates)
        bins = jnp.where(cell % 2 == 1, bin_count - 1 - bins, bins)
        cell = cell * bin_count + bins.astype(jnp.uint32)
        cell_count *= bin_count
    if cell_count * length >= 2**32:
        return jnp.argsort(cell)
    # XLA sorts one array of integers several times faster than it sorts one by another.
    packed = cell * length + jnp.arange(length, dtype=jnp.uint32)
    return (jnp.sort(packed, stable=False) % length).astype(jnp.int32)


def _split_contiguous(points: PyTree, tile_size: int) -> PyTree:
    def split_leaf(leaf: Array) -> Array:
        return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], -1, tile_size), -2, 0)

    return jax.tree.map(split_leaf, points)


def _compute_bounding_box(points: Array) -> Array:
    """Return the two corners, `(2, d)`, widened by the points' rounding error."""
    tolerance = jnp.finfo(points.dtype).eps * abs(points)
    # A NaN query must not affect the others in its tile.
    return jnp.stack([jnp.nanmin(points - tolerance, 1), jnp.nanmax(points + tolerance, 1)])


def _bound_log_kernel(
    kernel: Kernel, box: Array, boxes: Array, inverse_scales: Array | None, metric: Metric
) -> Array:
    """Return an upper bound on `pairs.compute_log_kernel` between `box` and each of `boxes`."""
    distances = jnp.maximum(boxes[0] - box[1], box[0] - boxes[1])
    image_count: int | AnyArray = 1
    if metric.images is not None:
        # A reflection is never nearer than its point, but a periodic copy can be.
        image_count = metric.images.total
        period = metric.images.span * (1 - jnp.finfo(box.dtype).eps)
        wrapped = period - jnp.maximum(boxes[1] - box[0], box[1] - boxes[0])
        distances = jnp.where(metric.images.periodic, jnp.minimum(distances, wrapped), distances)
    distances = jnp.maximum(distances, 0) * metric.inverse
    if inverse_scales is None:
        return kernel.logpdf(distances).sum(1) + jnp.log(image_count)
    widest = inverse_scales.min(1, keepdims=True)
    narrowest = inverse_scales.max(1, keepdims=True)
    return (kernel.logpdf(distances * widest) + jnp.log(narrowest)).sum(1) + jnp.log(image_count)
