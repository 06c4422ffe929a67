"""Entropy and mutual information, from the automatic density."""

import dataclasses
from typing import Any

import numpy as np
from scipy.special import entr

from parzax._utils.checks import convert_to_columns
from parzax._utils.types import ArrayLike, Real
from parzax.kde._arguments import Axes, require_concrete, resolve_axes
from parzax.kde._copula import RankModel, estimate_information, make_unbounded_domain
from parzax.kde._fit import MAX_AXES, Bounds, Period, read_observations
from parzax.kde._frames import read_samples
from parzax.kde._mixture.fit import fit_mixture
from parzax.kde._mixture.imputation import impute_from_mixture
from parzax.kde._mixture.point_masses import analyze_ties
from parzax.kde._mixture.samples import compute_effective_size
from parzax.kde._mixture.training_set import (
    merge_adjacent_duplicates,
    merge_chain_repeats,
    prepare_training_set,
)
from parzax.kde._mixture.validation import compute_fold_log_densities, summarize_log_likelihood
from parzax.kde._redundancy import (
    compute_dense_ranks,
    find_distinct_columns,
    find_nonredundant_axes,
    find_underived_columns,
)

_PURE_ALTERNATIVE = "the mean of `kde.leave_one_out`, which is minus an entropy"
_MIN_LEVEL_FRACTION = 0.02  # of the rows, for a tied value to be tried as a category
_MIN_LEVEL_SIZE = 10


def entropy(
    data: Any,
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    bounds: Bounds | None = None,
    period: Period | None = None,
    discrete: Axes | None = None,
) -> float:
    """Return `-E log p(x)` in nats, for the distribution of `data`. It runs on the host.

    `p` is a probability at a point mass or a category, and a density elsewhere. The estimate's
    optimism on its training rows is measured on held-out rows, and removed. A column adds nothing
    if it is constant, a monotone map of an earlier column, or a linear function of earlier ones.

    Args:
        data: Samples, `(N,)` or `(N, d)`, in any form that `fit` takes.
        weights: Relative weights of the samples, `(N,)`.
        bounds: As in `fit`.
        period: As in `fit`.
        discrete: The axes that hold categories or counts. Those with effectively ten values or
            fewer need not be named; others are taken to be rounded.

    >>> round(entropy(np.random.default_rng(0).normal(size=2000)), 1)  # log √(2πe)
    1.4
    """
    require_concrete("kde.entropy", _PURE_ALTERNATIVE, data, weights, bounds, period)
    observations = read_observations(
        data, weights=weights, bounds=bounds, period=period, discrete=discrete
    )
    informative_axes = find_nonredundant_axes(observations.x)
    if not informative_axes:
        return 0.0
    observations = observations.select_axes(informative_axes)
    # With few values, Shannon's entropy applies even where `fit` would see a rounded density.
    is_coarse = [analyze_ties(row[~np.isnan(row)]).is_coarse for row in observations.x]
    training = prepare_training_set(
        observations.x,
        observations.weights,
        observations.domain,
        observations.is_categorical | is_coarse,
    )
    axes = tuple(axis._replace(step=1.0) for axis in training.axes)
    training = dataclasses.replace(training, axes=axes)
    if np.isnan(training.x).any():
        rng = np.random.default_rng(1)
        filled = impute_from_mixture(fit_mixture(training).mixture, training.x, rng)
        training = dataclasses.replace(training, x=filled)
    if not any(axis.has_density for axis in axes):
        frequencies = _compute_row_frequencies(training.x, training.weights)
        sample_size = compute_effective_size(training.weights)
        if _MIN_LEVEL_SIZE * len(frequencies) <= sample_size:
            miller_madow = (len(frequencies) - 1) / (2 * sample_size)
            return float(entr(frequencies).sum() + miller_madow)
    result = fit_mixture(training)
    log_densities = compute_fold_log_densities(result, training.x, np.arange(len(axes)))
    log_likelihood = summarize_log_likelihood(log_densities, result.folds, training.weights)
    return log_likelihood.optimism - log_likelihood.in_sample


def mutual_information(
    x: Any,
    y: Any,
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    discrete: Axes | None = None,
) -> float:
    """Return `E log(p(x, y) / (p(x) p(y)))` in nats. It runs on the host.

    The joint density is fitted to the columns' ranks, so the result does not change under a
    monotone map of a column. It is 0 if `x` and `y` are independent, and at most the entropy of a
    side that has only categories. Rows with a missing value are left out.

    Args:
        x: Samples, `(N,)` or `(N, a)`, in any form that `fit` takes.
        y: Samples of the same rows, `(N,)` or `(N, b)`.
        weights: Relative weights of the rows, `(N,)`.
        discrete: The axes that hold categories, by name or counted through `x` and then `y`.

    >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> round(mutual_information(x, x + noise / 2), 1)  # log √5
    0.8
    """
    require_concrete("kde.mutual_information", _PURE_ALTERNATIVE, x, y, weights)
    values, weights, is_categorical, is_x = _read_sides(x, y, weights, discrete)
    ranks = compute_dense_ranks(values)
    is_kept = find_distinct_columns(ranks, is_x)
    if is_x[is_kept].all() or not is_x[is_kept].any():
        return 0.0  # one side is constant
    ranks = ranks[is_kept]
    is_x = is_x[is_kept]
    is_categorical = is_categorical[is_kept]
    ranks, weights, stride = merge_chain_repeats(ranks, weights, make_unbounded_domain(len(ranks)))
    estimate = _estimate_by_best_model(ranks, weights, stride, is_categorical, is_x)
    side_frequencies = [_compute_row_frequencies(ranks[side], weights) for side in (is_x, ~is_x)]
    upper_bound = min(entr(frequencies).sum() for frequencies in side_frequencies)
    return float(np.clip(estimate, 0, upper_bound))


def _read_sides(
    x: Any, y: Any, weights: ArrayLike | None, discrete: Axes | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the complete rows `(d, n)`, their weights, and masks of the categories and of `x`."""
    sides = []
    names = []
    is_text = []
    for name, data in (("x", x), ("y", y)):
        values, columns = read_samples(data, name)
        side = convert_to_columns(name, values)
        if side.dtype.kind in "iu":  # ranks keep the order of integers too long for float64
            side = np.unique(side, return_inverse=True)[1]
        sides.append(side)
        names += [column.name for column in columns] or [""] * len(side)
        is_text += [bool(column.categories) for column in columns] or [False] * len(side)
    if sides[0].shape[1] != sides[1].shape[1]:
        raise ValueError(f"`x` has {sides[0].shape[1]} rows, and `y` has {sides[1].shape[1]}")
    if len(names) > MAX_AXES:
        raise ValueError(f"`x` and `y` have {len(names)} columns; the limit is {MAX_AXES}")
    is_categorical = np.array(is_text)
    if discrete is not None and np.size(discrete):
        is_categorical[resolve_axes("discrete", discrete, len(names), names)] = True
    observations = read_observations(
        np.ma.masked_invalid(np.vstack(sides).T),
        weights=weights,
        discrete=np.flatnonzero(is_categorical).tolist(),
    )
    is_complete = ~np.isnan(observations.x).any(0)
    if not is_complete.any():
        raise ValueError("every row of `x` and `y` has a missing value")
    is_x = np.arange(len(names)) < len(sides[0])
    return observations.x[:, is_complete], observations.weights[is_complete], is_categorical, is_x


def _estimate_by_best_model(
    ranks: np.ndarray,
    weights: np.ndarray,
    stride: int,
    is_categorical: np.ndarray,
    is_x: np.ndarray,
) -> float:
    """Try all columns and the underived ones, with frequent ties as intervals and as levels."""
    counts = np.array([np.bincount(row)[row] for row in ranks])
    is_frequent = counts >= max(_MIN_LEVEL_FRACTION * len(weights), _MIN_LEVEL_SIZE)
    if stride == 1:
        # Equal rows are duplicates, rather than ties, if no other row has one of their values.
        _, row_ids, row_counts = np.unique(ranks, axis=1, return_inverse=True, return_counts=True)
        is_exclusive = (counts == row_counts[row_ids]) & ~is_frequent & ~is_categorical[:, None]
        is_first, weights = merge_adjacent_duplicates(ranks, weights, is_exclusive.any(0))
        ranks = ranks[:, is_first]
        is_frequent = is_frequent[:, is_first]

    declared = np.broadcast_to(is_categorical[:, None], ranks.shape)
    level_masks = [declared]
    if (is_frequent & ~declared).any():
        level_masks.append(declared | is_frequent)
    column_masks = np.unique([np.ones_like(is_x), find_underived_columns(ranks, is_x)], axis=0)
    models = [
        RankModel(ranks=ranks[axes], is_level=is_level[axes], is_x=is_x[axes])
        for axes in column_masks
        for is_level in level_masks
    ]
    return estimate_information(models, weights=weights, stride=stride)


def _compute_row_frequencies(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the relative frequency of each distinct column of `(d, n)` values."""
    row_ids = np.unique(x, axis=1, return_inverse=True)[1]
    return np.bincount(row_ids, weights) / weights.sum()
