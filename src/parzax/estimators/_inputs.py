"""scikit-learn's checks on arguments, for tables that may hold more than numbers."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from parzax import tables
from parzax.tables import Table


def validate_table(estimator: BaseEstimator, X: Any, reset: bool) -> Table:
    """Return `X` as a table. An array must have the fitted width; a frame is matched by name.

    Args:
        estimator: The estimator that records, or has recorded, the columns.
        X: A table, a frame, an array or a sparse matrix.
        reset: Whether `X` is training data, whose columns are to be recorded.
    """
    if isinstance(X, tables.Dataset):
        X = X.to_table()
    if not (isinstance(X, Table) or hasattr(X, "columns")):
        return tables.as_table(_validate_array(estimator, X, reset))
    table = tables.as_table(X)
    if reset:
        estimator.n_features_in_ = len(table.cells)
        vars(estimator).pop("feature_names_in_", None)
        names = table.names if isinstance(X, Table) else getattr(X, "column_names", X.columns)
        if all(isinstance(name, str) for name in names):
            estimator.feature_names_in_ = np.array(names, object)
    return table


def validate_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    """Return `sample_weight` as `(row_count,)` non-negative numbers, which are not all zero."""
    if sample_weight is None or np.ndim(np.asarray(sample_weight)) == 0:
        return np.full(row_count, 1.0 if sample_weight is None else sample_weight, float)
    weights = check_array(
        sample_weight,
        dtype=float,
        input_name="sample_weight",
        ensure_2d=False,
        ensure_non_negative=True,
        copy=True,
    )
    if weights.shape != (row_count,):
        raise ValueError(f"`sample_weight` has shape {weights.shape}; expected ({row_count},)")
    if not weights.any():
        raise ValueError("`sample_weight` must have a weight that is not zero")
    return weights


def _validate_array(estimator: BaseEstimator, X: Any, reset: bool) -> Any:
    if isinstance(X, np.ma.MaskedArray):
        X = tables.fill_masked(X)
    elif isinstance(X, list) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)
    options = {"dtype": None, "accept_sparse": "csr", "ensure_all_finite": False}
    if reset or not hasattr(estimator, "feature_names_in_"):
        return validate_data(estimator, X, reset=reset, **options)
    return check_array(X, **options)
