"""How often `bayes_risk` reports distribution shift, where there is none and where there is some.

    python shift.py [--draws N] [--time-limit SECONDS]

Each table has 900 rows of one problem in `problems.RESERVED`. A change affects the last 300.
"""

import argparse

import numpy as np
from harness import heading, row
from sklearn.model_selection import TimeSeriesSplit

import parzax

import problems  # isort: skip

FIXED_SPLIT = [(np.arange(600), np.arange(600, 900))]
PROBLEM_NAMES = ("rare-heavy-class", "cubed-features", "majority-bits", "boxes", "sine-teacher")


def keep_rows(x, y, rng):
    """Change nothing."""


def move_feature(x, y, rng):
    x[:, 0] += np.subtract(*np.quantile(x[:, 0], [0.75, 0.25])) / 2


def shuffle_labels(x, y, rng):
    rows = rng.permutation(len(y))[: len(y) // 2]
    y[rows] = rng.permutation(y[rows])


CASES = {
    "no change, a fixed test set": (keep_rows, FIXED_SPLIT),
    "no change, five periods": (keep_rows, TimeSeriesSplit()),
    "one feature moves by half its interquartile range": (move_feature, FIXED_SPLIT),
    "half of the labels are shuffled": (shuffle_labels, FIXED_SPLIT),
}


def detect_shift(change_rows, cv, seed, time_limit):
    problem = problems.RESERVED[PROBLEM_NAMES[seed % len(PROBLEM_NAMES)]]
    x, y, _ = problems.draw(problem, 900, seed)
    change_rows(x[600:], y[600:], np.random.default_rng(seed))
    return parzax.bayes_risk(x, y, cv=cv, time_limit=time_limit).shift is not None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40, help="tables for each line")
    parser.add_argument("--time-limit", type=float, help="of each search")
    args = parser.parse_args()
    heading("Distribution shift", "case", "tables", "reported")
    for name, (change_rows, cv) in CASES.items():
        reports = [detect_shift(change_rows, cv, s, args.time_limit) for s in range(args.draws)]
        row(name, args.draws, sum(reports))


if __name__ == "__main__":
    main()
