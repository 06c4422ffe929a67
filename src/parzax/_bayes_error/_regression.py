"""The mean squared error that corresponds to a lower loss, for a numeric target."""

import dataclasses

import numpy as np

from parzax._bayes_error._estimator import Evidence
from parzax._bayes_error._interval import Estimate, compute_interval


@dataclasses.dataclass(frozen=True, eq=False)
class RegressionEvidence(Evidence):
    @property
    def resolution(self) -> float:
        """Squared errors are skewed, so one that was not sampled may be as large as the largest."""
        return float((self.out_of_fold.outcomes.weights * self.out_of_fold.errors).max()) / 4

    @property
    def max_risk(self) -> float:
        return np.inf

    def compute_expected_error(self, nats: float) -> float:
        """The loss is half the logarithm of the mean squared error."""
        return float(self.out_of_fold.error * np.exp(-2 * nats))

    def compute_influences(self) -> np.ndarray:
        return self.out_of_fold.errors

    def estimate_risk_without_signal(self, max_information: float) -> Estimate:
        variance = self.out_of_fold.error
        interval = compute_interval(
            variance,
            self.out_of_fold.margin,
            bias_below=variance - self.compute_expected_error(max_information),
            resolution=self.resolution,
            bounds=(0, self.max_risk),
        )
        return Estimate(variance, interval)
