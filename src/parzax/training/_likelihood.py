"""Likelihood training of mixtures, with a weight decay that sets its own strength.

Each group of parameters has a normal prior centred on 0. Its precision follows MacKay's rule: the
number of parameters that the data determine, over their sum of squares. Adam's second moment
supplies the curvature that this needs, so irrelevant features and needless departures from a
shared metric fade at no extra cost.

The steps work on all parameters as one flat vector, which halves the time to compile them.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from parzax import mixtures
from parzax._utils.arrays import FlatLayout, get_namespace
from parzax._utils.checks import Checks, check_count
from parzax._utils.compiling import sized_jit
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Int, Key, PyTree, Real
from parzax.mixtures import Embedding, Mixture
from parzax.training._loop import Batch, check_data, round_up_steps, run_round, run_rounds

type Scalar = float | Array  # an array under a trace

_SECOND_MOMENT_DECAY = 0.98  # of Adam's second moment, which is also the estimate of the curvature
_MIN_MOMENT = 1e-12
_ADAM = optax.scale_by_adam(0.9, _SECOND_MOMENT_DECAY, eps=0, eps_root=_MIN_MOMENT)
_STEPS_PER_PRIOR_UPDATE = 10
_MIN_NOISE_STD = 0.01  # of a standardised target
_PRIOR_MOMENTUM = 0.95  # the fraction of the gap to MacKay's precision that a step leaves
_BURN_IN = 0.06  # the fraction of the steps before the first update
_WARM_UP = optax.linear_schedule(0.1, 1, 9)  # of the rate, by step
_COOL_DOWN = optax.linear_schedule(1, 0, 200, transition_begin=100)  # over 300ths of the run
_JITTER_UP = optax.linear_schedule(0, 1, 30)  # the curvature is unknown at first


class Likelihood(NamedTuple):
    """What `fit_likelihood` maximises, and its priors. Changing these compiles nothing.

    Attributes:
        rate: Adam's, at its peak.
        joint: The weight of `log p(x, y)`.
        conditional: The weight of `log p(y | x)`.
        metric_decay: A factor on MacKay's precision, for departures from the shared metric.
        centre_decay: The same for the prototypes.
        input_decay: The same for an embedding's input weights.
        by_feature: How far input weights share a prior with the others of their feature.
        by_unit: How far with the others of their hidden unit.
        by_weight: How far each has its own. What these three leave of 1 is shared by all.
        bend: 0 keeps an embedding from bending its features.
        jitter: Noise on the input weights, in standard deviations of their posterior.
    """

    rate: Scalar = 0.02
    joint: Scalar = 0.0
    conditional: Scalar = 1.0
    metric_decay: Scalar = 1.0
    centre_decay: Scalar = 0.3
    input_decay: Scalar = 1.5
    by_feature: Scalar = 1.0
    by_unit: Scalar = 0.0
    by_weight: Scalar = 0.0
    bend: Scalar = 1.0
    jitter: Scalar = 0.3


class NormalRegressor(NamedTuple):
    """An embedding whose two outputs are the mean and the log spread of a numeric target."""

    embedding: Embedding
    intercepts: AnyArray  # (2,)


class LikelihoodRun(NamedTuple):
    """The constants of one training run."""

    likelihood: Likelihood
    step_count: Scalar
    batch_size: Scalar
    sample_size: Scalar  # the effective number of independent rows

    @property
    def curvature_factor(self) -> Scalar:
        """A batch's squared gradient is one sample's Fisher information over the batch size."""
        total_weight = self.likelihood.joint + self.likelihood.conditional
        return self.sample_size * self.batch_size / total_weight


class LikelihoodState(NamedTuple):
    params: AnyArray  # flat, as are the others
    jittered: AnyArray  # where the next gradient is taken; as state, XLA computes it only once
    adam: optax.ScaleByAdamState
    log_decay: AnyArray  # the log precision of each parameter's prior


def fit_likelihood(
    key: Key[Array, ""],
    params: Mixture,
    x: Real[ArrayLike, "n d"],
    labels: Int[ArrayLike, " n"],
    likelihood: Likelihood = Likelihood(),  # noqa: B008
    *,
    steps: int = 500,
    batch_size: int = 128,
    weights: Real[ArrayLike, " n"] | None = None,
) -> tuple[Mixture, Float[Array, " steps"]]:
    """Train a mixture on `joint · log p(x, y) + conditional · log p(y | x)`, in float32.

    Args:
        key: For drawing the minibatches.
        params: The start, such as `mixtures.init` gives.
        x: Standardised samples.
        labels: Their classes.
        likelihood: The weights of the two terms, the rate and the priors.
        steps: Rounded up to a multiple of 50.
        batch_size: Samples in each step.
        weights: Relative weights of the samples.

    Returns:
        The trained mixture, and each step's loss.

    References:
        MacKay, Bayesian interpolation, 1992.

    >>> x = jax.random.normal(jax.random.key(0), (400, 2))
    >>> labels = 1 * ((x**2).sum(1) > 1.4)
    >>> start = mixtures.init(jnp.zeros((2, 1, 2)), jnp.array([0.5, 0.5]))
    >>> params, _ = fit_likelihood(jax.random.key(1), start, x, labels)
    >>> bool((mixtures.scores(params, x).argmax(1) == labels).mean() > 0.95)
    True
    """
    checks = Checks()
    flat = FlatLayout.of(params)
    data = check_data(checks, x, labels, weights, len(params.class_offsets))
    mixtures.check_feature_count(params, data.x)
    data = data._replace(x=data.x.astype(np.float32))
    sizes = (round_up_steps("steps", steps), check_count("batch_size", batch_size))
    state, losses = _run_training(
        flat, *sizes, key, likelihood, init_likelihood_state(flat, params), data
    )
    return checks.guard((flat.unravel(state.params), losses))


def init_likelihood_state(flat: FlatLayout, params: PyTree) -> LikelihoodState:
    zeros = np.zeros(flat.size, np.float32)
    adam = optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)
    has_prior = flat.mask(jax.tree.map(bool, _build_priors(Likelihood(), params)))
    start = flat.ravel(params)
    return LikelihoodState(start, start, adam, np.where(has_prior, zeros, -np.inf))


def take_likelihood_step(
    flat: FlatLayout, run: LikelihoodRun, state: LikelihoodState, batch: Batch
) -> tuple[LikelihoodState, Array]:
    """Take one step of Adam on the likelihood, and an implicit step on the priors."""
    likelihood = run.likelihood
    compute_loss = partial(_compute_loss, flat, likelihood, batch)
    loss, gradient = jax.value_and_grad(compute_loss)(state.jittered)
    step_index = state.adam.count
    direction, adam = _ADAM.update(gradient, state.adam)
    moments = _get_second_moments(adam)
    decay = jnp.exp(state.log_decay)

    schedule = jnp.minimum(_WARM_UP(step_index), _COOL_DOWN(300 * step_index / run.step_count))
    is_frozen = _mask_fields(flat, "slopes", "bends") & (likelihood.bend == 0)
    learning_rate = jnp.where(is_frozen, 0, likelihood.rate * schedule).astype(np.float32)
    # The step on the prior is implicit, so that no precision can make it overshoot.
    shrinkage = learning_rate * decay / run.sample_size * jax.lax.rsqrt(moments + _MIN_MOMENT)
    params = (state.params - learning_rate * direction) / (1 + shrinkage)

    posterior_std = jax.lax.rsqrt(run.curvature_factor * moments + decay)
    noise = likelihood.jitter * _JITTER_UP(adam.count) * posterior_std
    noise *= _hash_to_signs(step_index, flat.size)
    jittered = params + jnp.where(_mask_fields(flat, "inputs"), noise, 0).astype(np.float32)
    return LikelihoodState(params, jittered, adam, state.log_decay), loss


def update_priors(
    flat: FlatLayout, run: LikelihoodRun, elapsed_steps: int, state: LikelihoodState
) -> LikelihoodState:
    """Move each prior's precision towards MacKay's. A NumPy `state` is updated on the host."""
    xp = get_namespace(state.params)
    curvature = run.curvature_factor * _get_second_moments(state.adam) + 1e-9
    determined = flat.unravel(curvature / (curvature + xp.exp(state.log_decay)))
    params = flat.unravel(state.params)
    priors = _build_priors(run.likelihood, params)
    target = flat.ravel(jax.tree.map(_Prior.compute_log_precision, priors, params, determined))
    has_prior = state.log_decay > -np.inf
    retained = _PRIOR_MOMENTUM**elapsed_steps
    updated = target + retained * (xp.where(has_prior, state.log_decay, 0) - target)
    is_ready = has_prior & (state.adam.count > _BURN_IN * run.step_count)
    return state._replace(log_decay=xp.where(is_ready, updated, state.log_decay))


@sized_jit("flat", "flat", "steps", "batch_size")
def _run_training(
    flat: FlatLayout,
    steps: int,
    batch_size: int,
    key: Array,
    likelihood: Likelihood,
    state: LikelihoodState,
    data: Batch,
) -> tuple[LikelihoodState, Array]:
    sample_size = len(data.x) if data.weights is None else 1 / (data.weights**2).sum()
    settings = LikelihoodRun(likelihood, steps, batch_size, sample_size)
    settings = jax.tree.map(jnp.float32, settings)
    run_one_round = partial(
        run_round,
        partial(take_likelihood_step, flat, settings),
        lambda state, _: update_priors(flat, settings, _STEPS_PER_PRIOR_UPDATE, state),
        _STEPS_PER_PRIOR_UPDATE,
    )
    return run_rounds(run_one_round, state, key, data, steps, batch_size)


class _Prior:
    """A factor on MacKay's precision, and the groups that it is taken over, each with its power.

    A group is given by the axes that it spans. Without a factor there is no prior.
    """

    def __init__(
        self, factor: Scalar | None = None, *groups: tuple[tuple[int, ...] | None, Scalar]
    ) -> None:
        self.factor = factor
        self.groups = groups or ((None, 1.0),)

    def __bool__(self) -> bool:
        return self.factor is not None

    def compute_log_precision(self, values: AnyArray, determined: AnyArray) -> AnyArray:
        xp = get_namespace(values)
        if not self:
            return xp.zeros_like(values)
        log_precision = xp.full_like(values, xp.log(self.factor))
        for axes, power in self.groups:
            determined_count = determined.sum(axes, keepdims=True)
            sum_of_squares = (values**2).sum(axes, keepdims=True)
            log_precision += power * xp.log((determined_count + 1e-3) / (sum_of_squares + 1e-5))
        return log_precision


def _build_priors(likelihood: Likelihood, params: PyTree) -> PyTree:
    """Return a tree like `params` that holds each array's prior."""
    groups = {(0,): likelihood.by_feature, (1,): likelihood.by_unit, (): likelihood.by_weight}
    metric_prior = _Prior(likelihood.metric_decay)
    priors = {
        "centres": _Prior(likelihood.centre_decay, ((0, 1), 1.0)),
        "class_precision": metric_prior,
        "prototype_precision": metric_prior,
        "own_precision": metric_prior,
        "shear": metric_prior,
        "class_shear": metric_prior,
        "bends": _Prior(1.5, ((), 1.0)),
        "inputs": _Prior(likelihood.input_decay, *groups.items(), (None, 1 - sum(groups.values()))),
        "outputs": _Prior(0.2),
    }
    return jax.tree.map_with_path(lambda path, _: priors.get(path[-1].name, _Prior()), params)


def _mask_fields(flat: FlatLayout, *names: str) -> np.ndarray:
    """Return the mask of the flat vector's entries that belong to the fields of those names."""
    template = flat.unravel(np.zeros(flat.size, bool))
    return flat.mask(jax.tree.map_with_path(lambda path, _: path[-1].name in names, template))


def _get_second_moments(adam: optax.ScaleByAdamState) -> AnyArray:
    step_count = get_namespace(adam.nu).maximum(adam.count, 1).astype(np.float32)
    return adam.nu / (1 - _SECOND_MOMENT_DECAY**step_count)


def _hash_to_signs(step_index: Array, size: int) -> Array:
    """Hash the step and each index: far cheaper to run and to compile than `jax.random`."""
    bits = jnp.arange(size, dtype=np.uint32) + step_index.astype(np.uint32) * np.uint32(0x9E3779B9)
    for factor in (0x85EBCA6B, 0xC2B2AE35):  # MurmurHash3's
        bits = (bits ^ (bits >> 15)) * np.uint32(factor)
    return jnp.where(bits >> 31, np.float32(1), np.float32(-1))


def _compute_loss(flat: FlatLayout, likelihood: Likelihood, batch: Batch, vector: Array) -> Array:
    params = flat.unravel(vector)
    if isinstance(params, NormalRegressor):
        return _compute_regression_loss(params, batch)
    log_joint = mixtures.compute_log_joint(params, batch.x.T)
    log_posterior = mixtures.compute_log_posterior(params, log_joint)
    terms = likelihood.joint * log_joint + likelihood.conditional * log_posterior
    is_label = batch.labels == jnp.arange(len(log_joint))[:, None]
    return -jnp.where(is_label, terms, 0).sum() / len(batch.labels)


def _compute_regression_loss(params: NormalRegressor, batch: Batch) -> Array:
    outputs = mixtures.embed_features(params.embedding, batch.x.T) + params.intercepts[:, None]
    std = _MIN_NOISE_STD + jax.nn.softplus(outputs[1])
    losses = jnp.log(std) + ((batch.labels - outputs[0]) / std) ** 2 / 2
    # The plain likelihood would neglect noisy rows, which matter most to the squared error.
    weights = jax.lax.stop_gradient(std / std.sum())
    return (weights * losses).sum()
