"""Where a default grid ends if the data have far tails."""

import numpy as np
import pytest
import reference
from compilation import jit_unoptimized
from numpy.testing import assert_allclose

from parzax import kde


@pytest.mark.parametrize("kind", ["cauchy", "fill", "pareto"])
def test_default_grid_shows_the_bulk(rng, kind):
    data = {
        "cauchy": rng.standard_cauchy(5000),
        "fill": np.append(rng.normal(size=4997), [-99999] * 3),
        "pareto": rng.pareto(0.7, 5000),
    }[kind]
    with pytest.warns(UserWarning, match="of the mass lies in far tails") as caught:
        (axis,), density = kde.grid(data, 0.2)
    peak = reference.pdf(np.linspace(-1, 1, 41), data, 0.2).max()
    assert density.max() == pytest.approx(peak, 0.02)
    outside = float(str(caught[0].message).split("%")[0]) / 100
    assert 1 - density.sum() * (axis[1] - axis[0]) == pytest.approx(outside, 0.05, 1e-4)
    assert_allclose(jit_unoptimized(kde.grid)(data, 0.2)[0][0], axis, atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_default_grid_keeps_far_clusters_and_given_limits(rng):
    (axis,), _ = kde.grid(rng.normal(size=5000) + 1e4 * (rng.random(5000) < 0.2), 0.2)
    assert axis[0] < -3 and axis[-1] > 1e4 + 3
    kde.grid(rng.standard_cauchy(5000), 0.2, limits=(-5, 5))
