"""A kernel machine that can be saved: its windows are centred on means of several rows."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import scipy.linalg

from parzax._models import _kernel_machine
from parzax._models._base import Family, Model, Sample
from parzax._models._kernel_machine import KernelMachineModel, apply_metric
from parzax._models._partition import compute_class_centres
from parzax._models._prototype_model import PrototypeModel, TrainingSet, compute_squared_distances
from parzax._utils.subsampling import get_subsample_slice

_JITTER = 1e-3  # keeps the equations regular where two windows nearly coincide
_MAX_ROWS = 20_000  # that the weights are fitted to


class WindowSum(NamedTuple):
    centres: np.ndarray  # (M, d)
    metric: np.ndarray  # (d,) or (d, r): it maps inputs to units of the bandwidth
    weights: np.ndarray  # (M, J)
    offsets: np.ndarray  # (J,)
    classes: np.ndarray = np.empty(0, int)  # (M,): the class that each centre was taken from


@dataclasses.dataclass(frozen=True, eq=False)
class WindowModel(PrototypeModel):
    params: WindowSum
    ridge: float

    @property
    def prototype_classes(self) -> np.ndarray:
        return self.params.classes

    def compute_scores(self, z: np.ndarray) -> np.ndarray:
        return _kernel_machine.convert_to_log_scores(self._compute_outputs(z))

    def compute_responsibilities(self, z: np.ndarray) -> np.ndarray:
        squares = compute_squared_distances(*self._map_with_centres(z))
        nearest = np.zeros(squares.shape[::-1], np.float32)
        for label in np.unique(self.params.classes):
            members = np.flatnonzero(self.params.classes == label)
            nearest[members[squares[:, members].argmin(1)], np.arange(len(z))] = 1
        return nearest

    def get_centres(self) -> np.ndarray:
        return self.params.centres

    def continue_training(
        self,
        training_set: TrainingSet,
        rng: np.random.Generator,
        step_count: int,
        learning_rate: float,
    ) -> Self:
        return self.fit_weights(training_set)

    def fit_weights(self, training_set: TrainingSet) -> Self:
        """Solve for the weights that suit these rows, with a penalty on their change."""
        sample = training_set.sample
        subset = get_subsample_slice(len(training_set), _MAX_ROWS)
        kernel = self._compute_kernel(training_set.get_inputs(subset))
        outputs = kernel @ self.params.weights + self.params.offsets
        residuals = np.eye(sample.classes)[sample.labels[subset]] - outputs
        root_weights = np.sqrt(sample.weights[subset] * sample.size)[:, None]
        design = root_weights * kernel
        penalty = self._compute_kernel(self.params.centres) + _JITTER * np.eye(kernel.shape[1])
        factor = scipy.linalg.cho_factor(design.T @ design + self.ridge * penalty)
        change = scipy.linalg.cho_solve(factor, design.T @ (root_weights * residuals))
        weights = (self.params.weights + change).astype(np.float32)
        return dataclasses.replace(self, params=self.params._replace(weights=weights))

    def _compute_outputs(self, z: np.ndarray) -> np.ndarray:
        return self._compute_kernel(z) @ self.params.weights + self.params.offsets

    def _compute_kernel(self, z: np.ndarray) -> np.ndarray:
        return _kernel_machine.compute_laplace_kernel(*self._map_with_centres(z))

    def _map_with_centres(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In float64, since a square root amplifies the rounding of small squared distances."""
        metric = self.params.metric.astype(float)
        return apply_metric(z, metric), apply_metric(self.params.centres, metric)


class GaussianWindowModel(WindowModel):
    """The windows in files of format version 3."""

    def compute_scores(self, z: np.ndarray) -> np.ndarray:
        return self._compute_outputs(z)

    def _compute_kernel(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-compute_squared_distances(*self._map_with_centres(z)) / 2)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Windows(Family):
    """Laplace windows on the means of small clusters of rows, weighted by ridge regression.

    Attributes:
        size: The maximum number of windows in each class.
        base: A `KernelMachine`, whose metric is used. Without one, the metric is Euclidean.
        ridge: The penalty on the roughness of the scores.

    >>> Windows(size=100).title
    'windows 100'
    """

    name = "windows"
    size: int = 100
    ridge: float = 0.03

    @property
    def cost(self) -> int:
        return 0  # its windows have a limit of their own

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        normal_scores = getattr(self.base, "normal", True)
        training_set = _kernel_machine.prepare_training_set(sample, normal_scores)
        subset = get_subsample_slice(len(training_set), _MAX_ROWS)
        z = training_set.get_inputs(subset)
        if isinstance(base, KernelMachineModel):
            metric = base.metric
        else:
            metric = _kernel_machine.normalise_metric(np.ones(z.shape[1], np.float32), z)
        points = apply_metric(z, metric)
        centres = [
            compute_class_centres(
                z, sample.labels[subset], sample.weights[subset], label, self.size, points
            )
            for label in range(sample.classes)
        ]
        classes = np.arange(sample.classes).repeat([len(part) for part in centres])
        params = WindowSum(
            centres=np.vstack(centres).astype(np.float32),
            classes=classes,
            metric=metric,
            weights=np.zeros((len(classes), sample.classes), np.float32),
            offsets=sample.priors.astype(np.float32),
        )
        return WindowModel(training_set.feature_map, params, self.ridge).fit_weights(training_set)
