"""From features and labels to a classifier."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from parzax import tables
from parzax._classifier._ensemble import Classifier, Member
from parzax._model_selection import (
    Candidate,
    Executor,
    Folds,
    Progress,
    Stack,
    build_classifier_portfolio,
    build_student,
    build_windows,
    cross_validate,
    evaluate_models,
    fit_stack,
    get_best_candidate,
    make_folds,
    make_problem,
    read_features,
    search_portfolio,
    select_ensemble,
)
from parzax._models import (
    Ensemble,
    EnsembleModel,
    Family,
    KernelMachine,
    PrototypeModel,
    Sample,
    train_model,
)
from parzax._utils.checks import check_count
from parzax._utils.subsampling import get_subsample_slice
from parzax.tables import Dataset, Encoders, Labels, Names

_MIN_PROTOTYPE_BUDGET = 30  # in each class
_ROWS_PER_PROTOTYPE = 25  # a larger table may have more
_CALIBRATION_ROWS = 800  # a calibration's two or three numbers need no more
_MIN_TEACHER_WEIGHT = 0.2  # of the stack, held by models that cannot be saved
_IMPUTATION_COUNT = 16  # values that an unknown one is averaged over


def fit_classifier(
    x: Any,
    y: Any,
    *,
    seed: int = 0,
    groups: Any = None,
    independent: bool = False,
    priors: Any = None,
    weights: Any = None,
    counts: Any = None,
    costs: Any = None,
    categories: Names = (),
    keep: Names = (),
    encoders: Encoders | None = None,
    exact_labels: bool = False,
    per_class: int | None = None,
    learn_metric: bool | None = None,
    classes: Any = None,
    n_jobs: int | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Classifier:
    """Choose up to four prototype models by cross-validation, and train them on all rows.

    Together they have at most one prototype for every 25 rows, or 30 a class if that is more,
    and up to 768 windows.

    Args:
        costs: `(J, J)`; `[i, j]` is the cost of taking class `i` for `j`.
        per_class: A fixed number of prototypes in each class.
        learn_metric: If given, only nearest prototypes are tried, with or without a learned map.
        classes: All the labels, in order, if `y` may lack some.

    The other arguments are those of `bayes_risk`.

    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> model = fit_classifier(x, np.where(x[:, 0] > 0, "right", "left"), per_class=1)
    >>> model.predict([[2, 0, 0, 0], [-2, 0, 0, None]]).tolist()
    ['right', 'left']
    """
    classes = None if classes is None else tables.fill_masked(classes)
    labels = tables.encode_labels(y, exact=exact_labels, classes=classes)
    data = read_features(x, labels, categories, keep, encoders=encoders, exclude_counters=True)
    return select_classifier(
        data,
        labels,
        seed=seed,
        groups=groups,
        independent=independent,
        priors=priors,
        weights=weights,
        counts=counts,
        costs=costs,
        per_class=per_class,
        learn_metric=learn_metric,
        n_jobs=n_jobs,
        time_limit=time_limit,
        progress=progress,
    )


def select_classifier(
    data: Dataset,
    labels: Labels,
    *,
    seed: int = 0,
    independent: bool = False,
    per_class: int | None = None,
    learn_metric: bool | None = None,
    n_jobs: int | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **problem_options: Any,
) -> Classifier:
    """Return what `fit_classifier` does, for a dataset whose class counters are excluded.

    `problem_options` are the keyword arguments of `make_problem`, such as `weights` and `costs`.
    """
    problem = make_problem(data, labels, **problem_options)
    with Executor(n_jobs, time_limit, progress) as executor:
        folds = make_folds(problem, problem.find_dependence(independent).hypothesis, seed)
        if per_class is None:
            budget = max(
                _MIN_PROTOTYPE_BUDGET, len(folds) / _ROWS_PER_PROTOTYPE / folds.class_count
            )
        else:
            budget = check_count("per_class", per_class)
        portfolio = build_classifier_portfolio(folds, budget, per_class, learn_metric)
        has_choice = per_class is None or learn_metric is None
        search_folds = folds if has_choice else folds.limit_folds(_CALIBRATION_ROWS)
        search = search_portfolio(search_folds, portfolio, executor)
        candidates = [c for c in search.candidates if isinstance(c.models[0], PrototypeModel)]
        candidates += _evaluate_students(search.folds, search.candidates, executor, candidates)
        stack = select_ensemble(search.folds, candidates, lambda c: c.family.cost, budget)
        return refit_classifier(search.folds, stack, problem.classes, executor)


def refit_classifier(
    folds: Folds, stack: Stack, classes: np.ndarray, executor: Executor
) -> Classifier:
    """Train the stack's families again on all rows, keeping their calibrations and weights."""
    sample = folds.get_sample(np.ones(len(folds), bool))
    families = [candidate.family for candidate, _ in stack]
    models = executor.map(partial(_train_on_all_rows, folds, sample), families)
    members = tuple(
        Member(model, candidate.calibration, weight)
        for model, (candidate, weight) in zip(models, stack, strict=True)
    )
    predictions = np.sum([weight * candidate.predictions for candidate, weight in stack], 0)
    return Classifier(
        members=members,
        classes=classes,
        priors=folds.priors,
        error=folds.outcomes.error(predictions),
        rows=len(folds),
        schema=tables.hash_rare_levels(folds.data),
        stand_ins=_compute_imputation_values(folds),
        costs=folds.costs,
    )


def _train_on_all_rows(folds: Folds, sample: Sample, family: Family) -> PrototypeModel:
    model = train_model(family, sample, (folds.seed, folds.fold_count), {}, folds.row_fraction)
    assert isinstance(model, PrototypeModel)
    return model


def _evaluate_students(
    folds: Folds, candidates: Sequence[Candidate], executor: Executor, saveable: Sequence[Candidate]
) -> list[Candidate]:
    """Trees and kernel machines cannot be saved, so prototype models learn from them instead."""
    stack = fit_stack(folds, candidates)
    teacher_weight = sum(weight for candidate, weight in stack if candidate not in saveable)
    is_short_of_time = executor.compute_remaining_work() < executor.time_limit / 2
    if saveable and (teacher_weight < _MIN_TEACHER_WEIGHT or is_short_of_time):
        return []
    teacher = _evaluate_stack(folds, stack)
    families = [build_student(folds, teacher.family)]
    machines = [c for c, _ in stack if isinstance(c.family, KernelMachine)]
    if machines:
        families.append(build_windows(folds, get_best_candidate(machines).family))
    return cross_validate(folds, families, executor, [*candidates, teacher])


def _evaluate_stack(folds: Folds, stack: Stack) -> Candidate:
    ensemble = Ensemble(
        members=tuple(candidate.family for candidate, _ in stack),
        weights=tuple(weight for _, weight in stack),
        calibrations=tuple(candidate.calibration for candidate, _ in stack),
        priors=folds.priors,
    )
    models_by_fold = zip(*(candidate.models for candidate, _ in stack), strict=True)
    return evaluate_models(folds, ensemble, [EnsembleModel(ensemble, m) for m in models_by_fold])


def _compute_imputation_values(folds: Folds) -> np.ndarray:
    """Return evenly spaced weighted quantiles of each column, shuffled to be independent."""
    values = folds.data.values
    subset = get_subsample_slice(len(values), _IMPUTATION_COUNT**3)
    weights = folds.sample_weight[subset]
    weights = weights / weights.max()  # equal weights then add up without rounding
    probabilities = (np.arange(_IMPUTATION_COUNT) + 0.5) / _IMPUTATION_COUNT
    quantiles = np.empty((_IMPUTATION_COUNT, values.shape[1]))
    for index, column in enumerate(values[subset].T):
        order = np.argsort(column)
        cumulative_weights = np.cumsum(weights[order])
        ranks = cumulative_weights.searchsorted(probabilities * cumulative_weights[-1], "right")
        quantiles[:, index] = column[order[ranks]]
    quantiles[:, np.isnan(values).any(0)] = np.nan
    quantiles[:, folds.preprocessor.large_categories + folds.preprocessor.texts] = np.nan
    return np.random.default_rng(0).permuted(quantiles, axis=0)
