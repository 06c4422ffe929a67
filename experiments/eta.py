"""η from 1 to ∞ with five classes: what it does to training, and to the risk reported."""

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
    tabulate_seeds,
    train_prototypes,
)

from parzax import measures, prototypes, training

NAMES = ["held-out error (eq. 3)", "share with eq. 2 above 0"]


def run_trial(eta, measure, seed, test, options):
    """Return the test error, and the fraction of test rows that eq. 2 takes for errors."""
    x, labels, _ = problems.draw(problems.FIVE_CLASSES, options.rows, seed)
    params = train_prototypes(seed, x, labels, 2, options.steps, measure)
    test_x, test_labels = test
    is_error = measures.softmax(prototypes.scores(params, test_x), test_labels, eta) > 0
    return compute_error_rate(params, test_x, test_labels), is_error.mean()


def main():
    options = parse_options(
        etas=Setting([1.0, 2, 4, 8, 16, np.inf], [1.0], "values of η"),
        seeds=Setting(5, 1, "repetitions"),
        rows=Setting(2000, 1000, "in a sample"),
        steps=Setting(600, 50, "of training"),
    )
    test = problems.draw(problems.FIVE_CLASSES, 20_000, seed=99)[:2]
    # Each measure is built once, so that all seeds share its compiled program.
    eta_measures = [(eta, training.geometric(prototypes.scores, eta)) for eta in options.etas]
    errors = 100 * np.array(
        [
            [run_trial(eta, measure, seed, test, options) for eta, measure in eta_measures]
            for seed in range(options.seeds)
        ]
    )
    figure, ax = make_panels(1)
    plot_error_bars(ax, [f"{eta:g}" for eta in options.etas], errors, NAMES)
    plot_true_risk(ax, problems.FIVE_CLASSES)
    ax.set(xlabel="η", ylabel="%")
    ax.legend()
    save_results(options, figure, ["seed", "eta", *NAMES], tabulate_seeds(options.etas, errors))


if __name__ == "__main__":
    main()
