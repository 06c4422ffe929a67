"""The estimator and its interval, from posteriors that are known without a search."""

import dataclasses

import numpy as np
import pytest
from labelled_data import FLAT_CURVE, NORMALS_RISK, draw_with_posterior, make_evidence
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import entr, expit

from parzax._bayes_error import (
    LearningCurve,
    compute_interval,
    compute_margin_of_error,
)
from parzax._bayes_error._estimator import estimate_excess_loss
from parzax._model_selection._task import ClassificationTask


def make_curve(losses, generalisation_gap):
    return LearningCurve(
        losses=np.array(losses), errors=FLAT_CURVE.errors, generalisation_gap=generalisation_gap
    )


@pytest.mark.parametrize("row_count", [30, 100, 2000, 5000])
def test_interval_covers_the_risk_of_a_calibrated_posterior(rng, row_count):
    intervals = []
    for _ in range(150):
        _, posterior, labels = draw_with_posterior(rng, row_count)
        outcomes = make_evidence(posterior, labels).out_of_fold.outcomes
        calibrated = ClassificationTask(outcomes.priors).recalibrate(posterior, outcomes)
        intervals.append(make_evidence(calibrated, labels).estimate_risk().interval)
    lows, highs = np.transpose(intervals)
    assert np.mean((lows <= NORMALS_RISK) & (highs >= NORMALS_RISK)) >= 0.9
    binomial_width = 2 * 1.96 * np.sqrt(NORMALS_RISK * (1 - NORMALS_RISK) / row_count)
    assert np.mean(highs - lows) < binomial_width + 2.5 / row_count


@pytest.mark.parametrize("class_count", [2, 3, 10])
def test_baseline_interval_covers_equal_classes(rng, class_count):
    covered = []
    for _ in range(400):
        labels = rng.integers(class_count, size=300)
        priors = np.bincount(labels) / 300
        evidence = make_evidence(np.tile(priors, (300, 1)), labels)
        covered.append(evidence.estimate_risk_without_signal(0).interval[1] >= 1 - 1 / class_count)
    assert np.mean(covered) >= 0.95


def test_steep_curve_opens_the_interval_downwards(rng):
    _, posterior, labels = draw_with_posterior(rng, 5000)
    flat = make_evidence(posterior, labels).estimate_risk()
    steep = make_evidence(posterior, labels, make_curve([0.44, 0.4, 0.36], 0.2)).estimate_risk()
    assert flat.value == pytest.approx(NORMALS_RISK, abs=0.006)
    assert steep.interval[0] < flat.interval[0] - 0.03
    assert steep.value < flat.value < steep.interval[1] < NORMALS_RISK + 0.015
    assert steep.value < flat.interval[1] < NORMALS_RISK + 0.01


def test_sharpen_removes_the_requested_entropy_and_keeps_the_priors(rng):
    _, posterior, labels = draw_with_posterior(rng, 2000, prior=0.2)
    sharper = make_evidence(posterior, labels).sharpen(0.05)
    assert (entr(posterior) - entr(sharper)).sum(1).mean() == pytest.approx(0.05, abs=1e-3)
    assert_allclose(sharper.mean(0), posterior.mean(0), atol=2e-3)


def test_excess_loss_does_not_pass_the_training_loss():
    assert estimate_excess_loss(make_curve([0.45, 0.45, 0.40], 0.02)) == (0.02, 0.02)


def test_excess_loss_of_a_fixed_model_is_the_last_gain():
    excess, max_excess = estimate_excess_loss(make_curve([0.48, 0.44, 0.42], 0.1))
    assert_allclose([excess, max_excess], [0.02, 0.04])


def test_interval_allows_for_a_model_that_more_rows_do_not_improve(rng):
    x, _, labels = draw_with_posterior(rng, 400_000)
    # Noise of variance 0.04 shrinks the distance between the classes by a factor of √1.04.
    observed = x + 0.2 * rng.normal(size=len(x))
    probabilities = expit(2 * (observed - 1) / 1.04)
    evidence = make_evidence(np.column_stack([1 - probabilities, probabilities]), labels)
    assert evidence.estimate_risk().interval[0] > NORMALS_RISK
    curve = dataclasses.replace(FLAT_CURVE, approximation_error=0.012)
    widened = dataclasses.replace(evidence, curve=curve).estimate_risk()
    assert widened.interval[0] < NORMALS_RISK
    assert widened.value == evidence.estimate_risk().value


def test_interval_adds_errors_in_quadrature_within_the_bounds():
    assert_allclose(compute_interval(0.5, 0.03, bias_below=0.04), (0.45, 0.53))
    assert_allclose(compute_interval(0.01, 0.03, resolution=0.01, bounds=(0, 1)), (0, 0.06))


def test_margin_of_error_is_student_s_over_the_groups(rng):
    values = rng.normal(size=12)
    expected = np.ptp(stats.ttest_1samp(values, 0).confidence_interval()) / 2
    group_ids = np.arange(12).repeat(5)
    actual = compute_margin_of_error(values.repeat(5), np.full(60, 1 / 60), group_ids)
    assert actual == pytest.approx(expected)
