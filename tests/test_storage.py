import inspect
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

from parzax import storage
from parzax.estimators import PrototypeClassifier
from parzax.storage._format import RECORD_TYPES

DATA = Path(__file__).parent / "data"
VERSION_1 = DATA / "version-1.parzax"


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_load_keeps_the_predictions_of_each_version(version):
    """Each has a member of every kind. Never write these files again."""
    table = pd.read_csv(DATA / f"version-{version}.csv")
    model = storage.load(DATA / f"version-{version}.parzax")
    assert_allclose(model.probabilities(table), table.filter(like="p("), atol=1e-4)
    assert model.predict(table).tolist() == table.predicted.tolist()


@pytest.mark.parametrize("name", ["percent-text", "percent-workbook", "excluded"])
def test_load_keeps_the_predictions_of_version_3(name, tmp_path):
    """Release 0.3.0 wrote these files and their probabilities. Never write them again."""
    table = pd.read_csv(DATA / f"version-3-{name}.csv").rename(columns={"Unnamed: 0": "column 1"})
    if "wait" in table:
        table["wait"] = pd.to_timedelta(table.wait)
    model = storage.load(DATA / f"version-3-{name}.parzax")
    storage.save(model, tmp_path / "model")
    for loaded in (model, storage.load(tmp_path / "model")):
        assert_allclose(loaded.probabilities(table), table.filter(like="p("), atol=1e-4)


def test_load_maps_exclusion_sentences_to_the_enum(tmp_path):
    model = storage.load(DATA / "version-3-excluded.parzax")
    storage.save(model, tmp_path / "model")
    for loaded in (model, storage.load(tmp_path / "model")):
        assert {name: reason.name for name, reason in loaded.schema.left_out.items()} == {
            "column 1": "INDEX",
            "order_id": "IDENTIFIER",
            "plan_id": "IDENTIFIER",
            "counter": "ROW_NUMBER",
            "dose": "SUBJECT",
            "serial": "DISTINCT_TEXT",
            "remark": "FREE_TEXT",
            "patient": "SUBJECT",
            "site": "CONSTANT",
            "blank": "EMPTY",
            "unused": "REQUESTED",
            "farm": "GROUPS",
            "weight": "WEIGHTS",
        }


def test_record_types_store_every_attribute():
    for name, record_type in RECORD_TYPES.items():
        parameters = inspect.signature(record_type.cls).parameters
        assert set(record_type.attributes.values()) == set(parameters), name


@pytest.mark.parametrize(
    ("version", "digit"), [(1, "3"), (2, "4"), (3, "1"), (3, "4"), (3, "0"), (3, "x"), (4, "3")]
)
def test_load_rejects_a_damaged_version_digit(tmp_path, version, digit):
    path = DATA / f"version-{version}.parzax"
    if version == storage.VERSION:
        path = tmp_path / "current"
        storage.save(storage.load(VERSION_1), path)
    field = f'"version":"{version}"'.encode()
    (tmp_path / "model").write_bytes(
        path.read_bytes().replace(field, f'"version":"{digit}"'.encode())
    )
    with pytest.raises(ValueError, match="the file is damaged"):
        storage.load(tmp_path / "model")


def test_version_1_model_can_be_saved_and_trained_further(tmp_path):
    table = pd.read_csv(Path(__file__).parents[1] / "examples" / "fruit.csv")[:100]
    x = table.drop(columns="kind").assign(shelf=np.where(table.shelf > 3, "high", "low"))
    model = PrototypeClassifier.load(VERSION_1)
    model.save(tmp_path / "model")
    again = PrototypeClassifier.load(tmp_path / "model")
    assert_array_equal(again.predict_proba(x), model.predict_proba(x))
    assert again.partial_fit(x, table.kind).score(x, table.kind) > 0.8


@pytest.mark.parametrize("labels", [["é", "=b"], [3, 7], [False, True]])
def test_save_and_load_keep_the_estimator(rng, tmp_path, labels):
    x = pd.DataFrame({"a": rng.normal(size=200), "b": rng.choice(["u", "v"], 200)})
    y = pd.Series(labels)[(x.a > 0).astype(int)]
    model = PrototypeClassifier(2, metric="linear", class_weight={labels[0]: 2}).fit(x, y)
    model.save(tmp_path / "model")
    loaded = PrototypeClassifier.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict_proba(x), model.predict_proba(x))
    assert_array_equal(loaded.predict(x), model.predict(x), strict=True)
    assert_array_equal(loaded.prototypes_, model.prototypes_)
    assert loaded.partial_fit(x[:20], y[:20]).score(x, y) > 0.9


def test_save_leaves_the_old_file_when_interrupted(tmp_path, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        storage.save(storage.load(VERSION_1), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b'"version":"1"', b'"version":"9"'), "upgrade parzax"),
        (lambda _: safetensors.numpy.save({"a": np.ones(1)}), "not a parzax model"),
    ],
)
def test_load_rejects_damaged_newer_and_foreign_files(tmp_path, corrupt, message):
    (tmp_path / "model").write_bytes(corrupt(VERSION_1.read_bytes()))
    with pytest.raises(ValueError, match=message):
        storage.load(tmp_path / "model")


def test_save_keeps_classes_of_variable_length_strings(tmp_path):
    model = storage.load(VERSION_1)
    classes = np.array(["apple", "pear"], np.dtypes.StringDType())
    storage.save(model._replace(classes=classes), tmp_path / "model.parzax")
    assert storage.load(tmp_path / "model.parzax").classes.tolist() == ["apple", "pear"]
