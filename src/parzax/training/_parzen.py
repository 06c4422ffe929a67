"""A whole run of training on eq. 7, as one program."""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax

from parzax import risk
from parzax._utils.arrays import is_traced
from parzax._utils.checks import Checks, check_count, per_axis
from parzax._utils.compiling import on_any_mesh, sized_jit
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Int, Key, PyTree, Real
from parzax.training._loop import Batch, check_data, round_up_steps, run_rounds, shard_batch
from parzax.training._objective import (
    Geometric,
    Objective,
    State,
    compute_scores,
    init_untuned_state,
    run_parzen_round,
    take_gradient_step,
)

_LEARNING_RATE = 0.03  # Adam's, for standardised features
_LEARNING_RATE_AFTER_WARM_UP = 0.002  # more would fit the few samples near the boundary too closely
_WARM_UP_DECAY = 0.15  # of the weights; it makes up for the longer training of the two stages
_DEFAULT_STEPS = 500
_DEFAULT_BATCH_SIZE = 256


class TrainingPlan(NamedTuple):
    """The options that a program is compiled for."""

    objective: Objective
    optimizer: optax.GradientTransformation | None
    steps: int
    warm_up: int
    batch_size: int
    variable: bool | None  # None if the widths are given

    @property
    def is_static(self) -> bool:
        """Whether the plan can be a static argument. With a traced η it cannot."""
        return not is_traced(getattr(self.objective.measure, "eta", None))


class TrainingArrays(NamedTuple):
    """The options that are arguments of the compiled program."""

    priors: AnyArray | None
    costs: AnyArray | None
    widths: AnyArray | None


@on_any_mesh
def fit(
    key: Key[Array, ""],
    objective: Objective,
    params: PyTree,
    x: Real[ArrayLike, "n d"],
    labels: Int[ArrayLike, " n"],
    *,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = _DEFAULT_STEPS,
    warm_up: int | None = None,
    batch_size: int = _DEFAULT_BATCH_SIZE,
    widths: Literal["variable", "fixed"] | Real[ArrayLike, "#classes"] = "variable",
    weights: Real[ArrayLike, " n"] | None = None,
    priors: Real[ArrayLike, " classes"] | None = None,
    costs: Real[ArrayLike, "classes classes"] | None = None,
) -> tuple[State, Float[Array, " steps"]]:
    """Minimise eq. 7, `(1/N) Σₙ Φ(zₙ / (sₙ h_yₙ))`, estimating the windows every 50 steps.

    Eq. 7 has no gradient far from the boundary, so it cannot leave a bad start. A `geometric`
    measure's discriminant is therefore first trained on cross-entropy.

    Args:
        key: For drawing the minibatches.
        objective: The measure and the number of classes.
        params: The starting Λ.
        x: Samples.
        labels: Their classes.
        optimizer: By default Adam with a cosine decay, at a rate that suits standardised features.
        steps: On eq. 7; rounded up to a multiple of 50.
        warm_up: Steps on cross-entropy before those. By default as many for a `geometric` measure,
            and none for any other. Give 0 to start from a trained model.
        batch_size: Samples in each step.
        widths: `"variable"` widens windows where measures are sparse. `"fixed"` estimates one
            width for each class, as the paper does. Numbers are used as they are.
        weights: Relative weights of the samples.
        priors: Class probabilities, in place of the class frequencies.
        costs: `[i, j]` is the cost of taking class `i` for `j`.

    Returns:
        The last state, and the risk at each step on eq. 7.

    References:
        McDermott and Katagiri, A derivation of minimum classification error from the theoretical
        classification risk using Parzen estimation, 2004.

    >>> from parzax import prototypes
    >>> x = jax.random.normal(jax.random.key(0), (200, 2))
    >>> labels = (x[:, 0] * x[:, 1] > 0).astype(int)
    >>> start = prototypes.init(jax.random.key(1), x, labels, per_class=2)
    >>> state, risks = fit(jax.random.key(2), Objective(prototypes.margins, 2), start, x, labels)
    >>> bool((prototypes.scores(state.params, x).argmax(1) == labels).mean() > 0.95)
    True
    """
    checks = Checks()
    data = check_data(checks, x, labels, weights, objective.classes)
    plan, arrays = check_options(
        checks,
        objective,
        optimizer=optimizer,
        steps=steps,
        warm_up=warm_up,
        batch_size=batch_size,
        widths=widths,
        priors=priors,
        costs=costs,
    )
    train = _run_compiled_training if plan.is_static else run_training
    state, risks = train(plan, key, params, data, arrays)
    return state._replace(params=checks.guard(state.params)), checks.guard(risks)


def check_options(
    checks: Checks,
    objective: Objective,
    *,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = _DEFAULT_STEPS,
    warm_up: int | None = None,
    batch_size: int = _DEFAULT_BATCH_SIZE,
    widths: str | ArrayLike = "variable",
    priors: ArrayLike | None = None,
    costs: ArrayLike | None = None,
) -> tuple[TrainingPlan, TrainingArrays]:
    """Check the options of `fit`, and separate the static ones from the arrays."""
    classes = objective.classes
    if not isinstance(widths, str):
        is_variable = None
        fixed_widths = checks.positive("widths", per_axis("widths", widths, classes))
    elif widths in ("variable", "fixed"):
        is_variable = widths == "variable"
        fixed_widths = None
    else:
        raise ValueError(f"`widths` must be 'variable', 'fixed' or numbers, not {widths!r}")
    steps = round_up_steps("steps", steps)
    if warm_up is None:
        warm_up = steps if isinstance(objective.measure, Geometric) else 0
    plan = TrainingPlan(
        objective=objective,
        optimizer=optimizer,
        steps=steps,
        warm_up=round_up_steps("warm_up", warm_up, 0),
        batch_size=check_count("batch_size", batch_size),
        variable=is_variable,
    )
    arrays = TrainingArrays(
        priors=None if priors is None else checks.weights(priors, classes, "priors"),
        costs=None if costs is None else checks.costs(costs, classes),
        widths=fixed_widths,
    )
    return plan, arrays


def run_training(
    plan: TrainingPlan, key: Array, params: PyTree, data: Batch, arrays: TrainingArrays
) -> tuple[State, Array]:
    """`fit`, for arguments that are already checked."""
    objective = plan.objective
    if arrays.priors is not None:
        weights = risk.compute_sample_weights(
            Checks(), data.labels, data.weights, arrays.priors, objective.classes
        )
        data = data._replace(weights=weights)
    learning_rate = _LEARNING_RATE
    if plan.warm_up:
        params = _run_warm_up(plan, jax.random.fold_in(key, 1), params, data)
        learning_rate = _LEARNING_RATE_AFTER_WARM_UP
    optimizer = plan.optimizer or _build_adam(learning_rate, plan.steps)
    dtype = jax.eval_shape(objective.measure, params, data.x, data.labels).dtype
    state = init_untuned_state(objective, optimizer, params, dtype)
    if arrays.widths is not None:
        state = state._replace(widths=arrays.widths.astype(dtype))
    run_one_round = partial(
        run_parzen_round, objective, optimizer, costs=arrays.costs, variable=plan.variable
    )
    return run_rounds(run_one_round, state, key, data, plan.steps, plan.batch_size)


_run_compiled_training = sized_jit("params", "plan")(run_training)


def _run_warm_up(plan: TrainingPlan, key: Array, params: PyTree, data: Batch) -> PyTree:
    objective = plan.objective
    optimizer = plan.optimizer or _build_adam(_LEARNING_RATE, plan.warm_up, _WARM_UP_DECAY)

    def take_step(state: State, batch: Batch) -> tuple[State, Array]:
        compute_loss = partial(_compute_cross_entropy, objective, shard_batch(batch))
        return take_gradient_step(compute_loss, optimizer, state)

    state = init_untuned_state(objective, optimizer, params)
    run_one_round = partial(jax.lax.scan, take_step)
    state, _ = run_rounds(run_one_round, state, key, data, plan.warm_up, plan.batch_size)
    return state.params


def _compute_cross_entropy(objective: Objective, batch: Batch, params: PyTree) -> Array:
    scores = compute_scores(objective, params, batch.x)
    return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(scores, batch.labels))


def _build_adam(rate: float, steps: int, decay: float = 0) -> optax.GradientTransformation:
    return optax.adamw(optax.cosine_decay_schedule(rate, steps), weight_decay=decay)
