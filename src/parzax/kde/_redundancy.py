"""Columns that other columns determine, and which therefore add no information."""

import numpy as np
from scipy.spatial import KDTree

from parzax.kde._mixture.imputation import compute_rank_fractions

_MAX_DERIVED_RESIDUAL = 0.05  # fraction of a column's variance that the other columns leave
_MAX_REGRESSION_ROWS = 1000
_MIN_ROWS_PER_AXIS = 5  # with fewer, columns may have the same order by chance
_LINEAR_TOLERANCE = 1e-6  # relative; above the rounding error of float32


def compute_dense_ranks(x: np.ndarray) -> np.ndarray:
    """Number the distinct values on each axis of `(d, n)` samples from 0."""
    return np.array([np.unique(row, return_inverse=True)[1] for row in x])


def find_nonredundant_axes(x: np.ndarray) -> list[int]:
    """Return the axes of `(d, n)` values that are no exact monotone or linear map of others."""
    varying_axes = np.flatnonzero(np.nanmax(x, 1) > np.nanmin(x, 1))
    complete = x[varying_axes][:, ~np.isnan(x[varying_axes]).any(0)]
    if len(varying_axes) < 2 or complete.shape[1] < _MIN_ROWS_PER_AXIS * len(varying_axes):
        return varying_axes.tolist()
    is_distinct = find_distinct_columns(compute_dense_ranks(complete), np.ones(len(complete)))
    kept: list[int] = []
    for i in np.flatnonzero(is_distinct).tolist():
        columns = complete[[*kept, i]] - complete[[*kept, i]].mean(1, keepdims=True)
        columns /= np.linalg.norm(columns, axis=1, keepdims=True)
        if np.linalg.matrix_rank(columns, tol=_LINEAR_TOLERANCE) > len(kept):
            kept.append(i)
    is_untested = np.ptp(complete, axis=1) == 0  # they vary only in incomplete rows
    return varying_axes[np.union1d(kept, np.flatnonzero(is_untested)).astype(int)].tolist()


def find_distinct_columns(ranks: np.ndarray, is_x: np.ndarray) -> np.ndarray:
    """Mask the columns that are neither constant nor a monotone map of an earlier one on a side."""
    is_kept = ranks.any(1)
    for i, column in enumerate(ranks):
        earlier = ranks[:i][is_kept[:i] & (is_x[:i] == is_x[i])]
        if (earlier == column).all(1).any() or (earlier == column.max() - column).all(1).any():
            is_kept[i] = False
    return is_kept


def find_underived_columns(ranks: np.ndarray, is_x: np.ndarray) -> np.ndarray:
    """Mask the columns that remain once those that their side predicts are dropped, one by one."""
    rng = np.random.default_rng(0)
    fractions = np.array([compute_rank_fractions(row, np.ones(len(row))) for row in ranks])
    fractions = rng.permutation(fractions, axis=1)[:, :_MAX_REGRESSION_ROWS]
    is_kept = np.ones(len(ranks), bool)
    for side in (is_x, ~is_x):
        while (axes := np.flatnonzero(is_kept & side)).size > 1:
            residuals = [_compute_residual(fractions[axes[axes != i]], fractions[i]) for i in axes]
            if min(residuals) > _MAX_DERIVED_RESIDUAL:
                break
            is_kept[axes[np.argmin(residuals)]] = False
    return is_kept


def _compute_residual(predictors: np.ndarray, target: np.ndarray) -> float:
    """Return the fraction of the variance of `target` that local linear regression leaves."""
    dim, row_count = predictors.shape
    neighbor_count = 4 * (dim + 1)
    if row_count <= 2 * neighbor_count or not target.var():
        return 1.0
    points = predictors.T
    neighbors = KDTree(points).query(points, neighbor_count + 1)[1]
    is_other = neighbors != np.arange(row_count)[:, None]
    offsets = points[neighbors] - points[:, None]
    design = np.dstack([np.ones(neighbors.shape), offsets]) * is_other[..., None]
    gram = design.swapaxes(1, 2) @ design + 1e-9 * np.eye(dim + 1)
    coefficients = np.linalg.solve(gram, design.swapaxes(1, 2) @ target[neighbors][..., None])
    return float(np.mean((coefficients[:, 0, 0].clip(0, 1) - target) ** 2) / target.var())
