"""The prototype classifier behind scikit-learn's interface."""

import dataclasses
import numbers
import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_random_state, column_or_1d

from parzax import storage, tables
from parzax._classifier import Classifier, explain_classifier, select_classifier, update_classifier
from parzax._model_selection import read_features
from parzax._utils.checks import Checks, check_shape
from parzax.estimators._inputs import validate_table, validate_weights
from parzax.estimators._reservoir import ReservoirSample
from parzax.tables import Dataset, Encoders, Exclusion, Labels, Names, Table

_METRICS = {"auto": None, "euclidean": False, "linear": True}
_SAVED_ATTRIBUTES = ("prototypes_", "prototype_labels_", "feature_importances_", "notes_")


class PrototypeClassifier(ClassifierMixin, BaseEstimator):
    """A few prototype models, chosen and calibrated by cross-validation. It needs no tuning.

    Args:
        per_class: Prototypes in each class. By default the size is searched.
        metric: `"auto"` tries every kind of model. `"euclidean"` and `"linear"` train plain nearest
            prototypes on the Parzen risk, the latter with a learned linear map.
        class_weight: `"balanced"`, or a weight for each label.
        costs: `(J, J)`; `[i, j]` is the cost of taking `classes_[i]` for `classes_[j]`. A data
            frame is matched by its labels, as is a mapping `{(true, predicted): cost}`.
        categories: Columns of numbers that are codes, by name, by index or by a Boolean mask.
        keep: Columns that are features, although they look like identifiers.
        encoders: Pretrained models for columns of text or of image paths, as in `bayes_risk`.
        exact_labels: Whether labels that differ only in case or spacing are different classes.
        independent: Take every row for an independent draw, as in `bayes_risk`.
        random_state: The seed.

    Attributes:
        model_: The `selection.Classifier`.
        prototypes_: `(size, n_features_in_)`, in the terms of the columns: numbers in their units,
            levels for categories, and NaN for a column that was left out. A rare level is shown
            as its hash.
        prototype_labels_: Their classes.
        feature_importances_: Each column's relevance, summing to 1.
        notes_: How the columns were read, and what was left out.

    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> model = PrototypeClassifier(per_class=1).fit(x, x[:, 2] > 0)
    >>> int(model.feature_importances_.argmax())
    2
    """

    def __init__(
        self,
        per_class: int | None = None,
        *,
        metric: str = "auto",
        class_weight: dict | str | None = None,
        costs: Any = None,
        categories: Names = (),
        keep: Names = (),
        encoders: Encoders | None = None,
        exact_labels: bool = False,
        independent: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.per_class = per_class
        self.metric = metric
        self.class_weight = class_weight
        self.costs = costs
        self.categories = categories
        self.keep = keep
        self.encoders = encoders
        self.exact_labels = exact_labels
        self.independent = independent
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, counts: Any = None
    ) -> Self:
        """Select and train the model. The estimator keeps none of the rows.

        Args:
            X: The features: a frame, an array or a sparse matrix of `N` rows.
            y: The labels, `(N,)`.
            sample_weight: Each row's relative weight.
            groups: Rows that agree here are held out together, as in `bayes_risk`.
            counts: How many observations each row stands for, as in `bayes_risk`.
        """
        table = validate_table(self, X, reset=True)
        labels = self._encode_labels(y, None, table.size)
        row_counts = np.ones(table.size) if counts is None else Checks().finite("counts", counts)
        check_shape("counts", row_counts, (table.size,))
        weights = self._compute_weights(labels, sample_weight, row_counts)
        data = self._read_features(table, labels, {})
        model = self._select_model(data, labels, weights, groups=groups, counts=counts)
        row_weights = weights * row_counts * (labels.indices >= 0)
        self._reservoir = ReservoirSample(
            seen=model.rows, searched_row_count=int(np.count_nonzero(row_weights))
        )
        self.notes_ = [*data.notes, *labels.notes]
        return self._set_model(model, data, labels.indices, row_weights)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. The first call needs all the `classes`, unless `y` has them.

        The estimator keeps a bounded sample of the rows given to this method, without the columns
        that it excludes, and trains further on that sample. Whenever the sample has doubled, the
        columns are recognized again and the model is selected again.
        """
        if self._get_class_weight() == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, as a batch cannot show "
                "the classes' shares: pass the weights of compute_class_weight as a dict"
            )
        model = getattr(self, "model_", None)
        table = validate_table(self, X, reset=model is None)
        classes = None if classes is None else _sort_classes(classes)
        if model and classes is not None and set(classes.tolist()) != set(self.classes_.tolist()):
            raise ValueError("`classes` is not the same as on the first call to partial_fit")
        labels = self._encode_labels(y, model.classes if model else classes, table.size)
        weights = self._compute_weights(labels, sample_weight)
        if not weights[labels.indices >= 0].any():
            if model is None:
                raise ValueError("`y` has no label in any row with a weight")
            return self
        if model is None:
            reservoir = ReservoirSample().add_rows(table, labels.indices, weights, len(table.cells))
            return self._refit_on_reservoir(reservoir, labels, {})

        schema = model.schema
        table = schema.align(table)
        tables.matrix(table, schema.features, allow_empty=True)  # bad cells must fail before use
        reservoir = self._reservoir.add_rows(table, labels.indices, weights, len(schema.sources))
        # `model.rows` counts duplicates once, whereas the reservoir holds all of them.
        searched_row_count = max(model.rows, reservoir.searched_row_count)
        if len(reservoir.labels) >= 2 * searched_row_count:
            # A batch as large as the model's training set may overturn what that set suggested.
            inferred = () if table.size >= model.rows else schema.unfit
            exclusions = schema.dropped | {name: schema.left_out[name] for name in inferred}
            return self._refit_on_reservoir(reservoir, labels, exclusions)
        data = tables.matrix(reservoir.table, schema.features, allow_empty=True)
        model = update_classifier(model, data, reservoir.labels, reservoir.weights, reservoir.seen)
        self._reservoir = reservoir.remove_excluded_columns(schema)
        return self._set_model(model, data, reservoir.labels, reservoir.weights)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities, `(N, J)`. Levels that were never seen give a warning."""
        check_is_fitted(self)
        table = validate_table(self, X, reset=False)
        probabilities = self.model_.probabilities(table).astype(float)
        totals = probabilities @ np.ones(len(self.classes_))  # quicker than a sum over a short axis
        return probabilities / totals[:, None]

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class or, with `costs`, the one of least expected cost."""
        probabilities = self.predict_proba(X)
        return self.model_.decide(probabilities)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return log probabilities, or minus the expected costs. For two classes, their margin."""
        probabilities = self.predict_proba(X)
        costs = self.model_.costs
        scores = np.log(probabilities) if costs is None else -probabilities @ costs
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. Labels are read as in `fit`, and rows without one do not count."""
        predicted = tables.match_classes(self.predict(X), self.classes_, exact=True)
        expected = tables.match_classes(y, self.classes_, exact=self.exact_labels)
        if len(expected) != len(predicted):
            raise ValueError(f"`X` has {len(predicted)} rows, but `y` has {len(expected)}")
        weights = validate_weights(sample_weight, len(expected)) * (expected >= 0)
        if not weights.any():
            raise ValueError("`y` has no label in any row with a weight")
        return float(np.average(predicted == expected, weights=weights))

    def save(self, path: str | os.PathLike) -> None:
        """Write the fitted estimator, without its training rows, in the format of `storage`."""
        check_is_fitted(self)
        params = self.get_params()
        if not isinstance(self.costs, list | tuple | np.ndarray | None):
            params["costs"] = self.model_.costs
        params["class_weight"] = self._get_class_weight()
        for name in ("categories", "keep"):  # these may be indexes or sets
            if not isinstance(params[name], str | list | tuple | np.ndarray | None):
                params[name] = list(params[name])
        encoders = {f.name: f.encoder for f in self.model_.schema.features if f.encoder is not None}
        params["encoders"] = encoders or None
        if not isinstance(self.random_state, numbers.Integral):
            params["random_state"] = None
        attributes = {
            name: getattr(self, name) for name in _SAVED_ATTRIBUTES if hasattr(self, name)
        }
        storage.save(self.model_, path, {"params": params, "fitted": attributes})

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        """Read what `save` or `parzax fit` wrote."""
        model, extras = storage.load_with_extras(path)
        estimator = cls(**extras.get("params", {}))
        estimator.__dict__.update(extras.get("fitted", {}), model_=model, classes_=model.classes)
        estimator.n_features_in_ = len(model.schema.columns)
        if model.schema.named:
            estimator.feature_names_in_ = np.array(model.schema.columns, object)
        estimator._reservoir = ReservoirSample(seen=model.rows)
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")  # a failed `fit` may have recorded the columns

    def _get_class_weight(self) -> dict | str | None:
        """Return `class_weight`, with any mapping from labels, such as a series, as a dict."""
        class_weight: Any = self.class_weight
        return dict(class_weight.items()) if hasattr(class_weight, "items") else class_weight

    def _encode_labels(self, y: Any, classes: np.ndarray | None, row_count: int) -> Labels:
        if y is None:
            raise ValueError(
                "PrototypeClassifier requires y to be passed, but the target y is None"
            )
        y = tables.fill_masked(y)
        y = column_or_1d(y, warn=True) if y.ndim != 1 else y
        if len(y) != row_count:
            raise ValueError(f"`X` has {row_count} rows, but `y` has {len(y)}")
        distinct = tables.factorise(y, "`y`")[0]
        assert_all_finite(distinct if len(distinct) else y, input_name="y")
        if distinct.dtype.kind == "f":
            check_classification_targets(distinct)
        if classes is None:
            classes = _sort_classes(tables.encode_labels(y, exact=self.exact_labels).classes)
        return tables.encode_labels(y, exact=self.exact_labels, classes=classes)

    def _compute_weights(
        self, labels: Labels, sample_weight: Any, counts: np.ndarray | float = 1
    ) -> np.ndarray:
        """Return the product of `sample_weight` and the weight of each row's class."""
        classes = labels.classes
        weights = validate_weights(sample_weight, len(labels.indices))
        class_weight = self._get_class_weight()
        if class_weight == "balanced":
            is_labelled = labels.indices >= 0
            masses = weights * counts
            totals = np.bincount(labels.indices[is_labelled], masses[is_labelled], len(classes))
            class_weights = totals.mean() / np.where(totals > 0, totals, np.inf)
        else:
            class_weights = _order_class_weights(class_weight, classes)
        return weights * class_weights[labels.indices]

    def _read_features(
        self, table: Table, labels: Labels, exclusions: dict[str, Exclusion]
    ) -> Dataset:
        options = (self.categories, self.keep, exclusions, self.encoders)
        return read_features(table, labels, *options, exclude_counters=True)

    def _refit_on_reservoir(
        self, reservoir: ReservoirSample, labels: Labels, exclusions: dict[str, Exclusion]
    ) -> Self:
        """Recognize the reservoir's columns, and select a model for its rows."""
        assert reservoir.table is not None
        labels = labels._replace(indices=reservoir.labels)
        data = self._read_features(reservoir.table, labels, exclusions)
        model = self._select_model(data, labels, reservoir.weights)
        reservoir = dataclasses.replace(reservoir, searched_row_count=len(reservoir.labels))
        self._reservoir = reservoir.remove_excluded_columns(model.schema)
        self.notes_ = list(data.notes)
        return self._set_model(model, data, reservoir.labels, reservoir.weights)

    def _select_model(
        self, data: Dataset, labels: Labels, weights: np.ndarray, **options: Any
    ) -> Classifier:
        if self.metric not in _METRICS:
            raise ValueError(f"`metric` must be one of {', '.join(_METRICS)}, not {self.metric!r}")
        seed: Any = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        return select_classifier(
            data,
            labels,
            weights=weights,
            costs=tables.align_costs(self.costs, labels.classes),
            seed=int(seed),
            independent=self.independent,
            per_class=self.per_class,
            learn_metric=_METRICS[self.metric],
            **options,
        )

    def _set_model(
        self, model: Classifier, data: Dataset, labels: np.ndarray, sample_weight: np.ndarray
    ) -> Self:
        self.model_ = model
        self.classes_ = model.classes
        self.__dict__.update(explain_classifier(model, data, labels, sample_weight))
        return self


def _order_class_weights(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    """Return each class's weight, or 1 if it has none. Unlike scikit-learn, this sorts no label."""
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, dict):
        raise ValueError(
            f"`class_weight` must be 'balanced' or a mapping from labels, not {class_weight!r}"
        )
    unweighted = [label for label in classes if label not in class_weight]
    has_unknown_keys = len(classes) - len(unweighted) < len(class_weight)
    if unweighted and has_unknown_keys:
        raise ValueError(
            f"`class_weight` has the keys {list(class_weight)}, but the classes are "
            f"{classes.tolist()}"
        )
    return np.array([class_weight.get(label, 1) for label in classes], float)


def _sort_classes(classes: Any) -> np.ndarray:
    """Order classes as scikit-learn's metrics expect: text lexicographically, even if numeric."""
    distinct = tables.factorise(classes, "`classes`")[0]
    has_text = any(isinstance(label, str) for label in distinct)
    return distinct if has_text else np.sort(distinct)
