"""Kinds of input that trip density libraries. The answers come from the formulas in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from numpy import inf, nan
from numpy.testing import assert_allclose
from scipy.stats import norm

from parzax import bandwidth, kde, kernels

SELECTORS = [
    getattr(bandwidth, name)
    for name in ("scott", "silverman", "sheather_jones", "likelihood_cv", "least_squares_cv")
]
NOW = 1_800_000_000
KEY = jax.random.key(0)
FUNCTIONS = {
    "pdf": lambda *args, **options: kde.pdf([1.0], *args, **options),
    "cdf": lambda *args, **options: kde.cdf([1.0], *args, **options),
    "approximate": lambda *args, **options: kde.approximate_pdf([1.0], *args, **options),
    "quantile": lambda *args, **options: kde.quantile(0.5, *args, **options),
    "sample": lambda *args, **options: kde.sample(KEY, 3, *args, **options),
    "grid": lambda *args, **options: kde.grid(*args, **options)[1],
    "leave_one_out": kde.leave_one_out,
}


@pytest.mark.parametrize(
    ("args", "options", "expected"),
    [
        (([[1, 2], [1, 1]], [[0, 0], [1, 2], [2, 4]], 0.5), {}, [0.2122259, 0.03260574]),
        (([7654321.123], [7654321.123] * 7, 2), {}, [0.1994711]),
        (([4, 9], [1, 4, 9], 2), {"weights": [0, 5, 0]}, [0.1994711, 0.00876415]),
        (([0, 2], [0, 1, 3], 1), {"weights": [2, 1, 1]}, [0.2610718, 0.1479808]),
        (([NOW + 30], [NOW, NOW + 20, NOW + 50], 10), {}, [0.01001312]),
        (([NOW * 10**9 + 30], NOW * 10**9 + np.array([0, 20, 50]), 10), {}, [0.01001312]),
        (([0.25, 1.5, 9], [0, 1], 2), {"kernel": kernels.epanechnikov}, [0.3457031, 0.2578125, 0]),
        (([0.25, 1.5, 9], [0, 1], 2), {"kernel": kernels.box}, [0.5, 0.25, 0]),
        (([1.5, inf], [0], 3), {"kernel": kernels.box}, [1 / 3, 0]),
        (([[1, 10]], [[0, 0], [2, 30]], [1, 20]), {"scales": [1, 2]}, [0.002904425]),
        (([-0.1, 0, 1], [0.1, 0.5, 2], 0.5), {"bounds": (0, inf)}, [0, 0.8441963, 0.2765455]),
        (([0, 360, -20], [5, 350], 10), {"period": 360}, [0.0297018, 0.0297018, 0.01297495]),
    ],
)
def test_densities(args, options, expected):
    assert_allclose(kde.pdf(*args, **options), expected, 1e-4)


def test_underflow():
    assert_allclose(kde.logpdf([40], [0, 1], 0.5), -3042.919, 1e-4)
    assert_allclose(kde.logpdf(np.zeros((1, 100)), 8 * np.eye(100), 0.5), -150.5791, 1e-4)


def test_beyond_a_compact_kernel_gradients_are_finite():
    def logpdf(x, h):
        return kde.logpdf(x, [0.0, 1.0], h, kernel=kernels.epanechnikov)

    x = jnp.array([0.0, 2.0, 3.0, 9.0])
    assert logpdf(x, 2.0)[-1] == -inf
    assert all(jnp.isfinite(g).all() for g in jax.jacrev(logpdf, (0, 1))(x, 2.0))


def test_a_zero_weight_has_its_gradient():
    gradient = jax.grad(lambda w: kde.logpdf([0.0], [0.0, 2**0.5], 1.0, weights=w)[0])
    assert_allclose(gradient(jnp.array([1.0, 0.0])), [0, np.exp(-1) - 1], atol=1e-6)


def test_arguments_are_left_unchanged():
    data, weights = np.arange(900.0), np.ones(900, int)
    for function in FUNCTIONS.values():
        function(data, 1, weights=weights)
    assert (weights == 1).all()
    assert (data == np.arange(900)).all()


@pytest.mark.parametrize("options", [{}, {"period": 86400}, {"bounds": (NOW, NOW + 31_536_000)}])
def test_a_year_of_timestamps(rng, options):
    data = np.append(NOW + rng.integers(31_536_000, size=1500), [NOW + 3, NOW + 31_535_990])
    x = data[-800:] + rng.integers(10, size=800)
    expected = reference.logpdf(x[-30:], data, 10, **options)
    assert_allclose(kde.logpdf(x, data, 10, **options)[-30:], expected, atol=1e-4)


def test_coordinates_keep_their_precision():
    data = np.array([NOW, NOW + 20])
    assert kde.quantile(0.5, data, 10) == pytest.approx(NOW + 10, abs=1e-3)
    assert np.abs(kde.sample(KEY, 500, data, 1) - NOW - 10).mean() == pytest.approx(10, abs=0.2)
    (axis,), density = kde.grid(data, 10)
    assert_allclose(density, reference.pdf(axis, data, 10), 2e-3)


@pytest.mark.parametrize("copies", [1, 400])
def test_grids(copies):
    (axis,), density = kde.grid([-3, 0, 0.5, 6] * copies, 1, limits=(-1, 1))
    assert_allclose(np.interp([0, 0.5], axis, density), [0.1888599, 0.1879701], 2e-3)
    (axis,), density = kde.grid([0, 50000] * copies, 20000)
    expected = [1.041176e-5, 9.132454e-6, 1.350174e-6]
    assert_allclose(np.interp([0, 25000, -40000], axis, density), expected, 2e-3)
    (axis,), density = kde.grid([0.1, 0.13] * copies, 0.002, size=64, limits=(-50, 50))
    assert density.sum() * (axis[1] - axis[0]) == pytest.approx(1, abs=0.01)


def test_selectors():
    assert_allclose(bandwidth.silverman([0, 1, 2, 3, 4, 5, 6, 40]), 1.550914, 1e-4)
    assert_allclose(bandwidth.silverman([3, 3, 3, 3, 3, 3, 8]), 1.152508, 1e-4)
    two_minima = [0, 0.1, 0.3, 5, 5.2, 5.3, 10, 10.1, 10.4, 15]
    assert_allclose(bandwidth.least_squares_cv(two_minima), 0.3119, 0.02)


@pytest.mark.parametrize("select", SELECTORS)
def test_selectors_name_the_cause(select):
    with pytest.raises(ValueError, match="`data` has no spread"):
        select([7654321.123] * 7)
    with pytest.raises(ValueError, match="`weights` leave one sample"):
        select([1, 4, 9], weights=[0, 5, 0])
    with pytest.raises(ValueError, match="`data` is not finite"):
        select([0, nan, 2])
    assert np.isnan(jax.jit(select)(jnp.ones(7)))


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize(
    ("data", "h", "options", "message"),
    [
        ([0, nan, 2], 1, {}, "`data` is not finite"),
        ([0, 1, 2], 0, {}, "`bandwidth` must be finite and above 0"),
        ([0, 1, 2], 1, {"weights": [1, -1, 1]}, "`weights` must not be negative"),
        ([0, -1, 2], 1, {"bounds": (0, inf)}, "`data` lies outside `bounds`"),
    ],
)
def test_bad_values_raise_or_give_nan(function, data, h, options, message):
    with pytest.raises(ValueError, match=message):
        function(data, h, **options)
    assert np.isnan(jax.jit(function)(np.array(data, float), float(h), **options)).all()


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        (([[1, 2]], [[0, 0], [1, 2]], [[1, 2], [2, 4]]), {}, "`bandwidth` is a singular"),
        (([1, 2, 3], [[0, 0], [1, 2]], 1), {}, "`x` has shape"),
        (([nan], [0], 1), {}, "`x` holds NaN"),
        (([1], [], 1), {}, "`data` has shape"),
        (([1], ["a"], 1), {}, "`data` must be an array of real numbers"),
        (([1], [0], 1), {"kernel": "box"}, "`kernel` must be a Kernel"),
        (([1], [0], 1), {"bounds": (0, 2), "period": 2}, "`bounds` must be infinite"),
        (([1], [0], 1e6), {"period": 2}, "`bandwidth` is too wide"),
    ],
)
def test_other_errors(args, options, message):
    with pytest.raises(ValueError, match=message):
        kde.pdf(*args, **options)


@pytest.mark.parametrize("size", [20, 5000])
@pytest.mark.parametrize("sentinel", [-1e20, 9.97e36, 1e300])
def test_a_sentinel_far_from_the_data_only_takes_its_share(rng, size, sentinel):
    x, rest = rng.normal(size=(2, size))
    data, share = np.append(sentinel, rest), size / (size + 1)
    offsets = (x[:9, None] - rest) / 0.5
    assert_allclose(kde.pdf(x, data, 0.5)[:9], share * 2 * norm.pdf(offsets).mean(1), 1e-4)
    below = (sentinel < 0) / (size + 1) + share * norm.cdf(offsets).mean(1)
    assert_allclose(kde.cdf(x[:9], data, 0.5), below, 1e-4)
    assert_allclose(kde.quantile(below, data, 0.5), x[:9], atol=1e-3)


@pytest.mark.parametrize("sentinel", [999_999_999, -1e20])
@pytest.mark.parametrize("name", ["silverman", "sheather_jones", "least_squares_cv"])
def test_robust_selectors_ignore_a_sentinel(rng, name, sentinel):
    data, select = rng.normal(size=2000), getattr(bandwidth, name)
    assert_allclose(select(np.append(sentinel, data)), select(np.append(9, data)), 0.03)
