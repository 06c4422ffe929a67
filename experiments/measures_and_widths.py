"""Plain against geometric measure, and fixed against variable widths, on nested Gaussians.

The discriminant is the true one, so any gap between eq. 7 and the error count is the window's.
"""

import jax
import jax.numpy as jnp
import numpy as np
import problems
from common import Setting, make_panels, parse_options, save_results

from parzax import measures, risk

VARIANTS = ["plain, fixed", "plain, variable", "geometric, fixed", "geometric, variable"]


def compute_log_densities(x):
    """Return each class's log density, up to a constant."""
    variances = jnp.array([1.0, 5.0])
    return -(x @ x) / (2 * variances) - len(x) / 2 * jnp.log(variances)


@jax.jit
def compute_biases(x, labels):
    """Return eq. 7 less the error count, for each of `VARIANTS`."""
    plain = measures.hard(jax.vmap(compute_log_densities)(x), labels)
    geometric = measures.geometric(compute_log_densities, x, labels)
    return jax.vmap(compute_width_biases, (0, None))(jnp.stack([plain, geometric]), labels).ravel()


def compute_width_biases(z, labels):
    """Return the bias of one measure with fixed widths, and with variable ones."""
    fixed = risk.parzen(z, labels, risk.widths(z, labels, classes=2))
    scales = risk.scales(z, labels, classes=2)
    widths = risk.widths(z, labels, scales=scales, classes=2)
    variable = risk.parzen(z, labels, widths, scales=scales)
    return jnp.stack([fixed, variable]) - (z > 0).mean()


def main():
    options = parse_options(
        seeds=Setting(40, 1, "repetitions"),
        rows=Setting(2000, 100, "in a sample"),
    )
    samples = [problems.draw(problems.NESTED, options.rows, seed) for seed in range(options.seeds)]
    biases = 100 * np.array([compute_biases(x, labels) for x, labels, _ in samples])
    figure, ax = make_panels(1)
    ax.boxplot(biases, tick_labels=[variant.replace(", ", ",\n") for variant in VARIANTS])
    ax.axhline(0, color="k", linestyle=":")
    ax.set(ylabel="eq. 7 less the error count, points")
    rows = [[seed, *row] for seed, row in enumerate(biases)]
    save_results(options, figure, ["seed", *VARIANTS], rows)


if __name__ == "__main__":
    main()
