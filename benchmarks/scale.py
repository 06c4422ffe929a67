"""Time and peak memory as tables grow. Each run is a fresh process, so compilation counts."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from harness import duration, heading, once, row
from scipy.special import softmax

import parzax

SHAPES = [(10**4, 32, 5), (10**5, 32, 5), (10**6, 32, 5), (50_000, 768, 100)]


def measure_job(job, rows, dim, classes):
    """Each class is two clusters in 24 hidden dimensions, mixed into the features with noise."""
    rng = np.random.default_rng(0)
    centres, mixing = 0.7 * rng.normal(size=(classes, 2, 24)), rng.normal(size=(24, dim))
    y = rng.integers(classes, size=rows)
    x = (centres[y, rng.integers(2, size=rows)] + rng.normal(size=(rows, 24))) @ mixing
    x += rng.normal(size=x.shape)
    means = (centres @ mixing).reshape(-1, dim)
    weights = np.linalg.solve(mixing.T @ mixing + np.eye(dim), means.T)
    logits = x @ weights - (means * weights.T).sum(1) / 2
    true_risk = 1 - softmax(logits, 1).reshape(-1, classes, 2).sum(2).max(1).mean()
    if job == "bayes_risk":
        seconds, error = once(lambda: parzax.bayes_risk(x, y).risk)
    else:
        seconds, error = once(
            lambda: parzax.estimators.PrototypeClassifier().fit(x, y).model_.error
        )
    return (
        duration(seconds),
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB",
        f"{error:.2%}",
        f"{true_risk:.2%}",
    )


if __name__ == "__main__":
    results = ("time", "peak memory", "risk or error", "true risk")
    heading("Scale", "job", "rows", "features", "classes", *results)
    for shape in SHAPES:
        for job in ("bayes_risk", "PrototypeClassifier"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                row(
                    job,
                    *(f"{n:,}" for n in shape),
                    *process.submit(measure_job, job, *shape).result(),
                )
