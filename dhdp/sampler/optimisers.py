"""Burn-in optimisers that change the number of themes. They are not exact moves."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from .franchise import Franchise
from .theme_state import ThemeState
from .views import WordDishes

_SEED_COUNT = 400
_CANDIDATE_COUNT, _EM_STEPS = 8, 20
_MIN_CANDIDATE_RATIO = 0.5  # a much smaller theme would take a theme's words, not its meaning
_MAX_FAILURES = 10
_TABLE_BONUS = 2.0  # about the log prior that a table gains by joining a commoner dish


def lacks_themes(franchise: Franchise) -> bool:
    return bool(np.count_nonzero(franchise.dish_size) < _SEED_COUNT // 2)


def seed_themes(state: ThemeState) -> bool:
    """Divide each very large theme's documents among new themes. Return whether any was divided.

    A chain removes spare themes readily, but seldom finds missing ones: a theme of one table
    rarely survives beside a broad one. So every chain is given spare themes.
    """
    sizes, is_changed = state.franchise.dish_size, False
    for theme in np.flatnonzero(sizes):
        tokens = np.flatnonzero(state.token_theme == theme)
        documents, indices = np.unique(state.franchise.token_documents[tokens], return_inverse=True)
        count = min(int(_SEED_COUNT * (sizes[theme] / sizes.sum())), len(documents))
        if count > 1:
            state.weights[theme] /= count
            seeds = [int(theme), *(state.add_theme(state.weights[theme]) for _ in range(count - 1))]
            state.token_theme[tokens] = state.rng.permutation(np.resize(seeds, len(documents)))[
                indices
            ]
            is_changed = True
    return is_changed


def absorb_themes(state: ThemeState, min_size: float) -> bool:
    """Dissolve the themes that a mixture of others predicts. Return whether any was dissolved.

    Themes of at least `min_size` customers are tried from the smallest, until many in a row stay.
    """
    franchise, eta = state.franchise, state.hyper.eta
    sizes = franchise.dish_size
    by_word = WordDishes.from_franchise(franchise, has_room=False).to_matrix(len(sizes))
    by_theme, word_totals = by_word.T.tocsr(), by_word.sum(axis=1)
    masses, scales = sizes + by_word.shape[0] * eta, 1 / np.sqrt(np.maximum(sizes, 1))
    is_stale, failure_count = sizes < min_size, 0
    for theme in np.argsort(sizes, kind="stable"):
        if is_stale[theme] or failure_count >= _MAX_FAILURES:
            continue
        row = slice(*by_theme.indptr[theme : theme + 2])
        words, counts = by_theme.indices[row], by_theme.data[row]
        rows = by_word[words]
        overlaps = (counts / word_totals[words]) @ rows * scales
        overlaps[sizes < _MIN_CANDIDATE_RATIO * sizes[theme]] = overlaps[theme] = 0
        others = np.argsort(-overlaps, kind="stable")[:_CANDIDATE_COUNT]
        others = others[overlaps[others] > 0]
        failure_count += 1
        if not len(others):
            continue
        weights, shares = _fit_mixture(rows[:, others], counts, masses[others], eta)
        # The mixture is as certain as one theme of this mass, and gives the prior of the words.
        mass = 1 / np.sum(weights**2 / masses[others])
        gain = _compute_log_evidence(counts, mass * shares.sum(axis=0), mass)
        gain -= _compute_log_evidence(counts, eta, by_word.shape[0] * eta)
        if gain + _TABLE_BONUS * franchise.dish_tables[theme] > 0:
            _reassign_customers(state, theme, others, words, shares)
            is_stale[others], scales[theme], failure_count = True, 0, 0
    return not scales.all()


def _fit_mixture(
    other_counts: sparse.csr_array, counts: np.ndarray, masses: np.ndarray, eta: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mixture weights that best predict `counts`, and its (themes, words) terms."""
    probabilities = (other_counts.toarray().T + eta) / masses[:, None]
    weights = np.full(len(masses), 1 / len(masses))
    for _ in range(_EM_STEPS):
        weights *= probabilities @ (counts / (weights @ probabilities)) / counts.sum()
    return weights, weights[:, None] * probabilities


def _compute_log_evidence(counts: np.ndarray, priors: np.ndarray | float, mass: float) -> float:
    """Return the log probability of a sequence of words under a Dirichlet prior of this mass."""
    by_word = np.sum(gammaln(priors + counts) - gammaln(priors))
    return by_word - gammaln(mass + counts.sum()) + gammaln(mass)


def _reassign_customers(
    state: ThemeState, theme: int, others: np.ndarray, words: np.ndarray, shares: np.ndarray
) -> None:
    tokens = np.flatnonzero(state.token_theme == theme)
    bounds = np.cumsum(shares, axis=0)[:, np.searchsorted(words, state.find_words(tokens))]
    choices = np.sum(bounds < state.rng.random(len(tokens)) * bounds[-1], axis=0)
    state.token_theme[tokens] = others[choices]
    for other, count in zip(others, np.bincount(choices, minlength=len(others)), strict=True):
        state.weights[other] += state.weights[theme] * count / len(tokens)
