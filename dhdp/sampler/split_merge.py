"""Split-merge moves that reassign single customers.

Two tokens are drawn as anchors, often of one word, so that they tend to belong to similar
themes. If they share a theme, the move proposes to split it; otherwise, to merge their themes. A
split assigns the customers one by one. The Metropolis-Hastings test keeps the chain exact.

Reference: Dahl, "Sequentially-allocated merge-split sampler" (2005).
"""

import math

import numpy as np
from scipy.special import betaln

from .allocation import ANCHOR, FREE, Division, allocate_customers, compute_log_odds
from .franchise import NO_TABLE
from .theme_state import ThemeState

_SAME_WORD_PROBABILITY = 0.5
# A proposal with more customers than both limits is made less often, in inverse proportion.
_CUSTOMER_LIMIT, _CORPUS_FRACTION_LIMIT = 10_000, 0.1


def propose_split_merge(state: ThemeState) -> None:
    """Make one proposal, and apply it if it is accepted."""
    rng, anchors = state.rng, _draw_anchors(state)
    left, right = state.token_theme[anchors].tolist()
    if anchors[0] == anchors[1] or NO_TABLE in (left, right):
        return
    is_split = left == right
    tokens = np.flatnonzero((state.token_theme == left) | (state.token_theme == right))
    limit = max(_CUSTOMER_LIMIT, _CORPUS_FRACTION_LIMIT * len(state.token_theme))
    if rng.random() * len(tokens) > limit:
        return

    weight = state.weights[left] + (0 if is_split else state.weights[right])
    tokens, division = _build_division(state, tokens, anchors, weight)
    targets = np.where(is_split, FREE, state.token_theme[tokens] == right).astype(np.int8)
    targets[tokens == anchors[0]], targets[tokens == anchors[1]] = ANCHOR, ANCHOR + 1
    log_proposal = allocate_customers(division, targets, rng)

    # A split draws the right theme's fraction of the weight from a beta distribution.
    left_count, right_count = division.document_counts.tolist()
    fraction = rng.beta(right_count, left_count) if is_split else state.weights[right] / weight
    if not 0 < fraction < 1:  # by rounding
        return
    log_proposal += (right_count - 1) * math.log(fraction) - betaln(right_count, left_count)
    log_proposal += (left_count - 1) * math.log1p(-fraction)
    # The prior density of the weights, times the Jacobian of dividing one weight in two
    log_prior = math.log(state.hyper.gamma / (fraction * (1 - fraction)))
    log_ratio = log_prior + compute_log_odds(division, fraction) - log_proposal
    if math.log1p(-rng.random()) >= (log_ratio if is_split else -log_ratio):
        return

    # The larger side keeps its theme's id.
    smaller = int(division.sizes[1] <= division.sizes[0])
    if is_split:
        moved_weight = weight * (fraction if smaller else 1 - fraction)
        state.weights[left] = weight * (1 - fraction if smaller else fraction)
        target = state.add_theme(moved_weight)
    else:
        target = left if smaller else right
        state.weights[target] = weight
    state.token_theme[tokens[division.sides == smaller]] = target


def _draw_anchors(state: ThemeState) -> np.ndarray:
    """Draw two tokens. Their distribution depends only on the corpus."""
    word_starts, rng = state.franchise.word_starts, state.rng
    first = rng.integers(word_starts[-1])
    word = np.searchsorted(word_starts, first, side="right") - 1
    is_same_word = rng.random() < _SAME_WORD_PROBABILITY
    bounds = word_starts[[word, word + 1] if is_same_word else [0, -1]]
    return np.array([first, rng.integers(*bounds)])


def _build_division(
    state: ThemeState, tokens: np.ndarray, anchors: np.ndarray, weight: float
) -> tuple[np.ndarray, Division]:
    """Order `tokens` by document, with the anchors' documents first and the rest at random."""
    documents, words = state.franchise.token_documents[tokens], state.find_words(tokens)
    ranks = 2 + state.rng.permutation(len(state.franchise.table_ends))
    ranks[state.franchise.token_documents[anchors]] = 0, 1
    keys = (2 * ranks[documents] + (tokens != anchors[0]) * (tokens != anchors[1])) << 32
    order = np.sort(keys + np.arange(len(tokens))) & (2**32 - 1)
    documents = documents[order]
    starts = np.flatnonzero(np.concatenate([[True], documents[1:] != documents[:-1], [True]]))
    division = Division(
        words[order],
        np.empty(len(order), np.int8),
        starts,
        np.zeros((len(state.franchise.word_starts) - 1, 2), np.int32),
        np.zeros(2, np.int64),
        np.zeros(2, np.int64),
        state.hyper.alpha * weight,
        state.hyper.eta,
    )
    return tokens[order], division
