"""Target leakage: a column, or a simple function of two, that nearly determines the label."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from parzax._diagnostics._importance import (
    LEAK_ERROR_RATIO,
    Column,
    compute_column_error,
    compute_leak_threshold,
    get_unmasked_columns,
)
from parzax._diagnostics._univariate import BinnedPredictor, assign_bins, build_binned_predictor
from parzax._model_selection import Folds
from parzax._preprocessing import pair_time_columns
from parzax.tables import Feature

_PAIR_ERROR_RATIO = 0.1  # two ordinary columns often predict well, so they must do better than one
_MAX_ROWS = 4000
_IMPORTANT_COLUMN_COUNT = 5  # whose pairs are all examined
_MAX_COMPARED_COLUMNS = 64
_MAX_COMPARED_ROWS = 500
_COMPARISON_COUNT = 5  # pairs of numeric columns
_OPERATIONS = {"difference": np.subtract, "sum": np.add, "product": np.multiply, "ratio": np.divide}


class Leak(NamedTuple):
    """Suspected target leakage. The data cannot show whether a value is known before the label.

    Attributes:
        columns: The name of one column, or of two that predict the label together.
        relation: What predicts it: the `"value"` of one column, or the `"difference"`, `"sum"`,
            `"product"`, `"ratio"` or `"combination"` of two.
        error: The held-out error from that alone.
    """

    columns: tuple[str, ...]
    relation: str
    error: float


def find_leaks(folds: Folds, columns: Sequence[Column]) -> tuple[Leak, ...]:
    """Return the suspected leaks, by rising error. No two have a column in common.

    Args:
        folds: The observations.
        columns: The result of `rank_columns`.
    """
    leaks = [Leak((column.name,), "value", column.alone) for column in columns if column.gives_away]
    if 2 * len(leaks) > len(columns) > 0:
        return ()  # where most columns determine the label, the task is simply easy
    names = {leak.columns[0] for leak in leaks}
    feature_count = len(folds.data.schema.features)
    for leak in sorted(_find_pair_leaks(folds, columns), key=lambda leak: leak.error):
        if names.isdisjoint(leak.columns) and len(names) + 2 < feature_count:
            leaks.append(leak)
            names.update(leak.columns)
    return tuple(sorted(leaks, key=lambda leak: leak.error))


def _find_pair_leaks(folds: Folds, columns: Sequence[Column]) -> Iterator[Leak]:
    features = folds.data.schema.sources
    predictor = build_binned_predictor(folds, _MAX_ROWS)
    for pair in _select_pairs(folds, columns, predictor.rows[:_MAX_COMPARED_ROWS]):
        pair_features = [features[index] for index in pair]
        values = folds.data.values[:, pair].T
        errors = {
            relation: predictor.compute_error(bins)
            for relation, bins in _bin_relations(predictor, values, pair_features)
        }
        relation = min(errors, key=errors.__getitem__)
        # The difference of two times is a feature, so it gets the threshold of one column.
        is_duration = relation == "difference" and pair_features[0].kind == "time"
        error_ratio = LEAK_ERROR_RATIO if is_duration else _PAIR_ERROR_RATIO
        if errors[relation] >= compute_leak_threshold(predictor, error_ratio):
            continue
        error_alone = min(
            compute_column_error(predictor, column, feature.levels is not None)
            for column, feature in zip(values, pair_features, strict=True)
        )
        if is_duration or errors[relation] < LEAK_ERROR_RATIO * error_alone:
            yield Leak(tuple(feature.name for feature in pair_features), relation, errors[relation])


def _select_pairs(folds: Folds, columns: Sequence[Column], rows: np.ndarray) -> list[list[int]]:
    """Return pairs of important columns, of times, and of numbers whose order tells the label."""
    features = folds.data.schema.sources
    ranks = {column.name: rank for rank, column in enumerate(columns)}
    unmasked = get_unmasked_columns(folds)
    scalars = [index for index in unmasked if features[index].kind not in ("vector", "text")]
    scalars.sort(key=lambda index: ranks.get(features[index].name, len(ranks)))
    numbers = [index for index in scalars if features[index].kind == "number"]
    pairs = [
        *itertools.combinations(scalars[:_IMPORTANT_COLUMN_COUNT], 2),
        *pair_time_columns(folds.data, scalars),
        *_screen_comparisons(folds, rows, np.array(numbers[:_MAX_COMPARED_COLUMNS], int)),
    ]
    return [list(pair) for pair in dict.fromkeys(tuple(sorted(pair)) for pair in pairs)]


def _screen_comparisons(folds: Folds, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the pairs `(a, b)` for which `a > b` varies most between the classes, `(n_pairs, 2)`.

    Two large amounts whose small difference determines the label are unimportant to every model.
    """
    values = folds.data.values[np.ix_(rows, columns)]
    is_greater = (values[:, :, None] > values[:, None, :]).reshape(len(rows), -1)
    labels = folds.labels[rows]
    overall_mean = is_greater.mean(0)
    between_class_variance = sum(
        count * (is_greater[labels == label].mean(0) - overall_mean) ** 2
        for label, count in zip(*np.unique(labels, return_counts=True), strict=True)
    )
    # With ties or missing values, `a > b` and `b > a` are different events.
    variances = np.reshape(between_class_variance, (len(columns), len(columns)))
    pair_indices = np.triu_indices(len(columns), 1)
    pair_variances = np.maximum(variances, variances.T)[pair_indices]
    best = np.argsort(-pair_variances, kind="stable")[:_COMPARISON_COUNT]
    return columns[np.column_stack(pair_indices)[best]]


def _bin_relations(
    predictor: BinnedPredictor, values: np.ndarray, features: Sequence[Feature]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each relation that two columns, `(2, n_observations)`, allow, with each row's bin."""
    first, second = values[:, predictor.rows]
    kinds = {feature.kind for feature in features}
    relations = []
    if kinds == {"number"}:
        relations = list(_OPERATIONS)
    elif kinds == {"time"}:
        relations = ["difference"]
    for relation in relations:
        with np.errstate(all="ignore"):
            combined = _OPERATIONS[relation](first, second)
        signs = np.sign(np.nan_to_num(combined))  # zero is the likeliest threshold
        yield relation, 3 * assign_bins(combined, predictor.bin_count) + signs

    axis_bin_count = max(2, round(predictor.bin_count**0.5))
    first_bins = assign_bins(first, axis_bin_count, features[0].levels is not None)
    second_bins = assign_bins(second, axis_bin_count, features[1].levels is not None)
    yield "combination", first_bins * (second_bins.max() + 1) + second_bins
