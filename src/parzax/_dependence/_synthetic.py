"""Detection of rows that SMOTE interpolated between two rows of a minority class."""

import numpy as np

from parzax._dependence._detection import Confidence, Detection
from parzax._dependence._neighbors import find_neighbors
from parzax._dependence._sample import RankedSample

_NEIGHBOR_COUNT = 64  # among which the endpoints of a row's segment are sought
_BATCH_SIZE = 256
_MAX_ROW_COUNT = 30_000  # the search is quadratic
_MIN_VARYING_COLUMNS = 3  # zeros, missing values and constant sums put rows on lines in fewer
_COSINE_TOLERANCE = 1e-9
_MIN_SYNTHETIC_FRACTION = 0.05
_MIN_DIRECTION_COUNT = 10  # derived columns put rows on a few parallel lines


def detect_synthetic_rows(sample: RankedSample) -> list[Detection]:
    """Detect rows that lie on segments of many directions, in all classes but the largest."""
    rows = sample.distinct_rows
    columns = sample.continuous_columns
    columns = columns[sample.value_counts[columns] > len(rows) / 2]
    is_searchable = 2 * _NEIGHBOR_COUNT < len(rows) <= _MAX_ROW_COUNT
    if not is_searchable or len(columns) < _MIN_VARYING_COLUMNS:
        return []
    points = _scale_linearly(sample.data.values[np.ix_(rows, columns)])
    batches = [_find_segments(points[:_BATCH_SIZE], points)]
    if batches[0].any(axis=1).mean() < _MIN_SYNTHETIC_FRACTION:
        return []
    for start in range(_BATCH_SIZE, len(points), _BATCH_SIZE):
        batches.append(_find_segments(points[start : start + _BATCH_SIZE], points))
    directions = np.concatenate(batches)
    is_interpolated = directions.any(axis=1)

    labels = sample.labels[rows]
    class_sizes = np.bincount(labels)
    original_sizes = np.bincount(labels, ~is_interpolated)
    majority = original_sizes.argmax()
    is_majority_intact = original_sizes[majority] > 0.99 * class_sizes[majority]
    direction_count = len(np.unique(abs(directions[is_interpolated]).max(axis=1).round(3)))
    if not is_majority_intact or direction_count < _MIN_DIRECTION_COUNT:
        return []
    is_synthetic = is_interpolated[sample.pattern_ids]
    description = f"{is_synthetic.sum():,} rows that lie exactly between two others"
    detection = Detection(
        confidence=Confidence.CERTAIN,
        note=f"Left out {description}, as oversampling with SMOTE makes them.",
        negated_premise=f"the {description} are real observations",
        is_synthetic=is_synthetic,
    )
    return [detection]


def _scale_linearly(values: np.ndarray) -> np.ndarray:
    """Center and scale each column, which preserves collinearity. A missing value becomes 0."""
    centered = values.astype(float) - np.nanmedian(values, axis=0)
    return np.nan_to_num(centered / np.nanmean(abs(centered), axis=0))


def _find_segments(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the unit direction of a segment between two `points` through each query, or zeros."""
    distances, neighbors = find_neighbors(queries, points, _NEIGHBOR_COUNT)
    offsets = points[neighbors] - queries[:, None]
    directions = offsets / np.maximum(distances, np.finfo(float).tiny)[..., None]
    is_antiparallel = (directions @ directions.mT).min(axis=2) < _COSINE_TOLERANCE - 1
    varying_counts = np.count_nonzero(offsets, axis=2)
    is_endpoint = is_antiparallel & (varying_counts >= _MIN_VARYING_COLUMNS)
    first_directions = directions[np.arange(len(queries)), is_endpoint.argmax(axis=1)]
    return first_directions * is_endpoint.any(axis=1, keepdims=True)
