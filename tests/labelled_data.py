"""Labelled samples whose Bayes risk is known, and the engine's records for them."""

from types import SimpleNamespace

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from parzax import BayesRisk, tables
from parzax._bayes_error import ClassificationEvidence, LearningCurve, OutOfFold
from parzax._model_selection import make_folds, make_problem
from parzax._model_selection._task import ClassificationTask
from parzax._models import Outcomes, Sample
from parzax._preprocessing import Preprocessor

NORMALS_RISK = norm.cdf(-1)
FLAT_CURVE = LearningCurve(losses=np.full(3, 0.4), errors=np.full(3, 0.16))


def draw_normals(row_count, seed=0, separation=2.0):
    """Two unit normals in four dimensions, which differ along the first."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=row_count)
    return rng.normal(size=(row_count, 4)) + np.outer(y, [separation, 0, 0, 0]), y


def draw_with_posterior(rng, row_count, separation=2.0, prior=0.5):
    """Return one normal feature, the true posterior and the labels."""
    labels = 1 * (rng.random(row_count) < prior)
    x = rng.normal(size=row_count) + separation * labels
    second = expit(separation * (x - separation / 2) + np.log(prior / (1 - prior)))
    return x, np.column_stack([1 - second, second]), labels


def make_sample(x, y):
    rows = np.arange(len(y))
    return Sample(
        views=Preprocessor(tables.dataset(x), y),
        rows=rows,
        labels=y,
        weights=np.full(len(y), 1 / len(y)),
        groups=rows,
        classes=int(y.max()) + 1,
    )


def make_independent_folds(x, y, **options):
    problem = make_problem(tables.dataset(x), tables.encode_labels(y), **options)
    return make_folds(problem, problem.find_dependence(independent=True).hypothesis, seed=0)


def make_evidence(posterior, labels, curve=FLAT_CURVE, weights=None, groups=None):
    rows = np.arange(len(labels))
    weights = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
    outcomes = Outcomes(labels, weights, np.bincount(labels, weights))
    errors = 1.0 * (posterior.argmax(1) != labels)
    baseline_errors = 1.0 * (labels != outcomes.priors.argmax())
    group_ids = rows if groups is None else groups
    out_of_fold = OutOfFold(posterior, errors, baseline_errors, outcomes, group_ids)
    return ClassificationEvidence(out_of_fold, curve, rows)


def draw_texts(row_count, seed=0, noise=0.0):
    """Return texts of random words, of which one gives the label but for `noise`."""
    rng = np.random.default_rng(seed)
    letters = np.random.default_rng(0).choice(list("abcdefghiklmnoprstu"), (406, 6))
    vocabulary = np.array(["".join(word) for word in letters])
    opinions = rng.integers(2, size=row_count)
    words = rng.choice(vocabulary[6:], (row_count, 8))
    words[:, 0] = vocabulary[3 * opinions + rng.integers(3, size=row_count)]
    texts = [" ".join(row) for row in rng.permuted(words, axis=1)]
    return texts, np.where(rng.random(row_count) < noise, 1 - opinions, opinions)


def make_result(posterior, labels, **options):
    """Return a result for the classes "a" and "b" whose stack predicts `posterior`."""
    evidence = make_evidence(posterior, labels, **options)
    priors = evidence.out_of_fold.outcomes.priors
    extras = SimpleNamespace(
        schema=tables.Schema([tables.Feature("x")], ["x"], {}),
        task=ClassificationTask(priors),
        stack=[("mixture", 1.0)],
        columns=(),
        leaks=(),
    )
    risk, interval = evidence.estimate_risk()
    return BayesRisk(
        risk=risk,
        interval=interval,
        only_upper_bound=False,
        falling=(),
        alternatives=(),
        held_out=evidence.out_of_fold.error,
        training=evidence.out_of_fold.error,
        rows=len(labels),
        features=1,
        copies=0,
        notes=(),
        classes=np.array(["a", "b"]),
        priors=priors,
        labels=labels,
        posterior=posterior,
        costs=None,
        _evidence=(evidence,),
        _test_evidence=evidence,
        _training_size=len(labels),
        _extras=extras,
    )
