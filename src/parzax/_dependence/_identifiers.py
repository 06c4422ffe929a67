"""Detection of columns that count rows or name subjects, from their relation to the labels."""

__lazy_modules__ = ["scipy.special"]

import re

import numpy as np
from scipy.special import chdtrc

from parzax._dependence._detection import Confidence, Detection
from parzax._dependence._groups import (
    MIN_ITEM_COUNT,
    count_members,
    encode_pairs,
    encode_values,
    restrict_groups,
)
from parzax._dependence._label_evidence import (
    are_groups_unanimous,
    compute_chance_discordance,
    compute_discordance,
)
from parzax._dependence._sample import RankedSample

_SUBJECT_NAME = re.compile(
    r"(?i)id$|subj|patient|participant|respondent|speaker|person|customer|user"
)
_MIN_SUBJECT_COUNT = 10  # fewer groups could not give a confidence interval
_SIGNIFICANCE_LEVEL = 1e-3
_MIN_Z_SCORE = 3
_DATE_SERIAL_RANGE = (20_000, 60_000)  # the years 1954 to 2064 in a spreadsheet
_MAX_LEVEL_DISCORDANCE = 0.5  # relative to chance, for a category that nearly fixes the label


def detect_identifiers(sample: RankedSample) -> list[Detection]:
    """Propose to mask each possible identifier, and to group the rows by it if it repeats."""
    columns = find_possible_identifiers(sample)
    if len(columns) == len(sample.ranks):
        return []
    detections = []
    for column in sorted(columns, key=lambda column: sample.data.schema.sources[column].name):
        group_ids = _encode_column(sample, column)
        if has_distinct_values(sample, column):
            confidence = _assess_counter(sample, column)
        else:
            confidence = _assess_subject_number(sample, column, group_ids)
        if confidence is not None:
            detections.append(_describe_identifier(sample, column, group_ids, confidence))
    return detections


def detect_subjects(sample: RankedSample) -> list[Detection]:
    """Group the rows by each column that was left out as an identifier, and repeats."""
    detections = []
    for name, codes in sorted(sample.data.subjects.items()):
        group_ids = encode_values(codes)
        group_count = group_ids.max() + 1
        if _MIN_SUBJECT_COUNT <= group_count < len(sample):
            detection = Detection(
                confidence=Confidence.CERTAIN,
                note=f"The rows fall into {group_count:,} groups by {name!r}. "
                "Each is held out whole.",
                needs_alternative=False,
                group_ids=group_ids,
            )
            detections.append(detection)
    return detections


def detect_predictive_category(sample: RankedSample) -> list[Detection]:
    """Propose the risk for unseen levels of the large category that best predicts the label."""
    sources = sample.data.schema.sources
    min_level_count = max(MIN_ITEM_COUNT, 4 * (sample.labels.max() + 1))
    discordances = {}
    for column in sample.columns:
        source = sources[column]
        is_large = source.levels is not None and sample.value_counts[column] >= min_level_count
        if is_large and source.name not in sample.data.possible_identifiers:
            level_ids = sample.ranks[column]
            is_unseen = count_members(level_ids) == 1
            discordance = compute_discordance(level_ids, sample.labels) + is_unseen
            discordances[column] = discordance[sample.order].mean()
    threshold = _MAX_LEVEL_DISCORDANCE * compute_chance_discordance(sample.labels)
    if min(discordances.values(), default=np.inf) >= threshold:
        return []
    column = min(discordances, key=discordances.__getitem__)
    detection = Detection(
        confidence=Confidence.UNLIKELY,
        premise=f"every row has a level of {sources[column].name!r} that was never seen",
        group_ids=sample.ranks[column],
    )
    return [detection]


def find_possible_identifiers(sample: RankedSample) -> list[int]:
    """Return the columns of `Dataset.values` that hold the dataset's possible identifiers."""
    names = sample.data.possible_identifiers
    sources = sample.data.schema.sources
    return [column for column, source in enumerate(sources) if source.name in names]


def has_distinct_values(sample: RankedSample, column: int) -> bool:
    """Return whether no value of `column` repeats."""
    return bool(count_members(_encode_column(sample, column)).max() == 1)


def _assess_counter(sample: RankedSample, column: int) -> Confidence | None:
    """Return the confidence that a column of distinct integers only numbers the rows.

    Numbering a table that is sorted by class gives runs of labels without any noise. A measurement
    such as a date leaves some noise. A column that is unrelated to the label can leak nothing.
    """
    values = sample.data.values[:, column]
    rows = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    labels = sample.labels[rows]
    positions = np.arange(len(rows))
    block_ids = (positions // 4, 16 * positions // len(rows))  # for short and for long runs
    if not any(_are_associated(ids, labels) for ids in block_ids):
        return None
    is_isolated = (labels[1:-1] != labels[:-2]) & (labels[1:-1] != labels[2:])
    is_noise_free = is_isolated.mean() <= 0.01 * compute_chance_discordance(labels)
    is_date = _DATE_SERIAL_RANGE[0] < values[rows[0]] < values[rows[-1]] < _DATE_SERIAL_RANGE[1]
    has_counter_values = np.diff(values[rows]).min() == 1 and not is_date
    if is_noise_free and has_counter_values:
        return Confidence.LIKELY
    return Confidence.POSSIBLE if is_noise_free or has_counter_values else Confidence.UNLIKELY


def _assess_subject_number(
    sample: RankedSample, column: int, group_ids: np.ndarray
) -> Confidence | None:
    """Return the confidence that a repeating column names subjects, of which new rows have others.

    A subject has one label, or contiguous rows with a label distribution of their own, or a column
    name that says so. With a measurement, such as a dose, that distribution changes smoothly.
    """
    source = sample.data.schema.sources[column]
    group_count = group_ids.max() + 1
    if group_count < _MIN_SUBJECT_COUNT:
        return Confidence.POSSIBLE if group_count >= _MIN_SUBJECT_COUNT / 2 else None
    if _SUBJECT_NAME.match(source.name):
        return Confidence.LIKELY

    labels = sample.labels
    is_repeated = count_members(group_ids) > 1
    discordance = compute_discordance(group_ids, labels)[is_repeated]
    has_many_groups = group_count >= MIN_ITEM_COUNT
    if has_many_groups and are_groups_unanimous(discordance, labels):
        return Confidence.LIKELY
    # Pooling two unrelated groups takes the discordance at least halfway to that of chance.
    pair_ids = group_ids // 2
    increases = compute_discordance(pair_ids, labels)[is_repeated] - discordance
    explained_discordance = compute_chance_discordance(labels) - discordance.mean()
    if increases.mean() < explained_discordance / 4 and _are_associated(group_ids, labels):
        return Confidence.UNLIKELY
    pair_increases = np.bincount(pair_ids[is_repeated], increases)
    has_subject_effects = pair_increases.sum() > _MIN_Z_SCORE * np.linalg.norm(pair_increases)
    is_contiguous = np.count_nonzero(np.diff(group_ids)) < group_count
    if has_many_groups and has_subject_effects and is_contiguous:
        return Confidence.LIKELY
    return Confidence.POSSIBLE


def _describe_identifier(
    sample: RankedSample, column: int, group_ids: np.ndarray, confidence: Confidence
) -> Detection:
    name = sample.data.schema.sources[column].name
    group_count = group_ids.max() + 1
    is_counter = group_count == len(sample)
    role = "numbers the rows" if is_counter else f"names {group_count:,} subjects"
    return Detection(
        confidence=confidence,
        note=f"No model uses {name!r}, which probably only {role}.",
        premise=f"{name!r} only {role}",
        negated_premise=f"{name!r} is a feature",
        group_ids=None if is_counter else group_ids,
        masked_columns=(column,),
    )


def _encode_column(sample: RankedSample, column: int) -> np.ndarray:
    """Return consecutive ids in the order of the values. Each missing value has its own id."""
    values = sample.data.values[:, column]
    levels = sample.data.schema.sources[column].levels or []
    is_missing = values == levels.index("") if "" in levels else np.isnan(values)
    return encode_values(restrict_groups(sample.ranks[column].astype(int), ~is_missing))


def _are_associated(group_ids: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether Pearson's chi-squared test rejects the independence of groups and labels."""
    cell_sizes = count_members(encode_pairs(group_ids, labels))
    expected_sizes = count_members(group_ids) * count_members(labels) / len(labels)
    statistic = (cell_sizes / expected_sizes).sum() - len(labels)
    degrees_of_freedom = (len(np.unique(group_ids)) - 1) * (len(np.unique(labels)) - 1)
    return bool(chdtrc(max(degrees_of_freedom, 1), statistic) < _SIGNIFICANCE_LEVEL)
