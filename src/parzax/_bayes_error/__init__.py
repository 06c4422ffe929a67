"""From a search to the Bayes error: the learning curve, the bias correction and the interval."""

from parzax._bayes_error._assessment import Assessment, assess_folds, compare_predictions
from parzax._bayes_error._classification import ClassificationEvidence
from parzax._bayes_error._estimator import COUNT_WEIGHT, Evidence, OutOfFold, estimate_excess_loss
from parzax._bayes_error._interval import (
    Estimate,
    compute_effective_sample_size,
    compute_interval,
    compute_margin_of_error,
)
from parzax._bayes_error._learning_curve import ROW_FRACTIONS, LearningCurve
from parzax._bayes_error._regression import RegressionEvidence

__all__ = [
    "COUNT_WEIGHT",
    "ROW_FRACTIONS",
    "Assessment",
    "ClassificationEvidence",
    "Estimate",
    "Evidence",
    "LearningCurve",
    "OutOfFold",
    "RegressionEvidence",
    "assess_folds",
    "compare_predictions",
    "compute_effective_sample_size",
    "compute_interval",
    "compute_margin_of_error",
    "estimate_excess_loss",
]
