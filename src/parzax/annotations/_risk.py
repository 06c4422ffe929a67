"""The risk and the agreement of a matrix of vote counts, as pure functions."""

from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._utils.arrays import get_namespace
from parzax._utils.checks import Checks
from parzax.annotations._backend import Array
from parzax.annotations._deconvolution import compute_profile_limits, fit_mixture
from parzax.annotations._patterns import build_grid, compute_likelihoods

# With more votes, the plug-in and leave-one-out errors bracket the risk about as tightly as
# deconvolution does, and the number of distinct patterns grows quickly.
MAX_DECONVOLVED_VOTES = 20
_Z_SCORES = np.linspace(0, 4, 41)
_NORMAL_CDF = np.array([NormalDist().cdf(z_score) for z_score in _Z_SCORES])


class RiskEstimate(NamedTuple):
    """The result of `compute_risk`, a pytree.

    Attributes:
        risk: The bias-corrected estimate, a scalar.
        interval: The lower and the upper confidence limit, `(2,)`.
        item_risks: The estimate for each item, `(n_items,)`, or NaN for an item without votes.
    """

    risk: Array
    interval: Array
    item_risks: Array


class Stratum(NamedTuple):
    """Rows of vote counts, `(n_rows, n_columns)`, and the number of items that each stands for."""

    counts: Array
    item_counts: Array


def compute_risk(counts: Array, *, confidence: float = 0.9) -> RiskEstimate:
    """Compute `E[1 - max_j p_j]`, where an item's votes are draws from its posterior `p`.

    This is the pure core of `estimate_risk`, for use under `jax.jit` and `jax.vmap`. Its cost is
    linear in the number of items, whereas `estimate_risk` first merges items with equal counts.

    Args:
        counts: Integer numbers of votes, `(n_items, n_classes)`. Rows of zeros are ignored.
        confidence: The interval's coverage for the least favorable distribution of posteriors.

    Returns:
        The estimate, which is NaN if traced `counts` are invalid.

    >>> rng = np.random.default_rng(0)
    >>> counts = rng.multinomial(5, rng.dirichlet([1, 1], size=200))  # the risk is 1/4
    >>> lower, upper = jax.jit(compute_risk)(counts).interval
    >>> bool(lower < 0.25 < upper)
    True
    """
    checks = Checks()
    counts = counts if isinstance(counts, jax.Array) else np.asarray(counts)
    check_arguments(checks, counts, confidence)
    vote_counts = counts.sum(axis=1)
    is_bracketed = vote_counts > MAX_DECONVOLVED_VOTES
    is_deconvolved = (vote_counts > 0) & ~is_bracketed
    deconvolved = Stratum(
        jnp.where(is_deconvolved[:, None], counts, 0), jnp.asarray(is_deconvolved)
    )
    bracketed = Stratum(jnp.asarray(counts), jnp.asarray(is_bracketed))
    estimate, _ = _compute_compiled_risk(deconvolved, bracketed, confidence, counts.shape[1])
    deconvolved_risks, bracketed_risks = jnp.split(estimate.item_risks, 2)
    item_risks = jnp.select(
        [is_deconvolved, is_bracketed], [deconvolved_risks, bracketed_risks], jnp.nan
    )
    return checks.guard(estimate._replace(item_risks=item_risks))


def compute_krippendorff_alpha(counts: Array) -> jax.Array | np.floating:
    """Compute Krippendorff's alpha for nominal labels: `1 - observed / expected disagreement`.

    Args:
        counts: Integer numbers of votes, `(n_items, n_classes)`. Items with one vote are ignored.

    Returns:
        1 for unanimous items, about 0 for random votes, and NaN if all votes are for one class.

    >>> round(float(compute_krippendorff_alpha(np.array([[2, 0], [0, 2], [1, 1]]))), 3)
    0.444
    """
    checks = Checks()
    counts = counts if isinstance(counts, jax.Array) else np.asarray(counts)
    check_arguments(checks, counts)
    counts = 1.0 * counts * (counts.sum(axis=1, keepdims=True) > 1)
    vote_counts = counts.sum(axis=1)
    discordant_pairs = vote_counts**2 - (counts**2).sum(axis=1)
    observed = (discordant_pairs / (vote_counts - 1).clip(min=1)).sum()
    class_counts = counts.sum(axis=0)
    total = class_counts.sum()
    expected = (class_counts * (total - class_counts)).sum() / (total - 1)
    with np.errstate(invalid="ignore"):
        return checks.guard(1 - observed / expected)


def check_arguments(checks: Checks, counts: Array, confidence: float = 0.9) -> None:
    """Require a matrix of non-negative integers with some item of two votes."""
    if counts.ndim != 2 or len(counts) == 0 or counts.shape[1] < 2:
        raise ValueError(
            f"`counts` has shape {counts.shape}; expected (n_items, n_classes), "
            "with at least one item and two classes"
        )
    if counts.dtype.kind not in "iu":
        raise ValueError(f"`counts` must be integers, not {counts.dtype}")
    checks.require((counts >= 0).all(), "`counts` must not be negative")
    checks.require(
        (counts.sum(axis=1) > 1).any(),
        "`counts` has no item with two votes, and single votes cannot show disagreement",
    )
    checks.require(
        (confidence >= 0.5) & (confidence <= 0.999),
        f"`confidence` must be from 0.5 to 0.999, not {confidence}",
    )


def compute_stratified_risk(
    deconvolved: Stratum, bracketed: Stratum, confidence: float, class_count: int
) -> tuple[RiskEstimate, Array]:
    """Return the estimate for both strata, and the grid weights that are fitted to the first.

    The estimate's `item_risks` are those of the rows of `deconvolved`, then of `bracketed`.
    """
    xp = get_namespace(deconvolved.counts)
    grid = build_grid(class_count)
    grid_risks = xp.asarray(1 - grid.first)
    deconvolved_count = deconvolved.item_counts.sum(dtype=float)
    frequencies = deconvolved.item_counts / xp.maximum(deconvolved_count, 1)
    likelihoods = compute_likelihoods(deconvolved.counts, grid)
    weights = fit_mixture(likelihoods, frequencies, xp.asarray(grid.prior))
    joint = likelihoods * weights
    deconvolved_risks = (joint * grid_risks).sum(axis=1) / joint.sum(axis=1)
    deconvolved_risk = (frequencies * deconvolved_risks).sum()
    deconvolved_limits = compute_profile_limits(
        likelihoods,
        frequencies,
        grid_risks,
        xp.maximum(deconvolved_count, 1),
        xp.asarray(_Z_SCORES),
    )
    bracketed_risk, bracketed_limits, bracketed_risks = _compute_bracket(bracketed)

    deconvolved_fraction = deconvolved_count / (deconvolved_count + bracketed.item_counts.sum())
    risk = deconvolved_fraction * deconvolved_risk + (1 - deconvolved_fraction) * bracketed_risk
    limits = (
        deconvolved_fraction * deconvolved_limits + (1 - deconvolved_fraction) * bracketed_limits
    )
    interval = _select_interval(limits, confidence).clip(0, 1 - 1 / class_count)
    # The limits for a z-score of 0 hold the risks of all maximum-likelihood distributions.
    risk = risk.clip(limits[0, 0], limits[1, 0])
    estimate = RiskEstimate(
        risk=risk.clip(interval[0], interval[1]),
        interval=interval,
        item_risks=xp.concatenate([deconvolved_risks, bracketed_risks]),
    )
    return estimate, weights


def _compute_bracket(stratum: Stratum) -> tuple[Array, Array, Array]:
    """Return the mean risk, its limits for each z-score, and each row's plug-in risk.

    The plug-in risk `1 - max(counts) / n` is biased downwards. The error of predicting each vote
    from the majority of the others is biased upwards, to first order by the same amount.
    """
    xp = get_namespace(stratum.counts)
    vote_counts = xp.maximum(stratum.counts.sum(axis=1), 1)
    top_counts = stratum.counts.max(axis=1, keepdims=True)
    top_fractions = top_counts[:, 0] / vote_counts
    has_unique_top = (stratum.counts == top_counts).sum(axis=1) == 1
    runner_up_counts = (stratum.counts == top_counts - 1).sum(axis=1)  # they tie without one vote
    errors = 1 - xp.stack([top_fractions, has_unique_top * top_fractions / (1 + runner_up_counts)])

    item_count = xp.maximum(stratum.item_counts.sum(), 1)
    frequencies = stratum.item_counts / item_count
    means = (frequencies * errors).sum(axis=1, keepdims=True)
    variances = (frequencies * (errors - means) ** 2).sum(axis=1, keepdims=True)
    # The variance between a few items, or unanimous ones, can fall below that of the votes.
    smoothed = (top_counts[:, 0] + 1) / (vote_counts + 2)
    vote_variance = (frequencies * smoothed * (1 - smoothed) / vote_counts).sum()
    standard_errors = xp.sqrt(xp.maximum(variances, vote_variance) / item_count)
    limits = means + np.outer([-1, 1], _Z_SCORES) * standard_errors
    return means.mean(), limits, errors[0]


def _select_interval(limits: Array, confidence: float) -> Array:
    """Return the limits at the critical value of Imbens and Manski (2004), `(2,)`.

    The critical value `z` solves `Φ(z + Δ / σ) - Φ(-z) = confidence`, where `Δ` is the width that
    would remain with infinitely many items, and `σ` is the standard error of a limit.
    """
    xp = get_namespace(limits)
    widths = limits[1] - limits[0]
    standard_error = (xp.interp(2, _Z_SCORES, widths) - widths[0]) / 4
    shifted_scores = _Z_SCORES + xp.maximum(widths[0], 0) / standard_error
    coverages = xp.interp(shifted_scores, _Z_SCORES, _NORMAL_CDF) + _NORMAL_CDF - 1
    return xp.stack([xp.interp(confidence, coverages, limit) for limit in limits])


_compute_compiled_risk = jax.jit(compute_stratified_risk, static_argnums=3)
