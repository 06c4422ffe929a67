"""From a training set to the mixture.

The rows are split into groups by the axes on which they lie at a point mass, and then into
well-separated clusters. Each group is fitted separately, and the results form one flat mixture.
"""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from parzax._kernel_sum.domain import Domain
from parzax.kde._mixture.bijectors import LOG_POWER, Bijector, MarginalTransform, stack_transforms
from parzax.kde._mixture.clusters import split_into_clusters
from parzax.kde._mixture.coordinates import Components
from parzax.kde._mixture.images import make_gaussian_images
from parzax.kde._mixture.imputation import impute_from_copula, impute_from_mixture
from parzax.kde._mixture.mixture import (
    DensityMixture,
    find_states,
    group_by_pattern,
)
from parzax.kde._mixture.samples import assign_folds, standardize_samples
from parzax.kde._mixture.search import search_mixtures
from parzax.kde._mixture.training_set import MixtureTrainingSet

_MIN_ROWS_PER_AXIS = 20  # for rows that are fitted without the others
_IMPUTATION_ROUNDS = 2
_UNSEEN_STATE_PROBABILITY = 1e-8  # keeps log densities finite, and changes no probability


class FitResult(NamedTuple):
    """The mixture, with what is needed to evaluate it on held-out rows."""

    mixture: DensityMixture
    fold_weights: np.ndarray  # (V, K): the weights in the model that each fold validates
    folds: np.ndarray  # (n,)


class _Group(NamedTuple):
    """Rows that are fitted together."""

    rows: np.ndarray  # (m,)
    axes: np.ndarray  # (c,): those on which some of the rows are in the continuous state
    x: np.ndarray  # (c, m), with a random coordinate wherever a row is at a point mass
    default_spreads: np.ndarray  # (c,)


class _Block(NamedTuple):
    """`Components` on all `d` axes of the training set."""

    components: Components
    state_probabilities: list[np.ndarray]  # for each axis, (K, L + 1)
    is_fitted: np.ndarray  # (d,): false where the Gaussian coordinate is a placeholder


def fit_mixture(training: MixtureTrainingSet) -> FitResult:
    """Fit the automatic density. Missing values are handled by stochastic EM."""
    is_complete = ~np.isnan(training.x).any(0)
    if is_complete.all():
        return _fit_complete_rows(training)
    rng = np.random.default_rng(0)
    if is_complete.sum() >= _MIN_ROWS_PER_AXIS * len(training.axes):
        initial = dataclasses.replace(
            training, x=training.x[:, is_complete], weights=training.weights[is_complete]
        )
    else:
        is_continuous = np.array([axis.kind == "continuous" for axis in training.axes])
        filled = impute_from_copula(training.x, is_continuous, rng)
        initial = dataclasses.replace(training, x=filled)
    result = _fit_complete_rows(initial)
    for _ in range(_IMPUTATION_ROUNDS):
        filled = impute_from_mixture(result.mixture, training.x, rng)
        result = _fit_complete_rows(dataclasses.replace(training, x=filled))
    return result


def _fit_complete_rows(training: MixtureTrainingSet) -> FitResult:
    states = np.array(
        [find_states(*pair) for pair in zip(training.levels, training.x, strict=True)]
    )
    is_continuous = states == np.array([[len(levels)] for levels in training.levels])
    folds = np.empty(len(training.weights), int)
    is_coupled = np.zeros(len(training.axes), bool)
    placeholder = _make_placeholder_bijector(training)
    blocks = []
    for group in _split_into_groups(training, is_continuous):
        rng = np.random.default_rng(0)
        folds[group.rows] = assign_folds(len(group.rows), training.stride, rng)
        is_coupled[group.axes] |= ~is_continuous[np.ix_(group.axes, group.rows)].all(1)
        group_states = states[:, group.rows]
        varying_axes = np.flatnonzero(np.ptp(group_states, axis=1))
        encodings = [np.unique(group_states[i], return_inverse=True) for i in varying_axes]
        samples = standardize_samples(
            group.x,
            codes=np.array([codes for _, codes in encodings], int).reshape(-1, len(group.rows)),
            level_counts=tuple(len(distinct) for distinct, _ in encodings),
            weights=training.weights[group.rows],
            folds=folds[group.rows],
            stride=training.stride,
            domain=Domain(*(field[group.axes] for field in training.domain)),
            default_spreads=group.default_spreads,
            rng=rng,
        )
        group_weight = training.weights[group.rows].sum()
        for components in search_mixtures(samples):
            weighted = components._replace(fold_weights=group_weight * components.fold_weights)
            block = _Block(
                components=_embed_components(weighted, group.axes, placeholder),
                state_probabilities=_expand_state_probabilities(components, group_states, training),
                is_fitted=np.isin(np.arange(len(training.axes)), group.axes),
            )
            blocks.append(block)
    mixture, fold_weights = _assemble_mixture(blocks, training, is_coupled)
    return FitResult(mixture=mixture, fold_weights=fold_weights, folds=folds)


def _split_into_groups(training: MixtureTrainingSet, is_continuous: np.ndarray) -> list[_Group]:
    """Split the rows by their pattern of continuous axes, and then into separated clusters.

    A rare pattern joins the rows that are continuous on every axis, and shares their components.
    """
    row_sets = []
    is_shared = np.ones(len(training.weights), bool)
    for pattern, rows in group_by_pattern(is_continuous):
        has_point_mass = (pattern != is_continuous.any(1)).any()
        if has_point_mass and len(rows) >= _MIN_ROWS_PER_AXIS * pattern.sum():
            row_sets.append(rows)
            is_shared[rows] = False
    if is_shared.any():
        row_sets.insert(0, np.flatnonzero(is_shared))

    rng = np.random.default_rng(0)
    domain = training.domain
    groups = []
    for rows in row_sets:
        axes = np.flatnonzero(is_continuous[:, rows].any(1))
        x = np.where(is_continuous[:, rows], training.x[:, rows], np.nan)[axes]
        x = impute_from_copula(x, np.ones(len(axes), bool), rng)
        clusters = split_into_clusters(x[~domain.periodic[axes, 0]])
        # A cluster on one point is about as wide as a component of the other clusters.
        spreads = np.max([np.ptp(x[:, cluster], axis=1) for cluster in clusters], axis=0) / 20
        fallback = np.minimum(1, (domain.high - domain.low)[axes, 0] / 20)
        spreads = np.where(spreads > 0, spreads, fallback)
        for cluster in sorted(clusters, key=len, reverse=True):
            group = _Group(rows=rows[cluster], axes=axes, x=x[:, cluster], default_spreads=spreads)
            groups.append(group)
    return groups


def _make_placeholder_bijector(training: MixtureTrainingSet) -> Bijector:
    """Return the bijector of a wide, heavy-tailed density, for a group's axes at point masses."""
    origin = training.x.mean(1, keepdims=True)
    spread = abs(training.x - origin).mean(1, keepdims=True)
    transform = stack_transforms([MarginalTransform(power=LOG_POWER)] * len(origin))
    return Bijector(origin, np.where(spread > 0, spread, 1), transform)


def _embed_components(
    components: Components, axes: np.ndarray, placeholder: Bijector
) -> Components:
    """Extend components on `axes` by an independent standard normal on each other axis."""
    dim = len(placeholder.origin)
    component_count = len(components.means)
    bijector = jax.tree.map(np.copy, placeholder)
    fields = zip(jax.tree.leaves(bijector), jax.tree.leaves(components.bijector), strict=True)
    for field, fitted_field in fields:
        field[axes] = fitted_field
    means = np.zeros((component_count, dim))
    means[:, axes] = components.means
    covariances = np.tile(np.eye(dim), (component_count, 1, 1))
    covariances[:, axes[:, None], axes] = components.covariances
    return components._replace(bijector=bijector, means=means, covariances=covariances)


def _expand_state_probabilities(
    components: Components, group_states: np.ndarray, training: MixtureTrainingSet
) -> list[np.ndarray]:
    """Return each axis's `(K, L + 1)` probabilities, from those of the states in the group."""
    tables = []
    start = 0
    for levels, states in zip(training.levels, group_states, strict=True):
        table = np.full((len(components.means), len(levels) + 1), _UNSEEN_STATE_PROBABILITY)
        distinct = np.flatnonzero(np.bincount(states))
        if len(distinct) == 1:
            table[:, distinct] = 1
        else:
            table[:, distinct] = components.level_probabilities[:, start : start + len(distinct)]
            start += len(distinct)
        tables.append(table / table.sum(1, keepdims=True))
    return tables


def _assemble_mixture(
    blocks: list[_Block], training: MixtureTrainingSet, is_coupled: np.ndarray
) -> tuple[DensityMixture, np.ndarray]:
    """Return one flat mixture of the components and their images, and each fold's weights."""
    parts = [block.components for block in blocks]
    bijectors = jax.tree.map(lambda *fields: np.stack(fields), *(part.bijector for part in parts))
    bijector_indices = np.repeat(np.arange(len(parts)), [len(part.means) for part in parts])
    fold_weights = np.hstack([part.fold_weights for part in parts])
    covariances = np.concatenate([part.covariances for part in parts])

    domain = training.domain
    is_fitted = np.array([block.is_fitted for block in blocks])[..., None]
    low = np.where(is_fitted, bijectors.apply_to_limits(domain.low), -np.inf)
    high = np.where(is_fitted, bijectors.apply_to_limits(domain.high), np.inf)
    transformed_domain = Domain(low, high, is_fitted & domain.periodic)
    images = make_gaussian_images(
        weights=fold_weights.mean(0),
        means=np.concatenate([part.means for part in parts]),
        stds=np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)),
        domain=Domain(*(field[bijector_indices, :, 0] for field in transformed_domain)),
    )
    is_image = images.numbers != 0
    fold_weights = fold_weights[:, images.sources]
    fold_weights /= fold_weights[:, ~is_image.any(1)].sum(1, keepdims=True)
    factors = np.linalg.cholesky(covariances)[images.sources]
    factors *= images.signs[:, None] * images.signs[..., None]
    tables_by_axis = zip(*(block.state_probabilities for block in blocks), strict=True)
    mixture = DensityMixture(
        log_weights=np.log(fold_weights.mean(0)),
        means=images.means[..., None],
        whiteners=np.tril(np.linalg.inv(factors)),
        levels=training.levels,
        state_probabilities=tuple(np.vstack(tables)[images.sources] for tables in tables_by_axis),
        bijectors=bijectors,
        low=domain.low,
        high=domain.high,
        bijector_indices=tuple(bijector_indices[images.sources].tolist()),
        image_flags=tuple(map(tuple, is_image.tolist())),
        axes=tuple(
            axis._replace(is_coupled=bool(flag))
            for axis, flag in zip(training.axes, is_coupled, strict=True)
        ),
    )
    return mixture, fold_weights
