"""False-positive and detection rates of the detectors of dependent rows.

    python benchmarks/dependence.py [DIRECTORY] [--tables N] [--first-seed N]

DIRECTORY is searched for CSV files with a column named `label` or `target`. In a file with
neither, the last column is a regression target.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from parzax import _dependence, tables
from parzax._dependence import _duplicates, _identifiers, _near_duplicates, _serial, _synthetic
from parzax._dependence._sample import build_sample

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import dependent_tables

DETECTORS = {
    "duplicates": _duplicates.detect_duplicates,
    "near-duplicates": _near_duplicates.detect_near_duplicates,
    "synthetic": _synthetic.detect_synthetic_rows,
    "serial": _serial.detect_serial_correlation,
    "identifiers": _identifiers.detect_identifiers,
}
MAX_LOST_FRACTION = 0.05  # of the independent units; it widens an interval by 2.6%


def examine_table(x, targets):
    """Return the detectors that fire, the dependence, and the fraction of units that it removes."""
    data = tables.dataset(x)
    sample = build_sample(data, targets)
    fired = [name for name, detect in DETECTORS.items() if detect(sample)]
    dependence = _dependence.find_dependence(data, targets, np.ones(len(data)))
    lost_fraction = 1 - len(np.unique(dependence.hypothesis.group_ids)) / len(data)
    return fired, dependence, lost_fraction


def count_outcomes(generated_tables):
    counts = Counter()
    for x, y, *_ in generated_tables:
        fired, dependence, lost_fraction = examine_table(x, y)
        is_changed = lost_fraction > MAX_LOST_FRACTION or dependence.hypothesis.masked_columns
        counts.update(["tables", *fired])
        counts["main hypothesis"] += bool(is_changed)
        counts["alternative"] += bool(dependence.alternatives)
    return counts


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def report_generated(title, names, make_table, seeds):
    columns = ["tables", *DETECTORS, "main hypothesis", "alternative"]
    print_header(title, *columns)
    totals = Counter()
    for name in names:
        counts = count_outcomes(make_table(name, seed) for seed in seeds)
        print_row(name, *(counts[column] for column in columns))
        totals += counts
    print_row("total", *(totals[column] for column in columns))


def make_positive_case(name, seed):
    return dependent_tables.POSITIVE_CASES[name](np.random.default_rng(seed))


def report_files(directory):
    print_header("file", "detectors", "units removed", "alternatives", "notes")
    for path in sorted(directory.rglob("*.csv*")):
        frame = pd.read_csv(path)
        if "label" in frame:
            targets = pd.factorize(frame.pop("label"), sort=True)[0]
        else:
            targets = frame.pop(frame.columns[-1]).rank(method="dense").fillna(0).to_numpy(float)
        name = path.relative_to(directory)
        try:
            fired, dependence, lost_fraction = examine_table(frame, targets)
        except ValueError as error:
            print_row(name, "", "", "", f"Not read: {error}")
            continue
        kinds = ["plausible" if a.is_plausible else "reported" for a in dependence.alternatives]
        notes = " ".join(dependence.notes)
        print_row(name, ", ".join(fired), f"{lost_fraction:.1%}", ", ".join(kinds), notes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--tables", type=int, default=100, help="of each kind")
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.tables)
    controls = dependent_tables.NEGATIVE_CONTROLS
    report_generated("independent rows", controls, dependent_tables.make_negative_control, seeds)
    report_generated(
        "dependent rows", dependent_tables.POSITIVE_CASES, make_positive_case, seeds[:10]
    )
    if options.directory:
        report_files(options.directory)
