"""What the labels and the sizes of groups show about the way the rows were sampled.

Similar rows are either repeated measurements of one item, or independent draws from a fixed set
of items. The discordance of two rows is 1 if their labels differ, and 0 otherwise.
"""

from dataclasses import dataclass

import numpy as np

from parzax._dependence._detection import Confidence
from parzax._dependence._groups import count_members, encode_pairs
from parzax._dependence._neighbors import iterate_distances
from parzax._dependence._sample import RankedSample

# The discordance within unanimous groups, relative to that of random pairs. Label noise of 1.3%
# reaches it with two balanced classes.
_MAX_UNANIMOUS_DISCORDANCE = 0.05
_MIN_LEAKAGE_Z_SCORE = 3
_QUERY_COUNT = 1024
_MAX_REFERENCE_ROWS = 16_384


@dataclass(frozen=True, kw_only=True)
class GroupEvidence:
    """Statistics of a proposed grouping.

    Attributes:
        is_unanimous: Whether the rows of a group almost always have one label.
        has_leakage: Whether a row's group predicts its label better than its nearest neighbor
            outside the group does.
        affects_risk: Whether that difference exceeds the sampling error of the whole table's risk.
        is_fixed_set: Whether the group sizes fit independent draws from a fixed set of items.
    """

    is_unanimous: bool
    has_leakage: bool
    affects_risk: bool
    is_fixed_set: bool

    @property
    def confidence(self) -> Confidence | None:
        """The confidence that the groups are repeated measurements, or None for no evidence."""
        if self.is_unanimous:
            return Confidence.CERTAIN
        if not self.has_leakage:
            return None
        return Confidence.POSSIBLE if self.is_fixed_set else Confidence.LIKELY


def assess_groups(
    sample: RankedSample, rows: np.ndarray, group_ids: np.ndarray, discordance: np.ndarray
) -> GroupEvidence:
    """Compare the labels within groups with those of the nearest rows outside them.

    Args:
        sample: The table.
        rows: The rows to assess, in canonical order, `(n,)`.
        group_ids: Their groups, `(n,)`. At least one group has several rows.
        discordance: Each row's discordance with its group, `(n,)`.
    """
    labels = sample.labels[rows]
    is_grouped = count_members(group_ids) > 1
    shuffled = np.random.default_rng(0).permutation(len(rows))
    queries = shuffled[is_grouped[shuffled]][:_QUERY_COUNT]
    references = shuffled[:_MAX_REFERENCE_ROWS]
    reference_groups = group_ids[references]
    query_points = sample.standardize_rows(rows[queries])
    reference_points = sample.standardize_rows(rows[references])

    outside_discordance = np.empty(len(queries))
    for index, distances in enumerate(iterate_distances(query_points, reference_points)):
        distances[reference_groups == group_ids[queries[index]]] = np.inf
        neighbor = references[distances.argmin()]
        outside_discordance[index] = labels[neighbor] != labels[queries[index]]

    differences = outside_discordance - discordance[queries]
    leakage = differences.mean()
    group_residuals = np.bincount(group_ids[queries], differences - leakage)
    standard_error = np.linalg.norm(group_residuals) / len(queries)
    risk_margin = 2 * np.sqrt(outside_discordance.mean() / len(rows))
    return GroupEvidence(
        is_unanimous=are_groups_unanimous(discordance[is_grouped], labels),
        has_leakage=bool(leakage > _MIN_LEAKAGE_Z_SCORE * standard_error),
        # The error of the nearest neighbor is up to twice the risk.
        affects_risk=bool(leakage * is_grouped.mean() > 2 * risk_margin),
        is_fixed_set=fits_fixed_set(group_ids),
    )


def compute_discordance(group_ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the fraction of the other rows of each row's group that have another label."""
    group_sizes = count_members(group_ids)
    agreeing_counts = count_members(encode_pairs(group_ids, labels))
    return (group_sizes - agreeing_counts) / np.maximum(group_sizes - 1, 1)


def compute_chance_discordance(labels: np.ndarray) -> float:
    """Return the probability that two random rows have different labels."""
    return 1 - float(np.square(np.bincount(labels) / len(labels)).sum())


def are_groups_unanimous(discordance: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether the mean `discordance` is negligible beside that of random pairs."""
    threshold = _MAX_UNANIMOUS_DISCORDANCE * compute_chance_discordance(labels)
    return bool(discordance.mean() <= threshold)


def fits_fixed_set(group_ids: np.ndarray) -> bool:
    """Return whether independent draws from a fixed set of items explain the group sizes.

    A new row must probably fall in a known group, by the Good-Turing estimate. The sizes must vary
    as Poisson counts do, whose variance is at least `mean - 1` once the zeros are removed.
    """
    sizes = np.bincount(group_ids)
    sizes = sizes[sizes > 0]
    unseen_probability = np.count_nonzero(sizes == 1) / len(group_ids)
    return bool(unseen_probability < 0.5 and sizes.var() > (sizes.mean() - 1) / 2)
