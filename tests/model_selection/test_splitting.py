import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from labelled_data import make_independent_folds


@given(st.integers(0, 1000), st.integers(10, 200))
def test_folds_and_subsamples_keep_groups_whole(seed, group_count):
    rng = np.random.default_rng(seed)
    groups = rng.integers(group_count, size=400)
    folds = make_independent_folds(
        rng.normal(size=(400, 2)), rng.integers(3, size=400), groups=groups
    )
    groups = groups[folds.row_indices]
    for fold_id in range(5):
        held_out = set(groups[folds.fold_ids == fold_id])
        quarter, half, whole = (
            folds.subsample(f).training_samples[fold_id] for f in (0.25, 0.5, 1)
        )
        assert held_out and not held_out & set(groups[whole.rows])
        assert set(quarter.rows) < set(half.rows) < set(whole.rows)
        assert np.isin(groups, groups[half.rows]).sum() == len(half.rows)


def test_folds_are_stratified(rng):
    folds = make_independent_folds(rng.normal(size=(200, 2)), np.arange(200) < 15)
    assert np.bincount(folds.fold_ids[folds.labels == 1]).tolist() == [3] * 5
