"""The sum as its formula, differentiated by JAX: for few pairs, or for a single query.

It compiles to a fraction of the kernels that the tiled sum and its derivative rule need.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from parzax._kernel_sum import pairs
from parzax._kernel_sum.pairs import Metric, Queries, Samples, TileShape
from parzax._kernel_sum.tiling import RunningSum, compute_ratios, fold_samples
from parzax._utils.arrays import is_cpu_backend
from parzax._utils.derivatives import (
    compute_sparse_jvp,
    restrict_to_leaves,
    select_nonzero_tangents,
)
from parzax._utils.types import Array, PyTree
from parzax.kernels import Kernel

_MAX_PAIRS = 2**14  # beyond this, tiles that stay in the cache are faster under `vmap`
_TILE = TileShape(queries=1, samples=2**14)  # bounds a single query's memory under `vmap`


def is_applicable(queries: Queries, samples: Samples) -> bool:
    return queries.points.high.shape[1] == 1 or pairs.count_pairs(queries, samples) <= _MAX_PAIRS


def compute_log_sum(kernel: Kernel, queries: Queries, samples: Samples, metric: Metric) -> Array:
    """`dispatch.log_sum`, shifted by each query's largest term."""
    if len(samples.weights) <= _TILE.samples:
        return _sum_samples(kernel, queries, samples, metric, use_tiles=False)
    return _sum_for_one_query(kernel, queries, samples, metric)


def _sum_samples(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric, use_tiles: bool
) -> Array:
    def add_tile(running: RunningSum, tile: Samples) -> RunningSum:
        logs = pairs.compute_log_kernel(kernel, queries, tile, metric)
        log_terms = jax.lax.stop_gradient(logs + jnp.log(tile.weights)[:, None])
        peak = jnp.maximum(running.peak, log_terms.max(0))
        # The weights stay linear, which keeps the derivative at a weight of 0. A product of
        # matrices this small would be three times slower under `vmap`.
        added = (tile.weights[:, None] * compute_ratios(logs, peak)).sum(0)
        return RunningSum(peak=peak, total=running.total * jnp.exp(running.peak - peak) + added)

    start = RunningSum.make_empty(queries)
    if use_tiles:
        return fold_samples(add_tile, start, samples._replace(tile=_TILE)).log
    return add_tile(start, samples).log


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sum_for_one_query(kernel: Kernel, queries: Queries, samples: Samples, metric: Metric) -> Array:
    return _sum_samples(kernel, queries, samples, metric, use_tiles=True)


@partial(_sum_for_one_query.defjvp, symbolic_zeros=True)
def _differentiate_one_query(kernel: Kernel, primals: tuple, tangents: tuple) -> tuple:
    """A gradient in the query or the bandwidth alone is 2 to 4 times as fast without tiles."""
    if select_nonzero_tangents(tangents[1]) or not is_cpu_backend():
        return compute_sparse_jvp(partial(_sum_samples, kernel, use_tiles=True), primals, tangents)
    nonzero_tangents = select_nonzero_tangents(tangents)
    differentiate = partial(_compute_value_and_gradient, kernel, tuple(nonzero_tangents))
    value, gradient = _call_without_tiles(differentiate, primals)
    products = [jnp.sum(gradient[index] * tangent) for index, tangent in nonzero_tangents.items()]
    return value, sum(products, jnp.zeros_like(value))


def _compute_value_and_gradient(
    kernel: Kernel, leaf_indices: tuple[int, ...], operands: tuple, use_tiles: bool
) -> tuple[Array, dict[int, Array]]:
    function = partial(_sum_samples, kernel, use_tiles=use_tiles)
    restricted, leaves = restrict_to_leaves(function, operands, leaf_indices)
    value, pull_back = jax.vjp(restricted, leaves)
    return value, pull_back(jnp.ones_like(value))[0]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _call_without_tiles(function: Callable, operands: tuple) -> PyTree:
    """Under `vmap` it takes one query at a time, so that its memory is that of the samples."""
    return jax.custom_batching.sequential_vmap(partial(function, use_tiles=False))(operands)


@_call_without_tiles.defjvp
def _differentiate_with_tiles(function: Callable, primals: tuple, tangents: tuple) -> tuple:
    """JAX cannot reverse `sequential_vmap`, so higher derivatives use the tiles."""
    return jax.jvp(partial(function, use_tiles=True), primals, tangents)
