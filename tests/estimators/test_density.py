import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from parzax.estimators import KernelDensity


@parametrize_with_checks([KernelDensity()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_kernel_density_recovers_two_modes(rng):
    data = rng.normal(size=(3000, 1)) + 8 * rng.integers(2, size=(3000, 1))
    x = np.linspace(-3, 11, 100)[:, None]
    model = KernelDensity().fit(data)
    truth = stats.norm.pdf(x, [0, 8]).mean(1)
    assert_allclose(np.exp(model.score_samples(x)), truth, atol=0.025)
    assert stats.ks_2samp(model.sample(1000, 0)[:, 0], data[:, 0]).pvalue > 0.01


def test_bandwidth_ignores_the_wrap_around_point(rng):
    angles = rng.normal(0, 10, (300, 1))
    assert_allclose(
        KernelDensity(period=360).fit(angles % 360).bandwidth_,
        KernelDensity().fit(angles).bandwidth_,
        0.01,
    )


def test_bandwidth_selects_automatic_or_plain_estimate(rng):
    truth = stats.multivariate_normal(cov=[[1, 0.99], [0.99, 1]])
    train, test = truth.rvs((2, 500), rng)
    assert_allclose(
        KernelDensity().fit(train).score(test) / 500, truth.logpdf(test).mean(), atol=0.03
    )
    plain = KernelDensity(bandwidth="scott").fit(train)
    windows = stats.norm.pdf(test[:9, None], train, plain.bandwidth_).prod(-1)
    assert_allclose(np.exp(plain.score_samples(test[:9])), windows.mean(1), 1e-4)


def test_fit_reads_text_as_categories(rng):
    kind = rng.integers(2, size=600)
    frame = pd.DataFrame({"kind": np.array(["a", "b"])[kind], "x": rng.normal(3 * kind)})
    model = KernelDensity().fit(frame)
    scores = model.score_samples(pd.DataFrame({"kind": ["a", "b"], "x": 3.0}))
    groups = frame.groupby("kind").x
    expected = groups.size() / 600 * stats.norm.pdf(3, groups.mean(), groups.std())
    assert_allclose(np.exp(scores), expected, atol=0.02)
    with pytest.raises(ValueError, match="'kind' holds categories"):
        KernelDensity(bandwidth=1.0).fit(frame)


def test_adaptive_kernels_suit_heavy_tails(rng):
    train, test = rng.standard_t(2, (2, 500, 1))
    fixed = KernelDensity(bandwidth="sheather_jones").fit(train)
    assert KernelDensity(adaptive=True).fit(train).score(test) > fixed.score(test)


def test_score_samples_is_nan_at_missing_values():
    frame = pd.DataFrame({"a": pd.array([0, None, 2], "Int64")})
    scores = KernelDensity(bandwidth=1.0).fit(frame).score_samples(frame)
    assert_allclose(np.exp(scores), np.array([1, np.nan, 1]) * stats.norm.pdf([0, 2]).mean(), 1e-5)


def test_score_is_lower_with_an_unseen_level(rng):
    model = KernelDensity().fit(pd.DataFrame({"kind": ["a", "b"] * 20, "x": rng.normal(size=40)}))
    rows = pd.DataFrame({"kind": ["a", "c", None], "x": 0.0})
    seen, unseen, missing = model.score_samples(rows)
    assert np.isfinite(seen) and unseen == -np.inf and np.isnan(missing)
    assert model.score(rows) == -np.inf
