"""The model `p(x) p(y | x)` of a curved ridge, as a chain of Gaussians along a polynomial."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legder, legval, legvander

from parzax.kde._mixture.em import FOLD_COUNT, TAIL_VARIANCES, FoldMixtures
from parzax.kde._mixture.polynomials import (
    DENSITY_DEGREES,
    NODE_COUNT,
    Lattice,
    compute_legendre_moments,
    deconvolve_masses,
    fit_log_polynomial,
    fit_mixing_weights,
)

_MEAN_DEGREES = (1, 2, 3, 4, 6, 8, 11, 15)
_VARIANCE_DEGREES = (0, 1, 2, 4)
_JITTER = 1e-11  # keeps the normal equations regular
_MIN_RESIDUAL_VARIANCE = 1e-8  # relative to the response's variance


class Ridge(NamedTuple):
    """The degrees of a model `p(x) p(y | x)`, with its Bayesian information criterion."""

    density_degree: int  # of `log p(x)`
    mean_degree: int
    variance_degree: int  # of the log variance
    has_heavy_tails: bool
    score: float  # the penalized log likelihood

    @property
    def parameter_count(self) -> int:
        degrees = self.density_degree + self.mean_degree + self.variance_degree
        return degrees + 2 + self.has_heavy_tails


class _Regression(NamedTuple):
    mean_coefficients: np.ndarray
    variance_coefficients: np.ndarray
    residuals: np.ndarray  # standardized, (n,)
    log_likelihood: float


def select_ridge(x: np.ndarray, y: np.ndarray, weights: np.ndarray, lattice: Lattice) -> Ridge:
    """Choose the degrees for `(n,)` values of `x` and `y`, whose `weights` count samples."""
    z = lattice.normalize_points(x)
    penalty = np.log(weights.sum()) / 2
    moments = compute_legendre_moments(z, weights[None], max(DENSITY_DEGREES))
    density_scores = {
        degree: weights.sum() * fit_log_polynomial(moments[:, :degree])[1][0] - penalty * degree
        for degree in DENSITY_DEGREES
    }
    density_degree = max(density_scores, key=density_scores.__getitem__)
    cell_width = (lattice.high - lattice.low) / NODE_COUNT
    density_score = density_scores[density_degree] - weights.sum() * np.log(cell_width)

    basis = legvander(z, max(_MEAN_DEGREES))
    mean_degree = _select_mean_degree(basis, y, weights, penalty)
    fits = {n: _fit_regression(basis, y, weights, mean_degree, n) for n in _VARIANCE_DEGREES}
    variance_degree = max(fits, key=lambda n: fits[n].log_likelihood - penalty * n)
    regression = fits[variance_degree]
    tail_gain = _fit_tail_weights(regression.residuals, weights)[1] - penalty
    regression_score = regression.log_likelihood - penalty * (mean_degree + variance_degree)
    return Ridge(
        density_degree=density_degree,
        mean_degree=mean_degree,
        variance_degree=variance_degree,
        has_heavy_tails=bool(tail_gain > 0),
        score=density_score + regression_score + max(tail_gain, 0),
    )


def fit_ridge(
    x: np.ndarray, y: np.ndarray, training_weights: np.ndarray, lattice: Lattice, ridge: Ridge
) -> FoldMixtures:
    """Return each fold's model as a chain of Gaussians along the regression curve of `y` on `x`."""
    z = lattice.normalize_points(x)
    basis = legvander(z, max(ridge.mean_degree, ridge.variance_degree))
    moments = compute_legendre_moments(z, training_weights, ridge.density_degree)
    masses = deconvolve_masses(fit_log_polynomial(moments)[0])
    # Beyond the samples, the curve continues along its tangent.
    anchors = lattice.nodes.clip(x.min(), x.max())
    anchor_z = lattice.normalize_points(anchors)
    scale = 2 / (lattice.high - lattice.low)
    tail_variances = TAIL_VARIANCES if ridge.has_heavy_tails else np.ones(1)
    weights = np.empty((FOLD_COUNT, len(tail_variances), NODE_COUNT))
    means = np.empty((*weights.shape, 2))
    covariances = np.empty((*weights.shape, 2, 2))
    for fold, fold_weights in enumerate(training_weights):
        fit = _fit_regression(basis, y, fold_weights, ridge.mean_degree, ridge.variance_degree)
        curve, slope, curvature = (
            legval(anchor_z, legder(fit.mean_coefficients, order, scale)) for order in range(3)
        )
        weights[fold] = masses[fold]
        if ridge.has_heavy_tails:
            weights[fold] *= _fit_tail_weights(fit.residuals, fold_weights)[0][:, None]
        means[fold, ..., 0] = lattice.nodes
        # Tangents lie outside a curve, on average by half the curvature times their variance.
        offset = slope * (lattice.nodes - anchors) + curvature * lattice.variance / 2
        means[fold, ..., 1] = curve + offset
        direction = np.column_stack([np.ones(NODE_COUNT), slope])
        covariances[fold] = lattice.variance * direction[:, :, None] * direction[:, None]
        variance = np.exp(legval(anchor_z, fit.variance_coefficients).clip(max=5))
        covariances[fold, ..., 1, 1] += tail_variances[:, None] * variance + _MIN_RESIDUAL_VARIANCE
    return FoldMixtures(
        weights=weights.reshape(FOLD_COUNT, -1),
        means=means.reshape(FOLD_COUNT, -1, 2),
        covariances=covariances.reshape(FOLD_COUNT, -1, 2, 2),
        level_probabilities=np.empty((FOLD_COUNT, weights[0].size, 0)),
    )


def _select_mean_degree(
    basis: np.ndarray, y: np.ndarray, weights: np.ndarray, penalty: float
) -> int:
    """Compare the nested regressions with constant variance, by one Cholesky factorization."""
    fractions = weights / weights.sum()
    weighted = basis.T * fractions
    factor = np.linalg.cholesky(weighted @ basis + _JITTER * np.eye(basis.shape[1]))
    projections = np.linalg.solve(factor, weighted @ y)
    variances = np.maximum(fractions @ y**2 - np.cumsum(projections**2), 0) + _MIN_RESIDUAL_VARIANCE
    degrees = np.array([degree for degree in _MEAN_DEGREES if 8 * degree <= len(y)])
    scores = -weights.sum() / 2 * np.log(variances[degrees]) - penalty * degrees
    return int(degrees[scores.argmax()])


def _fit_regression(
    basis: np.ndarray, y: np.ndarray, weights: np.ndarray, mean_degree: int, variance_degree: int
) -> _Regression:
    """Fit a Gaussian whose mean and log variance are polynomials, by Fisher scoring."""
    mean_basis = basis[:, : mean_degree + 1]
    variance_basis = basis[:, : variance_degree + 1]
    variances = np.ones(len(y))
    for _ in range(4 if variance_degree else 1):
        mean_coefficients = _solve_least_squares(mean_basis, y, weights / variances)
        residuals = y - mean_basis @ mean_coefficients
        squares = residuals**2 + _MIN_RESIDUAL_VARIANCE
        variances = variances * np.average(squares / variances, weights=weights)
        targets = np.log(variances) + np.minimum(
            squares / variances - 1, 20 if variance_degree else np.inf
        )
        variance_coefficients = _solve_least_squares(variance_basis, targets, weights)
        variances = np.exp((variance_basis @ variance_coefficients).clip(-30, 30))
    return _Regression(
        mean_coefficients=mean_coefficients,
        variance_coefficients=variance_coefficients,
        residuals=residuals / np.sqrt(variances),
        log_likelihood=-weights @ (squares / variances + np.log(2 * np.pi * variances)) / 2,
    )


def _fit_tail_weights(residuals: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weights of a scale mixture, and its log likelihood ratio to a standard normal."""
    squares = np.minimum(residuals**2, 200)
    variances = TAIL_VARIANCES[:, None]
    ratios = np.exp(squares / 2 * (1 - 1 / variances)) / np.sqrt(variances)
    mixing = fit_mixing_weights(ratios, weights[None])[0]
    return mixing, weights @ np.log(mixing @ ratios)


def _solve_least_squares(basis: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = basis.T * (weights / weights.sum())
    return np.linalg.solve(weighted @ basis + _JITTER * np.eye(basis.shape[1]), weighted @ targets)
