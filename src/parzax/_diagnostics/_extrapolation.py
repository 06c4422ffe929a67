"""The learning curve, extrapolated to other numbers of rows."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import exprel

from parzax._bayes_error import (
    ROW_FRACTIONS,
    Estimate,
    Evidence,
    LearningCurve,
    compute_interval,
    compute_margin_of_error,
)
from parzax._diagnostics._scoring import Ceiling, Scorer

_MIN_GAIN_RATIO = 0.5  # of successive doublings: that of a model of fixed size
_MAX_GAIN_RATIO = 1.5  # more is the noise of gains near 0
_PERSISTENT_DOUBLINGS = 4  # for which the last relative gain may repeat, whatever the Bayes risk
_GAIN_NOISE = 0.002  # nats; gains this small say nothing about their ratio


def get_measured_curve(evidence: Evidence) -> list[tuple[float, float]]:
    """Return fractions of the rows with their errors, shifted to end at the error of all folds."""
    errors = evidence.curve.errors
    shifted = np.maximum(errors + evidence.out_of_fold.error - errors[-1], 0)
    return list(zip(ROW_FRACTIONS, shifted.tolist(), strict=True))


def extrapolate_error(evidence: Evidence, bayes: Estimate, row_factor: float) -> Estimate:
    """Return the cross-validated error to expect from `row_factor` times the rows."""
    out_of_fold = evidence.out_of_fold
    doublings = float(np.log2(row_factor))
    if doublings < 0:
        return _interpolate_error(evidence, doublings)
    gain, (_, max_gain) = _extrapolate_loss(
        evidence.curve, evidence.compute_expected_error, out_of_fold.error, bayes, doublings
    )
    value = out_of_fold.error - gain
    # The larger table's own error is a count too, and is compared with this one.
    margin = out_of_fold.margin * np.sqrt(1 + 1 / row_factor - 1 / row_factor**2)
    interval = compute_interval(
        value,
        margin + evidence.resolution,
        bias_below=max_gain - gain,
        bias_above=gain,
        bounds=(0, _get_max_error(evidence)),
    )
    return Estimate(float(value), interval)


def extrapolate_gain(
    scorer: Scorer, evidence: Evidence, ceiling: Ceiling, row_factor: float
) -> Estimate:
    """Return by how much a score should improve with `row_factor` times the rows, from 1 on."""
    out_of_fold = evidence.out_of_fold
    loss = scorer.compute_loss(scorer.compute_score(out_of_fold, out_of_fold.predictions))
    low, high = sorted(map(scorer.compute_loss, ceiling.interval))
    min_loss = Estimate(scorer.compute_loss(ceiling.value), (low, high))
    compute_expected_loss = partial(scorer.compute_expected_loss, evidence)
    doublings = float(np.log2(row_factor))
    return _extrapolate_loss(evidence.curve, compute_expected_loss, loss, min_loss, doublings)


def _extrapolate_loss(
    curve: LearningCurve,
    compute_expected_loss: Callable[[float], float],
    loss: float,
    min_loss: Estimate,
    doublings: float,
) -> Estimate:
    """Return the fall of a loss over some doublings of the rows.

    Each doubling gains a fixed fraction of what the one before it gained, and all of them together
    lead to `min_loss`.

    Args:
        curve: The measured gains in log loss.
        compute_expected_loss: The loss to expect once the log loss has fallen by so many nats.
        loss: Its present value.
        min_loss: Its Bayes-optimal value.
        doublings: Their number, from 0.
    """
    earlier_nats, last_nats = curve.gains
    expected_loss = compute_expected_loss(0)
    last_gain = max(expected_loss - compute_expected_loss(last_nats), 0)
    excess = max(loss - min_loss.value, 0)
    ratio = max(excess / (excess + last_gain or 1), _MIN_GAIN_RATIO)
    gain = float(excess * (1 - ratio**doublings))

    # At best the gains do not shrink, or grow as they have so far.
    observed_ratio = (last_nats + _GAIN_NOISE) / (earlier_nats + 2 * _GAIN_NOISE)
    log_ratio = np.log(np.clip(observed_ratio, 1, _MAX_GAIN_RATIO))
    geometric_sum = doublings * exprel(log_ratio * doublings) / exprel(-log_ratio)
    # Both measured gains are noisy, so the larger may be the one that persists. Real curves also
    # fall past the lower limit of the Bayes risk, which assumes that gains shrink smoothly.
    larger_gain = expected_loss - compute_expected_loss(max(earlier_nats, last_nats))
    remaining_fraction = (1 - min(last_gain / (loss or 1), 1)) ** _PERSISTENT_DOUBLINGS
    lowest_loss = min(min_loss.interval[0], remaining_fraction * loss)
    max_gain = max(gain, min(larger_gain * geometric_sum, loss - lowest_loss))
    return Estimate(gain, (0.0, float(max_gain)))


def _interpolate_error(evidence: Evidence, doublings: float) -> Estimate:
    """Below the measured points, the interval reaches up to the baseline."""
    out_of_fold = evidence.out_of_fold
    fractions, errors = np.transpose(get_measured_curve(evidence))
    errors = np.maximum.accumulate(errors[::-1])[::-1]
    baseline = out_of_fold.baseline_error
    extrapolated_doublings = max(0, np.log2(fractions[0]) - doublings)
    measured = float(np.interp(doublings, np.log2(fractions), errors))
    value = measured + extrapolated_doublings * (errors[0] - errors[1])
    value = min(value, max(baseline, measured))
    interval = compute_interval(
        value,
        (out_of_fold.margin + evidence.resolution) * 2 ** (-doublings / 2),
        bias_below=value - measured,
        bias_above=baseline - value if extrapolated_doublings else 0,
        bounds=(0, _get_max_error(evidence)),
    )
    return Estimate(float(value), interval)


def _get_max_error(evidence: Evidence) -> float:
    """Return the baseline's error, which no tuned model exceeds, plus the noise of counting it.

    The rows count as independent here: with few groups, their margin would pass any real error.
    """
    out_of_fold = evidence.out_of_fold
    errors = out_of_fold.baseline_errors
    margin = compute_margin_of_error(errors, out_of_fold.outcomes.weights, np.arange(len(errors)))
    return min(out_of_fold.baseline_error + margin, evidence.max_risk)
