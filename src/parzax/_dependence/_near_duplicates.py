"""Detection of many small clusters, whose rows are far closer to each other than to the rest."""

__lazy_modules__ = ["scipy.spatial"]

import numpy as np
from scipy.spatial import KDTree

from parzax._dependence._detection import Confidence, Detection
from parzax._dependence._groups import (
    MIN_ITEM_COUNT,
    count_members,
    find_components,
    restrict_groups,
)
from parzax._dependence._label_evidence import assess_groups
from parzax._dependence._neighbors import find_neighbors
from parzax._dependence._sample import RankedSample

_QUERY_COUNT = 256  # rows whose neighbors are examined before any work on all rows
_MAX_NEIGHBOR_COUNT = 1000
_MIN_SPACING = 9  # one in 8,000 of the normalized spacings of independent rows is larger
_MIN_DISTANCE_RATIO = 1.15  # across a cluster's boundary, however high the dimension
_MIN_CLUSTERED_FRACTION = 0.05
_LINK_COUNT = 8  # edges to a row's nearest neighbors, which suffice to connect a cluster
_MAX_TREE_DIMENSION = 12  # above it, a k-d tree is no faster than brute force
_EPSILON = 1e-9


def detect_near_duplicates(sample: RankedSample) -> list[Detection]:
    """Detect augmented copies, or repeated measurements of subjects that no column names."""
    rows = sample.distinct_rows
    if len(sample.continuous_columns) < 2 or len(rows) < 2 * MIN_ITEM_COUNT:
        return []
    points = _dequantize_points(sample, rows)
    boundary = _find_cluster_boundary(points)
    if boundary is None:
        return []
    inner_distance, outer_distance = boundary
    radius = min(np.sqrt(inner_distance * outer_distance), 3 * inner_distance)
    cluster_ids, nearest_indices = _link_clusters(points, radius)
    cluster_sizes = count_members(cluster_ids)
    is_clustered = cluster_sizes > 1
    # Each class may consist of a few clusters, so more classes explain more clusters.
    class_count = sample.labels.max() + 1
    effective_count = len(rows) / cluster_sizes.mean() / max(1, class_count / 4)
    if effective_count < MIN_ITEM_COUNT or is_clustered.mean() < _MIN_CLUSTERED_FRACTION:
        return []

    discordance = sample.labels[rows] != sample.labels[rows[nearest_indices]]
    evidence = assess_groups(sample, rows, cluster_ids, discordance)
    confidence = evidence.confidence
    if confidence is None:
        return []
    # Added noise leaves few equal cells and a wide margin. Common values and dense modes do not.
    clustered_points = sample.points[rows[is_clustered]]
    is_tied = clustered_points == sample.points[rows[nearest_indices[is_clustered]]]
    is_jittered = is_tied.mean() < 0.2 and outer_distance > 4 * inner_distance
    if not is_jittered and is_clustered.mean() <= 0.9:
        confidence = Confidence.POSSIBLE
    elif effective_count <= 2 * MIN_ITEM_COUNT:
        confidence = min(confidence, Confidence.LIKELY)

    group_ids = restrict_groups(cluster_ids[sample.pattern_ids], is_clustered[sample.pattern_ids])
    cluster_count = len(np.unique(cluster_ids[is_clustered]))
    clusters = f"{cluster_count:,} tight clusters"
    detection = Detection(
        confidence=confidence,
        note=f"{is_clustered.mean():.0%} of the rows lie in {clusters}. Each is held out whole.",
        premise=f"the {clusters} are items that new rows will not repeat",
        negated_premise=f"new rows come from the same {clusters}",
        needs_alternative=evidence.affects_risk,
        group_ids=group_ids,
        has_redundant_groups=True,
    )
    return [detection]


def _dequantize_points(sample: RankedSample, rows: np.ndarray) -> np.ndarray:
    """Return the points of `rows`, with uniform noise of one rounding step in rounded columns."""
    rng = np.random.default_rng(0)
    points = sample.points[rows]
    is_rounded = sample.value_counts[sample.continuous_columns] < len(rows) / 2
    for index in np.flatnonzero(is_rounded):
        steps = np.diff(np.unique(points[:, index]))
        if len(steps):
            points[:, index] += np.median(steps) * rng.random(len(rows), np.float32)
    return points


def _find_cluster_boundary(points: np.ndarray) -> tuple[float, float] | None:
    """Return the median distances to the last neighbor in a cluster and to the first outside it.

    For independent rows of intrinsic dimension `m`, the spacing `j m log(r[j + 1] / r[j])` of the
    neighbor distances `r` is a unit exponential. At a cluster's boundary it is far larger.
    """
    neighbor_count = int(np.clip(len(points) // MIN_ITEM_COUNT * 2, 16, _MAX_NEIGHBOR_COUNT))
    distances = find_neighbors(points[:_QUERY_COUNT], points, neighbor_count)[0] + _EPSILON
    ratios = distances[:, 1:] / distances[:, :-1]
    spacings = np.arange(1, neighbor_count) * np.log(ratios)
    dimension = min(points.shape[1], np.log(2) / max(np.median(spacings[:, :32]), _EPSILON))
    is_boundary = (dimension * spacings > _MIN_SPACING) & (ratios > _MIN_DISTANCE_RATIO)
    queries = np.flatnonzero(is_boundary.any(axis=1))
    if len(queries) < _MIN_CLUSTERED_FRACTION * len(distances):
        return None
    last_inside = is_boundary[queries].argmax(axis=1)
    inner_distance = np.median(distances[queries, last_inside])
    outer_distance = np.median(distances[queries, last_inside + 1])
    return float(inner_distance), float(outer_distance)


def _link_clusters(points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's single-linkage cluster, and its nearest neighbor within `radius`."""
    subsample = points[:4096] - points[:4096].mean(axis=0)
    principal_axes = np.linalg.svd(subsample, full_matrices=False)[2][:_MAX_TREE_DIMENSION]
    projected = points @ principal_axes.T
    _, neighbors = KDTree(projected).query(
        projected, _LINK_COUNT + 1, eps=0.5, distance_upper_bound=radius, workers=-1
    )
    row_indices = np.arange(len(points))[:, None]
    neighbors = np.where(neighbors < len(points), neighbors, row_indices)
    lengths = np.stack([np.linalg.norm(points[k] - points, axis=1) for k in neighbors.T], axis=1)
    lengths[neighbors == row_indices] = np.inf
    nearest_indices = np.take_along_axis(neighbors, lengths.argmin(1, keepdims=True), 1)[:, 0]
    while True:  # single linkage chains clusters in dense regions, until the radius is small
        sources, slots = np.nonzero(lengths < radius)
        cluster_ids = find_components(len(points), sources, neighbors[sources, slots])
        if np.bincount(cluster_ids).max() <= 4 * len(points) / MIN_ITEM_COUNT or not radius:
            return cluster_ids, nearest_indices
        radius = 0.85 * radius if radius > _EPSILON else 0
