"""The one formula for a 95% interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Estimate(NamedTuple):
    """A value and its 95% interval, `(low, high)`."""

    value: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        return "{:.2%} ({:.2%} to {:.2%})".format(self.value, *self.interval)


def compute_interval(
    value: float,
    margin: float,
    *,
    bias_below: float = 0,
    bias_above: float = 0,
    resolution: float = 0,
    bounds: tuple[float, float] = (0, 1),
) -> tuple[float, float]:
    """Return limits that add sampling error and the uncertainty of a bias in quadrature.

    Args:
        value: An estimate of a loss. It always lies in the interval.
        margin: Half the 95% interval of its sampling error.
        bias_below: How much lower the truth may be for systematic reasons.
        bias_above: How much higher.
        resolution: The weight of one observation. As in Wilson's interval, it keeps the limits
            apart where no error was observed.
        bounds: What is possible.
    """
    low = value - np.hypot(margin, bias_below) - resolution / 2
    high = value + np.hypot(margin, bias_above) + 2 * resolution
    return float(min(value, max(low, bounds[0]))), float(max(value, min(high, bounds[1])))


def compute_margin_of_error(
    values: np.ndarray, sample_weight: np.ndarray, group_ids: np.ndarray
) -> float:
    """Return half the 95% interval of a weighted mean, with each group as one observation."""
    group_ids = np.unique(group_ids, return_inverse=True)[1]
    totals = np.bincount(group_ids, sample_weight * (values - sample_weight @ values))
    degrees_of_freedom = max(len(totals) - 1, 1)
    variance = (totals**2).sum() * len(totals) / degrees_of_freedom
    return float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance))


def compute_effective_sample_size(sample_weight: np.ndarray, group_ids: np.ndarray) -> float:
    """Return Kish's effective size for weights that sum to 1, with each group as one."""
    return float(1 / (np.bincount(group_ids, sample_weight) ** 2).sum())
