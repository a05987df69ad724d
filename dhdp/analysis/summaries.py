"""Top words, top documents and coherence, of a model's themes or of any groups of them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from shapemask.runtime.validation import check_number

from ..sampler.corpus import validate_new_data
from ..sampler.hdp import HDP


class RankedRows(list[np.ndarray]):
    """One array per theme, best entry first. Rows may differ in length.

    ``rows[theme, rank]`` and ``rows[:10, :5]`` index it like a matrix.
    """

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            selected, ranks = self[key[0]], key[1]
            if isinstance(selected, RankedRows):
                return RankedRows(row[ranks] for row in selected)
            return selected[ranks]
        if np.ndim(key):
            return RankedRows(self[index] for index in np.arange(len(self))[key])
        selected = super().__getitem__(key)
        return RankedRows(selected) if isinstance(key, slice) else selected

    def tolist(self) -> list[Any]:
        return [row.tolist() for row in self]


def top_words(model: HDP, n_words: int = 10) -> RankedRows:
    """Return each theme's most probable words, or their ids if there is no vocabulary.

    A theme's row has `n_words` entries, or fewer if it was assigned fewer distinct words.
    """
    return find_top_words(model.estimate().word_counts, n_words, model.vocabulary_)


def top_documents(model: HDP, n_documents: int = 5) -> RankedRows:
    """Return, for each theme, the training documents with its highest proportions.

    A row holds up to `n_documents` indices into `model.corpus_`, of documents that have tokens in
    the theme.
    """
    estimate = model.estimate()
    return find_top_documents(estimate.document_counts, n_documents, estimate.prior_counts)


def coherence(model: HDP, counts: Any = None, n_words: int = 10) -> np.ndarray:
    """Return each theme's NPMI coherence, from -1 to 1.

    It is the mean, over pairs of the theme's top words, of the normalised pointwise mutual
    information of their occurrence in a document. A theme with one word has no pair, and scores 0.
    `counts` is the training corpus unless given.
    """
    word_counts = model.estimate().word_counts
    counts = model.counts_ if counts is None else validate_new_data(model, counts)
    return compute_coherence(word_counts, counts, n_words)


def find_top_words(
    word_counts: sparse.csr_array, n_words: int = 10, vocabulary: Sequence[str] | None = None
) -> RankedRows:
    """Return the words with the highest positive counts in each row of (themes, words) counts."""
    check_number("n_words", n_words, 1, integer=True)
    rows = _rank_entries(sparse.csr_array(word_counts > 0).multiply(word_counts), n_words)
    if vocabulary is None:
        return rows
    return RankedRows(np.array([vocabulary[word_id] for word_id in row], object) for row in rows)


def find_top_documents(
    document_counts: sparse.csr_array, n_documents: int = 5, prior_counts: np.ndarray | None = None
) -> RankedRows:
    """Return the documents with the highest proportions in each column of (documents, themes).

    The (themes,) `prior_counts` are added to every document. Only positive counts are ranked.
    """
    check_number("n_documents", n_documents, 1, integer=True)
    if prior_counts is None:
        prior_counts = np.zeros(document_counts.shape[1])
    totals = document_counts.sum(axis=1) + prior_counts.sum()
    proportions = sparse.csr_array(document_counts.T, dtype=float, copy=True)
    proportions.eliminate_zeros()
    proportions.data += np.repeat(prior_counts, np.diff(proportions.indptr))
    proportions.data /= totals[proportions.indices]
    return _rank_entries(proportions, n_documents)


def compute_coherence(
    word_counts: sparse.csr_array, counts: sparse.csr_array, n_words: int = 10
) -> np.ndarray:
    """Return the `coherence` of each row of (themes, words) counts, in a corpus of `counts`."""
    check_number("n_words", n_words, 2, integer=True)
    occurrences = sparse.csc_array(counts > 0)
    scores = np.zeros(word_counts.shape[0])
    for theme, word_ids in enumerate(find_top_words(word_counts, n_words)):
        if len(word_ids) < 2:
            continue
        joint = _count_cooccurrences(occurrences, word_ids) / counts.shape[0]
        first, second = np.triu_indices(len(word_ids), 1)
        observed, expected = joint[first, second], joint[first, first] * joint[second, second]
        npmi = np.where(observed == 0, -1.0, 1.0)  # The limits at probabilities 0 and 1
        defined = (observed > 0) & (observed < 1)
        npmi[defined] = np.log(observed[defined] / expected[defined]) / -np.log(observed[defined])
        scores[theme] = npmi.mean()
    return scores


def _count_cooccurrences(occurrences: sparse.csc_array, word_ids: np.ndarray) -> np.ndarray:
    """Return the number of documents that contain each pair of words."""
    # Top words are frequent, so bitsets are much faster than a sparse product.
    is_present = np.zeros((len(word_ids), 64 * (occurrences.shape[0] // 64 + 1)), bool)
    for row, word_id in zip(is_present, word_ids, strict=True):
        start, end = occurrences.indptr[word_id : word_id + 2]
        row[occurrences.indices[start:end]] = True
    bitsets = np.packbits(is_present, axis=1).view(np.uint64)
    return np.array([np.bitwise_count(bitset & bitsets).sum(axis=1) for bitset in bitsets])


def _rank_entries(matrix: sparse.csr_array, count: int) -> RankedRows:
    """Return the columns of each row's largest stored values. Ties go to the lower column."""
    rows = RankedRows()
    for start, end in pairwise(matrix.indptr):
        values, columns = matrix.data[start:end], matrix.indices[start:end]
        if len(values) > count:
            is_candidate = values >= np.partition(values, -count)[-count]
            values, columns = values[is_candidate], columns[is_candidate]
        rows.append(columns[np.lexsort((columns, -values.astype(float)))[:count]].astype(np.intp))
    return rows
