"""Prototypes in a learned embedding, with automatic relevance determination."""

import dataclasses
from typing import Any

import jax
import numpy as np

from parzax import mixtures
from parzax._models._base import Family, Model, Sample
from parzax._models._mixture_model import MixtureModel, maximise_likelihood
from parzax._models._prototype_model import TrainingSet
from parzax._models._regression_network import RegressionNetwork
from parzax._preprocessing import ScalerOptions
from parzax.mixtures import Embedding
from parzax.training import Likelihood, NormalRegressor

_MIN_RELEVANCE = 0.08  # a smaller input weight, beside the largest, marks an irrelevant feature


@dataclasses.dataclass(frozen=True, kw_only=True)
class Embedded(Family):
    """Prototypes after a nonlinearity for each feature and one hidden layer.

    The weight decay sets its own strength for each feature, so irrelevant features fade.

    Attributes:
        base: Another of this kind. If there is one, only the features that it kept are used.
        warm_start: Whether to continue from the parameters and inputs of `base` instead.
        likelihood: The learning rate and the priors.
        steps: Of Adam.
        least_steps: If given, the learning curve's smaller samples get fewer steps, down to this.
        batch_size: Rows in each step.
        normal: Whether the features are normal scores rather than standard scores.
        ramps: If not 0, each feature gets a piecewise-linear encoding of up to this many segments
            in place of its smooth nonlinearity.
        units: In the hidden layer.
        rank: The dimension of the embedding.
        gain: The standard deviation of the hidden units' initial inputs.
        shortlist: If given, only this many features are used: those whose means or spreads differ
            most between the classes. The cost then stops growing with the table's width.

    >>> Embedded(size=2, units=32).title
    'embedded 2'
    """

    name = "embedded"
    size: int = 2
    warm_start: bool = False
    likelihood: Likelihood = Likelihood()  # noqa: RUF009
    steps: int = 1000
    least_steps: int | None = None
    batch_size: int = 128
    normal: bool = False
    ramps: int = 0
    units: int = 24
    rank: int = 8
    gain: float = 1.0
    shortlist: int | None = None

    def for_fewer_rows(self, share: float) -> Family:
        min_steps = min(self.steps, self.least_steps or self.steps)
        return dataclasses.replace(self, steps=max(min_steps, round(self.steps * share**0.5)))

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        training_set = self._prepare_training_set(sample)
        if not isinstance(base, MixtureModel | RegressionNetwork) or base.params.embedding is None:
            return self._train(training_set, rng)
        if self.warm_start:
            training_set = training_set.mask_inputs(base.feature_map.mask)
            return self._continue_training(base, training_set, rng)
        relevance = np.linalg.norm(base.params.embedding.inputs, axis=0)
        # All levels of a category stay if one does: a short pilot does not find the rarer ones.
        sources = base.feature_map.input_sources
        is_relevant = np.isin(sources, sources[relevance >= _MIN_RELEVANCE * relevance.max()])
        is_relevant &= base.feature_map.mask > 0
        return self._train(training_set.mask_inputs(is_relevant), rng)

    def _prepare_training_set(self, sample: Sample) -> TrainingSet:
        options = ScalerOptions(normal_scores=self.normal, segment_count=self.ramps)
        return TrainingSet.from_sample(sample, options, self.shortlist)

    def _train(self, training_set: TrainingSet, rng: np.random.Generator) -> Model:
        sample = training_set.sample
        feature_map = training_set.feature_map
        if sample.targets is not None:
            embedding = self._init_embedding(feature_map.mask, 2, rng)
            regressor = NormalRegressor(embedding, np.zeros(2, np.float32))
            return self._continue_training(
                RegressionNetwork(feature_map, regressor), training_set, rng
            )
        centres = rng.normal(0, 0.7, (sample.classes, self.size, self.rank))
        params = mixtures.init(centres, sample.priors)._replace(
            embedding=self._init_embedding(feature_map.mask, self.rank, rng),
            axis_precision=None,
            class_precision=None,
            prototype_precision=None,
            own_precision=None,
            tail=None,
        )
        model = MixtureModel(
            feature_map, params, float(self.likelihood.joint), float(self.likelihood.conditional)
        )
        return self._continue_training(model, training_set, rng)

    def _continue_training(
        self, model: Any, training_set: TrainingSet, rng: np.random.Generator
    ) -> Model:
        return maximise_likelihood(
            model, self.likelihood, training_set, rng, self.steps, self.batch_size
        )

    def _init_embedding(self, mask: np.ndarray, rank: int, rng: np.random.Generator) -> Embedding:
        # Each feature starts nearly linear, with two slight steps on either side of its mean.
        knots = np.array([] if self.ramps else [-0.6, 0.6])[:, None].repeat(len(mask), 1)
        step_height = 0.2 * self.likelihood.bend
        gains = np.append(np.full(self.units, self.gain), np.full(rank, 0.5))
        embedding = Embedding(
            slopes=np.full(len(mask), 1 - step_height * len(knots)),
            bends=np.full(knots.shape, step_height),
            knots=knots,
            sharpness=np.full(knots.shape, 0.3),
            inputs=rng.normal(0, gains[:, None] * mask / np.sqrt(mask.sum())),
            biases=rng.normal(0, 0.5, self.units),
            outputs=rng.normal(0, 0.5 / self.units**0.5, (rank, self.units)),
        )
        return jax.tree.map(lambda array: array.astype(np.float32), embedding)
