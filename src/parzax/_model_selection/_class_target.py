"""The target of a classification: labels, votes or soft labels, but not multiple labels."""

import dataclasses
from typing import Any

import numpy as np

from parzax import annotations, tables
from parzax.tables import Labels

_PROBABILITY_SUM_TOLERANCE = 0.02  # allows for probabilities that were rounded to two decimals
_MIN_COUNT_VALUES = 4  # fewer are usually classes, whatever their frequencies
_MAX_TAIL_FREQUENCY = 0.2  # of the mean; codes of classes are about equally frequent
_MULTI_LABEL_ADVICE = (
    "Multi-label targets are not supported, as each label has its own Bayes risk. With one column "
    "of the array `y` for each label, write `[parzax.bayes_risk(x, column) for column in y.T]`"
)
_VOTES_ADVICE = (
    "If the columns are annotators' votes, pass `parzax.annotations.count_votes(y, layout=...)` "
    "as `y`, with the layout 'counts' or 'annotators'"
)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ClassTarget:
    """The `y` of `bayes_risk`.

    Attributes:
        labels: Each row's class: of several, the one with most votes.
        vote_fractions: Each row's distribution over the classes, `(n_rows, n_classes)`, unless
            every row has one label.
        votes: The counts behind those, if they are known.
    """

    labels: Labels
    vote_fractions: np.ndarray | None = None
    votes: annotations.VoteCounts | None = None


def read_class_target(y: Any, exact_labels: bool) -> ClassTarget:
    """Read labels, one-hot rows, soft labels or vote counts. Refuse a multi-label target."""
    if isinstance(y, annotations.VoteCounts):
        return _read_votes(y)
    if isinstance(y, Labels):
        return ClassTarget(labels=y)
    if _holds_collections(y):
        raise ValueError(
            "`y` holds a collection of labels in each row, which scikit-learn's "
            f"`MultiLabelBinarizer().fit_transform(y)` makes an array. {_MULTI_LABEL_ADVICE}"
        )
    cells = y.toarray() if hasattr(y, "toarray") else tables.fill_masked(y)
    if cells.ndim != 2 or cells.shape[1] < 2 or not len(cells):
        labels = tables.encode_labels(cells, exact=exact_labels)
        notes = [*labels.notes, *_describe_numeric_classes(labels)]
        return ClassTarget(labels=labels._replace(notes=notes))
    names = list(getattr(y, "column_names", getattr(y, "columns", range(cells.shape[1]))))
    return _read_matrix(cells, names)


def _describe_numeric_classes(labels: Labels) -> list[str]:
    """Return a note if the classes are numbers with a thin upper tail, as counts are."""
    try:
        values = labels.classes.astype(str).astype(float)
    except ValueError:
        return []
    frequencies = np.bincount(labels.indices[labels.indices >= 0])
    has_thin_tail = frequencies[values.argmax()] < _MAX_TAIL_FREQUENCY * frequencies.mean()
    if len(values) < _MIN_COUNT_VALUES or not has_thin_tail:
        return []
    return [
        f"The label's {len(values):,} numbers count as unordered classes. If it is a count or a "
        "measurement, use `estimate_regression_risk`, or --task regression."
    ]


def _holds_collections(y: Any) -> bool:
    """Return whether the rows are sets or lists, other than the equal-length rows of a matrix."""
    is_sequence = isinstance(y, list | tuple)
    rows = y if is_sequence else np.asarray(y)
    if not is_sequence and (rows.ndim != 1 or rows.dtype != object):
        return False
    collections = [row for row in rows if isinstance(row, list | set | frozenset | np.ndarray)]
    collections += [row for row in rows if is_sequence and isinstance(row, tuple)]
    if not collections:
        return False
    has_sets = any(isinstance(row, set | frozenset) for row in collections)
    is_rectangular = len(collections) == len(rows) and len(set(map(len, collections))) == 1
    return has_sets or not (is_sequence and is_rectangular)


def _read_matrix(cells: np.ndarray, names: list) -> ClassTarget:
    shape = f"`y` has shape {cells.shape}"
    table = tables.as_table(cells)
    try:
        values = np.column_stack([table.numbers(name) for name in table.names]).astype(float)
    except ValueError:
        message = f"{shape} and holds labels. {_MULTI_LABEL_ADVICE}. {_VOTES_ADVICE}"
        raise ValueError(message) from None
    filled = np.nan_to_num(values)
    totals = filled.sum(1)
    is_missing = np.isnan(values).all(1)
    is_distribution = abs(totals[~is_missing] - 1) <= _PROBABILITY_SUM_TOLERANCE
    if (filled >= 0).all() and is_distribution.all():
        return _read_class_weights(filled, names, "class probabilities")
    # Annotators agree at times, so counts include a 2. A row of zeros is a row without any label.
    if np.isin(filled, (-1, 0, 1)).all():
        raise ValueError(
            f"{shape} and holds indicators that are not one-hot. {_MULTI_LABEL_ADVICE}. "
            f"{_VOTES_ADVICE}"
        )
    if (filled < 0).any() or (filled % 1).any():
        raise ValueError(
            f"{shape}, but holds neither vote counts nor probabilities that sum to 1 in each row. "
            f"{_MULTI_LABEL_ADVICE}"
        )
    try:
        votes = annotations.count_votes(values, columns=names)
    except ValueError as error:
        raise ValueError(f"{shape}: {error}. {_VOTES_ADVICE}. {_MULTI_LABEL_ADVICE}") from None
    return _read_votes(votes)


def _read_votes(votes: annotations.VoteCounts) -> ClassTarget:
    target = _read_class_weights(votes.counts, votes.classes, "vote counts")
    has_repeated_votes = (votes.counts.sum(1) > 1).any()
    return dataclasses.replace(target, votes=votes if has_repeated_votes else None)


def _read_class_weights(class_weights: np.ndarray, classes: list, description: str) -> ClassTarget:
    """Return the target of non-negative `(n_rows, n_classes)` weights. A zero row has no label."""
    if np.count_nonzero(class_weights.any(0)) < 2:
        raise ValueError(f"the {description} in `y` must include two or more classes")
    totals = class_weights.sum(1, keepdims=True)
    is_labelled = totals[:, 0] > 0
    notes = []
    if missing_count := np.count_nonzero(~is_labelled):
        notes.append(f"Left out {missing_count:,} row(s) with no label.")
    indices = np.where(is_labelled, class_weights.argmax(1), -1)
    if np.count_nonzero(class_weights, axis=1).max() == 1:
        return ClassTarget(labels=Labels(np.array(classes), indices, notes))
    notes.append(
        f"Read the label as {description} of {len(classes):,} classes. Errors are those of "
        "predicting one label drawn from them."
    )
    return ClassTarget(
        labels=Labels(np.array(classes), indices, notes),
        vote_fractions=class_weights / np.where(totals > 0, totals, 1),
    )
