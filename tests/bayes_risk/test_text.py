import pickle

import numpy as np
import pandas as pd
import pytest
from labelled_data import draw_texts, make_independent_folds
from numpy.testing import assert_allclose

import parzax
from parzax import tables
from parzax._bayes_risk._representation import compute_conflict_floor
from parzax._dependence import find_dependence
from parzax._model_selection import Executor, cross_validate, make_problem
from parzax.estimators import PrototypeClassifier
from parzax.families import Linear, Trees


def find_groups(texts, labels):
    hypothesis = find_dependence(tables.dataset(texts), labels, np.ones(len(labels))).hypothesis
    return hypothesis.group_ids[hypothesis.observation_indices]


def test_bayes_risk_of_text_is_open_downwards():
    texts, labels = draw_texts(600, noise=0.1)
    result = parzax.bayes_risk(texts, labels)
    assert result.interval[0] == 0
    assert result.only_upper_bound
    assert result.ceiling("auc").open_ended
    assert result.columns[0].alone < 0.2
    low, high = result.alternatives[-1].interval
    flipped_fraction = np.mean(labels != draw_texts(600)[1])
    assert 0.02 < low < flipped_fraction < high < 0.2
    assert parzax.bayes_risk(texts[::-1], labels[::-1]).risk == pytest.approx(result.risk)


def test_regression_risk_uses_text(rng):
    texts, labels = draw_texts(400)
    result = parzax.estimate_regression_risk(texts, 10.0 * labels + rng.normal(size=400))
    assert result.held_out < result.guessing / 5
    assert result.interval[0] == 0


def test_conflict_floor_is_half_the_disagreement(rng):
    texts, _ = draw_texts(2000)
    labels = tables.encode_labels(rng.random(8000) < 0.2)
    floor = compute_conflict_floor(make_problem(tables.dataset(texts * 4), labels))
    assert 0.2 * 0.8 - 0.02 < floor < 0.2 * 0.8


def test_conflict_floor_is_the_variance_of_a_numeric_target(rng):
    texts, _ = draw_texts(2000)
    targets = np.tile(rng.normal(0, 9, 2000), 4) + rng.normal(0, 2, 8000)
    labels = tables.encode_labels(targets > 0)
    floor = compute_conflict_floor(make_problem(tables.dataset(texts * 4), labels, targets=targets))
    assert 3.6 < floor < 4


def test_bayes_risk_assigns_edited_copies_to_one_fold():
    texts, labels = draw_texts(200)
    copies = [f"RT {text.upper()}!" for text in texts]
    first, second = np.split(find_groups(texts + copies, np.tile(labels, 2)), 2)
    assert np.mean(first == second) > 0.98
    assert len(set(first)) == 200


def test_templates_are_not_grouped():
    texts, labels = draw_texts(4)
    notices = [f"{text} {number}" for text in texts for number in range(50)]
    assert len(set(find_groups(notices, labels.repeat(50)))) == 200


@pytest.mark.parametrize("family", [Linear(relevance_power=1), Trees(rounds=30)])
def test_models_combine_text_with_other_columns(family, rng):
    texts, opinions = draw_texts(400)
    numbers = rng.choice([-1.0, 1.0], 400)
    folds = make_independent_folds(
        pd.DataFrame({"text": texts, "number": numbers}), opinions * (numbers > 0)
    )
    with Executor(1) as executor:
        (candidate,) = cross_validate(folds.limit_folds(150), [family], executor)
    assert candidate.error < 0.1  # either column alone errs on 25%


def test_classifier_predicts_text_without_storing_it(tmp_path):
    texts, labels = draw_texts(500)
    frame = pd.DataFrame({"text": texts})
    model = PrototypeClassifier().fit(frame[:300], labels[:300])
    assert model.score(frame[300:], labels[300:]) > 0.95
    assert model.prototypes_[0].tolist() == [None]
    model.save(tmp_path / "model")
    for content in ((tmp_path / "model").read_bytes(), pickle.dumps(model)):
        assert not any(word.encode() in content for word in texts[0].split())
    loaded = PrototypeClassifier.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(frame), model.predict_proba(frame))
    loaded.partial_fit(frame[300:400], labels[300:400])
    assert loaded.score(frame[400:], labels[400:]) > 0.95


def test_lower_limit_of_text_ignores_the_labels_of_test_rows():
    texts, labels = draw_texts(300, noise=0.3)
    texts = [*texts, *list(texts[:50]) * 6]
    flipped = [labels[:50][::-1], labels[:50]] * 3
    labels = np.concatenate([labels, *flipped])
    cv = [(np.arange(300), np.arange(300, 600))]
    assert parzax.bayes_risk(texts, labels, cv=cv, time_limit=1e-9).interval[0] == 0


def test_report_of_text_has_one_risk_after_pooling_predictions(rng):
    texts, labels = draw_texts(400, noise=0.2)
    result = parzax.bayes_risk(texts, labels, time_limit=1e-9)
    pooled = result.with_predictions(1 / (1 + np.exp(0.5 - labels - rng.normal(size=400))))
    assert pooled.alternatives[-1].risk == pooled.risk < result.risk
    assert "The risk is" not in str(pooled)
