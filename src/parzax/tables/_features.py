"""One rule for each kind of column: how it is recognized, and how it is read afterwards."""

import dataclasses
import os
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parzax._encoders import Encoder
from parzax.tables import _identifiers, _levels, _times, _unstructured
from parzax.tables._corpus import Corpus
from parzax.tables._exclusion import Exclusion
from parzax.tables._schema import Feature
from parzax.tables._table import Table
from parzax.tables._unstructured import TextContent

_HEAD_ROWS = 200  # filled cells that show whether text holds times or lists
_MAY_BE_TIME = r"(\d|\pL{3})[-/: 年].*\d|\..*\."
_MAY_BE_DURATION = r"\d:\d|\d days?|^-?P.*\d[DHMS]"
_TIME_OF_DAY = r"^([01]?\d|2[0-4]):"
_MAX_ROWS_PER_TEXT = 10  # phrases that repeat more often are the levels of a category
# `[0, 5)` and `(0, 5]` are levels, so only square brackets count.
_LIST = r"^\[\s*([-+.\deEna]+[,\s]\s*)+[-+.\deEna]*\s*\]$"


class FeatureColumn(NamedTuple):
    """A feature with its values."""

    feature: Feature
    values: np.ndarray  # (N,) or (N, width), with NaN for what is missing or unknown
    is_possible_identifier: bool = False
    corpus: Corpus | None = None  # of a text


def recognize_column(
    table: Table, name: str, is_category: bool, keep: bool, allow_text: bool = True
) -> FeatureColumn | Exclusion:
    """Return a column as a feature, or the reason to exclude it.

    Args:
        table: The training rows.
        name: The column's name.
        is_category: Whether its cells are codes, even if they are numbers.
        keep: Whether it is a feature, even if it looks like an identifier.
        allow_text: Whether it may be free text, rather than a category.
    """
    keep = keep or is_category
    if not keep and name in table.index:
        return Exclusion.INDEX
    is_category = is_category or pa.types.is_dictionary(table.get_type(name))
    content = TextContent() if is_category else _unstructured.infer_text_content(table, name)
    numeric = None if is_category else _recognize_numeric(table, name, content)
    if numeric is None:
        column = _recognize_strings(table, name, content, keep, allow_text and not is_category)
    else:
        column = numeric if keep else _exclude_if_identifier(numeric)
    return column if isinstance(column, Exclusion) else _record_missing_fraction(column)


def encode_column(table: Table, name: str, encoder: Encoder) -> FeatureColumn:
    """Return a column of texts or image paths with its embeddings. A model may be downloaded."""
    if isinstance(encoder, os.PathLike) or (isinstance(encoder, str) and os.path.isdir(encoder)):
        encoder = os.path.abspath(encoder)
    if not (isinstance(encoder, str) or callable(encoder)):
        raise ValueError(
            f"`encoders` must map {name!r} to a model's name, its directory or a function, not "
            f"{encoder!r}"
        )
    if not table.is_text(name):
        raise ValueError(f"`encoders` names column {name!r}, which holds neither text nor paths")
    if _unstructured.infer_text_content(table, name).is_image_paths:
        values = _unstructured.read_images(table, name, encoder, allow_download=True)
        feature = Feature(name, "vector", width=values.shape[1], encoder=encoder)
        return _record_missing_fraction(FeatureColumn(feature, values))
    corpus, values = _unstructured.read_text(table, name, encoder, allow_download=True)
    feature = Feature(name, "text", width=values.shape[1], encoder=encoder)
    return _record_missing_fraction(FeatureColumn(feature, values, corpus=corpus))


def read_column(table: Table, name: str, feature: Feature) -> FeatureColumn:
    """Return a column, read as `feature` says. No model is downloaded."""
    if feature.kind == "text":
        corpus, values = _unstructured.read_text(table, name, feature.encoder, False)
        return FeatureColumn(
            feature, _unstructured.check_embedding_width(feature, values), corpus=corpus
        )
    if feature.encoder is not None and table.is_text(name):
        values = _unstructured.read_images(table, name, feature.encoder, False, feature.width)
        return FeatureColumn(feature, _unstructured.check_embedding_width(feature, values))
    return FeatureColumn(feature, _read_values(table, name, feature))


def extend_encoded_column(table: Table, column: FeatureColumn, rows: np.ndarray) -> FeatureColumn:
    """Return a column with an encoder for all rows of `table`. Only new cells are encoded.

    Args:
        table: All rows.
        column: What `encode_column` gave for `table.take(rows)`.
        rows: Indices into `table`.
    """
    feature = column.feature
    cells = table.strings(feature.name).fill_null("")
    codes = cells.dictionary_encode().indices.to_numpy()
    values_by_code = np.empty((codes.max() + 1, feature.width), np.float32)
    values_by_code[codes[rows]] = column.values
    new_rows = np.flatnonzero(~np.isin(codes, codes[rows]))
    if len(new_rows):
        new_column = read_column(table.take(new_rows), feature.name, feature)
        values_by_code[codes[new_rows]] = new_column.values
    values = values_by_code[codes]
    if feature.kind != "text":
        return FeatureColumn(feature, values)
    corpus, corpus_indices = _unstructured.read_text(table, feature.name, None, False)
    values[:, 0] = corpus_indices  # each part had a corpus of its own
    return FeatureColumn(feature, values, corpus=corpus)


def _record_missing_fraction(column: FeatureColumn) -> FeatureColumn:
    missing_fraction = count_missing(column) / len(column.values)
    return column._replace(feature=column.feature._replace(missing_fraction=missing_fraction))


def _read_values(table: Table, name: str, feature: Feature) -> np.ndarray:
    if feature.levels is not None:
        spellings, codes = _levels.encode_spellings(table.strings(name))
        return _levels.match_levels(feature.levels, spellings, feature.salt)[codes]
    if feature.kind == "vector":
        return _read_vectors(table, name, feature.width)
    if feature.kind == "time":
        return _read_times(table, name, feature)
    if feature.duration:
        return _read_durations(table, name)
    if feature.legacy and table.is_text(name):
        cells = pc.replace_substring_regex(table.strings(name), " ?[%％] ?", "")
        table = dataclasses.replace(table, cells=table.cells | {name: cells})
    elif not feature.legacy and pa.types.is_temporal(table.get_type(name)):
        raise ValueError(
            f"column {name!r} holds {table.get_type(name)}, but the model was trained on plain "
            "numbers: convert it to their unit"
        )
    return table.numbers(name, None if table.decimal else feature.decimal)


def count_missing(column: FeatureColumn) -> int:
    """Return the number of rows without a value in a column of the training table."""
    levels = column.feature.levels
    if levels is not None:
        return int(np.count_nonzero(column.values == levels.index(""))) if "" in levels else 0
    first_values = column.values if column.values.ndim == 1 else column.values[:, 0]
    if column.corpus is not None:  # a missing text is the empty one, which sorts first
        has_empty_text = not column.corpus.texts[0].as_py()
        return has_empty_text * int(np.count_nonzero(first_values == 0))
    return int(np.count_nonzero(np.isnan(first_values)))


def _recognize_numeric(table: Table, name: str, content: TextContent) -> FeatureColumn | None:
    """Return a column of lists, durations, times or numbers; None if it holds levels."""
    if _holds_lists(table, name):
        vectors = _read_vectors(table, name, None)
        return FeatureColumn(Feature(name, "vector", width=vectors.shape[1]), vectors)
    if _holds_durations(table, name):
        return FeatureColumn(Feature(name, duration=True), _read_durations(table, name))
    if _holds_times(table, name):
        times, day_first = _parse_times(table, name, table.day_first, table.max_year)
        feature = Feature(
            name, "time", day_first=day_first, zoned=times.zoned, max_year=table.max_year
        )
        return FeatureColumn(feature, times.values)
    if content.is_unstructured:
        return None  # although its cells may begin with numbers
    decimal = table.mark(name)
    numbers = table.measurements(name, decimal)
    return None if numbers is None else FeatureColumn(Feature(name, decimal=decimal), numbers)


def _exclude_if_identifier(column: FeatureColumn) -> FeatureColumn | Exclusion:
    if column.feature.kind != "number" or column.feature.duration:
        return column
    status = _identifiers.classify_numbers(column.feature.name, column.values)
    return status.exclusion or column._replace(is_possible_identifier=status.is_possible)


def _recognize_strings(
    table: Table, name: str, content: TextContent, keep: bool, allow_text: bool
) -> FeatureColumn | Exclusion:
    cells = table.strings(name)
    spellings, codes = _levels.encode_spellings(cells)
    status = _identifiers.classify_text(name, spellings, codes)
    filled_count = len(cells) - cells.null_count
    min_text_count = max(_identifiers.MIN_DISTINCT, filled_count / _MAX_ROWS_PER_TEXT)
    if allow_text and len(spellings) >= min_text_count:
        if content.is_image_paths and not keep:
            return Exclusion.IMAGE_PATHS
        is_distinct = status.exclusion == Exclusion.DISTINCT_TEXT
        has_many_phrases = not status.exclusion and len(spellings) > _identifiers.MAX_FACTOR_LEVELS
        if (is_distinct and keep) or (content.is_prose and (is_distinct or has_many_phrases)):
            corpus, values = _unstructured.read_text(table, name, None, False)
            return FeatureColumn(Feature(name, "text"), values, corpus=corpus)
    if status.exclusion and not keep:
        return status.exclusion
    levels = _levels.find_levels(spellings, codes)
    values = _levels.match_levels(levels, spellings)[codes]
    return FeatureColumn(Feature(name, "category", levels), values, status.is_possible and not keep)


def _get_head(table: Table, name: str) -> pa.Array:
    cells = table.strings(name)
    if cells[:_HEAD_ROWS].null_count > _HEAD_ROWS / 2:
        cells = cells.drop_null()
    return cells[:_HEAD_ROWS]


def _has_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _get_temporal_cells(table: Table, name: str) -> pa.Array:
    is_typed = pa.types.is_temporal(table.get_type(name))
    return table.cells[name] if is_typed else table.strings(name)


def _holds_durations(table: Table, name: str) -> bool:
    """Return whether all cells are durations, and some cannot be a time of day."""
    if not table.is_text(name):
        return pa.types.is_duration(table.get_type(name))
    head = _get_head(table, name)
    if not _has_match(head, _MAY_BE_DURATION) or np.isinf(_times.parse_durations(head)).any():
        return False
    cells = table.strings(name).unique()
    durations = _times.parse_durations(cells)
    is_time_of_day = pc.match_substring_regex(cells.filter(np.isfinite(durations)), _TIME_OF_DAY)
    return not np.isinf(durations).any() and not pc.all(is_time_of_day).as_py()


def _read_durations(table: Table, name: str) -> np.ndarray:
    durations = _times.parse_durations(_get_temporal_cells(table, name))
    return table.checked(name, durations, "a duration, as the training rows were")


def _holds_times(table: Table, name: str) -> bool:
    if not table.is_text(name):
        return pa.types.is_temporal(table.get_type(name))
    head = _get_head(table, name)
    if not _has_match(head, _MAY_BE_TIME):  # this spares columns of numbers the long pattern
        return False
    candidates = (_times.parse_times(head, day_first).values for day_first in (True, False))
    return any(np.isfinite(values).sum() > np.isinf(values).sum() for values in candidates)


def _read_times(table: Table, name: str, feature: Feature) -> np.ndarray:
    day_first = feature.day_first if table.day_first is None else table.day_first
    times, _ = _parse_times(table, name, day_first, table.max_year or feature.max_year)
    if times.zoned != feature.zoned and not np.isnan(times.values).all():
        training_zone = "had one" if feature.zoned else "had none"
        raise ValueError(
            f"column {name!r} differs in its time zone: the training rows {training_zone}"
        )
    return times.values


def _parse_times(
    table: Table, name: str, day_first: bool | None, max_year: int | None
) -> tuple[_times.Times, bool | None]:
    """Return the times, and `day_first` if it mattered. If it is None, the cells must settle it."""
    cells = _get_temporal_cells(table, name)
    times = _times.parse_times(cells, day_first is not False, max_year)
    if times.has_day_order and day_first is None:
        month_first_times = _times.parse_times(cells, False, max_year)
        day_first = _infer_day_first(table, name, times.values, month_first_times.values)
        times = times if day_first else month_first_times
    order = f" with the {'day' if day_first else 'month'} first" if times.has_day_order else ""
    table.checked(name, times.values, f"a date or time{order}")
    if (row := times.ambiguous_century_row) is not None:
        raise ValueError(
            f"{table.describe_cell(name, row)}: the year in {cells[row].as_py()!r} could be in "
            "either century: give `max_year`, or write the years with four digits"
        )
    return times, day_first if times.has_day_order else None


def _infer_day_first(
    table: Table, name: str, day_first_values: np.ndarray, month_first_values: np.ndarray
) -> bool:
    day_first_failures = np.count_nonzero(np.isinf(day_first_values))
    month_first_failures = np.count_nonzero(np.isinf(month_first_values))
    differs = np.nan_to_num(day_first_values) != np.nan_to_num(month_first_values)
    if day_first_failures == month_first_failures == 0 and differs.any():
        row = int(differs.argmax())
        raise ValueError(
            f"{table.describe_cell(name, row)}: day and month could be swapped in "
            f"{table.strings(name)[row].as_py()!r}: give `day_first`, or convert the column to "
            "dates"
        )
    return bool(day_first_failures <= month_first_failures)


def _holds_lists(table: Table, name: str) -> bool:
    if not table.is_text(name):
        return pa.types.is_nested(table.get_type(name))
    return bool(pc.all(pc.match_substring_regex(_get_head(table, name), _LIST)).as_py())


def _read_vectors(table: Table, name: str, width: int | None) -> np.ndarray:
    """Return a column of lists, typed or written out, as `(N, width)`."""
    lists: pa.Array = table.cells[name]
    if not pa.types.is_nested(table.get_type(name)):
        lists = pc.split_pattern_regex(pc.utf8_trim(table.strings(name), "[] \n"), r"[,\s]+")
    try:
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        items = lists.flatten().cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        raise ValueError(
            f"column {name!r} holds neither plain values nor lists of numbers: drop it"
        ) from None
    is_filled = lengths > 0
    width = width or int(lengths[is_filled.argmax()]) or 1
    has_wrong_length = is_filled & (lengths != width)
    if has_wrong_length.any():
        row = int(has_wrong_length.argmax())
        cell = table.describe_cell(name, row)
        raise ValueError(f"{cell}: a list of {lengths[row]}, and not {width}")
    values = np.full((len(lists), width), np.nan)
    values[is_filled] = items.reshape(-1, width)
    has_infinity = np.isinf(values).any(axis=1)
    if has_infinity.any():
        cell = table.describe_cell(name, int(has_infinity.argmax()))
        raise ValueError(f"{cell}: the list holds infinity")
    return values
