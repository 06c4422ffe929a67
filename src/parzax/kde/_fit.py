"""`kde.fit`: from a user's samples and options to a `Density`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from parzax._kernel_sum.domain import Domain, make_domain
from parzax._utils.checks import Checks, convert_to_columns
from parzax._utils.origins import find_origin, subtract_origin
from parzax._utils.types import ArrayLike, Interval, Real
from parzax.kde._arguments import Axes, require_concrete, resolve_axes
from parzax.kde._fitted import Density
from parzax.kde._frames import AxisColumn, read_number, read_samples
from parzax.kde._layout import SampleLayout
from parzax.kde._mixture.fit import fit_mixture
from parzax.kde._mixture.point_masses import MAX_LEVEL_COUNT
from parzax.kde._mixture.training_set import prepare_training_set

MAX_AXES = 64  # a component has a full covariance, so time and memory grow as the square of this

type Bounds = Interval | Mapping[str, tuple[float, float]]
type Period = Real[ArrayLike, "#d"] | Mapping[str, float]


class DensityObservations(NamedTuple):
    """Validated samples, without the rows that have no weight or no value."""

    x: np.ndarray  # (d, n), in the first period, with NaN for a missing value
    weights: np.ndarray  # (n,)
    domain: Domain
    is_categorical: np.ndarray  # (d,)
    origin: tuple[float, ...]  # subtracted from integers that are too long for float64
    columns: tuple[AxisColumn, ...]
    event_shape: tuple[int, ...]

    def select_axes(self, axes: list[int]) -> "DensityObservations":
        """Return the observations of some `axes`, without the rows that have no value there."""
        has_value = ~np.isnan(self.x[axes]).all(0)
        return DensityObservations(
            x=self.x[axes][:, has_value],
            weights=self.weights[has_value],
            domain=Domain(*(field[axes] for field in self.domain)),
            is_categorical=self.is_categorical[axes],
            origin=tuple(self.origin[i] for i in axes),
            columns=tuple(self.columns[i] for i in axes) if self.columns else (),
            event_shape=(len(axes),),
        )


def fit(
    data: Any,
    *,
    weights: Real[ArrayLike, " n"] | None = None,
    bounds: Bounds | None = None,
    period: Period | None = None,
    discrete: Axes | None = None,
    point_masses: bool = True,
) -> Density:
    """Estimate the distribution of `data`, with nothing to choose. It runs on the host.

    The estimate is `Σₖ wₖ pₖ(x)`, where each component is Gaussian in transformed coordinates and
    may put point masses on tied values. Mixtures of several sizes are fitted in several coordinate
    systems, and stacked by held-out likelihood. Rounded values, far outliers, and the repeats and
    correlation of a Markov chain in its own order are recognized.

    Args:
        data: Samples, `(N,)` or `(N, d)`: an array, a table that `tables.dataset` takes, or a
            mapping from names to columns. Columns of text are categories. The empty cells of a
            table and the masked cells of an array are taken to be missing at random.
            A constant axis gets a standard deviation of 1.
        weights: Relative weights of the samples, `(N,)`. They are never counts.
        bounds: `(low, high)`, each a scalar or `(d,)` and infinite on a free axis; or a mapping
            from names to such pairs.
        period: A scalar or `(d,)`, infinite on a free axis; or a mapping from names to periods.
        discrete: The axes whose numbers are codes of categories, by index or by name.
        point_masses: Whether tied values may become point masses. If false, they become peaks of
            a continuous density.

    Returns:
        A `Density`, which is a pytree with pure methods.

    References:
        Smyth and Wolpert, Linearly combining density estimators via stacking, 1999.

    >>> density = fit(np.random.default_rng(0).exponential(size=2000), bounds=(0, np.inf))
    >>> round(float(density.pdf(0.5)), 1), round(float(density.quantile(0.5)), 1)
    (0.6, 0.7)
    """
    require_concrete("kde.fit", "`kde.logpdf` with a bandwidth", data, weights, bounds, period)
    observations = read_observations(
        data, weights=weights, bounds=bounds, period=period, discrete=discrete
    )
    return fit_observations(observations, point_masses=point_masses)


def fit_observations(observations: DensityObservations, *, point_masses: bool = True) -> Density:
    """Return what `fit` does, for arguments that `read_observations` has converted."""
    training = prepare_training_set(
        observations.x,
        observations.weights,
        observations.domain,
        observations.is_categorical,
        allow_point_masses=point_masses,
    )
    mixture = fit_mixture(training).mixture
    layout = SampleLayout(
        origin=observations.origin,
        columns=observations.columns,
        event_shape=observations.event_shape,
    )
    return Density(mixture, layout)


def read_observations(
    data: Any,
    *,
    weights: ArrayLike | None = None,
    bounds: Bounds | None = None,
    period: Period | None = None,
    discrete: Axes | None = None,
) -> DensityObservations:
    """Validate the arguments of `fit`, and convert them to arrays."""
    checks = Checks()
    values, table_columns = read_samples(data)
    dim, row_count = convert_to_columns("data", values).shape
    if dim > MAX_AXES:
        raise ValueError(f"`data` has {dim} columns; the limit is {MAX_AXES}: give a bandwidth")
    names = [column.name for column in table_columns]
    if isinstance(bounds, Mapping):
        bounds = tuple(_expand_mapping("bounds", bounds, (-np.inf, np.inf), dim, names).T)
    if isinstance(period, Mapping):
        period = _expand_mapping("period", period, np.inf, dim, names)
    origin = find_origin(values, period)
    x = convert_to_columns("data", subtract_origin("data", values, origin))
    domain = make_domain(
        checks, (-np.inf, np.inf) if bounds is None else bounds, period, dim, origin
    )
    assert domain is not None

    is_categorical = np.array(
        [bool(column.categories) for column in table_columns] or [False] * dim
    )
    if discrete is not None and np.size(discrete):
        is_categorical[resolve_axes("discrete", discrete, dim, names)] = True
    is_free = is_categorical[:, None]
    domain = Domain(
        np.where(is_free, -np.inf, domain.low),
        np.where(is_free, np.inf, domain.high),
        domain.periodic & ~is_free,
    )

    weights = checks.weights(np.ones(row_count) if weights is None else weights, row_count)
    row_indices = np.flatnonzero((weights > 0) & ~np.isnan(x).all(0))
    x = domain.wrap(x)
    for i, row in enumerate(x):
        label = f"column {names[i]!r}" if names else f"axis {i}"
        is_outside = (row < domain.low[i]) | (row > domain.high[i])
        if is_outside.any():
            raise ValueError(f"`data` lies outside `bounds`: {label} holds {row[is_outside][0]:g}")
        _check_values(label, row[row_indices], is_categorical[i])
    return DensityObservations(
        x=x[:, row_indices],
        weights=weights[row_indices],
        domain=domain,
        is_categorical=is_categorical,
        origin=(0.0,) * dim if origin is None else tuple(origin[0].tolist()),
        columns=table_columns,
        event_shape=values.shape[1:],
    )


def _expand_mapping(
    name: str, mapping: Mapping[str, Any], default: Any, dim: int, names: Sequence[str]
) -> np.ndarray:
    """Return one entry for each axis, from a mapping that has entries for some."""
    entries = np.array([default] * dim, float)
    for axis, value in mapping.items():
        if np.shape(value) != np.shape(default):
            expected = "a pair (low, high)" if np.ndim(default) else "a number"
            raise ValueError(f"`{name}` of {axis!r} must be {expected}, not {value!r}")
        items = value if np.ndim(default) else [value]
        entries[resolve_axes(name, axis, dim, names)] = [read_number(name, item) for item in items]
    return entries


def _check_values(label: str, values: np.ndarray, is_categorical: bool) -> None:
    observed = values[~np.isnan(values)]
    if not len(observed):
        raise ValueError(f"{label} of `data` has only missing values: drop it")
    level_count = len(np.unique(observed)) if is_categorical else 0
    if level_count > MAX_LEVEL_COUNT:
        raise ValueError(
            f"{label} of `data` has {level_count:,} categories; the limit is {MAX_LEVEL_COUNT:,}"
        )
