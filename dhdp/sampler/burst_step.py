"""Burstiness: a Pitman-Yor process in each document, whose base is the document's HDP mixture.

A burst is some tokens of one word in one document, and is one customer of the franchise. An
entry (the tokens of one word in one document) keeps its bursts in its first token slots, in
uniformly random order, so that a scan in slot order is valid.

Reference: Goldwater, Griffiths and Johnson, "Interpolating between types and tokens by estimating
power-law generators", NIPS 2006.
"""

from typing import NamedTuple

import numpy as np

from shapemask.runtime.jit import jit_inline

from .franchise import NO_TABLE, Concentrations, Franchise
from .linkage import Linkage
from .table_step import (
    WordState,
    apply_table_links,
    leave_table,
    seat_customer,
    weigh_new_table,
    weigh_tables,
)


class Bursts(NamedTuple):
    """The Pitman-Yor level of one chain."""

    discount: float  # a
    strength: float  # b
    sizes: np.ndarray  # (tokens,), the tokens in each slot's burst; 0 if the slot is not a customer
    document_counts: np.ndarray  # (documents,), bursts


@jit_inline
def resample_burst(
    franchise: Franchise,
    linkage: Linkage | None,
    bursts: Bursts,
    hyper: Concentrations,
    state: WordState,
    rng: np.random.Generator,
    start: int,
    end: int,
) -> None:
    """Draw the burst of a random token of the entry whose slots are `start` to `end`."""
    if end - start == 1:
        return
    document, sizes = franchise.token_documents[start], bursts.sizes[start:end]
    burst_count = 1
    while burst_count < len(sizes) and sizes[burst_count] > 0:
        burst_count += 1

    burst = _find_burst(sizes, burst_count, 0.0, rng.random() * len(sizes))
    sizes[burst] -= 1
    if sizes[burst] == 0:
        leave_table(franchise, linkage, hyper, state, start + burst)
        franchise.token_table[start + burst] = NO_TABLE
        bursts.document_counts[document] -= 1
        burst_count -= 1
        _swap_bursts(franchise, bursts, start + burst, start + burst_count)

    customer_count = bursts.document_counts[document]
    new_table = weigh_new_table(franchise, hyper, state.dish_total[0], 0)
    total = weigh_tables(franchise, state, document) + new_table
    word_probability = total / (customer_count + hyper.alpha)
    new_burst = (bursts.strength + bursts.discount * customer_count) * word_probability
    old_bursts = len(sizes) - 1 - bursts.discount * burst_count
    point = rng.random() * (old_bursts + new_burst)
    if point < old_bursts:
        sizes[_find_burst(sizes, burst_count, bursts.discount, point)] += 1
    else:
        if linkage is not None:
            total = apply_table_links(franchise, linkage, state, document, new_table)
        customer = start + burst_count
        seat_customer(franchise, linkage, hyper, state, rng, customer, rng.random() * total)
        sizes[burst_count] = 1
        bursts.document_counts[document] += 1
        _swap_bursts(franchise, bursts, customer, start + int(rng.random() * (burst_count + 1)))


@jit_inline
def _find_burst(sizes: np.ndarray, burst_count: int, discount: float, point: float) -> int:
    """Return the burst at which the running sum of size - discount exceeds `point`."""
    for burst in range(burst_count - 1):
        point -= sizes[burst] - discount
        if point < 0:
            return burst
    return burst_count - 1


@jit_inline
def _swap_bursts(franchise: Franchise, bursts: Bursts, first: int, second: int) -> None:
    tables, sizes = franchise.token_table, bursts.sizes
    tables[first], tables[second] = tables[second], tables[first]
    sizes[first], sizes[second] = sizes[second], sizes[first]
