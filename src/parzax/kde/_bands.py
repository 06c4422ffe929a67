"""Confidence bands for a density."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import ndtr, ndtri

from parzax._utils.chains import independent_weights
from parzax._utils.checks import Checks, convert_to_columns
from parzax._utils.types import ArrayLike, Interval, Real
from parzax.kde._arguments import require_concrete
from parzax.kde._density import logpdf
from parzax.kde._fit import fit
from parzax.kde._mixture.samples import compute_effective_size

_KERNEL_WIDTH = 0.3  # in the unit cube, times n^(-1/(d+2)): too narrow to hide much bias
_MIN_DRAW_COUNT = 2**15  # so that the draws' noise is small beside the samples'
_DRAWS_PER_SAMPLE = 8
_SPLIT_COUNT = 2  # random splits of the samples into halves, each of which is fitted
_CHAIN_BLOCK_COUNT = 20  # contiguous blocks, which a split keeps whole
_MIN_SAMPLE_SIZE = 10


class Band(NamedTuple):
    """An estimate of the density at some points, between its confidence limits."""

    low: np.ndarray
    estimate: np.ndarray
    high: np.ndarray


def confidence_band(
    x: Real[ArrayLike, "..."],
    data: Real[ArrayLike, " n *d"],
    *,
    level: float = 0.95,
    weights: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Band:
    """Return pointwise limits on the true density at `x`. It runs on the host.

    The estimate is that of `fit` with `point_masses=False`. Under a narrow kernel at each point,
    the samples are counted against the number that the estimate expects, and Poisson limits on
    that ratio allow for its bias. Fits to halves of the samples add its variance.

    Args:
        x: Queries: `(..., d)`, or any shape if `data` is `(N,)`.
        data: Samples, `(N,)` or `(N, d)`.
        level: The probability that the limits hold the true density at one point.
        weights: As in `fit`.
        bounds: As in `fit`.
        period: As in `fit`.

    References:
        Hjort and Glad, Nonparametric density estimation with a parametric start, 1995.

    >>> band = confidence_band(0.0, np.random.default_rng(0).normal(size=2000))
    >>> bool(0.25 < band.low < 0.3989 < band.high < 0.5)
    True
    """
    arguments = (x, data, level, weights, bounds, period)
    require_concrete("kde.confidence_band", "`kde.pdf` of resampled weights", *arguments)
    if not 0 < level < 1:
        raise ValueError(f"`level` must lie between 0 and 1, not {level!r}")
    checks = Checks()
    samples = convert_to_columns("data", checks.finite("data", data))
    row_count = samples.shape[1]
    weights = checks.weights(np.ones(row_count) if weights is None else weights, row_count)
    merged_weights, stride = independent_weights(samples, weights)
    sample_size = float(compute_effective_size(merged_weights) / (2 * stride - 1))
    if sample_size < _MIN_SAMPLE_SIZE:
        raise ValueError(
            f"`data` is worth {sample_size:.1f} samples; a band needs {_MIN_SAMPLE_SIZE}"
        )
    fit_density = partial(fit, np.asarray(data), bounds=bounds, period=period, point_masses=False)
    density = fit_density(weights=weights)
    estimate = np.asarray(density.pdf(x), float)

    # Everything below is in square roots, where a count's variance does not depend on its size.
    root = np.sqrt(estimate)
    draw_count = max(_MIN_DRAW_COUNT, round(_DRAWS_PER_SAMPLE * sample_size))
    draws = density.sample(jax.random.key(0), draw_count).reshape(draw_count, -1)
    draws, queries, points = _map_to_unit_cube(draws, period, x, data)
    ratio, ratio_error = _estimate_local_ratio(draws, queries, points, weights, sample_size)
    half_estimates = [
        np.asarray(fit_density(weights=half).pdf(x), float)
        for half in _split_into_halves(samples, merged_weights, int(stride))
    ]
    variance = ((np.sqrt(half_estimates) - root) ** 2).mean(0)
    variance += (root * ratio_error.reshape(root.shape)) ** 2
    center = root * ratio.reshape(root.shape)
    margin = ndtri((1 + level) / 2) * np.sqrt(variance)
    return Band(
        low=np.minimum(np.maximum(center - margin, 0) ** 2, estimate),
        estimate=estimate,
        high=np.maximum((center + margin) ** 2, estimate),
    )


def _estimate_local_ratio(
    draws: np.ndarray,
    queries: np.ndarray,
    samples: np.ndarray,
    weights: np.ndarray,
    sample_size: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the square root of observed over expected counts, and its standard error."""
    dim = draws.shape[1]
    width = _KERNEL_WIDTH * sample_size ** (-1 / (dim + 2))
    log_observed = np.asarray(logpdf(queries, samples, width, weights=weights), float)
    log_expected = np.asarray(logpdf(queries, draws, width), float)
    # The square of a Gaussian kernel is a narrower one, which gives the variance of the sum.
    log_variance = np.asarray(logpdf(queries, draws, width / 2**0.5), float)
    log_inverse_size = np.log(1 / sample_size + 1 / len(draws))
    log_kernel_volume = dim * np.log(2 * np.pi**0.5 * width)
    log_variance += log_inverse_size - log_kernel_volume
    ratio = np.exp(np.minimum((log_observed - log_expected) / 2, 100))
    relative_error = np.exp(np.minimum(log_variance / 2 - log_expected, 100))
    return ratio, relative_error / 2


def _split_into_halves(
    samples: np.ndarray, weights: np.ndarray, stride: int
) -> Iterator[np.ndarray]:
    """Yield weights that are 0 on a random half of the samples, or of a chain's blocks."""
    rng = np.random.default_rng(0)
    indices = np.flatnonzero(weights)
    if stride > 1:
        block_ids = np.arange(len(indices)) * _CHAIN_BLOCK_COUNT // len(indices)
    else:
        block_ids = np.argsort(np.lexsort(samples[:, indices]))
    for _ in range(_SPLIT_COUNT):
        is_selected = np.zeros(len(weights), bool)
        is_selected[indices] = np.isin(block_ids, rng.permutation(block_ids.max() + 1)[::2])
        yield weights * is_selected
        yield weights * ~is_selected


def _map_to_unit_cube(
    draws: np.ndarray, period: ArrayLike | None, *point_sets: ArrayLike
) -> list[np.ndarray]:
    """Map `(m, d)` draws, and other points alike, so that the draws are about uniform."""
    draw_count, dim = draws.shape
    knots = np.sort(draws, 0).T
    knot_scores = ndtri((np.arange(draw_count) + 0.5) / draw_count)
    periods = np.asarray(np.inf if period is None else period, float)
    scores = []
    for points in (draws, *point_sets):
        rows = np.asarray(points, float).reshape(-1, dim)
        with np.errstate(invalid="ignore"):
            rows = np.where(periods < np.inf, rows % periods, rows)
        scores.append(np.array([np.interp(rows[:, i], knots[i], knot_scores) for i in range(dim)]))
    factor = np.linalg.cholesky(np.atleast_2d(np.cov(scores[0])) + 1e-9 * np.eye(dim))
    return [ndtr(np.linalg.solve(factor, score)).T for score in scores]
