"""A full bandwidth matrix by the plug-in rule."""

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.domain import Domain, compute_image, find_adjacent_images
from parzax._utils.arrays import (
    as_value,
    compute_inner_product,
    get_namespace,
    matmul,
    pad,
    padded_length,
    stop_gradient,
)
from parzax._utils.compiling import tuned_jit
from parzax._utils.series import sum_series
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Interval, Real
from parzax.bandwidth._pairs import MAX_EXACT_SIZE
from parzax.bandwidth._rules import compute_covariance_root
from parzax.bandwidth._sample import get_kernel_factor, standardize_sample
from parzax.kernels import Kernel, gaussian

# each can halve a width, so these reach clusters 10⁴ times smaller than the whole
_ITERATION_COUNT = 16
# the most that pairs of a sample with itself add to the curvature's estimate
_MAX_DIAGONAL_FRACTION = 0.5
_CLIP_LIMIT = 8  # spreads from the center; it bounds an outlier's influence on the initial matrix
_BLOCK_SIZE = 32  # samples paired with all the others at a time


def plug_in_matrix(
    data: Real[ArrayLike, " n *d"],
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    kernel: Kernel = gaussian,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "d d"]:
    """The `(d, d)` matrix `A` with the least estimated squared error, like `Hpi` in R's ks.

    The error is `R(k) / (n |A|) + ∫ tr(A Aᵀ ∇²p)² / 4`. The curvature in it is estimated with
    kernels of the same shape as `A`, so that the result follows the correlation of each mode rather
    than that of the whole sample. Above 4,096 samples it is found on that many, and rescaled.

    Args:
        data: Samples, `(N,)` or `(N, d)`.
        weights: Relative weights of the samples, `(N,)`.
        kernel: The kernel that the result is for.
        bounds: As in `kde.logpdf`, as is `period`.

    References:
        Chacón and Duong, Multivariate plug-in bandwidth selection with unconstrained pilot
        bandwidth matrices, 2010.

    >>> rng = np.random.default_rng(0)
    >>> mode = rng.multivariate_normal([0, 0], [[1, -0.8], [-0.8, 1]], 500)
    >>> matrix = plug_in_matrix(mode + rng.choice([0, 8], (500, 1)))  # two, on a rising line
    >>> bool((matrix @ matrix.T)[0, 1] < 0)
    True
    """
    sample = standardize_sample(data, weights, bounds, period)
    xp = get_namespace(sample.z)
    axes = sample.sort_axes()
    dtype = sample.dtype
    spreads = xp.stack([axis.spread for axis in axes])
    min_stds = xp.stack([axis.min_std for axis in axes]) / spreads
    z = sample.z / spreads[:, None]
    start = compute_covariance_root(sample, z.clip(-_CLIP_LIMIT, _CLIP_LIMIT))
    domain = (
        None if sample.domain is None else sample.domain.transform_bounds(0.0, spreads[:, None])
    )

    fractions = sample.weights
    if len(fractions) > MAX_EXACT_SIZE:
        # A fixed shuffle, with the samples that have weight first.
        shuffled = np.random.default_rng(0).permutation(len(fractions))
        order = xp.argsort(fractions[shuffled] == 0, stable=True)
        subsample_indices = xp.asarray(shuffled)[order[:MAX_EXACT_SIZE]]
        z = z[:, subsample_indices]
        fractions = fractions[subsample_indices] / fractions[subsample_indices].sum()
    size = 1 / (fractions**2).sum()
    rescale = _compute_normal_width(sample.size, len(z)) / _compute_normal_width(size, len(z))
    length = padded_length(len(fractions))
    arguments = (
        pad(z.clip(-1e15, 1e15), length),
        pad(fractions, length, 0),
        _apply_min_stds(start, min_stds),
        min_stds,
    )
    matrix = as_value(_search_widths(*(value.astype(dtype) for value in arguments), domain))
    matrix = _apply_min_stds(rescale * matrix, min_stds)
    matrix = get_kernel_factor(kernel) * (sample.std * spreads)[:, None] * matrix
    return sample.checks.guard(jnp.asarray(matrix.astype(dtype)))


def _compute_normal_width(size: AnyArray, dim: int) -> AnyArray:
    """The width with the least squared error for a standard normal."""
    width = (4 / ((dim + 2) * size)) ** (1 / (dim + 4))
    power = -dim / 2 - 1
    for _ in range(4):  # from the asymptotic rule towards the exact error's minimum
        bias = (1 + width**2 / 2) ** power - (1 + width**2) ** power
        width = (width**2 / (size * bias)) ** (1 / (dim + 4))
    return width


def _compute_normal_pilot(size: Array, dim: int) -> tuple[Array, Array]:
    """For a standard normal: the width that estimates its curvature, and the expected estimate."""
    power = dim / 2 + 2
    unbiased = 2 * (2 / ((dim + 4) * size)) ** (2 / (dim + 6))
    variance = jnp.maximum(unbiased, 2 / ((1 + _MAX_DIAGONAL_FRACTION * size) ** (1 / power) - 1))
    pairs = (1 - 1 / size) * (2 + variance) ** -power + variance**-power / size
    return jnp.sqrt(variance), dim * (dim + 2) * pairs * variance**power


@tuned_jit()
def _search_widths(
    z: Array, weights: Array, root: Array, min_stds: Array, domain: Domain | None
) -> Array:
    """Iterate to the matrix at which the error's gradient vanishes, from the normal reference."""
    dim = len(z)
    size = 1 / (weights**2).sum()
    identity = jnp.eye(len(z), dtype=z.dtype)
    width = _compute_normal_width(size, dim)
    pilot, expected = _compute_normal_pilot(size, dim)

    def update_matrix(matrix: Array, _: None) -> tuple[Array, None]:
        curvature = _estimate_curvature(z, weights, jnp.linalg.inv(pilot / width * matrix), domain)
        # At the best size, every density curves as much within a kernel as the normal does.
        total = jnp.maximum(jnp.trace(curvature), 1e-30)
        growth = (expected / total) ** (1 / (dim + 4))
        # At the best shape, `curvature` is the same in every direction. Go half way there.
        anisotropy = dim * curvature / total - identity
        damping = 2 * jnp.maximum(-jnp.linalg.eigvalsh(stop_gradient(anisotropy))[0], 1)
        scaling = jnp.linalg.cholesky(jnp.linalg.inv(identity + anisotropy / damping))
        scaling /= jnp.exp(jnp.log(scaling.diagonal()).mean())
        return _apply_min_stds(jnp.minimum(growth, 2) * matmul(matrix, scaling), min_stds), None

    return jax.lax.scan(update_matrix, width * root, length=_ITERATION_COUNT)[0]


def _apply_min_stds(matrix: AnyArray, min_stds: AnyArray) -> AnyArray:
    """A lower-triangular kernel, widened until its conditional deviations reach `min_stds`."""
    xp = get_namespace(matrix, min_stds)
    inverse = xp.linalg.inv(matrix)
    deficit = xp.maximum(min_stds**2 - 1 / (inverse**2).sum(0), 0)  # of the variance given the rest
    # Added in the kernel's own coordinates, where a thin direction keeps its precision.
    added_covariance = compute_inner_product(inverse[:, None] * inverse, deficit)
    widened = xp.eye(len(matrix), dtype=matrix.dtype) + added_covariance
    return (matrix[:, :, None] * xp.linalg.cholesky(widened)).sum(1)


def _estimate_curvature(z: Array, weights: Array, inverse: Array, domain: Domain | None) -> Array:
    """`Σᵢⱼ wᵢ wⱼ ∇²Δφ(uᵢⱼ)`, `(d, d)`, for `φ = exp(-|u|²/2)` and `u = inverse (zᵢ - zⱼ)`."""
    dim = len(z)

    def sum_image(number: Array | int, args: tuple) -> Array:
        z, weights, inverse, domain, images = args
        x = z if domain is None else compute_image(z, number, domain, images).astype(z.dtype)
        x = matmul(inverse, x)
        y = matmul(inverse, z)

        def sum_block(block: tuple[Array, Array]) -> Array:
            block_points, block_weights = block
            u = (block_points[:, :, None] - y[:, None]).clip(-30, 30).reshape(dim, -1)
            square = sum(axis**2 for axis in u)
            pairs = (block_weights[:, None] * weights).ravel() * jnp.exp(-square / 2)
            outer = matmul(u * (pairs * (square - dim - 4)), u.T)
            return outer - (pairs * (square - dim - 2)).sum() * jnp.eye(dim, dtype=z.dtype)

        blocks = x.reshape(dim, -1, _BLOCK_SIZE).swapaxes(0, 1), weights.reshape(-1, _BLOCK_SIZE)
        return jax.lax.map(jax.checkpoint(sum_block), blocks).sum(0)

    if domain is None:
        return sum_image(0, (z, weights, inverse, None, None))
    images = find_adjacent_images(domain)
    return sum_series(sum_image, images.total, (z, weights, inverse, domain, images))
