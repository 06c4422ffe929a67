"""The entry points that estimate a table's Bayes risk, and their results."""

from parzax._bayes_risk._base_result import Alternative, RiskResult
from parzax._bayes_risk._column_value import column_value
from parzax._bayes_risk._estimate import bayes_risk
from parzax._bayes_risk._extras import Trial
from parzax._bayes_risk._recommendations import ROW_FACTOR, Action, Recommendation
from parzax._bayes_risk._regression import RegressionRisk, estimate_regression_risk
from parzax._bayes_risk._result import BayesRisk
from parzax._bayes_risk._scores import Scores, compute_scores, score_user_predictions
from parzax._bayes_risk._shift import Shift, describe_shift
from parzax._bayes_risk._user_predictions import estimate_user_headroom

__all__ = [
    "ROW_FACTOR",
    "Action",
    "Alternative",
    "BayesRisk",
    "Recommendation",
    "RegressionRisk",
    "RiskResult",
    "Scores",
    "Shift",
    "Trial",
    "bayes_risk",
    "column_value",
    "compute_scores",
    "describe_shift",
    "estimate_regression_risk",
    "estimate_user_headroom",
    "score_user_predictions",
]
