"""The mean and the covariance of a mixture."""

from functools import cache

import numpy as np
import scipy.special

from parzax._utils.arrays import get_namespace
from parzax._utils.types import AnyArray
from parzax.kde._mixture.evaluation import (
    jit_unless_on_host,
    multiply_matrices,
)
from parzax.kde._mixture.mixture import (
    DensityMixture,
)
from parzax.kde._mixture.sampling import invert_bijectors

_MOMENT_NODES = np.linspace(-6, 6, 241)  # in standard deviations
_HERMITE_ORDER = 24
_MOMENT_MARGIN = 1  # ranges of the samples, on either side of them


@jit_unless_on_host
def compute_moments(mixture: DensityMixture) -> tuple[AnyArray, AnyArray]:
    """Return the mean, `(d,)`, and the covariance, `(d, d)`.

    Each coordinate is a function of one Gaussian variable, and is integrated by quadrature. Within
    a component, Mehler's formula gives `Cov(f(a), g(b)) = Σₙ ρⁿ fₙ gₙ` from the correlation `ρ` of
    `a` and `b` and the functions' Hermite coefficients.
    """
    xp = get_namespace(mixture.means)
    sources = mixture.source_indices
    dim = len(mixture.axes)
    factors = mixture.cholesky_factors[sources]
    stds = xp.sqrt((factors**2).sum(2, keepdims=True))
    correlations = multiply_matrices(factors / stds, (factors / stds).swapaxes(1, 2))
    t = (mixture.means[sources] + stds * _MOMENT_NODES).swapaxes(0, 1)
    x = invert_bijectors(mixture, sources.repeat(len(_MOMENT_NODES)), t.reshape(dim, -1))
    # Far beyond the samples the tails are an extrapolation, which must not dominate a moment.
    minimum = np.array([[axis.minimum] for axis in mixture.axes])
    maximum = np.array([[axis.maximum] for axis in mixture.axes])
    margin = _MOMENT_MARGIN * (maximum - minimum)
    x = xp.clip(x, minimum - margin, maximum + margin).reshape(t.shape)

    node_weights, polynomials = _make_hermite_quadrature()
    continuous_means = (x * node_weights).sum(2)
    deviations = x - continuous_means[..., None]
    continuous_variances = (deviations**2 * node_weights).sum(2)
    coefficients = multiply_matrices(deviations, node_weights[:, None] * polynomials)

    means = []
    variances = []
    scaled_coefficients = []
    for i, levels in enumerate(mixture.levels):
        probabilities = mixture.state_probabilities[i][sources]
        state_means = xp.column_stack([xp.tile(levels, (len(sources), 1)), continuous_means[i]])
        mean = (probabilities * state_means).sum(1)
        between_states = (probabilities * (state_means - mean[:, None]) ** 2).sum(1)
        means.append(mean)
        variances.append(between_states + probabilities[:, -1] * continuous_variances[i])
        scaled_coefficients.append(probabilities[:, -1:] * coefficients[i])
    coefficients = xp.stack(scaled_coefficients, 1)
    within = sum(
        correlations ** (n + 1) * coefficients[:, :, None, n] * coefficients[:, None, :, n]
        for n in range(_HERMITE_ORDER)
    )
    within = xp.where(np.eye(dim, dtype=bool), xp.stack(variances, 1)[..., None], within)

    weights = xp.exp(mixture.log_weights[sources])
    mean = (weights * xp.stack(means)).sum(1)
    offsets = xp.stack(means, 1) - mean
    between = offsets[:, :, None] * offsets[:, None, :]
    return mean, (weights[:, None, None] * (within + between)).sum(0)


@cache
def _make_hermite_quadrature() -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes' weights, and the orthonormal polynomials of order 1 and up at them."""
    weights = scipy.special.softmax(-(_MOMENT_NODES**2) / 2)
    polynomials = np.polynomial.hermite_e.hermevander(_MOMENT_NODES, _HERMITE_ORDER)
    norms = np.sqrt(scipy.special.factorial(np.arange(_HERMITE_ORDER + 1)))
    return weights, (polynomials / norms)[:, 1:]
