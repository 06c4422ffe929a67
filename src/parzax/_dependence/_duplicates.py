"""Detection of equal rows that chance does not explain."""

__lazy_modules__ = ["scipy.special"]

import numpy as np
from scipy.special import gammainc

from parzax._dependence._detection import Confidence, Detection
from parzax._dependence._groups import MIN_ITEM_COUNT, encode_pairs, restrict_groups
from parzax._dependence._label_evidence import assess_groups, compute_discordance
from parzax._dependence._sample import RankedSample

_FALSE_DISCOVERY_RATE = 0.01
_MAX_TABLE_REPETITIONS = 10  # more are the replicates of a designed experiment
_MIN_REPEATED_TABLE_ROWS = 100  # a smaller table can have a common divisor by chance


def detect_duplicates(sample: RankedSample) -> list[Detection]:
    """Detect a table that is repeated whole, and rows that are repeated within it."""
    if len(sample.distinct_rows) == len(sample):
        return []
    labeled_pattern_ids = encode_pairs(sample.pattern_ids, sample.target_ranks)
    repetitions = int(np.gcd.reduce(np.bincount(labeled_pattern_ids)))
    max_repetitions = min(_MAX_TABLE_REPETITIONS, len(sample) / _MIN_REPEATED_TABLE_ROWS)
    if repetitions > max_repetitions:
        repetitions = 1
    detections = _detect_repeated_rows(sample, sample.order[::repetitions], labeled_pattern_ids)
    if repetitions == 1:
        return detections
    repeated_table = Detection(
        confidence=Confidence.CERTAIN,
        note=f"The table is repeated {repetitions} times. Each row counts once.",
        needs_alternative=False,
        merge_ids=np.argsort(sample.order) // repetitions,
    )
    return [repeated_table, *detections]


def _detect_repeated_rows(
    sample: RankedSample, rows: np.ndarray, labeled_pattern_ids: np.ndarray
) -> list[Detection]:
    pattern_counts = np.bincount(sample.pattern_ids[rows])
    is_duplicate = _find_excess_patterns(sample, pattern_counts)[sample.pattern_ids]
    if not is_duplicate.any():
        return []
    group_ids = restrict_groups(sample.pattern_ids, is_duplicate)
    discordance = compute_discordance(group_ids[rows], sample.labels[rows])
    evidence = assess_groups(sample, rows, group_ids[rows], discordance)
    confidence = evidence.confidence
    if confidence is None:
        return []
    if len(sample.continuous_columns) == 0:
        # Correlated discrete columns repeat their patterns far more often than independent ones.
        if not evidence.has_leakage:
            return []
        confidence = Confidence(max(confidence - 1, Confidence.POSSIBLE))

    duplicate_count = is_duplicate.sum() - len(np.unique(group_ids[is_duplicate]))
    detection = Detection(
        confidence=confidence,
        note=f"Duplicate rows, held out with their originals: {duplicate_count:,}.",
        premise="equal rows are copies of one item, and new rows are new items",
        negated_premise="equal rows are independent observations of a fixed set of items",
        needs_alternative=evidence.affects_risk,
        group_ids=group_ids,
        merge_ids=restrict_groups(labeled_pattern_ids, is_duplicate),
        has_redundant_groups=True,
    )
    return [detection]


def _find_excess_patterns(sample: RankedSample, pattern_counts: np.ndarray) -> np.ndarray:
    """Return whether each pattern is more frequent than independent columns would make it.

    The p-value is the Poisson tail of the occurrences after the first. The Benjamini-Hochberg
    procedure limits the false discovery rate.
    """
    row_count = pattern_counts.sum()
    pattern_count = len(pattern_counts)
    # A few patterns, or the levels of one category, are a population that new rows come from too.
    is_enumerated = pattern_count < min(2 * MIN_ITEM_COUNT, row_count / 10)
    is_categorical = ~sample.is_continuous[sample.columns]
    is_level = sample.value_counts[sample.columns[is_categorical]] == pattern_count
    if is_enumerated or is_level.any():
        return np.zeros(pattern_count, bool)

    is_repeated = pattern_counts > 1
    if is_categorical.all():
        is_repeated &= pattern_counts < max(10, row_count / MIN_ITEM_COUNT)
    probabilities = _compute_probabilities(sample, sample.distinct_rows[is_repeated])
    p_values = np.ones(pattern_count)
    p_values[is_repeated] = gammainc(pattern_counts[is_repeated] - 1, row_count * probabilities)
    sorted_p_values = np.sort(p_values)
    thresholds = _FALSE_DISCOVERY_RATE * np.arange(1, pattern_count + 1) / pattern_count
    return p_values <= sorted_p_values[sorted_p_values <= thresholds].max(initial=-1)


def _compute_probabilities(sample: RankedSample, rows: np.ndarray) -> np.ndarray:
    """Return the probability of each row under independent columns.

    A point mass of a continuous column, such as 0 or a missing value, has the factor 1, because
    such values often occur in many columns at once.
    """
    probabilities = np.ones(len(rows))
    for column in sample.columns:
        frequencies = np.bincount(sample.ranks[column]) / len(sample)
        if sample.is_continuous[column]:
            second_largest = np.partition(frequencies, -2)[-2]
            frequencies[frequencies > 2 * second_largest] = 1
        probabilities *= frequencies[sample.ranks[column, rows]]
    return probabilities
