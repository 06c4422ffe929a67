"""A width for each sample."""

import jax.numpy as jnp

from parzax import kde
from parzax._utils.checks import Checks
from parzax._utils.types import Array, ArrayLike, Float, Interval, Real
from parzax.kernels import Kernel, gaussian


def abramson(
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, " n"]:
    """`scales` that widen the kernels where samples are sparse: `sₙ ∝ p(xₙ)^(-1/2)`.

    `p` is the estimate with this `bandwidth`. The scales have a weighted geometric mean of 1.

    Args:
        data: Samples, `(N,)` or `(N, d)`.
        bandwidth: That of the pilot estimate `p`: a scalar, `(d,)` or `(d, d)`.
        kernel: As in `kde.logpdf`, as are `weights`, `scales`, `bounds` and `period`.

    References:
        Abramson, On bandwidth variation in kernel estimates: a square root law, 1982.

    >>> int(abramson([0.0, 0.1, 0.2, 5.0], 0.5).argmax())  # the lone sample
    3
    """
    pilot = kde.logpdf(
        data,
        data,
        bandwidth,
        kernel=kernel,
        weights=weights,
        scales=scales,
        bounds=bounds,
        period=period,
    )
    fractions = jnp.ones_like(pilot) if weights is None else Checks().weights(weights, len(pilot))
    return apply_square_root_law(pilot, jnp.asarray(fractions, pilot.dtype))


def apply_square_root_law(log_density: Array, weights: Array) -> Array:
    """Return `p^(-1/2)` for each sample, scaled to a weighted geometric mean of 1."""
    has_weight = weights > 0  # a sample without weight may lie where there is no density
    mean = (weights * jnp.where(has_weight, log_density, 0)).sum() / weights.sum()
    return jnp.exp(jnp.where(has_weight | jnp.isnan(mean), mean - log_density, 0) / 2)
