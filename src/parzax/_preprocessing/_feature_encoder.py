"""From a dataset's values to finite numbers, without looking at the labels."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from parzax._utils import limits
from parzax.tables import DAY, Dataset

MAX_ONE_HOT_LEVELS = 32  # a larger category gets a target encoding
_PERIODS = (365.2425 * DAY, 7 * DAY, DAY)
_MAX_PARTNERS = 4  # of each time: all pairs of five times, and a linear number of pairs beyond


class Role(enum.IntEnum):
    """What an encoded column says about its source column. Saved files hold these numbers."""

    NUMBER = 0  # its value; the argument replaces a missing value
    MISSING = 1  # whether it is missing
    LEVEL = 2  # whether its level is the argument
    SINE = 3  # of its phase in a cycle whose period is the argument
    COSINE = 4
    DIFFERENCE = 5  # the time since that in the column whose index is the argument; 0 if missing


class FeatureEncoder(NamedTuple):
    """For each encoded column: its source column in the dataset, its role and its argument."""

    sources: np.ndarray
    roles: np.ndarray
    arguments: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Encode `(n_samples, n_columns)` values as finite `(n_samples, n_encoded)` numbers."""
        encoded = np.empty((len(self.sources), len(values)))
        for role in np.unique(self.roles):
            role_mask = self.roles == role
            sources = self.sources[role_mask]
            encoded[role_mask] = _encode_columns(role, values.T, sources, self.arguments[role_mask])
        return encoded.T

    def select_columns(self, mask: np.ndarray) -> "FeatureEncoder":
        return FeatureEncoder(self.sources[mask], self.roles[mask], self.arguments[mask])


def fit_feature_encoder(data: Dataset, sources: Sequence[int]) -> FeatureEncoder:
    """Encode numbers with missing-value flags, times with their cycles, and levels one-hot.

    Pairs of times also give their differences, such as an age or a delay. A model could hardly
    learn one, since it is usually tiny beside the range of either time.

    Args:
        data: The training rows.
        sources: The columns to encode, in order. Large categories are not among them.
    """
    features = data.schema.sources
    columns: list[tuple[int, Role, float]] = []
    missing_patterns: set[bytes] = set()  # columns that are missing together share a flag
    for source in sources:
        levels = features[source].levels
        if levels is not None:
            first_level = 1 if len(levels) == 2 else 0
            columns += [(source, Role.LEVEL, level) for level in range(first_level, len(levels))]
            continue
        values = data.values[:, source]
        missing_mask = np.isnan(values)
        observed = values[~missing_mask]
        is_partly_missing = 0 < len(observed) < len(values)
        columns.append((source, Role.NUMBER, np.median(observed) if is_partly_missing else 0.0))
        pattern = np.packbits(missing_mask).tobytes()
        if is_partly_missing and pattern not in missing_patterns:
            missing_patterns.add(pattern)
            columns.append((source, Role.MISSING, 0.0))
        if features[source].kind == "time" and len(observed):
            for period in _PERIODS:
                if np.ptp(observed) > period / 2 and np.ptp(observed % period):
                    columns += [(source, Role.SINE, period), (source, Role.COSINE, period)]
    columns += [
        (later, Role.DIFFERENCE, earlier) for later, earlier in pair_time_columns(data, sources)
    ]
    limits.check_table(len(data), len(columns))
    constant_column = (0, Role.LEVEL, -1.0)  # models need one input at least
    source_column, roles, arguments = zip(*columns or [constant_column], strict=True)
    return FeatureEncoder(
        np.array(source_column), np.array(roles, np.int8), np.array(arguments, float)
    )


def pair_time_columns(data: Dataset, sources: Sequence[int]) -> list[tuple[int, int]]:
    """Return pairs `(later, earlier)` of the time columns in `sources` whose means are nearest."""
    features = data.schema.sources
    mean_times = {
        source: np.nanmean(data.values[:, source])
        for source in sources
        if features[source].kind == "time" and not np.isnan(data.values[:, source]).all()
    }
    ordered = sorted(mean_times, key=mean_times.__getitem__)
    return [
        (later, earlier)
        for index, earlier in enumerate(ordered, 1)
        for later in ordered[index : index + _MAX_PARTNERS]
    ]


def _encode_columns(
    role: int, all_columns: np.ndarray, sources: np.ndarray, arguments: np.ndarray
) -> np.ndarray:
    """Encode the `sources` among `all_columns`, `(n_columns, n_samples)`, in one role."""
    columns = all_columns[sources]
    arguments = arguments[:, None]
    match role:
        case Role.NUMBER:
            return np.where(np.isnan(columns), arguments, columns)
        case Role.MISSING:
            return np.isnan(columns)
        case Role.LEVEL:
            return columns == arguments
        case Role.DIFFERENCE:
            return np.nan_to_num(columns - all_columns[arguments[:, 0].astype(int)])
        case _:
            phase = 2 * np.pi * (columns % arguments) / arguments
            return np.nan_to_num(np.sin(phase) if role == Role.SINE else np.cos(phase))
