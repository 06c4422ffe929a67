"""The decision and the answers in JSON's types."""

from typing import Any

from parzax._bayes_risk import Scores, estimate_user_headroom
from parzax.report._summary import summarise_result
from parzax.selection import RiskResult


def serialise_decision(result: RiskResult) -> dict[str, Any]:
    """Return the first keys of `result.to_dict()`. Verdicts are for the result without leaks."""
    summary = summarise_result(result)
    basis = result.without_leaks or result
    fields: dict[str, Any] = {
        "decision": list(summary.decision),
        "recommendations": [
            recommendation._asdict() | {"description": step.description}
            for recommendation, step in zip(result.recommendations, summary.steps, strict=True)
        ],
        "answers": [answer._asdict() for answer in summary.answers],
        "leaks": [leak._asdict() for leak in result.leaks],
        "without_leaks": result.without_leaks and _serialise_estimates(result.without_leaks),
    }
    if basis._targets:
        fields["targets"] = list(map(_serialise_target, basis._target_scores))
    if basis._user_predictions is not None:
        fields["headroom"] = estimate_user_headroom(basis)._asdict()
    return fields


def _serialise_estimates(result: RiskResult) -> dict[str, Any]:
    names = ("risk", "interval", "held_out", "margin", "only_upper_bound")
    ceilings = {ceiling.metric: ceiling._asdict() for ceiling in result.usual_ceilings}
    return {name: getattr(result, name) for name in names} | {"ceilings": ceilings}


def _serialise_target(scores: Scores) -> dict[str, Any]:
    fields = scores.ceiling._asdict() | {"target": scores.target, "verdict": scores.verdict}
    if scores.comparison is not None:
        fields["predictions"] = scores.comparison.score
        fields["headroom"] = scores.comparison.headroom._asdict()
    return fields
