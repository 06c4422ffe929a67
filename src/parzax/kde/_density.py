"""The exact kernel density estimate, and the densities derived from it."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.windows import (
    KernelEstimate,
    get_query_shape,
    make_queries,
    make_windows,
    select_axes,
)
from parzax._utils.arrays import get_namespace, reshape_on_host
from parzax._utils.compiling import on_any_mesh
from parzax._utils.types import Array, ArrayLike, Float, Interval, Real
from parzax.kde._arguments import resolve_axes
from parzax.kde._boundary import Boundary, evaluate_with_boundary
from parzax.kernels import Kernel, gaussian


@on_any_mesh
def logpdf(
    x: Real[ArrayLike, "..."],
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
    boundary: Boundary = "reflect",
) -> Float[Array, "..."]:
    """The log of `p(x) = Σₙ wₙ k((sₙA)⁻¹(x - xₙ)) / |det sₙA|`, accurate where `p` underflows.

    Args:
        x: Queries: `(..., d)`, or any shape if `data` is `(N,)`.
        data: Samples, `(N,)` or `(N, d)`.
        bandwidth: A scalar, `(d,)`, or an invertible `(d, d)` matrix `A`.
        kernel: The Parzen window on each axis.
        weights: Relative weights of the samples, `(N,)`.
        scales: A factor on the bandwidth for each sample, `(N,)`.
        bounds: `(low, high)`, each a scalar or `(d,)`, infinite on a free axis. Kernels reflect
            there, so that the density is 0 outside and has mass 1 inside.
        period: A scalar or `(d,)`, infinite on a free axis. Points may lie in any period.
        boundary: `"reflect"` makes the density flat at `bounds`. `"linear"` follows its slope
            there, but has a mass only near 1, and takes neither `scales` nor a matrix.

    Returns:
        A value for each query, differentiable in `x`, `data`, `bandwidth`, `weights` and `scales`.

    >>> round(float(logpdf(40, [0, 1], 0.5)), 1)
    -3042.9
    """
    windows = make_windows(data, bandwidth, kernel, weights, scales, bounds, period)
    return _evaluate_at(x, windows, boundary, log=True)


@on_any_mesh
def pdf(
    x: Real[ArrayLike, "..."],
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
    boundary: Boundary = "reflect",
) -> Float[Array, "..."]:
    """The density at `x`. The arguments are those of `logpdf`.

    >>> round(float(pdf(0, [5, 350], 10, period=360)), 5)
    0.0297
    """
    windows = make_windows(data, bandwidth, kernel, weights, scales, bounds, period)
    return _evaluate_at(x, windows, boundary, log=False)


@on_any_mesh
def leave_one_out(
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
    boundary: Boundary = "reflect",
) -> Float[Array, " n"]:
    """Each sample's log density under the others, `(N,)`. The options are those of `logpdf`.

    >>> leave_one_out([0.0, 1.0], 1.0).round(2).tolist() == logpdf([1, 1], [0], 1).round(2).tolist()
    True
    """
    windows = make_windows(data, bandwidth, kernel, weights, scales, bounds, period)
    weights = windows.sample_weights
    windows.checks.require((weights > 0).sum() > 1, "`data` and `weights` leave only one sample")
    # Summing the others from both sides stays exact where one weight is nearly all.
    xp = get_namespace(weights)
    zero = np.zeros(1, windows.dtype)
    before = xp.concatenate([zero, weights[:-1].cumsum()])
    after = xp.concatenate([weights[:0:-1].cumsum()[::-1], zero])
    return evaluate_with_boundary(windows, windows.data, boundary, True, before + after)


@on_any_mesh
def marginal(
    x: Real[ArrayLike, "..."],
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    axes: int | Sequence[int],
    *,
    log: bool = False,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
    boundary: Boundary = "reflect",
) -> Float[Array, "..."]:
    """The density of some `axes` alone, at queries `(..., len(axes))`, or numbers for one axis.

    `bandwidth` and the options describe the joint estimate, as in `logpdf`. A bandwidth matrix
    needs the Gaussian kernel, the only one whose marginals are then kernels of the same kind.

    >>> round(float(marginal([0.0], [[0.0, 7.0]], [1.0, 5.0], axes=0)[0]), 3)
    0.399
    """
    windows = make_windows(data, bandwidth, kernel, weights, scales, bounds, period)
    windows = select_axes(windows, resolve_axes("axes", axes, windows.dim))
    return _evaluate_at(x, windows._replace(flat=np.ndim(axes) == 0), boundary, log)


@on_any_mesh
def conditional(
    x: Real[ArrayLike, "..."],
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    given: int | Sequence[int],
    *,
    log: bool = False,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
    boundary: Boundary = "reflect",
) -> Float[Array, "..."]:
    """The density of the other axes of `x`, `(..., d)`, given its values on the axes `given`.

    It is NaN where the given values have no density. The other arguments are as in `marginal`.

    >>> round(float(conditional([[0.0, 0.0]], [[0.0, 0.0], [9.0, 9.0]], 1.0, given=0)[0]), 3)
    0.399
    """
    windows = make_windows(data, bandwidth, kernel, weights, scales, bounds, period)
    points = make_queries(windows, x)
    kept = resolve_axes("given", given, windows.dim)
    joint = evaluate_with_boundary(windows, points, boundary, log=True)
    ratio = joint - evaluate_with_boundary(
        select_axes(windows, kept), points[kept], boundary, log=True
    )
    return reshape_on_host(ratio if log else jnp.exp(ratio), get_query_shape(windows, x))


def _evaluate_at(x: ArrayLike, windows: KernelEstimate, boundary: Boundary, log: bool) -> Array:
    values = evaluate_with_boundary(windows, make_queries(windows, x), boundary, log)
    return reshape_on_host(values, get_query_shape(windows, x))
