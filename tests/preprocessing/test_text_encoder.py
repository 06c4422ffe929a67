import numpy as np
import pytest
from labelled_data import draw_texts, make_sample
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from parzax import tables
from parzax._preprocessing import (
    _linear_solver,
    encode_margin_targets,
    fit_linear_weights,
    fit_vectorizer,
)


@pytest.fixture
def design(rng, monkeypatch):
    monkeypatch.setattr(_linear_solver, "_TOLERANCE", 1e-3)
    monkeypatch.setattr(_linear_solver, "_OFFSET_EIGENVALUE", 1e4)  # as good as no penalty
    x = (rng.normal(1, 0.3, (90, 8)) * (rng.random((90, 8)) < 0.5)).astype(np.float32)
    return x, [csr_array(x[:, :5]), x[:, 5:]], rng.uniform(0.5, 2, 90)


def test_linear_weights_match_ridge_regression(design, rng):
    x, blocks, weights = design
    targets = (x[:, :1] - x[:, 6:7] + rng.normal(size=(90, 1))).astype(np.float32)
    parts, offsets = fit_linear_weights(blocks, targets, weights, use_hinge=False)
    expected = Ridge().fit(x, targets[:, 0], weights).predict(x)
    assert_allclose((x @ np.vstack(parts) + offsets)[:, 0], expected, atol=5e-3)


def test_linear_weights_match_support_vector_machine(design):
    x, blocks, weights = design
    labels = x[:, [0, 3, 6]].argmax(1)
    parts, offsets = fit_linear_weights(blocks, encode_margin_targets(labels, 3), weights, True)
    machine = LinearSVC(C=0.5, intercept_scaling=100, tol=1e-8).fit(x, labels, weights)
    assert_allclose(x @ np.vstack(parts) + offsets, machine.decision_function(x), atol=2e-2)


def test_vectorizer_matches_tfidf_of_each_part():
    texts, labels = draw_texts(40)
    data = tables.dataset(texts)
    vectorizer = fit_vectorizer(data, 0, labels, relevance_power=0)
    keys, counts = data.corpora["x0"].ngrams
    counts = counts.toarray()[data.values[:, 0].astype(int)].astype(float)
    is_common = (counts > 0).sum(0) >= 2
    is_word = keys < tables.FIRST_CHARACTER_KEY
    transformer = TfidfTransformer(sublinear_tf=True)
    parts = [transformer.fit_transform(counts[:, is_common & m]) for m in (is_word, ~is_word)]
    expected = np.hstack([part.toarray() for part in parts])
    assert_allclose(vectorizer.transform(data).toarray(), expected, atol=1e-6)
    other_table = tables.matrix(["unrelated ☃", texts[3]], data.schema.features)
    assert_allclose(vectorizer.transform(other_table).toarray()[1], expected[3], atol=1e-6)


def test_text_encodings_are_cross_fitted(rng):
    texts, _ = draw_texts(300, seed=1)
    labels = rng.integers(2, size=300)
    sample = make_sample(texts, labels)
    (encoder,), cross_fitted = sample.target_encodings
    assert np.corrcoef(encoder.transform(sample.x)[:, 0], labels)[0, 1] > 0.7
    assert abs(np.corrcoef(cross_fitted[:, 0], labels)[0, 1]) < 3 / np.sqrt(300)


@pytest.mark.parametrize("use_hinge", [False, True])
def test_linear_model_of_equal_rows_predicts_the_mean(rng, use_hinge):
    for _ in range(20):
        x = np.tile(rng.random(2, np.float32), (112, 1))
        targets = encode_margin_targets(rng.integers(4, size=112), 4)
        (weights,), offsets = fit_linear_weights([x], targets, np.ones(112), use_hinge)
        assert_allclose(x[0] @ weights + offsets, targets.mean(0), atol=1e-3)
