"""The estimator of the Bayes risk, from out-of-fold predictions and the learning curve.

1. `estimate_excess_loss` gives the loss `b` that the finite sample costs the models.
2. The task's `Evidence` gives the error that a model with that much less loss would expect.
3. `Evidence.estimate_risk` averages that with the counted error, and adds the interval.

`benchmarks/fit_estimator.py` fits the constants, leaving problems out.
"""

import abc
import dataclasses
from functools import cached_property

import numpy as np

from parzax._bayes_error._interval import (
    Estimate,
    compute_effective_sample_size,
    compute_interval,
    compute_margin_of_error,
)
from parzax._bayes_error._learning_curve import LearningCurve
from parzax._models import Outcomes

EXCESS_PER_GAIN = 1.0  # the excess loss, over the loss that a doubling of the rows saves
COUNT_WEIGHT = 0.5  # of the counted error; the rest is the expected error, which is less noisy
MAX_GAIN_RATIO = 0.8  # of successive doublings: the lower limit allows for four more gains
_GAIN_NOISE = 0.004  # nats; gains this small say nothing about their ratio


@dataclasses.dataclass(frozen=True, eq=False)
class OutOfFold:
    """The stack's predictions for rows that it was not trained on.

    Attributes:
        predictions: Class probabilities or means, `(n_samples, n_outputs)`.
        errors: Each row's misclassification, as 0 or 1, or its squared error.
        baseline_errors: The same for a model that sees no features.
        outcomes: The rows' targets and weights.
        group_ids: Their groups.
    """

    predictions: np.ndarray
    errors: np.ndarray
    baseline_errors: np.ndarray
    outcomes: Outcomes
    group_ids: np.ndarray

    @cached_property
    def error(self) -> float:
        return float(self.outcomes.weights @ self.errors)

    @cached_property
    def baseline_error(self) -> float:
        return float(self.outcomes.weights @ self.baseline_errors)

    @cached_property
    def margin(self) -> float:
        """Half the 95% interval of `error`."""
        return self.compute_margin(self.errors)

    @cached_property
    def effective_size(self) -> float:
        return compute_effective_sample_size(self.outcomes.weights, self.group_ids)

    def compute_margin(self, values: np.ndarray) -> float:
        return compute_margin_of_error(values, self.outcomes.weights, self.group_ids)


def estimate_excess_loss(curve: LearningCurve) -> tuple[float, float]:
    """Return the likely and the largest plausible excess of the loss over its minimum, in nats.

    For a model of fixed size the excess halves with each doubling of the rows, so it equals the
    last doubling's gain. `curve.measured_excess`, if there is one, replaces that estimate. At most
    the excess is twice the larger of the two, or the sum of all further gains if they shrink as
    slowly as they have so far. Neither exceeds the gap to the training loss, except that the
    largest is at least `curve.approximation_error`.
    """
    earlier_gain, last_gain = curve.gains
    gain = (earlier_gain / 2 + last_gain) / 2  # both terms estimate the last gain
    extrapolated = EXCESS_PER_GAIN * gain
    excess = extrapolated if curve.measured_excess is None else curve.measured_excess
    ratio = min(last_gain / (earlier_gain + _GAIN_NOISE), MAX_GAIN_RATIO)
    max_excess = max(2 * excess, 2 * extrapolated, last_gain * ratio / (1 - ratio))
    gap = curve.generalisation_gap
    max_excess = max(min(max_excess, gap), curve.approximation_error)
    return float(min(excess, gap) - curve.selection_bias), float(max_excess)


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence(abc.ABC):
    """Everything that the estimates are computed from, under one hypothesis about the rows."""

    out_of_fold: OutOfFold
    curve: LearningCurve
    row_indices: np.ndarray  # the table row that each observation comes from

    @property
    @abc.abstractmethod
    def resolution(self) -> float:
        """The change in the error that one more wrong prediction would make."""

    @property
    @abc.abstractmethod
    def max_risk(self) -> float:
        """The largest Bayes risk that any population could have."""

    @abc.abstractmethod
    def compute_expected_error(self, nats: float) -> float:
        """Return the error that a model would expect whose loss were `nats` lower."""

    @abc.abstractmethod
    def compute_influences(self) -> np.ndarray:
        """Return values whose weighted mean has the sampling variance of the estimate."""

    @abc.abstractmethod
    def estimate_risk_without_signal(self, max_information: float) -> Estimate:
        """Return the baseline's error, where the features hold at most so many nats."""

    @cached_property
    def expected_errors(self) -> tuple[float, ...]:
        """As the stack is, without its likely excess loss, and without the largest plausible."""
        return tuple(map(self.compute_expected_error, (0, *estimate_excess_loss(self.curve))))

    def estimate_risk(self) -> Estimate:
        """Return the bias-corrected error, with its 95% interval."""
        out_of_fold = self.out_of_fold
        expected, corrected, optimistic = self.expected_errors
        value = corrected + COUNT_WEIGHT * (out_of_fold.error - expected)
        value = min(value, out_of_fold.baseline_error, out_of_fold.error + out_of_fold.margin / 2)
        value = max(value, 0.0)
        low, high = compute_interval(
            value,
            out_of_fold.compute_margin(self.compute_influences()),
            bias_below=corrected - optimistic,
            bias_above=expected - corrected,
            resolution=self.resolution,
            bounds=(0, self.max_risk),
        )
        return Estimate(float(value), (low, max(high, out_of_fold.error)))
