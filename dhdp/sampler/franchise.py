"""The state of a Chinese Restaurant Franchise.

A document is a restaurant and a theme is a dish. A customer is a token or, with burstiness, a
burst of tokens. Tokens are stored word by word, so no step needs a words × dishes table.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from shapemask.runtime.jit import jit_inline, jit_noalloc

# Indices into `Franchise.totals`
DISH_COUNT, TABLE_COUNT, NEXT_DISH_ID = range(3)

#: The table of a token that is not a customer, because it is counted in another token's burst.
NO_TABLE = 2**32 - 1

#: A step may fill this many table slots of one restaurant, and as many dish slots.
SLOTS_PER_STEP = 2
TABLE_BLOCK = 8  # a restaurant's table slots are a multiple of this
_MIN_FREE_SLOTS = 8


class Tokens(NamedTuple):
    """A corpus's tokens, sorted by word and then by document."""

    word_starts: np.ndarray  # (words + 1,)
    documents: np.ndarray  # (tokens,)
    document_lengths: np.ndarray  # (documents,)

    @classmethod
    def from_counts(cls, counts: sparse.csr_array) -> Self:
        by_word = counts.tocsc()
        word_starts = np.append(0, np.cumsum(by_word.sum(axis=0), dtype=np.int64))
        documents = np.repeat(by_word.indices.astype(np.uint32), by_word.data)
        return cls(word_starts, documents, counts @ np.ones(counts.shape[1], np.int32))

    def find_entry_starts(self) -> np.ndarray:
        """Return the bounds of the entries: the runs of one word in one document."""
        is_start = np.concatenate([[True], self.documents[1:] != self.documents[:-1], [True]])
        is_start[self.word_starts] = True
        return np.flatnonzero(is_start)


class Concentrations(NamedTuple):
    """The hyperparameters: of tables in a restaurant, of dishes, and of words in a dish."""

    alpha: float
    gamma: float
    eta: float


class Seating(NamedTuple):
    """Each customer's table and each table's dish. Unused table and dish slots are free."""

    token_table: np.ndarray  # (tokens,) uint32
    table_starts: np.ndarray  # (documents + 1,) uint32, each restaurant's first table slot
    table_dish: np.ndarray  # (table slots,) uint32
    dish_ids: np.ndarray  # (dish slots,), never reused, so an id follows a theme across sweeps


class Franchise(NamedTuple):
    """The tokens and their seating, with the counts that follow from it."""

    word_starts: np.ndarray
    token_documents: np.ndarray
    token_table: np.ndarray
    table_starts: np.ndarray
    table_dish: np.ndarray
    dish_ids: np.ndarray
    table_ends: np.ndarray  # (documents,), one past the restaurant's last occupied table
    table_size: np.ndarray  # (table slots,), n_jt
    dish_size: np.ndarray  # (dish slots,), n_k
    dish_tables: np.ndarray  # (dish slots,), m_k
    totals: np.ndarray

    @classmethod
    def from_seating(cls, tokens: Tokens, seating: Seating, next_dish_id: int) -> Self:
        """Count a seating. The franchise shares its arrays with it."""
        table_size = np.zeros(len(seating.table_dish), np.int32)
        _count_customers(seating.token_table, table_size, np.empty_like(table_size))
        tables = np.flatnonzero(table_size)
        dishes, slot_count = seating.table_dish[tables], len(seating.dish_ids)
        dish_tables = np.bincount(dishes, minlength=slot_count).astype(np.int32)
        last_tables = np.append(-1, tables)[np.searchsorted(tables, seating.table_starts[1:])]
        return cls(
            tokens.word_starts,
            tokens.documents,
            *seating,
            np.maximum(last_tables + 1, seating.table_starts[:-1]).astype(np.uint32),
            table_size,
            np.bincount(dishes, table_size[tables], slot_count).astype(np.int32),
            dish_tables,
            np.array([np.count_nonzero(dish_tables), len(tables), next_dish_id]),
        )


def find_table_documents(franchise: Franchise, tables: np.ndarray) -> np.ndarray:
    """Return the document of each table slot in `tables`."""
    return np.searchsorted(franchise.table_starts, tables, side="right") - 1


def pack_tables(franchise: Franchise, free_counts: np.ndarray | int = 0) -> Seating:
    """Return the franchise's seating, laid out anew by `build_seating`."""
    table_documents = np.repeat(
        np.arange(len(franchise.table_ends)), np.diff(franchise.table_starts)
    )
    tables = table_documents, franchise.table_dish, franchise.dish_ids
    return build_seating(
        franchise.token_table.copy(), *tables, len(franchise.table_ends), free_counts
    )


def build_seating(
    token_table: np.ndarray,
    table_documents: np.ndarray,
    table_dish: np.ndarray,
    dish_ids: np.ndarray,
    document_count: int,
    free_counts: np.ndarray | int = 0,
) -> Seating:
    """Renumber the occupied tables, and give each restaurant at least `free_counts` free slots.

    `token_table` is changed in place. A restaurant's tables are sorted by size and then by first
    customer. That order depends on the partition alone, so a scan in slot order is a valid one.
    """
    sizes, by_first_customer = np.zeros((2, len(table_dish)), np.int32)
    tables = by_first_customer[: _count_customers(token_table, sizes, by_first_customer)]
    keys = (table_documents[tables].astype(np.int64) << 32) - sizes[tables]
    tables = tables[np.argsort(keys, kind="stable")]
    documents = table_documents[tables]

    table_counts = np.bincount(documents, minlength=document_count)
    free_counts = np.maximum(free_counts, table_counts + _MIN_FREE_SLOTS)
    free_counts += -(table_counts + free_counts) % TABLE_BLOCK
    table_starts = np.append(0, np.cumsum(table_counts + free_counts)).astype(np.uint32)
    slots = np.arange(len(tables)) + (np.cumsum(free_counts) - free_counts)[documents]
    new_slots, new_dishes = np.zeros(len(sizes), np.uint32), np.zeros(table_starts[-1], np.uint32)
    new_slots[tables], new_dishes[slots] = slots, table_dish[tables]
    renumber_tables(token_table, new_slots)
    return Seating(token_table, table_starts, new_dishes, dish_ids)


def pack_dishes(franchise: Franchise) -> Seating:
    """Renumber the served dishes in their present order, and put free slots after them."""
    served = np.flatnonzero(franchise.dish_tables)
    new_slots = np.zeros(len(franchise.dish_ids), np.uint32)
    new_slots[served] = np.arange(len(served))
    dish_ids = np.full(count_dish_slots(len(served)), -1)
    dish_ids[: len(served)] = franchise.dish_ids[served]
    table_dish = new_slots[franchise.table_dish]
    return Seating(franchise.token_table, franchise.table_starts, table_dish, dish_ids)


def count_dish_slots(dish_count: int) -> int:
    """Return the number of slots to allocate for `dish_count` dishes and some new ones."""
    return dish_count + dish_count // 10 + _MIN_FREE_SLOTS


@jit_noalloc
def _count_customers(token_table: np.ndarray, sizes: np.ndarray, tables: np.ndarray) -> int:
    """Fill the tables' `sizes`. List the tables in order of first customer, and return how many."""
    table_count = 0
    for table in token_table:
        if table != NO_TABLE:
            if sizes[table] == 0:
                tables[table_count] = table
                table_count += 1
            sizes[table] += 1
    return table_count


@jit_noalloc
def renumber_tables(token_table: np.ndarray, new_slots: np.ndarray) -> None:
    for token in range(len(token_table)):
        if token_table[token] != NO_TABLE:
            token_table[token] = new_slots[token_table[token]]


@jit_inline
def add_tables(franchise: Franchise, dish: int, change: int) -> None:
    was_served = franchise.dish_tables[dish] > 0
    franchise.dish_tables[dish] += change
    franchise.totals[TABLE_COUNT] += change
    franchise.totals[DISH_COUNT] += int(franchise.dish_tables[dish] > 0) - int(was_served)


@jit_inline
def find_free_dish(franchise: Franchise) -> int:
    dish = 0
    while franchise.dish_tables[dish] > 0:
        dish += 1
    return dish


@jit_inline
def open_dish(franchise: Franchise) -> int:
    """Give the first free dish slot a new id, and return the slot."""
    dish = find_free_dish(franchise)
    franchise.dish_ids[dish] = franchise.totals[NEXT_DISH_ID]
    franchise.totals[NEXT_DISH_ID] += 1
    return dish


@jit_inline
def has_free_dishes(franchise: Franchise) -> bool:
    return franchise.totals[DISH_COUNT] + SLOTS_PER_STEP <= len(franchise.dish_ids)


@jit_inline
def has_free_tables(franchise: Franchise, document: int) -> bool:
    return franchise.table_ends[document] + SLOTS_PER_STEP <= franchise.table_starts[document + 1]


@jit_inline
def count_word(franchise: Franchise, word: int, counts: np.ndarray, dishes: np.ndarray) -> int:
    """Add the word's customers to zeroed `counts`. List their dishes, and return how many."""
    start, end, dish_count = franchise.word_starts[word], franchise.word_starts[word + 1], 0
    for table in franchise.token_table[start:end]:
        if table != NO_TABLE:
            dish = franchise.table_dish[table]
            dishes[np.uint32(dish_count)] = dish
            dish_count += int(counts[dish] == 0)
            counts[dish] += 1
    return dish_count
