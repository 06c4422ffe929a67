"""A user's predictions as evidence, beside a stack whose posterior is the true one."""

import numpy as np
import pandas as pd
import pytest
from labelled_data import draw_with_posterior, make_result
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import norm

from parzax._diagnostics import Headroom, read_predictions


def test_headroom_covers_a_shifted_threshold_in_every_format(rng):
    x, p, y = draw_with_posterior(rng, 20_000)
    result = make_result(p, y)
    theirs = expit(2 * (x - 1.5))
    truth = (norm.sf(1.5) + norm.cdf(-0.5)) / 2 - norm.cdf(-1)
    frame = pd.DataFrame({"b": theirs, "a": 1 - theirs})
    for predictions in (np.where(x > 1.5, "b", "a"), theirs, 1 - theirs, frame):
        actual = result.headroom(predictions)
        assert actual.interval[0] < truth < actual.interval[1] < actual.interval[0] + 0.013
        assert actual.risk == result.risk and not actual.suspicious
        assert actual.value == pytest.approx(actual.error - actual.risk)


def test_headroom_uses_better_predictions_and_flags_perfect_ones(rng):
    x, p, y = draw_with_posterior(rng, 20_000)
    result = make_result(p, y)
    better = result.headroom(np.where(2 * x + rng.normal(y) > 2.5, "b", "a"))
    assert better.risk == pytest.approx(norm.cdf(-(5**0.5) / 2), abs=0.006)
    assert better.value < 0.003 and not better.suspicious
    assert "leak" in str(result.headroom(result.classes[y]))


def test_headroom_prints_numbers_that_add_up():
    text = str(
        Headroom(0.01892, (0.01, 0.03), error=0.14904, risk=0.13012 + 4e-5, suspicious=False)
    )
    assert "14.90% of the rows: 1.88 points" in text and "13.02%" in text


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        (["a", "b"], "has shape"),
        (["a", "b", "c"], "not among the classes"),
        (["a", None, "b"], "none for row 1"),
        ([0.1, 2.5, 0.3], "probabilities"),
    ],
)
def test_headroom_refuses_bad_predictions(predictions, message):
    with pytest.raises(ValueError, match=message):
        make_result(np.full((3, 2), 0.5), np.array([0, 1, 1])).headroom(predictions)


@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1]])
def test_read_predictions_accepts_numeric_and_character_class_order(rng, order):
    posterior = rng.dirichlet([0.3] * 3, 200)
    actual = read_predictions(posterior[:, order], np.array(["1", "2", "10"]), posterior)
    assert_allclose(actual, posterior)


@pytest.mark.parametrize("separation", [0, 1])
@pytest.mark.parametrize("column", [0, 1])
def test_read_predictions_orients_probabilities_if_the_stack_has_no_signal(rng, separation, column):
    labels = (rng.random(600) < 0.3).astype(int)
    positive = expit(separation * labels + rng.normal(size=600) - 1.35)
    expected = np.column_stack([1 - positive, positive])
    result = make_result(np.tile([0.7, 0.3], (600, 1)), labels)
    assert_allclose(result._read_predictions(expected[:, column]), expected)


def test_read_predictions_accepts_nullable_probabilities(rng):
    posterior = rng.dirichlet([1, 1], 20)
    expected = np.vstack([[np.nan, np.nan], posterior[1:]])
    for predictions in (pd.DataFrame(expected).convert_dtypes(), [None, *posterior[1:, 1]]):
        assert_allclose(read_predictions(predictions, np.array(["a", "b"]), posterior), expected)
