"""Small models overestimate the Bayes risk, and large ones underestimate it."""

import numpy as np
import problems
from common import (
    Setting,
    compute_error_rate,
    make_panels,
    parse_options,
    plot_error_bars,
    plot_true_risk,
    save_results,
    set_log_ticks,
    tabulate_seeds,
    train_prototypes,
)

NAMES = ["training", "held out", "midpoint"]


def compute_errors(size, seed, test, options):
    x, labels, _ = problems.draw(problems.CLUSTERS, options.rows, seed)
    params = train_prototypes(seed, x, labels, size, options.steps)
    training_error = compute_error_rate(params, x, labels)
    test_error = compute_error_rate(params, *test)
    return training_error, test_error, (training_error + test_error) / 2


def main():
    options = parse_options(
        sizes=Setting([1, 2, 4, 8, 16, 32, 64], [2], "prototypes in each class"),
        seeds=Setting(10, 1, "repetitions"),
        rows=Setting(1000, 1000, "in a sample"),
        steps=Setting(600, 50, "of training"),
    )
    test = problems.draw(problems.CLUSTERS, 20_000, seed=99)[:2]
    errors = 100 * np.array(
        [
            [compute_errors(size, seed, test, options) for size in options.sizes]
            for seed in range(options.seeds)
        ]
    )
    figure, ax = make_panels(1)
    plot_error_bars(ax, options.sizes, errors, NAMES)
    plot_true_risk(ax, problems.CLUSTERS)
    set_log_ticks(ax, options.sizes, "prototypes in each class")
    ax.set(ylabel="error, %")
    ax.legend()
    save_results(options, figure, ["seed", "size", *NAMES], tabulate_seeds(options.sizes, errors))


if __name__ == "__main__":
    main()
