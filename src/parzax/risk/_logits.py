"""The Parzen risk as a loss on a network's logits."""

import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import as_value, get_namespace
from parzax._utils.checks import Checks, check_shape, convert_to_real
from parzax._utils.types import AnyArray, Array, ArrayLike, Bool, Float, Int, Real
from parzax.kernels import Kernel, gaussian
from parzax.measures import hard
from parzax.risk._parzen import parzen
from parzax.risk._widths import Tuning, fit_tuning, interpolate_scales

_MAX_MEASURE = 1e30  # beyond it, a logit of -inf or of the lowest float has excluded a class


def compute_loss_from_logits(
    logits: Real[ArrayLike, "*batch classes"],
    labels: Int[ArrayLike, "*batch"],
    *,
    mask: Bool[ArrayLike, "*#batch"] | None = None,
    kernel: Kernel = gaussian,
    priors: Real[ArrayLike, " classes"] | None = None,
    weights: Real[ArrayLike, "*#batch"] | None = None,
    tuning: Tuning | None = None,
) -> Float[Array, ""]:
    """Return the kernel-smoothed error rate of `logits`: `loss` of `measures.hard`, as a scalar.

    It replaces `optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()`. Each
    sample contributes `Φ((max_{j≠y} g_j - g_y) / (sₙ h_y))`, which lies between 0 and 1, so that a
    mislabelled sample has a bounded influence. The widths `sₙ h_y` are estimated from the batch.

    Args:
        logits: The scores `g_j`, `(..., J)`. A score of `-inf` excludes its class.
        labels: Classes from 0 to `J - 1`, `(...)`.
        mask: False for samples to ignore, such as padding; it must broadcast to `labels`. Their
            labels and logits may hold anything. If all are ignored, the loss is 0.
        kernel: The Parzen window, whose distribution function is `Φ`.
        priors: Relative class probabilities, `(J,)`, in place of the batch's class frequencies.
        weights: Relative weights of the samples; they must broadcast to `labels`.
        tuning: Widths from `tune`, to use instead of estimating them from this batch.

    References:
        McDermott and Katagiri, A derivation of minimum classification error from the theoretical
        classification risk using Parzen estimation, 2004.

    >>> logits = jnp.stack([jnp.zeros(200), jnp.linspace(-3, 1, 200)], axis=-1)
    >>> round(float(compute_loss_from_logits(logits, jnp.zeros(200, int))), 2)  # 50 are errors
    0.25
    """
    checks = Checks()
    logits = convert_to_real("logits", logits)
    if logits.ndim == 0 or logits.shape[-1] < 2 or logits.size == 0:
        raise ValueError(f"`logits` has shape {logits.shape}; expected (..., J) with J ≥ 2")
    batch_shape = logits.shape[:-1]
    classes = logits.shape[-1]
    labels = check_shape("labels", as_value(labels, "`labels`"), batch_shape).ravel()
    logits = logits.reshape(-1, classes)
    weights = _flatten_to_batch("weights", 1.0 if weights is None else weights, batch_shape)
    mask = _flatten_to_batch("mask", True if mask is None else mask, batch_shape)
    checks.require(((mask == 0) | (mask == 1)).all(), "`mask` must hold only True and False")

    is_kept = mask == 1
    xp = get_namespace(logits, labels, weights, is_kept)
    logits = xp.where(is_kept[:, None], logits, 0)
    labels = checks.labels(xp.where(is_kept, labels, 0), len(labels), classes)
    checks.require((logits < np.inf).all(), "`logits` holds NaN or +infinity")
    measures = hard(logits, labels).clip(-_MAX_MEASURE, _MAX_MEASURE)
    if tuning is None:
        is_counted = is_kept & (abs(measures) < _MAX_MEASURE)
        tuning = fit_tuning(measures, jnp.where(is_counted, labels, classes), classes, kernel)
    scales = interpolate_scales(tuning.pilot, measures, jnp.asarray(labels))
    has_samples = is_kept.any()
    weights = xp.where(is_kept, weights, xp.where(has_samples, 0, 1))
    if priors is not None:  # the placeholder label of an empty batch may have a prior of 0
        priors = convert_to_real("priors", priors) + ~has_samples
    value = parzen(
        measures,
        labels,
        tuning.widths,
        kernel=kernel,
        scales=scales,
        priors=priors,
        weights=weights,
    )
    return checks.guard(value * has_samples)


def _flatten_to_batch(name: str, value: ArrayLike, batch_shape: tuple[int, ...]) -> AnyArray:
    value = convert_to_real(name, value)
    try:
        return get_namespace(value).broadcast_to(value, batch_shape).ravel()
    except ValueError:
        raise ValueError(
            f"`{name}` has shape {value.shape}, which does not broadcast to {batch_shape}"
        ) from None
