"""The conversion between a user's points and the `(d, m)` coordinates of a fitted mixture."""

import dataclasses
from typing import Any

import numpy as np

from parzax._utils.arrays import as_value, on_host
from parzax._utils.origins import Origin, subtract_origin
from parzax._utils.types import AnyArray
from parzax.kde._frames import AxisColumn, read_points


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampleLayout:
    """The form of a density's samples. It is hashable, as a pytree's static fields must be.

    Attributes:
        origin: For each axis, what is subtracted from integers that are too long for float64.
        columns: The table column behind each axis; empty unless the data were a table.
        event_shape: The shape of one sample: `()` or `(d,)`.
    """

    origin: tuple[float, ...]
    columns: tuple[AxisColumn, ...]
    event_shape: tuple[int, ...]

    def read_coordinates(
        self, name: str, x: Any, *, allow_missing: bool = False
    ) -> tuple[AnyArray, tuple[int, ...]]:
        """Return the points `x` as `(d, m)`, and the shape of a result with one value for each.

        Args:
            name: The argument's name, for error messages.
            x: Points, as an array or a table.
            allow_missing: Whether a table or a masked array may have missing values.
        """
        dim = len(self.origin)
        x, can_be_missing = read_points(name, x, self.columns)
        values = as_value(x)
        shape = np.shape(values)
        if dim > 1 and shape[-1:] != (dim,):
            raise ValueError(f"`{name}` has shape {shape}; expected (..., {dim})")
        rows = subtract_origin(name, values.reshape(-1, dim), self.get_origin())
        if not (allow_missing and can_be_missing) and on_host(rows) and np.isnan(rows).any():
            raise ValueError(f"`{name}` holds NaN, or a missing value")
        # Scalar samples also take points as a column, and one column of data takes plain numbers.
        is_column = shape[-1:] == (1,) and (len(shape) > 1 or bool(self.event_shape))
        batch_shape = shape[:-1] if is_column or dim > 1 else shape
        return rows.T, batch_shape

    def restore_points(self, coordinates: AnyArray, batch_shape: tuple[int, ...]) -> AnyArray:
        """Return `(d, m)` coordinates as points of the shape `batch_shape + event_shape`."""
        rows = coordinates.T + np.array(self.origin)
        return rows.reshape(batch_shape + self.event_shape)

    def get_origin(self) -> Origin | None:
        """Return the origin as `subtract_origin` takes it, or None if it is 0 on every axis."""
        origin = np.array(self.origin)
        return Origin(origin, np.full(len(origin), np.inf)) if origin.any() else None

    def select_axes(self, indices: np.ndarray, event_shape: tuple[int, ...]) -> "SampleLayout":
        """Return the layout of the axes at `indices`, whose samples have `event_shape`."""
        return SampleLayout(
            origin=tuple(self.origin[i] for i in indices),
            columns=tuple(self.columns[i] for i in indices) if self.columns else (),
            event_shape=event_shape,
        )
