"""The tied values of one column: point masses, and values rounded to a step.

Held-out likelihood compares the two explanations of a tie. A value is a point mass if its own
frequency predicts its rows far better than the frequency that the continuous part implies there.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

MAX_LEVEL_COUNT = 1000
_MIN_MASS = 0.005  # smoothing a lighter point mass changes the cdf by half of this at most
_NEIGHBOR_COUNT = 4  # rounded values on either side that predict a value's frequency
_MAX_PEAK_RATIO = 3  # of a smooth density's count to the median of its neighbors' counts
_MAX_DISCRETE_LEVELS = 10  # effective number of values, 1/Σp², of a column without a density
_MIN_ROWS_PER_LEVEL = 4
_LEVEL_COST = 1.5  # nats; 1 is a parameter's expected held-out loss, and the rest a safety margin
_MAX_LOG_SLOPE = 5  # nats across one rounding step
_SPREAD_WIDTH = 1e-3  # standard deviations: narrow, yet well resolved in float32


class TieStructure(NamedTuple):
    """What the ties in a column mean."""

    levels: np.ndarray  # the point masses, in ascending order
    step: float  # that the values were rounded to, or 0
    is_discrete: bool  # whether `levels` holds every value
    is_coarse: bool = False  # whether the other values are too few to resolve a density's shape


def analyze_ties(values: np.ndarray) -> TieStructure:
    """Find the point masses and the rounding step of `(n,)` finite values."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) in (1, len(values)):
        return TieStructure(levels=np.empty(0), step=0.0, is_discrete=False)
    step = _find_rounding_step(distinct, counts)
    expected = _predict_counts(distinct, counts, step)
    # Poisson log likelihood ratio, with each row predicted from the other rows at its value.
    gains = counts * np.log(np.maximum(counts - 1, expected) / expected) - (counts - expected)
    is_level = (counts > expected) & (gains > np.log(len(values)))
    is_level &= counts >= _MIN_MASS * len(values)
    if _is_discrete(distinct, counts, is_level, step):
        return TieStructure(levels=distinct, step=step, is_discrete=True)
    is_coarse = _is_coarse(counts, is_level)
    return TieStructure(
        levels=distinct[is_level], step=step, is_discrete=False, is_coarse=is_coarse
    )


def draw_rounding_errors(
    values: np.ndarray, ties: TieStructure, rng: np.random.Generator
) -> np.ndarray:
    """Return a random offset within each value's rounding interval, or 0 for an exact value."""
    if not ties.step:
        return np.zeros(len(values))
    is_rounded = ~np.isin(values, ties.levels)
    distinct, counts = np.unique(values[is_rounded], return_counts=True)
    fractions = rng.random(len(values))
    if len(distinct) > 2:
        # Uniform offsets would make a staircase, so they follow the slope of the log counts.
        slopes = np.interp(values, distinct, ties.step * np.gradient(np.log(counts), distinct))
        slopes = slopes.clip(-_MAX_LOG_SLOPE, _MAX_LOG_SLOPE)
        slopes = np.where(abs(slopes) < 1e-6, 1e-6, slopes)
        fractions = np.log1p(fractions * np.expm1(slopes)) / slopes
    return is_rounded * ties.step * (fractions - 0.5)


def spread_point_masses(
    values: np.ndarray, ties: TieStructure, rng: np.random.Generator
) -> np.ndarray:
    """Return random offsets that turn each point mass into a peak of a continuous density."""
    is_level = np.isin(values, ties.levels)
    if ties.is_discrete:
        width = ties.step or np.diff(ties.levels).min()
    else:
        spread = np.ptp(np.quantile(values[~is_level], [0.16, 0.84])) / 2
        width = min(_SPREAD_WIDTH * (spread or values.std()), ties.step or np.inf)
    return is_level * width * (rng.random(len(values)) - 0.5)


def _find_rounding_step(distinct: np.ndarray, counts: np.ndarray) -> float:
    if (counts > 1).mean() < 0.1:  # too fine to matter
        return 0.0
    step = np.quantile(np.diff(distinct), 0.25, method="lower")
    multiples = np.diff(distinct) / step
    # Duplicates of unrounded values tie as well, but their differences have no common divisor.
    is_multiple = abs(multiples - np.round(multiples)) < 0.02
    is_adjacent = abs(multiples - 1) < 0.02
    return float(step) if is_multiple.mean() > 0.5 and is_adjacent.mean() > 0.1 else 0.0


def _predict_counts(distinct: np.ndarray, counts: np.ndarray, step: float) -> np.ndarray:
    """Return the highest count at each value that rounding or duplicate rows would explain."""
    if not step:
        return np.full(len(counts), 2 * np.quantile(counts, 0.9, method="lower") - 1)
    expected = np.full(len(counts), np.median(counts))
    for i in np.flatnonzero(counts >= _MIN_MASS * counts.sum()).tolist():
        nearby = np.arange(max(i - _NEIGHBOR_COUNT, 0), min(i + _NEIGHBOR_COUNT + 1, len(counts)))
        distances = np.round(abs(distinct[nearby] - distinct[i]) / step)
        order = np.argsort(distances, kind="stable")[1 : 1 + _NEIGHBOR_COUNT]
        neighbors = nearby[order[distances[order] <= _NEIGHBOR_COUNT]]
        if len(neighbors):
            expected[i] = _MAX_PEAK_RATIO * np.median(counts[neighbors])
    return expected


def _is_coarse(counts: np.ndarray, is_level: np.ndarray) -> bool:
    remainder = counts[~is_level]
    is_repeated = remainder.mean() >= _MIN_ROWS_PER_LEVEL
    has_low_cardinality = remainder.sum() ** 2 <= _MAX_DISCRETE_LEVELS * (remainder**2).sum()
    return bool(is_repeated and has_low_cardinality and len(counts) <= MAX_LEVEL_COUNT)


def _is_discrete(
    distinct: np.ndarray, counts: np.ndarray, is_level: np.ndarray, step: float
) -> bool:
    """Return whether the values that are not yet point masses should be point masses too.

    They must be too few to resolve a density's shape, and a rounded normal must not explain them.
    """
    remainder = counts[~is_level]
    if len(remainder) <= 1:
        return True
    if not _is_coarse(counts, is_level):
        return False
    extra_parameter_count = len(remainder) - 3
    if not step or extra_parameter_count <= 0:
        return True
    frequencies = remainder / remainder.sum()
    positions = (distinct - distinct[0]) / step
    mean = frequencies @ positions[~is_level]
    variance = frequencies @ (positions[~is_level] - mean) ** 2 - 1 / 12  # Sheppard's correction
    distances = abs(positions - mean)
    std = np.sqrt(max(variance, 1 / 4))
    cell_masses = ndtr((0.5 - distances) / std) - ndtr((-0.5 - distances) / std) + 1e-300
    probabilities = cell_masses[~is_level] / (1 - cell_masses[is_level].sum())
    gain = remainder @ np.log(frequencies / probabilities)
    return bool(gain > _LEVEL_COST * extra_parameter_count)
