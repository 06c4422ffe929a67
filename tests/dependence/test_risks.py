"""The risk of tables on which a wrong hypothesis gives a confidently wrong answer."""

import numpy as np
import pytest
from dependent_tables import flip_labels, make_fixed_sites, make_frame, make_sparse_amounts
from scipy.special import expit
from scipy.stats import binom

import parzax


def test_bayes_risk_keeps_rows_with_zeros(rng):
    result = parzax.bayes_risk(*make_sparse_amounts(rng))
    sparse_probability = binom.cdf(1, 3, 0.58)
    risk = 0.5 * sparse_probability + 0.02 * (1 - sparse_probability)
    assert result.interval[0] < risk < result.interval[1]
    assert not result.alternatives


def test_bayes_risk_reports_both_known_and_new_sites(rng):
    result = parzax.bayes_risk(*make_fixed_sites(rng, rng.integers(100, size=1000)))
    (new_sites,) = result.alternatives
    assert result.risk == pytest.approx(0.05, abs=0.025)
    assert new_sites.risk > 0.35
    assert result.interval[0] < 0.05 and result.interval[1] > 0.45
    assert "`groups`" in new_sites.premise


def test_bayes_risk_uses_a_feature_that_is_named_like_an_identifier(rng):
    plans = rng.integers(3, size=1000)
    result = parzax.bayes_risk(
        make_frame(rng, "plan_id", plans), flip_labels(rng, plans == 1, 0.05)
    )
    assert result.interval[0] < 0.05 < result.interval[1] < 0.1


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("dose_mg", np.random.default_rng(0).permutation(1000) % 40 * 10),
        ("signup", 45_000 + np.arange(1000)),
    ],
)
def test_bayes_risk_uses_evenly_spaced_integers(rng, name, values):
    probabilities = expit(4.6 * (values - values.mean()) / values.std())
    risk = np.minimum(probabilities, 1 - probabilities).mean()
    result = parzax.bayes_risk(make_frame(rng, name, values), rng.random(1000) < probabilities)
    assert result.interval[0] < risk < result.interval[1] < 0.15


def test_bayes_risk_masks_a_counter_in_a_table_sorted_by_class(rng):
    frame = make_frame(rng, "number", 1001 + np.arange(1000))
    result = parzax.bayes_risk(frame, np.arange(1000) >= 500)
    (as_feature,) = result.alternatives
    assert result.risk > 0.45
    assert as_feature.risk < 0.01
