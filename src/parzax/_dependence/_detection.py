"""The record that every detector returns."""

import enum
from dataclasses import dataclass

import numpy as np


class Confidence(enum.IntEnum):
    """How a detection enters the hypotheses.

    | Level | In the main hypothesis | The interval spans the opposite hypothesis |
    |---|---|---|
    | `CERTAIN` | yes | no |
    | `LIKELY` | yes | yes |
    | `POSSIBLE` | no | yes |
    | `UNLIKELY` | no | no |
    """

    UNLIKELY = 0
    POSSIBLE = 1
    LIKELY = 2
    CERTAIN = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Detection:
    """One proposed departure from independent rows. Arrays have an entry for each sample row.

    Attributes:
        confidence: The strength of the evidence.
        note: The sentence that is reported if the main hypothesis includes the detection.
        premise: The clause that describes a hypothesis with the detection.
        negated_premise: The clause that describes a hypothesis without it.
        needs_alternative: Whether the detection can change the risk by more than noise.
        group_ids: Rows with equal ids are held out together.
        merge_ids: Rows with equal ids become one observation.
        is_synthetic: Rows that are no observations.
        has_redundant_groups: As in `Hypothesis`.
        masked_columns: As in `Hypothesis`.
        time_columns: As in `Hypothesis`.
    """

    confidence: Confidence
    note: str = ""
    premise: str = ""
    negated_premise: str = ""
    needs_alternative: bool = True
    group_ids: np.ndarray | None = None
    merge_ids: np.ndarray | None = None
    is_synthetic: np.ndarray | None = None
    has_redundant_groups: bool = False
    masked_columns: tuple[int, ...] = ()
    time_columns: tuple[int, ...] = ()

    @property
    def is_adopted(self) -> bool:
        """Whether the main hypothesis includes the detection."""
        return self.confidence >= Confidence.LIKELY
