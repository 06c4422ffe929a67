"""Detection of serial correlation: rows that resemble their predecessors in the table."""

from itertools import pairwise

import numpy as np

from parzax._dependence._detection import Confidence, Detection
from parzax._dependence._label_evidence import compute_chance_discordance
from parzax._dependence._neighbors import iterate_distances
from parzax._dependence._sample import RankedSample

_MAX_PAIR_COUNT = 20_000
_MIN_RUN_COUNT = 32  # a sorted table has fewer, longer runs
_MIN_Z_SCORE = 5
_MIN_MONOTONICITY = 0.8  # the net fraction of a sorted column's steps in one direction
_MIN_EXCESS_PROBABILITY = 0.15  # over 1/2, that adjacent rows are closer than more distant ones
_BLOCK_COUNTS = (300, 100, 40, 20, 10)  # fewer blocks could not give a confidence interval
_MIN_RELATIVE_LEAKAGE = 0.1  # of the nearest neighbor's error with the longest blocks
_MIN_LEAKAGE_REMOVED = 0.9  # by shorter blocks, for them to be preferred


def detect_serial_correlation(sample: RankedSample) -> list[Detection]:
    """Detect autocorrelated features, or labels that come in runs along a sorted column."""
    rows = np.sort(sample.distinct_rows)
    columns = sample.continuous_columns
    if len(columns) == 0 or len(rows) < 2 * _MIN_RUN_COUNT:
        return []
    points = sample.points if len(rows) == len(sample) else sample.points[rows]
    labels = sample.labels[rows]
    sources = sample.data.schema.sources
    is_time = np.array([sources[column].kind == "time" for column in columns])
    is_index = is_time | (sample.value_counts[columns] > len(rows) / 2)
    is_index &= _find_sort_keys(sample, rows)[columns]

    confidence = Confidence.CERTAIN
    finding = "adjacent rows are similar"
    starts = _choose_blocks(points, labels) if _is_autocorrelated(sample, rows) else None
    if starts is None and is_index.any() and _has_label_runs(labels):
        confidence = Confidence.LIKELY if is_time[is_index].any() else Confidence.POSSIBLE
        finding = "the labels come in runs along a sorted column"
        starts = _choose_blocks(points[:, is_index], labels)
    if starts is None:
        return []
    blocks = f"{len(starts) + 1} contiguous blocks"
    detection = Detection(
        confidence=confidence,
        note=f"{finding.capitalize()}, so the table is cut into {blocks}. Each is held out whole.",
        premise=f"new rows come from another period, given that {finding}",
        negated_premise=f"the rows are independent although {finding}",
        group_ids=np.searchsorted(rows[starts], np.arange(len(sample)), side="right"),
        time_columns=(*columns[is_index].tolist(), *sample.ignored_columns),
    )
    return [detection]


def _find_sort_keys(sample: RankedSample, rows: np.ndarray) -> np.ndarray:
    """Return whether `rows` are sorted by each column of the table, as a primary or later key."""
    ranks = sample.ranks[np.ix_(sample.columns, rows[:_MAX_PAIR_COUNT])]
    signs = np.sign(np.diff(ranks.astype(np.int32))).astype(np.int8)
    is_key = np.zeros(len(sample.ranks), bool)
    while signs.shape[1] >= _MIN_RUN_COUNT:
        step_counts = np.count_nonzero(signs, axis=1)
        is_monotonic = (step_counts > 0) & (abs(signs.sum(1)) >= _MIN_MONOTONICITY * step_counts)
        if not is_monotonic.any():
            break
        is_key[sample.columns[is_monotonic]] = True
        signs = signs[:, ~signs[is_monotonic].any(axis=0)]  # a later key orders only the ties
    return is_key


def _is_autocorrelated(sample: RankedSample, rows: np.ndarray) -> bool:
    """Return whether a row is closer to the next row of its class than to one at a longer lag.

    Sorting makes adjacent rows similar too, but hardly more so than rows at a short lag.
    """
    rows = rows[np.argsort(sample.labels[rows], kind="stable")]
    labels = sample.labels[rows]
    is_unsorted = ~_find_sort_keys(sample, rows)[sample.continuous_columns]
    class_size = int(np.bincount(labels)[labels].mean())
    if is_unsorted.sum() < 2 or class_size < _MIN_RUN_COUNT:
        return False
    long_lag = max(8, class_size // (2 * _MIN_RUN_COUNT))
    adjacent = _compute_lagged_distances(sample, rows, 1) @ is_unsorted
    distant = _compute_lagged_distances(sample, rows, long_lag) @ is_unsorted
    excess = (adjacent < np.median(distant)).mean() - 0.5
    standard_error = np.sqrt(0.5 / len(adjacent))
    return bool(excess > max(_MIN_EXCESS_PROBABILITY, _MIN_Z_SCORE * standard_error))


def _compute_lagged_distances(sample: RankedSample, rows: np.ndarray, lag: int) -> np.ndarray:
    """Return the squared differences, by column, of `rows` of one class that are `lag` apart."""
    stride = 1 + len(rows) // _MAX_PAIR_COUNT
    first = rows[:-lag:stride]
    second = rows[lag::stride]
    is_same_class = sample.labels[first] == sample.labels[second]
    return np.square(sample.points[first[is_same_class]] - sample.points[second[is_same_class]])


def _has_label_runs(labels: np.ndarray) -> bool:
    """Return whether the labels come in many long runs."""
    long_lag = 1 + len(labels) // _MIN_RUN_COUNT
    adjacent = np.mean(labels[1:] != labels[:-1])
    distant = np.mean(labels[long_lag:] != labels[:-long_lag])
    chance = compute_chance_discordance(labels)
    standard_error = np.sqrt(chance / len(labels))
    return bool(distant - adjacent > max(chance / 3, _MIN_Z_SCORE * standard_error))


def _choose_blocks(points: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Return the starts of the shortest blocks that stop neighbors from leaking their labels.

    The result is None if the nearest neighbor in another block is as accurate as the nearest one.
    """
    row_count = len(labels)
    query_count = int(np.clip(2**28 // row_count, 256, 1024))
    queries = np.random.default_rng(0).permutation(row_count)[:query_count]
    (nearest,) = _find_neighbors_outside(points, queries, [np.arange(row_count)])

    # A cut should separate few rows from their nearest neighbors, and lie where the label changes.
    is_same_class = labels[queries] == labels[nearest]
    span_starts, span_ends = np.sort([queries, nearest], axis=0)[:, is_same_class] + 1
    start_counts = np.bincount(span_starts, minlength=row_count + 1)
    end_counts = np.bincount(span_ends, minlength=row_count + 1)
    separated_counts = np.cumsum(start_counts - end_counts)[:-1]
    cut_costs = separated_counts + 0.5 * (labels == np.roll(labels, 1))
    partitions = [_cut_rows(cut_costs, count) for count in _BLOCK_COUNTS if count < row_count / 4]

    errors = labels[_find_neighbors_outside(points, queries, partitions)] != labels[queries]
    differences = errors.astype(float) - (labels[nearest] != labels[queries])
    leakages = differences.mean(axis=1)
    standard_error = differences[-1].std() / np.sqrt(len(queries))
    if leakages[-1] <= max(2 * standard_error, _MIN_RELATIVE_LEAKAGE * errors[-1].mean()):
        return None
    return partitions[np.argmax(leakages >= _MIN_LEAKAGE_REMOVED * leakages[-1])]


def _cut_rows(cut_costs: np.ndarray, block_count: int) -> np.ndarray:
    """Return the starts of about `block_count` blocks, each at a local minimum of `cut_costs`."""
    edges = ((np.arange(block_count) + 0.5) * len(cut_costs) / block_count).astype(int)
    starts = np.array([low + cut_costs[low:high].argmin() for low, high in pairwise(edges)])
    splits_subject = cut_costs[starts] > 2 * np.median(cut_costs[starts]) + 2
    return starts[~splits_subject]


def _find_neighbors_outside(
    points: np.ndarray, queries: np.ndarray, partitions: list[np.ndarray]
) -> np.ndarray:
    """Return the nearest row in another block, `(n_partitions, n_queries)`."""
    bounds = []
    for starts in partitions:
        edges = np.concatenate([[0], starts, [len(points)]])
        positions = np.searchsorted(edges, queries, side="right")
        bounds.append(np.column_stack([edges[positions - 1], edges[positions]]))
    neighbors = np.empty((len(partitions), len(queries)), int)
    for query_index, distances in enumerate(iterate_distances(points[queries], points)):
        for partition_index, block_bounds in enumerate(bounds):
            block = slice(*block_bounds[query_index])
            block_distances = distances[block].copy()
            distances[block] = np.inf
            neighbors[partition_index, query_index] = distances.argmin()
            distances[block] = block_distances
    return neighbors
