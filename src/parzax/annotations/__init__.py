"""The Bayes risk from several annotators' votes on each item, with no features."""

from parzax.annotations._estimate import AnnotationRisk, estimate_risk
from parzax.annotations._risk import RiskEstimate, compute_krippendorff_alpha, compute_risk
from parzax.annotations._votes import VoteCounts, count_votes

__all__ = [
    "AnnotationRisk",
    "RiskEstimate",
    "VoteCounts",
    "compute_krippendorff_alpha",
    "compute_risk",
    "count_votes",
    "estimate_risk",
]
