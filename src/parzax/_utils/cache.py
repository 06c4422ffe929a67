"""Compiled executables, kept between processes in the user's cache directory.

JAX's own cache would need a change to its global configuration, and still traces and lowers each
function before the lookup. Here the key is the function, its arguments' shapes, JAX's settings and
the package's source, so that a hit skips tracing too.
"""

import contextlib
import dataclasses
import hashlib
import io
import os
import pickle
import platform
import threading
import types
import zlib
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jaxlib
import numpy as np
import optax

from parzax._utils.files import get_cache_directory, write_atomically

MAX_DIRECTORY_BYTES = 2**28  # beyond this, the least recently used entries are deleted
MAX_LOADED = 96  # each executable takes up to 300 of the 65,530 memory maps that Linux allows

# Packages whose code is identified by the source hash or by a version number.
_VERSIONED_PACKAGES = frozenset(
    ["builtins", "copyreg", "functools", "jax", "jaxlib", "numpy", "optax", "parzax"]
)


def _hash_source() -> bytes:
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


# Taken at import: a later edit or upgrade does not change the code that this process runs.
_SOURCE_HASH = _hash_source()


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Static:
    """Makes an argument part of a pytree's structure."""

    value: Any


def _unwrap_static(argument: Any) -> Any:
    return argument.value if isinstance(argument, _Static) else argument


class _Key(NamedTuple):
    """What distinguishes the executables of one function."""

    structure: Any  # of the arguments, with the static ones
    array_types: tuple
    settings: tuple  # all of `jax.config`: JAX publishes no list of those that affect tracing


def _get_settings() -> tuple:
    """Turning on the log of compilations must not cause one."""
    return tuple((jax.config.values | {"jax_log_compiles": False}).values())


def _get_array_type(value: Any) -> tuple:
    """Return the shape, the dtype and whether it is weak. `jax.typeof` is slow for NumPy's."""
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, jax.dtypes.canonicalize_dtype(value.dtype), False
    array_type = jax.typeof(value)
    return array_type.shape, array_type.dtype, array_type.weak_type


@dataclasses.dataclass
class _Entry:
    lock: threading.Lock
    executable: Callable | None = None


class CachedFunction:
    """A jitted function whose executables are stored on disk.

    Args:
        function: The function to compile.
        static_names: The names of its static arguments.
        options: XLA's compiler options.
    """

    def __init__(
        self, function: Callable, static_names: Sequence[str], options: dict[str, Any]
    ) -> None:
        self._function = function
        self._static_names = static_names
        self._options = options
        names = signature(function).parameters
        self._static_indices = [i for i, name in enumerate(names) if name in static_names]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        marked_args = [
            _Static(value) if index in self._static_indices else value
            for index, value in enumerate(args)
        ]
        marked_keywords = {
            name: _Static(value) if name in self._static_names else value
            for name, value in keywords.items()
        }
        leaves, structure = jax.tree.flatten((marked_args, marked_keywords))
        array_types = tuple(map(_get_array_type, leaves))
        key = _Key(structure, array_types, _get_settings())
        entry = _get_entry(self, key)
        with entry.lock:  # so that only one thread compiles
            if entry.executable is None:
                entry.executable = self._load_or_compile(key, leaves)
        return entry.executable(*leaves)

    def _load_or_compile(self, key: _Key, leaves: list) -> Callable:
        def call_with_leaves(*leaves: Any) -> Any:
            marked_args, marked_keywords = jax.tree.unflatten(key.structure, leaves)
            keywords = {name: _unwrap_static(value) for name, value in marked_keywords.items()}
            return self._function(*map(_unwrap_static, marked_args), **keywords)

        call_with_leaves.__name__ = self._function.__name__  # for profiles
        name = (self._function.__module__, self._function.__qualname__)
        settings = repr(sorted(jax.config.values.items()))
        path = _get_entry_path((name, self._options, key.structure, key.array_types, settings))
        if path and (executable := _load_executable(path)):
            return executable
        jitted = jax.jit(call_with_leaves, compiler_options=self._options)
        executable = jitted.lower(*leaves).compile()
        if path:
            _store_executable(path, executable)
        return executable


@lru_cache(MAX_LOADED)
def _get_entry(function: CachedFunction, key: _Key) -> _Entry:
    return _Entry(threading.Lock())


def is_applicable(arguments: Any) -> bool:
    """Return whether these arguments would run on the first CPU device, as stored entries do."""
    config: Any = jax.config
    if config.jax_disable_jit or config.jax_debug_nans or jax.default_backend() != "cpu":
        return False
    device = config.jax_default_device
    if device is not None and device != jax.local_devices()[0]:
        return False
    is_committed = any(getattr(leaf, "committed", False) for leaf in jax.tree.leaves(arguments))
    return not is_committed and jax.sharding.get_abstract_mesh().empty


def get_directory() -> Path | None:
    """Return the cache directory, or None if `PARZAX_CACHE` is `off` or JAX's own cache is on."""
    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return None
    return get_cache_directory()


class _KeyPickler(pickle.Pickler):
    """Refuses a user's code, which could change under the same name, and a user's data."""

    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | types.FunctionType)
        is_foreign = is_code and value.__module__.partition(".")[0] not in _VERSIONED_PACKAGES
        if is_foreign or isinstance(value, np.ndarray | jax.Array):
            raise pickle.PicklingError
        return NotImplemented


def _get_entry_path(key: tuple) -> Path | None:
    """Return the file for `key`, or None if the executable must not be stored."""
    directory = get_directory()
    if directory is None:
        return None
    buffer = io.BytesIO()
    pickler = _KeyPickler(buffer)
    pickler.fast = True  # equal keys then give equal bytes, whichever objects they share
    try:
        pickler.dump((_SOURCE_HASH, _describe_platform(), key))
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return None
    return directory / f"{hashlib.sha256(buffer.getvalue()).hexdigest()}.program"


@cache
def _describe_platform() -> tuple:
    """Return the libraries' versions, the processor and the compiler's flags."""
    versions = [module.__version__ for module in (jax, jaxlib, np, optax)]
    processor = (platform.node(), np.show_config("dicts").get("SIMD Extensions"))
    return versions, processor, os.environ.get("XLA_FLAGS"), jax.process_index()


def _load_executable(path: Path) -> Callable | None:
    # Whatever is wrong with an entry, it is compiled again and replaced. zlib has a checksum.
    with contextlib.suppress(Exception):
        from jax.experimental.serialize_executable import deserialize_and_load

        if _is_private(path.parent):
            payload, in_tree, out_tree = pickle.loads(zlib.decompress(path.read_bytes()))
            path.touch()
            return deserialize_and_load(payload, in_tree, out_tree, None, jax.local_devices()[:1])
    return None


def _store_executable(path: Path, executable: jax.stages.Compiled) -> None:
    with contextlib.suppress(Exception):  # without the cache, the next process is only slower
        from jax.experimental.serialize_executable import serialize

        # A module that was imported after an edit may differ from the source that was hashed.
        if _hash_source() != _SOURCE_HASH:
            return
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(zlib.compress(pickle.dumps(serialize(executable)), 1))
        _evict_entries(path.parent)


def _evict_entries(directory: Path) -> None:
    statuses = {path: path.stat() for path in directory.glob("*.program")}
    newest_first = sorted(statuses, key=lambda path: -statuses[path].st_mtime)
    total_bytes = np.cumsum([statuses[path].st_size for path in newest_first])
    for path in newest_first[np.searchsorted(total_bytes, MAX_DIRECTORY_BYTES) :]:
        path.unlink()


def _is_private(directory: Path) -> bool:
    """Return whether only this user can write there: loading an executable runs its code."""
    status = directory.stat()
    return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
