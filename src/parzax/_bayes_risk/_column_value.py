"""The value of some columns: the search repeated without them, on the same folds."""

import dataclasses
from typing import Any

import numpy as np

from parzax import tables
from parzax._bayes_error import Estimate, Evidence, compute_interval
from parzax._bayes_risk._analysis import assess_hypothesis
from parzax._bayes_risk._base_result import RiskResult
from parzax._bayes_risk._regression import RegressionRisk
from parzax._diagnostics import SquaredErrorEstimate
from parzax._model_selection import (
    ClassTarget,
    Executor,
    Observations,
    bin_targets,
    collect_observations,
    make_problem,
    read_class_target,
    read_features,
    read_protocol,
)
from parzax.tables import Encoders, Names


def column_value(
    x: Any,
    y: Any,
    columns: Names,
    *,
    result: RiskResult | None = None,
    seed: int = 0,
    cv: Any = None,
    groups: Any = None,
    independent: bool = False,
    priors: Any = None,
    weights: Any = None,
    counts: Any = None,
    categories: Names = (),
    keep: Names = (),
    encoders: Encoders | None = None,
    exact_labels: bool = False,
    n_jobs: int | None = None,
    time_limit: float | None = None,
) -> Estimate:
    """Estimate by how much the Bayes risk rises without some columns.

    The risk is estimated with and without them on the same folds. Most of the sampling noise is
    then the same in both, and cancels.

    Args:
        columns: Those to leave out together, by name or index.
        result: What `bayes_risk` gave for the same arguments. It saves half the time. For a
            numeric target it is needed, and comes from `estimate_regression_risk`.

    The other arguments are those of `bayes_risk`.

    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=1000)
    >>> low, high = column_value(rng.normal(size=(1000, 4)) + y[:, None], y, [0, 1, 2]).interval
    >>> low < 0.3085 - 0.1587 < high
    True
    """
    targets = tables.read_targets(y, "`y`") if isinstance(result, RegressionRisk) else None
    if targets is None:
        target = read_class_target(y, exact_labels)
    else:
        target = ClassTarget(labels=bin_targets(targets))
    data = read_features(x, target.labels, categories, keep, encoders=encoders)
    column_indices = tuple(data.schema.places(columns))
    if not column_indices:
        raise ValueError(f"`columns` names no column that is used as a feature: {columns!r}")
    problem = make_problem(
        data,
        target.labels,
        groups=groups,
        weights=weights,
        counts=counts,
        priors=priors,
        targets=targets,
        vote_fractions=target.vote_fractions,
    )
    if protocol := read_protocol(cv, x, problem):
        problem = protocol.restrict_problem(problem)
    hypothesis = problem.find_dependence(independent).hypothesis
    masked = dataclasses.replace(
        hypothesis, masked_columns=hypothesis.masked_columns + column_indices
    )
    if result is None:
        with Executor(n_jobs, time_limit) as executor:
            full = assess_hypothesis(problem, hypothesis, seed, executor)
        evidence = full.evidence
        risk = full.estimate.value
    else:
        evidence = result._evidence[0]
        risk = result.risk
        _check_same_rows(evidence, collect_observations(problem, hypothesis))
    with Executor(n_jobs, time_limit) as executor:
        without = assess_hypothesis(problem, masked, seed, executor)
    increase = _estimate_increase(without.estimate.value - risk, evidence, without.evidence)
    return increase if targets is None else SquaredErrorEstimate(*increase)


def _check_same_rows(evidence: Evidence, observations: Observations) -> None:
    targets = observations.labels if observations.targets is None else observations.targets
    has_same_rows = np.array_equal(evidence.row_indices, observations.row_indices)
    if not (has_same_rows and np.array_equal(evidence.out_of_fold.outcomes.labels, targets)):
        raise ValueError("`result` is for other rows than these")


def _estimate_increase(increase: float, full: Evidence, without: Evidence) -> Estimate:
    out_of_fold = full.out_of_fold
    differences = without.compute_influences() - full.compute_influences()
    # Each risk has an uncertain bias correction. Only the difference between them matters here.
    expected, corrected, optimistic = np.subtract(without.expected_errors, full.expected_errors)
    deviations = (expected - corrected, optimistic - corrected, 0)
    value = max(increase, 0.0)
    interval = compute_interval(
        value,
        out_of_fold.compute_margin(differences) + full.resolution,
        bias_below=-min(deviations),
        bias_above=max(deviations),
        bounds=(0, full.max_risk),
    )
    return Estimate(value, interval)
