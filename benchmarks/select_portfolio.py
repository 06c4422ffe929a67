"""Choose the portfolio of `bayes_risk` by greedy forward selection on gain per second.

    python select_portfolio.py OUTPUT_DIRECTORY --tables DIRECTORY --problems FILE

DIRECTORY holds `*.csv.gz` tables with a `label` column. FILE defines `PROBLEMS` and
`HARD_PROBLEMS`, which map names to functions `(rng, n) -> (x, y, posterior)`.

Each sequence of the pool is
cross-validated on 2,000 rows of each case, and stored. The selection is then made on all cases, and
again on each half, to be scored on the other half.
"""

import argparse
import pickle
import runpy
import time
from pathlib import Path

import numpy as np
import pandas as pd

from parzax import tables
from parzax._model_selection import (
    CandidateSequence,
    Executor,
    _portfolio,
    make_folds,
    make_problem,
    read_features,
    search_portfolio,
)
from parzax._model_selection._stacking import fit_stacking_weights
from parzax._model_selection._task import ClassificationTask
from parzax.families import Embedded
from parzax.training import Likelihood

ROW_COUNT = 2000
TASK = ClassificationTask(priors=None)  # stacking does not use the priors
LOSS_OFFSET = 0.05  # nats added to each loss, so that a ratio of two tiny losses cannot dominate


def build_pool(folds):
    def build_embedding(likelihood, **options):
        options = _portfolio._get_embedding_options(folds, 800) | options
        return CandidateSequence([Embedded(likelihood=likelihood, **options)])

    grouped = Likelihood(by_feature=0.7, by_unit=0.6, input_decay=0.8, jitter=0.6)
    smooth = Likelihood(by_feature=0.0, input_decay=1.3, jitter=0.8, bend=0.0)
    return {
        "embedding, sparse": build_embedding(Likelihood(0.03, input_decay=2.0), normal=True),
        "embedding, smooth": build_embedding(smooth),
        "embedding, grouped": build_embedding(grouped),
        "kernel": _portfolio.build_kernel_machines(ridge=0.1),
        "kernel, stiff": _portfolio.build_kernel_machines(ridge=1.0, normal=False),
        "mixtures": _portfolio.build_mixtures(folds),
        "mixtures, normal scores": _portfolio.build_mixtures(folds, normal=True),
        "trees": _portfolio.build_boosting(folds, leaves=12, rate=0.15),
        "trees, shallow": _portfolio.build_boosting(folds, leaves=4, rate=0.25),
        "trees, random": _portfolio.build_boosting(folds, 16, rate=0.25, random_splits=True),
    }


def iterate_cases(table_directory, problem_file):
    for path in sorted(table_directory.glob("*.csv.gz")):
        frame = pd.read_csv(path).drop_duplicates().sample(frac=1, random_state=0)[:ROW_COUNT]
        yield path.name.split(".")[0], frame.drop(columns="label"), frame.label
    definitions = runpy.run_path(problem_file)
    for name, problem in (definitions["PROBLEMS"] | definitions["HARD_PROBLEMS"]).items():
        yield name, *problem(np.random.default_rng(1), ROW_COUNT)[:2]


def evaluate_pool(x, y, results):
    """Add each missing sequence's out-of-fold likelihoods and CPU seconds to `results`."""
    labels = tables.encode_labels(y)
    problem = make_problem(read_features(x, labels), labels)
    folds = make_folds(problem, problem.find_dependence(independent=True).hypothesis, seed=0)
    for name, sequence in build_pool(folds).items():
        if name not in results:
            start = time.process_time()
            with Executor(n_jobs=1) as executor:
                candidates = search_portfolio(folds, [sequence], executor).candidates
            results[name] = (
                np.array([c.statistics for c in candidates]),
                time.process_time() - start,
            )


def compute_stack_loss(results, names):
    likelihoods = np.vstack([results[name][0] for name in names])
    sample_weight = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    return -np.log(fit_stacking_weights(TASK, likelihoods, sample_weight) @ likelihoods).mean()


def compute_excess(cases, names):
    """Return the mean log ratio of the stack's loss to that of the whole pool, in percent."""
    ratios = [
        (compute_stack_loss(results, names) + LOSS_OFFSET) / (pool_loss + LOSS_OFFSET)
        for results, pool_loss in cases
    ]
    return 100 * np.log(ratios).mean()


def select_greedily(cases, validation_cases):
    pool = list(cases[0][0])
    # The median leaves out compilation, which is paid once for each shape.
    seconds = {name: np.median([results[name][1] for results, _ in cases]) for name in pool}
    selected = [min(pool, key=lambda name: compute_excess(cases, [name]))]
    while True:
        excess = compute_excess(cases, selected)
        held_out = compute_excess(validation_cases, selected)
        total = sum(seconds[name] for name in selected)
        print(f"| {selected[-1]} | {total:.1f} s | {excess:.2f}% | {held_out:.2f}% |")
        remaining = [name for name in pool if name not in selected]
        if not remaining:
            return
        gains = [(excess - compute_excess(cases, [*selected, n])) / seconds[n] for n in remaining]
        selected.append(remaining[np.argmax(gains)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--tables", type=Path, required=True)
    parser.add_argument("--problems", required=True)
    args = parser.parse_args()
    args.output_directory.mkdir(exist_ok=True)
    cases = []
    for name, x, y in iterate_cases(args.tables, args.problems):
        path = args.output_directory / f"{name}.pickle"
        results = pickle.loads(path.read_bytes()) if path.exists() else {}
        evaluate_pool(x, y, results)
        path.write_bytes(pickle.dumps(results))
        cases.append((results, compute_stack_loss(results, results)))
        cells = [f"{compute_stack_loss(results, [n]):.3f}/{results[n][1]:.1f}" for n in results]
        print(f"{name:24}{cases[-1][1]:.3f}  ", *cells, flush=True)
    for selection, validation in (
        (cases, cases),
        (cases[::2], cases[1::2]),
        (cases[1::2], cases[::2]),
    ):
        print("\n| Added | CPU time | Excess loss | On the validation cases |\n|---|---|---|---|")
        select_greedily(selection, validation)


if __name__ == "__main__":
    main()
