"""Misclassification costs, in the order of the classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from parzax.tables._labels import match_classes


def align_costs(costs: Any, classes: np.ndarray) -> np.ndarray | None:
    """Return `costs` as a matrix whose `[i, j]` is the cost of taking class `i` for class `j`.

    Args:
        costs: None; a `(J, J)` array in the order of `classes`; a data frame whose index holds
            the true classes and whose columns hold the predicted ones; or a mapping
            `{(true, predicted): cost}` or `{true: {predicted: cost}}`, in which other errors cost
            1. In a frame that labels only one axis, the other has the same order.
        classes: The `J` classes.

    >>> align_costs({("yes", "no"): 5}, np.array(["no", "yes"])).tolist()
    [[0.0, 1.0], [5.0, 0.0]]
    """
    if costs is None:
        return None
    if isinstance(costs, Mapping):
        return _convert_mapping(costs, classes)
    try:
        values = np.asarray(costs, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`costs` must hold only numbers: {error}") from None
    expected_shape = (len(classes), len(classes))
    if values.shape != expected_shape:
        raise ValueError(f"`costs` has shape {values.shape}; expected {expected_shape}")
    if not hasattr(costs, "columns"):
        return values
    axes = [list(getattr(costs, "index", ())), list(costs.columns)]
    labelled_axes = [axis for axis in axes if axis and axis != list(range(len(classes)))]
    if not labelled_axes:
        return values
    if all(axes) and (match_classes(range(len(classes)), classes) < len(classes)).all():
        labelled_axes = axes  # the default labels 0, 1, ... are the classes themselves
    true_indices = _find_classes(labelled_axes[0], classes)
    predicted_indices = _find_classes(labelled_axes[-1], classes)
    if min(len(set(true_indices)), len(set(predicted_indices))) < len(classes):
        raise ValueError(f"`costs` must name each of {classes.tolist()} once on each axis")
    return values[np.ix_(np.argsort(true_indices), np.argsort(predicted_indices))]


def _convert_mapping(costs: Mapping, classes: np.ndarray) -> np.ndarray:
    matrix = 1 - np.eye(len(classes))
    for key, value in costs.items():
        if isinstance(value, Mapping):
            entries = [((key, predicted), cost) for predicted, cost in value.items()]
        elif isinstance(key, tuple) and len(key) == 2:
            entries = [(key, value)]
        else:
            raise ValueError(f"`costs` has the key {key!r}; expected a pair (true, predicted)")
        for pair, cost in entries:
            true_index, predicted_index = _find_classes(pair, classes)
            matrix[true_index, predicted_index] = cost
    return matrix


def _find_classes(labels: Sequence[Any], classes: np.ndarray) -> list[int]:
    indices = match_classes(np.array(labels, object), classes).tolist()
    for label, index in zip(labels, indices, strict=True):
        if not 0 <= index < len(classes):
            raise ValueError(f"`costs` names {label!r}, which is not among {classes.tolist()[:12]}")
    return indices
