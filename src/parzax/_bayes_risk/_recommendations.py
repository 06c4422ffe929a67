"""The next steps, ranked by what each is expected to gain."""

import enum
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from parzax import _diagnostics
from parzax._bayes_error import Estimate, compute_interval
from parzax._bayes_risk._scores import Scores
from parzax.tables import Exclusion

if TYPE_CHECKING:
    from parzax._bayes_risk._base_result import RiskResult

ROW_FACTOR = 4  # `COLLECT_ROWS` is about a table that is so many times as large


class Action(enum.StrEnum):
    """A step that may improve a score."""

    REMOVE_LEAK = "remove a leak"
    USE_ENCODER = "use an encoder"
    IMPROVE_MODEL = "improve the model"
    COLLECT_ROWS = "collect rows"
    MATCH_TEST_ROWS = "train on rows like the test rows"
    CORRECT_LABELS = "correct labels"
    FIND_COLUMNS = "find new columns"


class Recommendation(NamedTuple):
    """A step, and what it is expected to gain.

    Attributes:
        action: The step. It is a string too, such as `"collect rows"`.
        metric: The metric that the gain is in.
        gain: The expected improvement of the score. For a leak, it is by how much the leak
            overstates the score. None if these data cannot show it, as for columns that they lack.
        interval: The gain's 95% interval or, if it is None, all that is left to gain.
        columns: The columns that the step concerns, if any.
    """

    action: Action
    metric: str
    gain: float | None
    interval: tuple[float, float]
    columns: tuple[str, ...] = ()


def recommend_steps(result: "RiskResult") -> tuple[Recommendation, ...]:
    """Return the steps that apply to `result`, best first.

    Steps that change the estimate itself come first. The others follow by their expected gain.
    Only new columns can raise the ceiling, so they rank by what a target needs beyond it, and
    ahead of every negligible gain.
    """
    basis = result.without_leaks or result
    scores = basis._lead_scores
    required_gain = 0.0
    if scores.target is not None and not scores.ceiling.open_ended:
        required_gain = scores.compute_gain(scores.ceiling.value, scores.target)
    metric = scores.scorer.name
    remaining_loss = max(map(scores.scorer.compute_loss, scores.ceiling.interval))
    steps = [Recommendation(Action.FIND_COLUMNS, metric, None, (0, remaining_loss))]
    steps += [
        Recommendation(action, metric, *gain) for action, gain in _estimate_gains(basis, scores)
    ]
    column_priority = max(required_gain, scores.negligible_gain)
    steps.sort(key=lambda step: -(column_priority if step.gain is None else step.gain))
    return (*_recommend_leak_removal(result), *_recommend_better_data(basis, scores), *steps)


def _recommend_leak_removal(result: "RiskResult") -> Iterator[Recommendation]:
    if result.without_leaks is None:
        return
    scores = result.without_leaks._lead_scores
    with_leak = result._lead_scores.ceiling
    gain = max(0, scores.compute_gain(scores.ceiling.reached, with_leak.reached))
    margin = np.hypot(scores.ceiling.margin, with_leak.margin)
    max_gain = scores.scorer.compute_loss(scores.ceiling.reached)
    interval = compute_interval(gain, margin, bounds=(0, max_gain))
    columns = tuple(name for leak in result.leaks for name in leak.columns)
    yield Recommendation(Action.REMOVE_LEAK, scores.scorer.name, gain, interval, columns)


def _recommend_better_data(result: "RiskResult", scores: Scores) -> Iterator[Recommendation]:
    """Yield the steps without which the estimate is unreliable, and whose gain is thus unknown."""
    metric = scores.scorer.name
    interval = (0, scores.scorer.compute_loss(scores.ceiling.reached))
    schema = result._extras.schema
    columns = [name for name, reason in schema.left_out.items() if reason == Exclusion.IMAGE_PATHS]
    columns += [
        feature.name
        for feature in schema.features
        if feature.kind == "text" and feature.encoder is None
    ]
    if columns:
        yield Recommendation(Action.USE_ENCODER, metric, None, interval, tuple(columns))
    if result.is_sample_too_small:
        yield Recommendation(Action.COLLECT_ROWS, metric, None, interval)


def _estimate_gains(result: "RiskResult", scores: Scores) -> Iterator[tuple[Action, Estimate]]:
    scorer = scores.scorer
    evidence = result._evidence[0]
    yield Action.IMPROVE_MODEL, _estimate_model_gain(scores)
    if not result.is_sample_too_small:
        row_factor = ROW_FACTOR / result._training_fraction
        row_gain = _diagnostics.extrapolate_gain(scorer, evidence, scores.ceiling, row_factor)
        yield Action.COLLECT_ROWS, row_gain
    if (label_gain := result._estimate_label_gain(scorer)) is not None:
        yield Action.CORRECT_LABELS, label_gain
    if result.shift is not None and result.shift.error_differs and result.shift.error > 0:
        without_shift = scorer.estimate_ceiling(evidence, result._estimate)
        gain = max(0, scores.compute_gain(scores.ceiling.reached, without_shift.reached))
        margin = np.hypot(scores.ceiling.margin, without_shift.margin)
        interval = compute_interval(
            gain, margin, bounds=(0, scorer.compute_loss(scores.ceiling.reached))
        )
        yield Action.MATCH_TEST_ROWS, Estimate(gain, interval)


def _estimate_model_gain(scores: Scores) -> Estimate:
    """A model is expected to gain what the stack has over it, and at most what the ceiling has."""
    if scores.comparison is None:
        best_limit = min(scores.ceiling.interval, key=scores.scorer.compute_loss)
        return Estimate(
            0.0, (0.0, max(0.0, scores.compute_gain(scores.ceiling.reached, best_limit)))
        )
    gain, (low, _) = scores.comparison.deficit
    high = scores.comparison.headroom.interval[1]
    return Estimate(max(gain, 0.0), (max(low, 0.0), max(high, gain)))
