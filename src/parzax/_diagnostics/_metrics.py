"""The best score that a posterior allows, on labels or on its own expectation of them.

A metric takes `(N, J)` probabilities, fixes its ranking or decision rule from them, and gives a
function of `mass`: each row's weight in each class, `(N, J)`. With the weight all on the label, the
score is scikit-learn's. With it spread as the probabilities say, it is the expected score.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

type Score = Callable[[np.ndarray], float]

_MIN_DENOMINATOR = 1e-300
_MIN_CLASS_WEIGHT = 1e-12  # a class with less is absent
_F1_ITERATIONS = 12  # each is a Newton step, so the thresholds converge in a few


class MetricOptions(NamedTuple):
    positive: int | None = None  # without it, a metric of one class is a mean over the classes
    precision: float | None = None
    costs: np.ndarray | None = None
    absent_classes: tuple[int, ...] = ()  # of prior 0; their probabilities are only smoothing

    def select_classes(self, class_weights: np.ndarray) -> np.ndarray:
        """Return the classes to average over: `positive`, or else those that have weight."""
        if self.positive is not None:
            return np.array([self.positive])
        return np.flatnonzero(class_weights > _MIN_CLASS_WEIGHT)


class MetricDefinition(NamedTuple):
    build_scorer: Callable[[np.ndarray, np.ndarray, MetricOptions], Score]
    perfect: float  # 1 where a higher score is better, and 0 where a lower one is
    needs_probabilities: bool = False  # whether predicted labels alone have no meaningful score


class Curves(NamedTuple):
    """The ROC and precision-recall curves of one class, from the strictest threshold down."""

    false_positive_rate: np.ndarray
    recall: np.ndarray
    precision: np.ndarray


def build_curve_function(scores: np.ndarray, positive: int) -> Callable[[np.ndarray], Curves]:
    """Return the curves of this ranking as a function of the mass."""
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))  # ties share a threshold

    def compute_curves(mass: np.ndarray) -> Curves:
        true_positives = np.cumsum(mass[order, positive])[ends]
        predicted_positives = np.cumsum(_sum_rows(mass)[order])[ends]
        false_positives = predicted_positives - true_positives
        rate = np.append(0, false_positives / max(false_positives[-1], _MIN_DENOMINATOR))
        recall = np.append(0, true_positives / max(true_positives[-1], _MIN_DENOMINATOR))
        return Curves(
            rate,
            recall,
            np.append(1, true_positives / np.maximum(predicted_positives, _MIN_DENOMINATOR)),
        )

    return compute_curves


def check_metric(name: str, options: MetricOptions) -> None:
    """Refuse an unknown metric, and options that do not go with it."""
    if name not in METRICS:
        raise ValueError(f"`metric` must be one of {', '.join(METRICS)}, not {name!r}")
    if (name == "recall") != (options.precision is not None):
        raise ValueError("`precision` goes with the metric 'recall', which needs it")
    if options.precision is not None and not 0 < options.precision <= 1:
        raise ValueError(f"`precision` must be above 0 and at most 1, not {options.precision}")
    if name == "cost" and options.costs is None:
        raise ValueError("the metric 'cost' needs `costs`")


def _sum_rows(mass: np.ndarray) -> np.ndarray:
    return mass @ np.ones(mass.shape[1])  # many times faster than `sum` over a short axis


def _sum_columns(mass: np.ndarray) -> np.ndarray:
    return np.ones(len(mass)) @ mass


def _build_mean_scorer(cells: np.ndarray) -> Score:
    """Return the mean of `cells`, which holds a value for each row and true class."""
    return lambda mass: float(np.vdot(mass, cells) / mass.sum())


def _sum_true_positives(decisions: np.ndarray, mass: np.ndarray) -> np.ndarray:
    return np.bincount(decisions, mass[np.arange(len(mass)), decisions], mass.shape[1])


def _build_accuracy_scorer(posterior: np.ndarray, _: np.ndarray, options: MetricOptions) -> Score:
    return _build_mean_scorer(posterior.argmax(1)[:, None] == np.arange(posterior.shape[1]))


def _build_balanced_accuracy_scorer(
    posterior: np.ndarray, weights: np.ndarray, options: MetricOptions
) -> Score:
    priors = np.maximum(weights @ posterior, _MIN_CLASS_WEIGHT)
    priors[list(options.absent_classes)] = 1
    decisions = (posterior / priors).argmax(1)

    def compute_score(mass: np.ndarray) -> float:
        class_weights = _sum_columns(mass)
        is_present = class_weights > _MIN_CLASS_WEIGHT
        true_positives = _sum_true_positives(decisions, mass)
        return float((true_positives[is_present] / class_weights[is_present]).mean())

    return compute_score


def _build_f1_scorer(posterior: np.ndarray, weights: np.ndarray, options: MetricOptions) -> Score:
    decisions = _choose_f1_decisions(posterior, weights, options)

    def compute_score(mass: np.ndarray) -> float:
        f1, sizes = _compute_class_f1(decisions, mass)
        return float(f1[options.select_classes(sizes)].mean())

    return compute_score


def _choose_f1_decisions(
    posterior: np.ndarray, weights: np.ndarray, options: MetricOptions
) -> np.ndarray:
    """Return for each row the class whose expected F1 it raises most. No label is used."""
    decisions = posterior.argmax(1)
    expected_mass = weights[:, None] * posterior
    is_scored = np.zeros(posterior.shape[1], bool)
    is_scored[options.select_classes(weights @ posterior)] = True
    # Only for a single positive class may a row go to a class that is not scored.
    is_allowed = (posterior > 0) & (is_scored | (options.positive is not None))
    for _ in range(_F1_ITERATIONS):
        f1, sizes = _compute_class_f1(decisions, expected_mass)
        gains = is_scored * (2 * posterior - f1) / np.maximum(sizes, _MIN_CLASS_WEIGHT)
        decisions = np.where(is_allowed, gains, -np.inf).argmax(1)
    return decisions


def _compute_class_f1(decisions: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's F1 and its denominator: the predicted plus the true weight."""
    sizes = np.bincount(decisions, _sum_rows(mass), mass.shape[1]) + _sum_columns(mass)
    f1 = 2 * _sum_true_positives(decisions, mass) / np.maximum(sizes, _MIN_DENOMINATOR)
    return f1, sizes


def _build_curve_scorer(
    summarise_curves: Callable[[Curves, MetricOptions], float],
    posterior: np.ndarray,
    _: np.ndarray,
    options: MetricOptions,
) -> Score:
    @cache
    def rank_rows(class_index: int) -> Callable[[np.ndarray], Curves]:
        return build_curve_function(posterior[:, class_index], class_index)

    def compute_score(mass: np.ndarray) -> float:
        classes = options.select_classes(_sum_columns(mass))
        return float(np.mean([summarise_curves(rank_rows(j)(mass), options) for j in classes]))

    return compute_score


def _compute_auc(curves: Curves, options: MetricOptions) -> float:
    """Rows of a single class form no pair to rank, so they score as chance does."""
    has_pairs = curves.recall[-1] > 0.5 and curves.false_positive_rate[-1] > 0.5  # each is 0 or 1
    return float(np.trapezoid(curves.recall, curves.false_positive_rate)) if has_pairs else 0.5


def _compute_average_precision(curves: Curves, options: MetricOptions) -> float:
    return float(np.diff(curves.recall) @ curves.precision[1:])


def _get_recall_at_precision(curves: Curves, options: MetricOptions) -> float:
    return float(curves.recall[curves.precision >= options.precision].max())


def _build_log_loss_scorer(posterior: np.ndarray, _: np.ndarray, options: MetricOptions) -> Score:
    return _build_mean_scorer(-np.log(np.maximum(posterior, 1e-30)))


def _build_brier_scorer(posterior: np.ndarray, _: np.ndarray, options: MetricOptions) -> Score:
    squares = (posterior**2).sum(1, keepdims=True) - 2 * posterior + 1
    return _build_mean_scorer(squares / 2 if posterior.shape[1] == 2 else squares)


def _build_cost_scorer(posterior: np.ndarray, _: np.ndarray, options: MetricOptions) -> Score:
    assert options.costs is not None
    return _build_mean_scorer(options.costs.T[(posterior @ options.costs).argmin(1)])


METRICS = {
    "accuracy": MetricDefinition(_build_accuracy_scorer, perfect=1),
    "balanced_accuracy": MetricDefinition(_build_balanced_accuracy_scorer, perfect=1),
    "auc": MetricDefinition(
        partial(_build_curve_scorer, _compute_auc), perfect=1, needs_probabilities=True
    ),
    "average_precision": MetricDefinition(
        partial(_build_curve_scorer, _compute_average_precision),
        perfect=1,
        needs_probabilities=True,
    ),
    "f1": MetricDefinition(_build_f1_scorer, perfect=1),
    "recall": MetricDefinition(partial(_build_curve_scorer, _get_recall_at_precision), perfect=1),
    "log_loss": MetricDefinition(_build_log_loss_scorer, perfect=0, needs_probabilities=True),
    "brier": MetricDefinition(_build_brier_scorer, perfect=0, needs_probabilities=True),
    "cost": MetricDefinition(_build_cost_scorer, perfect=0),
}
