"""Pictures of a Bayes risk."""

import textwrap
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from parzax._utils.types import ArrayLike
from parzax.plots._axes import escape_text, get_or_create_axes, label_axes, subsample_rows
from parzax.plots._measures import boundary
from parzax.report import Series, build_learning_curve, build_ranking_curves, describe_decision
from parzax.selection import BayesRisk, RiskResult
from parzax.tables import Dataset

_MAX_BARS = 10
_LINE_FORMATS = {"best": "k-", "reached": "C0-", "projected": "C0--", "user": "C1-", "guess": "C7:"}


def sizes(result: BayesRisk, *, ax: Axes | None = None) -> Axes:
    """Plot held-out and training error against model size, beside the Bayes risk."""
    ax = get_or_create_axes(ax)
    tried = [trial for trial in result.best_of_each_size() if trial.per_class]
    ax.axhspan(*result.interval, color="0.92")
    ax.axhline(result.risk, color="k", label="Bayes risk")
    _format_error_axis(ax, result)
    for colour, family in enumerate(dict.fromkeys(trial.family for trial in tried)):
        trials = [trial for trial in tried if trial.family == family]
        counts = [trial.per_class for trial in trials]
        ax.plot(counts, [t.held_out for t in trials], f"C{colour}o-", label=escape_text(family))
        ax.plot(counts, [t.training for t in trials], f"C{colour}o:", markerfacecolor="white")
    ax.set_xscale("log", base=2)
    ax.set(xlabel="prototypes in each class", ylabel="error (solid: held out; dotted: training)")
    # A model that is worse than the majority-class baseline would only flatten the others.
    baseline_error = 1 - result.priors.max()
    max_error = 1.1 * max(baseline_error, result.interval[1])
    ax.set_ylim(top=min(ax.get_ylim()[1], max_error))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend()
    return ax


def learning_curve(result: RiskResult, *, ax: Axes | None = None) -> Axes:
    """Plot the held-out error against the number of rows: measured, and then projected."""
    ax = get_or_create_axes(ax)
    _draw_series(ax, build_learning_curve(result))
    _format_error_axis(ax, result)
    ax.set_xscale("log", base=2)
    rows = result.learning_curve[-1][0]
    ticks = [result.learning_curve[0][0], rows, 4 * rows]
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.set(title="Would more rows help?", xlabel="rows", ylabel="held-out error")
    ax.set_ylim(bottom=max(0, ax.get_ylim()[0]))
    ax.legend()
    return ax


def curves(result: BayesRisk, *, positive: Any = None, ax: Axes | None = None) -> Axes:
    """Plot the best and the reached precision-recall curves of a class, by default the rarest."""
    ax = get_or_create_axes(ax)
    label = result.rarest if positive is None else positive
    _draw_series(ax, build_ranking_curves(result, label)[1])
    name = escape_text(label)
    ax.set(title=f"How well can '{name}' be found?", xlabel="recall", ylabel="precision")
    ax.set(xlim=(0, 1), ylim=(0, 1.02))
    ax.legend()
    return ax


def report(result: RiskResult, x: ArrayLike | None = None) -> Figure:
    """Draw the decision over `learning_curve`, `curves`, the columns and the classes.

    If `x` is two columns of numbers, the `boundary` between them takes the columns' place. With a
    suspected leak, the result without it is drawn.
    """
    row_count = 2 if isinstance(result, BayesRisk) else 1
    figure, axes = plt.subplots(
        row_count, 2, figsize=(10, 4 * row_count), layout="constrained", squeeze=False
    )
    lines = [textwrap.fill(line, 95) for line in describe_decision(result)]
    result = result.without_leaks or result
    figure.suptitle(escape_text("\n".join(lines)), x=0.02, ha="left")
    learning_curve(result, ax=axes[0, 0])
    if not isinstance(result, BayesRisk):
        _draw_importances(axes[0, 1], result)
        return figure
    curves(result, ax=axes[0, 1])
    if x is not None and [f.kind for f in result._extras.schema.features] == ["number"] * 2:
        _draw_boundary(axes[1, 0], result, x)
    else:
        _draw_importances(axes[1, 0], result)
    _draw_bars(axes[1, 1], dict(zip(result.classes.tolist(), result.class_risks, strict=True)))
    axes[1, 1].set(title="Which classes are missed?", xlabel="share missed by the best classifier")
    axes[1, 1].xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _draw_series(ax: Axes, series: Iterable[Series]) -> None:
    for style, label, x, y in series:
        if style == "band":
            ax.fill(x, y, color="C0", alpha=0.15, linewidth=0)
        else:
            marker = "o" if style == "user" and not np.ptp(x) else ""  # a single operating point
            ax.plot(
                subsample_rows(x), subsample_rows(y), _LINE_FORMATS[style] + marker, label=label
            )


def _format_error_axis(ax: Axes, result: RiskResult) -> None:
    if isinstance(result, BayesRisk):
        ax.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_importances(ax: Axes, result: RiskResult) -> None:
    _draw_bars(ax, {column.name: column.reliance for column in result.columns})
    ax.set(title="Which columns matter?", xlabel="rise in log loss when shuffled")


def _draw_bars(ax: Axes, values: dict[Any, float]) -> None:
    names = sorted(values, key=values.__getitem__)[-_MAX_BARS:]
    labels = [escape_text(name if len(str(name)) < 25 else f"{str(name)[:23]}…") for name in names]
    ax.barh(range(len(names)), [values[name] for name in names], 0.6, tick_label=labels)
    ax.set_xlim(left=0)


def _draw_boundary(ax: Axes, result: BayesRisk, x: ArrayLike) -> None:
    model = result.model
    points = model.read(x).values
    is_complete = (result.labels >= 0) & ~np.isnan(points).any(1)

    def compute_scores(mesh: np.ndarray) -> np.ndarray:
        return model.probabilities(Dataset(mesh, model.schema))

    boundary(compute_scores, points[is_complete], result.labels[is_complete], ax=ax)
    ax.set_title("Where is the boundary?")
    label_axes(ax, [feature.name for feature in model.features or ()])
