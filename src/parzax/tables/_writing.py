"""Results as CSV or Parquet."""

__lazy_modules__ = ["pyarrow.parquet"]

import csv
import math
import os
import re
from collections.abc import Sequence
from typing import TextIO

import numpy as np
import pyarrow as pa
from pyarrow.parquet import write_table

_PLAIN_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")
_BLOCK_ROWS = 10_000


def write_csv(file: TextIO, names: Sequence[str], columns: Sequence[np.ndarray]) -> None:
    """Write columns under their names. Text that a spreadsheet would run gets a leading `'`.

    >>> import sys
    >>> write_csv(sys.stdout, ["name", "n"], [np.array(["=1+1"]), np.array([2])])
    name,n
    '=1+1,2
    """
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_escape_formula, names))
    for start in range(0, len(columns[0]), _BLOCK_ROWS):
        block = [_format_cells(column[start : start + _BLOCK_ROWS]) for column in columns]
        writer.writerows(zip(*block, strict=True))


def write_parquet(
    path: str | os.PathLike, names: Sequence[str], columns: Sequence[np.ndarray]
) -> None:
    """Write columns under their names, with every cell exactly as it is. NaN becomes null."""
    arrays = [pa.array(column, from_pandas=True) for column in columns]
    write_table(pa.table(arrays, names=list(names)), path)


def count_escaped_cells(names: Sequence[str], columns: Sequence[np.ndarray]) -> int:
    """Return the number of cells, the header's included, to which `write_csv` adds a `'`."""
    texts = [names, *(column.tolist() for column in columns if not _is_numeric(column))]
    return sum(_is_formula(str(cell)) for cells in texts for cell in cells)


def _format_cells(column: np.ndarray) -> list:
    if column.dtype == np.float32:
        return ["" if math.isnan(value) else f"{value:.6g}" for value in column.tolist()]
    if _is_numeric(column):
        return column.tolist()
    return [_escape_formula(str(cell)) for cell in column.tolist()]


def _is_numeric(column: np.ndarray) -> bool:
    return column.dtype.kind in "biuf"


def _is_formula(text: str) -> bool:
    has_prefix = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return has_prefix and not _PLAIN_NUMBER.fullmatch(text)


def _escape_formula(text: str) -> str:
    return f"'{text}" if _is_formula(text) else text
