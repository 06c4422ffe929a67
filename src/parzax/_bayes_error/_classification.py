"""The error rate that class probabilities expect of themselves, once they are sharpened."""

import dataclasses
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr, softmax

from parzax._bayes_error import _estimator
from parzax._bayes_error._estimator import Evidence
from parzax._bayes_error._interval import Estimate, compute_interval
from parzax._utils.subsampling import get_subsample_slice

_MAX_LOG_SHARPNESS = 6.0  # by then every row is all but certain
_MAX_SHARPENING_VALUES = 2**16
_PRIOR_MATCHING_ITERATIONS = 4


@dataclasses.dataclass(frozen=True, eq=False)
class ClassificationEvidence(Evidence):
    @property
    def resolution(self) -> float:
        return 1 / self.out_of_fold.effective_size

    @property
    def max_risk(self) -> float:
        return 1 - 1 / len(self.out_of_fold.outcomes.priors)

    @cached_property
    def posteriors(self) -> tuple[np.ndarray, ...]:
        """The probabilities behind each of `expected_errors`."""
        return tuple(map(self.sharpen, (0, *_estimator.estimate_excess_loss(self.curve))))

    @cached_property
    def expected_errors(self) -> tuple[float, ...]:
        return tuple(map(self.compute_posterior_error, self.posteriors))

    def compute_expected_error(self, nats: float) -> float:
        return self.compute_posterior_error(self.sharpen(nats))

    def compute_posterior_error(self, posterior: np.ndarray) -> float:
        """Return the mean of `1 - max p`: the error rate that a posterior expects of itself."""
        return float(self.out_of_fold.outcomes.weights @ (1 - posterior.max(1)))

    def sharpen(self, nats: float) -> np.ndarray:
        """Return the posterior at the temperature that lowers its entropy by `nats`.

        Each class gets a logit bias that keeps its mean probability. Which rows a better model
        would get right is unknown, but how confident it would be is known.
        """
        posterior = self.out_of_fold.predictions
        if nats == 0:
            return posterior
        max_rows = max(2000, _MAX_SHARPENING_VALUES // posterior.shape[1])
        subset = get_subsample_slice(len(posterior), max_rows)
        scores = np.log(np.maximum(posterior, 1e-30))
        weights = self.out_of_fold.outcomes.select_rows(subset).weights
        priors = weights @ posterior[subset] + 1e-12

        def compute_entropy(log_sharpness: float) -> float:
            logits = np.exp(log_sharpness) * scores[subset]
            biases = _match_priors(logits, weights, priors)
            return weights @ entr(softmax(logits + biases, 1)).sum(1)

        target = compute_entropy(0) - nats
        bound = np.sign(nats) * _MAX_LOG_SHARPNESS
        is_reachable = (compute_entropy(bound) - target) * nats < 0
        if is_reachable:
            bound = brentq(lambda value: compute_entropy(value) - target, 0, bound, xtol=1e-4)
        logits = np.float32(np.exp(bound)) * scores
        biases = _match_priors(logits[subset], weights, priors)
        return softmax(logits + biases.astype(np.float32), 1)

    def compute_influences(self) -> np.ndarray:
        """A label acts through the calibration, which equates the entropy with the log loss."""
        posterior = self.out_of_fold.predictions
        outcomes = self.out_of_fold.outcomes
        log_posterior = np.log(np.maximum(posterior, 1e-30))
        entropies = entr(posterior).sum(1)
        sharper = softmax(1.05 * log_posterior, 1)
        entropy_change = outcomes.weights @ (entropies - entr(sharper).sum(1))
        error_change = self.expected_errors[0] - self.compute_posterior_error(sharper)
        surprises = -outcomes.own(log_posterior) - entropies
        influences = 1 - posterior.max(1) + error_change / max(entropy_change, 1e-12) * surprises
        return influences + _estimator.COUNT_WEIGHT * (self.out_of_fold.errors - influences)

    def estimate_risk_without_signal(self, max_information: float) -> Estimate:
        """The information bounds how far the error could fall, as in Pinsker's inequality."""
        out_of_fold = self.out_of_fold
        rival_count = len(out_of_fold.outcomes.priors) - 1
        error = out_of_fold.error
        interval = compute_interval(
            error,
            out_of_fold.margin,
            bias_below=np.sqrt(2 * max_information * error * (1 - error)),
            bias_above=out_of_fold.margin * np.sqrt(np.log(rival_count)),  # the largest of many
            resolution=self.resolution,
            bounds=(0, self.max_risk),
        )
        return Estimate(error, interval)

    def compute_confusion(self) -> np.ndarray:
        """Return `[i, j]`: the fraction of the expected errors that predict `j` for class `i`."""
        posterior = self.out_of_fold.predictions
        predicted = posterior.argmax(1)
        masses = self.out_of_fold.outcomes.weights * posterior.T
        confusion = np.array([np.bincount(predicted, mass, len(masses)) for mass in masses])
        np.fill_diagonal(confusion, 0)
        return confusion / max(confusion.sum(), 1e-300)


def _match_priors(logits: np.ndarray, weights: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return the logit biases that give each class its prior as its mean probability."""
    biases = np.zeros(len(priors))
    for _ in range(_PRIOR_MATCHING_ITERATIONS):
        biases += np.log(priors / (weights @ softmax(logits + biases, 1) + 1e-12))
    return biases
