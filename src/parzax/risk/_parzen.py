"""The Parzen risk: an error rate in which a kernel smooths each sample's error (eq. 7)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import get_namespace, segment_sum, stop_gradient
from parzax._utils.checks import Checks, check_shape, convert_to_real
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Int, Real
from parzax.kernels import Kernel, gaussian
from parzax.risk import _widths
from parzax.risk._widths import Tuning, tune


def parzen(
    measures: Real[ArrayLike, " n"],
    labels: Int[ArrayLike, " n"],
    widths: Real[ArrayLike, "#classes"],
    *,
    kernel: Kernel = gaussian,
    scales: Real[ArrayLike, " n"] | None = None,
    priors: Real[ArrayLike, " classes"] | None = None,
    weights: Real[ArrayLike, " n"] | None = None,
    costs: Real[ArrayLike, " n"] | None = None,
) -> Float[Array, ""]:
    """Eq. 7: `(1/N) Σₙ Φ(zₙ / (sₙ h_yₙ))`, the error rate with each error spread by a window.

    Args:
        measures: The `zₙ`, `(N,)`, positive where a sample is misclassified.
        labels: `(N,)`.
        widths: The `h_y`: a scalar or `(J,)`.
        kernel: The window, whose distribution function is `Φ`.
        scales: The `sₙ`, `(N,)`.
        priors: Relative class probabilities, `(J,)`, in place of the class frequencies.
            A class without samples is left out.
        weights: Relative weights of the samples, `(N,)`.
        costs: What each sample's error costs, `(N,)`; for a cost matrix `C`, `C[label, rival]`.

    >>> float(parzen([-9.0, 0.0, 9.0, -9.0], [0, 0, 1, 1], 0.1))
    0.375
    """
    checks = Checks()
    measures = _widths.check_measures(checks, measures)
    terms = make_terms(checks, measures, labels, widths, scales, priors, weights)
    errors = kernel.cdf(measures / terms.widths)
    if costs is not None:
        costs = check_shape("costs", checks.finite("costs", costs), (len(measures),))
        checks.require((costs >= 0).all(), "`costs` must not be negative")
        errors = errors * costs
    return checks.guard((terms.weights * errors).sum())


def loss(
    measures: Real[ArrayLike, " n"],
    labels: Int[ArrayLike, " n"],
    *,
    classes: int | None = None,
    kernel: Kernel = gaussian,
    priors: Real[ArrayLike, " classes"] | None = None,
    weights: Real[ArrayLike, " n"] | None = None,
    costs: Real[ArrayLike, " n"] | None = None,
    tuning: Tuning | None = None,
) -> Float[Array, ""]:
    """`parzen` with its `widths` and `scales` estimated from the measures: a loss for any model.

    The widths follow the measures but have no gradient. A minibatch may lack classes.

    Args:
        measures: Positive where a sample is misclassified, `(N,)`.
        labels: Their classes, `(N,)`.
        classes: Their number; needed only if the labels are traced.
        tuning: Widths from `tune`. Estimating them takes most of the time, and one estimate
            serves for many steps.

    The other arguments are those of `parzen`.

    >>> z = jnp.linspace(-3, 1, 200)  # a quarter are errors
    >>> round(float(loss(z, jnp.arange(200) % 2)), 2)
    0.25
    """
    if tuning is None:
        tuning = tune(measures, labels, classes=classes, kernel=kernel)
    widths, scales = tuning.windows(measures, labels)
    return parzen(
        measures,
        labels,
        widths,
        kernel=kernel,
        scales=scales,
        priors=priors,
        weights=weights,
        costs=costs,
    )


def estimate(
    measures: Real[ArrayLike, " n"],
    labels: Int[ArrayLike, " n"],
    *,
    classes: int | None = None,
    kernel: Kernel = gaussian,
    priors: Real[ArrayLike, " classes"] | None = None,
    weights: Real[ArrayLike, " n"] | None = None,
    costs: Real[ArrayLike, " n"] | None = None,
) -> Float[Array, ""]:
    """`parzen` with windows for reporting: an error rate to quote, or to differentiate.

    A window wide enough to train with biases the risk upwards. These are half as wide, which leaves
    a quarter of that bias. They grow with the measures, also in the gradient, so that the risk
    cannot be lowered by scaling the measures up.

    Args:
        measures: Positive where a sample is misclassified.
        labels: Their classes.
        classes: Their number; needed only if the labels are traced.
        kernel: The window.

    The other arguments are those of `parzen`.

    >>> from scipy.stats import norm
    >>> z = norm.ppf((np.arange(1000) + 0.5) / 1000) - 1
    >>> round(float(estimate(z, np.zeros(1000, int))), 2), round(float(norm.cdf(-1)), 2)
    (0.16, 0.16)
    """
    tuning = tune(measures, labels, classes=classes, kernel=kernel)
    widths, scales = tuning.windows(measures, labels)
    z = jnp.asarray(measures, scales.dtype)
    size = (abs(z) / scales**2).mean() + 1e-30  # the scales keep heavy tails from swaying it
    growth = size / jax.lax.stop_gradient(size)
    return parzen(
        z,
        labels,
        widths / 2,
        kernel=kernel,
        scales=scales * growth,
        priors=priors,
        weights=weights,
        costs=costs,
    )


class Terms(NamedTuple):
    """What each sample contributes to the Parzen risk. Every field is `(N,)`."""

    labels: Array
    widths: Array
    weights: Array  # they sum to 1


def make_terms(
    checks: Checks,
    measures: Array,
    labels: ArrayLike,
    widths: ArrayLike,
    scales: ArrayLike | None,
    priors: ArrayLike | None,
    weights: ArrayLike | None = None,
    classes: int | None = None,
) -> Terms:
    """Check the arguments of `parzen`, and expand them to one value for each sample."""
    widths = checks.positive("widths", widths)
    if classes is None and widths.ndim:
        classes = widths.size
    elif classes is None and priors is not None:
        classes = convert_to_real("priors", priors).size
    widths = jnp.asarray(check_shape("widths", widths, (), (classes or 0,)), measures.dtype)
    checked_labels = checks.labels(labels, len(measures), classes)
    scales = _widths.check_scales(checks, scales, measures)
    weights = compute_sample_weights(checks, checked_labels, weights, priors, classes)
    labels = jnp.asarray(checked_labels)
    return Terms(
        labels=labels,
        widths=(widths[labels] if widths.ndim else widths) * scales,
        weights=jnp.asarray(weights, measures.dtype),
    )


def compute_sample_weights(
    checks: Checks,
    labels: AnyArray,
    weights: AnyArray | None,
    priors: AnyArray | None,
    classes: int | None,
) -> AnyArray:
    """Return sample weights that sum to 1, with the classes' totals in the ratio of `priors`."""
    size = len(labels)
    weights = np.full(size, 1 / size) if weights is None else checks.weights(weights, size)
    if priors is None or classes is None:
        return weights
    weights = weights / stop_gradient(weights.max())  # equal ones then sum without float32 drift
    totals = segment_sum(weights, labels, classes)
    priors = checks.weights(priors, classes, "priors")
    xp = get_namespace(totals, priors)
    weights = weights * (priors / xp.where(totals > 0, totals, 1))[labels]
    total = weights.sum()
    checks.require(total > 0, "`priors` are 0 for every class that has samples")
    return weights / total
