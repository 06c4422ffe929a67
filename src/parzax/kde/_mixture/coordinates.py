"""The coordinate systems in which candidates are fitted, each with its binned samples."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from parzax.kde._mixture import em
from parzax.kde._mixture.bijectors import (
    Bijector,
    MarginalTransform,
    fit_transform,
    make_log_transform,
    stack_transforms,
)
from parzax.kde._mixture.images import make_point_images
from parzax.kde._mixture.samples import StandardizedSamples, assign_quantile_bins
from parzax.kde._mixture.stacking import DensityCandidate

_N_ITER_NO_CHANGE = 2  # for the best coordinate system; the others stop after one
PRUNING_MARGIN = 10  # nats behind the best, from which a system that gains no faster stops
_TRANSFORM_BIN_COUNT = 128
# Held-out scores are noisy, so a more flexible candidate gets a penalty, in nats.
_SIZE_PENALTY = 5.5  # times the logarithm of the number of components
_TRANSFORM_PENALTY = 3  # for each fitted transform, which has also seen the held-out samples


class Components(NamedTuple):
    """`K` Gaussians that share a bijector."""

    bijector: Bijector  # with fields (d, 1)
    fold_weights: np.ndarray  # (V, K): the weights in the model that each fold validates
    means: np.ndarray  # (K, d)
    covariances: np.ndarray  # (K, d, d)
    level_probabilities: np.ndarray  # (K, levels)


class CoordinateSystem:
    """The binned samples under one transform, and the candidates that were fitted to them."""

    def __init__(
        self,
        samples: StandardizedSamples,
        bin_indices: np.ndarray,
        transform: MarginalTransform,
        penalty: float,
    ) -> None:
        self.bijector = Bijector(samples.origin, samples.unit, transform)
        self.penalty = penalty
        self.candidates: list[DensityCandidate] = []
        self.scores: list[float] = []  # of the Gaussian mixtures, in the order of their sizes

        t, log_jacobian = transform.apply(samples.u)
        fractions = samples.weights[:, None] / samples.weights.sum()
        min_stds = samples.min_stds * np.exp(np.median(log_jacobian, 1, keepdims=True))
        self.center = t @ fractions
        self.spread = np.sqrt((t - self.center) ** 2 @ fractions + min_stds**2)

        bin_weights = np.bincount(bin_indices, samples.weights)
        representatives = np.empty(len(bin_weights), int)
        representatives[bin_indices] = np.arange(len(bin_indices))
        indicators = encode_one_hot(samples.codes[:, representatives], samples.level_counts)
        boundaries = Bijector(0.0, 1.0, transform).apply_to_limits(samples.boundaries)
        self.boundaries = (boundaries - self.center) / self.spread
        statistics = []
        for image in make_point_images(t, boundaries, samples.is_periodic):
            moments = em.compute_statistics((image - self.center) / self.spread)
            moments = average_in_bins(moments, bin_indices, samples.weights)
            statistics.append(np.vstack([moments, indicators]))
        self.bins = em.Bins(
            statistics=np.stack(statistics, 1),
            weights=bin_weights,
            folds=samples.folds[representatives],
            min_variances=np.maximum(min_stds / self.spread, em.MIN_STD)[:, 0] ** 2,
            level_counts=samples.level_counts,
        )
        log_determinant = (log_jacobian - np.log(self.spread)).sum(0, keepdims=True)
        self.log_det_jacobian = average_in_bins(log_determinant, bin_indices, samples.weights)[0]

    def add_candidate(self, mixtures: em.FoldMixtures, held_out: np.ndarray, size: float) -> float:
        """Store a candidate as flexible as `size` components, and return its held-out score."""
        held_out = held_out + self.log_det_jacobian
        penalty = self.penalty + _SIZE_PENALTY * np.log(size)
        self.candidates.append(DensityCandidate(mixtures, held_out, penalty))
        return self.bins.weights @ held_out - self.penalty

    def should_continue(self, best_score: float) -> bool:
        """Return whether a larger mixture might get a weight beside the best one so far."""
        score = max(self.scores)
        n_iter_no_change = _N_ITER_NO_CHANGE if score == best_score else 1
        if len(self.scores) <= n_iter_no_change + 1:
            return True
        is_improving = score > max(self.scores[:-n_iter_no_change])
        recent_gain = score - max(self.scores[:-_N_ITER_NO_CHANGE])
        return is_improving and score + recent_gain > best_score - PRUNING_MARGIN

    def collect_components(self, stacking_weights: np.ndarray) -> Components:
        """Return the Gaussians of all folds of the candidates that have a weight."""
        selected = []
        fold_weights = []
        for candidate, weight in zip(self.candidates, stacking_weights, strict=True):
            if weight > 0:
                mixtures = candidate.mixtures
                is_shared = len(mixtures.means) == 1
                weights = mixtures.weights if is_shared else block_diag(*mixtures.weights)
                selected.append(mixtures)
                fold_weights.append(weight * weights)
        means = np.concatenate([fold for mixtures in selected for fold in mixtures.means])
        covariances = [fold for mixtures in selected for fold in mixtures.covariances]
        probabilities = [fold for mixtures in selected for fold in mixtures.level_probabilities]
        return Components(
            bijector=self.bijector,
            fold_weights=np.hstack(fold_weights),
            means=self.center.T + self.spread.T * means,
            covariances=np.concatenate(covariances) * self.spread * self.spread.T,
            level_probabilities=np.concatenate(probabilities),
        )


def propose_transforms(samples: StandardizedSamples) -> list[tuple[MarginalTransform, float]]:
    """Return the identity, a fitted and a logarithmic transform, each with its penalty."""
    sample_size = samples.weights.sum()
    free_axes = np.flatnonzero(~samples.is_periodic & ~samples.is_constant)
    identity = [MarginalTransform()] * len(samples.u)
    if not len(free_axes):
        return [(stack_transforms(identity), 0.0)]
    fitted = identity.copy()
    logarithmic = identity.copy()
    for axis in free_axes:
        order = np.argsort(samples.u[axis])
        fractions = samples.weights[order] / sample_size
        bins = assign_quantile_bins(np.cumsum(fractions) - fractions / 2, _TRANSFORM_BIN_COUNT)
        bins = np.unique(bins, return_inverse=True)[1]
        weights = np.bincount(bins, fractions)
        u = np.bincount(bins, samples.u[axis, order] * fractions) / weights
        boundaries = samples.boundaries[axis]
        min_std = samples.min_stds[axis, 0]
        fitted[axis] = fit_transform(u, weights, boundaries, sample_size, min_std)
        logarithmic[axis] = make_log_transform(u, weights, boundaries, samples.finest_scale[axis])
    return [
        (stack_transforms(identity), 0.0),
        (stack_transforms(fitted), _TRANSFORM_PENALTY * len(free_axes)),
        (stack_transforms(logarithmic), 0.0),
    ]


def average_in_bins(rows: np.ndarray, bin_indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    bin_weights = np.bincount(bin_indices, weights)
    if len(bin_weights) == len(bin_indices):
        return rows[:, np.argsort(bin_indices)]
    return np.array([np.bincount(bin_indices, weights * row) for row in rows]) / bin_weights


def encode_one_hot(codes: np.ndarray, level_counts: tuple[int, ...]) -> np.ndarray:
    """Turn `(c, n)` codes into `(sum(level_counts), n)` indicators."""
    blocks = [row == np.arange(n)[:, None] for row, n in zip(codes, level_counts, strict=True)]
    return np.vstack([np.empty((0, codes.shape[1])), *blocks])
