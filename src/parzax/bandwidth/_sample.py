"""A sample in standard units, and what the selectors need to know about each axis."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.domain import Domain
from parzax._kernel_sum.periods import shift_periods
from parzax._kernel_sum.windows import make_windows
from parzax._utils.arrays import (
    as_value,
    central_value,
    compute_inner_product,
    get_namespace,
    on_host,
    stop_gradient,
)
from parzax._utils.chains import thinned_weights
from parzax._utils.checks import Checks
from parzax._utils.types import AnyArray, Array, ArrayLike, Interval
from parzax.bandwidth._duplicates import merge_duplicate_rows
from parzax.kernels import Kernel, gaussian

_MIN_QUANTILE_COUNT = 2**14  # these follow a sample far more closely than it follows its density
_TIE_SCREENING_SIZE = 2048
_MAX_MULTIPLICITY = 16  # more would make clusters in a sparse tail, which a selector would see


class SortedAxis(NamedTuple):
    """One axis in ascending order. A value without weight repeats its neighbor."""

    values: AnyArray
    weights: AnyArray
    domain: Domain | None = None

    @property
    def spacings(self) -> AnyArray:
        return get_namespace(self.values).diff(self.values, prepend=self.values[:1])

    @property
    def spread(self) -> AnyArray:
        """`min(sd, IQR / 1.34)` in standard units; the sd alone if the quartiles coincide."""
        xp = get_namespace(*self)
        # With equal weights these are the ranks that NumPy's quantiles interpolate.
        ranks = _fill_forward(xp.cumsum(self.weights) - self.weights / 2, self.weights > 0)
        targets = ranks[0] + xp.array([0.1, 0.25, 0.75, 0.9]) * (ranks[-1] - ranks[0])
        q10, q25, q75, q90 = xp.interp(targets, ranks, self.values)
        return xp.where(q75 - q25 > 1e-9 * (q90 - q10), xp.minimum(1, (q75 - q25) / 1.34), 1)

    @property
    def min_std(self) -> AnyArray:
        """The least standard deviation that a kernel may have.

        Where ties are common the data are rounded, and this is their resolution: the geometric
        mean of the spacings between distinct values. Otherwise it lies well below that spacing.
        """
        xp = get_namespace(*self)
        spacings = stop_gradient(self.spacings)
        spacing_count = (spacings > 0).sum()
        log_total = xp.log(xp.where(spacings > 0, spacings, 1)).sum()
        typical = xp.exp(log_total / xp.maximum(spacing_count, 1))
        is_rounded = spacing_count + 1 < 0.75 * (self.weights > 0).sum()
        return xp.where(is_rounded, typical, typical / 8)


class StandardizedSample(NamedTuple):
    """`N` samples in `d` dimensions, in standard units."""

    z: AnyArray  # (d, N), with a central sample at 0, and standard deviation 1
    weights: AnyArray  # (N,), summing to 1
    std: AnyArray  # (d,), in the data's units
    result_shape: tuple[int, ...]
    dtype: np.dtype
    checks: Checks
    domain: Domain | None  # in the units of `z`; a period starts in the widest empty interval
    multiplicity: int  # the number of the data's samples that each of these stands for

    @property
    def size(self) -> AnyArray:
        """The effective number of samples."""
        return self.multiplicity / compute_inner_product(self.weights, self.weights)

    @property
    def scott_factor(self) -> AnyArray:
        """`n^(-1/(d+4))`: how the best bandwidth falls with the sample size."""
        return self.size ** (-1 / (len(self.z) + 4))

    def sort_axes(self) -> list[SortedAxis]:
        axes = [_sort_axis(row, self.weights) for row in self.z]
        if self.domain is None:
            return axes
        return [
            axis._replace(domain=Domain(*(field[i, None] for field in self.domain)))
            for i, axis in enumerate(axes)
        ]

    def restore_units(self, widths: AnyArray) -> Array:
        """Return widths in standard units as the selector's result."""
        widths = (as_value(widths) * self.std).reshape(self.result_shape).astype(self.dtype)
        return self.checks.guard(jnp.asarray(widths))


def standardize_sample(
    data: ArrayLike,
    weights: ArrayLike | None,
    bounds: Interval | None = None,
    period: ArrayLike | None = None,
    *,
    marginals_only: bool = False,
    merge_duplicates: bool = False,
) -> StandardizedSample:
    """Validate a selector's arguments, and thin the samples if they are a Markov chain.

    With `marginals_only`, a large sample shrinks to the quantiles of each axis. With
    `merge_duplicates`, equal rows become one, which cross-validation then holds out whole.
    """
    windows = make_windows(data, 1.0, gaussian, weights, None, bounds, period)
    x = windows.data
    domain = windows.domain
    checks = windows.checks
    checks.require(windows.size > 1, "`data` has no spread: it is one sample")
    checks.require(
        weights is None or windows.sample_weights.max() < 1, "`weights` leave one sample"
    )
    # A broadcast weight is neither allocated nor compared, which saves a tenth of a large call.
    equal_weights = np.broadcast_to(1 / windows.size, windows.size)
    fractions = thinned_weights(x, equal_weights if weights is None else windows.weights)
    if merge_duplicates:
        fractions = merge_duplicate_rows(x, fractions)
    xp = get_namespace(x, fractions, *(domain or ()))
    multiplicity = 1
    is_unweighted = fractions is equal_weights or has_equal_weights(fractions)
    if marginals_only and xp is np and is_unweighted:
        x, multiplicity = _reduce_to_quantiles(x)
        fractions = np.full(x.shape[1], 1 / x.shape[1])
    if xp is not np:
        x = xp.asarray(x)
        fractions = xp.asarray(fractions)
        x = xp.where(fractions > 0, x, x[:, xp.argmax(fractions), None])
    elif fractions.min() == 0:
        x = x[:, fractions > 0]
        fractions = fractions[fractions > 0]
    if domain is not None and period is not None:
        domain = shift_periods(domain, x)
        x = domain.wrap(x)

    # Measured from a sample, constant data are exactly 0, whatever their mean rounds to.
    center = central_value(x)
    x = x - center
    unit = stop_gradient(xp.maximum(x.max(1), -x.min(1)))[:, None]
    checks.require((unit > 0).all(), "`data` has no spread: a column is constant")
    x /= unit
    deviations = x - compute_inner_product(x, fractions)[:, None]
    biased_variance = compute_inner_product(deviations * deviations, fractions)
    bessel_factor = compute_inner_product(fractions, 1 - fractions)
    std = xp.sqrt(biased_variance / bessel_factor)[:, None]
    x /= std
    return StandardizedSample(
        z=x,
        weights=fractions,
        std=(std * unit)[:, 0],
        result_shape=() if windows.flat else (windows.dim,),
        dtype=windows.dtype,
        checks=checks,
        domain=None if domain is None else domain.transform_bounds(center, std * unit),
        multiplicity=multiplicity,
    )


def has_equal_weights(weights: AnyArray) -> bool:
    """Return whether the weights are concrete and equal."""
    return on_host(weights) and bool(weights.min() == weights.max())


def make_sorted_axis(ascending: AnyArray, weights: AnyArray) -> SortedAxis:
    """Return the axis of values that are already in ascending order."""
    return SortedAxis(_fill_forward(ascending, weights > 0), weights)


def get_kernel_factor(kernel: Kernel) -> float:
    """Return the factor that turns a Gaussian's bandwidth into an equivalent one for `kernel`."""
    return kernel.canonical / gaussian.canonical


def _reduce_to_quantiles(x: np.ndarray) -> tuple[np.ndarray, int]:
    """Return evenly spaced order statistics of each axis, and how many samples each stands for."""
    stride = min(x.shape[1] // _MIN_QUANTILE_COUNT, _MAX_MULTIPLICITY)
    if stride < 2:
        return x, 1
    quantiles = _select_order_statistics(x, slice(stride // 2, None, stride))
    has_spread = (quantiles[:, 0] < quantiles[:, -1]).all()
    return (quantiles, stride) if has_spread else (x, 1)


def _select_order_statistics(x: np.ndarray, ranks: slice) -> np.ndarray:
    """Sort in float32, which is twice as fast, if that keeps the selected values distinct."""
    has_ties = not np.diff(np.sort(x[:, :_TIE_SCREENING_SIZE])).all()
    if not has_ties:
        center = central_value(x)
        offsets = np.empty(x.shape, np.float32)
        with np.errstate(over="ignore"):
            np.subtract(x, center, out=offsets)
        offsets.sort()
        selected = offsets[:, ranks]
        if np.isfinite(selected).all() and np.diff(selected).all():
            return center + selected
    return np.sort(x)[:, ranks]


def _sort_axis(values: AnyArray, weights: AnyArray) -> SortedAxis:
    xp = get_namespace(values, weights)
    if xp is np and has_equal_weights(weights):  # several times as fast as `argsort`
        return SortedAxis(np.sort(values), weights)
    order = xp.argsort(stop_gradient(values))
    return make_sorted_axis(xp.asarray(values)[order], xp.asarray(weights)[order])


def _fill_forward(values: AnyArray, is_kept: AnyArray) -> AnyArray:
    """Replace each entry that is not kept by the last one that is, or else by the first."""
    if on_host(is_kept) and is_kept.all():
        return values
    xp = get_namespace(values, is_kept)
    indices = xp.where(is_kept, xp.arange(len(values)), xp.argmax(is_kept))
    return values[np.maximum.accumulate(indices) if on_host(indices) else jax.lax.cummax(indices)]
