import numpy as np
import pytest
from labelled_data import draw_with_posterior, make_evidence

from parzax._bayes_error import LearningCurve
from parzax._diagnostics import ClassificationScorer, extrapolate_error, extrapolate_gain


@pytest.mark.parametrize("group_count", [60, 3])
def test_extrapolated_error_stays_below_the_baseline(rng, group_count):
    _, posterior, labels = draw_with_posterior(rng, 60, separation=0.5, prior=0.3)
    groups = np.argsort(np.argsort(labels)) * group_count // 60  # which differ in their labels
    evidence = make_evidence(posterior, labels, groups=groups)
    baseline = min(labels.mean(), 1 - labels.mean())
    upper_limit = baseline + 2.1 * np.sqrt(baseline * (1 - baseline) / 59)
    for row_factor in (0.02, 1, 100):
        low, high = extrapolate_error(evidence, evidence.estimate_risk(), row_factor).interval
        assert 0 <= low <= high <= upper_limit


def test_gain_in_accuracy_matches_the_extrapolated_error(rng):
    curve = LearningCurve(
        losses=np.array([0.52, 0.44, 0.4]),
        errors=np.array([0.22, 0.18, 0.16]),
        generalisation_gap=1,
    )
    evidence = make_evidence(*draw_with_posterior(rng, 2000)[1:], curve=curve)
    risk = evidence.estimate_risk()
    scorer = ClassificationScorer("accuracy")
    gain = extrapolate_gain(scorer, evidence, scorer.estimate_ceiling(evidence, risk), 4).value
    assert 0 < gain < evidence.out_of_fold.error - risk.value
    expected = evidence.out_of_fold.error - extrapolate_error(evidence, risk, 4).value
    assert gain == pytest.approx(expected)
