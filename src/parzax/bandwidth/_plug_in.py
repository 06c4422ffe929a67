"""The Sheather-Jones plug-in rule."""

import math

import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import as_value, get_namespace, on_host
from parzax._utils.compiling import tuned_jit
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Interval, Real
from parzax.bandwidth._sample import SortedAxis, get_kernel_factor, standardize_sample
from parzax.bandwidth._search import SearchRange, minimize_criterion
from parzax.bandwidth._spectrum import (
    Spectrum,
    cast_leaves,
    compute_spectrum,
    get_max_cell_count,
    make_layout,
)
from parzax.kernels import Kernel, gaussian

_INITIAL_CELL_COUNT = 2**12  # enough for most data; the host tries more only if it has to
_MIN_CELLS_PER_WIDTH = 8  # in a width that the bins have moved by less than 0.1%


def sheather_jones(
    data: Real[ArrayLike, " n *d"],
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    kernel: Kernel = gaussian,
    bounds: Interval | None = None,
    period: Real[ArrayLike, "#d"] | None = None,
) -> Float[Array, "*d"]:
    """The solve-the-equation plug-in rule, R's `bw.SJ`: the best general choice in one dimension.

    In more, it is applied to each axis and moved to the rate `n^(-1/(d+4))`. The result is never
    below the resolution of rounded data.

    Args:
        data: Samples, `(N,)` or `(N, d)`.
        weights: Relative weights of the samples, `(N,)`.
        kernel: The kernel that the result is for.
        bounds: As in `kde.logpdf`, as is `period`.

    References:
        Sheather and Jones, A reliable data-based bandwidth selection method for kernel density
        estimation, 1991.

    >>> round(float(sheather_jones(np.random.default_rng(0).normal(size=2000))), 1)
    0.2
    """
    sample = standardize_sample(data, weights, bounds, period, marginals_only=True)
    widths = [_select_axis_width(axis, sample.size, sample.dtype) for axis in sample.sort_axes()]
    widths = get_namespace(*widths).concatenate(widths) * sample.size**0.2 * sample.scott_factor
    return sample.restore_units(get_kernel_factor(kernel) * widths)


def _select_axis_width(axis: SortedAxis, size: AnyArray, dtype: np.dtype) -> AnyArray:
    xp = get_namespace(*axis)
    # In units of the spread, or a width's 7th power could underflow.
    spread = axis.spread
    min_std = axis.min_std / spread
    # Pilot kernels narrower than the resolution would see only the rounding.
    pilots = xp.maximum(xp.stack([1.24 * size ** (-1 / 7), 1.23 * size ** (-1 / 9)]), min_std)
    layout = make_layout(axis, 16 * pilots[1] * spread)
    layout = layout._replace(span=layout.span / spread)
    high = 3 * xp.maximum(0.9 * size**-0.2, min_std)
    max_cell_count = get_max_cell_count(axis)
    cell_count = _INITIAL_CELL_COUNT if on_host(*layout) else max_cell_count
    while True:
        step = layout.span / cell_count
        is_finest = cell_count == max_cell_count
        # A width that is accepted on a coarser grid has damped all higher frequencies.
        frequency_count = cell_count + 1 if is_finest else 2 * cell_count // _MIN_CELLS_PER_WIDTH
        spectrum = compute_spectrum(layout, cell_count, frequency_count, size)
        low = xp.maximum(min_std, 2 * step)
        widths = SearchRange(low=low[None], high=high[None], fallback=min_std[None])
        width = as_value(_solve_equation(*cast_leaves((spectrum, pilots, widths), dtype)))
        if is_finest or (width[0] >= _MIN_CELLS_PER_WIDTH * step and high > 32 * step):
            return spread * width
        cell_count = max_cell_count if cell_count > _INITIAL_CELL_COUNT else 8 * cell_count


def _estimate_roughness(spectrum: Spectrum, width: Array, order: int) -> Array:
    """An estimate of the integral of the squared `order / 2`-th derivative of the density."""
    k = jnp.arange(len(spectrum.power), dtype=spectrum.power.dtype)
    u = jnp.minimum(k * (math.pi * width / spectrum.span), 20)
    total = (spectrum.power * u**order * jnp.exp(-u * u / 2)).sum()
    return total / spectrum.span / (1 - spectrum.diagonal) / width**order


def _compute_mismatch(log_width: Array, args: tuple[Spectrum, Array]) -> Array:
    """The squared log ratio of a width to the best width that it implies."""
    spectrum, factor = args
    roughness = _estimate_roughness(spectrum, factor * jnp.exp(log_width[0] * 5 / 7), 4)
    implied_log_width = jnp.log(spectrum.diagonal / (2 * math.sqrt(math.pi) * roughness)) / 5
    return (implied_log_width - log_width[0]) ** 2


@tuned_jit()
def _solve_equation(spectrum: Spectrum, pilots: Array, widths: SearchRange) -> Array:
    ratio = _estimate_roughness(spectrum, pilots[0], 4) / _estimate_roughness(
        spectrum, pilots[1], 6
    )
    return minimize_criterion(_compute_mismatch, (spectrum, 1.357 * ratio ** (1 / 7)), widths)
