"""A trained `mixtures.Mixture`, with or without an embedding, and its likelihood training."""

import dataclasses
from functools import partial

import jax
import numpy as np
from scipy.special import softmax

from parzax import mixtures, training
from parzax._models._padding import (
    crop_params,
    get_padded_class_count,
    get_padded_feature_count,
    pad_trailing_axes,
)
from parzax._models._prototype_model import PrototypeModel, TrainingSet
from parzax._models._regression_network import RegressionNetwork
from parzax._utils.arrays import FlatLayout
from parzax._utils.compiling import sized_jit
from parzax._utils.types import PyTree
from parzax.mixtures import Embedding, Mixture
from parzax.training import Batch, Likelihood, LikelihoodRun, LikelihoodState

# The priors are updated on the host between rounds, which halves the time to compile.
_STEPS_PER_ROUND = 25
_MAX_UNCOMPACTED_WIDTH = 192  # up to here, masked inputs cost less than another compilation
_PER_FEATURE_FIELDS = ("slopes", "bends", "knots", "sharpness", "inputs")


@dataclasses.dataclass(frozen=True, eq=False)
class MixtureModel(PrototypeModel):
    params: Mixture
    joint: float  # the weights of the two likelihoods that it was trained on
    conditional: float

    @property
    def prototype_classes(self) -> np.ndarray:
        prototype_count, class_count = self.params.offsets.shape
        return np.arange(class_count).repeat(prototype_count)

    def compute_scores(self, z: np.ndarray) -> np.ndarray:
        return mixtures.compute_log_joint(self.params, np.ascontiguousarray(z.T)).T

    def compute_responsibilities(self, z: np.ndarray) -> np.ndarray:
        log_joint = mixtures.compute_component_log_joint(self.params, z.T)
        return softmax(log_joint, 0).swapaxes(0, 1).reshape(-1, len(z))

    def get_centres(self) -> np.ndarray | None:
        if self.params.embedding is not None:
            return None
        return self.params.centres.swapaxes(0, 1).reshape(len(self.prototype_classes), -1)

    def continue_training(
        self,
        training_set: TrainingSet,
        rng: np.random.Generator,
        step_count: int,
        learning_rate: float,
    ) -> "MixtureModel":
        likelihood = Likelihood(learning_rate, self.joint, self.conditional, bend=0.0, jitter=0.0)
        return maximise_likelihood(self, likelihood, training_set, rng, step_count)


def maximise_likelihood[M: (MixtureModel, RegressionNetwork)](
    model: M,
    likelihood: Likelihood,
    training_set: TrainingSet,
    rng: np.random.Generator,
    step_count: int,
    batch_size: int = 128,
) -> M:
    """Train by the rule of `training.fit_likelihood`, with the rows kept on the host."""
    params: PyTree = model.params
    columns = np.arange(len(model.feature_map.mask))
    width = len(columns)
    if params.embedding is not None:
        if width > _MAX_UNCOMPACTED_WIDTH:
            columns = np.flatnonzero(model.feature_map.mask)
        width = get_padded_feature_count(len(columns))
        params = params._replace(embedding=_take_features(params.embedding, columns))
    padded = _pad_params(params, width)
    flat = FlatLayout.of(padded)
    round_count = -(-step_count // _STEPS_PER_ROUND)
    run = LikelihoodRun(
        likelihood, round_count * _STEPS_PER_ROUND, batch_size, training_set.sample.size
    )
    run = jax.tree.map(np.float32, run)
    device_run = jax.device_put(run)
    state = training.init_likelihood_state(flat, padded)
    shape = (_STEPS_PER_ROUND, batch_size)
    for batches in training_set.iterate_batches(rng, round_count, shape, columns, width):
        state = jax.tree.map(np.asarray, _run_round(flat, device_run, state, batches))
        state = training.update_priors(flat, run, _STEPS_PER_ROUND, state)
    params = crop_params(flat.unravel(state.params), params)
    if params.embedding is not None:
        embedding = _restore_features(params.embedding, columns, len(model.feature_map.mask))
        params = params._replace(embedding=embedding)
    return dataclasses.replace(model, params=params)


@sized_jit("flat", "flat", one_core=True)
def _run_round(
    flat: FlatLayout, run: LikelihoodRun, state: LikelihoodState, batches: Batch
) -> LikelihoodState:
    return jax.lax.scan(partial(training.take_likelihood_step, flat, run), state, batches)[0]


def _pad_params(params: PyTree, width: int) -> PyTree:
    """Pad an embedding's features and, if the prototypes have no precisions, the classes."""
    if params.embedding is None:
        return params
    embedding = _restore_features(params.embedding, np.arange(len(params.embedding.slopes)), width)
    if not isinstance(params, Mixture) or params.tail is not None:
        return params._replace(embedding=embedding)
    _, class_count, rank = params.centres.shape
    class_count = get_padded_class_count(class_count)
    return params._replace(
        embedding=embedding,
        centres=pad_trailing_axes(params.centres, class_count, rank),
        offsets=pad_trailing_axes(params.offsets, class_count),
        class_offsets=pad_trailing_axes(
            params.class_offsets, class_count, fill_value=mixtures.PADDING_LOG_WEIGHT
        ),
    )


def _take_features(embedding: Embedding, columns: np.ndarray) -> Embedding:
    fields = {name: getattr(embedding, name)[..., columns] for name in _PER_FEATURE_FIELDS}
    return embedding._replace(**fields)


def _restore_features(embedding: Embedding, columns: np.ndarray, width: int) -> Embedding:
    """Place the embedding's features at `columns` among `width`. The others get zeros."""
    fields = {}
    for name in _PER_FEATURE_FIELDS:
        values = getattr(embedding, name)
        fields[name] = np.zeros((*values.shape[:-1], width), np.float32)
        fields[name][..., columns] = values
    return embedding._replace(**fields)
