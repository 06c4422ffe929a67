import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from parzax import tables


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["2024-03-13T14:30:00.25+05:30", "2024-03-13 09:00Z"],
            ["2024-03-13 09:00:00.25", "2024-03-13 09:00"],
        ),
        (["13/03/2024", "1/2/24"], ["2024-03-13", "2024-02-01"]),
        (["03/13/1999 12:05 AM", "1/2/99 1:00 pm"], ["1999-03-13 00:05", "1999-01-02 13:00"]),
        (["Wed, 13 March 2024", "01-Feb-24"], ["2024-03-13", "2024-02-01"]),
        (["2024年3月13日", "2024/2/1"], ["2024-03-13", "2024-02-01"]),
        (["2024-03", "Feb 2024"], ["2024-03-01", "2024-02-01"]),
        (["14:30", "9:05:01"], ["1970-01-01 14:30", "1970-01-01 09:05:01"]),
        (
            [pd.Timestamp(f"2024-0{m}-01", tz="Europe/Oslo") for m in "27"],
            ["2024-01-31 23:00", "2024-06-30 22:00"],
        ),
    ],
)
def test_dataset_parses_times(cells, expected):
    values = tables.dataset(pd.DataFrame({"when": cells})).values[:, 0]
    assert values.tolist() == [pd.Timestamp(text).value / 1000 for text in expected]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234.50", "-$2", "?"], [1234.5, -2, np.nan]),
        (["1 234,5 €", "\u22122", "12 %"], [1234.5, -2, 0.12]),
        (["1'234.5", "1,23,456", "１２"], [1234.5, 123456, 12]),
    ],
)
def test_dataset_parses_numbers(cells, expected):
    assert_array_equal(tables.dataset(pd.DataFrame({"a": cells})).values[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["red", "Red", " red\u00a0", "ｒｅｄ", "blue"], ["blue", "red"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["a", "A", "b", "B"], ["A", "a", "B", "b"]),
        (["M"] * 20 + ["m", "F"], ["F", "M"]),
        (["none", "big", None, "NA"], ["", "big", "none"]),
        (["1.2.10", "1.2.11"], ["1.2.10", "1.2.11"]),
        (["10-19", "20-29", "[0, 5)"], ["10-19", "20-29", "[0, 5)"]),
    ],
)
def test_dataset_unifies_levels(cells, levels):
    data = tables.dataset(pd.DataFrame({"a": cells}))
    assert data.schema.features[0].levels == levels and np.isfinite(data.values).all()


def test_dataset_keeps_a_large_category_in_one_column(rng):
    codes = rng.integers(3000, size=30_000)
    data = tables.dataset(pd.DataFrame({"shop": codes}), categories=["shop"])
    assert_array_equal(data.values[:, 0], np.unique(codes, return_inverse=True)[1])


def test_dataset_reads_lists_and_sparse_matrices(rng, tmp_path):
    x = rng.normal(size=(30, 5)) * (rng.random((30, 5)) < 0.5)
    frame = pd.DataFrame({"embedding": list(x)})
    frame.to_csv(tmp_path / "lists.csv", index=False)
    forms = [
        frame,
        pl.DataFrame({"e": x}),
        scipy.sparse.csr_array(x),
        tables.read(tmp_path / "lists.csv"),
    ]
    for form in forms:
        assert_allclose(tables.dataset(form), x, atol=1e-7)
    with pytest.raises(ValueError, match="row 1: a list of 1, and not 2"):
        tables.dataset(pd.DataFrame({"a": [[1, 2], [3]]}))


def test_matrix_uses_the_stored_decimal_mark_and_day_order():
    training = pd.DataFrame({"a": ["1,5", "2.000"], "day": ["13/01/2024", "01/02/2024"]})
    batch = pd.DataFrame({"day": ["03/04/2024"], "a": ["1.586"]})
    values = tables.matrix(batch, tables.dataset(training).schema.features).values
    assert values.tolist() == [[1586, pd.Timestamp("2024-04-03").value / 1000]]


def read_with_features_of(training, batch):
    return tables.matrix(batch, tables.dataset(training).schema.features).values


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1 days 01:00:00", "-1 days +23:59:56.500000", "2 days"], [90_000, -3.5, 172_800]),
        (["1 day, 1:00:00", "0:00:07"], [90_000, 7]),
        (["125:00:00", "-0:30:00"], [450_000, -1800]),
        (["P1DT1H", "-PT3.5S", None], [90_000, -3.5, np.nan]),
    ],
)
def test_dataset_parses_durations(cells, seconds):
    data = tables.dataset(pd.DataFrame({"wait": cells}))
    assert data.schema.features[0].duration
    assert_array_equal(data.values[:, 0] / 1e6, seconds)


def test_matrix_refuses_numbers_for_durations_and_times_for_numbers():
    seconds = pd.DataFrame({"wait": [60.0, 3600.0]})
    durations = pd.DataFrame({"wait": pd.to_timedelta(seconds.wait, "s")})
    dates = pd.DataFrame({"wait": pd.to_datetime(seconds.wait, unit="D")})
    with pytest.raises(ValueError, match="'60' is not a duration"):
        read_with_features_of(durations, seconds)
    with pytest.raises(ValueError, match="'60' is not a date"):
        read_with_features_of(dates, seconds)
    for batch in (durations, dates):
        with pytest.raises(ValueError, match="trained on plain numbers"):
            read_with_features_of(seconds, batch)


def test_categories_keep_leading_zeros_apart():
    frame = pd.DataFrame({"code": ["0389", "389", "389.0", "042"]})
    features = tables.dataset(frame, categories=["code"]).schema.features
    assert features[0].levels == ["042", "0389", "389"]
    batch = pd.DataFrame({"code": ["0389", 389, 42]})  # a reader of numbers loses the zero of 042
    assert tables.matrix(batch, features).values[:, 0].tolist() == [1, 2, 0]


def test_categories_match_percentages_with_fractions():
    features = tables.dataset(
        pd.DataFrame({"tax": [0.07, 0.19]}), categories=["tax"]
    ).schema.features
    assert tables.matrix(pd.DataFrame({"tax": ["19%", "7%"]}), features).values.tolist() == [
        [1],
        [0],
    ]


def test_categories_take_a_boolean_mask():
    values = np.arange(9.0).reshape(3, 3)
    for mask in ([False, False, True], np.array([False, False, True])):
        features = tables.dataset(values, categories=mask).schema.features
        assert [feature.kind for feature in features] == ["number", "number", "category"]
    with pytest.raises(ValueError, match="one flag for each of the 3 columns"):
        tables.dataset(values, categories=[True])


UUIDS = [uuid.UUID(int=255), uuid.UUID(int=2**127)]


@pytest.mark.parametrize(
    ("frame", "levels"),
    [
        (pl.DataFrame({"a": pl.Series(["u", "v", "u"], dtype=pl.Categorical)}), ["u", "v"]),
        (
            pl.DataFrame({"a": pl.Series(["u", "v", None], dtype=pl.Enum(["v", "u"]))}),
            ["u", "v", ""],
        ),
        (pd.DataFrame({"a": pd.cut([1, 7], [0, 5, 10])}), ["(0, 5]", "(5, 10]"]),
        (pd.DataFrame({"a": pd.interval_range(0, 2)}), ["(0, 1]", "(1, 2]"]),
        (pd.DataFrame({"a": UUIDS}), list(map(str, UUIDS))),
        (pl.DataFrame({"a": [b"\xff", b"v"]}), ["\\xff", "v"]),
        (pa.table({"a": pa.array([b"u", b"v"], pa.binary(1))}), ["u", "v"]),
    ],
)
def test_dataset_reads_special_column_types_as_their_text(frame, levels):
    data = tables.dataset(frame)
    read_levels = np.take(data.schema.features[0].levels, data.values[:, 0].astype(int))
    assert list(dict.fromkeys(read_levels)) == levels


@pytest.mark.parametrize("dtype", [float, int, object])
def test_dataset_treats_masked_cells_as_missing(dtype):
    values = np.ma.masked_equal(np.array([[1, -9999], [2, 5], [3, 6]], dtype), -9999)
    assert_array_equal(tables.dataset(values).values, [[1, np.nan], [2, 5], [3, 6]])
    assert tables.encode_labels(values[:, 1]).indices.tolist() == [-1, 0, 1]


@pytest.mark.parametrize("cells", [np.linspace(0, 1, 40), ["u", "v"] * 20])
def test_matrix_refuses_an_empty_column_that_training_had_filled(cells):
    training = pd.DataFrame({"a": cells})
    empty = pd.DataFrame({"a": [np.nan] * 40})
    with pytest.raises(ValueError, match="column 'a' is empty in all 40 rows"):
        read_with_features_of(training, empty)
    assert np.isnan(read_with_features_of(training, empty[:3])).all()
    sparse_training = training.mask(np.arange(40)[:, None] > 1)
    assert read_with_features_of(sparse_training, empty).shape == (40, 1)


def test_matrix_reads_a_dataset_of_another_schema_by_its_levels():
    batch = tables.dataset(pd.DataFrame({"colour": ["red", "green"]}))
    training = pd.DataFrame({"colour": ["blue", "green", "red"]})
    assert read_with_features_of(training, batch).tolist() == [[2], [1]]


def test_dataset_takes_one_column_index_without_a_list():
    data = tables.dataset([[1.5, 7], [2.5, 9]], categories=1)
    assert [feature.kind for feature in data.schema.features] == ["number", "category"]


def test_choose_refuses_an_empty_numeric_target():
    table = tables.as_table(pd.DataFrame({"x": [1.5, 2.5], "y": np.nan}))
    with pytest.raises(ValueError, match="column 'y' has no target in any row"):
        tables.choose(table, task="regression")
