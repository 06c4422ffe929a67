"""Classification problems whose posterior, and so whose Bayes risk, is known.

A problem maps `(rng, rows)` to the features and their true posterior. The defaults of
`parzax.bayes_risk` were chosen on `DEVELOPMENT`; `RESERVED` is for checking them afterwards.
"""

import numpy as np
from scipy import stats
from scipy.special import expit, softmax


def draw(problem, rows, seed):
    """Return features, labels and the true posterior."""
    rng = np.random.default_rng(seed)
    x, posterior = problem(rng, rows)
    return x, rng.multinomial(1, posterior).argmax(1), posterior


def true_risk(problem):
    """Return the mean of `1 - max posterior` over 400,000 rows: good to 0.03 points."""
    rng = np.random.default_rng(0)
    return np.mean([1 - problem(rng, 50_000)[1].max(1).mean() for _ in range(8)])


def draw_constants(seed, *shape):
    return np.random.default_rng([99, seed]).normal(size=shape)


def draw_rotation(dim):
    return np.linalg.qr(draw_constants(dim, dim, dim))[0]


def make_mixture(components, classes, weights=None):
    """Frozen SciPy distributions, assigned to the classes in turn."""
    weights = (
        np.full(len(components), 1 / len(components)) if weights is None else np.array(weights)
    )

    def draw_rows(rng, rows):
        counts = rng.multinomial(rows, weights)
        x = np.vstack([p.rvs(n, random_state=rng) for p, n in zip(components, counts, strict=True)])
        x = rng.permutation(x)
        joint = np.stack([component.logpdf(x) for component in components], 1) + np.log(weights)
        return x, softmax(joint, 1).reshape(rows, -1, classes).sum(1)

    return draw_rows


def make_components(seed, count, dim, separation, skew=0.0, degrees_of_freedom=np.inf):
    """Gaussian or Student components; `skew` makes their covariances differ."""
    roots = np.eye(dim) + skew * draw_constants(seed + 100, count, dim, dim) / dim**0.5
    means = separation * draw_constants(seed, count, dim)
    return [
        stats.multivariate_t(m, r @ r.T, degrees_of_freedom)
        for m, r in zip(means, roots, strict=True)
    ]


def make_rule(features, dim, posterior):
    """Independent features from a generator's method; one column of posterior means two classes."""

    def draw_rows(rng, rows):
        x = getattr(rng, features)(size=(rows, dim))
        p = posterior(x)
        return x, np.stack([1 - p, p], 1) if p.ndim == 1 else p

    return draw_rows


def transform_features(transform, hidden):
    """An invertible map of the features leaves the risk as it is."""

    def draw_rows(rng, rows):
        x, posterior = hidden(rng, rows)
        return transform(x), posterior

    return draw_rows


def make_poisson_mixture(seed, classes, dim, separation):
    rates = np.exp(separation * draw_constants(seed, classes, dim) + draw_constants(seed + 1, dim))

    def draw_rows(rng, rows):
        x = rng.poisson(rates[rng.integers(classes, size=rows)])
        return x.astype(float), softmax(x @ np.log(rates).T - rates.sum(1), 1)

    return draw_rows


def make_binary_rule(dim, logit):
    def draw_rows(rng, rows):
        x = rng.integers(2, size=(rows, dim)).astype(float)
        return x, softmax(np.stack([np.zeros(rows), logit(2 * x - 1)], 1), 1)

    return draw_rows


def draw_survey(rng, rows):
    """A category, skewed amounts and ratings, as in a customer table."""
    kind = rng.integers(5, size=rows)
    z = rng.normal(size=(rows, 4))
    ratings = rng.integers(1, 6, size=(rows, 3))
    slope = np.array([2.0, -1.5, 0.0, 3.0, 1.0])[kind]
    p = expit(slope * z[:, 0] + 1.5 * z[:, 1] + 0.8 * (ratings[:, 0] - 3) + (kind == 2) - 1)
    return np.hstack([np.eye(5)[kind], 1e3 * np.exp(z), ratings]), np.stack([1 - p, p], 1)


def _compute_spiral(x):
    return expit(4 * np.sin(np.arctan2(x[:, 1], x[:, 0]) + 3 * np.hypot(x[:, 0], x[:, 1])))


def _compute_tree(x):
    left = np.where(x[:, 3] > 0.6, 0.9, np.where(x[:, 5] > 0.3, 0.15, 0.8))
    return np.where(x[:, 1] < 0.55, left, np.where(x[:, 7] > 0.35, 0.05, 0.85))


def _compute_boxes(x):
    cell = np.where(x[:, 0] > 0.8, 0, np.where((x[:, 1] > -0.3) & (x[:, 2] < 0.5), 1, 2))
    return 0.04 + 0.88 * np.eye(3)[cell]


def _compute_additive(x):
    a, b, c, d = x.T[:4]
    return expit(2 * np.sin(2 * a) + 2 * np.abs(b) - 1.6 + 1.5 * np.tanh(3 * c) + d)


def _make_teacher(seed, activation, dim, hidden, classes, gain):
    first = draw_constants(seed, dim, hidden) / dim**0.5
    last = draw_constants(seed + 1, hidden, classes)
    return make_rule("normal", dim, lambda x: softmax(gain * activation(x @ first) @ last, 1))


def _compute_bumps(x):
    near = np.exp(-0.7 * ((x[:, None, :3] - draw_constants(31, 9, 3)) ** 2).sum(2))
    return softmax(9 * near.reshape(len(x), 3, 3).sum(1), 1)


def _make_sine_map(seed, dim, size):
    return lambda z: np.sin(
        z @ draw_constants(seed, dim, size) / 4 + draw_constants(seed + 1, size)
    )


DEVELOPMENT = {
    "student-tails": make_mixture(make_components(1, 3, 5, 1.3, 0.4, degrees_of_freedom=3), 3),
    "ten-classes": make_mixture(make_components(2, 10, 12, 0.7, 0.5), 10),
    "poisson-counts": make_poisson_mixture(3, 4, 10, 0.45),
    "yes-no": make_binary_rule(
        12, lambda s: 1.5 * s[:, 0] * s[:, 1] + s[:, 2] + 0.7 * s[:, 3] - s[:, 4] / 2
    ),
    "survey": draw_survey,
    "spiral": make_rule("normal", 4, _compute_spiral),
    "tree": make_rule("random", 12, _compute_tree),
    "additive": make_rule("normal", 12, _compute_additive),
    "relu-teacher": _make_teacher(4, lambda a: np.maximum(a, 0), 12, 10, 4, 1.6),
    "rotated-xor": make_rule(
        "normal", 15, lambda x: expit(5 * (x @ draw_rotation(15)[:, :2]).prod(1))
    ),
    "sparse-linear": make_rule("normal", 100, lambda x: expit(x[:, :8] @ np.linspace(2, 0.4, 8))),
    "sine-manifold": transform_features(
        _make_sine_map(5, 3, 24), make_mixture(make_components(6, 9, 3, 2.2), 3)
    ),
}

RESERVED = {
    "rare-heavy-class": make_mixture(
        make_components(11, 2, 7, 0.8, 0.7, degrees_of_freedom=4), 2, [0.9, 0.1]
    ),
    "six-clustered": make_mixture(make_components(12, 18, 5, 1.9, 0.3), 6),
    "cubed-features": transform_features(
        lambda x: x**3, make_mixture(make_components(13, 4, 6, 0.8), 2)
    ),
    "wide-gaussians": make_mixture(make_components(14, 3, 40, 0.35), 3),
    "word-counts": make_poisson_mixture(15, 3, 30, 0.25),
    "majority-bits": make_binary_rule(9, lambda s: 2.2 * np.sign(s[:, :5].sum(1))),
    "shell": make_rule("normal", 14, lambda x: expit(4 * (np.linalg.norm(x[:, :4], axis=1) - 1.8))),
    "boxes": make_rule("laplace", 10, _compute_boxes),
    "bumps": make_rule("normal", 9, _compute_bumps),
    "sine-teacher": _make_teacher(16, np.sin, 8, 6, 3, 2.0),
    "products": make_rule(
        "normal", 50, lambda x: expit(2 * x[:, 0] * x[:, 1] + 2 * x[:, 2] - x[:, 3])
    ),
    "folded-sheet": transform_features(
        _make_sine_map(17, 5, 50), make_mixture(make_components(18, 8, 5, 1.3), 2)
    ),
}

# Small ones for the figures.
PLANE = make_mixture(make_components(23, 6, 2, 1.9, 0.3), 2)
CLUSTERS = make_mixture(make_components(21, 12, 4, 1.7), 2)
FIVE_CLASSES = make_mixture(make_components(22, 10, 4, 1.8), 5)
NESTED = make_mixture([stats.multivariate_normal(np.zeros(4), v) for v in (1, 5)], 2)
