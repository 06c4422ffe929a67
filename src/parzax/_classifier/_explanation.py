"""A classifier in the user's terms: where its prototypes lie, and which columns it uses."""

from typing import Any

import numpy as np

from parzax._classifier._ensemble import Classifier, Member
from parzax._models import MIN_ROWS_PER_CENTRE, PrototypeModel
from parzax._preprocessing import Role
from parzax.tables import Dataset, Feature, Schema

_MAX_ROWS = 8192
_BOUNDARY_CANDIDATES = 1024
_MAX_GRADIENT_EVALUATIONS = 2**14
_DIFFERENCE_STEP = 0.02  # in standard units


def explain_classifier(
    model: Classifier, data: Dataset, labels: np.ndarray, sample_weight: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the attributes of `PrototypeClassifier` that need the training rows.

    Args:
        model: The trained classifier.
        data: Its training rows.
        labels: Their class indices, `(n_rows,)`. Rows whose label is -1 are ignored.
        sample_weight: Their relative weights, `(n_rows,)`. Rows of weight 0 are ignored.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero((labels >= 0) & (sample_weight > 0)))[:_MAX_ROWS]
    row_weights = sample_weight[rows] / sample_weight[rows].max()
    data = data.with_values(model.filled(data.values[rows]))
    positions = []
    classes = []
    importances = np.zeros(data.shape[1])
    for member in model.members:
        positions.append(_locate_prototypes(member.model, data, labels[rows], row_weights))
        classes.append(model.classes[member.model.prototype_classes])
        squares = _sum_squared_gradients(member, model.priors, data, rng)
        importances += member.weight * squares / max(squares.sum(), 1e-30)
    importances = importances if importances.any() else np.ones(len(importances))
    attributes = convert_to_user_columns(
        model.schema, np.vstack(positions), importances / importances.sum()
    )
    return attributes | {"prototype_labels_": np.concatenate(classes)}


def convert_to_user_columns(
    schema: Schema, positions: np.ndarray, importances: np.ndarray
) -> dict[str, np.ndarray]:
    """Convert prototypes and importances from a dataset's values to the columns as given."""
    is_numeric = all(feature.kind == "number" for feature in schema.features)
    shape = (len(positions), len(schema.columns))
    prototypes = np.full(shape, np.nan, float if is_numeric else object)
    column_importances = np.zeros(len(schema.columns))
    column_indices = {name: index for index, name in enumerate(schema.columns)}
    start = 0
    for feature in schema.features:
        span = slice(start, start + feature.width)
        column_importances[column_indices[feature.name]] = importances[span].sum()
        prototypes[:, column_indices[feature.name]] = _decode_values(feature, positions[:, span])
        start = span.stop
    return {"prototypes_": prototypes, "feature_importances_": column_importances}


def _decode_values(feature: Feature, values: np.ndarray) -> Any:
    if feature.kind == "text":  # a prototype has no text, and must not quote one
        return None
    if feature.levels is not None:
        return [feature.levels[int(code)] or None for code in values[:, 0]]
    if feature.kind == "time":
        return values[:, 0].astype("M8[us]").astype("M8[s]").astype(str).tolist()
    return np.fromiter(values, object) if feature.kind == "vector" else values[:, 0]


def _locate_prototypes(
    model: PrototypeModel, data: Dataset, labels: np.ndarray, sample_weight: np.ndarray
) -> np.ndarray:
    """Return each prototype as a row of the dataset.

    A category is the most frequent level among the rows that the prototype is responsible for. In
    an embedding a prototype has no position of its own, so the mean of those rows stands for it.
    """
    values = data.values
    is_member = model.prototype_classes[:, None] == labels
    responsibilities = model.compute_responsibilities(model.feature_map.transform(data))
    weights = responsibilities.astype(float) * is_member * sample_weight
    # A mean of too few rows would reveal them, so their class is added, or else all rows.
    for fallback_mask in (is_member, np.ones_like(is_member)):
        row_counts = weights.sum(1) / np.maximum(weights.max(1), 1e-300)
        is_revealing = (row_counts < MIN_ROWS_PER_CENTRE)[:, None]
        totals = np.maximum(weights.sum(1, keepdims=True), 1e-9)
        fallback_counts = np.maximum(fallback_mask.sum(1, keepdims=True), 1)
        weights = weights + is_revealing * totals * fallback_mask / fallback_counts
    observed_weights = np.maximum(weights @ np.isfinite(values), 1e-300)
    positions = weights @ np.nan_to_num(values) / observed_weights
    for column, feature in enumerate(data.schema.sources):
        if feature.levels is not None:
            is_observed = values[:, column] >= 0
            codes = values[is_observed, column].astype(int)
            positions[:, column] = [np.bincount(codes, w[is_observed], 1).argmax() for w in weights]
    centres = model.get_centres()
    if centres is not None:
        scaler = model.feature_map.scaler
        encoded = scaler.inverse_transform((centres * model.feature_map.mask)[:, : scaler.width])
        is_number = scaler.encoder.roles == Role.NUMBER
        positions[:, scaler.encoder.sources[is_number]] = encoded[:, is_number]
    return positions


def _sum_squared_gradients(
    member: Member, priors: np.ndarray, data: Dataset, rng: np.random.Generator
) -> np.ndarray:
    """Return each column's squared gradient of the probabilities near the decision boundary."""
    model, calibration, _ = member
    # Points lie between pairs of rows: a category that determines the class has no gradient there.
    ends = model.feature_map.transform(data[:_BOUNDARY_CANDIDATES])
    starts, stops = ends[rng.integers(len(ends), size=(2, _BOUNDARY_CANDIDATES))]
    z = starts + rng.random((len(starts), 1), np.float32) * (stops - starts)
    axes = np.flatnonzero(model.feature_map.mask)
    confidence = calibration.apply(model.score_inputs(z), priors).max(1)
    point_count = max(16, _MAX_GRADIENT_EVALUATIONS // len(axes))
    z = z[np.argsort(confidence)[:point_count]]
    probabilities = calibration.apply(model.score_inputs(z), priors)
    predicted = (np.arange(len(z)), probabilities.argmax(1))
    gradients = np.zeros(z.shape)
    for axis in axes:
        moved = z.copy()
        moved[:, axis] += _DIFFERENCE_STEP
        moved_probabilities = calibration.apply(model.score_inputs(moved), priors)
        gradients[:, axis] = moved_probabilities[predicted] - probabilities[predicted]
    return model.feature_map.sum_squares_by_source(gradients, data.shape[1])
