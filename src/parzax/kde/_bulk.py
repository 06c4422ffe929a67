"""Where a default grid ends, if far tails would leave the bulk between its points."""

import warnings

import numpy as np

from parzax._kernel_sum.domain import check_interval
from parzax._kernel_sum.windows import KernelEstimate
from parzax._utils.arrays import get_namespace, on_host, stop_gradient
from parzax._utils.types import AnyArray, Interval

_CENTRAL_MASS = 0.9  # of the weight on each axis, which is always shown
_MAX_UNCUT_RATIO = 5  # lengths of the bulk that are shown uncut, which is all of a normal sample
_SUBSAMPLE_SIZE = 2048  # samples, to locate the bulk


def choose_default_extent(
    windows: KernelEstimate, sizes: tuple[int, ...]
) -> tuple[AnyArray, AnyArray]:
    """The least and greatest values to show on each axis: `windows.extent` less any far tails."""
    minimum, maximum = windows.extent
    data = windows.data
    xp = get_namespace(data, windows.weights, windows.bandwidth)
    resolved = stop_gradient(windows.kernel.std * windows.widths * np.array(sizes))[:, None]
    if xp is np and (maximum - minimum <= resolved).all():
        return windows.extent
    # A prime stride does not keep in step with rows that alternate between groups.
    subsample = slice(None, None, _find_next_prime(windows.size // _SUBSAMPLE_SIZE))
    weights = stop_gradient(xp.asarray(windows.sample_weights[subsample]))
    ends = xp.stack(
        [
            _find_shortest_interval(stop_gradient(xp.asarray(row[subsample])), weights)
            for row in data
        ]
    )
    low = ends[:, :1]
    high = ends[:, 1:]
    max_length = xp.maximum(resolved, _MAX_UNCUT_RATIO * (high - low))
    is_cut = (maximum - minimum > max_length) & (weights.sum() > 0)
    if xp is np and not is_cut.any():
        return windows.extent
    # Spend the points that the bulk does not need on either side of it, or all on one.
    surplus = xp.maximum(resolved - (high - low), 0)
    before = xp.minimum(low - minimum, xp.maximum(surplus / 2, surplus - (maximum - high)))
    is_shown = (data >= low - before) & (data <= high + surplus - before) | ~is_cut
    ends = xp.where(is_shown, data, np.inf).min(1), xp.where(is_shown, data, -np.inf).max(1)
    return ends[0][:, None], ends[1][:, None]


def warn_of_cut_tails(
    windows: KernelEstimate, limits: Interval | None, low: AnyArray, high: AnyArray
) -> None:
    """Warn of the samples beyond the ends that the caller left open."""
    if not on_host(windows.data, windows.weights, low, high):
        return
    limits = (-np.inf, np.inf) if limits is None else limits
    requested_low, requested_high = check_interval(windows.checks, "limits", limits, windows.dim)
    is_below = (windows.data < low) & np.isinf(requested_low)
    is_above = (windows.data > high) & np.isinf(requested_high)
    mass = windows.sample_weights[(is_below | is_above).any(0)].sum()
    if mass > 0:
        message = f"{100 * mass:.2g}% of the mass lies in far tails outside the grid; see `limits`"
        warnings.warn(message, stacklevel=3)


def _find_shortest_interval(values: AnyArray, weights: AnyArray) -> AnyArray:
    """The ends of the shortest interval that holds the bulk."""
    xp = get_namespace(values, weights)
    order = xp.argsort(values)
    values = values[order]
    total = xp.cumsum(weights[order])
    last = xp.searchsorted(total, total - weights[order] + _CENTRAL_MASS * total[-1])
    ends = xp.append(values, np.inf)[last]
    first = xp.argmin(ends - values)
    return xp.stack([values[first], ends[first]])


def _find_next_prime(number: int) -> int:
    while any(number % factor == 0 for factor in range(2, int(number**0.5) + 1)):
        number += 1
    return max(number, 1)
