"""The whole procedure under one hypothesis about the rows: search, stack, curve and estimate."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from parzax._bayes_error._classification import ClassificationEvidence
from parzax._bayes_error._disagreement import measure_excess_loss
from parzax._bayes_error._estimator import MAX_GAIN_RATIO, Evidence, OutOfFold, estimate_excess_loss
from parzax._bayes_error._interval import Estimate, compute_margin_of_error
from parzax._bayes_error._learning_curve import ROW_FRACTIONS, LearningCurve, measure_learning_curve
from parzax._bayes_error._regression import RegressionEvidence
from parzax._model_selection import (
    CandidateSequence,
    Executor,
    Folds,
    SearchResult,
    Stack,
    Task,
    compute_cross_fitted_losses,
    compute_stack_loss,
    fit_stack,
    score_rows,
    search_portfolio,
)
from parzax._models import Outcomes
from parzax._utils.subsampling import get_subsample_slice

_MAX_IN_SAMPLE_ROWS = 8000
_MAX_CALIBRATION_VALUES = 2**23
# Without a signal, each pair of labels enters the cross-validated gain twice, once in each role.
# That doubles its variance, so a gain within this many margins does not rule out the baseline.
_NULL_MARGIN_FACTOR = np.sqrt(2)
# The fraction of the loss that the models may never remove: the search ignores gains under 2%. On a
# million rows of normal mixtures, an interval without this allowance lay above the true risk.
_RELATIVE_APPROXIMATION_ERROR = 0.01
_STEEP_CURVE_MARGINS = 3  # a smaller possible fall is often the noise of two small gains


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Assessment:
    folds: Folds
    search: SearchResult
    stack: Stack  # empty if no model beats the baseline
    evidence: Evidence
    training_error: float
    estimate: Estimate

    @property
    def needs_more_rows(self) -> bool:
        """Whether the bias correction exceeds the sampling error, or the curve is still steep."""
        correction = self.evidence.out_of_fold.error - self.estimate.value
        return correction > self._sampling_error or self._is_curve_steep

    @property
    def only_upper_bound(self) -> bool:
        """Whether the curve shows no floor: it has hardly begun to flatten, or it never fell."""
        return self._is_curve_steep or not self.stack

    @property
    def _is_curve_steep(self) -> bool:
        curve = self.evidence.curve
        if estimate_excess_loss(curve)[1] <= curve.approximation_error:
            return False
        earlier_gain, last_gain = curve.gains
        expected, _, optimistic = self.evidence.expected_errors
        is_large = expected - optimistic > _STEEP_CURVE_MARGINS * self._sampling_error
        return bool(is_large and last_gain > MAX_GAIN_RATIO * earlier_gain)

    @property
    def _sampling_error(self) -> float:
        return max(self.evidence.out_of_fold.margin, self.evidence.resolution)


def assess_folds(
    folds: Folds, portfolio: Sequence[CandidateSequence], executor: Executor
) -> Assessment:
    """Search the portfolio, stack its candidates, and estimate the Bayes error."""
    search = search_portfolio(folds, portfolio, executor)
    folds, finalists = search.evaluate_finalists(folds, executor)
    task = folds.task
    outcomes = folds.outcomes
    losses = compute_cross_fitted_losses(folds, finalists)
    baseline = task.predict_baseline(len(losses))
    gains = task.compute_prediction_losses(baseline, outcomes) - losses
    gain = float(outcomes.weights @ gains)
    group_ids = folds.group_ids[folds.validation_indices]
    gain_margin = compute_margin_of_error(gains, outcomes.weights, group_ids)
    if gain <= gain_margin:
        return _assess_baseline(folds, search, max(gain, 0) + gain_margin)

    stack = fit_stack(folds, finalists)
    predictions = _predict_all_rows(folds, stack, executor)
    training_error, generalisation_gap = _evaluate_in_sample(folds, stack, predictions, executor)
    stack_loss = compute_stack_loss(folds, stack)
    is_regression = folds.targets is not None
    curve = dataclasses.replace(
        measure_learning_curve(folds, stack, executor),
        generalisation_gap=generalisation_gap,
        selection_bias=max(0.0, outcomes.weights @ losses - stack_loss),
        measured_excess=measure_excess_loss(folds, stack, executor) if is_regression else None,
        approximation_error=_RELATIVE_APPROXIMATION_ERROR * task.get_loss_scale(stack_loss),
    )
    evidence = _build_evidence(folds, predictions, curve)
    value, (low, high) = evidence.estimate_risk()
    if gain <= _NULL_MARGIN_FACTOR * gain_margin:
        high = max(high, _assess_baseline(folds, search, gain).estimate.interval[1])
    return Assessment(
        folds=folds,
        search=search,
        stack=stack,
        evidence=evidence,
        training_error=training_error,
        estimate=Estimate(value, (low, high)),
    )


def compare_predictions(
    task: Task, predictions: np.ndarray, outcomes: Outcomes, group_ids: np.ndarray
) -> OutOfFold:
    """Return held-out predictions with their errors, and with those of the baseline."""
    errors = task.compute_errors(predictions, outcomes)
    baseline_errors = task.compute_errors(task.predict_baseline(len(predictions)), outcomes)
    return OutOfFold(predictions, errors, baseline_errors, outcomes, group_ids)


def _evaluate_in_sample(
    folds: Folds, stack: Stack, predictions: np.ndarray, executor: Executor
) -> tuple[float, float]:
    """Return the stack's error on training rows, and the gap between its two losses."""
    task = folds.task
    rows = folds.validation_indices
    rows = rows[get_subsample_slice(len(rows), _MAX_IN_SAMPLE_ROWS)]
    outcomes = folds.all_outcomes.select_rows(rows)
    in_sample = _predict_rows(folds, stack, rows, executor, in_sample=True)
    in_sample = task.recalibrate(in_sample, outcomes)
    gaps = task.compute_prediction_losses(predictions[rows], outcomes)
    gaps -= task.compute_prediction_losses(in_sample, outcomes)
    # The subsample's sampling error cancels in the difference between its two errors.
    error_gaps = task.compute_errors(predictions[rows], outcomes) - task.compute_errors(
        in_sample, outcomes
    )
    error = folds.sample_weight @ task.compute_errors(predictions, folds.all_outcomes)
    return max(0.0, error - outcomes.weights @ error_gaps), max(0.0, outcomes.weights @ gaps)


def _assess_baseline(folds: Folds, search: SearchResult, max_gain: float) -> Assessment:
    baseline = folds.task.predict_baseline(len(folds))
    error = float(folds.sample_weight @ folds.task.compute_errors(baseline, folds.all_outcomes))
    point_count = len(ROW_FRACTIONS)
    curve = LearningCurve(losses=np.zeros(point_count), errors=np.full(point_count, error))
    evidence = _build_evidence(folds, baseline, curve)
    # Even a linear model loses half a nat for each parameter, which could hide as much signal.
    parameter_count = folds.preprocessor.width * max(1, folds.task.output_count - 1)
    max_information = max_gain + parameter_count / evidence.out_of_fold.effective_size / 2
    return Assessment(
        folds=folds,
        search=search,
        stack=[],
        evidence=evidence,
        training_error=error,
        estimate=evidence.estimate_risk_without_signal(max_information),
    )


def _build_evidence(folds: Folds, predictions: np.ndarray, curve: LearningCurve) -> Evidence:
    evidence_type = ClassificationEvidence if folds.targets is None else RegressionEvidence
    out_of_fold = compare_predictions(folds.task, predictions, folds.all_outcomes, folds.group_ids)
    return evidence_type(out_of_fold, curve, folds.row_indices)


def _predict_all_rows(folds: Folds, stack: Stack, executor: Executor) -> np.ndarray:
    """Return every row's out-of-fold prediction, recalibrated."""
    predictions = folds.task.predict_baseline(len(folds))
    validation = folds.validation_indices
    predictions[validation] = np.sum([weight * c.predictions for c, weight in stack], 0)
    others = np.setdiff1d(np.arange(len(folds)), validation, assume_unique=True)
    if len(others):
        predictions[others] = _predict_rows(folds, stack, others, executor)
    # The expected error is only as precise as the calibration, so that uses nearly all rows.
    rows = get_subsample_slice(len(folds), _MAX_CALIBRATION_VALUES // folds.task.output_count)
    return folds.task.recalibrate(predictions, folds.all_outcomes.select_rows(rows), rows)


def _predict_rows(
    folds: Folds, stack: Stack, rows: np.ndarray, executor: Executor, in_sample: bool = False
) -> np.ndarray:
    predictions = np.zeros_like(folds.task.predict_baseline(len(rows)))
    for candidate, weight in stack:
        predictions += weight * score_rows(folds, candidate, rows, executor, in_sample)
    return predictions
