"""Large sums from the host, which run in threads and may skip far tiles."""

import jax
import numpy as np
import pytest
import reference
from compilation import jit_unoptimized
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from parzax import kde, kernels
from parzax._kernel_sum import nearby

SIZE = 9000


@pytest.fixture
def force_nearby(monkeypatch):
    monkeypatch.setattr(nearby, "is_faster_than_dense", lambda *_: True)


def assert_matches_reference(x, data, h, kernel="gaussian", **options):
    actual = kde.logpdf(x, data, h, kernel=kernels.BY_NAME[kernel], **options)
    rows = np.r_[:60, -60:0]
    assert_allclose(actual[rows], reference.logpdf(x[rows], data, h, kernel, **options), 1e-4, 1e-4)


@pytest.mark.parametrize("dim", [1, 2, 8])
@pytest.mark.parametrize("h", [0.002, 0.5])
def test_dispatch_matches_formula(rng, dim, h):
    x, data = rng.normal(size=(2, SIZE, dim))
    x[:10] *= 30
    assert_matches_reference(x[:3001], data, h)


def test_unfolding_matches_formula(rng):
    x = rng.uniform(-0.1, 1.1, SIZE)
    data = rng.random(SIZE)
    x[:20] = np.linspace(0, 1e-3, 20)
    assert_matches_reference(x, data, 1e-3, bounds=(0, 1))
    assert_matches_reference(x, data, 1e-3, period=1)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "logistic"])
def test_nearby_visits_far_tiles_with_large_weights_or_scales(rng, force_nearby, kernel):
    x, data = rng.normal(size=(2, SIZE, 2))
    weights = np.where(data[:, 0] > 0, 1e-12, 1.0) * (data[:, 1] < 1)
    scales = np.where(rng.random(SIZE) < 0.002, 40.0, 1.0)
    assert_matches_reference(x, data, [0.02, 0.05], kernel, weights=weights, scales=scales)


def test_nearby_keeps_precision_of_timestamps(rng, force_nearby):
    data = 1.8e9 + np.concatenate([rng.uniform(0, 3e7, SIZE), rng.uniform(0, 1, SIZE)])
    assert_matches_reference(data + rng.normal(0, 0.002, len(data)), data, 0.001)


def test_nearby_supports_leave_one_out(rng, force_nearby):
    data = rng.standard_t(2, SIZE)
    rows = np.argsort(abs(data))[np.r_[:50, -50:0]]
    logs = norm.logpdf(data[rows, None], data, 0.01)
    logs[np.arange(100), rows] = -np.inf
    expected = logsumexp(logs, 1) - np.log(SIZE - 1)
    assert_allclose(kde.leave_one_out(data, 0.01)[rows], expected, 1e-4, 1e-4)


@pytest.mark.parametrize("h", [0.002, 0.5])
def test_threads_keep_a_local_x64_setting(rng, h):
    x, data = rng.normal(size=(2, SIZE))
    with jax.enable_x64():
        actual = np.asarray(kde.logpdf(x, data, h))
    assert_allclose(actual[:50], reference.logpdf(x[:50], data, h), 1e-10)


@pytest.mark.parametrize("far", [1e30, 1e300, np.inf])
def test_dispatch_isolates_far_query(rng, far):
    x, data = rng.normal(size=(2, SIZE))
    x.sort()
    actual = kde.logpdf(np.append(x, far), data, 0.002)
    assert_allclose(actual[-61:-1], reference.logpdf(x[-60:], data, 0.002), 1e-4, 1e-4)
    assert actual[-1] < -1e37  # -inf, unless float64 can hold it


@pytest.mark.parametrize("dim", [1, 2])
def test_lattice_matches_formula_in_bulk_and_tails(rng, dim):
    x, data = rng.standard_t(3, (2, SIZE, dim)).astype(np.float32)
    x[:30] = np.geomspace(1, 1e5, 30)[:, None]
    data[:4000] = data[0]
    weights = rng.random(SIZE) ** 8
    expected = reference.logpdf(x[:80], data, 0.1, weights=weights)
    for logpdf in (kde.logpdf, jit_unoptimized(kde.logpdf))[:dim]:  # `test_density` traces a line
        assert_allclose(logpdf(x, data, 0.1, weights=weights)[:80], expected, 1e-6, 5e-5)


def test_nearby_wraps_around_period_under_jit(rng):
    x, data = rng.random((2, SIZE, 2)).astype(np.float32)
    x[:20, 0] = np.linspace(0, 0.05, 20)
    data[:, 0] = 0.2 + 0.79 * data[:, 0]
    options = {"period": [1, np.inf], "bounds": ([-np.inf, 0], np.inf)}
    expected = reference.logpdf(x[:30], data, 0.002, **options)
    assert_allclose(kde.logpdf(x, data, 0.002, **options)[:30], expected, 1e-4, 1e-4)
    x[-1] = np.nan
    actual = jit_unoptimized(lambda *args: kde.logpdf(*args, **options))(x, data, 0.002)
    assert_allclose(actual[:30], expected, 1e-4, 1e-4)
    assert np.flatnonzero(np.isnan(actual)).tolist() == [SIZE - 1]


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_unfolding_omits_images_of_the_left_out_sample(rng, kernel):
    data = rng.beta(0.5, 0.5, 1100)
    scales = rng.uniform(0.5, 2, 1100)
    options = {"bounds": (0, 1), "kernel": kernels.BY_NAME[kernel]}
    actual = kde.leave_one_out(data, 0.1, scales=scales, **options)
    for i in data.argsort()[[0, 500, -1]]:
        others = np.delete(data, i)
        other_scales = np.delete(scales, i)
        expected = reference.logpdf(
            data[[i]], others, 0.1, kernel, scales=other_scales, bounds=(0, 1)
        )
        assert_allclose(actual[i], expected[0], atol=1e-4)


def test_batched_gradient_matches_formula_if_one_member_is_too_far_for_a_product(rng):
    x, data = rng.normal(size=(2, 2, 150, 2)).astype(np.float32)
    compute_gradients = jit_unoptimized(jax.vmap(jax.grad(lambda *a: kde.logpdf(*a, 0.5).sum())))
    for separation in (0, 1e4):
        x[1, ::2] += separation
        data[1, ::2] += separation
        offsets = (data[:, None].astype(float) - x[:, :, None]) / 0.5
        weights = softmax(-(offsets**2).sum(-1) / 2, -1)
        expected = np.einsum("bmn,bmnd->bmd", weights, offsets) / 0.5
        assert_allclose(compute_gradients(x, data), expected, atol=2e-4)
