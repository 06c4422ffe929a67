"""Standardisation, normal scores, piecewise-linear encoding and PCA. None looks at the labels."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from parzax._preprocessing._feature_encoder import FeatureEncoder, Role
from parzax._utils.arrays import central_value
from parzax._utils.subsampling import apply_in_batches, get_subsample_slice

_QUANTILE_COUNT = 128
_MAX_FIT_ROWS = 50_000  # for quantiles and principal components
_MAX_STANDARD_SCORE = 1e3  # beyond this, float32 would lose the rest of a row
_BATCH_VALUES = 2**19  # transformed at a time, so that they stay in the cache


class ScalerOptions(NamedTuple):
    """How features are scaled.

    Attributes:
        normal_scores: Whether numbers are replaced by their normal scores, which removes skew.
        max_components: With more features than this, they are projected by PCA.
        segment_count: Of each feature's piecewise-linear encoding, or 0 for none.
    """

    normal_scores: bool = False
    max_components: int | None = None
    segment_count: int = 0


class PiecewiseLinearEncoder(NamedTuple):
    """Further features, each rising from 0 to 1 between two quantiles of a feature.

    References:
        Gorishniy, Rubachev and Babenko, On embeddings for numerical features in tabular deep
        learning, 2022.
    """

    axes: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    means: np.ndarray

    def transform(self, z: np.ndarray) -> np.ndarray:
        fractions = (z[:, self.axes] - self.starts) / (self.ends - self.starts)
        return fractions.clip(0, 1) - self.means


class Scaler(NamedTuple):
    """An encoder, then standard or normal scores, then perhaps segments or a projection."""

    encoder: FeatureEncoder
    centre: np.ndarray  # (d,)
    scale: np.ndarray  # (d,), infinite for a constant feature
    quantiles: np.ndarray | None = None  # (d, knots), in standard units
    normal_scores: np.ndarray | None = None  # (d, knots)
    projection: np.ndarray | None = None  # (d, r)
    segments: PiecewiseLinearEncoder | None = None

    @property
    def width(self) -> int:
        return len(self.sources) if self.projection is None else self.projection.shape[1]

    @property
    def sources(self) -> np.ndarray:
        """The dataset's column behind each feature, before any projection."""
        sources = self.encoder.sources
        return sources if self.segments is None else np.append(sources, sources[self.segments.axes])

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Map a dataset's values to float32 features, `(n_samples, width)`."""
        return apply_in_batches(self._transform_batch, values, _BATCH_VALUES // len(self.sources))

    def inverse_transform(self, z: np.ndarray) -> np.ndarray:
        """Map features `(n_samples, width)` back to encoded columns in their own units."""
        if self.projection is None:
            z = z[:, : len(self.centre)]
        else:
            z = z @ np.linalg.pinv(self.projection)
        if self.quantiles is not None and self.normal_scores is not None:
            z = _interpolate_rows(z.T, self.normal_scores, self.quantiles).T
        return self.centre + z * np.where(np.isfinite(self.scale), self.scale, 0)

    def _transform_batch(self, values: np.ndarray) -> np.ndarray:
        rows = (self.encoder.transform(values).T - self.centre[:, None]) / self.scale[:, None]
        if self.quantiles is not None and self.normal_scores is not None:
            rows = _interpolate_rows(rows, self.quantiles, self.normal_scores)
        z = rows.clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE).T.astype(np.float32, order="C")
        if self.segments is not None:
            z = np.hstack([z, self.segments.transform(z)])
        return z if self.projection is None else z @ self.projection


def fit_scaler(encoder: FeatureEncoder, values: np.ndarray, options: ScalerOptions) -> Scaler:
    """Fit a scaler to a dataset's values, `(n_samples, n_columns)`."""
    subsample = values[get_subsample_slice(len(values), _MAX_FIT_ROWS)]
    scaler = _fit_standard_scores(encoder, values)
    if options.normal_scores:
        scaler = _fit_normal_scores(scaler, encoder.transform(subsample))
    if options.segment_count:
        segments = _fit_segments(scaler.transform(subsample), options.segment_count)
        scaler = scaler._replace(segments=segments)
    if options.max_components:
        projection = _fit_projection(scaler.transform(subsample), options.max_components)
        scaler = scaler._replace(projection=projection)
    return scaler


def _interpolate_rows(rows: np.ndarray, knots: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(*table) for table in zip(rows, knots, outputs, strict=True)])


def _fit_standard_scores(encoder: FeatureEncoder, values: np.ndarray) -> Scaler:
    column_count = len(encoder.sources)
    centre = np.empty(column_count)
    scale = np.empty(column_count)
    batch_count = min(column_count, 1 + len(values) * column_count // _BATCH_VALUES)
    for columns in np.array_split(np.arange(column_count), batch_count):
        x = encoder.select_columns(columns).transform(values)
        low = x.min(0)
        high = x.max(0)
        is_variable = high - low > 1e-14 * np.maximum(abs(low), abs(high))
        unit = np.where(is_variable, high - low, 1)
        fractions = (x - low) / unit  # squares of tiny or huge units would leave the float range
        centre[columns] = low + unit * fractions.mean(0)
        scale[columns] = np.where(is_variable, unit * fractions.std(0), np.inf)
    # A rare level in standard units would be a far outlier, so indicators keep one common scale.
    is_indicator = np.isin(encoder.roles, [Role.LEVEL, Role.MISSING]) & np.isfinite(scale)
    return Scaler(encoder, centre, np.where(is_indicator, 0.5, scale))


def _fit_normal_scores(scaler: Scaler, x: np.ndarray) -> Scaler:
    is_indicator = np.isin(scaler.encoder.roles, [Role.LEVEL, Role.MISSING])
    centre = np.where(is_indicator, scaler.centre, central_value(x.T)[:, 0])
    sorted_columns = np.sort((x - centre).T / scaler.scale[:, None], 1)
    probabilities = ndtr(np.linspace(1, -1, _QUANTILE_COUNT) * ndtri(0.5 / len(x)))
    quantiles = sorted_columns[:, (probabilities * len(x)).astype(int)]
    normal_scores = quantiles.copy()  # indicators stay as they are
    for index in np.flatnonzero(~is_indicator):
        column = sorted_columns[index]
        knots = quantiles[index]
        mid_ranks = (column.searchsorted(knots, "left") + column.searchsorted(knots, "right")) / 2
        scores = ndtri(mid_ranks / len(x))
        mapped = np.interp(column, knots, scores)
        normal_scores[index] = (scores - mapped.mean()) / max(mapped.std(), 1e-3)
    return scaler._replace(centre=centre, quantiles=quantiles, normal_scores=normal_scores)


def _fit_segments(z: np.ndarray, segment_count: int) -> PiecewiseLinearEncoder | None:
    quantiles = np.quantile(z, np.linspace(0, 1, segment_count + 1), 0, method="nearest")
    knots_by_axis = [np.unique(column) for column in quantiles.T]
    segments = [
        (axis, start, end)
        for axis, knots in enumerate(knots_by_axis)
        if len(knots) > 2
        for start, end in pairwise(knots)
    ]
    if not segments:
        return None
    axes, starts, ends = map(np.array, zip(*segments, strict=True))
    uncentred = PiecewiseLinearEncoder(axes, starts, ends, np.zeros_like(starts))
    return uncentred._replace(means=uncentred.transform(z).mean(0))


def _fit_projection(z: np.ndarray, component_count: int) -> np.ndarray:
    if len(z) < z.shape[1]:
        # With nearly as many components as rows, the projection itself would reveal the rows.
        component_count = min(component_count, max(1, len(z) // 4))
        directions = np.linalg.svd(z, full_matrices=False)[2][:component_count].T
    else:
        directions = np.linalg.eigh(z.T @ z)[1][:, -component_count:]
    return directions / max((z @ directions).std(), np.float32(1e-6))
