"""Parsing of numbers as people write them. Arrow parses a whole column at once."""

import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# Among numbers these words are missing values, in any case.
MISSING_WORDS = (
    *("", "na", "n/a", "<na>", "nan", "null", "none", "?", "-", "."),
    *(error.lower() for error in SPREADSHEET_ERRORS),
)
COMMON_MISSING_WORDS = ("NA", "NaN", "nan", "NULL", "null", "?")

_HEAD_ROWS = 200  # cells that are tried before a whole column
_GROUPED_DIGITS = r"[1-9]\d{0,2}([ ',]\d\d)*([ ',]\d{3})+"  # pairs of digits are Indian usage
_NUMBER = rf"^[-+]?(({_GROUPED_DIGITS}|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?$"
_SWAPPED_MARKS = bytes.maketrans(b".,", b",.")


class Marks(NamedTuple):
    """What the cells of a column show about their decimal mark."""

    required: str | None  # the mark without which some cells are not numbers
    ambiguous_cell: str | None  # a cell such as `1,234`, which is a number with either mark


def parse_numbers(cells: pa.Array, decimal: str) -> np.ndarray:
    """Return each cell's value: NaN if it is missing, and infinity for any other word.

    Thousands separators and a currency sign are allowed. `55%` is 0.55, as it is in a
    spreadsheet. `true` is 1 and `false` is 0.
    """
    if decimal == ",":
        cells = _swap_marks(cells)
    is_missing = pc.is_in(cells, pa.array(COMMON_MISSING_WORDS, cells.type))
    if pc.any(is_missing).as_py():
        cells = pc.if_else(is_missing, None, cells)
    with contextlib.suppress(pa.ArrowInvalid):  # plain numbers need no patterns
        _cast_to_floats(cells[:_HEAD_ROWS])  # a cast that fails in every row is slow
        return _cast_to_floats(cells)
    encoded = cells.dictionary_encode()
    return _cast_to_floats(_parse_formatted(encoded.dictionary).take(encoded.indices))


def infer_marks(cells: pa.Array) -> Marks:
    """Return the decimal mark that a column of text requires, and a cell that allows both."""
    if len(cells) > _HEAD_ROWS and (head_marks := infer_marks(cells[:_HEAD_ROWS])).required:
        return head_marks
    marked = cells.filter(pc.match_substring_regex(cells, "[.,]"))
    if not len(marked):
        return Marks(None, None)
    allows_point = np.isfinite(parse_numbers(marked, "."))
    allows_comma = np.isfinite(parse_numbers(marked, ","))
    point_count = np.count_nonzero(allows_point & ~allows_comma)
    comma_count = np.count_nonzero(allows_comma & ~allows_point)
    allows_both = allows_point & allows_comma
    ambiguous_cell = marked[allows_both.argmax()].as_py() if allows_both.any() else None
    if comma_count > point_count:
        return Marks(",", ambiguous_cell)
    return Marks("." if point_count else None, ambiguous_cell)


def detect_mark(cells: Sequence[str], decimal: str) -> bool | None:
    """Return whether plain numbers show `decimal`; None if they are not plain, or are ambiguous."""
    text = " ".join(cell for cell in cells if cell and cell not in COMMON_MISSING_WORDS)
    if not text or re.search(rf"[^-+\deE {decimal}]|\d-", text):
        return None
    if re.search(rf"[{decimal}](\d\d?\b|\d{{4}})|\b0[{decimal}]", text):
        return True
    return None if decimal in text else False


def remove_leading_numbers(cells: pa.Array) -> pa.Array:
    """Return each cell without its leading number: `kg` for `12 kg`, and `<` for `<0.5`."""
    return pc.replace_substring_regex(cells, r"^([<>≤≥~(]*) ?-?\d[\d.,]* ?", r"\1")


def _parse_formatted(cells: pa.Array) -> pa.Array:
    text = _normalize_characters(cells)
    divisors = pc.if_else(pc.match_substring(text, "%"), 100.0, 1.0)
    text = pc.replace_substring_regex(text, r" ?[\p{Sc}%] ?", "", max_replacements=1)
    text = pc.if_else(pc.equal(text, "true"), "1", text)
    text = pc.if_else(pc.equal(text, "false"), "0", text)
    digits = pc.replace_substring_regex(text, "[ ',]", "")
    is_missing = pc.is_in(text, pa.array(MISSING_WORDS, text.type))
    fallbacks = pc.if_else(is_missing, "nan", "inf").cast(text.type)
    values = pc.if_else(pc.match_substring_regex(text, _NUMBER), digits, fallbacks)
    return pc.divide(values.cast(pa.float64()), divisors)


def _normalize_characters(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring_regex(cells, r"\p{No}", "^")  # or `10²` would become 102
    cells = pc.utf8_lower(pc.utf8_normalize(cells, "NFKC"))
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    return pc.replace_substring(cells, "\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _swap_marks(cells: pa.Array) -> pa.Array:
    validity, offsets, text = cells.buffers()
    swapped = pa.py_buffer(text.to_pybytes().translate(_SWAPPED_MARKS))
    buffers = [validity, offsets, swapped]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)


def _cast_to_floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
