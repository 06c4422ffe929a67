"""Model selection on the host: the Bayes risk of a table, and a classifier for it."""

from parzax._bayes_error import Estimate
from parzax._bayes_risk import (
    Action,
    Alternative,
    BayesRisk,
    Recommendation,
    RegressionRisk,
    RiskResult,
    Shift,
    Trial,
    bayes_risk,
    column_value,
    estimate_regression_risk,
)
from parzax._classifier import Classifier, fit_classifier
from parzax._diagnostics import Ceiling, Column, Curves, Headroom, Leak

__all__ = [
    "Action",
    "Alternative",
    "BayesRisk",
    "Ceiling",
    "Classifier",
    "Column",
    "Curves",
    "Estimate",
    "Headroom",
    "Leak",
    "Recommendation",
    "RegressionRisk",
    "RiskResult",
    "Shift",
    "Trial",
    "bayes_risk",
    "column_value",
    "estimate_regression_risk",
    "fit_classifier",
]
