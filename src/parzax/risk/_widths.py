"""The kernel widths of the Parzen risk: a width for each class, and a scale for each sample."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import matmul
from parzax._utils.checks import Checks, check_count, check_shape, class_count
from parzax._utils.compiling import sized_jit
from parzax._utils.solve import run_if
from parzax._utils.types import AnyArray, Array, ArrayLike, Float, Int, Real
from parzax.bandwidth import apply_square_root_law, make_sorted_axis, select_axis_width
from parzax.kernels import Kernel, gaussian

_NODE_COUNT = 64  # of the pilot density's table
_TABLE_LIMIT = 8.0  # the table spans asinh(z) from minus this to this
_TUNING_BINS = 64  # for each class's measures, when `tune` searches for its width


class Pilot(NamedTuple):
    """Each class's scales as a function of the measure, tabulated on an `asinh` axis.

    Attributes:
        centres: The mean measure of each class, `(J,)`.
        spreads: Its mean absolute deviation, `(J,)`.
        table: The scales at equally spaced values of `asinh((z - centre) / spread)`, `(J, 64)`.
    """

    centres: AnyArray
    spreads: AnyArray
    table: AnyArray

    @classmethod
    def constant(cls, widths: AnyArray) -> "Pilot":
        """Return a pilot whose scales are all 1, for as many classes as there are `widths`."""
        ones = np.ones(len(widths), widths.dtype)
        return cls(centres=0 * ones, spreads=ones, table=np.tile(ones[:, None], _NODE_COUNT))

    def scales(self, measures: Array, labels: Array) -> Array:
        """Interpolate the scales of any samples, such as a minibatch. All shapes are `(N,)`."""
        centres = jnp.asarray(self.centres)[labels]
        spreads = jnp.asarray(self.spreads)[labels]
        position = _compute_table_position(measures, centres, spreads)
        node = jnp.minimum(position.astype(jnp.int32), _NODE_COUNT - 2)
        fraction = position - node
        table = jnp.asarray(self.table)
        return table[labels, node] * (1 - fraction) + table[labels, node + 1] * fraction


class Tuning(NamedTuple):
    """The kernel widths of `loss`, to carry from one step to the next.

    Attributes:
        widths: The width of each class, `(J,)`.
        pilot: The source of each sample's scale.
    """

    widths: AnyArray
    pilot: Pilot

    def windows(self, measures: ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
        """Return the `widths` and `scales` of `parzen` for any samples. They have no gradient."""
        checks = Checks()
        measures, labels, _ = _check_samples(checks, measures, labels, len(self.widths))
        return self.widths, checks.guard(interpolate_scales(self.pilot, measures, labels))


def tune(
    measures: Real[ArrayLike, " n"],
    labels: Int[ArrayLike, " n"],
    *,
    classes: int | None = None,
    kernel: Kernel = gaussian,
) -> Tuning:
    """Estimate the kernel widths that `loss` would use. Renew them as the model changes.

    Args:
        measures: Positive where a sample is misclassified, `(N,)`.
        labels: Their classes, `(N,)`.
        classes: Their number; needed only if the labels are traced.
        kernel: The Parzen window.

    >>> from parzax.risk import loss
    >>> z, labels = jnp.linspace(-3, 1, 200), jnp.arange(200) % 2
    >>> round(float(loss(z - 0.2, labels, tuning=tune(z, labels))), 1)
    0.2
    """
    checks = Checks()
    measures, labels, classes = _check_samples(checks, measures, labels, classes)
    return checks.guard(fit_tuning(measures, labels, classes, kernel))


def fit_tuning(measures: Array, labels: Array, classes: int, kernel: Kernel) -> Tuning:
    """`tune` without its checks. Samples whose label equals `classes` are ignored."""
    fitted_pilot = fit_pilot(measures, labels, classes)
    sample_scales = interpolate_scales(fitted_pilot, measures, labels)
    class_widths = _search_widths(measures, labels, sample_scales, kernel, classes, _TUNING_BINS)
    return Tuning(widths=class_widths, pilot=fitted_pilot)


def widths(
    measures: Real[ArrayLike, " n"],
    labels: Int[ArrayLike, " n"],
    *,
    classes: int | None = None,
    kernel: Kernel = gaussian,
    scales: Real[ArrayLike, " n"] | None = None,
    pools: int = 1024,
) -> Float[Array, " classes"]:
    """Return the `h_y` of `parzen`, `(J,)`: `bandwidth.likelihood_cv` on each class's measures.

    A class without two different measures, as in a small minibatch, gets a rule of thumb from
    all the measures. The result has no gradient: a loss must not lower itself by its widths.

    Args:
        measures: Positive where a sample is misclassified, `(N,)`.
        labels: Their classes, `(N,)`.
        classes: Their number; needed only if the labels are traced.
        kernel: The Parzen window.
        scales: The `sₙ` that the widths will be used with, such as those of `scales`.
        pools: Each class's measures are merged into this many bins, which bounds the cost.

    >>> [round(h, 1) for h in widths([0.0, 1.0, 0.0, 3.0], [0, 0, 1, 1]).tolist()]
    [1.0, 3.0]
    """
    checks = Checks()
    measures, labels, classes = _check_samples(checks, measures, labels, classes)
    scales = check_scales(checks, scales, measures)
    bin_count = check_count("pools", pools, 8)
    return checks.guard(_search_widths(measures, labels, scales, kernel, classes, bin_count))


def scales(
    measures: Real[ArrayLike, " n"], labels: Int[ArrayLike, " n"], *, classes: int | None = None
) -> Float[Array, " n"]:
    """Return the `sₙ` of `parzen`, `(N,)`, by Abramson's rule within each class.

    Geometric margins have heavy tails, which would inflate a fixed maximum-likelihood width.
    The result has no gradient.

    Args:
        measures: Positive where a sample is misclassified, `(N,)`.
        labels: Their classes, `(N,)`.
        classes: Their number; needed only if the labels are traced.

    >>> int(scales([-1.0, -1.1, -0.9, -1.0, -9.0], [0, 0, 0, 0, 0]).argmax())
    4
    """
    checks = Checks()
    measures, labels, classes = _check_samples(checks, measures, labels, classes)
    return checks.guard(interpolate_scales(fit_pilot(measures, labels, classes), measures, labels))


def pilot(measures: Real[ArrayLike, " n"], labels: Int[ArrayLike, " n"], classes: int) -> Pilot:
    """Fit the pilot density of each class's measures, from which `scales` is interpolated.

    Args:
        measures: Positive where a sample is misclassified, `(N,)`.
        labels: Their classes, `(N,)`.
        classes: Their number.

    >>> z, labels = jnp.linspace(-1, 1, 100) ** 3, jnp.zeros(100, int)
    >>> near, far = pilot(z, labels, 1).scales(jnp.array([0.0, 1.0]), labels[:2])
    >>> bool(near < 1 < far)
    True
    """
    checks = Checks()
    return checks.guard(fit_pilot(*_check_samples(checks, measures, labels, classes)))


@sized_jit("measures", "classes")
def fit_pilot(measures: Array, labels: Array, classes: int) -> Pilot:
    """`pilot` without its checks. Samples whose label equals `classes` are ignored."""
    measures = jax.lax.stop_gradient(measures)
    membership = jax.nn.one_hot(labels, classes, dtype=measures.dtype, axis=0)
    class_sizes = jnp.maximum(membership.sum(1), 1)
    centres = (membership * measures).sum(1) / class_sizes
    spreads = (membership * jnp.abs(measures - centres[labels])).sum(1) / class_sizes
    spreads = jnp.where(spreads > 0, spreads, 1)

    # On the asinh axis one fixed width serves both the bulk and the tails.
    nodes = jnp.arange(_NODE_COUNT, dtype=measures.dtype)
    step = 2 * _TABLE_LIMIT / (_NODE_COUNT - 1)
    width = jnp.maximum(class_sizes**-0.2 / step, 0.7)[labels, None]
    positions = _compute_table_position(measures, centres[labels], spreads[labels])
    counts = matmul(membership, gaussian.pdf((nodes - positions[:, None]) / width) / width)
    log_jacobian = jnp.log(jnp.cosh(nodes * step - _TABLE_LIMIT))
    table = jax.vmap(apply_square_root_law)(jnp.log(counts + 0.1) - log_jacobian, counts + 1e-9)
    return Pilot(centres=centres, spreads=spreads, table=table)


@sized_jit("measures")
def interpolate_scales(fitted_pilot: Pilot, measures: Array, labels: Array) -> Array:
    """`Pilot.scales`, compiled and without a gradient."""
    return fitted_pilot.scales(jax.lax.stop_gradient(measures), labels)


def check_measures(checks: Checks, measures: ArrayLike) -> Array:
    measures = checks.finite("measures", measures)
    if measures.ndim != 1 or not len(measures):
        raise ValueError(f"`measures` has shape {measures.shape}; expected (N,), not empty")
    return jnp.asarray(measures)


def check_scales(checks: Checks, scales: ArrayLike | None, measures: Array) -> Array:
    if scales is None:
        return jnp.ones_like(measures)
    return jnp.asarray(check_shape("scales", checks.positive("scales", scales), (len(measures),)))


def _check_samples(
    checks: Checks, measures: ArrayLike, labels: ArrayLike, classes: int | None
) -> tuple[Array, Array, int]:
    measures = check_measures(checks, measures)
    classes = class_count(labels, classes)
    return measures, jnp.asarray(checks.labels(labels, len(measures), classes)), classes


def _compute_table_position(measures: Array, centres: Array, spreads: Array) -> Array:
    """Return each measure's fractional index into the pilot's table."""
    fraction = (jnp.arcsinh((measures - centres) / spreads) + _TABLE_LIMIT) / (2 * _TABLE_LIMIT)
    return jnp.clip(fraction, 0, 1) * (_NODE_COUNT - 1)


@sized_jit("measures", "kernel", "classes", "bin_count")
def _search_widths(
    measures: Array, labels: Array, scales: Array, kernel: Kernel, classes: int, bin_count: int
) -> Array:
    samples = jax.lax.stop_gradient((measures, labels, scales))
    measures, labels, scales = jax.lax.sort(samples, num_keys=1)
    is_counted = labels < classes
    largest = measures.max(where=is_counted, initial=-jnp.inf)
    has_spread = largest > measures[is_counted.argmax()]
    pooled_std = jnp.where(has_spread, measures.std(where=is_counted), 1)

    def search_class_width(label: Array) -> Array:
        is_member = labels == label
        size = jnp.maximum(is_member.sum(), 1).astype(measures.dtype)
        line = make_sorted_axis(measures, is_member / size)
        centred = line.values - (line.weights * line.values).sum()
        std = jnp.sqrt((line.weights * centred**2).sum())
        line = line._replace(values=centred / std)
        rule_of_thumb = pooled_std * size**-0.2 / kernel.std
        # With many classes most are absent from a minibatch, and need no search.
        width = run_if(
            (size > 1) & (centred[-1] > centred[0]),
            lambda: std * select_axis_width(line, scales, kernel, bin_count, measures.dtype)[0],
            rule_of_thumb,
        )
        return jnp.where(jnp.isfinite(width), width, rule_of_thumb)

    return jax.lax.map(search_class_width, jnp.arange(classes))
