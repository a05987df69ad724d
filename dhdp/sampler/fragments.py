"""A burn-in optimiser that joins fragments: themes that divide one theme's words between them.

Fragments occur in the same documents, in about the same ratio. Their words differ, so neither
predicts the other's, and split-merge moves seldom join them.
"""

import numpy as np
from scipy import sparse

from .franchise import find_table_documents
from .theme_state import ThemeState

_MIN_FRACTION = 0.005  # of the customers
_MIN_OVERLAP = 0.7  # the Bhattacharyya coefficient of two themes' distributions over documents
_GAIN_PER_WORD = 0.5  # the sampler chose each word's theme, which favours two themes by chance


def join_fragments(state: ThemeState) -> bool:
    """Merge large themes that predict no better apart than together. Return whether any merged."""
    franchise, sizes = state.franchise, state.franchise.dish_size
    themes = np.flatnonzero(sizes >= _MIN_FRACTION * sizes.sum())
    tables = np.flatnonzero(franchise.table_size)
    dishes, documents = franchise.table_dish[tables], find_table_documents(franchise, tables)
    fractions = franchise.table_size[tables] / sizes[dishes]
    shape = len(sizes), len(franchise.table_ends)
    roots = sparse.csr_array((fractions, (dishes, documents)), shape)[themes].sqrt()
    overlaps = np.triu((roots @ roots.T).toarray(), 1)
    merged: set[int] = set()
    for pair in themes[np.argwhere(overlaps >= _MIN_OVERLAP)].tolist():
        smaller, larger = sorted(pair, key=sizes.__getitem__)
        if merged.isdisjoint(pair) and _are_fragments(state, pair):
            state.token_theme[state.token_theme == smaller] = larger
            state.weights[larger] += state.weights[smaller]
            merged.update(pair)
    return bool(merged)


def _are_fragments(state: ThemeState, pair: list[int]) -> bool:
    """Compare the leave-one-out predictions of two themes' words, apart and together."""
    franchise, (alpha, _, eta) = state.franchise, state.hyper
    tokens = np.flatnonzero(np.isin(state.token_theme, pair))
    sides, words = state.token_theme[tokens, None] == pair, state.find_words(tokens)

    def count_others(keys: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(keys, side) for side in sides.T])[keys] - sides

    word_counts, sizes = count_others(words), sides.sum(axis=0) - sides
    priors = count_others(franchise.token_documents[tokens]) + alpha * np.take(state.weights, pair)
    mass = (len(franchise.word_starts) - 1) * eta
    apart = np.average((word_counts + eta) / (sizes + mass), axis=1, weights=priors)
    together = (word_counts.sum(axis=1) + eta) / (len(tokens) - 1 + mass)
    return np.log(apart / together).sum() < _GAIN_PER_WORD * len(np.unique(words))
