"""Leave-one-out maximum likelihood."""

from functools import partial

import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.dispatch import log_sum
from parzax._utils.arrays import get_namespace
from parzax._utils.compiling import tuned_jit
from parzax._utils.solve import safe_log
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Interval, Real
from parzax.bandwidth._pairs import (
    MAX_EXACT_SIZE,
    Pairs,
    assign_bins,
    make_binned_pairs,
    make_sample_pairs,
)
from parzax.bandwidth._sample import (
    SortedAxis,
    StandardizedSample,
    get_kernel_factor,
    standardize_sample,
)
from parzax.bandwidth._search import SearchRange, minimize_criterion
from parzax.kernels import Kernel, gaussian

# spans of a bounded axis: a kernel with this sd is flat on it to about a tenth
_MAX_RELATIVE_STD = 0.75


def likelihood_cv(
    data: Real[ArrayLike, " n *d"],
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    kernel: Kernel = gaussian,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "*d"]:
    """The widths that maximize `Σ wᵢ log p₋ᵢ(xᵢ)`, where `p₋ᵢ` leaves sample `i` out.

    Far outliers widen it, since each must get some density. Duplicate rows are held out
    together. For rounded values, the result is the best maximum above their resolution, or else
    Silverman's rule.

    Args:
        data: Samples, `(N,)` or `(N, d)`.
        weights: Relative weights of the samples, `(N,)`.
        kernel: The kernel that the result is for.
        bounds: As in `kde.logpdf`, as is `period`.

    References:
        Duin, On the choice of smoothing parameters for Parzen estimators, 1976.

    >>> round(float(likelihood_cv([0.0, 2.0])), 1)  # two samples: their distance
    2.0
    """
    sample = standardize_sample(data, weights, bounds, period, merge_duplicates=True)
    if len(sample.z) > 1:
        pairs = make_sample_pairs(sample)
        widths = _search_widths(pairs, make_search_range(sample, kernel), kernel)
    else:
        (axis,) = sample.sort_axes()
        widths = select_axis_width(axis, None, kernel, MAX_EXACT_SIZE, sample.dtype)
    return sample.restore_units(widths)


def select_axis_width(
    axis: SortedAxis, scales: AnyArray | None, kernel: Kernel, max_bin_count: int, dtype: np.dtype
) -> Array:
    """`likelihood_cv` for one standardized axis, whose samples may have their own `scales`."""
    bins, bin_width = assign_bins(axis, max_bin_count)
    widths = _make_axis_range(axis, kernel, (axis.weights**2).sum() ** 0.2)
    xp = get_namespace(widths.low)
    widths = widths._replace(low=xp.maximum(widths.low, bin_width / kernel.std))
    widths = SearchRange(*(value[None].astype(dtype) for value in widths))
    pairs = make_binned_pairs(axis, bins, max_bin_count, scales, dtype)
    return _search_widths(pairs, widths, kernel)


def make_search_range(sample: StandardizedSample, kernel: Kernel) -> SearchRange:
    ranges = [_make_axis_range(axis, kernel, sample.scott_factor) for axis in sample.sort_axes()]
    xp = get_namespace(*ranges[0])
    return SearchRange(
        *(xp.stack(field).astype(sample.dtype) for field in zip(*ranges, strict=True))
    )


def _make_axis_range(axis: SortedAxis, kernel: Kernel, scott_factor: AnyArray) -> SearchRange:
    # The widest kernel reaches from any sample to any other.
    high = 1.2 * (axis.values[-1] - axis.values[0]) / min(kernel.radius, 1)
    if axis.domain is not None:  # between two boundaries, a wider one changes nothing
        span = axis.domain.span[0, 0]
        xp = get_namespace(high, span)
        high = xp.where(span > 0, _MAX_RELATIVE_STD * span / kernel.std, high)
    silverman_width = get_kernel_factor(kernel) * 0.9 * axis.spread * scott_factor
    return SearchRange(low=axis.min_std / kernel.std, high=high, fallback=silverman_width)


def compute_held_out_log_density(kernel: Kernel, log_widths: Array, pairs: Pairs) -> Array:
    """Each query's log density under all samples but itself."""
    others = log_sum(kernel, pairs.queries, pairs.samples, pairs.make_metric(kernel, log_widths))
    peak = len(log_widths) * kernel.logpdf(jnp.zeros((), others.dtype))
    if pairs.samples.inverse_scales is not None:
        peak += jnp.log(pairs.samples.inverse_scales[pairs.queries.ids])
    has_bin_neighbors = pairs.same_bin_weights > 0
    log_bin_sum = jnp.log(jnp.where(has_bin_neighbors, pairs.same_bin_weights, 1)) + peak
    log_total = jnp.where(has_bin_neighbors, jnp.logaddexp(others, log_bin_sum), others)
    return log_total - safe_log(1 - pairs.held_out_weights) - log_widths.sum()


def _compute_criterion(kernel: Kernel, log_widths: Array, pairs: Pairs) -> Array:
    log_density = compute_held_out_log_density(kernel, log_widths, pairs)
    return -(pairs.query_weights * jnp.where(pairs.query_weights > 0, log_density, 0)).sum()


@tuned_jit()
def _search_widths(pairs: Pairs, widths: SearchRange, kernel: Kernel) -> Array:
    return minimize_criterion(partial(_compute_criterion, kernel), pairs, widths)
