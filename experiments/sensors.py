"""Choosing sensors by the gradient of the Bayes risk.

Each of twelve sensors adds noise in inverse proportion to the power that it is given, and the
total power is fixed. Two carry the signal. A third sees only the interference that spoils them, so
no test of one sensor at a time would pick it.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import (
    Setting,
    compute_mean_and_margin,
    make_panels,
    parse_options,
    plot_error_bars,
    save_results,
    tabulate_seeds,
)
from scipy.stats import norm

from parzax import training

SENSOR_COUNT = 12
SIGNAL = 2.0 * (np.arange(SENSOR_COUNT) < 2)
INTERFERENCE = 1.5 * (np.arange(SENSOR_COUNT) < 3)


def apply_linear(params, x):
    weights, biases = params
    return weights @ x + biases


def init_linear(key, x, labels):
    return jnp.zeros((2, SENSOR_COUNT)), jnp.zeros(2)


OBJECTIVE = training.Objective(training.geometric(apply_linear), classes=2)


@jax.jit
@jax.value_and_grad
def estimate_risk(logits, key, total_power, clean, noise, labels):
    """Return the cross-validated risk if the power is divided by the softmax of `logits`."""
    x = clean + noise / jnp.sqrt(total_power * jax.nn.softmax(logits))
    x = (x - x.mean(0)) / x.std(0)
    return training.cross_validate(key, OBJECTIVE, init_linear, x, labels, steps=100).risk


def compute_true_risk(powers):
    covariance = np.outer(INTERFERENCE, INTERFERENCE) + np.diag(1 / powers)
    return norm.cdf(-np.sqrt(SIGNAL @ np.linalg.solve(covariance, SIGNAL)) / 2)


def optimize_power(seed, options):
    """Return, for each step, the estimate, the true risk and each sensor's fraction of power."""
    rng = np.random.default_rng(seed)
    labels = np.arange(options.rows) % 2
    noise = rng.normal(size=(options.rows, SENSOR_COUNT))
    clean = np.outer(labels, SIGNAL) + np.outer(rng.normal(size=options.rows), INTERFERENCE)
    optimizer = optax.adam(0.15)
    logits = jnp.zeros(SENSOR_COUNT)
    state = optimizer.init(logits)
    history = []
    for key in jax.random.split(jax.random.key(seed), options.steps):
        risk, gradient = estimate_risk(logits, key, options.power, clean, noise, labels)
        fractions = np.asarray(jax.nn.softmax(logits))
        history.append([risk, compute_true_risk(options.power * fractions), *fractions])
        updates, state = optimizer.update(gradient, state)
        logits = optax.apply_updates(logits, updates)
    return history


def main():
    options = parse_options(
        steps=Setting(30, 1, "of gradient descent on the power"),
        seeds=Setting(5, 1, "repetitions"),
        rows=Setting(2000, 100, "in a sample"),
        power=Setting(12.0, 12.0, "of all the sensors together"),
    )
    steps = range(options.steps)
    histories = 100 * np.array([optimize_power(seed, options) for seed in range(options.seeds)])
    figure, (left, right) = make_panels(2)
    plot_error_bars(left, steps, histories[..., :2], ["cross_validate", "true"])
    left.set(xlabel="step", ylabel="Bayes risk, %")
    left.legend()
    sensors = np.arange(SENSOR_COUNT) + 1
    fractions, margins = compute_mean_and_margin(histories[:, -1, 2:])
    right.bar(sensors, fractions, yerr=margins)
    right.set(xlabel="sensor", ylabel="share of the power at the end, %")
    column_names = ["seed", "step", "estimate", "true", *(f"sensor {i}" for i in sensors)]
    save_results(options, figure, column_names, tabulate_seeds(steps, histories))


if __name__ == "__main__":
    main()
