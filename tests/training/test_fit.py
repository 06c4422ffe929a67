from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from compilation import jit_unoptimized
from scipy import stats

from parzax import prototypes, training

KEY = jax.random.key(0)
OBJECTIVE = training.Objective(prototypes.margins, 2, discriminant=prototypes.scores)
START = prototypes.Prototypes(jnp.array([[[-0.5]], [[2.0]]]))


@pytest.fixture
def normals(rng):
    labels = rng.integers(2, size=6000)
    return rng.normal(2.0 * labels - 1)[:, None], labels


def test_fit_moves_the_boundary_to_the_bayes_boundary(normals):
    state, risks = training.fit(KEY, OBJECTIVE, START, *normals)
    assert abs(state.params.centres.mean()) < 0.15
    assert risks[-100:].mean() == pytest.approx(stats.norm.cdf(-1), abs=0.03)


@pytest.mark.parametrize("option", ["costs", "weights", "priors"])
def test_fit_shifts_boundary_by_costs_weights_or_priors(normals, option):
    options = {"costs": [[0, 1], [4, 0]], "weights": 1 + 3 * normals[1], "priors": [1, 4]}
    state, _ = training.fit(
        KEY, OBJECTIVE, START, *normals, widths=0.2, **{option: options[option]}
    )
    assert state.params.centres.mean() == pytest.approx(-np.log(4) / 2, abs=0.2)


def test_step_trains_any_discriminant(rng):
    x = rng.normal(size=(500, 2))
    batch = training.Batch(x, (x[:, 0] + x[:, 1] > 0).astype(int))
    objective = training.Objective(training.geometric(lambda matrix, x: matrix @ x, eta=2.0), 2)
    optimizer = optax.sgd(1.0)
    first = state = training.init(objective, optimizer, jnp.array([[0.0, 0.0], [1.0, -0.8]]), batch)
    step = jit_unoptimized(training.step, static_argnums=(0, 1))
    for _ in range(100):
        state, _ = step(objective, optimizer, state, batch)
    assert ((x @ state.params.T).argmax(1) == batch.labels).mean() > 0.97
    assert (training.retune(objective, state, batch).widths < first.widths).all()


def test_fit_raises_or_gives_nan_for_bad_labels(normals):
    x, labels = normals
    with pytest.raises(ValueError, match="`labels` are out of range"):
        training.fit(KEY, OBJECTIVE, START, x, labels + 1)
    fit = partial(training.fit, KEY, OBJECTIVE, START, x, steps=50, widths=1.0)
    state, _ = jit_unoptimized(fit)(labels + 1)
    assert np.isnan(state.params.centres).all()


def apply_linear(params, x):
    return params[0] @ x + params[1]


def apply_network(params, x):
    return apply_linear(params[2:], jnp.tanh(apply_linear(params, x)))


@partial(jit_unoptimized, static_argnums=0)
def compute_scores(discriminant, params, x):
    return jax.vmap(discriminant, (None, 0))(params, x)


def compute_error_rate(discriminant, params, x, labels):
    scores = compute_scores(discriminant, params, x)
    return np.mean(np.argmax(np.asarray(scores), 1) != labels)


def test_fit_starts_from_zeros_and_reuses_program_for_equal_objective(normals, caplog):
    def fit():
        objective = training.Objective(training.geometric(apply_linear), 2)
        return training.fit(KEY, objective, (np.zeros((2, 1)), np.zeros(2)), *normals)[0].params

    assert compute_error_rate(apply_linear, fit(), *normals) == pytest.approx(
        stats.norm.cdf(-1), abs=0.01
    )
    with jax.log_compiles():
        fit()
    assert "Compiling" not in caplog.text


def test_fit_trains_small_network_from_any_start(rng):
    labels = rng.integers(2, size=1000)
    x = rng.normal(size=(1000, 2)) * np.where(labels, 1.32, 0.53)[:, None]  # Bayes risk: 20.4%
    objective = training.Objective(training.geometric(apply_network), 2)
    for _ in range(20):
        start = [rng.normal(0, 0.5, shape) for shape in [(16, 2), 16, (2, 16), 2]]
        params = training.fit(KEY, objective, start, x, labels)[0].params
        assert compute_error_rate(apply_network, params, x, labels) < 0.23


def test_fit_accepts_fixed_and_given_widths(normals):
    state, _ = training.fit(KEY, OBJECTIVE, START, *normals, widths="fixed")
    assert (state.pilot.table == 1).all()
    assert abs(state.params.centres.mean()) < 0.15
    state, risks = training.fit(KEY, OBJECTIVE, START, *normals, widths=1.0)
    assert state.widths.tolist() == [1, 1]
    assert risks[-100:].mean() == pytest.approx(stats.norm.cdf(-(0.5**0.5)), abs=0.01)


def test_step_rejects_costs_of_wrong_shape():
    batch = training.Batch(np.zeros((2, 1)), np.arange(2))
    state = training.State(START, None, None, None)
    with pytest.raises(ValueError, match="`costs` has shape"):
        training.step(OBJECTIVE, optax.sgd(1.0), state, batch, np.ones((1, 2)))
