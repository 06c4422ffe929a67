"""Does eq. 9 tell the right model size? Four ways to choose, judged by the true error."""

import jax
import numpy as np
import problems
from common import (
    Setting,
    compute_error_rate,
    compute_mean_and_margin,
    make_panels,
    parse_options,
    plot_error_bars,
    save_results,
    set_log_ticks,
    tabulate_seeds,
    train_prototypes,
)

from parzax import prototypes, risk

CRITERIA = ["eq. 9, training", "eq. 9, held out", "eq. 9, held out, 16 patches", "held-out error"]
PATCH_COUNT = 16


@jax.jit
def compute_imbalance(params, x, labels, patches=None):
    margins = prototypes.margins(params, x, labels)
    width = risk.widths(margins, labels, classes=2).mean()
    return risk.balance(margins, labels, width, patches=patches, classes=2).imbalance


def assign_patches(seed, training_x, x):
    """Return one-hot rows that give the nearest of some cluster centres of `training_x`."""
    no_labels = np.zeros(len(training_x), int)
    centres = prototypes.init(jax.random.key(seed), training_x, no_labels, PATCH_COUNT).centres
    squared_distances = ((x[:, None] - np.asarray(centres)) ** 2).sum(2)
    return np.eye(PATCH_COUNT)[squared_distances.argmin(1)]


def run_trial(size, seed, test, options):
    """Return the value of each of `CRITERIA`, and then the true error. Errors are in percent."""
    train = problems.draw(problems.CLUSTERS, options.rows, 2 * seed)[:2]
    validation = problems.draw(problems.CLUSTERS, options.rows, 2 * seed + 1)[:2]
    params = train_prototypes(seed, *train, size, options.steps)
    patches = assign_patches(seed, train[0], validation[0])
    return [
        compute_imbalance(params, *train),
        compute_imbalance(params, *validation),
        compute_imbalance(params, *validation, patches),
        100 * compute_error_rate(params, *validation),
        100 * compute_error_rate(params, *test),
    ]


def plot_results(sizes, results):
    true_errors = results[..., 4]
    chosen_errors = np.take_along_axis(true_errors, results[..., :4].argmin(1), 1)
    regret, margin = compute_mean_and_margin(chosen_errors - true_errors.min(1, keepdims=True))

    figure, (left, middle, right) = make_panels(3)
    plot_error_bars(left, sizes, results[..., :3], CRITERIA[:3])
    left.axhline(1, color="k", linestyle=":")
    left.set(ylabel="mean squared gap, in standard errors")
    left.legend()
    plot_error_bars(middle, sizes, results[..., 4:], ["true error"])
    middle.set(ylabel="true error of the model, %")
    for ax in (left, middle):
        set_log_ticks(ax, sizes, "prototypes in each class")
    bar_names = [criterion.replace(", ", ",\n") for criterion in CRITERIA]
    bars = right.barh(bar_names, regret, xerr=margin)
    right.bar_label(bars, fmt=" %.2f")
    right.set(xlabel="points of error above the best size", xmargin=0.2)
    return figure


def main():
    options = parse_options(
        sizes=Setting([1, 2, 4, 8, 16, 32, 64], [2], "prototypes in each class"),
        seeds=Setting(20, 1, "repetitions"),
        rows=Setting(1000, 1000, "in a sample"),
        steps=Setting(600, 50, "of training"),
    )
    sizes = options.sizes
    test = problems.draw(problems.CLUSTERS, 20_000, seed=99)[:2]
    results = np.array(
        [[run_trial(size, seed, test, options) for size in sizes] for seed in range(options.seeds)]
    )
    column_names = ["seed", "size", *CRITERIA, "true error"]
    figure = plot_results(sizes, results)
    save_results(options, figure, column_names, tabulate_seeds(sizes, results))


if __name__ == "__main__":
    main()
