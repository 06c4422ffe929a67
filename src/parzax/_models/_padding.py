"""Padding of features and classes, so that tables of similar shape share a compiled program.

Parameters are padded on their way into a training program and cropped on their way out. The
padding has no effect on the scores.
"""

import jax
import numpy as np

from parzax._utils.types import PyTree

_FEATURE_MULTIPLE = 16  # fewer features are hardly faster


def get_padded_feature_count(feature_count: int) -> int:
    return round_up_length(feature_count, _FEATURE_MULTIPLE)


def get_padded_class_count(class_count: int) -> int:
    return round_up_length(class_count, 2)


def round_up_length(length: int, multiple: int) -> int:
    """Return the next of `multiple` times 1, 2, 3, 4, 6, 8, 12, 16 and so on."""
    step = multiple << max(0, int((length - 1) // multiple).bit_length() - 2)
    return -(-length // step) * step


def pad_trailing_axes(values: np.ndarray, *lengths: int, fill_value: float = 0) -> np.ndarray:
    shape = values.shape[: values.ndim - len(lengths)] + lengths
    if shape == values.shape:
        return values
    padded = np.full(shape, fill_value, values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def crop_params(params: PyTree, template: PyTree) -> PyTree:
    """Return NumPy copies of the arrays in `params`, cut to the shapes in `template`."""
    return jax.tree.map(
        lambda array, like: np.array(np.asarray(array)[tuple(map(slice, np.shape(like)))]),
        params,
        template,
    )
