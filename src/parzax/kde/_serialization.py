"""The file format of a fitted density: safetensors, so that loading runs no code.

The metadata hold `format`, `version`, a SHA-256 `checksum`, and `structure`: the static fields, as
JSON.
"""

import json
import os
from typing import Any

import numpy as np

from parzax._utils.tensor_files import compute_checksum, open_tensors, write_tensors
from parzax.kde._frames import AxisColumn
from parzax.kde._layout import SampleLayout
from parzax.kde._mixture.bijectors import Bijector, MarginalTransform
from parzax.kde._mixture.mixture import Axis, DensityMixture

_FORMAT = "parzax-density"
_VERSION = 1
_ARRAY_FIELDS = ("log_weights", "means", "whiteners", "low", "high")
_PER_AXIS_FIELDS = ("levels", "state_probabilities")


def write_density(mixture: DensityMixture, layout: SampleLayout, path: str | os.PathLike) -> None:
    """Write the file atomically."""
    arrays = {name: getattr(mixture, name) for name in _ARRAY_FIELDS}
    for name in _PER_AXIS_FIELDS:
        arrays |= {f"{name}.{i}": array for i, array in enumerate(getattr(mixture, name))}
    arrays |= {"origin": mixture.bijectors.origin, "unit": mixture.bijectors.unit}
    arrays |= {f"transform.{k}": v for k, v in mixture.bijectors.transform._asdict().items()}
    tensors = {name: np.ascontiguousarray(array, float) for name, array in arrays.items()}
    tensors["bijector_indices"] = np.array(mixture.bijector_indices, np.int64)
    tensors["is_image"] = mixture.is_image

    structure = {
        "axes": [axis._asdict() for axis in mixture.axes],
        "columns": [column._asdict() for column in layout.columns],
        "origin": layout.origin,
        "event_shape": layout.event_shape,
    }
    metadata = {"format": _FORMAT, "version": str(_VERSION), "structure": json.dumps(structure)}
    metadata["checksum"] = _compute_checksum(metadata, tensors)
    write_tensors(path, tensors, metadata)


def read_density(path: str | os.PathLike) -> tuple[DensityMixture, SampleLayout]:
    """Read and verify the file."""
    tensors, metadata = _read_verified_file(path)
    structure = json.loads(metadata["structure"])
    dim = len(structure["axes"])
    transform = {name: tensors[f"transform.{name}"] for name in MarginalTransform._fields}
    fields: dict[str, Any] = {name: tensors[name] for name in _ARRAY_FIELDS}
    for name in _PER_AXIS_FIELDS:
        fields[name] = tuple(tensors[f"{name}.{i}"] for i in range(dim))
    mixture = DensityMixture(
        **fields,
        bijectors=Bijector(tensors["origin"], tensors["unit"], MarginalTransform(**transform)),
        bijector_indices=tuple(tensors["bijector_indices"].tolist()),
        image_flags=tuple(map(tuple, tensors["is_image"].tolist())),
        axes=tuple(Axis(**axis) for axis in structure["axes"]),
    )
    columns = [AxisColumn(**column) for column in structure["columns"]]
    layout = SampleLayout(
        origin=tuple(structure["origin"]),
        columns=tuple(
            column._replace(categories=tuple(column.categories), codes=tuple(column.codes))
            for column in columns
        ),
        event_shape=tuple(structure["event_shape"]),
    )
    return mixture, layout


def _read_verified_file(path: str | os.PathLike) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    name = os.fspath(path)
    with open_tensors(path, f"{name!r} is damaged, or is not a parzax density") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") != _FORMAT:
            actual = metadata.get("format")
            raise ValueError(f"{name!r} is not a parzax density: its format is {actual!r}")
        tensors = file.get_tensors()
    version = metadata.get("version", "")
    if version.isdecimal() and int(version) > _VERSION:
        raise ValueError(
            f"{name!r} has format version {version}, newer than the version {_VERSION} that this "
            "parzax reads: upgrade parzax"
        )
    if metadata.get("checksum") != _compute_checksum(metadata, tensors):
        raise ValueError(f"{name!r} is damaged: its checksum does not match")
    return tensors, metadata


def _compute_checksum(metadata: dict[str, str], tensors: dict[str, np.ndarray]) -> str:
    return compute_checksum(f"{metadata.get('version')} {metadata.get('structure')}", tensors)
