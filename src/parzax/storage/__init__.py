"""Saving and loading classifiers, as safetensors files. Loading runs no code from the file.

The arrays are tensors named by their path, such as `model.priors`. The metadata hold `format`,
`version`, a SHA-256 `checksum`, and `structure`: everything else, as JSON.
"""

import json
import os
from typing import Any

import numpy as np

from parzax._classifier import Classifier
from parzax._utils.tensor_files import compute_checksum, open_tensors, write_tensors
from parzax.storage._format import deserialize, serialize
from parzax.storage._migration import migrate_classifier

__all__ = ["VERSION", "load", "load_with_extras", "save"]

VERSION = 4
_FORMAT = "parzax-classifier"


def save(model: Classifier, path: str | os.PathLike, extras: dict[str, Any] | None = None) -> None:
    """Write a classifier, and any `extras`: arrays, numbers, text, and lists or dicts of them.

    If this is interrupted, a file already at `path` stays whole.
    """
    for feature in model.schema.features:
        if callable(feature.encoder):
            raise ValueError(
                f"the encoder of column {feature.name!r} is a function, which a file cannot hold: "
                "give a model's name or directory, or pass the vectors as a column"
            )
    tensors: dict[str, np.ndarray] = {}
    structure = json.dumps(
        {
            "model": serialize(model, "model", tensors),
            "extras": serialize(extras or {}, "extras", tensors),
        }
    )
    checksum = _compute_checksum(VERSION, structure, tensors)
    metadata = {
        "format": _FORMAT,
        "version": str(VERSION),
        "structure": structure,
        "checksum": checksum,
    }
    write_tensors(path, tensors, metadata)


def load(path: str | os.PathLike) -> Classifier:
    """Read what `save`, `PrototypeClassifier.save` or `parzax fit` wrote.

    >>> load("tests/data/version-1.parzax").classes.tolist()
    ['apple', 'pear']
    """
    return load_with_extras(path)[0]


def load_with_extras(path: str | os.PathLike) -> tuple[Classifier, dict[str, Any]]:
    """Return what `load` does, with the `extras` that were saved beside the classifier."""
    with open_tensors(path, "the file is damaged, or is not a parzax model") as file:
        metadata = file.metadata() or {}
        tensors = file.get_tensors()
    if metadata.get("format") != _FORMAT:
        raise ValueError("the file is not a parzax model")
    version = _parse_version(metadata.get("version", ""))
    structure = metadata.get("structure", "")
    if metadata.get("checksum") != _compute_checksum(version, structure, tensors):
        raise ValueError("the file is damaged: its checksum does not match")
    parts = json.loads(structure)
    model = deserialize(parts["model"], tensors)
    if isinstance(model, Classifier) != (version >= 3):  # earlier versions give a dict
        raise ValueError(f"the file is damaged: its contents are not of format version {version}")
    return migrate_classifier(model, deserialize(parts["extras"], tensors), version)


def _parse_version(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ValueError(f"the file is damaged: its format version is {text!r}")
    if int(text) > VERSION:
        raise ValueError(
            f"the file has format version {text}, newer than the version {VERSION} that this "
            "parzax reads: upgrade parzax"
        )
    return int(text)


def _compute_checksum(version: int, structure: str, tensors: dict[str, np.ndarray]) -> str:
    prefix = f"version {version}" if version >= 4 else ""  # earlier checksums omit the version
    return compute_checksum(prefix + structure, tensors)
