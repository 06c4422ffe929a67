"""Types. In a shape, `n` counts samples, `m` queries and `d` features."""

import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Key, PyTree, Real

__all__ = [
    "AnyArray",
    "Array",
    "ArrayLike",
    "Bool",
    "Float",
    "Int",
    "Interval",
    "Key",
    "PyTree",
    "Real",
]

# A low and a high end, each a scalar or one for each axis.
type Interval = tuple[Real[ArrayLike, "#d"], Real[ArrayLike, "#d"]]

# A NumPy array where the value is known on the host, else a JAX array.
type AnyArray = np.ndarray | Array
