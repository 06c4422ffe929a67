"""Detection of texts that are copies of each other, perhaps with small edits.

References:
    Broder, On the resemblance and containment of documents, 1997.
"""

from typing import TYPE_CHECKING

import numpy as np

from parzax._dependence._detection import Confidence, Detection
from parzax._dependence._groups import (
    MIN_ITEM_COUNT,
    count_members,
    find_components,
    restrict_groups,
)
from parzax._dependence._sample import RankedSample
from parzax._utils.hashing import mix_bits

if TYPE_CHECKING:
    from parzax.tables import Corpus

_MIN_SIMILARITY = 0.65  # Jaccard's, of the sets of n-grams: about one changed word in seven
# A pair of that similarity shares one of these bands of min-hashes with probability 0.99.
_BAND_COUNT = 24
_BAND_SIZE = 4
_BATCH_TEXTS = 256  # whose n-grams stay in the processor's cache
_MIN_GROUP_LIMIT = 10  # rows; as for duplicates, a small table may still have groups of this size


def detect_similar_texts(sample: RankedSample) -> list[Detection]:
    """Group the rows whose texts are equal or nearly so, for each text column."""
    detections = []
    for column in sample.columns:
        source = sample.data.schema.sources[column]
        if source.kind != "text":
            continue
        text_indices = sample.data.values[:, column].astype(int)
        group_ids = _cluster_texts(sample.data.corpora[source.name])[text_indices]
        sizes = count_members(group_ids)
        # A larger group is a template or a stock phrase, which new rows will use too.
        max_size = max(_MIN_GROUP_LIMIT, len(sample) / MIN_ITEM_COUNT)
        is_grouped = (sizes > 1) & (sizes <= max_size)
        if not is_grouped.any():
            continue
        detection = Detection(
            confidence=Confidence.CERTAIN,
            note=f"Rows with equal or nearly equal texts in {source.name!r}, held out together: "
            f"{is_grouped.sum():,}.",
            needs_alternative=False,
            group_ids=restrict_groups(group_ids, is_grouped),
        )
        detections.append(detection)
    return detections


def _cluster_texts(corpus: "Corpus") -> np.ndarray:
    """Return each text's single-linkage cluster, by locality-sensitive hashing."""
    signatures = _compute_min_hashes(corpus)
    edges = []
    for band in np.split(signatures, _BAND_COUNT):
        order = np.lexsort(band)
        is_candidate = (band[:, order[1:]] == band[:, order[:-1]]).all(0)
        pairs = np.stack([order[1:], order[:-1]])[:, is_candidate]
        similarities = (signatures[:, pairs[0]] == signatures[:, pairs[1]]).mean(0)
        edges.append(pairs[:, similarities >= _MIN_SIMILARITY])
    return find_components(len(corpus.texts), *np.hstack(edges))


def _compute_min_hashes(corpus: "Corpus") -> np.ndarray:
    """Return each text's least n-gram under many random permutations, `(n_hashes, n_texts)`."""
    keys, counts = corpus.ngrams
    # Multiplication by an odd number permutes the 32-bit keys.
    multipliers = mix_bits(np.arange(1, 1 + _BAND_COUNT * _BAND_SIZE)).astype(np.uint32) | 1
    batches = []
    for start in range(0, len(corpus.texts), _BATCH_TEXTS):
        batch = counts[start : start + _BATCH_TEXTS]
        batch_keys = keys[batch.indices]
        text_starts = batch.indptr[:-1]
        batches.append([np.minimum.reduceat(batch_keys * m, text_starts) for m in multipliers])
    return np.hstack(batches)
