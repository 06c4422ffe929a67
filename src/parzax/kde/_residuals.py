"""The mutual information of two continuous columns, from their residuals under a fitted mixture.

The residual `v = F(y | x)` is uniform for every `x` if the model is right. In any case
`p(y | x) = q(y | x) p(v | x)` for the model `q`, so the information is the model's mean log ratio
minus the entropy of `v` given `x`. The map straightens a curved or thin ridge. That entropy can
thus be estimated in windows that are long in `x`, and then resolves fine detail across the ridge.

References:
    Rosenblatt, Remarks on a multivariate transformation, 1952.
    Vasicek, A test for normality based on sample entropy, 1976.
"""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import digamma, ndtr, softmax

from parzax.kde._misfit import MAX_ROW_COUNT, ScoredPoints
from parzax.kde._mixture.evaluation import map_in_blocks
from parzax.kde._mixture.mixture import (
    DensityMixture,
    compute_log_terms,
    compute_marginal,
    transform_points,
)

_WINDOW_FACTOR = 6  # times √n rows; 3 and 11 were about as accurate on benchmarks/information.py
_WINDOW_OVERLAP = 4  # windows that hold each row
_SPACING_ORDER = 3


def estimate_from_residuals(mixture: DensityMixture, rows: ScoredPoints) -> float:
    """Return the estimate for the better predictor: detail that a window hides only lowers it.

    Args:
        mixture: A model of two axes without levels.
        rows: The normal scores of independent, equally weighted rows.
    """
    points = np.random.default_rng(0).permutation(rows.points, axis=1)[:, :MAX_ROW_COUNT]
    entropies = []
    for axes in (np.array([0, 1]), np.array([1, 0])):
        residuals = compute_residuals(compute_marginal(mixture, axes), points[axes])
        entropies.append(estimate_windowed_entropy(residuals[points[axes[0]].argsort()]))
    return float(rows.log_ratios.mean() - min(entropies))


def compute_residuals(mixture: DensityMixture, points: np.ndarray) -> np.ndarray:
    """Return the cdf of the second axis given the first, at `(2, n)` points without bounds."""
    compute_block = partial(_compute_block, mixture, compute_marginal(mixture, np.array([0])))
    return map_in_blocks(compute_block, points, mixture.values_per_point)


def estimate_windowed_entropy(residuals: np.ndarray) -> float:
    """Return the mean entropy of windows of consecutive `residuals`, which lie in [0, 1].

    On a circle, the spacing of order `k` among `m` uniform values is Beta(k, m - k), so the
    estimate has no bias where the model is right. The windows wrap around too.
    """
    size = round(_WINDOW_FACTOR * np.sqrt(len(residuals)))
    wrapped = np.pad(residuals, (0, size - 1), mode="wrap")
    windows = np.sort(sliding_window_view(wrapped, size)[:: size // _WINDOW_OVERLAP], axis=1)
    spacings = (np.roll(windows, -_SPACING_ORDER, axis=1) - windows) % 1
    return float(np.log(spacings + 1e-12).mean() + digamma(size) - digamma(_SPACING_ORDER))


def _compute_block(
    mixture: DensityMixture, predictor: DensityMixture, points: np.ndarray
) -> np.ndarray:
    log_terms, _ = compute_log_terms(predictor, transform_points(predictor, points[:1]))
    # The whiteners are triangular, so the last offset is standardized given the first.
    _, whitened = compute_log_terms(mixture, transform_points(mixture, points))
    return (softmax(log_terms, axis=0) * ndtr(whitened[:, 1])).sum(0)
