"""Conversion of arrays and data frames to a `Table`."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parzax._utils import limits
from parzax.tables._table import TEXT, Cells, ParsedNumbers, Table, normalize_name

_SPACES = " \t\r\n\u00a0\u202f\u3000"
_TEXT_TYPES = (pa.string(), pa.string_view(), pa.null(), TEXT)
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def as_table(x: Any) -> Table:
    """Return a pandas, Polars or Arrow table, a dataset, an array or a sparse matrix as a table."""
    if isinstance(x, Table):
        return x
    if hasattr(type(x), "to_table"):
        return as_table(x.to_table())
    pandas = sys.modules.get("pandas")  # whoever has a frame has imported its library
    if pandas and isinstance(x, pandas.Series):
        x = x.to_frame()
    if len(getattr(x, "shape", ())) == 2:
        _check_shape(x.shape)
    if pandas and isinstance(x, pandas.DataFrame):
        return _convert_pandas_frame(x)
    if hasattr(x, "__arrow_c_stream__") and hasattr(x, "schema"):
        return convert_arrow_table(pa.table(x))
    return _convert_array(x.toarray() if hasattr(x, "toarray") else fill_masked(x))


def convert_arrow_table(table: pa.Table) -> Table:
    """Return an Arrow table as a `Table`, with the index that pandas stored in it."""
    _check_shape(table.shape)
    stored_index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = normalize_names(table.column_names)
    cells = dict(zip(names, map(convert_column, table.columns), strict=True))
    index = [normalize_name(name) for name in stored_index if isinstance(name, str)]
    return Table(cells, index=index)


def convert_column(values: Any) -> Cells:
    """Return numbers as a NumPy vector, and anything else as one Arrow array with trimmed text."""
    if isinstance(values, ParsedNumbers):
        return values
    if isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind in "biuf":
        values = np.asarray(values)
        return values.astype(np.float32) if values.dtype == np.float16 else values
    cells = _convert_to_arrow(values)
    if pa.types.is_dictionary(cells.type):
        levels: pa.Array = convert_column(cells.dictionary)
        if isinstance(levels, np.ndarray):
            levels = pa.array(levels, from_pandas=True)
        if pa.types.is_nested(levels.type):
            levels = _format_objects(levels.to_pylist())
        return pc.dictionary_encode(levels.cast(TEXT).take(cells.indices))
    if isinstance(cells.type, pa.BaseExtensionType):
        return convert_column(_convert_extension(cells))
    if cells.type in _BINARY_TYPES or pa.types.is_fixed_size_binary(cells.type):
        return convert_column(_format_objects(cells.to_pylist()))
    if cells.type in _TEXT_TYPES:
        cells = pc.utf8_trim(cells.cast(TEXT), _SPACES)
        if pc.min(pc.binary_length(cells)).as_py() == 0:
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
    elif pa.types.is_floating(cells.type):
        return convert_column(cells.to_numpy(zero_copy_only=False))
    return cells


def is_missing(value: Any) -> bool:
    """Return whether an object is one of Python's, NumPy's or pandas' missing values."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def fill_masked(x: Any) -> np.ndarray:
    """Return `x` as an array, with NaN for the masked cells of a masked array."""
    if isinstance(x, list | tuple):
        return _convert_list(x)
    if not isinstance(x, np.ma.MaskedArray):
        return np.asarray(x)
    if x.dtype.names or not np.ma.is_masked(x):  # a structured array is filled field by field
        return x if x.dtype.names else np.asarray(x)
    return x.astype(float if x.dtype.kind == "f" else object).filled(np.nan)


def normalize_names(raw_names: Iterable[Any]) -> list[str]:
    """Return column names as text. Two equal names are an error."""
    names: dict[str, None] = {}
    for name in map(normalize_name, raw_names):
        if name in names:
            raise ValueError(f"two columns are named {name!r}")
        names[name] = None
    return list(names)


def _convert_list(values: list | tuple) -> np.ndarray:
    """Return an array in which NaN beside text is '', where NumPy would spell it `nan`."""
    array = np.asarray(values)
    if array.dtype.kind == "U":
        objects = np.array(values, object)
        array[objects != objects] = ""
    return array


def _convert_pandas_frame(frame: Any) -> Table:
    names = normalize_names(frame.columns)
    if all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in set(frame.dtypes)):
        return _convert_array(frame.to_numpy(), names)
    columns = [convert_column(column) for _, column in frame.items()]
    return Table(dict(zip(names, columns, strict=True)))


def _convert_array(values: np.ndarray, names: Sequence[str] = ()) -> Table:
    if fields := values.dtype.names:
        return Table({name: convert_column(fill_masked(values[name])) for name in fields})
    values = values[:, None] if values.ndim == 1 else values
    _check_shape(values.shape)
    if values.dtype.kind == "c":
        raise ValueError("`x` must hold real numbers, not complex ones")
    is_float = values.dtype in (np.float32, np.float64)
    columns = values.T if is_float else map(convert_column, values.T)
    generated_names = [f"x{index}" for index in range(values.shape[1])]
    cells = dict(zip(names or generated_names, columns, strict=True))
    return Table(cells, named=bool(names), array=values if is_float else None)


def _convert_to_arrow(values: Any) -> pa.Array:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # objects of mixed types
            values = _format_objects(values)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _convert_extension(cells: pa.ExtensionArray) -> pa.Array:
    """Return a column of an extension type as its text in a CSV file, or as its plain storage."""
    if cells.type.extension_name.startswith("pandas."):  # intervals and periods
        return _format_objects(cells.to_pandas())
    if cells.type == pa.uuid():
        return _format_objects(cells.to_pylist())
    return cells.storage


def _format_objects(values: Iterable[Any]) -> pa.Array:
    return pa.array([_format_object(value) for value in values], TEXT)


def _format_object(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if is_missing(value) else str(value)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"the table has shape {shape}; expected (N, d), not empty")
    limits.check_table(*shape)
