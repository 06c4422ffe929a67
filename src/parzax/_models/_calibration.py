"""From scores to probabilities: temperature scaling with a label-noise floor."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

_NOISE_RANGE = (1e-6, 0.9)
_CLASS_NOISE_PRIOR_STD = 2.0  # of a class's log odds of noise, around the common value
_MAX_LOG_SHARPNESS_CHANGE = 5  # bounds the inverse temperature where classes never overlap
_MIN_LOGIT = -60  # keeps float32 odds above 0


class Calibration(NamedTuple):
    """A softmax at some temperature, mixed with a chance that the label is drawn at random.

    Attributes:
        sharpness: The inverse temperature.
        noise: That chance, or one for each class that the label may be drawn as.
        offsets: Each class's logit bias, if any.
        floor: Added to the squared distances of nearest prototypes.
    """

    sharpness: float
    noise: float | np.ndarray
    offsets: np.ndarray | None = None
    floor: float = 0.0

    def apply(self, scores: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """Return the probabilities, `(n, J)`, of scores `(n, J)`."""
        if self.floor:
            scores = add_distance_floor(scores, self.floor)
        if self.offsets is not None:
            scores = scores + self.offsets
        # With classes down the rows, NumPy's reductions are several times faster.
        by_class = np.ascontiguousarray(scores.T)
        odds = np.exp(np.maximum(self.sharpness * (by_class - by_class.max(0)), _MIN_LOGIT))
        noise_probabilities = (self.noise * priors).astype(odds.dtype)
        odds *= (1 - noise_probabilities.sum()) / odds.sum(0)
        return (odds + noise_probabilities[:, None]).T


class Outcomes(NamedTuple):
    """The labels and weights of the validation rows.

    Attributes:
        labels: Class indices, `(n,)`.
        weights: Sample weights that sum to 1, `(n,)`.
        priors: The class probabilities, `(J,)`.
    """

    labels: np.ndarray
    weights: np.ndarray
    priors: np.ndarray

    def own(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's likelihood: the probability of its own label."""
        return probabilities[np.arange(len(self.labels)), self.labels]

    def log_loss(self, probabilities: np.ndarray) -> float:
        return float(-self.weights @ np.log(self.own(probabilities)))

    def error(self, scores: np.ndarray) -> float:
        return float(self.weights @ (scores.argmax(1) != self.labels))

    def select_rows(self, rows: np.ndarray | slice) -> "Outcomes":
        weights = self.weights[rows]
        return Outcomes(self.labels[rows], weights / weights.sum(), self.priors)


def add_distance_floor(scores: np.ndarray, floor: float) -> np.ndarray:
    """Map `-log d²` to `-log(d² + floor)`: a high floor compares differences, not ratios."""
    return -np.log(np.exp(-scores) + np.float32(floor))


def fit_calibration(
    scores: np.ndarray, outcomes: Outcomes, *, fit_offsets: bool = False, class_noise: bool = False
) -> Calibration:
    """Return the calibration of maximum likelihood.

    Args:
        scores: Out-of-fold discriminants, `(n_samples, n_classes)`.
        outcomes: Those rows' labels and weights.
        fit_offsets: Whether each class gets a logit bias.
        class_noise: Whether each class gets a noise rate of its own.
    """
    centred = np.ascontiguousarray((scores - scores.max(1, keepdims=True)).T, np.float32)
    class_count = len(centred)
    offset_indices = 2 + np.arange(class_count * fit_offsets)
    noise_indices = 2 + len(offset_indices) + np.arange(class_count * class_noise)
    objective = _CalibrationObjective(centred, outcomes, offset_indices, noise_indices)

    margins = -np.where(centred < 0, centred, -np.inf).max(0)
    margins = margins[np.isfinite(margins)]
    start = np.log(3 / np.median(margins)) if len(margins) else 0.0
    bounds = [
        (start - 2 * _MAX_LOG_SHARPNESS_CHANGE, start + _MAX_LOG_SHARPNESS_CHANGE),
        tuple(logit(_NOISE_RANGE)),
        *[(-30, 30)] * len(offset_indices),
        *[(-8, 8)] * len(noise_indices),
    ]
    # From a start that is far too sharp, the first step would land on the plateau of the priors.
    zeros = np.zeros(len(bounds) - 2)
    starts = [np.array([start - step, logit(0.01), *zeros]) for step in (0, 1.5, 3)]
    best_start = min(starts, key=lambda point: objective(point)[0])
    tolerance = 1e-8 if class_noise else 1e-6
    solution = minimize(objective, best_start, jac=True, bounds=bounds, tol=tolerance).x

    sharpness = float(np.exp(solution[0]))
    offsets = (solution[offset_indices] / sharpness).astype(np.float32) if fit_offsets else None
    return Calibration(sharpness, objective.get_noise(solution), offsets)


@dataclasses.dataclass(frozen=True)
class _CalibrationObjective:
    """The loss and gradient at `[log sharpness, logit noise, *offsets, *noise deviations]`."""

    scores: np.ndarray  # (n_classes, n_samples), with a maximum of 0 in each column
    outcomes: Outcomes
    offset_indices: np.ndarray
    noise_indices: np.ndarray

    def get_noise(self, point: np.ndarray) -> float | np.ndarray:
        if len(self.noise_indices):
            return expit(point[1] + point[self.noise_indices])
        return float(expit(point[1]))

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        labels, weights, priors = self.outcomes
        label_cells = (labels, np.arange(len(labels)))
        sharpness = np.float32(np.exp(point[0]))
        noise = self.get_noise(point)
        noise_probabilities = noise * priors
        logits = sharpness * self.scores
        if len(self.offset_indices):
            logits += point[self.offset_indices, None]
            logits -= logits.max(0)
        softmax = np.exp(np.maximum(logits, _MIN_LOGIT))
        softmax /= softmax.sum(0)
        clean_likelihood = softmax[label_cells].astype(float)
        clean_fraction = 1 - noise_probabilities.sum()
        likelihood = clean_fraction * clean_likelihood + noise_probabilities[labels]
        clean_weights = weights * clean_fraction * clean_likelihood / likelihood

        gradient = np.zeros(len(point))
        expected_scores = np.einsum("jn,jn->n", softmax, self.scores)
        gradient[0] = sharpness * clean_weights @ (expected_scores - self.scores[label_cells])
        label_totals = np.bincount(labels, weights / likelihood, len(priors))
        noise_gradient = weights @ (clean_likelihood / likelihood) - label_totals
        noise_gradient *= noise_probabilities * (1 - noise)
        gradient[1] = noise_gradient.sum()
        loss = -weights @ np.log(likelihood)
        if len(self.offset_indices):
            observed = np.bincount(labels, clean_weights, len(priors))
            gradient[self.offset_indices] = softmax @ clean_weights - observed
        if len(self.noise_indices):
            deviations = point[self.noise_indices]
            prior_precision = (weights**2).sum() / _CLASS_NOISE_PRIOR_STD**2
            gradient[self.noise_indices] = noise_gradient + prior_precision * deviations
            loss += prior_precision * deviations @ deviations / 2
        return loss, gradient
