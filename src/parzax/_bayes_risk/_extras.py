"""The parts of a result that cost more training or scoring, computed when first asked for."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from parzax._bayes_error import Assessment
from parzax._classifier import Classifier, refit_classifier
from parzax._diagnostics import Column, Leak, compute_parzen_risk, find_leaks, rank_columns
from parzax._model_selection import (
    Candidate,
    CandidateSequence,
    Executor,
    Folds,
    build_nearest_prototypes,
    cross_validate,
    get_best_candidate,
    search_portfolio,
)
from parzax._models import PrototypeModel, ScikitLearnFamily
from parzax._utils.subsampling import get_subsample_slice

# The fields of a `RiskResult`, and the predictions for the table's rows.
type Reanalysis = tuple[dict[str, Any], np.ndarray]

_PAPER_PROTOTYPE_COUNTS = (1, 4, 16)  # they share one compiled executable
_MAX_TRIAL_ROWS = 20_000  # that a trial's training error and Parzen risk are computed on


class Trial(NamedTuple):
    """One model that was tried. The risks are fractions."""

    family: str  # such as "parzen", "mixture", "embedded", "kernel" or "trees"
    per_class: int  # prototypes; 0 for a model that has none
    training: float  # the error rate on rows that it was trained on
    held_out: float  # and on rows that it was not
    parzen: float  # the kernel-smoothed error rate (eq. 7) on the held-out rows
    log_loss: float  # held out
    share: float  # its stacking weight


class Extras:
    """It holds the training rows until it is pickled: a pickle gets the finished values instead.

    The work is local, so one process of `jax.distributed` may ask without the others.

    Args:
        assessment: The search under the main hypothesis.
        classes: The labels.
        n_jobs: The number of cores to use.
        analyse_without: Repeats the analysis without the named columns. None if this is already
            such a repetition, in which no further leaks are sought.
    """

    def __init__(
        self,
        assessment: Assessment,
        classes: np.ndarray,
        n_jobs: int | None,
        analyse_without: Callable[[Sequence[str]], Reanalysis] | None,
    ) -> None:
        self._analyse_without = analyse_without
        self._assessment = assessment
        self._classes = classes
        self._n_jobs = n_jobs
        self.schema = assessment.folds.data.schema
        self.task = assessment.folds.task
        self.is_classification = assessment.folds.targets is None
        self.stack = [(candidate.family.name, weight) for candidate, weight in assessment.stack]
        self.candidate_count = len(assessment.search.candidates + assessment.search.eliminated)

    def __getstate__(self) -> dict[str, Any]:
        names = ["columns", "leaks", "stack", "candidate_count", "task", "is_classification"]
        names += ["analysis_without_leaks"] if self.leaks else []
        names += ["model", "trials", "parzen_estimate"] if self.is_classification else []
        # The stored schema keeps only the names of the columns, and none of their levels.
        features = [feature._replace(levels=None) for feature in self.schema.features]
        state = {name: getattr(self, name) for name in names}
        return state | {"schema": self.schema._replace(features=features)}

    @cached_property
    def model(self) -> Classifier:
        search = self._assessment.search
        folds = search.folds
        saveable = [c for c in search.candidates if isinstance(c.models[0], PrototypeModel)]
        with self._create_executor() as executor:
            if not saveable:  # they were all eliminated on a fraction of the rows
                eliminated = (
                    c for c in search.eliminated if isinstance(c.models[0], PrototypeModel)
                )
                saveable = cross_validate(folds, [get_best_candidate(eliminated).family], executor)
            return refit_classifier(
                folds, [(get_best_candidate(saveable), 1.0)], self._classes, executor
            )

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """Ranked by the stack's leading model, among those that read the `Dataset`."""
        search = self._assessment.search
        weights = self._get_stacking_weights()
        builtin_candidates = [
            c for c in search.candidates if not isinstance(c.family, ScikitLearnFamily)
        ]
        if not weights or not builtin_candidates:
            return ()
        leading = max(builtin_candidates, key=lambda c: (weights.get(c.family, 0), -c.loss))
        with self._create_executor() as executor:
            return rank_columns(search.folds, leading, executor)

    @cached_property
    def leaks(self) -> tuple[Leak, ...]:
        if self._analyse_without is None:
            return ()
        return find_leaks(self._assessment.search.folds, self.columns)

    @cached_property
    def analysis_without_leaks(self) -> Reanalysis:
        assert self._analyse_without is not None
        return self._analyse_without([name for leak in self.leaks for name in leak.columns])

    @cached_property
    def trials(self) -> tuple[Trial, ...]:
        search = self._assessment.search
        evaluated = [
            *((search.folds, candidate) for candidate in search.candidates),
            *((search.pilot_folds, candidate) for candidate in search.eliminated),
            (search.folds, self._nearest_prototypes),
        ]
        with self._create_executor() as executor:
            return tuple(executor.map(lambda pair: self._build_trial(*pair), evaluated))

    @cached_property
    def parzen_estimate(self) -> float:
        folds = self._assessment.search.folds
        _, validation_risk = _evaluate_candidate(folds, self._nearest_prototypes, in_sample=False)
        _, training_risk = _evaluate_candidate(folds, self._nearest_prototypes, in_sample=True)
        return (validation_risk + training_risk) / 2

    @cached_property
    def _nearest_prototypes(self) -> Candidate:
        folds = self._assessment.search.folds
        families = [build_nearest_prototypes(folds, size) for size in _PAPER_PROTOTYPE_COUNTS]
        with self._create_executor() as executor:
            search = search_portfolio(folds, [CandidateSequence(families)], executor)
        return get_best_candidate(search.candidates)

    def _create_executor(self) -> Executor:
        return Executor(self._n_jobs, is_local=True)

    def _get_stacking_weights(self) -> dict[Any, float]:
        return {candidate.family: weight for candidate, weight in self._assessment.stack}

    def _build_trial(self, folds: Folds, candidate: Candidate) -> Trial:
        return Trial(
            family=candidate.family.name,
            per_class=candidate.family.size,
            training=_evaluate_candidate(folds, candidate, in_sample=True)[0],
            held_out=candidate.error,
            parzen=_evaluate_candidate(folds, candidate, in_sample=False)[1],
            log_loss=candidate.loss,
            share=self._get_stacking_weights().get(candidate.family, 0.0),
        )


def _evaluate_candidate(folds: Folds, candidate: Candidate, in_sample: bool) -> tuple[float, float]:
    """Return the counted and the smoothed error rate, on held-out rows or on training rows."""
    rows = folds.validation_indices
    rows = rows[get_subsample_slice(len(rows), _MAX_TRIAL_ROWS)]
    measures = np.empty(len(rows))
    for fold_id in np.unique(folds.fold_ids[rows]):
        mask = folds.fold_ids[rows] == fold_id
        model = candidate.models[(fold_id + in_sample) % folds.fold_count]
        measures[mask] = model.judge(folds.data[rows[mask]], folds.labels[rows[mask]])[1]
    outcomes = folds.all_outcomes.select_rows(rows)
    return float(outcomes.weights @ (measures > 0)), compute_parzen_risk(measures, outcomes)
