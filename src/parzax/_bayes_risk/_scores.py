"""A result in one metric: the ceiling, the user's own score, and the verdict on a target."""

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from parzax import _diagnostics
from parzax._bayes_error import Estimate, compute_interval
from parzax._diagnostics import Ceiling, Scorer, Verdict

if TYPE_CHECKING:
    from parzax._bayes_risk._base_result import RiskResult


class Target(NamedTuple):
    scorer: Scorer
    value: float


class Comparison(NamedTuple):
    """The user's predictions in one metric.

    Attributes:
        score: Their held-out score.
        headroom: By how much that falls short of the ceiling.
        deficit: By how much it falls short of what was reached here. It may be negative.
    """

    score: float
    headroom: Estimate
    deficit: Estimate


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Scores:
    """Everything that a report says in one metric.

    Attributes:
        scorer: The metric.
        ceiling: Its Bayes-optimal value, and what was reached here.
        target: The score that the user needs, if there is one.
        comparison: The user's predictions, if they are evidence and have a score in this metric.
        is_disputed: Whether predictions that are too good to be evidence meet the target.
    """

    scorer: Scorer
    ceiling: Ceiling
    target: float | None
    comparison: Comparison | None
    is_disputed: bool

    @property
    def verdict(self) -> Verdict | None:
        """The verdict on the target, which no observed score contradicts."""
        if self.target is None:
            return None
        observed = [self.ceiling.reached] + ([self.comparison.score] if self.comparison else [])
        ceiling = self.ceiling._replace(
            reached=min(observed, key=self.scorer.compute_loss),
            open_ended=self.ceiling.open_ended or self.is_disputed,
        )
        return ceiling.verdict(self.target)

    @property
    def negligible_gain(self) -> float:
        """A smaller gain could not be told from the sampling error of the score."""
        return self.ceiling.margin / 2

    def compute_gain(self, old_score: float, new_score: float) -> float:
        """Return by how much `new_score` is better."""
        return self.scorer.compute_loss(old_score) - self.scorer.compute_loss(new_score)


def compute_scores(result: "RiskResult", scorer: Scorer, target: float | None = None) -> Scores:
    """Return the result in the metric of `scorer`."""
    ceiling = estimate_ceiling(result, scorer)
    score = score_user_predictions(result, scorer)
    comparison = None
    is_disputed = False
    if score is not None and result._has_user_evidence:
        comparison = _compare_user_score(result, scorer, ceiling, score)
    elif score is not None and target is not None:
        is_disputed = scorer.compute_loss(score) <= scorer.compute_loss(target)
    return Scores(
        scorer=scorer,
        ceiling=ceiling,
        target=target,
        comparison=comparison,
        is_disputed=is_disputed,
    )


def estimate_ceiling(result: "RiskResult", scorer: Scorer) -> Ceiling:
    """Return the main hypothesis's ceiling, with an interval that spans all the evidence."""
    ceiling = scorer.estimate_ceiling(result._evidence[0], result._estimate)
    limits = [*ceiling.interval]
    for other in result._evidence[1:]:
        limits += scorer.estimate_ceiling(other, other.estimate_risk()).interval
    # The floor that text or images leave open says nothing about metrics other than the error.
    has_open_floor = result.only_upper_bound and result._extras.schema.has_unstructured_columns
    if has_open_floor and scorer.name not in ("accuracy", "mse", "rmse", "r2"):
        limits.append(scorer.perfect)
    user_score = score_user_predictions(result, scorer) if result._has_user_evidence else None
    if user_score is not None:
        ceiling = ceiling._replace(value=min(ceiling.value, user_score, key=scorer.compute_loss))
        limits.append(ceiling.value)
    if result._test_evidence is not result._evidence[0]:
        tested = result._test_evidence.out_of_fold
        ceiling = ceiling._replace(
            reached=scorer.compute_score(tested, tested.predictions),
            margin=scorer.compute_margin(tested, tested.predictions),
        )
    has_unused_columns = bool(result._extras.schema.excluded_by_guess)
    is_unreliable = result.is_sample_too_small or result._has_error_shift
    is_open_ended = result.only_upper_bound or has_unused_columns or is_unreliable
    return ceiling._replace(interval=(min(limits), max(limits)), open_ended=is_open_ended)


def score_user_predictions(result: "RiskResult", scorer: Scorer) -> float | None:
    """Return the held-out score of the user's predictions, or None if they have none."""
    user = result._user_predictions
    if user is None or (user.has_only_labels and scorer.needs_probabilities):
        return None
    return scorer.compute_score(user.out_of_fold, user.out_of_fold.predictions)


def _compare_user_score(
    result: "RiskResult", scorer: Scorer, ceiling: Ceiling, score: float
) -> Comparison:
    assert result._user_predictions is not None
    user_out_of_fold = result._user_predictions.out_of_fold
    evidence = result._evidence[0]
    stack_out_of_fold = result._test_evidence.out_of_fold
    margin = scorer.compute_margin(
        user_out_of_fold, user_out_of_fold.predictions, reference=stack_out_of_fold.predictions
    )
    loss = scorer.compute_loss(score)
    deficit = loss - scorer.compute_loss(ceiling.reached)
    deficit_interval = compute_interval(deficit, margin, bounds=(-np.inf, loss))
    if evidence is not result._test_evidence:  # the ceiling comes from other rows: no noise cancels
        margin = np.hypot(
            scorer.compute_margin(user_out_of_fold, user_out_of_fold.predictions),
            scorer.compute_margin(evidence.out_of_fold, evidence.out_of_fold.predictions),
        )
    headroom = _diagnostics.estimate_headroom(scorer, evidence, ceiling, score, margin)
    return Comparison(score, headroom, Estimate(deficit, deficit_interval))
