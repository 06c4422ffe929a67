"""The scores that a linear model gives the TF-IDF vector of a text's n-grams."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from parzax.tables import FIRST_CHARACTER_KEY, Dataset, NgramCounts

_MIN_TEXT_COUNT = 2  # an n-gram of one text cannot generalise, and would reveal that text
_MAX_TABLE_VALUES = 2**23  # n-grams times classes; the rarest n-grams are left out
_PRIOR_COUNT = 4  # texts' worth of shrinkage of an n-gram's class frequencies
_RELEVANCE_FLOOR = 0.1  # of the mean relevance, so that no n-gram is lost


class Vectorizer(NamedTuple):
    """From a text column to sparse vectors whose word and character parts have unit length."""

    source: int  # the dataset's column
    keys: np.ndarray  # the hashes of the n-grams, sorted
    scales: np.ndarray  # the weight of each

    def transform(self, data: Dataset) -> csr_array:
        corpus_keys, counts = _get_ngrams(data, self.source)
        positions = corpus_keys.searchsorted(self.keys).clip(max=len(corpus_keys) - 1)
        is_present = corpus_keys[positions] == self.keys
        column_indices = np.full(len(corpus_keys), -1, np.int32)
        column_indices[positions[is_present]] = np.flatnonzero(is_present)
        columns = column_indices[counts.indices]
        is_known = columns >= 0
        columns = columns[is_known]
        row_starts = np.cumulative_sum(is_known, dtype=np.int32, include_initial=True)
        row_starts = row_starts[counts.indptr]
        values = (1 + np.log(counts.data[is_known], dtype=np.float32)) * self.scales[columns]
        part_ids = 2 * np.arange(len(data), dtype=np.int32).repeat(np.diff(row_starts))
        part_ids += columns >= self.keys.searchsorted(FIRST_CHARACTER_KEY)
        values /= np.sqrt(np.bincount(part_ids, values**2), dtype=np.float32)[part_ids]
        return csr_array((values, columns, row_starts), (len(data), len(self.keys)))


class TextEncoder(NamedTuple):
    """A text's vector times a table of weights, `(n_ngrams, n_outputs)`."""

    vectorizer: Vectorizer
    table: np.ndarray

    @property
    def source(self) -> int:
        return self.vectorizer.source

    def transform(self, data: Dataset) -> np.ndarray:
        return self.vectorizer.transform(data) @ self.table


def fit_vectorizer(
    data: Dataset, source: int, labels: np.ndarray, relevance_power: float
) -> Vectorizer:
    """Weight each n-gram by its inverse document frequency, and by its relevance to the labels.

    Args:
        data: The training rows.
        source: The index of the text column.
        labels: Class indices, `(n_samples,)`.
        relevance_power: The exponent of the relevance, which is the root of the divergence of an
            n-gram's class frequencies from the overall ones. With 0, the labels play no part.

    References:
        Wang and Manning, Baselines and bigrams, 2012.
    """
    _, distinct_rows = np.unique(data.values[:, source], return_index=True)
    keys, counts = _get_ngrams(data[distinct_rows], source)
    text_counts = np.bincount(counts.indices, minlength=len(keys))
    class_count = labels.max() + 1
    common = np.flatnonzero(text_counts >= _MIN_TEXT_COUNT)
    by_frequency = common[np.argsort(-text_counts[common], kind="stable")]
    columns = np.sort(by_frequency[: _MAX_TABLE_VALUES // class_count])
    scales = 1 + np.log((1 + len(distinct_rows)) / (1 + text_counts[columns]))
    if relevance_power and len(columns):
        indicators = np.eye(class_count, dtype=np.float32)[labels[distinct_rows]]
        class_counts = counts[:, columns].sign().T @ indicators
        scales *= _compute_relevance(class_counts) ** relevance_power
    return Vectorizer(source, keys[columns], scales.astype(np.float32))


def _compute_relevance(class_counts: np.ndarray) -> np.ndarray:
    priors = class_counts.sum(0) / class_counts.sum()
    totals = class_counts.sum(1, keepdims=True) + _PRIOR_COUNT
    frequencies = (class_counts + _PRIOR_COUNT * priors) / totals
    relevance = np.sqrt(rel_entr(frequencies, priors).sum(1).clip(1e-12))
    return relevance + _RELEVANCE_FLOOR * relevance.mean()


def _get_ngrams(data: Dataset, source: int) -> NgramCounts:
    """Return the counts of each row's text."""
    keys, counts = data.corpora[data.schema.sources[source].name].ngrams
    return NgramCounts(keys, counts[data.values[:, source].astype(int)])
