"""The excess loss of a regression stack, from the disagreement between its models."""

import numpy as np

from parzax._model_selection import Executor, Folds, Stack, compute_stack_loss, score_dataset
from parzax._utils.subsampling import get_subsample_slice

_MAX_JACKKNIFE_ROWS = 2000  # that the models of every fold predict
# Part of the members' disagreement is variance, which the jackknife has counted. Fractions from
# 0.5 to 1 had equal errors on 55 problems of known risk; 0.5 had the least on smooth functions.
_BIAS_PER_AMBIGUITY = 0.5


def measure_excess_loss(folds: Folds, stack: Stack, executor: Executor) -> float:
    """Return the nats that the stack loses to its variance and to its squared bias.

    The bias is estimated from the ensemble ambiguity: by how much the members'
    mean loss exceeds the loss of their average. It is small where one family fits the truth.
    """
    member_loss = sum(weight * candidate.loss for candidate, weight in stack)
    ambiguity = member_loss - compute_stack_loss(folds, stack)
    relative_variance = _estimate_relative_variance(folds, stack, executor)
    return float(np.log1p(relative_variance) / 2 + _BIAS_PER_AMBIGUITY * ambiguity)


def _estimate_relative_variance(folds: Folds, stack: Stack, executor: Executor) -> float:
    """Return the jackknife variance of the stack's predictions over their mean squared error."""
    rows = folds.validation_indices
    rows = rows[get_subsample_slice(len(rows), _MAX_JACKKNIFE_ROWS)]

    def predict_with_fold(fold_id: int) -> np.ndarray:
        predictions = np.zeros((len(rows), 1))
        for candidate, weight in stack:
            scores = score_dataset(candidate.models[fold_id], folds.data, rows)
            predictions += weight * folds.task.predict(candidate.calibration, scores)
        return predictions

    predictions = np.array(executor.map(predict_with_fold, range(folds.fold_count)))
    # Two folds' models share this fraction of their training rows, and so of their variance.
    overlap = folds.row_fraction * (folds.fold_count - 2) / (folds.fold_count - 1)
    variances = predictions[..., 0].var(axis=0, ddof=1) / (1 - overlap)
    outcomes = folds.all_outcomes.select_rows(rows)
    out_of_fold = predictions[folds.fold_ids[rows], np.arange(len(rows))]
    error = outcomes.weights @ folds.task.compute_errors(out_of_fold, outcomes)
    return float(outcomes.weights @ variances / error) if error else 0.0
