"""Least-squares cross-validation."""

import math
from functools import cache, partial

import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.dispatch import log_sum
from parzax._utils.arrays import get_namespace
from parzax._utils.compiling import tuned_jit
from parzax._utils.solve import safe_log
from parzax._utils.types import Array, ArrayLike, Float, Interval, Real
from parzax.bandwidth._likelihood import compute_held_out_log_density, make_search_range
from parzax.bandwidth._pairs import MAX_EXACT_SIZE, Pairs, make_sample_pairs
from parzax.bandwidth._sample import get_kernel_factor, has_equal_weights, standardize_sample
from parzax.bandwidth._search import SearchRange, minimize_criterion
from parzax.bandwidth._spectrum import (
    Lags,
    cast_leaves,
    compute_lags,
    get_max_cell_count,
    make_layout,
)
from parzax.kernels import Kernel, gaussian


def least_squares_cv(
    data: Real[ArrayLike, " n *d"],
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    kernel: Kernel = gaussian,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "*d"]:
    """The widths that minimize `∫p² - 2 Σ wᵢ p₋ᵢ(xᵢ)`, the squared error less a constant.

    Duplicates and ties are treated as in `likelihood_cv`. Above 4,096 samples the Gaussian's widths
    are found and converted: by then all kernels agree, and rounding hides a compact one's minimum.

    Args:
        data: Samples, `(N,)` or `(N, d)`.
        weights: Relative weights of the samples, `(N,)`.
        kernel: The kernel that the result is for.
        bounds: As in `kde.logpdf`, as is `period`.

    References:
        Bowman, An alternative method of cross-validation for the smoothing of density
        estimates, 1984.

    >>> round(float(least_squares_cv([0, 0.1, 0.3, 5, 5.2, 5.3, 10, 10.1, 10.4, 15])), 1)
    0.3
    """
    sample = standardize_sample(data, weights, bounds, period, merge_duplicates=True)
    search_kernel = kernel if len(sample.weights) <= MAX_EXACT_SIZE else gaussian
    widths = make_search_range(sample, search_kernel)
    factor = kernel.canonical / search_kernel.canonical
    # Lags pair the samples alike from both sides, and pair each with its own images. That is
    # exact for equal weights on a free axis, and near enough for many samples.
    is_symmetric = sample.domain is None and has_equal_weights(sample.weights)
    if len(sample.z) > 1 or (not is_symmetric and len(sample.weights) <= MAX_EXACT_SIZE):
        sample_pairs = make_sample_pairs(sample)
        return sample.restore_units(factor * _search_widths(sample_pairs, widths, search_kernel))
    xp = get_namespace(*widths)
    (axis,) = sample.sort_axes()
    high = xp.minimum(widths.high, xp.maximum(6 * widths.fallback, 3 * widths.low))
    layout = make_layout(axis, 2 * search_kernel.radius * high[0])
    pairs = compute_lags(layout, get_max_cell_count(axis))
    low = xp.maximum(widths.low, 2 * pairs.step * get_kernel_factor(search_kernel))
    if axis.domain is not None:  # the lags end after one span
        high = xp.minimum(high, layout.span / 8)
    arguments = cast_leaves((pairs, SearchRange(low, high, widths.fallback)), sample.dtype)
    return sample.restore_units(factor * _search_widths(*arguments, search_kernel))


@cache
def _convolve_with_itself(kernel: Kernel) -> tuple[Kernel, float]:
    """The kernel convolved with itself, as another kernel and a factor on the bandwidth."""
    if kernel is gaussian:
        return gaussian, math.sqrt(2)
    u, density = kernel.table
    step = float(u[1] - u[0])
    table = np.append(np.convolve(density, density)[len(u) - 1 :] * step, [0, 0])

    def interpolate_table(u: Array) -> Array:
        position = jnp.minimum(jnp.abs(u) / step, len(table) - 2)
        cell = position.astype(jnp.int32)
        values = jnp.asarray(table, u.dtype)
        return values[cell] + (position - cell) * (values[cell + 1] - values[cell])

    def logpdf(u: Array) -> Array:
        return safe_log(interpolate_table(u))

    return Kernel(
        "convolved", logpdf, kernel.cdf, 2 * kernel.radius, profile=interpolate_table
    ), 1.0


def _compute_criterion(kernel: Kernel, log_widths: Array, pairs: Pairs | Lags) -> Array:
    convolved, scaling = _convolve_with_itself(kernel)
    if isinstance(pairs, Lags):
        peak = convolved.pdf(jnp.zeros((), log_widths.dtype)) / scaling
        u = jnp.arange(len(pairs.weights)) * pairs.step * jnp.exp(-log_widths[0])
        terms = convolved.pdf(u / scaling) / scaling - 2 * kernel.pdf(u) / (1 - pairs.diagonal)
        return ((pairs.weights * terms).sum() + pairs.diagonal * peak) * jnp.exp(-log_widths[0])
    log_convolved_widths = log_widths + math.log(scaling)
    all_queries = pairs.queries._replace(ids=None)
    metric = pairs.make_metric(convolved, log_convolved_widths)
    log_overlap = log_sum(convolved, all_queries, pairs.samples, metric)
    overlap = jnp.exp(log_overlap - log_convolved_widths.sum())
    held_out_density = jnp.exp(compute_held_out_log_density(kernel, log_widths, pairs))
    return (pairs.query_weights * (overlap - 2 * held_out_density)).sum()


@tuned_jit()
def _search_widths(pairs: Pairs | Lags, widths: SearchRange, kernel: Kernel) -> Array:
    return minimize_criterion(partial(_compute_criterion, kernel), pairs, widths)
