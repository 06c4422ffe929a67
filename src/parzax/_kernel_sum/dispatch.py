"""The choice of a backend for a kernel sum. Every backend gives the same result.

| Backend     | Used when                                                                |
|-------------|--------------------------------------------------------------------------|
| NumPy       | The sum is on the host, and smaller than the cost of calling the device. |
| `direct`    | It has few pairs, or a single query.                                     |
| `unfolding` | It is on the host, and has bounds or periods. It then continues as free. |
| `lattice`   | It is a large Gaussian sum with `d ≤ 2`. Far tails go to those below.    |
| `threads`   | It is on the host and large. Each thread then takes one of those below.  |
| `nearby`    | It is large, and narrow kernels leave most pairs of tiles out of range.  |
| `dense`     | Otherwise.                                                               |

`direct`, `lattice` and `dense` also run on accelerators.
"""

import operator
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum import dense, direct, lattice, nearby, pairs, threads, unfolding
from parzax._kernel_sum.pairs import Metric, Queries, Samples
from parzax._kernel_sum.tiling import fill_pending
from parzax._kernel_sum.windows import KernelEstimate, wrap_queries
from parzax._utils.arrays import (
    get_namespace,
    is_cpu_backend,
    on_host,
    pad,
    padded_length,
    remove_padding,
)
from parzax._utils.compiling import is_eager, tuned_jit
from parzax._utils.derivatives import compute_sparse_jvp
from parzax._utils.series import call_with_custom_rule
from parzax._utils.solve import run_if
from parzax._utils.types import AnyArray, Array
from parzax.kernels import Kernel, gaussian

_MAX_NUMPY_DIFFERENCES = 2**14  # up to which NumPy is faster than a call to the device
_MIN_UNFOLDING_PAIRS = 2**20  # from which a free sum repays the copying of samples
_MIN_HOST_LATTICE_PAIRS = 2**24  # from which one call from the host repays compiling a lattice
_MIN_TRACED_NEARBY_PAIRS = 2**26  # from which a traced sum repays compiling `nearby` as well
_PENDING_TILE_SIZE = 256  # queries that the lattice left over, summed at a time


def evaluate_density(
    windows: KernelEstimate, x: AnyArray, log: bool, remaining_weight: AnyArray | None = None
) -> Array:
    """Return the density at `(d, M)` queries, or its logarithm if `log`.

    With `remaining_weight`, query `m` leaves out sample `m`, and the others weigh this much.
    """
    query_count = x.shape[1]
    if query_count == 0:
        return jnp.zeros(0, windows.dtype)
    if remaining_weight is None and (density := _sum_in_numpy(windows, x)) is not None:
        return jnp.asarray((np.log(density) if log else density).astype(windows.dtype))
    x, is_inside = wrap_queries(windows, x)
    shift = get_namespace(is_inside).where(is_inside, 0.0, -np.inf)
    ids = None
    if remaining_weight is not None:
        shift = shift - get_namespace(remaining_weight).log(remaining_weight)
        ids = np.arange(query_count, dtype=np.int32)
    if can_run_on_host(windows, x):
        values = _compute_log_density_on_host(windows, x, ids) + shift
        with np.errstate(over="ignore"):
            return jnp.asarray((values if log else np.exp(values)).astype(windows.dtype))
    queries, samples, metric = prepare_operands(windows, x, ids, ids)
    shift = pad((shift - windows.log_volume).astype(windows.dtype), queries.points.high.shape[1])
    values = _evaluate_on_device(queries, samples, metric, shift, kernel=windows.kernel, log=log)
    return windows.checks.guard(remove_padding(values, query_count))


def can_run_on_host(windows: KernelEstimate, x: AnyArray) -> bool:
    """Return whether the values are known, so that they may choose a backend, on a CPU."""
    arrays = (x, windows.data, windows.bandwidth, windows.weights, windows.scales)
    return on_host(*arrays, *(windows.domain or ())) and is_cpu_backend() and is_eager()


def prepare_operands(
    windows: KernelEstimate, x: AnyArray, query_ids: AnyArray | None, sample_ids: AnyArray | None
) -> tuple[Queries, Samples, Metric]:
    """Return the arguments of `log_sum`. A query leaves out the samples that have its id."""
    queries, samples, metric = pairs.to_device(windows, x)
    weights, log_factors = pairs.split_weights(windows)
    samples = samples._replace(weights=weights, log_factors=log_factors, ids=sample_ids)
    return *pairs.pad_on_host(queries._replace(ids=query_ids), samples), metric


def log_sum(kernel: Kernel, queries: Queries, samples: Samples, metric: Metric) -> Array:
    """Return `log Σₙ wₙ k(A⁻¹(x - xₙ) / sₙ) / sₙᵈ` for every query, under any transformation."""
    if direct.is_applicable(queries, samples):
        return direct.compute_log_sum(kernel, queries, samples, metric)
    return _compute_tiled_log_sum(kernel, queries, samples, metric)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _compute_tiled_log_sum(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> Array:
    compute = partial(_compute_traced_log_sum, kernel)
    if is_cpu_backend() and _is_unsharded():
        compute = jax.custom_batching.sequential_vmap(compute)  # keeps each sum in the cache
    return compute(queries, samples, metric)


@partial(_compute_tiled_log_sum.defjvp, symbolic_zeros=True)
def _log_sum_jvp(kernel: Kernel, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    value = call_with_custom_rule(partial(_compute_tiled_log_sum, kernel), *primals)
    _, tangent = compute_sparse_jvp(partial(_compute_surrogate, kernel, value), primals, tangents)
    return value, tangent


def _compute_traced_log_sum(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> Array:
    node_count = choose_traced_node_count(kernel, queries, samples, metric)
    may_skip_tiles = (
        pairs.count_pairs(queries, samples) >= _MIN_TRACED_NEARBY_PAIRS
        and is_cpu_backend()
        and _is_unsharded()
        and nearby.is_applicable(kernel, samples, metric)
        and nearby.has_enough_tiles(queries, samples)
    )
    if node_count is not None:
        values, is_done = lattice.compute_log_sum(queries, samples, metric, node_count)
    elif may_skip_tiles:
        values = jnp.zeros_like(queries.points.high[0])
        is_done = jnp.zeros_like(values, bool)
    else:
        return dense.compute_log_sum(kernel, queries, samples, metric)
    if may_skip_tiles:
        skip_tiles = nearby.is_faster_than_dense(kernel, queries, samples, metric)
        skip_tiles &= (~is_done).sum() > nearby.SORT_COST
        compute = partial(nearby.compute_unordered_log_sum, kernel, queries, samples, metric)
        values = run_if(skip_tiles, compute, values)
        is_done |= skip_tiles

    def sum_tile(tile: Queries, operands: tuple[Samples, Metric]) -> Array:
        return dense.compute_log_sum(kernel, tile, *operands)

    return fill_pending(sum_tile, queries, (samples, metric), values, is_done, _PENDING_TILE_SIZE)


def _compute_surrogate(
    kernel: Kernel, value: Array, queries: Queries, samples: Samples, metric: Metric
) -> Array:
    """Return a function with the derivative of `log_sum`, given its `value`."""
    node_count = choose_traced_node_count(kernel, queries, samples, metric)
    if node_count is None:
        return dense.compute_surrogate(kernel, queries, value, samples, metric)

    def compute_for_tile(tile: tuple[Queries, Array], operands: tuple[Samples, Metric]) -> Array:
        return dense.compute_surrogate(kernel, *tile, *operands)

    surrogate, is_done = lattice.compute_log_sum(queries, samples, metric, node_count)
    operands = (samples, metric)
    return fill_pending(
        compute_for_tile, (queries, value), operands, surrogate, is_done, _PENDING_TILE_SIZE
    )


def choose_traced_node_count(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> int | None:
    """`lattice.choose_node_count`, or None if collecting pending queries could move shards."""
    return lattice.choose_node_count(kernel, queries, samples, metric) if _is_unsharded() else None


def _is_unsharded() -> bool:
    """Return whether no array can be sharded: reordering one would gather it."""
    return jax.device_count() == 1


@tuned_jit("kernel", "log")
def _evaluate_on_device(
    queries: Queries, samples: Samples, metric: Metric, shift: Array, kernel: Kernel, log: bool
) -> Array:
    values = log_sum(kernel, queries, samples, metric) + shift
    values = jnp.where(jnp.isnan(queries.points.high).any(0), jnp.nan, values)
    return values if log else jnp.exp(values)


def _compute_log_density_on_host(
    windows: KernelEstimate, x: np.ndarray, ids: np.ndarray | None
) -> np.ndarray:
    def compute(windows: KernelEstimate, selection: AnyArray, sources: np.ndarray) -> np.ndarray:
        both_ids = (None, None) if ids is None else (ids[selection], sources.astype(np.int32))
        points = x[:, selection]
        values = _compute_host_log_sum(
            windows.kernel, *prepare_operands(windows, points, *both_ids)
        )
        return values[: points.shape[1]] - windows.log_volume

    sample_indices = np.arange(windows.size)
    should_unfold = windows.domain is not None and x.shape[1] * windows.size >= _MIN_UNFOLDING_PAIRS
    if not should_unfold or (unfolded := unfolding.unfold_domain(windows)) is None:
        return compute(windows, slice(None), sample_indices)
    free, sources = unfolded
    mass = free.sample_weights.sum()
    values = compute(
        free._replace(weights=free.sample_weights / mass), slice(None), sources
    ) + np.log(mass)
    log_tolerance = values + np.log(np.finfo(windows.dtype).eps)
    is_inaccurate = unfolding.bound_missing_log_density(windows, x) > log_tolerance
    if is_inaccurate.any():
        values[is_inaccurate] = compute(windows, is_inaccurate, sample_indices)
    return values


def _compute_host_log_sum(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> np.ndarray:
    node_count = choose_host_node_count(kernel, queries, samples, metric)
    if node_count is None:
        return _sum_pairs_on_host(kernel, queries, samples, metric)
    values, is_done = map(np.array, _jitted_lattice_sum(queries, samples, metric, node_count))
    pending = np.flatnonzero(~is_done)
    if len(pending):
        tail_queries = pairs.take_points(queries, pad(pending, padded_length(len(pending))))
        values[pending] = _sum_pairs_on_host(kernel, tail_queries, samples, metric)[: len(pending)]
    return values


def choose_host_node_count(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> int | None:
    """`lattice.choose_node_count`, or None if a single call would not repay the compilation."""
    if pairs.count_pairs(queries, samples) < _MIN_HOST_LATTICE_PAIRS:
        return None
    return lattice.choose_node_count(kernel, queries, samples, metric)


def _sum_pairs_on_host(
    kernel: Kernel, queries: Queries, samples: Samples, metric: Metric
) -> np.ndarray:
    operands = (kernel, queries, samples, metric)
    if direct.is_applicable(queries, samples):
        return np.asarray(_jitted_direct_sum(*operands))
    if not threads.is_faster_than_one_call(queries, samples):
        return np.asarray(_jitted_dense_sum(*operands))
    if nearby.is_applicable(kernel, samples, metric) and nearby.is_faster_than_dense(*operands):
        order, samples = nearby.sort_points(queries, samples, metric)
        return threads.map_blocks(nearby.compute_log_sum, order, kernel, queries, samples, metric)
    return threads.map_blocks(
        dense.compute_log_sum, np.arange(queries.points.high.shape[1]), *operands
    )


_jitted_direct_sum = tuned_jit()(direct.compute_log_sum)
_jitted_dense_sum = tuned_jit()(dense.compute_log_sum)
_jitted_lattice_sum = tuned_jit("node_count")(lattice.compute_log_sum)


def _sum_in_numpy(windows: KernelEstimate, x: AnyArray) -> np.ndarray | None:
    """Return the density of a small Gaussian sum without options, or None for any other."""
    data = windows.data
    bandwidth = windows.bandwidth
    is_plain = windows.kernel is gaussian and windows.scales is None and windows.domain is None
    is_small = x.size * windows.size <= _MAX_NUMPY_DIFFERENCES and bandwidth.ndim == 1
    if not (is_plain and is_small and on_host(x, data, bandwidth, windows.weights)):
        return None
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        axis_logs = (
            gaussian.logpdf((query_axis - sample_axis[:, None]) * inverse)
            for query_axis, sample_axis, inverse in zip(x, data, 1 / bandwidth, strict=True)
        )
        total = windows.sample_weights @ np.exp(reduce(operator.add, axis_logs))
        density = total / bandwidth.prod()
    # A sum that has left float64's range needs the log-space backends.
    is_in_range = total.min() > 1e-290 and 1e-290 < density.min() <= density.max() < 1e38
    return density if is_in_range else None
