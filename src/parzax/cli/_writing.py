"""Outputs, checked before the work and written whole after it."""

__lazy_modules__ = ["numpy"]

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

import parzax
from parzax._utils.files import write_atomically
from parzax.cli._running import convert_to_cli_error, translate_arguments

if TYPE_CHECKING:
    from parzax.selection import Classifier
    from parzax.tables import Schema, Table


def check_outputs(inputs: Sequence[str], *outputs: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    paths = [Path(output) for output in outputs if output]
    if not paths:
        return
    input_stats = [os.stat(sys.stdin.fileno() if path == "-" else path) for path in inputs]
    if len({path.resolve() for path in paths}) < len(paths):
        raise click.ClickException(f"{paths[0]}: two outputs have this name")
    for path in paths:
        if path.is_file() and any(os.path.samestat(path.stat(), stat) for stat in input_stats):
            raise click.ClickException(
                f"{path}: this is an input; choose another name for the output"
            )
        if path.is_dir():
            raise click.ClickException(f"{path}: this is a directory")
        if not path.resolve().parent.is_dir():
            raise click.ClickException(f"{path}: no such directory")


def check_figure(path: str | None) -> None:
    """Refuse a figure of an unknown format, or without Matplotlib."""
    if path is None:
        return
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.ClickException(f"{path}: a figure's name must end in .png, .svg or .pdf")
    try:
        import matplotlib
    except ImportError:
        raise click.ClickException("--plot needs Matplotlib: pip install matplotlib") from None
    matplotlib.use("agg")


def save_figure(figure: Any, path: str) -> None:
    """Write a Matplotlib figure."""
    with _write_file(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150)


def save_text(path: str, text: str) -> None:
    """Write text in UTF-8."""
    with _write_file(path) as temporary_path:
        temporary_path.write_text(text, "utf-8")


def save_table(path: str | None, names: Sequence[str], columns: Sequence[Any]) -> None:
    """Write columns as Parquet if `path` says so, and otherwise as CSV. None is standard output."""
    if path is not None and Path(path).suffix.lower() in parzax.tables.PARQUET_SUFFIXES:
        with _write_file(path) as temporary_path:
            parzax.tables.write_parquet(temporary_path, names, columns)
        return
    if path is None:
        with _write_standard_output():
            parzax.tables.write_csv(sys.stdout, names, columns)
    else:
        with (
            _write_file(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            parzax.tables.write_csv(file, names, columns)
    if escaped_count := parzax.tables.count_escaped_cells(names, columns):
        note = (
            f"Put ' before {escaped_count:,} cell(s) that a spreadsheet would run as formulas. "
            "A .parquet output keeps them exact."
        )
        echo_notes([note])


def save_rows(
    path: str | None, table: "Table", model: "Classifier", posterior: Any, **others: Any
) -> None:
    """Write each row's number, identifiers, class and probabilities, and the `others`."""
    results = {"label": others.pop("label")} if "label" in others else {}
    results |= {"predicted": model.decide(posterior)} | others
    for label, probabilities in zip(model.classes, posterior.T, strict=True):
        results[f"p({label})"] = probabilities
    save_row_results(path, table, model.schema, results)


def save_row_results(
    path: str | None, table: "Table", schema: "Schema", results: dict[str, Any]
) -> None:
    """Write each row's number and identifiers, and then the columns in `results`."""
    columns = {"row": np.arange(1, table.size + 1)}
    for name in schema.identifiers(table):
        output_name = f"{name} (input)" if name in ("row", *results) else name
        columns[output_name] = table.get_keys(name)
    columns |= results
    save_table(path, list(columns), list(columns.values()))


def echo_text(text: str) -> None:
    """Print to standard output, with flags in place of the library's argument names."""
    with _write_standard_output():
        click.echo(translate_arguments(text))


def echo_notes(notes: Iterable[str]) -> None:
    """Print to standard error, with flags in place of the library's argument names."""
    for note in notes:
        click.echo(translate_arguments(note), err=True)


@contextlib.contextmanager
def _write_file(path: str) -> Iterator[Path]:
    with convert_to_cli_error(path), write_atomically(path) as temporary_path:
        yield temporary_path


@contextlib.contextmanager
def _write_standard_output() -> Iterator[None]:
    with convert_to_cli_error("standard output"):
        try:
            yield
            sys.stdout.flush()
        except OSError:
            null_device = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null_device, sys.stdout.fileno())  # or exiting would try to flush again
            raise
