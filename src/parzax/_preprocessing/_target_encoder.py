"""Target encoding: a short vector for each level of a large category, from its class shares."""

from typing import NamedTuple

import numpy as np

from parzax.tables import Dataset

_MAX_COMPONENTS = 4
_CROSS_FIT_FOLDS = 10
_MIN_STD = 0.1  # encodings are scaled to unit variance, unless they hold next to nothing
_REPEAT_CHECK_ROWS = 2000
_MIN_EXCESS_VARIANCE = 0.2  # a smaller excess adds nothing, however significant it is
_MIN_ROWS_PER_VALUE = 4


class TargetEncoder(NamedTuple):
    source: int  # the dataset's column
    keys: np.ndarray  # its values, sorted
    table: np.ndarray  # (keys, components)

    def transform(self, data: Dataset) -> np.ndarray:
        """Encode the source column of a dataset. An unseen level gets zeros."""
        column = data.values[:, self.source]
        indices = np.minimum(np.searchsorted(self.keys, column), len(self.keys) - 1)
        keys = self.keys[indices]
        is_seen = (keys == column) | (np.isnan(keys) & np.isnan(column))
        return self.table[indices] * is_seen[:, None]


def is_nominal_code(column: np.ndarray, labels: np.ndarray, min_distinct_count: int) -> bool:
    """Return whether class frequencies jump between adjacent values of a numeric column."""
    head = column[:_REPEAT_CHECK_ROWS]
    if len(np.unique(head)) > 0.9 * len(head):
        return False
    keys, codes, sizes = np.unique(column, return_inverse=True, return_counts=True)
    if not min_distinct_count < len(keys) < len(column) / _MIN_ROWS_PER_VALUE:
        return False
    is_majority = labels == np.bincount(labels).argmax()
    frequencies = np.bincount(codes, is_majority) / sizes
    variances = (is_majority.var() + 1e-12) * (1 / sizes[1:] + 1 / sizes[:-1])
    # Each is χ² with one degree of freedom where frequencies are smooth. The cap discounts steps.
    chi_squared = np.minimum(np.diff(frequencies) ** 2 / variances, 9)
    return bool(chi_squared.mean() - 1 > max(_MIN_EXCESS_VARIANCE, 5 * np.sqrt(3 / len(keys))))


def fit_target_encoder(
    source: int,
    column: np.ndarray,
    labels: np.ndarray,
    sample_weight: np.ndarray,
    group_ids: np.ndarray,
    class_count: int,
) -> tuple[TargetEncoder, np.ndarray]:
    """Fit an encoder whose class frequencies are shrunk towards the priors by empirical Bayes.

    Returns:
        The encoder, and the training rows' cross-fitted encodings, none of which depends on a label
        from the row's own group.

    References:
        Micci-Barreca, A preprocessing scheme for high-cardinality categorical attributes, 2001.
    """
    keys, codes = np.unique(column, return_inverse=True)
    weights = sample_weight * sample_weight.sum() / (sample_weight**2).sum()
    cells = codes * class_count + labels
    shape = (len(keys), class_count)
    counts = np.bincount(cells, weights, np.prod(shape)).reshape(shape)
    priors = counts.sum(0) / weights.sum()
    prior_strength = _estimate_prior_strength(counts, priors)
    residuals = _compute_shrunk_residuals(counts, priors, prior_strength)

    covariance = residuals.T @ (residuals * counts.sum(1, keepdims=True)) / weights.sum()
    variances, directions = np.linalg.eigh(covariance)
    component_count = min(class_count - 1, _MAX_COMPONENTS)
    projection = directions[:, ::-1][:, :component_count] / np.sqrt(max(variances[-1], _MIN_STD**2))

    cross_fitted = np.empty((len(codes), component_count), np.float32)
    for fold_id in range(_CROSS_FIT_FOLDS):
        fold_mask = group_ids % _CROSS_FIT_FOLDS == fold_id
        fold_counts = np.bincount(cells[fold_mask], weights[fold_mask], counts.size).reshape(shape)
        fold_residuals = _compute_shrunk_residuals(counts - fold_counts, priors, prior_strength)
        cross_fitted[fold_mask] = (fold_residuals @ projection)[codes[fold_mask]]
    table = (residuals @ projection).astype(np.float32)
    return TargetEncoder(source, keys, table), cross_fitted


def _compute_shrunk_residuals(
    counts: np.ndarray, priors: np.ndarray, prior_strength: float
) -> np.ndarray:
    sizes = counts.sum(1, keepdims=True)
    return (counts - sizes * priors) / (sizes + prior_strength) / np.sqrt(priors + 1e-3)


def _estimate_prior_strength(counts: np.ndarray, priors: np.ndarray) -> float:
    """Return how many rows the priors are worth, from the excess of χ² over its expectation."""
    counts = counts[counts.sum(1) > 0][:, priors > 0]
    level_count, class_count = counts.shape
    expected = counts.sum(1, keepdims=True) * priors[priors > 0]
    chi_squared = ((counts - expected) ** 2 / expected).sum()
    excess = chi_squared / max(class_count - 1, 1) - (level_count - 1)
    intraclass_correlation = excess / max(counts.sum() - level_count, 1)
    return float(1 / np.clip(intraclass_correlation, 1e-3, 0.7) - 1)
