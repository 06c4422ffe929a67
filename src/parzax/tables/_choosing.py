"""Splitting one table into features, labels, and the columns that say how rows count."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from parzax.tables._dataset import Dataset, Encoders, dataset
from parzax.tables._exclusion import Exclusion
from parzax.tables._labels import describe_spellings, encode_labels
from parzax.tables._schema import Feature, Names, find_columns
from parzax.tables._table import Table
from parzax.tables._targets import holds_numeric_target

_TWO_LETTER_CODE = re.compile(r"(?!NA|NO)[A-Z]{2}")


class Labelled(NamedTuple):
    """The rows of a table that have a label.

    Attributes:
        x: Their features.
        labels: Their labels, as text; or as floats, for a numeric target.
        label: The name of that column.
        rows: Their indices in the table.
        roles: Their `groups`, `weights` or `counts`, as `bayes_risk` takes them.
    """

    x: Dataset
    labels: np.ndarray
    label: str
    rows: np.ndarray
    roles: dict[str, np.ndarray]

    @property
    def is_regression(self) -> bool:
        """Whether the label is a numeric target."""
        return self.labels.dtype.kind == "f"

    @property
    def features(self) -> list[Feature]:
        """The columns that are used."""
        return self.x.schema.features

    @property
    def left_out(self) -> dict[str, Exclusion]:
        """The columns that are not features, each with the reason."""
        return self.x.schema.left_out

    @property
    def notes(self) -> list[str]:
        """How the features and the labels were read."""
        return list(self.x.notes)


def choose(
    table: Table,
    label: str | None = None,
    drop: Names = (),
    keep: Names = (),
    *,
    categories: Names = (),
    roles: Mapping[str, str] | None = None,
    exact_labels: bool = False,
    task: Literal["classification", "regression"] | None = "classification",
    encoders: Encoders | None = None,
) -> Labelled:
    """Split a table into labels and features.

    Args:
        table: What `read` gave.
        label: The column of the classes. By default the last that has no other use.
        drop: Columns that are not features.
        keep: Columns that are, although they look like identifiers.
        categories: Columns of numbers that are codes.
        roles: The columns that hold the `"groups"`, the `"weights"`, the `"counts"` or a
            model's `"predictions"`.
        exact_labels: Whether `Yes` and `yes` are two classes, and `NA` is one.
        task: Whether the label holds classes or a numeric target. With None, a label of many
            numeric values is a target, unless they number classes of similar size.
        encoders: As for `dataset`.

    >>> from parzax import tables
    >>> data = choose(tables.read("examples/fruit.csv"), drop=["shelf"])
    >>> data.label, data.x.shape
    ('kind', (2000, 3))
    """
    if len(table.names) < 2:
        raise ValueError(
            "it has one column, but features and a label are needed: give `delimiter`, which is "
            "' ' for columns that are aligned by spaces"
        )
    role_columns = {role: table.find(name) for role, name in (roles or {}).items()}
    unused: dict[str, str] = dict.fromkeys(find_columns(table, drop), Exclusion.REQUESTED)
    unused |= {name: role for role, name in role_columns.items()}
    if label is None:
        candidates = [name for name in table.names if name not in {*unused, *table.index}]
        label = (candidates or table.names)[-1]
    label = table.find(label)

    if task == "regression" or (task is None and holds_numeric_target(table, label)):
        labels, rows, label_notes = _read_numeric_target(table, label, is_inferred=task is None)
    else:
        labels, rows, label_notes = _read_classes(table, label, exact_labels)
    feature_table = table.select_columns(name for name in table.names if name != label)
    data = dataset(
        feature_table if len(rows) == table.size else feature_table.take(rows),
        categories=[name for name in find_columns(table, categories) if name != label],
        keep=[name for name in find_columns(table, keep) if name != label],
        drop=unused,
        encoders={table.find(name): encoder for name, encoder in (encoders or {}).items()},
    )
    notes = list(dict.fromkeys([*data.notes, *label_notes]))
    return Labelled(
        x=dataclasses.replace(data, notes=notes),
        labels=labels,
        label=label,
        rows=rows,
        roles={role: _read_role(table, role, name, rows) for role, name in role_columns.items()},
    )


def _read_numeric_target(
    table: Table, name: str, is_inferred: bool
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the targets, the rows that have one, and notes."""
    values = np.asarray(table.numbers(name), float)
    rows = np.flatnonzero(~np.isnan(values))
    if not len(rows):
        raise ValueError(f"column {name!r} has no target in any row")
    notes = []
    if is_inferred:
        notes.append(f"{name!r} has many numeric values, so it is a regression target; see `task`.")
    if len(rows) < len(values):
        notes.append(f"Left out {len(values) - len(rows):,} row(s) with no target.")
    return values[rows], rows, notes


def _read_classes(table: Table, name: str, exact: bool) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the labels, the rows that have one, and notes."""
    labels, notes = _read_labels(table, name, exact)
    encoded = encode_labels(labels, f"column {name!r}", exact=True)
    rows = np.flatnonzero(encoded.indices >= 0)
    return labels[rows].astype(str), rows, [*notes, *encoded.notes]


def _read_labels(table: Table, name: str, exact: bool) -> tuple[np.ndarray, list[str]]:
    spellings = table.labels(name, exact=True)
    labels = spellings if exact else table.labels(name)
    meanings = dict(zip(spellings.tolist(), labels.tolist(), strict=True))
    if meanings.get("NA") == "" and any(map(_TWO_LETTER_CODE.fullmatch, meanings)):
        raise ValueError(
            f"column {name!r}: among codes of two letters, 'NA' may be a class or a missing "
            "label: give `exact_labels` if it is a class, or empty its cells"
        )
    return labels, describe_spellings(meanings)


def _read_role(table: Table, role: str, name: str, rows: np.ndarray) -> np.ndarray:
    if role == "predictions":
        return table.labels(name)[rows]
    if role == "groups":
        return _read_groups(table, name, rows)
    values = table.numbers(name)[rows]
    is_invalid = ~(values >= 0)
    if is_invalid.any():
        cell = table.describe_cell(name, rows[is_invalid.argmax()])
        raise ValueError(f"{cell}: missing or negative")
    return values


def _read_groups(table: Table, name: str, rows: np.ndarray) -> np.ndarray:
    groups = table.labels(name)[rows]
    filled = groups[groups != ""]
    # Merged cells leave this pattern when they are exported, and each empty cell is its own group.
    if len(set(filled)) == len(filled) <= len(groups) / 2:
        raise ValueError(
            f"column {name!r} holds the `groups`, but {len(groups) - len(filled):,} of its cells "
            "are empty and no two are equal: if they were merged cells, fill them down"
        )
    return groups
