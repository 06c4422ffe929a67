"""The embeddings of a list of texts or images, through the cache."""

__lazy_modules__ = ["parzax._encoders._cache", "parzax._encoders._pretrained", "tqdm"]

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from parzax._encoders._cache import load_vectors, store_vectors
from parzax._encoders._pretrained import compute_fingerprint, load_model

type Encoder = str | os.PathLike | Callable[[list[str]], Any]

_BATCH_SIZE = 64


def compute_embeddings(
    encoder: Encoder, items: Sequence[str], *, is_image: bool, allow_download: bool
) -> np.ndarray:
    """Return a float32 vector for each item, `(n_items, n_dimensions)`.

    Args:
        encoder: A model's hub name or directory, or a function of a list of items. Only a model's
            embeddings are cached, because a function has no identity between processes.
        items: Distinct texts, or paths of images.
        is_image: Whether they are paths of images.
        allow_download: Whether a model that is not on this computer may be downloaded.
    """
    if callable(encoder):
        vectors = [_encode_batch(encoder, items, batch) for batch in _iterate_batches(items)]
        if len(widths := {batch.shape[1] for batch in vectors}) > 1:
            raise ValueError(f"`encoders`: the vectors differ in length: {sorted(widths)}")
        return np.vstack(vectors)

    model_name = os.fspath(encoder)
    contents = (Path(item).read_bytes() if is_image else item.encode() for item in items)
    digests = [hashlib.sha256(content).digest() for content in contents]
    vectors_by_digest = load_vectors(compute_fingerprint(model_name), digests)
    if not all(digest in vectors_by_digest for digest in digests):
        encode = load_model(model_name, is_image=is_image, allow_download=allow_download)
        fingerprint = compute_fingerprint(model_name)  # loading may have fetched a new revision
        vectors_by_digest = load_vectors(fingerprint, digests)
        # Texts of similar length share a batch, so that little of it is padding.
        pairs = zip(digests, items, strict=True)
        missing = {digest: item for digest, item in pairs if digest not in vectors_by_digest}
        missing_digests = sorted(missing, key=lambda digest: len(missing[digest]))
        missing_items = [missing[digest] for digest in missing_digests]
        for batch in _iterate_batches(missing_items):
            batch_vectors = _encode_batch(encode, missing_items, batch)
            computed = dict(zip(missing_digests[batch], batch_vectors, strict=True))
            store_vectors(fingerprint, computed)
            vectors_by_digest |= computed
    return np.stack([vectors_by_digest[digest] for digest in digests])


def _iterate_batches(items: Sequence[str]) -> Any:
    """Return the slices of the batches, with a progress bar if standard error is a terminal."""
    slices = [slice(start, start + _BATCH_SIZE) for start in range(0, len(items), _BATCH_SIZE)]
    return tqdm(slices, "Encoding", leave=False, disable=None, delay=1, unit="batch")


def _encode_batch(encode: Callable, items: Sequence[str], batch: slice) -> np.ndarray:
    inputs = list(items[batch])
    vectors = np.asarray(encode(inputs), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(inputs) or not vectors.size:
        raise ValueError(
            f"`encoders`: {len(inputs)} items gave an array of shape {vectors.shape}; expected "
            f"({len(inputs)}, d)"
        )
    is_finite = np.isfinite(vectors).all(1)
    if not is_finite.all():
        raise ValueError(f"`encoders`: the vector of {inputs[is_finite.argmin()]!r} is not finite")
    return vectors
