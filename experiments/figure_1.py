"""The paper's figure 1: one boundary, in feature space and in measure space."""

from functools import partial

import problems
from common import (
    Setting,
    compute_error_rate,
    make_panels,
    parse_options,
    save_results,
    train_prototypes,
)

from parzax import plots, prototypes, risk

CLASS_NAMES = ["class 0", "class 1"]
TITLES = ["Feature space", "Measure space (eq. 7)", "Posterior (eq. 8)"]


def main():
    options = parse_options(
        rows=Setting(2000, 200, "in a sample"),
        per_class=Setting(4, 2, "prototypes"),
        steps=Setting(600, 50, "of training"),
    )
    x, labels, _ = problems.draw(problems.PLANE, options.rows, seed=0)
    test_x, test_labels, _ = problems.draw(problems.PLANE, options.rows, seed=1)
    params = train_prototypes(0, x, labels, options.per_class, options.steps)
    margins = prototypes.margins(params, test_x, test_labels)

    figure, axes = make_panels(3)
    plots.boundary(partial(prototypes.scores, params), test_x, test_labels, ax=axes[0])
    plots.measure_densities(margins, test_labels, names=CLASS_NAMES, ax=axes[1])
    plots.posterior(margins, test_labels, names=CLASS_NAMES, ax=axes[2])
    for ax, title in zip(axes, TITLES, strict=True):
        ax.set_title(title)
    row = [
        problems.true_risk(problems.PLANE),
        compute_error_rate(params, test_x, test_labels),
        risk.loss(margins, test_labels),
    ]
    save_results(options, figure, ["true risk", "held-out error", "held-out eq. 7"], [row])


if __name__ == "__main__":
    main()
