"""Mixtures of several sizes in several coordinate systems, stacked by held-out likelihood."""

from typing import NamedTuple

import numpy as np

from parzax.kde._mixture import em
from parzax.kde._mixture.bijectors import (
    Bijector,
    MarginalTransform,
    stack_transforms,
)
from parzax.kde._mixture.coordinates import (
    PRUNING_MARGIN,
    Components,
    CoordinateSystem,
    average_in_bins,
    encode_one_hot,
    propose_transforms,
)
from parzax.kde._mixture.lattice import fit_lattice
from parzax.kde._mixture.polynomials import (
    Lattice,
    fit_polynomial_densities,
    make_lattice,
)
from parzax.kde._mixture.ridge import Ridge, fit_ridge, select_ridge
from parzax.kde._mixture.samples import StandardizedSamples, assign_bins
from parzax.kde._mixture.stacking import MULTIVARIATE, UNIVARIATE, fit_stacking_weights

# These numbers were set on the shapes of benchmarks/automatic.py, with other seeds than it uses.
_COMPONENT_COUNTS = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128)
_MIN_ROWS_PER_COMPONENT = 8
_PROBED_DIMENSIONS = (2, 3)  # in more, no sample resolves many overlapping modes
_MIN_PROBE_SIZE = 16
_PROBE_ROW_FACTOR = 4  # times the usual rows per component: with fewer, a probe cannot win
_LATTICE_WIDTHS = (1, 0.7, 0.5, 0.35, 0.25, 0.17, 0.12)  # in standard deviations times n^(-1/9)
_MAX_RIDGE_ROWS = 2**16  # the ridge is fitted without bins
_RIDGE_PRUNING_MARGIN = 30  # nats
_PARAMETERS_PER_COMPONENT = 5  # of a polynomial model, for the penalty on a candidate's size


class _RidgeProposal(NamedTuple):
    score: float
    axis: int  # of the predictor
    transform: MarginalTransform
    penalty: float
    x: np.ndarray
    y: np.ndarray
    lattice: Lattice
    ridge: Ridge


def search_mixtures(samples: StandardizedSamples) -> list[Components]:
    """Fit and stack the candidates. For each fold, the weights of all components sum to 1."""
    if len(samples.weights) < 2 * em.FOLD_COUNT or samples.weights.sum() < em.FOLD_COUNT:
        return [_make_kernel_estimate(samples)]
    rng = np.random.default_rng(0)
    bin_indices = assign_bins(samples)
    systems = [
        CoordinateSystem(samples, bin_indices, transform, penalty)
        for transform, penalty in propose_transforms(samples)
    ]
    has_variables = len(samples.u) or len(samples.codes) > 1
    max_component_count = len(bin_indices) // _MIN_ROWS_PER_COMPONENT if has_variables else 1
    # The components of a lattice would be narrower than `min_stds` of a constant axis.
    use_lattices = not samples.is_constant.any()
    _add_gaussian_mixtures(systems, max_component_count, rng, use_lattices)
    if len(samples.u) in _PROBED_DIMENSIONS:
        _probe_larger_mixtures(systems, max_component_count, rng)
    # On a constant axis, the narrow part of a heavy-tailed component would be below `min_stds`.
    if len(samples.u) and not samples.is_constant.any():
        _add_heavy_tailed_mixtures(systems, rng)
    if not (samples.level_counts or samples.is_constant.any() or samples.is_periodic.any()):
        if len(samples.u) == 1:
            _add_polynomial_densities(systems[0])
        elif len(samples.u) == 2 and len(samples.weights) <= _MAX_RIDGE_ROWS:
            systems = _make_ridge_systems(samples, bin_indices, systems) + systems

    bin_weights = systems[0].bins.weights
    candidates = [candidate for system in systems for candidate in system.candidates]
    is_univariate = len(samples.u) == 1 and not samples.level_counts
    weights = fit_stacking_weights(
        candidates, bin_weights, UNIVARIATE if is_univariate else MULTIVARIATE
    )
    # One wide Gaussian, worth one sample, keeps a point far from all the others plausible.
    weights[-len(systems[-1].candidates)] += 1 / bin_weights.sum()
    boundaries = np.cumsum([len(system.candidates) for system in systems])[:-1]
    weights_by_system = np.split(weights / weights.sum(), boundaries)
    return [
        system.collect_components(system_weights)
        for system, system_weights in zip(systems, weights_by_system, strict=True)
        if system_weights.any()
    ]


def _add_gaussian_mixtures(
    systems: list[CoordinateSystem],
    max_component_count: int,
    rng: np.random.Generator,
    use_lattices: bool,
) -> None:
    """Add candidates until larger ones no longer help. Each system's first is one Gaussian."""
    active = systems
    lattice_score = -np.inf
    for size in (size for size in _COMPONENT_COUNTS if size <= max_component_count):
        for system in active:
            mixtures, log_density = em.fit_mixtures(system.bins, size, rng)
            system.scores.append(system.add_candidate(mixtures, log_density, size))
        if size == 1 and use_lattices:
            lattice_score = max(_add_lattices(system) for system in systems)
        leader = max(systems, key=lambda system: max(system.scores))
        best_score = max(leader.scores)
        # With many narrow modes, no mixture gains until it has about one component for each.
        is_behind_lattice = best_score < lattice_score - PRUNING_MARGIN
        active = [
            system
            for system in active
            if system.should_continue(best_score) or (system is leader and is_behind_lattice)
        ]


def _probe_larger_mixtures(
    systems: list[CoordinateSystem], max_component_count: int, rng: np.random.Generator
) -> None:
    """Look for many modes, of which a few components explain nothing."""
    leader = max(systems, key=lambda system: max(system.scores))
    best_score = max(leader.scores)
    if _COMPONENT_COUNTS[len(leader.scores) - 1] >= _MIN_PROBE_SIZE // 2:
        return
    for size in _COMPONENT_COUNTS:
        if _MIN_PROBE_SIZE <= size <= max_component_count // _PROBE_ROW_FACTOR:
            score = leader.add_candidate(*em.fit_mixtures(leader.bins, size, rng), size)
            if score <= best_score:
                break
            best_score = score


def _add_heavy_tailed_mixtures(systems: list[CoordinateSystem], rng: np.random.Generator) -> None:
    """Add candidates without a transform, while they gain and match as many Gaussians."""
    system = systems[0]
    previous_score = -np.inf
    for i, size in enumerate(_COMPONENT_COUNTS[: len(system.scores)]):
        mixtures, log_density = em.fit_mixtures(system.bins, size, rng, heavy_tails=True)
        score = system.add_candidate(mixtures, log_density, size + 0.5)
        gaussian_score = max(other.scores[i] for other in systems if i < len(other.scores))
        if size > 1 and score < max(previous_score, gaussian_score - PRUNING_MARGIN):
            break
        previous_score = score


def _add_lattices(system: CoordinateSystem) -> float:
    """Add the candidates for smooth one-dimensional shapes, and return their best score."""
    bins = system.bins
    best_score = -np.inf
    for width in _LATTICE_WIDTHS if bins.dim == 1 and not bins.level_counts else ():
        result = fit_lattice(bins, width * bins.weights.sum() ** (-1 / 9))
        if result is not None:
            best_score = max(best_score, system.add_candidate(*result, size=2 / width**0.5))
    return best_score


def _add_polynomial_densities(system: CoordinateSystem) -> None:
    bins = system.bins
    t = bins.statistics[1, 0]
    fits = fit_polynomial_densities(t, bins.training_weights, system.boundaries[0])
    for mixtures, parameter_count in fits:
        held_out = em.evaluate_at_bin_means(bins, mixtures)
        system.add_candidate(
            mixtures, held_out, size=(parameter_count + 1) / _PARAMETERS_PER_COMPONENT
        )


def _make_ridge_systems(
    samples: StandardizedSamples, bin_indices: np.ndarray, systems: list[CoordinateSystem]
) -> list[CoordinateSystem]:
    """Return a system with the best model `p(x) p(y | x)`, unless it is far behind the mixtures.

    Either axis may be `x`, in the coordinates of any of `systems`. `y` is not transformed.
    """
    proposals = [
        _propose_ridge(samples, systems[0], system, axis) for system in systems for axis in range(2)
    ]
    best = max(proposals, key=lambda proposal: proposal.score)
    if best.score < max(max(system.scores) for system in systems) - _RIDGE_PRUNING_MARGIN:
        return []
    row_indices = np.arange(len(samples.weights))
    unbinned = CoordinateSystem(samples, row_indices, best.transform, best.penalty).bins
    mixtures = fit_ridge(best.x, best.y, unbinned.training_weights, best.lattice, best.ridge)
    if best.axis == 1:
        mixtures = mixtures._replace(
            means=mixtures.means[..., ::-1], covariances=mixtures.covariances[..., ::-1, ::-1]
        )
    held_out = em.evaluate_at_bin_means(unbinned, mixtures)
    held_out = average_in_bins(held_out[None], bin_indices, samples.weights)[0]
    system = CoordinateSystem(samples, bin_indices, best.transform, best.penalty)
    system.add_candidate(
        mixtures, held_out, size=best.ridge.parameter_count / _PARAMETERS_PER_COMPONENT
    )
    return [system]


def _propose_ridge(
    samples: StandardizedSamples, identity: CoordinateSystem, system: CoordinateSystem, axis: int
) -> _RidgeProposal:
    """Select the model whose predictor is `axis` in the coordinates of `system`."""
    is_predictor = np.arange(2)[:, None] == axis
    fields = np.where(is_predictor, system.bijector.transform, identity.bijector.transform)
    transform = MarginalTransform(*fields)
    center = np.where(is_predictor, system.center, identity.center)
    spread = np.where(is_predictor, system.spread, identity.spread)
    t, log_jacobian = transform.apply(samples.u)
    x, y = ((t - center) / spread)[[axis, 1 - axis]]
    lattice = make_lattice(x, system.boundaries[axis])
    ridge = select_ridge(x, y, samples.weights, lattice)
    penalty = system.penalty / 2  # only one of the two axes is transformed
    return _RidgeProposal(
        score=ridge.score + samples.weights @ (log_jacobian - np.log(spread)).sum(0) - penalty,
        axis=axis,
        transform=transform,
        penalty=penalty,
        x=x,
        y=y,
        lattice=lattice,
        ridge=ridge,
    )


def _make_kernel_estimate(samples: StandardizedSamples) -> Components:
    """Put one Gaussian on each sample, by Scott's rule, where too few are left to hold any out."""
    dim, row_count = samples.u.shape
    sample_size = samples.weights.sum()
    fractions = samples.weights / sample_size
    deviations = samples.u - samples.u @ fractions[:, None]
    variances = deviations**2 @ fractions / max(1 - 1 / sample_size, 1e-9)
    variances = np.maximum(variances * sample_size ** (-2 / (dim + 4)), samples.min_stds[:, 0] ** 2)
    counts = (row_count * fractions)[None, :, None]
    level_sums = counts * encode_one_hot(samples.codes, samples.level_counts).T
    probabilities = em.estimate_level_probabilities(level_sums, counts, samples.level_counts)
    identity = stack_transforms([MarginalTransform()] * dim)
    return Components(
        bijector=Bijector(samples.origin, samples.unit, identity),
        fold_weights=np.tile(fractions, (em.FOLD_COUNT, 1)),
        means=samples.u.T,
        covariances=np.broadcast_to(np.diag(variances), (row_count, dim, dim)),
        level_probabilities=probabilities[0],
    )
