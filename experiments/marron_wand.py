"""Each selector's error on the first ten Marron-Wand mixtures, over the least possible."""

import numpy as np
from common import (
    Setting,
    compute_mean_and_margin,
    make_panels,
    parse_options,
    save_results,
    tabulate_seeds,
)
from densities import GRID, MIXTURES, compute_squared_error, draw_sample

from parzax import bandwidth, kde

SELECTORS = ["scott", "silverman", "sheather_jones", "likelihood_cv", "least_squares_cv"]


def compute_errors(name, seed, options):
    """Return each selector's error, then that of the best width in hindsight."""
    data = draw_sample(name, options.rows, seed)
    widths = [getattr(bandwidth, selector)(data) for selector in SELECTORS]
    widths += list(np.geomspace(0.015, 0.6, options.widths))
    errors = [compute_squared_error(name, kde.pdf(GRID, data, width)) for width in widths]
    return [*errors[: len(SELECTORS)], min(errors)]


def plot_ratios(names, errors):
    ratios, margins = compute_mean_and_margin(errors[..., :-1] / errors[..., -1:].mean(0))
    figure, ax = make_panels(1)
    figure.set_figwidth(9)
    for index, selector in enumerate(SELECTORS):
        positions = np.arange(len(names)) + (index - 2) / 6
        heights = ratios[:, index] - 1
        ax.bar(positions, heights, width=1 / 6, bottom=1, yerr=margins[:, index], label=selector)
    ax.set_xticks(range(len(names)), [name.replace(" ", "\n") for name in names])
    ticks = [1, 2, 5, 10]
    ax.set(yscale="log", yticks=ticks, yticklabels=ticks)
    ax.set_ylabel("squared error over the best width's")
    ax.yaxis.set_minor_formatter("")
    ax.legend()
    return figure


def main():
    options = parse_options(
        mixtures=Setting(list(MIXTURES), ["bimodal"], "from `densities.MIXTURES`"),
        seeds=Setting(40, 1, "repetitions"),
        rows=Setting(500, 100, "in a sample"),
        widths=Setting(40, 2, "that the best is sought among"),
    )
    names = options.mixtures
    errors = np.array(
        [[compute_errors(name, seed, options) for name in names] for seed in range(options.seeds)]
    )
    column_names = ["seed", "mixture", *SELECTORS, "best width"]
    save_results(options, plot_ratios(names, errors), column_names, tabulate_seeds(names, errors))


if __name__ == "__main__":
    main()
