"""Optimal scores and outliers for a numeric target."""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from parzax._bayes_error import Estimate, RegressionEvidence, compute_interval
from parzax._diagnostics._scoring import Ceiling, Scorer
from parzax._models import Outcomes

REGRESSION_METRICS = ("r2", "rmse", "mae", "mse")

_MEDIAN_REGRESSION_ITERATIONS = 25
_ROWS_PER_SCALE_BIN = 200
_OUTLIER_THRESHOLD = 6  # robust standard deviations; logistic noise passes it in 1 row of 20,000


class SquaredErrorEstimate(Estimate):
    """A mean squared error and its 95% interval."""

    def __str__(self) -> str:
        return "{:.4g} ({:.4g} to {:.4g})".format(self.value, *self.interval)


@dataclasses.dataclass(frozen=True, eq=False)
class RegressionScorer(Scorer):
    """A metric of predicted means."""

    def __post_init__(self) -> None:
        if self.name not in REGRESSION_METRICS:
            names = ", ".join(REGRESSION_METRICS)
            raise ValueError(f"`metric` must be one of {names}, not {self.name!r}")

    @property
    def perfect(self) -> float:
        return 1 if self.name == "r2" else 0

    def convert_error(self, squared_error: float, variance: float) -> float:
        """Return the R², RMSE or MSE that goes with a mean squared error."""
        if self.name == "r2":
            return 1 - squared_error / max(variance, 1e-300)
        return squared_error**0.5 if self.name == "rmse" else squared_error

    def build_score_function(
        self, predictions: np.ndarray, outcomes: Outcomes
    ) -> Callable[[np.ndarray], float]:
        targets = outcomes.labels
        residuals = targets - predictions[:, 0]

        def compute_score(weights: np.ndarray) -> float:
            weights = weights / weights.sum()
            if self.name == "mae":
                return float(weights @ abs(residuals))
            variance = weights @ (targets - weights @ targets) ** 2
            return float(self.convert_error(weights @ residuals**2, variance))

        return compute_score

    def compute_expected_loss(self, evidence: RegressionEvidence, nats: float) -> float:
        out_of_fold = evidence.out_of_fold
        loss = self.compute_loss(self.compute_score(out_of_fold, out_of_fold.predictions))
        exponent = 1 if self.name in ("rmse", "mae") else 2  # a nat divides the residuals by e
        return float(loss * np.exp(-exponent * nats))

    def estimate_ceiling(self, evidence: RegressionEvidence, risk: Estimate) -> Ceiling:
        if self.name == "mae":
            return _estimate_absolute_error(evidence, risk)
        out_of_fold = evidence.out_of_fold
        variance = out_of_fold.baseline_error
        low, high = sorted(self.convert_error(limit, variance) for limit in risk.interval)
        reached = self.convert_error(out_of_fold.error, variance)
        worse = self.convert_error(out_of_fold.error + out_of_fold.margin, variance)
        return Ceiling(
            metric=self.name,
            value=self.convert_error(risk.value, variance),
            interval=(max(low, 0), high),  # the best R² is at least that of the mean
            reached=reached,
            margin=abs(worse - reached),
            guessing=self.convert_error(variance, variance),
            perfect=self.perfect,
        )


def find_outlying_rows(targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return the rows whose residual is extreme among rows of similar prediction, worst first."""
    rows = np.flatnonzero(~np.isnan(targets))
    rows = rows[np.argsort(predictions[rows], kind="stable")]
    scores = np.zeros(len(targets))
    for bin_rows in np.array_split(rows, max(1, len(rows) // _ROWS_PER_SCALE_BIN)):
        residuals = targets[bin_rows] - predictions[bin_rows]
        deviations = abs(residuals - np.median(residuals))
        scale = np.quantile(deviations, 0.9) / ndtri(0.95)  # the median is 0 for many counts
        scores[bin_rows] = deviations / scale if scale else 0
    return np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > _OUTLIER_THRESHOLD)]


def _estimate_absolute_error(evidence: RegressionEvidence, risk: Estimate) -> Ceiling:
    """The best prediction is the conditional median, which skewed noise moves off the mean."""
    out_of_fold = evidence.out_of_fold
    targets, weights, _ = out_of_fold.outcomes
    means = out_of_fold.predictions[:, 0]
    scale = np.sqrt(out_of_fold.baseline_error)
    standardised = (means - weights @ means) / scale
    design = np.column_stack([np.ones(len(means)), standardised])
    errors = abs(targets - means)
    for _ in range(_MEDIAN_REGRESSION_ITERATIONS):  # iteratively reweighted least squares
        roots = np.sqrt(weights / np.maximum(errors, 1e-4 * scale))
        coefficients = np.linalg.lstsq(design * roots[:, None], targets * roots)[0]
        errors = abs(targets - design @ coefficients)
    reached = float(weights @ errors)
    margin = out_of_fold.compute_margin(errors)
    _, _, optimistic = evidence.expected_errors
    mean_squared_error = max(out_of_fold.error, 1e-300)
    median = np.quantile(targets, 0.5, weights=weights, method="inverted_cdf")
    baseline = float(weights @ abs(targets - median))
    value = reached * min(1, risk.value / mean_squared_error) ** 0.5
    # No root here: where the noise varies between rows, the absolute error falls faster than that.
    lowest = reached * optimistic / mean_squared_error
    interval = compute_interval(
        value,
        margin,
        bias_below=value - lowest,
        bias_above=reached - value,
        bounds=(0, baseline),
    )
    return Ceiling("mae", value, interval, reached, margin, baseline, perfect=0)
