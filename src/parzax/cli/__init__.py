"""The `parzax` command. JAX is imported inside the commands, so that `--help` is quick."""

import atexit
import gc

import click

from parzax.cli._annotations import annotations
from parzax.cli._density import density
from parzax.cli._model import fit, predict
from parzax.cli._risk import risk


@click.group(
    commands=[risk, annotations, density, fit, predict],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="parzax")
def main() -> None:
    """Bayes risk, densities and prototype classifiers for a table.

    FILE is CSV or TSV (gzipped too), a workbook, Parquet, .npz, or - for standard input.
    """
    gc.set_threshold(100_000)  # imports and tracing make many objects, and few are garbage


@main.result_callback()
def _skip_collection_at_exit(_: None) -> None:
    atexit.register(gc.freeze)  # the last garbage collection then ignores all objects
