"""Checks on arguments. A bad value raises where it is known, and gives NaN under a trace."""

__lazy_modules__ = ["jax", "jax.numpy", "parzax._utils.arrays", "parzax._utils.types"]

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import as_value, get_namespace, is_traced, on_host, transpose_contiguous
from parzax._utils.types import AnyArray, ArrayLike, PyTree


class Checks:
    """The checks of one call. Those that a trace cannot decide wait for `guard`."""

    def __init__(self) -> None:
        self._undecided: list[AnyArray] = []

    def require(self, holds: AnyArray, message: str) -> None:
        if isinstance(holds, jax.core.Tracer):
            self._undecided.append(holds)
        elif not holds:
            raise ValueError(message)

    def guard(self, result: PyTree) -> PyTree:
        """The result, or NaN if a check failed. A product, so that gradients are NaN too."""
        if not self._undecided:
            return result
        factor = jnp.where(jnp.stack(self._undecided).all(), 1.0, jnp.nan)
        return jax.tree.map(lambda leaf: factor * leaf, result)

    def finite(self, name: str, value: ArrayLike) -> AnyArray:
        value = convert_to_real(name, value)
        holds = get_namespace(value).isfinite(value).all()
        self.require(holds, f"`{name}` is not finite: it holds NaN or infinity")
        return value

    def positive(self, name: str, value: ArrayLike) -> AnyArray:
        value = convert_to_real(name, value)
        self.require(((value > 0) & (value < np.inf)).all(), f"`{name}` must be finite and above 0")
        return value

    def fractions(self, name: str, value: ArrayLike) -> AnyArray:
        value = convert_to_real(name, value)
        self.require(((value >= 0) & (value <= 1)).all(), f"`{name}` must lie between 0 and 1")
        return value

    def weights(self, value: ArrayLike, length: int, name: str = "weights") -> AnyArray:
        """Relative weights, scaled to sum to 1."""
        value = check_shape(name, self.finite(name, value), (length,))
        self.require((value >= 0).all(), f"`{name}` must not be negative")
        self.require(value.max() > 0, f"`{name}` are all 0")
        value = value / value.max()  # the sum of huge weights could overflow
        return value / value.sum()

    def costs(self, value: ArrayLike, classes: int) -> AnyArray:
        value = check_shape("costs", self.finite("costs", value), (classes, classes))
        self.require((value >= 0).all(), "`costs` must not be negative")
        self.require(value.max() > 0, "`costs` are all 0")
        return value

    def labels(
        self, value: ArrayLike, length: int, classes: int | None, name: str = "labels"
    ) -> AnyArray:
        value = check_shape(name, as_value(value, f"`{name}`"), (length,))
        if value.dtype.kind not in "iub":
            raise ValueError(f"`{name}` must be integers from 0, not {value.dtype}")
        self.require((value >= 0).all(), f"`{name}` are out of range: one is negative")
        if classes is not None:
            message = f"`{name}` are out of range: {classes} classes go from 0 to {classes - 1}"
            # JAX would wrap a Python integer to the labels' type: 256 classes to 0 in uint8.
            self.require((value < np.int32(classes)).all(), message)
        return value.astype(np.int32)


def convert_to_real(name: str, value: ArrayLike) -> AnyArray:
    """Real numbers: float64 on the host. For integers beyond 2⁵³, see `origins`."""
    try:
        value = as_value(value, "it")
        if value.dtype.kind in "cmM":
            raise TypeError(f"its type is {value.dtype}")
        if not on_host(value):
            return value.astype(jnp.promote_types(jnp.result_type(value, float), jnp.float32))
        return value.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must be an array of real numbers: {error}") from None


def check_shape(name: str, value: AnyArray, *shapes: tuple[int, ...]) -> AnyArray:
    if value.shape not in shapes:
        expected = " or ".join(map(str, shapes))
        raise ValueError(f"`{name}` has shape {value.shape}; expected {expected}")
    return value


def per_axis(name: str, value: ArrayLike, dim: int) -> AnyArray:
    """A scalar or `(dim,)` value as `(dim,)`."""
    value = check_shape(name, convert_to_real(name, value), (), (dim,))
    return value if value.ndim else value.repeat(dim)


def convert_to_columns(name: str, value: AnyArray) -> AnyArray:
    """Samples given as `(N,)` or `(N, d)`, in the layout `(d, N)`."""
    if value.ndim not in (1, 2) or value.size == 0:
        raise ValueError(f"`{name}` has shape {value.shape}; expected (N,) or (N, d), not empty")
    return transpose_contiguous(value.reshape(len(value), -1))


def check_count(name: str, value: int, minimum: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"`{name}` must be a whole number of at least {minimum}, not {value!r}")
    return int(value)


def class_count(labels: ArrayLike, classes: int | None) -> int:
    if classes is not None:
        return check_count("classes", classes)
    if is_traced(labels):
        raise ValueError("`classes` is needed when `labels` are traced")
    return int(as_value(labels, "`labels`").max()) + 1
