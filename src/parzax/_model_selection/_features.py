"""The features of a labelled table."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from parzax import tables
from parzax.tables import Dataset, Encoders, Labels, Names


def read_features(
    x: Any,
    labels: Labels,
    categories: Names = (),
    keep: Names = (),
    drop: dict[str, tables.Exclusion] | None = None,
    encoders: Encoders | None = None,
    *,
    exclude_counters: bool = False,
) -> Dataset:
    """Infer the columns from the rows that have a label. An exclusion gives a warning.

    A classifier sets `exclude_counters`: see `tables.exclude_class_counters`.
    """
    table = x if isinstance(x, Dataset) else tables.as_table(x)
    labelled_rows = np.flatnonzero(labels.indices >= 0)
    row_count = len(table) if isinstance(table, Dataset) else table.size
    if row_count != len(labels.indices):
        raise ValueError(f"`x` has {row_count} rows, but `y` has {len(labels.indices)}")
    read_dataset = partial(
        tables.dataset, categories=categories, keep=keep, drop=drop, encoders=encoders
    )
    if isinstance(table, Dataset) or len(labelled_rows) == row_count:
        data = read_dataset(table)
    else:
        labelled_data = read_dataset(table.take(labelled_rows))
        data = tables.extend_dataset(labelled_data, table, labelled_rows)
    if exclude_counters:
        data = tables.exclude_class_counters(data, labels.indices)
    excluded_before = x.schema.left_out if isinstance(x, Dataset) else {}
    for name in data.schema.unfit:
        if name not in excluded_before:
            reason = data.schema.left_out[name].description
            warnings.warn(f"left out column {name!r}: {reason}", stacklevel=3)
    return data
