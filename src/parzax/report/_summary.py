"""A result in words, for the terminal, the page and JSON alike."""

from parzax import tables
from parzax.annotations import AnnotationRisk
from parzax.report import _decision
from parzax.report._annotations import summarise_annotations
from parzax.report._answers import answer_questions
from parzax.report._content import Summary
from parzax.report._numbers import (
    capitalise_sentence,
    choose_format,
    format_count,
    format_error,
    format_names,
)
from parzax.selection import BayesRisk, RiskResult


def summarise_result(result: RiskResult | AnnotationRisk) -> Summary:
    if isinstance(result, AnnotationRisk):
        return summarise_annotations(result)
    basis = result.without_leaks or result
    scores = basis._lead_scores
    caveats = _list_caveats(basis)
    answers = list(answer_questions(result))
    stated = {*caveats, *(answer.detail for answer in answers)}
    return Summary(
        decision=_decision.describe_decision(result),
        caveats=caveats,
        facts=_list_facts(result),
        metric=choose_format(scores.scorer, scores.ceiling).title,
        steps=[_decision.describe_step(result, step) for step in result.recommendations],
        answers=answers,
        notes=[note for note in basis.notes if note not in stated],
    )


def _list_caveats(result: RiskResult) -> list[str]:
    schema = result._extras.schema
    exclusions = {name: schema.left_out[name] for name in schema.unfit}
    caveats = tables.describe_exclusions(exclusions)
    if result.is_sample_too_small:
        reason = capitalise_sentence(_decision.describe_small_sample(result))
        caveats.insert(0, f"{reason}, so every figure here is rough.")
    if result.shift is not None:
        caveats.append(
            "The test rows differ from the training rows. What was reached is measured on the test "
            "rows, and the best possible holds for rows like the training rows."
        )
    if isinstance(result, BayesRisk):
        is_untested = (result.priors > 0) & (result._test_evidence.out_of_fold.outcomes.priors == 0)
        if is_untested.any():
            caveats.append(
                f"The test rows lack {format_names(list(result.classes[is_untested]))}, so their "
                "scores cannot show how well such rows are told from the others."
            )
    return caveats + [
        f"The risk is {format_error(result, other.risk)} if {other.premise}."
        for other in result.alternatives
        if other.risk != result.risk  # as for text, where only the interval depends on the premise
    ]


def _list_facts(result: RiskResult) -> dict[str, str]:
    basis = result.without_leaks or result
    value, low, high = (format_error(basis, error) for error in (basis.risk, *basis.interval))
    if isinstance(basis, BayesRisk):
        error_name = "error rate"
        label = format_count(len(basis.classes), "class", "classes")
    else:
        error_name = "mean squared error"
        label = "a numeric target"
    risk = f"{value} (95% interval {low} to {high}), the lowest {error_name} of any model"
    if basis.only_upper_bound:
        risk += "; only the upper limit is firm"
    size = f"{format_count(basis.rows, 'row')}, {format_count(basis.features, 'feature')}"
    held_out = f"{format_error(basis, basis.held_out)} by the models here"
    if basis.held_out < basis.risk and basis.shift is None:
        held_out += ", which is the Bayes risk within sampling noise"
    if basis is not result:
        held_out += f" ({format_error(result, result.held_out)} with the suspected leak)"
    facts = {"Bayes risk": risk, "Held-out error": held_out}
    if isinstance(basis, BayesRisk) and basis.costs is not None:
        cost = basis.ceiling("cost")
        cost_format = choose_format(basis._build_scorer("cost"), cost)
        facts["Least expected cost"] = cost_format.format_ceiling(cost)
    return facts | {"Data": f"{size}, {label}"}
