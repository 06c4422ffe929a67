"""Conversion of votes in three layouts to a matrix of counts."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from parzax._utils import limits

type Layout = Literal["counts", "annotators"]

_ANNOTATOR_NAME = re.compile(r"(?i)(annotator|rater|worker|coder|judge)[\W_]*\d+")
_VOTE_NAME = re.compile(r"(?i)vote[\W_]*\d+")  # one vote, or the count for a numbered class
_MIN_IDENTIFIER_ROWS = 20  # in fewer rows, a column's values can all differ by chance
_MAX_VOTES = 2**24  # for one item; float32 counts exactly up to here


@dataclass(frozen=True, kw_only=True, eq=False)
class VoteCounts:
    """The number of votes that each item received for each class.

    Attributes:
        counts: Non-negative integers, `(n_items, n_classes)`.
        classes: The label of each column.
        items: The identifier of each row: a value of `items`, or else the row's index.
        layout: How the input was read: `"counts"`, `"annotators"` or `"votes"`.
    """

    counts: np.ndarray
    classes: list
    items: np.ndarray
    layout: str


def count_votes(
    votes: Any, *, items: Any = None, layout: Layout | None = None, columns: Any = None
) -> VoteCounts:
    """Count the votes of each item for each class.

    Args:
        votes: An array or a data frame with one row for each item, and one column for each class
            or each annotator. With `items`, a sequence of labels with one entry for each vote.
            A label that is None, NaN or blank is no vote.
        items: The item of each vote, `(n_votes,)`.
        layout: Whether the columns hold `"counts"` or the labels of `"annotators"`. By default,
            text is labels and numbers are counts. Numbers that resemble labels are refused, unless
            the columns have names such as `rater_1`.
        columns: The names of the columns. The default is `votes.columns`.

    >>> count_votes([["cat", "cat", None], ["dog", "cat", "dog"]]).counts.tolist()
    [[2, 0], [1, 2]]
    >>> count_votes(["cat", "dog", "cat"], items=["a", "b", "a"]).counts.tolist()
    [[2, 0], [0, 1]]
    """
    if layout not in (None, "counts", "annotators"):
        raise ValueError(f"`layout` must be 'counts' or 'annotators', not {layout!r}")
    cells = _convert_cells(votes)
    if items is not None:
        return _count_single_votes(cells, _convert_cells(items))
    if cells.ndim != 2 or cells.size == 0:
        raise ValueError(
            f"the votes have shape {cells.shape}; expected one row for each item, all of equal "
            "length, or `items` to give the item of each vote"
        )
    columns = getattr(votes, "columns", range(cells.shape[1])) if columns is None else columns
    names = list(columns)
    if (layout or _infer_layout(cells, names)) == "counts":
        counts = _convert_counts(cells, names)
        return VoteCounts(
            counts=counts, classes=names, items=np.arange(len(cells)), layout="counts"
        )

    classes, class_indices = _encode_labels(cells)
    _check_annotators(class_indices, names)
    item_indices = np.broadcast_to(np.arange(len(cells))[:, None], cells.shape)
    counts = _tabulate_votes(item_indices, class_indices, len(classes))
    return VoteCounts(
        counts=counts, classes=classes, items=np.arange(len(cells)), layout="annotators"
    )


def _count_single_votes(labels: np.ndarray, items: np.ndarray) -> VoteCounts:
    if labels.ndim != 1 or labels.shape != items.shape or labels.size == 0:
        raise ValueError(
            f"the votes have shape {labels.shape} and `items` has shape {items.shape}; "
            "expected (n_votes,) for both"
        )
    identifiers, item_indices = _encode_labels(items)
    if (item_indices < 0).any():
        raise ValueError(f"`items` is missing at index {item_indices.argmin()}")
    classes, class_indices = _encode_labels(labels)
    counts = _tabulate_votes(item_indices, class_indices, len(classes))
    return VoteCounts(counts=counts, classes=classes, items=np.array(identifiers), layout="votes")


def _check_annotators(class_indices: np.ndarray, names: list) -> None:
    """Refuse a column whose labels the other columns mostly lack, such as an identifier."""
    label_sets = [np.unique(column[column >= 0]) for column in class_indices.T]
    column_counts = np.bincount(np.concatenate(label_sets))
    for name, column in zip(names, class_indices.T, strict=True):
        labels = column[column >= 0]
        if len(labels) >= _MIN_IDENTIFIER_ROWS and (column_counts[labels] == 1).mean() > 0.5:
            raise ValueError(
                f"most values of column {name!r} occur in no other column, so the columns are "
                "not all annotators' labels: drop those that hold no votes"
            )


def _convert_cells(values: Any) -> np.ndarray:
    """Return floats or integers if all cells are numbers or missing, and objects otherwise."""
    if np.ma.isMaskedArray(values):
        values = values.tolist()
    cells = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if cells.dtype.kind in "iuf":
        return cells
    objects = [np.nan if _is_missing(cell) else cell for cell in cells.ravel().tolist()]
    is_numeric = all(
        isinstance(cell, int | float | np.number) and not isinstance(cell, bool) for cell in objects
    )
    converted = np.array(objects) if is_numeric else np.fromiter(objects, object)
    return converted.reshape(cells.shape)


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return str(cell) in ("None", "nan", "<NA>", "NaT")


def _infer_layout(cells: np.ndarray, names: list) -> Layout:
    if cells.dtype == object:
        return "annotators"
    if all(_ANNOTATOR_NAME.fullmatch(str(name)) for name in names):
        return "annotators"
    totals = cells.sum(axis=1, dtype=float)
    if (totals == totals[0]).all():
        return "counts"
    if all(_VOTE_NAME.fullmatch(str(name)) for name in names):
        return "annotators"
    # Annotators agree, so their columns are often equal and correlated. Classes compete for votes.
    is_correlated = totals.var() > 1.2 * cells.var(axis=0).sum()
    is_often_equal = (cells == np.roll(cells, 1, axis=1)).mean() > 0.4
    if np.isnan(totals).any() or (is_correlated and is_often_equal):
        raise ValueError(
            "the numbers could be counts or annotators' labels: "
            "set `layout` to 'counts' or 'annotators'"
        )
    return "counts"


def _convert_counts(cells: np.ndarray, names: list) -> np.ndarray:
    """Return the cells as integers. A missing cell is a count of 0."""
    if cells.dtype == object:
        raise ValueError("`layout` is 'counts', but some cells are not numbers")
    values = np.where(np.isnan(cells), 0, cells)
    is_valid = (values >= 0) & (values <= _MAX_VOTES) & (values == np.floor(values))
    if not is_valid.all():
        row, column = np.argwhere(~is_valid)[0]
        raise ValueError(
            f"`counts` must be whole numbers from 0 to {_MAX_VOTES:,}, "
            f"but column {names[column]!r} holds {values[row, column]}"
        )
    counts = values.astype(np.int64)
    for name, column in zip(names, counts.T, strict=True):
        distinct = np.unique(column)
        is_numbering = len(distinct) > _MIN_IDENTIFIER_ROWS and (np.diff(distinct) == 1).all()
        if is_numbering and (np.diff(column) >= 0).all() and np.ptp(counts.sum(axis=1)):
            raise ValueError(f"column {name!r} numbers the items: drop it, or pass it as `items`")
    return counts


def _encode_labels(cells: np.ndarray) -> tuple[list, np.ndarray]:
    """Return the sorted distinct labels, and each cell's index among them or -1 if it is NaN."""
    is_present = cells == cells
    indices = np.full(cells.shape, -1)
    if cells.dtype != object:
        distinct, indices[is_present] = np.unique(cells[is_present], return_inverse=True)
        labels = [int(x) if x.is_integer() else x for x in distinct.tolist()]
        return labels, indices
    present = cells[is_present].tolist()
    labels = sorted(dict.fromkeys(present), key=str)
    positions = {label: position for position, label in enumerate(labels)}
    indices[is_present] = [positions[label] for label in present]
    return labels, indices


def _tabulate_votes(
    item_indices: np.ndarray, class_indices: np.ndarray, class_count: int
) -> np.ndarray:
    shape = (int(item_indices.max()) + 1, class_count)
    if class_count > limits.CLASSES or shape[0] * class_count > limits.VALUES:
        raise ValueError(
            f"the votes have {class_count:,} distinct labels for {shape[0]:,} items; the limits "
            f"are {limits.CLASSES:,} labels, and {limits.VALUES:,} for labels times items"
        )
    is_vote = class_indices >= 0
    flat_indices = item_indices[is_vote] * class_count + class_indices[is_vote]
    return np.bincount(flat_indices, minlength=shape[0] * class_count).reshape(shape)
