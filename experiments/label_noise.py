"""parzax against 1-NN and Henze-Penrose bounds on real data, under FeeBee's label-noise protocol.

Redrawing a fraction ρ of the labels uniformly raises the Bayes risk from R to R + ρ((J-1)/J - R).
R is unknown, but lies between 0 and the error of a tuned SVM on the clean labels. That gives a band
for each ρ, and an estimate or a bound is scored by its distance from the band.

The data are scikit-learn's copies of three UCI sets: wine (Forina et al.), Wisconsin breast cancer
(Wolberg, Street and Mangasarian) and handwritten digits (Alpaydin and Kaynak).
"""

import classical
import numpy as np
from common import Setting, make_panels, parse_options, save_results
from sklearn import datasets

import parzax

METHODS = ("parzax", "1-NN", "Henze-Penrose")
COLUMN_NAMES = (
    "band low",
    "band high",
    "estimate",
    *(f"{method} {limit}" for method in METHODS for limit in ("low", "high")),
)


def run_trial(x, y, noise_rate, seed, time_limit):
    """Return our estimate, and then each method's lower and upper limit."""
    rng = np.random.default_rng(seed)
    is_redrawn = rng.permutation(len(y)) < noise_rate * len(y)
    noisy_labels = np.where(is_redrawn, rng.integers(y.max() + 1, size=len(y)), y)
    result = parzax.bayes_risk(x, noisy_labels, seed=seed, time_limit=time_limit)
    return [
        result.risk,
        *result.interval,
        *classical.compute_nearest_neighbor_bounds(x, noisy_labels),
        *classical.compute_henze_penrose_bounds(x, noisy_labels),
    ]


def compute_band(x, y, noise_rates):
    """Return the least and the greatest possible Bayes risk at each rate, `(n_rates, 2)`."""
    clean_risks = np.array([0, classical.compute_svm_error(x, y)])
    max_risk = y.max() / (y.max() + 1)
    return clean_risks + np.outer(noise_rates, max_risk - clean_risks)


def plot_limits(ax, noise_rates, band, means):
    ax.fill_between(noise_rates, *band.T, color="0.6", label="possible Bayes risks")
    for index, method in enumerate(METHODS):
        limits = means[:, 1 + 2 * index : 3 + 2 * index]
        lines = ax.plot(noise_rates, limits, f"C{index}--", linewidth=1)
        lines[0].set_label(f"{method}, limits")
    ax.plot(noise_rates, means[:, 0], "C0o", label="parzax, estimate")
    ax.set(xlabel="fraction of labels redrawn, ρ", ylabel="Bayes risk, %")


def main():
    options = parse_options(
        data=Setting(["wine", "breast_cancer", "digits"], ["iris"], "data sets of scikit-learn"),
        noise_rates=Setting([0.0, 0.2, 0.4, 0.6, 0.8], [0.2], "fractions of the labels redrawn"),
        seeds=Setting(2, 1, "repetitions"),
        time_limit=Setting(3600.0, 1e-3, "of `bayes_risk`, in seconds"),
    )
    figure, axes = make_panels(len(options.data), squeeze=False)
    table = []
    for ax, name in zip(axes[0], options.data, strict=True):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        band = 100 * compute_band(x, y, options.noise_rates)
        results = np.empty((options.seeds, len(band), len(COLUMN_NAMES) - 2))
        for seed, index in np.ndindex(results.shape[:2]):
            rate = options.noise_rates[index]
            results[seed, index] = 100 * np.array(run_trial(x, y, rate, seed, options.time_limit))
            table.append([name, seed, rate, *band[index], *results[seed, index]])
        plot_limits(ax, options.noise_rates, band, results.mean(0))
        ax.set_title(name.replace("_", " "))
        distances = abs(results - results.clip(band[:, :1], band[:, 1:])).mean((0, 1))
        print(name, "mean distance from the band, in points:")
        for column_name, distance in zip(COLUMN_NAMES[2:], distances, strict=True):
            print(f"  {column_name}: {distance:.1f}", flush=True)
    axes[0, 0].legend()
    save_results(options, figure, ["data", "seed", "noise rate", *COLUMN_NAMES], table)


if __name__ == "__main__":
    main()
