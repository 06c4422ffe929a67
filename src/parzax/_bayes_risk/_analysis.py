"""The steps that every entry point shares: hypotheses about the rows, and a search under each."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from parzax._bayes_error import Assessment, Evidence, assess_folds
from parzax._bayes_risk._base_result import Alternative
from parzax._bayes_risk._evaluation import Evaluation, describe_protocol, evaluate_protocol
from parzax._bayes_risk._extras import Extras, Reanalysis
from parzax._bayes_risk._representation import open_lower_limit
from parzax._bayes_risk._shift import (
    Shift,
    compare_distributions,
    describe_shift,
    estimate_shift,
)
from parzax._dependence import Hypothesis
from parzax._model_selection import (
    CandidateSequence,
    Executor,
    Folds,
    Problem,
    Protocol,
    build_risk_portfolio,
    make_folds,
)
from parzax._models import Family, ScikitLearnFamily
from parzax.tables import Exclusion, exclude_columns

_REPORTED_WEIGHT_EFFICIENCY = 0.9  # below it, the effective sample size gets a note
_MAX_SEPARATED_FRACTION = 0.05  # of the weight; if `cv` separates more from its group, it may leak


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Analysis:
    assessment: Assessment  # under the main hypothesis
    predictions: np.ndarray  # out of fold, for each row of the table
    fields: dict[str, Any]  # those that every `RiskResult` has


class _AlternativeAssessment(NamedTuple):
    premise: str
    assessment: Assessment
    is_plausible: bool  # whether the result's interval spans this one's


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _Findings:
    """What the searches found, before the alternatives that change nothing are dropped."""

    main: Assessment
    alternatives: list[_AlternativeAssessment]
    test_evidence: Evidence
    predictions: np.ndarray
    notes: list[str]
    training_row_count: int
    shift: Shift | None = None


def analyse_problem(
    problem: Problem,
    protocol: Protocol | None,
    executor: Executor,
    *,
    x: Any,
    models: Sequence[Any],
    seed: int,
    independent: bool,
    is_weighted: bool,
    detect_leaks: bool = True,
) -> Analysis:
    """Estimate the risk under the main hypothesis about the rows, and under its alternatives.

    Args:
        problem: All rows.
        protocol: The user's splits, if any. The risk is estimated from their training rows.
        executor: Runs the jobs.
        x: The user's own table.
        models: The user's own estimators, which get the columns of `x` as they are.
        seed: Of the folds and the models.
        independent: Whether the rows are known to be independent.
        is_weighted: Whether the user gave weights.
        detect_leaks: Whether the result may repeat this analysis without suspected leaks.
    """
    training_problem = problem if protocol is None else protocol.restrict_problem(problem)
    user_models = wrap_user_models(models, x, training_problem)
    with executor:
        dependence = training_problem.find_dependence(independent)
        assess = partial(assess_hypothesis, seed=seed, executor=executor)
        main = assess(training_problem, dependence.hypothesis, user_models=user_models)
        findings = _Findings(
            main=main,
            alternatives=[
                _AlternativeAssessment(
                    other.premise, assess(training_problem, other.hypothesis), other.is_plausible
                )
                for other in dependence.alternatives
            ],
            test_evidence=main.evidence,
            predictions=_predict_table_rows(problem, main),
            notes=list(dependence.notes),
            training_row_count=int(np.count_nonzero(training_problem.labels >= 0)),
        )
        if protocol is not None:
            evaluation = evaluate_protocol(problem, protocol, main, executor, independent)
            unblocked = dataclasses.replace(training_problem, block_ids=None)
            assess_default_folds = partial(
                assess, unblocked, dependence.hypothesis, user_models=user_models
            )
            findings = _add_evaluation(
                findings, problem, protocol, evaluation, assess_default_folds
            )

    fields = _collect_fields(problem, findings, executor, is_weighted)
    if problem.data.schema.has_unstructured_columns:
        fields |= open_lower_limit(training_problem, fields)
    options: dict[str, Any] = {"seed": seed, "independent": independent, "is_weighted": is_weighted}
    analyse_without = partial(_analyse_without_columns, problem, protocol, executor, **options)
    fields["_extras"] = Extras(
        main, problem.classes, executor.thread_count, analyse_without if detect_leaks else None
    )
    return Analysis(assessment=main, predictions=findings.predictions, fields=fields)


def _analyse_without_columns(
    problem: Problem,
    protocol: Protocol | None,
    first_executor: Executor,
    names: Sequence[str],
    **options: Any,
) -> Reanalysis:
    """Repeat the analysis in this process, without the user's models, which read every column."""
    data = exclude_columns(problem.data, dict.fromkeys(names, Exclusion.LEAK))
    analysis = analyse_problem(
        dataclasses.replace(problem, data=data),
        protocol,
        Executor(first_executor.thread_count, first_executor.time_limit, is_local=True),
        x=data,
        models=(),
        detect_leaks=False,
        **options,
    )
    return analysis.fields, analysis.predictions


def assess_hypothesis(
    problem: Problem,
    hypothesis: Hypothesis,
    seed: int,
    executor: Executor,
    user_models: Sequence[CandidateSequence] = (),
) -> Assessment:
    folds = make_folds(problem, hypothesis, seed)
    # A user's models come first, so that one that cannot be fitted fails at once.
    return assess_folds(folds, [*user_models, *build_risk_portfolio(folds)], executor)


def wrap_user_models(models: Sequence[Any], x: Any, problem: Problem) -> list[CandidateSequence]:
    """Return a sequence for each scikit-learn estimator or `Family` in `models`."""
    families = []
    for index, model in enumerate(models):
        if isinstance(model, Family):
            families.append(model)
        elif hasattr(model, "fit") and hasattr(model, "get_params") and not isinstance(model, type):
            family = ScikitLearnFamily(
                estimator=model,
                table=x,
                classes=problem.classes,
                targets=problem.targets,
                variant=str(index),
            )
            families.append(family)
        else:
            kind = "classifiers" if problem.targets is None else "regressors"
            raise ValueError(f"`models` must hold scikit-learn {kind} or families, not {model!r}")
    return [CandidateSequence([family], is_required=True) for family in families]


def _add_evaluation(
    findings: _Findings,
    problem: Problem,
    protocol: Protocol,
    evaluation: Evaluation,
    assess_default_folds: Callable[[], Assessment],
) -> _Findings:
    """Add the test rows' predictions and the shift.

    Where the search ran on the user's folds and those may bias the risk, it is repeated on the
    default folds, as an alternative.
    """
    folds = findings.main.folds
    alternatives = list(findings.alternatives)
    notes = [describe_protocol(protocol), *findings.notes]
    differences = compare_distributions(problem, protocol, folds, evaluation.observations)
    reference = findings.main
    if _compute_separated_fraction(folds) > _MAX_SEPARATED_FRACTION:
        premise = "dependent rows are held out together"
        alternatives.append(
            _AlternativeAssessment(premise, assess_default_folds(), is_plausible=True)
        )
        notes.append("The splits of `cv` separate dependent rows, but they are used as given.")
    elif protocol.block_ids is not None and not differences.is_empty:
        premise = "the rows are split at random, so that there is no shift between the folds"
        reference = assess_default_folds()
        alternatives.append(_AlternativeAssessment(premise, reference, is_plausible=False))
    shift = estimate_shift(protocol, evaluation, reference, differences)
    if shift is not None:
        notes.insert(0, describe_shift(shift, is_regression=folds.targets is not None))
    predictions = findings.predictions.copy()
    predictions[evaluation.tested_rows] = evaluation.predictions
    return dataclasses.replace(
        findings,
        alternatives=alternatives,
        test_evidence=evaluation.evidence,
        predictions=predictions,
        notes=notes,
        shift=shift,
    )


def _compute_separated_fraction(folds: Folds) -> float:
    """Return the weight of the observations in another fold than the first of their group."""
    first_members = np.unique(folds.group_ids, return_index=True)[1][folds.group_ids]
    return float(folds.sample_weight @ (folds.fold_ids != folds.fold_ids[first_members]))


def _collect_fields(
    problem: Problem, findings: _Findings, executor: Executor, is_weighted: bool
) -> dict[str, Any]:
    """Return the arguments of `RiskResult`."""
    main = findings.main
    out_of_fold = main.evidence.out_of_fold
    value = main.estimate.value
    # An alternative matters only if it moves the estimate by more than the sampling error.
    others = [
        other
        for other in findings.alternatives
        if abs(other.assessment.estimate.value - value) > out_of_fold.margin
    ]
    plausible = [main, *(other.assessment for other in others if other.is_plausible)]
    limits = [limit for assessment in plausible for limit in assessment.estimate.interval]
    is_labelled = problem.labels >= 0
    is_used = main.folds.observation_indices >= 0
    sample_size = findings.training_row_count if problem.counts is None else len(main.folds)
    # The search may use fewer observations than the table has, for speed.
    searched_size = int(is_used.sum()) if problem.counts is None else len(main.folds)
    table_size = searched_size if problem.counts is None else float(problem.counts[is_used].sum())
    training_size = searched_size * main.folds.row_fraction
    notes = [*findings.notes, *problem.data.notes]
    effective_size = out_of_fold.effective_size
    if is_weighted and effective_size < _REPORTED_WEIGHT_EFFICIENCY * sample_size:
        notes.insert(0, f"With these weights, the effective sample size is {effective_size:,.0f}.")
    if executor.was_interrupted:
        notes.insert(0, "The time limit cut the search short, so the risk may read too high.")
    return {
        "risk": value,
        "interval": (min(limits), max(limits)),
        "only_upper_bound": main.only_upper_bound,
        "falling": ("rows",) if main.needs_more_rows else (),
        "alternatives": tuple(
            Alternative(other.premise, *other.assessment.estimate, other.is_plausible)
            for other in others
        ),
        "held_out": findings.test_evidence.out_of_fold.error,
        "shift": findings.shift,
        "training": main.training_error,
        "rows": int(is_labelled.sum()),
        "features": len(problem.data.schema.features),
        "copies": int(is_used.sum()) - len(np.unique(main.folds.row_indices)),
        "notes": tuple(notes),
        "_evidence": tuple(assessment.evidence for assessment in plausible),
        "_test_evidence": findings.test_evidence,
        "_training_size": training_size,
        "_training_fraction": min(1.0, training_size / table_size),
    }


def _predict_table_rows(problem: Problem, assessment: Assessment) -> np.ndarray:
    """A row that does not count is new to the models of every fold."""
    folds = assessment.folds
    predictions = assessment.evidence.out_of_fold.predictions[folds.observation_indices]
    is_unused = folds.observation_indices < 0
    if is_unused.any() and assessment.stack:
        rows = problem.data[np.flatnonzero(is_unused)]
        parts = [
            weight * folds.task.predict(candidate.calibration, candidate.models[0].scores(rows))
            for candidate, weight in assessment.stack
        ]
        predictions[is_unused] = np.sum(parts, 0)
    return predictions
