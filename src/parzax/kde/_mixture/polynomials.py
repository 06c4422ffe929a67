"""Densities with few parameters, represented by narrow Gaussians on a lattice.

A few wide Gaussians cannot follow a slope at a boundary without error. A
polynomial model can, and on a fine lattice it is a Gaussian mixture like every other candidate.

References:
    Barron and Sheu, Approximation of density functions by sequences of exponential families, 1991.
    Silverman, On the estimation of a probability density function by the maximum penalized
    likelihood method, 1982.
    Vitale, A Bernstein polynomial approach to density function estimation, 1975.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import eigvalsh
from scipy.special import comb

from parzax.kde._mixture.em import FoldMixtures

NODE_COUNT = 56
_SPACING = 1.5  # in standard deviations of a component, which leaves a ripple of 3e-4
_MARGIN = 0.15  # of the samples' range, beyond an end that has no boundary
DENSITY_DEGREES = (0, 1, 2, 3, 4, 6)
_PENALIZED_DEGREE = 14
_EFFECTIVE_DEGREES = (3, 5, 7, 10)  # at which the roughness penalty halves a coefficient
_SHRINKAGE_FACTOR = 0.6  # the parameters that a penalized degree is counted as
_BERNSTEIN_DEGREES = (1, 2, 3)
_KNOTS = np.linspace(-0.8, 0.8, 17)
_NEWTON_STEPS = 12
_EM_STEPS = 40


class Lattice(NamedTuple):
    """Equal cells on an interval, with a Gaussian at the center of each."""

    low: float
    high: float

    @property
    def nodes(self) -> np.ndarray:
        return self.low + (self.high - self.low) * (np.arange(NODE_COUNT) + 0.5) / NODE_COUNT

    @property
    def variance(self) -> float:
        return ((self.high - self.low) / NODE_COUNT / _SPACING) ** 2

    def normalize_points(self, t: np.ndarray) -> np.ndarray:
        """Map the interval to [-1, 1]."""
        return 2 * (t - self.low) / (self.high - self.low) - 1


def make_lattice(t: np.ndarray, boundaries: np.ndarray) -> Lattice:
    """Return a lattice that ends at finite `boundaries`, and else beyond the values `t`."""
    ends = np.array([t.min(), t.max()]) + _MARGIN * np.ptp(t) * np.array([-1, 1])
    return Lattice(*np.where(np.isfinite(boundaries), boundaries, ends))


def fit_polynomial_densities(
    t: np.ndarray, training_weights: np.ndarray, boundaries: np.ndarray
) -> Iterator[tuple[FoldMixtures, float]]:
    """Yield densities on one axis, each with its number of parameters.

    Their logarithm is a polynomial: of a low degree, or of a high one with a roughness penalty.
    On an interval, there are also polynomials and linear splines.

    Args:
        t: The values, `(n,)`.
        training_weights: Their weights for each fold, `(V, n)`.
        boundaries: The low and the high boundary, infinite where there is none.
    """
    lattice = make_lattice(t, boundaries)
    z = lattice.normalize_points(t)
    moments = compute_legendre_moments(z, training_weights, _PENALIZED_DEGREE)
    fits: list[tuple[np.ndarray, float]] = [
        (fit_log_polynomial(moments[:, :n])[0], n) for n in DENSITY_DEGREES
    ]
    roughness, eigenvalues = _make_roughness_penalty()
    for degree in _EFFECTIVE_DEGREES:
        masses, _ = fit_log_polynomial(moments, penalty=roughness / eigenvalues[degree])
        fits.append((masses, _SHRINKAGE_FACTOR * degree))
    if np.isfinite(boundaries).all():
        fits += [(_fit_bernstein(z, training_weights, n), n) for n in _BERNSTEIN_DEGREES]
        fits.append((_fit_linear_spline(z, training_weights), 3))
    for masses, parameter_count in fits:
        mixtures = FoldMixtures(
            weights=deconvolve_masses(masses),
            means=lattice.nodes[None, :, None],
            covariances=np.full((1, NODE_COUNT, 1, 1), lattice.variance),
            level_probabilities=np.empty((1, NODE_COUNT, 0)),
        )
        yield mixtures, parameter_count


def compute_legendre_moments(z: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray:
    """Return the means of the polynomials of order 1 to `degree`, for `(V, n)` weights."""
    return weights @ legvander(z, degree)[:, 1:] / weights.sum(1, keepdims=True)


@cache
def _make_node_basis(degree: int) -> np.ndarray:
    return legvander(Lattice(-1, 1).nodes, degree)[:, 1:]


@cache
def _make_roughness_penalty() -> tuple[np.ndarray, np.ndarray]:
    """Return the quadratic form of the third derivative, and its eigenvalues over the variance."""
    basis = _make_node_basis(_PENALIZED_DEGREE)
    differences = np.diff(basis, 3, axis=0)
    roughness = differences.T @ differences
    return roughness, eigvalsh(roughness, basis.T @ basis / NODE_COUNT)


def fit_log_polynomial(
    moments: np.ndarray, penalty: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' masses, `(V, nodes)`, and the mean log likelihoods, by Newton's method.

    Args:
        moments: The samples' Legendre moments, `(V, degree)`.
        penalty: The precision of a normal prior on the coefficients, over the sample size.
    """
    degree = moments.shape[1]
    basis = _make_node_basis(degree)
    if penalty is None:
        penalty = 1e-10 * np.eye(degree)
    coefficients = np.zeros_like(moments)
    masses = np.full((len(moments), NODE_COUNT), 1 / NODE_COUNT)
    log_normalizers = np.log(NODE_COUNT)
    for _ in range(_NEWTON_STEPS if degree else 0):
        means = masses @ basis
        centered = basis - means[:, None]
        hessian = centered.swapaxes(1, 2) * masses[:, None] @ centered + penalty
        gradient = moments - means - coefficients @ penalty
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        decrement = np.sqrt(abs((step * gradient).sum(1, keepdims=True)))
        coefficients += step / np.maximum(decrement, 1)
        logits = coefficients @ basis.T
        log_normalizers = np.logaddexp.reduce(logits, axis=1)
        masses = np.exp(logits - log_normalizers[:, None])
        if decrement.max() < 1e-3:
            break
    return masses, (coefficients * moments).sum(1) - log_normalizers


def _fit_bernstein(z: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray:
    """Return the cells' masses, `(V, nodes)`, for a mixture of Bernstein polynomials."""
    at_samples = _evaluate_bernstein_basis(z.clip(-1, 1), degree)
    at_nodes = _evaluate_bernstein_basis(Lattice(-1, 1).nodes, degree)
    masses = fit_mixing_weights(at_samples, weights) @ at_nodes
    return masses / masses.sum(1, keepdims=True)


def _evaluate_bernstein_basis(points: np.ndarray, degree: int) -> np.ndarray:
    """Return the unnormalized basis on `[-1, 1]`, `(degree + 1, n_points)`."""
    orders = np.arange(degree + 1)[:, None]
    return comb(degree, orders) * (1 + points) ** orders * (1 - points) ** (degree - orders)


def _fit_linear_spline(z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the cells' masses, `(V, nodes)`, for a piecewise linear density with one free knot."""
    knots = _KNOTS[:, None]
    areas = np.stack([1 + knots, np.full_like(knots, 2), 1 - knots], 1) / 2

    def evaluate_hat_functions(points: np.ndarray) -> np.ndarray:
        left = np.clip((knots - points) / (1 + knots), 0, 1)
        right = np.clip((points - knots) / (1 - knots), 0, 1)
        return np.stack([left, 1 - left - right, right], 1) / areas

    at_samples = evaluate_hat_functions(z)
    mixing = fit_mixing_weights(at_samples, weights)
    log_likelihoods = (weights * np.log(mixing @ at_samples)).sum(2)
    masses = mixing @ evaluate_hat_functions(Lattice(-1, 1).nodes)
    best = masses[log_likelihoods.argmax(0), np.arange(len(weights))]
    return best / best.sum(1, keepdims=True)


def fit_mixing_weights(densities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weights, `(..., V, K)`, of `(..., K, n)` fixed densities, by EM."""
    mixing = np.ones((len(weights), densities.shape[-2]))
    for _ in range(_EM_STEPS):
        mixing = mixing * ((weights / (mixing @ densities)) @ densities.mT) + 1e-9
    return mixing / mixing.sum(-1, keepdims=True)


def deconvolve_masses(masses: np.ndarray) -> np.ndarray:
    """Sharpen the cells' masses by as much as the Gaussians on them will smooth."""
    masses = masses + 1e-12
    second_differences = np.diff(np.pad(masses, ((0, 0), (1, 1)), mode="edge"), 2)
    weights = masses * np.exp(-(second_differences / masses / (2 * _SPACING**2)).clip(-1, 1))
    return weights / weights.sum(1, keepdims=True)
