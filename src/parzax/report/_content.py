"""What a report holds, whatever it is about and however it is shown."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import NamedTuple


class Reply(enum.StrEnum):
    YES = "yes"
    NO = "no"
    CANNOT_TELL = "cannot tell"


def choose_reply(*, is_yes: bool, is_no: bool) -> Reply:
    """Return `CANNOT_TELL` unless the data settle the question one way or the other."""
    if is_yes:
        return Reply.YES
    return Reply.NO if is_no else Reply.CANNOT_TELL


class Answer(NamedTuple):
    topic: str  # a key for programs, and for the figures that go with it
    question: str
    reply: Reply
    detail: str


class Step(NamedTuple):
    description: str  # an imperative clause, without a capital or a full stop
    gain: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Summary:
    """All of a report but its figures.

    Attributes:
        decision: At most three sentences: any leak, the verdict, and the best next step.
        caveats: Sentences that qualify the verdict.
        facts: The Bayes risk and the size of the data, by their titles.
        metric: The title of the metric that gains are in.
        steps: The next steps, best first.
        answers: One for each question.
        notes: How the data were read.
    """

    decision: Sequence[str]
    caveats: Sequence[str]
    facts: dict[str, str]
    metric: str = ""
    steps: Sequence[Step] = ()
    answers: Sequence[Answer]
    notes: Sequence[str] = ()


class Cell(NamedTuple):
    text: str
    bar: float | None = None  # the length of a bar beside it, from 0 to 1
    is_name: bool = False  # whether it is the user's text, which may be of any length


class CellTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


class Line(NamedTuple):
    style: str  # a class of the style sheet
    label: str
    points: list[tuple[float, float]]  # in the unit square


class Chart(NamedTuple):
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Figures:
    """What the page shows below one answer."""

    table: CellTable | None = None
    charts: Sequence[Chart] = ()
    caption: str = ""
