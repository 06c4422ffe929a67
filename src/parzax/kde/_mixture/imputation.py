"""Random values for the cells that are missing, drawn given the rest of their rows."""

import numpy as np
from scipy.special import ndtr, ndtri

from parzax.kde._mixture.conditionals import condition_components
from parzax.kde._mixture.mixture import (
    DensityMixture,
    find_levels,
    group_by_pattern,
    select_axes,
)
from parzax.kde._mixture.sampling import complete_draws

_GIBBS_SWEEPS = 20
_BLOCK_SIZE = 2**22  # values in the conditional means of one block of rows


def compute_rank_fractions(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted cdf at the middle of each value's step, strictly between 0 and 1."""
    indices = np.unique(values, return_inverse=True)[1]
    masses = np.bincount(indices, weights) / weights.sum()
    return (np.cumsum(masses) - masses / 2)[indices].clip(1e-12, 1 - 1e-12)


def impute_from_copula(
    x: np.ndarray, is_continuous: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fill the NaN cells of `(d, n)` samples from a Gaussian copula, fitted by Gibbs sampling.

    The axes where `is_continuous` is false receive only values that were observed.
    """
    is_missing = np.isnan(x)
    incomplete_axes = np.flatnonzero(is_missing.any(1)).tolist()
    if not incomplete_axes:
        return x
    dim, row_count = x.shape
    z = rng.standard_normal(x.shape)
    for i in range(dim):
        observed = x[i, ~is_missing[i]]
        z[i, ~is_missing[i]] = ndtri(compute_rank_fractions(observed, np.ones(len(observed))))
    for _ in range(_GIBBS_SWEEPS):
        precision = np.linalg.inv((z @ z.T + np.eye(dim)) / (row_count + 1))
        for i in incomplete_axes:
            cells = z[:, is_missing[i]]
            noise = rng.standard_normal(cells.shape[1]) / np.sqrt(precision[i, i])
            z[i, is_missing[i]] += noise - precision[i] @ cells / precision[i, i]
    filled = x.copy()
    for i in incomplete_axes:
        fractions = ndtr(z[i, is_missing[i]])
        if is_continuous[i]:
            filled[i, is_missing[i]] = np.nanquantile(x[i], fractions)
        else:
            filled[i, is_missing[i]] = np.nanquantile(x[i], fractions, method="inverted_cdf")
    return filled


def impute_from_mixture(
    mixture: DensityMixture, x: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fill the NaN cells of `(d, n)` samples from the conditional distributions of `mixture`."""
    filled = x.copy()
    is_missing = np.isnan(x)
    is_hidden = find_levels(mixture, x) & mixture.is_coupled[:, None]
    block_size = max(1, _BLOCK_SIZE // mixture.means.size)
    for pattern, rows in group_by_pattern(np.vstack([is_missing, is_hidden])):
        missing_axes = np.flatnonzero(pattern[: len(x)])
        for start in range(0, len(rows) if len(missing_axes) else 0, block_size):
            block = rows[start : start + block_size]
            draws = _draw_conditionally(mixture, x[:, block], missing_axes, rng)
            filled[np.ix_(missing_axes, block)] = draws
    return filled


def _draw_conditionally(
    mixture: DensityMixture, x: np.ndarray, missing_axes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    observed_axes = np.setdiff1d(np.arange(len(x)), missing_axes)
    conditionals = condition_components(mixture, observed_axes, x[observed_axes])
    remainder = select_axes(mixture, missing_axes, np.arange(len(mixture.log_weights)), None)
    sources = remainder.source_indices
    log_weights = conditionals.log_weights[sources]
    components = sources[(log_weights + rng.gumbel(size=log_weights.shape)).argmax(0)]
    noise = rng.standard_normal((x.shape[1], len(missing_axes), 1))
    offsets = (conditionals.cholesky_factors[components] @ noise)[..., 0]
    t = (conditionals.means[components, :, np.arange(x.shape[1])] + offsets).T
    return complete_draws(remainder, components, t, rng.random(t.shape))
