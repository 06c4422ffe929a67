"""The embedding as a regression model: its two outputs are a normal density's mean and spread."""

import dataclasses

import numpy as np

from parzax import mixtures
from parzax._models._base import Model
from parzax._preprocessing import FeatureMap
from parzax._utils.subsampling import apply_in_batches
from parzax.tables import Dataset
from parzax.training import NormalRegressor

_BATCH_ROWS = 2048


@dataclasses.dataclass(frozen=True, eq=False)
class RegressionNetwork(Model):
    feature_map: FeatureMap
    params: NormalRegressor

    def scores(self, x: Dataset) -> np.ndarray:
        z = self.feature_map.transform(x)
        return apply_in_batches(self._predict_means, z, _BATCH_ROWS)

    def _predict_means(self, z: np.ndarray) -> np.ndarray:
        outputs = mixtures.embed_features(self.params.embedding, z.T)
        return (outputs[0] + self.params.intercepts[0])[:, None]
