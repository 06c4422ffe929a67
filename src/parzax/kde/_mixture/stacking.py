"""The weight of each candidate density, from its held-out likelihood.

References:
    Smyth and Wolpert, Linearly combining density estimators via stacking, 1999.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from parzax.kde._mixture import em

_INVERSE_TEMPERATURE = 0.3  # on the scores, for the weights that stacking starts from
_MAX_SAMPLE_LOSS = 8  # nats that one sample can count against a candidate in those weights
_MIN_STACKING_WEIGHT = 0.02  # a lighter candidate is not worth its time in every later call


class DensityCandidate(NamedTuple):
    mixtures: em.FoldMixtures
    held_out_log_density: np.ndarray  # (n,): of each bin, under the mixture that has not seen it
    penalty: float


class Regularization(NamedTuple):
    """How strongly stacking is kept from following the noise of the held-out scores."""

    penalty_factor: float
    step_count: int  # too few to converge


# On one axis, many candidates are about as good, and their average beats a choice among them.
UNIVARIATE = Regularization(penalty_factor=0.7, step_count=30)
MULTIVARIATE = Regularization(penalty_factor=1.0, step_count=120)


def fit_stacking_weights(
    candidates: list[DensityCandidate], bin_weights: np.ndarray, regularization: Regularization
) -> np.ndarray:
    """Start near the best candidate, which suits simple shapes, and step towards stacking."""
    log_ratios = np.array([candidate.held_out_log_density for candidate in candidates])
    log_ratios -= log_ratios.max(0)
    penalties = regularization.penalty_factor * np.array(
        [candidate.penalty for candidate in candidates]
    )
    scores = np.maximum(log_ratios, -_MAX_SAMPLE_LOSS) @ bin_weights - penalties
    weights = softmax(_INVERSE_TEMPERATURE * scores) + 1e-4
    ratios = np.exp(log_ratios)
    for _ in range(regularization.step_count):
        gradient = (ratios @ (bin_weights / (weights @ ratios)) - penalties) / bin_weights.sum()
        weights = weights * np.exp(np.clip(2 * (gradient - gradient @ weights), -2, 0.5))
        weights /= weights.sum()
    weights = np.where(weights >= min(_MIN_STACKING_WEIGHT, weights.max()), weights, 0)
    return weights / weights.sum()
