"""Mutual information from ranks, by fitting the automatic density to their normal scores."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from parzax._kernel_sum.domain import Domain
from parzax.kde._misfit import (
    draw_scored_points,
    estimate_edge_loss,
    estimate_missed_information,
    score_points,
)
from parzax.kde._mixture.fit import FitResult, fit_mixture
from parzax.kde._mixture.mixture import Axis, DensityMixture, compute_log_density
from parzax.kde._mixture.samples import compute_effective_size
from parzax.kde._mixture.sampling import draw_samples_on_host
from parzax.kde._mixture.training_set import MixtureTrainingSet
from parzax.kde._mixture.validation import (
    LogLikelihood,
    compute_fold_log_densities,
    summarize_log_likelihood,
)
from parzax.kde._residuals import estimate_from_residuals

_FIRST_LEVEL_CODE = 100.0  # beyond every normal score
_MIN_CONTINUOUS_ROWS = 20  # fewer values beside the levels are merged into one more level
_MAX_TIE_DRAWS = 16  # points in each row's cell of tied ranks
_MAX_TIE_POINTS = 20_000  # over all rows
_RANK_NOISE_RATIO = 10
_BOOTSTRAP_COUNT = 2
_MIN_SAMPLE_SIZE = 100  # for the bootstrap, and for the comparison with draws
_MAX_NEIGHBOR_AXES = 4  # with more, nearest neighbors see no detail that the mixture misses


class RankModel(NamedTuple):
    """The columns whose joint density is fitted, and how their ties are modeled."""

    ranks: np.ndarray  # (d, n), dense
    is_level: np.ndarray  # (d, n): the values that are categories; other ties are intervals
    is_x: np.ndarray  # (d,): the axes of the first side


class _CopulaFit(NamedTuple):
    """A mixture on normal scores, and the mutual information that it shows, in nats."""

    mixture: DensityMixture
    scores: np.ndarray  # (d, n), each at random in its cell
    unbiased: float  # for the best mixture of this size
    approximation_error: float
    in_sample: float
    held_out: float


class _Cells(NamedTuple):
    """The quantiles that each rank stands for; all fields are `(d, n)`."""

    start: np.ndarray
    width: np.ndarray
    is_tied: np.ndarray
    codes: np.ndarray  # of the values that are levels, and NaN for the others


def make_unbounded_domain(dim: int) -> Domain:
    """Return a domain without bounds or periods."""
    infinity = np.full((dim, 1), np.inf)
    return Domain(-infinity, infinity, np.zeros((dim, 1), bool))


def estimate_information(models: Sequence[RankModel], *, weights: np.ndarray, stride: int) -> float:
    """Compare the fitted joint density with its own marginals, whose errors then cancel.

    Args:
        models: Alternative descriptions of the rows. The best held-out estimate selects one.
        weights: Positive weights, `(n,)`.
        stride: The rows that are worth one independent sample.
    """
    fits = [_fit_copula(model, weights, stride) for model in models]
    best_index = np.argmax([fit.held_out for fit in fits])
    return _correct_estimate(fits[best_index], models[best_index], weights, stride)


def _fit_copula(model: RankModel, weights: np.ndarray, stride: int) -> _CopulaFit:
    ranks, is_level, is_x = model
    rng = np.random.default_rng(0)
    fields = [_make_cells(*pair, weights) for pair in zip(ranks, is_level, strict=True)]
    cells = _Cells(*(np.array(field) for field in zip(*fields, strict=True)))
    has_ties = cells.is_tied.any()
    draw_count = np.clip(_MAX_TIE_POINTS // len(weights), 2, _MAX_TIE_DRAWS) if has_ties else 1
    scores = _draw_normal_scores(cells, draw_count, rng)
    training = _make_training_set(scores[:, 0], cells, weights, stride)
    result = fit_mixture(training)
    if has_ties:
        # Ties broken at random weaken the dependence. One step of stochastic EM restores it.
        log_weights = compute_log_density(result.mixture, scores.reshape(len(ranks), -1))
        log_weights = log_weights.reshape(draw_count, -1) - _compute_log_proposal(scores)
        choices = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(0)
        training = dataclasses.replace(training, x=scores[:, choices, np.arange(len(weights))])
        result = fit_mixture(training)

    joint, first, second = (
        _evaluate_cells(result, scores, weights, np.flatnonzero(axes))
        for axes in (np.ones_like(is_x), is_x, ~is_x)
    )
    information = LogLikelihood(*np.subtract(joint, np.add(first, second)).tolist())
    # With known margins, every component beyond the first was chosen to model dependence. At the
    # size that validates best, the approximation error of a pair then cancels the optimism.
    approximation_error = np.clip(information.held_out, 0, abs(information.optimism))
    return _CopulaFit(
        mixture=result.mixture,
        scores=scores[:, 0],
        unbiased=information.in_sample - information.optimism,
        approximation_error=approximation_error if len(ranks) == 2 else 0.0,
        in_sample=information.in_sample,
        held_out=information.held_out,
    )


def _correct_estimate(fit: _CopulaFit, model: RankModel, weights: np.ndarray, stride: int) -> float:
    """Return the model's estimate, raised by what the model misses and by what the ranks blur."""
    is_x = model.is_x
    estimate = fit.unbiased + fit.approximation_error if fit.held_out > 0 else 0.0
    sample_size = compute_effective_size(weights) / stride
    if sample_size < _MIN_SAMPLE_SIZE or not any(axis.has_density for axis in fit.mixture.axes):
        return estimate
    is_iid = stride == 1 and np.ptp(weights) == 0
    has_ties = (model.ranks.max(1) < len(weights) / 2).any() or model.is_level.any()
    rows = score_points(fit.mixture, fit.scores, is_x)
    draws = draw_scored_points(fit.mixture, is_x, len(weights))
    if fit.held_out > 0:
        # An overfitted model also has regions without rows, so only its validated part counts.
        validated_fraction = fit.held_out / max(fit.in_sample, fit.held_out)
        edge_loss = validated_fraction * estimate_edge_loss(rows, draws, weights, sample_size)
        estimate = max(estimate, fit.unbiased + edge_loss)
        if is_iid and len(is_x) == 2 and not has_ties:
            estimate = max(estimate, estimate_from_residuals(fit.mixture, rows))
    if not has_ties:
        estimate += _estimate_rank_bias(fit.mixture, is_x, round(sample_size), estimate)
    if is_iid and len(is_x) <= _MAX_NEIGHBOR_AXES:  # last, as it allows for the ranks itself
        estimate += estimate_missed_information(rows, draws, is_x, estimate)
    return estimate


def _make_cells(ranks: np.ndarray, is_level: np.ndarray, weights: np.ndarray) -> _Cells:
    if is_level.any() and (~is_level).sum() < _MIN_CONTINUOUS_ROWS:
        ranks = np.where(is_level, ranks, ranks.max() + 1)
        is_level = np.ones_like(is_level)
    masses = np.bincount(ranks, weights * ~is_level)
    masses /= masses.sum() or 1
    return _Cells(
        start=(np.cumsum(masses) - masses)[ranks],
        width=masses[ranks],
        is_tied=(np.bincount(ranks)[ranks] > 1) & ~is_level,
        codes=np.where(is_level, _FIRST_LEVEL_CODE + ranks, np.nan),
    )


def _draw_normal_scores(cells: _Cells, draw_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `(d, draw_count, n)` points: a Latin hypercube in each row's cell.

    The cells' centers would lie on a lattice, and a component could collapse onto its diagonal.
    """
    dim, row_count = cells.start.shape
    strata = np.broadcast_to(np.arange(draw_count)[:, None], (dim, draw_count, row_count))
    positions = (rng.permuted(strata, axis=1) + rng.random(strata.shape)) / draw_count
    fractions = cells.start[:, None] + cells.width[:, None] * positions
    codes = cells.codes[:, None]
    return np.where(np.isnan(codes), ndtri(fractions.clip(1e-12, 1 - 1e-12)), codes)


def _compute_log_proposal(scores: np.ndarray) -> np.ndarray:
    """Return the log density from which `scores` were drawn, up to a constant for each row."""
    return np.where(scores < _FIRST_LEVEL_CODE, -(scores**2) / 2, 0).sum(0)


def _make_training_set(
    x: np.ndarray, cells: _Cells, weights: np.ndarray, stride: int
) -> MixtureTrainingSet:
    axes = []
    for is_continuous in np.isnan(cells.codes):
        if is_continuous.all():
            axes.append(Axis(kind="continuous"))
        else:
            axes.append(Axis(kind="mixed" if is_continuous.any() else "categorical"))
    return MixtureTrainingSet(
        x=x,
        weights=weights,
        stride=stride,
        domain=make_unbounded_domain(len(x)),
        axes=tuple(axes),
        levels=tuple(np.unique(codes[~np.isnan(codes)]) for codes in cells.codes),
    )


def _evaluate_cells(
    result: FitResult, scores: np.ndarray, weights: np.ndarray, axes: np.ndarray
) -> LogLikelihood:
    """Integrate the marginal density on `axes` over each row's cell, by importance sampling."""
    dim, draw_count, row_count = scores.shape
    log_densities = compute_fold_log_densities(result, scores.reshape(dim, -1), axes)
    log_ratios = log_densities.reshape(-1, draw_count, row_count)
    log_ratios -= _compute_log_proposal(scores[axes])
    log_masses = np.logaddexp.reduce(log_ratios, axis=1) - np.log(draw_count)
    return summarize_log_likelihood(log_masses, result.folds, weights)


def _estimate_rank_bias(
    mixture: DensityMixture, is_x: np.ndarray, row_count: int, estimate: float
) -> float:
    """Return the nats that `estimate` has lost because ranks differ from the true quantiles."""
    if len(is_x) == 2:
        # A ridge is about `n exp(-I)` ranks wide. A count over that width has Poisson noise,
        # whose variance relative to the ridge's is the width's inverse. The factor was measured on
        # normal pairs, for 100 to 2,000 rows and correlations up to 0.9999.
        factor = np.log(row_count) / 2
        return factor * np.expm1(min(estimate, np.log(row_count))) / row_count
    # Each quantile has noise of variance about 1/n. That blurs a dependence whose conditional
    # variance, about exp(-2 I), is not much larger.
    is_blurred = 2 * estimate > np.log(row_count / _RANK_NOISE_RATIO)
    return _bootstrap_rank_bias(mixture, is_x, row_count) if is_blurred else 0.0


def _bootstrap_rank_bias(mixture: DensityMixture, is_x: np.ndarray, row_count: int) -> float:
    """Return by how much the estimate from ranks falls short on draws from a continuous model."""
    draws = draw_samples_on_host(mixture, np.random.default_rng(1), _BOOTSTRAP_COUNT * row_count)
    weights = np.ones(row_count)
    estimates = []
    for sample in np.hsplit(draws, _BOOTSTRAP_COUNT):
        ranks = sample.argsort(1).argsort(1)
        model = RankModel(ranks=ranks, is_level=np.zeros(ranks.shape, bool), is_x=is_x)
        fit = _fit_copula(model, weights, stride=1)
        estimates.append(fit.unbiased + fit.approximation_error)
    return float(score_points(mixture, draws, is_x).log_ratios.mean() - np.mean(estimates))
