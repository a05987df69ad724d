"""New documents under fixed themes: their proportions, and perplexity by document completion."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from shapemask.runtime.jit import jit_noalloc
from shapemask.runtime.validation import check_array

from .counts import as_counts
from .samples import Estimate

_EM_STEPS = 40

#: Dense (themes, words) probabilities, or an estimate, whose dense form need not fit in memory
type Themes = np.ndarray | Estimate


def infer_proportions(themes: Themes, counts: sparse.csr_array, prior: np.ndarray) -> np.ndarray:
    """Return (documents, themes) proportions by EM, with `prior` as each theme's pseudo-count."""
    get_probabilities = _index_by_word(themes)
    proportions = np.empty((counts.shape[0], len(prior)))
    for document, (start, end) in enumerate(pairwise(counts.indptr)):
        probabilities = get_probabilities(counts.indices[start:end])
        proportions[document] = _fit_proportions(probabilities, counts.data[start:end], prior)
    return proportions


def completion_perplexity(components: Themes, counts: Any) -> float:
    """Return the perplexity of held-out documents under any model's themes. Lower is better.

    Half of each document's tokens, drawn with a fixed seed, set its proportions under a uniform
    prior of one pseudo-count in total; the other half are scored. Nothing but `components`, a
    (themes, words) matrix whose rows sum to 1, comes from the model.
    """
    counts = as_counts(counts)
    if isinstance(components, Estimate):
        theme_count = len(components.theme_sizes)
    else:
        check_array("components", components, (None, counts.shape[1]))
        theme_count, sums = len(components), components.sum(axis=1)
        if not theme_count or components.min() < 0 or not np.allclose(sums, 1, atol=1e-3):
            raise ValueError("each row of `components` must be probabilities that sum to 1")
    get_probabilities, prior = _index_by_word(components), np.full(theme_count, 1 / theme_count)
    rng, log_probability, scored_count = np.random.default_rng(0), 0.0, 0
    for start, end in pairwise(counts.indptr):
        tokens = rng.permutation(np.repeat(counts.indices[start:end], counts.data[start:end]))
        words, repeats = np.unique(tokens[::2], return_counts=True)
        proportions = _fit_proportions(get_probabilities(words), repeats, prior)
        words, repeats = np.unique(tokens[1::2], return_counts=True)
        log_probability += repeats @ np.log(get_probabilities(words) @ proportions)
        scored_count += int(repeats.sum())
    if not scored_count:
        raise ValueError("perplexity needs a document of at least two tokens")
    return float(np.exp(-log_probability / scored_count))


def _index_by_word(themes: Themes) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from word ids to their (words, themes) probabilities."""
    if not isinstance(themes, Estimate):
        return np.ascontiguousarray(themes.T, float).__getitem__
    by_word, scales, eta = themes.word_counts.T.tocsr(), 1 / themes.normalisers, themes.eta

    def compute_probabilities(words: np.ndarray) -> np.ndarray:
        probabilities = by_word[words].toarray()
        probabilities += eta
        probabilities *= scales
        return probabilities

    return compute_probabilities


def _fit_proportions(
    probabilities: np.ndarray, repeats: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    proportions = np.full(len(prior), 1 / len(prior))
    _run_em(probabilities, repeats.astype(float), prior, proportions, np.empty(len(prior)))
    return proportions


@jit_noalloc
def _run_em(
    probabilities: np.ndarray,
    repeats: np.ndarray,
    prior: np.ndarray,
    proportions: np.ndarray,
    evidence: np.ndarray,
) -> None:
    for _ in range(_EM_STEPS):
        for theme in range(len(prior)):
            evidence[theme] = 0
        for word in range(len(repeats)):
            row, probability = probabilities[word], 0.0
            for theme in range(len(prior)):
                probability += proportions[theme] * row[theme]
            weight = repeats[word] / probability if probability else 0.0
            for theme in range(len(prior)):
                evidence[theme] += weight * row[theme]
        total = 0.0
        for theme in range(len(prior)):
            proportions[theme] = proportions[theme] * evidence[theme] + prior[theme]
            total += proportions[theme]
        for theme in range(len(prior)):
            proportions[theme] /= total
