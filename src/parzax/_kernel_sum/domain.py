"""Bounded and periodic axes, by the method of images.

A query at `x` also collects the density of the unbounded estimate at its images. Image 0 is `x`
itself. Images -1 and 1 are its reflections in the low and the high bound, or its copies one period
down and up. Every second image after those lies two spans further out.
"""

from typing import NamedTuple

import numpy as np

from parzax._utils.arrays import get_namespace, stop_gradient
from parzax._utils.checks import Checks, per_axis
from parzax._utils.origins import Origin, subtract_origin
from parzax._utils.types import AnyArray, ArrayLike, Interval

MAX_IMAGES = 4096


class Domain(NamedTuple):
    """Each axis's bounds, as `(d, 1)` columns. A periodic axis has them at 0 and its period."""

    low: AnyArray
    high: AnyArray
    periodic: AnyArray

    @property
    def span(self) -> AnyArray:
        """The distance between the bounds, or 0 where one is missing."""
        span = self.high - self.low
        return get_namespace(span).where(span < np.inf, span, 0)

    def transform_bounds(self, origin: AnyArray, unit: AnyArray) -> "Domain":
        """The bounds in other coordinates. Infinite ones stay, which keeps gradients finite."""

        def transform_bound(bound: AnyArray) -> AnyArray:
            xp = get_namespace(bound, origin, unit)
            return xp.where(
                xp.isinf(bound), bound, (xp.where(xp.isinf(bound), 0, bound) - origin) / unit
            )

        return Domain(transform_bound(self.low), transform_bound(self.high), self.periodic)

    def wrap(self, x: AnyArray) -> AnyArray:
        """Bring `(d, n)` points into the first period."""
        xp = get_namespace(x, *self)
        start = xp.where(self.periodic, self.low, 0)
        length = xp.where(self.periodic, self.span, 1)
        return xp.where(self.periodic, start + (x - start) % length, x)

    def contains(self, x: AnyArray) -> AnyArray:
        return ((x >= self.low) & (x <= self.high) | self.periodic).all(0)

    def fold(self, x: AnyArray) -> AnyArray:
        """Reflect and wrap points until they lie inside."""
        xp = get_namespace(x, *self)
        low, high = (xp.where(xp.isinf(bound), 0, bound) for bound in (self.low, self.high))
        length = xp.where(self.span > 0, 2 * self.span, 1)
        reflected_often = high - abs((x - low) % length - self.span)
        reflected_once = xp.where(
            x < self.low, 2 * low - x, xp.where(x > self.high, 2 * high - x, x)
        )
        inside = (reflected_once >= self.low) & (reflected_once <= self.high)
        return xp.where(
            self.periodic, self.wrap(x), xp.where(inside, reflected_once, reflected_often)
        )

    def compute_bound_distances(self, x: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Distances to the low and the high bound. Small ones stay exact in float32."""
        xp = get_namespace(x, *self)
        below = x - self.low
        above = self.high - x
        return xp.where(self.low > -np.inf, below, 0), xp.where(self.high < np.inf, above, 0)

    def compute_image_distances(self, x: AnyArray) -> tuple[AnyArray, AnyArray]:
        """How far beyond the low and the high bound the images -1 and 1 of `x` lie."""
        xp = get_namespace(x, *self)
        below, above = self.compute_bound_distances(x)
        return xp.where(self.periodic, above, below), xp.where(self.periodic, below, above)


class Images(NamedTuple):
    """The range of images that matter on each axis, and the span between bounds; all `(d,)`."""

    first: AnyArray
    last: AnyArray
    span: AnyArray
    periodic: AnyArray

    @property
    def total(self) -> AnyArray:
        """The number of combinations of one image on each axis."""
        return (self.last - self.first + 1).prod()

    def get_indices(self, image_index: AnyArray) -> AnyArray:
        """The image on each axis for one of the `total` combinations."""
        sizes = self.last - self.first + 1
        return self.first + image_index // (sizes.cumprod() // sizes) % sizes


def make_domain(
    checks: Checks,
    bounds: Interval | None,
    period: ArrayLike | None,
    dim: int,
    origin: Origin | None = None,
) -> Domain | None:
    if bounds is None and period is None:
        return None
    low, high = check_interval(
        checks, "bounds", (-np.inf, np.inf) if bounds is None else bounds, dim, origin
    )
    period = per_axis("period", np.inf if period is None else period, dim)[:, None]
    checks.require((period > 0).all(), "`period` must be above 0, and infinite on a free axis")
    xp = get_namespace(low, high, period)
    periodic = period < np.inf
    clash = periodic & (xp.isfinite(low) | xp.isfinite(high))
    checks.require(~clash.any(), "`bounds` must be infinite on an axis that has a `period`")
    return Domain(xp.where(periodic, 0, low), xp.where(periodic, period, high), periodic)


def check_interval(
    checks: Checks, name: str, pair: Interval, dim: int, origin: Origin | None = None
) -> tuple[AnyArray, AnyArray]:
    """The two ends of `bounds` or `limits`, as `(d, 1)` columns."""
    try:
        low, high = pair
    except (TypeError, ValueError):
        raise ValueError(f"`{name}` must be a pair (low, high)") from None
    low, high = (
        per_axis(name, subtract_origin(name, end, origin), dim)[:, None] for end in (low, high)
    )
    checks.require((low < high).all(), f"`{name}` must have low below high on every axis")
    return low, high


def find_images(checks: Checks, domain: Domain, radius: AnyArray) -> Images:
    """The images that kernels of radius `radius`, `(d,)`, can touch."""
    low = domain.low[:, 0]
    high = domain.high[:, 0]
    span = domain.span[:, 0]
    xp = get_namespace(radius, low, high)
    spans = stop_gradient(xp.where(span > 0, radius / xp.where(span > 0, span, 1), 0))
    message = f"`bandwidth` is too wide: a kernel crosses the domain over {MAX_IMAGES} times"
    checks.require((spans <= MAX_IMAGES).all(), message)
    outermost = 1 + xp.ceil(xp.where(spans <= MAX_IMAGES, spans, 0)).astype(np.int32)
    first = -outermost * (low > -np.inf)
    last = outermost * (high < np.inf)
    return Images(first, last, span, domain.periodic[:, 0])


def find_adjacent_images(domain: Domain) -> Images:
    """A point itself, and its first image beyond each bound."""
    return find_images(Checks(), domain, np.zeros(len(domain.low)))


def compute_image_offset(
    image: AnyArray, direct: AnyArray, down: AnyArray, up: AnyArray, span: AnyArray
) -> AnyArray:
    """An image's offset from a point, given the distances to images -1 and 1."""
    xp = get_namespace(image, direct, down, up, span)
    odd = xp.where(image < 0, (image + 1) * span - down, (image - 1) * span + up)
    return xp.where(image % 2 == 1, odd, direct + image * span)


def compute_image(x: AnyArray, image_index: AnyArray, domain: Domain, images: Images) -> AnyArray:
    """One of the images of `(d, n)` points."""
    xp = get_namespace(*domain)
    low, high = (xp.where(xp.isinf(bound), 0, bound) for bound in (domain.low, domain.high))
    down, up = domain.compute_image_distances(x)
    return compute_image_offset(
        images.get_indices(image_index)[:, None], x, down - low, up + high, domain.span
    )
