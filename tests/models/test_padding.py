"""Padded features, classes and prototypes must not change the training."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled_data import make_sample
from numpy.testing import assert_allclose

from parzax import families
from parzax._models import TrainingSet, _padding


@pytest.mark.parametrize(
    "family",
    [families.Embedded(steps=25), families.Nearest(size=3, steps=0)],
    ids=["embedded", "nearest"],
)
def test_padded_training_equals_unpadded_training(family, monkeypatch, rng):
    y = np.arange(300) % 3
    sample = make_sample(rng.normal(size=(300, 5)) + np.eye(3, 5)[y], y)
    start = family.fit(sample, rng, None)
    z = start.feature_map.transform(sample.x)
    training_set = TrainingSet.from_inputs(start.feature_map, sample, z)
    padded = start.continue_training(training_set, np.random.default_rng(1), 50, 0.01).params
    monkeypatch.setattr(_padding, "round_up_length", lambda length, _: length)
    unpadded = start.continue_training(training_set, np.random.default_rng(1), 50, 0.01).params
    assert abs(padded.centres - start.params.centres).max() > 0.05
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=5e-3), padded, unpadded)


@given(st.integers(1, 10**5), st.sampled_from([2, 4, 16]))
def test_round_up_length_adds_half_or_less(length, multiple):
    rounded = _padding.round_up_length(length, multiple)
    assert length <= rounded <= max(length + multiple, 1.5 * length)
