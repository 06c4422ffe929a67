"""Removal of columns that leak the label, such as counters in a table sorted by class."""

import dataclasses

import numpy as np

from parzax.tables._dataset import Dataset
from parzax.tables._exclusion import Exclusion
from parzax.tables._identifiers import MAX_FACTOR_LEVELS
from parzax.tables._notes import describe_exclusions


def exclude_class_counters(data: Dataset, labels: np.ndarray) -> Dataset:
    """Return `data` without the possible identifiers whose order is exactly that of the classes.

    A risk can be estimated with and without a possible identifier, but a classifier must choose.
    One that gives each class a single range of numbers would be all that the classifier learns.

    Args:
        data: The training rows.
        labels: Their class indices, `(N,)`, with -1 for a row without a label.
    """
    is_labelled = labels >= 0
    counters = [
        feature.name
        for feature, values in data.split_by_feature()
        if feature.name in data.possible_identifiers
        and _sorts_classes(values[is_labelled], labels[is_labelled])
    ]
    if len(counters) in (0, len(data.schema.features)):
        return data
    return exclude_columns(data, dict.fromkeys(counters, Exclusion.ROW_NUMBER))


def exclude_columns(data: Dataset, left_out: dict[str, Exclusion]) -> Dataset:
    """Return `data` without some of its features, each left out for the given reason."""
    features = [feature for feature in data.schema.features if feature.name not in left_out]
    return dataclasses.replace(
        data,
        values=np.delete(data.values, data.schema.places(list(left_out)), axis=1),
        schema=data.schema._replace(features=features, left_out=data.schema.left_out | left_out),
        notes=[*data.notes, *describe_exclusions(left_out)],
        possible_identifiers=tuple(
            name for name in data.possible_identifiers if name not in left_out
        ),
    )


def _sorts_classes(values: np.ndarray, labels: np.ndarray) -> bool:
    class_changes = int(np.count_nonzero(np.diff(labels[np.argsort(values, kind="stable")])))
    is_factor = len(np.unique(values)) <= MAX_FACTOR_LEVELS
    return not is_factor and 0 < class_changes < len(np.unique(labels))
