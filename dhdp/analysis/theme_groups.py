"""Groups of themes: their words, their proportions in documents, and their support."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
lazy from sklearn.preprocessing import normalize

from shapemask.runtime.jit import jit_kernel

from ..sampler.completion import infer_proportions
from ..sampler.corpus import validate_new_data, warn_of_unknown_documents
from ..sampler.hdp import HDP
from .summaries import RankedRows, compute_coherence, find_top_documents, find_top_words
from .support import compute_support

BACKGROUND = -1  # the group index of a theme in the background

_EM_STEPS = 30
_SEED_WEIGHT = 20  # relative to the themes' own counts


@dataclass(frozen=True, eq=False, repr=False)
class ThemeGroups:
    """A cut of a `ThemeTree`, with the largest group first.

    Attributes
    ----------
    components : (groups, words) array
        Rows sum to 1.
    proportions : (documents, groups) array
        Of the training documents' tokens outside the background. Rows sum to 1.
    support : (groups,) array
        From 0 to 1: the fraction of a group's variance between documents that the chains agree
        on, and that exceeds chance. With one chain, the fraction that noise could not produce.
    sizes : (groups,) array
        Tokens.
    theme_groups : list of (themes,) arrays
        For each chain, the group of each theme of its estimate, or -1 for the background.
    word_counts, document_counts : (groups, words) and (documents, groups) CSR arrays
    prior_counts : (groups,) array
    background_counts : (1, words) CSR array
        It has no entries if there is no background.
    background_prior : float
    """

    model: HDP
    word_counts: sparse.csr_array
    document_counts: sparse.csr_array
    prior_counts: np.ndarray
    background_counts: sparse.csr_array
    background_prior: float
    support: np.ndarray
    theme_groups: list[np.ndarray]

    def __len__(self) -> int:
        return len(self.support)

    @property
    def sizes(self) -> np.ndarray:
        return self.document_counts.sum(axis=0)

    @property
    def components(self) -> np.ndarray:
        return self._smooth_counts(self.word_counts)

    @property
    def proportions(self) -> np.ndarray:
        return normalize(self.document_counts.toarray() + self.prior_counts, "l1", copy=False)

    def transform(self, X: Any) -> np.ndarray:
        """Return the (documents, groups) proportions of new documents."""
        counts = validate_new_data(self.model, X)
        warn_of_unknown_documents(self.model, X, counts)
        word_counts, prior_counts = self.word_counts, self.prior_counts
        if self.background_counts.nnz:
            word_counts = sparse.vstack([word_counts, self.background_counts])
            prior_counts = np.append(prior_counts, self.background_prior)
        proportions = infer_proportions(self._smooth_counts(word_counts), counts, prior_counts)
        return normalize(proportions[:, : len(self)], "l1")

    def top_words(self, n_words: int = 10) -> RankedRows:
        """Return each group's most probable words, as `dhdp.top_words` does for themes."""
        return find_top_words(self.word_counts, n_words, self.model.vocabulary_)

    def top_documents(self, n_documents: int = 5) -> RankedRows:
        """Return the indices of each group's training documents with the highest proportions."""
        return find_top_documents(self.document_counts, n_documents, self.prior_counts)

    def coherence(self, n_words: int = 10) -> np.ndarray:
        """Return each group's NPMI in the training corpus; see `dhdp.coherence`."""
        return compute_coherence(self.word_counts, self.model.counts_, n_words)

    def find_themes(self, group: int) -> np.ndarray:
        """Return the indices of the first chain's themes in `group`, or with -1, the background."""
        return np.flatnonzero(self.theme_groups[0] == group)

    def find_largest_groups(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each training document's largest group, and that group's proportion."""
        counts = self.document_counts.copy()
        counts.data += self.prior_counts[counts.indices]
        # Among the groups without tokens in a document, the one with the largest prior leads.
        maxima, fallback = counts.max(axis=1).toarray(), self.prior_counts.argmax()
        groups = np.where(maxima >= self.prior_counts[fallback], counts.argmax(axis=1), fallback)
        totals = self.document_counts.sum(axis=1) + self.prior_counts.sum()
        return groups, np.maximum(maxima, self.prior_counts[fallback]) / totals

    def _smooth_counts(self, word_counts: sparse.csr_array) -> np.ndarray:
        return normalize(word_counts.toarray() + self.model.chains_[0].hyper.eta, "l1", copy=False)


def combine_themes(
    model: HDP, theme_groups: np.ndarray, seed_groups: np.ndarray | None = None
) -> ThemeGroups:
    """Return the groups that `theme_groups` assigns to the themes of all chains, in chain order.

    With `seed_groups`, EM starts with most of each document's tokens in its seed group.
    """
    estimates = [model.estimate(chain) for chain in range(len(model.chains_))]
    ends = np.cumsum([len(estimate.prior_counts) for estimate in estimates])
    chain_groups = np.split(theme_groups, ends[:-1])
    indicators = sparse.eye_array(theme_groups.max() + 2, format="csr")  # the background is last
    chains = [
        (one, indicators[groups]) for one, groups in zip(estimates, chain_groups, strict=True)
    ]
    chain_documents = [one.document_counts @ members for one, members in chains]
    prior_counts = np.mean([one.prior_counts @ members for one, members in chains], axis=0)
    word_counts = sum(members.T.tocsr() @ one.word_counts for one, members in chains)
    document_counts = sum(chain_documents)
    if seed_groups is not None:
        seeds = _SEED_WEIGHT * len(chains) * indicators[seed_groups]
        word_counts += seeds.T.tocsr() @ model.counts_
        document_counts += sparse.diags_array(model.counts_.sum(axis=1), dtype=float) @ seeds
    word_counts, document_counts = _refine_counts(model.counts_, word_counts, document_counts)
    order = np.argsort(-document_counts.sum(axis=0)[:BACKGROUND], kind="stable")
    ranks = np.append(np.argsort(order), BACKGROUND)
    chain_documents = [counts[:, order] for counts in chain_documents]
    support = compute_support(word_counts[order], chain_documents, model.counts_)
    return ThemeGroups(
        model,
        word_counts[order],
        document_counts[:, order],
        prior_counts[order],
        word_counts[[BACKGROUND]],
        prior_counts[BACKGROUND],
        support,
        [ranks[groups] for groups in chain_groups],
    )


def _refine_counts(
    counts: sparse.csr_array, word_counts: sparse.csr_array, document_counts: sparse.csr_array
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Reassign the corpus's tokens among the groups by EM. Zero counts stay zero."""
    by_word, by_document = word_counts.T.tocsr(), document_counts.copy()
    corpus, words, documents = (
        (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data.astype(float))
        for matrix in (counts, by_word, by_document)
    )
    group_count = by_word.shape[1]
    for _ in range(_EM_STEPS):
        sizes = np.bincount(words[1], words[2], group_count)
        probabilities = words[2] / np.maximum(sizes, np.finfo(float).tiny)[words[1]]
        words[2].fill(0)
        _assign_tokens(corpus, words, documents, probabilities, np.zeros((2, group_count)))
    by_word.data, by_document.data = words[2], documents[2]
    return by_word.T.tocsr(), by_document


type _Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR array's indptr, indices and data


@jit_kernel
def _assign_tokens(
    corpus: _Rows, words: _Rows, documents: _Rows, probabilities: np.ndarray, buffers: np.ndarray
) -> None:
    """Add each token's posterior over groups to `words`, and replace `documents` by their sums."""
    entry_starts, entry_words, entry_counts = corpus
    word_starts, word_groups, word_counts = words
    document_starts, document_groups, document_counts = documents
    weights, sums = buffers[0], buffers[1]
    for document in range(len(entry_starts) - 1):
        for cell in range(document_starts[document], document_starts[document + 1]):
            weights[document_groups[cell]] = document_counts[cell]
        for entry in range(entry_starts[document], entry_starts[document + 1]):
            start, end = word_starts[entry_words[entry]], word_starts[entry_words[entry] + 1]
            evidence = 0.0
            for cell in range(start, end):
                evidence += weights[word_groups[cell]] * probabilities[cell]
            scale = entry_counts[entry] / evidence
            for cell in range(start, end):
                tokens = scale * weights[word_groups[cell]] * probabilities[cell]
                word_counts[cell] += tokens
                sums[word_groups[cell]] += tokens
        for cell in range(document_starts[document], document_starts[document + 1]):
            group = document_groups[cell]
            document_counts[cell], weights[group], sums[group] = sums[group], 0, 0
