"""Every public function and command, warm and (in brackets) cold, on a small and a large input."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np
from harness import heading, row, timed

from parzax import bandwidth, kde, measures, prototypes, risk, training
from parzax.estimators import KernelDensity

KEY = jax.random.key(0)


def build_function_calls(size):
    rng = np.random.default_rng(size)
    x, y = rng.standard_t(6, (size, 3)), rng.integers(4, size=size)
    line, scores = x[:, 0], rng.normal(size=(size, 4))
    params = prototypes.Prototypes(rng.normal(size=(4, 5, 3)).astype("f"))
    jobs = {
        f"kde.{f.__name__}": partial(f, x, x, 0.4)
        for f in (kde.logpdf, kde.cdf, kde.approximate_pdf)
    }
    jobs |= {
        "kde.logpdf, periodic": partial(kde.logpdf, line, line, 0.1, period=3),
        "kde.logpdf, bounded in 3-D": partial(kde.logpdf, abs(x), abs(x), 0.4, bounds=(0, np.inf)),
        "kde.logpdf, linear boundary": partial(
            kde.logpdf, abs(line), abs(line), 0.1, bounds=(0, np.inf), boundary="linear"
        ),
        "kde.conditional": partial(kde.conditional, x, x, 0.4, 0),
        "kde.leave_one_out": partial(kde.leave_one_out, x, 0.4),
        "kde.quantile": partial(kde.quantile, [0.1, 0.5, 0.9], line, 0.4),
        "kde.sample": partial(kde.sample, KEY, size, x, 0.4),
        "kde.levels": partial(kde.levels, KEY, 0.9, x, 0.4),
        "kde.grid": partial(kde.grid, x, 0.4),
        "kde.histogram": partial(kde.histogram, x),
        "kde.knn": partial(kde.knn, x, x, 10),
        "bandwidth.abramson": partial(bandwidth.abramson, x, 0.4),
    }
    fitted, plane = kde.fit(x), x[:, :2]
    jobs |= {
        "kde.regression": partial(kde.regression, plane, plane, x[:, 2], 0.4),
        "kde.regression_bandwidth": partial(kde.regression_bandwidth, plane, x[:, 2]),
        "kde.fit": partial(kde.fit, x),
        "Density.logpdf": partial(fitted.logpdf, x),
        "Density.quantile": partial(fitted.quantile, [0.1, 0.5, 0.9]),
        "Density.sample": partial(fitted.sample, KEY, size),
        "Density.grid": fitted.grid,
        "Density.modes": fitted.modes,
        "kde.confidence_band": partial(kde.confidence_band, line[:200], line),
        "kde.entropy": partial(kde.entropy, x),
        "kde.mutual_information": partial(kde.mutual_information, line, x[:, 1]),
    }
    objective = training.Objective(prototypes.margins, 4)
    start = partial(prototypes.init, per_class=5, classes=4)
    jobs |= {
        f"bandwidth.{n}": partial(getattr(bandwidth, n), x)
        for n in bandwidth.__all__
        if n != "abramson"
    }
    return jobs | {
        "measures.softmax": partial(measures.softmax, scores, y, 2.0),
        "measures.geometric": partial(measures.geometric, partial(prototypes.scores, params), x, y),
        "prototypes.init": partial(prototypes.init, KEY, x, y, 5),
        "prototypes.scores": partial(prototypes.scores, params, x),
        "prototypes.margins": partial(prototypes.margins, params, x, y),
        "risk.parzen": partial(risk.parzen, line, y, 0.3),
        "risk.widths": partial(risk.widths, line, y),
        "risk.loss": partial(risk.loss, line, y),
        "risk.posterior": partial(risk.posterior, line[:200], line, y % 2, 0.3),
        "risk.balance": partial(risk.balance, line, y % 2, 0.3),
        "training.fit": partial(training.fit, KEY, objective, params, x, y),
        "training.cross_validate": partial(training.cross_validate, KEY, objective, start, x, y),
        "KernelDensity": lambda: KernelDensity().fit(x).score_samples(x),
    }


def time_commands(directory):
    fruit, model = Path(__file__).parents[1] / "examples" / "fruit.csv", Path(directory, "model")
    calls = [["--help"], ["risk", fruit], ["fit", fruit, "-o", model], ["predict", model, fruit]]
    for args in [*calls, ["density", fruit, "--columns", "grams"]]:
        environment = os.environ | {"PARZAX_CACHE": f"{directory}/{args[0]}"}
        command = [sys.executable, "-m", "parzax", *args]
        row(
            f"`parzax {args[0]}`",
            timed(
                partial(subprocess.run, command, env=environment, capture_output=True, check=True)
            ),
        )


if __name__ == "__main__":
    heading("Functions, d = 3", "function", "300 rows", "30,000 rows")
    small, large = build_function_calls(300), build_function_calls(30_000)
    for name in small:
        row(f"`{name}`", timed(small[name], 0.2), timed(large[name], 0.2))
    heading("Commands on 2,000 rows", "command", "time")
    with tempfile.TemporaryDirectory() as directory:
        time_commands(directory)
