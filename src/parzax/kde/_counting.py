"""The other two forms of `p = K / (N V)`: fixed cells, and a fixed count."""

import math

import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.neighbors import find_nearest
from parzax._kernel_sum.windows import get_query_shape, make_queries, make_windows, wrap_queries
from parzax._utils.arrays import get_namespace, segment_sum, stop_gradient
from parzax._utils.checks import check_count
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Interval, Real
from parzax.kde._arguments import resolve_grid_sizes
from parzax.kde._grid import grid_limits
from parzax.kernels import box


def histogram(
    data: Real[ArrayLike, " n *d"],
    bins: int | tuple[int, ...] = 32,
    *,
    limits: Interval | None = None,
    weights: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> tuple[tuple[AnyArray, ...], Array]:
    """The edges on each axis, and the density in each cell.

    As in `grid`, samples outside `limits` still count towards `N`. The last cell is closed.

    Args:
        data: Samples, `(N,)` or `(N, d)`.
        bins: Cells on each axis, or one number for all.
        limits: `(low, high)`, each a scalar or `(d,)`; by default the samples' range.
        weights: As in `logpdf`, as are `bounds` and `period`.

    >>> histogram([0.0, 0.5, 1.5, 2.0], 2)[1].tolist()
    [0.5, 0.5]
    """
    windows = make_windows(data, 1.0, box, weights, None, bounds, period)
    sizes = resolve_grid_sizes("bins", bins, windows.dim, 1)
    low, high = grid_limits(windows, limits, 0.0)
    windows.checks.require((low < high).all(), "`data` has no spread: give `limits`")
    x = windows.data
    xp = get_namespace(windows.data, low, high, windows.weights)
    if windows.domain is not None:  # to the period that the limits start on
        period_length = xp.where(windows.domain.periodic, windows.domain.span, 1)
        x = xp.where(windows.domain.periodic, low + (x - low) % period_length, x)
    edges = tuple(xp.linspace(low[i, 0], high[i, 0], n + 1) for i, n in enumerate(sizes))
    cells = [
        xp.searchsorted(edge, row, side="right") - 1 for edge, row in zip(edges, x, strict=True)
    ]
    flat = xp.ravel_multi_index(tuple(cells), sizes, mode="clip")
    inside = ((x >= low) & (x <= high)).all(0)
    if windows.weights is None:  # integers, as a float32 count stalls
        mass = segment_sum(inside.astype(np.int32), flat, math.prod(sizes)) / windows.size
    else:
        unit = stop_gradient(windows.weights.max())  # equal ones then sum without float32 drift
        mass = unit * segment_sum(inside * (windows.weights / unit), flat, math.prod(sizes))
    density = mass.reshape(sizes) * math.prod(sizes) / (high - low).prod()
    edges = tuple(windows.coordinates(edge, i) for i, edge in enumerate(edges))
    return windows.checks.guard((edges, jnp.asarray(density.astype(windows.dtype))))


def knn(
    x: Real[ArrayLike, "..."],
    data: Real[ArrayLike, " n *d"],
    k: int,
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "..."]:
    """The fraction of the `k` nearest samples, over the volume of the ball that holds them.

    A sample's nearest images in the boundaries count as samples. This estimate does not integrate
    to 1, and is infinite where `k` samples coincide with the query.

    Args:
        x: Queries: `(..., d)`, or any shape if `data` is `(N,)`.
        data: Samples, `(N,)` or `(N, d)`.
        k: The number of neighbors.
        weights: As in `logpdf`, as are `bounds` and `period`.

    >>> round(float(knn(0.0, [-1.0, 0.5, 2.0, 9.0], 2)), 3)
    0.25
    """
    windows = make_windows(data, 1.0, box, weights, None, bounds, period)
    enough = (windows.sample_weights > 0).sum() >= check_count("k", k)
    windows.checks.require(enough, "`k` is more than the number of samples that have weight")
    points, inside = wrap_queries(windows, make_queries(windows, x))
    fraction, radius = find_nearest(windows, points, k)
    xp = get_namespace(fraction, radius, inside)
    dim = windows.dim
    log_ball = dim / 2 * math.log(math.pi) - math.lgamma(dim / 2 + 1)
    with np.errstate(over="ignore", divide="ignore"):
        density = xp.where(inside, fraction * xp.exp(-log_ball - dim * xp.log(radius)), 0)
        density = density.astype(windows.dtype).reshape(get_query_shape(windows, x))
    return windows.checks.guard(jnp.asarray(density))
