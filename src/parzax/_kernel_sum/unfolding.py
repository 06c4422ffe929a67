"""A sum with bounds or periods as a free one, over the samples and their images near the bounds."""

import numpy as np

from parzax._kernel_sum.domain import Domain, compute_image, find_images
from parzax._kernel_sum.windows import KernelEstimate
from parzax._utils.arrays import as_value, pad, padded_length
from parzax._utils.checks import Checks
from parzax.kernels import BY_NAME

_MAX_COPIES = 16  # of the samples; a sum over all images takes about as long as that many
_RADIUS_TOLERANCE = 1.001  # keeps an image on the very edge of a compact kernel


def unfold_domain(windows: KernelEstimate) -> tuple[KernelEstimate, np.ndarray] | None:
    """Return an estimate without a domain, and the index of the sample that each point copies.

    The result is None for a bandwidth matrix, a user's own kernel, or too many copies.
    """
    assert windows.domain is not None
    if windows.bandwidth.ndim == 2 or BY_NAME.get(windows.kernel.name) is not windows.kernel:
        return None
    data = windows.data
    sources = np.arange(windows.size)
    for axis, margin in enumerate(_compute_margins(windows)):
        domain = Domain(*(field[axis, None] for field in windows.domain))
        images = find_images(Checks(), domain, np.minimum(margin, _MAX_COPIES * domain.span[0]))
        coordinates = data[axis, None]
        is_near_bound = (coordinates < domain.low + margin) | (coordinates > domain.high - margin)
        near_indices = np.flatnonzero(is_near_bound)
        all_data = [data]
        all_sources = [sources]
        for image_index in np.flatnonzero(np.arange(images.first[0], images.last[0] + 1)):
            image = compute_image(coordinates[:, near_indices], image_index, domain, images)
            is_kept = ((image > domain.low - margin) & (image < domain.high + margin))[0]
            copies = data[:, near_indices[is_kept]]
            copies[axis] = image[0, is_kept]
            all_data.append(copies)
            all_sources.append(sources[near_indices[is_kept]])
            if sum(map(len, all_sources)) > _MAX_COPIES * windows.size:
                return None
        data = np.concatenate(all_data, axis=1)
        sources = np.concatenate(all_sources)
    scales = None if windows.scales is None else windows.scales[sources]
    free = windows._replace(
        data=data, weights=windows.sample_weights[sources], scales=scales, domain=None
    )
    return free, sources


def bound_missing_log_density(windows: KernelEstimate, x: np.ndarray) -> np.ndarray:
    """Return an upper bound on each query's log density from the images that were not copied."""
    kernel = windows.kernel
    domain = windows.domain
    assert domain is not None
    if kernel.profile is not None:
        return np.full(x.shape[1], -np.inf)
    to_bound = np.minimum(x - domain.low, domain.high - x).clip(0)
    distances = to_bound + _compute_margins(windows)[:, None]
    u = (distances / windows.widths[:, None]).min(0).clip(max=1e18)
    log_tail = as_value(kernel.logpdf(pad(u, padded_length(len(u)))))[: len(u)]
    log_other_axes = (windows.dim - 1) * np.log(kernel.table[1].max())
    narrowest = 1 if windows.scales is None else windows.scales.min()
    log_multiplicity = windows.dim * np.log(4 / narrowest)  # four images can tie on an axis
    return log_tail + log_other_axes + log_multiplicity - windows.log_volume


def _compute_margins(windows: KernelEstimate) -> np.ndarray:
    """Return how far beyond a bound images are kept: a kernel's radius, and a sample's spacing."""
    radius = _RADIUS_TOLERANCE * windows.kernel.radius * windows.widths
    if windows.kernel.profile is not None:
        return radius
    spacing = (windows.extent[1] - windows.extent[0])[:, 0] * windows.size ** (-1 / windows.dim)
    return np.hypot(radius, 2.5 * spacing)
