"""A fitted density as a NumPyro distribution. Only `Density.to_numpyro` imports this module."""

import math
from typing import TYPE_CHECKING, Any, NoReturn

import jax.numpy as jnp
import numpy as np

from parzax._utils.types import Array, ArrayLike

try:
    from numpyro.distributions import Distribution, constraints
    from numpyro.distributions.transforms import biject_to
    from numpyro.distributions.util import validate_sample
except ImportError as error:
    raise ImportError("`Density.to_numpyro` needs NumPyro: pip install numpyro") from error

if TYPE_CHECKING:
    from parzax.kde._fitted import Density


class FittedDistribution(Distribution):
    """The distribution of a `Density`."""

    pytree_data_fields = ("density", "_support")

    def __init__(self, density: "Density", support: constraints.Constraint) -> None:
        self.density = density
        self._support = support
        super().__init__(batch_shape=(), event_shape=density.event_shape)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:  # type: ignore[override]
        return self._support

    @property
    def mean(self) -> Array:
        return jnp.asarray(self.density.mean())

    @property
    def variance(self) -> Array:
        covariance = jnp.asarray(self.density.covariance())
        return covariance.diagonal() if self.event_shape else covariance

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        draws = self.density.sample(key, math.prod(sample_shape))
        return jnp.asarray(draws.reshape(*sample_shape, *self.event_shape))

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return self.density.logpdf(self._add_event_axis(value))

    def cdf(self, value: ArrayLike) -> Array:
        return self.density.cdf(self._add_event_axis(value))

    def icdf(self, q: ArrayLike) -> Array:
        return jnp.asarray(self.density.quantile(q))

    def _add_event_axis(self, value: Any) -> Any:
        """Keep a trailing batch axis of length 1 from being read as the event's axis."""
        if self.event_shape or not np.ndim(value):
            return value
        return value[..., None]


class _PointMassSupport(constraints.Constraint):
    """Bounds with point masses inside, which a gradient-based sampler would never visit."""

    def __init__(self, bounds: constraints.Constraint) -> None:
        self.bounds = bounds

    @property
    def event_dim(self) -> int:
        return self.bounds.event_dim

    def __call__(self, x: Any) -> Any:
        return self.bounds(x)

    def feasible_like(self, prototype: Any) -> Any:
        return self.bounds.feasible_like(prototype)

    def tree_flatten(self) -> tuple[tuple, tuple]:
        return (self.bounds,), (("bounds",), {})


@biject_to.register(_PointMassSupport)
def _refuse_bijection(_: _PointMassSupport) -> NoReturn:
    raise ValueError(
        "the density has point masses or categories, which a gradient-based sampler cannot visit: "
        "condition on them with `given`, or fit with `point_masses=False`"
    )


def make_distribution(
    density: "Density", low: np.ndarray, high: np.ndarray, *, is_continuous: bool
) -> FittedDistribution:
    """Return the distribution of `density`, whose axes have the `(d,)` bounds `low` and `high`."""
    intervals = [_make_constraint(*bounds) for bounds in zip(low, high, strict=True)]
    if not density.event_shape:
        support = intervals[0]
    elif np.isinf([low, high]).all():
        support = constraints.real_vector
    else:
        support = constraints.independent(constraints.cat(intervals, dim=-1), 1)
    return FittedDistribution(density, support if is_continuous else _PointMassSupport(support))


def _make_constraint(low: float, high: float) -> constraints.Constraint:
    if math.isinf(low) and math.isinf(high):
        return constraints.real
    if math.isinf(high):
        return constraints.greater_than_eq(float(low))
    if math.isinf(low):
        return constraints.less_than_eq(float(high))
    return constraints.interval(float(low), float(high))
