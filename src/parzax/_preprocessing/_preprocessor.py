"""The preprocessing that all models of one search share, and the part that each model keeps."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from parzax._preprocessing._feature_encoder import MAX_ONE_HOT_LEVELS, fit_feature_encoder
from parzax._preprocessing._scaler import Scaler, ScalerOptions, fit_scaler
from parzax._preprocessing._target_encoder import TargetEncoder, is_nominal_code
from parzax._preprocessing._text_encoder import TextEncoder
from parzax._utils.subsampling import get_subsample_slice
from parzax.tables import Dataset

_MAX_SORT_KEY_ROWS = 2048


class FeatureMap(NamedTuple):
    """From a dataset's values to a model's inputs: scaled features, then target encodings."""

    scaler: Scaler
    target_encoders: tuple[TargetEncoder | TextEncoder, ...]
    mask: np.ndarray  # 1 for each input that the model uses, and 0 for the others

    @property
    def input_sources(self) -> np.ndarray:
        """The dataset's column behind each input, before any projection."""
        encoded = [encoder.source for encoder in self.target_encoders for _ in encoder.table.T]
        return np.array([*self.scaler.sources, *encoded])

    def transform(self, data: Dataset) -> np.ndarray:
        parts = [encoder.transform(data) for encoder in self.target_encoders]
        z = self.scaler.transform(data.values)
        return (np.hstack([z, *parts]) if parts else z) * self.mask

    def sum_squares_by_source(self, gradients: np.ndarray, column_count: int) -> np.ndarray:
        """Sum the squares of `(n_samples, n_inputs)` gradients for each column of the dataset."""
        scaled, encoded = np.split(gradients * self.mask, [self.scaler.width], 1)
        if self.scaler.projection is not None:
            scaled = scaled @ self.scaler.projection.T
        scaled[:, : len(self.scaler.scale)] *= np.isfinite(self.scaler.scale)
        squares = np.concatenate([(scaled**2).sum(0), (encoded**2).sum(0)])
        return np.bincount(self.input_sources, squares, column_count)


class Preprocessor:
    """A dataset with its scalers, each fitted once. It may be used from several threads.

    Columns are taken in an order that depends only on their contents, so that the order of the
    user's columns cannot change any model.

    Attributes:
        data: The dataset.
        sources: The columns that are encoded without the labels.
        texts: The columns of text.
        large_categories: Categories of too many levels for that.
        target_encoded: Those, and numeric columns that behave like codes.
    """

    def __init__(
        self, data: Dataset, labels: np.ndarray, masked_columns: Sequence[int] = ()
    ) -> None:
        features = data.schema.sources
        masked = set(masked_columns)
        columns = [index for index in _sort_columns(data.values) if index not in masked]
        is_large = [len(feature.levels or ()) > MAX_ONE_HOT_LEVELS for feature in features]
        self.data = data
        is_text = [feature.kind == "text" for feature in features]
        self.sources = [index for index in columns if not (is_large[index] or is_text[index])]
        self.texts = [index for index in columns if is_text[index]]
        self.large_categories = [index for index in columns if is_large[index]]
        nominal_codes = [
            index
            for index in self.sources
            if features[index].kind in ("number", "time")
            and is_nominal_code(data.values[:, index], labels, MAX_ONE_HOT_LEVELS)
        ]
        self.target_encoded = self.large_categories + nominal_codes
        self.encoder = fit_feature_encoder(data, self.sources)
        self._labels = labels
        self._masked_columns = tuple(masked_columns)
        self._scaled: dict[ScalerOptions, tuple[Scaler, np.ndarray]] = {}
        self._masked: dict[tuple[int, ...], Preprocessor] = {}
        self._lock = threading.Lock()

    @property
    def width(self) -> int:
        return len(self.encoder.sources)

    def get_scaled(self, options: ScalerOptions) -> tuple[Scaler, np.ndarray]:
        """Return the scaler with these options, and every row's scaled features."""
        if (options.max_components or 0) >= self.width:
            options = options._replace(max_components=None)
        with self._lock:
            if options not in self._scaled:
                scaler = fit_scaler(self.encoder, self.data.values, options)
                self._scaled[options] = (scaler, scaler.transform(self.data.values))
            return self._scaled[options]

    def mask_columns(self, columns: tuple[int, ...]) -> "Preprocessor":
        """Return the preprocessor that ignores these columns too."""
        with self._lock:
            if columns not in self._masked:
                all_masked = self._masked_columns + columns
                self._masked[columns] = Preprocessor(self.data, self._labels, all_masked)
            return self._masked[columns]


def _sort_columns(values: np.ndarray) -> list[int]:
    """Order the columns by their ranks, which depend on neither their position nor their units."""
    subsample = values[get_subsample_slice(len(values), _MAX_SORT_KEY_ROWS)]
    keys = [np.unique(column, return_inverse=True)[1].tobytes() for column in subsample.T]
    return sorted(range(len(keys)), key=keys.__getitem__)
