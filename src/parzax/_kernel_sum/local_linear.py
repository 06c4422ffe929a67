"""Local linear regression, from kernel-weighted moments of the predictors and the response.

Write `z = (u, y)`, where `u` is a sample's offset from the query in bandwidths. The fit at the
query depends only on the weighted mean and covariance of `z`. Those are kernel sums with vector
weights, so they come from a matrix product with the kernel's tile, or from the lattice. Both
subtract large numbers: queries whose fit would show that are repeated with centred moments.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum import dense, lattice, pairs
from parzax._kernel_sum.pairs import Metric, Queries, Samples
from parzax._kernel_sum.tiling import fill_pending, fold_samples, map_queries
from parzax._utils.arrays import matmul, stop_gradient
from parzax._utils.types import Array
from parzax.kernels import Kernel

_RIDGE = 1e-5  # of the kernel's variance: where it covers one sample, the line is level
_MAX_SLOPE_ERROR = 1e-3  # relative, by a worst-case bound on the rounding of the moments
_LATTICE_VARIANCE_ERROR = {4: 1e-4, 8: 1e-10}  # in squared bandwidths, by bytes in a float
_MAX_COORDINATE = 1e9  # in bandwidths; keeps the square of a far outlier finite
_MIN_PRODUCT_PAIRS = 2**20  # below it, the product does not repay its compilation
_MAX_PRODUCT_DIM = 16  # beyond it, the products of pairs of predictors outgrow the tile
_CENTRED_BLOCK_SIZE = 2**18  # offsets in a block of queries, which then stays in the cache
_PENDING_TILE_SIZE = 32


class _Moments(NamedTuple):
    """The weighted moments of `z` about each of `m` queries."""

    mean: Array  # (d + 1, m)
    covariance: Array  # (d + 1, d + 1, m); the response's own variance is not needed
    variance_error: Array  # (d + 1, m): a bound on the rounding of the diagonal


def fit_lines(
    kernel: Kernel,
    queries: Queries,
    samples: Samples,
    metric: Metric,
    node_count: int | None = None,
) -> Array:
    """Return the value of the local line at each query, for the responses `samples.targets`.

    Args:
        kernel: The weight of a sample, as a function of its offset.
        queries: Where to fit.
        samples: The predictors, their weights and the responses.
        metric: The inverse bandwidth. On periodic axes only the nearest image counts.
        node_count: From `lattice.choose_node_count`, if the lattice is to be used.
    """
    is_large = pairs.count_pairs(queries, samples) >= _MIN_PRODUCT_PAIRS
    if node_count is not None:
        moments, is_valid = _compute_lattice_moments(queries, samples, metric, node_count)
    elif is_large and metric.images is None and len(metric.inverse) <= _MAX_PRODUCT_DIM:
        moments, is_valid = _compute_product_moments(kernel, queries, samples, metric)
    else:
        return _fit_with_centred_moments(kernel, queries, (samples, metric))
    values, is_accurate = _solve_intercept(kernel, moments)
    refit = partial(_fit_with_centred_moments, kernel)
    is_done = is_valid & is_accurate
    return fill_pending(refit, queries, (samples, metric), values, is_done, _PENDING_TILE_SIZE)


def _solve_intercept(kernel: Kernel, moments: _Moments) -> tuple[Array, Array]:
    """Return the line's value at `u = 0`, and whether the moments' rounding is negligible in it.

    This is Gaussian elimination, for all queries at once: each step regresses out one predictor.
    """
    ridge = _RIDGE * kernel.std**2

    def eliminate_axis(moments: _Moments, axis: Array) -> tuple[_Moments, Array]:
        mean, covariance, variance_error = moments
        pivot = jnp.maximum(covariance[axis, axis], 0) + ridge
        is_accurate = variance_error[axis] <= _MAX_SLOPE_ERROR * pivot
        slopes = covariance[axis] / jnp.where(is_accurate, pivot, jnp.inf)
        residual = _Moments(
            mean=mean - slopes * mean[axis],
            covariance=covariance - slopes[:, None] * covariance[axis],
            variance_error=variance_error + stop_gradient(slopes) ** 2 * variance_error[axis],
        )
        return residual, is_accurate

    dim = len(moments.mean) - 1
    residual, is_accurate = jax.lax.scan(eliminate_axis, moments, jnp.arange(dim))
    return residual.mean[-1], is_accurate.all(0)


def _compute_product_moments(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> tuple[_Moments, Array]:
    """Return the moments from raw ones about the samples' centre, and where no sum underflowed."""
    centre = dense.compute_centre(samples)
    size = len(centre) + 2  # of (1, u, y)
    rows, columns = np.triu_indices(size)
    symmetric_index = np.empty((size, size), int)
    symmetric_index[rows, columns] = symmetric_index[columns, rows] = np.arange(len(rows))

    def whiten_clipped(points: pairs.Points) -> Array:
        return pairs.whiten_points(points, metric, centre).clip(-_MAX_COORDINATE, _MAX_COORDINATE)

    def sum_products(tile: Queries) -> Array:
        def add_tile(sums: Array, part: Samples) -> Array:
            features = jnp.vstack(
                [jnp.ones_like(part.weights), whiten_clipped(part.points), part.targets]
            )
            products = part.weights * features[rows] * features[columns]
            return sums + matmul(products, pairs.compute_linear_kernel(kernel, tile, part, metric))

        zeros = jnp.zeros((len(rows), tile.points.high.shape[1]), samples.weights.dtype)
        return fold_samples(add_tile, zeros, samples)

    sums = map_queries(sum_products, queries, samples)
    limits = jnp.finfo(sums.dtype)
    is_valid = sums[0] > limits.tiny**0.4  # its reciprocal is squared in a derivative
    raw = (sums / jnp.where(is_valid, sums[0], 1))[symmetric_index]
    mean = raw[0, 1:]
    moments = _Moments(
        mean=mean.at[:-1].add(-whiten_clipped(queries.points)),
        covariance=raw[1:, 1:] - mean[:, None] * mean,
        variance_error=stop_gradient(4 * limits.eps * jnp.diagonal(raw).T[1:]),
    )
    return moments, is_valid


def _compute_lattice_moments(
    queries: Queries, samples: Samples, metric: Metric, node_count: int
) -> tuple[_Moments, Array]:
    """Return the Gaussian's moments from those of the lattice's nodes, and where they hold.

    Between a query and a sample at offset `u`, the nodes' offsets have mean `u / 2` and variance
    1/4 on each axis.
    """
    dim = len(metric.inverse)
    layout = lattice.make_layout(samples, metric, node_count)
    target_samples = samples._replace(weights=samples.weights * samples.targets)
    gather = partial(lattice.gather_moments, layout, queries=queries, samples=samples)
    sums = gather(lattice.spread_samples(layout, samples), degree=2)
    target_sums = gather(lattice.spread_samples(layout, target_samples), degree=1)

    constant_term = (0,) * dim
    is_valid = lattice.is_resolved(layout, sums[constant_term])
    total = jnp.where(is_valid, sums[constant_term], 1)
    powers = np.eye(dim, dtype=int)
    linear_terms = tuple(powers)
    quadratic_terms = tuple(powers[:, None] + powers[:, :, None])
    mean_offset = 2 * sums[linear_terms] / total
    mean_target = target_sums[constant_term] / total
    offset_products = 4 * sums[quadratic_terms] / total - powers[..., None].astype(total.dtype)
    target_products = 2 * target_sums[linear_terms] / total
    products = jnp.concatenate([offset_products, target_products[:, None]], axis=1)
    products = jnp.pad(products, ((0, 1), (0, 0), (0, 0)))
    mean = jnp.vstack([mean_offset, mean_target])
    moments = _Moments(
        mean=mean,
        covariance=products - mean[:, None] * mean,
        variance_error=jnp.full_like(mean, _LATTICE_VARIANCE_ERROR[mean.dtype.itemsize]),
    )
    return moments, is_valid


def _fit_with_centred_moments(
    kernel: Kernel, queries: Queries, operands: tuple[Samples, Metric]
) -> Array:
    """Fit by two passes over the samples for each query, in which nothing cancels or underflows."""
    samples, metric = operands
    fitting_count = max(1, _CENTRED_BLOCK_SIZE // samples.points.high.size)
    batch_size = min(1 << (fitting_count.bit_length() - 1), 128, queries.points.high.shape[1])
    compute = jax.checkpoint(partial(_compute_centred_moments, kernel, samples, metric))
    by_query = jax.tree.map(jnp.transpose, queries)
    moments = jax.lax.map(compute, by_query, batch_size=batch_size)
    moments = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), moments)
    values, _ = _solve_intercept(kernel, moments)
    return values


def _compute_centred_moments(
    kernel: Kernel, samples: Samples, metric: Metric, query: Queries
) -> _Moments:
    offsets = samples.points.high - query.points.high[:, None]
    if metric.images is not None:  # take the shorter way round; the span is 0 on a free axis
        period = metric.images.span[:, None]
        offsets -= period * jnp.round(offsets / jnp.where(period > 0, period, 1))
    if samples.points.low is not None:
        offsets += samples.points.low
    if query.points.low is not None:
        offsets -= query.points.low[:, None]
    offsets *= metric.inverse[:, None]

    logs = kernel.logpdf(offsets).sum(0)
    if samples.log_factors is not None:
        logs += samples.log_factors
    if query.ids is not None:
        logs = jnp.where(samples.ids == query.ids, -jnp.inf, logs)
    peak = stop_gradient(jnp.where(samples.weights > 0, logs, -jnp.inf).max())
    weights = samples.weights * jnp.exp(jnp.minimum(logs - peak, 30))
    weights /= weights.sum()

    z = jnp.vstack([offsets, samples.targets])
    mean = (z * weights).sum(1)
    centred = z - mean[:, None]
    covariance = matmul(centred * weights, centred.T)
    return _Moments(mean=mean, covariance=covariance, variance_error=jnp.zeros_like(mean))
