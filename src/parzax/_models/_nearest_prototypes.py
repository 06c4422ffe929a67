"""The paper's classifier: nearest prototypes, trained on the Parzen risk of their margins."""

import dataclasses
from typing import Self

import jax
import numpy as np
import optax

from parzax import prototypes, risk, training
from parzax._models._base import Family, Model, Sample
from parzax._models._calibration import (
    Calibration,
    Outcomes,
    add_distance_floor,
    fit_calibration,
)
from parzax._models._padding import (
    crop_params,
    get_padded_class_count,
    get_padded_feature_count,
    pad_trailing_axes,
    round_up_length,
)
from parzax._models._partition import compute_class_centres
from parzax._models._prototype_model import PrototypeModel, TrainingSet, compute_squared_distances
from parzax._preprocessing import ScalerOptions
from parzax._utils.compiling import tuned_jit
from parzax._utils.subsampling import get_subsample_slice
from parzax._utils.types import Array
from parzax.prototypes import Prototypes
from parzax.tables import Dataset

_PADDING_COORDINATE = 1e4  # a padding prototype lies this far out on every axis
_PROTOTYPE_MULTIPLE = 16
_MIN_SQUARED_DISTANCE = 0.01  # keeps the logarithm finite
_FLOOR_FACTORS = (0, 1, 10)  # tried in calibration, in typical squared distances
_MAX_INIT_ROWS = 50_000
_MARGIN_BATCH_SIZE = 512
_SCHEDULE = optax.cosine_decay_schedule(1.0, decay_steps=1, alpha=0.025)  # over the run


@dataclasses.dataclass(frozen=True, eq=False)
class NearestModel(PrototypeModel):
    params: Prototypes

    @property
    def prototype_classes(self) -> np.ndarray:
        class_count, prototype_count, _ = self.params.centres.shape
        return np.arange(class_count).repeat(prototype_count)

    def compute_scores(self, z: np.ndarray) -> np.ndarray:
        # These give the decisions of `prototypes.scores`, in the form that calibration takes.
        return -np.log(_MIN_SQUARED_DISTANCE + self._compute_squares(z).min(1)).T

    def compute_responsibilities(self, z: np.ndarray) -> np.ndarray:
        squares = self._compute_squares(z)
        return (squares == squares.min(1, keepdims=True)).reshape(-1, len(z)).astype(np.float32)

    def get_centres(self) -> np.ndarray:
        return self.params.centres.reshape(len(self.prototype_classes), -1)

    def judge(self, x: Dataset, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        params = self._pad_params()
        z = self.feature_map.transform(x)
        row_count = -(-len(z) // _MARGIN_BATCH_SIZE) * _MARGIN_BATCH_SIZE
        width = params.centres.shape[2]
        z_batches = pad_trailing_axes(z, row_count, width).reshape(-1, _MARGIN_BATCH_SIZE, width)
        label_batches = pad_trailing_axes(labels.astype(np.int32), row_count)
        batches = zip(z_batches, label_batches.reshape(len(z_batches), -1), strict=True)
        margins = np.concatenate([_compute_margins(params, *batch) for batch in batches])
        return self.score_inputs(z), margins[: len(z)]

    def continue_training(
        self,
        training_set: TrainingSet,
        rng: np.random.Generator,
        step_count: int,
        learning_rate: float,
        batch_size: int = 128,
    ) -> Self:
        """Run Adam on the Parzen risk (eq. 7) of the margins, with the sample's costs."""
        params = self._pad_params()
        class_count, _, width = params.centres.shape
        objective = training.Objective(
            prototypes.margins, class_count, discriminant=prototypes.scores
        )
        costs = training_set.sample.costs
        if costs is not None:
            costs = (costs / costs.max()).astype(np.float32)
            costs = pad_trailing_axes(costs, class_count, class_count)
        round_count = -(-step_count // training.ROUND)
        schedule = np.array([learning_rate, round_count * training.ROUND], np.float32)
        shape = (training.ROUND, batch_size)
        columns = np.arange(len(self.feature_map.mask))
        state = _init_state(params)
        for batches in training_set.iterate_batches(rng, round_count, shape, columns, width):
            # Waiting keeps the batches of all rounds from queuing up in memory.
            state = _run_round(objective, schedule, jax.block_until_ready(state), batches, costs)
        return dataclasses.replace(self, params=crop_params(state.params, self.params))

    def _compute_squares(self, z: np.ndarray) -> np.ndarray:
        """Return the squared distances, `(n_classes, n_prototypes, n_samples)`."""
        centres = self.get_centres()
        if self.params.metric is not None:
            centres = centres @ self.params.metric
            z = z @ self.params.metric
        return compute_squared_distances(centres, z).reshape(*self.params.centres.shape[:2], -1)

    def _pad_params(self) -> Prototypes:
        centres, metric = self.params
        class_count, prototype_count, feature_count = centres.shape
        width = get_padded_feature_count(feature_count)
        centres = pad_trailing_axes(
            pad_trailing_axes(centres, width),
            get_padded_class_count(class_count),
            round_up_length(prototype_count, _PROTOTYPE_MULTIPLE),
            width,
            fill_value=_PADDING_COORDINATE,
        )
        metric = None if metric is None else pad_trailing_axes(metric, width, width)
        return Prototypes(centres, metric)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Nearest(Family):
    """Nearest prototypes, trained by minimum classification error.

    Attributes:
        learn_metric: Whether a linear map of the features is learned too.
        normal: Whether the features are normal scores rather than standard scores.
        most_axes: With more features than this, it sees that many principal components.
        steps: Of Adam.
        rate: Its peak learning rate.
        batch_size: Rows in each step.

    >>> Nearest(size=4, learn_metric=False).title
    'parzen 4'
    """

    name = "parzen"
    size: int = 1
    learn_metric: bool = True
    normal: bool = False
    most_axes: int | None = 128
    steps: int = 400
    rate: float = 0.03
    batch_size: int = 128

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        options = ScalerOptions(normal_scores=self.normal, max_components=self.most_axes)
        training_set = TrainingSet.from_sample(sample, options)
        subset = get_subsample_slice(len(training_set), _MAX_INIT_ROWS)
        z = training_set.get_inputs(subset)
        centres = np.empty((sample.classes, self.size, z.shape[1]), np.float32)
        for label in range(sample.classes):
            class_centres = compute_class_centres(
                z, sample.labels[subset], sample.weights[subset], label, self.size, z
            )
            centres[label] = np.resize(class_centres, centres.shape[1:])  # a small class repeats
        metric = np.eye(z.shape[1], dtype=np.float32) if self.learn_metric else None
        model = NearestModel(training_set.feature_map, Prototypes(centres, metric))
        return model.continue_training(training_set, rng, self.steps, self.rate, self.batch_size)

    def calibrate(self, scores: np.ndarray, outcomes: Outcomes, with_costs: bool) -> Calibration:
        """Choose among a few distance floors, and remove the logit bias that costs cause."""
        typical_square = float(np.exp(-np.median(scores.max(1))))
        calibrations = []
        for factor in _FLOOR_FACTORS:
            floor = factor * typical_square
            floored = add_distance_floor(scores, floor)
            calibration = fit_calibration(floored, outcomes, fit_offsets=with_costs)
            calibrations.append(calibration._replace(floor=floor))
        return min(calibrations, key=lambda c: outcomes.log_loss(c.apply(scores, outcomes.priors)))


def _init_state(params: Prototypes) -> training.State:
    """Build the state in NumPy, where optax's `init` would compile several small programs."""
    zeros = jax.tree.map(np.zeros_like, params)
    step_index = np.zeros((), np.int32)
    optimizer_state = (
        optax.ScaleByAdamState(step_index, zeros, zeros),
        optax.ScaleByScheduleState(step_index),
        optax.EmptyState(),
    )
    widths = np.ones(len(params.centres), np.float32)
    return training.State(params, optimizer_state, widths, risk.Pilot.constant(widths))


def _halve_metric_update(updates: Prototypes, _: Prototypes | None) -> Prototypes:
    return updates._replace(metric=None if updates.metric is None else updates.metric / 2)


@tuned_jit("objective", one_core=True, optimization_level=1)
def _run_round(
    objective: training.Objective,
    schedule: Array,
    state: training.State,
    batches: training.Batch,
    costs: Array | None,
) -> training.State:
    learning_rate, step_count = schedule
    optimizer = optax.chain(
        optax.scale_by_adam(),
        optax.scale_by_schedule(lambda step: -learning_rate * _SCHEDULE(step / step_count)),
        optax.stateless(_halve_metric_update),
    )
    return training.run_parzen_round(objective, optimizer, state, batches, costs)[0]


@tuned_jit(one_core=True, optimization_level=0)
def _compute_margins(params: Prototypes, z: Array, labels: Array) -> Array:
    return prototypes.margins(params, z, labels)
