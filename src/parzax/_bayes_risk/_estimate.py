"""The Bayes risk of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parzax import annotations
from parzax._bayes_error import Estimate
from parzax._bayes_risk._analysis import analyse_problem
from parzax._bayes_risk._result import BayesRisk
from parzax._model_selection import (
    Executor,
    Progress,
    make_problem,
    read_class_target,
    read_features,
    read_protocol,
)
from parzax.tables import Encoders, Names


def bayes_risk(
    x: Any,
    y: Any,
    *,
    seed: int = 0,
    cv: Any = None,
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
    models: Sequence[Any] = (),
    n_jobs: int | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> BayesRisk:
    """Estimate `E[1 - max_j P(j | x)]`, the lowest error rate that any classifier could reach.

    A portfolio of models is cross-validated and stacked. Their learning curve gives the error that
    is due to the finite sample, and that is subtracted.

    Args:
        x: Features in any units: a pandas, Polars or Arrow table, an array or a sparse matrix.
            Columns may hold numbers, categories, times, text, lists of numbers and missing values.
        y: Labels of any type, `(N,)`. Rows without one are left out. Or a matrix `(N, J)`
            of annotators' vote counts, of class probabilities or of one-hot rows; or the result
            of `annotations.count_votes`. The risk is then that of predicting one more vote.
        seed: The same seed gives the same result.
        cv: The evaluation protocol: a scikit-learn splitter, which gets `groups`; a number of
            folds; or pairs `(train, test)` of row indices. `held_out` is then the error on its
            test rows, and rows that no split trains on affect neither the models nor the risk.
        groups: `(N,)`. Rows of one group, such as a speaker or a patient, are held out together.
            Without it, copies, near-copies, subjects and runs in time are looked for.
        independent: Take every row for an independent draw, and look for none of those.
        priors: Class probabilities in place of the class frequencies in `y`: a mapping from
            labels, or a sequence in their sorted order.
        weights: Relative weights of the rows, `(N,)`.
        counts: How many independent observations each row stands for, `(N,)`.
        costs: `(J, J)`; `[i, j]` is the cost of taking class `i` for `j`. The risk stays an error
            rate, and the report adds the least expected cost.
        categories: Columns of numbers that are codes, by name or index.
        keep: Columns that are features, although they look like identifiers.
        encoders: For columns of text or of image paths: a pretrained model's hub name, its
            directory, or a function from a list of cells to an array `(n, d)`.
        exact_labels: Whether labels that differ only in case or spacing are different classes.
        models: More candidates: scikit-learn classifiers or pipelines, which get the columns of
            `x` as they are, or instances of `families.Family`.
        n_jobs: The number of cores to use; by default all. It does not change the result.
        time_limit: In seconds. Fewer models are tried so as to finish in about this time, and the
            result then depends on the speed of the machine.
        progress: Called now and then with the fraction of the work done.

    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=1000)
    >>> low, high = bayes_risk(rng.normal(size=(1000, 4)) + y[:, None], y).interval
    >>> low < 0.1587 < high
    True
    """
    executor = Executor(n_jobs, time_limit, progress)
    target = read_class_target(y, exact_labels)
    data = read_features(x, target.labels, categories, keep, encoders=encoders)
    problem = make_problem(
        data,
        target.labels,
        groups=groups,
        weights=weights,
        counts=counts,
        priors=priors,
        costs=costs,
        vote_fractions=target.vote_fractions,
    )
    analysis = analyse_problem(
        problem,
        read_protocol(cv, x, problem),
        executor,
        x=x,
        models=models,
        seed=seed,
        independent=independent,
        is_weighted=weights is not None,
    )
    fields = dict(analysis.fields)
    annotator_risk = None
    if target.votes is not None:
        annotator_risk = annotations.estimate_risk(target.votes, confidence=0.95)
        fields["notes"] = (_describe_annotator_risk(annotator_risk), *fields["notes"])
    return BayesRisk(
        classes=problem.classes,
        priors=analysis.assessment.folds.priors,
        labels=problem.labels,
        posterior=np.maximum(analysis.predictions, 1e-30),
        costs=problem.costs,
        annotator_risk=annotator_risk,
        **fields,
    )


def _describe_annotator_risk(annotator_risk: annotations.AnnotationRisk) -> str:
    estimate = Estimate(annotator_risk.risk, annotator_risk.interval)
    return (
        f"The annotators' disagreement alone causes an error of {estimate}, which no features "
        "could lower."
    )
