"""The Dependent HDP's links between customers.

A seated customer q links to a word w by log(1 + C(w, w_q) D_q). Links are stored in fixed point,
so that each dish's running sums cannot drift. An entry is one word in one document.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from shapemask.runtime.jit import jit_inline, jit_noalloc

from .franchise import NO_TABLE, Franchise
from .views import group_customers

_NO_DISH = 2**32 - 1


class Linkage(NamedTuple):
    """Links laid out for sampling. Only the last four fields differ between chains."""

    token_entry: np.ndarray  # (tokens,)
    entry_starts: np.ndarray  # (entries + 1,), each entry's first token
    # The acquaintances of each word, as CSR
    acquaintance_starts: np.ndarray
    acquaintances: np.ndarray
    # Where each entry's links to those words start. Entries of equal word and D share them.
    link_starts: np.ndarray
    links: np.ndarray
    # The entries of the same document that link to each entry's word, as CSR
    neighbour_starts: np.ndarray
    neighbours: np.ndarray  # (links, 3): first token, token count, link
    self_links: np.ndarray  # (entries,), from a customer to its own word
    # The fixed-point unit divided by n**damping, for n customers
    table_scale: np.ndarray
    dish_scale: np.ndarray
    dish_links: np.ndarray  # (words, dish slots), summed over each dish's customers
    linked_dish: np.ndarray  # (tokens,), the dish whose sums include the token
    within_links: np.ndarray  # (tokens,), from all customers of the token's table to its word
    grouped_tokens: np.ndarray  # (customers,), table by table

    @classmethod
    def from_counts(
        cls,
        counts: sparse.csr_array,
        acquaintance: sparse.csr_array,
        cardinality: np.ndarray,
        table_damping: float,
        dish_damping: float,
    ) -> Self:
        """Lay out the links of a corpus, given C and the D of each stored count."""
        documents = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        by_word = np.argsort(counts.indices, kind="stable")
        words, sizes, documents = counts.indices[by_word], counts.data[by_word], documents[by_word]
        levels, entry_levels = np.unique(cardinality[by_word], return_inverse=True)
        keys, entry_keys = np.unique(words * np.int64(len(levels)) + entry_levels, False, True)
        key_words, key_levels = np.divmod(keys, len(levels))
        key_starts = np.append(0, np.cumsum(np.diff(acquaintance.indptr)[key_words]))
        # The finest unit at which one dish of all customers still fits 32 bits
        unit = max((acquaintance @ counts.sum(axis=0)).max(), 1) / 2**30
        linkage = cls(
            token_entry=np.repeat(np.arange(counts.nnz, dtype=np.uint32), sizes),
            entry_starts=np.append(0, np.cumsum(sizes)).astype(np.uint32),
            acquaintance_starts=acquaintance.indptr.astype(np.int64),
            acquaintances=acquaintance.indices.astype(np.uint32),
            link_starts=key_starts[entry_keys],
            links=np.empty(key_starts[-1], np.int32),
            neighbour_starts=np.zeros(counts.nnz + 1, np.int64),
            neighbours=np.empty((0, 3), np.uint32),
            self_links=np.zeros(counts.nnz, np.int32),
            table_scale=unit / _damp_sizes(counts.sum(axis=1).max(), table_damping),
            dish_scale=unit / _damp_sizes(counts.sum(), dish_damping),
            dish_links=np.empty((0, 0), np.int32),
            linked_dish=np.empty(0, np.uint32),
            within_links=np.empty(0, np.int32),
            grouped_tokens=np.empty(0, np.uint32),
        )
        _compute_links(linkage, acquaintance.data, key_words, levels[key_levels], unit)

        # Neighbours are sorted by token count, which makes the loop over their tokens predictable.
        by_document = np.argsort((documents << 32) + sizes, kind="stable")
        layout = counts.indptr.astype(np.int64), by_document, words.astype(np.int64)
        _list_neighbours(linkage, *layout, np.full(counts.shape[1], -1))
        starts = np.append(0, np.cumsum(linkage.neighbour_starts[:-1]))
        linkage = linkage._replace(
            neighbour_starts=starts.copy(), neighbours=np.empty((starts[-1], 3), np.uint32)
        )
        _list_neighbours(linkage, *layout, np.full(counts.shape[1], -1))
        return linkage._replace(neighbour_starts=starts)

    def update_sums(self, franchise: Franchise, table_links: np.ndarray) -> Self:
        """Return the linkage with the sums that dish steps need, for the franchise's seating.

        The sums are updated in place, unless the number of dish slots has changed. `table_links`
        is working space.
        """
        linkage, shape = self, (len(franchise.word_starts) - 1, len(franchise.dish_ids))
        if self.dish_links.shape != shape:
            linkage = self._replace(
                dish_links=np.zeros(shape, np.int32),
                linked_dish=np.full(len(self.token_entry), _NO_DISH, np.uint32),
                within_links=np.zeros(len(self.token_entry), np.int32),
            )
        _update_sums(franchise, linkage, table_links)
        return linkage._replace(grouped_tokens=group_customers(franchise, as_words=False).values)


def _damp_sizes(max_size: int, damping: float) -> np.ndarray:
    return np.append(np.inf, np.arange(1.0, max_size + 1) ** damping)  # no customers, no link


@jit_noalloc
def _compute_links(
    linkage: Linkage, strengths: np.ndarray, words: np.ndarray, levels: np.ndarray, unit: float
) -> None:
    link = 0
    for key in range(len(words)):
        starts = linkage.acquaintance_starts
        for index in range(starts[words[key]], starts[words[key] + 1]):
            linkage.links[link] = int(math.log1p(strengths[index] * levels[key]) / unit + 0.5)
            link += 1


@jit_noalloc
def _list_neighbours(
    linkage: Linkage,
    document_starts: np.ndarray,
    by_document: np.ndarray,
    entry_words: np.ndarray,
    word_entry: np.ndarray,
) -> None:
    """Advance each entry's `neighbour_starts` past its neighbours; store them if there is room."""
    for document in range(len(document_starts) - 1):
        entries = by_document[document_starts[document] : document_starts[document + 1]]
        for entry in entries:
            word_entry[entry_words[entry]] = entry
        for source in entries:
            start = linkage.acquaintance_starts[entry_words[source]]
            others = linkage.acquaintances[
                start : linkage.acquaintance_starts[entry_words[source] + 1]
            ]
            for rank in range(len(others)):
                target = word_entry[others[rank]]
                if target >= 0:
                    index = linkage.neighbour_starts[target]
                    linkage.neighbour_starts[target] += 1
                    if len(linkage.neighbours):
                        link = linkage.links[linkage.link_starts[source] + rank]
                        first_token = linkage.entry_starts[source]
                        linkage.neighbours[index, 0] = first_token
                        linkage.neighbours[index, 1] = (
                            linkage.entry_starts[source + 1] - first_token
                        )
                        linkage.neighbours[index, 2] = link
                        if target == source:
                            linkage.self_links[source] = link
        for entry in entries:
            word_entry[entry_words[entry]] = -1


@jit_inline
def sum_table_links(franchise: Franchise, linkage: Linkage, token: int, links: np.ndarray) -> None:
    """Fill `links` with the sum of each table's links to the word of `token`, in its restaurant."""
    document, entry = franchise.token_documents[token], linkage.token_entry[token]
    first = franchise.table_starts[document]
    for offset in range(franchise.table_starts[document + 1] - first):
        links[offset] = 0
    for index in range(linkage.neighbour_starts[entry], linkage.neighbour_starts[entry + 1]):
        neighbour = linkage.neighbours[np.uint64(index)]
        customer, end = neighbour[0], np.uint32(neighbour[0] + neighbour[1])
        while customer < end and franchise.token_table[customer] != NO_TABLE:
            links[np.uint32(franchise.token_table[customer] - first)] += neighbour[2]
            customer = np.uint32(customer + 1)


@jit_noalloc
def _update_sums(franchise: Franchise, linkage: Linkage, table_links: np.ndarray) -> None:
    for word in range(len(franchise.word_starts) - 1):
        for token in range(franchise.word_starts[word], franchise.word_starts[word + 1]):
            table, dish = franchise.token_table[token], _NO_DISH
            if table != NO_TABLE:
                if token == linkage.entry_starts[linkage.token_entry[token]]:
                    sum_table_links(franchise, linkage, token, table_links)
                first = franchise.table_starts[franchise.token_documents[token]]
                linkage.within_links[token] = table_links[table - first]
                dish = franchise.table_dish[table]
            move_links(linkage, token, word, dish)


@jit_inline
def move_links(linkage: Linkage, token: int, word: int, dish: int) -> None:
    """Make the running sums count `token` under `dish`."""
    old, new = linkage.linked_dish[token], np.uint32(dish)
    if old != new:
        start, end = linkage.acquaintance_starts[word], linkage.acquaintance_starts[word + 1]
        others = linkage.acquaintances[start:end]
        links = linkage.links[linkage.link_starts[linkage.token_entry[token]] :]
        for rank in range(len(others)):
            if old != _NO_DISH:
                linkage.dish_links[others[rank], old] -= links[rank]
            if new != _NO_DISH:
                linkage.dish_links[others[rank], new] += links[rank]
        linkage.linked_dish[token] = new
