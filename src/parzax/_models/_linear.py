"""A linear support vector machine, or ridge regression, on n-grams and scaled features."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from parzax._models._base import Family, Model, Sample
from parzax._models._calibration import Calibration, Outcomes, fit_calibration
from parzax._models._prototype_model import PrototypeModel, TrainingSet
from parzax._models._text_models import MAX_TEXT_ROWS, fit_linear_model
from parzax._preprocessing import FeatureMap, ScalerOptions
from parzax._utils.subsampling import get_subsample_slice


class Hyperplanes(NamedTuple):
    weights: np.ndarray  # (n_inputs, n_outputs); two classes share one output
    offsets: np.ndarray  # (n_outputs,)


@dataclasses.dataclass(frozen=True, eq=False)
class LinearModel(PrototypeModel):
    """Linear discriminants, which are those of one prototype for each class."""

    params: Hyperplanes
    is_regression: bool = False

    @property
    def prototype_classes(self) -> np.ndarray:
        return np.arange(max(2, len(self.params.offsets)))

    def compute_scores(self, z: np.ndarray) -> np.ndarray:
        outputs = z @ self.params.weights + self.params.offsets
        is_binary = outputs.shape[1] == 1 and not self.is_regression
        return np.hstack([-outputs, outputs]) if is_binary else outputs

    def compute_responsibilities(self, z: np.ndarray) -> np.ndarray:
        return np.ones((len(self.prototype_classes), len(z)), np.float32)

    def get_centres(self) -> None:
        return None

    def continue_training(
        self,
        training_set: TrainingSet,
        rng: np.random.Generator,
        step_count: int,
        learning_rate: float,
    ) -> Self:
        """Take gradient steps on the squared hinge loss, with the text encoders fixed."""
        sample = training_set.sample
        z = training_set.get_inputs()
        targets = sample.margin_targets
        step_size = learning_rate / max(1, sample.weights @ np.square(z).mean(1))
        step_size /= np.sqrt(z.shape[1])
        weights, offsets = self.params
        for _ in range(step_count):
            violations = np.maximum(1 - targets * (z @ weights + offsets), 0)
            descent = (step_size * sample.weights[:, None] * targets * violations).astype(z.dtype)
            weights = weights + z.T @ descent
            offsets = offsets + descent.sum(0)
        return dataclasses.replace(self, params=Hyperplanes(weights, offsets))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linear(Family):
    """One hyperplane for each class, fitted jointly to the texts' n-grams and the other columns.

    Attributes:
        scale: The length of a typical row's other features, beside 1 for a text's word n-grams.
            A greater length is a weaker penalty on their weights.
        relevance_power: How strongly n-grams are weighted by their relevance to the label.
        max_rows: A larger sample is thinned to this size.

    >>> Linear(scale=2, variant="weak penalty").title
    'linear 0 weak penalty'
    """

    name = "linear"
    scale: float = 1.0
    relevance_power: float = 0.0
    max_rows: int = MAX_TEXT_ROWS

    def for_fewer_rows(self, share: float) -> Family:
        return dataclasses.replace(self, max_rows=round(self.max_rows * share))

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        scaler, scaled = sample.views.get_scaled(ScalerOptions(normal_scores=True))
        category_encoders, encoded = sample.category_encodings
        subset = get_subsample_slice(len(sample.rows), self.max_rows)
        z = np.hstack([scaled[sample.rows[subset]], encoded[subset]])
        factor = np.float32(self.scale / np.sqrt(z.var(0).sum() or 1))
        text_encoders, weights, offsets = fit_linear_model(
            sample, subset, factor * z, self.relevance_power
        )
        # Each text encoder's outputs are added to the scores as they are.
        identities = [np.eye(len(offsets), dtype=np.float32) for _ in text_encoders]
        weights = np.vstack([factor * weights, *identities])
        mask = np.ones(len(weights), np.float32)
        feature_map = FeatureMap(scaler, category_encoders + text_encoders, mask)
        return LinearModel(feature_map, Hyperplanes(weights, offsets), sample.targets is not None)

    def calibrate(self, scores: np.ndarray, outcomes: Outcomes, with_costs: bool) -> Calibration:
        """The penalty shrinks scores towards the majority class, which a logit bias undoes."""
        return fit_calibration(scores, outcomes, fit_offsets=scores.shape[1] == 2)
