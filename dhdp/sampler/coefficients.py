"""The Dependent HDP's coefficients: acquaintance C (3.8) and cardinality D (3.9)."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from shapemask.runtime.validation import check_number

from .counts import as_counts

_BLOCK_CELLS = 2**21  # word pairs in one block
# A dense product costs this fraction of a sparse product's time for each multiplication.
_DENSE_COST = 0.01


def acquaintance(
    counts: sparse.csr_array, tau: float = 1.2, max_acquaintances: int | None = None
) -> sparse.csr_array:
    """Return the symmetric (words, words) acquaintance coefficients C of equation 3.8.

    C = R / S - R / S**tau, where R counts the documents that contain both words (one word twice,
    on the diagonal) and S is the sum of the two words' totals. With `max_acquaintances`, a pair is
    kept only if each word is among that many strongest acquaintances of the other.
    """
    check_number("max_acquaintances", max_acquaintances, 1, integer=True, optional=True)
    counts = as_counts(counts)
    (document_count, word_count), totals = counts.shape, counts.sum(axis=0)
    repeats = np.bincount(counts.indices[counts.data > 1], minlength=word_count)
    sums = np.arange(1.0, 2 * totals.max() + 1)
    factors = np.append(0, 1 / sums - 1 / sums**tau)  # C / R, by S
    presence = sparse.csr_array(counts > 0, dtype=np.float32)
    sparse_cost = np.sum(np.diff(counts.indptr) ** 2.0)
    dense_cost = word_count**2.0 * (1 + _DENSE_COST * document_count)
    is_dense = dense_cost < sparse_cost and document_count * word_count < 64 * _BLOCK_CELLS
    presence = presence.toarray() if is_dense else presence
    by_word = presence.T if is_dense else presence.T.tocsr()

    rows, block_size = [], max(_BLOCK_CELLS // word_count, 1 if is_dense else 256)
    all_words = np.arange(word_count, dtype=np.int32)
    for first_word in range(0, word_count, block_size):
        block = by_word[first_word : first_word + block_size] @ presence
        for index in range(block.shape[0]):
            word = first_word + index
            if is_dense:
                others, together = all_words, block[index]
            else:
                row = slice(*block.indptr[index : index + 2])
                others, together = block.indices[row], block.data[row]
            together[others == word] = repeats[word]
            values = together * factors[totals[word] :].take(totals.take(others))
            kept = _select_strongest(values, others, max_acquaintances or word_count)
            rows.append((values[kept], others[kept]))
    values, others = (np.concatenate(column) for column in zip(*rows, strict=True))
    starts = np.cumsum([0, *(len(row[0]) for row in rows)])
    strongest = sparse.csr_array((values, others, starts), (word_count, word_count))
    strongest.sort_indices()
    return strongest.minimum(strongest.T).tocsr()


def _select_strongest(values: np.ndarray, words: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` largest positive values. Lower words win ties."""
    threshold = np.partition(values, -count)[-count] if len(values) > count else 0
    above = np.flatnonzero(values > threshold)
    if threshold == 0:
        return above
    tied = np.flatnonzero(values == threshold)
    return np.concatenate([above, tied[np.argsort(words[tied])[: count - len(above)]]])


class Cardinality(NamedTuple):
    """How often each word occurs in a document of each class: (classes, words) arrays."""

    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def from_counts(
        cls, counts: sparse.csr_array, classes: np.ndarray, variance_floor: float
    ) -> Self:
        means, squares = (moment.toarray() for moment in _compute_moments(counts, classes))
        return cls(means, np.maximum(squares - means**2, variance_floor))

    def coefficient(
        self, classes: np.ndarray | slice, words: np.ndarray | slice, occurrences: np.ndarray
    ) -> np.ndarray:
        """Return D of equation 3.9, for words that occur `occurrences` times in a document."""
        deviation = occurrences - self.means[classes, words]
        # With zero variance, D is 1 at the mean and 0 elsewhere.
        return np.exp(-(deviation**2) / np.maximum(2 * self.variances[classes, words], 1e-12))


def compute_entry_cardinality(
    counts: sparse.csr_array, classes: np.ndarray, variance_floor: float
) -> np.ndarray:
    """Return D for each stored count, without allocating a (classes, words) array."""
    cells = np.repeat(classes, np.diff(counts.indptr)), counts.indices
    means, squares = (moment[cells][None] for moment in _compute_moments(counts, classes))
    entries = Cardinality(means, np.maximum(squares - means**2, variance_floor))
    return entries.coefficient(slice(None), slice(None), counts.data)[0]


def _compute_moments(counts: sparse.csr_array, classes: np.ndarray) -> list[sparse.csr_array]:
    """Return each class's mean count and mean squared count of each word."""
    average = (build_class_indicators(classes) / np.bincount(classes)[:, None]).tocsr()
    return [(average @ counts.astype(float).power(order)).sorted_indices() for order in (1, 2)]


def build_class_indicators(classes: np.ndarray) -> sparse.csr_array:
    """Return the (classes, documents) indicator matrix."""
    return sparse.csr_array((np.ones(len(classes)), (classes, np.arange(len(classes)))))
