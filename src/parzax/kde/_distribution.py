"""The estimate as a distribution: its mass, quantiles, draws and density levels."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum import pairs
from parzax._kernel_sum.dispatch import evaluate_density
from parzax._kernel_sum.pairs import Metric, Points, Queries, Samples
from parzax._kernel_sum.tiling import map_queries, weighted_sum
from parzax._kernel_sum.windows import (
    KernelEstimate,
    get_query_shape,
    make_queries,
    make_windows,
    select_axes,
)
from parzax._utils.arrays import (
    as_value,
    get_namespace,
    on_host,
    pad,
    padded_length,
    remove_padding,
    reshape_on_host,
    stop_gradient,
)
from parzax._utils.checks import check_count
from parzax._utils.compiling import on_any_mesh, tuned_jit
from parzax._utils.roots import find_root
from parzax._utils.series import sum_series
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Interval, Key, Real
from parzax.kde._arguments import forbid_derivative, wrap_cdf_queries
from parzax.kernels import Kernel, gaussian

_DRAW_DERIVATIVE_MESSAGE = (
    "draws have no derivative in `weights`: pass `jax.lax.stop_gradient(weights)`, and "
    "weight each draw by `exp(logpdf - stop_gradient(logpdf))`"
)


@on_any_mesh
def cdf(
    x: Real[ArrayLike, "..."],
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "..."]:
    """Return the mass at or below `x` on every axis: `Σ wₙ Πᵢ K((xᵢ - xₙᵢ) / hᵢ)`.

    `K` is the kernel's distribution function. On a periodic axis the mass is counted from 0, and
    starts again after each period.

    Args:
        x: Queries: `(..., d)`, or any shape if `data` is `(N,)`.
        data: Samples, `(N,)` or `(N, d)`.
        bandwidth: A scalar or `(d,)`.
        kernel: As in `logpdf`, as are `weights`, `scales`, `bounds` and `period`.

    >>> float(cdf(0.0, [-1.0, 1.0], 0.3))
    0.5
    """
    windows = make_windows(data, bandwidth, kernel, weights, scales, bounds, period)
    if windows.bandwidth.ndim == 2:
        raise ValueError(
            "`bandwidth` cannot be a matrix here: correlated kernels have no simple cdf"
        )
    points = make_queries(windows, x)
    mass = _compute_cdf(windows, points) if points.size else jnp.zeros(0, windows.dtype)
    return windows.checks.guard(reshape_on_host(mass, get_query_shape(windows, x)))


def quantile(
    q: Real[ArrayLike, "*shape"],
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[ArrayLike, "*shape"]:
    """Return the `x` with `cdf(x) = q`, in the shape of `q`; for `(N, d)` data, on each axis.

    Args:
        q: Probabilities from 0 to 1, of any shape.
        data: Samples, `(N,)` or `(N, d)`.
        bandwidth: As in `logpdf`.
        kernel: As in `logpdf`, as are `weights`, `scales`, `bounds` and `period`.

    >>> round(float(quantile(0.975, [10.0], 1.0)), 2)
    11.96
    """
    windows = make_windows(data, bandwidth, kernel, weights, scales, bounds, period)
    q = windows.checks.fractions("q", q)
    marginals = [select_axes(windows, np.array([i])) for i in range(windows.dim)]
    rows = [_compute_axis_quantiles(marginal, q.ravel()) for marginal in marginals]
    quantiles = windows.coordinates(get_namespace(*rows).stack(rows, -1))
    shape = q.shape if windows.flat else (*q.shape, windows.dim)
    return windows.checks.guard(quantiles.reshape(shape))


def sample(
    key: Key[Array, ""],
    size: int,
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[ArrayLike, " size *d"]:
    """Return `size` draws, shaped like `data`. Each is a sample plus its kernel's noise.

    Draws are differentiable in `data`, `bandwidth` and `scales`. A derivative in `weights` raises
    `TypeError`, because a draw jumps from one kernel to another.

    Args:
        key: A JAX random key.
        size: The number of draws.
        data: Samples, `(N,)` or `(N, d)`.
        bandwidth: As in `logpdf`.
        kernel: As in `logpdf`, as are `weights`, `scales`, `bounds` and `period`.

    >>> sample(jax.random.key(0), 5, [[0.0, 7.0], [1.0, 8.0]], 0.1).shape
    (5, 2)
    """
    windows = make_windows(data, bandwidth, kernel, weights, scales, bounds, period)
    draws = windows.coordinates(_draw_points(key, check_count("size", size, minimum=0), windows).T)
    return windows.checks.guard(draws[:, 0] if windows.flat else draws)


def levels(
    key: Key[Array, ""],
    mass: Real[ArrayLike, "*shape"],
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    draws: int = 2**14,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    scales: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "*shape"]:
    """Return, for each `mass`, the density above which that much of the estimate lies.

    These are the contours of the highest-density regions. They are quantiles of the density at
    random draws, so the mass enclosed has a standard error of at most `0.5 / √draws`. As
    with `sample`, there is no derivative in `weights`.

    Args:
        key: A JAX random key.
        mass: Probabilities from 0 to 1, of any shape.
        data: Samples, `(N,)` or `(N, d)`.
        bandwidth: As in `logpdf`.
        draws: The number of random draws.
        kernel: As in `logpdf`, as are `weights`, `scales`, `bounds` and `period`.

    References:
        Hyndman, Computing and graphing highest density regions, 1996.

    >>> round(float(levels(jax.random.key(0), 0.95, [0.0], 1.0)), 2)  # the density at 1.96
    0.06
    """
    windows = make_windows(data, bandwidth, kernel, weights, scales, bounds, period)
    mass = windows.checks.fractions("mass", mass)
    points = _draw_points(key, check_count("draws", draws), windows)
    density = evaluate_density(windows, points, log=False)
    return windows.checks.guard(jnp.quantile(density, 1 - jnp.asarray(mass, density.dtype)))


def _compute_cdf(windows: KernelEstimate, x: AnyArray) -> Array:
    domain = windows.domain
    reach = 2 * windows.kernel.radius * windows.widths[:, None]
    low = windows.extent[0] - reach
    high = windows.extent[1] + reach
    if domain is not None:
        xp = get_namespace(x, low, *domain)
        x = wrap_cdf_queries(domain, x)
        low = xp.where(domain.low > -np.inf, domain.low, low)
        high = xp.where(domain.high < np.inf, domain.high, high)
    if not on_host(x) or np.isinf(x).any() or domain is not None:
        xp = get_namespace(x, low, high)  # `clip` would halve the gradient at a bound
        x = xp.where(x < low, low, xp.where(x > high, high, x))
    queries, samples, metric = pairs.to_device(windows, x)
    mass = _sum_masses(windows.kernel, *pairs.pad_on_host(queries, samples), metric)
    return remove_padding(mass, x.shape[1])


@tuned_jit()
def _sum_masses(kernel: Kernel, queries: Queries, samples: Samples, metric: Metric) -> Array:
    def sum_query_tile(part: Queries) -> Array:
        def compute_tile(sample_tile: Samples) -> Array:
            term = partial(_compute_axis_mass, kernel, sample_tile.inverse_scales)
            return pairs.reduce_axes(jnp.multiply, 1, term, part.points, sample_tile.points, metric)

        return weighted_sum(compute_tile, part, samples)

    mass = map_queries(sum_query_tile, queries, samples)
    # Clipping a rounding error must not remove the gradient.
    return mass + stop_gradient(jnp.clip(mass, 0, 1) - mass)


def _compute_axis_mass(
    kernel: Kernel, inverse_scales: Array | None, query: Points, sample: Points, metric: Metric
) -> Array:
    if metric.images is None:
        offsets = pairs.compute_offsets(query, sample) * metric.inverse
        return kernel.cdf(pairs.apply_scales(offsets, inverse_scales))
    args = (query, sample, metric, inverse_scales)
    return sum_series(partial(_compute_image_mass, kernel), metric.images.total, args)


def _compute_image_mass(kernel: Kernel, number: Array, args: tuple) -> Array:
    """The mass over the image of the interval from the low bound to each query."""
    query, sample, (inverse, images), inverse_scales = args
    image = images.first + number

    def compute_mass_below(offset: Array) -> Array:
        return kernel.cdf(pairs.apply_scales(offset * inverse, inverse_scales))

    is_reflected = (image % 2 == 1) & ~images.periodic
    # The low bound's image is the near or the far end of that image's span.
    bound = compute_mass_below((image + is_reflected) * images.span - sample.below[:, None])
    bound = jnp.where(images.first < 0, bound, is_reflected)
    end = compute_mass_below(pairs.compute_image_offsets(image, query, sample, images.span))
    return jnp.where(is_reflected, bound - end, end - bound)


def _compute_axis_quantiles(windows: KernelEstimate, q: AnyArray) -> AnyArray:
    """One axis's quantiles, each found in bandwidths from the sample that has that rank.

    The two are at most one kernel radius apart, so no other sample's distance costs precision.
    """
    data = windows.data[0]
    length = len(q)
    dtype = windows.dtype
    reach = windows.kernel.radius * windows.widths[0]
    domain = windows.domain
    boundaries = (-np.inf, np.inf) if domain is None else (domain.low[0, 0], domain.high[0, 0])
    xp = get_namespace(q, data, windows.weights, reach, *boundaries)
    order = get_namespace(data).argsort(stop_gradient(data))
    ranks = stop_gradient(xp.cumsum(xp.asarray(windows.sample_weights)[order]))
    interior_q = xp.where((q == 0) | (q == 1), 0.5, q)
    if on_host(interior_q) and length > 8:
        interior_q = pad(interior_q, padded_length(length))
    anchor_ranks = xp.searchsorted(ranks, stop_gradient(interior_q) * ranks[-1])
    anchors = stop_gradient(xp.asarray(data)[xp.asarray(order)[anchor_ranks]])

    unit = stop_gradient(windows.bandwidth[0])
    distances = xp.stack(
        [
            xp.where(xp.isinf(bound), side * reach, bound - anchors)
            for side, bound in zip((-1, 1), boundaries, strict=True)
        ]
    )
    queries, samples, metric = pairs.to_device(windows, anchors[None])
    if on_host(samples.points.high):
        samples = pairs.pad_samples(samples, padded_length(windows.size))
    bracket = stop_gradient(distances / unit).clip(-pairs.FAR, pairs.FAR).astype(dtype)
    args = (
        interior_q.astype(dtype),
        1 / stop_gradient(metric.inverse),
        queries.points,
        samples,
        metric,
    )
    steps = _invert_cdf(windows.kernel, bracket, args)
    result = (anchors + unit * as_value(steps))[:length]

    # A kernel without an edge reaches the boundaries, or infinity.
    edge = np.inf if windows.kernel.profile is None else reach
    first = xp.where(xp.isinf(boundaries[0]), windows.extent[0][0, 0] - edge, boundaries[0])
    last = xp.where(xp.isinf(boundaries[1]), windows.extent[1][0, 0] + edge, boundaries[1])
    xp = get_namespace(result, first, last, q)
    return xp.where(q == 0, first, xp.where(q == 1, last, result))


@tuned_jit()
def _invert_cdf(kernel: Kernel, bracket: Array, args: tuple) -> Array:
    return find_root(partial(_compute_excess_mass, kernel), bracket, args)


def _compute_excess_mass(kernel: Kernel, steps: Array, args: tuple) -> Array:
    """By how much the mass exceeds `q`, at these steps from the anchors."""
    q, unit, (high, low, below, above), samples, metric = args
    move = steps[None] * unit
    exits = (below, above)
    if metric.images is not None:
        inwards = jnp.where(metric.images.periodic, -move, move)
        exits = (below + inwards, above - inwards)
    points = Points(high, move if low is None else low + move, *exits)
    return _sum_masses(kernel, Queries(points), samples, metric) - q


def _draw_points(key: Array, size: int, windows: KernelEstimate) -> AnyArray:
    """`(d, size)` draws. They are put together on the host if they can be, in float64."""
    uniform, noise = _draw_noise(key, windows.kernel, windows.dim, padded_length(size))
    uniform = as_value(uniform)[:, :size]
    noise = as_value(noise)[:, :size]
    xp = get_namespace(uniform, windows.data, windows.weights, windows.scales, windows.bandwidth)
    # Two uniform numbers: one has too few bits to choose fairly among millions of samples.
    position = uniform[0] + uniform[1].astype(float if xp is np else windows.dtype) * 2.0**-23
    total = xp.cumsum(forbid_derivative(_DRAW_DERIVATIVE_MESSAGE, windows.sample_weights))
    indices = xp.searchsorted(total, position * total[-1], side="right")
    indices = xp.minimum(indices, xp.searchsorted(total, total[-1]))
    if windows.scales is not None:
        noise = noise * xp.asarray(windows.scales)[indices]
    bandwidth = windows.bandwidth
    steps = (
        bandwidth[:, None] * noise if bandwidth.ndim == 1 else (bandwidth[..., None] * noise).sum(1)
    )
    draws = xp.asarray(windows.data)[:, indices] + steps
    return draws if windows.domain is None else windows.domain.fold(draws)


@tuned_jit("kernel", "dim", "size")
def _draw_noise(key: Array, kernel: Kernel, dim: int, size: int) -> tuple[Array, Array]:
    choice_key, noise_key = jax.random.split(key)
    uniform = jax.random.uniform(choice_key, (2, size), jnp.float32)
    return uniform, kernel.sample(noise_key, (dim, size))
