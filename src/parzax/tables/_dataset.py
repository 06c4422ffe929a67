"""The one step from any table to the numbers that models take."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from parzax._encoders import Encoder
from parzax._utils import limits
from parzax.tables import _levels, _notes
from parzax.tables._corpus import Corpus
from parzax.tables._exclusion import Exclusion
from parzax.tables._features import (
    FeatureColumn,
    encode_column,
    extend_encoded_column,
    read_column,
    recognize_column,
)
from parzax.tables._frames import as_table, convert_column
from parzax.tables._schema import Feature, Names, Schema, find_columns
from parzax.tables._table import TEXT, Cells, Table, join_names, map_columns

type Encoders = Mapping[Any, Encoder]  # by a column's name or index

_HEAD_ROWS = 100
_MIN_EMPTY_ROWS = 10  # in fewer rows, a column may be empty by chance
_EMPTY_COLUMN_P_VALUE = 1e-3


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Features as numbers, with what they mean. NumPy reads it as its `values`.

    Attributes:
        values: `(N, d)`: each feature's numbers side by side, with NaN for missing values and
            unseen levels.
        schema: The features.
        notes: What a user should know of how they were read.
        subjects: For each column that was left out as an identifier and repeats, each row's code.
        origin: Each row's index in the table that was read, once some rows have been chosen.
        possible_identifiers: Features that may be a counter or a subject number rather than a
            measurement. The data cannot settle this; `keep` or `drop` does.
        corpora: For each text feature, the distinct texts that its values index.
    """

    values: np.ndarray
    schema: Schema
    notes: Sequence[str] = ()
    subjects: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    origin: np.ndarray | None = None
    possible_identifiers: tuple[str, ...] = ()
    corpora: Mapping[str, Corpus] = dataclasses.field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `values`."""
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        """Return a selection of rows as a dataset; any other index gives plain numbers."""
        values = self.values[index]
        if values.ndim != 2 or isinstance(index, tuple):
            return values
        origin = np.arange(len(self)) if self.origin is None else self.origin
        subjects = {name: codes[index] for name, codes in self.subjects.items()}
        return dataclasses.replace(self, values=values, subjects=subjects, origin=origin[index])

    def with_values(self, values: np.ndarray) -> "Dataset":
        """Return a dataset of other rows, whose values mean what these do."""
        return Dataset(values, self.schema, corpora=self.corpora)

    def split_by_feature(self) -> Iterator[tuple[Feature, np.ndarray]]:
        """Yield each feature with its values: `(N, width)` for a vector, or else `(N,)`."""
        start = 0
        for feature in self.schema.features:
            values = self.values[:, start : start + feature.width]
            yield feature, values if feature.kind == "vector" else values[:, 0]
            start += feature.width

    def to_table(self) -> Table:
        """Return the features as typed cells, for another schema to read. The rest is empty."""
        cells = dict.fromkeys(self.schema.columns, pa.nulls(len(self), TEXT))
        for feature, values in self.split_by_feature():
            if feature.kind == "text":
                texts = convert_column(self.corpora[feature.name].texts)
                cells[feature.name] = texts.take(values.astype(int))
            else:
                cells[feature.name] = _decode_values(feature, values)
        return Table(cells, named=self.schema.named)


def dataset(
    x: Any,
    *,
    categories: Names = (),
    keep: Names = (),
    drop: Mapping[str, str] | None = None,
    encoders: Encoders | None = None,
) -> Dataset:
    """Recognize each column of a table as numbers, a category, times, text or lists of numbers.

    Identifiers, constant columns, and paths of images without an encoder are left out.

    Args:
        x: What `read` gave; a pandas, Polars or Arrow table; an array; or a sparse matrix.
        categories: Columns of numbers that are codes.
        keep: Columns that are features, although they look like identifiers.
        drop: Columns that are not features, each with its `Exclusion`. Any other text stands for
            `Exclusion.REQUESTED`.
        encoders: For columns of text or of image paths: a model's hub name, its directory, or a
            function from a list of cells to an array `(n, d)`.

    >>> data = dataset([["red", 1.5], ["Green", None], ["red ", 2.0]])
    >>> data.values.tolist(), data.schema.features[0].levels
    ([[1.0, 1.5], [0.0, nan], [1.0, 2.0]], ['Green', 'red'])
    """
    if isinstance(x, Dataset):
        if encoders:
            raise ValueError("`encoders` needs a table, but `x` is a dataset that is already read")
        return x
    table = as_table(x)
    category_names = set(find_columns(table, categories))
    kept_names = set(find_columns(table, keep))
    if not isinstance(encoders, Mapping | None):
        raise ValueError(f"`encoders` must map columns to models, not be {encoders!r}")
    column_encoders = {table.find(name): encoder for name, encoder in (encoders or {}).items()}

    def recognize_or_exclude(name: str) -> FeatureColumn | Exclusion:
        if drop and name in drop:
            return Exclusion(drop[name]) if drop[name] in Exclusion else Exclusion.REQUESTED
        if name in column_encoders:
            return encode_column(table, name, column_encoders[name])
        column = recognize_column(table, name, name in category_names, name in kept_names)
        return column if isinstance(column, Exclusion) else _exclude_if_uninformative(column)

    # Models are loaded one at a time, and use all cores themselves.
    results = map_columns(recognize_or_exclude, table.names, 0 if encoders else table.size)
    columns = [result for result in results if isinstance(result, FeatureColumn)]
    left_out = {
        name: result
        for name, result in zip(table.names, results, strict=True)
        if isinstance(result, Exclusion)
    }
    is_bare_array = not table.named and not drop and Exclusion.IMAGE_PATHS not in results
    if not columns and is_bare_array:  # all of it is meant as features
        return every_column(table, categories)
    if not columns:
        reasons = [f"{name!r}: {reason.description}" for name, reason in left_out.items()]
        raise ValueError(f"no column is left to use as a feature ({join_names(reasons)})")
    schema = Schema([column.feature for column in columns], table.names, left_out, table.named)
    notes = _notes.describe_columns(table, columns) + _notes.describe_exclusions(left_out)
    return Dataset(
        values=_stack_columns(table, columns),
        schema=schema,
        notes=table.notes + notes,
        subjects=_encode_subjects(table, schema),
        possible_identifiers=tuple(
            column.feature.name for column in columns if column.is_possible_identifier
        ),
        corpora=_collect_corpora(columns),
    )


def every_column(table: Table, categories: Names = ()) -> Dataset:
    """Return `dataset(table)` with no column left out, and with text as a category."""
    category_names = find_columns(table, categories)
    results = [
        recognize_column(table, name, name in category_names, keep=True, allow_text=False)
        for name in table.names
    ]
    columns = [result for result in results if isinstance(result, FeatureColumn)]
    schema = Schema([column.feature for column in columns], table.names, {}, table.named)
    return Dataset(_stack_columns(table, columns), schema, table.notes)


def matrix(table: Any, features: Sequence[Feature], *, allow_empty: bool = False) -> Dataset:
    """Read known features from another table. Columns are matched by name; nothing is inferred.

    The notes count the cells whose level is not among the feature's.

    Args:
        table: Anything that `dataset` takes.
        features: How each column was read in training.
        allow_empty: Whether to accept a column without any value that had values in training.

    >>> colour = Feature("x0", "category", levels=["green", "red"])
    >>> data = matrix([["Red"], ["blue"]], [colour])
    >>> data.values.tolist(), data.notes
    ([[1.0], [nan]], ["1 unseen value(s) in 'x0' count as unknown: 'blue'."])
    """
    return _read_features(as_table(table), features, read_column, allow_empty)


def extend_dataset(data: Dataset, table: Table, rows: np.ndarray) -> Dataset:
    """Return a dataset of all rows of `table`, with the schema and the notes of `data`.

    An encoder gets only the cells that `data` lacks. A new row is meant to have no weight, so it
    takes the subject of the row before it.

    Args:
        data: What `dataset` gave for `table.take(rows)`.
        table: All rows.
        rows: Indices into `table`, in ascending order.
    """

    def read_or_extend(table: Table, name: str, feature: Feature) -> FeatureColumn:
        if feature.encoder is None:
            return read_column(table, name, feature)
        values = data.values[:, data.schema.places([feature.name])]
        return extend_encoded_column(table, FeatureColumn(feature, values), rows)

    all_rows = _read_features(table, data.schema.features, read_or_extend, allow_empty=False)
    preceding_rows = rows.searchsorted(np.arange(table.size), "right") - 1
    repeated = data[np.maximum(preceding_rows, 0)]
    return dataclasses.replace(repeated, values=all_rows.values, corpora=all_rows.corpora)


def _read_features(
    table: Table,
    features: Sequence[Feature],
    read: Callable[[Table, str, Feature], FeatureColumn],
    allow_empty: bool,
) -> Dataset:
    names = [table.find(feature.name) for feature in features]
    schema = Schema(list(features), table.names, {}, table.named)
    if _has_other_decimal_mark(table, names, features):
        features = [feature._replace(decimal=None) for feature in features]

    def read_feature(index: int) -> FeatureColumn:
        return read(table, names[index], features[index])

    is_plain = all(feature.kind == "number" and not feature.duration for feature in features)
    if is_plain and table.array is not None and not np.isinf(table.array).any():
        columns = [
            FeatureColumn(f, table.cells[name]) for f, name in zip(features, names, strict=True)
        ]
    else:
        columns = map_columns(read_feature, range(len(names)), table.size)
    notes = []
    for name, column in zip(names, columns, strict=True):
        if not allow_empty:
            _check_not_empty(table, name, column)
        notes += _describe_unseen_levels(table, name, column)
    values = _stack_columns(table, columns)
    return Dataset(values, schema, notes, corpora=_collect_corpora(columns))


def _collect_corpora(columns: Sequence[FeatureColumn]) -> dict[str, Corpus]:
    return {column.feature.name: column.corpus for column in columns if column.corpus is not None}


def _exclude_if_uninformative(column: FeatureColumn) -> FeatureColumn | Exclusion:
    values = column.values
    if (values[:_HEAD_ROWS] > values[0]).any():  # this spares most columns a full pass
        return column
    if np.isnan(values).all() or column.feature.levels == [""]:
        return Exclusion.EMPTY
    return Exclusion.CONSTANT if (values == values[0]).all() else column


def _encode_subjects(table: Table, schema: Schema) -> dict[str, np.ndarray]:
    """Return each row's code in the excluded identifiers that repeat. An empty cell has its own."""
    subjects = {}
    for name in schema.unfit:
        if schema.left_out[name] in (Exclusion.INDEX, Exclusion.ROW_NUMBER):
            continue
        codes = table.strings(name).dictionary_encode().indices.fill_null(-1).to_numpy()
        codes = np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)
        if codes.max() + 1 < len(codes):
            subjects[name] = codes
    return subjects


def _stack_columns(table: Table, columns: list[FeatureColumn]) -> np.ndarray:
    is_plain = all(column.feature.kind == "number" for column in columns)
    names = [column.feature.name for column in columns]
    if is_plain and table.array is not None and names == table.names:
        return table.array
    ends = np.cumsum([column.feature.width for column in columns])
    limits.check_table(table.size, ends[-1])
    dtype = np.result_type(*{column.values.dtype for column in columns})
    transposed = np.empty((ends[-1], table.size), dtype)
    blocks = np.split(transposed, ends[:-1])

    def copy_column(index: int) -> None:
        blocks[index][:] = columns[index].values.T

    map_columns(copy_column, range(len(columns)), table.size)
    return transposed.T


def _decode_values(feature: Feature, values: np.ndarray) -> Cells:
    if feature.kind == "vector":
        return pa.FixedSizeListArray.from_arrays(values.ravel(), feature.width)
    if feature.kind == "number" and not feature.duration:
        return values
    integers = pa.array(values, from_pandas=True).cast(pa.int64(), safe=False)
    if feature.levels is not None:
        return pa.array(feature.levels, TEXT).take(integers)
    if feature.duration:
        return integers.cast(pa.duration("us"))
    return integers.cast(pa.timestamp("us", "UTC" if feature.zoned else None))


def _has_other_decimal_mark(table: Table, names: list[str], features: Sequence[Feature]) -> bool:
    """Return whether some cells rule out the stored mark, so the file was saved in another way."""
    return any(
        feature.decimal and table.marks(name).required not in (None, feature.decimal)
        for feature, name in zip(features, names, strict=True)
    )


def _check_not_empty(table: Table, name: str, column: FeatureColumn) -> None:
    """Refuse a column without values, unless its training rows make that plausible."""
    p_value = column.feature.missing_fraction**table.size
    if table.size < _MIN_EMPTY_ROWS or p_value >= _EMPTY_COLUMN_P_VALUE:
        return
    if column.feature.is_numeric:
        is_empty = np.isnan(column.values[0]).all() and np.isnan(column.values).all()
    else:
        is_empty = table.strings(name).null_count == table.size
    if is_empty:
        raise ValueError(
            f"column {name!r} is empty in all {table.size:,} rows, but the model needs its values. "
            "If it holds formulas, recalculate and save the workbook"
        )


def _describe_unseen_levels(table: Table, name: str, column: FeatureColumn) -> list[str]:
    if column.feature.levels is None or not np.isnan(column.values).any():
        return []
    unknown_cells = table.text(name)[np.isnan(column.values)]
    unseen = [cell for cell in unknown_cells if cell not in _levels.MISSING_LEVELS]
    if not unseen:
        return []
    examples = join_names([repr(level) for level in dict.fromkeys(unseen)], 3)
    return [f"{len(unseen):,} unseen value(s) in {name!r} count as unknown: {examples}."]
