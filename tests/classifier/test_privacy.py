"""Attempts to recover training rows from a classifier."""

import numpy as np
import pytest
from labelled_data import make_sample
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.datasets import load_digits

from parzax import families
from parzax._models import train_model
from parzax.estimators import PrototypeClassifier


def count_recovered_rows(points, x):
    """Count the rows that a point is far nearer to than any other row is."""
    distances = squareform(pdist(x))
    np.fill_diagonal(distances, np.inf)
    return (cdist(points, x).min(0) < 0.1 * distances.min(0)).sum()


def test_saved_classifier_of_digits_holds_no_row(tmp_path):
    x, y = (part[:300] for part in load_digits(return_X_y=True))
    PrototypeClassifier().fit(x, y).save(tmp_path / "model")
    prototypes = np.nan_to_num(PrototypeClassifier.load(tmp_path / "model").prototypes_)
    assert len(prototypes) >= 10 and count_recovered_rows(prototypes, x) == 0
    assert count_recovered_rows(x[:7] + 0.1, x) == 7


@pytest.mark.parametrize(
    "family",
    [families.Mixtures(size=8), families.Nearest(size=8, steps=0), families.Windows(size=100)],
    ids=lambda family: family.name,
)
def test_centres_reveal_neither_outliers_nor_a_single_row_class(rng, family):
    x = rng.normal(size=(120, 10))
    x[:3] *= 8
    y = np.append(np.arange(119) % 2, 2)
    sample = make_sample(x, y)
    model = train_model(family, sample, [0], {})
    z = model.feature_map.transform(sample.x)
    assert count_recovered_rows(model.get_centres(), z) == 0


def test_prototypes_ignore_alternating_row_order(rng):
    y = np.arange(10_000) % 2
    x = rng.normal(size=(10_000, 2)) + 3 * y[:, None]
    frame = np.column_stack([x.astype(object), np.where(y, "case", "control")])
    model = PrototypeClassifier(1, metric="euclidean").fit(frame, y)
    assert model.prototypes_[:, 2].tolist() == ["control", "case"]
    assert_allclose(model.prototypes_[:, :2].astype(float), [[0, 0], [3, 3]], atol=1.5)
