"""A burn-in optimiser for long documents over few words: backward elimination of themes by EM.

Such documents pin their themes down, so Gibbs steps take thousands of sweeps to dissolve a blend
or a fragment of the true themes. Their dense count matrix is small, which makes EM cheap.
"""

import numpy as np

from .franchise import NO_TABLE
from .theme_state import ThemeState

_MAX_COST = 128  # themes² × documents × words, relative to the number of tokens
_MIN_THEME_SIZE = 10
_MIN_FRACTION = 0.005  # of the customers; removing only smaller themes is left to Gibbs steps
_TRIAL_STEPS, _REFIT_STEPS = 5, 100
_SMOOTHING = 0.01  # lets EM move an entry that the sampler has left at zero

type Factors = tuple[np.ndarray, np.ndarray]  # (documents, themes) and (themes, words) counts


def eliminate_themes(state: ThemeState) -> bool:
    """Remove themes while the refitted rest explain the corpus. Return whether any was removed."""
    franchise = state.franchise
    themes = np.flatnonzero(franchise.dish_size >= _MIN_THEME_SIZE)
    shape = len(franchise.table_ends), len(franchise.word_starts) - 1
    cell_count = shape[0] * shape[1] / len(state.token_theme)  # per token
    if len(themes) < 2 or cell_count > 1 or len(themes) ** 2 * cell_count > _MAX_COST:
        return False
    tokens = np.flatnonzero(state.token_theme != NO_TABLE)
    documents, words = franchise.token_documents[tokens], state.find_words(tokens)
    token_themes, slot_count = state.token_theme[tokens], len(franchise.dish_size)
    counts = _count_pairs(documents, words, shape)
    factors = (
        _count_pairs(documents, token_themes, (shape[0], slot_count))[:, themes],
        _count_pairs(token_themes, words, (slot_count, shape[1]))[themes],
    )
    log_likelihood, factors = _run_em(counts, factors, _REFIT_STEPS)
    is_changed = False
    while len(themes) > 1:
        trials = [
            _run_em(
                counts, (np.delete(factors[0], i, 1), np.delete(factors[1], i, 0)), _TRIAL_STEPS
            )
            for i in range(len(themes))
        ]
        best = int(np.argmax([trial[0] for trial in trials]))
        refitted = _run_em(counts, trials[best][1], _REFIT_STEPS)
        # The Bayesian information criterion for the documents and words that the theme uses
        used_count = 1 + np.sum(factors[0][:, best] > 1) + np.sum(factors[1][best] > 1)
        penalty = used_count / 2 * np.log1p(len(tokens) / used_count)
        if refitted[0] < log_likelihood - penalty:
            break
        is_changed |= franchise.dish_size[themes[best]] >= _MIN_FRACTION * len(tokens)
        (log_likelihood, factors), themes = refitted, np.delete(themes, best)
    if not is_changed:
        return False

    entry_words, entry_documents = np.nonzero(counts.T)  # in the order of the tokens
    weights = factors[0][entry_documents] * _normalise_rows(factors[1]).T[entry_words]
    draws = state.rng.multinomial(counts[entry_documents, entry_words], _normalise_rows(weights))
    state.token_theme[tokens] = np.repeat(np.tile(themes, len(draws)), draws.ravel())
    for theme, size in zip(themes, draws.sum(axis=0), strict=True):
        state.weights[theme] = size / len(tokens)
    return True


def _run_em(counts: np.ndarray, factors: Factors, step_count: int) -> tuple[float, Factors]:
    """Return the log likelihood and the expected counts, after `step_count` steps."""
    for _ in range(step_count):
        proportions, components = (_normalise_rows(factor + _SMOOTHING) for factor in factors)
        probabilities = proportions @ components
        ratios = counts / probabilities
        factors = proportions * (ratios @ components.T), components * (proportions.T @ ratios)
    return float(np.vdot(counts, np.log(probabilities))), factors


def _count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    cells = np.ravel_multi_index((rows, columns), shape)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def _normalise_rows(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=1, keepdims=True)
