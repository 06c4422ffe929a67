"""The log likelihood of a fitted mixture on its training rows, corrected by its folds."""

import dataclasses
from typing import NamedTuple

import numpy as np

from parzax.kde._mixture.em import FOLD_COUNT
from parzax.kde._mixture.fit import FitResult
from parzax.kde._mixture.mixture import compute_log_density, compute_marginal, select_axes


class LogLikelihood(NamedTuple):
    """Mean log densities of the training rows."""

    in_sample: float  # under the average of all folds' models
    held_out: float  # each row under the model that has not seen it
    optimism: float  # by which `in_sample` exceeds the mean under the best model of this size


def compute_fold_log_densities(result: FitResult, x: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return each fold's marginal log density on `axes` at `(d, m)` points, as `(V, m)`."""
    mixture = result.mixture
    all_axes = np.arange(len(mixture.axes))
    log_densities = []
    for weights in result.fold_weights:
        components = np.flatnonzero(weights)
        selected = select_axes(mixture, all_axes, components, mixture.whiteners[components])
        selected = dataclasses.replace(selected, log_weights=np.log(weights[components]))
        log_densities.append(compute_log_density(compute_marginal(selected, axes), x[axes]))
    return np.array(log_densities)


def summarize_log_likelihood(
    fold_log_densities: np.ndarray, folds: np.ndarray, weights: np.ndarray
) -> LogLikelihood:
    """Average `(V, n)` log densities over the rows, which have `folds` and `weights`.

    A fit gains as much on its training rows as it loses on new rows, and both amounts are
    proportional to 1/n. So the optimism is half the folds' difference, rescaled to all rows.
    """
    held_out = fold_log_densities[folds, np.arange(len(folds))]
    trained = (fold_log_densities.sum(0) - held_out) / (FOLD_COUNT - 1)
    optimism = (trained - held_out) / 2 * (FOLD_COUNT - 1) / FOLD_COUNT
    in_sample = np.logaddexp.reduce(fold_log_densities) - np.log(FOLD_COUNT)
    means = np.average([in_sample, held_out, optimism], axis=1, weights=weights)
    return LogLikelihood(*means.tolist())
