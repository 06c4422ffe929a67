"""Gradient-boosted trees, from LightGBM."""

import dataclasses
import math
from functools import partial
from typing import Any

import numpy as np

from parzax._models._base import Family, Model, Sample, expand_to_all_classes
from parzax._models._prototype_model import TrainingSet
from parzax._preprocessing import FeatureEncoder, Role, ScalerOptions, TargetEncoder, TextEncoder
from parzax._utils.subsampling import apply_in_batches, get_subsample_slice
from parzax.tables import Dataset

_MAX_ROWS_PER_TREE = 100_000  # in a larger sample each tree sees a random subset
_ROWS_PER_BIN = 25
_BATCH_VALUES = 2**20
# LightGBM takes each row through all trees. This many stay in the CPU's cache, and a large model
# then predicts three times as fast.
_BLOCK_TREES = 48
# Every call sets these for the calls after it. The search itself keeps every core busy.
_CALL_PARAMS = {"num_threads": 1, "verbose": -1}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _TreeInputs:
    """The dataset's own columns with missing values, then time features and target encodings."""

    columns: np.ndarray
    centre: np.ndarray  # LightGBM treats values under 1e-35 as 0, so columns are standardised
    scale: np.ndarray
    time_features: FeatureEncoder
    target_encoders: tuple[TargetEncoder | TextEncoder, ...]

    def transform(self, data: Dataset) -> np.ndarray:
        encodings = [encoder.transform(data) for encoder in self.target_encoders]
        return np.hstack([self.transform_unlabelled(data.values), *encodings])

    def transform_unlabelled(self, values: np.ndarray) -> np.ndarray:
        standardised = (values[:, self.columns] - self.centre) / self.scale
        parts = [standardised.clip(-1e30, 1e30), self.time_features.transform(values)]
        return np.hstack(parts, dtype=np.float32, casting="same_kind")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TreeModel(Model):
    """The first `round_count` rounds of a booster, which a later model may have trained further."""

    inputs: _TreeInputs
    booster: Any
    round_count: int
    class_count: int | None  # None for a numeric target

    def scores(self, x: Dataset) -> np.ndarray:
        inputs = self.inputs.transform(x)
        predict = partial(self.booster.predict, inputs, raw_score=True, **_CALL_PARAMS)
        block_rounds = math.ceil(_BLOCK_TREES / self.booster.num_model_per_iteration())
        scores: Any = 0
        for start in range(0, self.round_count, block_rounds):
            round_count = min(block_rounds, self.round_count - start)
            scores += predict(start_iteration=start, num_iteration=round_count)
        if self.class_count is None:
            return scores[:, None]
        return expand_to_all_classes(scores, range(self.class_count), self.class_count)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trees(Family):
    """Boosted trees, which find steps, rules and fine detail that smooth models miss.

    Attributes:
        base: The same trees with fewer rounds, to continue from.
        rounds: Of boosting, in all.
        leaves: In each tree.
        rate: The learning rate.
        leaf_rows: The minimum number of rows in a leaf.
        feature_share: The fraction of the features that each split may choose from.
        penalty: On the squares of the leaves' values.
        shortlist: If given, only this many features are used, as in `Embedded`.
        random_splits: Whether thresholds are drawn at random, which gives smoother scores.

    >>> Trees(rounds=50, variant="shallow").title
    'trees 0 shallow'
    """

    name = "trees"
    rounds: int = 100
    leaves: int = 12
    rate: float = 0.1
    leaf_rows: int = 10
    feature_share: float = 0.5
    penalty: float = 1.0
    shortlist: int | None = None
    random_splits: bool = False

    def for_fewer_rows(self, share: float) -> Family:
        return dataclasses.replace(self, rounds=math.ceil(self.rounds * share**0.5))

    def fit(self, sample: Sample, rng: np.random.Generator, base: Model | None) -> Model:
        # A booster that came from another process has lost its rows, and starts again.
        can_continue = isinstance(base, TreeModel) and hasattr(base.booster, "train_set")
        if isinstance(base, TreeModel) and can_continue:
            model = base
        else:
            model = self._init_model(sample, rng)
        _silence_current_thread()  # another thread may have started the booster
        for _ in range(model.booster.current_iteration(), self.rounds):
            model.booster.update()
        return dataclasses.replace(model, round_count=self.rounds)

    def _init_model(self, sample: Sample, rng: np.random.Generator) -> TreeModel:
        lightgbm = _import_lightgbm()
        inputs = self._fit_inputs(sample)
        data = sample.views.data
        x = apply_in_batches(
            lambda rows: inputs.transform_unlabelled(data.values[rows]),
            sample.rows,
            _BATCH_VALUES // data.shape[1],
        )
        if inputs.target_encoders:
            x = np.hstack([x, sample.target_encodings[1]])
        features = data.schema.sources
        categorical = [
            index
            for index, column in enumerate(inputs.columns)
            if len(features[column].levels or ()) > 2
        ]
        params = self._build_params(sample, rng)
        dataset = lightgbm.Dataset(
            x if x.shape[1] else np.zeros((len(x), 1), np.float32),
            sample.labels if sample.targets is None else sample.targets,
            weight=sample.weights * sample.size,
            categorical_feature=categorical,
            params=params,
        )
        booster = lightgbm.Booster(params, dataset)
        class_count = sample.classes if sample.targets is None else None
        return TreeModel(inputs=inputs, booster=booster, round_count=0, class_count=class_count)

    def _fit_inputs(self, sample: Sample) -> _TreeInputs:
        preprocessor = sample.views
        encoder = preprocessor.encoder
        columns = np.array(preprocessor.sources or [0])
        if self.shortlist is not None and len(columns) > self.shortlist:
            mask = TrainingSet.from_sample(sample, ScalerOptions(), self.shortlist).feature_map.mask
            columns = columns[np.isin(columns, encoder.sources[mask[: preprocessor.width] > 0])]
        centre, scale = _fit_robust_scale(preprocessor.data, columns)
        time_roles = [Role.SINE, Role.COSINE, Role.DIFFERENCE]
        return _TreeInputs(
            columns=columns,
            centre=centre,
            scale=scale if preprocessor.sources else np.inf * scale,
            time_features=encoder.select_columns(np.isin(encoder.roles, time_roles)),
            target_encoders=sample.target_encodings[0],
        )

    def _build_params(self, sample: Sample, rng: np.random.Generator) -> dict[str, Any]:
        row_count = len(sample.rows)
        rows_per_observation = row_count / sample.size if sample.alike else 1
        leaf_rows = min(self.leaf_rows * rows_per_observation, row_count / 8)
        objective: dict[str, Any] = {"objective": "multiclass", "num_class": sample.classes}
        if sample.targets is not None:
            objective = {"objective": "regression"}
        elif sample.classes == 2:
            objective = {"objective": "binary"}
        return objective | {
            "learning_rate": self.rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": max(1, round(leaf_rows)),
            "feature_fraction_bynode": self.feature_share,
            "lambda_l2": self.penalty,
            "extra_trees": self.random_splits,
            "bagging_fraction": min(1, _MAX_ROWS_PER_TREE / row_count),
            "bagging_freq": 5,
            "max_bin": int(np.clip(row_count / _ROWS_PER_BIN, 63, 255)),
            "min_data_per_group": self.leaf_rows,
            "bin_construct_sample_cnt": 50_000,
            "seed": int(rng.integers(2**31)),
            "deterministic": True,
            "force_col_wise": True,
            **_CALL_PARAMS,
        }


def _fit_robust_scale(data: Dataset, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a typical value and deviation of each numeric column. Level codes stay as they are."""
    rows = get_subsample_slice(len(data), 256)
    subsample = np.nan_to_num(data.values[rows][:, columns], nan=np.inf)
    ordered = np.sort(subsample, 0)
    middle = np.isfinite(ordered).sum(0, keepdims=True) // 2
    centre = np.nan_to_num(np.take_along_axis(ordered, middle, 0)[0], posinf=0)
    deviations = abs(subsample - centre)
    scale = np.where(deviations > 0, deviations, np.inf).min(0)
    features = data.schema.sources
    is_numeric = np.array([features[column].levels is None for column in columns])
    return is_numeric * centre, np.where(is_numeric & np.isfinite(scale), scale, 1)


def _silence_current_thread() -> None:
    """LightGBM keeps its verbosity for each thread, and takes it from any call's parameters.

    `Booster.reset_parameter` would raise if no column of its rows can be split.
    """
    _import_lightgbm().Dataset(np.zeros((1, 1)), params=_CALL_PARAMS).construct()


def _import_lightgbm() -> Any:
    """Import it on first use: that takes a second, which overlaps with other learners' work."""
    try:
        import lightgbm
    except OSError as error:
        raise OSError(
            "LightGBM cannot load the OpenMP library: install it with `brew install libomp` on "
            "macOS, or `apt install libgomp1` on Debian"
        ) from error
    return lightgbm
