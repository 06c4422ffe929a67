"""What `kde.fit` returns."""

import dataclasses
import os
from typing import Any

import jax
import numpy as np

from parzax._kernel_sum.domain import check_interval
from parzax._utils.arrays import as_value, get_namespace, on_host
from parzax._utils.checks import Checks, check_count, check_shape
from parzax._utils.origins import subtract_origin
from parzax._utils.types import AnyArray, Array, ArrayLike, Interval, Key
from parzax.kde import _serialization
from parzax.kde._arguments import (
    DEFAULT_GRID_SIZES,
    Axes,
    require_concrete,
    resolve_axes,
    resolve_grid_sizes,
    wrap_cdf_queries,
)
from parzax.kde._frames import read_points
from parzax.kde._layout import SampleLayout
from parzax.kde._mixture import distribution, moments, sampling
from parzax.kde._mixture.conditionals import compute_conditional
from parzax.kde._mixture.grid import evaluate_grid
from parzax.kde._mixture.mixture import (
    DensityMixture,
    compute_marginal,
    compute_observed_log_density,
)
from parzax.kde._mixture.modes import find_modes


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Density:
    """A fitted density: a pytree with pure methods, for `jit`, `vmap` and derivatives of any order.

    Points have the shape `(..., d)`, or any shape if the data were `(N,)`. If the data were a
    table, an axis may be given by its name, and points as a table or a mapping from names to
    values. Outside a trace the methods compute in float64, and give coordinates as NumPy arrays.

    >>> from parzax import kde
    >>> density = kde.fit(np.random.default_rng(0).normal(size=(500, 2)))
    >>> round(float(density.cdf([9, 0])), 1), density.quantile(0.5).shape
    (0.5, (2,))
    """

    _mixture: DensityMixture
    _layout: SampleLayout = dataclasses.field(metadata={"static": True})

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one sample: `()` or `(d,)`."""
        return self._layout.event_shape

    @property
    def dim(self) -> int:
        """The number of axes."""
        return len(self._mixture.axes)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each axis if the data were a table, else an empty tuple."""
        return tuple(column.name for column in self._layout.columns)

    @property
    def discrete(self) -> tuple[int, ...]:
        """The axes that hold categories: columns of text, and those declared as `discrete`."""
        return tuple(i for i, axis in enumerate(self._mixture.axes) if axis.kind == "categorical")

    @property
    def time_axes(self) -> tuple[int, ...]:
        """The axes that hold a table's dates or times, as microseconds since 1970."""
        return tuple(i for i, column in enumerate(self._layout.columns) if column.is_time)

    @property
    def categories(self) -> dict[str, dict[str, float]]:
        """For each column of text, the number that stands for each category in an array."""
        return {
            column.name: dict(zip(column.categories, column.codes, strict=True))
            for column in self._layout.columns
            if column.categories
        }

    def logpdf(self, x: Any) -> Array:
        """Return the log density at the points `x`, which is -inf outside `bounds`.

        On an axis where `x` is at a point mass or a category, the probability takes the place of
        the density.

        Args:
            x: Points, `(..., d)`. In a table or a masked array, missing values are integrated out.
        """
        return _to_device(self._compute_log_density(x))

    def pdf(self, x: Any) -> Array:
        """Return `exp(logpdf(x))`."""
        return _exp_to_device(self._compute_log_density(x))

    def cdf(self, x: Any) -> Array:
        """Return the probability at or below `x` on every axis. It restarts in each period.

        It is exact on one continuous axis, and within about 0.001 on several.
        """
        points, shape = self._layout.read_coordinates("x", x)
        points = wrap_cdf_queries(self._mixture.domain, points)
        probability = distribution.compute_cdf(self._mixture, points)
        xp = get_namespace(probability)
        return _to_device(xp.where(probability > 1, 1, probability).reshape(shape))

    def probability(self, low: Any, high: Any) -> Array:
        """Return the probability of the box `low < x ≤ high`, within the first period.

        Args:
            low: Lower corners, `(..., d)`, which may be infinite.
            high: Upper corners, which broadcast against `low`.
        """
        low, low_shape = self._layout.read_coordinates("low", low)
        high, high_shape = self._layout.read_coordinates("high", high)
        shape = np.broadcast_shapes(low_shape, high_shape)
        corners = []
        for corner, corner_shape in ((low, low_shape), (high, high_shape)):
            rows = corner.T.reshape(*corner_shape, self.dim)
            rows = get_namespace(rows).broadcast_to(rows, (*shape, self.dim))
            corners.append(rows.reshape(-1, self.dim).T)
        return _to_device(distribution.compute_probability(self._mixture, *corners).reshape(shape))

    def quantile(self, q: ArrayLike) -> AnyArray:
        """Return the least value at which each axis's cdf reaches `q`: `q.shape + event_shape`.

        Args:
            q: Probabilities from 0 to 1, of any shape.
        """
        checks = Checks()
        q = checks.fractions("q", q)
        marginals = [compute_marginal(self._mixture, np.array([i])) for i in range(self.dim)]
        rows = [distribution.compute_quantile(marginal, q.ravel()) for marginal in marginals]
        quantiles = get_namespace(*rows).stack(rows)
        return checks.guard(self._layout.restore_points(quantiles, q.shape))

    def sample(self, key: Key[Array, ""], size: int) -> AnyArray:
        """Return draws, `(size, *event_shape)`. `to_columns` spells out their categories.

        Args:
            key: A JAX random key.
            size: The number of draws.
        """
        draws = sampling.draw_samples(self._mixture, key, check_count("size", size, minimum=0))
        return self._layout.restore_points(draws, (size,))

    def mean(self) -> AnyArray:
        """Return the mean, in the shape `event_shape`.

        Categories count as their codes, and a periodic axis as its first period. Values more than
        one range of the samples beyond them are clipped, here and in `covariance`.
        """
        mean, _ = moments.compute_moments(self._mixture)
        return self._layout.restore_points(mean[:, None], ())

    def covariance(self) -> AnyArray:
        """Return the covariance matrix, `(d, d)`, or the variance if the data were `(N,)`.

        >>> from parzax import kde
        >>> density = kde.fit(np.random.default_rng(0).normal(5, 2, size=2000))
        >>> round(float(density.mean())), round(float(density.covariance()))
        (5, 4)
        """
        _, covariance = moments.compute_moments(self._mixture)
        return covariance.reshape(self.event_shape * 2)

    def get_point_masses(self, axis: int | str = 0) -> tuple[AnyArray, AnyArray]:
        """Return the values on `axis` that have a probability above 0, and those probabilities.

        >>> from parzax import kde
        >>> amounts = np.r_[np.zeros(300), np.random.default_rng(0).exponential(size=700)]
        >>> values, probabilities = kde.fit(amounts).get_point_masses()
        >>> values.tolist(), probabilities.round(2).tolist()
        ([0.0], [0.3])
        """
        (index,) = resolve_axes("axis", [axis], self.dim, self.names)
        probabilities = distribution.compute_state_probabilities(self._mixture, index)
        return self._mixture.levels[index] + self._layout.origin[index], probabilities[:-1]

    def grid(
        self, *, size: int | tuple[int, ...] | None = None, limits: Interval | None = None
    ) -> tuple[tuple[AnyArray, ...], Array]:
        """Return the axes of a grid in 1 to 3 dimensions and the density on it, as `kde.grid` does.

        A cell that holds a point mass, or is too wide for the density, gets its mean density.
        An axis of categories has its codes as points.

        Args:
            size: Points on each axis, or one number for all: by default 1024, 256 or 64.
            limits: `(low, high)`, each a scalar or `(d,)`. By default, and where they are infinite,
                the grid holds the visible modes and cuts long tails. `probability` gives its mass.
        """
        if self.dim not in DEFAULT_GRID_SIZES:
            raise ValueError(f"the density has {self.dim} axes; a grid takes 3: `keep` some")
        size = DEFAULT_GRID_SIZES[self.dim] if size is None else size
        sizes = resolve_grid_sizes("size", size, self.dim, minimum=2)
        checks = Checks()
        limits = (-np.inf, np.inf) if limits is None else limits
        low, high = check_interval(checks, "limits", limits, self.dim, self._layout.get_origin())
        axes, values = evaluate_grid(self._mixture, sizes, low[:, 0], high[:, 0])
        for axis in axes:
            checks.require(axis[0] <= axis[-1], "`limits` leave no room for a grid")
        shifted = tuple(
            axis + origin for axis, origin in zip(axes, self._layout.origin, strict=True)
        )
        return checks.guard((shifted, _to_device(values)))

    def marginal(self, x: Any, axes: Axes, *, log: bool = False) -> Array:
        """Return `p(x_axes)`, with the other axes integrated out.

        Args:
            x: Points, `(..., len(axes))`.
            axes: One axis or several, by index or by name.
            log: Whether to return the logarithm.
        """
        log_density = self.keep(axes)._compute_log_density(x)
        return _to_device(log_density) if log else _exp_to_device(log_density)

    def conditional(self, x: Any, given: Axes, *, log: bool = False) -> Array:
        """Return `p(x) / p(x_given)`, which is NaN where the given values cannot occur.

        Args:
            x: Points on all axes, `(..., d)`.
            given: The axes to condition on, by index or by name.
            log: Whether to return the logarithm.
        """
        points, shape = self._layout.read_coordinates("x", x, allow_missing=True)
        axes = resolve_axes("given", given, self.dim, self.names)
        log_joint = compute_observed_log_density(self._mixture, points)
        marginal = compute_marginal(self._mixture, axes)
        log_marginal = compute_observed_log_density(marginal, points[axes])
        with np.errstate(invalid="ignore"):
            log_density = (log_joint - log_marginal).reshape(shape)
        return _to_device(log_density) if log else _exp_to_device(log_density)

    def keep(self, axes: Axes) -> "Density":
        """Return the marginal distribution of `axes`. One axis alone gives scalar samples."""
        indices = resolve_axes("axes", axes, self.dim, self.names)
        layout = self._layout.select_axes(indices, np.shape(axes))
        return Density(compute_marginal(self._mixture, indices), layout)

    def given(self, axes: Axes, values: Any) -> "Density":
        """Return the distribution of the other axes where `axes` have these `values`.

        If one axis is left, its samples are scalars. Map over `values` for a curve.

        Args:
            axes: One axis or several, by index or by name.
            values: One number or category for each of `axes`.

        >>> from parzax import kde
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
        >>> density = kde.fit(np.c_[x, 2 * x + noise])
        >>> [round(float(density.given(0, at).quantile(0.5))) for at in (-1.0, 1.0)]
        [-2, 2]
        """
        indices = resolve_axes("axes", axes, self.dim, self.names)
        other_indices = np.setdiff1d(np.arange(self.dim), indices)
        if not len(other_indices):
            raise ValueError("`axes` must leave an axis that is not given")
        given_layout = self._layout.select_axes(indices, indices.shape)
        numbers, _ = read_points("values", values, given_layout.columns)
        numbers = check_shape("values", as_value(numbers).ravel(), indices.shape)
        numbers = subtract_origin("values", numbers, given_layout.get_origin())
        mixture = compute_conditional(self._mixture, indices, numbers[:, None])
        if on_host(mixture.log_weights) and np.isnan(mixture.log_weights).any():
            raise ValueError(
                f"`values` cannot occur: {values!r} is missing, out of bounds or a new category"
            )
        event_shape = other_indices.shape if len(other_indices) > 1 else ()
        return Density(mixture, self._layout.select_axes(other_indices, event_shape))

    def levels(self, key: Key[Array, ""], mass: ArrayLike, *, draws: int = 2**14) -> Array:
        """Return the density above which each `mass` lies: the levels of credible contours.

        They come from `draws` random points, so the mass has a standard error of at most
        `0.5 / √draws`. Point masses beside a continuous part lie above every level.

        Args:
            key: A JAX random key.
            mass: Probabilities from 0 to 1, of any shape.
            draws: The number of random points.
        """
        checks = Checks()
        mass = checks.fractions("mass", mass)
        draw_count = check_count("draws", draws)
        log_levels = sampling.estimate_log_credible_levels(self._mixture, key, mass, draw_count)
        return checks.guard(_exp_to_device(log_levels))

    def modes(self, *, prominence: float = 0.1) -> np.ndarray:
        """Return the modes, shaped like the data: point masses first, and then by height.

        This method runs on the host.

        Args:
            prominence: The fraction by which the density must fall on the way from a mode to any
                higher one.
        """
        require_concrete("Density.modes", "the maximum of `Density.grid`", self, prominence)
        prominence = float(Checks().fractions("prominence", prominence))
        host_mixture = jax.tree.map(lambda leaf: np.asarray(leaf, float), self._mixture)
        return self._layout.restore_points(find_modes(host_mixture, prominence), (-1,))

    def to_columns(self, points: ArrayLike) -> dict[str, np.ndarray]:
        """Return `(m, d)` points by axis name, with categories as text and times as `datetime64`.

        >>> from parzax import kde
        >>> density = kde.fit({"kind": ["a", "b"] * 5, "size": np.arange(10.0)})
        >>> density.to_columns([[1.0, 2.5]])["kind"].tolist()
        ['b']
        """
        require_concrete("Density.to_columns", "the codes in `Density.categories`", points)
        rows = np.asarray(points).reshape(-1, self.dim).T
        if not self._layout.columns:
            return {f"x{i}": row for i, row in enumerate(rows)}
        pairs = zip(self._layout.columns, rows, strict=True)
        return {column.name: column.decode_values(row) for column, row in pairs}

    def to_numpyro(self) -> Any:
        """Return a NumPyro distribution with this `support`, `log_prob` and `sample`.

        Call it outside a trace, where the bounds are known. It needs NumPyro to be installed.
        """
        from parzax.kde._numpyro import make_distribution

        require_concrete("Density.to_numpyro", "`numpyro.factor` of `logpdf`", self._mixture.low)
        origin = np.array(self._layout.origin)
        low = np.asarray(self._mixture.low)[:, 0] + origin
        high = np.asarray(self._mixture.high)[:, 0] + origin
        return make_distribution(self, low, high, is_continuous=not self._mixture.has_levels)

    def save(self, path: str | os.PathLike) -> None:
        """Write a safetensors file atomically: an interrupted call leaves `path` as it was."""
        require_concrete("Density.save", "to return the `Density`, which is a pytree", self)
        _serialization.write_density(self._mixture, self._layout, path)

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Density":
        """Read what `save` wrote. Loading runs no code from the file."""
        mixture, layout = _serialization.read_density(path)
        return cls(mixture, layout)

    def __repr__(self) -> str:
        axes = f"names={self.names}" if self.names else f"event_shape={self.event_shape}"
        return f"Density({axes}, components={len(self._mixture.bijector_indices)})"

    def _compute_log_density(self, x: Any) -> AnyArray:
        points, shape = self._layout.read_coordinates("x", x, allow_missing=True)
        return compute_observed_log_density(self._mixture, points).reshape(shape)


def _to_device(values: AnyArray) -> Array:
    if not on_host(values):
        return values
    with np.errstate(over="ignore"):  # a log density below float32's range is -inf
        return jax.device_put(np.asarray(values, jax.dtypes.canonicalize_dtype(float)))


def _exp_to_device(log_values: AnyArray) -> Array:
    with np.errstate(over="ignore"):
        return _to_device(get_namespace(log_values).exp(log_values))
