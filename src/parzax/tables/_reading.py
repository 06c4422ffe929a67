"""From a file to a `Table`."""

__lazy_modules__ = [
    "gzip",
    "parzax.tables._delimited",
    "parzax.tables._workbook",
    "pyarrow.parquet",
    "zipfile",
    "zlib",
]

import dataclasses
import gzip
import sys
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from parzax._utils import limits
from parzax.tables._delimited import read_delimited
from parzax.tables._frames import convert_arrow_table, convert_column
from parzax.tables._layout import LayoutHints, remove_totals
from parzax.tables._table import Table
from parzax.tables._unstructured import read_image_directory
from parzax.tables._workbook import read_workbook

PARQUET_SUFFIXES = (".parquet", ".pq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Dialect(NamedTuple):
    """What a file cannot always say for itself. None means: infer it, or refuse to guess.

    Attributes:
        encoding: The encoding of the text.
        delimiter: The character between cells. A space also stands for runs of spaces.
        decimal: The mark in a column whose numbers are all like `1,234` or `1.234`.
        header: Whether the first row names the columns.
        day_first: Whether `01/02/2024` is in February.
        sheet: The name of a workbook's sheet, or its number from 1.
        max_year: The latest year that two digits stand for. With 2025, `15/03/55` is in 1955.
    """

    encoding: str = "utf-8-sig"
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    day_first: bool | None = None
    sheet: str | int | None = None
    max_year: int | None = None


def read(
    path: str | Path,
    dialect: Dialect | None = None,
    expected: Sequence[str] = (),
    *,
    keep_rows: bool = False,
) -> Table:
    """Read CSV or TSV (gzipped too), a workbook, Parquet, `.npz`, or standard input for `-`.

    Args:
        path: The file. Its suffix tells the format. A directory with a subdirectory of images for
            each class gives the columns `image` and `label`.
        dialect: What should not be inferred.
        expected: Names of a model's columns. The row that holds them is the header. Giving them
            implies `keep_rows`.
        keep_rows: Whether to keep every row that could be data, as prediction must: a last row
            that looks like totals, and a first row that is not clearly a header.

    >>> read("examples/fruit.csv").names
    ['grams', 'length_mm', 'width_mm', 'shelf', 'kind']
    """
    if Path(path).is_dir():
        return read_image_directory(Path(path))
    dialect = dialect or Dialect()
    suffix = Path(path).suffix.lower()
    if dialect.sheet is not None and suffix not in _WORKBOOK_SUFFIXES:
        raise ValueError("it is not a workbook, so it has no sheets")
    hints = LayoutHints(dialect.header, expected, keep_rows or bool(expected))
    try:
        with _open_binary(path) as source:
            table = _read_source(source, suffix, dialect, hints)
    except LookupError:
        raise ValueError(f"{dialect.encoding!r} is not a text encoding that Python knows") from None
    except UnicodeError:
        raise ValueError(
            f"it is not {dialect.encoding.removesuffix('-sig')} text: give its `encoding`, such as "
            "cp1252, utf-16 or shift_jis"
        ) from None
    except (gzip.BadGzipFile, zlib.error, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is damaged, or is not a {suffix} file ({error})") from None
    except pa.ArrowException as error:
        raise ValueError(f"it cannot be read as a table: {str(error).splitlines()[0]}") from None
    return dataclasses.replace(
        table,
        decimal=dialect.decimal,
        day_first=dialect.day_first,
        max_year=dialect.max_year,
        first_row=1,
        directory=Path(path).parent,
    )


def _open_binary(path: str | Path) -> IO[bytes]:
    if str(path) == "-":
        return sys.stdin.buffer
    if str(path).lower().endswith(".gz"):
        return gzip.open(path)  # type: ignore[return-value]
    return open(path, "rb")


def _read_source(source: IO[bytes], suffix: str, dialect: Dialect, hints: LayoutHints) -> Table:
    if suffix == ".npz":
        return _read_npz(source)
    if suffix in PARQUET_SUFFIXES:
        return _read_parquet(source)
    if suffix in _WORKBOOK_SUFFIXES:
        table = read_workbook(source, dialect.sheet, hints, is_ods=suffix == ".ods")
    else:
        table = read_delimited(source, dialect.encoding, dialect.delimiter, hints)
    return table if hints.keep_rows else remove_totals(table)


def _read_npz(source: IO[bytes]) -> Table:
    """Matrices give numbered columns and come first, so that a vector is the default label."""
    with np.lib.npyio.NpzFile(source) as archive:
        arrays = dict(sorted(archive.items(), key=lambda item: -item[1].ndim))
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or any(array.ndim not in (1, 2) for array in arrays.values()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"its arrays must be (N,) or (N, d) with one N, not: {shapes}")
    (row_count,) = lengths.pop()
    limits.check_table(row_count, sum(array[:1].size for array in arrays.values()) - 1)
    columns = {}
    for name, array in arrays.items():
        if array.ndim == 1:
            columns[name] = array
        else:
            columns |= {f"{name}{index}": column for index, column in enumerate(array.T)}
    return Table({name: convert_column(column) for name, column in columns.items()})


def _read_parquet(source: IO[bytes]) -> Table:
    # Arrow's threads can hang the interpreter's exit if they hold a Python file.
    with pa.OSFile(source.name) as native_file:
        file = ParquetFile(native_file)
        limits.check_table(file.metadata.num_rows, file.metadata.num_columns - 1)
        return convert_arrow_table(file.read())
