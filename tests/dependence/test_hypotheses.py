"""The hypotheses about generated tables, before any model is trained."""

import itertools

import dependent_tables
import numpy as np
import pandas as pd
import pytest
from dependent_tables import NEGATIVE_CONTROLS, POSITIVE_CASES, flip_labels, make_frame
from scipy.spatial import KDTree
from scipy.special import expit

from parzax import tables
from parzax._dependence import find_dependence


def examine_table(x, y, *, keep=(), sample_weight=None, **options):
    sample_weight = np.ones(len(y)) if sample_weight is None else sample_weight
    return find_dependence(tables.dataset(x, keep=keep), y, sample_weight, **options)


def count_groups(hypothesis):
    return len(np.unique(hypothesis.group_ids))


def list_hypotheses(dependence):
    return [dependence.hypothesis, *(other.hypothesis for other in dependence.alternatives)]


def compute_neighbor_error(x, y, hypothesis):
    """Return the cross-validated 1-NN error, which only leakage takes below the Bayes risk."""
    values = tables.dataset(x).values[hypothesis.row_indices]
    points = values / values.std(axis=0)
    labels = y[hypothesis.row_indices]
    errors = np.empty(len(labels))
    for fold in range(5):
        is_test = hypothesis.group_ids % 5 == fold
        nearest = KDTree(points[~is_test]).query(points[is_test])[1]
        errors[is_test] = labels[~is_test][nearest] != labels[is_test]
    return np.average(errors, weights=hypothesis.sample_weight)


@pytest.mark.parametrize("name", ["augmented", "speakers", "sensor-log", "oversampled"])
def test_main_hypothesis_removes_leakage(rng, name):
    x, y, risk = POSITIVE_CASES[name](rng)
    assert compute_neighbor_error(x, y, examine_table(x, y, independent=True).hypothesis) < risk
    assert compute_neighbor_error(x, y, examine_table(x, y).hypothesis) > risk


@pytest.mark.parametrize("name", POSITIVE_CASES)
def test_positive_case_is_grouped_and_reported(rng, name):
    x, y, _ = POSITIVE_CASES[name](rng)
    dependence = examine_table(x, y)
    assert dependence.notes
    assert count_groups(dependence.hypothesis) < 0.8 * len(y)
    if name != "visits":  # there the column's name settles the question
        assert count_groups(dependence.alternatives[0].hypothesis) == len(y)


@pytest.mark.parametrize("name", NEGATIVE_CONTROLS)
def test_negative_control_keeps_its_rows(name):
    for seed in range(3):
        x, y = dependent_tables.make_negative_control(name, seed)
        assert count_groups(examine_table(x, y).hypothesis) > 0.95 * len(y)


@pytest.mark.parametrize(("fill_value", "fill_rate"), [(0, 0.42), (np.nan, 0.3), (1.5, 0.6)])
def test_rows_on_coordinate_axes_are_not_synthetic(rng, fill_value, fill_rate):
    dependence = examine_table(*dependent_tables.make_sparse_amounts(rng, fill_value, fill_rate))
    assert count_groups(dependence.hypothesis) == 1000
    assert not dependence.alternatives


def test_rows_on_lines_of_derived_columns_are_not_synthetic(rng):
    first, second = rng.lognormal(size=(2, 1000))
    second *= rng.random(1000) < 0.7
    x = np.column_stack([first, 2 * first, first + second, second])
    assert count_groups(examine_table(x, (second > 0).astype(int)).hypothesis) == 1000


def test_synthetic_rows_transfer_their_weight_to_their_class(rng):
    x, y, _ = POSITIVE_CASES["smote"](rng)
    hypothesis = examine_table(x, y).hypothesis
    assert (hypothesis.observation_indices[:1300] >= 0).all()
    assert (hypothesis.observation_indices[1300:] < 0).mean() > 0.95
    class_weights = np.bincount(y[hypothesis.row_indices], hypothesis.sample_weight)
    np.testing.assert_allclose(class_weights, np.bincount(y))


@pytest.mark.parametrize("jitter", [0, 1e-4])
@pytest.mark.parametrize("is_balanced", [False, True])
def test_fixed_sites_have_both_hypotheses(rng, jitter, is_balanced):
    sites = rng.permutation(np.arange(1000) % 100) if is_balanced else rng.integers(100, size=1000)
    dependence = examine_table(*dependent_tables.make_fixed_sites(rng, sites, jitter))
    group_counts = [count_groups(hypothesis) for hypothesis in list_hypotheses(dependence)]
    assert group_counts == pytest.approx([100, 1000] if is_balanced else [1000, 100], abs=2)
    assert dependence.alternatives[0].is_plausible


def test_duplicates_merge_into_weighted_observations(rng):
    x, y = dependent_tables.sample_gaussians(rng, 300)
    sources = np.r_[0:300, rng.integers(50, size=200)]
    hypothesis = examine_table(x[sources], y[sources]).hypothesis
    assert (hypothesis.row_indices[hypothesis.observation_indices] == sources).all()
    assert (hypothesis.sample_weight == np.bincount(sources)[hypothesis.row_indices]).all()


def test_duplicates_are_found_behind_a_counter(rng):
    x, y = dependent_tables.sample_gaussians(rng, 300)
    sources = rng.permutation(np.arange(600) % 300)
    frame = pd.DataFrame(x[sources]).add_prefix("x").assign(number=1001 + np.arange(600))
    assert len(examine_table(frame, y[sources]).hypothesis.row_indices) == 300


def test_repeated_table_with_renamed_classes_has_the_same_observations(rng):
    x = rng.integers(4, size=(400, 5))
    y = (x[:, 0] > 1).astype(int)
    once = examine_table(x, y).hypothesis
    thrice = examine_table(np.tile(x, (3, 1)), np.tile(1 - y, 3)).hypothesis
    assert (x[thrice.row_indices % 400] == x[once.row_indices]).all()
    assert (thrice.sample_weight == 3 * once.sample_weight).all()


def make_factorial_design(rng):
    x = np.array(list(itertools.product(range(4), repeat=4)))
    return x, (x @ [1, 2, 4, 7] > 20).astype(int), 0


@pytest.mark.parametrize(
    "make_table",
    [make_factorial_design]
    + [POSITIVE_CASES[name] for name in ("speakers", "smote", "rated-items", "resampled-answers")],
)
def test_hypotheses_ignore_units_and_the_order_of_rows_and_columns(rng, make_table):
    x, y, _ = make_table(rng)
    rows = rng.permutation(len(y))
    transformed = np.roll(x * 2.0 ** rng.integers(-20, 20, x.shape[1]), 1, axis=1)
    expected = list_hypotheses(examine_table(x, y))
    actual = list_hypotheses(examine_table(transformed[rows], y[rows]))
    for first, second in zip(expected, actual, strict=True):
        assert (x[first.row_indices] == x[rows][second.row_indices]).all()
        assert (y[first.row_indices] == y[rows][second.row_indices]).all()
        assert (first.group_ids == second.group_ids).all()


def test_clusters_that_cross_blocks_keep_the_blocks(rng):
    x, y, _ = POSITIVE_CASES["sensor-log"](rng)
    rows = np.r_[0 : len(y), rng.integers(len(y), size=300)]
    hypothesis = examine_table(x[rows], y[rows]).hypothesis
    assert 10 <= count_groups(hypothesis) <= 300
    assert not hypothesis.has_redundant_groups


def test_regression_merges_only_equal_targets(rng):
    x = rng.normal(size=(300, 3))
    y = x[:, 0] + rng.normal(size=300)
    doubled = np.tile(x, (2, 1))
    copied = examine_table(doubled, np.tile(y, 2)).hypothesis
    remeasured = examine_table(doubled, np.r_[y, y + 1e-6]).hypothesis
    assert (len(copied.row_indices), count_groups(copied)) == (300, 300)
    assert (len(remeasured.row_indices), count_groups(remeasured)) == (600, 300)


def test_rows_of_zero_weight_are_no_observations(rng):
    x, y = dependent_tables.sample_gaussians(rng, 100)
    y[:10] = -1
    hypothesis = examine_table(x, y, sample_weight=(y >= 0) / 90).hypothesis
    assert (hypothesis.observation_indices[:10] == -1).all()
    assert (hypothesis.row_indices[hypothesis.observation_indices[10:]] == np.r_[10:100]).all()


def test_counts_expand_to_independent_observations():
    counts = np.array([3, 0, 2, 5])
    x = [[0.5], [1.5], [2.5], [3.5]]
    y = np.array([0, 1, 1, 0])
    hypothesis = examine_table(x, y, sample_weight=counts / 10, counts=counts).hypothesis
    assert (np.bincount(hypothesis.row_indices) == counts).all()
    assert count_groups(hypothesis) == 10
    np.testing.assert_allclose(hypothesis.sample_weight, 0.1)


def test_given_groups_replace_the_detected_ones(rng):
    x, y, _ = POSITIVE_CASES["augmented"](rng)
    groups = rng.integers(20, size=len(y))
    (hypothesis,) = list_hypotheses(examine_table(x, y, groups=groups))
    assert (hypothesis.group_ids == groups[hypothesis.row_indices]).all()


def test_subject_column_gives_the_groups(rng):
    x, y, _ = POSITIVE_CASES["visits"](rng)
    hypothesis = examine_table(x, y).hypothesis
    group_ids = hypothesis.group_ids[hypothesis.observation_indices]
    assert (pd.factorize(group_ids)[0] == pd.factorize(x.patient_id)[0]).all()


def test_predictive_category_reports_the_risk_for_unseen_levels(rng):
    shops = rng.integers(100, size=2000)
    frame = make_frame(rng, "shop", [f"shop {shop}" for shop in shops])
    dependence = examine_table(frame, flip_labels(rng, shops % 2, 0.05))
    assert [count_groups(hypothesis) for hypothesis in list_hypotheses(dependence)] == [2000, 100]
    assert not dependence.alternatives[0].is_plausible


ROWS = np.arange(1000)
SHUFFLED_ROWS = np.random.default_rng(0).permutation(1000)
LEVEL_LABELS = np.random.default_rng(1).integers(2, size=1000)


@pytest.mark.parametrize(
    ("name", "values", "probabilities", "is_masked", "plausibilities"),
    [
        ("plan_id", SHUFFLED_ROWS % 3, 0.05 + 0.9 * (SHUFFLED_ROWS % 3 == 1), False, []),
        ("dose_mg", SHUFFLED_ROWS % 40 * 10, expit((SHUFFLED_ROWS % 40 - 20) / 2.5), False, []),
        ("percentile", ROWS // 10, expit((ROWS - 500) / 100), False, [False]),
        ("signup", 45_000 + ROWS, expit((ROWS - 500) / 100), False, [False]),
        ("signup", 45_000 + ROWS, ROWS > 500, False, [True]),
        (
            "shop_id",
            SHUFFLED_ROWS % 50,
            0.05 + 0.9 * LEVEL_LABELS[SHUFFLED_ROWS % 50],
            False,
            [True],
        ),
        ("number", 1001 + ROWS, 0.5, False, []),
        ("number", 1001 + ROWS, ROWS > 500, True, [True]),
        ("number", SHUFFLED_ROWS, SHUFFLED_ROWS > 500, True, [True]),
        ("animal", ROWS // 4, ROWS >= 500, True, [True]),
        ("animal", ROWS // 10, 0.1 + 0.8 * LEVEL_LABELS[ROWS // 10], True, [True]),
        ("percentile", ROWS // 10, 0.5, False, [True]),
        ("animal_id", SHUFFLED_ROWS // 5, LEVEL_LABELS[SHUFFLED_ROWS // 5], True, [True]),
        ("speaker", SHUFFLED_ROWS % 15, 0.5, True, [True]),
    ],
)
def test_possible_identifier_is_classified_by_its_labels(
    rng, name, values, probabilities, is_masked, plausibilities
):
    y = (rng.random(1000) < probabilities).astype(int)
    dependence = examine_table(make_frame(rng, name, values), y)
    assert dependence.hypothesis.masked_columns == (0,) * is_masked
    assert count_groups(dependence.hypothesis) == (len(set(values)) if is_masked else 1000)
    assert [other.is_plausible for other in dependence.alternatives] == plausibilities
    for alternative in dependence.alternatives:
        assert alternative.hypothesis.masked_columns == (0,) * (not is_masked)


def test_only_keep_makes_a_counter_a_feature(rng):
    frame = make_frame(rng, "animal", ROWS // 4)
    y = ROWS // 500
    independent = examine_table(frame, y, independent=True).hypothesis
    assert (independent.masked_columns, count_groups(independent)) == ((0,), 1000)
    assert examine_table(frame, y, groups=ROWS // 10).hypothesis.masked_columns == (0,)
    (kept,) = list_hypotheses(examine_table(frame, y, keep=["animal"]))
    assert kept.masked_columns == ()


@pytest.mark.parametrize("row_count", [1, 2, 5, 70, 200])
@pytest.mark.parametrize("class_count", [1, 3])
def test_degenerate_table_keeps_its_total_weight(rng, row_count, class_count):
    x = rng.normal(size=(row_count, 4)) * [1, 1e-300, 1e300, 0]
    x[::2, 0] = np.nan
    hypothesis = examine_table(x, rng.integers(class_count, size=row_count)).hypothesis
    assert hypothesis.sample_weight.sum() == row_count
