"""A bounded SQLite cache of embeddings. It holds hashes of the contents, never the contents."""

import contextlib
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from parzax._utils.files import get_cache_directory

MAX_BYTES = 2**30
_UNUSABLE_CACHE = (OSError, sqlite3.Error)  # a read-only or damaged cache acts as an empty one
_SCHEMA = """CREATE TABLE IF NOT EXISTS embeddings (
    model BLOB, content BLOB, vector BLOB, UNIQUE (model, content)
)"""
_SELECT = "SELECT vector FROM embeddings WHERE model = ? AND content = ?"
_INSERT = "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)"
_USED_BYTES = """SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_DELETE_OLDEST = """DELETE FROM embeddings
    WHERE rowid IN (SELECT rowid FROM embeddings ORDER BY rowid LIMIT ?)"""


def load_vectors(fingerprint: bytes | None, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
    """Return the cached vectors that the model of `fingerprint` gave the contents of `digests`."""
    vectors = {}
    with contextlib.suppress(*_UNUSABLE_CACHE), _open_database(fingerprint) as database:
        for digest in digests:
            if row := database.execute(_SELECT, (fingerprint, digest)).fetchone():
                vectors[digest] = np.frombuffer(row[0], np.float32)
    return vectors


def store_vectors(fingerprint: bytes | None, vectors: Mapping[bytes, np.ndarray]) -> None:
    """Add float32 vectors, and delete the oldest while the cache exceeds `MAX_BYTES`."""
    rows = [(fingerprint, digest, vector.tobytes()) for digest, vector in vectors.items()]
    with contextlib.suppress(*_UNUSABLE_CACHE), _open_database(fingerprint) as database:
        database.executemany(_INSERT, rows)
        while database.execute(_USED_BYTES).fetchone()[0] > MAX_BYTES:
            if not database.execute(_DELETE_OLDEST, (len(rows),)).rowcount:
                break


@contextlib.contextmanager
def _open_database(fingerprint: bytes | None) -> Iterator[sqlite3.Connection]:
    """Open a transaction. If the cache is off, or the model unknown, nothing reaches the disk."""
    path: Path | str = ":memory:"
    if fingerprint and (directory := get_cache_directory()):
        path = directory / "embeddings" / "cache.sqlite"
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(_SCHEMA)
        yield database
