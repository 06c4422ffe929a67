"""Kernel ridge classification with Laplace windows and a learned metric. It compiles nothing.

References:
    Radhakrishnan, Beaglehole, Pandit and Belkin, Mechanism for feature learning in neural networks
    and backpropagation-free machine learning models, 2024.
"""

import dataclasses
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import scipy.linalg

from parzax._models._base import Family, Model, Sample
from parzax._models._partition import Split, assign_leaves, partition_rows
from parzax._models._prototype_model import TrainingSet, compute_squared_distances
from parzax._preprocessing import FeatureMap, ScalerOptions
from parzax._utils.subsampling import apply_in_batches, get_subsample_slice
from parzax.tables import Dataset

_MAX_LEAF_ROWS = 2048  # the cost of a leaf's Cholesky factorisation is the cube of this
_MIN_LEAF_ROWS = 1024
_MAX_KERNEL_VALUES = 2**24  # over all leaves; a larger sample gets smaller ones
_MAX_FEATURES = 1024
_MAX_RANK = 256
_GRADIENT_ROWS = 800  # from which the next metric is estimated
_MIN_DISTANCE = 2e-3  # float32 cannot resolve less, so nearer rows count as one point
_TYPICAL_DISTANCE = 0.5  # between two rows, in bandwidths
_LINK_SCALE = 0.1  # below this estimated probability, the scores are linear and not logarithmic
_SCORING_ROWS = 256


class _Leaf(NamedTuple):
    points: np.ndarray  # (n, r), in the metric
    coefficients: np.ndarray  # (n, J)
    offsets: np.ndarray  # (J,)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class KernelMachineModel(Model):
    """It holds its training rows, so it is never saved."""

    feature_map: FeatureMap
    metric: np.ndarray  # (d,) or (d, r): it maps inputs to units of the bandwidth
    tree: Split | int
    leaves: tuple[_Leaf, ...]
    gradients: np.ndarray  # of its outputs in its inputs, at some training rows

    def scores(self, x: Dataset) -> np.ndarray:
        points = apply_metric(self.feature_map.transform(x), self.metric)
        leaf_ids = assign_leaves(self.tree, points)
        outputs = np.empty((len(points), len(self.leaves[0].offsets)), np.float32)
        for leaf_id, leaf in enumerate(self.leaves):
            mask = leaf_ids == leaf_id
            outputs[mask] = apply_in_batches(partial(_predict, leaf), points[mask], _SCORING_ROWS)
        return outputs if outputs.shape[1] == 1 else convert_to_log_scores(outputs)


@dataclasses.dataclass(frozen=True, kw_only=True)
class KernelMachine(Family):
    """A Laplace window on each training row, weighted by ridge regression on the class indicators.

    A large sample is partitioned, and each part gets a machine of its own.

    Attributes:
        base: Another of this kind. The metric is then the mean outer product of its gradients, so
            that the windows are narrow only in the directions that matter. Without one, the metric
            is Euclidean.
        metric: Whether that product is used whole, or only its diagonal.
        ridge: The penalty on the roughness of the scores.
        normal: Whether the features are normal scores rather than standard scores.
        max_rows: A larger sample is thinned to this size.

    >>> KernelMachine(base=KernelMachine(), metric="full", variant="full").title
    'kernel 0 full'
    """

    name = "kernel"
    metric: Literal["diagonal", "full"] = "diagonal"
    ridge: float = 0.1
    normal: bool = True
    max_rows: int = 65_536

    def for_fewer_rows(self, share: float) -> Family:
        """The limit shrinks too, or it would hide the slope of the learning curve."""
        return dataclasses.replace(self, max_rows=round(self.max_rows * share))

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        training_set = prepare_training_set(sample, self.normal)
        subset = get_subsample_slice(len(training_set), self.max_rows)
        z = training_set.get_inputs(subset)
        if isinstance(base, KernelMachineModel):
            metric = _estimate_metric(base.gradients, self.metric)
        else:
            metric = np.ones(z.shape[1], np.float32)
        metric = normalise_metric(metric, z)
        points = apply_metric(z, metric)
        if sample.targets is None:
            targets = np.eye(sample.classes, dtype=np.float32)[sample.labels[subset]]
        else:
            targets = sample.targets[subset, None]
        weights = sample.weights[subset] * sample.size
        leaf_rows = min(max(_MAX_KERNEL_VALUES // len(z), _MIN_LEAF_ROWS), _MAX_LEAF_ROWS)
        tree, partition = partition_rows(points, -(-len(z) // leaf_rows))
        gradient_rows = -(-_GRADIENT_ROWS // len(partition))
        leaves, gradients = zip(
            *(
                self._fit_leaf(points[rows], targets[rows], weights[rows], gradient_rows, rng)
                for rows in partition
            ),
            strict=True,
        )
        return KernelMachineModel(
            feature_map=training_set.feature_map,
            metric=metric,
            tree=tree,
            leaves=leaves,
            gradients=apply_metric(np.vstack(gradients), metric.T),
        )

    def _fit_leaf(
        self,
        points: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        gradient_rows: int,
        rng: np.random.Generator,
    ) -> tuple[_Leaf, np.ndarray]:
        """Return the leaf, and the gradients of random sums of its outputs at some of its rows."""
        centred = points - points.mean(0)
        distances = compute_squared_distances(centred, centred)
        np.sqrt(distances, out=distances)
        probes = rng.permutation(len(points))[:gradient_rows]
        probe_distances = distances[probes]
        system = np.exp(np.negative(distances, out=distances), out=distances)
        slopes = system[probes] * (probe_distances > _MIN_DISTANCE)
        slopes /= np.maximum(probe_distances, _MIN_DISTANCE, out=probe_distances)

        np.fill_diagonal(system, 1 + np.clip(self.ridge / weights, self.ridge / 4, 1e12))
        offsets = np.average(targets, 0, weights).astype(np.float32)
        factor = scipy.linalg.cho_factor(system.T, True, overwrite_a=True, check_finite=False)
        coefficients = scipy.linalg.cho_solve(factor, targets - offsets, check_finite=False)

        # Random signs give the outer product of all outputs' gradients at the cost of one.
        signs = rng.choice(np.array([-1, 1], np.float32), (len(probes), targets.shape[1]))
        if targets.shape[1] == 2:
            signs[:, 1] = -signs[:, 0]  # two classes' outputs would cancel
        slopes *= signs @ coefficients.T
        gradients = slopes @ centred - slopes.sum(1, keepdims=True) * centred[probes]
        return _Leaf(points, coefficients, offsets), gradients


def prepare_training_set(sample: Sample, normal_scores: bool) -> TrainingSet:
    return TrainingSet.from_sample(sample, ScalerOptions(normal_scores), _MAX_FEATURES)


def apply_metric(z: np.ndarray, metric: np.ndarray) -> np.ndarray:
    return z * metric if metric.ndim == 1 else z @ metric


def normalise_metric(metric: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Scale the metric so that two rows are `_TYPICAL_DISTANCE` apart, in root mean square."""
    distance = np.sqrt(2 * apply_metric(z, metric).var(0).sum())
    return (metric * _TYPICAL_DISTANCE / (distance or 1)).astype(np.float32)


def compute_laplace_kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    kernel = compute_squared_distances(a, b)
    np.sqrt(kernel, out=kernel)
    return np.exp(np.negative(kernel, out=kernel), out=kernel)


def convert_to_log_scores(outputs: np.ndarray) -> np.ndarray:
    """Take a soft logarithm of least-squares estimates of probabilities, which may be negative."""
    return np.log(np.logaddexp(0, np.maximum(outputs / _LINK_SCALE, -50)))


def _predict(leaf: _Leaf, points: np.ndarray) -> np.ndarray:
    return compute_laplace_kernel(points, leaf.points) @ leaf.coefficients + leaf.offsets


def _estimate_metric(gradients: np.ndarray, kind: str) -> np.ndarray:
    """Return a square root of the mean outer product of the gradients, or of its diagonal."""
    gradients = gradients / (abs(gradients).max() or 1)
    if kind == "diagonal":
        return np.sqrt(np.square(gradients).mean(0))
    _, singular_values, directions = np.linalg.svd(gradients, full_matrices=False)
    return directions[:_MAX_RANK].T * singular_values[:_MAX_RANK]
