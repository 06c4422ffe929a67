"""Confidence bands cover the true density."""

import numpy as np
import pytest
from scipy import stats

from parzax import kde


def test_confidence_band_covers_and_narrows():
    truth = stats.gamma(1.5)
    widths = []
    x = truth.ppf(np.linspace(0.02, 0.98, 50))
    for size in (200, 2000):
        samples = (truth.rvs(size, random_state=seed) for seed in range(2))
        bands = [kde.confidence_band(x, data, bounds=(0, np.inf)) for data in samples]
        low, _, high = np.swapaxes(bands, 0, 1) / truth.pdf(x)
        assert ((low < 1) & (high > 1)).mean() > 0.9
        widths.append(np.median(high - low))
    assert widths[1] < 0.6 * widths[0] < 0.6


@pytest.mark.parametrize(("level", "message"), [(0.95, "a band needs"), (95, "`level` must lie")])
def test_confidence_band_refuses_bad_arguments(level, message):
    with pytest.raises(ValueError, match=message):
        kde.confidence_band(0, [0, 1, 2], level=level)
