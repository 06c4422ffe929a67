"""Which rows of a text file or a sheet are data, and which are its title, header or totals."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from parzax.tables import _numbers, _times
from parzax.tables._frames import convert_column, normalize_names
from parzax.tables._table import TEXT, Table, map_columns, normalize_name

HEAD_ROWS = 200  # rows that the layout is inferred from

_TOTAL = re.compile(r"(?i)(grand |sub)?totals?\W*")
_AGGREGATE = re.compile(r"(?i)(sum|mean|average)\W*")
_MAX_TOTAL_COLUMNS = 8  # a row of totals shows itself in its first cells
_MIN_SUMMED_ROWS = 5


class LayoutHints(NamedTuple):
    """What the caller knows about a table's layout."""

    header: bool | None = None  # whether there is a header row
    expected: Sequence[str] = ()  # names that the header holds
    keep_rows: bool = False  # whether a row that could be data must be kept


class Layout(NamedTuple):
    """Where the data start, and what their columns are called."""

    names: list[str]  # '' where the header has none
    start: int  # the index of the first row of data
    named: bool
    notes: list[str]


def infer_layout(rows: list[list[str]], hints: LayoutHints) -> Layout:
    """Return the layout of a table from its first rows."""
    row_indices = [index for index, row in enumerate(rows) if "".join(row).strip()]
    if not row_indices:
        raise ValueError("it is empty")
    width = Counter(len(rows[index]) for index in reversed(row_indices)).most_common(1)[0][0]
    padded_rows = [(rows[index] + [""] * width)[:width] for index in row_indices]
    grid = np.array([[cell.strip() for cell in row] for row in padded_rows], object)
    is_value = _find_values(grid)

    first, has_header = _find_first_row(grid, is_value, hints)
    if not has_header and hints.keep_rows:  # a sparse first row may be data, and not a title
        start = next(index for index, row in enumerate(rows) if len(row) == width)
        first = int(np.searchsorted(row_indices, start))
    else:
        start = row_indices[first]
    notes = [f"Skipped {first} line(s) of text above the table."] if first else []
    if not has_header:
        notes.append("There is no header, so the columns are numbered; see `header`.")
        return Layout([""] * width, start, False, notes)

    body = grid[first + 1 :]
    names = _align_header(rows[start], body)
    if _starts_with_units(body, is_value[first + 1 :]):
        notes.append("Skipped a row of text, such as units, below the header.")
        start = row_indices[first + 1]
    return Layout(names, start + 1, True, notes)


def build_table(layout: Layout, columns: Sequence[Any]) -> Table:
    """Return the table of the cells below the header, without unnamed empty columns."""
    if not len(columns[0]):
        raise ValueError("it has a header but no rows")
    names = normalize_names(name or f"column {i}" for i, name in enumerate(layout.names, 1))
    converted = map_columns(convert_column, columns, len(columns[0]))
    cells = {
        name: column
        for name, given_name, column in zip(names, layout.names, converted, strict=True)
        if given_name or getattr(column, "null_count", 0) < len(column)
    }
    index = names[:1] if layout.named and not layout.names[0] else []
    return Table(cells, notes=layout.notes, index=index, named=layout.named, first_row=1)


def remove_totals(table: Table) -> Table:
    """Return the table without a last row that is called a total, or that aggregates the others."""
    tail = table.take(np.arange(max(0, table.size - HEAD_ROWS), table.size))
    names = table.names[:_MAX_TOTAL_COLUMNS]
    texts = {name: tail.text(name) for name in table.names[-1:] + names if table.is_text(name)}
    is_filled = [cells != "" for cells in texts.values()]
    is_filled += [~np.isnan(tail.parse(name, None)) for name in names if name not in texts]
    filled_rows = np.flatnonzero(np.any(is_filled, axis=0))
    if len(filled_rows) < _MIN_SUMMED_ROWS:
        return table
    last = int(filled_rows[-1])
    row = table.size - tail.size + last
    captions = [
        cells[last]
        for name, cells in texts.items()
        if _TOTAL.fullmatch(cells[last]) or _AGGREGATE.fullmatch(cells[last])
        if np.count_nonzero(table.text(name) == cells[last]) == 1
    ]
    is_total = any(map(_TOTAL.fullmatch, captions)) or any(
        _is_aggregate(table, name, row, has_caption=bool(captions)) for name in names
    )
    if not is_total:
        return table
    notes = [*table.notes, f"Skipped a row of totals, row {row + 1}."]
    return dataclasses.replace(table.take(np.arange(row)), notes=notes)


def _is_aggregate(table: Table, name: str, row: int, has_caption: bool) -> bool:
    """Return whether a cell is the sum of the cells above or, beside a caption, their mean."""
    decimal = table.marks(name).required or table.decimal
    tail_cells = table.cells[name].take(np.arange(max(0, row - HEAD_ROWS), row + 1))
    *tail, value = Table({name: tail_cells}).parse(name, decimal)
    if not np.isfinite(value):
        return False
    # This spares most tables a pass over the column. It also rejects a sum of numbers of both
    # signs that is within their range, which an ordinary cell can equal by chance.
    if not has_caption and abs(value) <= np.nanmax(np.abs(tail), initial=0):
        return False
    above = table.parse(name, decimal)[:row]
    above = above[np.isfinite(above)]
    if np.count_nonzero(above) < _MIN_SUMMED_ROWS:
        return False
    if math.isclose(above.sum(), value, rel_tol=1e-6):
        return True
    rounded_means = [round(above.mean(), digits) for digits in range(1, 10)]
    is_mean = any(math.isclose(mean, value, rel_tol=1e-8) for mean in rounded_means)
    return has_caption and is_mean and value not in tail


def _find_values(grid: np.ndarray) -> np.ndarray:
    """Return a mask of the cells that are numbers or times, in columns where most cells are."""
    cells = pa.array(grid.ravel(), TEXT)
    is_value = np.isfinite(_numbers.parse_numbers(cells, "."))
    is_value |= np.isfinite(_numbers.parse_numbers(cells, ","))
    for day_first in (True, False):
        times = _times.parse_times(cells.filter(~is_value), day_first)
        is_value[~is_value] = np.isfinite(times.values)
    is_value = is_value.reshape(grid.shape)
    counts_below_header = _find_filled(grid).sum(axis=0) - 1
    return is_value & (is_value.sum(axis=0) >= counts_below_header / 2)


def _find_filled(grid: np.ndarray) -> np.ndarray:
    return np.vectorize(lambda cell: cell.lower() not in _numbers.MISSING_WORDS, [bool])(grid)


def _find_first_row(grid: np.ndarray, is_value: np.ndarray, hints: LayoutHints) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is the header."""
    if expected := {name.casefold() for name in hints.expected}:
        for index, row in enumerate(grid):
            if expected <= {normalize_name(cell).casefold() for cell in row}:
                return index, hints.header is not False
    first = _count_title_rows(grid, is_value)
    if hints.header is not None:
        return first, hints.header
    default = bool(expected) or not hints.keep_rows
    return first, _starts_with_header(grid[first:], is_value[first:], default)


def _count_title_rows(grid: np.ndarray, is_value: np.ndarray) -> int:
    """Return the number of rows above the table. A title is text, in fewer cells than a row has."""
    is_filled = grid != ""
    width = int((is_filled.mean(axis=0) > 0.5).sum())
    if width == 1 and is_value.any():
        return max(int(is_value.any(axis=1).argmax()) - 1, 0)
    cell_counts = is_filled.sum(axis=1)
    is_short = cell_counts < max(min(width, 2), width - 1)
    is_text = ~is_value[:, 1:].any(axis=1)
    is_key_and_value = (cell_counts <= 2) & ~is_value[:, 0] & is_value[:, 0].any()
    first = int((is_short & (is_text | is_key_and_value)).argmin())
    if width == 2 and first and not is_filled[first - 1, 1] and is_value[first].any():
        return first - 1  # not a title, but the one name of a header that is a cell short
    return first


def _starts_with_header(grid: np.ndarray, is_value: np.ndarray, default: bool) -> bool:
    """Return whether the first row is a header, or `default` if it could be either."""
    row = grid[0]
    below = grid[1:]
    is_word = _find_filled(row) & ~is_value[0]
    recurs = (below == row).any(axis=0)
    is_new_word = is_word & ~recurs
    default_names = [str(index) for index in range(len(row) - 1)]
    is_range = len(row) > 2 and list(row[:-1]) == default_names
    if (is_new_word & is_value.any(axis=0)).any():
        return True
    if is_range and not recurs[:-1].all():  # pandas' default names
        return True
    if not is_value[0].any():
        return default and bool(2 * np.count_nonzero(is_word & recurs) <= np.count_nonzero(is_word))
    # Numbers can be names too, as wavelengths are, if the other names are no levels.
    is_category = np.array([len(set(column)) <= len(column) / 2 for column in below.T])
    has_new_level = (is_new_word & is_category).any()
    has_recurring_level = (is_word & recurs & is_category).any()
    return default and bool(has_new_level and not has_recurring_level)


def _align_header(header: list[str], body: np.ndarray) -> list[str]:
    """Return a name, or '', for each column of `body`."""
    width = body.shape[1]
    names = [cell.strip() for cell in header]
    if len(names) == width - 1 and (body[:, -1] != "").any():
        if width == 2 and all(re.fullmatch(r"-?\d+", cell) for cell in body[:, 0]):
            raise ValueError("it may be one column with decimal commas: give `delimiter` as ';'")
        return ["", *names]  # R gives the column of row names no cell in the header
    if any(names[width:]):
        raise ValueError(f"the header has more cells than the rows, which have {width}")
    return (names + [""] * width)[:width]


def _starts_with_units(body: np.ndarray, is_value: np.ndarray) -> bool:
    """Return whether the first row has no number, but unique words atop several numeric columns."""
    if len(body) < 2 or is_value[0].any():
        return False
    is_unique = (body[1:] != body[0]).all(axis=0)
    is_unit = _find_filled(body[0]) & is_value.any(axis=0) & is_unique
    return int(is_unit.sum()) > 1
