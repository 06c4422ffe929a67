"""Axis-wise changes of variable under which a density is closer to normal.

They shorten heavy tails and remove skew. At a boundary, their Jacobian lets reflected components
follow the slope of the density.

References:
    Jones and Pewsey, Sinh-arcsinh distributions, 2009.
    Marron and Ruppert, Transformations to reduce boundary bias in kernel density estimation, 1994.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from parzax._utils.arrays import get_namespace
from parzax._utils.types import AnyArray

MAX_COORDINATE = 1e18  # in standard units; its square still fits in float32
LOG_POWER = 0.01  # the power at which the transform is a logarithm for all practical purposes
_MAX_EXPONENT = 28.0  # keeps the narrowest component's squared distance within float32
_MIN_POLE_DISTANCE = 1e-6  # from a boundary of the unit interval; float32 resolves no less
_MIN_LOG_SCALE = 1e-12
_SERIES_THRESHOLD = 0.02
_PENALTY = 0.02  # nats for each squared parameter, which fixes those that the data leave free
_FINITE_DIFFERENCE_STEP = 1e-6

# The parameters of `fit_transform` are the center, scale and power, the normal density's mean and
# standard deviation, the tail, and on an interval the distances of the two poles.
_PARAMETER_BOUNDS = ((-4, 4), (-9, 4), (-6, 2), (-4, 4), (-1, 2), (-3, 9), (-13, 3), (-13, 3))
_INITIAL_PARAMETERS = (
    (0, 0, 0, 0, 0, 0, 0, 0),  # identity
    (0, -1, -0.5, 0, 0, 0, 0, 0),  # slightly heavy tails
    (0, 0, -2, 0, 0, 0, 0, 0),  # heavy tails
    (0, 0, 0, 0, 0, 6, 0, 0),  # Cauchy
    (0, -4, -3, 0, 0, 0, 0, 0),  # logarithm
    (-1.5, 0, -1, 0, 0, 0, 0, 0),  # positive skew
    (1.5, 0, -1, 0, 0, 0, 0, 0),  # negative skew
)


class MarginalTransform(NamedTuple):
    """`s = sinh(power · asinh((v - center) / scale)) / power`, and `t² = log(1 + tail s²) / tail`.

    The first step sets skew and kurtosis, and the second makes Student's tails nearly normal.
    `v` is the input `u`. On an axis bounded by 0 and 1, it is a logit with its poles at
    `-low_pole` and `1 + high_pole`; those two fields are 0 on any other axis.
    """

    center: AnyArray = 0.0
    scale: AnyArray = 1.0
    power: AnyArray = 1.0
    tail: AnyArray = 0.0
    low_pole: AnyArray = 0.0
    high_pole: AnyArray = 0.0

    def apply(self, u: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Return `t` and `log(dt/du)`."""
        xp = get_namespace(u, *self)
        is_interval = self.low_pole > 0
        left = xp.where(is_interval, u + self.low_pole, 1)
        right = xp.where(is_interval, 1 - u + self.high_pole, 1)
        v = xp.where(is_interval, xp.log(left / right) / 2, u)
        inner = xp.arcsinh((v - self.center) / self.scale)
        outer = xp.clip(self.power * inner, -_MAX_EXPONENT, _MAX_EXPONENT)
        s = xp.sinh(outer) / self.power
        y = self.tail * s**2
        shrinkage = xp.sqrt(_divide_by_argument(xp.log1p, y, [1, -1 / 2, 1 / 3, -1 / 4]))
        logit_derivative = (1 / left + 1 / right) / 2
        derivative = logit_derivative / self.scale * xp.cosh(outer) / xp.cosh(inner) / shrinkage
        return s * shrinkage, xp.log(derivative) - xp.log1p(y)

    def apply_inverse(self, t: AnyArray) -> AnyArray:
        """Return `u`."""
        xp = get_namespace(t, *self)
        y = xp.minimum(self.tail * t**2, 2 * _MAX_EXPONENT)
        s = t * xp.sqrt(_divide_by_argument(xp.expm1, y, [1, 1 / 2, 1 / 6, 1 / 24]))
        limit = np.log(MAX_COORDINATE)
        inner = xp.clip(xp.arcsinh(self.power * s) / self.power, -limit, limit)
        v = self.center + self.scale * xp.sinh(inner)
        fraction = xp.exp(-xp.logaddexp(0, -2 * v))
        on_interval = fraction * (1 + self.low_pole + self.high_pole) - self.low_pole
        return xp.where(self.low_pole > 0, on_interval, v)


class Bijector(NamedTuple):
    """From the data's units `x` to standard units `u`, and through `transform` to `t`."""

    origin: AnyArray
    unit: AnyArray
    transform: MarginalTransform

    def apply(self, x: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Return `t` and `log(dt/dx)`."""
        xp = get_namespace(x, self.origin, self.unit)
        u = xp.clip((x - self.origin) / self.unit, -MAX_COORDINATE, MAX_COORDINATE)
        t, log_jacobian = self.transform.apply(u)
        return t, log_jacobian - xp.log(self.unit)

    def apply_inverse(self, t: AnyArray) -> AnyArray:
        """Return `x`."""
        return self.origin + self.unit * self.transform.apply_inverse(t)

    def apply_to_limits(self, x: AnyArray) -> AnyArray:
        """Return `t` at coordinates that may be infinite."""
        xp = get_namespace(x, self.origin)
        t, _ = self.apply(xp.where(xp.isinf(x), self.origin, x))
        return xp.where(xp.isinf(x), x, t)


def stack_transforms(transforms: Sequence[MarginalTransform]) -> MarginalTransform:
    """Combine one transform for each axis into one whose fields are `(d, 1)`."""
    fields = np.array(transforms, float).reshape(-1, len(MarginalTransform._fields))
    return MarginalTransform(*fields.T[..., None])


def make_log_transform(
    u: np.ndarray, weights: np.ndarray, boundaries: np.ndarray, scale: float
) -> MarginalTransform:
    """Return a transform that is logarithmic in the tails and towards finite boundaries.

    Args:
        u: Sorted values in standard units, `(n,)`.
        weights: Their weights, which sum to 1.
        boundaries: The low and the high boundary, infinite where there is none.
        scale: The half-width of the linear region about 0, on an axis without boundaries.
    """
    distances = abs(np.interp([0.01, 0.99], np.cumsum(weights), u) - boundaries)
    is_bounded = np.isfinite(boundaries)
    if is_bounded.all():
        low_pole, high_pole = np.maximum(distances, _MIN_POLE_DISTANCE)
        return MarginalTransform(low_pole=low_pole, high_pole=high_pole)
    if is_bounded.any():
        scale = max(distances[is_bounded][0], _MIN_LOG_SCALE)
    return MarginalTransform(scale=scale, power=LOG_POWER)


def fit_transform(
    u: np.ndarray, weights: np.ndarray, boundaries: np.ndarray, sample_size: float, min_scale: float
) -> MarginalTransform:
    """Return the transform under which a reflected normal density has the highest likelihood.

    `sample_size` scales the penalty. `min_scale` is the least standard deviation of a component:
    a narrower linear region would magnify tied values, and a component that kept its minimum
    width there would spread over hundreds of orders of magnitude elsewhere. The other arguments
    are those of `make_log_transform`.
    """
    boundaries = boundaries[np.isfinite(boundaries)]
    parameter_count = 8 if len(boundaries) == 2 else 6
    compute_losses = partial(_compute_losses, u, weights, boundaries, sample_size)
    bounds = np.array(_PARAMETER_BOUNDS[:parameter_count], float)
    bounds[1, 0] = np.log(np.clip(min_scale, *np.exp(bounds[1])))
    starts = np.array(_INITIAL_PARAMETERS, float).T[:parameter_count]
    starts = starts.clip(bounds[:, :1], bounds[:, 1:])
    result = minimize(
        partial(_compute_loss_and_gradient, compute_losses),
        starts[:, compute_losses(starts).argmin()],
        jac=True,
        bounds=bounds,
        options={"ftol": 0.003 / sample_size, "maxiter": 60},
    )
    return _make_transform(result.x)


def _make_transform(parameters: np.ndarray) -> MarginalTransform:
    low_pole = 0.0
    high_pole = 0.0
    if len(parameters) > 6:
        low_pole, high_pole = np.exp(parameters[6:]) + _MIN_POLE_DISTANCE
    return MarginalTransform(
        center=np.sinh(parameters[0]),
        scale=np.exp(parameters[1]),
        power=LOG_POWER + 2 * expit(parameters[2]),
        tail=np.exp(parameters[5] - 6),
        low_pole=low_pole,
        high_pole=high_pole,
    )


def _compute_losses(
    u: np.ndarray,
    weights: np.ndarray,
    boundaries: np.ndarray,
    sample_size: float,
    parameters: np.ndarray,
) -> np.ndarray:
    """Return the penalized negative log likelihood for each column of `parameters`."""
    transformed, log_jacobian = _make_transform(parameters[..., None]).apply(np.r_[u, boundaries])
    t, mirrors = np.split(transformed, [len(u)], axis=1)
    # The normal density's parameters are relative to the sample's moments, so they stay near 0.
    sample_mean = t @ weights
    sample_std = np.sqrt((t - sample_mean[:, None]) ** 2 @ weights)
    mean = (sample_mean + sample_std * parameters[3])[:, None]
    std = (sample_std * np.exp(parameters[4]))[:, None]
    images = np.array([t, *(2 * mirror[:, None] - t for mirror in mirrors.T)])
    log_density = np.logaddexp.reduce(-(((images - mean) / std) ** 2) / 2)
    log_density += log_jacobian[:, : len(u)] - np.log(std)
    return _PENALTY * (parameters**2).sum(0) / sample_size - log_density @ weights


def _compute_loss_and_gradient(
    compute_losses: Callable[[np.ndarray], np.ndarray], parameters: np.ndarray
) -> tuple[float, np.ndarray]:
    shifted = parameters[:, None] + _FINITE_DIFFERENCE_STEP * np.eye(len(parameters))
    losses = compute_losses(np.column_stack([parameters, shifted]))
    return losses[0], (losses[1:] - losses[0]) / _FINITE_DIFFERENCE_STEP


def _divide_by_argument(function: Callable, y: AnyArray, coefficients: list[float]) -> AnyArray:
    """Return `function(y) / y`, from its series where the quotient would lose its derivatives."""
    xp = get_namespace(y)
    is_small = y < _SERIES_THRESHOLD
    small_y = xp.where(is_small, y, 0)
    large_y = xp.where(is_small, 1, y)
    series = sum(coefficient * small_y**i for i, coefficient in enumerate(coefficients))
    return xp.where(is_small, series, function(large_y) / large_y)
