"""The plug-in rules, for a width and for a matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from parzax import bandwidth


def test_sheather_jones_solves_its_equation(rng):
    data = rng.normal(size=200) + 4 * rng.integers(2, size=200)
    n = 200
    scale = min(data.std(ddof=1), stats.iqr(data) / 1.349)

    def estimate_functional(g, order):
        u = (data[:, None] - data) / g
        terms = np.polynomial.HermiteE.basis(order)(u) * stats.norm.pdf(u)
        return terms.sum() / (n * (n - 1) * g ** (order + 1))

    ratio = -estimate_functional(1.24 * scale / n ** (1 / 7), 4) / estimate_functional(
        1.23 * scale / n ** (1 / 9), 6
    )

    def compute_excess(h):
        pilot = 1.357 * ratio ** (1 / 7) * h ** (5 / 7)
        return (2 * np.pi**0.5 * n * estimate_functional(pilot, 4)) ** -0.2 - h

    assert bandwidth.sheather_jones(data) == pytest.approx(
        optimize.brentq(compute_excess, 0.1, 2), 0.005
    )


@pytest.mark.parametrize("distance", [40, 1e7])  # float32 cannot resolve the farther cluster
def test_sheather_jones_is_unchanged_by_reduction_to_quantiles(rng, distance):
    data = rng.standard_t(2, 2**18) + distance * rng.integers(2, size=2**18)
    uneven = np.append(1.001, np.ones(len(data) - 1))  # which keeps every sample
    assert_allclose(
        bandwidth.sheather_jones(data), bandwidth.sheather_jones(data, weights=uneven), 0.01
    )


def test_plug_in_matrix_follows_each_mode(rng):
    root = np.array([[1.0, 0], [-2.0, 0.5]])
    size = 1000
    data = rng.normal(size=(size, 2)) @ root.T + 60 * rng.integers(2, size=(size, 1))
    # Two far normals have half the roughness of one, and the best matrix in closed form.
    ideal = (2 / size) ** (1 / 6) * root
    ratios = np.linalg.svd(np.linalg.solve(ideal, bandwidth.plug_in_matrix(data)), compute_uv=False)
    assert_allclose(ratios, 1, atol=0.15)
    rounded = bandwidth.plug_in_matrix(np.c_[data[:, 0], rng.integers(3, size=size)])
    assert 0.99 < rounded[1, 1] < 1.1
