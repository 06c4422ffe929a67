"""A user's predictions, as probabilities in the order of `classes`."""

from typing import Any

import numpy as np

from parzax import tables

_MIN_Z_SCORE = 3  # of the difference between two class orders in their covariance with the labels


def read_predictions(
    predictions: Any, classes: np.ndarray, posterior: np.ndarray, labels: np.ndarray | None = None
) -> np.ndarray:
    """Return `(n_rows, n_classes)` probabilities. A row without a prediction is NaN.

    Args:
        predictions: Labels, probabilities, or with two classes the probabilities of either.
        classes: The labels.
        posterior: The stack's probabilities for these rows, `(n_rows, n_classes)`.
        labels: Each row's class index, or -1. With `posterior`, they resolve an ambiguous order of
            the classes.
    """
    names = [str(name) for name in classes]
    columns = list(getattr(predictions, "columns", ()))
    has_class_names = sorted(map(str, columns)) == sorted(names)
    if has_class_names:
        predictions = predictions[sorted(columns, key=lambda name: names.index(str(name)))]
    values = np.asarray(predictions)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape not in (posterior.shape, posterior.shape[:1]):
        expected = f"{posterior.shape[:1]} or {posterior.shape}"
        raise ValueError(f"`predictions` has shape {values.shape}; expected {expected}")
    if values.ndim == 1:
        try:
            indices = tables.encode_labels(values, "`predictions`", classes=classes)[1][:, None]
            return np.where(indices < 0, np.nan, indices == np.arange(len(classes)))
        except ValueError:
            values = _convert_objects(values)
            if values.dtype.kind != "f" or len(classes) > 2:
                raise
        values = np.column_stack([1 - values, values])
        orders = [np.array([0, 1]), np.array([1, 0])]
    else:
        values = _convert_objects(values)
        # scikit-learn sorts labels that are text by character, also if they spell numbers.
        orders = [np.arange(len(names)), np.argsort(np.argsort(classes, kind="stable"))]
    is_numeric = values.dtype.kind in "fiub"
    if not is_numeric or (values < 0).any() or (abs(values.sum(1) - 1) > 0.05).any():
        raise ValueError("`predictions` must be labels, or probabilities that sum to 1 in each row")
    if has_class_names:
        return values.astype(float)
    first, second = (values[:, order].astype(float) for order in orders)
    return first if _is_better_order(first - second, posterior, labels) else second


def _convert_objects(values: np.ndarray) -> np.ndarray:
    """Return objects as floats if they are numbers and missing values, as in a nullable frame."""
    if values.dtype != object or any(isinstance(cell, str) for cell in values.flat):
        return values
    return tables.read_targets(values.ravel(), "`predictions`").reshape(values.shape)


def _is_better_order(
    differences: np.ndarray, posterior: np.ndarray, labels: np.ndarray | None
) -> bool:
    """Return whether the first of two class orders suits the rows at least as well as the second.

    The order with significantly more covariance with the labels is better, however the predictions
    are calibrated. Without such evidence, the order that is closer to `posterior` is.

    Args:
        differences: The probabilities in the first order less those in the second.
        posterior: As for `read_predictions`, and so are `labels`.
    """
    is_predicted = ~np.isnan(differences).any(1)
    if labels is not None and (is_compared := is_predicted & (labels >= 0)).any():
        is_label = labels[is_compared, None] == np.arange(posterior.shape[1])
        centered = differences[is_compared] - np.median(differences[is_compared], axis=0)
        products = (centered * (is_label - is_label.mean(0))).sum(1)
        if abs(products.sum()) > _MIN_Z_SCORE * np.linalg.norm(products):
            return bool(products.sum() > 0)
    return bool(np.vdot(differences[is_predicted], posterior[is_predicted]) >= 0)
