"""The stack's validation loss and error with a quarter, half and all of the training rows."""

import dataclasses

import numpy as np

from parzax._model_selection import Executor, Folds, Stack, cross_validate_each

ROW_FRACTIONS = (0.25, 0.5, 1.0)
_VALIDATION_ROWS = 4000  # large tables need only some of their folds for the curve
_MIN_MEMBER_WEIGHT = 0.08  # members with less hardly move the curve


@dataclasses.dataclass(frozen=True, kw_only=True)
class LearningCurve:
    """The stack's performance as the sample grows. Losses are in nats.

    Attributes:
        losses: The validation loss at each of `ROW_FRACTIONS`.
        errors: The validation error at each.
        generalisation_gap: By how much the validation loss exceeds the training loss.
        selection_bias: The loss saved by fitting the stack to the validation rows themselves.
        measured_excess: The loss above its minimum by `measure_excess_loss`, or None for classes.
        approximation_error: An excess loss that more rows would not remove, and that the search
            cannot rule out.
    """

    losses: np.ndarray
    errors: np.ndarray
    generalisation_gap: float = 0.0
    selection_bias: float = 0.0
    measured_excess: float | None = None
    approximation_error: float = 0.0

    @property
    def gains(self) -> np.ndarray:
        """The loss that each of the two doublings saved."""
        return np.maximum(-np.diff(self.losses), 0)


def measure_learning_curve(folds: Folds, stack: Stack, executor: Executor) -> LearningCurve:
    """Train the stack's main members again on fewer rows, keeping their weights."""
    curve_folds = folds.limit_folds(_VALIDATION_ROWS)
    min_weight = min(_MIN_MEMBER_WEIGHT, max(weight for _, weight in stack))
    members = [(candidate, weight) for candidate, weight in stack if weight >= min_weight]
    families = [candidate.family for candidate, _ in members]
    splits = [curve_folds.subsample(fraction) for fraction in reversed(ROW_FRACTIONS[:-1])]
    runs = reversed(cross_validate_each(splits, families, executor))
    points = [[candidate.predictions for candidate in run] for run in runs]
    executor.report_progress(0.6)
    is_used = folds.fold_ids[folds.validation_indices] < curve_folds.fold_count
    points.append([candidate.predictions[is_used] for candidate, _ in members])

    task = folds.task
    outcomes = curve_folds.outcomes
    weights = [weight for _, weight in members]
    averages = [task.recalibrate(np.average(point, 0, weights), outcomes) for point in points]
    losses = [task.compute_prediction_losses(average, outcomes) for average in averages]
    errors = [task.compute_errors(average, outcomes) for average in averages]
    return LearningCurve(losses=losses @ outcomes.weights, errors=errors @ outcomes.weights)
