"""`kde.mutual_information` against two nearest-neighbor estimators, on pairs with known answers.

    python benchmarks/information.py [--validation] [--samples N ...] [--seeds N] [--shapes ...]

Each peer is run with 3, 5, 10 and 20 neighbors on standardized columns, and the table shows the
setting with the least error on each shape.

References:
    Kraskov, Stögbauer and Grassberger, Estimating mutual information, 2004.
    Gao, Kannan, Oh and Viswanath, Estimating mutual information for discrete-continuous
    mixtures, 2017.
"""

import argparse
from functools import partial

import numpy as np
from harness import heading, row
from scipy import special, stats
from scipy.spatial import KDTree
from shapes import list_pairs, make_noisy_pair

from parzax import kde

NEIGHBOR_COUNTS = (3, 5, 10, 20)


def count_within(points, radii):
    """Count the points within each point's radius in the maximum norm, itself included."""
    return KDTree(points).query_ball_point(points, radii, p=np.inf, return_length=True)


def estimate_gao(x, y, neighbor_count):
    """Gao's estimator as its authors implement it. Without ties it is Kraskov's first."""
    joint = np.c_[x, y]
    distances = KDTree(joint).query(joint, neighbor_count + 1, p=np.inf)[0][:, -1]
    radii = np.nextafter(distances, 0)
    joint_counts = np.where(distances > 0, neighbor_count, count_within(joint, radii))
    terms = special.digamma(joint_counts) + special.digamma(len(joint))
    terms -= special.digamma(count_within(x, radii)) + special.digamma(count_within(y, radii))
    return max(terms.mean(), 0)


def estimate_kraskov(x, y, neighbor_count):
    """Kraskov's first estimator, with ties broken by tiny noise as the paper advises."""
    rng = np.random.default_rng(0)
    x, y = (side + 1e-10 * rng.normal(size=side.shape) for side in (x, y))
    return estimate_gao(x, y, neighbor_count)


def draw_pair(draw, rng, size):
    return np.hsplit(draw(rng, size), 2)


def draw_counts(rng, size):
    return rng.poisson(3, (2, size))


def draw_independent_amounts(rng, size):
    return rng.lognormal(size=(2, size)) * (rng.random((2, size)) < 0.4)


def draw_rare_label(rng, size):
    label = rng.random(size) < 0.05
    return label, label


def draw_label_and_uniform(rng, size):
    label = rng.integers(5, size=size)
    return label, label + rng.uniform(0, 2, size)


def draw_label_and_normal(rng, size):
    label = rng.integers(2, size=size)
    return label, rng.normal(2 * label)


def draw_poisson_of_rate(rng, size):
    rate = rng.exponential(size=size)
    return rate, rng.poisson(rate)


def draw_shared_zeros(rng, size):
    z = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], size)
    return np.exp(z.T) * (rng.random(size) < 0.5)


def draw_thinned_counts(rng, size):
    count = rng.poisson(8, size)
    return count, rng.binomial(count, 0.7)


def draw_with_derived_column(derive, rng, size):
    a, noise = rng.normal(size=(2, size))
    return np.c_[a, derive(a)], a + noise


def draw_with_sum(rng, size):
    a, b, noise = rng.normal(size=(3, size))
    return np.c_[a, b, a + b], a - b + noise


def draw_with_irrelevant_columns(rng, size):
    x = rng.normal(size=(size, 5))
    return x, x[:, 0] + rng.normal(size=size)


def make_gridded_shape(pdf, cell_count=1200):
    """Return the sampler and the exact information of `pdf(x, y)` on a grid of the unit square."""
    centers = (np.arange(cell_count) + 0.5) / cell_count
    masses = pdf(*np.meshgrid(centers, centers)).astype(float)
    masses /= masses.sum()
    marginal_entropies = [special.entr(masses.sum(axis)).sum() for axis in range(2)]

    def draw_points(rng, size):
        cells = np.divmod(rng.choice(masses.size, size, p=masses.ravel()), cell_count)
        return (cells + rng.random((2, size))) / cell_count

    return draw_points, sum(marginal_entropies) - special.entr(masses).sum()


def make_noisy_shape(source, function, noise):
    draw, truth = make_noisy_pair(source, function, noise)
    return partial(draw_pair, draw), truth


def draw_label_and_interval(rng, size):
    label = rng.integers(2, size=size)
    return label, rng.uniform(0, 1 + 2 * label)


def draw_sum_modulo_one(rng, size):
    x = rng.random((size, 2))
    return x, (x.sum(1) + rng.uniform(0, 0.5, size)) % 1


def list_further_shapes():
    """Return more shapes that were used in development."""
    uniform = stats.uniform
    # Both labels are as likely, and the second one's interval is three times as long.
    interval_information = special.entr(2 / 3) + 2 * special.entr(1 / 6) - np.log(3) / 2
    return {
        "parabola, uniform noise": make_noisy_shape(uniform(-1, 2), np.square, uniform(0, 0.4)),
        "V, half-normal noise": make_noisy_shape(stats.norm(), np.abs, stats.halfnorm(0, 0.7)),
        "cubic, Gumbel noise": make_noisy_shape(uniform(-2, 4), lambda x: x**3, stats.gumbel_r()),
        "steps": make_noisy_shape(uniform(0, 4), np.floor, stats.norm(0, 0.3)),
        "weak slope": make_noisy_shape(stats.expon(), np.sqrt, stats.logistic(0, 0.7)),
        "diamond": make_gridded_shape(lambda x, y: abs(x - 0.5) + abs(y - 0.5) < 0.5),
        "L": make_gridded_shape(lambda x, y: (x < 0.3) | (y < 0.3)),
        "annulus": make_gridded_shape(lambda x, y: abs(np.hypot(x - 0.5, y - 0.5) - 0.4) < 0.1),
        "cross": make_gridded_shape(
            lambda x, y: stats.norm.pdf(x, y, 0.05) + stats.norm.pdf(x, 1 - y, 0.05)
        ),
        "ripples": make_gridded_shape(lambda x, y: 1 + 0.9 * np.sin(14 * (x + y))),
        "band with outliers": make_gridded_shape(lambda x, y: 0.02 + (abs(x - y) < 0.15)),
        "label and interval": (draw_label_and_interval, interval_information),
        "sum modulo 1": (draw_sum_modulo_one, np.log(2)),
    }


def list_shapes():
    """Return each shape's function `(rng, size) -> (x, y)`, and its mutual information."""
    shapes = {
        name: (partial(draw_pair, draw), truth) for name, (draw, truth) in list_pairs().items()
    }
    y = np.linspace(-8, 10, 4001)
    label_entropy = np.trapezoid(special.entr(stats.norm.pdf(y[:, None], [0, 2]).mean(1)), y)
    counts = np.arange(60)
    geometric_entropy = 2 * np.log(2)
    rates = stats.expon.ppf((np.arange(4000) + 0.5) / 4000)
    poisson_entropy = special.entr(stats.poisson.pmf(counts, rates[:, None])).sum(1).mean()
    thinned = stats.poisson.entropy(8) - stats.poisson.entropy(8 * 0.3)
    shapes |= list_further_shapes()
    return shapes | {
        "wide uniform noise": make_noisy_shape(stats.uniform(), np.asarray, stats.uniform(0, 2)),
        "thin uniform noise": make_noisy_shape(stats.uniform(), np.asarray, stats.uniform(0, 0.1)),
        "fast sine": make_noisy_shape(stats.uniform(0, 25), np.sin, stats.norm(0, 0.3)),
        "triangle": make_gridded_shape(np.less),
        "disc": make_gridded_shape(lambda x, y: np.hypot(x - 0.5, y - 0.5) < 0.5),
        "checkerboard": make_gridded_shape(lambda x, y: (np.floor(4 * x) + np.floor(4 * y)) % 2),
        "cosines": make_gridded_shape(
            lambda x, y: 1 + np.cos(4 * np.pi * x) * np.cos(4 * np.pi * y)
        ),
        "independent counts": (draw_counts, 0.0),
        "independent, 60% zeros": (draw_independent_amounts, 0.0),
        "rare label with itself": (draw_rare_label, stats.bernoulli.entropy(0.05)),
        "label and uniform": (draw_label_and_uniform, np.log(5) - 0.8 * np.log(2)),
        "label and normal": (draw_label_and_normal, label_entropy - stats.norm.entropy()),
        "rate and count": (draw_poisson_of_rate, geometric_entropy - poisson_entropy),
        "shared zeros": (draw_shared_zeros, np.log(2) - np.log(1 - 0.8**2) / 4),
        "thinned counts": (draw_thinned_counts, thinned),
        "copied column": (partial(draw_with_derived_column, lambda a: 1.8 * a + 32), np.log(2) / 2),
        "squared column": (partial(draw_with_derived_column, np.square), np.log(2) / 2),
        "sum of columns": (draw_with_sum, np.log(3) / 2),
        "irrelevant columns": (draw_with_irrelevant_columns, np.log(2) / 2),
    }


def draw_student_pair(rng, size):
    return stats.multivariate_t(shape=[[1, 0.7], [0.7, 1]], df=3).rvs(size, rng).T


def draw_label_and_scale(rng, size):
    label = rng.integers(3, size=size)
    return label, rng.normal(0, 3.0**label)


def draw_rate_and_successes(rng, size):
    rate = rng.random(size)
    return rate, rng.binomial(10, rate)


def draw_censored_response(rng, size):
    x, noise = rng.normal(size=(2, size))
    return x, np.maximum(x + noise / 2, 0)


def draw_two_pairs(rng, size):
    x, noise = rng.normal(size=(2, size, 2))
    return x, x + noise * [1, 0.3]


def draw_tight_sum(rng, size):
    x = rng.normal(size=(size, 3))
    return x, x.sum(1) + rng.normal(0, 0.1, size)


def draw_product(rng, size):
    x = rng.uniform(-1, 1, (size, 2))
    return x, x.prod(1) + rng.normal(0, 0.1, size)


def compute_mixture_entropy(grid, densities):
    """Return the entropy of the mean of `(components, len(grid))` densities."""
    return np.trapezoid(special.entr(densities.mean(0)), grid)


def list_validation_shapes():
    """Return shapes on which no setting was chosen."""
    normal = stats.norm
    uniform = stats.uniform
    fractions = (np.arange(2000) + 0.5) / 2000

    student_entropy = stats.multivariate_t(shape=[[1, 0.7], [0.7, 1]], df=3).entropy()
    grid = np.linspace(-60, 60, 6001)
    scale_entropy = compute_mixture_entropy(grid, normal.pdf(grid, 0, [[1], [3], [9]]))
    binomial_entropy = stats.binom.entropy(10, fractions).mean()
    # The response has the entropy of a point mass at 0 and of a density above it.
    means = np.r_[0, normal.ppf(fractions)]
    scales = np.r_[np.sqrt(1.25), np.full(len(fractions), 0.5)]
    grid = np.linspace(0, 8, 801)
    censored = np.trapezoid(special.entr(normal.pdf(grid[:, None], means, scales)), grid, axis=0)
    censored += special.entr(normal.cdf(0, means, scales))
    grid = np.linspace(-2, 2, 401)
    products = np.outer(fractions[10::20], 2 * fractions[5::10] - 1).reshape(-1, 1)
    product_entropy = compute_mixture_entropy(grid, normal.pdf(grid, products, 0.1))
    return {
        "Student": (draw_student_pair, 2 * stats.t.entropy(3) - student_entropy),
        "Clayton": make_gridded_shape(lambda x, y: (x * y) ** -3 * (x**-2 + y**-2 - 1) ** -2.5),
        "growth, Laplace noise": make_noisy_shape(uniform(0, 3), np.exp, stats.laplace(0, 0.2)),
        "thin triangular noise": make_noisy_shape(normal(), np.asarray, stats.triang(0.2, 0, 0.3)),
        "thin cosine": make_noisy_shape(uniform(0, 6), np.cos, normal(0, 0.04)),
        "sawtooth": make_noisy_shape(uniform(0, 3), lambda x: x % 1, normal(0, 0.1)),
        "decay, gamma noise": make_noisy_shape(stats.expon(), np.negative, stats.gamma(2, 0, 0.2)),
        "fan": make_gridded_shape(lambda x, y: normal.pdf(y, 0.5, 0.01 + 0.15 * x)),
        "two bands": make_gridded_shape(lambda x, y: abs(abs(y - 0.6 * x - 0.2) - 0.14) < 0.06),
        "spiral": make_gridded_shape(
            lambda x, y: np.exp(
                2 * np.cos(np.arctan2(y - 0.5, x - 0.5) - 25 * np.hypot(x - 0.5, y - 0.5))
            )
        ),
        "label and scale": (draw_label_and_scale, scale_entropy - normal.entropy(0, 3)),
        "rate and successes": (draw_rate_and_successes, np.log(11) - binomial_entropy),
        "censored response": (draw_censored_response, censored[0] - censored[1:].mean()),
        "two pairs": (draw_two_pairs, np.log(2 * (1 + 0.3**-2)) / 2),
        "tight sum of three": (draw_tight_sum, np.log(1 + 3 / 0.1**2) / 2),
        "product": (draw_product, product_entropy - normal.entropy(0, 0.1)),
    }


def measure_errors(draw, truth, size, seeds):
    """Return the RMS errors of Kraskov's and Gao's estimators at their best, and of parzax."""
    estimates = []
    for seed in seeds:
        sides = draw(np.random.default_rng(seed), size)
        x, y = (np.asarray(side, float).reshape(size, -1) for side in sides)
        peers = [
            estimate(stats.zscore(x), stats.zscore(y), count)
            for estimate in (estimate_kraskov, estimate_gao)
            for count in NEIGHBOR_COUNTS
        ]
        estimates.append([*peers, kde.mutual_information(x, y)])
    errors = np.sqrt(((np.array(estimates) - truth) ** 2).mean(0))
    return [*errors[:-1].reshape(2, -1).min(1), errors[-1]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, nargs="+", default=[500, 2000])
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--shapes", nargs="+")
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    shapes = list_validation_shapes() if arguments.validation else list_shapes()
    seeds = range(101, 101 + arguments.seeds)
    for size in arguments.samples:
        heading(f"RMS error in nats, {size:,} samples", "pair", "truth", "Kraskov", "Gao", "parzax")
        errors = []
        for name in arguments.shapes or shapes:
            draw, truth = shapes[name]
            errors.append(measure_errors(draw, truth, size, seeds))
            row(name, *(f"{value:.3f}" for value in (truth, *errors[-1])))
        row("**mean**", "", *(f"{value:.3f}" for value in np.mean(errors, 0)))


if __name__ == "__main__":
    main()
