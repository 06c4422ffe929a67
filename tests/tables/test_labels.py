import numpy as np
import pandas as pd
import polars as pl
import pytest

from parzax import tables

CLASSES = np.array(["a", "b", "c"])
COSTS = np.array([[0, 2, 1], [1, 0, 7], [5, 1, 0]])
FRAME = pd.DataFrame(COSTS, CLASSES, CLASSES)
ORDER = ["c", "a", "b"]


@pytest.mark.parametrize(
    "costs",
    [
        COSTS.tolist(),
        pd.DataFrame(COSTS),
        FRAME.loc[ORDER, ["b", "c", "a"]],
        pl.from_pandas(FRAME.loc[ORDER, ORDER]),
        {("a", "b"): 2, ("b", "c"): 7, ("c", "a"): 5},
        FRAME.to_dict("index"),
    ],
)
def test_align_costs_follows_the_labels(costs):
    assert tables.align_costs(costs, CLASSES).tolist() == COSTS.tolist()


def test_align_costs_takes_integer_labels_as_classes():
    costs = pd.DataFrame(COSTS).loc[:, [2, 0, 1]]
    assert tables.align_costs(costs, np.arange(3)).tolist() == COSTS.tolist()


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        (FRAME.rename(index={"a": "z"}), "names 'z'"),
        (FRAME.rename(index={"a": "b"}), "once on each axis"),
        ({"a": 5}, "expected a pair"),
        (COSTS[:2], "has shape"),
    ],
)
def test_align_costs_rejects_other_labels_and_shapes(costs, message):
    with pytest.raises(ValueError, match=message):
        tables.align_costs(costs, CLASSES)


@pytest.mark.parametrize(
    ("labels", "requirement"),
    [
        (np.arange(400) % 100 + 0.5, "need 10 rows each on average, or 1,000 rows"),
        (np.arange(150) % 100, "need 2 rows each on average, or 200 rows"),
        (np.arange(5000) % 1001, "the limit is 1,000 classes"),
    ],
)
def test_encode_labels_states_the_requirement_that_a_measurement_fails(labels, requirement):
    with pytest.raises(ValueError, match=f"like a measurement.*{requirement}$"):
        tables.encode_labels(labels)


def test_encode_labels_reads_nan_in_a_list_of_text_as_missing():
    labels = tables.encode_labels(["a", "b", np.nan, "nan"])
    assert labels.classes.tolist() == ["a", "b", "nan"]
    assert labels.classes.dtype.kind == "U"
    assert labels.indices.tolist() == [0, 1, -1, 2]
