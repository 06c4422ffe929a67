"""The risk from votes, against distributions of posteriors whose risk is known."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from parzax import annotations
from parzax.annotations._estimate import _expand_grid
from parzax.annotations._patterns import build_grid, compute_likelihoods


def sample_votes(rng, concentrations, vote_counts, item_count=3000):
    """Return counts from Dirichlet posteriors, and the risk of those posteriors."""
    posteriors = rng.dirichlet(concentrations, item_count)
    return rng.multinomial(vote_counts, posteriors), 1 - posteriors.max(axis=1).mean()


@pytest.mark.parametrize(
    "counts", [[3, 2], [2, 2, 1], [4, 0, 0, 0], [1, 1, 1, 1, 0], [2, 3, 0, 1, 2]]
)
def test_likelihood_is_the_sum_over_class_permutations(counts):
    grid = build_grid(len(counts))
    posteriors = _expand_grid(grid, len(counts))
    permutations = np.array(list(itertools.permutations(counts)))
    expected = (posteriors[:, None] ** permutations).prod(axis=2).sum(axis=1)
    (actual,) = compute_likelihoods(np.array([counts]), grid)
    np.testing.assert_allclose(actual, expected / expected.max(), atol=1e-8)


@pytest.mark.parametrize("concentrations", [[1, 1], [0.5, 0.3, 0.2], [0.1] * 10])
@pytest.mark.parametrize("vote_counts", [5, 30, np.arange(3000) % 40 + 1])
def test_estimate_removes_the_plug_in_bias(rng, concentrations, vote_counts):
    counts, risk = sample_votes(rng, concentrations, vote_counts)
    result = annotations.estimate_risk(counts, confidence=0.99)
    assert result.interval[0] < risk < result.interval[1]
    assert result.risk == pytest.approx(risk, abs=0.012)
    assert result.plug_in_risk < result.risk


def test_interval_matches_the_bounds_of_two_votes():
    """Two votes show only `d = E[2 p (1 - p)]`, which allows `(1 - sqrt(1 - 2 d)) / 2` to `d`."""
    counts = np.repeat([[1, 1], [2, 0]], [32_000, 68_000], axis=0)
    assert annotations.estimate_risk(counts).interval == pytest.approx((0.2, 0.32), abs=0.004)


@pytest.mark.parametrize("first_probabilities", [[0.8], [0.5, 1.0]])
def test_interval_covers_the_least_favorable_posteriors(rng, first_probabilities):
    risk = 1 - np.mean(first_probabilities)
    covered_count = 0
    for _ in range(20):
        first_counts = rng.binomial(3, rng.choice(first_probabilities, 500))
        lower, upper = annotations.estimate_risk(np.c_[first_counts, 3 - first_counts]).interval
        covered_count += lower <= risk <= upper
    assert covered_count >= 15  # a coverage of 90% falls short of this with probability 1%


def test_predicted_width_matches_that_of_more_votes(rng):
    three_votes, ten_votes = (
        annotations.estimate_risk(sample_votes(rng, [0.5, 0.5], votes)[0]) for votes in (3, 10)
    )
    assert three_votes.predict_interval_width(10) == pytest.approx(
        np.ptp(ten_votes.interval), rel=0.25
    )


def test_ambiguous_items_are_those_with_split_votes(rng):
    counts = np.vstack([[[5, 0], [0, 0], [1, 4], [3, 3]], [[0, 5]] * 50])
    result = annotations.estimate_risk(counts)
    assert result.ambiguous_items.tolist() == [3, 2]
    assert np.isnan(result.item_risks[1])


@pytest.mark.parametrize("vote_count", [3, 50])
def test_unanimous_votes_have_a_small_positive_upper_limit(vote_count):
    result = annotations.estimate_risk(np.tile([[vote_count, 0], [0, vote_count]], (500, 1)))
    assert result.interval[0] == 0 < result.interval[1] < 0.003
    assert result.krippendorff_alpha == 1


def test_krippendorff_alpha_matches_the_pairwise_definition(rng):
    counts = rng.multinomial(rng.integers(0, 6, 30), rng.dirichlet([0.5] * 3, 30))
    items = [np.repeat(range(3), row) for row in counts if row.sum() > 1]
    pooled = np.concatenate(items)
    observed = sum((item != item[:, None]).sum() / (len(item) - 1) for item in items)
    expected = (pooled != pooled[:, None]).sum() / (len(pooled) - 1)
    for compute in (
        annotations.compute_krippendorff_alpha,
        jax.jit(annotations.compute_krippendorff_alpha),
    ):
        assert compute(counts) == pytest.approx(1 - observed / expected, rel=1e-5)


@given(arrays(int, (12, 3), elements=st.integers(0, 12)).filter(lambda c: c.sum(1).max() > 1))
def test_estimate_ignores_the_order_of_items_and_classes(counts):
    result = annotations.estimate_risk(counts, layout="counts")
    reversed_result = annotations.estimate_risk(counts[::-1, ::-1], layout="counts")
    assert (reversed_result.risk, reversed_result.interval) == (result.risk, result.interval)
    assert 0 <= result.interval[0] <= result.risk <= result.interval[1] <= 1 - 1 / 3


def test_compute_risk_under_jit_and_vmap_matches_the_host(rng):
    counts, _ = sample_votes(rng, [0.5, 0.3, 0.2], np.arange(200) % 30, item_count=200)
    expected = annotations.estimate_risk(counts)
    actual = jax.jit(jax.vmap(annotations.compute_risk))(np.stack([counts, -counts]))
    assert actual.risk[0] == pytest.approx(expected.risk, abs=1e-4)
    np.testing.assert_allclose(actual.interval[0], expected.interval, atol=2e-4)
    np.testing.assert_allclose(actual.item_risks[0], expected.item_risks, atol=1e-4)
    assert np.isnan(actual.risk[1]) and np.isnan(actual.interval[1]).all()


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([[1, 0], [0, 1]], {}, "no item with two votes"),
        ([[0.5, 0.5]], {}, "whole numbers"),
        ([[3, -1]], {}, "holds -1"),
        ([[np.inf, 1]], {}, "holds inf"),
        ([[3], [4]], {"layout": "counts"}, "two classes"),
        ([3, 4], {}, "shape"),
        ([[3, 1]], {"confidence": 95}, "`confidence`"),
        ([[3, 1]], {"layout": "wide"}, "`layout`"),
        (["a", "b"], {"items": [1, None]}, "`items` is missing at index 1"),
        (["a", "b"], {"items": [1]}, "`items` has shape"),
    ],
)
def test_estimate_risk_refuses_invalid_input(counts, options, message):
    with pytest.raises(ValueError, match=message):
        annotations.estimate_risk(counts, **options)
