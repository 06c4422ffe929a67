"""A mixture of Student densities for each class, fitted by EM with James-Stein shrinkage.

The covariances form a hierarchy: diagonal, pooled, per class, per component. Each level's deviation
from the one above is shrunk by the fraction of it that sampling noise explains. One learner thus
spans naive Bayes and linear and quadratic discriminant analysis, with nothing to tune.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.special import gammaln

from parzax import mixtures
from parzax._models._base import Family, Model, Sample
from parzax._models._mixture_model import MixtureModel
from parzax._models._partition import MIN_ROWS_PER_CENTRE, partition_class, select_class_rows
from parzax._models._prototype_model import TrainingSet
from parzax._preprocessing import ScalerOptions
from parzax._utils.subsampling import get_subsample_slice
from parzax.mixtures import PADDING_LOG_WEIGHT, SAMPLE_VARIANCE, Mixture

_DEGREES_OF_FREEDOM = np.array([4.0, 10.0, 30.0, 200.0])  # the candidates
_MAX_ITERATION_ROWS = 16_384  # all iterations but the last use no more
_MAX_CLASS_COVARIANCE_VALUES = 2**19  # beyond this the classes share their correlations
_TOLERANCE = 1e-3  # nats for each row and feature
_TOLERANCE_ROWS = 2000  # more rows resolve smaller gains, so the tolerance falls in proportion


class _ClassRows(NamedTuple):
    z: np.ndarray  # (n, d)
    weights: np.ndarray  # (n,), summing to the effective sample size


class _Posterior(NamedTuple):
    responsibilities: np.ndarray  # (K, n)
    precision_factors: np.ndarray  # (K, n): the Student density's latent scale, low for outliers


class _ClassParams(NamedTuple):
    log_weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    whitening: np.ndarray  # (d, d), lower triangular
    variances: np.ndarray  # (K, d), after whitening


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mixtures(Family):
    """A mixture of `size` Student densities for each class, of maximum joint likelihood.

    Attributes:
        normal: Whether the features are normal scores rather than standard scores.
        most_axes: With more features than this, it sees that many principal components.
        iterations: The maximum number of EM iterations.
        max_values: The maximum of rows times features in the last iteration.

    >>> Mixtures(size=4, normal=True, variant="normal").title
    'mixture 4 normal'
    """

    name = "mixture"
    size: int = 1
    normal: bool = False
    most_axes: int | None = 128
    iterations: int = 20
    max_values: int = 2**24

    def for_fewer_rows(self, share: float) -> Family:
        """The limit shrinks too, or it would hide the slope of the learning curve."""
        return dataclasses.replace(self, max_values=round(self.max_values * share))

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        options = ScalerOptions(normal_scores=self.normal, max_components=self.most_axes)
        training_set = TrainingSet.from_sample(sample, options)
        feature_count = len(training_set.feature_map.mask)
        classes = _split_by_class(training_set, _MAX_ITERATION_ROWS)
        class_sizes = np.bincount(sample.labels, minlength=sample.classes)
        posteriors = [
            _init_posterior(rows.z, min(class_size, len(rows.z)), self.size)
            for rows, class_size in zip(classes, class_sizes, strict=True)
        ]
        tolerance = _TOLERANCE * feature_count * min(1, _TOLERANCE_ROWS / sample.size)
        previous = -np.inf
        for _ in range(self.iterations):
            params = _run_m_step(classes, posteriors)
            posteriors, freedom, log_likelihood = _run_e_step(classes, params)
            if log_likelihood - previous < tolerance:
                break
            previous = log_likelihood
        if len(training_set) > _MAX_ITERATION_ROWS:
            classes = _split_by_class(
                training_set, max(_MAX_ITERATION_ROWS, self.max_values // feature_count)
            )
            posteriors, freedom, _ = _run_e_step(classes, params)
            params = _run_m_step(classes, posteriors)
        mixture = _convert_to_mixture(params, freedom, sample.priors)
        return MixtureModel(training_set.feature_map, mixture, 1.0, 0.0)


def _split_by_class(training_set: TrainingSet, max_rows: int) -> list[_ClassRows]:
    sample = training_set.sample
    # Large classes are thinned and small ones are not.
    max_class_rows = max(8 * MIN_ROWS_PER_CENTRE, max_rows // 2)
    sizes = np.bincount(sample.labels)
    while np.minimum(sizes, max_class_rows).sum() > max_rows and max_class_rows > 64:
        max_class_rows = max_class_rows * 3 // 4
    order = np.argsort(sample.labels, kind="stable")
    by_class = np.split(order, np.cumsum(sizes)[:-1])
    indices = np.concatenate([i[get_subsample_slice(len(i), max_class_rows)] for i in by_class])
    z = training_set.get_inputs(indices)
    labels = sample.labels[indices]
    sample_weight = sample.weights[indices]
    redundancy = sample.size * (sample.weights**2).sum()
    classes = []
    for label in range(sample.classes):
        rows, weights = select_class_rows(z, labels, sample_weight, label)
        weights = weights / weights.sum()
        classes.append(
            _ClassRows(z[rows].astype(float), weights * redundancy / (weights @ weights))
        )
    return classes


def _init_posterior(z: np.ndarray, class_size: int, component_count: int) -> _Posterior:
    responsibilities = np.zeros((component_count, len(z)))
    for component, leaf in enumerate(partition_class(z, class_size, component_count)):
        responsibilities[component, leaf] = 1
    return _Posterior(responsibilities, np.ones_like(responsibilities))


def _run_e_step(
    classes: list[_ClassRows], params: list[_ClassParams]
) -> tuple[list[_Posterior], float, float]:
    """Return the posteriors, the best degrees of freedom, and the mean log likelihood."""
    squares = [_compute_mahalanobis_squares(*pair) for pair in zip(classes, params, strict=True)]
    dimension = classes[0].z.shape[1]
    weights = np.concatenate([rows.weights for rows in classes])
    nearest_squares = np.concatenate([class_squares.min(0) for class_squares in squares])
    fits = _compute_student_log_density(nearest_squares, _DEGREES_OF_FREEDOM[:, None], dimension)
    freedom = _DEGREES_OF_FREEDOM[(fits @ weights).argmax()]
    posteriors = []
    log_likelihood = 0.0
    for rows, class_params, class_squares in zip(classes, params, squares, strict=True):
        log_scales = class_params.log_weights - np.log(class_params.variances).sum(1) / 2
        log_scales += np.log(class_params.whitening.diagonal()).sum()
        log_joint = _compute_student_log_density(class_squares, freedom, dimension)
        log_joint += log_scales[:, None]
        peak = log_joint.max(0)
        joint = np.exp(log_joint - peak)
        total = joint.sum(0)
        log_likelihood += rows.weights @ (peak + np.log(total))
        precision_factors = (freedom + dimension) / (freedom + class_squares)
        posteriors.append(_Posterior(joint / total, precision_factors))
    return posteriors, freedom, log_likelihood / weights.sum()


def _compute_mahalanobis_squares(rows: _ClassRows, params: _ClassParams) -> np.ndarray:
    whitened = params.whitening @ rows.z.T
    means = params.means @ params.whitening.T
    precisions = 1 / params.variances
    squares = precisions @ whitened**2 - 2 * (precisions * means) @ whitened
    return np.maximum(squares + (precisions * means**2).sum(1)[:, None], 0)


def _compute_student_log_density(
    squares: np.ndarray, freedom: float | np.ndarray, dimension: int
) -> np.ndarray:
    exponent = (freedom + dimension) / 2
    constant = gammaln(exponent) - gammaln(freedom / 2) - dimension / 2 * np.log(freedom)
    return constant - exponent * np.log1p(squares / freedom)


def _run_m_step(classes: list[_ClassRows], posteriors: list[_Posterior]) -> list[_ClassParams]:
    counts, masses, means, scatters = zip(*map(_compute_moments, classes, posteriors), strict=True)
    class_sizes = np.array([class_counts.sum() for class_counts in counts])
    dimension = classes[0].z.shape[1]
    floor = SAMPLE_VARIANCE * np.eye(dimension)
    pooled = _shrink_correlations(sum(scatters) / class_sizes.sum() + floor, class_sizes.sum())
    eigenvalues, eigenvectors = np.linalg.eigh(pooled)
    root = eigenvectors * np.sqrt(eigenvalues) @ eigenvectors.T
    inverse_root = eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T
    shrunk_means = _shrink_means(np.array(means) @ inverse_root, np.array(counts)) @ root

    params = []
    for label, rows in enumerate(classes):
        covariance = pooled
        if len(classes) * dimension**2 <= _MAX_CLASS_COVARIANCE_VALUES:
            relative = inverse_root @ (scatters[label] / class_sizes[label] + floor) @ inverse_root
            covariance = root @ _shrink_to_identity(relative, class_sizes[label]) @ root
        whitening = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)[0]
        variances = _estimate_variances(rows, masses[label], counts[label], means[label], whitening)
        log_weights = np.log(np.maximum(counts[label], 1e-300) / class_sizes[label])
        params.append(_ClassParams(log_weights, shrunk_means[label], whitening, variances))
    return params


def _compute_moments(rows: _ClassRows, posterior: _Posterior) -> tuple[np.ndarray, ...]:
    """Return each component's size, row weights and mean, and the within-component scatter."""
    responsibilities = posterior.responsibilities
    # A component of too few rows would reveal them, so it is removed.
    row_counts = responsibilities.sum(1, keepdims=True)
    is_kept = row_counts >= min(MIN_ROWS_PER_CENTRE - 0.5, row_counts.max())
    weights = is_kept * responsibilities * rows.weights
    masses = weights * posterior.precision_factors
    totals = masses.sum(1, keepdims=True)
    means = masses @ rows.z / np.maximum(totals, 1e-300)
    scatter = (rows.z.T * masses.sum(0)) @ rows.z - (totals * means).T @ means
    return weights.sum(1), masses, means, scatter


def _get_james_stein_factor(observed: np.ndarray, expected: float | np.ndarray) -> np.ndarray:
    """Return the fraction of a deviation to keep, from its observed and its null sum of squares."""
    return np.maximum(0, 1 - expected / np.maximum(observed, 1e-300))


def _shrink_means(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Shrink whitened means `(J, K, d)` towards their mean, axis by axis."""
    centre = np.tensordot(counts, means, 2) / counts.sum()
    deviations = (means - centre) * (counts > 0)[..., None]
    between = np.tensordot(counts, deviations**2, 2)
    return centre + deviations * _get_james_stein_factor(between, np.count_nonzero(counts) - 1)


def _shrink_correlations(covariance: np.ndarray, sample_size: float) -> np.ndarray:
    stds = np.sqrt(covariance.diagonal())
    dimension = len(stds)
    observed = ((covariance / np.outer(stds, stds)) ** 2).sum() - dimension
    factor = _get_james_stein_factor(observed, dimension * (dimension - 1) / sample_size)
    return factor * covariance + (1 - factor) * np.diag(stds**2)


def _shrink_to_identity(covariance: np.ndarray, sample_size: float) -> np.ndarray:
    variances = covariance.diagonal()
    rescaling = np.sqrt(_shrink_variances(variances[None], np.array([sample_size]))[0] / variances)
    return _shrink_correlations(covariance, sample_size) * np.outer(rescaling, rescaling)


def _shrink_variances(variances: np.ndarray, sample_sizes: np.ndarray) -> np.ndarray:
    """Shrink each row's common scale towards 1, and its shape towards a sphere."""
    sizes = sample_sizes[:, None] + 2  # two pseudo-observations of variance 1
    log_variances = np.log((variances * (sizes - 2) + 2) / sizes)
    dimension = variances.shape[1]
    scale = log_variances.mean(1, keepdims=True)
    shape = log_variances - scale
    noise = 2 / sizes  # the variance of a log variance
    scale *= _get_james_stein_factor(scale**2, noise / dimension)
    shape *= _get_james_stein_factor((shape**2).sum(1, keepdims=True), noise * (dimension - 1))
    return np.exp(scale + shape)


def _estimate_variances(
    rows: _ClassRows,
    masses: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    whitening: np.ndarray,
) -> np.ndarray:
    squares = masses @ (rows.z @ whitening.T) ** 2
    squares -= masses.sum(1, keepdims=True) * (means @ whitening.T) ** 2
    variances = np.maximum(squares, 0) / np.maximum(counts, 1e-300)[:, None]
    return _shrink_variances(variances + SAMPLE_VARIANCE * (whitening**2).sum(1), counts)


def _convert_to_mixture(params: list[_ClassParams], freedom: float, priors: np.ndarray) -> Mixture:
    log_weights, means, whitening, variances = map(np.array, zip(*params, strict=True))
    diagonals = whitening.diagonal(axis1=1, axis2=2)
    shears = (whitening / diagonals[..., None]).astype(np.float32)
    is_shared = bool((shears == shears[0]).all())
    is_removed = log_weights < np.log(1e-200)
    means = np.where(
        is_removed[..., None], means[range(len(means)), log_weights.argmax(1), None], means
    )
    return mixtures.init(means, priors)._replace(
        offsets=np.where(is_removed, PADDING_LOG_WEIGHT, log_weights).T.astype(np.float32),
        class_precision=2 * np.log(diagonals).astype(np.float32),
        own_precision=-np.log(variances).swapaxes(0, 1).astype(np.float32),
        tail=np.float32(np.log(freedom) / 3),
        shear=shears[0] if is_shared else np.zeros_like(shears[0]),
        class_shear=None if is_shared else shears,
    )
