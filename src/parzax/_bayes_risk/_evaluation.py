"""The selected models, trained again on each of the user's splits and scored on its test rows."""

import dataclasses
from functools import partial

import numpy as np

from parzax._bayes_error import Assessment, Evidence, compare_predictions, compute_margin_of_error
from parzax._model_selection import (
    FOLD_COUNT,
    Executor,
    Folds,
    Observations,
    Problem,
    Protocol,
    collect_observations,
    score_dataset,
)
from parzax._models import Family, Model, Outcomes, train_model

_MAX_REFITTED_SPLITS = 50  # more, as in leave-one-out, are merged into the search's folds


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """The stack under the user's protocol.

    Attributes:
        observations: Those of the rows that some split tests.
        evidence: The predictions for them, one for each split that tests them.
        split_weights: Each split's fraction of the weight of those predictions.
        tested_rows: The table rows that have a new prediction.
        predictions: For each of those, the prediction of the first split that tests it.
    """

    observations: Observations
    evidence: Evidence
    split_weights: np.ndarray
    tested_rows: np.ndarray
    predictions: np.ndarray


def evaluate_protocol(
    problem: Problem,
    protocol: Protocol,
    assessment: Assessment,
    executor: Executor,
    independent: bool,
) -> Evaluation:
    """Score the assessment's stack on the protocol's test rows, which cannot change any model."""
    tested = dataclasses.replace(problem, row_weights=problem.row_weights * protocol.is_tested)
    observations = collect_observations(tested, tested.find_dependence(independent).hypothesis)
    split_ids, indices = np.nonzero(protocol.test_masks[:, observations.row_indices])
    weights = observations.sample_weight[indices]
    weights = weights / weights.sum()
    split_weights = np.bincount(split_ids, weights, len(protocol))
    if _folds_replace_splits(protocol):
        return Evaluation(
            observations=observations,
            evidence=assessment.evidence,
            split_weights=split_weights,
            tested_rows=np.empty(0, int),
            predictions=assessment.folds.task.predict_baseline(0),
        )

    row_count = len(problem.labels)
    predictions = _predict_splits(problem, protocol, assessment, executor)
    predicted_cells = np.flatnonzero(protocol.test_masks)  # in the order of `predictions`
    row_indices = observations.row_indices[indices]
    prediction_indices = predicted_cells.searchsorted(split_ids * row_count + row_indices)
    labels = observations.labels[indices]
    outcomes = Outcomes(
        labels if observations.targets is None else observations.targets[indices],
        weights,
        np.bincount(labels, weights, len(problem.classes)),
    )
    out_of_fold = compare_predictions(
        assessment.folds.task,
        predictions[prediction_indices],
        outcomes,
        observations.group_ids[indices],
    )
    tested_rows, first_indices = np.unique(predicted_cells % row_count, return_index=True)
    return Evaluation(
        observations=observations,
        evidence=dataclasses.replace(
            assessment.evidence, out_of_fold=out_of_fold, row_indices=row_indices
        ),
        split_weights=split_weights,
        tested_rows=tested_rows,
        predictions=predictions[first_indices],
    )


def describe_protocol(protocol: Protocol) -> str:
    """Return the sentences that say which rows the risk and the held-out error come from."""
    splits = "split" if len(protocol) == 1 else f"{len(protocol):,} splits"
    tested_count = np.count_nonzero(protocol.is_tested)
    text = f"The held-out error is that of the {tested_count:,} test rows in the given {splits}"
    if _folds_replace_splits(protocol) and len(protocol) > FOLD_COUNT:
        return f"{text}, which were merged into {FOLD_COUNT} folds."
    if not (protocol.is_tested & ~protocol.is_trained).any():
        return f"{text}."
    trained_count = np.count_nonzero(protocol.is_trained)
    return (
        f"{text}. The choice of models, their calibration and the Bayes risk use only the "
        f"{trained_count:,} training rows."
    )


def get_training_mask(folds: Folds, row_mask: np.ndarray) -> np.ndarray:
    """Return the observations of the masked rows. Merged duplicates need one of their rows."""
    mask = row_mask[folds.row_indices]
    mask[folds.observation_indices[row_mask & (folds.observation_indices >= 0)]] = True
    return mask


def _folds_replace_splits(protocol: Protocol) -> bool:
    """Return whether the search's folds are the splits themselves, or stand for very many."""
    if protocol.block_ids is None:
        return False
    is_identical = protocol.is_partition and len(protocol) <= FOLD_COUNT
    return is_identical or len(protocol) > _MAX_REFITTED_SPLITS


def _predict_splits(
    problem: Problem, protocol: Protocol, assessment: Assessment, executor: Executor
) -> np.ndarray:
    """Return the calibrated predictions for the test rows of each split in turn."""
    folds = assessment.folds
    if not assessment.stack:
        return folds.task.predict_baseline(np.count_nonzero(protocol.test_masks))
    validation = np.sum([weight * c.predictions for c, weight in assessment.stack], 0)
    # A model extrapolates the noise that it fitted in a time column, which would look like shift.
    masked_columns = protocol.find_time_columns(problem.data)
    if masked_columns and _are_columns_useful(assessment, validation, masked_columns, executor):
        masked_columns = ()
    predict_split = partial(_predict_split, problem, protocol, assessment, masked_columns)
    parts = executor.map(predict_split, range(len(protocol)))
    # The calibration is fitted to the first rows, which are the search's validation rows.
    joined = np.concatenate([validation, *parts])
    calibrated = folds.task.recalibrate(joined, folds.outcomes, slice(len(validation)))
    return calibrated[len(validation) :]


def _are_columns_useful(
    assessment: Assessment, predictions: np.ndarray, columns: tuple[int, ...], executor: Executor
) -> bool:
    """Return whether permuting the columns significantly raises the loss of `predictions`."""
    folds = assessment.folds
    if len({*columns, *folds.preprocessor.sources}) == len(columns):  # there are no others
        return True
    rows = folds.validation_indices
    data = folds.data[rows]
    donors = np.random.default_rng(folds.seed).permutation(len(rows))
    values = data.values.copy()
    values[:, columns] = values[np.ix_(donors, columns)]
    data = dataclasses.replace(data, values=values)
    permuted = np.zeros_like(predictions)

    def predict_fold(fold_id: int) -> None:
        indices = np.flatnonzero(folds.fold_ids[rows] == fold_id)
        for candidate, weight in assessment.stack:
            scores = score_dataset(candidate.models[fold_id], data, indices)
            permuted[indices] += weight * folds.task.predict(candidate.calibration, scores)

    executor.map(predict_fold, np.unique(folds.fold_ids[rows]))
    outcomes = folds.outcomes
    increases = folds.task.compute_prediction_losses(permuted, outcomes)
    increases -= folds.task.compute_prediction_losses(predictions, outcomes)
    margin = compute_margin_of_error(increases, outcomes.weights, folds.group_ids[rows])
    return outcomes.weights @ increases > margin


def _predict_split(
    problem: Problem,
    protocol: Protocol,
    assessment: Assessment,
    masked_columns: tuple[int, ...],
    split_id: int,
) -> np.ndarray:
    folds = assessment.folds
    test_rows = np.flatnonzero(protocol.test_masks[split_id])
    sample = folds.get_sample(get_training_mask(folds, protocol.train_masks[split_id]))
    sample = sample.without(masked_columns)
    seed = (folds.seed, folds.fold_count + split_id)
    trained: dict[Family, Model] = {}
    parts = []
    for candidate, weight in assessment.stack:
        model = train_model(candidate.family, sample, seed, trained, folds.row_fraction)
        scores = score_dataset(model, problem.data, test_rows)
        parts.append(weight * folds.task.predict(candidate.calibration, scores))
    return np.sum(parts, 0)
