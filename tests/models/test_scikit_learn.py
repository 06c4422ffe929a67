import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import parzax
from parzax import tables

Y = np.arange(80) % 2
X = np.random.default_rng(0).normal(size=(80, 2)) + np.outer(Y, [8, 0])


def estimate_risk(x, y, **options):
    return parzax.bayes_risk(x, y, time_limit=1e-3, n_jobs=1, **options)


@pytest.mark.parametrize(
    "y", [Y.astype(object), Y + 0.5, pd.Series([None, *(Y[1:] > 0)], dtype="boolean")]
)
def test_user_model_takes_labels_of_any_type(y):
    assert estimate_risk(X, y, models=[LogisticRegression()]).held_out == 0


def test_user_model_takes_a_fold_of_one_class():
    result = estimate_risk(X, np.arange(80) == 0, models=[LogisticRegression()])
    assert result.held_out == pytest.approx(1 / 80)


def test_user_model_gets_numbers_from_a_list_with_text():
    rows = [[size, "red" if other > 0 else "blue"] for size, other in X.tolist()]
    cell_types = set()

    class RecordingModel(LogisticRegression):
        def fit(self, X, y):
            cell_types.update(map(type, X[:, 0]))
            return super().fit(X, y)

    selector = make_column_transformer(("passthrough", [0]))
    estimate_risk(rows, Y, models=[make_pipeline(selector, RecordingModel())])
    assert cell_types == {float}


def test_user_model_rejects_a_table():
    with pytest.raises(ValueError, match="need a frame or an array"):
        estimate_risk(tables.as_table(X), Y, models=[LogisticRegression()])


def test_splitter_takes_a_table():
    assert estimate_risk(tables.as_table(X), Y, cv=3).risk == estimate_risk(X, Y, cv=3).risk
