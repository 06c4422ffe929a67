"""The edge between tables and the arrays of the automatic density.

This is the only module of the numerical layers that uses `parzax.tables`. It imports that package
inside its functions, so a program that passes arrays never loads it.
"""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from parzax._utils.arrays import as_value, is_traced
from parzax._utils.checks import convert_to_real
from parzax._utils.types import AnyArray

if TYPE_CHECKING:
    from parzax.tables import Feature

_MISSING_LEVEL = ""  # how `tables` spells an empty cell in a column of categories


class AxisColumn(NamedTuple):
    """The table column behind one axis. It is hashable, as a pytree's static fields must be.

    Attributes:
        name: The name of the axis.
        categories: The levels of a column of text, else empty.
        codes: The number that stands for each of the `categories`.
        feature_json: The fields of the `tables.Feature` that reads the column.
        offset: The position of the axis in a column of lists, else 0.
    """

    name: str
    categories: tuple[str, ...]
    codes: tuple[float, ...]
    feature_json: str
    offset: int

    @property
    def is_time(self) -> bool:
        """Whether the numbers are microseconds since 1970."""
        return json.loads(self.feature_json)["kind"] == "time"

    def decode_values(self, values: np.ndarray) -> np.ndarray:
        """Return an axis's numbers as text if they are categories, or as times if they are that."""
        if self.categories:
            distances = abs(values[:, None] - np.array(self.codes))
            categories = np.array(self.categories, object)[distances.argmin(1)]
            categories[np.isnan(values)] = None
            return categories
        if self.is_time:
            return np.rint(values).astype("datetime64[us]")
        return values


def is_table(data: Any) -> bool:
    """Return whether `data` is a frame, a series, a mapping of columns or an object of `tables`."""
    attributes = ("columns", "to_frame", "cells", "schema", "toarray")
    is_structured = bool(getattr(getattr(data, "dtype", None), "names", None))
    return is_structured or isinstance(data, Mapping) or any(hasattr(data, a) for a in attributes)


def read_samples(data: Any, name: str = "data") -> tuple[AnyArray, tuple[AxisColumn, ...]]:
    """Return the samples as numbers, `(N,)` or `(N, d)`, with the columns if `data` is a table.

    NaN in the result marks a missing value. A plain array of numbers must not contain any.
    """
    if isinstance(data, np.ma.MaskedArray) and data.dtype.kind in "biuf":
        if np.isinf(data.compressed()).any():
            raise ValueError(f"`{name}` is not finite: it holds infinity")
        return data.astype(float).filled(np.nan), ()
    if not is_table(data) and not _has_text(data):
        values = convert_to_real(name, data)
        if not np.isfinite(values).all():
            raise ValueError(
                f"`{name}` is not finite: it holds NaN or infinity. If NaN marks missing values, "
                f"pass a data frame or `np.ma.masked_invalid({name})`"
            )
        original = np.asarray(data)
        return (original if original.dtype.kind in "iu" else values), ()

    from parzax import tables

    dataset = data if isinstance(data, tables.Dataset) else tables.every_column(_as_table(data))
    if dataset.corpora:
        raise ValueError(f"free text has no density: drop {', '.join(map(repr, dataset.corpora))}")
    columns = tuple(
        column for feature in dataset.schema.features for column in _describe_feature(feature)
    )
    values = np.array(dataset.values, float)
    for i, column in enumerate(columns):
        if column.categories:
            levels = json.loads(column.feature_json)["levels"]
            values[:, i] = _translate_levels(values[:, i], levels, column)
    is_series = not isinstance(data, Mapping | tables.Table) and len(_get_shape(data)) == 1
    return (values[:, 0] if is_series and len(columns) == 1 else values), columns


def read_points(name: str, x: Any, columns: Sequence[AxisColumn]) -> tuple[AnyArray, bool]:
    """Return query points as numbers, and whether NaN among them marks a missing value.

    A table is matched to the `columns` by name. A category that they lack becomes infinity, where
    there is no density.
    """
    if isinstance(x, np.ma.MaskedArray) and x.dtype.kind in "biuf":
        return x.astype(float).filled(np.nan), True
    if not columns or is_traced(x) or not (is_table(x) or _has_text(x)):
        return x, False
    names = [column.name for column in columns]
    if len(names) > 1 and hasattr(x, "to_frame") and set(names) <= set(getattr(x, "index", ())):
        x = {column_name: x[column_name] for column_name in names}  # a row of a pandas frame
    if is_table(x) and not hasattr(x, "to_frame"):
        is_single_row = isinstance(x, Mapping) and not any(map(np.ndim, x.values()))
        values = _read_columns(_as_table(x), columns)
        return (values[0] if is_single_row else values), True

    cells = _as_cells(x)
    if len(columns) > 1 and cells.shape[-1:] != (len(columns),):
        raise ValueError(f"`{name}` has shape {cells.shape}; expected (..., {len(columns)})")
    rows = cells.reshape(-1, len(columns))
    table = _as_table({column.name: rows[:, i] for i, column in enumerate(columns)})
    return _read_columns(table, columns).reshape(cells.shape), True


def read_number(name: str, value: Any) -> Any:
    """Return a time or a duration in microseconds, and a number as it is."""
    if not _has_text(value):
        return value
    numbers, (column,) = read_samples([value], name)
    if column.categories:
        raise ValueError(f"`{name}` holds {value!r}, which is no number, time or duration")
    return numbers[0]


def _as_table(data: Any) -> Any:
    from parzax import tables

    if isinstance(data, Mapping):
        data = _convert_mapping(data)
    elif hasattr(data, "to_frame"):
        data = data.to_frame()
    elif not is_table(data):
        data = _as_cells(data)
    return tables.as_table(data)


def _convert_mapping(data: Mapping) -> np.ndarray:
    """Return columns as a structured array. A single value is repeated in every row."""
    arrays = {str(name): np.atleast_1d(_as_cells(cells)) for name, cells in data.items()}
    try:
        columns = np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name!r} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"the columns must have one length, but they are {shapes}") from None
    return np.rec.fromarrays(columns, names=list(arrays))


def _as_cells(data: Any) -> np.ndarray:
    """Convert to an array with NaN for masked cells. Numbers beside text stay numbers."""
    from parzax import tables

    array = tables.fill_masked(data)
    return np.array(data, object) if array.dtype.kind == "U" else array


def _get_shape(data: Any) -> tuple[int, ...]:
    return data.shape if hasattr(data, "shape") else _as_cells(data).shape


def _has_text(data: Any) -> bool:
    """Return whether an array or a nested list holds text, times or objects such as None."""
    try:
        return as_value(data).dtype.kind in "OUSTMm"
    except ValueError:  # a ragged list, which `convert_to_real` reports
        return False


def _describe_feature(feature: "Feature") -> list[AxisColumn]:
    categories = tuple(level for level in feature.levels or () if level != _MISSING_LEVEL)
    try:  # categories that are numbers stand for themselves
        codes = np.array(categories, float)
    except ValueError:
        codes = np.empty(0)
    if len(np.unique(codes[np.isfinite(codes)])) < len(categories):
        codes = np.arange(len(categories), dtype=float)
    feature_json = json.dumps(feature._asdict())
    return [
        AxisColumn(
            name=name,
            categories=categories,
            codes=tuple(codes.tolist()),
            feature_json=feature_json,
            offset=offset,
        )
        for offset, name in enumerate(feature.names)
    ]


def _read_columns(table: Any, columns: Sequence[AxisColumn]) -> np.ndarray:
    return np.stack([_read_column(table, column) for column in columns], axis=1, dtype=float)


def _read_column(table: Any, column: AxisColumn) -> np.ndarray:
    from parzax import tables

    feature = tables.Feature(**json.loads(column.feature_json))
    if column.categories:
        levels = [*column.categories, _MISSING_LEVEL]
        feature = feature._replace(levels=levels)
        indices = tables.matrix(table, [feature], allow_empty=True).values[:, 0]
        return np.where(np.isnan(indices), np.inf, _translate_levels(indices, levels, column))
    cells = table.cells[table.find(feature.name)]
    if isinstance(cells, np.ndarray) and np.isinf(cells).any():
        return cells  # `tables` refuses infinity, which is a valid limit of a probability
    return tables.matrix(table, [feature], allow_empty=True).values[:, column.offset]


def _translate_levels(indices: np.ndarray, levels: Sequence[str], column: AxisColumn) -> np.ndarray:
    """Turn indices into `levels` into the column's codes, with NaN for a missing value."""
    codes = dict(zip(column.categories, column.codes, strict=True))
    lookup = np.array([*(codes.get(level, np.nan) for level in levels), np.nan])
    return lookup[np.nan_to_num(indices, nan=len(levels)).astype(int)]
