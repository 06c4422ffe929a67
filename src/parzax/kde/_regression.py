"""Kernel regression: a line fitted by weighted least squares about each query."""

from collections.abc import Callable
from functools import partial

import numpy as np

from parzax._kernel_sum import dispatch, local_linear, threads
from parzax._kernel_sum.domain import Images
from parzax._kernel_sum.windows import KernelEstimate, get_query_shape, make_queries, make_windows
from parzax._utils.arrays import as_value, central_value, is_traced, pad
from parzax._utils.checks import check_shape
from parzax._utils.compiling import tuned_jit
from parzax._utils.types import AnyArray, ArrayLike, Float, Real
from parzax.kernels import Kernel, gaussian

# The search for a bandwidth fits on at most so many rows, and validates on some of those.
_MAX_FIT_ROWS = 10_000
_MAX_VALIDATION_ROWS = 2000
_COMMON_FACTORS = 2.0 ** np.arange(2.5, -8.5, -0.5)  # on the spread of every axis at once
_AXIS_FACTORS = 2.0 ** np.array([0, -1, -0.5, 0.5, 1, 2, 4])  # then on each axis alone

_jitted_fit_lines = tuned_jit("node_count")(local_linear.fit_lines)


def regression(
    x: Real[ArrayLike, "..."],
    data: Real[ArrayLike, " n *d"],
    y: Real[ArrayLike, " n"],
    bandwidth: Real[ArrayLike, "#d"] | None = None,
    *,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[ArrayLike, "..."]:
    """The mean of `y` at `x`: the `a` that minimises `Σₙ wₙ k((xₙ - x)/h) (yₙ - a - b·(xₙ - x))²`.

    It is exact for a linear trend, also at the edge of the data. It is NaN at a query that no
    sample's kernel covers.

    Args:
        x: Queries: `(..., d)`, or any shape if `data` is `(N,)`.
        data: The predictors, `(N,)` or `(N, d)`.
        y: The responses, `(N,)`.
        bandwidth: A scalar or `(d,)`. By default `regression_bandwidth`, which needs concrete data.
        kernel: The kernel on each axis.
        weights: Relative weights of the samples, `(N,)`.
        period: A scalar or `(d,)`, infinite on an axis that is not periodic.

    References:
        Fan, Design-adaptive nonparametric regression, 1992.

    >>> round(float(regression(3.0, [0.0, 1.0, 2.0], [1.0, 3.0, 5.0], 1.0)), 2)
    7.0
    """
    if bandwidth is None:
        bandwidth = regression_bandwidth(data, y, kernel=kernel, weights=weights, period=period)
    windows = make_windows(data, bandwidth, kernel, weights, period=period)
    if windows.bandwidth.ndim == 2:
        raise ValueError("`bandwidth` must be a scalar or one number for each axis")
    y = check_shape("y", windows.checks.finite("y", y), (windows.size,))
    predictions = _predict(windows, y, make_queries(windows, x))
    return windows.checks.guard(predictions.reshape(get_query_shape(windows, x)))


def regression_bandwidth(
    data: Real[ArrayLike, " n *d"],
    y: Real[ArrayLike, " n"],
    *,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> np.ndarray:
    """The bandwidth for `regression` with the least leave-one-out error. It runs on the host.

    Duplicate rows are held out together. The arguments are those of `regression`.

    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> bool(regression_bandwidth(x, np.sin(4 * x) + noise / 9) < 0.2)
    True
    """
    if is_traced(data, y, weights, period):
        raise ValueError(
            "`regression_bandwidth` runs on the host: under `jit` or `grad`, pass `bandwidth` to "
            "`regression`"
        )
    windows = make_windows(data, 1.0, kernel, weights, period=period)
    y = check_shape("y", windows.checks.finite("y", y), (windows.size,))
    rows, row_weights = _merge_duplicates(windows.data, y, windows.sample_weights)
    subsample = np.random.default_rng(0).permutation(len(rows))[:_MAX_FIT_ROWS]
    size_correction = (len(subsample) / len(rows)) ** (1 / (windows.dim + 4))
    rows = rows[subsample]
    windows = windows._replace(data=windows.data[:, rows], weights=row_weights[subsample])
    compute_error = partial(_compute_leave_one_out_error, windows, y[rows])

    low, high = np.quantile(windows.data, [0.16, 0.84], axis=1)
    spread = np.where(high > low, (high - low) / 2, windows.data.std(1))
    unit = np.where(spread > 0, spread, 1) / kernel.std
    bandwidth = _select_best(compute_error, _COMMON_FACTORS[:, None] * unit)
    if windows.dim > 1:
        for axis_mask in np.eye(windows.dim):
            bandwidth = _select_best(compute_error, bandwidth * _AXIS_FACTORS[:, None] ** axis_mask)
    return size_correction * (bandwidth[0] if windows.flat else bandwidth)


def _select_best(compute_error: Callable, candidates: np.ndarray) -> np.ndarray:
    return candidates[np.argmin([compute_error(candidate) for candidate in candidates])]


def _compute_leave_one_out_error(
    windows: KernelEstimate, y: np.ndarray, bandwidth: np.ndarray
) -> float:
    rows = np.arange(min(windows.size, _MAX_VALIDATION_ROWS), dtype=np.int32)
    predictions = _predict(windows._replace(bandwidth=bandwidth), y, windows.data[:, rows], rows)
    # An outlier's extrapolation, or a NaN where no kernel covers it, must not decide the search.
    squared_errors = np.fmin((predictions - y[rows]) ** 2, 4 * y.var())
    return squared_errors @ windows.sample_weights[rows]


def _merge_duplicates(
    data: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the distinct rows with weight, in sorted order, and their weights.

    Discrete predictors with a discrete response give equal rows by chance, and those are separate
    observations. They differ from copies in that both their predictors and their response also
    occur in other combinations. The majority of the equal rows decides which kind they are.
    """
    rows = np.lexsort((y, *data))
    rows = rows[weights[rows] > 0]
    is_new_point = np.append(True, np.diff(data[:, rows]).any(0))
    is_new_row = is_new_point | np.append(True, np.diff(y[rows]) != 0)
    copy_counts = _count_group_sizes(is_new_row.cumsum())
    is_exclusive = copy_counts == _count_group_sizes(is_new_point.cumsum())
    is_exclusive |= copy_counts == _count_group_sizes(y[rows])
    is_repeated = copy_counts > 1
    if 2 * (is_exclusive & is_repeated).sum() <= is_repeated.sum():
        return rows, weights[rows]
    return rows[is_new_row], np.add.reduceat(weights[rows], np.flatnonzero(is_new_row))


def _count_group_sizes(keys: np.ndarray) -> np.ndarray:
    """Return, for each entry, how many entries have its key."""
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return sizes[groups]


def _predict(
    windows: KernelEstimate, y: AnyArray, x: AnyArray, left_out: np.ndarray | None = None
) -> AnyArray:
    """Predict at `(d, m)` queries, each without the sample whose index `left_out` gives."""
    query_count = x.shape[1]
    if query_count == 0:
        return np.zeros(0)
    domain = windows.domain
    x = x if domain is None else domain.wrap(x)
    sample_ids = None if left_out is None else np.arange(windows.size, dtype=np.int32)
    free = windows._replace(domain=None)
    queries, samples, metric = dispatch.prepare_operands(free, x, left_out, sample_ids)
    if domain is not None:
        span = (domain.span[:, 0] / windows.bandwidth / metric.inverse).astype(windows.dtype)
        metric = metric._replace(images=Images(None, None, span, domain.periodic[:, 0]))
    offset = central_value(y[None])[0]  # centring on the host keeps float64's digits
    targets = pad((y - offset).astype(windows.dtype), len(samples.weights))
    operands = (windows.kernel, queries, samples._replace(targets=targets), metric)

    if is_traced(y) or not dispatch.can_run_on_host(windows, x):
        values = _jitted_fit_lines(*operands, dispatch.choose_traced_node_count(*operands))
    elif node_count := dispatch.choose_host_node_count(*operands):
        values = _jitted_fit_lines(*operands, node_count)
    elif threads.is_faster_than_one_call(queries, samples):
        order = np.arange(queries.points.high.shape[1])
        values = threads.map_blocks(local_linear.fit_lines, order, *operands)
    else:
        values = _jitted_fit_lines(*operands, None)
    return offset + as_value(values)[:query_count]
