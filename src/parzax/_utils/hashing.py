"""An integer hash. Saved classifiers depend on its values."""

import numpy as np


def mix_bits(values: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each integer, with the multipliers of SplitMix64."""
    hashes = values.astype(np.uint64)
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    hashes ^= hashes >> 31
    hashes *= np.uint64(0x94D049BB133111EB)
    hashes ^= hashes >> 29
    return hashes
