"""`kde.fit` against its peers: accuracy, time, confidence bands and real tables.

    python benchmarks/automatic.py [PART ...] [--data DIRECTORY] [--seeds N] [--samples N ...]

The directory holds the tables of `TABLES` as `NAME.csv.gz`.
"""

import argparse
import contextlib
import io
import logging
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import duration, heading, row, timed
from scipy import stats
from shapes import FURTHER, STANDARD, VALIDATION
from sklearn import mixture, model_selection, neighbors

from parzax import kde
from parzax.estimators import KernelDensity

# A file, and how many of its first columns of numbers to take.
TABLES = [
    ("quakes", 3),
    ("quakes", 5),
    ("diamonds", 4),
    ("vehicle", 6),
    ("vehicle", 10),
    ("satimage", 4),
    ("satimage", 8),
    ("sonar", 5),
    ("sonar", 10),
    ("ionosphere", 8),
    ("segment", 10),
    ("pendigits", 6),
    ("letter", 8),
    ("shuttle", 9),
]


def evaluate_parzax(data, bounds, x):
    return np.exp(KernelDensity(bounds=bounds).fit(data).score_samples(x))


def evaluate_scipy(data, bounds, x):
    return stats.gaussian_kde(data.T)(x.T)


def evaluate_getdist(data, bounds, x):
    from getdist import MCSamples

    names = ["a", "b"][: data.shape[1]]
    intervals = np.array([np.broadcast_to(side, len(names)) for side in bounds], float).T
    ranges = dict(
        zip(names, np.where(np.isfinite(intervals), intervals, None).tolist(), strict=True)
    )
    with contextlib.redirect_stdout(io.StringIO()):
        samples = MCSamples(samples=data, names=names, ranges=ranges, sampler="uncorrelated")
        results = samples.get1DDensity("a") if len(names) == 1 else samples.get2DDensity("a", "b")
    results.normalize()
    low, high = np.reshape(results.bounds(), (-1, 2)).T
    return ((low <= x) & (x <= high)).all(1) * np.maximum(results.Prob(*x.T), 0)


def measure_accuracy(args):
    """Total variation from the truth, which is the truth's mean of `(1 - estimate / truth)⁺`."""
    estimators = {"SciPy": evaluate_scipy, "GetDist": evaluate_getdist, "parzax": evaluate_parzax}
    for size in args.samples:
        heading(f"Total variation in %, {size:,} samples", "shape", *estimators, "over the best")
        for shapes in (STANDARD, FURTHER, VALIDATION):
            results, seconds = np.zeros((2, len(shapes), len(estimators)))
            for i, (name, shape) in enumerate(shapes.items()):
                x = shape.draw(np.random.default_rng(0), 4000)
                for data in (shape.draw(rng, size) for rng in make_generators(args)):
                    for j, estimator in enumerate(estimators.values()):
                        start = time.perf_counter()
                        values = estimator(data, shape.bounds, x)
                        seconds[i, j] += (time.perf_counter() - start) / args.seeds
                        results[i, j] += 100 * np.maximum(1 - values / shape.pdf(x), 0).mean()
                results[i] /= args.seeds
                row(
                    name,
                    *(f"{v:.2f}" for v in (*results[i], results[i, -1] / results[i, :-1].min())),
                )
            row("**geometric mean**", *(f"{v:.2f}" for v in stats.gmean(results)), "")
            row("**mean time**", *map(duration, seconds.mean(0)), "")


def measure_times(args):
    sizes = [2000, 20_000, 200_000, 1_000_000]
    heading("Time of a fit", "shape", *(f"{size:,}" for size in sizes))
    rng = np.random.default_rng(0)
    mixing = np.tril(np.ones((5, 5)))
    draws = {name: STANDARD[name].draw for name in ("skewed", "claw", "banana")}
    draws["Student, d = 5"] = lambda rng, n: rng.standard_t(5, (n, 5)) @ mixing
    for name, draw in draws.items():
        fits = (timed(partial(kde.fit, draw(rng, size)), 0.1, compiles=False) for size in sizes)
        row(name, *(duration(fit.warm) for fit in fits))
    heading("Fits to 2,000 samples", "shape", "`KernelDensity`", "grid search, 10 widths")
    for name, draw in draws.items():
        data = draw(rng, 2000)
        jobs = (KernelDensity().fit, make_grid_search(10).fit)
        row(name, *(duration(timed(partial(job, data), 0.1, False).warm) for job in jobs))


def measure_bands(args):
    """At points drawn from the truth, and on a line at even steps through the central 99%."""
    heading(
        "Coverage of 95% bands in %", "shape", *(f"{n:,}: drawn, even, width" for n in args.samples)
    )
    for name, shape in (STANDARD | FURTHER).items():
        drawn = shape.draw(np.random.default_rng(0), 4000)
        cells = []
        even = np.linspace(*np.quantile(drawn, [0.005, 0.995], axis=0), 200 * (drawn.shape[1] == 1))
        x = np.vstack([drawn[:200], even])
        for size in args.samples:
            results = [
                kde.confidence_band(x, shape.draw(r, size), bounds=shape.bounds)
                for r in make_generators(args)
            ]
            low, _, high = np.swapaxes(results, 0, 1) / shape.pdf(x)
            covered = 100 * ((low <= 1) & (high >= 1)).mean(0)
            on_line = f"{covered[200:].mean():.0f}" if len(even) else "-"
            cells.append(
                f"{covered[:200].mean():.0f}, {on_line}, {np.median((high - low)[:, :200]):.2f}"
            )
        row(name, *cells)


def measure_tables(args):
    """Tied values have no density: any window that narrows onto them scores without limit.

    So each table is also scored with every value spread over its rounding step.
    """
    if args.data is None:
        return
    names = ["`KernelDensity`", "`GaussianMixture`", "parzax"]
    heading("Held-out log likelihood: spread (as given)", "table", "columns", "rows", *names, "fit")
    for name, width in TABLES:
        rng = np.random.default_rng(0)
        data = np.genfromtxt(args.data / f"{name}.csv.gz", delimiter=",", skip_header=1)
        data = data[:, [len(np.unique(c)) > 2 and not np.isnan(c).any() for c in data.T]][:, :width]
        steps = [np.diff(np.unique(column)).min() for column in data.T]
        data = rng.permutation(data)[:3000]
        spread = data + steps * rng.uniform(-0.5, 0.5, data.shape)
        first, seconds = score_held_out(spread)
        second, _ = score_held_out(data)
        scores = (f"{a:.2f} ({b:.2f})" for a, b in zip(first, second, strict=True))
        row(name, width, len(data), *scores, duration(seconds))


def score_held_out(data):
    train, test = np.split(stats.zscore(data), [2 * len(data) // 3])
    sizes = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20)
    mixtures = [mixture.GaussianMixture(size, random_state=0).fit(train) for size in sizes]
    fit = timed(partial(kde.fit, train, point_masses=False), 0, compiles=False)
    return [
        make_grid_search(12).fit(train).score(test) / len(test),
        min(mixtures, key=lambda model: model.bic(train)).score(test),
        float(fit.result.logpdf(test).mean()),
    ], fit.warm


def make_grid_search(widths):
    grid = {"bandwidth": np.geomspace(0.03, 1.5, widths)}
    return model_selection.GridSearchCV(neighbors.KernelDensity(), grid)


def make_generators(args):
    return [np.random.default_rng(seed) for seed in range(101, 101 + args.seeds)]


if __name__ == "__main__":
    parts = {
        "accuracy": measure_accuracy,
        "times": measure_times,
        "bands": measure_bands,
        "tables": measure_tables,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--samples", type=int, nargs="+", default=[200, 2000, 20_000])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # GetDist's
    for chosen in arguments.parts or parts:
        parts[chosen](arguments)
