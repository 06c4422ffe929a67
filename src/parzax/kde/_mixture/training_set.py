"""The rows that a fit learns from: with repeats merged, ties explained and rounding undone."""

import dataclasses

import numpy as np

from parzax._kernel_sum.domain import Domain
from parzax._utils.chains import independent_weights
from parzax.kde._mixture import point_masses
from parzax.kde._mixture.mixture import Axis
from parzax.kde._mixture.samples import unwrap_periodic_axes

_MIN_REPEATED_FRACTION = 0.03


@dataclasses.dataclass(frozen=True, kw_only=True)
class MixtureTrainingSet:
    """`n` rows on `d` axes."""

    x: np.ndarray  # (d, n), with NaN for a missing value
    weights: np.ndarray  # (n,), positive
    stride: int  # the rows of a Markov chain that are worth one sample; 1 for independent rows
    domain: Domain
    axes: tuple[Axis, ...]
    levels: tuple[np.ndarray, ...]  # each axis's point masses, in ascending order


def prepare_training_set(
    x: np.ndarray,
    weights: np.ndarray,
    domain: Domain,
    is_categorical: np.ndarray,
    *,
    allow_point_masses: bool = True,
) -> MixtureTrainingSet:
    """Find what the order and the ties of `(d, n)` samples mean.

    Args:
        x: Samples in the first period, with NaN for a missing value.
        weights: Positive weights, `(n,)`.
        domain: The bounds and periods.
        is_categorical: The axes whose values are all levels, `(d,)`.
        allow_point_masses: If false, each point mass is spread into a continuous peak.
    """
    rng = np.random.default_rng(0)
    x, weights, stride = merge_chain_repeats(x, weights, domain)
    offsets = np.zeros_like(x)
    is_exact = np.zeros(x.shape, bool)
    axes = []
    levels = []
    for i, row in enumerate(x):
        is_observed = ~np.isnan(row)
        values = row[is_observed]
        axis = Axis(is_periodic=bool(domain.periodic[i, 0]))
        if np.ptp(values) > 0:
            axis = axis._replace(minimum=float(values.min()), maximum=float(values.max()))
        if is_categorical[i]:
            axes.append(axis._replace(kind="categorical"))
            levels.append(np.unique(values))
            continue
        ties = point_masses.analyze_ties(values)
        offsets[i, is_observed] = point_masses.draw_rounding_errors(values, ties, rng)
        if not ties.step and np.ptp(values) > 0:
            is_exact[i, is_observed] = ~np.isin(values, ties.levels)
        if len(ties.levels) and not allow_point_masses:
            offsets[i, is_observed] += point_masses.spread_point_masses(values, ties, rng)
        elif ties.is_discrete:
            axis = axis._replace(kind="discrete", step=ties.step or 1.0)
        elif len(ties.levels):
            axis = axis._replace(kind="mixed")
        axes.append(axis)
        levels.append(ties.levels if allow_point_masses else np.empty(0))

    if stride == 1:
        # Rows that agree in an exact value are duplicates, which must not predict each other.
        is_first, weights = merge_adjacent_duplicates(x, weights, np.asarray(is_exact.any(0)))
        x = x[:, is_first]
        offsets = offsets[:, is_first]
    if offsets.any():
        x = np.where(offsets != 0, domain.fold(x + offsets), x)
    return MixtureTrainingSet(
        x=x, weights=weights, stride=stride, domain=domain, axes=tuple(axes), levels=tuple(levels)
    )


def merge_chain_repeats(
    x: np.ndarray, weights: np.ndarray, domain: Domain
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the rows, weights and stride of a chain; or else sorted rows and a stride of 1."""
    filled = np.where(np.isnan(x), np.nanmin(x, axis=1, keepdims=True), x)
    merged, stride = independent_weights(unwrap_periodic_axes(filled, domain)[0], weights)
    # A chain repeats many of its states. A few long runs are point masses in a sorted table.
    if (merged > weights)[merged > 0].mean() >= _MIN_REPEATED_FRACTION:
        weights = merged
    order = np.flatnonzero(weights > 0)
    if stride == 1:  # the order has no meaning, so it must not affect the result
        keys = np.vstack([x, weights])[:, order]
        by_first_key = np.argsort(keys[0])
        is_unique = (np.diff(keys[0, by_first_key]) > 0).all()
        order = order[by_first_key if is_unique else np.lexsort(keys[::-1])]
    return x[:, order], weights[order], int(stride)


def merge_adjacent_duplicates(
    x: np.ndarray, weights: np.ndarray, can_merge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the first row of each run of equal rows, and each run's total weight."""
    previous = x[:, :-1]
    current = x[:, 1:]
    is_equal = (current == previous) | (np.isnan(current) & np.isnan(previous))
    is_first = np.append(True, ~is_equal.all(0)) | ~can_merge
    return is_first, np.bincount(np.cumsum(is_first) - 1, weights)
