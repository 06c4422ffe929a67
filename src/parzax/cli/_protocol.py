"""`--test` and `--time`: the evaluation protocol of `parzax risk`."""

__lazy_modules__ = ["numpy", "parzax._model_selection"]

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

import parzax
from parzax._model_selection import make_forward_splits

if TYPE_CHECKING:
    from parzax.tables import Labelled, Table

type Splits = list[tuple[np.ndarray, np.ndarray]]  # each split's training and test rows


def append_test_rows(train: "Table", test: "Table", predictions: str | None) -> "Table":
    """Return one table, whose columns are read alike in both parts. They are matched by name.

    It has the columns of `train`, and that of the `predictions`, which only `test` needs.
    """
    names = {name.casefold(): name for name in train.names}
    cells = {
        name if name in train.cells else names.get(name.casefold(), name): column
        for name, column in test.cells.items()
    }
    test = dataclasses.replace(test, cells=cells)
    columns = train.names
    if predictions is not None and test.find(predictions) not in columns:
        columns.append(test.find(predictions))
    # Both parts return to their text, in which codes such as `07` and `7` differ.
    upper = train.retain_columns(columns, columns)
    return upper.extended(test.retain_columns(columns, columns))


def split_at_test_rows(data: "Labelled", train: "Table", test: "Table") -> Splits:
    """Return the split of the joined table's labelled rows. `test` needs every column in use."""
    reasons = parzax.tables.Exclusion
    for name in train.names:
        if data.left_out.get(name) in (None, reasons.GROUPS, reasons.WEIGHTS, reasons.COUNTS):
            test.find(name)
    is_test = data.rows >= train.size
    if not is_test.any():
        raise ValueError(f"no row has a label in {data.label!r}")
    return [(np.flatnonzero(~is_test), np.flatnonzero(is_test))]


def split_by_time(table: "Table", data: "Labelled", column: str) -> tuple["Labelled", Splits]:
    """Return the rows in the order of their times, and forward-chained splits of them."""
    name = table.find(column)
    dataset = parzax.tables.every_column(table.select_columns([name]).take(data.rows))
    if [feature.kind for feature in dataset.schema.features] not in (["number"], ["time"]):
        raise ValueError(f"--time needs dates or numbers, but column {name!r} holds neither")
    times = dataset.values[:, 0]
    if (is_missing := np.isnan(times)).any():
        cell = table.describe_cell(name, data.rows[is_missing.argmax()])
        raise ValueError(f"{cell}: --time needs a time in every row")
    # Serial correlation is sought between adjacent rows.
    order = np.argsort(times, kind="stable")
    splits = make_forward_splits(times[order])
    if not splits:
        raise ValueError(f"--time needs two or more times, but column {name!r} has one")
    ordered = data._replace(
        x=data.x[order],
        labels=data.labels[order],
        rows=data.rows[order],
        roles={role: values[order] for role, values in data.roles.items()},
    )
    return ordered, splits
