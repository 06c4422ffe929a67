"""Clusters so far apart that no one scale suits them, such as values in two different units."""

import numpy as np

_MIN_SEPARATION = 100  # a cluster's distance to every other value, in units of its own width
_MIN_CLUSTER_FRACTION = 0.05  # of all rows, which bounds the number of clusters
_MIN_CLUSTER_SIZE = 10  # fewer rows are that well separated by chance


def split_into_clusters(x: np.ndarray, min_size: int | None = None) -> list[np.ndarray]:
    """Return the ascending indices of each well-separated cluster of `(d, n)` points."""
    row_count = x.shape[1]
    if min_size is None:
        min_size = max(_MIN_CLUSTER_SIZE, int(_MIN_CLUSTER_FRACTION * row_count))
    for values in x if row_count > min_size else ():
        interval = _find_isolated_interval(np.sort(values), min_size)
        if interval is not None:
            is_inside = (interval[0] <= values) & (values <= interval[1])
            parts = [np.flatnonzero(is_inside), np.flatnonzero(~is_inside)]
            return [
                part[cluster]
                for part in parts
                for cluster in split_into_clusters(x[:, part], min_size)
            ]
    return [np.arange(row_count)]


def _find_isolated_interval(values: np.ndarray, min_size: int) -> tuple[float, float] | None:
    """Return the ends of a run of sorted `values` that is far from all the others."""
    widths = values[min_size - 1 :] - values[: len(values) - min_size + 1]
    if not (widths > 0).any():
        return None
    distances = np.diff(values, prepend=-np.inf, append=np.inf)
    threshold = _MIN_SEPARATION * widths[widths > 0].min()
    cuts = np.flatnonzero(distances > threshold)
    # An isolated run is a single-linkage cluster at every threshold from its width to its distance.
    while len(cuts) > 2:
        starts = cuts[:-1]
        stops = cuts[1:]
        widths = values[stops - 1] - values[starts]
        separations = np.minimum(distances[starts], distances[stops])
        is_isolated = (stops - starts >= min_size) & (separations > _MIN_SEPARATION * widths)
        is_isolated &= widths > 0
        if is_isolated.any():
            index = is_isolated.argmax()
            return values[starts[index]], values[stops[index] - 1]
        threshold *= 10
        cuts = cuts[distances[cuts] > threshold]
    return None
