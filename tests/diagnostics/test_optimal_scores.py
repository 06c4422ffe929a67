"""Bayes-optimal scores, from posteriors that are known without a search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled_data import draw_with_posterior, make_evidence
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm
from sklearn import metrics

from parzax._diagnostics import ClassificationScorer, MetricOptions, compute_optimal_curves


def estimate_ceiling(evidence, name, positive=1, **options):
    scorer = ClassificationScorer(name, MetricOptions(positive, **options))
    return scorer.estimate_ceiling(evidence, evidence.estimate_risk())


@given(st.integers(0, 1000), st.integers(2, 4))
def test_reached_score_matches_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    p = softmax(rng.normal(size=(200, class_count)).round(), 1)  # with ties
    y = rng.multinomial(1, p).argmax(1)
    weights = rng.random(200)
    options = {"sample_weight": weights}
    one_hot = np.eye(class_count)[y]
    is_binary = class_count == 2
    truth, scores = (y, p[:, 1]) if is_binary else (one_hot, p)
    balanced_decisions = (p / (weights @ p)).argmax(1)
    expected = {
        "accuracy": metrics.accuracy_score(y, p.argmax(1), **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, balanced_decisions, **options),
        "auc": metrics.roc_auc_score(truth, scores, **options),
        "average_precision": metrics.average_precision_score(truth, scores, **options),
        "log_loss": metrics.log_loss(y, p, **options),
        "brier": np.average(((p - one_hot) ** 2).sum(1), weights=weights) / (1 + is_binary),
    }
    evidence = make_evidence(p, y, weights=weights)
    for name, value in expected.items():
        ceiling = estimate_ceiling(evidence, name, 1 if is_binary else None)
        assert ceiling.reached == pytest.approx(value)


def test_optimal_scores_cover_the_truth_with_a_rare_class(rng):
    evidence = make_evidence(*draw_with_posterior(rng, 50_000, prior=0.1)[1:])
    thresholds = np.linspace(-4, 7, 5000)
    true_positives = 0.1 * norm.sf(thresholds - 2)
    false_positives = 0.9 * norm.sf(thresholds)
    precision = true_positives / (true_positives + false_positives)
    costs = false_positives + 5 * (0.1 - true_positives)
    truths = [
        ("balanced_accuracy", {}, norm.cdf(1)),
        ("auc", {}, norm.cdf(2**0.5)),
        ("average_precision", {}, -np.trapezoid(precision, true_positives) / 0.1),
        ("f1", {}, (2 * true_positives / (0.1 + true_positives + false_positives)).max()),
        ("recall", {"precision": 0.8}, true_positives[precision >= 0.8].max() / 0.1),
        ("cost", {"costs": np.array([[0, 1], [5, 0]])}, costs.min()),
    ]
    for name, options, truth in truths:
        low, high = estimate_ceiling(evidence, name, **options).interval
        assert low < truth < high < low + 0.08, name
    curves = compute_optimal_curves(evidence, 1)
    assert np.interp(0.1, *curves[:2]) == pytest.approx(norm.cdf(2 + norm.ppf(0.1)), abs=0.01)


def test_margin_counts_a_group_of_duplicates_once(rng):
    _, p, y = draw_with_posterior(rng, 500)
    groups = np.arange(500).repeat(9)
    original = make_evidence(p, y)
    duplicated = make_evidence(p[groups], y[groups], groups=groups)
    expected = estimate_ceiling(original, "auc").margin
    assert estimate_ceiling(duplicated, "auc").margin == pytest.approx(expected)
    assert_allclose(duplicated.estimate_risk().interval, original.estimate_risk().interval)


def compute_score(name, predictions, labels, positive=None):
    evidence = make_evidence(np.full(predictions.shape, 1 / predictions.shape[1]), labels)
    scorer = ClassificationScorer(name, MetricOptions(positive))
    return scorer.compute_score(evidence.out_of_fold, predictions)


def test_macro_f1_counts_a_class_that_is_never_predicted(rng):
    labels = rng.integers(3, size=200)
    predicted = np.minimum(labels, 1)
    expected = metrics.f1_score(labels, predicted, average="macro")
    assert compute_score("f1", np.eye(3)[predicted], labels) == pytest.approx(expected)


@pytest.mark.parametrize("positive", [0, 1])
def test_f1_is_zero_if_the_positive_class_is_never_predicted(rng, positive):
    predictions = np.eye(2)[np.full(200, 1 - positive)]
    assert compute_score("f1", predictions, rng.integers(2, size=200), positive) == 0


def test_macro_auc_omits_a_class_that_the_test_rows_lack(rng):
    labels = rng.integers(2, size=200)
    p = softmax(rng.normal(size=(200, 3)) + np.eye(3)[labels], 1)
    expected = np.mean([metrics.roc_auc_score(labels == j, p[:, j]) for j in range(2)])
    assert compute_score("auc", p, labels) == pytest.approx(expected)
