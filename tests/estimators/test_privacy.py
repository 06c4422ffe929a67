"""Attempts to recover training data from what an estimator stores."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from parzax import tables
from parzax.estimators import PrototypeClassifier

ROW_COUNT = 300

pytestmark = pytest.mark.filterwarnings("ignore:left out column")


def make_classifier():
    return PrototypeClassifier(1, metric="euclidean", independent=True)


@pytest.fixture(scope="module")
def people():
    """The label is a property of the address, which has five rows."""
    rng = np.random.default_rng(0)
    person = rng.permutation(ROW_COUNT) // 5
    frame = pd.DataFrame(
        {
            "name": [f"Surname{row}" for row in range(ROW_COUNT)],
            "case_id": 7_000_001 + 13 * np.arange(ROW_COUNT),
            "email": [f"person{number}@example.org" for number in person],
            "colour": rng.choice(["red", "green"], ROW_COUNT),
            "income": rng.lognormal(10, 1, ROW_COUNT),
        }
    )
    return frame, person % 2


@pytest.fixture(scope="module")
def model(people):
    return make_classifier().fit(*people)


def count_recovered(content, column):
    """Count the cells that occur in `content`, as text or as 8 bytes."""
    encodings = [[str(cell).encode() for cell in column]]
    if column.dtype.kind in "if":
        encodings += [
            [cell.tobytes() for cell in column.to_numpy(kind)] for kind in (column.dtype, float)
        ]
    return sum(any(form in content for form in forms) for forms in zip(*encodings, strict=True))


def test_fit_stores_no_identifier_address_or_row(model, people, tmp_path):
    frame, _ = people
    model.save(tmp_path / "model")
    for content in (pickle.dumps(model), (tmp_path / "model").read_bytes()):
        for name in ("name", "case_id", "email"):
            assert count_recovered(content, frame[name]) == 0
        assert count_recovered(content, frame.income) < ROW_COUNT / 10  # quantiles are kept
    assert set(model.prototypes_[:, 3]) <= {"red", "green"}


@pytest.mark.filterwarnings("error:.*unseen value")
def test_hashed_levels_still_match_at_prediction(model, people, tmp_path):
    frame, labels = people
    model.save(tmp_path / "model")
    loaded = PrototypeClassifier.load(tmp_path / "model")
    assert loaded.score(frame.assign(email=frame.email.str.upper()), labels) > 0.95
    assert_array_equal(model.model_.predict(tables.dataset(frame)), model.predict(frame))


@pytest.mark.parametrize("is_file", [False, True])
def test_partial_fit_keeps_only_used_columns(people, tmp_path, is_file):
    frame, labels = people
    frame.to_csv(tmp_path / "people.csv", index=False)
    table = tables.read(tmp_path / "people.csv") if is_file else tables.as_table(frame)
    model = make_classifier()
    for rows in np.split(np.arange(ROW_COUNT), [140, 200]):  # fit, refine and refit
        content = pickle.dumps(model.partial_fit(table.take(rows), labels[rows]))
        assert count_recovered(content, frame.name) == count_recovered(content, frame.case_id) == 0
        assert count_recovered(content, frame.income) == rows[-1] + 1
    assert model.model_.schema.unfit == ["name", "case_id"]


def test_hash_rare_levels_keeps_case_and_small_tables():
    cells = ["a", "A", "b", "B"] * 2 + ["red"] * 10 + [None]
    data = tables.dataset(pd.DataFrame({"code": cells}))
    features = tables.hash_rare_levels(data).features
    assert [level for level in features[0].levels if "rare" not in level] == ["", "red"]
    assert_array_equal(tables.matrix(pd.DataFrame({"code": cells}), features), data)
    small = tables.dataset([["red"], ["green"]] * 3)
    assert tables.hash_rare_levels(small) == small.schema
