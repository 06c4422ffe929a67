"""Leaks in pairs of columns, and ordinary tables that must not be taken for leaks."""

import numpy as np
import pandas as pd
import pytest
from labelled_data import make_independent_folds

from parzax import tables
from parzax._diagnostics import Column, find_leaks
from parzax._diagnostics._leakage import _screen_comparisons
from parzax._model_selection import bin_targets, make_folds, make_problem

ROW_COUNT = 1500


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(size=(ROW_COUNT, 8)), columns=list("abcdefgh"))


def list_leaks(folds, important=("a", "b", "c")):
    columns = [Column(name, 1.0, 0.5, gives_away=False) for name in important]
    return [(leak.columns, leak.relation) for leak in find_leaks(folds, columns)]


def add_dates(frame, rng, delays):
    arrival = pd.Timestamp("2016-01-01") + pd.to_timedelta(rng.integers(800, size=ROW_COUNT), "D")
    return frame.assign(arrival=arrival, status=arrival + pd.to_timedelta(delays, "D"))


def test_find_leaks_finds_the_order_of_two_dates(frame, rng):
    is_cancelled = rng.random(ROW_COUNT) < 0.37
    delays = np.where(
        is_cancelled, -rng.integers(60, size=ROW_COUNT), rng.integers(1, 8, ROW_COUNT)
    )
    labels = is_cancelled ^ (rng.random(ROW_COUNT) < 0.03)
    folds = make_independent_folds(add_dates(frame, rng, delays), labels)
    assert list_leaks(folds) == [(("arrival", "status"), "difference")]


def test_find_leaks_finds_the_order_of_two_unimportant_amounts(frame, rng):
    is_default = rng.random(ROW_COUNT) < 0.2
    due = rng.lognormal(8, 1, ROW_COUNT)
    folds = make_independent_folds(frame.assign(due=due, paid=due - 5 * is_default), is_default)
    assert list_leaks(folds) == [(("due", "paid"), "difference")]


def test_find_leaks_finds_two_categories_that_agree(frame, rng):
    reserved, assigned = rng.choice(list("ABCD"), (2, ROW_COUNT))
    folds = make_independent_folds(frame.assign(a=reserved, b=assigned), reserved == assigned)
    assert list_leaks(folds) == [(("a", "b"), "combination")]


def test_find_leaks_finds_the_parts_of_a_numeric_target(frame):
    targets = (frame.a + 2 * frame.b).to_numpy()
    data = tables.dataset(frame.assign(b=2 * frame.b))
    problem = make_problem(data, bin_targets(targets), targets=targets)
    folds = make_folds(problem, problem.find_dependence(independent=True).hypothesis, seed=0)
    assert list_leaks(folds) == [(("a", "b"), "sum")]


@pytest.mark.parametrize(
    "compute_log_odds",
    [
        lambda x: 0 * x.a,
        lambda x: 4 * (x.a - x.b),
        lambda x: 2.5 * np.sign(x.a * x.b),
        lambda x: 100 * (x.a + x.b + x.c),
        lambda x: (x.status - x.arrival).dt.days / 10,
    ],
    ids=["noise", "strong pair", "noisy XOR", "three columns", "informative delay"],
)
def test_find_leaks_ignores_ordinary_signal(frame, rng, compute_log_odds):
    frame = add_dates(frame, rng, rng.integers(-40, 40, ROW_COUNT))
    labels = compute_log_odds(frame) > rng.logistic(size=ROW_COUNT)
    assert list_leaks(make_independent_folds(frame, labels)) == []


def test_find_leaks_ignores_a_pair_that_is_the_whole_table(frame):
    assert list_leaks(make_independent_folds(frame[["a", "b"]], frame.a > frame.b), "ab") == []


def test_find_leaks_ignores_a_majority_of_predictive_columns(frame):
    columns = [Column(name, 1.0, 0.01, gives_away=name < "g") for name in frame]
    assert find_leaks(make_independent_folds(frame, frame.a > 0), columns) == ()


def test_screen_comparisons_returns_five_distinct_pairs(frame):
    folds = make_independent_folds(frame, (frame.a > frame.b).to_numpy(int))
    pairs = _screen_comparisons(folds, np.arange(500), np.arange(8))
    assert len({frozenset(pair) for pair in pairs.tolist()}) == 5
