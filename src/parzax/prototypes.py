"""A nearest-prototype classifier: `g_j(x) = -min_k ‖(x - p_jk) A‖²`.

>>> x, labels = jnp.array([[0.0], [1.0], [5.0], [6.0]]), jnp.array([0, 0, 1, 1])
>>> params = init(jax.random.key(0), x, labels, per_class=1)
>>> scores(params, x).argmax(1).tolist()
[0, 0, 1, 1]
>>> margins(params, x, labels).round(2).tolist()
[-3.0, -2.0, -2.0, -3.0]
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import as_value, matmul, on_host
from parzax._utils.checks import Checks, check_count, class_count, convert_to_real
from parzax._utils.compiling import sized_jit
from parzax._utils.sampling import draw_indices
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Int, Key, Real
from parzax.measures import divide_by_gradient_norm

__all__ = ["Prototypes", "init", "kmeans", "margins", "scores"]


class Prototypes(NamedTuple):
    """The parameters Λ."""

    centres: AnyArray  # (J, K, d)
    metric: AnyArray | None = None  # the map A, (d, r); None for Euclidean distance


def init(
    key: Key[Array, ""],
    x: Real[ArrayLike, "n d"],
    labels: Int[ArrayLike, " n"],
    per_class: int,
    *,
    classes: int | None = None,
    learn_metric: bool = False,
) -> Prototypes:
    """Start from k-means within each class, and from Euclidean distance.

    Args:
        key: For the choice of starting points.
        x: Samples, `(N, d)`.
        labels: Their classes, `(N,)`.
        per_class: Prototypes in each class.
        classes: Their number; needed only if the labels are traced.
        learn_metric: Whether Λ includes the map `A`.

    >>> init(jax.random.key(0), [[0.0], [2.0], [8.0]], [0, 0, 1], 1).centres.round(1).tolist()
    [[[1.0]], [[8.0]]]
    """
    checks = Checks()
    x = jnp.asarray(checks.finite("x", x))
    if x.ndim != 2:
        raise ValueError(f"`x` has shape {x.shape}; expected (N, d)")
    classes = class_count(labels, classes)
    labels = checks.labels(labels, len(x), classes)
    centres = _init_centres(key, x, labels, classes, check_count("per_class", per_class))
    metric = jnp.eye(x.shape[1], dtype=x.dtype) if learn_metric else None
    return checks.guard(Prototypes(centres, metric))


def scores(params: Prototypes, x: Real[ArrayLike, "*n d"]) -> Float[Array, "*n classes"]:
    """The discriminants: `(J,)` for one sample `(d,)`, or `(N, J)` for `(N, d)`.

    Args:
        params: The prototypes, from `init` or `training.fit`.
        x: One sample or several.

    >>> scores(Prototypes(jnp.array([[[0.0]], [[3.0]]])), [1.0]).tolist()
    [-1.0, -4.0]
    """
    checks = Checks()
    params, x = _check_arguments(checks, params, x)
    return checks.guard(_compute_scores(params, x))


def margins(
    params: Prototypes, x: Real[ArrayLike, "n d"], labels: Int[ArrayLike, " n"]
) -> Float[Array, " n"]:
    """Eq. 4 in closed form, `(N,)`: what `measures.geometric` gives for `scores`, but faster.

    With `p` the nearest prototype of the sample's class and `q` the nearest other, this is
    `(‖(x-p)A‖² - ‖(x-q)A‖²) / (2‖(p-q)AAᵀ‖)`.

    Args:
        params: The prototypes of two or more classes.
        x: Samples, `(N, d)`.
        labels: Their classes, `(N,)`.

    >>> margins(Prototypes(jnp.array([[[0.0]], [[3.0]]])), [[1.0], [1.0]], [0, 1]).round(2).tolist()
    [-0.5, 0.5]
    """
    checks = Checks()
    classes = len(params.centres)
    params, x = _check_arguments(checks, params, x)
    if x.ndim != 2:
        raise ValueError(f"`x` has shape {x.shape}; expected (N, d)")
    if classes < 2:
        raise ValueError(f"`params` has {classes} class; a margin needs 2 or more")
    labels = checks.labels(labels, len(x), classes)
    return checks.guard(_compute_margins(params, x, labels))


def kmeans(
    uniform: Float[Array, " k"], points: Float[Array, "n d"], active: int | Int[Array, ""]
) -> Float[Array, "k d"]:
    """Centres of the points, by eight of Lloyd's steps from a k-means++ start.

    Args:
        uniform: One uniform random number for each centre.
        points: The samples.
        active: Only this many of the centres are used, so that several sizes share one program.

    References:
        Arthur and Vassilvitskii, k-means++: the advantages of careful seeding, 2007.

    >>> kmeans(jnp.array([0.1, 0.9]), jnp.array([[0.0], [1.0], [8.0], [9.0]]), 2).tolist()
    [[0.5], [8.5]]
    """

    def choose_seed(nearest: Array, fraction: Array) -> tuple[Array, Array]:
        total = jnp.cumsum(nearest)
        centre = points[jnp.minimum((total < fraction * total[-1]).sum(), len(points) - 1)]
        return jnp.minimum(nearest, ((points - centre) ** 2).sum(1)), centre

    def run_lloyd_step(_: int, centres: Array) -> Array:
        distances = (centres**2).sum(1)[:, None] - 2 * matmul(centres, points.T)
        distances = jnp.where(jnp.arange(len(centres))[:, None] < active, distances, jnp.inf)
        members = (distances == distances.min(0)).astype(points.dtype)
        sizes = members.sum(1)[:, None]
        return jnp.where(sizes > 0, matmul(members, points) / jnp.maximum(sizes, 1), centres)

    mean = points.mean(0)
    points = points - mean
    far = jnp.full(len(points), 4 * (points**2).sum(1).max())
    _, seeds = jax.lax.scan(choose_seed, far, uniform)
    return mean + jax.lax.fori_loop(0, 8, run_lloyd_step, seeds)


@sized_jit("x", "classes", "per_class")
def _init_centres(key: Array, x: Array, labels: Array, classes: int, per_class: int) -> Array:
    def draw_class_rows(label: Array) -> Array:
        is_member = labels == label
        is_eligible = is_member | ~is_member.any()  # an empty class draws from all rows
        shape = (max(256, 16 * per_class),)
        return draw_indices(
            np.uint32(2**31), shape, len(labels), jnp.cumsum(is_eligible, dtype=float)
        )

    rows = jax.lax.map(draw_class_rows, jnp.arange(classes))
    uniform = jax.random.uniform(key, (classes, per_class), x.dtype)
    return jax.vmap(kmeans, (0, 0, None))(uniform, x[rows], per_class)


@jax.jit
def _compute_scores(params: Prototypes, x: Array) -> Array:
    distances = _compute_squared_distances(params, x.reshape(-1, x.shape[-1]))
    return -distances.min(0).T.reshape(*x.shape[:-1], -1)


@jax.jit
def _compute_margins(params: Prototypes, x: Array, labels: Array) -> Array:
    distances = _compute_squared_distances(*jax.lax.stop_gradient((params, x)))
    is_label = jnp.arange(len(params.centres))[:, None] == labels
    rivals = _find_first_minimum(jnp.where(is_label, jnp.inf, distances.min(0)))
    p, q = (
        params.centres[j, _find_first_minimum(distances[:, j, jnp.arange(len(x))])]
        for j in (labels, rivals)
    )
    normal = q - p
    if params.metric is not None:
        normal = matmul(matmul(normal, params.metric), params.metric.T)
    return divide_by_gradient_norm(((x - (p + q) / 2) * normal).sum(1), (normal**2).sum(1))


def _check_arguments(
    checks: Checks, params: Prototypes, x: ArrayLike
) -> tuple[Prototypes, AnyArray]:
    """Return both in floating point; if concrete, from an origin that float32 can resolve."""
    x = checks.finite("x", x)
    centres = as_value(params.centres)
    if centres.ndim != 3:
        raise ValueError(f"`params.centres` has shape {centres.shape}; expected (J, K, d)")
    dim = centres.shape[2]
    if x.ndim not in (1, 2) or x.shape[-1] != dim:
        raise ValueError(f"`x` has shape {x.shape}; expected (N, {dim}), to match the prototypes")
    if on_host(centres):  # a traced NaN reaches the result without a check
        checks.finite("params.centres", centres)
    if centres.dtype.kind in "iub":
        centres = convert_to_real("params.centres", centres)
    if on_host(centres, x):
        origin = centres[0, 0].astype(float)
        return params._replace(centres=centres - origin), x - origin
    return params._replace(centres=centres), x


def _compute_squared_distances(params: Prototypes, x: Array) -> Array:
    """Squared distances, `(K, J, N)`."""
    classes, per_class, dim = params.centres.shape
    origin = jax.lax.stop_gradient(params.centres[0, 0])  # limits the cancellation
    x = x - origin
    centres = params.centres.swapaxes(0, 1).reshape(-1, dim) - origin
    if params.metric is not None:
        x = matmul(x, params.metric)
        centres = matmul(centres, params.metric)
    # Two more columns bring both squared norms into the product.
    centres = jnp.column_stack([-2 * centres, (centres**2).sum(1), jnp.ones_like(centres[:, 0])])
    squares = matmul(centres, jnp.column_stack([x, jnp.ones_like(x[:, 0]), (x**2).sum(1)]).T)
    return squares.reshape(per_class, classes, -1)


def _find_first_minimum(values: Array) -> Array:
    """`argmin` down the rows, as two plain minima, which XLA vectorises. NaN is the least."""
    rows = jnp.arange(len(values), dtype=values.dtype)[:, None]
    is_minimum = (values == values.min(0)) | jnp.isnan(values)
    return jnp.where(is_minimum, rows, len(values) - 1).min(0).astype(jnp.int32)
