import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection

from parzax import tables
from parzax._model_selection import make_forward_splits, make_problem, read_protocol


def read_splits(cv, row_count=60):
    x = np.random.default_rng(0).normal(size=(row_count, 2))
    problem = make_problem(tables.dataset(x), tables.encode_labels(np.arange(row_count) % 2))
    return read_protocol(cv, x, problem)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=60))
def test_forward_splits_train_on_all_earlier_times(times):
    times = np.array(times)
    splits = make_forward_splits(times)
    assert bool(splits) == (len(set(times)) > 1)
    for train, test in splits:
        assert train.tolist() == np.flatnonzero(times < times[test].min()).tolist()
        assert np.isin(times, times[test]).sum() == len(test)


def test_protocol_blocks_are_the_rows_that_no_split_separates():
    cv = model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    protocol = read_splits(cv)
    has_same_splits = (protocol.test_masks[:, :, None] == protocol.test_masks[:, None]).all(0)
    assert ((protocol.block_ids[:, None] == protocol.block_ids) == has_same_splits).all()


@pytest.mark.parametrize("step", [1, -1])
def test_protocol_in_time_is_forward_chained_in_either_order(step):
    splits = list(model_selection.TimeSeriesSplit().split(np.empty(60)))
    assert read_splits(splits[::step]).is_forward_chained
    assert not read_splits(model_selection.KFold()).is_forward_chained


def test_protocol_refuses_too_many_splits_at_once():
    splits = [(np.arange(1, 3), np.arange(1))] * 1000
    with pytest.raises(ValueError, match="more than 671 splits"):
        read_splits(splits, row_count=200_000)
