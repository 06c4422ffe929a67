"""The features that take a table, each called once on a made-up one with mixed columns.

Each size runs in a fresh process with an empty cache, from the first row down, so a time includes
the imports and the compilation that the rows above it have not paid for.
"""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from harness import duration, heading, once, row
from sklearn.model_selection import TimeSeriesSplit

import parzax


def make_table(row_count):
    """Return features with ties, zeros, dates and missing values, and a noisy numeric target."""
    rng = np.random.default_rng(row_count)
    z = rng.normal(size=(6, row_count))
    cities = rng.zipf(1.5, row_count) % 200
    features = {
        "age": np.round(45 + 12 * z[0]),
        "income": np.where(rng.random(row_count) < 0.1, np.nan, np.exp(10 + z[1] / 2).round(2)),
        "claims": rng.poisson(np.exp(z[2] / 2)),
        "amount": np.maximum(z[3] + z[0] / 2, 0).round(3),
        "plan": np.array(["basic", "family", "premium"])[np.digitize(z[4], [0, 1])],
        "city": [f"city {index}" for index in cities],
        "joined": np.datetime64("2020-01-01") + rng.integers(2000, size=row_count),
        "score": z[5],
    }
    signal = z[0] * z[5] + np.abs(z[1]) + features["amount"] + (z[4] > 1) + np.sin(cities)
    return pd.DataFrame(features), signal + rng.normal(size=row_count)


def make_texts(rng, labels):
    """Return twenty words for each label, from a Zipf law that depends a little on it."""
    indices = rng.zipf(1.2, (len(labels), 20)) % 30_000
    indices += labels[:, None] * (rng.random(indices.shape) < 0.1) * 7
    words = np.array(["".join(word) for word in rng.choice(list("etaoinshrdlu"), (31_000, 6))])
    return pd.DataFrame({"text": [" ".join(text) for text in words[indices]]})


def make_votes(rng, item_count):
    posteriors = rng.dirichlet(np.full(10, 0.1), item_count)
    return rng.multinomial(rng.integers(3, 12, item_count), posteriors)


def time_features(row_count, directory):
    os.environ["PARZAX_CACHE"] = directory
    seconds = {}

    def time_call(name, function):
        seconds[name], result = once(function)
        return result

    rng = np.random.default_rng(0)
    x, target = make_table(row_count)
    y = np.digitize(target, [1, 2.5])
    path = Path(directory, "table.csv")
    x.to_csv(path, index=False)
    time_call("Reading a CSV file", lambda: parzax.tables.dataset(parzax.tables.read(path)))
    result = time_call("`bayes_risk`", lambda: parzax.bayes_risk(x, y))
    time_call("Its text report", lambda: str(result))
    time_call("Its web page", result.to_html)
    time_call("`with_predictions`", lambda: str(result.with_predictions(result.posterior)))
    time_call("`column_value`", lambda: parzax.column_value(x, y, ["score"]))
    time_call("`bayes_risk` with `cv`", lambda: parzax.bayes_risk(x, y, cv=TimeSeriesSplit(3)))
    regression = time_call(
        "`estimate_regression_risk`", lambda: parzax.estimate_regression_risk(x, target)
    )
    time_call("Its web page, too", regression.to_html)
    texts = make_texts(rng, y)
    time_call("`bayes_risk` of texts", lambda: parzax.bayes_risk(texts, y))
    votes = make_votes(rng, row_count)
    time_call("`annotations.estimate_risk`", lambda: parzax.annotations.estimate_risk(votes))
    model = time_call(
        "`PrototypeClassifier.fit`", lambda: parzax.estimators.PrototypeClassifier().fit(x, y)
    )
    time_call("Its `predict_proba`", lambda: model.predict_proba(x))
    columns = x[["income", "claims", "amount", "plan"]]
    density = time_call("`kde.fit` of four columns", lambda: parzax.kde.fit(columns))
    time_call("Its `logpdf`", lambda: density.logpdf(columns))
    time_call("Its `sample`", lambda: density.sample(jax.random.key(0), row_count))
    time_call(
        "`plots.corner`", lambda: parzax.plots.corner(columns).savefig(path.with_suffix(".png"))
    )
    time_call("`kde.mutual_information`", lambda: parzax.kde.mutual_information(x.score, target))
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000, 20_000, 200_000])
    row_counts = parser.parse_args().rows
    timings = []
    for row_count in row_counts:
        process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with process, tempfile.TemporaryDirectory() as directory:
            timings.append(process.submit(time_features, row_count, directory).result())
    heading("First calls", "feature", *(f"{count:,} rows" for count in row_counts))
    for name in timings[0]:
        row(name, *(duration(timing[name]) for timing in timings))
