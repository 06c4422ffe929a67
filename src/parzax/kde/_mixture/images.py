"""The method of images for Gaussians: reflected in boundaries, and repeated around periods."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from parzax._kernel_sum.domain import Domain

MAX_FITTED_BOUNDARIES = 20  # with more, the fit relies on its bijectors and uses no images
_MAX_BOUNDARIES_WITH_CORNERS = 4  # up to which the fit also reflects in several at once
_MIN_IMAGE_MASS = ndtr(-6.0)
_MAX_IMAGE_NUMBER = 12  # domain widths that a component is followed across, in each direction
_MAX_IMAGE_COUNT = 2**13  # many boundaries make too many corners, so the lightest are dropped


class GaussianImages(NamedTuple):
    """`I` images of Gaussians on `d` axes."""

    sources: np.ndarray  # (I,): the index of each image's Gaussian
    means: np.ndarray  # (I, d)
    signs: np.ndarray  # (I, d): -1 where the image is reflected
    numbers: np.ndarray  # (I, d): 0 on the axes where the mean lies inside the domain


def make_point_images(
    t: np.ndarray, boundaries: np.ndarray, is_periodic: np.ndarray
) -> list[np.ndarray]:
    """Return `(d, n)` points, followed by their nearest images in `(d, 2)` boundaries."""
    images = [t]
    boundary_count = np.isfinite(boundaries).sum()
    if boundary_count > MAX_FITTED_BOUNDARIES:
        return images
    for axis, (low, high) in enumerate(boundaries):
        sources = images if boundary_count <= _MAX_BOUNDARIES_WITH_CORNERS else [t]
        mirrors = boundaries[axis, np.isfinite(boundaries[axis])]
        for source, mirror in itertools.product(sources, mirrors):
            image = source.copy()
            if is_periodic[axis]:
                image[axis] += 2 * mirror - low - high
            else:
                image[axis] = 2 * mirror - source[axis]
            images.append(image)
    return images


def make_gaussian_images(
    weights: np.ndarray, means: np.ndarray, stds: np.ndarray, domain: Domain
) -> GaussianImages:
    """Return every image with mass in the domain. `means`, `stds` and the domain are `(K, d)`."""
    sources = np.arange(len(weights))
    masses = weights
    fields = np.empty((3, len(weights), 0))
    for axis in range(means.shape[1]):
        interval = Domain(*(field[:, axis, None] for field in domain))
        with np.errstate(invalid="ignore"):  # an infinite boundary has no images
            options = _make_axis_images(means[:, axis, None], interval)
            start = ndtr((interval.low - options[0]) / stds[:, axis, None])
            end = ndtr((interval.high - options[0]) / stds[:, axis, None])
        inside = np.nan_to_num(end - start)[sources]
        rows, choices = np.nonzero((inside > _MIN_IMAGE_MASS) | (options[2, sources] == 0))
        # An image is never heavier than its source, so the source of a kept image is kept too.
        masses = masses[rows] * (inside / inside.max(1, keepdims=True))[rows, choices]
        kept = np.sort(np.argsort(-masses, kind="stable")[:_MAX_IMAGE_COUNT])
        masses = masses[kept]
        sources = sources[rows[kept]]
        chosen_options = options[:, sources, choices[kept], None]
        fields = np.concatenate([fields[:, rows[kept]], chosen_options], -1)
    return GaussianImages(sources=sources, means=fields[0], signs=fields[1], numbers=fields[2])


def _make_axis_images(means: np.ndarray, interval: Domain) -> np.ndarray:
    """Return the images' means, signs and numbers, `(3, K, images)`. A missing mean is NaN."""
    numbers: np.ndarray = np.arange(-_MAX_IMAGE_NUMBER, _MAX_IMAGE_NUMBER + 1)
    folded = interval.fold(means)
    is_reflected = (numbers % 2 == 1) & ~interval.periodic
    is_reversed = interval.fold(means + 1e-7 * (1 + abs(means))) < folded
    signs = np.where(is_reversed & ~interval.periodic, -1, 1)
    mirrors = np.where(numbers < 0, interval.low, interval.high)
    reflected = 2 * mirrors - folded + (numbers - np.sign(numbers)) * interval.span
    image_means = np.where(is_reflected, reflected, folded + numbers * interval.span)
    exists = (interval.span > 0) | (numbers == 0) | (abs(numbers) == 1) & np.isfinite(mirrors)
    image_means = np.where(exists, image_means, np.nan)
    image_signs = np.where(is_reflected, -signs, signs)
    return np.array(np.broadcast_arrays(image_means, image_signs, numbers))
