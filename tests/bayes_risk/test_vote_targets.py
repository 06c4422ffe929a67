"""Matrices as `y`: vote counts, soft labels, one-hot rows, and the multi-label refusal."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.stats import norm
from sklearn.neighbors import KNeighborsClassifier

import parzax
from parzax import annotations
from parzax._model_selection import read_class_target

# A vote is the sign of `seen + hidden + noise`, all standard normal. The error of a predictor
# whose correlation with that sum is `r` is `arccos(r) / pi`.
FEATURE_RISK = np.arccos(np.sqrt(1 / 3)) / np.pi
ANNOTATOR_RISK = np.arccos(np.sqrt(2 / 3)) / np.pi
INDICATORS = np.array([[1, 0, 1], [0, 1, 0], [0, 0, 1]])


def draw_items(rng, item_count=800):
    """Return the features, and each item's probabilities of a vote."""
    x = rng.normal(size=(item_count, 4))
    second = norm.cdf(x[:, 0] + rng.normal(size=item_count))
    return x, np.column_stack([1 - second, second])


def test_vote_counts_give_the_floors_of_features_and_annotators(rng):
    x, posterior = draw_items(rng)
    counts = rng.multinomial(rng.integers(3, 10, size=800), posterior)
    counts[0] = 0
    result = parzax.bayes_risk(x, pd.DataFrame(counts, columns=["no", "yes"]))
    floor = result.annotator_risk
    assert floor.interval[0] < ANNOTATOR_RISK < floor.interval[1] < result.interval[0]
    assert result.interval[0] < FEATURE_RISK < result.interval[1]
    assert (result.classes.tolist(), result.rows, result.copies) == (["no", "yes"], 799, 0)
    assert result.effective_rows == pytest.approx(799)
    fractions = counts[1:] / counts[1:].sum(1, keepdims=True)
    agreement = fractions[np.arange(799), result.posterior[1:].argmax(1)]
    assert result.held_out == pytest.approx(1 - agreement.mean())
    assert f"{floor.risk:.2%}" in str(result)


def test_bayes_risk_assigns_votes_of_one_item_to_one_fold(rng):
    counts = rng.multinomial(9, rng.dirichlet([0.3, 0.3], 300))
    options = {"models": [KNeighborsClassifier(2)], "time_limit": 1e-9, "independent": True}
    result = parzax.bayes_risk(rng.normal(size=(300, 4)), counts, **options)
    assert result.annotator_risk.risk < 0.2 < 0.42 < result.risk


def test_soft_labels_give_the_risk_of_a_label_drawn_from_them(rng):
    x, posterior = draw_items(rng)
    result = parzax.bayes_risk(x, posterior.round(2), time_limit=1e-9)
    assert result.interval[0] < FEATURE_RISK < result.interval[1]
    assert result.annotator_risk is None


def test_priors_reweight_the_votes(rng):
    x, posterior = draw_items(rng, 200)
    result = parzax.bayes_risk(x, rng.multinomial(3, posterior), priors=[0.9, 0.1], time_limit=1e-9)
    assert result.priors == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize(
    "convert", [np.array, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_array]
)
def test_one_hot_rows_are_labels(convert):
    labels = np.array([2, 0, 1, 1])
    target = read_class_target(convert(np.eye(3, dtype=bool)[labels]), exact_labels=False)
    assert_array_equal(target.labels.indices, labels)
    assert target.vote_fractions is None and target.votes is None


def test_counted_labels_of_annotators_are_votes():
    votes = annotations.count_votes([["cat", "cat", "dog"], ["dog", None, "dog"]])
    target = read_class_target(votes, exact_labels=False)
    assert target.labels.classes.tolist() == ["cat", "dog"]
    assert_array_equal(target.vote_fractions, [[2 / 3, 1 / 3], [0, 1]])


@pytest.mark.parametrize(
    "y",
    [
        INDICATORS,
        2 * INDICATORS - 1,
        sparse.csr_array(INDICATORS),
        pd.DataFrame(INDICATORS > 0),
        [[1, 0], [0, 0], [0, 1]],
        0.9 * INDICATORS,
        [["a", "b"], ["b"], []],
        [("a", "b"), ("b",), ("c",)],
        [{"a", "b"}, {"b", "c"}, {"a", "c"}],
        pd.Series([["a"], ["b"], ["a", "b"]]),
        pl.Series([["a"], ["b"], ["a", "b"]]),
        [["yes", "no"], ["no", "no"], ["yes", "yes"]],
    ],
)
def test_multi_label_target_is_refused_with_the_loop(y):
    with pytest.raises(ValueError, match=r"Multi-label.*bayes_risk\(x, column\) for column in y.T"):
        parzax.bayes_risk([[1.5], [2], [4]], y)


def test_count_as_a_class_label_gets_a_note(rng):
    counts = read_class_target(rng.poisson(2, 500), exact_labels=False)
    codes = read_class_target(rng.integers(8, size=500), exact_labels=False)
    assert "estimate_regression_risk" in counts.labels.notes[0]
    assert not codes.labels.notes
