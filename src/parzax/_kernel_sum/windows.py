"""The arguments that every density function shares, checked once."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.domain import Domain, Images, find_images, make_domain
from parzax._utils.arrays import (
    as_value,
    central_value,
    choose_float_type,
    get_namespace,
    matmul_any,
    on_host,
    stop_gradient,
    transpose_contiguous,
)
from parzax._utils.checks import Checks, check_shape, convert_to_columns, convert_to_real
from parzax._utils.origins import Origin, find_origin, subtract_origin
from parzax._utils.solve import safe_log
from parzax._utils.types import AnyArray, ArrayLike, Interval
from parzax.kernels import Kernel, gaussian


class KernelEstimate(NamedTuple):
    """A kernel density estimate: one kernel on each sample."""

    data: AnyArray  # (d, N), within the first period
    extent: tuple[AnyArray, AnyArray]  # the data's minimum and maximum, each (d, 1)
    bandwidth: AnyArray  # (d,) or (d, d)
    kernel: Kernel
    weights: AnyArray | None  # (N,), summing to 1
    scales: AnyArray | None  # (N,)
    domain: Domain | None
    dtype: np.dtype
    checks: Checks
    origin: Origin | None = None  # that `data`, `extent` and `domain` are measured from
    flat: bool = False  # whether a point is a number rather than a vector
    log_weights: AnyArray | None = None  # of traced `weights`, which may have underflowed

    @property
    def dim(self) -> int:
        return self.data.shape[0]

    @property
    def size(self) -> int:
        return self.data.shape[1]

    @property
    def sample_weights(self) -> AnyArray:
        """The weights, equal if none were given."""
        return np.full(self.size, 1 / self.size) if self.weights is None else self.weights

    @property
    def widths(self) -> AnyArray:
        """The widest kernel's extent along each axis, for a kernel of radius 1."""
        widths = self.bandwidth if self.bandwidth.ndim == 1 else abs(self.bandwidth).sum(1)
        return widths if self.scales is None else widths * self.scales.max()

    @property
    def centre(self) -> AnyArray:
        return central_value(self.data)

    @property
    def log_volume(self) -> AnyArray:
        xp = get_namespace(self.bandwidth)
        if self.bandwidth.ndim == 1:
            return xp.log(self.bandwidth).sum()
        return xp.linalg.slogdet(self.bandwidth)[1]

    def images(self) -> Images:
        assert self.domain is not None
        return find_images(self.checks, self.domain, self.kernel.radius * self.widths)

    def coordinates(self, values: AnyArray, axis: int | slice = slice(None)) -> AnyArray:
        """Points `(..., d)`, or values on one `axis`, to hand back: float64 from the host."""
        values = values if self.origin is None else values + self.origin.offset[axis]
        return values.astype(np.float64 if on_host(values) else self.dtype)


def make_windows(
    data: ArrayLike,
    bandwidth: ArrayLike,
    kernel: Kernel,
    weights: ArrayLike | None = None,
    scales: ArrayLike | None = None,
    bounds: Interval | None = None,
    period: ArrayLike | None = None,
) -> KernelEstimate:
    checks = Checks()
    if not isinstance(kernel, Kernel):
        raise ValueError(f"`kernel` must be a Kernel such as `kernels.gaussian`, not {kernel!r}")
    data_columns = convert_to_columns("data", convert_to_real("data", data))
    raw_data = as_value(data)
    origin = find_origin(raw_data, period)
    if origin is not None:
        data_columns = convert_to_columns("data", subtract_origin("data", raw_data, origin))
    dim, size = data_columns.shape
    low, high = _compute_extent(data_columns)
    if on_host(data_columns):
        is_finite = (low > -np.inf) & (high < np.inf)  # NumPy's extremes propagate NaN
    else:
        is_finite = abs(data_columns) < np.inf
    checks.require(is_finite.all(), "`data` is not finite: it holds NaN or infinity")
    domain = make_domain(checks, bounds, period, dim, origin)
    if domain is not None:
        is_inside = domain.contains(low) & domain.contains(high)
        checks.require(is_inside.all(), "`data` lies outside `bounds`")
    if domain is not None and period is not None:
        data_columns = domain.wrap(data_columns)
        low, high = _compute_extent(data_columns)
    if scales is not None:
        scales = check_shape("scales", checks.positive("scales", scales), (size,))
    return KernelEstimate(
        data=data_columns,
        extent=(low, high),
        bandwidth=_check_bandwidth(checks, bandwidth, dim),
        kernel=kernel,
        weights=None if weights is None else checks.weights(weights, size),
        scales=scales,
        domain=domain,
        dtype=choose_float_type(data if hasattr(data, "dtype") else np.zeros(())),
        checks=checks,
        origin=origin,
        flat=raw_data.ndim == 1,
        log_weights=_compute_log_weights(weights),
    )


def _compute_extent(points: AnyArray) -> tuple[AnyArray, AnyArray]:
    return points.min(1, keepdims=True), points.max(1, keepdims=True)


def _compute_log_weights(weights: ArrayLike | None) -> AnyArray | None:
    """Normalise traced weights in log space. Host weights are float64, and need no copy."""
    values: AnyArray = None if weights is None else convert_to_real("weights", weights)
    if values is None or on_host(values):
        return None
    largest = stop_gradient(values.max())
    return safe_log(values) - jnp.log(largest) - jnp.log((values / largest).sum())


def scale_weights(windows: KernelEstimate, factors: AnyArray) -> tuple[KernelEstimate, AnyArray]:
    """Multiply the weights by positive `factors` and normalise them. Also return the divisor."""
    weights = windows.sample_weights * factors
    total = weights.sum()
    log_weights = None
    if not on_host(weights):
        log_weights = windows.log_weights
        if log_weights is None:
            with np.errstate(divide="ignore"):
                log_weights = np.log(windows.sample_weights).astype(windows.dtype)
        log_weights = log_weights + jnp.log(factors / total)
    return windows._replace(weights=weights / total, log_weights=log_weights), total


def make_queries(windows: KernelEstimate, x: ArrayLike) -> AnyArray:
    """Queries as `(d, M)`. They may be infinite; under a trace, a NaN query gives NaN."""
    x = subtract_origin("x", x, windows.origin)
    x = x.reshape(math.prod(get_query_shape(windows, x)), windows.dim)
    if on_host(x):
        windows.checks.require(not np.isnan(x).any(), "`x` holds NaN")
    return transpose_contiguous(x)


def get_query_shape(windows: KernelEstimate, x: ArrayLike) -> tuple[int, ...]:
    """The shape of a result with one value for each query."""
    shape = as_value(x).shape
    dim = windows.dim
    if shape[-1:] == (dim,) and (dim > 1 or len(shape) > 1):
        return shape[:-1]
    if windows.flat or (dim == 1 and len(shape) < 2):
        return shape
    raise ValueError(f"`x` has shape {shape}; expected (..., {dim}), to match `data`")


def wrap_queries(windows: KernelEstimate, x: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return the queries within the first period, and a mask of those that can have any density.

    The others are replaced by a sample, so that the sum stays finite.
    """
    domain = windows.domain
    is_outside = get_namespace(x).isinf(x).any(0)
    if domain is not None:
        is_nan = get_namespace(x, windows.data, *domain).isnan(x).any(0)
        is_outside = is_outside | ~(domain.contains(x) | is_nan)
    if not on_host(is_outside) or is_outside.any():
        # Zero will do for host queries on traced data, and leaves them on the host.
        keep_on_host = on_host(x) and not on_host(windows.data)
        placeholder = 0.0 if keep_on_host else stop_gradient(windows.data[:, :1])
        x = get_namespace(x, is_outside).where(is_outside, placeholder, x)
    return x if domain is None else domain.wrap(x), ~is_outside


def _check_bandwidth(checks: Checks, bandwidth: ArrayLike, dim: int) -> AnyArray:
    bandwidth = check_shape(
        "bandwidth", convert_to_real("bandwidth", bandwidth), (), (dim,), (dim, dim)
    )
    if bandwidth.ndim < 2:
        return checks.positive("bandwidth", bandwidth if bandwidth.ndim else bandwidth.repeat(dim))
    xp = get_namespace(checks.finite("bandwidth", bandwidth))
    rows = stop_gradient(abs(bandwidth).max(1, keepdims=True))  # each axis has its own units
    singular = xp.linalg.svd(
        stop_gradient(bandwidth) / xp.where(rows > 0, rows, 1), compute_uv=False
    )
    invertible = singular[-1] > dim * xp.finfo(bandwidth.dtype).eps * singular[0]
    checks.require(invertible, "`bandwidth` is a singular matrix")
    return abs(bandwidth[0]) if dim == 1 else bandwidth


def select_axes(windows: KernelEstimate, axes: np.ndarray) -> KernelEstimate:
    """Return the marginal estimate on `axes`."""
    bandwidth = windows.bandwidth[axes]
    if bandwidth.ndim == 2:
        if windows.kernel is not gaussian:
            raise ValueError("`bandwidth` can be a matrix here only with the Gaussian kernel")
        bandwidth = get_namespace(bandwidth).linalg.cholesky(matmul_any(bandwidth, bandwidth.T))
        bandwidth = bandwidth[0] if len(axes) == 1 else bandwidth
    return windows._replace(
        data=windows.data[axes],
        extent=(windows.extent[0][axes], windows.extent[1][axes]),
        bandwidth=bandwidth,
        origin=None if windows.origin is None else Origin(*(part[axes] for part in windows.origin)),
        domain=None
        if windows.domain is None
        else Domain(*(field[axes] for field in windows.domain)),
    )
