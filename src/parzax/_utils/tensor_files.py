"""The safetensors container of saved classifiers and densities."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from parzax._utils.files import write_atomically


def write_tensors(
    path: str | os.PathLike, tensors: dict[str, np.ndarray], metadata: dict[str, str]
) -> None:
    """Write the file atomically."""
    import safetensors.numpy

    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.numpy.save(tensors, metadata))


@contextlib.contextmanager
def open_tensors(path: str | os.PathLike, error_message: str) -> Iterator[Any]:
    """Yield the open file. If it cannot be parsed, raise a `ValueError` with `error_message`."""
    import safetensors

    open(path, "rb").close()  # Python's errors name the cause more clearly than the library's
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise ValueError(f"{error_message} ({error})") from None


def compute_checksum(header: str, tensors: dict[str, np.ndarray]) -> str:
    """Return the SHA-256 digest of `header` and of each tensor's name, type, shape and bytes."""
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.str} {tensor.shape}".encode() + tensor.tobytes())
    return digest.hexdigest()
