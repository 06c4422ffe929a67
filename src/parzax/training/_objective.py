"""What minimum classification error training minimises, and one step of it."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import DTypeLike

from parzax import measures, risk
from parzax._utils.checks import check_shape
from parzax._utils.types import AnyArray, Array, Float, PyTree
from parzax.kernels import Kernel, gaussian
from parzax.training._loop import ROUND, Batch, run_round

Measure = Callable[[PyTree, Array, Array], Array]
Discriminant = Callable[[PyTree, Array], Array]

_TUNING_BATCHES = 8  # how many of a round's batches the windows are estimated from
_TUNING_BIN_COUNT = 32  # for the measures of a class; enough for a width to train with


class Objective(NamedTuple):
    """What is minimised: eq. 7 of a measure. Hashable, to be passed as a static argument.

    Attributes:
        measure: `(params, x, labels) -> (N,)`: `prototypes.margins`, or `geometric(discriminant)`.
        classes: Their number.
        kernel: The window.
        discriminant: `(params, sample) -> (J,)`. Costs and a warm-up need it, unless the measure
            is `geometric`.
    """

    measure: Measure
    classes: int
    kernel: Kernel = gaussian
    discriminant: Discriminant | None = None


class State(NamedTuple):
    """The parameters Λ, the optimiser's state, and the windows: `h_y`, and the source of `sₙ`."""

    params: PyTree
    optimizer_state: PyTree
    widths: AnyArray
    pilot: risk.Pilot


@dataclasses.dataclass(frozen=True)
class Geometric:
    """A class rather than a closure, so that equal measures share a compiled program."""

    discriminant: Discriminant
    eta: float | Array

    def __call__(self, params: PyTree, x: Array, labels: Array) -> Array:
        return measures.geometric(partial(self.discriminant, params), x, labels, self.eta)


def geometric(discriminant: Discriminant, eta: float | Float[Array, ""] = math.inf) -> Measure:
    """Eq. 4 as an `Objective`'s measure: `D_y = d_y / ‖∇ₓ d_y‖`.

    Args:
        discriminant: Any differentiable `(params, sample) -> (J,)`.
        eta: The `η` of eq. 2. It may be traced.

    >>> measure = geometric(lambda matrix, sample: matrix @ sample)
    >>> measure(jnp.array([[5.0], [-5.0]]), [[2.0]], [0]).round(3).tolist()
    [-2.0]
    """
    traced = isinstance(eta, jax.core.Tracer)
    return Geometric(discriminant, eta if traced else float(eta))


def init(
    objective: Objective, optimizer: optax.GradientTransformation, params: PyTree, batch: Batch
) -> State:
    """A state whose windows suit the measures of `batch`, for a loop of your own.

    Args:
        objective: The measure and the number of classes.
        optimizer: The optax transformation that `step` will apply.
        params: The starting Λ.
        batch: Samples to estimate the windows from: a few hundred or more.

    >>> from parzax import prototypes
    >>> batch = Batch(jnp.array([[0.0], [1.0], [4.0], [6.0]]), jnp.array([0, 0, 1, 1]))
    >>> params = prototypes.Prototypes(jnp.array([[[0.0]], [[3.0]]]))
    >>> init(Objective(prototypes.margins, 2), optax.sgd(1.0), params, batch).widths.shape
    (2,)
    """
    return retune(objective, init_untuned_state(objective, optimizer, params), batch)


def retune(objective: Objective, state: State, batch: Batch, *, variable: bool = True) -> State:
    """Estimate the windows again. Call it every few dozen steps, as the measures move.

    Args:
        objective: As in `init`.
        state: The parameters whose measures the windows should suit.
        batch: Samples to estimate them from: a few hundred or more.
        variable: Whether windows widen where measures are sparse. If not, every `sₙ` is 1.

    >>> from parzax import prototypes
    >>> x, labels = jnp.array([[0.0], [1.0], [4.0], [5.0]]), jnp.array([0, 0, 1, 1])
    >>> objective, params = Objective(prototypes.margins, 2), prototypes.Prototypes(x[::2, None])
    >>> state = init(objective, optax.sgd(1.0), params, Batch(x, labels))
    >>> (retune(objective, state, Batch(3 * x, labels)).widths / state.widths).round(2).tolist()
    [3.0, 3.0]
    """
    labels = batch.labels
    z = objective.measure(state.params, batch.x, labels)
    if variable:
        pilot = risk.fit_pilot(z, labels, objective.classes)
    else:
        pilot = risk.Pilot.constant(state.widths)
    widths = risk.widths(
        z,
        labels,
        classes=objective.classes,
        kernel=objective.kernel,
        scales=pilot.scales(z, labels),
        pools=_TUNING_BIN_COUNT,
    )
    return state._replace(widths=widths, pilot=pilot)


def step(
    objective: Objective,
    optimizer: optax.GradientTransformation,
    state: State,
    batch: Batch,
    costs: Float[Array, "classes classes"] | None = None,
) -> tuple[State, Float[Array, ""]]:
    """One update down the gradient of eq. 7.

    Args:
        objective: As in `init`.
        optimizer: The one that `init` was given.
        state: From `init`, `retune` or the step before.
        batch: The samples of this step.
        costs: `[i, j]` is the cost of taking class `i` for `j`.

    Returns:
        The new state, and the batch's risk before the update.

    >>> from parzax import prototypes
    >>> batch = Batch(jnp.array([[0.0], [1.0], [4.0], [6.0]]), jnp.array([0, 0, 1, 1]))
    >>> objective, optimizer = Objective(prototypes.margins, 2), optax.sgd(1.0)
    >>> state = init(objective, optimizer, prototypes.Prototypes(batch.x[:2, None]), batch)
    >>> state, before = step(objective, optimizer, state, batch)
    >>> bool(step(objective, optimizer, state, batch)[1] < before)
    True
    """
    x, labels, weights = batch
    if costs is not None:
        costs = compute_error_costs(objective, costs, state.params, x, labels)

    def compute_loss(params: PyTree) -> Array:
        z = objective.measure(params, x, labels)
        scales = state.pilot.scales(jax.lax.stop_gradient(z), labels)
        options = {"scales": scales, "weights": weights, "costs": costs}
        return risk.parzen(z, labels, state.widths, kernel=objective.kernel, **options)

    return take_gradient_step(compute_loss, optimizer, state)


def take_gradient_step(
    loss: Callable[[PyTree], Array], optimizer: optax.GradientTransformation, state: State
) -> tuple[State, Array]:
    value, gradient = jax.value_and_grad(loss)(state.params)
    updates, optimizer_state = optimizer.update(gradient, state.optimizer_state, state.params)
    params = optax.apply_updates(state.params, updates)
    return state._replace(params=params, optimizer_state=optimizer_state), value


def init_untuned_state(
    objective: Objective,
    optimizer: optax.GradientTransformation,
    params: PyTree,
    dtype: DTypeLike = np.float32,
) -> State:
    """A state with windows of width 1, for a round to retune."""
    ones = np.ones(objective.classes, dtype)
    return State(params, optimizer.init(params), ones, risk.Pilot.constant(ones))


def run_parzen_round(
    objective: Objective,
    optimizer: optax.GradientTransformation,
    state: State,
    batches: Batch,
    costs: Array | None = None,
    variable: bool | None = True,
) -> tuple[State, Array]:
    """Retune the windows, unless `variable` is None, and step through a round of batches."""

    def retune_windows(state: State, batches: Batch) -> State:
        first = jax.tree.map(lambda a: a[:_TUNING_BATCHES].reshape(-1, *a.shape[2:]), batches)
        return state if variable is None else retune(objective, state, first, variable=variable)

    return run_round(
        partial(step, objective, optimizer, costs=costs), retune_windows, ROUND, state, batches
    )


def compute_error_costs(
    objective: Objective, costs: AnyArray, params: PyTree, x: Array, labels: Array
) -> Array:
    """What each sample's error would cost: that of taking its class for the best scoring other."""
    scores = compute_scores(objective, params, x)
    # JAX would clamp the indices into a matrix that is too small.
    matrix = check_shape("costs", jnp.asarray(costs), (objective.classes, objective.classes))
    return matrix[labels, measures.rivals(scores, labels)]


def compute_scores(objective: Objective, params: PyTree, x: Array) -> Array:
    discriminant = objective.discriminant or getattr(objective.measure, "discriminant", None)
    if discriminant is None:
        raise ValueError("`costs` and `warm_up` need the `discriminant` of the `objective`")
    return jax.vmap(partial(discriminant, params))(x)
