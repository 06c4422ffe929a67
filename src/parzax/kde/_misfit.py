"""Mutual information that a fitted mixture has missed, by comparing the rows with its draws.

The mean log ratio of a model to its marginals falls short of the mutual information by the model's
own error. That error is of second order on smooth shapes, but not at a sharp edge, nor where the
search has missed a pattern. Each function here measures one of these two, and is near 0 otherwise.

References:
    Kraskov, Stögbauer and Grassberger, Estimating mutual information, 2004.
    Breiman, Better subset regression using the nonnegative garrote, 1995.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma, kl_div

from parzax.kde._mixture.mixture import (
    DensityMixture,
    compute_log_density,
    compute_marginal,
    find_levels,
)
from parzax.kde._mixture.sampling import draw_samples_on_host

MAX_ROW_COUNT = 10_000  # for the nearest neighbors
_MIN_DRAW_COUNT = 4096
_MIN_REPLICATE_COUNT = 3  # samples from the model, on which the neighbors' bias is measured
_MAX_TAIL_FRACTION = 0.1  # of the rows, among which an edge is looked for
# The model's contours follow an edge only roughly, so a cut along one regains part of the loss.
_LOSS_PER_GAIN = 2.8  # measured on the sharp-edged shapes of benchmarks/information.py
_NEIGHBOR_COUNTS = np.array([1, 2, 3, 4, 12])
# Two estimates: the mean over 1 to 4 neighbors resolves detail, and 12 neighbors have less noise.
_NEIGHBOR_WEIGHTS = np.array([[0.15, 0.25, 0.3, 0.3, 0], [0, 0, 0, 0, 1]])
_NEIGHBOR_NOISE = np.array([0.6, 0.4])  # their standard deviations about the model's, times √n
_DEPENDENCE_THRESHOLD = 4  # standard deviations from 0; 0.1% of independent pairs exceed it
_MISFIT_THRESHOLD = 2  # standard deviations from the model's estimate


class ScoredPoints(NamedTuple):
    """Points, with the model's `log p(x, y) - log p(x) - log p(y)` at each."""

    points: np.ndarray  # (d, n)
    log_ratios: np.ndarray  # (n,)
    is_level: np.ndarray  # (d, n)

    def select_rows(self, index: slice | np.ndarray) -> "ScoredPoints":
        return ScoredPoints(*(field[..., index] for field in self))


def score_points(mixture: DensityMixture, points: np.ndarray, is_x: np.ndarray) -> ScoredPoints:
    """Evaluate `(d, n)` points, of which the axes `is_x` form the first side."""
    log_ratios = compute_log_density(mixture, points)
    for side in (is_x, ~is_x):
        marginal = compute_marginal(mixture, np.flatnonzero(side))
        log_ratios -= compute_log_density(marginal, points[side])
    return ScoredPoints(points=points, log_ratios=log_ratios, is_level=find_levels(mixture, points))


def draw_scored_points(mixture: DensityMixture, is_x: np.ndarray, row_count: int) -> ScoredPoints:
    """Return enough draws from the model to compare with `row_count` rows."""
    draw_count = max(_MIN_DRAW_COUNT, _MIN_REPLICATE_COUNT * min(row_count, MAX_ROW_COUNT))
    draws = draw_samples_on_host(mixture, np.random.default_rng(0), draw_count)
    return score_points(mixture, draws, is_x)


def estimate_edge_loss(
    rows: ScoredPoints, draws: ScoredPoints, weights: np.ndarray, sample_size: float
) -> float:
    """Return the nats that the model loses by putting mass beyond an edge of the density.

    That mass has low log ratios, and few rows share them. The likelihood gains from scaling the
    model's mass below some threshold down to the rows' weight there.
    """
    order = np.argsort(rows.log_ratios)
    observed = np.cumsum(weights[order]) / weights.sum()
    thresholds = rows.log_ratios[order] - 1e-9
    expected = np.searchsorted(np.sort(draws.log_ratios), thresholds) / len(draws.log_ratios)
    is_deficit = (observed < expected) & (observed <= _MAX_TAIL_FRACTION)
    gain = kl_div(observed[is_deficit], expected[is_deficit]).max(initial=0)
    return _LOSS_PER_GAIN * max(gain - 1 / sample_size, 0)  # less the gain of a correct model


def estimate_missed_information(
    rows: ScoredPoints, draws: ScoredPoints, is_x: np.ndarray, model_estimate: float
) -> float:
    """Return the part of Kraskov's estimate above `model_estimate` that noise does not explain.

    The rows must be independent and equally weighted. Kraskov's bias is measured on the draws.
    """
    rng = np.random.default_rng(0)
    row_count = min(len(rows.log_ratios), MAX_ROW_COUNT)
    subsample = rows.select_rows(rng.permutation(len(rows.log_ratios))[:row_count])
    replicates = [
        draws.select_rows(slice(start, start + row_count))
        for start in range(0, len(draws.log_ratios) - row_count + 1, row_count)
    ]
    excess, *biases = (
        _compute_kraskov_estimates(sample, is_x, rng) - sample.log_ratios.mean()
        for sample in (subsample, *replicates)
    )
    estimates = _NEIGHBOR_WEIGHTS @ (rows.log_ratios.mean() + excess - np.mean(biases, axis=0))
    noise = _NEIGHBOR_NOISE / np.sqrt(row_count)
    differences = estimates - model_estimate
    threshold = _MISFIT_THRESHOLD * noise
    is_significant = (differences > threshold) & (estimates > _DEPENDENCE_THRESHOLD * noise)
    shrunk = differences - threshold**2 / np.maximum(differences, threshold)
    return float(shrunk.max(initial=0, where=is_significant))


def _compute_kraskov_estimates(
    sample: ScoredPoints, is_x: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return Kraskov's first estimator on the ranks, for each of `_NEIGHBOR_COUNTS`."""
    row_count = len(sample.log_ratios)
    # Levels keep their codes, which are further apart than any two fractions.
    fractions = sample.points.argsort(1).argsort(1) / row_count
    points = np.where(sample.is_level, sample.points, fractions).T
    points = points + rng.random(points.shape) / row_count  # ranks would tie in their distances
    radii = KDTree(points).query(points, _NEIGHBOR_COUNTS + 1, p=np.inf)[0] - 1e-13
    estimates = digamma(_NEIGHBOR_COUNTS) + digamma(row_count)
    for side in (is_x, ~is_x):
        estimates -= digamma(_count_neighbors(points[:, side], radii)).mean(0)
    return estimates


def _count_neighbors(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Count the `(n, a)` points within each of a point's `(n, r)` radii, itself included."""
    if points.shape[1] == 1:  # a binary search is ten times as fast as a tree
        starts, stops = np.searchsorted(np.sort(points[:, 0]), [points - radii, points + radii])
        return stops - starts
    centers = np.broadcast_to(points[:, None], (*radii.shape, points.shape[1]))
    return KDTree(points).query_ball_point(centers, radii, p=np.inf, return_length=True)
