"""The conditional distributions of a mixture."""

import dataclasses
from typing import NamedTuple

import numpy as np

from parzax._utils.arrays import get_namespace
from parzax._utils.solve import compute_logsumexp
from parzax._utils.types import AnyArray
from parzax.kde._mixture.evaluation import (
    multiply_matrices,
    triangularize_rows,
)
from parzax.kde._mixture.mixture import (
    DensityMixture,
    compute_log_terms,
    replace_hidden_rows,
    select_axes,
    transform_points,
)


class Conditionals(NamedTuple):
    """The components on the remaining `r` axes, given each of `m` points."""

    log_weights: AnyArray  # (K, m), normalized; NaN where a point has no density
    means: AnyArray  # (K, r, m)
    cholesky_factors: AnyArray  # (K, r, r)


def compute_conditional(
    mixture: DensityMixture, axes: np.ndarray, values: AnyArray
) -> DensityMixture:
    """Return the mixture of the other axes at `(len(axes), 1)` values.

    Its weights are NaN if the values have no density.
    """
    mixture, xp = mixture.match_namespace(values)
    with np.errstate(invalid="ignore"):
        conditionals = condition_components(mixture, axes, values)
    other_axes = np.setdiff1d(np.arange(len(mixture.axes)), axes)
    components = np.arange(len(mixture.log_weights))
    whiteners = xp.linalg.inv(conditionals.cholesky_factors)
    result = select_axes(mixture, other_axes, components, whiteners)
    return dataclasses.replace(
        result, log_weights=conditionals.log_weights[:, 0], means=conditionals.means
    )


def condition_components(
    mixture: DensityMixture, axes: np.ndarray, values: AnyArray
) -> Conditionals:
    """Condition on `(len(axes), m)` values, which all have levels on the same coupled axes."""
    xp = get_namespace(mixture.whiteners, values)
    other_axes = np.setdiff1d(np.arange(len(mixture.axes)), axes)
    components = np.arange(len(mixture.log_weights))
    count = len(axes)
    given = select_axes(mixture, axes, components, None)
    points = transform_points(given, values)

    rows = mixture.cholesky_factors[:, np.append(axes, other_axes)]
    if mixture.is_coupled[axes].any():
        is_hidden = xp.append(points.is_level[:, 0], np.zeros(len(other_axes), bool))
        rows = replace_hidden_rows(rows, is_hidden)
    factors = triangularize_rows(rows)
    given = dataclasses.replace(given, whiteners=xp.linalg.inv(factors[:, :count, :count]))
    log_terms, z = compute_log_terms(given, points)
    log_total = compute_logsumexp(log_terms[~mixture.is_image[:, other_axes].any(1)])
    return Conditionals(
        log_weights=log_terms - log_total + 0 * points.offset,
        means=mixture.means[:, other_axes] + multiply_matrices(factors[:, count:, :count], z),
        cholesky_factors=factors[:, count:, count:],
    )
