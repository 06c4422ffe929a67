"""Rules of thumb: right for normal data, and too smooth for data with several modes."""

import jax.numpy as jnp

from parzax._utils.arrays import get_namespace, matmul, on_host, stop_gradient
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Interval, Real
from parzax.bandwidth._sample import StandardizedSample, get_kernel_factor, standardize_sample
from parzax.kernels import Kernel, gaussian


def scott(
    data: Real[ArrayLike, " n *d"],
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    kernel: Kernel = gaussian,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "*d"]:
    """`sd · n^(-1/(d+4))` on each axis.

    Args:
        data: Samples, `(N,)` or `(N, d)`.
        weights: Relative weights of the samples, `(N,)`.
        kernel: The kernel that the result is for.
        bounds: As in `kde.logpdf`, as is `period`.

    References:
        Scott, Multivariate density estimation, 1992.

    >>> round(float(scott([-1.0, 1.0] * 16)), 2)
    0.51
    """
    sample = standardize_sample(data, weights, bounds, period)
    return sample.restore_units(get_kernel_factor(kernel) * sample.scott_factor)


def silverman(
    data: Real[ArrayLike, " n *d"],
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    kernel: Kernel = gaussian,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "*d"]:
    """`0.9 min(sd, IQR/1.34) · n^(-1/(d+4))` on each axis; the sd alone where the IQR is 0.

    This is R's `bw.nrd0`, not the `sd (4/(3n))^(1/5)` that SciPy calls by this name.

    Args:
        data: Samples, `(N,)` or `(N, d)`.
        weights: Relative weights of the samples, `(N,)`.
        kernel: The kernel that the result is for.
        bounds: As in `kde.logpdf`, as is `period`.

    >>> round(float(silverman([0, 1, 2, 3, 4, 5, 6, 40])), 4)
    1.5509
    """
    sample = standardize_sample(data, weights, bounds, period)
    spreads = [axis.spread for axis in sample.sort_axes()]
    spread = get_namespace(*spreads).stack(spreads)
    return sample.restore_units(get_kernel_factor(kernel) * 0.9 * spread * sample.scott_factor)


def full_matrix(
    data: Real[ArrayLike, " n *d"],
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    kernel: Kernel = gaussian,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "d d"]:
    """Scott's rule as a `(d, d)` matrix `A`, with `A Aᵀ = n^(-2/(d+4)) · covariance`.

    With the Gaussian kernel this gives the estimate of SciPy's `gaussian_kde`.

    Args:
        data: Samples, `(N,)` or `(N, d)`.
        weights: Relative weights of the samples, `(N,)`.
        kernel: The kernel that the result is for.
        bounds: As in `kde.logpdf`, as is `period`.

    >>> full_matrix([[0.0, 0.0], [1.0, 2.0], [2.0, 1.0], [3.0, 3.0]]).shape
    (2, 2)
    """
    sample = standardize_sample(data, weights, bounds, period)
    matrix = sample.std[:, None] * compute_covariance_root(sample, sample.z)
    matrix = get_kernel_factor(kernel) * sample.scott_factor * matrix
    return sample.checks.guard(jnp.asarray(matrix.astype(sample.dtype)))


def compute_covariance_root(sample: StandardizedSample, z: AnyArray) -> AnyArray:
    """The Cholesky factor of the covariance of `(d, N)` points with the sample's weights."""
    xp = get_namespace(z)
    z = z - (z * sample.weights).sum(1, keepdims=True)
    weighted = z * sample.weights / (1 - 1 / sample.size)
    covariance = weighted @ z.T if on_host(z) else matmul(weighted, z.T)
    is_regular = xp.linalg.eigvalsh(stop_gradient(covariance))[0] > 16 * xp.finfo(z.dtype).eps
    sample.checks.require(is_regular, "`data` has a singular covariance: its columns are dependent")
    return xp.linalg.cholesky(covariance)
