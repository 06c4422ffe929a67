"""The part of an axis that a default grid or a plot shows."""

import numpy as np

from parzax._utils.arrays import get_namespace
from parzax._utils.types import AnyArray

_TAIL_FRACTIONS = np.geomspace(1e-3, 0.05, 12)
_CENTRAL_FRACTIONS = np.linspace(0.05, 0.95, 10)[1:-1]
LIMIT_FRACTIONS = np.r_[_TAIL_FRACTIONS, _CENTRAL_FRACTIONS, 1 - _TAIL_FRACTIONS[::-1]]

_MIN_VISIBLE_DENSITY = 0.005  # relative to the median density of the central 90%
_MARGIN = 0.06  # of the visible range; a normal density is then shown to 3.5 standard deviations


def choose_axis_limits(quantiles: AnyArray, max_reach: float) -> tuple[AnyArray, AnyArray]:
    """Return limits that hold every visible mode, and cut the tails where they become invisible.

    Args:
        quantiles: Those of a continuous distribution at `LIMIT_FRACTIONS`.
        max_reach: How far the limits may lie beyond the central 90%, in units of its width.
    """
    xp = get_namespace(quantiles)
    tail_count = len(_TAIL_FRACTIONS) - 1
    start = quantiles[tail_count]
    end = quantiles[-tail_count - 1]
    inverse_densities = xp.diff(quantiles) / np.diff(LIMIT_FRACTIONS)
    typical = xp.median(inverse_densities[tail_count:-tail_count])
    reach = max_reach * (end - start)
    is_visible = _MIN_VISIBLE_DENSITY * inverse_densities <= typical
    is_visible &= (quantiles[:-1] >= start - reach) & (quantiles[1:] <= end + reach)
    low = xp.minimum(xp.where(is_visible, quantiles[:-1], start).min(), start)
    high = xp.maximum(xp.where(is_visible, quantiles[1:], end).max(), end)
    margin = _MARGIN * (high - low)
    return low - margin, high + margin
