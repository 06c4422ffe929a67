"""Numeric targets, and the choice between them and classes."""

from typing import Any

import numpy as np

from parzax.tables._frames import as_table, fill_masked
from parzax.tables._table import Table

_MAX_CLASS_VALUES = 20  # a numeric label with no more values is taken for classes
_MIN_CODE_FREQUENCY = 0.2  # of the mean; counts and measurements have rarer values in their tails


def read_targets(y: Any, name: str) -> np.ndarray:
    """Return one number for each row, with NaN for a missing value. Text is read as in a table.

    >>> read_targets(["1.5", None, "2"], "`y`").tolist()
    [1.5, nan, 2.0]
    """
    values = fill_masked(y)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)) or not len(values):
        raise ValueError(f"{name} has shape {values.shape}; expected (N,), not empty")
    table = as_table(values.reshape(-1, 1))
    try:
        return np.array(table.numbers(table.names[0]), float)
    except ValueError as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def holds_numeric_target(table: Table, name: str) -> bool:
    """Return whether a label column has many numeric values that are not codes of classes."""
    try:
        values = table.numbers(name)
    except ValueError:
        return False
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= _MAX_CLASS_VALUES:
        return False
    is_numbering = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    is_balanced = counts.min() >= max(2, _MIN_CODE_FREQUENCY * counts.mean())
    return not (is_numbering and is_balanced)
