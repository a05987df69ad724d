"""Drawing a dish for a table: equation 3.12."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from shapemask.runtime.jit import jit_inline, jit_noalloc

from .franchise import (
    Concentrations,
    Franchise,
    add_tables,
    find_free_dish,
    has_free_dishes,
    open_dish,
)
from .linkage import Linkage, move_links
from .views import TableCustomers, WordDishes, get_table_range, move_word
from .weights import LOG_ZERO, exponentiate_weights, find_index


class DishState(NamedTuple):
    """Lookup tables and working space for a scan of the tables."""

    word_log_gammas: np.ndarray  # log Gamma(n + eta)
    size_log_gammas: np.ndarray  # log Gamma(n + V eta), for the n that are likely to occur
    # (dish slots,), log m_k - log of the rising factorial of n_k + V eta by the table's size
    log_priors: np.ndarray
    weights: np.ndarray  # (dish slots,)
    links: np.ndarray  # (dish slots,)

    @classmethod
    def from_franchise(cls, franchise: Franchise, eta: float) -> Self:
        word_totals, slot_count = np.diff(franchise.word_starts), len(franchise.dish_ids)
        sizes = np.arange(franchise.dish_size.max() + franchise.table_size.max() + 1)
        return cls(
            gammaln(np.arange(word_totals.max() + 1) + eta),
            gammaln(sizes + len(word_totals) * eta),
            np.empty(slot_count),
            np.empty(slot_count),
            np.empty(slot_count, np.float32),
        )


@jit_noalloc
def resample_dishes(
    franchise: Franchise,
    linkage: Linkage | None,
    hyper: Concentrations,
    customers: TableCustomers,
    rows: WordDishes,
    state: DishState,
    rng: np.random.Generator,
    tables: np.ndarray,
) -> int:
    """Draw a dish for each of `tables`, until dish slots run out. Return the number drawn.

    Consecutive tables of equal size share most of their work.
    """
    for index in range(len(tables)):
        if not has_free_dishes(franchise):
            return index
        table = tables[index]
        old_dish, size = franchise.table_dish[table], franchise.table_size[table]
        if index == 0 or size != franchise.table_size[tables[index - 1]]:
            for dish in range(len(state.weights)):
                update_prior(franchise, hyper, state, dish, size)
        serve_table(franchise, hyper, state, table, -1)
        weigh_dishes(franchise, linkage, hyper, customers, rows, state, table)
        point = exponentiate_weights(state.weights) * rng.random()
        dish = find_index(state.weights, len(state.weights), point)
        if dish < 0 or franchise.dish_tables[dish] == 0:
            # A sole table that opens a new dish changes nothing, so its theme keeps its id.
            is_unchanged = dish < 0 or franchise.dish_tables[old_dish] == 0
            dish = old_dish if is_unchanged else open_dish(franchise)
        franchise.table_dish[table] = dish
        serve_table(franchise, hyper, state, table, 1)
        if dish != old_dish:
            start, end = get_table_range(franchise, customers, table)
            for customer in range(start, end):
                move_word(rows, customers.values[customer], old_dish, dish)
                if linkage is not None:
                    move_links(
                        linkage, linkage.grouped_tokens[customer], customers.values[customer], dish
                    )
    return len(tables)


@jit_inline
def serve_table(
    franchise: Franchise, hyper: Concentrations, state: DishState, table: int, change: int
) -> None:
    """Add a table to its dish's totals, or remove it. The word counts are not changed."""
    dish = franchise.table_dish[table]
    add_tables(franchise, dish, change)
    franchise.dish_size[dish] += change * franchise.table_size[table]
    update_prior(franchise, hyper, state, dish, franchise.table_size[table])


@jit_inline
def weigh_dishes(
    franchise: Franchise,
    linkage: Linkage | None,
    hyper: Concentrations,
    customers: TableCustomers,
    rows: WordDishes,
    state: DishState,
    table: int,
) -> None:
    """Fill `weights` with log weights for a removed table. The first free slot is a new dish.

    The likelihood is the joint predictive of the table's words, divided by its numerator under a
    dish that serves none of them. Only the non-zero counts n_kw then contribute.
    """
    weights, log_gammas, size = state.weights, state.word_log_gammas, franchise.table_size[table]
    for dish in range(len(weights)):
        weights[dish] = state.log_priors[dish]
    weights[find_free_dish(franchise)] = (
        (math.log(hyper.gamma) if hyper.gamma else LOG_ZERO)
        + state.size_log_gammas[0]
        - state.size_log_gammas[size]
    )

    old_dish = franchise.table_dish[table]
    customer, end = get_table_range(franchise, customers, table)
    while customer < end:
        word, repeats = customers.values[customer], 1
        while customer + repeats < end and customers.values[customer + repeats] == word:
            repeats += 1
        customer += repeats
        absent = log_gammas[repeats] - log_gammas[0]
        for position in range(rows.starts[word], rows.ends[word]):
            index = np.uint32(position)
            dish = rows.dishes[index]
            count = np.uint32(rows.counts[index] - (repeats if dish == old_dish else 0))
            weights[dish] += log_gammas[np.uint32(count + repeats)] - log_gammas[count] - absent
    if linkage is not None:
        _add_dish_links(franchise, linkage, customers, state, table)


@jit_inline
def _add_dish_links(
    franchise: Franchise, linkage: Linkage, customers: TableCustomers, state: DishState, table: int
) -> None:
    """Add each dish's damped linkage with the table's customers to the log weights."""
    links, (start, end) = state.links, get_table_range(franchise, customers, table)
    for dish in range(len(links)):
        links[dish] = 0
    # The running sums still count the table's customers under their old dish.
    old_dish, old_links = franchise.table_dish[table], np.int64(0)
    for customer in range(start, end):
        sums = linkage.dish_links[customers.values[customer]]
        for dish in range(len(links)):
            links[dish] += np.float32(sums[dish])
        old_links += sums[old_dish] - linkage.within_links[linkage.grouped_tokens[customer]]
    links[old_dish] = old_links
    for dish in range(len(links)):
        scale = linkage.dish_scale[np.uint32(franchise.dish_size[dish])]
        state.weights[dish] += links[dish] * scale


@jit_inline
def update_prior(
    franchise: Franchise, hyper: Concentrations, state: DishState, dish: int, table_size: int
) -> None:
    state.log_priors[dish] = LOG_ZERO
    if franchise.dish_tables[dish] > 0:
        before = _get_log_gamma(franchise, hyper, state, franchise.dish_size[dish])
        after = _get_log_gamma(franchise, hyper, state, franchise.dish_size[dish] + table_size)
        state.log_priors[dish] = math.log(franchise.dish_tables[dish]) + before - after


@jit_inline
def _get_log_gamma(
    franchise: Franchise, hyper: Concentrations, state: DishState, size: int
) -> float:
    """Return log Gamma(size + V eta)."""
    if size < len(state.size_log_gammas):
        return state.size_log_gammas[np.uint32(size)]
    return math.lgamma(size + (len(franchise.word_starts) - 1) * hyper.eta)
