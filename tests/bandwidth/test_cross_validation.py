"""`likelihood_cv` and `least_squares_cv` find the optimum of their criteria."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import optimize, stats

from parzax import bandwidth, kernels
from parzax.bandwidth import _pairs

CROSS_VALIDATED = [bandwidth.likelihood_cv, bandwidth.least_squares_cv]


def find_best_width(criterion, low, high):
    """Scan the whole range, and then twice more between the neighbors of the best width."""
    for point_count in (21, 7, 7):
        widths = np.geomspace(low, high, point_count)
        index = np.argmin([criterion(width) for width in widths])
        low = widths[max(index - 1, 0)]
        high = widths[min(index + 1, point_count - 1)]
    return widths[index]


def compute_log_loss(data, h, kernel="gaussian", weights=None):
    with np.errstate(divide="ignore"):
        return -np.average(np.log(reference.left_out(data, h, kernel, weights)), weights=weights)


def compute_squared_error(data, h, kernel="gaussian", weights=None):
    x = np.linspace(data.min() - 6 * h, data.max() + 6 * h, 600)
    square = np.trapezoid(reference.pdf(x, data, h, kernel, weights) ** 2, x)
    return square - 2 * np.average(reference.left_out(data, h, kernel, weights), weights=weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["gaussian", "biweight", "logistic"])
@pytest.mark.parametrize(
    ("select", "criterion"),
    [
        (bandwidth.likelihood_cv, compute_log_loss),
        (bandwidth.least_squares_cv, compute_squared_error),
    ],
)
def test_cross_validation_finds_the_optimum(rng, select, criterion, name, weighted):
    data = rng.normal(size=60) + 5 * rng.integers(2, size=60)
    weights = rng.random(60) if weighted else None
    best = find_best_width(lambda h: criterion(data, h, name, weights), 0.1, 4)
    assert select(data, weights=weights, kernel=kernels.BY_NAME[name]) == pytest.approx(best, 0.02)


def test_cross_validation_converges_in_two_dimensions(rng):
    data = rng.normal(size=(120, 2)) * [1, 30] + np.outer(rng.integers(2, size=120), [8, 0])

    def compute_exact_squared_error(h):
        overlap = stats.norm.pdf(data[:, None], data, 2**0.5 * h).prod(2).mean()
        return 1e3 * (overlap - 2 * reference.left_out(data, h).mean())

    pairs = [
        (bandwidth.likelihood_cv, lambda h: compute_log_loss(data, h)),
        (bandwidth.least_squares_cv, compute_exact_squared_error),
    ]
    for select, criterion in pairs:
        best = optimize.minimize(lambda t, c=criterion: c(np.exp(t)), np.log([0.5, 15])).x
        assert_allclose(select(data), np.exp(best), 0.02)


@pytest.mark.parametrize("select", CROSS_VALIDATED)
@pytest.mark.parametrize("dim", [1, 2])
def test_cross_validation_resolves_far_clusters_of_many_samples(rng, monkeypatch, select, dim):
    size = 10_000 if dim == 1 else 2000
    monkeypatch.setattr(_pairs, "MAX_EXACT_SIZE", 1024)  # two axes then query a subsample
    data = rng.normal(size=(size, dim)) + 300 * rng.integers(2, size=(size, 1))
    assert_allclose(np.log(select(data)), np.log(size / 2) / -(dim + 4), atol=0.6)


@pytest.mark.parametrize("domain", [{"bounds": (0, 1)}, {"period": 1}], ids=str)
def test_cross_validation_finds_the_optimum_of_the_bounded_estimate(rng, domain):
    data = rng.beta(0.8, 3, 60)
    x = (np.arange(100) + 0.5) / 100
    bounds = domain.get("bounds", (0, 1))
    images = np.array(reference.images(data, *bounds, domain.get("period", np.inf), 2))

    def compute_held_out_density(h):
        terms = stats.norm.pdf(images[:, :, None], data, h).sum(0)
        return (terms * (1 - np.eye(60))).sum(1) / 59

    def compute_bounded_squared_error(h):
        squared_density = reference.pdf(x, data, h, **domain) ** 2
        return squared_density.mean() - 2 * compute_held_out_density(h).mean()

    best = [
        find_best_width(lambda h: -np.log(compute_held_out_density(h)).sum(), 0.02, 0.3),
        find_best_width(compute_bounded_squared_error, 0.02, 0.3),
    ]
    assert_allclose([select(data, **domain) for select in CROSS_VALIDATED], best, 0.03)


@pytest.mark.parametrize("select", CROSS_VALIDATED)
@pytest.mark.parametrize("dim", [1, 2])
def test_cross_validation_holds_duplicate_rows_out_together(rng, select, dim):
    data = rng.normal(size=(60, dim))
    assert_allclose(select(rng.permutation(np.tile(data, (3, 1)))), select(data), 0.01)
