"""One group of samples, prepared for the search: in standard units, in folds and in bins."""

import dataclasses
from typing import NamedTuple

import numpy as np

from parzax._kernel_sum.domain import Domain
from parzax._kernel_sum.periods import shift_periods
from parzax._utils.subsampling import get_subsample_slice
from parzax.kde._mixture.em import FOLD_COUNT
from parzax.kde._mixture.images import MAX_FITTED_BOUNDARIES

_BLOCKS_PER_FOLD = 5  # contiguous blocks of a Markov chain
# The number of bins grows with the detail that the samples can resolve.
_REFERENCE_SIZE = 2000
_REFERENCE_BIN_COUNTS = {0: 512, 1: 512, 2: 2048, 3: 8192}  # by dimension
_MAX_BIN_COUNT = 2**15
_MAX_LEVEL_COMBINATIONS = 64  # each needs separate bins
_MAX_STATISTICS_SIZE = 2.5e7  # for samples that are not binned
_MAX_QUANTILE_SAMPLES = 10_000
_BOUNDARY_THRESHOLD = 0.6  # standard deviations; a boundary further from every sample is ignored
_MULTISCALE_THRESHOLD = 20  # the whole sample's spread over that of its densest tenth
_NORMAL_INTERDECILE_RANGE = 2.56


@dataclasses.dataclass(frozen=True, kw_only=True)
class StandardizedSamples:
    """`n` samples with `d` continuous and `c` categorical variables."""

    u: np.ndarray  # (d, n), in standard units
    codes: np.ndarray  # (c, n)
    level_counts: tuple[int, ...]  # (c,)
    weights: np.ndarray  # (n,), which sum to the effective sample size
    folds: np.ndarray  # (n,)
    origin: np.ndarray  # (d, 1)
    unit: np.ndarray  # (d, 1)
    finest_scale: np.ndarray  # (d,): the spread of the densest part, in standard units
    min_stds: np.ndarray  # (d, 1): of a component, in standard units
    boundaries: np.ndarray  # (d, 2), in standard units; infinite unless samples are near
    is_periodic: np.ndarray  # (d,)
    is_constant: np.ndarray  # (d,)


class _Scale(NamedTuple):
    center: float
    spread: float
    finest_spread: float


def assign_folds(row_count: int, stride: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold. A chain, whose `stride` is above 1, is split into blocks."""
    if stride == 1:
        return rng.permutation(row_count) % FOLD_COUNT
    block_count = min(_BLOCKS_PER_FOLD * FOLD_COUNT, row_count)
    return np.arange(row_count) * block_count // row_count % FOLD_COUNT


def standardize_samples(
    x: np.ndarray,
    *,
    codes: np.ndarray,
    level_counts: tuple[int, ...],
    weights: np.ndarray,
    folds: np.ndarray,
    stride: int,
    domain: Domain,
    default_spreads: np.ndarray,
    rng: np.random.Generator,
) -> StandardizedSamples:
    """Measure `(d, n)` samples in robust standard units, and subsample them if they are too many.

    `stride` is the number of rows that are worth one independent sample. `default_spreads`, `(d,)`,
    are the standard deviations for axes on which all samples agree.
    """
    x, domain = unwrap_periodic_axes(x, domain)
    sample_size = compute_effective_size(weights) / stride
    max_row_count = _compute_max_row_count(len(x), level_counts, domain)
    if len(weights) > max_row_count:
        # Priority sampling keeps the heavy samples, and gives the light ones equal weights.
        priorities = weights / rng.random(len(weights))
        threshold = np.sort(priorities)[-int(max_row_count) - 1]
        is_kept = priorities > threshold
        x = x[:, is_kept]
        codes = codes[:, is_kept]
        folds = folds[is_kept]
        weights = np.maximum(weights[is_kept], threshold)
        sample_size = min(sample_size, compute_effective_size(weights))

    scales = [_measure_scale(x[i], weights, default_spreads[i]) for i in range(len(x))]
    center, spread, finest_spread = np.reshape(scales, (-1, 3)).T[..., None]
    minimum = x.min(1, keepdims=True)
    maximum = x.max(1, keepdims=True)
    is_constant = minimum == maximum
    is_near = (
        np.hstack([minimum - domain.low, domain.high - maximum]) < _BOUNDARY_THRESHOLD * spread
    )
    is_near = is_near & ~is_constant | domain.periodic
    # Measured from a boundary, small distances keep their precision.
    origin = np.where(is_near[:, :1], domain.low, np.where(is_near[:, 1:], domain.high, center))
    unit = np.where(is_near.all(1, keepdims=True), domain.span, spread)
    min_stds = np.where(is_constant, spread, finest_spread / max(sample_size, 10) ** 1.5)
    return StandardizedSamples(
        u=(x - origin) / unit,
        codes=codes,
        level_counts=level_counts,
        weights=weights * sample_size / weights.sum(),
        folds=folds,
        origin=origin,
        unit=unit,
        finest_scale=(finest_spread / unit)[:, 0],
        min_stds=min_stds / unit,
        boundaries=np.where(
            is_near, np.hstack(domain.transform_bounds(origin, unit)[:2]), [-np.inf, np.inf]
        ),
        is_periodic=domain.periodic[:, 0],
        is_constant=is_constant[:, 0],
    )


def assign_bins(samples: StandardizedSamples) -> np.ndarray:
    """Return each sample's bin, which it shares with close samples of its fold and its levels."""
    dim, row_count = samples.u.shape
    if not _can_use_bins(dim, samples.level_counts):
        return np.arange(row_count)
    growth = (row_count / _REFERENCE_SIZE) ** (0.5 if dim < 2 else 0.9)
    bin_count = min(_REFERENCE_BIN_COUNTS[dim] * max(growth, 1), _MAX_BIN_COUNT)
    if row_count <= bin_count:
        return np.arange(row_count)
    bins = samples.folds
    for codes, level_count in zip(samples.codes, samples.level_counts, strict=True):
        bins = np.unique(bins * level_count + codes, return_inverse=True)[1]
    bins_per_axis = round((bin_count / FOLD_COUNT) ** (1 / max(dim, 1)))
    for values in samples.u:
        sizes = np.bincount(bins)
        order = np.argsort(values)
        order = order[np.argsort(bins[order], kind="stable")]
        ranks = np.empty(row_count)
        ranks[order] = np.arange(row_count) - (np.cumsum(sizes) - sizes)[bins[order]]
        bins = bins * bins_per_axis + assign_quantile_bins(
            (ranks + 0.5) / sizes[bins], bins_per_axis
        )
    return (np.cumsum(np.bincount(bins) > 0) - 1)[bins]


def assign_quantile_bins(fractions: np.ndarray, bin_count: int) -> np.ndarray:
    """Bin values by their cdf `fractions`. The bins hold fewer samples towards the tails."""
    return (bin_count * np.arccos(np.clip(1 - 2 * fractions, -1, 1)) / np.pi).astype(int)


def unwrap_periodic_axes(x: np.ndarray, domain: Domain) -> tuple[np.ndarray, Domain]:
    """Start each period in the widest empty interval, so that it splits no cluster."""
    if not domain.periodic.any():
        return x, domain
    domain = shift_periods(domain, x)
    return domain.wrap(x), domain


def _measure_scale(values: np.ndarray, weights: np.ndarray, default_spread: float) -> _Scale:
    """Return the median and a robust standard deviation, or the mode of a much denser part."""
    subsample = get_subsample_slice(len(values), _MAX_QUANTILE_SAMPLES)
    fractions = np.linspace(0, 1, 21).clip(max=0.9994) + 0.0003  # off the steps of the cdf
    quantiles = np.quantile(
        values[subsample], fractions, weights=weights[subsample], method="inverted_cdf"
    )
    interdecile_range = quantiles[18] - quantiles[2]
    spread = (interdecile_range or np.ptp(values)) / _NORMAL_INTERDECILE_RANGE or default_spread
    # An interval of a tenth of the samples, or of ten samples, is 0.25 standard deviations wide
    # at the mode of a normal density.
    step_count = int(np.clip(np.ceil(200 / compute_effective_size(weights)), 2, 20))
    widths = quantiles[step_count:] - quantiles[:-step_count]
    finest_spread = widths.min() / (0.125 * step_count)
    if 0 < _MULTISCALE_THRESHOLD * finest_spread < spread:
        mode = quantiles[widths.argmin() + step_count // 2]
        return _Scale(center=mode, spread=spread, finest_spread=finest_spread)
    return _Scale(center=quantiles[10], spread=spread, finest_spread=spread)


def compute_effective_size(weights: np.ndarray) -> float:
    """Return Kish's `(Σw)² / Σw²`."""
    relative = weights / weights.max()
    return relative.sum() ** 2 / (relative**2).sum()


def _can_use_bins(dim: int, level_counts: tuple[int, ...]) -> bool:
    combination_count = np.prod(level_counts, dtype=float)
    return dim in _REFERENCE_BIN_COUNTS and bool(combination_count <= _MAX_LEVEL_COMBINATIONS)


def _compute_max_row_count(dim: int, level_counts: tuple[int, ...], domain: Domain) -> float:
    """Return how many samples are fitted where bins would be too wide or too many."""
    if _can_use_bins(dim, level_counts):
        return np.inf
    boundary_count = np.isfinite(domain[:2]).sum()
    image_count = 1 + boundary_count * (boundary_count <= MAX_FITTED_BOUNDARIES)
    statistic_count = 1 + dim + dim**2 + sum(level_counts)
    return min(_MAX_BIN_COUNT, _MAX_STATISTICS_SIZE // (statistic_count * image_count))
