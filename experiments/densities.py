"""Normal mixtures from Marron and Wand, Exact mean integrated squared error, 1992."""

import numpy as np
from scipy import stats

# Each component is (weight, mean, standard deviation).
MIXTURES = {
    "gaussian": [(1, 0, 1)],
    "skewed": [(1 / 5, 0, 1), (1 / 5, 1 / 2, 2 / 3), (3 / 5, 13 / 12, 5 / 9)],
    "strongly skewed": [(1 / 8, 3 * ((2 / 3) ** i - 1), (2 / 3) ** i) for i in range(8)],
    "kurtotic": [(2 / 3, 0, 1), (1 / 3, 0, 1 / 10)],
    "outlier": [(1 / 10, 0, 1), (9 / 10, 0, 1 / 10)],
    "bimodal": [(1 / 2, -1, 2 / 3), (1 / 2, 1, 2 / 3)],
    "separated": [(1 / 2, -3 / 2, 1 / 2), (1 / 2, 3 / 2, 1 / 2)],
    "skewed bimodal": [(3 / 4, 0, 1), (1 / 4, 3 / 2, 1 / 3)],
    "trimodal": [(9 / 20, -6 / 5, 3 / 5), (9 / 20, 6 / 5, 3 / 5), (1 / 10, 0, 1 / 4)],
    "claw": [(1 / 2, 0, 1)] + [(1 / 10, i / 2 - 1, 1 / 10) for i in range(5)],
}
GRID = np.linspace(-4, 4, 1601)


def draw_sample(name, size, seed):
    weights, means, stds = np.transpose(MIXTURES[name])
    rng = np.random.default_rng(seed)
    components = rng.choice(len(weights), size, p=weights)
    return rng.normal(means[components], stds[components])


def compute_density(name):
    """Return the true density on `GRID`."""
    weights, means, stds = np.transpose(MIXTURES[name])
    return stats.norm.pdf(GRID[:, None], means, stds) @ weights


def compute_squared_error(name, estimate):
    """Return the integrated squared error of a density on `GRID`."""
    return np.trapezoid((np.asarray(estimate) - compute_density(name)) ** 2, GRID)


def plot_estimates(axes, name, estimates):
    """Draw each estimate over the true density. Return rows of its title and its squared error."""
    rows = []
    for ax, (title, estimate) in zip(axes, estimates.items(), strict=True):
        ax.fill_between(GRID, compute_density(name), color="0.88")
        ax.plot(GRID, estimate)
        ax.set_title(title)
        rows.append([title, compute_squared_error(name, estimate)])
    return rows
