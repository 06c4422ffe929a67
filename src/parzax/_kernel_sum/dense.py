"""The sum over all pairs, and its derivative.

Each tile of queries first takes a fast formula, by direct differences or by a matrix product. If
that may have underflowed or cancelled, the tile is summed again in log space.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from parzax._kernel_sum import pairs
from parzax._kernel_sum.pairs import Metric, Queries, Samples
from parzax._kernel_sum.tiling import (
    RunningSum,
    TileFunction,
    compute_ratios,
    fold_samples,
    map_queries,
    sum_rows,
    weighted_sum,
)
from parzax._utils.arrays import is_cpu_backend, matmul
from parzax._utils.solve import holds_for_batch, run_if, safe_log
from parzax._utils.types import Array
from parzax.kernels import Kernel, gaussian

_MIN_PRODUCT_DIM = 5  # from which a matrix product beats direct differences
_MIN_PRODUCT_WORK = 2**20  # differences; below it, the product does not repay its compilation


def compute_log_sum(kernel: Kernel, queries: Queries, samples: Samples, metric: Metric) -> Array:
    """`dispatch.log_sum` over all pairs, without a derivative."""
    centre = compute_centre(samples)
    use_product = _has_product(kernel, metric) and _is_worth_a_product(queries, samples)

    def sum_tile(tile: Queries) -> Array:
        if use_product:
            value, is_accurate = _sum_by_product(tile, samples, metric, centre)
        else:
            value, is_accurate = _sum_in_linear_space(kernel, tile, samples, metric)
        log_kernel = partial(pairs.compute_log_kernel, kernel, tile, metric=metric)
        return run_if(~is_accurate, partial(_sum_in_log_space, log_kernel, tile, samples), value)

    return map_queries(sum_tile, queries, samples)


def compute_surrogate(
    kernel: Kernel, queries: Queries, log_sum: Array, samples: Samples, metric: Metric
) -> Array:
    """Return a function with the derivative of `compute_log_sum`, given its value `log_sum`.

    It is the sum divided by its known value, which needs no search for a peak.
    """
    centre = compute_centre(samples)
    # On a CPU a product transposes far faster than differences, even in one dimension.
    is_faster = is_cpu_backend() or _is_worth_a_product(queries, samples)
    use_product = _has_product(kernel, metric) and is_faster

    def compute_for_tile(arguments: tuple[Queries, Array]) -> Array:
        tile, value = arguments
        shift = jnp.where(jnp.isneginf(value), 0, value)
        by_differences = partial(_sum_ratios_by_differences, kernel, tile, shift, samples, metric)
        if not use_product:
            return by_differences()
        by_product = partial(_sum_ratios_by_product, tile, shift, samples, metric, centre)
        # A gradient tolerates more rounding than a value.
        is_accurate = _is_product_accurate(tile, samples, metric, centre, -300.0)
        is_accurate = holds_for_batch(is_accurate & (value > -3000).all())
        return jax.lax.cond(is_accurate, jax.checkpoint(by_product), jax.checkpoint(by_differences))

    return map_queries(compute_for_tile, (queries, log_sum), samples)


def compute_centre(samples: Samples) -> Array:
    """Return the weighted mean of the samples, `(d, 1)`, without a gradient."""
    return jax.lax.stop_gradient((samples.points.high * samples.weights).sum(1, keepdims=True))


def _sum_ratios_by_differences(
    kernel: Kernel, queries: Queries, shift: Array, samples: Samples, metric: Metric
) -> Array:
    def compute_tile(tile: Samples) -> Array:
        return compute_ratios(pairs.compute_log_kernel(kernel, queries, tile, metric), shift)

    copies = -(-len(queries.points.high) // 3)
    # The sum is 1 but for the rounding of a huge exponent, which the logarithm cancels.
    return safe_log(weighted_sum(compute_tile, queries, samples, copies))


def _sum_ratios_by_product(
    queries: Queries, shift: Array, samples: Samples, metric: Metric, centre: Array
) -> Array:
    def add_tile(total: Array, tile: Samples) -> Array:
        left, right = pairs.factor_log_gaussian(queries, tile, metric, centre, shift)
        return total + _sum_exp_of_product(
            left, right, tile.weights, pairs.mask_left_out(queries, tile)
        )

    return fold_samples(add_tile, jnp.zeros_like(shift), samples)


def _compute_exp_of_product(left: Array, right: Array, is_left_out: Array | None) -> Array:
    terms = compute_ratios(matmul(left.T, right), 0)
    return terms if is_left_out is None else jnp.where(is_left_out, 0, terms)


@jax.custom_jvp
def _sum_exp_of_product(
    left: Array, right: Array, weights: Array, is_left_out: Array | None
) -> Array:
    """Return `weights @ exp(left.T @ right)`. Its derivative stores a single tile."""
    return sum_rows(weights, _compute_exp_of_product(left, right, is_left_out))


@partial(_sum_exp_of_product.defjvp, symbolic_zeros=True)
def _sum_exp_of_product_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    left, right, weights, is_left_out = primals
    left_dot, right_dot, weights_dot, _ = tangents
    terms = _compute_exp_of_product(left, right, is_left_out)
    total = sum_rows(weights, terms)
    total_dot = jnp.zeros_like(total)
    if not isinstance(left_dot, SymbolicZero):
        total_dot += (matmul(weights * left_dot, terms) * right).sum(0)
    if not isinstance(right_dot, SymbolicZero):
        total_dot += (matmul(weights * left, terms) * right_dot).sum(0)
    if not isinstance(weights_dot, SymbolicZero):
        total_dot += sum_rows(weights_dot, terms)
    return total, total_dot


def _sum_in_log_space(log_kernel: TileFunction, queries: Queries, samples: Samples) -> Array:
    start = RunningSum.make_empty(queries)
    return fold_samples(lambda total, tile: total.add_tile(log_kernel, tile), start, samples).log


def _sum_in_linear_space(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> tuple[Array, Array]:
    """Return the log sum from one pass, and whether no query's sum can have underflowed."""
    compute_tile = partial(pairs.compute_linear_kernel, kernel, queries, metric=metric)
    total = weighted_sum(compute_tile, queries, samples)
    is_accurate = (total > jnp.finfo(total.dtype).tiny * 1e12) & (total < jnp.inf)
    if kernel.profile is not None and len(metric.inverse) <= 8:
        # So few compact factors do not underflow: a zero means that no kernel covers the query.
        has_tiny_weights = samples.log_factors is not None and samples.log_factors.any()
        is_accurate |= (total == 0) & jnp.logical_not(has_tiny_weights)
    return jnp.log(total), is_accurate.all()


def _sum_by_product(
    queries: Queries, samples: Samples, metric: Metric, centre: Array
) -> tuple[Array, Array]:
    """Return the Gaussian's log sum by matrix products, and whether they cancelled little."""
    log_gaussian = partial(pairs.compute_log_gaussian, queries, metric=metric, centre=centre)
    is_feasible = _is_product_accurate(queries, samples, metric, centre, -1000.0)
    compute = partial(_sum_in_log_space, log_gaussian, queries, samples)
    value = run_if(is_feasible, compute, jnp.zeros_like(queries.points.high[0]))
    return value, is_feasible & _is_product_accurate(queries, samples, metric, centre, value)


def _is_product_accurate(
    queries: Queries, samples: Samples, metric: Metric, centre: Array, log_sum: Array | float
) -> Array:
    # The samples that matter lie near the query, so the rounding error is about 2 eps |x|².
    # Allow 5e-5 in float32, and more where the exponent is so large that it is itself rounded.
    squared_norm = jnp.square(pairs.whiten_points(queries.points, metric, centre)).sum(0)
    if samples.inverse_scales is not None:
        squared_norm *= samples.inverse_scales.max() ** 2
    exponent = -log_sum - len(centre) * math.log(2 * math.pi) / 2
    return (squared_norm < 300 + 8 * jnp.maximum(exponent, 0)).all()


def _has_product(kernel: Kernel, metric: Metric) -> bool:
    return kernel is gaussian and metric.images is None


def _is_worth_a_product(queries: Queries, samples: Samples) -> bool:
    dim = len(queries.points.high)
    return dim >= _MIN_PRODUCT_DIM and dim * pairs.count_pairs(queries, samples) > _MIN_PRODUCT_WORK
