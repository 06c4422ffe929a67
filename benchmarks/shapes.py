"""Densities and dependences whose answers are known. Few of them are mixtures of Gaussians."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

INF = np.inf


class Shape(NamedTuple):
    draw: Callable  # (rng, n) -> (n, d)
    pdf: Callable  # (n, d) -> (n,)
    bounds: tuple = (-INF, INF)


def make_mixture(*parts, weights=None, bounds=(-INF, INF)):
    fractions = np.array(weights or [1] * len(parts)) / np.sum(weights or [1] * len(parts))

    def draw(rng, n):
        drawn = np.stack([part.rvs(size=n, random_state=rng).reshape(n, -1) for part in parts])
        return drawn[rng.choice(len(parts), n, p=fractions), np.arange(n)]

    return Shape(draw, lambda x: fractions @ [np.ravel(part.pdf(x)) for part in parts], bounds)


def make_regression(first, second, curve=np.zeros_like, spread=np.ones_like, bounds=(-INF, INF)):
    """`x` from `first`, and `(y - curve(x)) / spread(x)` from `second`."""

    def draw(rng, n):
        x = first.rvs(size=n, random_state=rng)
        return np.c_[x, curve(x) + spread(x) * second.rvs(size=n, random_state=rng)]

    def pdf(points):
        x, y = points.T
        return first.pdf(x) * second.pdf((y - curve(x)) / spread(x)) / spread(x)

    return Shape(draw, pdf, bounds)


def make_ring(radius):
    def draw(rng, n):
        angle = rng.uniform(0, 2 * np.pi, n)
        return radius.rvs((n, 1), random_state=rng) * np.c_[np.cos(angle), np.sin(angle)]

    return Shape(draw, lambda p: radius.pdf(np.hypot(*p.T)) / (2 * np.pi * np.hypot(*p.T)))


def make_sinusoid():
    def pdf(x):
        return 1 + 0.6 * np.sin(6 * np.pi * np.ravel(x))

    def draw(rng, n):
        x = rng.random(5 * n)
        return x[1.6 * rng.random(5 * n) < pdf(x)][:n, None]

    return Shape(draw, pdf, (0, 1))


def make_correlated_t(mean, rho, scale=1.0):
    return stats.multivariate_t(mean, scale**2 * np.array([[1, rho], [rho, 1]]), df=8)


CLAWS = [stats.norm(m / 2 - 1, 0.1) for m in range(5)]

STANDARD = {
    "normal": make_mixture(stats.norm()),
    "skewed": make_mixture(stats.gumbel_r()),
    "two scales": make_mixture(stats.logistic(0, 1), stats.logistic(4, 0.1), weights=[3, 1]),
    "claw": make_mixture(stats.norm(), *CLAWS, weights=[5, 1, 1, 1, 1, 1]),
    "cusp": make_mixture(stats.laplace()),
    "heavy tails": make_mixture(stats.t(1.5)),
    "exponential": make_mixture(stats.expon(), bounds=(0, INF)),
    "incomes": make_mixture(stats.lognorm(1.5), bounds=(0, INF)),
    "proportion": make_mixture(stats.beta(1, 3), stats.beta(12, 3), bounds=(0, 1)),
    "correlated": make_mixture(make_correlated_t([0, 0], 0.99)),
    "crossing": make_mixture(make_correlated_t([0, 0], 0.9), make_correlated_t([2, 1], -0.9, 0.5)),
    "banana": make_regression(stats.norm(), stats.logistic(0, 0.15), np.square),
    "wall": make_regression(stats.expon(), stats.norm(0, 0.4), np.sqrt, bounds=([0, -INF], INF)),
}

FURTHER = {
    "uniform": make_mixture(stats.uniform(), bounds=(0, 1)),
    "undeclared bounds": make_mixture(stats.uniform()),
    "triangle": make_mixture(stats.triang(0.3), bounds=(0, 1)),
    "arcsine": make_mixture(stats.beta(0.5, 0.5), bounds=(0, 1)),
    "gamma": make_mixture(stats.gamma(2), bounds=(0, INF)),
    "half normal": make_mixture(stats.halfnorm(), bounds=(0, INF)),
    "semicircle": make_mixture(stats.semicircular()),
    "bump on a slope": make_mixture(
        stats.expon(), stats.gamma(30, 0, 0.15), weights=[2, 1], bounds=(0, INF)
    ),
    "two Cauchy": make_mixture(stats.cauchy(-3), stats.cauchy(3, 0.5)),
    "two Gumbel": make_mixture(stats.gumbel_r(0), stats.gumbel_l(5)),
    "waves": make_sinusoid(),
    "Pareto": make_mixture(stats.pareto(1.5), bounds=(1, INF)),
    "ring": make_ring(stats.norm(2, 0.25)),
    "funnel": make_regression(stats.norm(), stats.norm(), spread=lambda x: np.exp(x / 1.5)),
    "sine": make_regression(
        stats.uniform(0, 6), stats.laplace(0, 0.3), np.sin, bounds=([0, -INF], [6, INF])
    ),
    "ramp": make_mixture(stats.beta(2, 1), bounds=(0, 1)),
    "sheared strip": make_regression(
        stats.uniform(), stats.norm(0, 0.2), np.asarray, bounds=([0, -INF], [1, INF])
    ),
    "box": make_regression(stats.beta(1, 2), stats.beta(2, 1.2), bounds=(0, 1)),
    "truncated normal": make_mixture(stats.truncnorm(-0.5, 2), bounds=(-0.5, 2)),
    "trapezoid": make_mixture(stats.trapezoid(0.2, 0.7), bounds=(0, 1)),
    "power law": make_mixture(stats.powerlaw(1.6), bounds=(0, 1)),
    "step": make_mixture(stats.uniform(), stats.uniform(0, 0.4), weights=[2, 1], bounds=(0, 1)),
    "Weibull": make_mixture(stats.weibull_min(1.4), bounds=(0, INF)),
    "skew normal": make_mixture(stats.skewnorm(6)),
    "three modes": make_mixture(stats.logistic(-4, 0.6), stats.norm(), stats.gumbel_r(4, 0.5)),
    "saturation": make_regression(stats.logistic(), stats.gumbel_r(0, 0.15), np.tanh),
    "V": make_regression(
        stats.beta(2, 1), stats.t(4, 0, 0.1), lambda x: abs(x - 0.6), bounds=([0, -INF], [1, INF])
    ),
    "skewed strip": make_regression(
        stats.uniform(), stats.gamma(4, 0, 0.2), np.negative, bounds=([0, -INF], [1, INF])
    ),
}

# No setting or candidate of `kde.fit` was chosen on these.
VALIDATION = {
    "reciprocal": make_mixture(stats.loguniform(1, 6), bounds=(1, 6)),
    "folded normal": make_mixture(stats.foldnorm(1.3), bounds=(0, INF)),
    "Gompertz": make_mixture(stats.gompertz(0.4), bounds=(0, INF)),
    "peak on a floor": make_mixture(
        stats.uniform(), stats.triang(0.5, 0.5, 0.4), weights=[3, 1], bounds=(0, 1)
    ),
    "raised cosine": make_mixture(stats.cosine(), bounds=(-np.pi, np.pi)),
    "two slopes": make_mixture(stats.powerlaw(3), stats.beta(1, 6), weights=[2, 1], bounds=(0, 1)),
    "log-logistic": make_mixture(stats.fisk(3), bounds=(0, INF)),
    "flat top": make_mixture(stats.gennorm(4)),
    "wedge": make_regression(
        stats.beta(1.5, 1.5), stats.norm(), spread=lambda x: 0.2 + x, bounds=([0, -INF], [1, INF])
    ),
    "quadrant": make_regression(
        stats.halfnorm(), stats.gamma(1.5), spread=lambda x: 1 + x, bounds=(0, INF)
    ),
}


def make_gaussian_pair(rho, transform=np.asarray):
    """A draw function, and the mutual information, which a rising function leaves unchanged."""
    pair = stats.multivariate_normal(cov=[[1, rho], [rho, 1]])
    return lambda rng, n: transform(pair.rvs(n, rng)), np.log(1 / (1 - rho**2)) / 2


def make_noisy_pair(source, function, noise):
    """For `y = function(x) + noise` the information is `H(y) - H(noise)`, here by quadrature."""
    means = function(source.ppf((np.arange(4000) + 0.5) / 4000))
    y = np.linspace(means.min() + noise.ppf(1e-5), means.max() + noise.isf(1e-5), 4000)
    density = noise.pdf(y[:, None] - means).mean(1)
    entropy = -density @ np.log(density + 1e-300) * (y[1] - y[0])
    return make_regression(source, noise, function).draw, entropy - noise.entropy()


def list_pairs():
    return {
        "independent": (make_regression(stats.uniform(), stats.expon()).draw, 0.0),
        "normal, 0.5": make_gaussian_pair(0.5),
        "normal, 0.9": make_gaussian_pair(0.9),
        "normal, 0.999": make_gaussian_pair(0.999),
        "log-normal": make_gaussian_pair(0.8, lambda z: np.exp(2 * z)),
        "uniform margins": make_gaussian_pair(0.8, stats.norm.cdf),
        "parabola": make_noisy_pair(stats.norm(), np.square, stats.norm(0, 0.5)),
        "sine": make_noisy_pair(stats.uniform(0, 10), np.sin, stats.norm(0, 0.2)),
        "tanh": make_noisy_pair(stats.laplace(), np.tanh, stats.laplace(0, 0.3)),
        "uniform noise": make_noisy_pair(stats.uniform(), np.asarray, stats.uniform(0, 0.5)),
        "exponential noise": make_noisy_pair(stats.expon(), np.asarray, stats.expon()),
    }
