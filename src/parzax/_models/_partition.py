"""Balanced partitions of rows, by recursive splits across their first principal component.

A prototype that starts as the mean of such a part can never be a single training row.
"""

from typing import NamedTuple

import numpy as np

from parzax._utils.subsampling import get_subsample_slice

MIN_ROWS_PER_CENTRE = 4
_BORROWED_WEIGHT = 1 / 3  # of other classes' rows, in the centre of a class with too few
_POWER_ITERATIONS = 4
_MAX_DIRECTION_ROWS = 2048


class Split(NamedTuple):
    direction: np.ndarray
    threshold: float
    left: "Split | int"  # an integer is the index of a leaf
    right: "Split | int"


def partition_rows(z: np.ndarray, leaf_count: int) -> tuple[Split | int, list[np.ndarray]]:
    """Return a tree of splits, and the row indices in each of its equally large leaves."""
    leaves: list[np.ndarray] = []
    return _split_rows(z, np.arange(len(z)), leaf_count, leaves), leaves


def assign_leaves(tree: Split | int, z: np.ndarray) -> np.ndarray:
    """Return the index of the leaf that each row falls in."""
    if not isinstance(tree, Split):
        return np.full(len(z), tree)
    is_left = z @ tree.direction <= tree.threshold
    leaf_ids = np.empty(len(z), int)
    leaf_ids[is_left] = assign_leaves(tree.left, z[is_left])
    leaf_ids[~is_left] = assign_leaves(tree.right, z[~is_left])
    return leaf_ids


def select_class_rows(
    z: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray, label: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and weights of a class's rows. A tiny class borrows the nearest rows."""
    indices = np.flatnonzero(labels == label)
    if len(indices) >= MIN_ROWS_PER_CENTRE:
        return indices, sample_weight[indices]
    if not len(indices):
        indices = np.arange(len(z))[get_subsample_slice(len(z), _MAX_DIRECTION_ROWS)]
        return indices, sample_weight[indices]
    squares = ((z - z[indices].mean(0)) ** 2).sum(1)
    borrowed = np.setdiff1d(np.argsort(squares)[: 2 * MIN_ROWS_PER_CENTRE], indices)
    member_weights = np.full(len(indices), (1 - _BORROWED_WEIGHT) / len(indices))
    borrowed_weights = np.full(len(borrowed), _BORROWED_WEIGHT / max(1, len(borrowed)))
    return np.append(indices, borrowed), np.append(member_weights, borrowed_weights)


def partition_class(z: np.ndarray, class_size: int, max_leaves: int) -> list[np.ndarray]:
    """Partition the rows of `select_class_rows`, for a class with `class_size` rows of its own."""
    return partition_rows(z, max(1, min(max_leaves, class_size // MIN_ROWS_PER_CENTRE)))[1]


def compute_class_centres(
    z: np.ndarray,
    labels: np.ndarray,
    sample_weight: np.ndarray,
    label: int,
    max_centres: int,
    coordinates: np.ndarray,
) -> np.ndarray:
    """Return up to `max_centres` means of rows of one class that are near in `coordinates`."""
    indices, weights = select_class_rows(coordinates, labels, sample_weight, label)
    leaves = partition_class(coordinates[indices], int((labels == label).sum()), max_centres)
    if len(leaves) == 1:
        return np.average(z[indices], 0, weights)[None]
    return np.array([z[indices[leaf]].mean(0) for leaf in leaves])


def _split_rows(
    z: np.ndarray, indices: np.ndarray, leaf_count: int, leaves: list[np.ndarray]
) -> Split | int:
    if leaf_count == 1:
        leaves.append(indices)
        return len(leaves) - 1
    subsample = z[indices[get_subsample_slice(len(indices), _MAX_DIRECTION_ROWS)]]
    direction = _find_principal_direction(subsample)
    projections = z[indices] @ direction
    order = np.argsort(projections, kind="stable")
    left_leaves = leaf_count // 2
    left_size = len(indices) * left_leaves // leaf_count
    threshold = float(projections[order[left_size - 1 : left_size + 1]].mean())
    left = _split_rows(z, indices[order[:left_size]], left_leaves, leaves)
    right = _split_rows(z, indices[order[left_size:]], leaf_count - left_leaves, leaves)
    return Split(direction, threshold, left, right)


def _find_principal_direction(z: np.ndarray) -> np.ndarray:
    centred = z - z.mean(0)
    direction = centred[np.einsum("nd,nd->n", centred, centred).argmax()]
    for _ in range(_POWER_ITERATIONS):
        direction = (centred @ direction) @ centred
        direction /= abs(direction).max() + 1e-30
    return direction
