"""Random draws from a mixture."""

import dataclasses
from functools import partial

import jax
import numpy as np

from parzax._kernel_sum.domain import Domain
from parzax._utils.arrays import as_value, get_namespace, padded_length
from parzax._utils.compiling import tuned_jit
from parzax._utils.types import AnyArray, Array
from parzax.kde._arguments import forbid_derivative
from parzax.kde._mixture.evaluation import (
    jit_unless_on_host,
    multiply_matrices,
)
from parzax.kde._mixture.mixture import DensityMixture, compute_log_density, find_levels

_POINT_MASS_LOG_DENSITY = 1e30  # finite, because `quantile` interpolates infinity to NaN
_DRAW_DERIVATIVE_MESSAGE = (
    "draws have no derivative in the weights of their components, which `given` changes too: "
    "take the `quantile` of uniform numbers"
)


def draw_samples(mixture: DensityMixture, key: Array, size: int) -> AnyArray:
    """Return `(d, size)` draws."""
    normal, uniform = _draw_noise(key, len(mixture.axes), padded_length(size))
    log_weights, state_probabilities = jax.tree.map(
        partial(forbid_derivative, _DRAW_DERIVATIVE_MESSAGE),
        (mixture.log_weights, mixture.state_probabilities),
    )
    mixture = dataclasses.replace(
        mixture, log_weights=log_weights, state_probabilities=state_probabilities
    )
    return _transform_noise(mixture, as_value(normal)[:, :size], as_value(uniform)[:, :size])


def draw_samples_on_host(
    mixture: DensityMixture, rng: np.random.Generator, size: int
) -> np.ndarray:
    """Return `(d, size)` draws from a concrete mixture, without compiling a JAX generator."""
    dim = len(mixture.axes)
    return _transform_noise(mixture, rng.standard_normal((dim, size)), rng.random((1 + dim, size)))


def estimate_log_credible_levels(
    mixture: DensityMixture, key: Array, mass: AnyArray, draw_count: int
) -> AnyArray:
    """Return the log density that the fraction `mass` of `draw_count` draws exceeds."""
    points = draw_samples(mixture, key, draw_count)
    log_density = compute_log_density(mixture, points)
    xp = get_namespace(log_density, mass)
    is_mixed = np.array([[axis.kind == "mixed"] for axis in mixture.axes])
    if is_mixed.any():
        is_point_mass = (find_levels(mixture, points) & is_mixed).any(0)
        log_density = xp.where(is_point_mass, _POINT_MASS_LOG_DENSITY, log_density)
    return xp.quantile(log_density, 1 - mass)


def complete_draws(
    mixture: DensityMixture, components: AnyArray, t: AnyArray, uniform: AnyArray
) -> AnyArray:
    """Turn Gaussian coordinates into points.

    Args:
        mixture: Supplies the bijectors, the domain and the states' probabilities.
        components: The component of each draw, `(m,)`.
        t: The Gaussian coordinates, `(d, m)`.
        uniform: Uniform numbers that choose each axis's state, `(d, m)`.
    """
    xp = get_namespace(t)
    x = invert_bijectors(mixture, components, t)
    rows = []
    for i, levels in enumerate(mixture.levels):
        if not len(levels):
            rows.append(x[i])
            continue
        thresholds = mixture.state_probabilities[i].cumsum(1)[components, : len(levels)]
        states = (thresholds <= uniform[i][:, None]).sum(1)
        is_continuous = (states == len(levels)) & mixture.axes[i].has_density
        rows.append(xp.where(is_continuous, x[i], levels[xp.minimum(states, len(levels) - 1)]))
    return xp.stack(rows)


def invert_bijectors(mixture: DensityMixture, components: AnyArray, t: AnyArray) -> AnyArray:
    """Fold `(d, m)` Gaussian coordinates into the domain, and map them to the data's units."""

    def gather_field(field: AnyArray) -> AnyArray:
        return mixture.expand_to_components(field)[components, :, 0].T

    low = gather_field(mixture.bijectors.apply_to_limits(mixture.low))
    high = gather_field(mixture.bijectors.apply_to_limits(mixture.high))
    folded = Domain(low, high, mixture.domain.periodic).fold(t)
    x = jax.tree.map(gather_field, mixture.bijectors).apply_inverse(folded)
    return get_namespace(x).clip(x, mixture.low, mixture.high)


@jit_unless_on_host
def _transform_noise(mixture: DensityMixture, normal: AnyArray, uniform: AnyArray) -> AnyArray:
    xp = get_namespace(normal)
    sources = mixture.source_indices
    totals = xp.exp(mixture.log_weights[sources]).cumsum()
    components = xp.asarray(sources)[xp.searchsorted(totals[:-1], uniform[0] * totals[-1], "right")]
    offsets = multiply_matrices(mixture.cholesky_factors[components], normal.T[..., None])
    t = (mixture.means[components] + offsets)[..., 0].T
    nan_if_invalid = 0 * totals[-1]
    return complete_draws(mixture, components, t, uniform[1:]) + nan_if_invalid


@tuned_jit("dim", "size")
def _draw_noise(key: Array, dim: int, size: int) -> tuple[Array, Array]:
    normal_key, uniform_key = jax.random.split(key)
    normal = jax.random.normal(normal_key, (dim, size))
    return normal, jax.random.uniform(uniform_key, (1 + dim, size))
