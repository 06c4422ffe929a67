"""Queries and samples as the device takes them, and the kernel between two tiles of them.

A tile has a sample on each row and a query on each column, so that sums run along SIMD lanes.
"""

import dataclasses
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.domain import Images, compute_image_offset
from parzax._kernel_sum.windows import KernelEstimate
from parzax._utils.arrays import (
    get_namespace,
    matmul,
    matmul_any,
    on_host,
    pad,
    padded_length,
    stop_gradient,
)
from parzax._utils.series import log_sum_series, sum_series
from parzax._utils.types import AnyArray, Array, PyTree
from parzax.kernels import Kernel

# Within this many bandwidths of the centre, float32 alone locates a point well enough.
_SINGLE_PRECISION_RADIUS = 128
FAR = 1e30  # coordinates are clipped to this, where float32 still holds their differences
_UNROLLED_AXES = 24  # in one pass over a tile


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class TileShape:
    queries: int
    samples: int


class Points(NamedTuple):
    """Coordinates, each `(d, n)`."""

    high: AnyArray
    low: AnyArray | None = None  # the rounding error of `high`
    # The distances of samples to the bounds, or of a query's images beyond them.
    below: AnyArray | None = None
    above: AnyArray | None = None


class Queries(NamedTuple):
    points: Points
    ids: AnyArray | None = None  # the sample that each query leaves out


class Samples(NamedTuple):
    points: Points
    weights: AnyArray
    inverse_scales: AnyArray | None = None  # 1 / scales
    ids: AnyArray | None = None
    tile: TileShape | None = None  # by default, the device's
    log_factors: AnyArray | None = None  # on the weights, see `split_weights`
    targets: AnyArray | None = None  # the responses of a regression


class Metric(NamedTuple):
    inverse: AnyArray  # of the bandwidth: (d,), or (d, d) if there are images
    images: Images | None = None


def to_device(windows: KernelEstimate, x: AnyArray) -> tuple[Queries, Samples, Metric]:
    """Centre, rescale and round, without losing the differences between near points."""
    bandwidth = windows.bandwidth
    domain = windows.domain
    dtype = windows.dtype
    is_whitened = bandwidth.ndim == 2 and domain is None
    # Shifting or scaling a traced array would round it again.
    is_concrete = on_host(x, windows.data)
    origin = windows.centre if is_concrete or is_whitened else 0.0
    unit = np.ones((1, 1))
    if is_concrete and on_host(bandwidth) and not is_whitened:
        axis_widths = bandwidth if bandwidth.ndim == 1 else abs(bandwidth).max(1)
        unit = np.exp2(np.frexp(axis_widths)[1])[:, None]
    if bandwidth.ndim == 1:
        inverse = unit[:, 0] / bandwidth
    else:
        inverse = get_namespace(bandwidth).linalg.inv(bandwidth / unit)

    def to_local(points: AnyArray) -> AnyArray:
        points = (points - origin) / unit.astype(float if is_concrete else dtype)
        if not is_whitened:
            return points
        return matmul_any(inverse, points if on_host(inverse, points) else points.astype(dtype))

    local_x = to_local(x)
    local_data = to_local(windows.data)
    needs_low_part = True
    if on_host(local_x, local_data, bandwidth, windows.scales):
        radius = abs(local_data).max() * (1 if is_whitened else abs(inverse).max())
        narrowest = 1 if windows.scales is None else windows.scales.min()
        needs_low_part = bool(radius >= _SINGLE_PRECISION_RADIUS * narrowest)
    query_points = Points(*_round_coordinates(local_x, dtype, needs_low_part))
    sample_points = Points(*_round_coordinates(local_data, dtype, needs_low_part))

    images = None
    if domain is not None:
        below, above = (
            (distance / unit).astype(dtype) for distance in domain.compute_image_distances(x)
        )
        query_points = query_points._replace(below=below, above=above)
        below, above = (
            (distance / unit).astype(dtype)
            for distance in domain.compute_bound_distances(windows.data)
        )
        sample_points = sample_points._replace(below=below, above=above)
        images = windows.images()
        images = images._replace(span=(images.span / unit[:, 0]).astype(dtype))
    inverse_scales = None if windows.scales is None else (1 / windows.scales).astype(dtype)
    samples = Samples(
        points=sample_points,
        weights=windows.sample_weights.astype(dtype),
        inverse_scales=inverse_scales,
    )
    inverse = np.ones(windows.dim) if is_whitened else inverse
    return Queries(query_points), samples, Metric(inverse.astype(dtype), images)


def _round_coordinates(
    exact: AnyArray, dtype: np.dtype, needs_low_part: bool
) -> tuple[AnyArray, AnyArray | None]:
    """Return the coordinates in `dtype`, and their rounding error if it is needed and not 0."""
    if not on_host(exact):
        return exact.astype(dtype), None
    if dtype == np.float32:
        exact = exact.clip(-FAR, FAR)
    high = exact.astype(dtype)
    if not needs_low_part:
        return high, None
    low = (exact - high).astype(dtype)
    return high, low if low.any() else None


def split_weights(windows: KernelEstimate) -> tuple[AnyArray, AnyArray | None]:
    """Return `weights` and `log_factors` such that `weights * exp(log_factors)` are the true ones.

    A weight that would underflow is raised to a floor, and the remainder joins the log kernel. The
    others stay linear, which keeps the derivative at a weight of 0.
    """
    if windows.weights is None and not on_host(windows.data):
        return jnp.full(windows.size, 1 / windows.size, windows.dtype), None  # not a huge literal
    weights = windows.sample_weights
    log_floor = np.log(np.finfo(windows.dtype).tiny) / 2
    if on_host(weights):
        is_tiny = (weights > 0) & (weights < np.exp(log_floor))
        if not is_tiny.any():
            return weights.astype(windows.dtype), None
        log_weights = np.log(np.where(is_tiny, weights, 1))
    else:
        assert windows.log_weights is not None  # traced weights always have them
        log_weights = windows.log_weights
        is_tiny = (log_weights > -np.inf) & (log_weights < log_floor)
    xp = get_namespace(weights)
    log_factors = stop_gradient(xp.where(is_tiny, log_weights - log_floor, 0))
    raised = xp.exp(xp.where(is_tiny, log_weights - log_factors, 0))
    weights = xp.where(is_tiny, raised, weights)
    return weights.astype(windows.dtype), log_factors.astype(windows.dtype)


def count_pairs(queries: Queries, samples: Samples) -> int:
    return queries.points.high.shape[1] * len(samples.weights)


def take_points(points: PyTree, indices: AnyArray) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.take(indices, -1), points)


def pad_queries(queries: PyTree, length: int) -> PyTree:
    return jax.tree.map(lambda leaf: pad(leaf, length), queries)


def pad_samples(samples: Samples, length: int) -> Samples:
    padded = pad_queries(samples._replace(weights=None), length)
    return padded._replace(weights=pad(samples.weights, length, 0))


def pad_on_host(queries: Queries, samples: Samples) -> tuple[Queries, Samples]:
    """Round lengths up. Traced arrays keep theirs: their caller compiles for each anyway."""
    if on_host(queries.points.high):
        queries = pad_queries(queries, padded_length(queries.points.high.shape[1]))
    if on_host(samples.points.high):
        samples = pad_samples(samples, padded_length(len(samples.weights)))
    return queries, samples


def compute_offsets(query: Points, sample: Points) -> Array:
    """`query - sample` on one axis, as a tile."""
    offsets = query.high - sample.high[:, None]
    if query.low is not None:
        offsets += query.low
    return offsets if sample.low is None else offsets - sample.low[:, None]


def compute_image_offsets(image: Array, query: Points, sample: Points, span: Array) -> Array:
    """One axis's offset from each sample to an image of each query."""
    assert sample.below is not None and sample.above is not None
    down = query.below + sample.below[:, None]
    up = query.above + sample.above[:, None]
    return compute_image_offset(image, compute_offsets(query, sample), down, up, span)


def apply_scales(offsets: Array, inverse_scales: Array | None) -> Array:
    return offsets if inverse_scales is None else offsets * inverse_scales[:, None]


def reduce_axes(
    combine: Callable[[Array, Array], Array],
    neutral: float,
    term: Callable[[Points, Points, Metric], Array],
    *axes: PyTree,
) -> Array:
    """Combine a tile for each axis. Unrolled, the axes fuse into one pass over the tile."""
    query, sample, _ = axes
    start = jnp.full((sample.high.shape[1], query.high.shape[1]), neutral, query.high.dtype)

    def combine_axes(total: Array, group: tuple) -> tuple[Array, None]:
        for axis in range(len(group[0].high)):
            total = combine(total, term(*jax.tree.map(operator.itemgetter(axis), group)))
        return total, None

    dim = len(query.high)
    looped_count = 0 if dim <= 2 * _UNROLLED_AXES else dim - dim % _UNROLLED_AXES
    if looped_count:
        groups = jax.tree.map(
            lambda leaf: leaf[:looped_count].reshape(-1, _UNROLLED_AXES, *leaf.shape[1:]), axes
        )
        start, _ = jax.lax.scan(jax.checkpoint(combine_axes), start, groups)
    return combine_axes(start, jax.tree.map(lambda leaf: leaf[looped_count:], axes))[0]


def compute_log_kernel(kernel: Kernel, queries: Queries, samples: Samples, metric: Metric) -> Array:
    """`log k(A⁻¹(x - xₙ) / sₙ) / sₙᵈ` from direct differences, which cannot cancel."""
    if metric.inverse.ndim == 1:
        axis_term = partial(
            _compute_axis_term, kernel.logpdf, log_sum_series, samples.inverse_scales
        )
        tile = reduce_axes(jnp.add, 0, axis_term, queries.points, samples.points, metric)
    else:
        assert metric.images is not None
        args = (queries.points, samples.points, metric, samples.inverse_scales)
        tile = log_sum_series(partial(_compute_image_log_kernel, kernel), metric.images.total, args)
    tile += jnp.reshape(_compute_log_amplitudes(samples), (-1, 1))
    return _leave_out(tile, -jnp.inf, queries, samples)


def compute_linear_kernel(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> Array:
    """`exp(log_kernel)`, without logarithms where it can do without."""
    if metric.inverse.ndim == 2 or (kernel.profile is None and metric.images is None):
        return jnp.exp(compute_log_kernel(kernel, queries, samples, metric))
    axis_term = partial(_compute_axis_term, kernel.pdf, sum_series, samples.inverse_scales)
    tile = reduce_axes(jnp.multiply, 1, axis_term, queries.points, samples.points, metric)
    if samples.inverse_scales is not None:
        tile *= samples.inverse_scales[:, None] ** len(metric.inverse)
    if samples.log_factors is not None:
        tile *= jnp.exp(samples.log_factors)[:, None]
    return _leave_out(tile, 0, queries, samples)


def whiten_points(points: Points, metric: Metric, centre: Array) -> Array:
    centred = points.high - centre
    return (centred if points.low is None else centred + points.low) * metric.inverse[:, None]


def compute_log_gaussian(
    queries: Queries, samples: Samples, metric: Metric, centre: Array
) -> Array:
    """Return the Gaussian's log kernel by a product, which is accurate only near `centre`."""
    left, right = factor_log_gaussian(queries, samples, metric, centre)
    return _leave_out(matmul(left.T, right), -jnp.inf, queries, samples)


def factor_log_gaussian(
    queries: Queries, samples: Samples, metric: Metric, centre: Array, shift: Array | float = 0
) -> tuple[Array, Array]:
    """Return matrices such that `left.T @ right` is the Gaussian's log kernel minus `shift`."""
    x = whiten_points(queries.points, metric, centre)
    y = whiten_points(samples.points, metric, centre)
    query_terms = -0.5 * (x * x).sum(0)
    query_constants = jnp.zeros_like(query_terms) - shift - len(centre) * math.log(2 * math.pi) / 2
    precision = jnp.ones_like(y[0]) if samples.inverse_scales is None else samples.inverse_scales**2
    sample_terms = -0.5 * precision * (y * y).sum(0) + _compute_log_amplitudes(samples)
    # Three more rows bring the squared norms and the constants into the product.
    left = jnp.vstack([precision * y, precision, sample_terms, jnp.ones_like(precision)])
    right = jnp.vstack([x, query_terms, jnp.ones_like(query_terms), query_constants])
    return left, right


def mask_left_out(queries: Queries, samples: Samples) -> Array | None:
    """Return a tile that is true where a query leaves a sample out, or None if none does."""
    if queries.ids is None:
        return None
    assert samples.ids is not None
    return queries.ids == samples.ids[:, None]


def _leave_out(tile: Array, fill: float, queries: Queries, samples: Samples) -> Array:
    is_left_out = mask_left_out(queries, samples)
    return tile if is_left_out is None else jnp.where(is_left_out, fill, tile)


def _compute_log_amplitudes(samples: Samples) -> Array | float:
    """Return the log of the factor on each sample's kernel, besides its weight."""
    log_amplitudes = 0.0 if samples.log_factors is None else samples.log_factors
    if samples.inverse_scales is None:
        return log_amplitudes
    return log_amplitudes + len(samples.points.high) * jnp.log(samples.inverse_scales)


def _compute_axis_term(
    density: Callable,
    sum_images: Callable,
    inverse_scales: Array | None,
    query: Points,
    sample: Points,
    metric: Metric,
) -> Array:
    """One axis's `density`, or its sum over the images."""
    if metric.images is None:
        return density(
            apply_scales(compute_offsets(query, sample) * metric.inverse, inverse_scales)
        )

    def compute_image_term(image_index: Array, args: tuple) -> Array:
        query, sample, (inverse, images), inverse_scales = args
        offsets = compute_image_offsets(images.first + image_index, query, sample, images.span)
        return density(apply_scales(offsets * inverse, inverse_scales))

    return sum_images(
        compute_image_term, metric.images.total, (query, sample, metric, inverse_scales)
    )


def _compute_image_log_kernel(kernel: Kernel, image_index: Array, args: tuple) -> Array:
    query, sample, (inverse, images), inverse_scales = args
    offsets = jax.vmap(compute_image_offsets)(
        images.get_indices(image_index), query, sample, images.span
    )
    rows = (sum(a * u for a, u in zip(row, offsets, strict=True)) for row in inverse)
    return sum(kernel.logpdf(apply_scales(jnp.asarray(u), inverse_scales)) for u in rows)  # type: ignore[return-value]
