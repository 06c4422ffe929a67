"""Operations on partitions of rows, each given as one integer id for each row."""

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# Fewer groups than this are the modes of a distribution, in which new rows will fall too.
MIN_ITEM_COUNT = 32


def encode_values(values: np.ndarray) -> np.ndarray:
    """Return the rank of each value among the distinct values. All NaNs share the last rank."""
    return np.unique(values, return_inverse=True)[1]


def encode_pairs(first_ids: np.ndarray, second_ids: np.ndarray) -> np.ndarray:
    """Return ids that are equal where both `first_ids` and `second_ids` are."""
    return encode_values(first_ids.astype(np.int64) * (int(second_ids.max()) + 1) + second_ids)


def count_members(group_ids: np.ndarray) -> np.ndarray:
    """Return the size of each row's group."""
    return np.bincount(group_ids)[group_ids]


def restrict_groups(group_ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return ids under which each row outside `mask` is a group of its own."""
    singleton_ids = group_ids.max() + 1 + np.arange(len(group_ids))
    return np.where(mask, group_ids, singleton_ids)


def find_first_members(group_ids: np.ndarray) -> np.ndarray:
    """Return the index of the first member of each row's group."""
    first_indices = np.full(group_ids.max() + 1, len(group_ids))
    np.minimum.at(first_indices, group_ids, np.arange(len(group_ids)))
    return first_indices[group_ids]


def find_components(row_count: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the connected component of each row, given edges from `sources` to `targets`."""
    graph = coo_array((np.ones(len(sources), bool), (sources, targets)), (row_count, row_count))
    return connected_components(graph, directed=False)[1]


def join_groups(first_ids: np.ndarray, second_ids: np.ndarray) -> np.ndarray:
    """Return the finest partition that keeps together the groups of both partitions."""
    sources = np.tile(np.arange(len(first_ids)), 2)
    targets = np.concatenate([find_first_members(first_ids), find_first_members(second_ids)])
    return find_components(len(first_ids), sources, targets)
