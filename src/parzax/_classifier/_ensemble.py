"""A trained classifier: a few prototype models, whose probabilities are averaged."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from parzax import tables
from parzax._models import Calibration, PrototypeModel
from parzax._utils.subsampling import apply_in_batches
from parzax.tables import Dataset, Feature, Schema

_BATCH_ROWS = 2**15


class Member(NamedTuple):
    model: PrototypeModel
    calibration: Calibration
    weight: float


class Classifier(NamedTuple):
    """What `fit_classifier` returns, and what `storage` saves.

    Attributes:
        members: The models.
        classes: The labels, in the order of the probabilities.
        priors: Their fractions of the training rows.
        error: The cross-validated error rate. Slightly low, as its folds chose the models.
        rows: The number of distinct rows that the models were chosen on.
        schema: How a table's columns are read.
        stand_ins: Imputation values of each feature. Where a level is unseen, or a value is missing
            from a column that was complete in training, the probabilities are averaged over these.
            They are NaN for features whose missing values the models have learned.
        costs: `[i, j]` is the cost of taking class `i` for `j`; None if all errors cost alike.
    """

    members: tuple[Member, ...]
    classes: np.ndarray
    priors: np.ndarray
    error: float
    rows: int
    schema: Schema
    stand_ins: np.ndarray
    costs: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"Classifier({self.size} prototypes, error {self.error:.2%})"

    @property
    def size(self) -> int:
        """The number of prototypes."""
        return sum(len(member.model.prototype_classes) for member in self.members)

    @property
    def features(self) -> list[Feature] | None:
        """How columns become features, if the training data had named columns."""
        return self.schema.features if self.schema.named else None

    def read(self, x: Any) -> Dataset:
        """A table or an array, read as the training rows were."""
        if isinstance(x, Dataset) and x.schema.features == self.schema.features:
            return x
        return tables.matrix(self.schema.align(x), self.schema.features)

    def probabilities(self, x: Any) -> np.ndarray:
        """The calibrated posterior, `(N, J)`. Levels that were never seen give a warning."""
        data = self.read(x)
        for note in () if data is x else data.notes:
            warnings.warn(note, stacklevel=2)
        return apply_in_batches(partial(self._predict_batch, data), data.values, _BATCH_ROWS)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The labels of least expected cost."""
        gains = probabilities if self.costs is None else -probabilities @ self.costs
        return self.classes[gains.argmax(1)]

    def predict(self, x: Any) -> np.ndarray:
        """The label of each row."""
        return self.decide(self.probabilities(x))

    def filled(self, values: np.ndarray, stand_in: int = 0) -> np.ndarray:
        """Return a dataset's values, with that row of imputation values for the unknown ones."""
        return np.where(np.isnan(values), self.stand_ins[stand_in], values)

    def _predict_batch(self, data: Dataset, values: np.ndarray) -> np.ndarray:
        is_imputed = (np.isnan(values) & ~np.isnan(self.stand_ins[0])).any(1)
        probabilities = self._average_members(data.with_values(self.filled(values)))
        if is_imputed.any():
            for index in range(1, len(self.stand_ins)):
                imputed = self.filled(values[is_imputed], index)
                probabilities[is_imputed] += self._average_members(data.with_values(imputed))
            probabilities[is_imputed] /= len(self.stand_ins)
        return probabilities

    def _average_members(self, x: Dataset) -> np.ndarray:
        probabilities = [
            weight * calibration.apply(model.scores(x), self.priors)
            for model, calibration, weight in self.members
        ]
        return np.sum(probabilities, 0)
