"""The columns of a table that hold annotators' votes."""

__lazy_modules__ = ["numpy"]

import dataclasses
import fnmatch
import glob
import re
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import parzax

if TYPE_CHECKING:
    from parzax.annotations import VoteCounts
    from parzax.tables import Table

# In order of preference: beside `vote_1`, a column `annotator_1` holds a name, and not a label.
_VOTE_COLUMN_NAMES = (
    re.compile(r"(?i)(vote|count)s?([\W_].+|\d+)"),
    re.compile(r"(?i)(annotator|rater|worker|coder|judge)([\W_].+|\d+)"),
)
# Without --label, names must leave no doubt: `worker_age` and `vote_count` are ordinary columns.
_DEFAULT_VOTE_COLUMN_NAMES = (
    re.compile(r"(?i)votes[\W_]+\D.*|vote[\W_]*\d\d?"),
    re.compile(r"(?i)(annotator|rater)[\W_]*\d\d?"),
)
_COUNT_PREFIX = re.compile(r"(?i)^(vote|count)s?[\W_]+(?=.)")


def match_columns(table: "Table", patterns: Sequence[str]) -> list[str]:
    """Return the columns that names, comma-separated lists or glob patterns refer to."""
    names = []
    for pattern in patterns:
        parts = [glob.escape(pattern)] if pattern in table.names else pattern.split(",")
        for part in parts:
            names += fnmatch.filter(table.names, part) or [table.find(part)]
    return list(dict.fromkeys(names))


def find_named_vote_columns(
    names: Sequence[str], patterns: Sequence[re.Pattern] = _VOTE_COLUMN_NAMES
) -> list[str]:
    """Return two or more columns with names such as `votes_cat` or `rater_1`, or else none."""
    for pattern in patterns:
        if len(matches := list(filter(pattern.fullmatch, names))) > 1:
            return matches
    return []


def find_default_vote_columns(names: list[str]) -> list[str]:
    """Return the votes that the last column is one of. As features, they would leak the label."""
    matches = find_named_vote_columns(names, _DEFAULT_VOTE_COLUMN_NAMES)
    return matches if matches[-1:] == names[-1:] else []


def count_column_votes(
    table: "Table", names: list[str], layout: Any, exact_labels: bool
) -> "VoteCounts":
    """Return the votes in these columns, with one item for each row."""
    cells = _read_cells(table, names, exact_labels)
    return parzax.annotations.count_votes(cells, layout=layout, columns=names)


def read_label_votes(
    table: "Table", names: list[str], layout: Any, exact_labels: bool
) -> "VoteCounts":
    """Return the votes of a label of several columns, with classes ordered as labels are."""
    if layout is None:
        _check_not_multi_label(table, names)
    votes = count_column_votes(table, names, layout, exact_labels)
    spellings = [str(label) for label in votes.classes]
    unprefixed = [_COUNT_PREFIX.sub("", spelling) for spelling in spellings]
    if votes.layout == "counts" and len(set(unprefixed)) == len(spellings):
        spellings = unprefixed
    # Each class is repeated, as many classes of one row each are refused.
    classes = parzax.tables.encode_labels(2 * spellings, "--label", exact=True).classes.tolist()
    counts = votes.counts[:, [spellings.index(label) for label in classes]]
    return dataclasses.replace(votes, counts=counts, classes=classes)


def replace_votes_by_majority(
    table: "Table", names: list[str], votes: "VoteCounts"
) -> tuple["Table", str]:
    """Return the table with one label column in place of the votes, and that column's name."""
    majority = np.array(votes.classes, object)[votes.counts.argmax(1)]
    majority[~votes.counts.any(1)] = None
    (column,) = parzax.tables.as_table(majority[:, None]).cells.values()
    label = parzax.tables.join_names(names)
    cells = {name: cells for name, cells in table.cells.items() if name not in names}
    return dataclasses.replace(table, cells=cells | {label: column}, array=None), label


def _check_not_multi_label(table: "Table", names: list[str]) -> None:
    """Refuse columns of two values each, unless they are one-hot or named like votes."""
    if find_named_vote_columns(names) == names:
        return
    cells = np.column_stack([table.labels(name) for name in names])
    values = set(cells.ravel()) - {""}
    is_one_hot = any(((cells == value).sum(1) == 1).all() for value in values)
    if len(values) > 2 or is_one_hot:
        return
    raise ValueError(
        "--label names several yes-or-no columns. Multi-label targets are not supported, as each "
        f"label has its own Bayes risk. Run: for label in {shlex.join(names)}; do parzax risk "
        f'FILE --label "$label" --drop {shlex.quote(",".join(names))}; done. If the columns are '
        "annotators' votes, give --layout"
    )


def _read_cells(table: "Table", names: list[str], exact_labels: bool) -> "np.ndarray":
    """Return numbers if all columns are numeric, and otherwise labels with one spelling each."""
    columns = [table.column(name) for name in names]
    if all(column.dtype.kind == "f" for column in columns):
        return np.column_stack(columns)
    texts = [table.text(name) for name in names]
    stacked = parzax.tables.as_table(np.concatenate(texts)[:, None])
    return stacked.labels(stacked.names[0], exact_labels).reshape(len(names), -1).T
