"""Kernels (Parzen windows): symmetric densities on the line.

In `d` dimensions a kernel is the product over the axes. In `k((x - xₙ) / h)`, `h` is the Gaussian's
standard deviation, the box's side, and the radius of the other compact kernels.

>>> from parzax import kernels
>>> float(kernels.epanechnikov.pdf(0.5)), float(kernels.epanechnikov.cdf(0.0))
(0.5625, 0.5)
"""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.solve import bisect, safe_log
from parzax._utils.types import Array, Float

Function = Callable[[Array], Array]
Sampler = Callable[[Array, tuple[int, ...]], Array]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """A symmetric density on the line. Hashable, and static under `jit`.

    Attributes:
        name: What the kernel prints as.
        logpdf: The log density, elementwise.
        cdf: The distribution function, elementwise.
        radius: The density is 0, or under 1e-12 of its peak, beyond this.
        sampler: `(key, shape) -> draws`. Without one, `sample` inverts `cdf`.
        profile: The density itself, for a compact kernel that is faster without logarithms.
    """

    name: str
    logpdf: Function
    cdf: Function
    radius: float
    sampler: Sampler | None = None
    profile: Function | None = None

    def __repr__(self) -> str:
        return self.name

    def __reduce_ex__(self, protocol: object) -> str | tuple:
        # A built-in kernel is copied and pickled by name, so that it stays the same object.
        if BY_NAME.get(self.name) is self:
            return self.name
        return Kernel, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def pdf(self, u: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The density, elementwise."""
        return self.profile(u) if self.profile else jnp.exp(self.logpdf(u))

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        """Independent draws."""
        if self.sampler:
            return self.sampler(key, shape)
        mass = jax.random.uniform(key, shape)
        edge = jnp.full(shape, float(self.radius))
        return bisect(lambda u: self.cdf(u) - mass, -edge, edge)

    @cached_property
    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Midpoints of equal cells across the support, and the density at them."""
        u = self.radius * (np.arange(-4096, 4096) + 0.5) / 4096
        with jax.ensure_compile_time_eval():
            return u, np.asarray(jax.jit(self.pdf)(u), float)

    @cached_property
    def std(self) -> float:
        """The standard deviation."""
        u, density = self.table
        return math.sqrt(np.average(u**2, weights=density))

    @cached_property
    def canonical(self) -> float:
        """`(∫k² / variance²)^(1/5)`. Bandwidths in this ratio smooth alike across kernels."""
        _, density = self.table
        return float(np.average(density, weights=density) / self.std**4) ** 0.2


def _make_compact_kernel(
    name: str, shape: Function, half_mass: Function, radius: float = 1.0
) -> Kernel:
    """A kernel from its density at `a = |u|`, and its mass from 0 to `a`, both on the support."""

    def profile(u: Array) -> Array:
        a = jnp.abs(u)
        # The support is closed; the tolerance keeps a point on its edge there after rounding.
        outside = a > radius * (1 + 2 * jnp.finfo(jnp.result_type(a, float)).eps)
        return jnp.where(outside, 0.0, shape(jnp.minimum(a, radius)))

    def cdf(u: Array) -> Array:
        u = jnp.clip(u, -radius, radius)
        side = jnp.where(u < 0, -1.0, 1.0)  # unlike `sign`, keeps the derivative at 0
        mass = jnp.clip(0.5 + side * half_mass(side * u), 0, 1)
        return jnp.where(jnp.abs(u) >= radius, u > 0, mass)

    return Kernel(name, lambda u: safe_log(profile(u)), cdf, radius, profile=profile)


def _gaussian_cdf(u: Array) -> Array:
    return jax.lax.erfc(u * -math.sqrt(0.5)) / 2


def _exponential_cdf(u: Array) -> Array:
    below = u < 0
    tail = jnp.exp(jnp.where(below, u, -u)) / 2
    return jnp.where(below, tail, 1 - tail)


gaussian = Kernel(
    "gaussian",
    lambda u: -0.5 * u**2 - 0.5 * math.log(2 * math.pi),
    _gaussian_cdf,
    7.5,
    jax.random.normal,
)
exponential = Kernel(
    "exponential", lambda u: -jnp.abs(u) - math.log(2), _exponential_cdf, 28.0, jax.random.laplace
)
logistic = Kernel(
    "logistic",
    lambda u: -jnp.abs(u) - 2 * jnp.log(1 + jnp.exp(-jnp.abs(u))),
    jax.nn.sigmoid,
    30.0,
    jax.random.logistic,
)
box = _make_compact_kernel("box", lambda a: 1 + 0 * a, lambda a: a, radius=0.5)
triangular = _make_compact_kernel("triangular", lambda a: 1 - a, lambda a: a - a**2 / 2)
epanechnikov = _make_compact_kernel(
    "epanechnikov", lambda a: 3 / 4 * (1 - a**2), lambda a: 3 / 4 * (a - a**3 / 3)
)
biweight = _make_compact_kernel(
    "biweight",
    lambda a: 15 / 16 * (1 - a**2) ** 2,
    lambda a: 15 / 16 * (a - 2 * a**3 / 3 + a**5 / 5),
)
triweight = _make_compact_kernel(
    "triweight",
    lambda a: 35 / 32 * (1 - a**2) ** 3,
    lambda a: 35 / 32 * (a - a**3 + 3 * a**5 / 5 - a**7 / 7),
)
tricube = _make_compact_kernel(
    "tricube",
    lambda a: 70 / 81 * (1 - a**3) ** 3,
    lambda a: 70 / 81 * (a - 3 * a**4 / 4 + 3 * a**7 / 7 - a**10 / 10),
)
cosine = _make_compact_kernel(
    "cosine",
    lambda a: math.pi / 4 * jnp.sin(math.pi / 2 * (1 - a)),  # exactly 0 at the edge
    lambda a: jnp.sin(math.pi / 2 * a) / 2,
)

BY_NAME = {kernel.name: kernel for kernel in list(vars().values()) if isinstance(kernel, Kernel)}
