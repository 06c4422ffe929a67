"""The estimate for votes in any layout, with its diagnostics."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parzax._utils.checks import Checks, check_count
from parzax.annotations._patterns import PosteriorGrid, build_grid
from parzax.annotations._risk import (
    MAX_DECONVOLVED_VOTES,
    RiskEstimate,
    Stratum,
    check_arguments,
    compute_krippendorff_alpha,
    compute_stratified_risk,
)
from parzax.annotations._votes import Layout, VoteCounts, count_votes


@dataclass(frozen=True, kw_only=True, eq=False)
class AnnotationRisk:
    """The result of `estimate_risk`. Printing it gives a summary.

    Attributes:
        risk: The least error rate in predicting the label of one more annotator.
        interval: Its lower and upper confidence limits.
        confidence: The interval's nominal coverage.
        plug_in_risk: The mean of `1 - max(counts) / sum(counts)`, which is biased downwards.
        krippendorff_alpha: The annotators' agreement, corrected for chance.
        item_risks: The risk of each item, `(n_items,)`, or NaN for an item without votes.
        votes: The counts, with the labels of their rows and columns.
    """

    risk: float
    interval: tuple[float, float]
    confidence: float
    plug_in_risk: float
    krippendorff_alpha: float
    item_risks: np.ndarray = field(repr=False)
    votes: VoteCounts = field(repr=False)
    _grid_weights: np.ndarray = field(repr=False)

    @property
    def ambiguous_items(self) -> np.ndarray:
        """The row indices of the items whose votes disagree, by decreasing risk."""
        order = np.argsort(-self.item_risks, kind="stable")
        return order[np.count_nonzero(self.votes.counts, axis=1)[order] > 1]

    def predict_interval_width(self, vote_count: int, *, seed: int = 0) -> float:
        """Predict the width of the interval if every item had at least `vote_count` votes.

        The prediction repeats the estimate on votes that are simulated from the fitted posteriors.
        """
        rng = np.random.default_rng(seed)
        counts = self.votes.counts[self.votes.counts.any(axis=1)]
        class_count = max(2, counts.shape[1])
        totals = counts.sum(axis=1)
        grid_posteriors = _expand_grid(build_grid(class_count), class_count)
        probabilities = self._grid_weights / self._grid_weights.sum()
        posteriors = rng.choice(grid_posteriors, len(counts), p=probabilities)
        is_bracketed = totals > MAX_DECONVOLVED_VOTES
        posteriors[is_bracketed, : counts.shape[1]] = (counts / totals[:, None])[is_bracketed]
        posteriors[is_bracketed, counts.shape[1] :] = 0
        simulated_totals = totals.clip(min=check_count("vote_count", vote_count))
        simulated = rng.multinomial(simulated_totals, posteriors)
        lower, upper = _estimate_from_counts(simulated, self.confidence)[0].interval
        return float(upper - lower)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures that describe all items together, in JSON's types."""
        alpha = self.krippendorff_alpha
        return {
            "risk": self.risk,
            "interval": list(self.interval),
            "confidence": self.confidence,
            "plug_in_risk": self.plug_in_risk,
            "krippendorff_alpha": None if np.isnan(alpha) else alpha,
            "items": int(np.count_nonzero(self.votes.counts.any(axis=1))),
            "classes": [str(label) for label in self.votes.classes],
        }

    def __str__(self) -> str:
        totals = self.votes.counts.sum(axis=1)
        totals = totals[totals > 0]
        vote_range = " to ".join(f"{total:,}" for total in np.unique([totals.min(), totals.max()]))
        lower, upper = self.interval
        alpha = f"{self.krippendorff_alpha:.3f}"
        if np.isnan(self.krippendorff_alpha):
            alpha = "undefined, because all items with several votes have the same single label"
        items = "1 item" if len(totals) == 1 else f"{len(totals):,} items"
        class_count = len(self.votes.classes)
        classes = "1 class" if class_count == 1 else f"{class_count:,} classes"
        lines = [
            f"Bayes risk of the annotators: {self.risk:.2%} "
            f"({100 * self.confidence:g}% interval: {lower:.2%} to {upper:.2%})",
            "This is the least error rate in predicting the label of one more annotator.",
            f"Votes that differ from their item's majority: {self.plug_in_risk:.2%}",
            f"Krippendorff's alpha: {alpha}",
            f"{items}, {classes}, {vote_range} votes for each item",
        ]
        return "\n".join(lines)


def estimate_risk(
    counts: Any, *, items: Any = None, layout: Layout | None = None, confidence: float = 0.9
) -> AnnotationRisk:
    """Estimate `E[1 - max_j p_j]`, the least error rate in predicting one more annotator's label.

    An item's votes are independent draws from its class posterior `p`. The distribution of `p`
    over the items is fitted by maximum likelihood, which removes most of the bias that few votes
    cause. The interval holds the risk of every distribution that the votes do not reject.

    Args:
        counts: The numbers of votes, `(n_items, n_classes)`; the annotators' labels,
            `(n_items, n_annotators)`; with `items`, the label of each vote, `(n_votes,)`; or the
            result of `count_votes`. Items may have unequal numbers of votes.
        items: The item of each vote, `(n_votes,)`.
        layout: `"counts"` or `"annotators"`, as in `count_votes`.
        confidence: The interval's coverage for the least favorable distribution of posteriors.

    >>> rng = np.random.default_rng(0)
    >>> counts = rng.multinomial(5, rng.dirichlet([1, 1], size=2000))  # the risk is 1/4
    >>> result = estimate_risk(counts)
    >>> result.plug_in_risk < result.interval[0] < 0.25 < result.interval[1]
    True
    """
    is_counted = isinstance(counts, VoteCounts)
    votes = counts if is_counted else count_votes(counts, items=items, layout=layout)
    matrix = votes.counts
    if votes.layout != "counts" and matrix.shape[1] == 1:  # all votes are for one class
        matrix = np.pad(matrix, ((0, 0), (0, 1)))
    check_arguments(Checks(), matrix, confidence)
    estimate, grid_weights = _estimate_from_counts(matrix, confidence)
    voted = matrix[matrix.any(axis=1)]
    return AnnotationRisk(
        risk=float(estimate.risk),
        interval=(float(estimate.interval[0]), float(estimate.interval[1])),
        confidence=confidence,
        plug_in_risk=float(np.mean(1 - voted.max(axis=1) / voted.sum(axis=1))),
        krippendorff_alpha=float(compute_krippendorff_alpha(matrix)),
        item_risks=np.asarray(estimate.item_risks),
        votes=votes,
        _grid_weights=grid_weights,
    )


def _estimate_from_counts(counts: np.ndarray, confidence: float) -> tuple[RiskEstimate, np.ndarray]:
    """Return the estimate and the grid weights, computed once for each distinct sorted row."""
    totals = counts.sum(axis=1)
    is_bracketed = totals > MAX_DECONVOLVED_VOTES
    is_deconvolved = (totals > 0) & ~is_bracketed
    sorted_counts = np.sort(counts, axis=1)
    deconvolved, deconvolved_indices = _merge_rows(
        sorted_counts[is_deconvolved, -MAX_DECONVOLVED_VOTES:]
    )
    bracketed, bracketed_indices = _merge_rows(sorted_counts[is_bracketed])
    estimate, grid_weights = compute_stratified_risk(
        deconvolved, bracketed, confidence, counts.shape[1]
    )
    item_risks = np.full(len(counts), np.nan)
    item_risks[is_deconvolved] = estimate.item_risks[deconvolved_indices]
    item_risks[is_bracketed] = estimate.item_risks[len(deconvolved.counts) + bracketed_indices]
    return estimate._replace(item_risks=item_risks), np.asarray(grid_weights)


def _merge_rows(counts: np.ndarray) -> tuple[Stratum, np.ndarray]:
    """Return the distinct rows and one of zeros, and each row's index among them."""
    distinct, indices, item_counts = np.unique(
        counts, axis=0, return_inverse=True, return_counts=True
    )
    return Stratum(np.pad(distinct, ((0, 1), (0, 0))), np.append(item_counts, 0)), indices


def _expand_grid(grid: PosteriorGrid, class_count: int) -> np.ndarray:
    """Return the grid's posteriors as probability vectors, `(n_grid, class_count)`."""
    tails = grid.tail[:, None] * (np.arange(class_count - 2) < grid.tail_size[:, None])
    return np.column_stack([grid.first, grid.second, tails]).clip(0, 1)
