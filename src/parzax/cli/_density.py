"""`parzax density`."""

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from parzax.cli import _reading, _writing

if TYPE_CHECKING:
    from parzax.kde import Density
    from parzax.tables import Table

_MIN_REPORTED_MASS = 2e-3  # for each axis; a grid leaves out 1e-3 even of light tails
_MAX_LISTED_POINT_MASSES = 8


class _Estimate(NamedTuple):
    axes: list[Any]  # numbers, times, or the names of categories
    values: Any
    data: Any  # (N, d)
    row_count: int
    method: str
    notes: list[str]
    plot_arguments: tuple


class _GreedyColumns(click.Command):
    """Lets `--columns a b` name two columns."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        expanded: list[str] = []
        file_seen = bool(args) and (args[0] == "-" or not args[0].startswith("-"))
        for arg in args:
            follows_column = file_seen and expanded[-2:-1] == ["--columns"]
            is_column = follows_column and not arg.startswith("-")
            expanded += ["--columns", arg] if is_column else [arg]
        return super().parse_args(context, expanded)


@click.command(cls=_GreedyColumns)
@click.option(
    "--columns", metavar="A [B [C]]", multiple=True, help="[default: all that are numbers]"
)
@click.option(
    "--bandwidth",
    default="auto",
    help="A number, one for each column (1,0.5), or a selector's name, for a plain estimate.",
)
@click.option("--kernel", default="gaussian", show_default=True)
@click.option("--categories", metavar="COLUMN", multiple=True, help="Its numbers are codes.")
@click.option(
    "--point-masses/--no-point-masses", default=True, help="Let tied values be point masses."
)
@click.option("--weights", metavar="COLUMN", help="Each row's relative weight.")
@click.option(
    "--bounds",
    type=(str, float, float),
    multiple=True,
    metavar="COLUMN LOW HIGH",
    help="The density ends there; inf for no bound.",
)
@click.option(
    "--period",
    type=(str, float),
    multiple=True,
    metavar="COLUMN PERIOD",
    help="Wrap around, as angles do.",
)
@click.option("--size", type=int, help="Grid points on each axis.  [default: 1024, 256 or 64]")
@click.option("-o", "--output", metavar="CSV", help="Where to write.  [default: standard output]")
@click.option("--plot", metavar="IMAGE", help="Draw the density of one or two columns.")
@_reading.add_table_options
def density(
    file: str, read: Callable, output: str | None, plot: str | None, **options: Any
) -> None:
    """Estimate the density of one to three columns of FILE, on a grid."""
    _writing.check_outputs([file], output, plot)
    _writing.check_figure(plot)
    import numpy as np

    table = read()
    weight_column = options["weights"] and table.find(options["weights"])
    names = _choose_columns(table, options["columns"], weight_column)
    if plot and len(names) > 2:
        raise ValueError("--plot draws one or two columns: choose them with --columns")
    arguments = _parse_domain(table, names, options)
    arguments["weights"] = np.nan_to_num(table.numbers(weight_column)) if weight_column else None
    is_automatic = (options["bandwidth"], options["kernel"]) == ("auto", "gaussian")
    if options["categories"] and not is_automatic:
        raise ValueError("--categories needs the automatic estimate: omit --bandwidth and --kernel")
    compute_estimate = _estimate_automatically if is_automatic else _estimate_with_kernel
    estimate = compute_estimate(table, names, options, arguments)

    summary = (
        f"Used {estimate.row_count:,} rows of {', '.join(map(repr, names))}; {estimate.method}."
    )
    if estimate.row_count < table.size:
        summary += f" Left out {table.size - estimate.row_count:,} with missing cells."
    _writing.echo_notes([summary, *estimate.notes, *table.notes])
    if output or not plot:
        mesh = [axis.ravel() for axis in np.meshgrid(*estimate.axes, indexing="ij")]
        _writing.save_table(output, [*names, "density"], [*mesh, np.ravel(estimate.values)])
    if plot:
        from parzax import plots

        ax = plots.density(*estimate.plot_arguments, data=estimate.data, names=names)
        _writing.save_figure(ax.figure, plot)


def _estimate_automatically(
    table: "Table", names: list[str], options: dict[str, Any], arguments: dict[str, Any]
) -> _Estimate:
    import numpy as np

    from parzax import kde, tables

    categories = _reading.find_column_names(table, options["categories"])
    dataset = tables.every_column(table.select_columns(names), categories)
    if dataset.values.shape[1] > len(names):
        raise ValueError("a column of lists has several axes: choose others with --columns")
    observations = kde.read_observations(dataset, **arguments)
    fitted = kde.fit_observations(observations, point_masses=options["point_masses"])
    axes, values = fitted.grid(size=options["size"])

    method = "automatic estimate"
    low, high = np.array([axis[[0, -1]] for axis in axes]).T
    tolerance = 1e-12 * (abs(low) + high - low + 1e-12)  # includes a point mass at `low`
    outside_mass = 1 - float(fitted.probability(low - tolerance, high))
    if outside_mass > _MIN_REPORTED_MASS * len(axes):
        method += f". {100 * outside_mass:.2g}% of the mass lies in far tails outside the grid"
    notes = [
        _describe_point_masses(fitted, name) for name in names if name not in fitted.categories
    ]
    labelled_axes = [fitted.keep(i).to_columns(axis).popitem()[1] for i, axis in enumerate(axes)]
    return _Estimate(
        axes=labelled_axes,
        values=np.asarray(values),
        data=observations.x.T,
        row_count=len(observations.weights),
        method=method,
        notes=[note for note in notes if note],
        plot_arguments=(fitted,) if fitted.discrete or fitted.time_axes else (axes, values),
    )


def _describe_point_masses(fitted: "Density", name: str) -> str:
    """Return a sentence on the heaviest point masses of column `name`, or '' if it has none."""
    import numpy as np

    values, probabilities = fitted.get_point_masses(name)
    if not len(values):
        return ""
    heaviest = sorted(probabilities.argsort()[-_MAX_LISTED_POINT_MASSES:])
    marginal = fitted.keep(name)
    if marginal.time_axes:
        labels = np.datetime_as_string(marginal.to_columns(values)[name], "auto").tolist()
    else:
        labels = [f"{value:g}" for value in values]
    listed = ", ".join(f"{labels[i]} ({probabilities[i]:.1%})" for i in heaviest)
    others = f" and {len(values) - len(heaviest):,} more" if len(values) > len(heaviest) else ""
    return f"Point masses in {name!r}, each counted in its grid cell: {listed}{others}."


def _estimate_with_kernel(
    table: "Table", names: list[str], options: dict[str, Any], arguments: dict[str, Any]
) -> _Estimate:
    import numpy as np

    from parzax import kde
    from parzax.bandwidth import resolve_bandwidth, resolve_kernel

    data = np.column_stack([table.numbers(name) for name in names])
    is_complete = ~np.isnan(data).any(1)
    if not is_complete.any():
        raise ValueError(f"no row has a number in {', '.join(map(repr, names))}")
    data = data[is_complete]
    arguments = arguments | {"kernel": resolve_kernel(options["kernel"])}
    if arguments["weights"] is not None:
        arguments["weights"] = arguments["weights"][is_complete]
    bandwidth = resolve_bandwidth(_parse_bandwidth(options["bandwidth"]), data, **arguments)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        axes, values = kde.grid(data, bandwidth, size=options["size"], **arguments)
    tails = [str(note.message).partition(";")[0] for note in caught if note.category is UserWarning]
    widths = ", ".join(f"{value:.4g}" for value in bandwidth.ravel())
    return _Estimate(
        axes=list(axes),
        values=np.asarray(values),
        data=data,
        row_count=len(data),
        method=". ".join([f"bandwidth {widths}", *tails]),
        notes=[],
        plot_arguments=(axes, values),
    )


def _choose_columns(table: "Table", requested: tuple[str, ...], weights: str | None) -> list[str]:
    from parzax import tables

    names = _reading.find_column_names(table, requested)
    if not requested:
        others = [name for name in table.names if name != weights]
        keep = others if len(others) == 1 else []
        drop = {weights: tables.Exclusion.REQUESTED} if weights else None
        data = tables.dataset(table, keep=keep, drop=drop)
        names = [feature.name for feature in data.schema.features if feature.kind == "number"]
    if not 1 <= len(names) <= 3:
        raise ValueError(f"{len(names)} columns of numbers: choose one to three with --columns")
    if len(set(names)) < len(names):
        raise ValueError(f"--columns names a column twice: {', '.join(map(repr, names))}")
    return names


def _parse_domain(table: "Table", names: list[str], options: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments `bounds` and `period`, with one entry for each of `names`."""
    bounds = {table.find(name): (low, high) for name, low, high in options["bounds"]}
    periods = {table.find(name): period for name, period in options["period"]}
    if unused := {*bounds, *periods} - set(names):
        raise ValueError(f"column {unused.pop()!r} has bounds or a period, but is not in --columns")
    intervals = [bounds.get(name, (-math.inf, math.inf)) for name in names]
    return {
        "bounds": tuple(zip(*intervals, strict=True)) if bounds else None,
        "period": [periods.get(name, math.inf) for name in names] if periods else None,
    }


def _parse_bandwidth(text: str) -> str | float | list[float]:
    try:
        return [float(part) for part in text.split(",")] if "," in text else float(text)
    except ValueError:
        return text
