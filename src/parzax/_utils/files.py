"""Writing a file whole or not at all, and the directory of the caches."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs


@contextlib.contextmanager
def write_atomically(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block finishes."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device cannot be replaced
        yield Path(path)
        return
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".parzax-") as directory:
        temporary_path = Path(directory, Path(path).name)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)


def get_cache_directory() -> Path | None:
    """Return the directory of all caches, or None if `PARZAX_CACHE` is `off`."""
    requested = os.environ.get("PARZAX_CACHE")
    return None if requested == "off" else Path(requested or platformdirs.user_cache_dir("parzax"))
