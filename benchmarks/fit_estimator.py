"""Fit the constants of `_bayes_error/_estimator.py` on problems of known risk.

    python fit_estimator.py OUTPUT_DIRECTORY [--problems FILE] [--seeds N] [--rows N]

The out-of-fold posteriors and learning curves are computed once and stored. Each constant is then
chosen on all problems but one, and scored on that one. FILE adds problems, as for
`select_portfolio.py`.
"""

import argparse
import dataclasses
import itertools
import pickle
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
from harness import heading, row

import parzax
from parzax._bayes_error import _estimator

import problems  # isort: skip

GRID = {
    "EXCESS_PER_GAIN": (0.5, 0.75, 1.0, 1.25),
    "COUNT_WEIGHT": (0.0, 0.25, 0.5, 1.0),
}


def collect_run(problem, row_count, seed):
    x, y, posterior = problems.draw(problem, row_count, seed)
    evidence = parzax.bayes_risk(x, y, independent=True, n_jobs=1)._evidence[0]
    return evidence, problems.true_risk(problem), np.mean(posterior.argmax(1) != y)


def score_constants(runs, constants):
    """Return each run's absolute error, coverage and interval width."""
    scores = []
    with mock.patch.multiple(_estimator, **constants):
        for stored, truth, _ in runs:
            value, (low, high) = dataclasses.replace(stored).estimate_risk()
            scores.append((abs(value - truth), low <= truth <= high, high - low))
    return 100 * np.array(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--problems")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--rows", type=int, default=2000)
    args = parser.parse_args()
    args.output_directory.mkdir(exist_ok=True)
    cases = dict(problems.DEVELOPMENT)
    if args.problems:
        definitions = runpy.run_path(args.problems)
        for name, problem in (definitions["PROBLEMS"] | definitions["HARD_PROBLEMS"]).items():
            cases[name] = lambda rng, row_count, problem=problem: problem(rng, row_count)[::2]
    names = []
    runs = []
    for seed, (name, problem) in itertools.product(range(100, 100 + args.seeds), cases.items()):
        path = args.output_directory / f"{name}-{args.rows}-{seed}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(collect_run(problem, args.rows, seed)))
        names.append(name)
        runs.append(pickle.loads(path.read_bytes()))

    settings = [
        dict(zip(GRID, values, strict=True)) for values in itertools.product(*GRID.values())
    ]
    scores = np.array([score_constants(runs, constants) for constants in settings])
    held_out = np.empty(scores.shape[1:])
    for name in cases:
        is_left_out = np.array(names) == name
        best = scores[:, ~is_left_out, 0].mean(1).argmin()
        held_out[is_left_out] = scores[best, is_left_out]
    heading("Constants", *GRID, "error in points", "covered %", "width")
    for constants, score in zip(settings, scores.mean(1), strict=True):
        row(*constants.values(), *(f"{value:.2f}" for value in score))
    row("chosen without the problem", "", *(f"{value:.2f}" for value in held_out.mean(0)))
    row("true rule", "", f"{100 * np.mean([abs(truth - error) for _, truth, error in runs]):.2f}")


if __name__ == "__main__":
    main()
