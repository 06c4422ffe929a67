"""Kernels and bandwidths by name, for the estimators and the commands."""

from typing import Any

import numpy as np

from parzax import kernels
from parzax._kernel_sum.windows import make_windows
from parzax._utils.types import ArrayLike, Interval
from parzax.bandwidth._least_squares import least_squares_cv
from parzax.bandwidth._likelihood import likelihood_cv
from parzax.bandwidth._matrix import plug_in_matrix
from parzax.bandwidth._plug_in import sheather_jones
from parzax.bandwidth._rules import full_matrix, scott, silverman
from parzax.kernels import Kernel

_SELECTORS = {
    select.__name__: select
    for select in (
        scott,
        silverman,
        sheather_jones,
        likelihood_cv,
        least_squares_cv,
        full_matrix,
        plug_in_matrix,
    )
}


def resolve_kernel(choice: str | Kernel) -> Kernel:
    """Return `choice`, or the kernel of that name."""
    if isinstance(choice, Kernel):
        return choice
    if choice not in kernels.BY_NAME:
        raise ValueError(f"`kernel` must be one of {', '.join(kernels.BY_NAME)}, not {choice!r}")
    return kernels.BY_NAME[choice]


def resolve_bandwidth(
    choice: str | ArrayLike,
    data: np.ndarray,
    weights: np.ndarray | None,
    kernel: Kernel,
    period: ArrayLike | None,
    bounds: Interval | None = None,
) -> np.ndarray:
    """Return the bandwidth for `(N, d)` data: given, from a named selector, or `"auto"`."""
    if not isinstance(choice, str):
        return np.asarray(choice, float)
    if choice != "auto" and choice not in _SELECTORS:
        raise ValueError(
            f"`bandwidth` must be numbers, auto, {', '.join(_SELECTORS)}, not {choice!r}"
        )
    options: dict[str, Any] = {"weights": weights, "kernel": kernel}
    if choice != "auto":
        return np.asarray(_SELECTORS[choice](data, bounds=bounds, period=period, **options), float)
    windows = make_windows(data, 1.0, kernel, weights, None, bounds, period)
    weighted = windows.data[:, windows.sample_weights > 0]
    is_varying = (weighted != weighted[:, :1]).any(1)
    widths = np.ones(windows.dim)  # nothing in a constant column suggests a width
    if bounds is not None:
        options["bounds"] = tuple(np.broadcast_to(end, windows.dim)[is_varying] for end in bounds)
    if period is not None:
        options["period"] = np.broadcast_to(period, windows.dim)[is_varying]
    if is_varying.any():
        select = sheather_jones if is_varying.sum() <= 3 else scott
        widths[is_varying] = select(data[:, is_varying], **options)
    return widths
