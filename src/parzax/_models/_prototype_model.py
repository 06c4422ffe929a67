"""What the models that a classifier can hold share: their inputs and their interface."""

import abc
import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from parzax._models._base import Model, Sample
from parzax._models._padding import pad_trailing_axes
from parzax._preprocessing import FeatureMap, ScalerOptions, select_features
from parzax._utils.sampling import draw_indices
from parzax._utils.subsampling import apply_in_batches, get_subsample_slice
from parzax._utils.types import PyTree
from parzax.tables import Dataset
from parzax.training import Batch

_SCORING_VALUES = 2**19  # intermediate values in one batch, so that they stay in the cache
_MAX_SELECTION_VALUES = 2**25


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """A sample as a model's inputs. The scaled features are shared, and gathered on demand."""

    feature_map: FeatureMap
    sample: Sample
    scaled: np.ndarray  # of every row of the dataset
    encoded: np.ndarray  # the target encodings of the sample's rows

    @classmethod
    def from_sample(
        cls, sample: Sample, options: ScalerOptions, max_features: int | None = None
    ) -> Self:
        """Scale a sample. Beyond `max_features`, univariate selection masks the others."""
        scaler, scaled = sample.views.get_scaled(options)
        encoders, encoded = sample.target_encodings
        mask = np.ones(scaler.width + encoded.shape[1], np.float32)
        if max_features is not None and scaler.width > max_features:
            subset = get_subsample_slice(len(sample.rows), _MAX_SELECTION_VALUES // scaler.width)
            mask[: scaler.width] = select_features(
                scaled[sample.rows[subset]],
                sample.labels[subset],
                sample.weights[subset],
                max_features,
            )
        feature_map = FeatureMap(scaler, encoders, mask)
        return cls(feature_map=feature_map, sample=sample, scaled=scaled, encoded=encoded)

    @classmethod
    def from_inputs(cls, feature_map: FeatureMap, sample: Sample, z: np.ndarray) -> Self:
        """Wrap inputs `z` that are already computed, one row for each of the sample's labels."""
        sample = dataclasses.replace(sample, rows=np.arange(len(z)))
        encoded = np.empty((len(z), 0), np.float32)
        return cls(feature_map=feature_map, sample=sample, scaled=z, encoded=encoded)

    def mask_inputs(self, mask: np.ndarray) -> Self:
        feature_map = self.feature_map._replace(mask=mask.astype(np.float32))
        return dataclasses.replace(self, feature_map=feature_map)

    def __len__(self) -> int:
        return len(self.sample.rows)

    def get_inputs(self, indices: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the inputs of some of the sample's rows, `(..., n_inputs)`."""
        z = self.scaled.take(self.sample.rows[indices], 0)
        if self.encoded.size:
            z = np.concatenate([z, self.encoded[indices]], -1)
        mask = self.feature_map.mask
        return z if mask.all() else z * mask

    def iterate_batches(
        self,
        rng: np.random.Generator,
        round_count: int,
        shape: tuple[int, int],
        columns: np.ndarray,
        width: int,
    ) -> Iterator[Batch]:
        """Yield stacks of minibatches, drawn in proportion to the sample weights.

        Their shape is fixed, so no program depends on the number of rows.

        Args:
            rng: For the draws.
            round_count: The number of stacks.
            shape: Each stack's number of batches, and the batch size.
            columns: The indices of the inputs to include.
            width: The number of columns after padding with zeros.
        """
        weights = self.sample.weights
        targets = self.sample.targets
        labels = self.sample.labels.astype(np.int32) if targets is None else targets
        cumulative_weights = np.cumsum(weights) if np.ptp(weights) else None
        for offset in rng.integers(2**32, size=round_count, dtype=np.uint32):
            indices = draw_indices(offset, shape, len(labels), cumulative_weights)
            z = self.get_inputs(indices)
            z = z if len(columns) == z.shape[-1] else z.take(columns, -1)
            yield Batch(pad_trailing_axes(z, width), labels[indices])


@dataclasses.dataclass(frozen=True, eq=False)
class PrototypeModel(Model):
    """A smooth model made of prototypes, which holds no training row. It scores on the host."""

    feature_map: FeatureMap
    params: PyTree

    @property
    @abc.abstractmethod
    def prototype_classes(self) -> np.ndarray:
        """Each prototype's class index, `(n_prototypes,)`."""

    @abc.abstractmethod
    def compute_scores(self, z: np.ndarray) -> np.ndarray:
        """Return the discriminants, `(n_samples, n_classes)`, of one batch of inputs."""

    @abc.abstractmethod
    def compute_responsibilities(self, z: np.ndarray) -> np.ndarray:
        """Return how each class shares each input among its prototypes, `(n_prototypes, n)`."""

    @abc.abstractmethod
    def get_centres(self) -> np.ndarray | None:
        """Return the prototypes as inputs, or None if they lie in an embedding."""

    @abc.abstractmethod
    def continue_training(
        self,
        training_set: TrainingSet,
        rng: np.random.Generator,
        step_count: int,
        learning_rate: float,
    ) -> Self:
        """Return the model after more training on these rows."""

    def scores(self, x: Dataset) -> np.ndarray:
        return self.score_inputs(self.feature_map.transform(x))

    def score_inputs(self, z: np.ndarray) -> np.ndarray:
        classes = self.prototype_classes
        values_per_row = len(classes) + z.shape[1] * (classes.max() + 1)
        batch_size = max(128, _SCORING_VALUES // values_per_row)
        return apply_in_batches(self.compute_scores, z, batch_size)


def compute_squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return `‖aᵢ - bⱼ‖²` by one matrix product, which two more columns bring the norms into."""
    a_norms = np.einsum("nd,nd->n", a, a)
    b_norms = np.einsum("nd,nd->n", b, b)
    left = np.column_stack([a, a_norms, np.ones_like(a_norms)])
    right = np.column_stack([-2 * b, np.ones_like(b_norms), b_norms])
    squares = left @ right.T
    return np.maximum(squares, np.zeros_like(b_norms), out=squares)  # a scalar is 4 times slower
