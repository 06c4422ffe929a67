"""Density estimation behind scikit-learn's interface."""

from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_random_state

from parzax import kde, tables
from parzax.bandwidth import abramson, resolve_bandwidth, resolve_kernel
from parzax.estimators._inputs import validate_table, validate_weights
from parzax.kernels import Kernel, gaussian


class KernelDensity(BaseEstimator):
    """A density estimate, with the methods of `sklearn.neighbors.KernelDensity`.

    By default it is that of `kde.fit`. A bandwidth, another kernel or `adaptive` gives the plain
    estimate, with one kernel on each sample.

    Args:
        bandwidth: Numbers as in `kde.logpdf`, a selector's name, or `"auto"`. For a plain estimate
            that is Sheather-Jones for up to three features, Scott's rule for more, and 1 for a
            constant feature.
        kernel: A kernel or its name.
        adaptive: Whether to widen the kernels where samples are sparse, by Abramson's rule.
        bounds: As in `kde.logpdf`.
        period: As in `kde.logpdf`.
        discrete: As in `kde.fit`. Columns of text are categories anyway, and are drawn as their
            indices among the sorted levels.
        point_masses: As in `kde.fit`.

    Attributes:
        density_: What `kde.fit` returned, or None for a plain estimate.

    >>> KernelDensity(bandwidth=1.0).fit([[0.0]]).score_samples([[0.0]]).round(3).tolist()
    [-0.919]
    """

    def __init__(
        self,
        *,
        bandwidth: Any = "auto",
        kernel: str | Kernel = "gaussian",
        adaptive: bool = False,
        bounds: Any = None,
        period: Any = None,
        discrete: Any = None,
        point_masses: bool = True,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.adaptive = adaptive
        self.bounds = bounds
        self.period = period
        self.discrete = discrete
        self.point_masses = point_masses

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Estimate the density of `X`. A plain estimate leaves out rows with missing values."""
        dataset = tables.every_column(validate_table(self, X, reset=True))
        kernel = resolve_kernel(self.kernel)
        values = dataset.values.astype(float)
        is_complete = ~np.isnan(values).any(1)
        weights = None if sample_weight is None else validate_weights(sample_weight, len(values))
        self.schema_ = dataset.schema
        self.data_ = values[is_complete]
        self.options_: dict[str, Any] = {
            "kernel": kernel,
            "weights": None if weights is None else weights[is_complete],
            "bounds": self.bounds,
            "period": self.period,
        }
        self._bandwidth: np.ndarray | None = None
        self.density_: kde.Density | None = None

        features = self._get_axis_features()
        names = [feature.name for feature in features]
        discrete = [axis for axis, feature in enumerate(features) if feature.levels]
        for axis in () if self.discrete is None else np.ravel(np.array(self.discrete, object)):
            if isinstance(axis, str) and axis not in names:
                raise ValueError(f"`discrete` names {axis!r}, but the columns are {names}")
            discrete.append(names.index(axis) if axis in names else axis)
        is_default = isinstance(self.bandwidth, str) and self.bandwidth == "auto"
        if is_default and kernel is gaussian and not self.adaptive and len(names) <= kde.MAX_AXES:
            self.density_ = kde.fit(
                np.ma.masked_invalid(values),
                weights=weights,
                bounds=self.bounds,
                period=self.period,
                discrete=list(dict.fromkeys(discrete)),
                point_masses=self.point_masses,
            )
            return self
        if discrete:
            name = names[discrete[0]]
            raise ValueError(
                f"column {name!r} holds categories, which a plain estimate cannot take"
            )
        self._bandwidth = resolve_bandwidth(self.bandwidth, self.data_, **self.options_)
        # Bad arguments fail now, not when scoring.
        kde.logpdf(self.data_[:0], self.data_, self._bandwidth, **self.options_)
        if self.adaptive:
            scales = abramson(self.data_, self._bandwidth, **self.options_)
            self.options_["scales"] = np.asarray(scales)
        return self

    @property
    def bandwidth_(self) -> np.ndarray:
        """The bandwidth in use. Beside `density_`, the one that a plain estimate would have."""
        check_is_fitted(self)
        if self._bandwidth is None:
            return resolve_bandwidth("auto", self.data_, **self.options_)
        return self._bandwidth

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log density: -inf at an unseen category, and NaN at a missing value.

        A category that had missing values in training has them as a level, with its own mass.
        """
        check_is_fitted(self)
        x = self._read_rows(X)
        is_unseen = np.isinf(x).any(1)
        is_scored = np.isfinite(x).all(1)
        scores = np.where(is_unseen, -np.inf, np.nan)
        if self.density_ is None:
            scores[is_scored] = kde.logpdf(
                x[is_scored], self.data_, self.bandwidth_, **self.options_
            )
        else:
            scores[is_scored] = self.density_.logpdf(x[is_scored])
        return scores

    def score(self, X: Any, y: None = None) -> float:
        """Return the total log density of the rows that have no missing value."""
        return float(np.nansum(self.score_samples(X)))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Return draws from the estimate, `(n_samples, d)`."""
        check_is_fitted(self)
        key = jax.random.key(check_random_state(random_state).randint(2**31))
        if self.density_ is not None:
            return np.asarray(self.density_.sample(key, n_samples))
        return np.asarray(kde.sample(key, n_samples, self.data_, self.bandwidth_, **self.options_))

    def _get_axis_features(self) -> list[tables.Feature]:
        return [feature for feature in self.schema_.features for _ in range(feature.width)]

    def _read_rows(self, X: Any) -> np.ndarray:
        """Return the rows as numbers, with NaN for a missing value and inf for an unseen level."""
        table = self.schema_.align(validate_table(self, X, reset=False))
        # With a level for empty cells, only an unseen level is left without an index.
        features = [
            feature._replace(levels=[*feature.levels, ""])
            if feature.levels and "" not in feature.levels
            else feature
            for feature in self.schema_.features
        ]
        x = np.array(tables.matrix(table, features).values, float)
        for values, feature in zip(x.T, self._get_axis_features(), strict=True):
            if feature.levels:
                values[np.isnan(values)] = np.inf
                values[values == len(feature.levels)] = np.nan
        return x

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags
