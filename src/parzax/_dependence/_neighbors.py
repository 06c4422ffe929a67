"""Brute-force nearest neighbors of a few query rows."""

from collections.abc import Iterator

import numpy as np

_MAX_BATCH_ELEMENTS = 2**24


def iterate_distances(queries: np.ndarray, points: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each query's squared distances to all `points`, up to an additive constant."""
    squared_norms = np.einsum("nd,nd->n", points, points)
    batch_size = max(1, _MAX_BATCH_ELEMENTS // len(points))
    for start in range(0, len(queries), batch_size):
        distances = -2 * queries[start : start + batch_size] @ points.T
        distances += squared_norms
        yield from distances


def find_neighbors(
    queries: np.ndarray, points: np.ndarray, neighbor_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and indices of each query's nearest other points, in order.

    Args:
        queries: Rows of `points`, `(n_queries, n_columns)`.
        points: `(n_points, n_columns)`, in pseudo-random order.
        neighbor_count: The length of the second axis of both results.
    """
    # An order statistic of a prefix bounds that of all points, and is cheaper to compute.
    prefix_length = max(len(points) // 16, 8 * neighbor_count)
    distances = np.empty((len(queries), neighbor_count))
    indices = np.empty((len(queries), neighbor_count), int)
    for index, approximate in enumerate(iterate_distances(queries, points)):
        bound = np.partition(approximate[:prefix_length], neighbor_count)[neighbor_count]
        candidates = np.flatnonzero(approximate <= bound)
        nearest = np.argpartition(approximate[candidates], neighbor_count)[: neighbor_count + 1]
        candidates = candidates[nearest]
        # The matrix product cancels too much for the distances between near-duplicates.
        exact = np.linalg.norm(points[candidates] - queries[index], axis=1)
        order = np.argsort(exact)[1:]
        distances[index] = exact[order]
        indices[index] = candidates[order]
    return distances, indices
