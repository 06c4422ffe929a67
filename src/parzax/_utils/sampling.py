"""The one way of drawing rows, for minibatches and for starting points."""

import math

import numpy as np

from parzax._utils.arrays import get_namespace
from parzax._utils.types import AnyArray

_GOLDEN_STEP = np.uint32(2_654_435_769)  # 2³² over the golden ratio


def draw_indices(
    offset: AnyArray, shape: tuple[int, ...], size: int, totals: AnyArray | None = None
) -> AnyArray:
    """Indices of `size` rows, in proportion to the weights whose running `totals` are given.

    Steps of the golden ratio, from a random uint32 `offset`, cover the rows evenly over any run of
    draws. They have less noise than independent draws, and unlike a shuffle need no sort.
    """
    xp = get_namespace(offset, totals)
    phases = offset + _GOLDEN_STEP * xp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    fractions = (phases.astype(float if xp is np else np.float32) + 1) / 2.0**32
    if totals is None:
        return xp.minimum((fractions * size).astype(np.int32), size - 1)
    return xp.searchsorted(totals, fractions * totals[-1])
