"""A weighted average of calibrated models, as one family. It serves as a teacher."""

import dataclasses

import numpy as np

from parzax._models._base import Family, Model, Sample, train_model
from parzax._models._calibration import Calibration
from parzax.tables import Dataset


@dataclasses.dataclass(frozen=True, eq=False)
class EnsembleModel(Model):
    ensemble: "Ensemble"
    models: tuple[Model, ...]

    def scores(self, x: Dataset) -> np.ndarray:
        ensemble = self.ensemble
        members = zip(self.models, ensemble.calibrations, ensemble.weights, strict=True)
        probabilities = [
            weight * calibration.apply(model.scores(x), ensemble.priors)
            for model, calibration, weight in members
        ]
        return np.log(np.maximum(np.sum(probabilities, 0), 1e-30))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ensemble(Family):
    name = "ensemble"
    members: tuple[Family, ...]
    weights: tuple[float, ...]
    calibrations: tuple[Calibration, ...] = dataclasses.field(compare=False)
    priors: np.ndarray = dataclasses.field(compare=False)

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        seed = [int(rng.integers(2**31))]
        trained: dict[Family, Model] = {}
        models = tuple(train_model(member, sample, seed, trained) for member in self.members)
        return EnsembleModel(self, models)
