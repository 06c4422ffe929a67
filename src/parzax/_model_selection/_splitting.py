"""Stratified group folds, and the subsets of them that cheaper evaluations use."""

import dataclasses
import hashlib
from functools import cached_property
from typing import Self

import numpy as np

from parzax._dependence import Hypothesis
from parzax._model_selection._observations import collect_observations
from parzax._model_selection._problem import Problem
from parzax._model_selection._task import ClassificationTask, RegressionTask, Task
from parzax._models import Outcomes, Sample
from parzax._preprocessing import Preprocessor
from parzax._utils.checks import check_count
from parzax.tables import Dataset

FOLD_COUNT = 5
_MAX_VALIDATION_ROWS = 30_000  # enough to rank candidates, whose errors are correlated
_MAX_VALIDATION_SCORES = 2**21  # bounds each candidate's memory where classes are many
_MAX_BALANCED_GROUPS = 2000  # that are assigned one by one


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Folds:
    """The observations of one search. All arrays but `observation_indices` have one entry each.

    Attributes:
        preprocessor: Holds the observations' features.
        task: The loss and the calibration.
        labels: Class indices, or the quantile bins of a numeric target.
        targets: That target, or None.
        sample_weight: They sum to 1.
        group_ids: Observations of one group are dependent, and share a fold.
        fold_ids: The fold in which each is held out.
        row_indices: The table row that each comes from.
        observation_indices: For each table row, its observation or -1.
        has_redundant_groups: Whether a group tells little more than one of its observations.
        time_columns: Columns from which a model could infer the groups.
        fold_count: Only the first so many folds are evaluated.
        row_fraction: The fraction of each fold's training rows that is used.
    """

    preprocessor: Preprocessor
    task: Task
    labels: np.ndarray
    targets: np.ndarray | None
    sample_weight: np.ndarray
    group_ids: np.ndarray
    fold_ids: np.ndarray
    row_indices: np.ndarray
    observation_indices: np.ndarray
    has_redundant_groups: bool
    time_columns: tuple[int, ...]
    class_count: int
    costs: np.ndarray | None
    seed: int
    fold_count: int
    row_fraction: float = 1

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def data(self) -> Dataset:
        return self.preprocessor.data

    @cached_property
    def priors(self) -> np.ndarray:
        return np.bincount(self.labels, self.sample_weight, self.class_count)

    @cached_property
    def validation_indices(self) -> np.ndarray:
        """The observations that candidates are compared on: all held-out ones, unless very many."""
        max_rows = min(_MAX_VALIDATION_ROWS, _MAX_VALIDATION_SCORES // self.task.output_count)
        indices = np.sort(np.random.default_rng(self.seed).permutation(len(self))[:max_rows])
        return indices[self.fold_ids[indices] < self.fold_count]

    @cached_property
    def outcomes(self) -> Outcomes:
        """The labels and weights of the validation rows."""
        return self.all_outcomes.select_rows(self.validation_indices)

    @property
    def all_outcomes(self) -> Outcomes:
        targets = self.labels if self.targets is None else self.targets
        return Outcomes(targets, self.sample_weight, self.priors)

    @cached_property
    def training_samples(self) -> list[Sample]:
        """Each evaluated fold's training rows."""
        return [self.get_sample(self.fold_ids != fold_id) for fold_id in range(self.fold_count)]

    def get_sample(self, mask: np.ndarray) -> Sample:
        """Return `row_fraction` of the masked observations as a training sample."""
        rows = np.flatnonzero(mask)
        if self.row_fraction < 1:
            rows = self._subsample_groups(rows)
        weights = self.sample_weight[rows]
        targets = None
        if isinstance(self.task, RegressionTask) and self.targets is not None:
            targets = ((self.targets[rows] - self.task.mean) / self.task.std).astype(np.float32)
        return Sample(
            views=self.preprocessor,
            rows=rows,
            labels=self.labels[rows],
            weights=weights / weights.sum(),
            groups=self.group_ids[rows],
            classes=self.class_count,
            costs=self.costs,
            alike=self.has_redundant_groups,
            targets=targets,
        )

    def limit_folds(
        self, min_rows: int, min_folds: int = 1, rows: np.ndarray | None = None
    ) -> Self:
        """Evaluate only as many folds as hold `min_rows` of `rows`: by default, validation rows."""
        rows = self.validation_indices if rows is None else rows
        cumulative = np.bincount(self.fold_ids[rows], minlength=self.fold_count).cumsum()
        fold_count = max(min_folds, 1 + int(cumulative.searchsorted(min_rows)))
        if fold_count >= self.fold_count:
            return self
        return dataclasses.replace(self, fold_count=fold_count)

    def subsample(self, fraction: float) -> Self:
        """Train on this fraction of the training rows. Its inverse must be an integer."""
        if fraction == 1:
            return self
        return dataclasses.replace(self, row_fraction=self.row_fraction * fraction)

    def compute_digest(self) -> bytes:
        """Return a hash that is equal in processes that were given the same rows and options."""
        digest = hashlib.sha256(repr((self.seed, self.fold_count, self.row_fraction)).encode())
        costs = np.empty(0) if self.costs is None else self.costs
        for array in (self.data.values, *self.all_outcomes, self.group_ids, costs):
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()

    def _subsample_groups(self, rows: np.ndarray) -> np.ndarray:
        """Take whole groups, evenly from each class. A smaller fraction's are in a larger one's."""
        _, first, inverse = np.unique(self.group_ids[rows], return_index=True, return_inverse=True)
        rng = np.random.default_rng([self.seed, len(rows), int(rows.sum())])
        ranks = np.argsort(np.lexsort((rng.random(len(first)), self.labels[rows[first]])))
        return rows[ranks[inverse] % round(1 / self.row_fraction) == 0]


def make_folds(problem: Problem, hypothesis: Hypothesis, seed: int) -> Folds:
    """Split the observations of a hypothesis into folds."""
    rng = np.random.default_rng(check_count("seed", seed, minimum=0))
    class_count = len(problem.classes)
    observations = collect_observations(problem, hypothesis)
    row_indices = observations.row_indices
    labels = observations.labels
    sample_weight = observations.sample_weight
    block_ids = observations.group_ids
    if problem.block_ids is not None:
        block_ids = np.unique(problem.block_ids[row_indices], return_inverse=True)[1]
    if not block_ids.any():
        unit = "group" if len(row_indices) > 1 else "sample"
        raise ValueError(f"there is only one {unit}, so none can be held out")
    fold_ids = assign_folds(rng, labels, block_ids, class_count)
    task: Task = ClassificationTask(np.bincount(labels, sample_weight, class_count), problem.costs)
    targets = observations.targets
    if targets is not None:
        mean = sample_weight @ targets
        task = RegressionTask(mean, np.sqrt(sample_weight @ (targets - mean) ** 2))
    return Folds(
        preprocessor=Preprocessor(problem.data[row_indices], labels, hypothesis.masked_columns),
        task=task,
        labels=labels,
        targets=targets,
        sample_weight=sample_weight,
        group_ids=observations.group_ids,
        fold_ids=fold_ids,
        row_indices=row_indices,
        observation_indices=observations.observation_indices,
        has_redundant_groups=hypothesis.has_redundant_groups,
        time_columns=hypothesis.time_columns,
        class_count=class_count,
        costs=problem.costs,
        seed=seed,
        fold_count=int(fold_ids.max()) + 1,
    )


def assign_folds(
    rng: np.random.Generator, labels: np.ndarray, group_ids: np.ndarray, class_count: int
) -> np.ndarray:
    """Return each row's fold. Groups are assigned round-robin, class by class.

    The largest groups could unbalance the folds, so each joins the fold with least of its classes.
    """
    _, first_rows, sizes = np.unique(group_ids, return_index=True, return_counts=True)
    fold_count = min(FOLD_COUNT, len(sizes))
    tie_breaks = rng.random(len(sizes))
    group_folds = np.empty(len(sizes), int)
    order = np.lexsort((tie_breaks, sizes, labels[first_rows]))
    group_folds[order] = np.arange(len(sizes)) % fold_count
    large_groups = np.lexsort((tie_breaks, -sizes))[: min(_MAX_BALANCED_GROUPS, (sizes > 1).sum())]
    if len(large_groups) < fold_count:
        return group_folds[group_ids]
    fold_contents = np.zeros((fold_count, class_count))
    class_sizes = np.maximum(np.bincount(labels, minlength=class_count), 1)
    sorted_labels = labels[np.argsort(group_ids)]
    ends = np.cumsum(sizes)
    for rank, group in enumerate(large_groups):
        group_labels = sorted_labels[ends[group] - sizes[group] : ends[group]]
        contents = np.bincount(group_labels, minlength=class_count) / class_sizes
        overlap = fold_contents @ contents + 1e-9 * fold_contents.sum(1)
        group_folds[group] = rank if rank < fold_count else overlap.argmin()
        fold_contents[group_folds[group]] += contents
    return group_folds[group_ids]
