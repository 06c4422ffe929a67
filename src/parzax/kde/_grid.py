"""The density on a regular grid, in time linear in the number of samples."""

import math
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.domain import Domain, Images, check_interval, compute_image
from parzax._kernel_sum.windows import KernelEstimate, make_windows
from parzax._utils.arrays import (
    einsum,
    get_namespace,
    matmul,
    on_host,
    pad,
    padded_length,
    reshape_on_host,
    stop_gradient,
)
from parzax._utils.compiling import tuned_jit
from parzax._utils.series import sum_series
from parzax._utils.types import AnyArray, Array, ArrayLike, Interval, Real
from parzax.kde import _lattice
from parzax.kde._approximate import approximate_density
from parzax.kde._arguments import DEFAULT_GRID_SIZES, resolve_grid_sizes
from parzax.kde._boundary import Boundary, evaluate_with_boundary, uses_linear_boundary
from parzax.kde._bulk import choose_default_extent, warn_of_cut_tails
from parzax.kernels import Kernel, gaussian

_MAX_NODES = {1: 2**15, 2: 2048, 3: 256}
_MAX_UNBINNED_SAMPLES = 512
_BLOCK_SIZE = 64  # points of a line that are filled at a time


class _Axes(NamedTuple):
    """The grid, in grid steps from its first point; every field is `(d,)`."""

    bandwidth: AnyArray
    cell: AnyArray  # the width that values are averaged over; 0 for plain values
    domain: Domain | None
    images: Images | None


def grid(
    data: Real[ArrayLike, " n *d"],
    bandwidth: Real[ArrayLike, "..."],
    *,
    size: int | tuple[int, ...] | None = None,
    limits: Interval | None = None,
    kernel: Kernel = gaussian,
    weights: Real[ArrayLike, " n"] | None = None,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
    boundary: Boundary = "reflect",
) -> tuple[tuple[AnyArray, ...], Array]:
    """The density on a grid in 1 to 3 dimensions.

    Where the grid is too coarse to resolve a kernel, each value is the mean over its cell, so
    that no mass is lost between points.

    Args:
        size: Points on each axis, or one number for all: by default 1024, 256 or 64.
        limits: `(low, high)`, each a scalar or `(d,)`. Samples outside still count. By default,
            and where infinite, the grid covers the kernels, the bounds or one period. If far
            tails would leave the bulk too few points, they are cut, and a warning gives their mass.

    The other arguments are those of `logpdf`.

    Returns:
        The `d` axes, and the density, indexed by them in that order.

    >>> (axis,), density = grid([0.0, 1.0], 0.5)
    >>> round(float(density.sum() * (axis[1] - axis[0])), 3)
    1.0
    """
    windows = make_windows(data, bandwidth, kernel, weights, None, bounds, period)
    if windows.dim > 3:
        raise ValueError(f"`data` has {windows.dim} columns; a grid takes 3 at most")
    sizes = resolve_grid_sizes(
        "size", DEFAULT_GRID_SIZES[windows.dim] if size is None else size, windows.dim, 2
    )
    bulk_windows = windows._replace(extent=choose_default_extent(windows, sizes))
    low, high = grid_limits(bulk_windows, limits, _compute_margin(kernel) * windows.widths[:, None])
    if bulk_windows.extent is not windows.extent:
        warn_of_cut_tails(windows, limits, low, high)
    step = (high - low) / (np.array(sizes)[:, None] - 1)
    axes = tuple(
        windows.coordinates(low[i] + step[i] * np.arange(n), i) for i, n in enumerate(sizes)
    )
    if uses_linear_boundary(windows, boundary) or windows.bandwidth.ndim == 2:
        return windows.checks.guard(
            (axes, _evaluate_pointwise(windows, sizes, low, step, boundary))
        )
    return windows.checks.guard((axes, _evaluate_separably(windows, sizes, low, step)))


def grid_limits(
    windows: KernelEstimate, limits: Interval | None, margin: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """`limits` as `(d, 1)` columns, filled in from the domain and the data."""
    ends = [windows.extent[0] - margin, windows.extent[1] + margin]
    given = [] if windows.domain is None else [windows.domain[:2]]
    if limits is not None:
        given.append(check_interval(windows.checks, "limits", limits, windows.dim, windows.origin))
    for pair in given:
        xp = get_namespace(*ends, *pair)
        ends = [xp.where(xp.isinf(new), old, new) for old, new in zip(ends, pair, strict=True)]
    if given:
        windows.checks.require((ends[0] < ends[1]).all(), "`limits` leave no room for a grid")
    return ends[0], ends[1]


@cache
def _compute_margin(kernel: Kernel) -> float:
    """Return a kernel's radius, but for 1e-5 of its mass on each side."""
    u, density = kernel.table
    tail = u[np.searchsorted(density.cumsum(), (1 - 1e-5) * density.sum())]
    return 1.02 * kernel.radius if kernel.profile else float(tail)


@cache
def _compute_max_step(kernel: Kernel) -> float:
    """The longest step, in bandwidths, at which plain values keep a kernel's mass within 0.3%."""
    u, density = kernel.table
    stride = 1
    while stride < len(u) // 8:
        sums = np.bincount(np.arange(len(u)) % (stride + 1), density) * (stride + 1)
        if abs(sums / density.sum() - 1).max() > 0.003:
            break
        stride += 1 + stride // 16
    return stride * float(u[1] - u[0]) / 1.07


def _evaluate_pointwise(
    windows: KernelEstimate,
    sizes: tuple[int, ...],
    low: AnyArray,
    step: AnyArray,
    boundary: Boundary,
) -> Array:
    """For bandwidth matrices and boundary kernels, which have no simple mean over a cell."""
    bandwidth = windows.bandwidth
    xp = get_namespace(low, step, bandwidth)
    matrix = xp.diag(bandwidth) if bandwidth.ndim == 1 else bandwidth
    # Plain values keep the mass if the step is short beside the kernel's thinnest direction.
    thinnest = xp.linalg.svd(stop_gradient(matrix / step), compute_uv=False)[-1]
    message = "`size` is too small to resolve this `bandwidth`: raise it, or narrow `limits`"
    windows.checks.require(thinnest * windows.kernel.std > 0.6, message)
    mesh = low + step * np.indices(sizes).reshape(len(sizes), -1)
    if windows.domain is not None:  # rounding must not put a point on a bound outside it
        upper_bound = windows.domain.high
        mesh = xp.where(
            (mesh > upper_bound) & (mesh < upper_bound + 1e-3 * step), upper_bound, mesh
        )
    if bandwidth.ndim == 2:
        return reshape_on_host(approximate_density(windows, mesh, 1e-3), sizes)
    return reshape_on_host(evaluate_with_boundary(windows, mesh, boundary, log=False), sizes)


def _evaluate_separably(
    windows: KernelEstimate, sizes: tuple[int, ...], low: AnyArray, step: AnyArray
) -> Array:
    """For axis-aligned kernels: one small matrix for each axis maps mass to the grid."""
    kernel = windows.kernel
    dtype = windows.dtype
    bandwidth = windows.bandwidth / step[:, 0]
    is_coarse = bandwidth * _compute_max_step(kernel) < 1
    domain = None if windows.domain is None else windows.domain.transform_bounds(low, step)
    images = None if domain is None else windows.images()
    scale = 1 / step.prod()
    is_binned = windows.size > _MAX_UNBINNED_SAMPLES
    if is_binned:
        origin, spacing, shape = _choose_lattice(windows, sizes, low, step)
        exact = math.prod(shape) > 2**20  # such a lattice needs long blocks
        mass = _lattice.bin_points(
            windows.data, windows.weights, origin, spacing, shape, dtype, exact
        )
        scale = scale / windows.size if windows.weights is None else scale
        origin = (origin - low) / step
        spacing = (spacing / step)[:, 0]
        sources = tuple(
            (origin[axis] + spacing[axis] * np.arange(node_count)).astype(dtype)
            for axis, node_count in enumerate(shape)
        )
        band = shape[0]
        if windows.dim == 1 and on_host(bandwidth, spacing) and domain is None:
            nodes_in_range = (_BLOCK_SIZE + 2 * kernel.radius * bandwidth[0]) / spacing[0]
            band = min(band, _lattice.round_node_count(min(band, float(nodes_in_range) + 4)))
        cell = spacing * (kernel is not gaussian)
        binning_variance = _lattice.SPLINE_VARIANCE * spacing**2 + cell**2 / 12
        bandwidth = _lattice.subtract_variance(bandwidth, kernel, binning_variance)
    else:
        band = padded_length(windows.size)
        mass = pad(windows.sample_weights.astype(dtype), band, 0)
        sources = tuple(pad(((windows.data - low) / step).astype(dtype), band))
        cell = 0.0
    cell = get_namespace(is_coarse, cell).where(is_coarse, 1.0, cell).astype(dtype)
    if on_host(cell) and not cell.any():
        cell = None
    axes = _Axes(bandwidth=bandwidth.astype(dtype), cell=cell, domain=domain, images=images)
    return _apply_kernel_matrices(
        mass, sources, axes, scale.astype(dtype), kernel, sizes, is_binned, band
    )


def _choose_lattice(
    windows: KernelEstimate, sizes: tuple[int, ...], low: AnyArray, step: AnyArray
) -> tuple[AnyArray, AnyArray, tuple[int, ...]]:
    """The origin, spacing and shape of a lattice over the samples that can reach the grid."""
    kernel = windows.kernel
    first, last = windows.extent
    bandwidth = windows.bandwidth[:, None]
    max_nodes = _MAX_NODES[windows.dim]
    xp = get_namespace(first, bandwidth, low, step)
    reach = kernel.radius * bandwidth + step
    if windows.domain is not None:
        reach = reach + xp.where(windows.domain.periodic, np.inf, 0)
    first = xp.maximum(first, low - reach)
    last = xp.minimum(last, low + step * (np.array(sizes)[:, None] - 1) + reach)
    nodes_per_std = (
        (5, 5, 3)[windows.dim - 1] if kernel is gaussian else (32, 12, 4)[windows.dim - 1]
    )
    target_spacing = xp.maximum(kernel.std * bandwidth / nodes_per_std, step / 4)
    span = xp.maximum(last - first, target_spacing)
    if on_host(span):
        shape = tuple(
            min(max_nodes, _lattice.round_node_count(n + 4)) for n in (span / target_spacing)[:, 0]
        )
    else:
        shape = tuple(min(max_nodes, _lattice.round_node_count(4 * size)) for size in sizes)
    spacing = xp.maximum(span / (np.array(shape)[:, None] - 4), target_spacing / 64)
    return stop_gradient(first - 1.5 * spacing), stop_gradient(spacing), shape


@tuned_jit("kernel", "sizes", "binned", "band")
def _apply_kernel_matrices(
    mass: Array,
    sources: tuple[Array, ...],
    axes: _Axes,
    scale: Array,
    kernel: Kernel,
    sizes: tuple[int, ...],
    binned: bool,
    band: int,
) -> Array:
    """Carry mass from lattice nodes, or from the samples themselves, to the grid.

    On a line, only the `band` sources about a block of points can reach it.
    """

    def make_matrix(i: int, points: Array, sources: Array) -> Array:
        return _make_kernel_matrix(
            kernel, points, sources, jax.tree.map(lambda a: a[i : i + 1], axes)
        )

    def fill_block(block: Array) -> Array:
        first = jnp.clip(
            (sources[0] < block[0] + (_BLOCK_SIZE - 1) / 2).sum() - band // 2, 0, len(mass) - band
        )
        band_mass, positions = (
            jax.lax.dynamic_slice_in_dim(a, first, band) for a in (mass, sources[0])
        )
        return matmul(band_mass, make_matrix(0, block, positions))

    points = [jnp.arange(size, dtype=mass.dtype) for size in sizes]
    if len(sizes) == 1:
        blocks = pad(points[0], sizes[0] + -sizes[0] % _BLOCK_SIZE).reshape(-1, _BLOCK_SIZE)
        return scale * jax.lax.map(fill_block, blocks).ravel()[: sizes[0]]
    operands: list = [mass, list(range(len(sizes))) if binned else [0]]
    for i, axis in enumerate(points):
        operands += [make_matrix(i, axis, sources[i]), [i if binned else 0, 3 + i]]
    return scale * einsum(*operands, [3 + i for i in range(len(sizes))])


def _make_kernel_matrix(kernel: Kernel, points: Array, sources: Array, axis: _Axes) -> Array:
    """One axis's kernel from each source (rows) to each grid point (columns)."""

    def compute_term(image_index: Array | int, args: tuple) -> Array:
        x, sources, (bandwidth, cell, domain, images) = args
        x = (
            x
            if domain is None
            else compute_image(x[None], image_index, domain, images)[0].astype(x.dtype)
        )
        u = (x - sources[:, None]) / bandwidth
        plain = kernel.pdf(u) / bandwidth
        if cell is None:
            return plain
        width = jnp.where(cell > 0, cell, 1)
        # The lower tail's cdf keeps its precision far out.
        inner, outer = (kernel.cdf(side * width / (2 * bandwidth) - jnp.abs(u)) for side in (1, -1))
        return jnp.where(cell > 0, jnp.maximum(inner - outer, 0) / width, plain)

    if axis.domain is None or axis.images is None:
        return compute_term(0, (points, sources, axis))
    # Rounding must not put a grid point on a bound outside it.
    tolerance = 1e-6 * (1 + points)
    above, below = (
        axis.domain.contains((points + nudge)[None]) for nudge in (tolerance, -tolerance)
    )
    inside = above | below
    points = axis.domain.wrap(points[None])[0].astype(points.dtype)
    return inside * sum_series(compute_term, axis.images.total, (points, sources, axis))
