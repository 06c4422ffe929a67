"""A grid of class posteriors, and the likelihood of a pattern of votes under each.

The risk of an item does not depend on which class is the likeliest. A posterior is therefore
described by its sorted probabilities, and an item by its sorted vote counts.
"""

from typing import NamedTuple

import numpy as np

from parzax._utils.arrays import get_namespace
from parzax.annotations._backend import Array, add_to_rows, iterate_steps, multiply_matrices

_RISK_GRID_SIZE = 24
_MAX_TAIL_SIZES = 6
_MIN_SHAPE_COUNT = 12  # of the classes after the first, for each risk
_MAX_DISTINCT_COUNTS = 5  # six distinct positive counts need 21 votes
_MIN_PROBABILITY = 1e-12  # keeps logarithms finite; `exp` is also slow for infinities


class PosteriorGrid(NamedTuple):
    """Posteriors of the form `(first, second, tail, ..., tail, 0, ..., 0)`, each `(n_grid,)`.

    With two or three classes, every posterior has this form. `prior` is where EM starts.
    """

    first: np.ndarray
    second: np.ndarray
    tail: np.ndarray
    tail_size: np.ndarray
    prior: np.ndarray


def build_grid(class_count: int) -> PosteriorGrid:
    """Return a grid that holds the unanimous posterior and ties, and is densest near unanimity."""
    risks = np.linspace(0, 1, 2 * _RISK_GRID_SIZE) ** 2 / 2
    parts = [(1 - risks, risks, 0 * risks, 0 * risks, np.ones_like(risks))]
    tail_sizes = np.unique(np.geomspace(1, max(1, class_count - 2), _MAX_TAIL_SIZES).round())
    second_count = max(4, _MIN_SHAPE_COUNT // len(tail_sizes))
    for tail_size in tail_sizes[tail_sizes <= class_count - 2]:
        max_risk = 1 - 1 / (tail_size + 2)
        risks = max_risk * np.linspace(0, 1, _RISK_GRID_SIZE + 1)[1:] ** 2
        min_second = risks / (tail_size + 1)
        max_second = np.minimum(1 - risks, risks)
        for second in np.linspace(min_second, max_second, second_count):
            tail = (risks - second) / tail_size
            weights = np.full_like(risks, 4 / second_count)
            parts.append((1 - risks, second, tail, np.full_like(risks, tail_size), weights))
    first, second, tail, tail_size, weights = np.concatenate(parts, axis=1)
    # Of the powers 0, 1 and 2, this one had the least bias over ten distributions of posteriors.
    prior = weights * first**2
    return PosteriorGrid(first, second, tail, tail_size, prior / prior.sum())


def compute_likelihoods(counts: Array, grid: PosteriorGrid) -> Array:
    """Return the likelihood of each row of `counts`, `(n_items, n_grid)`, scaled to a maximum of 1.

    It is a sum over the assignments of the voted classes to the posterior's sorted classes. The
    first and the second class each take one voted class or none, and the tail takes the others.
    Classes with equal counts give equal terms, which are computed once.
    """
    xp = get_namespace(counts)
    distinct_counts, multiplicities = _tally_counts(counts)
    vote_counts = counts.sum(axis=1, keepdims=True)
    voted_class_counts = (counts > 0).sum(axis=1, keepdims=True)
    log_probabilities = np.log(np.maximum(grid[:3], _MIN_PROBABILITY))
    slot_count = distinct_counts.shape[1]
    log_arrangements = _compute_log_arrangements(grid.tail_size, counts.shape[1])

    def add_assignment(index: int, likelihoods: Array) -> Array:
        first_slot, second_slot = divmod(index, slot_count)
        first_count = distinct_counts[:, first_slot, None]
        second_count = distinct_counts[:, second_slot, None]
        is_slot_shared = (first_slot == second_slot) & (first_count > 0)
        second_choices = multiplicities[:, second_slot, None] - is_slot_shared
        assignment_counts = multiplicities[:, first_slot, None] * second_choices
        tail_class_counts = voted_class_counts - (first_count > 0) - (second_count > 0)
        tail_count = vote_counts - first_count - second_count
        exponents = xp.concatenate([first_count, second_count, tail_count], axis=1)

        def compute_terms(rows: Array | slice) -> Array:
            log_terms = multiply_matrices(exponents[rows].astype(float), log_probabilities)
            log_terms += xp.log(assignment_counts[rows])
            log_terms += xp.take(log_arrangements, tail_class_counts[rows, 0], axis=0, mode="clip")
            return xp.exp(log_terms)

        return add_to_rows(likelihoods, assignment_counts[:, 0] > 0, compute_terms)

    # With 20 votes, the largest likelihood is about 1/20! at least, so float32 needs no logarithms.
    initial = xp.zeros((len(counts), len(grid.first)), float)
    likelihoods = iterate_steps(slot_count**2, add_assignment, initial)
    return likelihoods / likelihoods.max(axis=1, keepdims=True)


def _tally_counts(counts: Array) -> tuple[Array, Array]:
    """Return each item's distinct positive counts and their multiplicities, after one slot of 0."""
    xp = get_namespace(counts)
    distinct_counts = [xp.zeros(len(counts), counts.dtype)]
    multiplicities = [xp.ones(len(counts), counts.dtype)]
    for _ in range(min(_MAX_DISTINCT_COUNTS, counts.shape[1])):
        largest = counts.max(axis=1)
        is_largest = (counts == largest[:, None]) & (counts > 0)
        distinct_counts.append(largest)
        multiplicities.append(is_largest.sum(axis=1, dtype=counts.dtype))
        counts = xp.where(is_largest, 0, counts)
    return xp.stack(distinct_counts, axis=1), xp.stack(multiplicities, axis=1)


def _compute_log_arrangements(tail_sizes: np.ndarray, class_count: int) -> np.ndarray:
    """Return the log of the ways to put `k` classes in each tail, `(class_count + 1, n_grid)`."""
    factors = np.maximum(tail_sizes - np.arange(class_count)[:, None], _MIN_PROBABILITY)
    return np.cumulative_sum(np.log(factors), axis=0, include_initial=True)
