"""Detection of columns that identify rows or subjects.

In a table sorted by class, an identifier leaks the label. A column is excluded only if its values
agree with its name, or settle the question alone. Any other candidate stays a feature and is
reported as a possible identifier.
"""

import re
from typing import NamedTuple

import numpy as np

from parzax.tables._exclusion import Exclusion

MIN_DISTINCT = 10  # fewer values show no pattern
MAX_FACTOR_LEVELS = 20  # a column with at most this many values may be an experimental factor
_MAX_SPAN_PER_ROW = 4  # independent measurements in so narrow a range would have ties
_HEAD_ROWS = 1000

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(uu)?id$|^(index|row|rownames|unnamed: \d+)$)|[a-z]I[Dd]$"
)
_SUBJECT_NAME = re.compile(
    r"(?i)((subject|subj|patient|participant|respondent|speaker|person|customer|user)"
    r"[\W_]*(id|no|nr|num|number|code)?|id)\W*"
)
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(year|quarter|month|week|day|date|hour|time)s?($|[\W_])")


class IdentifierStatus(NamedTuple):
    """Whether a column is excluded and, if it is not, whether it may be an identifier."""

    exclusion: Exclusion | None = None
    is_possible: bool = False


def has_identifier_name(name: str) -> bool:
    """Return whether a column is named like `id`, `order_id` or `index`."""
    return bool(_IDENTIFIER_NAME.search(name))


def classify_text(name: str, spellings: list[str], codes: np.ndarray) -> IdentifierStatus:
    """Classify a column of text.

    Args:
        name: The column's name.
        spellings: Its distinct cells, with '' for a missing value.
        codes: Each row's index in `spellings`.
    """
    texts = [text for text in spellings if text]
    filled_count = len(codes)
    if "" in spellings:
        filled_count -= int(np.count_nonzero(codes == spellings.index("")))
    status = _classify_by_name(name, len(texts), filled_count)
    if status.exclusion or not _is_mostly_distinct(len(texts), filled_count):
        return status
    return IdentifierStatus(Exclusion.DISTINCT_TEXT)


def classify_numbers(name: str, values: np.ndarray) -> IdentifierStatus:
    """Classify a column of numbers, `(n_rows,)` with NaN for missing values."""
    if (values[:_HEAD_ROWS] % 1 > 0).any():  # this spares most measurements the sort
        return IdentifierStatus()
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    if (distinct % 1).any():
        return IdentifierStatus()
    status = _classify_by_name(name, len(distinct), len(values))
    if status.exclusion or len(distinct) < MIN_DISTINCT or _TIME_NAME.search(name):
        return status
    if values[0] in (0, 1) and (np.diff(values) == 1).all():
        return IdentifierStatus(Exclusion.ROW_NUMBER)
    return IdentifierStatus(is_possible=status.is_possible or _is_numbering(values, distinct))


def _classify_by_name(name: str, distinct_count: int, row_count: int) -> IdentifierStatus:
    is_identifier = has_identifier_name(name)
    is_unique = 1 < distinct_count == row_count
    if is_identifier and (is_unique or _is_mostly_distinct(distinct_count, row_count)):
        return IdentifierStatus(Exclusion.IDENTIFIER)
    is_subject = bool(_SUBJECT_NAME.fullmatch(name))
    if is_subject and distinct_count > MAX_FACTOR_LEVELS:
        return IdentifierStatus(Exclusion.SUBJECT)
    has_many_values = distinct_count >= MIN_DISTINCT
    return IdentifierStatus(is_possible=is_subject or (is_identifier and has_many_values))


def _is_mostly_distinct(distinct_count: int, row_count: int) -> bool:
    return distinct_count >= MIN_DISTINCT and distinct_count > row_count / 2


def _is_numbering(values: np.ndarray, distinct: np.ndarray) -> bool:
    """Return whether integers are dense without ties, or number contiguous blocks of rows."""
    steps = np.diff(distinct)
    if len(distinct) == len(values):
        return bool(steps.sum() < _MAX_SPAN_PER_ROW * len(values) * steps.min())
    is_contiguous = np.count_nonzero(np.diff(values)) == len(steps)
    is_consecutive = np.median(steps) == 1
    starts_at_round_number = distinct[0] % 100 <= 1  # as 0, 1, 101 and 1000 do
    has_many_blocks = len(distinct) > MAX_FACTOR_LEVELS
    return bool(is_contiguous and is_consecutive and starts_at_round_number and has_many_blocks)
