"""The scan of all customers. Without linkage, its steps are exact Gibbs conditionals."""

from typing import Any

import numpy as np

from shapemask.runtime.jit import jit_inline, jit_noalloc, prefetch_element

from .burst_step import Bursts, resample_burst
from .franchise import NO_TABLE, Concentrations, Franchise, has_free_dishes, has_free_tables
from .linkage import Linkage, sum_table_links
from .table_step import WordState, load_word, resample_table, reset_state, unload_word

_PREFETCH_DISTANCE, _TABLES_PER_CACHE_LINE = 6, 16


@jit_noalloc
def resample_tables(
    franchise: Franchise,
    linkage: Linkage | None,
    bursts: Bursts | None,
    hyper: Concentrations,
    state: WordState,
    rng: np.random.Generator,
    first_word: int,
    end_word: int,
    first_token: int,
    histogram: np.ndarray,
) -> int:
    """Resample the tokens of a range of words, from `first_token` on. Return the next token.

    The scan stops early if table or dish slots run out. Each finished word's counts n_kw are
    added to `histogram`.
    """
    reset_state(franchise, hyper, state)
    uniform_index = len(state.uniforms)
    for word in range(first_word, end_word):
        load_word(franchise, hyper, state, word)
        start, end = franchise.word_starts[word], franchise.word_starts[word + 1]
        entry_start = entry_end = 0  # an entry is the tokens of one word in one document
        for position in range(max(start, first_token), end):
            if uniform_index == len(state.uniforms):  # a call inside the step would be slower
                for index in range(len(state.uniforms)):
                    state.uniforms[index] = rng.random()
                uniform_index = 0
            token: Any = np.uint32(position)  # an unsigned index needs no test for wrap-around
            document, table = franchise.token_documents[token], franchise.token_table[token]
            if not (has_free_tables(franchise, document) and has_free_dishes(franchise)):
                return position
            _prefetch_tables(franchise, position)
            if linkage is not None and position >= entry_end:
                entry_start, entry_end = _find_entry(franchise, position, start, end)
                sum_table_links(franchise, linkage, token, state.table_links)
            if table != NO_TABLE:
                resample_table(
                    franchise,
                    linkage,
                    hyper,
                    state,
                    rng,
                    token,
                    state.uniforms[np.uint32(uniform_index)],
                )
                uniform_index += 1
            if bursts is not None:
                if position >= entry_end:
                    entry_start, entry_end = _find_entry(franchise, position, start, end)
                resample_burst(
                    franchise, linkage, bursts, hyper, state, rng, entry_start, entry_end
                )
        unload_word(franchise, hyper, state, histogram)
    return franchise.word_starts[end_word]


@jit_inline
def _prefetch_tables(franchise: Franchise, position: int) -> None:
    """Load a later token's restaurant. Consecutive tokens' restaurants are far apart in memory."""
    last = len(franchise.token_documents) - 1
    document = franchise.token_documents[np.uint32(min(position + _PREFETCH_DISTANCE, last))]
    for offset in (0, _TABLES_PER_CACHE_LINE):
        prefetch_element(franchise.table_size, franchise.table_starts[document] + offset)
        prefetch_element(franchise.table_dish, franchise.table_starts[document] + offset)


@jit_inline
def _find_entry(franchise: Franchise, token: int, start: int, end: int) -> tuple[int, int]:
    """Return the range of tokens, within `start` to `end`, that share the document of `token`."""
    documents, first, last = franchise.token_documents, token, token
    while first > start and documents[first - 1] == documents[token]:
        first -= 1
    while last + 1 < end and documents[last + 1] == documents[token]:
        last += 1
    return first, last + 1
