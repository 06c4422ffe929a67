"""`parzax fit` and `parzax predict`."""

__lazy_modules__ = ["numpy", "parzax._classifier"]

from collections.abc import Callable
from typing import Any

import click
import numpy as np

import parzax
from parzax._classifier import explain_classifier, select_classifier
from parzax.cli import _reading, _running, _scores, _writing


@click.command()
@click.option(
    "-o", "--output", metavar="MODEL", required=True, help="Where to save the classifier."
)
@_reading.add_feature_options
@_reading.add_table_options
def fit(file: str, read: Callable, output: str, seed: int, **choices: Any) -> None:
    """Train a prototype classifier on FILE."""
    _writing.check_outputs([file], output)
    table = read()
    data, options = _reading.choose_labelled_rows(table, **choices)
    labels = parzax.tables.encode_labels(data.labels, exact=options.pop("exact_labels"))
    data = data._replace(x=parzax.tables.exclude_class_counters(data.x, labels.indices))
    with _running.show_progress() as progress:
        model = select_classifier(data.x, labels, seed=seed, progress=progress, **options)
    sample_weight = np.ones(len(data.x)) * options.get("weights", 1) * options.get("counts", 1)
    attributes = explain_classifier(model, data.x, labels.indices, sample_weight)
    attributes |= {"notes_": data.notes}
    params = {
        "categories": _reading.find_column_names(table, choices["categories"]),
        "keep": _reading.find_column_names(table, choices["keep"]),
        "exact_labels": choices["exact_labels"],
        "costs": model.costs,
    }
    with _running.convert_to_cli_error(output):
        parzax.storage.save(
            model, output, {"params": params, "fitted": attributes, "label": data.label}
        )
    summary = f"Saved {model.size:,} prototypes to {output}. Held-out error: {model.error:.2%}."
    _writing.echo_text("\n".join([summary, _reading.describe_columns(data), *data.notes]))


@click.command(short_help="Classify the rows of FILE with a saved model.")
@click.argument("model")
@click.option(
    "-o", "--output", metavar="PATH", help="A CSV or .parquet file.  [default: standard output]"
)
@click.option(
    "--label",
    metavar="COLUMN",
    help="The true classes, for scores.  [default: as in training]",
)
@_reading.add_table_options
def predict(model: str, file: str, read: Callable, output: str | None, label: str | None) -> None:
    """Write the class that MODEL gives each row of FILE, and each class's probability.

    If FILE has labels, also print the scores: to standard error, unless there is an --output.
    """
    with _running.convert_to_cli_error(model):
        classifier, extras = parzax.storage.load_with_extras(model)
    _writing.check_outputs([file, model], output)
    table = read(expected=[feature.name for feature in classifier.features or ()], keep_rows=True)
    if label is None:
        label = _scores.find_label_column(table, classifier, extras.get("label"))
    else:
        label = table.find(label)
    data = classifier.read(table)
    probabilities = classifier.probabilities(data)
    _writing.save_rows(output, table, classifier, probabilities)
    _writing.echo_notes([*table.notes, *data.notes])
    if label is None:
        return
    exact_labels = extras.get("params", {}).get("exact_labels", False)
    labels = _scores.read_class_indices(table, label, classifier, exact_labels)
    if scores := _scores.describe_scores(label, labels, probabilities, classifier):
        click.echo(scores, err=output is None)
