"""The linear boundary kernel."""

import numpy as np
import pytest
import reference
from numpy import inf
from numpy.testing import assert_allclose
from scipy import integrate, stats

from parzax import kde, kernels


def compute_jones_foster(x, data, h, name, low, high):
    shape = reference.SHAPES[name]
    ends = np.clip([(low - x) / h, (high - x) / h], -9, 9)
    a0, a1, a2 = (integrate.quad(lambda u, n=n: u**n * shape(u), *ends)[0] for n in range(3))
    u = (data - x) / h
    plain = shape(u).mean() / h / a0
    linear = ((a2 - a1 * u) * shape(u)).mean() / h / (a0 * a2 - a1**2)
    return plain * np.exp(linear / plain - 1)


@pytest.mark.parametrize(
    ("name", "h", "bounds"),
    [("gaussian", 0.02, (0, 1)), ("gaussian", 0.4, (-inf, 1)), ("biweight", 0.7, (0, 1))],
)
def test_linear_boundary_follows_its_formula(rng, name, h, bounds):
    x = np.array([0, 0.01, 0.3, 0.98, 1])
    data = rng.beta(0.8, 1.1, 120)
    options = {"kernel": kernels.BY_NAME[name], "bounds": bounds, "boundary": "linear"}
    expected = [compute_jones_foster(point, data, h, name, *bounds) for point in x]
    assert_allclose(kde.pdf(np.append(x, 1.1), data, h, **options), [*expected, 0], 1e-3)
    assert_allclose(kde.grid(data, h, size=101, limits=(0, 1), **options)[1][-3], expected[3], 1e-3)
    others = np.log(compute_jones_foster(data[0], data[1:], h, name, *bounds))
    assert_allclose(kde.leave_one_out(data, h, **options)[0], others, atol=1e-3)


def test_linear_boundary_finds_a_slope_beside_a_periodic_axis():
    fractions = (np.arange(1000) + 0.5) / 1000
    data = np.c_[stats.expon.ppf(fractions), np.arange(1000) * 0.618034]
    options = {"bounds": ([0, -inf], inf), "period": [inf, 1]}
    assert kde.pdf([0, 0], data, 0.2, **options) < 0.87
    assert kde.pdf([0, 0], data, 0.2, boundary="linear", **options) == pytest.approx(1, abs=0.02)
    with pytest.raises(ValueError, match="`boundary` must be"):
        kde.pdf([0, 0], data, 0.2, boundary="slope")
