"""A model's excess loss in any metric, from a paired comparison with the stack's predictions."""

from typing import NamedTuple

import numpy as np

from parzax._bayes_error import (
    Estimate,
    Evidence,
    OutOfFold,
    compute_interval,
    estimate_excess_loss,
)
from parzax._diagnostics._scoring import Ceiling, Scorer

_LEAKAGE_ERROR_RATIO = 0.6  # of the Bayes risk; a lower error suggests target leakage
_LEAKAGE_WARNING = (
    " They are far better than any model here. Check for a leak: were these rows, or copies of "
    "them, in training, or did the model see a column that gives the label away?"
)


class Headroom(NamedTuple):
    """The excess risk: how far a model's error lies above the Bayes risk.

    Attributes:
        value: The estimate, `error - risk`.
        interval: Its 95% interval, from a paired comparison of the model and the stack.
        error: The model's error rate, or its mean squared error.
        risk: The Bayes risk, with these predictions as further evidence.
        suspicious: Whether the predictions are so good that the model probably saw these labels.
    """

    value: float
    interval: tuple[float, float]
    error: float
    risk: float
    suspicious: bool

    def __str__(self) -> str:
        error = round(100 * self.error, 2)
        risk = round(100 * self.risk, 2)
        low, high = self.interval
        text = (
            f"The predictions err on {error:.2f}% of the rows: {error - risk:.2f} points "
            f"({100 * low:.2f} to {100 * high:.2f}) above the Bayes risk, which with their "
            f"evidence is {risk:.2f}%."
        )
        return text + _LEAKAGE_WARNING if self.suspicious else text


class SquaredErrorHeadroom(Headroom):
    """The excess risk of a regression model, in the target's squared units."""

    def __str__(self) -> str:
        error = float(f"{self.error:.4g}")
        decimals = 3 - int(np.floor(np.log10(error or 1)))
        risk = round(self.risk, decimals)
        low, high = self.interval
        text = (
            f"The predictions have a mean squared error of {error:.4g}: {error - risk:.4g} "
            f"({low:.4g} to {high:.4g}) above the least possible, {risk:.4g}."
        )
        return text + _LEAKAGE_WARNING if self.suspicious else text


def is_implausibly_accurate(stack: OutOfFold, user: OutOfFold, risk: float) -> bool:
    """Return whether the error of `user` is far below `risk`, and significantly below `stack`'s."""
    is_better = stack.error - user.error > stack.compute_margin(user.errors - stack.errors)
    return bool(is_better and user.error <= _LEAKAGE_ERROR_RATIO * risk)


def estimate_headroom(
    scorer: Scorer, evidence: Evidence, ceiling: Ceiling, score: float, margin: float
) -> Estimate:
    """Return by how much `score` falls short of the ceiling.

    Args:
        scorer: The metric.
        evidence: What the ceiling was estimated from.
        ceiling: The Bayes-optimal score.
        score: The model's held-out score.
        margin: Half the 95% interval of its difference from the stack's score on `evidence`.
    """
    out_of_fold = evidence.out_of_fold
    min_loss = scorer.compute_loss(ceiling.value)
    loss = scorer.compute_loss(score)
    counted = scorer.compute_loss(scorer.compute_score(out_of_fold, out_of_fold.predictions))
    expected, corrected, optimistic = (
        scorer.compute_expected_loss(evidence, nats)
        for nats in (0, *estimate_excess_loss(evidence.curve))
    )
    # The part of the sampling error of `counted` that `min_loss` does not have too.
    unshared_error = (counted - min_loss) - (expected - corrected)
    # Whatever widens the ceiling's interval beyond its sampling error widens this one too.
    distances = np.sort([scorer.compute_loss(limit) for limit in ceiling.interval]) - min_loss
    extra_below, extra_above = np.sqrt(np.maximum(0, distances**2 - ceiling.margin**2))
    value = max(loss - min_loss, 0)
    interval = compute_interval(
        value,
        np.hypot(margin, unshared_error),
        bias_below=max(expected - corrected, extra_above),
        bias_above=max(corrected - optimistic, extra_below),
        bounds=(0, loss),
    )
    return Estimate(value, interval)
