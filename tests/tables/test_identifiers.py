import numpy as np
import pandas as pd
import pytest

from parzax import tables
from parzax.tables import Exclusion

ROW_COUNT = 600
RNG = np.random.default_rng(0)
ROWS = np.arange(ROW_COUNT)

EXCLUDED = {
    "order_id": (RNG.permutation(10**6)[:ROW_COUNT], Exclusion.IDENTIFIER),
    "uuid": ([f"{row:x}-a" for row in ROWS], Exclusion.IDENTIFIER),
    "record": (ROWS + 1, Exclusion.ROW_NUMBER),
    "serial": ([f"s{7 * row}" for row in ROWS], Exclusion.DISTINCT_TEXT),
    "patient no": (RNG.integers(50, size=ROW_COUNT) ** 2, Exclusion.SUBJECT),
    "subject_id": ([f"s{row // 10}" for row in ROWS], Exclusion.SUBJECT),
    "name": ([f"Ann Lee{'e' * row}" for row in ROWS], Exclusion.DISTINCT_TEXT),
    "photo": ([f"my old photos/day {row}.JPG" for row in ROWS], Exclusion.IMAGE_PATHS),
}
POSSIBLE_IDENTIFIERS = {
    "shuffled counter": RNG.permutation(ROW_COUNT),
    "counter with holes": np.flatnonzero(RNG.random(2000) < 0.5)[:ROW_COUNT],
    "serial number": 45_000 + ROWS,
    "two rows each": ROWS // 2,
    "twenty rows each": 101 + ROWS // 20,
    "store_id": RNG.integers(40, size=ROW_COUNT),
    "shop_id": [f"s{code}" for code in RNG.integers(40, size=ROW_COUNT)],
    "speaker": ROWS // 40,
}
FEATURES = {
    "remark": [f"it was fine on day {row}" for row in ROWS],
    "plan_id": RNG.integers(3, size=ROW_COUNT),
    "tier_id": RNG.choice(["gold", "silver"], ROW_COUNT),
    "index": RNG.random(ROW_COUNT),
    "dose_mg": RNG.permutation(ROWS // 10 * 10),
    "percentile": RNG.permutation(ROWS // 6),
    "year": 2001 + ROWS // 20,
    "week": 1 + ROWS % 52,
    "day": 1 + ROWS,
    "date": 45_000 + ROWS,
    "sorted dose": ROWS // 10 * 10,
    "sorted income": np.sort(RNG.choice(np.arange(20_000, 200_000), ROW_COUNT, replace=False)),
    "sorted age": np.sort(RNG.integers(18, 90, ROW_COUNT)),
    "shop": RNG.integers(100, size=ROW_COUNT),
    "count": RNG.poisson(300, ROW_COUNT),
}


@pytest.fixture(scope="module")
def frame():
    excluded = {name: values for name, (values, _) in EXCLUDED.items()}
    return pd.DataFrame(excluded | POSSIBLE_IDENTIFIERS | FEATURES)


def test_dataset_excludes_only_settled_identifiers(frame):
    data = tables.dataset(frame)
    assert data.schema.left_out == {name: reason for name, (_, reason) in EXCLUDED.items()}
    assert data.schema.excluded_by_guess == list(EXCLUDED)[2:]
    assert list(data.subjects) == ["patient no", "subject_id"]


def test_dataset_keeps_possible_identifiers_as_features(frame):
    data = tables.dataset(frame)
    assert data.possible_identifiers == tuple(POSSIBLE_IDENTIFIERS)
    assert data[ROWS[:10]].possible_identifiers == data.possible_identifiers
    assert [feature.name for feature in data.schema.features] == [*POSSIBLE_IDENTIFIERS, *FEATURES]


def test_keep_settles_every_identifier(frame):
    data = tables.dataset(frame, keep=[*EXCLUDED, *POSSIBLE_IDENTIFIERS])
    assert not data.schema.left_out
    assert not data.possible_identifiers


def test_exclude_class_counters_needs_the_exact_order_of_the_classes(frame):
    data = tables.dataset(frame[["serial number", "shuffled counter", "count"]])
    labels = ROWS // 200
    reduced = tables.exclude_class_counters(data, labels)
    assert reduced.schema.excluded_by_guess == ["serial number"]
    assert reduced.values.tolist() == frame[["shuffled counter", "count"]].to_numpy().tolist()
    noisy_labels = np.where(ROWS % 20, labels, 0)
    assert tables.exclude_class_counters(data, noisy_labels) is data
