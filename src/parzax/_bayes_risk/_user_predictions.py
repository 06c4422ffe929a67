"""The predictions of the user's own model, as evidence in a result."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from parzax import _diagnostics
from parzax._bayes_error import Evidence, OutOfFold, compare_predictions
from parzax._bayes_risk._scores import compute_scores
from parzax._diagnostics import Headroom

if TYPE_CHECKING:
    from parzax._bayes_risk._base_result import RiskResult


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class UserPredictions:
    """The held-out predictions of the user's own model.

    Attributes:
        table_predictions: For each row of the table, `(n_rows, n_outputs)`.
        out_of_fold: Those for the test rows, with their errors.
        is_suspicious: Whether they are too good to be taken as evidence.
    """

    table_predictions: np.ndarray
    out_of_fold: OutOfFold
    is_suspicious: bool

    @property
    def has_only_labels(self) -> bool:
        """Whether they are predicted classes, without probabilities."""
        predictions = self.out_of_fold.predictions
        return predictions.shape[1] > 1 and bool(np.isin(predictions, (0, 1)).all())


def add_predictions[R: "RiskResult"](result: R, table_predictions: np.ndarray) -> R:
    """Return `result` with a user's predictions, `(n_rows, n_outputs)`, as further evidence."""
    task = result._extras.task
    ours = result._test_evidence.out_of_fold
    rows = result._test_evidence.row_indices
    is_missing = ~np.isfinite(table_predictions[rows]).all(1)
    if is_missing.any():
        raise ValueError(f"`predictions` has none for row {rows[is_missing].min()}")
    theirs = compare_predictions(task, table_predictions[rows], ours.outcomes, ours.group_ids)
    plausible_risk = result.interval[0] if result.only_upper_bound else result.risk
    user_predictions = UserPredictions(
        table_predictions=table_predictions,
        out_of_fold=theirs,
        is_suspicious=_diagnostics.is_implausibly_accurate(ours, theirs, plausible_risk),
    )
    result = dataclasses.replace(result, _user_predictions=user_predictions)
    if user_predictions.is_suspicious:
        return result
    stack_risk = result.risk
    if result._test_evidence is result._evidence[0]:  # nothing may be fitted to other test rows
        evidence = _diagnostics.pool_evidence(task, result._evidence[0], theirs.predictions)
        result = _replace_evidence(result, evidence)
    interval = (min(result.interval[0], theirs.error), result.interval[1])
    risk = min(result.risk, theirs.error)
    # For text or images, one alternative is the main estimate itself, with a closed interval.
    low, high = result._evidence[0].estimate_risk().interval
    alternatives = tuple(
        other._replace(risk=risk, interval=(min(low, risk), high))
        if other.risk == stack_risk != risk
        else other
        for other in result.alternatives
    )
    return dataclasses.replace(result, risk=risk, interval=interval, alternatives=alternatives)


def estimate_user_headroom(result: "RiskResult") -> Headroom:
    """Return the excess risk of the predictions that `result` holds."""
    assert result._user_predictions is not None
    error = result._user_predictions.out_of_fold.error
    if result._user_predictions.is_suspicious:
        return result._headroom_type(0.0, (0.0, error), error, risk=error, suspicious=True)
    comparison = compute_scores(result, result._build_scorer(result._error_metric)).comparison
    assert comparison is not None
    return result._headroom_type(*comparison.headroom, error, result.risk, suspicious=False)


def _replace_evidence[R: "RiskResult"](result: R, evidence: Evidence) -> R:
    if evidence is result._evidence[0]:
        return result
    others = result._evidence[1:]
    estimate = evidence.estimate_risk()
    limits = [*estimate.interval]
    limits += [limit for other in others for limit in other.estimate_risk().interval]
    limits += [result.interval[0]] if result.only_upper_bound else []
    predictions = result._table_predictions.copy()
    predictions[evidence.row_indices] = evidence.out_of_fold.predictions
    return dataclasses.replace(
        result,
        **result._get_prediction_fields(predictions),
        risk=estimate.value,
        interval=(min(limits), max(limits)),
        held_out=evidence.out_of_fold.error,
        _evidence=(evidence, *others),
        _test_evidence=evidence,
    )
