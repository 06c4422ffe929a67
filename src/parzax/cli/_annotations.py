"""`parzax annotations`."""

__lazy_modules__ = ["numpy"]

import dataclasses
import json
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click
import numpy as np

import parzax
from parzax.cli import _reading, _votes, _writing

if TYPE_CHECKING:
    from parzax.annotations import AnnotationRisk, VoteCounts
    from parzax.tables import Table

_ITEM_NAME = re.compile(r"(?i)id|(item|task|question|example|sample|image)([\W_]*id)?")
_LABEL_NAME = re.compile(r"(?i)vote|label|rating|answer|response|annotation")
_LAYOUT_DESCRIPTIONS = {
    "counts": "vote counts",
    "annotators": "annotators' labels",
    "votes": "the item and the label of each vote",
}
_LISTED_ITEM_COUNT = 10
_VOTE_MULTIPLES = (2, 4)


@click.command(short_help="Estimate the lowest error rate from several annotators' votes.")
@click.option("--item", metavar="COLUMN", help="Identifies the items.  [default: by its name]")
@click.option("--label", metavar="COLUMN", help="The votes, in a table of one row for each vote.")
@click.option(
    "--columns",
    metavar="COLUMN",
    multiple=True,
    help="Counts or annotators' labels, by name or as 'votes_*'. Repeatable.",
)
@click.option("--drop", metavar="COLUMN", multiple=True, help="Holds no votes. Repeatable.")
@click.option(
    "--layout",
    type=click.Choice(["counts", "annotators"]),
    help="What the columns hold.  [default: detected]",
)
@click.option("--exact-labels", is_flag=True, help="Keep a and A apart, and NA as a class.")
@click.option("--confidence", default=0.9, type=click.FloatRange(0.5, 0.999), help="[default: 0.9]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the text.")
@click.option("--rows", metavar="CSV", help="Write each item's risk and vote counts.")
@click.option("--report", metavar="HTML", help="Write a page that can be sent on.")
@_reading.add_table_options
def annotations(
    file: str,
    read: Callable,
    confidence: float,
    as_json: bool,
    rows: str | None,
    report: str | None,
    **choices: Any,
) -> None:
    """Estimate the lowest error rate in predicting one more annotator's label.

    FILE has one column of counts for each class, one column of labels for each annotator, or one
    row for each vote.
    """
    _writing.check_outputs([file], rows, report)
    votes, names = _read_votes(read(), **choices)
    result = parzax.annotations.estimate_risk(votes, confidence=confidence)
    summary = _summarize_result(result) | {"layout": votes.layout, "columns": names}
    _writing.echo_text(
        json.dumps(summary, indent=2) if as_json else _format_summary(result, summary)
    )
    if report:
        _writing.save_text(report, parzax.report.page(result))
    if rows:
        header = ["item", "risk", *(f"votes({label})" for label in votes.classes)]
        columns = [votes.items, result.item_risks.astype("float32"), *votes.counts.T]
        _writing.save_table(rows, header, columns)


def _read_votes(
    table: "Table",
    item: str | None,
    label: str | None,
    columns: Sequence[str],
    drop: Sequence[str],
    layout: Any,
    exact_labels: bool,
) -> tuple["VoteCounts", list[str]]:
    """Return the votes, and the names of the columns that hold them."""
    dropped = _votes.match_columns(table, drop)
    names = [name for name in table.names if name not in dropped]
    item = table.find(item) if item else next(filter(_ITEM_NAME.fullmatch, names), None)
    items = table.text(item) if item else np.arange(1, table.size + 1)
    names = [name for name in names if name != item]
    has_repeated_items = len(set(items)) < table.size
    if label or (has_repeated_items and not columns and not layout):
        if item is None:
            raise ValueError("--label needs --item, the column that identifies each vote's item")
        label = table.find(label) if label else _find_label_column(names, item)
        labels = table.labels(label, exact_labels)
        return parzax.annotations.count_votes(labels, items=items), [item, label]

    names = _votes.match_columns(table, columns) or _find_vote_columns(table, names)
    if len(names) < 2:
        raise ValueError(
            f"votes need two columns, not {names}: give --columns, or --item and --label"
        )
    votes = _votes.count_column_votes(table, names, layout, exact_labels)
    return dataclasses.replace(votes, items=items), names


def _find_label_column(names: list[str], item: str) -> str:
    candidates = list(filter(_LABEL_NAME.fullmatch, names)) or names
    if len(candidates) != 1:
        raise ValueError(
            f"{item!r} repeats, so each row seems to be one vote: give its column as --label, "
            "or give --layout if each row is an item"
        )
    return candidates[0]


def _find_vote_columns(table: "Table", names: list[str]) -> list[str]:
    """Return the columns that are named like votes, or else all but identifiers and free text."""
    if named := _votes.find_named_vote_columns(names):
        return named
    schema = parzax.tables.dataset(table).schema
    texts = [feature.name for feature in schema.features if feature.kind == "text"]
    return [name for name in names if name not in (*schema.unfit, *texts)]


def _summarize_result(result: "AnnotationRisk") -> dict[str, Any]:
    votes = result.votes
    totals = votes.counts.sum(axis=1)
    median_votes = int(np.median(totals[totals > 0]))
    vote_counts = [multiple * max(2, median_votes) for multiple in _VOTE_MULTIPLES]
    ambiguous_items = [
        {
            "item": str(votes.items[row]),
            "risk": float(result.item_risks[row]),
            "votes": {
                str(votes.classes[column]): int(votes.counts[row, column])
                for column in np.flatnonzero(votes.counts[row])
            },
        }
        for row in result.ambiguous_items[:_LISTED_ITEM_COUNT]
    ]
    return result.to_dict() | {
        "interval_widths": {count: result.predict_interval_width(count) for count in vote_counts},
        "ambiguous_items": ambiguous_items,
    }


def _format_summary(result: "AnnotationRisk", summary: dict[str, Any]) -> str:
    lower, upper = result.interval
    lines = [str(result), "", f"The interval is {100 * (upper - lower):.1f} points wide."]
    for vote_count, width in summary["interval_widths"].items():
        lines.append(
            f"With {vote_count:,} votes for each item it would be about {100 * width:.1f}."
        )
    if summary["ambiguous_items"]:
        lines += ["", "The most ambiguous items:"]
    for entry in summary["ambiguous_items"]:
        votes = ", ".join(f"{count} for {label!r}" for label, count in entry["votes"].items())
        lines.append(f"  {entry['item']!r}: risk {entry['risk']:.0%}; {votes}")
    columns = ", ".join(map(repr, summary["columns"]))
    lines += ["", f"Read as {_LAYOUT_DESCRIPTIONS[summary['layout']]}: {columns}."]
    return "\n".join(lines)
