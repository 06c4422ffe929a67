"""The interface between the search and a learner."""

import abc
import dataclasses
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from parzax._models._calibration import Calibration, Outcomes, fit_calibration
from parzax._models._text_models import fit_text_encodings
from parzax._preprocessing import (
    Preprocessor,
    TargetEncoder,
    TextEncoder,
    encode_margin_targets,
    fit_target_encoder,
)
from parzax.tables import Dataset


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """The rows that one model is trained on.

    Attributes:
        views: The preprocessor of the whole dataset, which all models of a search share.
        rows: The indices of these rows in that dataset.
        labels: Their class indices. For a numeric target, its quantile bins.
        weights: Their sample weights, which sum to 1.
        groups: Their group indices. Rows of one group depend on each other.
        classes: The number of classes. Some may have no row here.
        costs: `[i, j]` is the cost of predicting `j` for class `i`, if errors differ in cost.
        alike: Whether groups are redundant, so that one tells little more than one of its rows.
        targets: The standardised numeric target, or None for classes. A model of it gives one
            score, which estimates it.
    """

    views: Preprocessor
    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    classes: int
    costs: np.ndarray | None = None
    alike: bool = False
    targets: np.ndarray | None = None
    _lock: threading.Lock = dataclasses.field(default_factory=threading.Lock, init=False)

    @property
    def x(self) -> Dataset:
        """The features. Its `values` hold NaN for missing values, and codes for categories."""
        return self.views.data[self.rows]

    @cached_property
    def size(self) -> float:
        """The effective sample size: how many independent rows of equal weight tell as much."""
        weights = np.bincount(self.groups, self.weights) if self.alike else self.weights
        return float(1 / (weights**2).sum())

    @property
    def priors(self) -> np.ndarray:
        """The class frequencies, smoothed so that none is 0."""
        return np.bincount(self.labels, self.weights, self.classes) + 0.1 / len(self.rows)

    def without(self, columns: tuple[int, ...]) -> "Sample":
        """Return the sample with those columns masked."""
        if not columns:
            return self
        return dataclasses.replace(self, views=self.views.mask_columns(columns))

    @property
    def margin_targets(self) -> np.ndarray:
        """What a linear model is fitted to: ±1 for each class, or else the numeric target."""
        if self.targets is None:
            return encode_margin_targets(self.labels, self.classes)
        return self.targets[:, None]

    @property
    def target_encodings(self) -> tuple[tuple[TargetEncoder | TextEncoder, ...], np.ndarray]:
        """The encoders of large categories and texts, and these rows' cross-fitted encodings."""
        with self._lock:  # the learners of one fold run in several threads
            return self._target_encodings

    @cached_property
    def _target_encodings(self) -> tuple[tuple[TargetEncoder | TextEncoder, ...], np.ndarray]:
        category_encoders, category_encodings = self.category_encodings
        if not self.views.texts:
            return category_encoders, category_encodings
        text_encoders, text_encodings = fit_text_encodings(self)
        return category_encoders + text_encoders, np.hstack([category_encodings, text_encodings])

    @cached_property
    def category_encodings(self) -> tuple[tuple[TargetEncoder, ...], np.ndarray]:
        """The large categories' encoders, and these rows' cross-fitted encodings side by side."""
        encoders = []
        encodings = [np.empty((len(self.rows), 0), np.float32)]
        for source in self.views.target_encoded:
            column = self.views.data.values[self.rows, source]
            encoder, encoding = fit_target_encoder(
                source, column, self.labels, self.weights, self.groups, self.classes
            )
            encoders.append(encoder)
            encodings.append(encoding)
        return tuple(encoders), np.hstack(encodings)


class Model(abc.ABC):
    """A trained model of any family."""

    @abc.abstractmethod
    def scores(self, x: Dataset) -> np.ndarray:
        """Return finite discriminants, `(n, J)`. The best are log probabilities up to a factor."""

    def judge(self, x: Dataset, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores, and each row's misclassification measure.

        The measure is the best other class's score less the label's (eq. 3). Nearest prototypes
        give the signed distance from their decision boundary (eq. 4).
        """
        scores = self.scores(x)
        is_label = labels[:, None] == np.arange(scores.shape[1])
        return scores, np.where(is_label, -np.inf, scores).max(1) - scores[is_label]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family(abc.ABC):
    """A learner with its hyperparameters. Subclass it, and pass it to `bayes_risk` in `models`.

    Attributes:
        name: For reports.
        size: Prototypes in each class; 0 if its models are not made of prototypes.
        variant: Distinguishes families of one name and size in reports.
        base: A family whose model of the same rows `fit` builds on.
        blind_to: Columns of the dataset that the built-in families' preprocessing masks.

    >>> class Guess(Model):
    ...     def __init__(self, priors):
    ...         self.priors = priors
    ...
    ...     def scores(self, x):
    ...         return np.tile(np.log(self.priors), (len(x), 1))
    >>> class Guessing(Family):
    ...     name = "guessing"
    ...
    ...     def fit(self, sample, rng, base):
    ...         return Guess(sample.priors)
    >>> Guessing().title
    'guessing 0'
    """

    name: ClassVar[str]
    size: int = 0
    variant: str = ""
    base: "Family | None" = None
    blind_to: tuple[int, ...] = ()

    @property
    def title(self) -> str:
        return f"{self.name} {self.size} {self.variant}".strip()

    @property
    def cost(self) -> int:
        """What it takes of a classifier's budget of prototypes for each class."""
        return self.size

    @abc.abstractmethod
    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        """Train a model. It may be called from several threads at once."""

    def for_fewer_rows(self, share: float) -> "Family":
        """Return the hyperparameters that suit this fraction of the rows."""
        return self

    def calibrate(self, scores: np.ndarray, outcomes: Outcomes, with_costs: bool) -> Calibration:
        """Fit the map from its models' out-of-fold scores to probabilities."""
        return fit_calibration(scores, outcomes)


def train_model(
    family: Family,
    sample: Sample,
    seed: Sequence[int],
    trained: dict[Family, Model],
    row_fraction: float = 1,
) -> Model:
    """Return a family's model of a sample, after training its base.

    Args:
        family: The learner.
        sample: The training rows.
        seed: Of the model's own random stream, so that threads cannot change the result.
        trained: The models of this sample so far. New ones are added to it.
        row_fraction: The sample's fraction of the rows that the hyperparameters are for.
    """
    if family not in trained:
        base = None
        if family.base is not None:
            base = train_model(family.base, sample, seed, trained, row_fraction)
        learner = family if row_fraction == 1 else family.for_fewer_rows(row_fraction)
        rng = np.random.default_rng(seed)
        trained[family] = learner.fit(sample.without(family.blind_to), rng, base)
    return trained[family]


def expand_to_all_classes(
    scores: np.ndarray, class_indices: Sequence[int], class_count: int
) -> np.ndarray:
    """Place the scores of some classes, or the log odds of two, with the other classes below."""
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    expanded = np.repeat(scores.min(1, keepdims=True) - 1, class_count, 1)
    expanded[:, class_indices] = scores
    return expanded
