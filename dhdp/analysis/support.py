"""How far a group of themes can be trusted, from 0 to 1."""

import numpy as np
from scipy import sparse
from scipy.special import entr
lazy from sklearn.preprocessing import normalize


def compute_support(
    word_counts: sparse.csr_array, chain_counts: list[sparse.csr_array], counts: sparse.csr_array
) -> np.ndarray:
    """Return the support of (groups, words) counts, given each chain's (documents, groups)."""
    if word_counts.shape[0] == 1:
        return np.ones(1)
    signal = _compute_signal_fraction(word_counts, counts)
    if len(chain_counts) == 1:
        return signal
    # Chains that give each document its own theme agree on any grouping, even of noise.
    return np.minimum(_compute_agreement(chain_counts, counts), 2 * signal)


def _compute_agreement(
    chain_counts: list[sparse.csr_array], counts: sparse.csr_array
) -> np.ndarray:
    """Return (covariance between chains - multinomial variance) / variance, for each group.

    The variable is a group's fraction of a document, from each chain's (documents, groups) counts.
    Documents are weighted by their lengths in the corpus's `counts`.
    """
    lengths, chain_count = counts.sum(axis=1), len(chain_counts)

    def sum_squared_deviations(group_counts: sparse.csr_array) -> np.ndarray:
        squares = (1 / np.maximum(lengths, 1)) @ group_counts.power(2)
        return squares - group_counts.sum(axis=0) ** 2 / lengths.sum()

    total = sum(chain_counts[1:], chain_counts[0])
    variance = np.mean(list(map(sum_squared_deviations, chain_counts)), axis=0)
    covariance = (sum_squared_deviations(total) / chain_count - variance) / (chain_count - 1)
    fractions = total.sum(axis=0) / total.sum()
    # Chains that divide the vocabulary alike agree on this much, even in random documents.
    chance = np.count_nonzero(lengths) * fractions * (1 - fractions)
    return np.clip((covariance - chance) / np.maximum(variance, chance), 0, 1)


def _compute_signal_fraction(word_counts: sparse.csr_array, counts: sparse.csr_array) -> np.ndarray:
    """Return the fraction of the corpus's variance along each group's words that exceeds noise.

    The variance is that of the Pearson residuals of `counts`. In random documents, no direction
    has much more than (sqrt(documents) + sqrt(words))^2, the Marchenko-Pastur edge.
    """
    lengths, probabilities = counts.sum(axis=1), normalize(word_counts, "l1")
    ratios = probabilities.multiply(lengths.sum() / np.maximum(counts.sum(axis=0), 1)).tocsr()
    scores = counts @ ratios.T  # under independence, a document's mean score is its length
    squares = (1 / np.maximum(lengths, 1)) @ scores.power(2) - lengths.sum()
    norms = ratios.multiply(probabilities).sum(axis=1) - 1
    probabilities.data = entr(probabilities.data)
    effective_words = np.exp(probabilities.sum(axis=1))
    edges = (np.sqrt(np.count_nonzero(lengths)) + np.sqrt(effective_words)) ** 2
    variances = squares / np.maximum(norms, 1e-6)
    return 1 - edges / np.maximum(variances, edges)
