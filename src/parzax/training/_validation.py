"""The paper's estimate of the Bayes risk, as a pure function."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from parzax import risk
from parzax._utils.arrays import is_cpu_backend
from parzax._utils.checks import Checks, check_count
from parzax._utils.compiling import sized_jit, tuned_jit
from parzax._utils.types import Array, ArrayLike, Float, Int, Key, PyTree, Real
from parzax.training._loop import Batch, check_data
from parzax.training._objective import Objective, compute_error_costs
from parzax.training._parzen import TrainingArrays, TrainingPlan, check_options, run_training


class CrossValidation(NamedTuple):
    """What `cross_validate` returns.

    Attributes:
        risk: The estimate of the Bayes risk, midway between the next two.
        held_out: Eq. 7 on samples that the models did not see. It tends to lie above the truth.
        training: Eq. 7 on samples that they did. It tends to lie below.
        params: Each fold's trained Λ, along a leading axis.
    """

    risk: Float[Array, ""]
    held_out: Float[Array, ""]
    training: Float[Array, ""]
    params: PyTree


def cross_validate(
    key: Key[Array, ""],
    objective: Objective,
    start: Callable[[Array, Array, Array], PyTree],
    x: Real[ArrayLike, "n d"],
    labels: Int[ArrayLike, " n"],
    *,
    folds: int = 5,
    weights: Real[ArrayLike, " n"] | None = None,
    **options: Any,
) -> CrossValidation:
    """Estimate the Bayes risk: train on eq. 7 fold by fold, and read it on both sides.

    The gradient in `x` holds the trained models fixed. They sit at a minimum, so moving them adds
    nothing to first order (the envelope theorem), and no gradient passes through the training.

    Args:
        key: For the folds, the starts and the minibatches.
        objective: The measure and the number of classes.
        start: `(key, x, labels) -> Λ`. It is traced, and sees only a fold's training samples.
        x: Samples.
        labels: Their classes.
        folds: Their number. Each has the same fraction of each class.
        weights: Relative weights of the samples.
        **options: Those of `fit`. With `costs`, the risk is the expected cost.

    References:
        Tomotoshi, Ha, Watanabe, Ohsaki and Katagiri, Analysis of misclassification measures for
        Bayes risk estimation (in Japanese).

    >>> from parzax import prototypes
    >>> labels = jnp.arange(2000) % 2
    >>> x = jax.random.normal(jax.random.key(0), (2000, 1)) + 2 * labels[:, None]
    >>> start = partial(prototypes.init, per_class=1, classes=2)
    >>> objective = Objective(prototypes.margins, classes=2)
    >>> result = cross_validate(jax.random.key(1), objective, start, x, labels)
    >>> bool(abs(result.risk - 0.1587) < 0.02)
    True
    """
    checks = Checks()
    data = check_data(checks, x, labels, weights, objective.classes)
    sample_count = len(data.labels)
    if check_count("folds", folds, minimum=2) > sample_count:
        raise ValueError(f"`folds` is {folds}, but there are only {sample_count} samples")
    plan, arrays = check_options(checks, objective, **options)
    split = _split_folds(key, data, folds)
    # `start` is often a new object in each call, so it stays out of the program that is cached.
    training_data = split.training_data
    params = jax.vmap(start)(split.start_keys, training_data.x, training_data.labels)
    validate = _run_compiled_validation if plan.is_static else _run_validation
    return checks.guard(validate(plan, params, data, split, arrays))


class _Split(NamedTuple):
    order: Array  # (n,): the samples, in the order in which they are assigned round-robin
    validation_rows: Array  # (folds, ceil(n / folds)), with the last column padded
    training_data: Batch  # each field with the leading axes (folds, n - ceil(n / folds))
    start_keys: Array  # (folds,)
    training_keys: Array  # (folds,)


@tuned_jit("fold_count", optimization_level=1)
def _split_folds(key: Array, data: Batch, fold_count: int) -> _Split:
    fold_key, start_key, training_key = jax.random.split(key, 3)
    sample_count = len(data.labels)
    max_fold_size = -(-sample_count // fold_count)
    order = jnp.lexsort((jax.random.uniform(fold_key, (sample_count,)), data.labels))
    fold_ids = jnp.zeros(sample_count, int).at[order].set(jnp.arange(sample_count) % fold_count)

    def get_training_data(fold_id: Array) -> Batch:
        # Every fold trains on as many samples as the smallest has, so that the shapes agree.
        (rows,) = jnp.nonzero(fold_ids != fold_id, size=sample_count - max_fold_size)
        return jax.tree.map(lambda array: array[rows], jax.lax.stop_gradient(data))

    make_fold_keys = jax.vmap(jax.random.fold_in, (None, 0))
    return _Split(
        order=order,
        validation_rows=jnp.resize(order, (max_fold_size, fold_count)).T,
        training_data=jax.vmap(get_training_data)(jnp.arange(fold_count)),
        start_keys=make_fold_keys(start_key, jnp.arange(fold_count)),
        training_keys=make_fold_keys(training_key, jnp.arange(fold_count)),
    )


def _run_validation(
    plan: TrainingPlan, params: PyTree, data: Batch, split: _Split, arrays: TrainingArrays
) -> CrossValidation:
    """Train each fold's entry of `params`, and estimate the risk on both sides."""

    def train_fold(fold: tuple[Array, PyTree, Batch]) -> PyTree:
        state, _ = run_training(plan, *fold, jax.lax.stop_gradient(arrays))
        return state.params

    fold_inputs = (split.training_keys, jax.lax.stop_gradient(params), split.training_data)
    # A batch of folds fills an accelerator. On a CPU it only makes the program larger.
    batch_size = None if is_cpu_backend() else len(split.training_keys)
    params = jax.lax.stop_gradient(jax.lax.map(train_fold, fold_inputs, batch_size=batch_size))
    # Each fold's samples are training samples of the next fold's model.
    both_sides = jax.tree.map(lambda leaf: jnp.stack([leaf, jnp.roll(leaf, -1, 0)]), params)
    estimate_risk = partial(_estimate_risk, plan.objective, data, split, arrays)
    held_out, training = jax.lax.map(estimate_risk, both_sides)
    return CrossValidation(
        risk=(held_out + training) / 2, held_out=held_out, training=training, params=params
    )


_run_compiled_validation = sized_jit("params", "plan")(_run_validation)


def _estimate_risk(
    objective: Objective, data: Batch, split: _Split, arrays: TrainingArrays, params: PyTree
) -> Array:
    """Return eq. 7, with each fold's samples measured by that fold's entry of `params`."""

    def map_over_folds(function: Callable) -> Array:
        rows = split.validation_rows
        values = jax.vmap(function)(params, data.x[rows], data.labels[rows])
        return values.T.ravel()[: len(split.order)]

    costs = None
    if arrays.costs is not None:
        costs = map_over_folds(partial(compute_error_costs, objective, arrays.costs))
    return risk.estimate(
        map_over_folds(objective.measure),
        data.labels[split.order],
        classes=objective.classes,
        kernel=objective.kernel,
        weights=None if data.weights is None else data.weights[split.order],
        priors=arrays.priors,
        costs=costs,
    )
