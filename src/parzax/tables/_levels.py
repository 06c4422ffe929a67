"""Which spellings are one level of a category, or one class."""

import hashlib
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from parzax.tables._numbers import SPREADSHEET_ERRORS

# `None` and `-` are often real levels, so among text only these are missing values.
MISSING_LEVELS = frozenset(
    ["", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", *SPREADSHEET_ERRORS]
)

_MAX_TYPO_FRACTION = 0.1  # of a short code's rows; a commoner spelling is intended
_MAX_CODE_LENGTH = 2  # case can distinguish codes this short, such as `CO` and `Co`
_ANSWER_PAIRS = ({"y", "n"}, {"t", "f"}, {"m", "f"}, {"yes", "no"})
_MAX_ANSWER_COUNT = 5  # with more levels, `y` and `n` are letters of an alphabet
_INVISIBLE_CHARACTERS = dict.fromkeys([0x200B, 0x2060, 0xFEFF, 0xAD])
_GENOTYPE = re.compile(r"(([a-z])[/|]?\2 ?)+")
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,14})(\.0*)?|-?\d(\.\d+)?e\+(0?\d|1[0-4])")
_PERCENTAGE = re.compile(r"(-?\d+(?:\.\d+)?) ?%")


def encode_spellings(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """Return the distinct cells of a text column, with '' for null, and each row's index."""
    encoded = cells.fill_null("").dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def unify_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each spelling to the commonest one of the same meaning.

    Case is ignored unless the column relies on it, as `a`, `A`, `b` and `B` in like numbers do.

    Args:
        counts: The number of rows with each spelling.
    """
    groups: dict[str, Counter] = defaultdict(Counter)
    for text, count in counts.items():
        groups[_fold_spelling(text)][_normalize_text(text)] += count
    case_sensitive_keys = _find_case_sensitive_keys(groups)
    commonest: dict[str, str] = {}
    unified = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        key = _fold_spelling(text)
        meaning = _normalize_text(text) if key in case_sensitive_keys else key
        unified[text] = commonest.setdefault(meaning, text)
    return unified


def find_levels(spellings: Sequence[str], codes: np.ndarray) -> list[str]:
    """Return the sorted levels of an encoded column. Missing values are the level ''."""
    counts: Counter = Counter()
    for text, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
        counts[_normalize_level(text)] += count
    return sorted(set(unify_spellings(counts).values()), key=get_natural_sort_key)


def match_levels(
    levels: Sequence[str], spellings: Sequence[str], salt: str | None = None
) -> np.ndarray:
    """Return each spelling's index in `levels`, or NaN.

    Args:
        levels: The known levels.
        spellings: The cells to look up.
        salt: The salt of the levels that `hash_levels` replaced.
    """
    exact_indices = {level: index for index, level in enumerate(levels)}
    indices = np.array([exact_indices.get(text, math.nan) for text in spellings], float)
    unmatched = np.flatnonzero(np.isnan(indices)).tolist()
    if not unmatched:
        return indices
    key_indices = _index_unambiguous_keys(levels)
    if "None" in exact_indices:  # pandas reads that word as a missing value
        key_indices.setdefault((0, ""), exact_indices["None"])
    for position in unmatched:
        for key in _compute_keys(spellings[position]):
            index = key_indices.get(key)
            if index is None and salt is not None:
                index = exact_indices.get(_hash_key(key, salt))
            if index is not None:
                indices[position] = index
                break
    return indices


def hash_levels(levels: Sequence[str], mask: np.ndarray, salt: str) -> list[str]:
    """Return `levels` with those in `mask` replaced by hashes that `match_levels` can match."""
    loosest_keys = {index: key for key, index in _index_unambiguous_keys(levels).items()}
    return [
        _hash_key(loosest_keys[index], salt) if mask[index] else level
        for index, level in enumerate(levels)
    ]


def get_natural_sort_key(text: str) -> tuple[float, str, str]:
    """Return a key that sorts numbers by value, ahead of words."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.inf
    return value if math.isfinite(value) else math.inf, text.casefold(), text


def _find_case_sensitive_keys(groups: Mapping[str, Counter]) -> set[str]:
    """Return the keys whose spellings differ in case on purpose."""
    clashes = {key: group for key, group in groups.items() if len(group) > 1 and key != key.upper()}
    has_word = any(len(key) > _MAX_CODE_LENGTH for key in clashes)
    are_typos = all(
        max(group.values()) > (1 - _MAX_TYPO_FRACTION) * group.total() for group in clashes.values()
    )
    are_answers = len(groups) <= _MAX_ANSWER_COUNT and any(
        clashes.keys() <= pair <= groups.keys() for pair in _ANSWER_PAIRS
    )
    return set() if has_word or are_typos or are_answers else set(clashes)


def _index_unambiguous_keys(levels: Sequence[str]) -> dict[tuple[int, str], int]:
    """Map each key that only one level has to that level's index."""
    level_keys = [_compute_keys(level) for level in levels]
    key_counts = Counter(key for keys in level_keys for key in keys)
    return {
        key: index
        for index, keys in enumerate(level_keys)
        for key in keys
        if key_counts[key] == 1 or key == keys[0]
    }


def _compute_keys(text: str) -> list[tuple[int, str]]:
    """Return ever looser keys of a spelling, each with its rank.

    The loosest undoes a number format, which one file keeps and another loses: `0389` or `55%`.
    """
    level = _normalize_level(text)
    folded = _fold_spelling(level)
    if percentage := _PERCENTAGE.fullmatch(folded):
        unformatted = _fold_spelling(repr(float(f"{percentage[1]}e-2")))
    else:
        unformatted = (folded.lstrip("0") or "0") if folded.isdecimal() else folded
    return list(enumerate([level, folded, unformatted]))


def _hash_key(key: tuple[int, str], salt: str) -> str:
    rank, text = key
    digest = hashlib.blake2b(f"{rank} {text}".encode(), digest_size=8, key=salt.encode())
    return f"<rare level {digest.hexdigest()}>"


def _normalize_text(text: str) -> str:
    """Return `text` in one Unicode form, without stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE_CHARACTERS).split())


def _normalize_level(text: str) -> str:
    text = _normalize_text(text)
    return "" if text in MISSING_LEVELS else text


def _fold_spelling(text: str) -> str:
    """Return what `Red`, `red` and `red.` share, or `1` and `1.0`. Leading zeros count."""
    text = _normalize_text(text)
    if _INTEGER.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text if _GENOTYPE.fullmatch(text.casefold()) else text.casefold().rstrip(".")
