"""Each column's permutation importance, and the error from that column alone."""

from functools import partial
from typing import NamedTuple

import numpy as np

from parzax._diagnostics._univariate import (
    BinnedPredictor,
    assign_bins,
    build_binned_predictor,
)
from parzax._model_selection import Candidate, Executor, Folds, RegressionTask, cross_validate
from parzax._models import Linear

_MAX_VALUES = 2**23  # rows times columns that are examined
_MAX_RANKED_COLUMNS = 100  # those of least error alone
_MAX_SCORED_ROWS = 20_000  # over all permutations: a few percent of the search's time
_MAX_PERMUTED_ROWS = 2000  # for each column; more would not change their order
LEAK_ERROR_RATIO = 0.2  # of the baseline's error: below it, a single column is suspicious


class Column(NamedTuple):
    """One of the user's columns.

    Attributes:
        name: As in the table.
        reliance: Its permutation importance: the nats by which the validation log loss rises when
            its cells are shuffled. Other columns may replace it, which `column_value` measures.
        alone: The held-out error from this column alone, by a lookup table of its values.
        gives_away: Whether that is so low that the column may be target leakage.
    """

    name: str
    reliance: float
    alone: float
    gives_away: bool


def rank_columns(folds: Folds, candidate: Candidate, executor: Executor) -> tuple[Column, ...]:
    """Return the columns of least error alone, ordered by their importance to the candidate."""
    features = folds.data.schema.features
    ends = np.cumsum([feature.width for feature in features])
    spans = [range(end - feature.width, end) for feature, end in zip(features, ends, strict=True)]
    max_rows = _MAX_VALUES // ends[-1]
    predictor = build_binned_predictor(folds, max(500, max_rows))
    column_errors = [
        compute_column_error(predictor, folds.data.values[:, index], not feature.is_numeric)
        for index, feature in enumerate(folds.data.schema.sources)
    ]
    errors = np.array([min(column_errors[span.start : span.stop]) for span in spans])
    is_leak = (errors < compute_leak_threshold(predictor, LEAK_ERROR_RATIO)) & (len(features) > 1)
    is_leak &= np.isin([span.start for span in spans], get_unmasked_columns(folds))
    # Text and images need a model, and predicting well is what they are for, so they are no leak.
    for index, feature in enumerate(features):
        if feature.is_unstructured:
            errors[index] = _compute_linear_error(folds, spans[index], executor)
            is_leak[index] = False
    ranked = np.argsort(errors, kind="stable")[:_MAX_RANKED_COLUMNS]

    row_count = min(_MAX_SCORED_ROWS, max_rows) // (len(ranked) + 1)
    rows = predictor.rows[: np.clip(row_count, 50, _MAX_PERMUTED_ROWS)]
    source_rows = np.random.default_rng(folds.seed).integers(len(folds), size=len(rows))
    permuted_spans = [range(0), *(spans[index] for index in ranked)]
    sum_losses = partial(_sum_permuted_losses, folds, candidate, permuted_spans, rows, source_rows)
    losses = np.sum(executor.map(sum_losses, np.unique(folds.fold_ids[rows])), 0)
    importances = np.maximum(losses[1:] - losses[0], 0) / folds.sample_weight[rows].sum()
    columns = [
        Column(features[index].name, float(importance), float(errors[index]), bool(is_leak[index]))
        for index, importance in zip(ranked, importances, strict=True)
    ]
    return tuple(sorted(columns, key=lambda column: (-column.reliance, column.alone)))


def get_unmasked_columns(folds: Folds) -> list[int]:
    """Return the columns that models may use, which alone can be leaks.

    A masked identifier may give the groups, which a search without it would lose.
    """
    preprocessor = folds.preprocessor
    return sorted([*preprocessor.sources, *preprocessor.large_categories, *preprocessor.texts])


def compute_column_error(
    predictor: BinnedPredictor, values: np.ndarray, is_category: bool
) -> float:
    """Return the held-out error from one column's `values`, `(n_observations,)`."""
    bins = assign_bins(values[predictor.rows], predictor.bin_count, is_category)
    return predictor.compute_error(bins)


def _compute_linear_error(folds: Folds, span: range, executor: Executor) -> float:
    """Return the held-out error of a linear model of the dataset's columns in `span`."""
    other_columns = tuple(index for index in range(folds.data.shape[1]) if index not in span)
    family = Linear(relevance_power=1, blind_to=other_columns)
    return cross_validate(folds, [family], executor)[0].error


def compute_leak_threshold(predictor: BinnedPredictor, error_ratio: float) -> float:
    """Return the error below which a rule is suspect: a fraction of the baseline's error.

    For a numeric target the ratio is squared, so that it applies to the root mean squared error.
    In a few groups a rule may be right by chance, so the weight of two groups is subtracted.
    """
    exponent = 2 if isinstance(predictor.task, RegressionTask) else 1
    ratio = max(0, error_ratio - 2 / predictor.effective_size)
    return ratio**exponent * predictor.baseline_error


def _sum_permuted_losses(
    folds: Folds,
    candidate: Candidate,
    spans: list[range],
    rows: np.ndarray,
    source_rows: np.ndarray,
    fold_id: int,
) -> np.ndarray:
    """Return one fold's weighted loss with each span of columns taken from the donor rows."""
    test_mask = folds.fold_ids[rows] == fold_id
    rows = rows[test_mask]
    source_values = folds.data.values[source_rows[test_mask]]
    permuted = np.repeat(folds.data.values[None, rows], len(spans), 0)
    for values, span in zip(permuted, spans, strict=True):
        values[:, span] = source_values[:, span]
    scores = candidate.models[fold_id].scores(folds.data.with_values(np.vstack(permuted)))
    predictions = folds.task.predict(candidate.calibration, scores)
    outcomes = folds.all_outcomes.select_rows(rows)
    parts = np.split(predictions, len(spans))
    losses = [folds.task.compute_prediction_losses(part, outcomes) for part in parts]
    return losses @ folds.sample_weight[rows]
