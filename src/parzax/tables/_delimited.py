"""From delimited text to columns of cells. Arrow splits the rows, and drops none silently."""

import codecs
import contextlib
import csv
import dataclasses
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from parzax._utils import limits
from parzax.tables import _layout, _numbers
from parzax.tables._frames import convert_column
from parzax.tables._table import TEXT, ParsedNumbers, Table, map_columns

_DELIMITERS = "\t;|,"  # a tie goes to the first, as commas also occur inside cells
_MAX_EXTRA_LINES = 100  # for titles, the header and empty lines, beyond the limit on rows
_HEAD_BYTES = 2**20  # of a wide table, in place of `_layout.HEAD_ROWS`
_CHANCE_MATCHES = 2  # so few commas in quoted prose can match the delimiters of whole rows
_BLOCK_CHARACTERS = 2**18
_MAX_CELL_CHARACTERS = 2**31 - 1  # the most that `csv` takes; a long document exceeds its default
_NUMBER_WITH_COMMA = re.compile(r"\W*[\d.]+,\d+\W*")
_QUOTED_CELL_END = re.compile(rb'(?:[^"]++|"")*+"(?:[^"\n]++|"[^"]*+")*+\n')  # to its row's end
_ARFF_HEADER = re.compile(rb"(?i)(\s*%.*\n)*+\s*@relation\s")


def read_delimited(
    source: IO[bytes], encoding: str, delimiter: str | None, hints: _layout.LayoutHints
) -> Table:
    """Return the table in a stream of text. A `delimiter` of None is inferred."""
    text, line_count = _load_text(source, encoding)
    if _ARFF_HEADER.match(text):
        raise ValueError(
            "it is an ARFF file, which parzax does not read: convert it to CSV, as with "
            "scipy.io.arff.loadarff"
        )
    if declaration := re.match(rb"sep=(.)\n", text):  # Excel's way of naming the delimiter
        delimiter = delimiter or declaration[1].decode()
        text = text[declaration.end() :]
    delimiter = "\t" if delimiter == r"\t" else delimiter or _infer_delimiter(text)
    if len(delimiter.encode()) != 1:
        raise ValueError(f"`delimiter` must be one ASCII character, not {delimiter!r}")
    text = _remove_padding(text, delimiter)
    head, line_ends = _split_head(text, delimiter)
    layout = _layout.infer_layout(head, hints)
    limits.check_table(line_count - _MAX_EXTRA_LINES, len(layout.names) - 1)

    body = _Body(
        text=_copy_to_arrow(text),
        has_quotes=b'"' in text,
        delimiter=delimiter,
        width=len(layout.names),
        skipped_lines=line_ends[layout.start - 1] if layout.start else 0,
    )
    del text  # the columns can use its memory
    columns = body.read_columns([row for row in head[layout.start :] if len(row) == body.width])
    if len(columns[0]) + body.skipped_lines != line_count:  # lines are empty, or joined by quotes
        body.check_quotes(columns)
    return dataclasses.replace(_layout.build_table(layout, columns), delimiter=delimiter)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Body:
    """The text of a file, and the line where its rows start.

    Arrow's threads get no Python buffer or callback: one that releases such an object while the
    interpreter exits makes the process hang.
    """

    text: pa.Buffer
    has_quotes: bool
    delimiter: str
    width: int
    skipped_lines: int

    def read_columns(self, head: list[list[str]]) -> list[pa.ChunkedArray | ParsedNumbers]:
        """Return the columns. Those whose `head` is plain numbers are converted while splitting."""
        has_comma = any(_NUMBER_WITH_COMMA.fullmatch(cell) for row in head for cell in row)
        decimal = "," if has_comma else "."
        # The last column is left as text, as it is the label by default.
        head_columns = list(zip(*head, strict=True))[:-1]
        shows_mark = [_numbers.detect_mark(cells, decimal) for cells in head_columns]
        # Where no cell shows the mark, one that comes later must not be read by a guess.
        unmarked_type = pa.float64() if decimal == "." and self.delimiter != ";" else pa.int64()
        type_by_mark = {True: pa.float64(), False: unmarked_type, None: TEXT}
        types = [type_by_mark[is_shown] for is_shown in shows_mark]
        try:
            columns = self._split_columns(types + [TEXT] * (self.width - len(types)), decimal)
        except pa.ArrowInvalid:  # a later cell is not a plain number
            return self._text_columns

        def wrap_numbers(index: int) -> pa.ChunkedArray | ParsedNumbers:
            cells = columns[index]
            columns[index] = None  # the next column can use its memory
            if cells.type == TEXT:
                return cells
            return ParsedNumbers(
                values=cells.to_numpy(),
                decimal=decimal if shows_mark[index] else None,
                read_all_text=partial(self.read_text_column, index),
            )

        return map_columns(wrap_numbers, range(self.width), len(columns[0]))

    def read_text_column(self, index: int) -> pa.Array:
        """Return a column as it is spelled."""
        return convert_column(self._text_columns[index])

    def check_quotes(self, columns: list[pa.ChunkedArray | ParsedNumbers]) -> None:
        """Refuse a stray quotation mark, which joins the lines up to the next into one cell."""
        texts = (cells for cells in columns if not isinstance(cells, ParsedNumbers))
        if self.has_quotes and any(
            pc.any(pc.match_substring(cells, "\n")).as_py() for cells in texts
        ):
            self._check_rows()

    @cached_property
    def _text_columns(self) -> list[pa.ChunkedArray]:
        types = [TEXT] * self.width
        with contextlib.suppress(pa.ArrowInvalid):
            return self._split_columns(types, ".")
        try:
            return self._split_columns(types, ".", skip_blank_rows=True)
        except pa.ArrowInvalid:
            self._check_rows()
            raise

    def _split_columns(
        self, types: list[pa.DataType], decimal: str, skip_blank_rows: bool = False
    ) -> list[pa.ChunkedArray]:
        names = [str(index) for index in range(self.width)]
        # Each block has a piece of every column, so a wide table needs long blocks.
        block_size = max(2**22, 2**12 * self.width)
        return pyarrow.csv.read_csv(
            self.text,
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=self.skipped_lines,
                block_size=block_size,
                use_threads=not skip_blank_rows,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=self.has_quotes,
                ignore_empty_lines=self.width > 1,  # in a single column it is a missing value
                invalid_row_handler=self._skip_if_blank if skip_blank_rows else None,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                null_values=["", *_numbers.COMMON_MISSING_WORDS],
                decimal_point=decimal,
                check_utf8=False,
            ),
        ).columns

    def _skip_if_blank(self, row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.replace(self.delimiter, "").strip() else "skip"

    def _spans_whole_rows(self, row: list[str]) -> bool:
        """Return whether each line of a row with quoted line breaks could be a row of its own."""
        first, *inner, last = self.delimiter.join(row).split("\n")
        lines = [first, *filter(None, inner), last]
        return min(line.count(self.delimiter) for line in lines) == self.width - 1

    def _check_rows(self) -> None:
        """Refuse a row of another width, and quoted line breaks that all look like ends of rows."""
        joined_spans = []
        has_multiline_text = False
        first_line = 1
        for row, last_line in _iterate_rows(self.text, self.delimiter, strict=True):
            if last_line > self.skipped_lines and len(row) != self.width and "".join(row).strip():
                raise ValueError(
                    f"line {last_line} has {len(row)} cell(s), where the others have "
                    f"{self.width}: check its delimiters and quotes, or give `delimiter`"
                )
            if last_line > max(first_line, self.skipped_lines) and self.width > 1:
                if self._spans_whole_rows(row):
                    joined_spans.append((first_line, last_line))
                else:
                    has_multiline_text = True
            first_line = last_line + 1
        if not joined_spans or has_multiline_text:
            return
        line_break_count = sum(last - first for first, last in joined_spans)
        quote_count = self.text.to_pybytes().count(b'"')
        has_other_quotes = quote_count > 2 * len(joined_spans)
        is_coincidence = has_other_quotes and line_break_count * (self.width - 1) <= _CHANCE_MATCHES
        if not is_coincidence:
            raise ValueError(
                'the quotation marks (") in lines {} and {} join whole rows into one cell: remove '
                "them, or quote those cells and double the mark".format(*joined_spans[0])
            )


def _load_text(source: IO[bytes], encoding: str) -> tuple[bytes, int]:
    """Return the text in UTF-8, with `\\n` after each line, and the number of its lines."""
    text = bytearray()
    line_count = 0
    with io.TextIOWrapper(source, encoding) as stream:
        while block := stream.read(_BLOCK_CHARACTERS).encode():
            if b"\0" in block:
                raise UnicodeError
            line_count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            if line_count > limits.ROWS + _MAX_EXTRA_LINES:
                raise ValueError(f"it has more rows than the limit of {limits.ROWS:,}")
            text += block
    if text.startswith(codecs.BOM_UTF8):
        del text[: len(codecs.BOM_UTF8)]
    while text.endswith(b"\n"):
        text.pop()
        line_count -= 1
    if not re.search(rb"\S", text):
        raise ValueError("it is empty")
    text += b"\n"
    return text, line_count + 1  # type: ignore[return-value]  # `bytes(text)` would copy it


def _copy_to_arrow(text: bytes) -> pa.Buffer:
    buffer = pa.allocate_buffer(len(text))
    pa.FixedSizeBufferWriter(buffer).write(text)
    return buffer


def _remove_padding(text: bytes, delimiter: str) -> bytes:
    """Remove the spaces that align columns, and those before a quoted cell, as in `1, "a, b"`."""
    head = _get_head_text(text)
    if delimiter == " ":
        collapsed = _collapse_spaces(head)
        # In a file with single spaces as delimiters, two in a row enclose an empty cell.
        is_aligned = _count_agreeing_rows(collapsed, " ") >= _count_agreeing_rows(head, " ")
        return _collapse_spaces(text) if collapsed != head and is_aligned else text
    if any(cell.startswith(' "') for row in _split_head(head, delimiter)[0] for cell in row):
        return text.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
    return text


def _collapse_spaces(text: bytes) -> bytes:
    collapsed = re.sub(rb"[ \t]+", b" ", text)
    return collapsed.replace(b" \n", b"\n").replace(b"\n ", b"\n").removeprefix(b" ")


def _iterate_rows(
    text: bytes, delimiter: str, strict: bool = False
) -> Iterator[tuple[list[str], int]]:
    """Yield each row's cells, and the number of the line that it ends on."""
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, strict=strict)
    line = 0
    previous_limit = csv.field_size_limit(_MAX_CELL_CHARACTERS)
    try:
        for row in reader:
            line = reader.line_num
            yield row, line
    except csv.Error:
        raise ValueError(f'line {line + 1} opens a quotation mark (") that is not closed') from None
    finally:
        csv.field_size_limit(previous_limit)


def _get_head_text(text: bytes) -> bytes:
    """Return the first lines, continued to the end of a quoted cell that they leave open."""
    lines = io.BytesIO(text[: text.find(b"\n", _HEAD_BYTES) + 1 or None])
    head = b"".join(itertools.islice(lines, _layout.HEAD_ROWS))
    has_open_quote = head.count(b'"') % 2
    if has_open_quote and (cell_end := _QUOTED_CELL_END.match(lines.read())):
        return head + cell_end[0]
    return head


def _split_head(text: bytes, delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Return enough rows to infer the layout from, and the lines that they end on."""
    rows = list(_iterate_rows(_get_head_text(text), delimiter))
    return [row for row, _ in rows], [line for _, line in rows]


def _infer_delimiter(text: bytes) -> str:
    """Return the delimiter that gives most rows the same number of cells."""
    counts = {delimiter: _count_agreeing_rows(text, delimiter) for delimiter in _DELIMITERS}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] else ","


def _count_agreeing_rows(text: bytes, delimiter: str) -> int:
    try:
        widths = Counter(len(row) for row in _split_head(text, delimiter)[0] if row)
    except ValueError:
        return 0
    width, row_count = max(widths.items(), key=lambda item: item[1], default=(0, 0))
    return row_count if width > 1 else 0
