"""The options that say how to read a table, and which columns to use."""

import functools
import io
import re
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

import parzax
from parzax.cli._running import convert_to_cli_error

if TYPE_CHECKING:
    from parzax.tables import Labelled, Table

_ROLES = ("groups", "weights", "counts", "predictions")
_NAMED_ENTRY = re.compile(r"\s*(.+?)\s*=\s*([-+.\deE]+)\s*(?:[,;]|$)")


def add_table_options(command: Callable) -> Callable:
    """Give a command FILE and the options for reading it.

    It receives `file`, and `read`, which takes the arguments of `tables.read` by keyword.
    """

    @click.argument("file")
    @click.option("--sheet", help="A workbook's, by name or number.  [default: the first visible]")
    @click.option("--encoding", default="utf-8", help="Of the text.  [default: UTF-8]")
    @click.option("--delimiter", help="Between cells.  [default: detected]")
    @click.option("--decimal", type=click.Choice([".", ","]), help="The mark in cells like 1,234.")
    @click.option("--day-first/--month-first", default=None, help="In dates like 01/02/2024.")
    @click.option(
        "--max-year",
        type=click.IntRange(1000, 9999),
        help="The latest year in dates like 15/03/55.",
    )
    @click.option(
        "--header/--no-header", default=None, help="Whether columns are named.  [default: detected]"
    )
    @functools.wraps(command)
    def run_command(file: str, **options: Any) -> None:
        settings = {name: options.pop(name) for name in parzax.tables.Dialect._fields}
        read = functools.partial(
            parzax.tables.read, path=file, dialect=parzax.tables.Dialect(**settings)
        )
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as in a file, whatever the locale
        with convert_to_cli_error("standard input" if file == "-" else file):
            command(file=file, read=read, **options)

    return run_command


def add_feature_options(command: Callable) -> Callable:
    """Give a command the options that `choose_labelled_rows` takes, and `seed`."""
    options = [
        click.option(
            "--label", metavar="COLUMN", help="The column of the classes.  [default: the last]"
        ),
        click.option(
            "--groups", metavar="COLUMN", help="Rows that agree here are held out together."
        ),
        click.option("--independent", is_flag=True, help="Skip the search for dependent rows."),
        click.option("--weights", metavar="COLUMN", help="Each row's relative weight."),
        click.option(
            "--counts", metavar="COLUMN", help="How many observations each row stands for."
        ),
        click.option("--priors", metavar="A=0.9,B=0.1", help="The class priors in deployment."),
        click.option(
            "--categories",
            metavar="COLUMN",
            multiple=True,
            help="Its numbers are codes. Repeatable.",
        ),
        click.option("--exact-labels", is_flag=True, help="Keep a and A apart, and NA as a class."),
        click.option("--drop", metavar="COLUMN", multiple=True, help="Not a feature. Repeatable."),
        click.option(
            "--keep", metavar="COLUMN", multiple=True, help="Not an identifier. Repeatable."
        ),
        click.option(
            "--encoder",
            "encoders",
            metavar="COLUMN=MODEL",
            multiple=True,
            help="Embed its texts or images with this pretrained model. Repeatable.",
        ),
        click.option(
            "--costs", metavar="A:B=5,...", help="The cost of taking class A for B.  [default: 1]"
        ),
        click.option(
            "--seed", default=0, type=click.IntRange(0), help="The same seed, the same result."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def choose_labelled_rows(
    table: "Table", label: str | None, priors: str | None, costs: str | None, **choices: Any
) -> tuple["Labelled", dict[str, Any]]:
    """Return the features and labels, and the options of `bayes_risk` that go with them."""
    roles = {role: name for role in _ROLES if (name := choices.pop(role, None))}
    independent = choices.pop("independent")
    for option in ("drop", "keep", "categories"):
        choices[option] = find_column_names(table, choices[option])
    choices["encoders"] = _parse_encoders(table, choices["encoders"])
    data = parzax.tables.choose(table, label, roles=roles, **choices)
    options: dict[str, Any] = data.roles | {"independent": independent}
    options.pop("predictions", None)
    if data.is_regression:
        if priors or costs:
            raise ValueError(f"--priors and --costs are for classes, but {data.label!r} is numeric")
        return data, options
    classes = parzax.tables.encode_labels(data.labels, exact=True).classes.tolist()
    options["exact_labels"] = True  # `choose` has already given each label one spelling
    if priors:
        options["priors"] = _parse_priors(priors, classes)
    if costs:
        options["costs"] = _parse_costs(costs, classes)
    return data, options


def find_column_names(table: "Table", entries: Sequence[str]) -> list[str]:
    """Return the columns that an option names, one by one or separated by commas."""
    name_lists = ([item] if item in table.names else item.split(",") for item in entries)
    return [table.find(name) for names in name_lists for name in names]


def describe_columns(data: "Labelled") -> str:
    """Return a sentence that names the label and the features."""
    names = parzax.tables.join_names([repr(feature.name) for feature in data.features])
    return f"Label: {data.label!r}. Features: {names}."


def _parse_encoders(table: "Table", entries: Sequence[str]) -> dict[str, str]:
    """Parse `COLUMN=MODEL` entries. Without a name, it is the one column of text or images."""
    encoders = {}
    for entry in entries:
        name, _, model = entry.rpartition("=")
        names = [table.find(name)] if name else parzax.tables.find_unstructured_columns(table)
        if len(names) != 1 or not model.strip():
            raise ValueError(f"--encoder takes COLUMN=MODEL, not {entry!r}")
        encoders[names[0]] = model.strip()
    return encoders


def _parse_priors(text: str, classes: list[str]) -> list[float]:
    """Parse `A=0.9,B=0.1`, or numbers in the order of the classes."""
    entries = _parse_entries("--priors", text, classes)
    if len(entries) != len(classes):
        raise ValueError(f"--priors needs a prior for each class: {', '.join(classes)}")
    return [entries[name] for name in classes]


def _parse_costs(text: str, classes: list[str]) -> list[list[float]]:
    """Parse `A:B=5`, or the whole matrix, row by row."""
    pairs = [f"{true}:{predicted}" for true in classes for predicted in classes]
    entries = _parse_entries("--costs", text, pairs)
    return [
        [entries.get(f"{true}:{predicted}", float(true != predicted)) for predicted in classes]
        for true in classes
    ]


def _parse_entries(option: str, text: str, names: list[str]) -> dict[str, float]:
    """Parse `name=number` entries, or one number for each of `names`. No text may be left over."""
    entries = _NAMED_ENTRY.findall(text)
    for name, _ in entries:
        if name not in names:
            raise ValueError(f"{option} names {name!r}, which is not among {names[:12]}")
    usage = (
        f"{option} takes entries like {names[1]}=0.5, each once, or {len(names)} numbers, with "
        f"decimal points and without thousands separators; not {text!r}"
    )
    if entries and (_NAMED_ENTRY.sub("", text).strip() or len(dict(entries)) < len(entries)):
        raise ValueError(usage)
    try:
        pairs = entries or zip(names, re.split("[,;]", text), strict=True)
        return {name: float(value) for name, value in pairs}
    except ValueError:
        raise ValueError(usage) from None
