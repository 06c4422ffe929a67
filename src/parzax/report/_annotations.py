"""The report on annotators' votes alone, where there are no features."""

import numpy as np

from parzax.annotations import AnnotationRisk
from parzax.report._content import Answer, Cell, CellTable, Figures, Summary, choose_reply
from parzax.report._numbers import format_count

_VOTE_FACTOR = 4  # the report asks what so many times the votes would show
_USEFUL_WIDTH_RATIO = 0.75  # more votes help if they narrow the interval to this fraction
_MAX_LISTED_ITEMS = 15

METHOD = (
    "Each item's votes are taken for independent draws from its own class probabilities. The "
    "distribution of those probabilities over the items is fitted by maximum likelihood, and the "
    "interval holds the risk of every distribution that the votes do not reject."
)


def summarise_annotations(result: AnnotationRisk) -> Summary:
    totals = result.votes.counts.sum(axis=1)
    totals = totals[totals > 0]
    low, high = result.interval
    vote_count = _VOTE_FACTOR * max(2, int(np.median(totals)))
    width = result.predict_interval_width(vote_count)
    needs_votes = width < _USEFUL_WIDTH_RATIO * (high - low)
    disputed_count = len(result.ambiguous_items)
    step = "try a model, and judge it against this limit"
    if disputed_count:
        step = "review the most ambiguous items, since only clearer labels can raise this limit"
    disagreement = Answer(
        "items",
        "Do the annotators disagree?",
        choose_reply(is_yes=disputed_count > 0, is_no=True),
        f"They differ on {disputed_count:,} of {format_count(len(totals), 'item')}.",
    )
    more_votes = Answer(
        "votes",
        "Would more votes make the limit more precise?",
        choose_reply(is_yes=needs_votes, is_no=True),
        f"With {vote_count:,} votes for each item, the width of its interval would go from "
        f"{round(1 - low, 3) - round(1 - high, 3):.3f} to about {width:.3f}.",
    )
    classes = format_count(len(result.votes.classes), "class", "classes")
    interval = f"{100 * result.confidence:g}% interval {low:.2%} to {high:.2%}"
    return Summary(
        decision=[
            f"The best possible accuracy in predicting one more annotator is {1 - result.risk:.3f} "
            f"({1 - high:.3f} to {1 - low:.3f}), whatever the model and its features.",
            f"Next, {step}.",
        ],
        caveats=[],
        facts={
            "Bayes risk": f"{result.risk:.2%} ({interval}), from the annotators' disagreement",
            "Data": f"{format_count(len(totals), 'item')}, {totals.sum():,} votes, {classes}",
        },
        answers=[disagreement, more_votes],
    )


def build_annotation_figures(result: AnnotationRisk) -> dict[str, Figures]:
    votes = result.votes
    rows = []
    for index in result.ambiguous_items[:_MAX_LISTED_ITEMS]:
        counts = votes.counts[index]
        tally = ", ".join(f"{counts[j]} for {votes.classes[j]}" for j in np.flatnonzero(counts))
        risk = float(result.item_risks[index])
        item = Cell(str(votes.items[index]), is_name=True)
        rows.append([item, Cell(f"{risk:.0%}", bar=risk), Cell(tally, is_name=True)])
    table = CellTable(["Item", "Least error rate", "Votes"], rows)
    caption = "The most ambiguous items come first."
    return {"items": Figures(table=table, caption=caption)} if rows else {}
