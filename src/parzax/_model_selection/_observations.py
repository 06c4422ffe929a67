"""From the rows of a table to observations, each with one label and a positive weight."""

import dataclasses

import numpy as np

from parzax._dependence import Hypothesis
from parzax._model_selection._problem import Problem
from parzax._utils import limits


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """All arrays but `observation_indices` have one entry for each observation.

    Attributes:
        row_indices: The table row that each comes from.
        labels: Class indices, or the quantile bins of a numeric target.
        targets: That target, or None.
        sample_weight: They sum to 1.
        group_ids: Consecutive integers. Observations of one group are dependent.
        observation_indices: For each table row, its first observation or -1.
    """

    row_indices: np.ndarray
    labels: np.ndarray
    targets: np.ndarray | None
    sample_weight: np.ndarray
    group_ids: np.ndarray
    observation_indices: np.ndarray


def collect_observations(problem: Problem, hypothesis: Hypothesis) -> Observations:
    """Return a hypothesis's observations. A row of votes gives one for each class that has some."""
    if problem.vote_fractions is None:
        source_indices = np.flatnonzero(hypothesis.sample_weight)
        labels = problem.labels[hypothesis.row_indices[source_indices]]
        weights = hypothesis.sample_weight[source_indices]
    else:
        vote_weights = _merge_vote_weights(problem, hypothesis)
        source_indices, labels = np.nonzero(vote_weights)
        limits.check_table(len(labels), problem.data.shape[1])
        weights = vote_weights[source_indices, labels]

    first_indices = np.full(len(hypothesis.row_indices) + 1, -1)  # the last is for index -1
    kept_indices, first_occurrences = np.unique(source_indices, return_index=True)
    first_indices[kept_indices] = first_occurrences
    row_indices = hypothesis.row_indices[source_indices]
    return Observations(
        row_indices=row_indices,
        labels=labels,
        targets=None if problem.targets is None else problem.targets[row_indices],
        sample_weight=weights / hypothesis.sample_weight.sum(),
        group_ids=np.unique(hypothesis.group_ids[source_indices], return_inverse=True)[1],
        observation_indices=first_indices[hypothesis.observation_indices],
    )


def _merge_vote_weights(problem: Problem, hypothesis: Hypothesis) -> np.ndarray:
    """Divide each weight of the hypothesis among the classes, as its rows' votes are divided."""
    is_used = hypothesis.observation_indices >= 0
    merged = np.zeros((len(hypothesis.row_indices), len(problem.classes)))
    np.add.at(merged, hypothesis.observation_indices[is_used], problem.vote_weights[is_used])
    return merged * (hypothesis.sample_weight / merged.sum(1))[:, None]
