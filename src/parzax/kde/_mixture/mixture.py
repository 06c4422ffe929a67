"""The parameters of the automatic density, with its log density and marginals.

Points are `(d, m)`. Host arrays are processed by NumPy in float64, which compiles nothing, unless
the points are very many.
"""

import dataclasses
import functools
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.domain import Domain
from parzax._utils.arrays import get_namespace, on_host, pad
from parzax._utils.solve import compute_logsumexp
from parzax._utils.types import AnyArray, PyTree
from parzax.kde._mixture.bijectors import Bijector
from parzax.kde._mixture.evaluation import (
    BLOCK_SIZE,
    jit_unless_on_host,
    map_in_blocks,
    multiply_matrices,
    triangularize_rows,
)

_COMPILATION_THRESHOLD = 6e7  # NumPy processes fewer values than this before XLA has compiled
_CHUNK_SIZE = 2**14  # points in each call of the compiled function
_LEVEL_TOLERANCE = 4 * np.finfo(float).eps  # relative: `3 * 2.54` matches the level 7.62
_MIN_PROBABILITY = 1e-30


def static_field() -> Any:
    """Declare a dataclass field that is part of the pytree's structure."""
    return dataclasses.field(metadata={"static": True})


class Axis(NamedTuple):
    """The static description of one axis.

    Attributes:
        kind: `"continuous"` has no point masses, and `"mixed"` has some. `"discrete"` was found to
            have only point masses, and keeps a negligible continuous part so that an unseen value
            has a finite log density. `"categorical"` was declared to have only its levels.
        is_periodic: Whether the axis wraps around at its upper bound.
        is_coupled: Whether some component correlates this mixed axis with another axis, so that
            its coordinate must be integrated out at a point mass.
        step: The spacing of a discrete axis's levels, which divides their probabilities.
        minimum: The least sample, or -inf if the samples have no spread.
        maximum: The greatest sample, or inf.
    """

    kind: Literal["continuous", "mixed", "discrete", "categorical"] = "continuous"
    is_periodic: bool = False
    is_coupled: bool = False
    step: float = 1.0
    minimum: float = -np.inf
    maximum: float = np.inf

    @property
    def has_density(self) -> bool:
        return self.kind in ("continuous", "mixed")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class DensityMixture:
    """`K` components on `d` axes, each Gaussian after one of `J` bijectors.

    A component draws a Gaussian vector and, independently for each axis, a state. The state is
    either one of the axis's levels, which replaces the coordinate, or the continuous state, which
    keeps it. Mass beyond a boundary returns as an image: a component with the same weight.
    """

    log_weights: AnyArray  # (K,)
    means: AnyArray  # (K, d, 1)
    whiteners: AnyArray  # (K, d, d): the inverses of the covariances' Cholesky factors
    levels: tuple[AnyArray, ...]  # for each axis, its L point masses in ascending order
    state_probabilities: tuple[AnyArray, ...]  # for each axis, (K, L + 1); the last is continuous
    bijectors: Bijector  # with fields (J, d, 1)
    low: AnyArray  # (d, 1)
    high: AnyArray  # (d, 1)
    bijector_indices: tuple[int, ...] = static_field()  # (K,)
    image_flags: tuple[tuple[bool, ...], ...] = static_field()  # (K, d)
    axes: tuple[Axis, ...] = static_field()

    @property
    def domain(self) -> Domain:
        return Domain(self.low, self.high, np.array([[axis.is_periodic] for axis in self.axes]))

    @property
    def cholesky_factors(self) -> AnyArray:
        return get_namespace(self.whiteners).linalg.inv(self.whiteners)

    @functools.cached_property
    def is_image(self) -> np.ndarray:
        """Whether each component is an image along each axis, `(K, d)`."""
        return np.array(self.image_flags, bool)

    @property
    def source_indices(self) -> np.ndarray:
        """The components that are not images. Their weights sum to 1."""
        return np.flatnonzero(~self.is_image.any(1))

    @property
    def has_levels(self) -> bool:
        return any(axis.kind != "continuous" for axis in self.axes)

    @property
    def is_coupled(self) -> np.ndarray:
        """The axes to integrate out at a point mass, as a mask `(d,)`."""
        return np.array([axis.is_coupled and len(self.axes) > 1 for axis in self.axes])

    @property
    def values_per_point(self) -> int:
        """The number of intermediate values in the density at one point."""
        return self.means.size + len(self.log_weights)

    def match_namespace(self, *values: PyTree) -> tuple[Self, Any]:
        """Return itself and NumPy if all is on the host, else a JAX copy and `jax.numpy`."""
        if on_host(*jax.tree.leaves((self, values))):
            return self, np
        return jax.tree.map(jnp.asarray, self), jnp

    def expand_to_components(self, values: AnyArray) -> AnyArray:
        """Turn one value for each bijector into one for each component."""
        return values[np.array(self.bijector_indices)]


class _TransformedPoints(NamedTuple):
    t: AnyArray  # (J, d, m)
    log_jacobian: AnyArray  # (J, m), summed over the axes in the continuous state
    states: AnyArray  # (d, m)
    is_level: AnyArray  # (d, m)
    offset: AnyArray  # (m,): added to the log density; -inf outside the support


@jit_unless_on_host
def compute_log_density(mixture: DensityMixture, x: AnyArray) -> AnyArray:
    """Return the log density at `(d, m)` points, with a probability on each axis at a level."""
    if not mixture.is_coupled.any():
        return _evaluate_decoupled(mixture, x)
    is_hidden = find_levels(mixture, x) & mixture.is_coupled[:, None]
    if not on_host(x):
        evaluate_point = functools.partial(_evaluate_coupled_point, mixture)
        batch_size = max(1, BLOCK_SIZE // mixture.whiteners.size)
        return jax.lax.map(evaluate_point, (x.T, is_hidden.T), batch_size=batch_size)
    log_density = np.empty(x.shape[1])
    for pattern, indices in group_by_pattern(is_hidden):
        log_density[indices] = _evaluate_decoupled(_decouple_axes(mixture, pattern), x[:, indices])
    return log_density


def compute_observed_log_density(mixture: DensityMixture, points: AnyArray) -> AnyArray:
    """Return the log density of the observed coordinates of each of `(d, m)` points."""
    if not on_host(points) or not np.isnan(points).any():
        return compute_log_density(mixture, points)
    log_density = np.zeros(points.shape[1])
    for is_observed, indices in group_by_pattern(~np.isnan(points)):
        if is_observed.any():
            marginal = compute_marginal(mixture, np.flatnonzero(is_observed))
            log_density[indices] = compute_log_density(marginal, points[is_observed][:, indices])
    return log_density


def compute_marginal(mixture: DensityMixture, axes: np.ndarray) -> DensityMixture:
    """Return the mixture on `axes`, in the order given."""
    mixture, xp = mixture.match_namespace()
    # Along a dropped axis, a component and its images together hold the component's whole mass.
    components = np.flatnonzero(~np.delete(mixture.is_image, axes, 1).any(1))
    factors = triangularize_rows(mixture.cholesky_factors[components][:, axes])
    return select_axes(mixture, axes, components, xp.linalg.inv(factors))


def select_axes(
    mixture: DensityMixture, axes: np.ndarray, components: np.ndarray, whiteners: AnyArray
) -> DensityMixture:
    """Return some `components` on some `axes`, with the given `whiteners`."""
    return DensityMixture(
        log_weights=mixture.log_weights[components],
        means=mixture.means[components][:, axes],
        whiteners=whiteners,
        levels=tuple(mixture.levels[i] for i in axes),
        state_probabilities=tuple(mixture.state_probabilities[i][components] for i in axes),
        bijectors=jax.tree.map(lambda field: field[:, axes], mixture.bijectors),
        low=mixture.low[axes],
        high=mixture.high[axes],
        bijector_indices=tuple(np.array(mixture.bijector_indices)[components].tolist()),
        image_flags=tuple(map(tuple, mixture.is_image[components][:, axes].tolist())),
        axes=tuple(mixture.axes[i] for i in axes),
    )


def find_states(levels: AnyArray, values: AnyArray) -> AnyArray:
    """Return each value's index among the ascending `levels`, or `len(levels)` if it is none.

    A level also matches its float32 rounding, which is what a jitted function returns.
    """
    xp = get_namespace(levels, values)
    if not len(levels):
        return xp.zeros(values.shape, int)
    indices = xp.searchsorted(levels[:-1] / 2 + levels[1:] / 2, values)
    nearest = xp.asarray(levels)[indices]
    is_match = abs(values - nearest) <= _LEVEL_TOLERANCE * abs(nearest)
    with np.errstate(over="ignore"):
        is_match |= values == nearest.astype(np.float32)
    return xp.where(is_match, indices, len(levels))


def find_levels(mixture: DensityMixture, x: AnyArray) -> AnyArray:
    """Return whether each coordinate of `(d, m)` points is at a point mass."""
    return transform_points(mixture, x).is_level


def group_by_pattern(mask: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each distinct column of a boolean `(d, m)` mask, with the indices where it occurs."""
    if not mask.shape[1]:
        return []
    order = np.lexsort(mask)
    starts = np.flatnonzero(np.diff(mask[:, order], axis=1).any(0)) + 1
    return [(mask[:, indices[0]], indices) for indices in np.split(order, starts)]


def _evaluate_decoupled(mixture: DensityMixture, x: AnyArray) -> AnyArray:
    if not on_host(x) or x.shape[1] * mixture.values_per_point < _COMPILATION_THRESHOLD:
        return _sum_components(mixture, transform_points(mixture, x))
    chunks = []
    for start in range(0, x.shape[1], _CHUNK_SIZE):
        points = transform_points(mixture, x[:, start : start + _CHUNK_SIZE])
        padded = jax.tree.map(lambda field: pad(field, _CHUNK_SIZE), points)
        chunks.append(np.asarray(_sum_components_compiled(mixture, padded), float))
    return np.concatenate(chunks)[: x.shape[1]]


def _evaluate_coupled_point(
    mixture: DensityMixture, point_and_mask: tuple[AnyArray, AnyArray]
) -> AnyArray:
    point, is_hidden = point_and_mask
    return _evaluate_decoupled(_decouple_axes(mixture, is_hidden), point[:, None])[0]


def _decouple_axes(mixture: DensityMixture, is_hidden: AnyArray) -> DensityMixture:
    """Make the hidden axes independent, which leaves the others with their marginal."""
    factors = triangularize_rows(replace_hidden_rows(mixture.cholesky_factors, is_hidden))
    return dataclasses.replace(mixture, whiteners=get_namespace(factors).linalg.inv(factors))


def replace_hidden_rows(rows: AnyArray, is_hidden: AnyArray) -> AnyArray:
    """Give each hidden row of `(K, d, d)` factors a unit vector in a new column."""
    xp = get_namespace(rows, is_hidden)
    unit_vectors = xp.broadcast_to(xp.diag(is_hidden.astype(rows.dtype)), rows.shape)
    return xp.concatenate([xp.where(is_hidden[:, None], 0, rows), unit_vectors], axis=2)


def transform_points(mixture: DensityMixture, x: AnyArray) -> _TransformedPoints:
    xp = get_namespace(x, mixture.low)
    domain = mixture.domain
    is_outside = (xp.isinf(x) | ((x < domain.low) | (x > domain.high)) & ~domain.periodic).any(0)
    x = xp.where(is_outside, mixture.bijectors.origin[0], x)  # keeps the gradient finite
    if domain.periodic.any():
        x = domain.wrap(x)
    t, log_jacobian = mixture.bijectors.apply(x)

    states = xp.stack([find_states(*pair) for pair in zip(mixture.levels, x, strict=True)])
    is_level = states < np.array([[len(levels)] for levels in mixture.levels])
    if mixture.has_levels:
        log_steps = np.log([[axis.step] for axis in mixture.axes])
        log_jacobian = xp.where(is_level, -log_steps, log_jacobian)
        is_categorical = np.array([[axis.kind == "categorical"] for axis in mixture.axes])
        is_outside = is_outside | (is_categorical & ~is_level).any(0)
    return _TransformedPoints(
        t=t,
        log_jacobian=log_jacobian.sum(1),
        states=states,
        is_level=is_level,
        offset=xp.where(is_outside, -xp.inf, 0),
    )


def compute_log_terms(
    mixture: DensityMixture, points: _TransformedPoints
) -> tuple[AnyArray, AnyArray]:
    """Return each component's weighted log density, `(K, m)`, and whitened offsets, `(K, d, m)`."""
    xp = get_namespace(points.t, mixture.whiteners)
    offsets = mixture.expand_to_components(points.t) - mixture.means
    log_peaks = xp.log(xp.diagonal(mixture.whiteners, axis1=1, axis2=2) / np.sqrt(2 * np.pi))
    log_terms = mixture.expand_to_components(points.log_jacobian)
    if mixture.has_levels:
        offsets = xp.where(points.is_level, 0, offsets)
        log_terms = log_terms + _compute_log_state_terms(mixture, points, log_peaks)
    z = multiply_matrices(mixture.whiteners, offsets)
    squared_distances = sum(row**2 for row in z.swapaxes(0, 1))
    log_constants = mixture.log_weights + log_peaks.sum(1)
    return log_terms + log_constants[:, None] - squared_distances / 2, z


def _compute_log_state_terms(
    mixture: DensityMixture, points: _TransformedPoints, log_peaks: AnyArray
) -> AnyArray:
    """Return the states' log probabilities, less the Gaussian's factor on each axis at a level."""
    xp = get_namespace(points.t, mixture.whiteners)
    total = 0.0
    for i, probabilities in enumerate(mixture.state_probabilities):
        if mixture.axes[i].kind == "continuous":
            continue
        log_probabilities = xp.log(xp.maximum(probabilities, _MIN_PROBABILITY))
        # An image only returns continuous mass to the domain.
        at_levels = log_probabilities[:, :-1] - log_peaks[:, i, None]
        at_levels = xp.where(mixture.is_image[:, i, None], -xp.inf, at_levels)
        table = xp.concatenate([at_levels, log_probabilities[:, -1:]], axis=1)
        total = total + table[:, points.states[i]]
    return total


def _sum_components(mixture: DensityMixture, points: _TransformedPoints) -> AnyArray:
    def sum_block(block: _TransformedPoints) -> AnyArray:
        return compute_logsumexp(compute_log_terms(mixture, block)[0])

    return map_in_blocks(sum_block, points, mixture.values_per_point) + points.offset


_sum_components_compiled = jax.jit(_sum_components)
