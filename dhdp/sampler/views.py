"""Two other views of a seating, for the steps that do not visit customers word by word."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from shapemask.runtime.jit import jit_inline, jit_noalloc

from .franchise import NO_TABLE, Franchise, count_word


class TableCustomers(NamedTuple):
    """The customers of each table slot, in ascending order of word."""

    ends: np.ndarray  # (table slots,), one past the table's last customer
    values: np.ndarray  # (customers,), their words or their tokens


def group_customers(franchise: Franchise, as_words: bool) -> TableCustomers:
    """List the customers table by table, as words or as tokens."""
    starts = np.cumsum(franchise.table_size, dtype=np.int32) - franchise.table_size
    customers = TableCustomers(starts, np.empty(franchise.dish_size.sum(), np.uint32))
    _fill_groups(franchise, customers, as_words)
    return customers


class WordDishes(NamedTuple):
    """The non-zero counts n_kw of each word, in any order, with room for more."""

    starts: np.ndarray  # (words + 1,)
    ends: np.ndarray  # (words,)
    dishes: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_franchise(cls, franchise: Franchise, has_room: bool = True) -> Self:
        """Count the seating. Without `has_room`, the rows are contiguous and cannot grow."""
        slot_count = len(franchise.dish_ids)
        capacities = np.minimum(np.diff(franchise.word_starts), slot_count)
        starts = np.append(0, np.cumsum(capacities))
        rows = cls(starts, starts[1:].copy(), *np.empty((2, starts[-1] + 1), np.uint32))
        _count_words(franchise, rows, np.zeros(slot_count, np.int32), has_room)
        return rows

    def to_matrix(self, slot_count: int) -> sparse.csr_array:
        """Return rows without room as a (words, dish slots) matrix that shares their memory."""
        counts, dishes = (
            array[: self.ends[-1]].view(np.int32) for array in (self.counts, self.dishes)
        )
        return sparse.csr_array(
            (counts, dishes, self.starts.astype(np.int32)), (len(self.ends), slot_count)
        )


@jit_noalloc
def _fill_groups(franchise: Franchise, customers: TableCustomers, as_words: bool) -> None:
    for word in range(len(franchise.word_starts) - 1):
        for token in range(franchise.word_starts[word], franchise.word_starts[word + 1]):
            table = franchise.token_table[np.uint32(token)]
            if table != NO_TABLE:
                customers.values[np.uint32(customers.ends[table])] = word if as_words else token
                customers.ends[table] += 1


@jit_noalloc
def _count_words(
    franchise: Franchise, rows: WordDishes, counts: np.ndarray, has_room: bool
) -> None:
    for word in range(len(rows.ends)):
        start = rows.starts[word]
        rows.ends[word] = start + count_word(franchise, word, counts, rows.dishes[start:])
        for index in range(start, rows.ends[word]):
            rows.counts[index] = counts[rows.dishes[index]]
            counts[rows.dishes[index]] = 0
        if not has_room:
            rows.starts[word + 1] = rows.ends[word]


@jit_inline
def get_table_range(franchise: Franchise, customers: TableCustomers, table: int) -> tuple[int, int]:
    return customers.ends[table] - franchise.table_size[table], customers.ends[table]


@jit_inline
def move_word(rows: WordDishes, word: int, old_dish: int, new_dish: int) -> None:
    """Move one customer of `word` between two different dishes."""
    index = rows.starts[word]
    while rows.dishes[index] != old_dish:
        index += 1
    rows.counts[index] -= 1
    if rows.counts[index] == 0:
        rows.ends[word] = end = rows.ends[word] - 1
        rows.dishes[index], rows.counts[index] = rows.dishes[end], rows.counts[end]
    index = rows.starts[word]
    while index < rows.ends[word] and rows.dishes[index] != new_dish:
        index += 1
    if index == rows.ends[word]:
        rows.dishes[index], rows.counts[index] = new_dish, 0
        rows.ends[word] += 1
    rows.counts[index] += 1
