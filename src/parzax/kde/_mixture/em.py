"""Gaussian mixtures by expectation maximization, for all folds at once, in NumPy.

A Gaussian's log density is linear in `(1, t, t tᵀ)`, and a category's in its indicators. So each
step is two matrix products, and a bin of many samples enters by the mean of those statistics.
"""

from typing import NamedTuple

import numpy as np

FOLD_COUNT = 4
MIN_STD = 1e-5  # of a component, relative to that of all samples; float32 resolves no less
TAIL_VARIANCES = np.array([0.25, 0.8, 2.5])  # of a heavy-tailed component; a fourth gained nothing
_INITIAL_TAIL_WEIGHTS = (0.25, 0.6, 0.15)  # about Student's t with 5 degrees of freedom
_MAX_STEPS = 17  # with momentum; 30 were no more accurate
_MOMENTUM = 0.9
_DAMPING = 4  # halves the momentum of a component whose variance changes by a half in a step
_TOLERANCE = 0.15  # on the sum of squared changes in log density
_COVARIANCE_PRIOR_SIZE = 0.7  # pseudo-samples for each dimension, and one more
_MIN_LEVEL_PRIOR_SIZE = 0.03  # pseudo-samples in each component, over all levels of a category
_ADJUGATE_SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])
_MAX_FLOAT32_COEFFICIENT = 5e3  # a larger one would cancel too many digits


class Bins(NamedTuple):
    """The sufficient statistics of `n` bins of samples."""

    statistics: np.ndarray  # (1 + d + d² + levels, images, n)
    weights: np.ndarray  # (n,), in effective samples
    folds: np.ndarray  # (n,)
    min_variances: np.ndarray  # (d,): added to every component's variances
    level_counts: tuple[int, ...]  # of each categorical variable

    @property
    def dim(self) -> int:
        return len(self.min_variances)

    @property
    def training_weights(self) -> np.ndarray:
        """The weights for each fold, `(V, n)`, which are 0 on the fold's validation bins."""
        return self.weights * (self.folds != np.arange(FOLD_COUNT)[:, None])

    def select_held_out(self, values: np.ndarray) -> np.ndarray:
        """Return each bin's entry of `(V, n)` values in the fold that holds it out."""
        return values[self.folds, np.arange(len(self.folds))]


class FoldMixtures(NamedTuple):
    """One mixture for each of `V` folds. If they share their components, only `weights` has `V`."""

    weights: np.ndarray  # (V, K)
    means: np.ndarray  # (V, K, d)
    covariances: np.ndarray  # (V, K, d, d)
    level_probabilities: np.ndarray  # (V, K, levels)


def compute_statistics(t: np.ndarray) -> np.ndarray:
    """Return the rows 1, `t` and `t tᵀ` for `(d, n)` points."""
    point_count = t.shape[1]
    return np.vstack([np.ones((1, point_count)), t, (t[:, None] * t).reshape(-1, point_count)])


def fit_mixtures(
    bins: Bins, component_count: int, rng: np.random.Generator, *, heavy_tails: bool = False
) -> tuple[FoldMixtures, np.ndarray]:
    """Return a mixture for each fold, and each bin's held-out log density, `(n,)`.

    With `heavy_tails`, a component is several concentric Gaussians, as Student's t is.
    """
    statistics64 = bins.statistics.reshape(len(bins.statistics), -1)
    statistics32 = statistics64.astype(np.float32)  # three times as fast
    weights = bins.training_weights
    responsibilities = _initialize_responsibilities(bins, weights, component_count, rng)
    sums = (responsibilities * weights[:, None]) @ bins.statistics[:, 0].T
    counts, _, scatter = _compute_scatter(sums, bins.dim)
    mixtures = _m_step(bins, sums, scatter.sum(1) / counts.sum(1)[..., None])
    previous_mixtures = mixtures
    previous_log_density = np.full(weights.shape, np.inf)
    tail_weights = np.tile(_INITIAL_TAIL_WEIGHTS, (FOLD_COUNT, 1))

    for step in range(_MAX_STEPS + 1):
        precisions = _invert_matrices(mixtures.covariances)
        gaussians = mixtures
        gaussian_precisions = precisions
        if heavy_tails:
            gaussians, gaussian_precisions = _expand_tails(mixtures, precisions, tail_weights)
        coefficients = compute_coefficients(gaussians, gaussian_precisions)
        fits_float32 = abs(coefficients).max() < _MAX_FLOAT32_COEFFICIENT
        statistics = statistics32 if fits_float32 else statistics64
        responsibilities, totals, log_density = _e_step(coefficients, statistics, weights.shape[1])
        change = np.vdot(weights, np.minimum(abs(log_density - previous_log_density), 3) ** 2)
        if step == _MAX_STEPS or change < _TOLERANCE:
            break

        responsibilities *= (weights / totals).astype(statistics.dtype)[:, None]
        sums = responsibilities.reshape(-1, statistics.shape[1]) @ statistics.T
        sums = sums.reshape(coefficients.shape).astype(float)
        if heavy_tails:
            sums, tail_weights = _collapse_tails(sums, bins.dim, tail_weights)
        # The prior is the harmonic mean of the covariances, which no wide component can inflate.
        prior = _invert_matrices((mixtures.weights[..., None, None] * precisions).sum(1))
        updated = _m_step(bins, sums, prior)
        has_momentum = 1 < step < _MAX_STEPS - 2
        mixtures = (
            _add_momentum(updated, previous_mixtures, precisions) if has_momentum else updated
        )
        previous_mixtures = updated
        previous_log_density = log_density
    return gaussians, bins.select_held_out(log_density).astype(float)


def compute_coefficients(mixtures: FoldMixtures, precisions: np.ndarray) -> np.ndarray:
    """Return the coefficients of the statistics in each component's weighted log density."""
    linear = (precisions * mixtures.means[..., None, :]).sum(-1)
    log_determinants = _compute_log_determinants(2 * np.pi * mixtures.covariances)
    constant = np.log(mixtures.weights) - ((linear * mixtures.means).sum(-1) + log_determinants) / 2
    quadratic = precisions.reshape(*linear.shape[:2], -1) / -2
    shared = np.concatenate([linear, quadratic, np.log(mixtures.level_probabilities)], -1)
    coefficients = np.empty((*constant.shape, 1 + shared.shape[-1]))
    coefficients[..., 0] = constant
    coefficients[..., 1:] = shared
    return coefficients


def evaluate_at_bin_means(bins: Bins, mixtures: FoldMixtures) -> np.ndarray:
    """Return the held-out log density at the mean of each bin, `(n,)`, for continuous variables.

    Unlike the E-step's bound, this does not penalize components that are narrower than a bin.
    """
    coefficients = compute_coefficients(mixtures, _invert_matrices(mixtures.covariances))
    log_density = np.empty(len(bins.folds))
    for fold in np.unique(bins.folds):
        is_held_out = bins.folds == fold
        means = bins.statistics[1 : 1 + bins.dim][..., is_held_out]
        statistics = compute_statistics(means.reshape(bins.dim, -1))
        _, _, fold_log_density = _e_step(coefficients[fold, None], statistics, is_held_out.sum())
        log_density[is_held_out] = fold_log_density[0]
    return log_density


def estimate_level_probabilities(
    level_sums: np.ndarray, counts: np.ndarray, level_counts: tuple[int, ...]
) -> np.ndarray:
    """Return each component's posterior probabilities of the levels, `(V, K, levels)`.

    The Dirichlet prior's mean is the marginal frequencies. Its strength is the moment estimate
    from Pearson's χ², so that a variable that is independent of the components costs little.

    Args:
        level_sums: The weight of each level in each component, `(V, K, levels)`.
        counts: The weight of each component, `(V, K, 1)`.
        level_counts: The number of levels of each variable.
    """
    if not level_counts:
        return level_sums
    component_count = counts.shape[1]
    total = counts.sum(1, keepdims=True)
    pseudo_counts = _MIN_LEVEL_PRIOR_SIZE / np.repeat(level_counts, level_counts)
    marginal = (level_sums.sum(1, keepdims=True) + pseudo_counts) / (total + _MIN_LEVEL_PRIOR_SIZE)
    expected = counts * marginal
    terms = ((level_sums - expected) ** 2 / expected).sum(1, keepdims=True)
    chi_squared = np.add.reduceat(terms, np.cumsum(level_counts) - level_counts, axis=-1)
    degrees_of_freedom = np.maximum((component_count - 1) * (np.array(level_counts) - 1), 1)
    correlation = (chi_squared / degrees_of_freedom - 1) * component_count / total
    prior_size = np.maximum(1 / np.maximum(correlation, 1 / total) - 1, _MIN_LEVEL_PRIOR_SIZE)
    prior_size = np.repeat(prior_size, level_counts, axis=-1)
    return (level_sums + prior_size * marginal) / (counts + prior_size)


def _initialize_responsibilities(
    bins: Bins, weights: np.ndarray, component_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Assign each bin to the nearest of some centers, which are drawn as in k-means++."""
    statistics = bins.statistics[:, 0]
    points = np.vstack([statistics[1 : 1 + bins.dim], statistics[1 + bins.dim + bins.dim**2 :]])
    squared_norms = (points**2).sum(0)
    distances: list[np.ndarray] = []
    nearest = np.ones_like(weights)
    for _ in range(component_count):
        totals = np.cumsum(weights * nearest, 1)
        centers = (totals < rng.random((FOLD_COUNT, 1)) * totals[:, -1:]).sum(1)
        squared = squared_norms + squared_norms[centers, None] - 2 * points.T[centers] @ points
        distance = np.sqrt(abs(squared))
        nearest = np.minimum(nearest, distance) if distances else distance
        distances.append(distance)
    is_nearest = np.stack(distances, 1) == nearest[:, None]
    return is_nearest / is_nearest.sum(1, keepdims=True)


def _e_step(
    coefficients: np.ndarray, statistics: np.ndarray, bin_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the unnormalized responsibilities, their totals, and the log density."""
    flat = coefficients.reshape(-1, len(statistics)).astype(statistics.dtype)
    log_terms = (flat @ statistics).reshape(len(coefficients), -1, bin_count)
    maximum = log_terms.max(1)
    log_terms -= maximum[:, None]
    np.maximum(log_terms, -40, out=log_terms)  # subnormal numbers are slow
    responsibilities = np.exp(log_terms, out=log_terms)
    totals = responsibilities.sum(1)
    return responsibilities, totals, maximum + np.log(totals)


def _m_step(bins: Bins, sums: np.ndarray, prior: np.ndarray) -> FoldMixtures:
    dim = bins.dim
    identity = np.eye(dim)
    counts, means, scatter = _compute_scatter(sums, dim)
    total = counts.sum(1, keepdims=True)
    prior_size = _COVARIANCE_PRIOR_SIZE * (1 + dim)
    # With few samples for the dimension, the prior shrinks towards its diagonal.
    shrinkage = identity + (1 - identity) / (1 + (dim / total[..., None]) ** 1.5)
    prior_scatter = prior_size * prior[:, None] * shrinkage
    covariances = (scatter + prior_scatter) / (counts[..., None] + prior_size)
    level_sums = sums[..., 1 + dim + dim**2 :]
    return FoldMixtures(
        weights=(counts / total)[..., 0],
        means=means,
        covariances=covariances + identity * bins.min_variances,
        level_probabilities=estimate_level_probabilities(level_sums, counts, bins.level_counts),
    )


def _compute_scatter(sums: np.ndarray, dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the counts, the means and the scatter matrices, from sums of the statistics."""
    counts = sums[..., :1] + 1e-9
    means = sums[..., 1 : 1 + dim] / counts
    second_moments = sums[..., 1 + dim : 1 + dim + dim**2].reshape(*means.shape, dim)
    return counts, means, second_moments - sums[..., 1 : 1 + dim, None] * means[..., None, :]


def _add_momentum(new: FoldMixtures, old: FoldMixtures, precisions: np.ndarray) -> FoldMixtures:
    """Extrapolate the last step, such that weights and covariances stay positive."""
    change = (new.covariances - old.covariances) @ precisions
    squared_change = abs((change * change.swapaxes(2, 3)).sum((2, 3), keepdims=True))
    momentum = _MOMENTUM / (1 + _DAMPING * squared_change)
    scaling = np.eye(change.shape[-1]) + momentum / 2 * change
    weights = new.weights * (new.weights / old.weights) ** momentum[..., 0, 0]
    return new._replace(
        weights=weights / weights.sum(1, keepdims=True),
        means=new.means + momentum[..., 0] * (new.means - old.means),
        covariances=scaling @ new.covariances @ scaling.swapaxes(2, 3),
    )


def _expand_tails(
    mixtures: FoldMixtures, precisions: np.ndarray, tail_weights: np.ndarray
) -> tuple[FoldMixtures, np.ndarray]:
    """Return the concentric Gaussians of each component, and their precisions."""
    component_count = precisions.shape[1]
    repeated = FoldMixtures(*(field.repeat(len(TAIL_VARIANCES), 1) for field in mixtures))
    scales = np.tile(TAIL_VARIANCES, component_count)[:, None, None]
    gaussians = repeated._replace(
        weights=repeated.weights * np.tile(tail_weights, component_count),
        covariances=repeated.covariances * scales,
    )
    return gaussians, precisions.repeat(len(TAIL_VARIANCES), 1) / scales


def _collapse_tails(
    sums: np.ndarray, dim: int, old_tail_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's precision-weighted sums, and the new weights of its Gaussians."""
    sums = sums.reshape(FOLD_COUNT, -1, len(TAIL_VARIANCES), sums.shape[-1])
    _, means, scatter = _compute_scatter((sums / TAIL_VARIANCES[:, None]).sum(2), dim)
    collapsed = sums.sum(2)
    first_moments = collapsed[..., :1] * means
    second_moments = scatter + first_moments[..., None] * means[..., None, :]
    collapsed[..., 1 : 1 + dim] = first_moments
    collapsed[..., 1 + dim : 1 + dim + dim**2] = second_moments.reshape(*means.shape[:2], -1)

    tail_weights = sums[..., 0].sum(1) + 0.1
    tail_weights /= tail_weights.sum(1, keepdims=True)
    tail_weights *= np.sqrt(tail_weights / old_tail_weights)  # half a step of momentum
    return collapsed, tail_weights / tail_weights.sum(1, keepdims=True)


def _invert_matrices(matrices: np.ndarray) -> np.ndarray:
    """Invert symmetric matrices. Up to 2 × 2, the formula is several times as fast as LAPACK."""
    dim = matrices.shape[-1]
    if dim == 1:
        return 1 / matrices
    if dim == 2:
        adjugates = matrices[..., ::-1, ::-1] * _ADJUGATE_SIGNS
        return adjugates / _compute_2x2_determinants(matrices)[..., None, None]
    return np.linalg.inv(matrices)


def _compute_log_determinants(matrices: np.ndarray) -> np.ndarray:
    dim = matrices.shape[-1]
    if dim == 1:
        return np.log(matrices[..., 0, 0])
    if dim == 2:
        return np.log(abs(_compute_2x2_determinants(matrices)))
    return np.linalg.slogdet(matrices)[1]


def _compute_2x2_determinants(matrices: np.ndarray) -> np.ndarray:
    return matrices[..., 0, 0] * matrices[..., 1, 1] - matrices[..., 0, 1] * matrices[..., 1, 0]
