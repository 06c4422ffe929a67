"""What a model stores about the table that it was trained on."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from parzax._encoders import Encoder
from parzax.tables._exclusion import Exclusion
from parzax.tables._frames import as_table
from parzax.tables._identifiers import has_identifier_name
from parzax.tables._table import Table

Names = Sequence[str | int]  # columns, by name, by index or by a Boolean mask


class Feature(NamedTuple):
    """How a column is read. A model stores this, so that nothing is inferred at prediction.

    Attributes:
        name: The column's name.
        kind: A `"number"`; a `"category"`, read as its level's index; a `"time"`, read as
            microseconds since 1970 in UTC; a `"vector"` of numbers, such as an image's embedding;
            or a `"text"`, read as its index in the dataset's corpus, then its embedding if any.
        levels: A category's levels. They include '' if it had missing values.
        width: How many numbers it gives for each row.
        decimal: The decimal mark of numbers that came as text.
        day_first: The order of day and month in times that came as text like `01/02/2024`.
        zoned: Whether the times named their zone.
        duration: Whether the numbers are durations, in microseconds.
        max_year: The latest year that two digits stand for, if it was given.
        missing_fraction: The fraction of training rows without a value. 1 if it is not known.
        salt: The salt of the hashes that replace rare levels, if there are any.
        legacy: Whether cells are read as they were for model files of versions 1 to 3: `55%` is
            55, and times and numbers are interchangeable.
        encoder: The model or function that embeds its texts or images, if there is one.
    """

    name: str
    kind: Literal["number", "category", "time", "vector", "text"] = "number"
    levels: list[str] | None = None
    width: int = 1
    decimal: str | None = None
    day_first: bool | None = None
    zoned: bool = False
    duration: bool = False
    max_year: int | None = None
    missing_fraction: float = 1.0
    salt: str | None = None
    legacy: bool = False
    encoder: Encoder | None = None

    @property
    def is_numeric(self) -> bool:
        """Whether its values are quantities, and not indices of levels or texts."""
        return self.levels is None and self.kind != "text"

    @property
    def is_unstructured(self) -> bool:
        """Whether it holds free text or images."""
        return self.kind == "text" or self.encoder is not None

    @property
    def names(self) -> list[str]:
        """A name for each of its numbers."""
        if self.kind != "vector" and self.width == 1:
            return [self.name]
        return [f"{self.name}[{index}]" for index in range(self.width)]


class Schema(NamedTuple):
    """What a model stores about the table that it was trained on.

    Attributes:
        features: The columns that are used, and how each is read.
        columns: The names of all columns, in order.
        left_out: The reason why each of the others is excluded.
        named: False if the names were generated, so that columns are matched by their order.
    """

    features: list[Feature]
    columns: list[str]
    left_out: dict[str, Exclusion]
    named: bool = True

    @property
    def unfit(self) -> list[str]:
        """The columns that were excluded as identifiers or as paths of images."""
        return [name for name, reason in self.left_out.items() if reason.is_inferred]

    @property
    def excluded_by_guess(self) -> list[str]:
        """The `unfit` columns that might predict the label, such as images."""
        return [name for name, reason in self.left_out.items() if reason.is_guess]

    @property
    def dropped(self) -> dict[str, Exclusion]:
        """The columns that were excluded by request, each with the reason."""
        return {
            name: reason
            for name, reason in self.left_out.items()
            if not (reason.is_inferred or reason.is_uninformative)
        }

    @property
    def sources(self) -> list[Feature]:
        """The feature behind each column of a dataset's `values`. An embedding is a vector."""
        sources = []
        for feature in self.features:
            sources += [feature] + [feature._replace(kind="vector")] * (feature.width - 1)
        return sources

    @property
    def has_unstructured_columns(self) -> bool:
        """Whether there is text or there are images, of which models see only a representation."""
        is_used = any(feature.is_unstructured for feature in self.features)
        return is_used or Exclusion.IMAGE_PATHS in self.left_out.values()

    def describe_exclusions(self) -> dict[str, str]:
        """Return `left_out` with each reason in words."""
        return {name: reason.description for name, reason in self.left_out.items()}

    def identifiers(self, table: Table) -> list[str]:
        """Return the columns of `table` that identify its rows, subjects or groups."""
        names = {name for name in self.unfit if self.left_out[name] != Exclusion.FREE_TEXT}
        names |= {name for name, reason in self.left_out.items() if reason == Exclusion.GROUPS}
        names |= set(table.index)
        return [name for name in table.names if name in names or has_identifier_name(name)]

    def places(self, columns: Names) -> list[int]:
        """Return the indices in a dataset's `values` of `columns`, given by name or by index."""
        header = Table({name: np.empty(0) for name in self.columns})
        names = find_columns(header, columns)
        return [index for index, feature in enumerate(self.sources) if feature.name in names]

    def align(self, x: Any) -> Table:
        """Return `x` as a table with these names. If either lacks names, they go by order."""
        table = as_table(x)
        if table.names == self.columns:
            return table
        if self.named and table.named:
            renamed = {table.find(feature.name): feature.name for feature in self.features}
            cells = {renamed.get(name, name): column for name, column in table.cells.items()}
            return dataclasses.replace(table, cells=cells)
        if not self.named or len(table.cells) == len(self.columns):
            names = self.columns
        else:
            names = [feature.name for feature in self.features]
        if len(table.cells) != len(names):
            raise ValueError(
                f"there are {len(table.cells)} columns, but the model was trained on "
                f"{len(self.columns)}"
            )
        return dataclasses.replace(table, cells=dict(zip(names, table.cells.values(), strict=True)))


def find_columns(table: Table, columns: Names | str | int | None) -> list[str]:
    """Return the names of the columns that are given by name, by index or by a Boolean mask."""
    if columns is None:
        return []
    items = [columns] if isinstance(columns, str | int) else list(columns)
    if not any(isinstance(item, bool | np.bool_) for item in items):
        return [table.find(item) for item in items]
    if len(items) != len(table.cells) or np.asarray(items).dtype != bool:
        raise ValueError(
            f"a Boolean mask of columns needs one flag for each of the {len(table.cells)} "
            f"columns, but it is {items[:12]}"
        )
    return [name for name, is_selected in zip(table.names, items, strict=True) if is_selected]
