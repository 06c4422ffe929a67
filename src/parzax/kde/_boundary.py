"""The estimate at a bound: reflected, or by a boundary kernel that follows the slope.

A reflected estimate is flat at the bound, so its bias there is of order `h`. A local linear fit has
the same `h²` bias as the interior. Its exponential form is used here, which is never negative:

    log p = log(p₀ / mass) - Σ mean (offset - mean) / variance

`p₀` is the estimate without boundaries, and the sum is over the axes. `mass`, `mean` and `variance`
describe the part of a kernel on the query that lies inside, and `offset` is the mean position of
the samples under that kernel.

References:
    Jones and Foster, A simple nonnegative boundary correction method for kernel density
    estimation, 1996.
"""

from typing import Literal, get_args

import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.dispatch import evaluate_density
from parzax._kernel_sum.domain import Domain
from parzax._kernel_sum.windows import KernelEstimate, scale_weights, wrap_queries
from parzax._utils.arrays import get_namespace, on_host, stop_gradient
from parzax._utils.compiling import tuned_jit
from parzax._utils.types import AnyArray, Array
from parzax.kernels import Kernel

Boundary = Literal["reflect", "linear"]

_QUADRATURE_NODE_COUNT = 24  # Gauss-Legendre, on each side of a kernel: moments to about 1e-6


def evaluate_with_boundary(
    windows: KernelEstimate,
    x: AnyArray,
    boundary: Boundary,
    log: bool,
    rest: AnyArray | None = None,
) -> Array:
    """`dispatch.evaluate_density`, with either treatment of the boundaries."""
    if not uses_linear_boundary(windows, boundary):
        return evaluate_density(windows, x, log, rest)
    assert windows.domain is not None
    x, inside = wrap_queries(windows, x)
    boundaries, periods = _split_domain(windows.domain)
    unbounded = windows._replace(domain=periods)
    widths = windows.bandwidth[:, None]
    dtype = windows.dtype
    plain = evaluate_density(unbounded, x, True, rest)
    xp = get_namespace(x, widths, *boundaries)
    radius = windows.kernel.radius
    distances = [
        xp.where(xp.isinf(bound), radius, xp.minimum(distance / widths, radius)).astype(dtype)
        for bound, distance in zip(
            boundaries[:2], boundaries.compute_bound_distances(x), strict=True
        )
    ]
    at_samples, at_queries = (
        _compute_bounded_coordinate(boundaries, points, widths, radius)
        for points in (windows.data, x)
    )
    value = plain
    for axis in range(windows.dim):
        if on_host(*boundaries) and np.isinf([boundaries.low[axis], boundaries.high[axis]]).all():
            continue
        # The samples' mean position is a ratio of two estimates, one weighted by their positions.
        reweighted, total = scale_weights(unbounded, at_samples[axis])
        weighted = evaluate_density(reweighted, x, True, rest)
        parts = (total.astype(dtype), at_queries[axis].astype(dtype))
        value += _compute_log_correction(
            windows.kernel, plain, weighted, *parts, distances[0][axis], distances[1][axis]
        )
    value = jnp.where(inside, value, -jnp.inf)
    return value if log else jnp.exp(value)


def uses_linear_boundary(windows: KernelEstimate, boundary: Boundary) -> bool:
    """Whether the linear kernel is asked for, and there are boundaries for it."""
    if boundary not in get_args(Boundary):
        raise ValueError(f"`boundary` must be 'reflect' or 'linear', not {boundary!r}")
    if boundary == "linear" and (windows.scales is not None or windows.bandwidth.ndim == 2):
        raise ValueError("`boundary='linear'` takes neither `scales` nor a `bandwidth` matrix")
    return boundary == "linear" and windows.domain is not None


def _split_domain(domain: Domain) -> tuple[Domain, Domain | None]:
    """A domain's boundaries alone, and its periods alone."""
    xp = get_namespace(*domain)

    def select_axes(is_kept: AnyArray) -> Domain:
        ends = xp.where(is_kept, domain.low, -np.inf), xp.where(is_kept, domain.high, np.inf)
        return Domain(*ends, domain.periodic & is_kept)

    has_periods = not on_host(domain.periodic) or domain.periodic.any()
    return select_axes(~domain.periodic), select_axes(domain.periodic) if has_periods else None


def _compute_bounded_coordinate(
    boundaries: Domain, x: AnyArray, widths: AnyArray, radius: float
) -> AnyArray:
    """A positive coordinate in bandwidths. It is constant far from the bounds, to stay small."""
    xp = get_namespace(x, widths, *boundaries)
    below, above = boundaries.compute_bound_distances(x)
    reach = stop_gradient(2 * radius * widths)
    last = xp.where(boundaries.span > 0, xp.clip(boundaries.span - reach, 0, reach), reach)
    coordinate = xp.where(below < reach, below, reach) + xp.where(above < last, last - above, 0)
    return 1 + coordinate / widths


@tuned_jit()
def _compute_log_correction(
    kernel: Kernel,
    plain: Array,
    weighted: Array,
    total: Array,
    position: Array,
    below: Array,
    above: Array,
) -> Array:
    """What one axis adds to the log density, with `below` and `above` bandwidths to its bounds."""
    nodes, fractions = (
        part.astype(plain.dtype) for part in np.polynomial.legendre.leggauss(_QUADRATURE_NODE_COUNT)
    )
    ends = jnp.stack([-below, above])[:, None]
    u = ends * (1 + nodes[:, None]) / 2
    terms = abs(ends) * fractions[:, None] / 2 * kernel.pdf(u)
    mass, first, second = ((terms * u**power).sum((0, 1)) for power in range(3))
    mean = first / mass
    variance = second / mass - mean**2
    has_density = plain > -jnp.inf
    offset = total * jnp.exp(jnp.where(has_density, weighted - plain, 0)) - position
    return -jnp.log(mass) - mean * (offset - mean) / variance
