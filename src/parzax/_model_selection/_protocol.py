"""The user's evaluation protocol: which rows each split trains on, and which it tests."""

import dataclasses
import reprlib
from collections.abc import Iterable, Sized
from functools import cached_property
from typing import Any

import numpy as np

from parzax._model_selection._problem import Problem
from parzax.tables import Dataset, Table

_MAX_MASK_VALUES = 2**27  # splits times rows
_MAX_BLOCK_FRACTION = 0.55  # of the training rows; with a larger block, a fold trains on too few
_FORWARD_SPLIT_COUNT = 5


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Protocol:
    """Splits of the rows that count. Test sets may overlap, and need not cover the table.

    Attributes:
        train_masks: Whether each split trains on each row, `(n_splits, n_rows)`.
        test_masks: Whether it tests that row.
    """

    train_masks: np.ndarray
    test_masks: np.ndarray

    def __len__(self) -> int:
        return len(self.train_masks)

    @cached_property
    def is_trained(self) -> np.ndarray:
        """Whether some split trains on each row. Only these rows select and calibrate models."""
        return self.train_masks.any(0)

    @cached_property
    def is_tested(self) -> np.ndarray:
        """Whether some split tests each row."""
        return self.test_masks.any(0)

    @cached_property
    def is_forward_chained(self) -> bool:
        """Whether the splits have a direction, as those in time and a fixed test set have."""
        for step in (1, -1):
            trained_so_far = np.logical_or.accumulate(self.train_masks[::step])
            if not (trained_so_far & self.test_masks[::step]).any():
                return True
        return False

    @cached_property
    def is_partition(self) -> bool:
        """Whether each row is tested by one split and trained on by all others, as in k-fold."""
        is_used = self.is_trained | self.is_tested
        is_tested_once = self.test_masks.sum(0) == 1
        is_trained_otherwise = self.train_masks.sum(0) == len(self) - 1
        return len(self) > 1 and bool((is_tested_once & is_trained_otherwise)[is_used].all())

    @cached_property
    def block_ids(self) -> np.ndarray | None:
        """Equal for rows that no split separates, or None if such blocks cannot serve as folds.

        The splits may keep dependent rows together for a reason that the features do not show, so
        the search holds each block out whole. Blocks in time are not used, because the error
        between them includes the drift.
        """
        if self.is_forward_chained:
            return None
        block_ids = np.zeros(self.train_masks.shape[1], int)
        for train_mask, test_mask in zip(self.train_masks, self.test_masks, strict=True):
            codes = 3 * block_ids + train_mask + 2 * test_mask
            block_ids = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
        sizes = np.bincount(block_ids[self.is_trained])
        return block_ids if sizes.max() <= _MAX_BLOCK_FRACTION * sizes.sum() else None

    def find_time_columns(self, data: Dataset) -> tuple[int, ...]:
        """Return the columns in which every split's test rows come after its training rows.

        A single split may well be made by a measurement, so only dates count for it.
        """
        if not self.is_forward_chained:
            return ()
        kinds = ("time", "number") if len(self) > 1 else ("time",)
        columns = np.flatnonzero([feature.kind in kinds for feature in data.schema.sources])
        for train_mask, test_mask in zip(self.train_masks, self.test_masks, strict=True):
            latest = np.fmax.reduce(data.values[np.ix_(train_mask, columns)])
            earliest = np.fmin.reduce(data.values[np.ix_(test_mask, columns)])
            columns = columns[latest <= earliest]
        return tuple(columns.tolist())

    def restrict_problem(self, problem: Problem) -> Problem:
        """Return the problem that the search sees: no label of a row that is never trained on."""
        training_targets = problem.labels if problem.targets is None else problem.targets
        if problem.vote_fractions is None and not np.ptp(training_targets[self.is_trained]):
            raise ValueError("all training rows of `cv` have the same label")
        restricted = problem.hide_labels(~self.is_trained)
        return dataclasses.replace(restricted, block_ids=self.block_ids)


def read_protocol(cv: Any, x: Any, problem: Problem) -> Protocol | None:
    """Return the splits of a scikit-learn splitter, a number of folds, or pairs of indices."""
    if cv is None:
        return None
    from sklearn.model_selection import check_cv  # slow to import

    is_classification = problem.targets is None
    targets = problem.labels if problem.targets is None else problem.targets
    if isinstance(cv, Iterable) and not isinstance(cv, str) and not hasattr(cv, "split"):
        splits = map(_check_pair, cv)
    else:
        splitter = check_cv(cv, targets, classifier=is_classification)
        features = problem.data.values if isinstance(x, Table) else x  # a `Table` has no length
        splits = splitter.split(features, targets, problem.groups)
    is_counted = problem.row_weights > 0
    row_count = len(is_counted)
    train_masks = []
    test_masks = []
    for index, (train, test) in enumerate(splits):
        if (index + 1) * row_count > _MAX_MASK_VALUES:
            raise ValueError(
                f"`cv` has more than {index:,} splits, which is the limit for {row_count:,} rows"
            )
        train_mask = _convert_to_mask(train, row_count, f"the training set of split {index}")
        test_mask = _convert_to_mask(test, row_count, f"the test set of split {index}")
        if (is_shared := train_mask & test_mask).any():
            raise ValueError(
                f"`cv`: split {index} has row {is_shared.argmax()} in its training and its test set"
            )
        if not (train_mask & is_counted).any():
            raise ValueError(f"`cv`: split {index} has no training row with a label and a weight")
        if (test_mask & is_counted).any():
            train_masks.append(train_mask & is_counted)
            test_masks.append(test_mask & is_counted)
    if not test_masks:
        raise ValueError("`cv` has no test row with a label and a weight")
    test_targets = targets[np.any(test_masks, 0)]
    if not is_classification and np.ptp(test_targets) == 0:
        raise ValueError(
            f"the target is {test_targets[0]:g} in all {len(test_targets):,} test row(s), so R² is "
            "undefined: test on more rows"
        )
    return Protocol(train_masks=np.array(train_masks), test_masks=np.array(test_masks))


def make_forward_splits(times: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return up to five splits, each testing one period after training on all earlier ones.

    The periods hold about equally many rows, and rows of equal time are in the same period.

    >>> [(train.tolist(), test.tolist()) for train, test in make_forward_splits([3, 1, 1, 2])]
    [([1, 2], [3]), ([1, 2, 3], [0])]
    """
    _, time_indices, sizes = np.unique(times, return_inverse=True, return_counts=True)
    middle_ranks = np.cumsum(sizes) - sizes / 2
    periods = (middle_ranks * (_FORWARD_SPLIT_COUNT + 1) // len(times))[time_indices]
    return [
        (np.flatnonzero(periods < period), np.flatnonzero(periods == period))
        for period in np.unique(periods)[1:]
    ]


def _check_pair(split: Any) -> Any:
    if not isinstance(split, Sized) or len(split) != 2:
        raise ValueError(f"`cv` must hold pairs `(train, test)`, not {reprlib.repr(split)}")
    return split


def _convert_to_mask(rows: Any, row_count: int, description: str) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (row_count,):
        return rows
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(
            f"`cv`: {description} has shape {rows.shape} and type {rows.dtype}; expected a vector "
            f"of row indices, or a Boolean mask of {row_count} rows"
        )
    if (is_outside := (rows < 0) | (rows >= row_count)).any():
        raise ValueError(
            f"`cv`: {description} has the index {rows[is_outside][0]}, but `x` has {row_count} rows"
        )
    mask = np.zeros(row_count, bool)
    mask[rows.astype(int)] = True
    return mask
