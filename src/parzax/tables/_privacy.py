"""Removal of category levels that could single out a few rows from what a model stores."""

import hashlib

import numpy as np

from parzax.tables import _levels
from parzax.tables._dataset import Dataset
from parzax.tables._schema import Feature, Schema

_MIN_ROWS = 10  # a level of fewer rows is rare
_MAX_SMALL_CATEGORY = 32  # levels; a larger category is more likely to list people
_MIN_ROWS_IN_LARGE_CATEGORY = 50
_COMMON_FRACTION = 0.2  # a repeated level of this fraction of the rows is never rare


def hash_rare_levels(data: Dataset) -> Schema:
    """Return the schema of training data, with each rare level replaced by a salted hash.

    Levels keep their indices, and new cells still match them, so predictions do not change. A hash
    does not reveal its level, but whoever guesses a level can confirm the guess.

    >>> from parzax import tables
    >>> data = tables.dataset([["red"], ["red"], ["green"], ["green"], ["ann@example.org"]])
    >>> schema = hash_rare_levels(data)
    >>> schema.features[0].levels  # doctest: +ELLIPSIS
    ['<rare level ...>', 'green', 'red']
    >>> tables.matrix([["Ann@example.org"]], schema.features).values.tolist()
    [[0.0]]
    """
    features = [_hash_feature(feature, values) for feature, values in data.split_by_feature()]
    return data.schema._replace(features=features)


def _hash_feature(feature: Feature, values: np.ndarray) -> Feature:
    if feature.levels is None or feature.salt is not None:
        return feature
    codes = values[~np.isnan(values)].astype(np.int64)
    counts = np.bincount(codes, minlength=len(feature.levels))
    is_small = len(feature.levels) <= _MAX_SMALL_CATEGORY
    min_rows = _MIN_ROWS if is_small else _MIN_ROWS_IN_LARGE_CATEGORY
    is_rare = counts < min(min_rows, max(2, _COMMON_FRACTION * len(values)))
    is_rare &= [level != "" for level in feature.levels]
    if not is_rare.any():
        return feature
    # A digest of all the levels differs between tables, and keeps training reproducible.
    salt = hashlib.blake2b("\n".join(feature.levels).encode(), digest_size=16).hexdigest()
    return feature._replace(levels=_levels.hash_levels(feature.levels, is_rare, salt), salt=salt)
