"""Integers that float64 cannot hold, such as timestamps in nanoseconds.

They are measured from an origin near the data, and their differences then fit.
"""

from typing import NamedTuple

import numpy as np

from parzax._utils.arrays import as_value, central_value, on_host
from parzax._utils.checks import convert_to_real
from parzax._utils.types import AnyArray, ArrayLike

_LOW_BITS = 2**11  # what a 64-bit integer has beyond float64's 53


class Origin(NamedTuple):
    """Where each axis is measured from; both fields are `(d,)`."""

    offset: np.ndarray  # 0 on a periodic axis, whose whole periods are dropped instead
    period: np.ndarray


def find_origin(data: AnyArray, period: ArrayLike | None) -> Origin | None:
    """For `(N,)` or `(N, d)` data, or None if float64 holds them as they are."""
    if not _exceeds_float64(data):
        return None
    centre = central_value(data.reshape(len(data), -1).T)[:, 0].astype(float)
    period = convert_to_real("period", np.inf if period is None else period)
    if not on_host(period) or period.shape not in ((), centre.shape):
        return None
    period = np.broadcast_to(np.where(period > 0, period, np.inf), centre.shape)
    return Origin(np.where(period < np.inf, 0, centre), period)


def subtract_origin(name: str, value: ArrayLike, origin: Origin | None) -> AnyArray:
    """Real coordinates from the origin. Their last axis, if they have one, is the data's."""
    rounded = convert_to_real(name, value)
    if origin is None or (
        len(origin.offset) > 1 and rounded.shape[-1:] not in ((), origin.offset.shape)
    ):
        return rounded  # the caller reports a wrong shape
    offset, period = (field[0] if len(field) == 1 else field for field in origin)
    value = as_value(value)
    if not _exceeds_float64(value):
        return rounded - offset
    low = value % _LOW_BITS
    return np.fmod((value - low).astype(float) - offset, period) + low


def _exceeds_float64(value: AnyArray) -> bool:
    is_integer = on_host(value) and value.dtype.kind in "iu" and value.size > 0
    return is_integer and max(int(value.max()), -int(value.min())) > 2**53
