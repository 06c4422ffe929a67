"""Training a family on each fold, and scoring it on the rows that were held out."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from parzax._model_selection._executor import Executor
from parzax._model_selection._splitting import Folds
from parzax._models import Calibration, Family, Model, train_model
from parzax._utils.subsampling import apply_in_batches
from parzax.tables import Dataset

_SCORING_VALUES = 2**22  # of the dataset, copied at a time


class FoldResult(NamedTuple):
    model: Model
    scores: np.ndarray  # of the fold's validation rows
    seconds: float


class _Job(NamedTuple):
    folds: Folds
    families: Sequence[Family]  # that share a base
    fold_id: int


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """A cross-validated family. Its arrays have one entry for each validation row."""

    family: Family
    models: Sequence[Model]  # one for each fold
    calibration: Calibration
    predictions: np.ndarray
    statistics: np.ndarray
    loss: float  # the mean negative log likelihood
    error: float
    seconds: float  # to train and score one fold, its bases included


def get_best_candidate(candidates: Iterable[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.loss)


def cross_validate(
    folds: Folds, families: Sequence[Family], executor: Executor, reusable: Sequence[Candidate] = ()
) -> list[Candidate]:
    """Evaluate the families on all cores and processes.

    Args:
        folds: The training and validation rows.
        families: The learners.
        executor: Runs the jobs.
        reusable: Candidates of the same training rows, whose models are not trained again.
    """
    return cross_validate_each([folds], families, executor, reusable)[0]


def cross_validate_each(
    splits: Sequence[Folds],
    families: Sequence[Family],
    executor: Executor,
    reusable: Sequence[Candidate] = (),
) -> list[list[Candidate]]:
    """`cross_validate` on several splits of one table at once, the costliest of them first."""
    # Families that share a base go in one job, so that the base is trained once.
    chains: dict[Family, list[Family]] = {}
    for family in families:
        chains.setdefault(_get_root(family), []).append(family)
    jobs = [
        _Job(folds, chain, fold_id)
        for folds in splits
        for fold_id in range(folds.fold_count)
        for chain in chains.values()
    ]
    run_job = partial(_run_job, reusable)
    job_results = executor.map_across_processes(run_job, jobs, splits[0].compute_digest)
    results: dict[tuple[Folds, Family], list[FoldResult]] = defaultdict(list)
    for job, chain_results in zip(jobs, job_results, strict=True):
        for family, result in zip(job.families, chain_results, strict=True):
            results[job.folds, family].append(result)

    def join_folds(folds: Folds, family: Family) -> Candidate:
        return make_candidate(folds, family, results[folds, family])

    return [executor.map(partial(join_folds, folds), families) for folds in splits]


def evaluate_models(folds: Folds, family: Family, models: Sequence[Model]) -> Candidate:
    """Return the candidate of models that are already trained, one for each fold."""
    results = [
        FoldResult(model, _score_fold(folds, model, fold_id), 0.0)
        for fold_id, model in enumerate(models)
    ]
    return make_candidate(folds, family, results)


def run_fold(
    folds: Folds, family: Family, reusable: Sequence[Candidate], fold_id: int
) -> FoldResult:
    """Train and score one family on one fold."""
    return _run_job(reusable, _Job(folds, [family], fold_id))[0]


def make_candidate(folds: Folds, family: Family, results: Sequence[FoldResult]) -> Candidate:
    """Join the folds' scores, and calibrate them."""
    fold_ids = folds.fold_ids[folds.validation_indices]
    scores = _restore_row_order([result.scores for result in results], fold_ids)
    if not np.isfinite(scores).all():
        raise ValueError(f"the model {family.title!r} gave scores that are not finite")
    task = folds.task
    outcomes = folds.outcomes
    calibration = task.fit_calibration(family, scores, outcomes)
    predictions = task.predict(calibration, scores)
    statistics = task.compute_statistics(predictions, outcomes)
    return Candidate(
        family=family,
        models=[result.model for result in results],
        calibration=calibration,
        predictions=predictions,
        statistics=statistics,
        loss=float(outcomes.weights @ task.compute_losses(statistics, outcomes.weights)),
        error=float(outcomes.weights @ task.compute_errors(predictions, outcomes)),
        seconds=float(np.median([result.seconds for result in results])),
    )


def score_rows(
    folds: Folds,
    candidate: Candidate,
    rows: np.ndarray,
    executor: Executor,
    in_sample: bool = False,
) -> np.ndarray:
    """Return predictions from the model that held each row out or, if `in_sample`, another."""
    fold_ids = folds.fold_ids[rows]
    model_count = len(candidate.models)

    def score_fold(fold_id: int) -> np.ndarray:
        model = candidate.models[(fold_id + in_sample) % model_count]
        return _score_observations(folds, model, rows[fold_ids == fold_id])

    scores = _restore_row_order(executor.map(score_fold, range(model_count)), fold_ids)
    return folds.task.predict(candidate.calibration, scores)


def score_dataset(model: Model, data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return the model's scores of some rows, which are copied in batches."""
    batch_size = _SCORING_VALUES // data.shape[1]
    return apply_in_batches(lambda batch: model.scores(data[batch]), rows, batch_size)


def _get_root(family: Family) -> Family:
    return family if family.base is None else _get_root(family.base)


def _run_job(reusable: Sequence[Candidate], job: _Job) -> list[FoldResult]:
    folds, families, fold_id = job
    available = {c.family: c for c in reusable if fold_id < len(c.models)}
    trained = {family: candidate.models[fold_id] for family, candidate in available.items()}
    sample = folds.training_samples[fold_id]
    results = []
    for family in families:
        start = time.perf_counter()
        model = train_model(family, sample, (folds.seed, fold_id), trained, folds.row_fraction)
        scores = _score_fold(folds, model, fold_id)
        base_seconds = available[family.base].seconds if family.base in available else 0
        results.append(FoldResult(model, scores, time.perf_counter() - start + base_seconds))
    return results


def _score_fold(folds: Folds, model: Model, fold_id: int) -> np.ndarray:
    rows = folds.validation_indices
    return _score_observations(folds, model, rows[folds.fold_ids[rows] == fold_id])


def _score_observations(folds: Folds, model: Model, rows: np.ndarray) -> np.ndarray:
    if not len(rows):
        return np.empty((0, folds.task.output_count), np.float32)
    return score_dataset(model, folds.data, rows)


def _restore_row_order(parts: Sequence[np.ndarray], fold_ids: np.ndarray) -> np.ndarray:
    joined = np.concatenate(parts, dtype=np.float32)
    ordered = np.empty_like(joined)
    ordered[np.argsort(fold_ids, kind="stable")] = joined
    return ordered
