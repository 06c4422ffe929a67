"""The best value of a classification metric that any classifier could reach."""

import dataclasses
from collections.abc import Callable

import numpy as np

from parzax._bayes_error import (
    COUNT_WEIGHT,
    ClassificationEvidence,
    Estimate,
    OutOfFold,
    compute_interval,
)
from parzax._diagnostics._metrics import (
    METRICS,
    Curves,
    MetricOptions,
    Score,
    build_curve_function,
    check_metric,
)
from parzax._diagnostics._scoring import Ceiling, Scorer
from parzax._models import Outcomes


@dataclasses.dataclass(frozen=True, eq=False)
class ClassificationScorer(Scorer):
    """A metric of class probabilities, each with the thresholds that they imply."""

    options: MetricOptions = MetricOptions()  # noqa: RUF009 (it is immutable)

    def __post_init__(self) -> None:
        check_metric(self.name, self.options)

    @property
    def perfect(self) -> float:
        return METRICS[self.name].perfect

    @property
    def needs_probabilities(self) -> bool:
        return METRICS[self.name].needs_probabilities

    def build_score_function(
        self, predictions: np.ndarray, outcomes: Outcomes
    ) -> Callable[[np.ndarray], float]:
        score = self._build_scorer(predictions, outcomes.weights)
        is_label = _encode_one_hot(outcomes)
        return lambda weights: score(weights[:, None] * is_label)

    def compute_expected_loss(self, evidence: ClassificationEvidence, nats: float) -> float:
        return self.compute_posterior_loss(evidence.out_of_fold, evidence.sharpen(nats))

    def compute_posterior_loss(self, out_of_fold: OutOfFold, posterior: np.ndarray) -> float:
        """Return the loss that `posterior` would have if the labels were drawn from it."""
        weights = out_of_fold.outcomes.weights
        is_present = out_of_fold.outcomes.priors > 0
        if not is_present.all():  # a mean over the classes must not count one that has no rows
            posterior = np.maximum(posterior, 1e-30) * is_present
            posterior /= posterior.sum(1, keepdims=True)
        score = self._build_scorer(posterior, weights)(weights[:, None] * posterior)
        return self.compute_loss(score)

    def estimate_ceiling(self, evidence: ClassificationEvidence, risk: Estimate) -> Ceiling:
        """Return the score that the corrected posterior expects, as `estimate_risk` does."""
        out_of_fold = evidence.out_of_fold
        priors = out_of_fold.outcomes.priors
        reached = self.compute_score(out_of_fold, out_of_fold.predictions)
        baseline = self._build_scorer(np.tile(priors, (len(priors), 1)), priors)(np.diag(priors))
        if self.name == "accuracy":
            margin = out_of_fold.margin
            loss = risk
        else:
            margin = self.compute_margin(out_of_fold, out_of_fold.predictions)
            loss = self._estimate_min_loss(evidence, reached, baseline, margin)
        low, high = sorted(map(self.compute_loss, loss.interval))
        value = self.compute_loss(loss.value)
        return Ceiling(self.name, value, (low, high), reached, margin, baseline, self.perfect)

    def _estimate_min_loss(
        self, evidence: ClassificationEvidence, reached: float, baseline: float, margin: float
    ) -> Estimate:
        priors = evidence.out_of_fold.outcomes.priors
        counted = self.compute_loss(reached)
        baseline_loss = self.compute_loss(baseline)
        expected, corrected, optimistic = (
            self.compute_posterior_loss(evidence.out_of_fold, posterior)
            for posterior in evidence.posteriors
        )
        loss = corrected + COUNT_WEIGHT * (counted - expected)
        loss = float(max(0, min(loss, baseline_loss, counted + margin / 2)))
        calibration_error = counted - expected
        # A ranking or a class mean moves most with one row of the rarest class.
        class_fraction = priors[priors > 0].min() if self.perfect else 1
        interval = compute_interval(
            loss,
            np.hypot(margin, calibration_error),
            bias_below=corrected - optimistic,
            bias_above=expected - corrected,
            resolution=evidence.resolution / (2 * class_fraction),
            bounds=(0, baseline_loss),
        )
        return Estimate(loss, interval)

    def _build_scorer(self, posterior: np.ndarray, weights: np.ndarray) -> Score:
        return METRICS[self.name].build_scorer(posterior, weights, self.options)


def compute_optimal_curves(evidence: ClassificationEvidence, positive: int) -> Curves:
    """Return the curves of the class `positive` that the corrected posterior expects."""
    posterior = evidence.posteriors[1]
    mass = evidence.out_of_fold.outcomes.weights[:, None] * posterior
    return build_curve_function(posterior[:, positive], positive)(mass)


def compute_observed_curves(predictions: np.ndarray, outcomes: Outcomes, positive: int) -> Curves:
    """Return the curves of the class `positive` that `predictions` reach on the labels."""
    mass = outcomes.weights[:, None] * _encode_one_hot(outcomes)
    return build_curve_function(predictions[:, positive], positive)(mass)


def _encode_one_hot(outcomes: Outcomes) -> np.ndarray:
    return outcomes.labels[:, None] == np.arange(len(outcomes.priors))
