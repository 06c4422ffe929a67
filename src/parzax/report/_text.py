"""The report for a terminal."""

from collections.abc import Sequence

from parzax.annotations import AnnotationRisk
from parzax.report._numbers import capitalise_sentence
from parzax.report._summary import summarise_result
from parzax.selection import RiskResult


def format_text(result: RiskResult | AnnotationRisk, answers: Sequence[str] = ()) -> str:
    """Return the report that printing a result shows: the decision first, and details last.

    Args:
        result: As for `page`.
        answers: Further sentences to show below the decision.
    """
    summary = summarise_result(result)
    steps = [
        f"  {rank}. {capitalise_sentence(step.description)}. [{step.gain}]"
        for rank, step in enumerate(summary.steps, 1)
    ]
    questions = [
        f"{answer.question} {capitalise_sentence(answer.reply)}.\n  {answer.detail}"
        for answer in summary.answers
    ]
    paragraphs = [
        summary.decision,
        summary.caveats,
        answers,
        [f"{title}: {fact}." for title, fact in summary.facts.items()],
        steps and [f"Steps, best first [expected gain in {summary.metric}]:", *steps],
        questions,
        summary.notes,
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
