"""Misclassification measures: signed margins that are positive where a sample is misclassified.

Equation numbers are those of Tomotoshi et al., as in the manual's mathematics page.

References:
    Juang and Katagiri, Discriminative learning for minimum error classification, 1992.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import get_namespace, on_host, transpose_contiguous
from parzax._utils.checks import Checks, check_shape, convert_to_real
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Int, Real

__all__ = ["geometric", "hard", "rivals", "softmax"]


def hard(scores: Real[ArrayLike, "n classes"], labels: Int[ArrayLike, " n"]) -> Float[Array, " n"]:
    """Eq. 3: `d_y = -g_y + max_{j≠y} g_j`, the best other score minus the label's.

    Args:
        scores: The discriminants `g_j` of each sample, `(N, J)`.
        labels: Their classes, `(N,)`.

    >>> hard([[2.0, 1.0, 0.0], [2.0, 1.0, 0.0]], [0, 2]).tolist()
    [-1.0, 2.0]
    """
    return softmax(scores, labels, math.inf)


def softmax(
    scores: Real[ArrayLike, "n classes"], labels: Int[ArrayLike, " n"], eta: Real[ArrayLike, ""]
) -> Float[Array, " n"]:
    """Eq. 2: `d_y = -g_y + log(mean_{j≠y} exp(η g_j)) / η`, for `(N, J)` scores.

    With more than two classes a finite `eta` hides errors, also from training: keep it large,
    and report `hard`.

    Args:
        scores: The discriminants `g_j` of each sample.
        labels: Their classes.
        eta: Above 0. Near 0 all rivals count alike; at infinity only the best does.

    >>> round(float(softmax([[2.0, 1.0, -1.0]], [0], eta=1e-4)[0]), 2)
    -2.0
    """
    checks = Checks()
    scores = _check_scores(checks, scores)
    labels = checks.labels(labels, *scores.shape)
    eta = _check_eta(checks, eta)
    scores = _center_on_host(scores)
    return checks.guard(_compute_measure(scores, labels, eta))


def geometric(
    discriminant: Callable[[Array], Array],
    x: Real[ArrayLike, "n d"],
    labels: Int[ArrayLike, " n"],
    eta: Real[ArrayLike, ""] = math.inf,
) -> Float[Array, " n"]:
    """Eq. 4: `D_y = d_y / ‖∇ₓ d_y‖`, the signed distance to the linearised boundary.

    Args:
        discriminant: A differentiable map from one sample `(d,)` to its scores `(J,)`.
        x: Samples, `(N, d)`.
        labels: Their classes, `(N,)`.
        eta: As in `softmax`.

    >>> geometric(lambda x: jnp.stack([5 * x[0], -5 * x[0]]), [[2, 7]], [0]).round(3).tolist()
    [-2.0]
    """
    checks = Checks()
    x = jnp.asarray(checks.finite("x", x))
    if x.ndim != 2:
        raise ValueError(f"`x` has shape {x.shape}; expected (N, d)")
    return checks.guard(compute_scores_and_margins(jax.vmap(discriminant), x, labels, eta)[1])


def compute_scores_and_margins(
    discriminants: Callable[[Array], Array], x: Array, labels: ArrayLike, eta: ArrayLike = math.inf
) -> tuple[Array, Array]:
    """`geometric` for a function of all the samples at once, with that function's value."""
    scores, pull_back = jax.vjp(discriminants, x)
    # Rows are independent, so one backward pass gives every row's gradient.
    measure, to_scores = jax.vjp(lambda g: softmax(g, labels, eta), scores)
    (gradient,) = pull_back(*to_scores(jnp.ones_like(measure)))
    return scores, divide_by_gradient_norm(measure, jnp.square(gradient).sum(1))


def rivals(scores: Real[ArrayLike, "n classes"], labels: Int[ArrayLike, " n"]) -> Int[Array, " n"]:
    """The best scoring class other than each sample's own, `(N,)`.

    Args:
        scores: The discriminants of each sample, `(N, J)`.
        labels: Their classes, `(N,)`.

    >>> rivals([[2.0, 1.0, 0.0], [2.0, 1.0, 0.0]], [0, 2]).tolist()
    [1, 0]
    """
    checks = Checks()
    scores = _check_scores(checks, scores)
    labels = checks.labels(labels, *scores.shape)
    xp = get_namespace(scores, labels)
    is_label = labels[:, None] == np.arange(scores.shape[1])
    # A rival that scores -inf must still rank above the label.
    finite_scores = xp.maximum(scores, xp.finfo(xp.asarray(scores).dtype).min)
    return jnp.asarray(xp.where(is_label, -np.inf, finite_scores).argmax(1))


def _center_on_host(scores: AnyArray) -> AnyArray:
    """Subtract each row's maximum from concrete scores, so that float32 keeps their differences."""
    if not on_host(scores):
        return scores
    maxima = transpose_contiguous(scores).max(0, initial=np.finfo(scores.dtype).min)
    return scores - maxima[:, None]


def divide_by_gradient_norm(measure: Array, squared_gradient_norm: Array) -> Array:
    """Divide by the gradient's norm; finite and of the right sign where that is 0."""
    return measure * jax.lax.rsqrt(squared_gradient_norm + 1e-20)


def _check_scores(checks: Checks, scores: ArrayLike) -> AnyArray:
    scores = convert_to_real("scores", scores)
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise ValueError(f"`scores` has shape {scores.shape}; expected (N, J) with J of 2 or more")
    checks.require((scores < math.inf).all(), "`scores` holds NaN or +infinity")
    return scores


def _check_eta(checks: Checks, eta: ArrayLike) -> AnyArray | float | None:
    """None if it is known to be infinite."""
    eta = check_shape("eta", convert_to_real("eta", eta), ())
    checks.require(eta > 0, "`eta` must be above 0")
    return (None if eta == math.inf else float(eta)) if on_host(eta) else eta


@jax.jit
def _compute_measure(scores: Array, labels: AnyArray, eta: Array | None) -> Array:
    is_label = labels[:, None] == jnp.arange(scores.shape[1])
    best = jnp.where(is_label, -jnp.inf, scores).max(1)
    measure = best - jnp.where(is_label, scores, 0).sum(1)
    if eta is None:
        return measure
    finite_eta = jnp.where(jnp.isinf(eta), 1, eta)
    is_ignored = is_label | jnp.isneginf(scores)
    differences = jnp.where(is_ignored, 0, scores - best[:, None])
    # `expm1` and `log1p` keep small η accurate, where the measure tends to a plain mean.
    exp_minus_one = jnp.where(is_ignored, is_label - 1.0, jnp.expm1(finite_eta * differences))
    softening = jnp.log1p(exp_minus_one.sum(1) / (scores.shape[1] - 1)) / finite_eta
    return measure + jnp.where(jnp.isinf(eta), 0, softening)
