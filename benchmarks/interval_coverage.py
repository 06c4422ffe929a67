"""How often the 95% interval of `bayes_risk` covers a known risk in very small or large samples.

    python interval_coverage.py noise|small|large|columns [--draws N]

- noise: 300 rows of 150 features that tell nothing about three equally likely classes.
- small: 20, 50 and 100 rows of each problem in `problems.RESERVED`.
- large: 100,000 rows of each of those problems.
- columns: the largest change in a result when the columns of a 200 x 12 table are reordered.
"""

import argparse
from itertools import cycle

import numpy as np
from harness import heading, row

import parzax

import problems  # isort: skip

SMALL_ROW_COUNTS = (20, 50, 100)
LARGE_ROW_COUNT = 100_000
COLUMN_NAMES = ("runs", "covered", "truth below", "truth above", "mean error", "mean width")


def estimate_risk(x, y):
    """Return the estimate and its two limits."""
    result = parzax.bayes_risk(x, y, n_jobs=1)
    return result.risk, *result.interval


def print_coverage(name, estimates, truths):
    risks, lows, highs = np.transpose(estimates)
    below_count = np.count_nonzero(truths < lows)
    above_count = np.count_nonzero(truths > highs)
    covered_count = len(risks) - below_count - above_count
    error = f"{100 * np.mean(abs(risks - truths)):.1f}"
    width = f"{100 * np.mean(highs - lows):.1f}"
    row(name, len(risks), covered_count, below_count, above_count, error, width)


def measure_noise(draw_count):
    estimates = []
    for seed in range(draw_count):
        rng = np.random.default_rng(seed)
        estimates.append(estimate_risk(rng.normal(size=(300, 150)), rng.integers(3, size=300)))
    heading("Pure noise, in points", "table", *COLUMN_NAMES)
    print_coverage("300 x 150", estimates, 2 / 3)


def measure_small_samples(draw_count):
    cases = list(problems.RESERVED.values())
    truths = np.resize([problems.true_risk(problem) for problem in cases], draw_count)
    heading("Small samples, in points", "rows", *COLUMN_NAMES)
    for row_count in SMALL_ROW_COUNTS:
        estimates = []
        is_usable = np.ones(draw_count, bool)
        for seed in range(draw_count):
            x, y, _ = problems.draw(cases[seed % len(cases)], row_count, seed)
            is_usable[seed] = np.ptp(y) > 0  # a sample of one class is refused
            if is_usable[seed]:
                estimates.append(estimate_risk(x, y))
        print_coverage(row_count, estimates, truths[is_usable])


def measure_large_samples(draw_count):
    heading("Large samples, in percent", "problem", "true risk", "estimate", "lower", "upper")
    for seed, (name, problem) in zip(range(draw_count), cycle(problems.RESERVED.items())):
        x, y, _ = problems.draw(problem, LARGE_ROW_COUNT, seed)
        values = (problems.true_risk(problem), *estimate_risk(x, y))
        row(name, *(f"{100 * value:.2f}" for value in values))


def measure_column_order(draw_count):
    names = ("survey", "yes-no", "tree", "additive", "relu-teacher")
    heading("Reordered columns, in points", "problem", "risk", "largest change")
    for seed in range(draw_count):
        name = names[seed % len(names)]
        x, y, _ = problems.draw(problems.DEVELOPMENT[name], 200, seed)
        original = estimate_risk(x, y)
        reordered = estimate_risk(np.random.default_rng(seed).permutation(x, axis=1), y)
        change = abs(np.subtract(reordered, original)).max()
        row(name, f"{100 * original[0]:.2f}", f"{100 * change:.2g}")


def main():
    measurements = {
        "noise": measure_noise,
        "small": measure_small_samples,
        "large": measure_large_samples,
        "columns": measure_column_order,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--draws", type=int, default=100, help="tables for each line")
    args = parser.parse_args()
    measurements[args.measurement](args.draws)


if __name__ == "__main__":
    main()
