"""`cv` and distribution shift. A tiny time limit leaves one model, which compiles nothing."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from labelled_data import NORMALS_RISK, draw_normals
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

import parzax

ROW_COUNT = 900
TEST_ROWS = np.arange(600, ROW_COUNT)
FIXED_SPLIT = [(np.arange(600), TEST_ROWS)]
estimate_risk = partial(parzax.bayes_risk, time_limit=1e-9)
estimate_regression_risk = partial(parzax.estimate_regression_risk, time_limit=1e-9)


class RecordingRule(ClassifierMixin, BaseEstimator):
    """It knows the Bayes rule, and records the rows that it is trained on and predicts."""

    calls = []  # noqa: RUF012 - clones share it

    def fit(self, x, y):
        self.classes_ = np.unique(y)
        self.training_rows_ = frozenset(x.index)
        return self

    def decision_function(self, x):
        self.calls.append((self.training_rows_, frozenset(x.index)))
        return np.sin(40 * x[0].to_numpy())


def draw_speakers(rng):
    """Return near-identical rows for each of 40 speakers, with labels that only they predict."""
    speakers = rng.permutation(np.arange(40).repeat(10))
    x = rng.normal(size=(40, 4))[speakers] + rng.normal(0, 0.01, (400, 4))
    return x, speakers % 2, speakers


@pytest.mark.parametrize(
    ("cv", "options"),
    [
        (FIXED_SPLIT, {"time_limit": None}),
        (FIXED_SPLIT, {"priors": [0.7, 0.3]}),
        (model_selection.TimeSeriesSplit(3, gap=10), {}),
        (model_selection.ShuffleSplit(2, test_size=0.4, random_state=0), {}),
    ],
    ids=["whole portfolio", "priors", "time", "overlapping"],
)
def test_cv_labels_of_test_only_rows_change_no_prediction(cv, options):
    x, y = draw_normals(ROW_COUNT)
    splits = model_selection.check_cv(cv).split(x)
    is_trained = np.isin(np.arange(ROW_COUNT), np.concatenate([train for train, _ in splits]))
    expected = estimate_risk(x, y, cv=cv, **options)
    actual = estimate_risk(x, np.where(is_trained, y, 1 - y), cv=cv, **options)
    assert_array_equal(actual.posterior, expected.posterior)
    assert actual.risk == expected.risk
    assert actual.held_out > expected.held_out + 0.1


def test_cv_targets_of_test_only_rows_change_no_regression_prediction(rng):
    x = rng.normal(size=(ROW_COUNT, 4))
    y = x[:, 0] + 0.5 * rng.normal(size=ROW_COUNT)
    options = {"cv": FIXED_SPLIT, "models": [LinearRegression()]}
    expected = estimate_regression_risk(x, y, **options)
    y[TEST_ROWS] += 2
    actual = estimate_regression_risk(x, y, **options)
    assert_array_equal(actual.predictions, expected.predictions)
    assert actual.interval == expected.interval
    assert actual.interval[0] < 0.25 < actual.interval[1]
    assert actual.held_out == pytest.approx(np.mean((y - actual.predictions)[TEST_ROWS] ** 2))
    assert expected.shift is None
    assert actual.shift.label_differs
    assert actual.shift.interval[0] < 2**2 < actual.shift.interval[1]


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(4, shuffle=True, random_state=0),
        model_selection.KFold(7),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.TimeSeriesSplit(3, gap=5, max_train_size=100),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_cv_splits_are_trained_and_scored_as_given(rng, monkeypatch, cv):
    monkeypatch.setattr(RecordingRule, "calls", [])
    x = pd.DataFrame(rng.normal(size=(300, 4)))
    is_flipped = rng.random(300) < 0.1
    y = (np.sin(40 * x[0]) > 0) ^ is_flipped
    result = estimate_risk(x, y, cv=cv, models=[RecordingRule()])
    splits = list(cv.split(x))
    assert {(frozenset(train), frozenset(test)) for train, test in splits} <= {*RecordingRule.calls}
    tested_rows = np.concatenate([test for _, test in splits])
    assert result.held_out == pytest.approx(is_flipped[tested_rows].mean(), abs=0.01)


def test_cv_margin_is_that_of_the_test_rows():
    x, y = draw_normals(ROW_COUNT)
    result = estimate_risk(x, y, cv=FIXED_SPLIT)
    error = np.mean(result.posterior[TEST_ROWS].argmax(1) != y[TEST_ROWS])
    binomial_margin = 1.96 * np.sqrt(error * (1 - error) / len(TEST_ROWS))
    assert_allclose([result.held_out, result.margin], [error, binomial_margin], rtol=0.01)
    assert result.interval[0] < NORMALS_RISK < result.interval[1]


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.GroupKFold(8),
        model_selection.LeaveOneGroupOut(),
        model_selection.GroupShuffleSplit(6, random_state=0),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_cv_pairs_keep_groups_that_only_they_know(rng, cv):
    x, y, speakers = draw_speakers(rng)
    options = {"independent": True, "models": [KNeighborsClassifier()]}
    assert estimate_risk(x, y, cv=cv.split(x, y, speakers), **options).risk > 0.3


def test_cv_splitter_gets_the_groups_and_finds_no_shift_between_them(rng):
    x, y, speakers = draw_speakers(rng)
    result = estimate_risk(x, y, cv=model_selection.GroupKFold(), groups=speakers)
    assert result.risk > 0.3
    assert result.shift is None


def test_cv_that_separates_dependent_rows_gives_both_risks(rng):
    x, y, _ = draw_speakers(rng)
    result = estimate_risk(x, y, cv=5, models=[KNeighborsClassifier()])
    assert result.risk < 0.02
    assert result.interval[1] >= result.alternatives[-1].risk > 0.3
    assert "separate dependent rows" in " ".join(result.notes)


def test_cv_leave_one_out_is_merged_into_folds():
    result = estimate_risk(*draw_normals(300), cv=model_selection.LeaveOneOut())
    assert result.interval[0] < NORMALS_RISK < result.interval[1]
    assert "300 splits, which were merged into 5 folds" in " ".join(result.notes)


def test_shift_of_the_labelling_rule_is_kept_out_of_the_risk():
    x, y = draw_normals(ROW_COUNT)
    y[TEST_ROWS] = 1 - y[TEST_ROWS]
    result = estimate_risk(x, y, cv=FIXED_SPLIT)
    shift = result.shift
    assert result.interval[0] < NORMALS_RISK < result.interval[1]
    assert shift.interval[0] < 1 - 2 * NORMALS_RISK < shift.interval[1]
    assert (shift.columns, shift.label_differs, shift.error_differs) == ((), False, True)
    assert shift.reference_error + shift.error == pytest.approx(result.held_out)
    assert "shift" in str(result)


def test_shift_names_the_columns_that_differ(rng):
    values, y = draw_normals(ROW_COUNT)
    x = pd.DataFrame(values, columns=["signal", "mean", "missing", "same"])
    x["shop"] = rng.choice(["a", "b", "c"], ROW_COUNT)
    x.loc[TEST_ROWS, "mean"] += 1
    x.loc[TEST_ROWS[::4], "missing"] = None
    x.loc[TEST_ROWS[1::4], "shop"] = "new"
    shift = estimate_risk(x, y, cv=FIXED_SPLIT).shift
    assert shift.columns[0] == "mean"
    assert set(shift.columns) == {"mean", "missing", "shop"}


def test_shift_between_folds_of_a_sorted_table_gives_the_risk_without_it():
    x, y = draw_normals(ROW_COUNT)
    order = np.argsort(y, kind="stable")
    result = estimate_risk(x[order], y[order], cv=model_selection.KFold(3))
    low, high = result.alternatives[-1].interval
    assert low < NORMALS_RISK < high < result.held_out
    assert result.shift.label_differs and result.shift.error_differs


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "cv", [FIXED_SPLIT, model_selection.TimeSeriesSplit()], ids=["test", "time"]
)
def test_shift_is_absent_from_stationary_rows_with_a_date(cv, seed):
    x, y = draw_normals(ROW_COUNT, seed)
    frame = pd.DataFrame(x[:, :2]).assign(day=pd.date_range("2020-01-01", periods=ROW_COUNT))
    assert estimate_risk(frame, y, cv=cv).shift is None


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ("folds", "`cv`"),
        ([], "no test row"),
        ([([0, 1], [1, 2])], "split 0 has row 1 in its training and its test set"),
        ([([0, 1], [4])], "the test set of split 0 has the index 4, but `x` has 4 rows"),
        ([([0.0, 1.0], [2])], "expected a vector of row indices"),
        ([([], [2])], "no training row"),
        ([([0, 2], [1])], "the same label"),
        ([0, 1, 0, 1], "pairs"),
        (model_selection.GroupKFold(2), "groups"),
    ],
)
def test_cv_refuses_bad_splits(cv, message):
    with pytest.raises(ValueError, match=message):
        parzax.bayes_risk([[1.5], [2], [4], [3]], [0, 1, 0, 1], cv=cv)


def test_cv_keeps_a_date_whose_weekday_predicts_the_label(rng):
    days = pd.date_range("2020-01-01", periods=ROW_COUNT)
    x = pd.DataFrame({"day": days, "noise": rng.normal(size=ROW_COUNT)})
    y = (days.day_of_week > 3) ^ (rng.random(ROW_COUNT) < 0.05)
    assert estimate_risk(x, y, cv=FIXED_SPLIT, independent=True).held_out < 0.15
