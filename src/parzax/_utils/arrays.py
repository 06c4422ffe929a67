"""Arrays that may be on the host or under a trace.

Preparation is written once for both. On the host it runs in NumPy, where it keeps float64 and
compiles nothing; under a trace the same lines run in `jax.numpy`.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.subsampling import get_subsample_slice
from parzax._utils.types import AnyArray, Array, ArrayLike, PyTree

CENTRE_SUBSAMPLE_SIZE = 63  # points from which `central_value` takes its median
_MAX_MASKED_SUM_SIZE = 2**30  # values times segments: of the order of a millisecond on a GPU


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    return jnp.matmul(a, b, precision=_get_full_precision())


def einsum(*operands: Any) -> Array:
    return jnp.einsum(*operands, precision=_get_full_precision())


def matmul_any(a: AnyArray, b: AnyArray) -> AnyArray:
    """`matmul`, which stays in NumPy if both operands are on the host."""
    return a @ b if on_host(a, b) else matmul(a, b)


def compute_inner_product(a: AnyArray, b: AnyArray) -> AnyArray:
    """`(a * b).sum(-1)` for a vector `b`; on the host, without the product in memory."""
    return np.einsum("...n,n", a, b) if on_host(a, b) else (a * b).sum(-1)


def _get_full_precision() -> jax.lax.Precision:
    # GPUs round a float32 product's operands to 10 bits unless told otherwise. CPUs never do, and
    # there JAX 0.12 answers `HIGHEST` with small products five times slower.
    return jax.lax.Precision.DEFAULT if is_cpu_backend() else jax.lax.Precision.HIGHEST


def is_cpu_backend() -> bool:
    return jax.default_backend() == "cpu"


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def on_host(*values: AnyArray) -> bool:
    for value in values:
        if type(value) is not np.ndarray and isinstance(value, jax.Array):
            return False
    return True


def get_namespace(*values: AnyArray) -> Any:
    """NumPy if every value is on the host, else `jax.numpy`."""
    return np if on_host(*values) else jnp


def as_value(value: ArrayLike, name: str = "an argument") -> AnyArray:
    """Return a NumPy array, unless `value` is traced or spread over several devices.

    Raises:
        ValueError: If a cell is masked. The message starts with `name`.
    """
    if type(value) is np.ndarray:
        return value
    if _has_masked_cells(value):
        raise ValueError(f"{name} has masked cells: remove those rows, or fill them in")
    if isinstance(value, jax.Array):
        if isinstance(value, jax.core.Tracer) or len(value.sharding.device_set) > 1:
            return value
    elif isinstance(value, list | tuple):
        try:
            return np.asarray(value)
        except jax.errors.TracerArrayConversionError:
            return jnp.asarray(value)
    return np.asarray(value)


def _has_masked_cells(value: Any) -> bool:
    """Return whether a masked array, alone or within lists, has a mask that NumPy would drop."""
    if not isinstance(value, list | tuple):
        return isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value)
    return not set(map(type, value)) <= {int, float} and any(map(_has_masked_cells, value))


def choose_float_type(*values: AnyArray) -> np.dtype:
    """The type to compute in: float32, or float64 if JAX allows it and a value calls for it."""
    single = all(value.dtype.kind in "fV" and value.dtype.itemsize <= 4 for value in values)
    return np.dtype(np.float32 if single else jax.dtypes.canonicalize_dtype(np.float64))


def transpose_contiguous(values: AnyArray) -> AnyArray:
    """On the host a copy: NumPy is ten times slower where its innermost axis is short."""
    return np.ascontiguousarray(values.T) if on_host(values) else values.T


def padded_length(length: int) -> int:
    """The next of a few lengths, so that a new length seldom compiles a new program."""
    step = max(128, 1 << max(0, (length - 1).bit_length() - 3))
    return max(1, -(-length // step)) * step


def pad(values: AnyArray, length: int, fill: float | None = None) -> AnyArray:
    """Lengthen the last axis with `fill`, or with copies of its last entry."""
    old_length = values.shape[-1]
    if old_length == length:
        return values
    if not on_host(values):
        # Joining two arrays would gather a sharded one; padding moves only its edges.
        extended = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, length - old_length)])
        tail = values[..., -1:] if fill is None else jnp.asarray(fill, values.dtype)
        return jnp.where(jnp.arange(length) < old_length, extended, tail)
    padded = np.empty((*values.shape[:-1], length), values.dtype)  # a tenth of `np.pad`'s time
    padded[..., :old_length] = values
    padded[..., old_length:] = values[..., -1:] if fill is None else fill
    return padded


def remove_padding(values: Array, length: int) -> Array:
    """Undo `pad` on a vector. Slicing on the device would compile once for each length."""
    if len(values) == length:
        return values
    kept = as_value(values)[:length]
    return jnp.asarray(kept) if on_host(kept) else kept


def reshape_on_host(values: Array, shape: tuple[int, ...]) -> Array:
    """`reshape`, which on the device would compile once for each shape."""
    return values if values.shape == shape else jnp.asarray(as_value(values).reshape(shape))


def segment_sum(values: AnyArray, segments: AnyArray, count: int) -> AnyArray:
    """Sum `(N,)` values into `count` segments. Indices out of range are dropped under a trace."""
    if on_host(values, segments):
        return np.bincount(segments, values, count)
    if is_cpu_backend() or len(values) * count > _MAX_MASKED_SUM_SIZE:
        return jax.ops.segment_sum(values, segments, count)
    return _sum_by_mask(values, segments, count)


@partial(jax.jit, static_argnames="count")
def _sum_by_mask(values: Array, segments: Array, count: int) -> Array:
    """A GPU's scatter rounds in the order in which threads arrive; a reduction always repeats."""
    return jnp.where(segments == jnp.arange(count)[:, None], values, 0).sum(1)


def stop_gradient(value: AnyArray) -> AnyArray:
    """The value without its gradient."""
    return value if on_host(value) else jax.lax.stop_gradient(value)


def central_value(points: AnyArray) -> AnyArray:
    """A rough median of each row's distinct values, `(d, 1)`.

    Centring near a far outlier, or on a fill value however common, would round the rest away.
    """
    xp = get_namespace(points)
    subsample = points[:, get_subsample_slice(points.shape[1], CENTRE_SUBSAMPLE_SIZE)]
    subsample = xp.sort(stop_gradient(subsample), axis=1)
    rank = xp.cumsum(subsample != xp.roll(subsample, 1, axis=1), axis=1)
    return xp.where(2 * rank >= rank[:, -1:], subsample, subsample[:, -1:]).min(1, keepdims=True)


def partition_leaves(
    tree: PyTree, is_selected: Callable[[Any], bool]
) -> tuple[dict, Callable[[dict], PyTree]]:
    """Return the selected leaves by index, and a function that puts new values at those indices."""
    leaves, structure = jax.tree.flatten(tree)

    def rebuild(new: dict) -> PyTree:
        return jax.tree.unflatten(structure, [new.get(*pair) for pair in enumerate(leaves)])

    return {index: leaf for index, leaf in enumerate(leaves) if is_selected(leaf)}, rebuild


@dataclasses.dataclass(frozen=True)
class FlatLayout:
    """A pytree's leaves as one float32 vector, on the host or under a trace. Hashable."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, tree: PyTree) -> "FlatLayout":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(map(np.shape, leaves)))

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def ravel(self, tree: PyTree) -> AnyArray:
        leaves = jax.tree.leaves(tree)
        xp = get_namespace(*leaves)
        return xp.concatenate([xp.ravel(leaf) for leaf in leaves], dtype=np.float32)

    def unravel(self, vector: AnyArray) -> PyTree:
        parts = get_namespace(vector).split(
            vector, np.cumsum(list(map(math.prod, self.shapes)))[:-1]
        )
        leaves = [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]
        return jax.tree.unflatten(self.structure, leaves)

    def mask(self, flags: PyTree) -> np.ndarray:
        """From one flag for each leaf to one for each of its entries."""
        return np.repeat(jax.tree.leaves(flags), list(map(math.prod, self.shapes)))
