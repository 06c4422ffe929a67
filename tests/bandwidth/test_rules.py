"""The selectors that have a closed form."""

import numpy as np
import reference
from numpy.testing import assert_allclose
from scipy import stats

from parzax import bandwidth, kernels


def test_rules_follow_their_formulas(rng):
    data = rng.standard_t(3, (80, 2))
    weights = rng.random(80)
    rate = (weights.sum() ** 2 / (weights**2).sum()) ** (-1 / 6)
    sd = np.cov(data.T, aweights=weights).diagonal() ** 0.5
    assert_allclose(bandwidth.scott(data, weights=weights), sd * rate, 1e-5)
    spread = np.minimum(data.std(0, ddof=1), stats.iqr(data, 0) / 1.34)
    assert_allclose(bandwidth.silverman(data), 0.9 * spread * 80 ** (-1 / 6), 1e-5)
    ratio = bandwidth.scott(data, kernel=kernels.epanechnikov) / bandwidth.scott(data)
    assert_allclose(ratio, (15 * 2 * np.pi**0.5) ** 0.2, 1e-4)


def test_abramson_follows_its_formula(rng):
    data = rng.normal(size=40)
    pilot = reference.pdf(data, data, 0.5)
    assert_allclose(bandwidth.abramson(data, 0.5), (pilot / stats.gmean(pilot)) ** -0.5, 1e-4)
