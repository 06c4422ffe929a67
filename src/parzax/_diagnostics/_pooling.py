"""A user's predictions as further evidence: their best combination with the stack's."""

import dataclasses

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from parzax._bayes_error import Evidence, compare_predictions, estimate_excess_loss
from parzax._model_selection import RegressionTask, Task
from parzax._models import Outcomes
from parzax._utils.subsampling import get_subsample_slice

_MIN_PROBABILITY = 1e-4
_MAX_POOLING_ROWS = 50_000


def pool_evidence[E: Evidence](task: Task, evidence: E, predictions: np.ndarray) -> E:
    """Return the evidence of both models together, or `evidence` if `predictions` add nothing.

    Args:
        task: The kind of target.
        evidence: That of the stack.
        predictions: Another model's, for the same observations, `(n_samples, n_outputs)`.
    """
    out_of_fold = evidence.out_of_fold
    outcomes = out_of_fold.outcomes
    pool = _blend_means if isinstance(task, RegressionTask) else _pool_posteriors
    pooled = pool(out_of_fold.predictions, predictions, outcomes)
    gains = task.compute_prediction_losses(out_of_fold.predictions, outcomes)
    gains -= task.compute_prediction_losses(pooled, outcomes)
    gain = float(outcomes.weights @ gains)
    user_error = outcomes.weights @ task.compute_errors(predictions, outcomes)
    if gain <= out_of_fold.compute_margin(gains) and user_error >= out_of_fold.error:
        return evidence
    # `gain` is part of the estimated excess loss, so it must not be subtracted twice.
    likely_excess, _ = estimate_excess_loss(evidence.curve)
    realised = min(gain, max(likely_excess, 0))
    selection_bias = evidence.curve.selection_bias + realised
    return dataclasses.replace(
        evidence,
        out_of_fold=compare_predictions(task, pooled, outcomes, out_of_fold.group_ids),
        curve=dataclasses.replace(evidence.curve, selection_bias=selection_bias),
    )


def _blend_means(
    stack_predictions: np.ndarray, user_predictions: np.ndarray, outcomes: Outcomes
) -> np.ndarray:
    """Return the convex combination of least squared error."""
    residuals = outcomes.labels - stack_predictions[:, 0]
    differences = (user_predictions - stack_predictions)[:, 0]
    covariance = outcomes.weights @ (residuals * differences)
    weight = covariance / max(outcomes.weights @ differences**2, 1e-300)
    return stack_predictions + np.clip(weight, 0, 1) * (user_predictions - stack_predictions)


def _pool_posteriors(
    stack_predictions: np.ndarray, user_predictions: np.ndarray, outcomes: Outcomes
) -> np.ndarray:
    """Return the log-linear pool of maximum likelihood.

    Its logits are a non-negative combination of both log probabilities and of an indicator of the
    class that `user_predictions` ranks first.
    """
    classes = np.arange(stack_predictions.shape[1])
    terms = [
        np.log(np.maximum(stack_predictions, 1e-30)),
        np.log(np.maximum(user_predictions, _MIN_PROBABILITY)),
        user_predictions.argmax(1)[:, None] == classes,
    ]
    features = np.stack(terms, -1, dtype=np.float32)
    subset = get_subsample_slice(len(stack_predictions), _MAX_POOLING_ROWS)
    is_label = outcomes.labels[subset, None] == classes
    weights = outcomes.weights[subset]

    def compute_objective(exponents: np.ndarray) -> tuple[float, np.ndarray]:
        log_posterior = log_softmax(features[subset] @ exponents, 1)
        residuals = weights[:, None] * (np.exp(log_posterior) - is_label)
        return -weights @ log_posterior[is_label], np.tensordot(residuals, features[subset], 2)

    exponents = minimize(compute_objective, [1.0, 0, 0], jac=True, bounds=[(0, 20)] * 3).x
    return np.exp(log_softmax(features @ exponents, 1))
