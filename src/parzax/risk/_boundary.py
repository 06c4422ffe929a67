"""Eq. 8 and 9: the posterior along the measure, and the balance of the classes at the boundary.

Both work pair by pair. A sample speaks for the pair made of its class and its rival, the best
scoring other class; with two classes there is only one pair.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from parzax._kernel_sum.dispatch import log_sum
from parzax._kernel_sum.pairs import Metric, Points, Queries, Samples
from parzax._utils.arrays import reshape_on_host, segment_sum
from parzax._utils.checks import Checks, check_count, check_shape, class_count, convert_to_real
from parzax._utils.compiling import tuned_jit
from parzax._utils.types import Array, ArrayLike, Float, Int, Real
from parzax.kernels import Kernel, gaussian
from parzax.risk._parzen import make_terms
from parzax.risk._widths import check_measures


class Balance(NamedTuple):
    """The two sides of eq. 9 for each pair of classes, with a leading axis if there are patches."""

    sides: Array  # [i, j] is P(Cᵢ) p(Dᵢ = 0, rival j | Cᵢ); eq. 9 says that this is symmetric
    error: Array  # the standard error of `gap`

    @property
    def gap(self) -> Array:
        return self.sides - self.sides.mT

    @property
    def imbalance(self) -> Array:
        """The mean squared gap in standard errors, where there are data: near 1 if eq. 9 holds."""
        has_data = self.error > 1e-3 * self.error.max()
        z_scores = self.gap / jnp.where(has_data, self.error, 1)
        return (has_data * z_scores**2).sum() / has_data.sum()


def posterior(
    z: Real[ArrayLike, "*shape"],
    measures: Real[ArrayLike, " n"],
    labels: Int[ArrayLike, " n"],
    widths: Real[ArrayLike, "#classes"],
    *,
    pair: tuple[int, int] = (0, 1),
    rivals: Int[ArrayLike, " n"] | None = None,
    kernel: Kernel = gaussian,
    scales: Real[ArrayLike, " n"] | None = None,
    priors: Real[ArrayLike, " classes"] | None = None,
) -> Float[Array, "*shape"]:
    """Eq. 8: the posterior of `pair[0]` against `pair[1]` where the former's measure is `z`.

    The other class's measure there is `-z`. Where neither class has any density the result is NaN.

    Args:
        z: Values of the measure, in any shape.
        pair: The two classes.
        rivals: Each sample's best scoring other class, `(N,)`; needed with more than two classes.

    The other arguments are those of `parzen`.

    >>> posterior([0.0], [-1.0, -1.0], [0, 1], 1.0).tolist()
    [0.5]
    """
    checks = Checks()
    measures = check_measures(checks, measures)
    z = checks.finite("z", z)
    terms = make_terms(checks, measures, labels, widths, scales, priors)
    rivals = _check_rivals(checks, rivals, terms.labels, None)
    first, second = pair
    is_valid = (first >= 0) & (second >= 0) & (first != second)
    checks.require(is_valid, f"`pair` must be two different classes, not {pair}")
    first_weights = terms.weights * ((terms.labels == first) & (rivals == second))
    second_weights = terms.weights * ((terms.labels == second) & (rivals == first))
    queries = z.ravel().astype(measures.dtype)
    values = _compute_posterior(
        kernel, queries, measures, terms.widths, first_weights, second_weights
    )
    return checks.guard(reshape_on_host(values, z.shape))


def balance(
    measures: Real[ArrayLike, " n"],
    labels: Int[ArrayLike, " n"],
    widths: Real[ArrayLike, "#classes"],
    *,
    rivals: Int[ArrayLike, " n"] | None = None,
    classes: int | None = None,
    patches: Real[ArrayLike, "n patches"] | None = None,
    kernel: Kernel = gaussian,
    scales: Real[ArrayLike, " n"] | None = None,
    priors: Real[ArrayLike, " classes"] | None = None,
) -> Balance:
    """The two sides of eq. 9, `(J, J)`, and the standard error of their difference.

    Any converged model meets eq. 9 on its training samples, so pass held-out measures. Errors of
    opposite sign cancel along the boundary unless it is split into patches. Windows of unequal
    width bias the gap; one width for all classes avoids that.

    Args:
        rivals: As in `posterior`.
        classes: Their number; needed only if the labels are traced and `widths` is a scalar.
        patches: Each sample's membership of `P` regions of feature space, `(N, P)`, such as
            one-hot clusters. The result is then `(P, J, J)`.

    The other arguments are those of `parzen`.

    >>> float(balance([-1.0, -1.0], [0, 1], 1.0).gap[0, 1])
    0.0
    """
    checks = Checks()
    measures = check_measures(checks, measures)
    widths = convert_to_real("widths", widths)
    classes = check_count(
        "classes", class_count(labels, widths.size if widths.ndim else classes), 2
    )
    terms = make_terms(checks, measures, labels, widths, scales, priors, classes=classes)
    pair_indices = terms.labels * classes + _check_rivals(checks, rivals, terms.labels, classes)
    densities = terms.weights * kernel.pdf(measures / terms.widths) / terms.widths
    if patches is not None:
        patches = checks.finite("patches", patches)
        patches = check_shape("patches", patches, (len(measures), *patches.shape[-1:]))
        densities = densities[:, None] * patches

    def sum_by_pair(values: Array) -> Array:
        columns = values.reshape(len(values), -1).T
        sums = jax.vmap(lambda column: segment_sum(column, pair_indices, classes**2))(columns)
        return sums.reshape(*values.shape[1:], classes, classes)

    sides = sum_by_pair(densities)
    squares = sum_by_pair(densities**2)
    variance = squares + squares.mT - (sides - sides.mT) ** 2 / len(measures)
    error = jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)
    return checks.guard(Balance(sides, error))


@tuned_jit()
def _compute_posterior(
    kernel: Kernel, z: Array, measures: Array, widths: Array, first: Array, second: Array
) -> Array:
    def compute_log_density(z: Array, weights: Array) -> Array:
        samples = Samples(Points(measures[None]), weights, 1 / widths)
        return log_sum(kernel, Queries(Points(z[None])), samples, Metric(jnp.ones(1, z.dtype)))

    return jax.nn.sigmoid(compute_log_density(z, first) - compute_log_density(-z, second))


def _check_rivals(
    checks: Checks, rivals: ArrayLike | None, labels: Array, classes: int | None
) -> Array:
    if rivals is None:
        checks.require((labels < 2).all(), "`rivals` are needed with more than two classes")
        return 1 - labels
    return jnp.asarray(checks.labels(rivals, len(labels), classes, "rivals"))
