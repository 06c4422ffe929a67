"""The records that `find_dependence` returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Hypothesis:
    """One interpretation of the rows of a table as observations.

    Attributes:
        row_indices: The table row of each observation, `(n_observations,)`.
        sample_weight: The weight of each observation, `(n_observations,)`.
        group_ids: Observations with equal ids are dependent, `(n_observations,)`.
        observation_indices: The observation of each table row, or -1, `(n_rows,)`.
        has_redundant_groups: Whether a group carries little more information than one member.
        masked_columns: Columns of `Dataset.values` that no model may use.
        time_columns: Sorted columns from which a model could infer the group of a row.
    """

    row_indices: np.ndarray
    sample_weight: np.ndarray
    group_ids: np.ndarray
    observation_indices: np.ndarray
    has_redundant_groups: bool = False
    masked_columns: tuple[int, ...] = ()
    time_columns: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class AlternativeHypothesis:
    """A second interpretation, whose risk is reported if it differs from the main one.

    Attributes:
        hypothesis: The interpretation.
        premise: A clause that completes the sentence "The risk is 5% if ...".
        is_plausible: Whether the confidence interval must span the risk under this hypothesis.
    """

    hypothesis: Hypothesis
    premise: str
    is_plausible: bool


@dataclass(frozen=True, kw_only=True)
class Dependence:
    """The main hypothesis, its alternatives, and sentences that describe the detections."""

    hypothesis: Hypothesis
    alternatives: tuple[AlternativeHypothesis, ...]
    notes: tuple[str, ...]
