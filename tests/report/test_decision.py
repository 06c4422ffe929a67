"""The decision and the recommendations, for results that are built from known posteriors."""

import dataclasses
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled_data import draw_with_posterior, make_evidence, make_result
from scipy.special import expit
from scipy.stats import norm

from parzax import report, tables
from parzax._bayes_error import LearningCurve
from parzax.selection import Shift

STEEP_CURVE = LearningCurve(
    losses=np.array([0.7, 0.5, 0.4]), errors=np.array([0.3, 0.2, 0.16]), generalisation_gap=1
)
NUMBER = r"(\d+\.\d+)"


@pytest.fixture
def sample(rng):
    """One feature, its posterior and the labels. The best accuracy is 0.841."""
    return draw_with_posterior(rng, 3000)


def get_replies(result):
    return {
        answer["topic"]: answer["reply"] for answer in report.serialise_decision(result)["answers"]
    }


@pytest.mark.parametrize(
    ("target", "verdict", "reply"), [(0.8, "reached", "yes"), (0.9, "unlikely", "no")]
)
def test_report_begins_with_the_verdict_on_the_target(sample, target, verdict, reply):
    result = make_result(*sample[1:]).with_target("accuracy", target)
    decision = str(result).split("\n\n")[0].splitlines()
    assert len(decision) == 2 and decision[0].startswith(f"Target accuracy {target}: {verdict},")
    assert "error" not in " ".join(decision)
    assert get_replies(result)["target"] == reply


def test_verdict_never_contradicts_better_predictions(sample, rng):
    x, posterior, labels = sample
    theirs = expit(2 * x + 1.2 * rng.normal(1.2 * labels) - 2.72)  # with a second feature
    accuracy = np.mean((theirs > 0.5) == labels)
    alone = make_result(posterior, labels).with_target("accuracy", accuracy - 0.001)
    assert "unlikely" in str(alone)
    result = alone.with_predictions(theirs)
    fields = report.serialise_decision(result)
    assert fields["targets"][0]["verdict"] in ("possible", "reached")
    assert f"your predictions score {accuracy:.3f}" in fields["decision"][0]
    assert fields["headroom"]["risk"] == result.risk <= 1 - accuracy + 1e-9
    assert result.interval[0] < norm.cdf(-np.hypot(2, 1.2) / 2) < result.interval[1]


def test_suspicious_predictions_come_first_and_change_no_estimate(sample):
    alone = make_result(*sample[1:]).with_target("accuracy", 0.95)
    result = alone.with_predictions(alone.classes[alone.labels])
    leak, verdict, _ = report.describe_decision(result)
    assert leak.startswith("Suspected leak: your predictions") and "cannot tell" in verdict
    assert (result.risk, result.interval) == (alone.risk, alone.interval)


@given(st.integers(0, 1000), st.sampled_from(["accuracy", "auc", "f1", "log_loss"]))
def test_printed_differences_add_up(seed, metric):
    rng = np.random.default_rng(seed)
    x, posterior, labels = draw_with_posterior(rng, 300)
    result = make_result(posterior, labels, curve=STEEP_CURVE).with_target(metric, 0.5)
    text = str(result.with_predictions(expit(x + rng.normal(size=300) - 1)))
    headroom = re.search(f"score {NUMBER} in .*That is {NUMBER} .* possible, {NUMBER}", text)
    rows = re.search(f"from {NUMBER} to {NUMBER}, a gain of {NUMBER}", text)
    score, difference, best = map(float, headroom.groups())
    before, after, gain = map(float, rows.groups())
    assert abs(best - score) == pytest.approx(difference)
    assert abs(after - before) == pytest.approx(gain)


def test_recommendations_lead_with_new_columns_where_nothing_else_gains(sample):
    result = make_result(*sample[1:])
    assert result.recommendations[0].action == "find new columns"
    assert get_replies(result).items() >= {"rows": "no", "model": "no", "leak": "no"}.items()


def test_recommendations_lead_with_a_poor_model_in_the_metric_of_the_target(sample, rng):
    x, posterior, labels = sample
    theirs = expit(x + 2 * rng.normal(size=len(x)) - 1)
    result = make_result(posterior, labels).with_predictions(theirs).with_target("auc", 0.9)
    step = result.recommendations[0]
    assert (step.action, step.metric) == ("improve the model", "auc")
    assert step.interval[0] < norm.cdf(2**0.5) - norm.cdf(2 / 10**0.5) < step.interval[1]
    assert get_replies(result)["model"] == "yes"


def test_recommendations_lead_with_rows_on_a_steep_curve(sample):
    result = make_result(*sample[1:], curve=STEEP_CURVE)
    step = result.recommendations[0]
    assert step.action == "collect rows" and get_replies(result)["rows"] == "yes"
    assert step.gain == pytest.approx(result.held_out - result.projected(12_000).value)


def test_recommendations_lead_with_flipped_labels(rng):
    _, posterior, labels = draw_with_posterior(rng, 3000, separation=6)
    result = make_result(0.1 + 0.8 * posterior, labels ^ (rng.random(3000) < 0.1))
    step = result.recommendations[0]
    assert step.action == "correct labels" and step.gain == pytest.approx(0.1, abs=0.02)
    assert np.mean(result.suggested_labels == result.classes[labels[result.suspects]]) > 0.97


def test_report_withholds_the_verdict_for_six_groups(sample):
    result = make_result(*sample[1:], groups=np.arange(3000) % 6).with_target("accuracy", 0.95)
    verdict, step = report.describe_decision(result)
    assert "cannot tell" in verdict and "only 6 independent rows or groups" in verdict
    assert "collect more independent" in step


def test_report_compares_predicted_labels_in_accuracy_if_the_target_needs_probabilities(sample):
    x, posterior, labels = sample
    result = make_result(posterior, labels).with_target("auc", 0.9)
    text = str(result.with_predictions(np.where(x > 2, "b", "a")))
    assert f"Your predictions score {np.mean((x > 2) == labels):.3f} in accuracy" in text


def test_recommendations_lead_with_an_encoder_for_text_and_images(sample):
    result = make_result(*sample[1:])
    features = [tables.Feature("review", "text"), tables.Feature("title", "text", encoder="model")]
    left_out = {"photo": tables.Exclusion.IMAGE_PATHS}
    result._extras.schema = tables.Schema(features, ["review", "title", "photo"], left_out)
    step = result.recommendations[0]
    assert (step.action, step.columns) == ("use an encoder", ("photo", "review"))
    assert str(result).split("\n\n")[1].startswith("Left out 'photo'")  # beside the verdict


def test_report_scores_the_test_rows_and_leads_with_their_shift(sample, rng):
    x, _, labels = draw_with_posterior(rng, 3000, separation=1)
    test_evidence = make_evidence(expit(np.outer(2 * (x - 1), [-1, 1])), labels)
    error = test_evidence.out_of_fold.error
    shift = Shift(
        columns=("x",),
        label_differs=False,
        error_differs=True,
        error=error - 0.16,
        interval=(0.1, 0.2),
        reference_error=0.16,
    )
    result = dataclasses.replace(
        make_result(*sample[1:]), held_out=error, shift=shift, _test_evidence=test_evidence
    )
    assert result.ceiling().reached == pytest.approx(1 - error)
    step = result.recommendations[0]
    assert step.action == "train on rows like the test rows"
    assert step.interval[0] < (norm.sf(1) + 0.5) / 2 - norm.sf(1) < step.interval[1]
    replies = get_replies(result.with_target("accuracy", 0.8))
    assert (replies["shift"], replies["target"]) == ("yes", "cannot tell")


def test_with_target_refuses_an_impossible_score(sample):
    with pytest.raises(ValueError, match="from 0 to 1"):
        make_result(*sample[1:]).with_target("auc", 90)
