"""What the experiments share: their options, their output, and a trained model."""

import argparse
import csv
import json
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax
import matplotlib.pyplot as plt
import numpy as np
import problems

from parzax import prototypes, training

MANUAL_FIGURES = Path(__file__).resolve().parents[1] / "docs" / "figures"


class Setting(NamedTuple):
    """An option of an experiment. A list as its default makes it take several values."""

    default: Any
    quick: Any  # the default with `--quick`
    help: str


def parse_options(**settings):
    """Parse the command line: `--quick`, `--output`, and an option for each `Setting`."""
    is_quick = "--quick" in sys.argv
    parser = argparse.ArgumentParser(
        description=sys.modules["__main__"].__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--quick", action="store_true", help="a small run, to see that it works")
    parser.add_argument("--output", type=Path, default="results", help="the output directory")
    for name, setting in settings.items():
        is_list = isinstance(setting.default, list)
        parser.add_argument(
            "--" + name.replace("_", "-"),
            type=type(setting.default[0] if is_list else setting.default),
            nargs="+" if is_list else None,
            default=setting.quick if is_quick else setting.default,
            help=setting.help,
        )
    options = parser.parse_args()
    if options.quick and options.output.resolve() == MANUAL_FIGURES:
        parser.error("--quick must not replace the full runs in docs/figures")
    if options.quick:  # nearly all of its time is compilation
        jax.config.update("jax_disable_most_optimizations", True)
    return options


def make_panels(count, **options):
    size = (max(6, 4.2 * count), 3.8)
    return plt.subplots(1, count, figsize=size, layout="constrained", **options)


def compute_mean_and_margin(values):
    """Average over the seeds, which are the first axis. The margin is two standard errors."""
    values = np.asarray(values, float)
    standard_error = values.std(0) / np.sqrt(max(len(values) - 1, 1))
    return values.mean(0), 2 * standard_error


def plot_error_bars(ax, x, values, labels):
    """Draw a line for each label, from `(seeds, len(x), len(labels))` values."""
    means, margins = compute_mean_and_margin(values)
    for label, mean, margin in zip(labels, means.T, margins.T, strict=True):
        ax.errorbar(x, mean, margin, fmt="o-", markersize=4, capsize=2, label=label)


def plot_true_risk(ax, problem):
    """Draw a problem's Bayes risk as a line, and return it, in percent."""
    risk = 100 * problems.true_risk(problem)
    ax.axhline(risk, color="k", linestyle=":", label="Bayes risk")
    return risk


def set_log_ticks(ax, ticks, label):
    """Give the x axis a logarithmic scale, with each of `ticks` written out."""
    ax.set_xscale("log", base=2)
    ax.set(xlabel=label, xticks=ticks, xticklabels=ticks)


def tabulate_seeds(x, values):
    """Return rows `[seed, x, *values]`, from `(seeds, len(x), columns)` values."""
    return [
        [seed, coordinate, *row]
        for seed, rows in enumerate(values)
        for coordinate, row in zip(x, rows, strict=True)
    ]


def save_results(options, figure, column_names, rows):
    """Write the figure, the table, and the settings and versions, named after the script."""
    stem = options.output / Path(sys.argv[0]).stem
    stem.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(stem.with_suffix(".png"), dpi=100)
    text = [[cell if isinstance(cell, str) else f"{cell:.4g}" for cell in row] for row in rows]
    with stem.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([column_names, *text])
    record = {name: version(name) for name in ("parzax", "jax", "optax", "numpy", "scikit-learn")}
    record["python"] = platform.python_version()
    record["settings"] = {name: value for name, value in vars(options).items() if name != "output"}
    stem.with_suffix(".json").write_text(json.dumps(record) + "\n")
    print("Wrote", stem.with_suffix(".png"))


def train_prototypes(seed, x, labels, per_class, steps, measure=prototypes.margins):
    """Return Euclidean prototypes, trained on nothing but the Parzen risk of `measure`."""
    init_key, fit_key = jax.random.split(jax.random.key(seed))
    initial = prototypes.init(init_key, x, labels, per_class)
    objective = training.Objective(measure, int(labels.max()) + 1)
    state, _ = training.fit(fit_key, objective, initial, x, labels, steps=steps, warm_up=0)
    return state.params


def compute_error_rate(params, x, labels):
    return float((prototypes.scores(params, x).argmax(1) != labels).mean())
