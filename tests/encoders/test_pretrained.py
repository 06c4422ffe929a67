"""Real models. These tests need the `encoders` extra, and download about 180 MB."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from parzax import tables
from parzax.cli import main

sentence_transformers = pytest.importorskip("sentence_transformers")
transformers = pytest.importorskip("transformers")
Image = pytest.importorskip("PIL.Image")

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
IMAGE_MODEL = "facebook/dinov2-small"


@pytest.fixture(autouse=True)
def _disable_cache(monkeypatch):
    monkeypatch.setenv("PARZAX_CACHE", "off")


def test_text_vectors_match_the_library(tmp_path):
    texts = ["A much longer sentence about the weather.", "Short.", "Ein Satz."]
    model = sentence_transformers.SentenceTransformer(TEXT_MODEL)
    model.save(str(tmp_path))
    for encoder in (TEXT_MODEL, tmp_path):
        data = tables.dataset(pd.DataFrame({"text": texts}), encoders={"text": encoder})
        assert_allclose(data.values[:, 1:], model.encode(texts), atol=1e-5)


def test_image_vectors_match_the_library(tmp_path, rng):
    paths = [str(tmp_path / name) for name in ("colour.png", "grey.png")]
    Image.fromarray(rng.integers(256, size=(40, 50, 3), dtype=np.uint8)).save(paths[0])
    Image.fromarray(rng.integers(256, size=(30, 30), dtype=np.uint8)).save(paths[1])
    data = tables.dataset(paths, encoders={0: IMAGE_MODEL})
    pipeline = transformers.pipeline("image-feature-extraction", IMAGE_MODEL, pool=True)
    assert_allclose(data.values, np.array(pipeline(paths))[:, 0], atol=1e-3)

    (tmp_path / "grey.png").write_text("not an image")
    with pytest.raises(ValueError, match=r"cannot read the image '.*grey\.png'"):
        tables.matrix(paths, data.schema.features)


def test_wrong_model_gives_one_line(tmp_path):
    for model in (tmp_path, IMAGE_MODEL):
        arguments = ["risk", "examples/reviews.csv", "--encoder", f"review={model}"]
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 1
        assert result.output.count("\n") == 1
        assert "as a text encoder" in result.output


def test_stored_model_name_is_never_downloaded():
    feature = tables.Feature("x0", "text", width=385, encoder="example/not-fetched")
    with pytest.raises(ValueError, match="not on this computer: fetch it with `hf download"):
        tables.matrix(["some text"], [feature])


def test_saved_classifier_encodes_new_rows(tmp_path):
    pd.read_csv("examples/reviews.csv").head(80).to_csv(tmp_path / "train.csv", index=False)
    (tmp_path / "new.csv").write_text("review\nThe lid is excellent.\nThe lid is useless.\n")
    model = str(tmp_path / "model")
    options = ["--encoder", f"review={TEXT_MODEL}", "-o", model]
    assert CliRunner().invoke(main, ["fit", str(tmp_path / "train.csv"), *options]).exit_code == 0
    output = tmp_path / "predicted.csv"
    CliRunner().invoke(main, ["predict", model, str(tmp_path / "new.csv"), "-o", str(output)])
    assert pd.read_csv(output)["predicted"].tolist() == ["positive", "negative"]
