from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compilation import jit_unoptimized
from numpy.testing import assert_allclose
from scipy.stats import norm

from parzax import prototypes, training

LABELS = np.arange(2003) % 2
OBJECTIVE = training.Objective(prototypes.margins, 2)
START = partial(prototypes.init, per_class=1, classes=2)
KEYS = jax.random.split(jax.random.key(0), 4)


def make_samples(noise, shift):
    return noise + shift * np.outer(LABELS, [1, 0])


def test_cross_validate_follows_true_risk_and_its_gradient(rng):
    def compute_risk(key, noise, shift, unit):
        x = unit * make_samples(noise, shift)
        return training.cross_validate(key, OBJECTIVE, START, x, LABELS).risk

    shifts = np.array([0.5, 1.0, 2.0, 3.0])
    noise = rng.normal(size=(4, len(LABELS), 2))
    compute = jax.jit(jax.value_and_grad(compute_risk, (2, 3)))
    results = [compute(*arguments, 1.0) for arguments in zip(KEYS, noise, shifts, strict=True)]
    values, by_shift, by_unit = np.array([jax.tree.leaves(result) for result in results]).T
    assert_allclose(values, norm.cdf(-shifts / 2), atol=0.025)
    assert_allclose(by_shift, -norm.pdf(shifts / 2) / 2, rtol=0.25)
    assert_allclose(by_unit, 0, atol=0.03)


def test_cross_validate_sweeps_eta_under_vmap_with_costs(rng):
    x = make_samples(rng.normal(size=(len(LABELS), 2)), 2.0)
    options = {"folds": 3, "costs": [[0, 3], [3, 0]], "steps": 50, "warm_up": 200, "widths": 0.3}

    def make_zeros(key, x, labels):
        return jnp.zeros((2, 3))

    def validate(eta):
        measure = training.geometric(lambda params, x: params[:, :2] @ x + params[:, 2], eta)
        objective = training.Objective(measure, 2)
        return training.cross_validate(KEYS[1], objective, make_zeros, x, LABELS, **options)

    result = jit_unoptimized(jax.vmap(validate))(np.array([1.0, 8.0]))
    assert result.params.shape == (2, 3, 2, 3)
    assert_allclose(result.risk, 3 * norm.cdf(-1), rtol=0.1)
    assert_allclose(result.risk, (result.held_out + result.training) / 2)


def test_cross_validate_rejects_more_folds_than_samples():
    with pytest.raises(ValueError, match="only 2 samples"):
        training.cross_validate(KEYS[0], OBJECTIVE, START, np.eye(2), [0, 1])
