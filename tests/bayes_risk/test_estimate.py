"""Most tables here have four features and two classes, so that they share compiled programs."""

import pickle

import numpy as np
import pandas as pd
import problems
import pytest
from labelled_data import NORMALS_RISK, draw_normals
from numpy.testing import assert_allclose
from scipy import stats
from scipy.stats import norm
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import parzax
from parzax._utils import cache

REQUIRED_MODELS_ONLY = {"time_limit": 1e-9}  # one mixture and the user's models, which are cheap


def assert_estimates(result, truth, within):
    assert result.risk == pytest.approx(truth, abs=within)
    assert result.interval[0] <= truth <= result.interval[1]


@pytest.fixture
def compiled_programs(monkeypatch):
    """The functions that any thread compiles, or loads from the disk."""
    names = []
    find_program = cache.CachedFunction._load_or_compile

    def record_program(self, *args):
        names.append(args)
        return find_program(self, *args)

    monkeypatch.setattr(cache.CachedFunction, "_load_or_compile", record_program)
    return names


@pytest.fixture(scope="module")
def result():
    return parzax.bayes_risk(*draw_normals(2000))


def test_bayes_risk_matches_two_normals(result):
    assert_estimates(result, NORMALS_RISK, 0.015)
    assert np.ptp(result.interval) < 0.045
    assert result.model.error == pytest.approx(NORMALS_RISK, abs=0.02)
    x, y = draw_normals(5000, seed=1)
    assert (result.model.predict(x) != y).mean() == pytest.approx(NORMALS_RISK, abs=0.015)


def test_result_has_the_posterior_class_risks_and_trials(result):
    x, _ = draw_normals(2000)
    assert abs(result.posterior[:, 1] - 1 / (1 + np.exp(2 - 2 * x[:, 0]))).mean() < 0.03
    assert_allclose(result.class_risks, NORMALS_RISK, atol=0.03)
    assert_allclose([result.priors @ result.class_risks, result.pair_risks[0, 1]], result.risk)
    assert {trial.family for trial in result.sizes} >= {"parzen", "mixture", "embedded"}
    assert_allclose(
        [trial.parzen for trial in result.sizes], [t.held_out for t in result.sizes], atol=0.03
    )
    assert result.parzen == pytest.approx(NORMALS_RISK, abs=0.02)
    assert f"{result.risk:.2%}" in str(result)


def test_bayes_risk_ignores_row_order_duplicates_and_label_names(result):
    x, y = draw_normals(2000)
    order = np.tile(np.argsort(y), 2)
    again = parzax.bayes_risk(x[order], np.array(["a", "b"])[y[order]])
    assert (again.risk, again.interval, again.copies) == (result.risk, result.interval, 2000)
    assert_allclose(again.posterior, result.posterior[order])


def test_bayes_risk_ignores_units_and_constant_columns(result):
    x, y = draw_normals(2000)
    moved = parzax.bayes_risk(x * [1e-200, 1e9, 1, 0] + [0, 0, 1.8e9, 7654321.123], y)
    assert moved.risk == pytest.approx(result.risk, abs=0.005)


def test_bayes_risk_compiles_nothing_for_a_similar_shape(result, compiled_programs):
    x, y = draw_normals(234)
    parzax.bayes_risk(np.hstack([x, x[::-1]]), y)
    assert not compiled_programs
    parzax.bayes_risk(np.random.default_rng(0).normal(size=(60, 150)), y[:60])
    assert compiled_programs


def test_column_value_separates_informative_from_irrelevant(result):
    informative, irrelevant = (
        parzax.column_value(*draw_normals(2000), [i], result=result) for i in (0, 3)
    )
    assert informative.interval[0] < 0.5 - NORMALS_RISK < informative.interval[1]
    assert irrelevant.interval[0] < 0.001 and irrelevant.interval[1] < np.ptp(result.interval) / 4
    with pytest.raises(ValueError, match="no column 'x9'"):
        parzax.column_value(*draw_normals(2000), "x9")


def test_projection_is_flat_on_an_easy_problem(result):
    assert result.projected(2000).value == result.held_out
    low, high = result.projected(10**6).interval
    assert low < NORMALS_RISK < high < low + 0.05
    assert "rows" not in result.falling and len(result.suspects) < 6


def test_bayes_risk_follows_a_curved_boundary():
    spiral = problems.DEVELOPMENT["spiral"]
    assert_estimates(
        parzax.bayes_risk(*problems.draw(spiral, 2000, 0)[:2]), problems.true_risk(spiral), 0.025
    )


def test_bayes_risk_is_the_baseline_on_noise(rng):
    result = parzax.bayes_risk(rng.normal(size=(300, 4)), np.arange(300) % 5 < 2)
    assert result.risk == pytest.approx(0.4, abs=0.02)
    assert "No model beats guessing" in str(result) and not len(result.suspects)
    assert result.only_upper_bound and result.interval[0] < 0.4 <= result.interval[1]


def test_bayes_risk_is_zero_for_separable_classes():
    assert_estimates(parzax.bayes_risk(*draw_normals(500, separation=30)), 1e-9, 0.002)


def test_bayes_risk_learns_a_class_of_six_rows():
    x, y = draw_normals(600)
    x[:6, 1], y[:6] = 12, 2
    frame = pd.DataFrame(
        {"a": x[:, 0], "b": x[:, 1], "side": np.where(x[:, 2] > 0, "left", "right")}
    )
    result = parzax.bayes_risk(frame, pd.Series(y).map({0: "é", 1: "猫", 2: "rare"}))
    assert_estimates(result, NORMALS_RISK, 0.04)
    assert (result.model.predict(frame[["side", "b", "a"]][:6]) == "rare").all()


def test_bayes_risk_keeps_repeated_binary_rows(rng):
    x = rng.integers(2, size=(2000, 4))
    y = x[:, :3].sum(1) % 2 ^ (rng.random(2000) < 0.1)
    result = parzax.bayes_risk(x, y)
    assert_estimates(result, 0.1, 0.02)
    assert result.copies == 0


def test_bayes_risk_withstands_fill_values(rng):
    y = rng.integers(2, size=1000)
    x = rng.normal(size=(1000, 4)) + np.outer(y, [2, 0, 0, 0])
    x[:3, 0] = 1e20
    assert parzax.bayes_risk(x, y).risk == pytest.approx(stats.norm.cdf(-1), abs=0.03)


def test_user_model_gets_its_columns_and_lowers_the_risk(rng):
    bits = pd.DataFrame(rng.integers(2, size=(1000, 24))).add_prefix("bit ")
    y = bits.sum(axis=1) % 2 ^ (np.arange(1000) % 10 == 0)
    parity = FunctionTransformer(lambda x: x.filter(like="bit").sum(axis=1).to_frame() % 2)
    model = make_pipeline(parity, DecisionTreeClassifier())
    result = parzax.bayes_risk(bits, y, models=[model], **REQUIRED_MODELS_ONLY)
    assert_estimates(result, 0.1, 0.005)
    assert max(result.sizes, key=lambda trial: trial.share).family == "Pipeline"


def test_bayes_risk_uses_dates_large_categories_and_missing_values(rng):
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(1500, size=3000), "D")
    shop, noise = rng.integers(150, size=3000), rng.random(3000) < 0.05
    x = pd.DataFrame(
        {"day": days.strftime("%d/%m/%Y"), "shop": shop, "size": rng.normal(size=3000)}
    )
    x.loc[::7, "size"] = None
    y = ((days.day_of_week > 4) | (rng.random(150) < 0.3)[shop]) ^ noise
    assert_estimates(parzax.bayes_risk(x, y, categories=["shop"]), 0.05, 0.015)


def test_bayes_risk_detects_subjects_unless_rows_are_independent(rng):
    speakers = np.arange(40).repeat(25)
    x, y = rng.normal(size=(40, 4))[speakers] + rng.normal(0, 0.05, (1000, 4)), speakers % 2
    options = {"models": [KNeighborsClassifier()], **REQUIRED_MODELS_ONLY}
    assert parzax.bayes_risk(x, y, independent=True, **options).risk < 0.02
    assert parzax.bayes_risk(x, y, groups=speakers, **options).risk > 0.3
    detected = parzax.bayes_risk(x, y)
    assert detected.risk > 0.3 and "40 tight clusters" in str(detected)


def test_priors_and_weights_agree_with_theory():
    x, y = draw_normals(2000)
    cut = 1 + np.log(9) / 2
    by_priors = parzax.bayes_risk(x, y, priors={0: 0.9, 1: 0.1}, **REQUIRED_MODELS_ONLY)
    assert_estimates(by_priors, 0.9 * norm.sf(cut) + 0.1 * norm.cdf(cut - 2), 0.012)
    weights = np.where(y, 1 / y.sum(), 9 / (1 - y).sum())
    padded = (np.vstack([x, x[:50]]), np.append(y, 1 - y[:50]))
    by_weights = parzax.bayes_risk(
        *padded, weights=np.append(weights, np.zeros(50)), **REQUIRED_MODELS_ONLY
    )
    assert by_weights.risk == pytest.approx(by_priors.risk, abs=0.003)


def test_bayes_risk_ignores_column_order_and_core_count(rng):
    x = rng.normal(size=(200, 12))
    x[:, 3] = x[:, 3].round()
    y = x[:, 0] * x[:, 1] + x[:, 2] + 0.5 * rng.normal(size=200) > 0
    expected = parzax.bayes_risk(x, y, n_jobs=1)
    actual = parzax.bayes_risk(x[:, rng.permutation(12)], y, n_jobs=3)
    assert (actual.risk, actual.interval) == (expected.risk, expected.interval)
    assert expected.risk < 0.3


def test_survey_weights_keep_the_signal_and_report_the_effective_size(rng):
    y = rng.random(1500) < 0.08
    x = rng.normal(size=(1500, 4)) + y[:, None]
    weights = rng.lognormal(0, 1.4, 1500) * np.where(y, 0.05, 1)
    result = parzax.bayes_risk(x, y, weights=weights)
    assert result.ceiling("auc").value == pytest.approx(norm.cdf(2 / 2**0.5), abs=0.04)
    effective_size = weights.sum() ** 2 / (weights**2).sum()
    assert result.effective_rows == pytest.approx(effective_size)
    assert f"effective sample size is {effective_size:,.0f}" in str(result)


def test_upper_limit_is_not_below_the_cross_validated_error(rng):
    x = rng.normal(size=(600, 14))
    result = parzax.bayes_risk(x, (x[:, 0] * x[:, 1] > 0) ^ (rng.random(600) < 0.05))
    assert result.interval[0] <= 0.05 <= result.held_out <= result.interval[1]


def test_counts_give_the_learning_curve_in_observations(rng):
    cells = np.array(list(np.ndindex(3, 3, 3, 2)))
    probabilities = np.where(cells[:, 3] == (cells[:, 0] > 0), 0.8, 0.2) / 27
    counts = rng.multinomial(1200, probabilities)
    options = {"models": [DecisionTreeClassifier(max_depth=1)], **REQUIRED_MODELS_ONLY}
    result = parzax.bayes_risk(cells[:, :3], cells[:, 3], counts=counts, **options)
    assert [size for size, _ in result.learning_curve] == [300, 600, 1200]
    assert result.projected(1200).value == pytest.approx(result.held_out)
    assert_estimates(result, 0.2, 0.03)


def test_only_upper_bound_holds_while_the_curve_is_steep(result, rng):
    x = rng.random((500, 2))
    unfinished = parzax.bayes_risk(x, (x * 8).astype(int).sum(1) % 2)
    assert unfinished.only_upper_bound and unfinished.falling == ("rows",)
    assert unfinished.ceiling().verdict(0.9999) != "unlikely"
    assert not result.only_upper_bound


def test_alternatives_give_the_risk_for_an_unseen_level(rng):
    shops = rng.integers(40, size=600)
    x = pd.DataFrame({"shop": [f"shop {code}" for code in shops], "noise": rng.normal(size=600)})
    result = parzax.bayes_risk(x, shops % 2 ^ (rng.random(600) < 0.05))
    (alternative,) = result.alternatives
    assert "'shop'" in alternative.premise and not alternative.possible
    assert alternative.risk > 0.4 and result.interval[1] < 0.1


def test_time_limit_skips_models_and_says_so():
    result = parzax.bayes_risk(*draw_normals(2000), time_limit=1e-3)
    assert_estimates(result, NORMALS_RISK, 0.015)
    assert "time limit" in result.notes[0] and "trained 1 models" in result.to_html()


def test_pickled_result_holds_its_extras_and_no_training_row(result):
    x, _ = draw_normals(2000)
    stored = pickle.dumps(result)
    restored = pickle.loads(stored)
    assert (restored.sizes, restored.columns, str(restored)) == (
        result.sizes,
        result.columns,
        str(result),
    )
    assert_allclose(restored.model.probabilities(x[:5]), result.model.probabilities(x[:5]))
    # Single cells occur, as the model's imputation values and quantiles.
    assert not any(all(cell.tobytes() in stored for cell in row) for row in x[:300])


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([[1], [np.inf]], [0, 1], {}, "column 'x0', row 1: 'inf' is not a number"),
        ([[1], [2]], ["a", "a"], {}, "only one class"),
        ([[1], [2]], [0, 1, 1], {}, "`x` has 2 rows, but `y` has 3"),
        ([[1], [2]], [None, None], {}, "no label in any row"),
        ([[1], [2]], [0, 1], {"counts": [1, 0.5]}, "whole numbers"),
        ([[1], [2]], [0, 1], {"models": [len]}, "scikit-learn classifiers or families"),
        (np.ones((99, 1)), np.arange(99) / 7, {}, "like a measurement"),
        (np.broadcast_to(0.0, (2, 10**6)), [0, 1], {}, "the limit is 20,000"),
        ([[1], [2]], [0, 1], {"groups": [5, 5]}, "only one group"),
        ([[1], [2]], [0, 1], {"priors": {0: 1}}, "one entry for each"),
        ([[1], [2]], [0, 1], {"n_jobs": 0}, "`n_jobs` must be a nonzero integer or None, not 0"),
        ([[1], [2]], [0, 1], {"time_limit": -1}, "`time_limit` must be a positive number"),
        ([[1], [2]], [0, 1], {"weights": [1, 0]}, "leave only one class"),
        (pd.DataFrame({"a": ["1", "2", "oops"]}), [0, 1, 0], {}, "'a', row 2: 'oops'"),
    ],
)
def test_bayes_risk_refuses_bad_input(x, y, options, message):
    with pytest.raises(ValueError, match=message):
        parzax.bayes_risk(x, y, **options)


def test_learning_curve_omits_rows_of_zero_weight(rng):
    y = rng.integers(2, size=600)
    x = rng.normal(size=(600, 4)) + y[:, None]
    result = parzax.bayes_risk(x, y, weights=np.arange(600) < 300, **REQUIRED_MODELS_ONLY)
    assert result.learning_curve[-1][0] == 300
    with pytest.raises(ValueError, match="`row_names` has 300 entries; expected 600"):
        result.to_html(row_names=range(300))


def test_report_projects_from_all_rows_if_the_search_used_a_sample():
    x = np.eye(4).repeat(2, axis=0)
    counts = np.array([9, 1, 1, 9] * 2) * 10_000
    result = parzax.bayes_risk(x, np.arange(8) % 2, counts=counts, **REQUIRED_MODELS_ONLY)
    assert result.learning_curve[-1][0] < counts.sum()
    assert f"With {4 * counts.sum():,} rows" in str(result)


def test_masked_identifier_is_no_leak_and_keeps_its_groups(rng):
    subjects = rng.permutation(np.arange(60).repeat(10))
    y = (subjects >= 30) ^ (subjects == 7)
    x = rng.normal(size=(60, 4))[subjects] + 0.7 * rng.normal(size=(600, 4)) + 1.3 * y[:, None]
    frame = pd.DataFrame(x, columns=list("abcd")).assign(plan_id=subjects + 100)
    result = parzax.bayes_risk(frame, y, **REQUIRED_MODELS_ONLY)
    assert result.effective_rows == pytest.approx(60)
    assert min(result.columns, key=lambda column: column.alone).name == "plan_id"
    assert result.without_leaks is None


def test_report_names_a_class_that_the_test_rows_lack(rng):
    y = np.r_[rng.integers(2, size=400), np.zeros(100, int)]
    x = rng.normal(size=(500, 4)) + y[:, None]
    cv = [(np.arange(400), np.arange(400, 500))]
    result = parzax.bayes_risk(x, y, cv=cv, **REQUIRED_MODELS_ONLY)
    assert "The test rows lack '1'" in str(result)
    assert result.ceiling("auc").reached == 0.5
    assert result.ceiling("auc", positive=0).reached == 0.5


def test_ceilings_omit_a_class_of_prior_zero(rng):
    y = rng.integers(3, size=600)
    x = rng.normal(size=(600, 4)) + y[:, None]
    result = parzax.bayes_risk(x, y, priors=[0.5, 0.5, 0], **REQUIRED_MODELS_ONLY)
    accuracy = result.ceiling("accuracy")
    for metric in ("balanced_accuracy", "f1"):  # with two equal classes, both are about accuracy
        ceiling = result.ceiling(metric)
        assert ceiling.reached == pytest.approx(accuracy.reached, abs=0.01)
        assert_allclose(ceiling.interval, accuracy.interval, atol=0.03)
