"""Encoders that need no optional library: functions, and a stand-in for a pretrained model."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from labelled_data import draw_texts
from numpy.testing import assert_array_equal

import parzax
from parzax import tables
from parzax._encoders import _cache, _embedding, compute_embeddings
from parzax._model_selection import read_features
from parzax.cli import main
from parzax.estimators import PrototypeClassifier


def count_letters(texts):
    return [[text.count("a"), len(text)] for text in texts]


def read_bytes(paths):
    return [list(Path(path).read_bytes()) for path in paths]


@pytest.fixture
def encoded_items(tmp_path, monkeypatch):
    """Replace the pretrained model in `tmp_path / "model"`, and record what it encodes."""
    items = []

    def load_model(name, *, is_image, allow_download):
        def encode_batch(batch):
            items.extend(batch)
            return read_bytes(batch) if is_image else count_letters(batch)

        return encode_batch

    monkeypatch.setattr(_embedding, "load_model", load_model)
    monkeypatch.setenv("PARZAX_CACHE", str(tmp_path / "cache"))
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "weights").write_text("1")
    return items


@pytest.fixture
def image_directory(tmp_path):
    for index in range(24):
        path = tmp_path / "photos" / ("cat", "dog")[index % 2] / f"{index:02}.PNG"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes([index % 2, index]))
    for ignored_name in ("cat/._00.PNG", "cat/notes.txt", "cover.png"):
        (tmp_path / "photos" / ignored_name).touch()
    return tmp_path / "photos"


def embed_texts(tmp_path, texts):
    return compute_embeddings(tmp_path / "model", texts, is_image=False, allow_download=False)


def test_cache_is_keyed_by_model_and_content(tmp_path, encoded_items):
    embed_texts(tmp_path, ["banana", "fig"])
    assert embed_texts(tmp_path, ["pear", "banana"]).tolist() == [[1, 4], [3, 6]]
    assert encoded_items == ["fig", "banana", "pear"]
    assert b"banana" not in (tmp_path / "cache/embeddings/cache.sqlite").read_bytes()
    (tmp_path / "model" / "weights").write_text("22")
    embed_texts(tmp_path, ["fig"])
    assert encoded_items[3:] == ["fig"]


def test_cache_can_be_disabled(tmp_path, encoded_items, monkeypatch):
    monkeypatch.setenv("PARZAX_CACHE", "off")
    monkeypatch.chdir(tmp_path)
    embed_texts(tmp_path, ["fig"])
    embed_texts(tmp_path, ["fig"])
    assert encoded_items == ["fig", "fig"]
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_cache_drops_its_oldest_entries(tmp_path, encoded_items, monkeypatch):
    monkeypatch.setattr(_cache, "MAX_BYTES", 2**16)
    texts = [f"{index:04}" for index in range(2000)]
    embed_texts(tmp_path, texts)
    assert (tmp_path / "cache/embeddings/cache.sqlite").stat().st_size < 2**17
    embed_texts(tmp_path, [texts[0], texts[-1]])
    assert encoded_items[2000:] == [texts[0]]


def test_damaged_cache_acts_as_an_empty_one(tmp_path, encoded_items):
    embed_texts(tmp_path, ["fig"])
    (tmp_path / "cache/embeddings/cache.sqlite").write_text("damaged" * 100)
    assert embed_texts(tmp_path, ["fig"]).tolist() == [[0, 3]]


def test_function_encodes_text_beside_its_ngrams():
    texts, _ = draw_texts(20)
    data = tables.dataset(pd.DataFrame({"text": texts}), encoders={"Text": count_letters})
    assert [source.kind for source in data.schema.sources] == ["text", "vector", "vector"]
    assert_array_equal(data.values[:, 1:], count_letters(texts))
    assert tables.matrix(data[np.array([3])], data.schema.features).values[0, 2] == len(texts[3])


@pytest.mark.parametrize("name", ["text", "photo"])
@pytest.mark.parametrize("rows", [[1, 3, 4], [0, 1, 3, 4, 5]])
def test_extend_dataset_encodes_each_cell_once(image_directory, name, rows):
    path = image_directory / "list.csv"
    path.write_text(
        "text,photo,size\nbanana,cat/00.PNG,1.5\npear,dog/01.PNG,2\npear,dog/01.PNG,3\n"
        "fig,cat/02.PNG,4\napple,dog/03.PNG,5\n,,6\n"
    )
    table = tables.read(path)
    items = []

    def record_items(batch):
        items.extend(batch)
        return count_letters(batch) if name == "text" else read_bytes(batch)

    data = tables.dataset(table.take(np.array(rows)), encoders={name: record_items})
    extended = tables.extend_dataset(data, table, np.array(rows))
    assert len(items) == len(set(items))
    expected = tables.matrix(table, data.schema.features)
    assert_array_equal(extended.values, expected.values, strict=True)
    assert extended.schema == data.schema
    if name == "text":
        assert extended.corpora[name].texts == expected.corpora[name].texts


def test_read_features_encodes_unlabelled_rows_once():
    items = []

    def record_items(batch):
        items.extend(batch)
        return count_letters(batch)

    texts = ["pear", "fig", "banana", "fig"]
    labels = tables.encode_labels([None, "a", "b", None])
    data = read_features(pd.DataFrame({"text": texts}), labels, encoders={"text": record_items})
    assert sorted(items) == ["banana", "fig", "pear"]
    assert_array_equal(data.values[:, 1:], count_letters(texts))


@pytest.mark.parametrize(
    ("encoders", "message"),
    [
        ({"text": lambda texts: [1.0]}, r"2 items gave an array of shape \(1,\)"),
        ({"text": lambda texts: [[1], [np.nan]]}, "the vector of 'b' is not finite"),
        ({"text": 3}, "must map 'text' to a model's name"),
        ({"number": count_letters}, "holds neither text nor paths"),
        ({"txt": count_letters}, "did you mean 'text'"),
        ("a/model", "must map columns to models"),
    ],
)
def test_dataset_refuses_bad_encoders(encoders, message):
    with pytest.raises(ValueError, match=message):
        tables.dataset(pd.DataFrame({"text": ["a", "b"], "number": [1.5, 2]}), encoders=encoders)


def test_missing_extra_gives_one_line(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    result = CliRunner().invoke(main, ["risk", "examples/reviews.csv", "--encoder", "review=a/b"])
    assert result.exit_code == 1
    assert result.output.count("\n") == 1
    assert 'pip install ".[encoders]"' in result.output


def test_directory_gives_images_and_labels(image_directory):
    data = tables.choose(tables.read(image_directory), encoders={"image": read_bytes})
    assert data.labels.tolist() == ["cat"] * 12 + ["dog"] * 12
    assert data.x.values[:, 1].tolist() == [*range(0, 24, 2), *range(1, 24, 2)]


def test_command_embeds_the_only_image_column(tmp_path, encoded_items, image_directory):
    arguments = ["risk", str(image_directory), "--encoder", str(tmp_path / "model")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert len(encoded_items) == 24
    assert "need --encoder" in CliRunner().invoke(main, arguments[:2]).output


def test_image_paths_start_from_the_directory_of_the_file(image_directory):
    path = image_directory / "list.csv"
    path.write_text("photo,label\ndog/01.PNG,a\n,b\ncat/02.PNG,b\n")
    data = tables.choose(tables.read(path), encoders={"photo": read_bytes})
    assert_array_equal(data.x.values, [[1, 1], [np.nan, np.nan], [0, 2]])
    path.write_text("photo,label\ndog/01.PNG,a\ndog/99.PNG,b\n")
    with pytest.raises(ValueError, match=r"'photo', row 2: there is no image file 'dog/99\.PNG'"):
        tables.choose(tables.read(path), encoders={"photo": read_bytes})


def test_cache_follows_the_contents_of_an_image(tmp_path, encoded_items, image_directory):
    encoders = {"image": tmp_path / "model"}
    tables.choose(tables.read(image_directory), encoders=encoders)
    (image_directory / "cat/00.PNG").write_bytes(bytes([7, 7]))
    data = tables.choose(tables.read(image_directory), encoders=encoders)
    assert data.x.values[0].tolist() == [7, 7]
    assert len(encoded_items) == 25


def test_unused_images_open_the_interval():
    texts, labels = draw_texts(60, noise=0.3)
    frame = pd.DataFrame({"text": texts * 4, "photo": [f"{row}.jpg" for row in range(240)]})
    with pytest.warns(UserWarning, match="paths of images, which need `encoders`"):
        result = parzax.bayes_risk(frame, np.append(np.tile(labels, 3), 1 - labels))
    assert result.interval[0] == 0  # although equal texts have different labels
    assert "The images were not used, so the true risk may be far lower." in result.notes


def test_classifier_with_a_function_cannot_be_saved(tmp_path):
    texts, labels = draw_texts(60)
    model = PrototypeClassifier().fit(np.c_[texts], labels).model_
    feature = model.schema.features[0]._replace(encoder=count_letters)
    model = model._replace(schema=model.schema._replace(features=[feature]))
    with pytest.raises(ValueError, match="encoder of column 'x0' is a function"):
        parzax.storage.save(model, tmp_path / "model")


def test_command_reads_test_images_from_the_test_directory(
    tmp_path, encoded_items, image_directory
):
    test_paths = [tmp_path / "test" / name for name in ("cat/00.PNG", "dog/01.PNG")]
    for index, path in enumerate(test_paths):
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes([index, 99]))
    options = ["--test", str(tmp_path / "test"), "--encoder", str(tmp_path / "model")]
    arguments = ["risk", str(image_directory), *options, "--time-limit", "1e-9"]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    assert set(map(str, test_paths)) <= set(encoded_items)
