"""The distinct texts of a column, and their hashed word and character n-grams.

Saved classifiers hold these hashes, so the tokenisation and the hash function must not change.
"""

__lazy_modules__ = ["scipy.sparse"]

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from parzax._utils.hashing import mix_bits

FIRST_CHARACTER_KEY = 2**31  # word n-grams have smaller keys, and character n-grams the others
_WORD_ORDERS = (1, 2)
_CHARACTER_ORDERS = (2, 3, 4, 5)
_SINGLE_CHARACTER_TOKEN = r"([^\pL\pN\pM\pZ\s]|\p{Han})"  # punctuation, emoji and ideographs
_START = "\x02"
_END = "\x03"
_HASH_BASE = 0x9E3779B97F4A7C15  # odd, and hence invertible modulo 2**64
_BATCH_BYTES = 2**19


class NgramCounts(NamedTuple):
    """How often each n-gram occurs in each text.

    Attributes:
        keys: The n-grams' 32-bit hashes in ascending order, `(n_ngrams,)`.
        counts: A sparse matrix, `(n_texts, n_ngrams)`, capped at 255.
    """

    keys: np.ndarray
    counts: "csr_array"


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """The distinct cells of a text column in sorted order, with '' for a missing value."""

    texts: pa.Array

    @cached_property
    def ngrams(self) -> NgramCounts:
        """The counts of words, word pairs, and runs of two to five characters within a word."""
        batch_ids = np.cumsum(pc.binary_length(self.texts).to_numpy()) // _BATCH_BYTES
        _, starts, sizes = np.unique(batch_ids, return_index=True, return_counts=True)
        slices = map(self.texts.slice, starts, sizes)
        batches = [_count_ngrams(texts) for texts in slices]
        keys = np.unique(np.concatenate([batch.keys for batch in batches]))
        parts = []
        for batch_keys, counts in batches:
            columns = keys.searchsorted(batch_keys).astype(np.int32)[counts.indices]
            shape = (counts.shape[0], len(keys))
            parts.append(csr_array((counts.data, columns, counts.indptr), shape))
        return NgramCounts(keys, vstack(parts, "csr"))


def encode_texts(cells: pa.Array) -> tuple[Corpus, np.ndarray]:
    """Return the corpus of a column, and each row's index in it."""
    cells = cells.fill_null("")
    texts = cells.unique().sort()
    return Corpus(texts), pc.index_in(cells, texts).to_numpy()


def _tokenize_texts(texts: pa.Array) -> list[str]:
    """Return each text as lower-case tokens between two markers, each preceded by one space."""
    normalized = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    separated = pc.replace_substring_regex(normalized, _SINGLE_CHARACTER_TOKEN, r" \1 ")
    return [" ".join(["", _START, *text.split(), _END]) for text in separated.to_pylist()]


def _count_ngrams(texts: pa.Array) -> NgramCounts:
    """Count the n-grams of a batch. Each is a span of the concatenated tokens."""
    tokenized = _tokenize_texts(texts)
    characters = np.frombuffer(f"{''.join(tokenized)} ".encode("utf-32-le"), np.uint32)
    text_ids = np.arange(len(texts), dtype=np.uint64).repeat(list(map(len, tokenized)))
    is_space = characters == ord(" ")
    spaces = np.flatnonzero(is_space)
    token_ends = spaces[np.cumsum(is_space)[:-1]]  # the next space after each character

    word_spans = [(spaces[:-order], spaces[order:]) for order in _WORD_ORDERS]
    character_spans = []
    is_in_marker = characters[token_ends - 1] <= ord(_END)
    lengths = token_ends + 1 - np.arange(len(token_ends))
    for order in _CHARACTER_ORDERS:
        starts = np.flatnonzero((lengths >= order) & ~is_in_marker)
        character_spans.append((starts, starts + order))

    entries = []
    for spans, offset in ((word_spans, 0), (character_spans, FIRST_CHARACTER_KEY)):
        starts, stops = np.concatenate(spans, 1)
        keys = (_hash_spans(characters, starts, stops) >> 33) + offset
        is_within_text = text_ids[starts] == text_ids[stops - 2]
        entries.append((keys << 32 | text_ids[starts])[is_within_text])
    cells, counts = np.unique(np.concatenate(entries), return_counts=True)
    is_new_key = np.diff(cells >> 32, prepend=np.uint64(2**32)) != 0
    indices = (cells.astype(np.uint32).view(np.int32), np.cumsum(is_new_key, dtype=np.int32) - 1)
    matrix = csr_array((counts.clip(max=255).astype(np.uint8), indices))
    return NgramCounts((cells[is_new_key] >> 32).astype(np.uint32), matrix)


def _hash_spans(characters: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return a 64-bit polynomial hash of each `characters[start:stop]`, from prefix sums."""
    powers = np.full(len(characters), _HASH_BASE, np.uint64).cumprod()
    inverse_powers = np.full(len(characters), pow(_HASH_BASE, -1, 2**64), np.uint64).cumprod()
    prefix_sums = np.cumulative_sum(characters * powers, include_initial=True)
    return mix_bits((prefix_sums[stops] - prefix_sums[starts]) * inverse_powers[starts])
