"""Projections, suspect labels and false leaks on real tables: CSV files with a `label` column.

python benchmarks/real_tables.py projection|suspects|leaks FILE...
"""

import argparse
import itertools
import warnings
from pathlib import Path

import numpy as np
from harness import heading, row
from peers import build_boosting, load_table
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold, cross_val_predict

import parzax
from parzax import _diagnostics, _model_selection, tables
from parzax.families import Trees

FLIP_RATE = 0.05
PROJECTION_SIZES = (4000, 800, 200)
LEAK_SIZES = (300, 2000)


def load_sample(path, row_count, seed):
    x, y = load_table(path, seed)
    return x[:row_count], np.unique(y[:row_count], return_inverse=True)[1]


def get_table_name(path):
    return path.name.split(".")[0]


def measure_projection(paths, options):
    """Project the held-out error of each sample to the size of each larger one."""
    heading("Projected error, in percent", "table", "from", "to", "interval", "found", "covered")
    coverage = []
    for path in paths:
        results = [
            parzax.bayes_risk(*load_sample(path, size, options.seed + index))
            for index, size in enumerate(PROJECTION_SIZES)
        ]
        for large, small in itertools.combinations(results, 2):
            low, high = small.projected(large.rows).interval
            coverage.append(low <= large.held_out <= high)
            interval = f"{100 * low:.1f} to {100 * high:.1f}"
            error = f"{100 * large.held_out:.1f}"
            row(get_table_name(path), small.rows, large.rows, interval, error, coverage[-1])
    print(f"\nCovered: {sum(coverage)} of {len(coverage)}")


def convert_list_to_scores(indices, row_count):
    """Rank the listed rows in their order, and all others last."""
    scores = np.zeros(row_count)
    scores[indices] = np.arange(len(indices), 0, -1)
    return scores


def compute_average_precisions(x, y, is_flipped):
    """Return those of each tool's list, and of its scores for all rows."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    result = parzax.bayes_risk(x, y)
    boosted = cross_val_predict(build_boosting(x), x, y, cv=KFold(5), method="predict_proba")
    issues = find_label_issues(y, boosted, return_indices_ranked_by="self_confidence", n_jobs=1)
    scores = [
        convert_list_to_scores(result.suspects, len(y)),
        convert_list_to_scores(issues, len(y)),
        result.doubt,
        -get_label_quality_scores(y, boosted),
    ]
    return [average_precision_score(is_flipped, score) for score in scores]


def measure_suspects(paths, options):
    names = ["`suspects`", "cleanlab's list", "`doubt`", "cleanlab's scores"]
    heading("Average precision with 5% of the labels flipped", "table", *names)
    precisions = []
    for path in paths:
        x, y = load_sample(path, options.rows, options.seed)
        rng = np.random.default_rng(options.seed)
        class_count = y.max() + 1
        is_flipped = rng.random(len(y)) < FLIP_RATE
        y = (y + is_flipped * rng.integers(1, class_count, len(y))) % class_count
        precisions.append(compute_average_precisions(x, y, is_flipped))
        row(get_table_name(path), *np.round(precisions[-1], 2))
    row("mean", *np.mean(precisions, 0).round(2))


def find_leaks(x, y):
    """Return `result.leaks`, but with one boosted model in place of the whole search."""
    problem = _model_selection.make_problem(tables.dataset(x), tables.encode_labels(y))
    hypothesis = problem.find_dependence(independent=True).hypothesis
    folds = _model_selection.make_folds(problem, hypothesis, seed=0)
    with _model_selection.Executor() as executor:
        (trees,) = _model_selection.cross_validate(folds, [Trees(rounds=10, rate=0.3)], executor)
        return _diagnostics.find_leaks(folds, _diagnostics.rank_columns(folds, trees, executor))


def measure_leaks(paths, options):
    heading("Suspected leaks in tables that have none", "table", "rows", "leaks")
    for path, size in itertools.product(paths, LEAK_SIZES):
        x, y = load_sample(path, size, options.seed)
        row(get_table_name(path), len(y), [leak.columns for leak in find_leaks(x, y)])


if __name__ == "__main__":
    parts = {"projection": measure_projection, "suspects": measure_suspects, "leaks": measure_leaks}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=2000, help="of each table, for `suspects`")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "left out column")
    parts[arguments.part](arguments.files, arguments)
