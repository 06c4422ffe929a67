"""What every figure shares."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from parzax._utils.subsampling import get_subsample_slice

_MAX_POINTS = 3000


def get_or_create_axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def label_axes(ax: Axes, names: Sequence[str]) -> None:
    for axis, name in zip((ax.xaxis, ax.yaxis), names, strict=False):
        axis.set_label_text(escape_text(name))


def escape_text(name: Any) -> str:
    return str(name).replace("$", r"\$")


def subsample_rows(rows: np.ndarray) -> np.ndarray:
    return rows[get_subsample_slice(len(rows), _MAX_POINTS)]
