"""The held-out error of predicting the target from one value per row, by the mean of its bin."""

import dataclasses

import numpy as np

from parzax._bayes_error import compute_effective_sample_size
from parzax._model_selection import Folds, Task
from parzax._models import Outcomes

_MAX_BINS = 64
_ROWS_PER_BIN = 30
_FOLD_COUNT = 5


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BinnedPredictor:
    """Cross-validates lookup tables on a subsample, with each group of rows in one fold.

    Attributes:
        task: The kind of target.
        rows: The subsample's indices among the observations.
        outcomes: Their targets and weights.
        fold_ids: Their folds.
        effective_size: Their effective sample size.
    """

    task: Task
    rows: np.ndarray
    outcomes: Outcomes
    fold_ids: np.ndarray
    effective_size: float

    @property
    def bin_count(self) -> int:
        return int(np.clip(len(self.rows) / _ROWS_PER_BIN, 2, _MAX_BINS))

    @property
    def baseline_error(self) -> float:
        baseline = self.task.predict_baseline(len(self.rows))
        return float(self.outcomes.weights @ self.task.compute_errors(baseline, self.outcomes))

    def compute_error(self, bins: np.ndarray) -> float:
        """Return the error of predicting a row by the rows of its bin in the other folds."""
        bins = np.unique(bins, return_inverse=True)[1]
        output_indices, target_values = self.task.encode_targets(self.outcomes)
        weights = self.outcomes.weights
        shape = (_FOLD_COUNT, bins.max() + 1, self.task.output_count)
        cells = np.ravel_multi_index((self.fold_ids, bins, output_indices), shape)
        sums = np.bincount(cells, weights * target_values, np.prod(shape)).reshape(shape)
        masses = np.bincount(cells, weights, np.prod(shape)).reshape(shape).sum(2, keepdims=True)
        training_sums = sums.sum(0)[bins] - sums[self.fold_ids, bins]
        training_masses = masses.sum(0)[bins] - masses[self.fold_ids, bins]
        predictions = (training_sums + 1e-12 * self.task.baseline) / (training_masses + 1e-12)
        return float(weights @ self.task.compute_errors(predictions, self.outcomes))


def build_binned_predictor(folds: Folds, max_rows: int) -> BinnedPredictor:
    rng = np.random.default_rng(folds.seed)
    rows = rng.permutation(folds.validation_indices)[:max_rows]
    outcomes = folds.all_outcomes.select_rows(rows)
    groups, group_ids = np.unique(folds.group_ids[rows], return_inverse=True)
    return BinnedPredictor(
        task=folds.task,
        rows=rows,
        outcomes=outcomes,
        fold_ids=rng.permutation(len(groups))[group_ids] % _FOLD_COUNT,
        effective_size=compute_effective_sample_size(outcomes.weights, group_ids),
    )


def assign_bins(values: np.ndarray, bin_count: int, is_category: bool = False) -> np.ndarray:
    """Return each value's level or quantile bin. Missing values have a bin of their own."""
    distinct, indices, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if is_category or len(distinct) <= bin_count:
        return indices
    ranks = (np.cumsum(sizes) - sizes)[indices]
    return np.where(np.isnan(values), bin_count, ranks * bin_count // len(values))
