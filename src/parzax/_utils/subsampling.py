"""Evenly spaced subsamples and batches of rows, on the host."""

from collections.abc import Callable

import numpy as np


def get_subsample_slice(row_count: int, max_rows: int) -> slice:
    """Return the slice that takes at most `max_rows` evenly spaced rows."""
    return slice(None, None, max(1, -(-row_count // max(1, max_rows))))


def apply_in_batches(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, batch_size: int
) -> np.ndarray:
    """Return `function(rows)`, computed on at most `batch_size` rows at a time."""
    batch_size = max(1, batch_size)
    starts = range(0, max(1, len(rows)), batch_size)
    return np.concatenate([function(rows[start : start + batch_size]) for start in starts])
