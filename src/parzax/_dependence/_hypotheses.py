"""The combination of all detections into a main hypothesis and its alternatives."""

import dataclasses

import numpy as np

from parzax._dependence._detection import Confidence, Detection
from parzax._dependence._duplicates import detect_duplicates
from parzax._dependence._groups import encode_values, find_first_members, join_groups
from parzax._dependence._identifiers import (
    detect_identifiers,
    detect_predictive_category,
    detect_subjects,
    find_possible_identifiers,
    has_distinct_values,
)
from parzax._dependence._near_duplicates import detect_near_duplicates
from parzax._dependence._records import AlternativeHypothesis, Dependence, Hypothesis
from parzax._dependence._sample import RankedSample, build_sample
from parzax._dependence._serial import detect_serial_correlation
from parzax._dependence._similar_texts import detect_similar_texts
from parzax._dependence._synthetic import detect_synthetic_rows
from parzax.tables import Dataset

_MAX_GROUP_FRACTION = 0.2  # of the rows; a larger group would not fit in one of five folds
_MAX_EXPANDED_ROWS = 100_000  # observations that a table of counts is expanded to
_ROW_OPTIONS = "`groups` or `independent`"
_COLUMN_OPTIONS = "`keep` or dropping the column"


def find_dependence(
    data: Dataset,
    targets: np.ndarray,
    sample_weight: np.ndarray,
    *,
    groups: np.ndarray | None = None,
    counts: np.ndarray | None = None,
    independent: bool = False,
) -> Dependence:
    """Return the main hypothesis about the rows and identifiers of `data`, and its alternatives.

    Args:
        data: The features.
        targets: Integer class indices, or floats for a regression, `(n_rows,)`.
        sample_weight: Non-negative weights that include `counts`, `(n_rows,)`. Rows of weight 0
            are ignored, whatever their targets are.
        groups: Known groups as non-negative integers, `(n_rows,)`. Only duplicates are then
            detected among the rows.
        counts: The number of independent observations that each row stands for, `(n_rows,)`.
        independent: Whether the rows are known to be independent.
    """
    rows = np.flatnonzero(sample_weight)
    tie_breakers = tuple(key[rows] for key in (groups, counts, sample_weight) if key is not None)
    weighted_data = data if len(rows) == len(data) else data[rows]
    sample = build_sample(weighted_data, targets[rows], tie_breakers)
    detects_duplicates = counts is None and not independent
    detects_groups = detects_duplicates and groups is None

    detections = detect_identifiers(sample)
    if not detects_groups:
        detections = [dataclasses.replace(d, group_ids=None) for d in detections]
    sample = _ignore_identifiers(sample, detections)
    if detects_groups:
        detections = _detect_dependent_rows(sample) + detections + detect_subjects(sample)
        detections += detect_predictive_category(sample)
    elif detects_duplicates:
        duplicates = [d for d in detect_duplicates(sample) if d.is_adopted]
        changes: dict = {"group_ids": None, "needs_alternative": False}
        detections += [dataclasses.replace(d, **changes) for d in duplicates]

    def build_hypothesis(selected: list[Detection]) -> Hypothesis:
        hypothesis = _apply_detections(sample, rows, sample_weight, selected)
        if counts is not None:
            hypothesis = _expand_counts(hypothesis, counts)
        if groups is None:
            return hypothesis
        return dataclasses.replace(hypothesis, group_ids=groups[hypothesis.row_indices])

    alternatives = []
    for confidence in reversed(Confidence):
        toggled = [d for d in detections if d.confidence == confidence and d.needs_alternative]
        if not toggled:
            continue
        selected = [d for d in detections if d.is_adopted != (d in toggled)]
        alternative = AlternativeHypothesis(
            hypothesis=build_hypothesis(selected),
            premise=_format_premise(toggled),
            is_plausible=confidence in (Confidence.LIKELY, Confidence.POSSIBLE),
        )
        alternatives.append(alternative)
    adopted = [d for d in detections if d.is_adopted]
    return Dependence(
        hypothesis=build_hypothesis(adopted),
        alternatives=tuple(alternatives),
        notes=tuple(d.note for d in adopted),
    )


def _ignore_identifiers(sample: RankedSample, detections: list[Detection]) -> RankedSample:
    """Return `sample` without masked columns and counters, which would hide duplicate rows."""
    columns = {c for c in find_possible_identifiers(sample) if has_distinct_values(sample, c)}
    columns.update(column for d in detections if d.is_adopted for column in d.masked_columns)
    if len(columns) == len(sample.ranks):
        return sample
    return dataclasses.replace(sample, ignored_columns=tuple(sorted(columns)))


def _detect_dependent_rows(sample: RankedSample) -> list[Detection]:
    detections = detect_duplicates(sample) + detect_similar_texts(sample)
    if sample.labels.max() == 0:
        return detections
    # Interpolated rows also form clusters and runs, which need no second explanation.
    if synthetic := detect_synthetic_rows(sample):
        return detections + synthetic
    clusters = detect_near_duplicates(sample)
    blocks = detect_serial_correlation(sample)
    # A table that is sorted by cluster is serially correlated, and as ambiguous as its clusters.
    if any(d.confidence < Confidence.CERTAIN and d.needs_alternative for d in clusters):
        blocks = [
            dataclasses.replace(d, confidence=min(d.confidence, Confidence.LIKELY)) for d in blocks
        ]
    return blocks + clusters + detections


def _format_premise(toggled: list[Detection]) -> str:
    clauses = [d.negated_premise if d.is_adopted else d.premise for d in toggled]
    options = dict.fromkeys(_COLUMN_OPTIONS if d.masked_columns else _ROW_OPTIONS for d in toggled)
    return f"{', and '.join(clauses)}; {', with '.join(options)} settles it"


def _apply_detections(
    sample: RankedSample, rows: np.ndarray, sample_weight: np.ndarray, detections: list[Detection]
) -> Hypothesis:
    """Return the hypothesis that includes `detections`. `rows` are the sample's table rows."""
    order = sample.order
    weights = sample_weight[rows[order]]
    for detection in detections:
        if detection.is_synthetic is not None:
            is_real = ~detection.is_synthetic[order]
            weights = _transfer_weights(weights, sample.labels[order], is_real)
            order = order[is_real]

    observation_ids = np.arange(len(order))
    for detection in detections:
        if detection.merge_ids is not None:
            observation_ids = join_groups(observation_ids, detection.merge_ids[order])
    is_first = find_first_members(observation_ids) == np.arange(len(order))
    representatives = order[is_first]
    observation_indices = np.full(len(sample_weight), -1)
    observation_indices[rows[order]] = observation_ids
    group_ids, has_redundant_groups = _combine_groups(detections, representatives)
    masked_columns = {column for d in detections for column in d.masked_columns}
    time_columns = {column for d in detections for column in d.time_columns}
    return Hypothesis(
        row_indices=rows[representatives],
        sample_weight=np.bincount(observation_ids, weights),
        group_ids=group_ids,
        observation_indices=observation_indices,
        has_redundant_groups=has_redundant_groups,
        masked_columns=tuple(sorted(masked_columns)),
        time_columns=tuple(sorted(time_columns - masked_columns)),
    )


def _transfer_weights(weights: np.ndarray, labels: np.ndarray, is_real: np.ndarray) -> np.ndarray:
    """Return the weights of the real rows, scaled so that each class keeps its total weight."""
    real_labels = labels[is_real]
    class_weights = np.bincount(labels, weights)[real_labels]
    real_class_weights = np.bincount(real_labels, weights[is_real])[real_labels]
    return weights[is_real] * class_weights / real_class_weights


def _combine_groups(detections: list[Detection], rows: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the joined groups of `rows`, and whether they are mostly redundant groups."""
    group_ids = np.arange(len(rows))
    redundant_counts = []
    for detection in detections:
        if detection.group_ids is None:
            continue
        proposed_ids = encode_values(detection.group_ids[rows])
        proposed_sizes = np.bincount(proposed_ids)
        joined_ids = join_groups(group_ids, proposed_ids)
        max_size = max(_MAX_GROUP_FRACTION * len(rows), int(proposed_sizes.max()))
        if np.bincount(joined_ids).max() > max_size:
            # Crossed partitions join into one group, which leaves nothing to hold out. The later
            # partition takes precedence: each of its groups follows its first member.
            joined_ids = encode_values(group_ids[find_first_members(proposed_ids)])
        group_ids = joined_ids
        if detection.has_redundant_groups and len(proposed_sizes) < len(rows):
            redundant_counts.append(len(proposed_sizes))
    return group_ids, any(count < 2 * (group_ids.max() + 1) for count in redundant_counts)


def _expand_counts(hypothesis: Hypothesis, counts: np.ndarray) -> Hypothesis:
    """Repeat each observation by its count, or in proportion to it if the total is very large."""
    counts = counts[hypothesis.row_indices]
    repeats = np.ceil(counts * min(1, _MAX_EXPANDED_ROWS / counts.sum())).astype(int)
    first_indices = np.append(np.cumsum(repeats) - repeats, -1)
    return dataclasses.replace(
        hypothesis,
        row_indices=hypothesis.row_indices.repeat(repeats),
        sample_weight=(hypothesis.sample_weight / repeats).repeat(repeats),
        group_ids=np.arange(repeats.sum()),
        observation_indices=first_indices[hypothesis.observation_indices],
    )
