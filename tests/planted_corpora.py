"""Corpora whose themes are known."""

import numpy as np


def plant_themes(theme_count, document_count, length, word_count, alpha=0.2, seed=0):
    """Return the counts, the (themes, words) probabilities and the documents' proportions."""
    rng = np.random.default_rng(seed)
    themes = rng.dirichlet(np.full(word_count, 0.1), theme_count)
    proportions = rng.dirichlet(np.full(theme_count, alpha), document_count)
    return rng.multinomial(length, proportions @ themes), themes, proportions


def draw_bursty_documents(document_count=60):
    """Return documents that share one distribution, and repeat each of 20 draws many times."""
    rng = np.random.default_rng(0)
    draws = rng.multinomial(20, np.full(400, 1 / 400), document_count)
    return draws * rng.geometric(0.1, draws.shape)
