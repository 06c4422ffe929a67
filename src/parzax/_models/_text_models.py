"""Linear models of a sample's texts, and their scores as features for the other learners."""

from typing import TYPE_CHECKING

import numpy as np

from parzax._preprocessing import TextEncoder, fit_linear_weights, fit_vectorizer
from parzax._utils.subsampling import get_subsample_slice

if TYPE_CHECKING:
    from parzax._models._base import Sample

MAX_TEXT_ROWS = 100_000  # that a model of n-grams is fitted to
_CROSS_FIT_FOLDS = 4
_RELEVANCE_POWER = 0.5
_SCORE_SCALE = 2  # gives the scores of an informative text about unit variance


def fit_linear_model(
    sample: "Sample", subset: np.ndarray | slice, z: np.ndarray | None, relevance_power: float
) -> tuple[tuple[TextEncoder, ...], np.ndarray, np.ndarray]:
    """Fit one linear model to the n-grams of all text columns, and to dense features.

    Args:
        sample: The training rows.
        subset: The indices of the rows to use, among the sample's.
        z: Those rows' dense features, `(n_samples, n_features)`, if any.
        relevance_power: As for `fit_vectorizer`.

    Returns:
        An encoder for each text column, the weights of `z`, and the offsets. The model's outputs
        are the sum of all three parts.
    """
    texts = sample.views.texts
    labels = sample.labels[subset]
    data = sample.views.data[sample.rows[subset] if texts else slice(0)]
    vectorizers = [fit_vectorizer(data, source, labels, relevance_power) for source in texts]
    blocks = [vectorizer.transform(data) for vectorizer in vectorizers]
    blocks.append(np.empty((len(labels), 0), np.float32) if z is None else z)
    weights, offsets = fit_linear_weights(
        blocks,
        sample.margin_targets[subset],
        sample.weights[subset] * sample.size,
        use_hinge=sample.targets is None,
    )
    return tuple(map(TextEncoder, vectorizers, weights)), weights[-1], offsets


def fit_text_encodings(sample: "Sample") -> tuple[tuple[TextEncoder, ...], np.ndarray]:
    """Return an encoder for each text column, and the rows' cross-fitted scores side by side."""
    indices = np.arange(len(sample.rows))
    encoders = _fit_text_encoders(sample, indices)
    width = sum(encoder.table.shape[1] for encoder in encoders)
    encodings = np.zeros((len(indices), width), np.float32)
    fold_ids = np.unique(sample.groups, return_inverse=True)[1] % _CROSS_FIT_FOLDS
    for fold_id in np.unique(fold_ids) if fold_ids.any() else ():
        test_mask = fold_ids == fold_id
        test_data = sample.views.data[sample.rows[test_mask]]
        fold_encoders = _fit_text_encoders(sample, indices[~test_mask])
        encodings[test_mask] = np.hstack([e.transform(test_data) for e in fold_encoders])
    return encoders, encodings


def _fit_text_encoders(sample: "Sample", indices: np.ndarray) -> tuple[TextEncoder, ...]:
    subset = indices[get_subsample_slice(len(indices), MAX_TEXT_ROWS)]
    encoders, _, _ = fit_linear_model(sample, subset, None, _RELEVANCE_POWER)
    return tuple(encoder._replace(table=_SCORE_SCALE * encoder.table) for encoder in encoders)
