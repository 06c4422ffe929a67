"""What the results of classification and regression share."""

import abc
import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

import parzax
from parzax import _diagnostics
from parzax._bayes_error import Estimate, Evidence
from parzax._bayes_risk._extras import Extras
from parzax._bayes_risk._recommendations import Recommendation, recommend_steps
from parzax._bayes_risk._scores import Scores, Target, compute_scores, estimate_ceiling
from parzax._bayes_risk._shift import Shift
from parzax._bayes_risk._user_predictions import (
    UserPredictions,
    add_predictions,
    estimate_user_headroom,
)
from parzax._diagnostics import Ceiling, Column, Headroom, Leak, Scorer

MIN_EFFECTIVE_ROWS = 20  # with fewer, the interval's own width is uncertain by a third


class Alternative(NamedTuple):
    """The risk under another hypothesis about the rows or columns than the main one."""

    premise: str
    risk: float
    interval: tuple[float, float]
    possible: bool  # whether the data cannot rule it out, so that the result's interval spans it


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RiskResult[E: Evidence](abc.ABC):
    """An estimate of the lowest error that any model can reach. Print it for a report.

    Errors are fractions of the rows for classes, and mean squared errors for a numeric target.

    Attributes:
        risk: The estimate.
        interval: Its 95% interval, `(low, high)`.
        only_upper_bound: Whether the sample shows no floor, so that the truth may lie far lower.
        falling: `("rows",)` if more rows would clearly lower the held-out error, else `()`.
        alternatives: What the risk would be if the rows depended on each other in another way.
        held_out: The cross-validated error of the stacked models, which is reachable today. With
            `cv`, their error on its test rows.
        shift: How the test rows of `cv` differ from its training rows; None if they seem not to.
        training: Their error on rows that they were trained on.
        rows: The number of rows that have a label.
        features: The number of columns that were used.
        copies: The number of rows that were merged with a duplicate.
        notes: How the columns were read, and what was left out.
    """

    risk: float
    interval: tuple[float, float]
    only_upper_bound: bool
    falling: tuple[str, ...]
    alternatives: tuple[Alternative, ...]
    held_out: float
    shift: Shift | None = None
    training: float
    rows: int
    features: int
    copies: int
    notes: tuple[str, ...]
    _evidence: tuple[E, ...]  # under the main hypothesis, then under plausible others
    # The predictions behind `held_out`: `_evidence[0]`, or with `cv` those for its test rows.
    # Scores that were reached, and a user's predictions, are measured on these rows.
    _test_evidence: E
    _training_size: float  # the number of observations that the learning curve ends at
    _training_fraction: float = 1.0  # of all the observations that could be trained on
    _extras: Extras
    _targets: tuple[Target, ...] = ()
    _user_predictions: UserPredictions | None = None
    _headroom_type: ClassVar[type[Headroom]] = Headroom

    @cached_property
    def recommendations(self) -> tuple[Recommendation, ...]:
        """The next steps, best first, each with its expected gain.

        Gains are in the metric of the first target. Without one they are in accuracy or R², or
        where a class is rare, in average precision or balanced accuracy.
        """
        return recommend_steps(self)

    @property
    def leaks(self) -> tuple[Leak, ...]:
        """The columns, and pairs of columns, that nearly determine the label."""
        return self._extras.leaks

    @cached_property
    def without_leaks(self) -> Self | None:
        """The result without the columns of `leaks`, or None if there are no leaks.

        The search is repeated when this is first read, without the user's own `models`.
        """
        if not self.leaks:
            return None
        fields, predictions = self._extras.analysis_without_leaks
        row_fields = self._get_prediction_fields(predictions)
        result = dataclasses.replace(self, **fields, **row_fields, _user_predictions=None)
        if self._user_predictions is None:
            return result
        return add_predictions(result, self._user_predictions.table_predictions)

    @property
    def is_sample_too_small(self) -> bool:
        """Whether there are too few independent rows or groups to trust the intervals."""
        return self.effective_rows < MIN_EFFECTIVE_ROWS

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns, by falling permutation importance. They are ranked when first asked for."""
        return self._extras.columns

    @property
    def effective_rows(self) -> float:
        """The effective sample size: how many independent rows of equal weight tell as much."""
        return self._evidence[0].out_of_fold.effective_size

    @property
    def margin(self) -> float:
        """Half the 95% interval of `held_out`."""
        return self._test_evidence.out_of_fold.margin

    @property
    def guessing(self) -> float:
        """The error of a model that sees no features: the majority class's, or the variance."""
        return self._evidence[0].out_of_fold.baseline_error

    @property
    def learning_curve(self) -> list[tuple[int, float]]:
        """The held-out error that was measured with a quarter, half and all of the rows."""
        return [
            (round(self._training_size * fraction), error)
            for fraction, error in _diagnostics.get_measured_curve(self._evidence[0])
        ]

    @cached_property
    def usual_ceilings(self) -> tuple[Ceiling, ...]:
        """The Bayes-optimal score of every metric that needs no option."""
        return tuple(
            estimate_ceiling(self, self._build_scorer(name)) for name in self._usual_metrics
        )

    @property
    @abc.abstractmethod
    def suspects(self) -> np.ndarray:
        """The indices of the rows whose label is probably wrong, the likeliest first."""

    def with_target(self, metric: str, value: float, **options: Any) -> Self:
        """Return this result with one more target, on which its report gives a verdict.

        The first target sets the metric of the report and of `recommendations`.

        Args:
            metric: A metric of `ceiling`.
            value: The score that is needed.
            options: Further arguments of `ceiling`, such as `positive`.
        """
        scorer = self._build_scorer(metric, **options)
        _diagnostics.check_target(metric, scorer.perfect, value)
        return dataclasses.replace(self, _targets=(*self._targets, Target(scorer, float(value))))

    def with_predictions(self, predictions: Any) -> Self:
        """Return this result with the predictions of the user's own model as further evidence.

        The report then compares them in every metric. If they add to what the stacked models
        know, all estimates come from the best combination of both, and no ceiling is worse than
        their score. Predictions that `headroom` finds suspicious change no estimate.

        Args:
            predictions: As for `headroom`.
        """
        return add_predictions(self, self._read_predictions(predictions))

    def headroom(self, predictions: Any) -> Headroom:
        """Return how far a model's error lies above the Bayes risk.

        Args:
            predictions: For these same rows, each from a model that was not trained on it: labels
                or numbers `(N,)`, probabilities `(N, J)`, or with two classes those of either one
                `(N,)`. With `cv`, only its test rows need one.
        """
        return estimate_user_headroom(self.with_predictions(predictions))

    def projected(self, rows: float) -> Estimate:
        """Return the held-out error to expect from that many rows, or observations if counted."""
        if not 1 <= rows < np.inf:
            raise ValueError(f"`rows` must be a number from 1, not {rows}")
        row_factor = rows / self._training_size
        return _diagnostics.extrapolate_error(self._evidence[0], self._estimate, row_factor)

    def to_dict(self) -> dict[str, Any]:
        """Return the decision, then everything but the model and the rows, in JSON's types."""
        names = "risk rows effective_rows features copies held_out training only_upper_bound margin"
        schema = self._extras.schema
        # `report` is a later layer, so it is reached through the package, which loads it on demand.
        return parzax.report.serialise_decision(self) | {
            **{name: getattr(self, name) for name in names.split()},
            "interval": list(self.interval),
            "is_sample_too_small": self.is_sample_too_small,
            "alternatives": [other._asdict() for other in self.alternatives],
            "shift": self.shift and self.shift.to_dict(),
            "falling": list(self.falling),
            "used": [feature.name for feature in schema.features],
            "left_out": schema.describe_exclusions(),
            "notes": list(self.notes),
            "ceilings": {ceiling.metric: ceiling._asdict() for ceiling in self.usual_ceilings},
            "learning_curve": self.learning_curve,
            "columns": [column._asdict() for column in self.columns],
        }

    def to_html(self, *, whole_page: bool = True, **options: Any) -> str:
        """Return a report that needs no other file. The `options` are those of `report.page`."""
        return (parzax.report.page if whole_page else parzax.report.fragment)(self, **options)

    def __repr__(self) -> str:
        low, high = self.interval
        return f"{type(self).__name__}(risk={self.risk:.4g}, interval=({low:.4g}, {high:.4g}))"

    def __str__(self) -> str:
        return parzax.report.format_text(self)

    def _repr_html_(self) -> str:
        return self.to_html(whole_page=False)

    @abc.abstractmethod
    def _build_scorer(self, metric: str) -> Scorer:
        """Return the metric with the options that `ceiling` takes."""

    @abc.abstractmethod
    def _read_predictions(self, predictions: Any) -> np.ndarray:
        """Return a user's predictions as `(n_rows, n_outputs)`, with NaN where a row has none."""

    @abc.abstractmethod
    def _get_prediction_fields(self, predictions: np.ndarray) -> dict[str, Any]:
        """Return the attribute that holds the stack's predictions for the table's rows."""

    def _estimate_label_gain(self, scorer: Scorer) -> Estimate | None:
        """Return what correct labels would gain, or None if none are known to be wrong."""
        return None

    @property
    @abc.abstractmethod
    def _table_predictions(self) -> np.ndarray:
        """The stack's predictions for the table's rows, `(n_rows, n_outputs)`."""

    @property
    @abc.abstractmethod
    def _error_metric(self) -> str:
        """The metric whose loss is the error."""

    @property
    @abc.abstractmethod
    def _usual_metrics(self) -> Sequence[str]:
        """The metrics that need no option."""

    @property
    @abc.abstractmethod
    def _default_metric(self) -> str:
        """The metric of a report without a target."""

    @property
    def _estimate(self) -> Estimate:
        return Estimate(self.risk, self.interval)

    @cached_property
    def _target_scores(self) -> tuple[Scores, ...]:
        return tuple(compute_scores(self, *target) for target in self._targets)

    @cached_property
    def _lead_scores(self) -> Scores:
        if self._targets:
            return self._target_scores[0]
        return compute_scores(self, self._build_scorer(self._default_metric))

    @cached_property
    def _user_scores(self) -> Scores:
        """Those of the leading metric or, if that needs probabilities that they lack, accuracy."""
        if self._lead_scores.comparison is not None:
            return self._lead_scores
        return compute_scores(self, self._build_scorer(self._error_metric))

    @property
    def _has_error_shift(self) -> bool:
        """Whether the error on the test rows differs from that on rows like the training rows."""
        return self.shift is not None and self.shift.error_differs

    @property
    def _has_user_evidence(self) -> bool:
        return self._user_predictions is not None and not self._user_predictions.is_suspicious
