"""Labels of any type, as indices of classes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from parzax._utils import limits
from parzax.tables import _levels, _numbers
from parzax.tables._frames import fill_masked, is_missing
from parzax.tables._table import TEXT, join_names

_MANY_CLASSES = 20  # more classes than this must have enough rows, or the label is a measurement
_MIN_ROWS_PER_CLASS = 2
_MIN_ROWS_PER_FRACTIONAL_CLASS = 10


class Labels(NamedTuple):
    """The classes in order, and each row's index among them: -1 for a row without a label."""

    classes: np.ndarray
    indices: np.ndarray
    notes: list[str]


def encode_labels(
    y: Any, name: str = "`y`", *, exact: bool = False, classes: np.ndarray | None = None
) -> Labels:
    """Number the labels. Classes are sorted, by value if all are numbers written as text.

    Args:
        y: Labels of any type.
        name: What messages call them.
        exact: Whether spellings that differ only in case, spaces or Unicode form stay apart.
        classes: All the classes in order, if they are known.

    >>> encode_labels(["10", "yes", "2", "Yes", "yes", None]).indices.tolist()
    [0, 2, 1, 2, 2, -1]
    """
    if isinstance(y, Labels):
        return y
    distinct, codes = factorise(y, name)
    spellings = distinct.tolist()
    meanings = spellings
    notes = []
    is_text = all(isinstance(label, str) for label in spellings)
    if is_text and not exact and len(spellings) <= 2 * limits.CLASSES:
        meanings = _unify_labels(spellings, codes, classes)
        notes = describe_spellings(dict(zip(spellings, meanings, strict=True)))
    missing_count = int(np.count_nonzero(codes < 0))
    if missing_count:
        notes.append(f"Left out {missing_count:,} row(s) with no label.")
    if classes is None:
        classes = distinct[[a == b for a, b in zip(spellings, meanings, strict=True)]]
        _check_classes(classes, len(codes) - missing_count, name)
        if is_text and all(_levels.get_natural_sort_key(text)[0] < np.inf for text in classes):
            classes = np.array(sorted(classes, key=_levels.get_natural_sort_key), classes.dtype)
    class_indices = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in meanings if label not in class_indices]:
        raise ValueError(f"{name} has labels that are not among the classes: {unknown[:10]}")
    indices = np.array([*map(class_indices.get, meanings), -1])
    return Labels(classes, indices[codes], notes)


def match_classes(y: Any, classes: np.ndarray, *, exact: bool = False) -> np.ndarray:
    """Return each label's index in `classes`: -1 if it is missing, and `len(classes)` if unknown.

    Args:
        y: Labels of any type, `(N,)`.
        classes: The known classes.
        exact: As in `encode_labels`.
    """
    distinct, codes = factorise(y, "`y`")
    class_indices = {label: index for index, label in enumerate(classes.tolist())}
    indices = np.array([class_indices.get(label, np.nan) for label in distinct.tolist()], float)
    if not exact:
        text_indices = _levels.match_levels(list(map(str, classes)), list(map(str, distinct)))
        indices = np.where(np.isnan(indices), text_indices, indices)
    return np.append(np.nan_to_num(indices, nan=len(classes)), -1).astype(int)[codes]


def factorise(values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values, and each row's index among them: -1 if it is missing."""
    values = fill_masked(values)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} has shape {values.shape}; expected (N,), not empty")
    if values.dtype.kind in "OUT":  # hashing is far quicker than sorting these
        first_codes: dict[Any, int] = {}
        codes = np.array([first_codes.setdefault(v, len(first_codes)) for v in values.tolist()])
        distinct = values[np.unique(codes, return_index=True)[1]]
        present = [i for i, v in enumerate(first_codes) if not is_missing(v) and str(v).strip()]
        are_numbers = all(isinstance(distinct[i], int | float | np.number) for i in present)
        present.sort(key=lambda i: distinct[i] if are_numbers else str(distinct[i]))
    else:
        distinct, codes = np.unique(values, return_inverse=True)
        present = np.flatnonzero(distinct == distinct).tolist()
    ranks = np.full(len(distinct), -1)
    ranks[present] = np.arange(len(present))
    return distinct[present], ranks[codes]


def describe_spellings(meanings: Mapping[str, str]) -> list[str]:
    """Return notes on labels that were merged, or that look like missing values."""
    merged = [f"{text!r} as {to!r}" for text, to in meanings.items() if text and to and text != to]
    missing = [repr(text) for text, to in meanings.items() if text and not to]
    hint = "`exact_labels` takes labels as they are spelled"
    notes = []
    if merged:
        notes.append(f"Read the labels {join_names(merged, 4)}; {hint}.")
    if missing:
        notes.append(f"Read the labels {join_names(missing, 4)} as missing values; {hint}.")
    classes = sorted(set(meanings.values()))
    if len({text.casefold() for text in classes}) < len(classes):
        notes.append("Labels that differ only in case count as different classes.")
    return notes + [
        f"The label {text!r} counts as a class; empty its cells if it means missing."
        for text in classes
        if text and text.lower() in _numbers.MISSING_WORDS
    ]


def _unify_labels(spellings: list[str], codes: np.ndarray, classes: np.ndarray | None) -> list[str]:
    """Return the class that each spelling means. A known class keeps its own spelling."""
    class_names = set() if classes is None else set(map(str, classes))
    counts = dict(zip(spellings, np.bincount(codes + 1)[1:].tolist(), strict=True))
    counts |= dict.fromkeys(class_names, 10 * len(codes))
    unified = _levels.unify_spellings(counts)
    return [text if text in class_names else unified[text] for text in spellings]


def _check_classes(classes: np.ndarray, row_count: int, name: str) -> None:
    class_count = len(classes)
    if class_count < 2:
        problem = (
            f"only one class, {classes.tolist()[0]!r}" if class_count else "no label in any row"
        )
        raise ValueError(f"{name} has {problem}; two or more classes are needed")
    prefix = (
        f"{name} has {class_count:,} different values in {row_count:,} rows, like a measurement "
        "and not like classes"
    )
    if class_count > limits.CLASSES:
        raise ValueError(f"{prefix}; the limit is {limits.CLASSES:,} classes")
    if class_count > _MANY_CLASSES:
        is_fractional = _are_fractions(classes)
        min_rows = _MIN_ROWS_PER_FRACTIONAL_CLASS if is_fractional else _MIN_ROWS_PER_CLASS
        if row_count < min_rows * class_count:
            kind = "fractional classes" if is_fractional else "classes"
            raise ValueError(
                f"{prefix}; so many {kind} need {min_rows} rows each on average, or "
                f"{min_rows * class_count:,} rows"
            )
    if row_count * class_count > limits.VALUES:
        raise ValueError(
            f"rows times classes is {row_count * class_count:,}, and the limit is {limits.VALUES:,}"
        )


def _are_fractions(classes: np.ndarray) -> bool:
    cells = pa.array([str(label).replace(",", ".") for label in classes], TEXT)
    values = _numbers.parse_numbers(cells, ".")
    return bool(np.isfinite(values).all() and (values % 1 != 0).mean() > 0.5)
