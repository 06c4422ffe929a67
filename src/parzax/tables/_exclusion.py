"""The reasons why a column is not a feature."""

import enum


class Exclusion(enum.StrEnum):
    """Why a column is not a feature. Model files store the values, so they must not change."""

    REQUESTED = "requested"
    GROUPS = "groups"
    WEIGHTS = "weights"
    COUNTS = "counts"
    PREDICTIONS = "predictions"
    LEAK = "leak"
    EMPTY = "empty"
    CONSTANT = "constant"
    INDEX = "index"
    IDENTIFIER = "identifier"
    ROW_NUMBER = "row number"
    SUBJECT = "subject"
    DISTINCT_TEXT = "distinct text"
    FREE_TEXT = "free text"  # only in models of format versions 1 to 3
    IMAGE_PATHS = "image paths"

    @property
    def description(self) -> str:
        """The reason in words, for notes and reports."""
        can_be_kept = self.is_inferred and self != Exclusion.IMAGE_PATHS
        return _DESCRIPTIONS[self] + ("; `keep` uses it anyway" if can_be_kept else "")

    @property
    def is_uninformative(self) -> bool:
        """Whether the column has one value, or none."""
        return self in (Exclusion.EMPTY, Exclusion.CONSTANT)

    @property
    def is_inferred(self) -> bool:
        """Whether the column was taken for an identifier, or for data that no model can read."""
        return self.is_guess or self in (Exclusion.INDEX, Exclusion.IDENTIFIER)

    @property
    def is_guess(self) -> bool:
        """Whether the column was inferred to be no feature, but might predict the label."""
        return self in (
            Exclusion.ROW_NUMBER,
            Exclusion.SUBJECT,
            Exclusion.DISTINCT_TEXT,
            Exclusion.FREE_TEXT,
            Exclusion.IMAGE_PATHS,
        )


_DESCRIPTIONS = {
    Exclusion.REQUESTED: "as asked",
    Exclusion.GROUPS: "it holds the groups",
    Exclusion.WEIGHTS: "it holds the weights",
    Exclusion.COUNTS: "it holds the counts",
    Exclusion.PREDICTIONS: "it holds the predictions",
    Exclusion.LEAK: "it may be a leak",
    Exclusion.EMPTY: "it is empty",
    Exclusion.CONSTANT: "it is constant",
    Exclusion.INDEX: "it is the table's index",
    Exclusion.IDENTIFIER: "its name and its values mark it as an identifier",
    Exclusion.ROW_NUMBER: "it counts the rows",
    Exclusion.SUBJECT: "it names the subjects",
    Exclusion.DISTINCT_TEXT: "it is text that differs in most rows, like an identifier",
    Exclusion.FREE_TEXT: "it is free text",
    Exclusion.IMAGE_PATHS: "it holds paths of images, which need `encoders`",
}
