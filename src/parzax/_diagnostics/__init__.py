"""What else follows from out-of-fold predictions: one file for each diagnostic."""

from parzax._diagnostics._excess_risk import (
    Headroom,
    SquaredErrorHeadroom,
    estimate_headroom,
    is_implausibly_accurate,
)
from parzax._diagnostics._extrapolation import (
    extrapolate_error,
    extrapolate_gain,
    get_measured_curve,
)
from parzax._diagnostics._importance import Column, rank_columns
from parzax._diagnostics._label_errors import LabelNoise, estimate_label_noise
from parzax._diagnostics._leakage import Leak, find_leaks
from parzax._diagnostics._metrics import METRICS, Curves, MetricOptions
from parzax._diagnostics._optimal_scores import (
    ClassificationScorer,
    compute_observed_curves,
    compute_optimal_curves,
)
from parzax._diagnostics._parzen_risk import compute_parzen_risk
from parzax._diagnostics._pooling import pool_evidence
from parzax._diagnostics._predictions import read_predictions
from parzax._diagnostics._regression import (
    REGRESSION_METRICS,
    RegressionScorer,
    SquaredErrorEstimate,
    find_outlying_rows,
)
from parzax._diagnostics._scoring import Ceiling, Scorer, Verdict, check_target

__all__ = [
    "METRICS",
    "REGRESSION_METRICS",
    "Ceiling",
    "ClassificationScorer",
    "Column",
    "Curves",
    "Headroom",
    "LabelNoise",
    "Leak",
    "MetricOptions",
    "RegressionScorer",
    "Scorer",
    "SquaredErrorEstimate",
    "SquaredErrorHeadroom",
    "Verdict",
    "check_target",
    "compute_observed_curves",
    "compute_optimal_curves",
    "compute_parzen_risk",
    "estimate_headroom",
    "estimate_label_noise",
    "extrapolate_error",
    "extrapolate_gain",
    "find_leaks",
    "find_outlying_rows",
    "get_measured_curve",
    "is_implausibly_accurate",
    "pool_evidence",
    "rank_columns",
    "read_predictions",
]
