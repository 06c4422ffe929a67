"""`parzax risk`."""

__lazy_modules__ = ["numpy"]

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

import parzax
from parzax.cli import _protocol, _questions, _reading, _running, _votes, _writing

if TYPE_CHECKING:
    from parzax.selection import BayesRisk, RegressionRisk, RiskResult
    from parzax.tables import Labelled, Table


@click.command(short_help="Estimate the lowest error that any model could reach.")
@_reading.add_feature_options
@_questions.add_question_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the text.")
@click.option("--report", metavar="HTML", help="Write a page that can be sent on.")
@click.option("--plot", metavar="IMAGE", help="Draw the learning curve, columns and classes.")
@click.option("--rows", metavar="CSV", help="Write each row's held-out prediction.")
@click.option(
    "--time-limit",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    help="Try fewer models, so as to finish in about this time.",
)
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="Is the label classes or a number?  [default: a number if it has many numeric values]",
)
@click.option(
    "--layout",
    type=click.Choice(["counts", "annotators"]),
    help="What a --label of several columns, such as 'votes_*', holds.  [default: detected]",
)
@click.option("--test", metavar="FILE", help="A fixed test set, which no model learns from.")
@click.option("--time", metavar="COLUMN", help="Test each period after training on earlier ones.")
@click.option("--jobs", metavar="N", type=click.IntRange(1), help="Cores to use.  [default: all]")
@_reading.add_table_options
def risk(
    file: str,
    read: Callable,
    questions: _questions.Questions,
    as_json: bool,
    report: str | None,
    plot: str | None,
    rows: str | None,
    seed: int,
    time_limit: float | None,
    jobs: int | None,
    test: str | None,
    **choices: Any,
) -> None:
    """Estimate the lowest error that any model could reach on FILE."""
    _writing.check_outputs([file, test] if test else [file], report, plot, rows)
    _writing.check_figure(plot)
    choices["predictions"] = questions.predictions
    if test is None:
        table, data, options = _read_problem(read(), **choices)
    else:
        table, data, options = _read_problem_with_test_set(file, test, read, choices)
    options |= {"time_limit": time_limit, "n_jobs": jobs}
    answer = questions.prepare_answers(table, data, options | {"seed": seed})
    with _running.show_progress() as progress:
        estimate: Callable = (
            parzax.estimate_regression_risk if data.is_regression else parzax.bayes_risk
        )
        result = estimate(data.x, seed=seed, progress=progress, **options)
    result, sentences, figures = answer(result)
    if as_json:
        constant_count = list(data.left_out.values()).count(parzax.tables.Exclusion.CONSTANT)
        figures |= {"label": data.label, "features": len(data.features) + constant_count}
        figures |= {"task": "regression" if data.is_regression else "classification"}
        figures |= {"suspects": (data.rows[result.suspects] + 1).tolist()}
        _writing.echo_text(json.dumps(result.to_dict() | figures, indent=2))
    else:
        parts = (parzax.report.format_text(result, sentences), _reading.describe_columns(data))
        _writing.echo_text("\n\n".join(parts))
    if report:
        title = f"Predicting {data.label!r} in {'a table' if file == '-' else Path(file).name}"
        page = result.to_html(title=title, answers=sentences, row_names=data.rows + 1)
        _writing.save_text(report, page)
    if rows:
        save_rows = _save_regression_rows if data.is_regression else _save_rows
        save_rows(rows, table, data, result)
    if plot:
        _writing.save_figure(parzax.plots.report(result, data.x), plot)


def _read_problem(
    table: "Table", time: str | None, layout: str | None, **choices: Any
) -> tuple["Table", "Labelled", dict[str, Any]]:
    """Return the table, its labelled rows, and the estimator's arguments from `y` on."""
    votes = None
    if vote_columns := _find_label_votes(table, choices):
        votes = _votes.read_label_votes(table, vote_columns, layout, choices["exact_labels"])
        table, label = _votes.replace_votes_by_majority(table, vote_columns, votes)
        choices |= {"label": label, "task": "classification", "exact_labels": True}
    elif layout:
        raise ValueError("--layout is for a --label of several columns, such as 'votes_*'")
    data, options = _reading.choose_labelled_rows(table, **choices)
    if time is not None:
        data, options["cv"] = _protocol.split_by_time(table, data, time)
        options |= {role: values for role, values in data.roles.items() if role in options}
    options["y"] = data.labels
    if votes is not None:
        counts = votes.counts[data.rows]
        options["y"] = dataclasses.replace(votes, counts=counts, items=data.rows + 1)
    return table, data, options


def _read_problem_with_test_set(
    file: str, test: str, read: Callable, choices: dict[str, Any]
) -> tuple["Table", "Labelled", dict[str, Any]]:
    """Return what `_read_problem` does, for the rows of both files. They are numbered as one."""
    if choices["time"] is not None:
        raise ValueError("--test and --time each choose the test rows; give only one")
    train_table = read()
    with _running.convert_to_cli_error(test):
        test_table = read(path=test)
        if choices["encoders"] and test_table.directory != train_table.directory:
            test_table = parzax.tables.resolve_image_paths(test_table)
        joined = _protocol.append_test_rows(train_table, test_table, choices["predictions"])
    with _running.convert_to_cli_error(f"{file} followed by {test}"):
        table, data, options = _read_problem(joined, **choices)
    with _running.convert_to_cli_error(test):
        options["cv"] = _protocol.split_at_test_rows(data, train_table, test_table)
    return table, data, options


def _find_label_votes(table: "Table", choices: dict[str, Any]) -> list[str]:
    """Return the columns of the label, if it has several. By default they end the table."""
    if choices["label"] is not None:
        names = _votes.match_columns(table, [choices["label"]])
        if len(names) > 1 and choices["task"] == "regression":
            raise ValueError("--label names several columns, but a numeric target has one")
        return names if len(names) > 1 else []
    dropped = _reading.find_column_names(table, choices["drop"])
    candidates = [name for name in table.names if name not in dropped]
    return _votes.find_default_vote_columns(candidates) if choices["task"] is None else []


def _save_rows(path: str, table: "Table", data: "Labelled", result: "BayesRisk") -> None:
    """A row without a label gets the probabilities of the model of all the others."""
    posterior = np.empty((table.size, len(result.classes)), np.float32)
    labels = np.full(table.size, "", object)
    doubt = np.full(table.size, np.nan, np.float32)
    posterior[data.rows] = result.posterior
    labels[data.rows] = data.labels
    doubt[data.rows] = result.doubt
    if len(unlabelled_rows := np.flatnonzero(labels == "")):
        features = result.model.read(table)[unlabelled_rows]
        posterior[unlabelled_rows] = result.model.probabilities(features)
    columns = {"label": labels, "doubt": doubt, "suspect": _flag_suspects(table, data, result)}
    _writing.save_rows(path, table, result.model, posterior, **columns)


def _save_regression_rows(
    path: str, table: "Table", data: "Labelled", result: "RegressionRisk"
) -> None:
    targets, predictions = np.full((2, table.size), np.nan)
    targets[data.rows] = result.targets
    predictions[data.rows] = result.predictions
    flags = _flag_suspects(table, data, result)
    columns = {"label": targets, "predicted": predictions, "suspect": flags}
    _writing.save_row_results(path, table, data.x.schema, columns)


def _flag_suspects(table: "Table", data: "Labelled", result: "RiskResult") -> "np.ndarray":
    """Return 1 for each row of `table` whose label may be wrong, and 0 for the others."""
    return np.isin(np.arange(table.size), data.rows[result.suspects]).astype(int)
