"""The density at arbitrary points, in time linear in samples plus queries."""

import math

import jax.numpy as jnp

from parzax._kernel_sum.dispatch import evaluate_density
from parzax._kernel_sum.domain import Domain, Images, compute_image
from parzax._kernel_sum.windows import (
    KernelEstimate,
    get_query_shape,
    make_queries,
    make_windows,
    wrap_queries,
)
from parzax._utils.arrays import (
    get_namespace,
    matmul_any,
    on_host,
    pad,
    padded_length,
    remove_padding,
    reshape_on_host,
    stop_gradient,
)
from parzax._utils.checks import check_count
from parzax._utils.compiling import tuned_jit
from parzax._utils.limits import GRID_CELLS
from parzax._utils.series import sum_series
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Interval, Real
from parzax.kde import _lattice
from parzax.kernels import Kernel, gaussian

_TRACED_NODES = {1: 2**14, 2: 1024, 3: 192}


def approximate_pdf(
    x: Real[ArrayLike, "..."],
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    tolerance: float = 1e-3,
    nodes: int | None = None,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "..."]:
    """`pdf` for `d ≤ 3`, by binning, convolution and interpolation.

    Args:
        tolerance: The error allowed, relative to the density's peak; from 1e-5 to 0.1. It holds
            for any data with the Gaussian kernel. A kernel with corners meets it where many
            kernels overlap, but rounds off the corners of an isolated kernel.
        nodes: The lattice's size on each axis. It is worked out unless the data or the bandwidth
            are traced; there it has a default, and the result is NaN if that is too few.

    The other arguments are those of `logpdf`.

    >>> round(float(approximate_pdf([0.0], [0.0], 1.0)[0]), 2)
    0.4
    """
    windows = make_windows(data, bandwidth, kernel, weights, None, bounds, period)
    if windows.dim > 3:
        raise ValueError(f"`data` has {windows.dim} columns; a lattice takes 3 at most: use `pdf`")
    if not 1e-5 <= tolerance <= 0.1:
        raise ValueError(f"`tolerance` must lie between 1e-5 and 0.1, not {tolerance}")
    density = approximate_density(windows, make_queries(windows, x), tolerance, nodes)
    return reshape_on_host(density, get_query_shape(windows, x))


def approximate_density(
    windows: KernelEstimate, x: AnyArray, tolerance: float, nodes: int | None = None
) -> Array:
    length = x.shape[1]
    dtype = windows.dtype
    kernel = windows.kernel
    if length * windows.size <= 2**22:  # the exact sum is faster
        return evaluate_density(windows, x, log=False)
    queries = x
    x, inside = wrap_queries(windows, x)
    # In units of the bandwidth, the kernel is a product along the lattice's axes.
    xp = get_namespace(windows.bandwidth)
    bandwidth = windows.bandwidth
    inverse = xp.diag(1 / bandwidth) if bandwidth.ndim == 1 else xp.linalg.inv(bandwidth)
    data = matmul_any(inverse, windows.data - windows.centre)
    step = _choose_step(kernel, tolerance, windows.dim)
    radius = _compute_radius(kernel, tolerance)
    origin = stop_gradient(data.min(1, keepdims=True)) - radius - 2 * step
    required_nodes = (stop_gradient(data.max(1)) + radius - origin[:, 0]) / step + 3
    if on_host(required_nodes) and length * windows.size <= min(100 * required_nodes.prod(), 2**33):
        return evaluate_density(windows, queries, log=False)  # faster than so large a lattice
    shape = _choose_shape(windows, required_nodes, nodes)
    counts = _lattice.bin_points(data, windows.weights, origin, step, shape, dtype, exact=True)

    volume = xp.exp(windows.log_volume) * (windows.size if windows.weights is None else 1)
    factor = get_namespace(inside, volume).where(inside, 1 / volume, 0).astype(dtype)
    unit = stop_gradient(windows.widths)[:, None]
    x = ((x - windows.centre) / unit).astype(dtype)
    if on_host(x, factor):
        x = pad(x, padded_length(length))
        factor = pad(factor, padded_length(length))
    domain = (
        None if windows.domain is None else windows.domain.transform_bounds(windows.centre, unit)
    )
    images = None if domain is None else windows.images()
    to_positions = ((inverse * unit.T / step).astype(dtype), (origin / step).astype(dtype))
    density = _convolve_and_interpolate(
        counts, x, factor, to_positions, step, domain, images, kernel=kernel
    )
    return windows.checks.guard(remove_padding(density.astype(dtype), length))


def _choose_step(kernel: Kernel, tolerance: float, dim: int) -> float:
    if kernel is gaussian:
        # On each axis, binning and interpolation each cost an isolated kernel 0.012 step³ at worst.
        return min(0.7, (tolerance / (0.03 * dim)) ** (1 / 3))
    return kernel.std * min(0.7, 2 * dim * math.sqrt(tolerance))


def _compute_radius(kernel: Kernel, tolerance: float) -> float:
    u, density = kernel.table
    return float(u[density >= density.max() * tolerance / 100].max())


def _choose_shape(
    windows: KernelEstimate, required_nodes: AnyArray, nodes: int | None
) -> tuple[int, ...]:
    if nodes is None and on_host(required_nodes):
        shape = tuple(_lattice.round_node_count(float(n)) for n in required_nodes)
    else:
        nodes = _TRACED_NODES[windows.dim] if nodes is None else check_count("nodes", nodes)
        shape = (nodes,) * windows.dim
        windows.checks.require(
            (required_nodes <= nodes).all(), "`nodes` are too few for this `tolerance`"
        )
    if math.prod(shape) > GRID_CELLS:
        raise ValueError(
            f"`data` spans too many bandwidths: the lattice would have {math.prod(shape):,} cells "
            f"and the limit is {GRID_CELLS:,}; raise `tolerance`, drop far outliers or use `pdf`"
        )
    return shape


@tuned_jit("kernel")
def _convolve_and_interpolate(
    counts: Array,
    x: Array,
    factor: Array,
    to_positions: tuple[Array, Array],
    step: Array,
    domain: Domain | None,
    images: Images | None,
    kernel: Kernel,
) -> Array:
    for axis in range(counts.ndim):
        counts = _convolve_axis(counts, axis, step, kernel)

    def interpolate_image(number: Array | int, args: tuple) -> Array:
        values, x, (matrix, origin), domain, images = args
        x = x if domain is None else compute_image(x, number, domain, images)
        positions = [sum(a * u for a, u in zip(row, x, strict=True)) for row in matrix]
        return _lattice.interpolate_lattice(values, jnp.stack(positions) - origin)

    args = (jnp.maximum(counts, 0), x, to_positions, domain, images)
    density = (
        interpolate_image(0, args)
        if images is None
        else sum_series(interpolate_image, images.total, args)
    )
    return jnp.where(jnp.isnan(x).any(0), jnp.nan, density * factor)


def _convolve_axis(counts: Array, axis: int, step: Array, kernel: Kernel) -> Array:
    """Convolve along one axis. The lattice's empty margins keep the ends from wrapping round."""
    node_count = counts.shape[axis]
    indices = jnp.arange(node_count)
    distance = jnp.minimum(indices, node_count - indices).astype(counts.dtype) * step
    if kernel is gaussian:
        width = _lattice.subtract_variance(1.0, kernel, 2 * _lattice.SPLINE_VARIANCE * step**2)
        taps = kernel.pdf(distance / width) / width
    else:  # means over cells keep the mass of a kernel with corners
        added_variance = (2 * _lattice.SPLINE_VARIANCE + 1 / 12) * step**2
        width = _lattice.subtract_variance(1.0, kernel, added_variance)
        upper_cdf = kernel.cdf((step / 2 - distance) / width)
        lower_cdf = kernel.cdf((-step / 2 - distance) / width)
        taps = (upper_cdf - lower_cdf) / step
    spectrum = jnp.fft.rfft(jnp.moveaxis(counts, axis, -1)) * jnp.fft.rfft(taps).real
    return jnp.moveaxis(jnp.fft.irfft(spectrum, node_count), -1, axis)
