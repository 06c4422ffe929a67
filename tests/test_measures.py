import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from parzax import measures

SCORES = np.random.default_rng(0).normal(size=(30, 4))
LABELS = np.arange(30) % 4
LABEL_SCORES = SCORES[np.arange(30), LABELS]
OTHERS = np.array([np.delete(row, label) for row, label in zip(SCORES, LABELS, strict=True)])


def test_hard_matches_formula():
    assert_allclose(measures.hard(SCORES, LABELS), OTHERS.max(1) - LABEL_SCORES, atol=1e-6)
    assert_allclose(SCORES[np.arange(30), measures.rivals(SCORES, LABELS)], OTHERS.max(1))


@given(st.floats(-5, 5))
def test_softmax_matches_formula(power):
    eta = 10.0**power
    expected = (logsumexp(eta * OTHERS, 1) - np.log(3)) / eta - LABEL_SCORES
    assert_allclose(measures.softmax(SCORES, LABELS, eta), expected, atol=1e-5)


def test_softmax_increases_to_hard():
    etas = jnp.array([1, 10, 1000, jnp.inf])
    differences = measures.hard(SCORES, LABELS) - jax.vmap(
        lambda e: measures.softmax(SCORES, LABELS, e)
    )(etas)
    assert (np.diff(differences, axis=0) <= 0).all()
    assert (differences <= np.log(3) / etas[:, None] + 1e-6).all()


def test_geometric_equals_distance_to_plane(rng):
    x = rng.normal(size=(30, 3))
    normal = np.array([3.0, -4.0, 12.0])
    labels = LABELS % 2
    distances = measures.geometric(lambda x: jnp.stack([x @ normal, 1.0]), x, labels)
    assert_allclose(distances, (x @ normal - 1) / 13 * (2 * labels - 1), atol=1e-6)


@pytest.mark.parametrize("labels", [LABELS + 1, LABELS - 1])
def test_measures_reject_labels_out_of_range(labels):
    with pytest.raises(ValueError, match="`labels` are out of range"):
        measures.hard(SCORES, labels)
    assert np.isnan(jax.jit(measures.hard)(SCORES, labels)).all()


def test_measures_reject_bad_scores_and_eta():
    with pytest.raises(ValueError, match="`scores` holds NaN"):
        measures.hard(SCORES * np.nan, LABELS)
    with pytest.raises(ValueError, match="`eta` must be above 0"):
        measures.softmax(SCORES, LABELS, 0)


def test_hard_accepts_traced_uint8_labels_of_256_classes():
    scores = np.eye(256, dtype=np.float32)[[0, 255]]
    assert_allclose(jax.jit(measures.hard)(scores, np.uint8([1, 255])), [1, -1])


def test_measures_keep_float64_differences():
    assert_allclose(measures.hard(SCORES - 1e9, LABELS), OTHERS.max(1) - LABEL_SCORES, atol=2e-6)
    assert_allclose(SCORES[np.arange(30), measures.rivals(SCORES - 1e9, LABELS)], OTHERS.max(1))


def test_rivals_accept_excluded_classes():
    scores = [[0, -np.inf, -1], [0, -np.inf, -np.inf]]
    assert measures.rivals(scores, [0, 0]).tolist() == [2, 1]
