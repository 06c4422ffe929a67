"""Every estimator against the true risk, as the samples grow."""

import classical
import numpy as np
import problems
from common import (
    Setting,
    make_panels,
    parse_options,
    plot_error_bars,
    plot_true_risk,
    save_results,
    set_log_ticks,
    tabulate_seeds,
)

import parzax

NAMES = [*classical.ESTIMATORS, "parzax"]


def compute_estimates(problem, row_count, seed, time_limit):
    x, y, _ = problems.draw(problem, row_count, seed)
    estimates = [estimate_risk(x, y) for estimate_risk in classical.ESTIMATORS.values()]
    estimates.append(parzax.bayes_risk(x, y, time_limit=time_limit).risk)
    return 100 * np.array(estimates)


def main():
    options = parse_options(
        problems=Setting(["six-clustered", "shell", "boxes"], ["shell"], "of `problems.RESERVED`"),
        rows=Setting([250, 500, 1000, 2000], [100], "sample sizes"),
        seeds=Setting(3, 1, "repetitions"),
        time_limit=Setting(3600.0, 1e-3, "of `bayes_risk`, in seconds"),
    )
    figure, axes = make_panels(len(options.problems), squeeze=False)
    table = []
    for ax, name in zip(axes[0], options.problems, strict=True):
        problem = problems.RESERVED[name]
        curves = [
            [compute_estimates(problem, rows, seed, options.time_limit) for rows in options.rows]
            for seed in range(options.seeds)
        ]
        plot_error_bars(ax, options.rows, curves, NAMES)
        truth = plot_true_risk(ax, problem)
        set_log_ticks(ax, options.rows, "rows")
        ax.set(title=name, ylabel="estimate, %")
        table += [[name, truth, *row] for row in tabulate_seeds(options.rows, curves)]
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    save_results(options, figure, ["problem", "true", "seed", "rows", *NAMES], table)


if __name__ == "__main__":
    main()
