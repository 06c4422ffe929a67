"""The input of the detectors, with a canonical order of its rows and columns.

The order is a hash of the ranks of the values. It therefore does not depend on the order of the
table's rows or columns, nor on their units.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parzax._dependence._groups import encode_values
from parzax._utils.hashing import mix_bits
from parzax.tables import Dataset

_MAX_DISCRETE_VALUES = 20  # rows agree by chance in a column with no more distinct values
_TARGET_BIN_COUNT = 4  # quantile bins of a regression target
_MAX_DISTANCE_COLUMNS = 128  # distances in this many columns approximate those in all
_THREAD_COUNT = 4  # each holds several copies of a column
_BATCH_SIZE = 4096  # rows that fit in the cache, and suffice to estimate quantiles


@dataclass(frozen=True, kw_only=True, eq=False)
class RankedSample:
    """The rows of a table that have a positive weight, in the table's order.

    Attributes:
        data: Those rows.
        ranks: The rank of each value in its column, `(n_columns, n_rows)`.
        target_ranks: The rank of each row's target, `(n_rows,)`.
        labels: Class indices, or quantile bins of a regression target, `(n_rows,)`.
        tie_breakers: Sort keys for equal rows, from the least to the most significant.
        ignored_columns: Identifiers, which play no part in the comparison of rows.
    """

    data: Dataset
    ranks: np.ndarray
    target_ranks: np.ndarray
    labels: np.ndarray
    tie_breakers: tuple[np.ndarray, ...]
    ignored_columns: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def columns(self) -> np.ndarray:
        """The columns that are not ignored, in canonical order."""
        columns = np.setdiff1d(np.arange(len(self.ranks)), self.ignored_columns)
        ranks = [self.ranks[column] for column in columns]
        keys, count_keys = _hash_columns(
            ranks, np.zeros(len(ranks)), np.zeros(len(self), np.uint64)
        )
        if len(np.unique(keys)) == len(keys):
            return columns[np.argsort(keys)]
        # The features are symmetric, as in a factorial design. The counts, targets or names may
        # not be.
        _, target_keys = _hash_columns(ranks, count_keys, mix_bits(self.target_ranks + 1))
        sources = self.data.schema.sources
        names = encode_values(np.array([sources[column].name for column in columns]))
        return columns[np.lexsort((names, target_keys, count_keys, keys))]

    @cached_property
    def pattern_ids(self) -> np.ndarray:
        """Ids that are equal for rows with equal features, numbered in canonical order."""
        hashes = np.zeros(len(self), np.uint64)
        for column in self.columns:
            hashes = mix_bits(hashes + self.ranks[column] + np.uint64(1))
        return encode_values(hashes)

    @cached_property
    def order(self) -> np.ndarray:
        """The rows in canonical order, in which equal rows are adjacent."""
        if self.pattern_ids.max() + 1 == len(self):
            return np.argsort(self.pattern_ids)
        ignored_hashes = np.zeros(len(self), np.uint64)
        for column in self.ignored_columns:
            ignored_hashes += mix_bits(self.ranks[column])
        return np.lexsort((ignored_hashes, *self.tie_breakers, self.target_ranks, self.pattern_ids))

    @cached_property
    def distinct_rows(self) -> np.ndarray:
        """One row of each pattern, in canonical order. Any prefix is a pseudo-random subsample."""
        return self.order[np.diff(self.pattern_ids[self.order], prepend=-1) > 0]

    @cached_property
    def value_counts(self) -> np.ndarray:
        """The number of distinct values in each column of the table."""
        return self.ranks.max(axis=1).astype(int) + 1

    @cached_property
    def is_continuous(self) -> np.ndarray:
        """Whether each column of the table holds numbers with many distinct values."""
        is_numeric = np.array([source.is_numeric for source in self.data.schema.sources])
        # In a table of few distinct rows, measurements are fractions that differ in all of them.
        differs_everywhere = self.value_counts > max(self.pattern_ids.max(), 2)
        has_fractions = (self.data.values[:_BATCH_SIZE] % 1 > 0).any(0)
        has_many_values = self.value_counts > _MAX_DISCRETE_VALUES
        return is_numeric & (has_many_values | (differs_everywhere & has_fractions))

    @cached_property
    def continuous_columns(self) -> np.ndarray:
        """The continuous columns in which distances are measured."""
        return self.columns[self.is_continuous[self.columns]][:_MAX_DISTANCE_COLUMNS]

    @cached_property
    def points(self) -> np.ndarray:
        """The standardized `continuous_columns`, `(n_rows, n_continuous)`."""
        return self.standardize_rows(np.arange(len(self)), self.continuous_columns)

    def standardize_rows(self, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return `arcsinh((x - median) / interdecile range)`, with 0 for a missing value."""
        columns = self.columns[:_MAX_DISTANCE_COLUMNS] if columns is None else columns
        subsample = self.data.values[np.ix_(self.distinct_rows[:_BATCH_SIZE], columns)]
        statistics = [_compute_center_and_scale(values) for values in subsample.T.astype(float)]
        centers, scales = np.reshape(statistics, (-1, 2)).T
        points = np.empty((len(rows), len(columns)), np.float32)
        for start in range(0, len(rows), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            scaled = (self.data.values[rows[batch]][:, columns] - centers) / scales
            points[batch] = scaled.clip(-1e30, 1e30)  # within the range of float32
        points[np.isnan(points)] = 0
        return np.arcsinh(points, out=points)


def build_sample(
    data: Dataset, targets: np.ndarray, tie_breakers: tuple[np.ndarray, ...] = ()
) -> RankedSample:
    """Rank the columns of `data` and the `targets`, which are floats for a regression."""
    ranks = np.empty(data.shape[::-1], np.uint32)
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        for column, column_ranks in enumerate(executor.map(encode_values, data.values.T)):
            ranks[column] = column_ranks
    target_ranks = encode_values(targets)
    labels = target_ranks
    if targets.dtype.kind == "f" and target_ranks.max() >= _TARGET_BIN_COUNT:
        levels = np.arange(1, _TARGET_BIN_COUNT) / _TARGET_BIN_COUNT
        edges = np.quantile(target_ranks, levels, method="lower")
        # A value that fills a quantile at the maximum must not share its bin with all others.
        labels = encode_values(np.searchsorted(edges.clip(max=target_ranks.max() - 1), labels))
    return RankedSample(
        data=data, ranks=ranks, target_ranks=target_ranks, labels=labels, tie_breakers=tie_breakers
    )


def _compute_center_and_scale(values: np.ndarray) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return 0, 1
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    return median, (high - low) or np.ptp(values) or np.inf


def _hash_columns(
    ranks: list[np.ndarray], column_keys: np.ndarray, row_keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two keys for each column, by one round of Weisfeiler-Leman color refinement.

    The first ignores how often a row occurs, so that repeated rows act like weights. The second
    is an exact mean over the rows, which repeating the whole table does not change.
    """
    row_hashes = row_keys.copy()
    for column_ranks, key in zip(ranks, column_keys.view(np.uint64), strict=True):
        row_hashes += mix_bits(column_ranks + key + np.uint64(1))
    rows = np.flatnonzero(row_hashes <= np.unique(row_hashes)[:_BATCH_SIZE][-1])
    hashes = [mix_bits(row_hashes[rows] + column_ranks[rows]) >> 36 for column_ranks in ranks]
    set_keys = np.array([np.unique(column_hashes).sum() for column_hashes in hashes])
    return set_keys, np.array([column_hashes.sum() for column_hashes in hashes]) / len(rows)
