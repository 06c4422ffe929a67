"""Duplicate rows, which would predict each other in cross-validation."""

import numpy as np

from parzax._utils.arrays import get_namespace, on_host, segment_sum, stop_gradient
from parzax._utils.types import AnyArray

_SPACING_TOLERANCE = 0.1  # relative; continuous values have such equal spacings 5% of the time
_CHANCE_REGULARITY = 0.05


def merge_duplicate_rows(x: AnyArray, weights: AnyArray) -> AnyArray:
    """Move the `weights` of equal `(d, n)` samples to the first, unless rounding explains them.

    Rounded values tie by chance, and then occupy neighboring points of their lattice about as often
    as they tie. Holding all of those out together would inflate the bandwidth.
    """
    x = stop_gradient(x)
    if on_host(x) and np.diff(np.sort(x[0])).all():
        return weights
    xp = get_namespace(x, weights)
    order = xp.lexsort(xp.asarray(x)[::-1])
    differences = xp.diff(xp.asarray(x)[:, order], axis=1)
    is_first = xp.append(True, (differences != 0).any(0))
    row_ids = xp.cumsum(is_first) - 1
    row_count = x.shape[1]

    # The spacing of each distinct row from the one before, if only the last axis differs.
    spacings = xp.append(0, xp.where((differences[:-1] == 0).all(0), differences[-1], 0))
    spacings = segment_sum(spacings, row_ids, row_count)
    is_regular = abs(xp.diff(spacings)) < _SPACING_TOLERANCE * spacings[1:]
    regularity = is_regular.sum() / xp.maximum(is_first.sum() - 2, 1)
    tie_fraction = 1 - is_first.mean()
    should_merge = (tie_fraction > 2 * (regularity - _CHANCE_REGULARITY)) & (is_first.sum() > 2)

    totals = segment_sum(xp.asarray(weights)[order], row_ids, row_count)
    merged = xp.where(is_first, totals[row_ids], 0)[xp.argsort(order)]
    return xp.where(should_merge, merged, weights)
