"""Sentences that tell a user how a table was read. Models store them, so they quote no cell."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from parzax.tables._exclusion import Exclusion
from parzax.tables._features import FeatureColumn, count_missing
from parzax.tables._table import Table, join_names

_MAX_EXCLUSION_NOTES = 20
_MIN_TREND_ROWS = 10
_COUNT_NAME = re.compile(r"(?i)n|counts?|freq(uency)?")
_DAY_ORDERS = {None: "", True: " (day first)", False: " (month first)"}


def describe_columns(table: Table, columns: Sequence[FeatureColumn]) -> list[str]:
    """Return notes on the kinds of the features, and on what may need the user's attention."""
    entries = defaultdict(list)
    remarks = []
    for column in columns:
        feature = column.feature
        name = repr(feature.name)
        missing_count = count_missing(column)
        if feature.levels is not None:
            entries["Categories"].append(f"{name} ({len(feature.levels) - bool(missing_count):,})")
        elif feature.encoder is not None:
            entries["Embedded by a pretrained encoder"].append(name)
        elif feature.kind == "text":
            entries["Text, read as word and character n-grams"].append(name)
        elif feature.kind == "time":
            entries["Times"].append(name + _DAY_ORDERS[feature.day_first])
        elif feature.kind == "vector":
            entries["Lists of numbers"].append(f"{name} ({feature.width:,})")
        elif feature.duration:
            entries["Durations"].append(name)
        else:
            remarks += _describe_numbers(table, column)
        if missing_count:
            entries["Missing values"].append(f"{name} ({missing_count:,})")
        if column.is_possible_identifier:
            entries["Used, but possibly identifiers"].append(name)
    summaries = [f"{title}: {join_names(names)}." for title, names in sorted(entries.items())]
    return summaries + remarks


def describe_exclusions(left_out: Mapping[str, Exclusion]) -> list[str]:
    """Return a note for each excluded column, up to a limit."""
    notes = [f"Left out {name!r}: {reason.description}." for name, reason in left_out.items()]
    if len(notes) > _MAX_EXCLUSION_NOTES:
        remainder = len(notes) - _MAX_EXCLUSION_NOTES
        notes[_MAX_EXCLUSION_NOTES:] = [f"Left out {remainder:,} more columns."]
    return notes


def _describe_numbers(table: Table, column: FeatureColumn) -> list[str]:
    name = column.feature.name
    notes = []
    required, ambiguous_cell = table.marks(name)
    if (
        ambiguous_cell
        and not required
        and not table.decimal
        and str(column.feature.decimal) not in ambiguous_cell
    ):
        notes.append(f"Read the mark in {name!r} as a thousands separator; see `decimal`.")
    if not column.is_possible_identifier and _is_increasing(column.values):
        notes.append(f"{name!r} rises with every row; drop it if it is only a time or a counter.")
    if _COUNT_NAME.fullmatch(name):
        notes.append(f"If {name!r} says how many a row stands for, give it as `counts`.")
    return notes


def _is_increasing(values: np.ndarray) -> bool:
    parts = (values[:_MIN_TREND_ROWS], values)  # the head spares most columns a full pass
    return len(values) >= _MIN_TREND_ROWS and all((np.diff(part) > 0).all() for part in parts)
