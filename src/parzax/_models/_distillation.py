"""Distillation: prototypes that learn from another model as well as from the rows."""

import dataclasses

import numpy as np
from scipy.special import softmax

from parzax._models._base import Model, Sample
from parzax._models._embedding import Embedded
from parzax._models._prototype_model import TrainingSet
from parzax.tables import Dataset

_LABELS_PER_ROW = 4  # drawing a label costs far less than scoring a row
_MAX_SYNTHETIC_VALUES = 2**24


@dataclasses.dataclass(frozen=True, kw_only=True)
class Taught(Embedded):
    """An embedding trained on synthetic rows too, whose labels are drawn from a teacher.

    Attributes:
        base: The teacher. Its scores must be log probabilities.
        lessons: The number of synthetic samples. Each is a real row with some cells from others.
        swapped: The mean fraction of those cells.
        real_share: The weight of the real rows in training.

    References:
        Buciluă, Caruana and Niculescu-Mizil, Model compression, 2006.

    >>> from parzax.families import Trees
    >>> Taught(base=Trees(), size=2).title
    'taught 2'
    """

    name = "taught"
    lessons: int = 40_000
    swapped: float = 0.3
    real_share: float = 0.2

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        if base is None:
            raise ValueError("`Taught` needs a teacher as its `base`")
        real_set = self._prepare_training_set(sample)
        feature_map = real_set.feature_map
        sample_count = min(self.lessons, _MAX_SYNTHETIC_VALUES // len(feature_map.mask))
        synthetic = self._synthesise_rows(sample, rng, max(1, sample_count // _LABELS_PER_ROW))
        cumulative = softmax(base.scores(synthetic), 1).cumsum(1)[:, :-1]
        strata = np.arange(_LABELS_PER_ROW) + rng.random((len(synthetic), 1))
        labels = (cumulative[:, None] < strata[..., None] / _LABELS_PER_ROW).sum(2).ravel()
        inputs = feature_map.transform(synthetic).repeat(_LABELS_PER_ROW, 0)

        real_size = min(len(sample.rows), max(sample_count, 1))
        real = rng.permutation(len(sample.rows))[:real_size]
        real_weights = self.real_share * sample.weights[real] / sample.weights[real].sum()
        weights = np.append(real_weights, np.full(len(labels), (1 - self.real_share) / len(labels)))
        combined = dataclasses.replace(
            sample, labels=np.append(sample.labels[real], labels), weights=weights, alike=False
        )
        z = np.vstack([real_set.get_inputs(real), inputs])
        return self._train(TrainingSet.from_inputs(feature_map, combined, z), rng)

    def _synthesise_rows(self, sample: Sample, rng: np.random.Generator, row_count: int) -> Dataset:
        data = sample.views.data
        # Random numbers go to the columns in the preprocessor's order, which is not the user's.
        columns = sample.views.sources + sample.views.large_categories + sample.views.texts
        base_rows = rng.choice(sample.rows, row_count, p=sample.weights)
        swap_rates = 2 * self.swapped * rng.random((row_count, 1))
        is_swapped = rng.random((row_count, len(columns))) < swap_rates
        donors = np.where(is_swapped, rng.choice(sample.rows, is_swapped.shape), base_rows[:, None])
        values = data.values[base_rows]
        values[:, columns] = data.values[donors, columns]
        return data.with_values(values)
