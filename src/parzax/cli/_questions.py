"""The options of `parzax risk` that ask more than the risk. All are checked before the search."""

__lazy_modules__ = ["numpy"]

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click
import numpy as np

import parzax
from parzax.cli import _reading

if TYPE_CHECKING:
    from parzax.selection import Estimate, RiskResult
    from parzax.tables import Labelled, Table

_NUMBER = r"(\d*\.?\d+)\s*(%?)"
_TARGET = re.compile(rf"\s*([a-z12_ -]+?)\s*(?:@\s*{_NUMBER})?\s*=\s*{_NUMBER}\s*")


class TargetQuestion(NamedTuple):
    metric: str
    value: float
    options: dict[str, Any]  # of `ceiling`


class Answers(NamedTuple):
    result: Any  # with the targets and the predictions
    sentences: list[str]  # on what the result's own report lacks
    figures: dict[str, Any]  # the same in JSON's types


class Questions(NamedTuple):
    target: tuple[str, ...]
    positive: str | None
    predictions: str | None
    project: tuple[int, ...]
    column_value: tuple[str, ...]

    def prepare_answers(
        self, table: "Table", data: "Labelled", options: dict[str, Any]
    ) -> Callable[["RiskResult"], Answers]:
        """Check the questions, and return the function that answers them from the result.

        Args:
            table: The file.
            data: Its labelled rows.
            options: The arguments that the result will be estimated with.
        """
        classes = []
        if not data.is_regression:
            classes = parzax.tables.encode_labels(data.labels, exact=True).classes.tolist()
        if self.positive is not None and self.positive not in classes:
            raise ValueError(
                f"--positive is {self.positive!r}, not one of the classes {classes[:12]}"
            )
        targets = [
            _parse_regression_target(text)
            if data.is_regression
            else _parse_class_target(text, self.positive, options.get("costs"))
            for text in self.target
        ]
        predictions = None
        if self.predictions:
            predictions = _read_prediction_column(
                table, self.predictions, data, classes, options.get("cv")
            )
        column_sets = [_reading.find_column_names(table, [names]) for names in self.column_value]
        if unused := [names for names in column_sets if not data.x.schema.places(names)]:
            raise ValueError(f"--column-value names {unused[0][0]!r}, which is not a feature")
        return functools.partial(
            _answer_questions,
            targets=targets,
            predictions=predictions,
            row_counts=self.project,
            column_sets=column_sets,
            estimate_column_value=functools.partial(_estimate_column_value, data, options),
        )


def add_question_options(command: Callable) -> Callable:
    """Give a command these options. It receives them as `questions`."""

    @click.option(
        "--target",
        metavar="METRIC=VALUE",
        multiple=True,
        help="Is it feasible? As in auc=0.9, or recall@0.8=0.5 at that precision. Repeatable.",
    )
    @click.option("--positive", metavar="CLASS", help="For --target.  [default: the rarer of two]")
    @click.option("--predictions", metavar="COLUMN", help="A model's held-out predictions.")
    @click.option(
        "--project",
        metavar="ROWS",
        type=click.IntRange(1),
        multiple=True,
        help="What error would so many rows give? Repeatable.",
    )
    @click.option(
        "--column-value",
        metavar="A,B",
        multiple=True,
        help="How much does the risk rise without these? Repeatable.",
    )
    @functools.wraps(command)
    def run_command(**options: Any) -> None:
        command(questions=Questions(*map(options.pop, Questions._fields)), **options)

    return run_command


def _answer_questions(
    result: "RiskResult",
    *,
    targets: list[TargetQuestion],
    predictions: Any,
    row_counts: tuple[int, ...],
    column_sets: list[list[str]],
    estimate_column_value: Callable[["RiskResult", list[str]], "Estimate"],
) -> Answers:
    answered = result if predictions is None else result.with_predictions(predictions)
    for metric, value, metric_options in targets:
        answered = answered.with_target(metric, value, **metric_options)
    sentences = []
    figures: dict[str, Any] = {}
    for row_count in row_counts:
        error = (answered.without_leaks or answered).projected(row_count)
        sentences.append(f"With {row_count:,} rows, expect a held-out error of {error}.")
        figures.setdefault("projected", []).append({"rows": row_count} | error._asdict())
    for names in column_sets:
        increase = estimate_column_value(result, names)
        sentences.append(f"Without {', '.join(map(repr, names))}, the risk rises by {increase}.")
        figures.setdefault("column_values", []).append({"columns": names} | increase._asdict())
    return Answers(answered, sentences, figures)


def _estimate_column_value(
    data: "Labelled", options: dict[str, Any], result: "RiskResult", names: list[str]
) -> "Estimate":
    """Beside a leak no other column has any value, so leaks are left out unless asked about."""
    x = data.x
    leaks = {name: parzax.tables.Exclusion.LEAK for leak in result.leaks for name in leak.columns}
    if result.without_leaks is not None and leaks.keys().isdisjoint(names):
        x = parzax.tables.exclude_columns(x, leaks)
        result = result.without_leaks
    arguments = {name: value for name, value in options.items() if name != "costs"}
    return parzax.selection.column_value(x, columns=names, result=result, **arguments)


def _parse_target(text: str) -> tuple[str, float | None, float]:
    """Return the metric, the precision that goes with it, and the value."""
    if not (match := _TARGET.fullmatch(text.lower())):
        raise ValueError(f"--target takes a metric and a value, as in auc=0.9, not {text!r}")
    name, precision_text, precision_unit, number, unit = match.groups()
    precision = None
    if precision_text is not None:
        precision = float(precision_text) / (100 if precision_unit else 1)
    return re.sub("[ -]", "_", name), precision, float(number) / (100 if unit else 1)


def _parse_class_target(text: str, positive: str | None, costs: Any) -> TargetQuestion:
    from parzax._diagnostics import ClassificationScorer, MetricOptions, check_target

    name, precision, value = _parse_target(text)
    scorer = ClassificationScorer(name, MetricOptions(precision=precision, costs=costs))
    check_target(name, scorer.perfect, value)
    return TargetQuestion(name, value, {"positive": positive, "precision": precision})


def _parse_regression_target(text: str) -> TargetQuestion:
    from parzax._diagnostics import REGRESSION_METRICS, RegressionScorer, check_target

    name, precision, value = _parse_target(text)
    if name not in REGRESSION_METRICS or precision is not None:
        metrics = ", ".join(REGRESSION_METRICS)
        raise ValueError(f"--target for a numeric label takes one of {metrics}, not {text!r}")
    check_target(name, RegressionScorer(name).perfect, value)
    return TargetQuestion(name, value, {})


def _read_prediction_column(
    table: "Table", column: str, data: "Labelled", classes: list[Any], splits: Any
) -> np.ndarray:
    """Return the column's labels or, if it holds other numbers, those.

    With `splits`, pairs of training and test indices, only test rows need a prediction.
    """
    from parzax._diagnostics import read_predictions

    column = table.find(column)
    cells = data.roles["predictions"]
    is_missing = cells == ""
    test_rows = np.arange(len(cells)) if splits is None else np.hstack([test for _, test in splits])
    if len(missing := test_rows[is_missing[test_rows]]):
        raise ValueError(f"{table.describe_cell(column, data.rows[missing.min()])}: missing")
    if data.is_regression:
        return table.numbers(column)[data.rows]
    if not np.isin(cells[~is_missing], classes).all() and table.column(column).dtype.kind == "f":
        cells = table.numbers(column)[data.rows]
    read_predictions(cells, np.array(classes), np.zeros((len(cells), len(classes))))
    return cells
