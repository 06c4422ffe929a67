"""bayes_risk on the problems of experiments/problems.py: its error in points, and its interval."""

import argparse

import numpy as np
from harness import heading, row

import parzax

import classical  # isort: skip
import problems  # isort: skip

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--development", action="store_true", help="in place of the reserved problems")
parser.add_argument("--rows", type=int, default=2000)
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--first-seed", type=int, default=1000)
parser.add_argument("--alone", action="store_true", help="without the classical estimators")
options = parser.parse_args()
others = {} if options.alone else classical.ESTIMATORS


def trial(problem, truth, seed):
    x, y, posterior = problems.draw(problem, options.rows, seed)
    result = parzax.bayes_risk(x, y)
    estimates = [
        np.mean(posterior.argmax(1) != y),
        *(f(x, y) for f in others.values()),
        result.risk,
    ]
    low, high = result.interval
    return 100 * np.array([*abs(np.array(estimates) - truth), low <= truth <= high, high - low])


heading(
    "Mean absolute error",
    "problem",
    "true %",
    "true rule",
    *others,
    "parzax",
    "covered %",
    "width",
)
table = []
for name, problem in (problems.DEVELOPMENT if options.development else problems.RESERVED).items():
    truth, seeds = problems.true_risk(problem), options.first_seed + np.arange(options.repeats)
    table.append(np.mean([trial(problem, truth, seed) for seed in seeds], 0))
    row(name, f"{100 * truth:.1f}", *(f"{value:.2f}" for value in table[-1]))
row("mean", "", *(f"{value:.2f}" for value in np.mean(table, 0)))
