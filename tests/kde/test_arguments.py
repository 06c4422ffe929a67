"""Conventions that the density functions share: query shapes, options and long integers."""

import inspect

import numpy as np
import pytest
import reference
from numpy import inf
from numpy.testing import assert_allclose

from parzax import bandwidth, kde, risk

EPOCH_NANOSECONDS = 1_800_000_000 * 10**9
QUERY_FUNCTIONS = [kde.pdf, kde.logpdf, kde.cdf, kde.approximate_pdf, kde.knn]


@pytest.mark.parametrize("function", QUERY_FUNCTIONS)
def test_queries_keep_their_leading_shape(rng, function):
    x = rng.normal(size=(2, 4, 2))
    data = rng.normal(size=(9, 2))
    expected = np.asarray(function(x.reshape(-1, 2), data, 2))
    assert_allclose(function(x, data, 2), expected.reshape(2, 4), strict=True)
    assert_allclose(function(x[0, 0], data, 2), expected[0], 1e-6, strict=True)
    for shape, result in [((), ()), ((1,), (1,)), ((3, 1), (3,)), ((3, 2), (3, 2)), ((0,), (0,))]:
        assert function(np.zeros(shape), data[:, 0], 2).shape == result
    with pytest.raises(ValueError, match=r"expected \(\.\.\., 1\)"):
        function(x, data[:, :1], 2)


@pytest.mark.parametrize("module", [kde, bandwidth, risk])
def test_unknown_option_error_names_the_function(module):
    for name in module.__all__:
        if inspect.isfunction(function := getattr(module, name)):
            parameters = inspect.signature(function).parameters.values()
            with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected .*'wieghts'"):
                function(*(1 for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD), wieghts=1)


def test_nanosecond_timestamps_keep_their_precision():
    offsets = np.array([3, 20, 50, 51, 90])
    at = np.array([3, 30])
    data = EPOCH_NANOSECONDS + offsets
    x = EPOCH_NANOSECONDS + at
    bounded = kde.logpdf(x, data, 10, bounds=(EPOCH_NANOSECONDS + 1, inf))
    assert_allclose(bounded, reference.logpdf(at, offsets, 10, bounds=(1, inf)), 1e-5)
    periodic = kde.logpdf(
        np.c_[x, at + EPOCH_NANOSECONDS % 70], np.c_[data, data], 10, period=[inf, 70]
    )
    expected = reference.logpdf(np.c_[at, at], np.c_[offsets, offsets], 10, period=[inf, 70])
    assert_allclose(periodic, expected, 1e-5)
    assert_allclose(bandwidth.scott(data), offsets.std(ddof=1) * 5**-0.2, 1e-5)
    edges, density = kde.histogram(data, 2, limits=(EPOCH_NANOSECONDS, EPOCH_NANOSECONDS + 100))
    assert_allclose(density, [2 / 250, 3 / 250])
    assert abs(edges[0][0] - EPOCH_NANOSECONDS) <= 256
    assert abs(kde.quantile(0.5, data, 10) - EPOCH_NANOSECONDS) <= 256
