"""What the search needs to know about the kind of target.

Splitting, cross-validation, stacking and the learning curve use predictions only through a `Task`.
"""

import abc
import dataclasses

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import softmax

from parzax._models import Calibration, Family, Outcomes, fit_calibration

_MIN_RELATIVE_VARIANCE = 1e-12  # keeps the log loss of a perfect regression finite


class Task(abc.ABC):
    """Predictions are `(n_samples, output_count)`, and the loss is a negative log likelihood.

    A row's *statistic* is all that its loss depends on. It is linear in the prediction, so the
    statistics of a weighted average of models are the weighted average of theirs.
    """

    @property
    @abc.abstractmethod
    def baseline(self) -> np.ndarray:
        """The prediction of a model that sees no features, `(output_count,)`."""

    @property
    def output_count(self) -> int:
        return len(self.baseline)

    def predict_baseline(self, row_count: int) -> np.ndarray:
        return np.tile(self.baseline, (row_count, 1))

    def compute_prediction_losses(self, predictions: np.ndarray, outcomes: Outcomes) -> np.ndarray:
        return self.compute_losses(self.compute_statistics(predictions, outcomes), outcomes.weights)

    @abc.abstractmethod
    def fit_calibration(
        self, family: Family, scores: np.ndarray, outcomes: Outcomes
    ) -> Calibration:
        """Fit the map from a family's out-of-fold scores to predictions."""

    @abc.abstractmethod
    def predict(self, calibration: Calibration, scores: np.ndarray) -> np.ndarray:
        """Apply that map."""

    @abc.abstractmethod
    def recalibrate(
        self, predictions: np.ndarray, outcomes: Outcomes, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Recalibrate an average of predictions on `rows`, whose outcomes are given."""

    @abc.abstractmethod
    def compute_statistics(self, predictions: np.ndarray, outcomes: Outcomes) -> np.ndarray:
        """Return each row's statistic."""

    @abc.abstractmethod
    def compute_losses(self, statistics: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        """Return each row's loss, in nats."""

    @abc.abstractmethod
    def compute_errors(self, predictions: np.ndarray, outcomes: Outcomes) -> np.ndarray:
        """Return each row's error: the quantity whose least possible mean is the Bayes risk."""

    @abc.abstractmethod
    def fit_stacking_weights(self, statistics: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        """Return the weights of least loss, up to a factor, for `(n_models, n_samples)`."""

    @abc.abstractmethod
    def get_loss_scale(self, loss: float) -> float:
        """Return the nats that a relative gain in a mean loss refers to."""

    @abc.abstractmethod
    def encode_targets(self, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
        """Return the index and the value of the one nonzero entry of each perfect prediction."""


@dataclasses.dataclass(frozen=True, eq=False)
class ClassificationTask(Task):
    """Predictions are class probabilities, and a statistic is the probability of the label."""

    priors: np.ndarray
    costs: np.ndarray | None = None

    @property
    def baseline(self) -> np.ndarray:
        return self.priors.astype(np.float32)

    def fit_calibration(
        self, family: Family, scores: np.ndarray, outcomes: Outcomes
    ) -> Calibration:
        return family.calibrate(scores, outcomes, self.costs is not None)

    def predict(self, calibration: Calibration, scores: np.ndarray) -> np.ndarray:
        return calibration.apply(scores, self.priors)

    def recalibrate(
        self, predictions: np.ndarray, outcomes: Outcomes, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        scores = np.log(np.maximum(predictions, 1e-30))
        return fit_calibration(scores[rows], outcomes, class_noise=True).apply(scores, self.priors)

    def compute_statistics(self, predictions: np.ndarray, outcomes: Outcomes) -> np.ndarray:
        return np.maximum(outcomes.own(predictions), 1e-30).astype(float)

    def compute_losses(self, statistics: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        return -np.log(statistics)

    def compute_errors(self, predictions: np.ndarray, outcomes: Outcomes) -> np.ndarray:
        return 1.0 * (predictions.argmax(1) != outcomes.labels)

    def fit_stacking_weights(self, statistics: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        def compute_objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            # With their sum added to the loss, the best weights sum to 1 without a constraint.
            mixture = weights @ statistics + 1e-300
            loss = weights.sum() - sample_weight @ np.log(mixture)
            return loss, 1 - statistics @ (sample_weight / mixture)

        start = softmax(100 * np.log(statistics) @ sample_weight) + 1e-3
        bounds = [(1e-6, None)] * len(statistics)
        return minimize(compute_objective, start, jac=True, bounds=bounds, tol=1e-8).x

    def get_loss_scale(self, loss: float) -> float:
        return loss

    def encode_targets(self, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
        return outcomes.labels, np.ones(len(outcomes.labels))


@dataclasses.dataclass(frozen=True, eq=False)
class RegressionTask(Task):
    """Predictions are means, and a statistic is a residual in standard deviations of the target.

    The loss is that of normal noise whose variance is the mean squared residual.
    """

    mean: float
    std: float

    @property
    def baseline(self) -> np.ndarray:
        return np.array([self.mean])

    def fit_calibration(
        self, family: Family, scores: np.ndarray, outcomes: Outcomes
    ) -> Calibration:
        return _fit_line(scores, outcomes)

    def predict(self, calibration: Calibration, scores: np.ndarray) -> np.ndarray:
        return calibration.sharpness * scores.astype(float) + calibration.offsets

    def recalibrate(
        self, predictions: np.ndarray, outcomes: Outcomes, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        return self.predict(_fit_line(predictions[rows], outcomes), predictions)

    def compute_statistics(self, predictions: np.ndarray, outcomes: Outcomes) -> np.ndarray:
        return (outcomes.labels - predictions[:, 0]) / self.std

    def compute_losses(self, statistics: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        variance = sample_weight @ statistics**2 + _MIN_RELATIVE_VARIANCE
        return (np.log(variance) + statistics**2 / variance) / 2

    def compute_errors(self, predictions: np.ndarray, outcomes: Outcomes) -> np.ndarray:
        return (outcomes.labels - predictions[:, 0]) ** 2

    def fit_stacking_weights(self, statistics: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        # The squared error is homogeneous, so a soft constraint on the sum only scales the weights.
        design = np.vstack([(statistics * np.sqrt(sample_weight)).T, np.ones(len(statistics))])
        return nnls(design, np.arange(len(design)) == len(design) - 1)[0]

    def get_loss_scale(self, loss: float) -> float:
        return 0.5  # a nat is twice the relative change in the squared error

    def encode_targets(self, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(len(outcomes.labels), int), outcomes.labels


def _fit_line(scores: np.ndarray, outcomes: Outcomes) -> Calibration:
    """Regress the targets on the scores. A negative slope is an artefact of the folds' means."""
    targets, weights, _ = outcomes
    score_mean = weights @ scores[:, 0].astype(float)
    target_mean = weights @ targets
    deviations = scores[:, 0].astype(float) - score_mean
    covariance = weights @ (deviations * (targets - target_mean))
    slope = max(covariance, 0) / max(weights @ deviations**2, 1e-300)
    return Calibration(float(slope), 0.0, np.array([target_mean - slope * score_mean]))
