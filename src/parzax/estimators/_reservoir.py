"""The bounded sample of earlier rows that `partial_fit` trains on."""

import dataclasses

import numpy as np

from parzax.tables import Schema, Table

_MAX_VALUES = 2**22
_MIN_CAPACITY = 1000  # rows, however wide the table is


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReservoirSample:
    """A uniform sample of the rows seen so far, in their order of arrival.

    Attributes:
        table: The sampled rows.
        labels: Their class indices, `(n_rows,)`.
        weights: Their sample weights, `(n_rows,)`.
        priorities: A uniform random number for each. The rows with the lowest are retained.
        seen: The number of rows offered so far.
        searched_row_count: The number of rows that the current model was selected on.
    """

    table: Table | None = None
    labels: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, int))
    weights: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0))
    priorities: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0))
    seen: int = 0
    searched_row_count: int = 0

    def add_rows(
        self, table: Table, labels: np.ndarray, weights: np.ndarray, row_width: int
    ) -> "ReservoirSample":
        """Return the sample after a batch. Rows whose label is -1 or whose weight is 0 are ignored.

        Args:
            table: The batch.
            labels: Its class indices, `(n_rows,)`.
            weights: Its sample weights, `(n_rows,)`.
            row_width: The number of values in a row, which sets the capacity.
        """
        counted_rows = np.flatnonzero((labels >= 0) & (weights > 0))
        new_priorities = np.random.default_rng(self.seen).random(len(counted_rows))
        priorities = np.append(self.priorities, new_priorities)
        capacity = max(_MIN_CAPACITY, _MAX_VALUES // row_width)
        retained = np.sort(np.argsort(priorities)[:capacity])
        old_count = len(self.labels)
        old_rows = retained[retained < old_count]
        new_rows = counted_rows[retained[retained >= old_count] - old_count]
        sample = table.take(new_rows)
        if self.table is not None:
            sample = self.table.take(old_rows).extended(sample)
        return dataclasses.replace(
            self,
            table=sample,
            labels=np.append(self.labels[old_rows], labels[new_rows]),
            weights=np.append(self.weights[old_rows], weights[new_rows]),
            priorities=priorities[retained],
            seen=self.seen + len(counted_rows),
        )

    def remove_excluded_columns(self, schema: Schema) -> "ReservoirSample":
        """Return the sample without the cells of any column that a model of `schema` rejects.

        A column that has been constant or empty so far stays, as a later batch may vary it.
        """
        assert self.table is not None
        rejected = {*schema.unfit, *schema.dropped}
        retained = [name for name in schema.columns if name not in rejected]
        return dataclasses.replace(self, table=self.table.retain_columns(retained, schema.columns))
