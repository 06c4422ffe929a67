"""The rule that spends the budget: successive halving, on rows and then on folds.

Each sequence of the portfolio advances until its validation loss stops falling. In a small table
that is all. In a large one there are up to three stages, and only what the stack of one stage uses
goes on to the next:

1. All sequences, on a fraction of the training rows and a few folds. One that falls too slowly to
   catch up with the leader stops early.
2. The surviving sequences, on all training rows and those folds.
3. The few best candidates, on the remaining folds.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from parzax._model_selection._cross_validation import (
    Candidate,
    FoldResult,
    cross_validate,
    make_candidate,
    run_fold,
)
from parzax._model_selection._executor import Executor
from parzax._model_selection._portfolio import CandidateSequence
from parzax._model_selection._splitting import FOLD_COUNT, Folds
from parzax._model_selection._stacking import fit_stack, select_ensemble
from parzax._models import Family

_SCREENING_GROUPS = 2000  # held out, outside the majority class: enough to rank candidates
_MIN_PILOT_ROWS = 6000
_PILOT_FRACTIONS = (1 / 16, 1 / 4)
_MIN_SURVIVING_WEIGHT = 0.1
# A step of a sequence about doubles its cost, so it must save both of these.
_MIN_TOTAL_GAIN = 12  # nats, over the validation rows
_MIN_RELATIVE_GAIN = 0.02
_OPENING_LENGTH = 2  # the candidates of each sequence that decide who leads the first stage
_MAX_CATCH_UP_STEPS = 3  # gains shrink by a third or more at each step, so they add up to fewer
_SEARCH_TIME_FRACTION = 0.5  # of a time limit; the rest is for the last stage and the estimate
_PROGRESS_PER_CANDIDATE = 0.08


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SearchResult:
    """What a search tried.

    Attributes:
        folds: The folds of its last stage before the finalists.
        candidates: Those that were evaluated there.
        eliminated: Those of the sequences that only ran on a fraction of the rows.
        pilot_folds: The folds that those were evaluated on.
    """

    folds: Folds
    candidates: list[Candidate]
    eliminated: list[Candidate]
    pilot_folds: Folds

    def evaluate_finalists(self, folds: Folds, executor: Executor) -> tuple[Folds, list[Candidate]]:
        """Return the few candidates that are worth their cost, evaluated on all of `folds`."""
        if self.folds.fold_count == folds.fold_count:
            return self.folds, self.candidates
        folds = folds.subsample(self.folds.row_fraction)
        # The remaining folds and the learning curve cost about as much as all folds.
        budget = executor.compute_remaining_work() / FOLD_COUNT
        stack = select_ensemble(self.folds, self.candidates, lambda c: c.seconds, budget)
        families = [candidate.family for candidate, _ in stack]
        return folds, cross_validate(folds, families, executor, self.candidates)


def search_portfolio(
    folds: Folds, portfolio: Sequence[CandidateSequence], executor: Executor
) -> SearchResult:
    """Run the first two stages."""
    screening = _limit_to_screening_folds(folds, min_folds=2)
    fractions = [f for f in _PILOT_FRACTIONS if f * len(folds) >= _MIN_PILOT_ROWS]
    fractions = fractions if len(portfolio) > 1 else []  # a single sequence has no rival
    if fractions:
        pilot = _limit_to_screening_folds(folds, 1).subsample(fractions[0])
        openings = [
            dataclasses.replace(sequence, families=sequence.families[:_OPENING_LENGTH])
            for sequence in portfolio
        ]
        opening_runs = _run_sequences(pilot, openings, executor)
        runs = _run_sequences(pilot, portfolio, executor, opening_runs)
    else:
        pilot = screening
        runs = _run_sequences(pilot, portfolio, executor)
    candidates = [candidate for run in runs for candidate in run]
    result = SearchResult(folds=pilot, candidates=candidates, eliminated=[], pilot_folds=pilot)
    if pilot is screening:
        return result

    weights = dict(fit_stack(pilot, candidates))
    run_weights = np.array([sum(weights.get(candidate, 0) for candidate in run) for run in runs])
    survives = run_weights >= min(_MIN_SURVIVING_WEIGHT, run_weights.max())
    survivors = np.flatnonzero(survives)
    pilot_seconds = sum(max(c.seconds for c in runs[index]) for index in survivors)
    if 2 * FOLD_COUNT * pilot_seconds / pilot.row_fraction > executor.compute_remaining_work():
        executor.was_interrupted = True
        return result
    final_runs = _run_sequences(screening, [portfolio[index] for index in survivors], executor)
    return dataclasses.replace(
        result,
        folds=screening,
        candidates=[candidate for run in final_runs for candidate in run],
        eliminated=[candidate for index in np.flatnonzero(~survives) for candidate in runs[index]],
    )


def _has_converged(
    folds: Folds, losses: Sequence[float], n_iter_no_change: int, leading_loss: float
) -> bool:
    """Return whether the last `n_iter_no_change` losses improve too little on those before."""
    if len(losses) <= n_iter_no_change:
        return False
    best_before = min(losses[:-n_iter_no_change])
    min_gain = max(
        _MIN_TOTAL_GAIN / max(len(folds.validation_indices), _SCREENING_GROUPS),
        _MIN_RELATIVE_GAIN * folds.task.get_loss_scale(best_before),
        (min(losses) - leading_loss) / _MAX_CATCH_UP_STEPS,
    )
    return best_before - min(losses[-n_iter_no_change:]) < min_gain


def _limit_to_screening_folds(folds: Folds, min_folds: int) -> Folds:
    minority_rows = np.flatnonzero(folds.labels != folds.priors.argmax())
    first_of_group = np.unique(folds.group_ids[minority_rows], return_index=True)[1]
    return folds.limit_folds(_SCREENING_GROUPS, min_folds, minority_rows[first_of_group])


def _run_sequences(
    folds: Folds,
    portfolio: Sequence[CandidateSequence],
    executor: Executor,
    openings: Sequence[list[Candidate]] = (),
) -> list[list[Candidate]]:
    """Return each sequence's candidates. Given their `openings`, go on against the best of them."""
    # A time limit never stops the first candidate of a required sequence, nor of the only ones.
    if not any(sequence.is_required for sequence in portfolio):
        portfolio = [dataclasses.replace(portfolio[0], is_required=True), *portfolio[1:]]
    leading_loss = min((c.loss for opening in openings for c in opening), default=np.inf)
    jobs = list(zip(portfolio, openings or [[] for _ in portfolio], strict=True))
    run_sequence = partial(_run_sequence, folds, executor, leading_loss)
    if len(jobs) >= executor.process_count:
        run_locally = partial(run_sequence, executor.map)
        results = executor.distribute(run_locally, jobs, folds.compute_digest)
    else:  # the processes share each sequence's folds, or some would be idle
        map_folds = partial(executor.map_across_processes, get_digest=folds.compute_digest)
        results = [run_sequence(map_folds, job) for job in jobs]
    executor.was_interrupted |= any(timed_out for _, timed_out in results)
    return [candidates for candidates, _ in results]


def _run_sequence(
    folds: Folds,
    executor: Executor,
    leading_loss: float,
    map_folds: Callable[[Callable, range], list],
    progress: tuple[CandidateSequence, list[Candidate]],
) -> tuple[list[Candidate], bool]:
    """Return the sequence's candidates, and whether the time limit stopped it."""
    sequence, opening = progress
    candidates = list(opening)
    for family in sequence.families[len(opening) :]:
        losses = [candidate.loss for candidate in candidates]
        if _has_converged(folds, losses, sequence.n_iter_no_change, leading_loss):
            break
        is_required = sequence.is_required and not candidates
        deadline = np.inf if is_required else _SEARCH_TIME_FRACTION * executor.time_limit
        job = partial(_run_fold_before, deadline, executor, folds, family, candidates)
        # The first fold runs alone: if it compiles, the others would only hold threads waiting.
        head = range(0 if candidates else 1)
        results = map_folds(job, head) + map_folds(job, range(len(head), folds.fold_count))
        finished = [result for result in results if result is not None]
        if len(finished) < len(results):
            return candidates, True
        candidates += executor.map(partial(make_candidate, folds, family), [finished])
        executor.report_progress(_PROGRESS_PER_CANDIDATE)
    return candidates, False


def _run_fold_before(
    deadline: float,
    executor: Executor,
    folds: Folds,
    family: Family,
    earlier: Sequence[Candidate],
    fold_id: int,
) -> FoldResult | None:
    expected_seconds = earlier[-1].seconds if earlier else 0
    if executor.elapsed_time + expected_seconds > deadline:
        return None
    return run_fold(folds, family, earlier, fold_id)
