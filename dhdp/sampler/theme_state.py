"""A seating with its tables summed out: each customer's theme, and each theme's weight.

Drawing the top-level weights beta, changing (themes, beta) by any exact move, and drawing the
tables again leaves the posterior unchanged. The redrawn tables also mix much faster than they do
through single customers.
"""

from typing import NamedTuple

import numpy as np

from shapemask.runtime.jit import jit_noalloc

from .franchise import (
    NEXT_DISH_ID,
    Concentrations,
    Franchise,
    Seating,
    build_seating,
    renumber_tables,
)
from .views import group_customers


class _Tables(NamedTuple):
    documents: np.ndarray
    themes: np.ndarray
    sizes: np.ndarray
    previous: np.ndarray  # the table of the same theme and document that was opened before


class ThemeState:
    """Themes that can be changed freely, without affecting `franchise`."""

    def __init__(self, franchise: Franchise, hyper: Concentrations, rng: np.random.Generator):
        self.franchise, self.hyper, self.rng = franchise, hyper, rng
        self.token_theme = franchise.token_table.copy()
        renumber_tables(self.token_theme, franchise.table_dish)
        self.weights = rng.dirichlet(np.append(franchise.dish_tables, hyper.gamma))[:-1].tolist()
        self.next_id = int(franchise.totals[NEXT_DISH_ID])
        self.ids = franchise.dish_ids.tolist()

    def add_theme(self, weight: float) -> int:
        """Return the index of a new theme, which has no customers yet."""
        self.weights.append(weight)
        self.ids.append(self.next_id)
        self.next_id += 1
        return len(self.ids) - 1

    def find_words(self, tokens: np.ndarray) -> np.ndarray:
        """Return the word of each of `tokens`, which must be sorted."""
        bounds = np.searchsorted(tokens, self.franchise.word_starts)
        return np.repeat(np.arange(len(bounds) - 1, dtype=np.uint32), np.diff(bounds))

    def draw_seating(self) -> Seating:
        """Draw the tables of each theme in each document. The state cannot be used afterwards."""
        franchise, masses = self.franchise, self.hyper.alpha * np.array(self.weights)
        tokens = group_customers(franchise, as_words=False).values
        # The arrays could hold one table per customer, but only the used pages take memory.
        tables = _Tables(*np.empty((4, len(tokens)), np.int32))
        last_tables, seated_counts = np.full(len(masses), -1), np.zeros(len(masses))
        count = _draw_tables(
            franchise,
            tokens,
            self.token_theme,
            masses,
            self.rng,
            tables,
            last_tables,
            seated_counts,
        )
        documents, dishes = tables.documents[:count], tables.themes[:count]
        ids = np.array(self.ids)
        return build_seating(self.token_theme, documents, dishes, ids, len(franchise.table_ends))


@jit_noalloc
def _draw_tables(
    franchise: Franchise,
    tokens: np.ndarray,
    token_theme: np.ndarray,
    masses: np.ndarray,
    rng: np.random.Generator,
    tables: _Tables,
    last_tables: np.ndarray,
    seated_counts: np.ndarray,
) -> int:
    """Replace the theme of each of `tokens`, grouped by document, by a table. Count the tables.

    A theme's tables in the current document form a linked list, which starts at `last_tables`.
    """
    table_count = 0
    for token in tokens:
        document, theme = franchise.token_documents[token], token_theme[token]
        table = last_tables[theme]
        if table < 0 or tables.documents[table] != document:
            table = last_tables[theme] = -1
            seated_counts[theme] = 0
        point = rng.random() * (seated_counts[theme] + masses[theme])
        while table >= 0 and point >= tables.sizes[table]:
            point -= tables.sizes[table]
            table = tables.previous[table]
        if table < 0:
            table, table_count = table_count, table_count + 1
            tables.documents[table], tables.themes[table], tables.sizes[table] = document, theme, 0
            tables.previous[table], last_tables[theme] = last_tables[theme], table
        tables.sizes[table] += 1
        seated_counts[theme] += 1
        token_theme[token] = table
    return table_count
