"""The ceilings, headroom and suspects on problems whose posterior is known, and `column_value`."""

import argparse

import numpy as np
from harness import heading, row
from scipy.stats import norm
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

import parzax

import problems  # isort: skip

NAMES = ["accuracy", "balanced_accuracy", "auc", "average_precision", "f1", "log_loss", "brier"]
STANDARD = ["rare-heavy-class", "cubed-features", "word-counts"]
HARD = ["shell", "boxes", "products"]


def scores(y, p):
    """By scikit-learn, with the thresholds that are best if the probabilities are right."""
    hot, shares = np.eye(p.shape[1])[y], p.mean(0)
    counted = [np.bincount(y)[::-1].argmin() ^ 1] if len(shares) == 2 else range(len(shares))
    guesses = p.argmax(1)
    for _ in range(10):
        chosen = np.eye(len(shares))[guesses]
        sizes = chosen.mean(0) + shares
        gains = (2 * p - 2 * (chosen * p).mean(0) / sizes) / sizes
        guesses = (gains * np.isin(range(len(shares)), counted)).argmax(1)
    return np.array(
        [
            metrics.accuracy_score(y, p.argmax(1)),
            metrics.balanced_accuracy_score(y, (p / shares).argmax(1)),
            np.mean([metrics.roc_auc_score(hot[:, j], p[:, j]) for j in counted]),
            np.mean([metrics.average_precision_score(hot[:, j], p[:, j]) for j in counted]),
            metrics.f1_score(y, guesses, labels=list(counted), average="macro"),
            metrics.log_loss(y, p / p.sum(1, keepdims=True)),
            ((p - hot) ** 2).sum(1).mean() / (2 if len(shares) == 2 else 1),
        ]
    )


def trial(result, x, y, posterior, truth):
    """Of each ceiling, and then of boosting's headroom."""
    boosting = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    boosted = cross_val_predict(boosting, x, y, method="predict_proba")
    found = [result.ceiling(name) for name in NAMES]
    values, (lows, highs) = [c.value for c in found], np.transpose([c.interval for c in found])
    errors = abs(np.array([values, scores(y, posterior), scores(y, boosted)]) - truth)
    low, high = result.headroom(boosted).interval
    room = np.mean(posterior.max(1) - posterior[np.arange(len(y)), boosted.argmax(1)])
    missed = np.mean(boosted.argmax(1) != y)
    separate = np.ptp(result.interval) + 2 * 1.96 * np.sqrt(missed * (1 - missed) / len(y))
    others = [low <= room <= high, (high - low) / separate, len(result.suspects) / len(y)]
    return np.array([*errors, (lows <= truth) & (truth <= highs)]), others


def show(title, trials):
    table, others = (np.mean(part, 0) for part in zip(*trials, strict=True))
    names = ["error", "over the true posterior's", "over boosting's", "covered"]
    heading(title, "ceiling", *names)
    for name, (ours, floor, boosted, covered) in zip(NAMES, table.T, strict=True):
        row(name, f"{ours:.4f}", f"{ours / floor:.2f}", f"{ours / boosted:.2f}", f"{covered:.0%}")
    print(
        "\nHeadroom: covered {:.0%}, at {:.2f} of the separate width. Suspects: {:.2%}.".format(
            *others
        )
    )


def column_values(seeds):
    """Four normal features; the classes differ by 2, 1, 0.5 and 0 in them."""
    shifts = np.array([2, 1, 0.5, 0])
    heading("Column values", "shift", "true rise", "error", "covered", "over the separate width")
    found = [[] for _ in shifts]
    for rng in map(np.random.default_rng, seeds):
        y = rng.integers(2, size=2000)
        result = parzax.bayes_risk(x := rng.normal(size=(2000, 4)) + np.outer(y, shifts), y)
        for column, rows in enumerate(found):
            value, (low, high) = parzax.column_value(x, y, [column], result=result)
            risks = norm.cdf(-np.sqrt(shifts @ shifts - np.array([0, shifts[column] ** 2])) / 2)
            rise, separate = np.ptp(risks), 2 * 1.96 * np.sqrt(risks * (1 - risks) / 2000).sum()
            rows.append([rise, abs(value - rise), low <= rise <= high, (high - low) / separate])
    for shift, (rise, error, covered, width) in zip(shifts, np.mean(found, 1), strict=True):
        row(shift, f"{rise:.4f}", f"{error:.4f}", f"{covered:.0%}", f"{width:.2f}")


def separated(seeds):
    heading("5% of the labels flipped", "classes", "recall", "precision", "estimated over true")
    for classes in (2, 4):
        rows = []
        for rng in map(np.random.default_rng, seeds):
            y, flipped = rng.integers(classes, size=2000), rng.random(2000) < 0.05
            x = rng.normal(size=(2000, 4)) + 5 * np.eye(4)[y]
            result = parzax.bayes_risk(x, (y + flipped * rng.integers(1, classes, 2000)) % classes)
            hits, count = flipped[result.suspects].sum(), flipped.sum()
            rows.append(
                [hits / count, hits / max(len(result.suspects), 1), result.mislabelled / count]
            )
        row(classes, *(f"{value:.2f}" for value in np.mean(rows, 0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    seeds = range(1000, 1000 + parser.parse_args().repeats)
    for title, names in (("Standard problems", STANDARD), ("Hard problems", HARD)):
        trials = []
        for problem in map(problems.RESERVED.get, names):
            truth = scores(*problems.draw(problem, 400_000, 0)[1:])
            for x, y, posterior in (problems.draw(problem, 2000, seed) for seed in seeds):
                trials.append(trial(parzax.bayes_risk(x, y), x, y, posterior, truth))
        show(title, trials)
    column_values(seeds)
    separated(seeds)
