"""A user's own scikit-learn estimator as a candidate."""

import dataclasses
import numbers
from typing import Any

import numpy as np

from parzax._models._base import Family, Model, Sample, expand_to_all_classes
from parzax._models._calibration import Calibration, Outcomes, fit_calibration
from parzax.tables import Dataset, Table

_MIN_PROBABILITY = 1e-6


@dataclasses.dataclass(frozen=True, eq=False)
class ScikitLearnModel(Model):
    estimator: Any
    table: Any
    classes: list[Any]  # empty for a regressor
    offset: float = 0  # is subtracted from its predictions, which must fit in float32

    def scores(self, x: Dataset) -> np.ndarray:
        rows = _take_rows(self.table, x.origin)
        if not self.classes:
            return np.reshape(self.estimator.predict(rows), (-1, 1)) - self.offset
        seen_classes = self.estimator.classes_.tolist()
        if hasattr(self.estimator, "predict_proba"):
            scores = np.log(np.maximum(self.estimator.predict_proba(rows), _MIN_PROBABILITY))
        elif hasattr(self.estimator, "decision_function"):
            scores = np.asarray(self.estimator.decision_function(rows), float)
        else:
            scores = 1.0 * (np.asarray(self.estimator.predict(rows))[:, None] == seen_classes)
        score_count = 2 if scores.ndim == 1 else scores.shape[1]
        if score_count != len(seen_classes) or not np.isfinite(scores).all():
            raise ValueError(f"`models`: {self.estimator!r} gives no finite score for each class")
        class_indices = [self.classes.index(label) for label in seen_classes]
        return expand_to_all_classes(scores, class_indices, len(self.classes))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScikitLearnFamily(Family):
    """A scikit-learn estimator or pipeline, which gets the user's own columns and targets."""

    estimator: Any = dataclasses.field(compare=False)
    table: Any = dataclasses.field(compare=False)
    classes: np.ndarray = dataclasses.field(compare=False)
    targets: np.ndarray | None = dataclasses.field(compare=False)  # of the table, if numeric

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.estimator).__name__

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        from sklearn.base import clone  # slow to import
        from sklearn.dummy import DummyClassifier
        from sklearn.utils.validation import has_fit_parameter

        estimator = clone(self.estimator)
        seeds = {
            name: int(rng.integers(2**31))
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        }
        estimator.set_params(**seeds)
        options = {}
        if np.ptp(sample.weights) and has_fit_parameter(estimator, "sample_weight"):
            options["sample_weight"] = sample.weights * len(sample.rows)
        rows = _take_rows(self.table, sample.x.origin)
        if self.targets is not None:
            targets = self.targets[sample.x.origin]
            estimator.fit(rows, targets, **options)
            return ScikitLearnModel(estimator, self.table, [], np.nanmean(self.targets))
        if not np.ptp(sample.labels):
            estimator = DummyClassifier()  # most classifiers refuse a fold of one class
        classes = _convert_classes(self.classes)
        estimator.fit(rows, classes[sample.labels], **options)
        return ScikitLearnModel(estimator, self.table, classes.tolist())

    def calibrate(self, scores: np.ndarray, outcomes: Outcomes, with_costs: bool) -> Calibration:
        """Fit logit biases too, as the estimator may have ignored the sample weights."""
        return fit_calibration(scores, outcomes, fit_offsets=True)


def _convert_classes(classes: np.ndarray) -> np.ndarray:
    """Return the classes as text or whole numbers, which scikit-learn needs, or else as indices."""
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, object)
    if all(
        isinstance(label, numbers.Real | np.bool_) and float(label).is_integer() for label in labels
    ):
        return np.array(labels)
    return np.arange(len(labels))


def _take_rows(table: Any, rows: np.ndarray | None) -> Any:
    if isinstance(table, Table):
        raise ValueError(
            "scikit-learn estimators in `models` need a frame or an array as `x`, not a `Table`"
        )
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if hasattr(table, "tocsr"):
        return table.tocsr()[rows]
    if hasattr(table, "column_names"):  # Arrow
        return table.take(rows)
    if isinstance(table, list | tuple):
        cells = np.asarray(table)
        has_text = cells.dtype.kind == "U"  # which would turn the numbers beside it into text
        return (np.array(table, object) if has_text else cells)[rows]
    return table[rows]
