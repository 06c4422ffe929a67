"""Pictures of the paper's method: measures, posteriors and boundaries."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from parzax import kde, measures, risk
from parzax._utils.types import ArrayLike
from parzax.plots._axes import escape_text, get_or_create_axes, subsample_rows


def measure_densities(
    values: ArrayLike,
    labels: ArrayLike,
    *,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each class's density in measure space, times its prior. The shaded area is eq. 7.

    Two classes share the first one's measure, as in the paper's figure 1.

    >>> measure_densities(np.linspace(-3, 1, 100), np.arange(100) % 2).get_xlabel()
    'misclassification measure'
    """
    ax = get_or_create_axes(ax)
    values = np.asarray(values)
    labels = np.asarray(labels)
    scales = np.asarray(risk.scales(values, labels))
    widths = np.asarray(risk.widths(values, labels, scales=scales))
    z = _build_measure_grid(values)
    handles = []
    for label in np.unique(labels):
        mask = labels == label
        sign = -1 if len(widths) == 2 and label == 1 else 1
        class_density = kde.pdf(z, values[mask], widths[label], scales=scales[mask])
        curve = mask.mean() * np.asarray(class_density)
        handles += ax.plot(sign * z, curve)
        ax.fill_between(sign * z, curve, where=z >= 0, alpha=0.4, color=handles[-1].get_color())
    ax.axvline(0, color="k", linewidth=0.8)
    ax.set(xlabel="misclassification measure", ylabel="prior × density")
    if len(handles) <= 10:
        ax.legend(
            handles,
            [escape_text(label if names is None else names[label]) for label in np.unique(labels)],
        )
    return ax


def posterior(
    values: ArrayLike,
    labels: ArrayLike,
    *,
    pair: tuple[int, int] = (0, 1),
    rivals: ArrayLike | None = None,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Eq. 8 along the first class's measure. At the Bayes boundary it passes through one half.

    >>> posterior(np.linspace(-3, 1, 100), np.arange(100) % 2, names="ab").get_ylabel()
    'posterior of a against b'
    """
    ax = get_or_create_axes(ax)
    scales = risk.scales(values, labels)
    widths = risk.widths(values, labels, scales=scales)
    z = _build_measure_grid(np.asarray(values)) / 2
    ax.plot(z, risk.posterior(z, values, labels, widths, pair=pair, rivals=rivals, scales=scales))
    ax.plot(0, 0.5, "k+", markersize=14)
    first, second = (escape_text(label if names is None else names[label]) for label in pair)
    ax.set(
        xlabel=f"measure of {first}", ylabel=f"posterior of {first} against {second}", ylim=(0, 1)
    )
    return ax


def boundary(
    scores: Callable[[np.ndarray], ArrayLike],
    x: ArrayLike,
    labels: ArrayLike,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Two-dimensional samples, and the boundary that `scores`, from `(M, 2)` to `(M, J)`, draws.

    >>> x = np.random.default_rng(0).normal(size=(50, 2))
    >>> len(boundary(lambda points: points, x, x.argmax(1)).lines)
    2
    """
    ax = get_or_create_axes(ax)
    x = np.asarray(x)
    labels = np.asarray(labels)
    if x.shape[1:] != (2,):
        raise ValueError(f"`x` has shape {x.shape}; expected (N, 2)")
    mesh = np.meshgrid(*np.linspace(x.min(0), x.max(0), 250).T)
    grid = np.asarray(scores(np.stack(mesh, -1).reshape(-1, 2)))
    shown_x = subsample_rows(x)
    shown_labels = subsample_rows(labels)
    for label in range(grid.shape[1]):
        ax.plot(*shown_x[shown_labels == label].T, ".", color=f"C{label}", markersize=3)
        margins = np.asarray(measures.hard(grid, np.full(len(grid), label)))
        if margins.min() < 0 < margins.max():
            ax.contour(*mesh, margins.reshape(mesh[0].shape), [0], colors="k", zorder=3)
    return ax


def _build_measure_grid(values: np.ndarray) -> np.ndarray:
    return np.linspace(-1.2, 1.2, 401) * (np.quantile(abs(values), 0.98) or 1)
