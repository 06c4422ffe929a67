"""The user's arguments, validated and converted to what the search takes."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from parzax import risk, tables
from parzax._dependence import Dependence, find_dependence
from parzax._utils.checks import Checks, check_shape
from parzax.tables import Dataset, Labels

_MAX_TARGET_BINS = 8
_MIN_ROWS_PER_BIN = 20


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """A labelled table. The arrays of one dimension have one entry for each of its rows.

    Attributes:
        data: The features.
        classes: The labels' names.
        labels: Class indices, and -1 for a row without a label.
        row_weights: The product of `weights` and `counts`, and 0 for a row that does not count.
        priors: The class probabilities that the user gave, if any.
        groups: Known groups of dependent rows.
        counts: The number of observations that each row stands for.
        costs: `[i, j]` is the cost of predicting `j` for class `i`.
        targets: A numeric target, of which the classes are quantile bins.
        vote_fractions: Each row's distribution of labels, `(n_rows, n_classes)`, if it has several.
        block_ids: If given, the folds keep these blocks whole, in place of the groups.
    """

    data: Dataset
    classes: np.ndarray
    labels: np.ndarray
    row_weights: np.ndarray
    priors: Any
    groups: np.ndarray | None
    counts: np.ndarray | None
    costs: np.ndarray | None
    targets: np.ndarray | None
    vote_fractions: np.ndarray | None = None
    block_ids: np.ndarray | None = None

    @cached_property
    def sample_weight(self) -> np.ndarray:
        """The rows' weights under the priors. They sum to 1."""
        if self.vote_fractions is not None:
            return self.vote_weights.sum(1)
        return self._apply_priors(np.maximum(self.labels, 0), self.row_weights)

    @cached_property
    def vote_weights(self) -> np.ndarray:
        """`sample_weight`, divided among each row's labels: `(n_rows, n_classes)`."""
        weights = self.row_weights[:, None] * self.vote_fractions
        labels = np.indices(weights.shape)[1]
        return self._apply_priors(labels.ravel(), weights.ravel()).reshape(weights.shape)

    def hide_labels(self, is_hidden: np.ndarray) -> "Problem":
        """Return the problem as if those rows had no label."""
        restricted = dataclasses.replace(
            self,
            labels=np.where(is_hidden, -1, self.labels),
            row_weights=self.row_weights * ~is_hidden,
        )
        if self.targets is None:
            return restricted
        targets = np.where(is_hidden, np.nan, self.targets)
        classes, labels, _ = bin_targets(targets)
        return dataclasses.replace(restricted, targets=targets, classes=classes, labels=labels)

    def find_dependence(self, independent: bool) -> Dependence:
        return find_dependence(
            self.data,
            self.labels if self.targets is None else self.targets,
            self.sample_weight,
            groups=self.groups,
            counts=self.counts,
            independent=independent,
        )

    def _apply_priors(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return risk.compute_sample_weights(
            Checks(), labels, weights, self.priors, len(self.classes)
        )


def make_problem(
    data: Dataset,
    labels: Labels,
    *,
    groups: Any = None,
    weights: Any = None,
    counts: Any = None,
    priors: Any = None,
    costs: Any = None,
    targets: np.ndarray | None = None,
    vote_fractions: np.ndarray | None = None,
) -> Problem:
    """Validate the arguments of `bayes_risk`, and combine `weights`, `counts` and `priors`."""
    checks = Checks()
    row_count = len(data)
    classes, label_indices, label_notes = labels
    is_labelled = label_indices >= 0
    row_weights = is_labelled * (1.0 if weights is None else checks.weights(weights, row_count))
    if counts is not None:
        if vote_fractions is not None:
            raise ValueError("`counts` cannot be combined with votes; use `weights`")
        counts = check_shape("counts", checks.finite("counts", counts), (row_count,))
        is_whole = (counts >= 0) & (counts % 1 == 0)
        checks.require(
            is_whole.all(), "`counts` must be whole numbers from 0; shares are `weights`"
        )
        row_weights = row_weights * counts
    notes = list(dict.fromkeys([*data.notes, *label_notes]))
    problem = Problem(
        data=dataclasses.replace(data, notes=notes, origin=None),
        classes=classes,
        labels=label_indices,
        row_weights=row_weights,
        priors=_order_priors(priors, classes),
        groups=None if groups is None else _encode_groups(groups, row_count),
        counts=counts,
        costs=check_costs(costs, classes),
        targets=targets,
        vote_fractions=vote_fractions,
    )
    weighted_classes = np.unique(label_indices[problem.sample_weight > 0])
    if len(weighted_classes) < min(2, len(np.unique(label_indices[is_labelled]))):
        raise ValueError("`weights`, `counts` and `priors` leave only one class")
    return problem


def check_costs(costs: Any, classes: np.ndarray) -> np.ndarray | None:
    """Return costs, given as a matrix, a labelled frame or a mapping, as a valid matrix."""
    if costs is None:
        return None
    return np.asarray(Checks().costs(tables.align_costs(costs, classes), len(classes)))


def check_single_target(y: Any) -> None:
    """Refuse several numeric targets, and show how to estimate the risk of each."""
    shape = np.shape(y)
    if len(shape) == 2 and shape[1] > 1:
        raise ValueError(
            f"`y` has shape {shape}; expected (N,). Each target has its own risk. For an array "
            "`y`, write `[parzax.estimate_regression_risk(x, column) for column in y.T]`"
        )


def bin_targets(targets: np.ndarray) -> Labels:
    """Return a numeric target's quantile bins, which stratify folds and encode large categories."""
    is_observed = ~np.isnan(targets)
    observed = targets[is_observed]
    if not len(observed) or observed.min() == observed.max():
        problem = f"only one value, {observed[0]:g}" if len(observed) else "no value in any row"
        raise ValueError(f"the target has {problem}; two or more are needed")
    bin_count = int(np.clip(len(observed) // _MIN_ROWS_PER_BIN, 2, _MAX_TARGET_BINS))
    edges = np.unique(np.quantile(observed, np.arange(1, bin_count) / bin_count, method="lower"))
    edges = edges[edges < observed.max()] if edges[0] < observed.max() else [observed.min()]
    labels = np.where(is_observed, np.searchsorted(edges, targets), -1)
    missing_count = len(targets) - len(observed)
    notes = [f"Left out {missing_count:,} row(s) with no target."] if missing_count else []
    return Labels(np.arange(len(edges) + 1), labels, notes)


def _encode_groups(groups: Any, row_count: int) -> np.ndarray:
    """Return group indices. A row without a group gets one of its own."""
    codes = tables.factorise(groups, "`groups`")[1]
    if len(codes) != row_count:
        raise ValueError(f"`x` has {row_count} rows, but `groups` has {len(codes)}")
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _order_priors(priors: Any, classes: np.ndarray) -> Any:
    if not hasattr(priors, "keys"):
        return priors
    if set(priors.keys()) != set(classes.tolist()):
        raise ValueError(f"`priors` must have one entry for each of {classes.tolist()}")
    return [priors[name] for name in classes.tolist()]
