"""Distribution shift between a protocol's training and test rows, and the error that it causes."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from parzax import tables
from parzax._bayes_error import Assessment, compute_effective_sample_size
from parzax._bayes_risk._evaluation import Evaluation, get_training_mask
from parzax._diagnostics import extrapolate_error
from parzax._model_selection import Folds, Observations, Problem, Protocol
from parzax._utils.subsampling import get_subsample_slice

_SIGNIFICANCE_LEVEL = 0.01  # of the test of all columns together, and of the test of the error
_MIN_DISTANCE = 0.05  # between distribution functions: in a large table, less is significant
_MAX_COMPARED_SPLITS = 5
_MAX_COMPARED_ROWS = 20_000  # on each side of a split
_MAX_COMPARED_VALUES = 2**22  # those rows times the columns


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shift:
    """How the test rows of `cv` differ from its training rows.

    Errors are fractions of the rows for classes, and mean squared errors for a numeric target.

    Attributes:
        columns: The features whose distribution differs, the most different first.
        label_differs: Whether the distribution of the label differs.
        error_differs: Whether `error` differs from 0 by more than chance allows.
        error: The error that is due to the shift: the result's `held_out` less `reference_error`.
            It is negative if the test rows are easier.
        interval: Its 95% interval.
        reference_error: The error to expect without the shift, from as many training rows.
    """

    columns: tuple[str, ...]
    label_differs: bool
    error_differs: bool
    error: float
    interval: tuple[float, float]
    reference_error: float

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes in JSON's types."""
        lists = {"columns": list(self.columns), "interval": list(self.interval)}
        return dataclasses.asdict(self) | lists


class Differences(NamedTuple):
    """The marginal distributions that differ, as in `Shift`."""

    columns: tuple[str, ...]
    label_differs: bool

    @property
    def is_empty(self) -> bool:
        return not self.columns and not self.label_differs


class _Sample(NamedTuple):
    values: np.ndarray  # `(n_samples, n_columns + 1)`: the features, then the target
    weights: np.ndarray  # they sum to 1
    effective_size: float


def compare_distributions(
    problem: Problem, protocol: Protocol, folds: Folds, tested: Observations
) -> Differences:
    """Test each column and the label, in each split, with the Kolmogorov-Smirnov distance.

    The threshold is that of Dvoretzky, Kiefer and Wolfowitz with Bonferroni's correction, and each
    group of dependent rows counts as one observation.
    """
    features = problem.data.schema.sources
    is_nominal = [feature.levels is not None for feature in features] + [problem.targets is None]
    split_ids = range(len(protocol))[get_subsample_slice(len(protocol), _MAX_COMPARED_SPLITS)]
    log_odds = np.log(2 * len(is_nominal) * len(split_ids) / _SIGNIFICANCE_LEVEL)
    distances = np.zeros(len(is_nominal))
    for split_id in split_ids:
        train_mask = get_training_mask(folds, protocol.train_masks[split_id])
        test_mask = protocol.test_masks[split_id, tested.row_indices]
        if not train_mask.any() or not test_mask.any():  # their rows were all duplicates
            continue
        train = _select_sample(problem, folds, train_mask)
        test = _select_sample(problem, tested, test_mask)
        inverse_size = 1 / train.effective_size + 1 / test.effective_size
        threshold = max(np.sqrt(log_odds * inverse_size / 2), _MIN_DISTANCE)
        for column, is_category in enumerate(is_nominal):
            distance = _compute_distance(train, test, column, is_category)
            distances[column] = max(distances[column], distance * (distance > threshold))

    # Later rows have later times by definition, and columns that no model uses cannot matter.
    preprocessor = folds.preprocessor
    compared = {*preprocessor.sources, *preprocessor.large_categories}
    compared -= set(protocol.find_time_columns(problem.data))
    shifted = [column for column in sorted(compared) if distances[column]]
    shifted.sort(key=lambda column: -distances[column])
    names = dict.fromkeys(features[column].name for column in shifted)
    return Differences(columns=tuple(names), label_differs=bool(distances[-1]))


def estimate_shift(
    protocol: Protocol, evaluation: Evaluation, reference: Assessment, differences: Differences
) -> Shift | None:
    """Return the shift, or None if neither a distribution nor the error differs.

    Args:
        protocol: The splits.
        evaluation: The stack's predictions for their test rows.
        reference: The assessment of the training rows in folds that have no shift between them.
        differences: What `compare_distributions` gave.
    """
    # An early split in time has fewer training rows, and the error that this costs is no shift.
    folds = reference.folds
    training_fractions = protocol.train_masks[:, folds.row_indices].mean(1)
    row_factors = np.maximum(training_fractions, 1 / len(folds)) / (1 - 1 / folds.fold_count)
    distinct_factors, factor_indices = np.unique(row_factors, return_inverse=True)
    expected = [
        extrapolate_error(reference.evidence, reference.estimate, factor)
        for factor in distinct_factors
    ]
    factor_weights = np.bincount(factor_indices, evaluation.split_weights)
    reference_error, low, high = factor_weights @ [[value, *limits] for value, limits in expected]

    out_of_fold = evaluation.evidence.out_of_fold
    error = out_of_fold.error - reference_error
    test_margin = out_of_fold.margin + evaluation.evidence.resolution
    margin_below = np.hypot(test_margin, high - reference_error)
    margin_above = np.hypot(test_margin, reference_error - low)
    strictness = ndtri(_SIGNIFICANCE_LEVEL / 2) / ndtri(0.025)
    error_differs = not -strictness * margin_above <= error <= strictness * margin_below
    if differences.is_empty and not error_differs:
        return None
    return Shift(
        columns=differences.columns,
        label_differs=differences.label_differs,
        error_differs=error_differs,
        error=float(error),
        interval=(float(error - margin_below), float(error + margin_above)),
        reference_error=float(reference_error),
    )


def describe_shift(shift: Shift, is_regression: bool) -> str:
    """Return the sentences that say what differs, and what that costs."""
    subjects = [repr(name) for name in shift.columns]
    subjects = ["the label"] * shift.label_differs + subjects
    cause = tables.join_names(subjects, 4) or "how the label depends on the features"
    number_format = ".4g" if is_regression else ".2%"
    test_error = format(shift.reference_error + shift.error, number_format)
    reference_error = format(shift.reference_error, number_format)
    scale, unit, number_format = (1, "", "+.4g") if is_regression else (100, " points", "+.2f")
    error, low, high = (format(scale * x, number_format) for x in (shift.error, *shift.interval))
    text = (
        f"Distribution shift: the test rows differ from the training rows in {cause}. The test "
        f"error is {test_error}, against {reference_error} without the shift, which accounts for "
        f"{error}{unit} ({low} to {high})."
    )
    if shift.error_differs and shift.error < 0:
        text += " The test rows are easier, or some are near-duplicates of training rows."
    return text


def _select_sample(
    problem: Problem, observations: Folds | Observations, mask: np.ndarray
) -> _Sample:
    indices = np.flatnonzero(mask)
    max_rows = min(_MAX_COMPARED_ROWS, _MAX_COMPARED_VALUES // problem.data.shape[1])
    indices = np.random.default_rng(0).permutation(indices)[:max_rows]
    targets = observations.labels if observations.targets is None else observations.targets
    features = problem.data.values[observations.row_indices[indices]]
    weights = observations.sample_weight[indices]
    weights = weights / weights.sum()
    return _Sample(
        values=np.column_stack([features, targets[indices]]),
        weights=weights,
        effective_size=compute_effective_sample_size(weights, observations.group_ids[indices]),
    )


def _compute_distance(train: _Sample, test: _Sample, column: int, is_category: bool) -> float:
    """Return the largest difference of the distribution functions. Missing values come last."""
    values = np.concatenate([train.values[:, column], test.values[:, column]])
    _, codes, frequencies = np.unique(values, return_inverse=True, return_counts=True)
    differences = np.bincount(codes, np.concatenate([train.weights, -test.weights]))
    if is_category:
        # Any order that ignores the split is valid. This one puts rare and new levels together.
        tie_breaks = np.random.default_rng(0).random(len(frequencies))
        differences = differences[np.lexsort((tie_breaks, frequencies))]
    return float(abs(np.cumsum(differences)).max())
