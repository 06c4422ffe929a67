"""PrototypeClassifier beside a tuned RBF SVM, and beside prosemble's GLVQ and GMLVQ.

Give it CSV files whose last column is the label. `FILE:N` trains on the first N rows and tests on
the rest; a plain `FILE` is split at random, 70 to 30, afresh for each seed.
"""

import argparse
import warnings
from pathlib import Path

import jax
import numpy as np
from harness import duration, heading, once, row, timed
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from parzax import tables
from parzax.estimators import PrototypeClassifier

SEEDS = range(3)
PER_CLASS = 20  # in the comparison with prosemble


def splits(spec):
    path, _, first = spec.partition(":")
    table = tables.read(path)
    x = np.column_stack([table.numbers(name) for name in table.names[:-1]])
    y = np.unique(table.labels(table.names[-1]), return_inverse=True)[1]
    if first:
        return [(*np.split(x, [int(first)]), *np.split(y, [int(first)]))] * len(SEEDS)
    return [train_test_split(x, y, test_size=0.3, stratify=y, random_state=seed) for seed in SEEDS]


def scaled(x, test):
    scaler = StandardScaler().fit(x)
    return scaler.transform(x), scaler.transform(test)


def ours(seed, x, test, y, truth):
    seconds, model = once(lambda: PrototypeClassifier(random_state=seed).fit(x, y))
    predicted, loss = (
        timed(lambda: model.predict(test), 0.3),
        log_loss(truth, model.predict_proba(test)),
    )
    return (
        100 * np.mean(predicted.result != truth),
        loss,
        len(model.prototypes_),
        seconds,
        predicted.warm,
    )


def svm(x, test, y, truth):
    x, test = scaled(x, test)
    grid = {"C": [1, 10, 100], "gamma": np.array([0.2, 1, 4]) / x.shape[1]}
    search = GridSearchCV(
        SVC(cache_size=1000), grid, cv=StratifiedKFold(5, shuffle=True, random_state=0), n_jobs=2
    )
    seconds, model = once(lambda: search.fit(x, y).best_estimator_)
    predicted = timed(lambda: model.predict(test), 0.3)
    with warnings.catch_warnings(action="ignore"):  # deprecated in scikit-learn 1.9
        platt = SVC(probability=True, random_state=0, **search.best_params_).fit(x, y)
    loss = log_loss(truth, platt.predict_proba(test))
    return (
        100 * np.mean(predicted.result != truth),
        loss,
        len(model.support_),
        seconds,
        predicted.warm,
    )


def against_svm(specs):
    names = ["error %", "log loss", "prototypes / vectors", "first fit", "predict"]
    heading("parzax / SVM", "set", *names)
    ratios = []
    for spec in specs:
        parts = splits(spec)
        runs = np.array([ours(seed, *part) for seed, part in zip(SEEDS, parts, strict=True)])
        mine = runs.mean(0)
        mine[3] = runs[0, 3]  # with compilation
        theirs = np.mean([svm(*part) for part in parts[: 1 if ":" in spec else None]], 0)
        forms = ["{:.2f}".format, "{:.3f}".format, "{:.0f}".format, duration, duration]
        row(
            Path(spec).name.split(".")[0],
            *(f"{f(a)} / {f(b)}" for f, a, b in zip(forms, mine, theirs, strict=True)),
        )
        half_an_error = 50 / len(parts[0][1]) / len(SEEDS)  # keeps a ratio from being 0
        ratios.append(max(mine[0], half_an_error) / max(theirs[0], half_an_error))
    print(f"\nGeometric mean of the error ratios: {np.exp(np.mean(np.log(ratios))):.2f}")


def tuned_lvq(peer, x, y):
    """Its best rate and transfer function, on a fifth of the training rows."""
    x, held, y, truth = train_test_split(x, y, test_size=0.2, stratify=y, random_state=0)
    models = [
        peer(n_prototypes_per_class=PER_CLASS, max_iter=40, batch_size=256, lr=lr, transfer_fn=f)
        for lr in (0.005, 0.03)
        for f in (None, lambda value, beta: jax.nn.sigmoid(beta * value))
    ]
    return min(models, key=lambda model: np.mean(model.fit(x, y).predict(held) != truth))


def against_lvq(specs):
    from prosemble.models import GLVQ, GMLVQ

    def score(model, x, test, y, truth):
        jax.clear_caches()
        timing = timed(lambda: model.fit(x, y).predict(test), 0)
        return f"{100 * np.mean(timing.result != truth):.2f}%, {timing}"

    names = ["Euclidean", "GLVQ", "linear", "GMLVQ"]
    heading(f"{PER_CLASS} prototypes a class: error, fit", "set", *names)
    for spec in specs:
        x, test, y, truth = splits(spec)[0]
        (x, test), cells = scaled(x, test), []
        for metric, peer in (("euclidean", GLVQ), ("linear", GMLVQ)):
            models = [PrototypeClassifier(PER_CLASS, metric=metric), tuned_lvq(peer, x, y)]
            cells += [score(model, x, test, y, truth) for model in models]
        row(Path(spec).name.split(".")[0], *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--lvq", action="store_true", help="compare with prosemble")
    options = parser.parse_args()
    (against_lvq if options.lvq else against_svm)(options.files)
