"""Further training of a classifier on rows that arrive in batches."""

import numpy as np

from parzax._classifier._ensemble import Classifier
from parzax._models import Sample, TrainingSet
from parzax._preprocessing import Preprocessor
from parzax.tables import Dataset

# Few and small steps, so that the model does not forget between searches.
_STEP_COUNT = 100
_LEARNING_RATE = 0.004
_FULL_RATE_ROWS = 1000


def update_classifier(
    model: Classifier, data: Dataset, labels: np.ndarray, sample_weight: np.ndarray, seed: int
) -> Classifier:
    """Return the model trained a little further on `data`, which it has read itself."""
    data = data.with_values(model.filled(data.values))
    indices = np.arange(len(data))
    sample = Sample(
        views=Preprocessor(data, labels),
        rows=indices,
        labels=labels,
        weights=sample_weight / sample_weight.sum(),
        groups=indices,
        classes=len(model.classes),
        costs=model.costs,
    )
    # A loaded model has none of its rows, so a few new ones must not outweigh them.
    learning_rate = _LEARNING_RATE * min(1, len(data) / min(model.rows, _FULL_RATE_ROWS))
    rng = np.random.default_rng(seed)
    members = []
    for member in model.members:
        feature_map = member.model.feature_map
        training_set = TrainingSet.from_inputs(feature_map, sample, feature_map.transform(data))
        updated = member.model.continue_training(training_set, rng, _STEP_COUNT, learning_rate)
        members.append(member._replace(model=updated))
    return model._replace(members=tuple(members))
