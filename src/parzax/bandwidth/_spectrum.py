"""The distances between all pairs on one axis, by one FFT: in frequency, or as a histogram.

Every axis is taken as an interval with reflecting or periodic boundaries. An unbounded side gets a
reflecting boundary beyond the kernel's reach.
"""

import math
from typing import NamedTuple

import jax
import numpy as np

from parzax._utils.arrays import (
    compute_inner_product,
    get_namespace,
    on_host,
    segment_sum,
    stop_gradient,
)
from parzax._utils.types import AnyArray, PyTree
from parzax.bandwidth._pairs import MAX_EXACT_SIZE
from parzax.bandwidth._sample import SortedAxis

_TAYLOR_ORDER = 3  # of the derivatives in the samples that are those of the sum without bins


class Spectrum(NamedTuple):
    """The power of the samples and their images at the frequencies `πk / span`."""

    power: AnyArray
    span: AnyArray
    diagonal: AnyArray  # the weight of the pairs of a sample with itself


class Lags(NamedTuple):
    """The weight of the ordered pairs of different samples at each multiple of `step`."""

    weights: AnyArray
    step: AnyArray
    diagonal: AnyArray


class AxisLayout(NamedTuple):
    """An axis's samples, as fractions of an interval."""

    positions: AnyArray
    weights: AnyArray
    span: AnyArray
    periodic: AnyArray


def get_max_cell_count(axis: SortedAxis) -> int:
    """Return enough cells for any width that the samples could call for."""
    return 2**17 if len(axis.weights) <= MAX_EXACT_SIZE else 2**20


def make_layout(axis: SortedAxis, reach: AnyArray) -> AxisLayout:
    """Map the samples to [0, 1]. Spacings shrink to `reach`, so that outliers need no cells."""
    xp = get_namespace(*axis, reach)
    values, weights, domain = axis
    first = reach / 2
    last = reach / 2
    if domain is not None:
        below, _ = domain.compute_bound_distances(values[None, :1])
        _, above = domain.compute_bound_distances(values[None, -1:])
        first = xp.where(xp.isinf(domain.low), first, xp.minimum(below, first))[0, 0]
        last = xp.where(xp.isinf(domain.high), last, xp.minimum(above, last))[0, 0]
    spacings = axis.spacings
    if on_host(spacings, reach) and spacings.max() <= reach:
        positions = values + (first - values[0])
    else:
        positions = first + xp.cumsum(xp.minimum(spacings, reach))
    span = positions[-1] + last
    positions /= span
    return AxisLayout(positions, weights, span, domain is not None and domain.periodic[0, 0])


def compute_spectrum(
    layout: AxisLayout, cell_count: int, frequency_count: int, size: AnyArray
) -> Spectrum:
    """Return the power at the lowest frequencies, for an effective sample `size`."""
    attenuation = np.sinc(np.arange(frequency_count) / (2 * cell_count)) ** 2  # by linear binning
    power = _compute_power(layout, cell_count, frequency_count) / attenuation**2
    return Spectrum(power=power, span=layout.span, diagonal=1 / size)


def compute_lags(layout: AxisLayout, cell_count: int) -> Lags:
    """Return the histogram of the distances between different samples."""
    xp = get_namespace(*layout)
    squares = layout.weights**2
    pairs = 2 * xp.fft.irfft(_compute_power(layout, cell_count, cell_count + 1))[:cell_count]
    # Take out each sample's pairing with itself, which binning spreads over two lags.
    t = stop_gradient(layout.positions) * cell_count % 1
    diagonal = squares.sum()
    leaked = 2 * compute_inner_product(squares, t * (1 - t))
    first = xp.stack([pairs[0] / 2 - diagonal + leaked, pairs[1] - leaked])
    weights = xp.concatenate([first, pairs[2:]])
    return Lags(weights=weights, step=layout.span / cell_count, diagonal=diagonal)


def cast_leaves(tree: PyTree, dtype: np.dtype) -> PyTree:
    """Convert every array in `tree` to `dtype`."""
    return jax.tree.map(lambda leaf: leaf.astype(dtype), tree)


def _compute_power(layout: AxisLayout, cell_count: int, frequency_count: int) -> AnyArray:
    xp = get_namespace(*layout)
    positions, weights, _, periodic = layout
    t = stop_gradient(positions) * cell_count
    cell = t.astype(np.intp if xp is np else np.int32)
    t -= cell

    def transform_bins(weights: AnyArray) -> AnyArray:
        totals = segment_sum(weights, cell, cell_count + 1)
        upper_parts = segment_sum(weights * t, cell, cell_count + 1)
        histogram = totals - upper_parts + xp.roll(upper_parts, 1)
        return xp.fft.rfft(histogram, 2 * cell_count)[:frequency_count]

    k = np.arange(frequency_count)
    coefficients = transform_bins(weights)
    if not on_host(positions):
        # Bins have no curvature. These terms of a Taylor series are 0, but their derivatives count.
        offsets = positions - stop_gradient(positions)
        for order in range(1, _TAYLOR_ORDER + 1):
            factor = (-1j * np.pi * k) ** order / math.factorial(order)
            coefficients += factor * transform_bins(weights * offsets**order)
    reflected_power = coefficients.real**2
    periodic_power = (reflected_power + coefficients.imag**2) * (k % 2 == 0)
    return 2 * xp.where(periodic, periodic_power, reflected_power)
