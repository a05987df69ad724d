"""Drawing a table for a customer: equations 3.10 and 3.11.

Customers are visited word by word. The current word's probability under every dish is then one
cached row, and a customer costs one pass over the tables of its restaurant.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from shapemask.runtime.jit import jit_inline

from .franchise import (
    TABLE_BLOCK,
    TABLE_COUNT,
    Concentrations,
    Franchise,
    add_tables,
    count_word,
    open_dish,
)
from .linkage import Linkage
from .weights import find_index


class WordState(NamedTuple):
    """The current word under each dish, and working space for one restaurant's tables."""

    counts: np.ndarray  # (dish slots,), n_kw
    likelihoods: np.ndarray  # (dish slots,), f_k(w) = (n_kw + eta) / (n_k + V eta)
    dish_weights: np.ndarray  # (dish slots,), m_k f_k(w)
    dish_total: np.ndarray  # (1,), the running sum of `dish_weights`
    # The dishes that have served the word since it was loaded: a list, its length, and flags
    listed_dishes: np.ndarray
    listed_count: np.ndarray
    is_listed: np.ndarray
    table_weights: np.ndarray  # (most table slots of a restaurant,)
    table_links: np.ndarray  # the same; the sum of each table's links to the word
    uniforms: np.ndarray

    @classmethod
    def from_franchise(cls, franchise: Franchise) -> Self:
        dish_slots, table_slots = len(franchise.dish_ids), np.diff(franchise.table_starts).max()
        return cls(
            np.zeros(dish_slots, np.int32),
            np.zeros(dish_slots),
            np.zeros(dish_slots),
            np.zeros(1),
            np.zeros(dish_slots + 1, np.uint32),
            np.zeros(1, np.uint32),
            np.zeros(dish_slots, np.bool),
            np.zeros(table_slots),
            np.zeros(table_slots, np.int64),
            np.zeros(min(len(franchise.token_table), 256)),
        )


@jit_inline
def compute_likelihood(franchise: Franchise, hyper: Concentrations, count: int, size: int) -> float:
    return (count + hyper.eta) / (size + (len(franchise.word_starts) - 1) * hyper.eta)


@jit_inline
def update_dish(franchise: Franchise, hyper: Concentrations, state: WordState, dish: int) -> float:
    """Recompute the word's probability under `dish`. Return the change in the dish's weight."""
    likelihood = compute_likelihood(franchise, hyper, state.counts[dish], franchise.dish_size[dish])
    old_weight, weight = state.dish_weights[dish], franchise.dish_tables[dish] * likelihood
    state.likelihoods[dish], state.dish_weights[dish] = likelihood, weight
    return weight - old_weight


@jit_inline
def reset_state(franchise: Franchise, hyper: Concentrations, state: WordState) -> None:
    """Set `state` to a word without customers. This also discards the running sum's rounding."""
    total = 0.0
    for dish in range(len(state.counts)):
        state.counts[dish], state.dish_weights[dish], state.is_listed[dish] = 0, 0.0, False
        total += update_dish(franchise, hyper, state, dish)
    state.dish_total[0] = total


@jit_inline
def load_word(franchise: Franchise, hyper: Concentrations, state: WordState, word: int) -> None:
    change, dish_count = 0.0, count_word(franchise, word, state.counts, state.listed_dishes)
    for index in range(dish_count):
        state.is_listed[state.listed_dishes[index]] = True
        change += update_dish(franchise, hyper, state, state.listed_dishes[index])
    state.dish_total[0] += change
    state.listed_count[0] = dish_count


@jit_inline
def unload_word(
    franchise: Franchise, hyper: Concentrations, state: WordState, histogram: np.ndarray
) -> None:
    """Add the word's counts to `histogram`, and clear them."""
    change = 0.0
    for index in range(state.listed_count[0]):
        dish = state.listed_dishes[index]
        histogram[np.uint32(state.counts[dish])] += 1
        state.counts[dish], state.is_listed[dish] = 0, False
        change += update_dish(franchise, hyper, state, dish)
    state.dish_total[0] += change


@jit_inline
def resample_table(
    franchise: Franchise,
    linkage: Linkage | None,
    hyper: Concentrations,
    state: WordState,
    rng: np.random.Generator,
    customer: int,
    uniform: float,
) -> None:
    """Draw a seated customer's table, given a `uniform` random number.

    Most customers keep their table. So the weights are computed from a provisional removal, which
    changes only what they read, and the customer's own table is tested first.
    """
    document, table = franchise.token_documents[customer], franchise.token_table[customer]
    dish, offset = franchise.table_dish[table], np.uint32(table - franchise.table_starts[document])
    size, likelihood = franchise.table_size[table], state.likelihoods[dish]
    franchise.table_size[table] = size - 1
    state.likelihoods[dish] = reduced = compute_likelihood(
        franchise, hyper, state.counts[dish] - 1, franchise.dish_size[dish] - 1
    )
    closed_count = int(size == 1)
    change = (franchise.dish_tables[dish] - closed_count) * reduced - state.dish_weights[dish]
    new_table = weigh_new_table(franchise, hyper, state.dish_total[0] + change, closed_count)
    total = weigh_tables(franchise, state, document) + new_table
    if linkage is not None:
        add_self_link(franchise, linkage, state, customer, -1)
        total = apply_table_links(franchise, linkage, state, document, new_table)
        add_self_link(franchise, linkage, state, customer, 1)
    franchise.table_size[table], state.likelihoods[dish] = size, likelihood

    point = uniform * total - state.table_weights[offset]
    if point >= 0:
        state.table_weights[offset] = 0
        leave_table(franchise, linkage, hyper, state, customer)
        seat_customer(franchise, linkage, hyper, state, rng, customer, point)


@jit_inline
def weigh_tables(franchise: Franchise, state: WordState, document: int) -> float:
    """Fill `table_weights` with n_jt f_k(w), and return their sum."""
    first, total = np.uint64(franchise.table_starts[document]), 0.0
    # Whole blocks save mispredicted branches. The free slots in the last one weigh nothing.
    for start in range(0, np.int64(franchise.table_ends[document] - first), TABLE_BLOCK):
        block_total = 0.0
        for lane in range(TABLE_BLOCK):
            offset = np.uint64(start + lane)
            dish = franchise.table_dish[first + offset]
            weight = franchise.table_size[first + offset] * state.likelihoods[dish]
            state.table_weights[offset] = weight
            block_total += weight
        total += block_total
    return total


@jit_inline
def weigh_new_table(
    franchise: Franchise, hyper: Concentrations, dish_total: float, closed_count: int
) -> float:
    """Return a new table's weight, summed over its possible dishes."""
    any_dish = dish_total + hyper.gamma / (len(franchise.word_starts) - 1)
    return hyper.alpha * any_dish / (franchise.totals[TABLE_COUNT] - closed_count + hyper.gamma)


@jit_inline
def apply_table_links(
    franchise: Franchise, linkage: Linkage, state: WordState, document: int, new_table: float
) -> float:
    """Multiply `table_weights` by their linkage factors, relative to the largest.

    Return their sum with the weight `new_table`, on the same scale.
    """
    first, end = franchise.table_starts[document], franchise.table_ends[document]
    sizes, max_exponent, total = franchise.table_size[first:end], 0.0, 0.0
    for offset in range(len(sizes)):
        exponent = state.table_links[offset] * linkage.table_scale[np.uint32(sizes[offset])]
        max_exponent = max(max_exponent, exponent)
    for offset in range(len(sizes)):
        exponent = state.table_links[offset] * linkage.table_scale[np.uint32(sizes[offset])]
        state.table_weights[offset] *= math.exp(exponent - max_exponent)
        total += state.table_weights[offset]
    return total + new_table * math.exp(-max_exponent)


@jit_inline
def add_self_link(
    franchise: Franchise, linkage: Linkage, state: WordState, customer: int, sign: int
) -> None:
    first = franchise.table_starts[franchise.token_documents[customer]]
    link = linkage.self_links[linkage.token_entry[customer]]
    state.table_links[np.uint32(franchise.token_table[customer] - first)] += sign * link


@jit_inline
def leave_table(
    franchise: Franchise,
    linkage: Linkage | None,
    hyper: Concentrations,
    state: WordState,
    customer: int,
) -> None:
    document, table = franchise.token_documents[customer], franchise.token_table[customer]
    dish = franchise.table_dish[table]
    franchise.table_size[table] -= 1
    if franchise.table_size[table] == 0:
        add_tables(franchise, dish, -1)
        first, end = franchise.table_starts[document], franchise.table_ends[document]
        while end > first and franchise.table_size[end - 1] == 0:
            end = np.uint32(end - 1)
        franchise.table_ends[document] = end
    franchise.dish_size[dish] -= 1
    state.counts[dish] -= 1
    state.dish_total[0] += update_dish(franchise, hyper, state, dish)
    if linkage is not None:
        add_self_link(franchise, linkage, state, customer, -1)


@jit_inline
def seat_customer(
    franchise: Franchise,
    linkage: Linkage | None,
    hyper: Concentrations,
    state: WordState,
    rng: np.random.Generator,
    customer: int,
    point: float,
) -> None:
    """Seat a customer where the sum of `table_weights` exceeds `point`, or else at a new table."""
    document = franchise.token_documents[customer]
    first, end = franchise.table_starts[document], franchise.table_ends[document]
    offset = find_index(state.table_weights, int(end) - int(first), point)
    if offset >= 0:
        table = np.uint32(first + offset)
    else:
        table = open_table(franchise, hyper, state, rng, document)
    dish = franchise.table_dish[table]
    franchise.token_table[customer] = table
    franchise.table_size[table] += 1
    franchise.dish_size[dish] += 1
    state.counts[dish] += 1
    state.dish_total[0] += update_dish(franchise, hyper, state, dish)
    state.listed_dishes[state.listed_count[0]] = dish
    state.listed_count[0] += int(not state.is_listed[dish])
    state.is_listed[dish] = True
    if linkage is not None:
        add_self_link(franchise, linkage, state, customer, 1)


@jit_inline
def open_table(
    franchise: Franchise,
    hyper: Concentrations,
    state: WordState,
    rng: np.random.Generator,
    document: int,
) -> np.uint32:
    """Take the restaurant's first free table slot, and draw its dish."""
    table = franchise.table_starts[document]
    while franchise.table_size[table] > 0:
        table = np.uint32(table + 1)
    franchise.table_ends[document] = max(franchise.table_ends[document], table + 1)
    point = rng.random() * (state.dish_total[0] + hyper.gamma / (len(franchise.word_starts) - 1))
    dish = find_index(state.dish_weights, len(state.dish_weights), point)
    if dish < 0:
        dish = open_dish(franchise)
    franchise.table_dish[table] = dish
    add_tables(franchise, dish, 1)
    return table
