"""Stacking: a weighted average of the candidates' predictions, with the weights of least loss."""

from collections.abc import Callable, Sequence

import numpy as np

from parzax._model_selection._cross_validation import Candidate
from parzax._model_selection._splitting import Folds
from parzax._model_selection._task import Task

type Stack = list[tuple[Candidate, float]]  # candidates with their weights

_MIN_WEIGHT = 0.02  # a smaller one changes nothing, and costs a model
_MAX_ENSEMBLE_SIZE = 4
_MIN_RELATIVE_GAIN = 0.003  # the fraction of the loss that one more member must save


def fit_stacking_weights(
    task: Task, statistics: np.ndarray, sample_weight: np.ndarray
) -> np.ndarray:
    """Return non-negative weights that sum to 1, none of them negligible.

    Args:
        task: Gives the loss.
        statistics: The models' out-of-fold statistics, `(n_models, n_samples)`.
        sample_weight: Non-negative weights that sum to 1, `(n_samples,)`.
    """
    weights = task.fit_stacking_weights(statistics, sample_weight)
    weights[weights < min(_MIN_WEIGHT * weights.sum(), weights.max())] = 0
    return weights / weights.sum()


def fit_stack(folds: Folds, candidates: Sequence[Candidate]) -> Stack:
    """Return the candidates that get a weight."""
    statistics = np.array([candidate.statistics for candidate in candidates])
    weights = fit_stacking_weights(folds.task, statistics, folds.outcomes.weights)
    return [(c, float(weight)) for c, weight in zip(candidates, weights, strict=True) if weight]


def compute_stack_loss(folds: Folds, stack: Stack) -> float:
    """Return the stack's mean loss on the validation rows."""
    sample_weight = folds.outcomes.weights
    statistics = np.sum([weight * candidate.statistics for candidate, weight in stack], 0)
    return float(sample_weight @ folds.task.compute_losses(statistics, sample_weight))


def compute_cross_fitted_losses(folds: Folds, candidates: Sequence[Candidate]) -> np.ndarray:
    """Return each validation row's loss under stacking weights fitted on the other folds."""
    statistics = np.array([candidate.statistics for candidate in candidates])
    fold_ids = folds.fold_ids[folds.validation_indices]
    stacked = np.empty(len(fold_ids))
    for fold_id in np.unique(fold_ids):
        test_mask = fold_ids == fold_id
        train_mask = test_mask if test_mask.all() else ~test_mask  # one fold has no complement
        train_weight = folds.outcomes.select_rows(train_mask).weights
        model_weights = fit_stacking_weights(folds.task, statistics[:, train_mask], train_weight)
        stacked[test_mask] = model_weights @ statistics[:, test_mask]
    return folds.task.compute_losses(stacked, folds.outcomes.weights)


def select_ensemble(
    folds: Folds,
    candidates: Sequence[Candidate],
    get_cost: Callable[[Candidate], float],
    budget: float,
) -> Stack:
    """Stack a few candidates by greedy forward selection, within a budget for their total cost."""
    budget = max(budget, min(get_cost(candidate) for candidate in candidates))
    stack: Stack = []
    required_loss = np.inf
    for _ in range(_MAX_ENSEMBLE_SIZE):
        members = [candidate for candidate, _ in stack]
        remaining = budget - sum(map(get_cost, members))
        additions = [c for c in candidates if c not in members and get_cost(c) <= remaining]
        trials = [fit_stack(folds, [*members, addition]) for addition in additions]
        losses = [compute_stack_loss(folds, trial) for trial in trials]
        if not trials or min(losses) > required_loss:
            break
        stack = trials[np.argmin(losses)]
        required_loss = min(losses) - _MIN_RELATIVE_GAIN * folds.task.get_loss_scale(min(losses))
    return stack
