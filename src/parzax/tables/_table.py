"""A table's cells, whatever their source, read as numbers, times or text."""

__lazy_modules__ = ["concurrent.futures", "difflib"]

import dataclasses
import difflib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parzax.tables import _levels, _numbers, _times

TEXT = pa.large_string()

_MIN_ROWS_FOR_THREADS = 20_000
_MAX_NUMERIC_LEVELS = 20  # a column of more distinct numbers is a measurement
_MAX_TYPO_FRACTION = 0.01  # words this rare among numbers are typing errors
_MAX_UNIT_COUNT = 4  # distinct suffixes, such as `kg`, in a column of measurements
_MAX_ANNOTATED_FRACTION = 0.1  # of the cells in a column of measurements, such as `<0.5`
_MAX_LISTED_COLUMNS = 12


@dataclasses.dataclass(frozen=True, kw_only=True)
class ParsedNumbers:
    """Numbers that were converted as a file was split. Their text is read again on demand."""

    values: np.ndarray
    decimal: str | None  # the mark, if some cell shows it
    read_all_text: Callable[[], pa.Array]
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> Self:
        file_rows = rows if self.rows is None else self.rows[rows]
        return dataclasses.replace(self, values=self.values[rows], rows=file_rows)

    def read_text(self) -> pa.Array:
        text = self.read_all_text()
        return text if self.rows is None else text.take(self.rows)


type Cells = np.ndarray | ParsedNumbers | pa.Array


@dataclasses.dataclass
class Table:
    """Named columns of one length.

    Attributes:
        cells: Each column: numbers in NumPy, or an Arrow array of any other type.
        decimal: The mark in cells such as `1,234`, which either could read. None if not given.
        notes: What was skipped or assumed in reading the table.
        day_first: Whether `01/02/2024` is in February. None if not given.
        delimiter: The delimiter of the text file that it came from.
        index: Columns that pandas or R stored as the names of the rows.
        named: False if the names were generated, as for an array.
        first_row: The number that messages give the first row: 1 in a file, 0 in Python.
        origin: Each row's index in the table that was read, once some rows have been taken.
        array: All the columns as one matrix, if they came as one.
        max_year: The latest year that two digits stand for. None if not given.
        directory: The directory of its file, where relative paths of images start.
    """

    cells: dict[str, Cells]
    decimal: str | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    day_first: bool | None = None
    delimiter: str | None = None
    index: Sequence[str] = ()
    named: bool = True
    first_row: int = 0
    origin: np.ndarray | None = None
    array: np.ndarray | None = None
    max_year: int | None = None
    directory: Path = Path()

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self.cells)

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(next(iter(self.cells.values())))

    def find(self, name: str | int) -> str:
        """Return the name of the column that a user gives by name or by index.

        Spaces around a name do not matter, nor does case if that is unambiguous.
        """
        requested = normalize_name(name)
        for spelling in (name, requested):
            if spelling in self.cells:
                return str(spelling)
        if not isinstance(name, str) and name in range(-len(self.cells), len(self.cells)):
            return self.names[name]
        matches = [
            candidate for candidate in self.cells if candidate.casefold() == requested.casefold()
        ]
        if len(matches) == 1:
            return matches[0]
        if similar := difflib.get_close_matches(requested, self.names, 1):
            raise ValueError(f"there is no column {name!r}; did you mean {similar[0]!r}?")
        listing = join_names([repr(candidate) for candidate in self.cells], _MAX_LISTED_COLUMNS)
        raise ValueError(f"there is no column {name!r}; the columns are {listing}")

    def text(self, name: str) -> np.ndarray:
        """Return the cells as they are spelled, with '' for an empty one."""
        spellings, codes = _levels.encode_spellings(self.strings(name))
        return np.array([unicodedata.normalize("NFC", text) for text in spellings], object)[codes]

    def numbers(self, name: str, decimal: str | None = None) -> np.ndarray:
        """Return the column with NaN for missing values. Any other word in it is an error.

        A column of typed times gives microseconds.
        """
        return self.checked(name, self.parse(name, decimal or self.mark(name)), "a number")

    def column(self, name: str) -> np.ndarray:
        """Return the column's `numbers` if it holds measurements, and otherwise its `text`."""
        values = self.measurements(name, self.mark(name))
        return self.text(name) if values is None else values

    def labels(self, name: str, exact: bool = False) -> np.ndarray:
        """Return text, with '' for a missing label. Unless `exact`, each has one spelling."""
        spellings, codes = _levels.encode_spellings(self.strings(name))
        if exact:
            return np.array(spellings, object)[codes]
        values = _numbers.parse_numbers(pa.array(spellings, TEXT), ".")
        if np.isfinite(values).any() and not np.isinf(values).any():
            is_missing = np.isnan(values)
        else:
            is_missing = np.array([text in _levels.MISSING_LEVELS for text in spellings])
        counts = dict(zip(spellings, np.bincount(codes).tolist(), strict=True))
        unified = _levels.unify_spellings(counts)
        labels = np.array([unified[text] for text in spellings], object)
        labels[is_missing] = ""
        return labels[codes]

    def get_keys(self, name: str) -> np.ndarray:
        """Return the column for a join: typed integers as they are, and anything else as text."""
        cells = _to_arrow(_get_values(self.cells[name]))
        is_typed = not isinstance(self.cells[name], ParsedNumbers)
        if is_typed and pa.types.is_integer(cells.type) and not cells.null_count:
            return cells.to_numpy()
        return self.text(name)

    def get_type(self, name: str) -> pa.DataType:
        """Return the column's Arrow type. It is float64 for numbers in NumPy."""
        return getattr(self.cells[name], "type", pa.float64())

    def is_text(self, name: str) -> bool:
        """Return whether the column holds text, plain or dictionary-encoded."""
        cell_type = self.get_type(name)
        return cell_type == TEXT or pa.types.is_dictionary(cell_type)

    def strings(self, name: str) -> pa.Array:
        """Return the column as Arrow text, with null for a missing value."""
        try:
            return cast_to_text(self.cells[name])
        except pa.ArrowNotImplementedError:
            cell_type = self.get_type(name)
            raise ValueError(f"column {name!r} holds {cell_type}, not single values") from None

    def parse(self, name: str, decimal: str | None) -> np.ndarray:
        """Return the column as floats: NaN for a missing value, and infinity for a word."""
        cells = _get_values(self.cells[name])
        if isinstance(cells, np.ndarray):
            return cells if cells.dtype == np.float32 else cells.astype(float, copy=False)
        if pa.types.is_temporal(cells.type):
            return _times.parse_times(cells, day_first=True).values
        if self.is_text(name) or pa.types.is_nested(cells.type):
            return _numbers.parse_numbers(self.strings(name), decimal or ".")
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    def measurements(self, name: str, decimal: str | None) -> np.ndarray | None:
        """Return the column's numbers, or None if it holds levels such as `3`, `4` and `5more`."""
        values = self.parse(name, decimal)
        if self.is_text(name) and _holds_levels(self.strings(name), values):
            return None
        return self.checked(name, values, "a number", "; `categories` reads codes")

    def checked(self, name: str, values: np.ndarray, kind: str, hint: str = "") -> np.ndarray:
        """Return `values`. If one is infinite, raise an error that its cell is not of `kind`."""
        is_invalid = np.isinf(values)
        if not is_invalid.any():
            return values
        row = int(is_invalid.argmax())
        cell = cast_to_text(self.cells[name].take(np.array([row])))[0].as_py()
        hint = hint if self.is_text(name) else ""
        raise ValueError(f"{self.describe_cell(name, row)}: {cell!r} is not {kind}{hint}")

    def describe_cell(self, name: str, row: int) -> str:
        """Return a cell's column and row in the source, for a message."""
        source_row = row if self.origin is None else self.origin[row]
        return f"column {name!r}, row {source_row + self.first_row}"

    def marks(self, name: str) -> _numbers.Marks:
        """Return what the column's own cells show about its decimal mark."""
        if not self.is_text(name):
            return _numbers.Marks(getattr(self.cells[name], "decimal", None), None)
        if name not in self._marks_cache:
            self._marks_cache[name] = _numbers.infer_marks(self.strings(name))
        return self._marks_cache[name]

    def mark(self, name: str) -> str | None:
        """Return the column's decimal mark: by its own cells, as given, or like other columns'."""
        required, ambiguous_cell = self.marks(name)
        came_as_text = self.is_text(name) or isinstance(self.cells[name], ParsedNumbers)
        if required or self.decimal or not came_as_text:
            return required or self.decimal
        if len(self._required_marks) == 1:
            return next(iter(self._required_marks))
        # Semicolons stand between cells where commas mark decimals, and points mark thousands.
        if self.delimiter != ";" and not self._required_marks and "," not in (ambiguous_cell or ""):
            return "."
        if ambiguous_cell and np.isfinite(self.parse(name, ".")).mean() > 0.5:
            raise ValueError(
                f"column {name!r}: the mark in {ambiguous_cell!r} may separate decimals or "
                "thousands: give `decimal`"
            )
        return None

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows at these indices."""
        cells = {name: column.take(rows) for name, column in self.cells.items()}
        origin = rows if self.origin is None else self.origin[rows]
        return dataclasses.replace(self, cells=cells, origin=origin, array=None)

    def select_columns(self, names: Iterable[str]) -> Self:
        """Return the table with only the columns `names`, in that order."""
        cells = {name: self.cells[name] for name in names}
        return dataclasses.replace(self, cells=cells, array=None)

    def retain_columns(self, retained: Iterable[str], names: Sequence[str]) -> Self:
        """Return a table of the columns `names`, in which only those in `retained` hold cells.

        It keeps no reference to the other cells, nor to the text of the source file.
        """
        cells = dict.fromkeys(names, pa.nulls(self.size, TEXT))
        for name in cells.keys() & self.cells.keys() & set(retained):
            column = self.cells[name]
            cells[name] = column.read_text() if isinstance(column, ParsedNumbers) else column
        return dataclasses.replace(self, cells=cells, array=None)

    def extended(self, other: "Table") -> Self:
        """Return the table with the rows of `other` below. A column of two types becomes text."""
        absent = pa.nulls(other.size)
        cells = {
            name: _concatenate_cells(column, other.cells.get(name, absent))
            for name, column in self.cells.items()
        }
        return dataclasses.replace(self, cells=cells, origin=None, array=None)

    @cached_property
    def _marks_cache(self) -> dict[str, _numbers.Marks]:
        return {}

    @cached_property
    def _required_marks(self) -> set[str]:
        return {mark for name in self.cells if (mark := self.marks(name).required)}


def map_columns[T](function: Callable[[Any], T], columns: Iterable[Any], row_count: int) -> list[T]:
    """Apply `function` to each column, in threads if they are long, as Arrow releases the GIL."""
    if row_count < _MIN_ROWS_FOR_THREADS:
        return list(map(function, columns))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(function, columns))


def normalize_name(name: object) -> str:
    """Return a column's name as text in one Unicode form, without surrounding spaces."""
    return unicodedata.normalize("NFC", str(name).strip())


def join_names(names: Sequence[str], max_count: int = 8) -> str:
    """Return the first `max_count` names, and the number of the others."""
    remainder = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + remainder


def cast_to_text(cells: Cells) -> pa.Array:
    """Return a column as Arrow text."""
    if isinstance(cells, ParsedNumbers):
        return cells.read_text()
    return _to_arrow(cells).cast(TEXT)


def _holds_levels(cells: pa.Array, values: np.ndarray) -> bool:
    """Return whether the words in a column make it a category, and not faulty measurements."""
    word_count = np.count_nonzero(np.isinf(values))
    number_count = np.count_nonzero(np.isfinite(values))
    if word_count <= min(max(1, _MAX_TYPO_FRACTION * number_count), number_count):
        return False
    distinct = cells.drop_null().unique()
    suffixes = _numbers.remove_leading_numbers(distinct)
    if pc.sum(pc.not_equal(suffixes, distinct)).as_py() <= _MAX_NUMERIC_LEVELS:
        return True
    has_units = len(suffixes.unique()) <= _MAX_UNIT_COUNT
    return not (has_units or word_count < _MAX_ANNOTATED_FRACTION * len(values))


def _concatenate_cells(upper: Cells, lower: Cells) -> Cells:
    parts = [_get_values(upper), _get_values(lower)]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    arrays = [_to_arrow(part) for part in parts]
    # A part without values must not impose its type on the other.
    arrays = [pa.nulls(len(array)) if array.null_count == len(array) else array for array in arrays]
    try:
        tables = [pa.table({"": array}) for array in arrays]
        joined = pa.concat_tables(tables, promote_options="permissive")[0].combine_chunks()
    except pa.ArrowTypeError:
        return pa.concat_arrays([array.cast(TEXT) for array in arrays])
    return joined.cast(TEXT) if pa.types.is_null(joined.type) else joined


def _get_values(cells: Cells) -> np.ndarray | pa.Array:
    return cells.values if isinstance(cells, ParsedNumbers) else cells


def _to_arrow(cells: np.ndarray | pa.Array) -> pa.Array:
    return pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells
