"""Weights, counts and unusual labels in `PrototypeClassifier`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from parzax.estimators import KernelDensity, PrototypeClassifier
from parzax.selection import fit_classifier

Y = np.arange(120) % 2
X = np.random.default_rng(0).normal(size=(120, 2)) + np.outer(Y, [3, 0])


def make_classifier(**options):
    return PrototypeClassifier(1, metric="euclidean", **options)


@pytest.mark.parametrize(
    ("argument", "values"), [("sample_weight", [1, 0]), ("counts", [1, 0]), ("counts", [9, 1])]
)
def test_prototypes_show_the_level_of_maximum_weight(argument, values):
    is_light = np.arange(120) >= 40
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.where(is_light, "light", "heavy")})
    model = make_classifier().fit(frame, Y, **{argument: np.where(is_light, *values[::-1])})
    assert model.prototypes_[:, 1].tolist() == ["heavy", "heavy"]


def test_imputation_values_follow_the_weights():
    x = np.column_stack([Y, X[:, 1]])
    model = make_classifier().fit(x, Y, sample_weight=np.where(Y, 1, 7))
    assert model.model_.stand_ins[:, 0].mean() == 1 / 8
    assert_allclose(model.predict_proba([[np.nan, 0]]), [[7 / 8, 1 / 8]], atol=0.02)


@pytest.mark.parametrize("label", [None, 2])
def test_partial_fit_skips_rows_without_label_or_weight(label):
    model = make_classifier(class_weight={2: 0}).fit(X, np.append(Y[:-9], [2] * 9))
    expected = model.predict_proba(X)
    assert_array_equal(model.partial_fit(X[:3], [label] * 3).predict_proba(X), expected)


def test_partial_fit_searches_only_when_repeated_rows_have_doubled(monkeypatch):
    select_model = PrototypeClassifier._select_model
    row_counts = []

    def record_search(self, data, *arguments):
        row_counts.append(len(data))
        return select_model(self, data, *arguments)

    monkeypatch.setattr(PrototypeClassifier, "_select_model", record_search)
    model = make_classifier()
    for _ in range(5):
        model.partial_fit(X, Y)
    assert row_counts == [120, 240, 480]


def test_fit_takes_mixed_labels_and_a_series_of_class_weights(tmp_path):
    y = np.array([1, "other"], object)[Y]
    model = make_classifier(class_weight=pd.Series({1: 1, "other": 3})).fit(X, y)
    assert model.classes_.tolist() == [1, "other"]
    assert_allclose(model.model_.priors, [0.25, 0.75])
    model.save(tmp_path / "model.parzax")
    assert PrototypeClassifier.load(tmp_path / "model.parzax").class_weight == {1: 1, "other": 3}


def test_fit_rejects_counts_of_wrong_length_and_stays_unfitted():
    model = make_classifier(class_weight="balanced")
    with pytest.raises(ValueError, match=r"`counts` has shape \(2,\)"):
        model.fit(X, Y, counts=[1, 2])
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_fit_classifier_takes_a_list_of_classes():
    model = fit_classifier(X, Y, classes=[2, 1, 0], per_class=1, learn_metric=False)
    assert model.classes.tolist() == [2, 1, 0]
    assert model.predict([[-1, 0], [4, 0]]).tolist() == [0, 1]


def test_kernel_density_rejects_an_unknown_discrete_column():
    with pytest.raises(ValueError, match="`discrete` names 'c'"):
        KernelDensity(bandwidth=1.0, discrete="c").fit(pd.DataFrame(X, columns=["a", "b"]))


@pytest.mark.parametrize("class_weight", ["balance", {"1": 3}])
def test_fit_rejects_an_invalid_class_weight(class_weight):
    with pytest.raises(ValueError, match="`class_weight`"):
        make_classifier(class_weight=class_weight).fit(X, Y)
