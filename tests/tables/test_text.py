from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from parzax import kde, tables
from parzax._utils import limits
from parzax.tables import _corpus

ROWS = range(40)


def count_ngrams(text):
    """The documented n-grams of lower-case words, by slicing strings."""
    words = text.split()
    tokens = ["^", *words, "$"]
    ngrams = [("word", token) for token in tokens]
    ngrams += [("word", pair) for pair in pairwise(tokens)]
    for padded in (f" {word} " for word in words):
        for order in range(2, 6):
            ngrams += [padded[i : i + order] for i in range(len(padded) - order + 1)]
    return Counter(ngrams)


def get_counts(texts):
    corpus, indices = _corpus.encode_texts(pa.array(texts, pa.large_string()))
    return corpus.ngrams.counts[indices].toarray().astype(int)


@given(st.lists(st.text("abя ", max_size=20), min_size=1, max_size=6))
def test_corpus_counts_match_string_slicing(texts):
    expected = pd.DataFrame(map(count_ngrams, texts)).fillna(0).to_numpy(int)
    counts = get_counts(texts)
    assert sorted(counts.T.tolist()) == sorted(expected.T.tolist())


def test_corpus_counts_do_not_depend_on_batches(monkeypatch):
    texts = [f"row {row} of {row % 7}, again" for row in ROWS]
    expected = get_counts(texts)
    monkeypatch.setattr(_corpus, "_BATCH_BYTES", 50)
    assert_array_equal(get_counts(texts), expected)


def test_corpus_ignores_case_spacing_and_unicode_form():
    counts = get_counts(["Café, ＮＯＷ!", "cafe\u0301 ,\u00a0now  !", "cafe, now!"])
    assert_array_equal(counts[0], counts[1])
    assert (counts[0] != counts[2]).any()


def test_corpus_hash_follows_its_formula():
    """Saved classifiers hold these keys."""
    value = sum(ord(c) * 0x9E3779B97F4A7C15**i for i, c in enumerate(" yes")) % 2**64
    for multiplier, shift in ((0xBF58476D1CE4E5B9, 31), (0x94D049BB133111EB, 29)):
        value = value * multiplier % 2**64
        value ^= value >> shift
    corpus, _ = _corpus.encode_texts(pa.array(["Oh yes"]))
    assert value >> 33 in corpus.ngrams.keys


@pytest.mark.parametrize(
    ("template", "expected_kind"),
    [
        ("{} geese hit the left engine on 12/03/2020", "text"),
        ("Заказ номер {} пришёл вовремя", "text"),
        ("商品は{}日で届きました。とても満足です", "text"),
        ("这个产品的质量很好{}", "text"),
        ("สินค้าคุณภาพดีมากส่งเร็ว{}", "text"),
        ("patient {}", None),
        ("https://example.org/a/long/path/{}", None),
    ],
)
def test_dataset_recognizes_text(template, expected_kind):
    frame = pd.DataFrame({"a": map(template.format, ROWS), "b": np.sqrt(ROWS)})
    kinds = {feature.name: feature.kind for feature in tables.dataset(frame).schema.features}
    assert kinds.get("a") == expected_kind


def test_dataset_options_override_text_recognition():
    frame = pd.DataFrame({"a": [f"it was fine {row}" for row in ROWS], "b": map(hex, ROWS)})
    data = tables.dataset(frame, categories=["a"], keep=["b"])
    assert [feature.kind for feature in data.schema.features] == ["category", "text"]


def test_dataset_reads_frequent_phrases_as_levels():
    phrases = [f"option number {row} of the survey" for row in ROWS]
    assert tables.dataset(phrases * 3).schema.features[0].kind == "text"
    assert tables.dataset(phrases * 11).schema.features[0].kind == "category"


def test_text_survives_selection_and_conversion():
    texts = [f"it was fine on day {row}" if row % 4 else None for row in ROWS]
    data = tables.dataset(pd.DataFrame({"remark": texts}))
    assert "Missing values: 'remark' (10)." in data.notes
    assert data[np.array([5, 4, 1])].to_table().strings("remark").to_pylist() == [
        texts[5],
        None,
        texts[1],
    ]


def test_density_refuses_text():
    with pytest.raises(ValueError, match="free text has no density: drop 'x0'"):
        kde.fit(tables.dataset([f"it was fine {row}" for row in ROWS]))


def test_dataset_refuses_too_much_text(monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 100)
    with pytest.raises(ValueError, match=r"'x0' has 550 bytes of text, and the limit is 100"):
        tables.dataset([f"it was fine {row}" for row in ROWS])
