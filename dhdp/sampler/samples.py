"""Kept samples of a chain, and the estimate that they give together."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from shapemask.runtime.validation import check_array, check_number, check_sparse

from .burst_step import Bursts
from .franchise import NO_TABLE, Concentrations, Franchise
from .views import WordDishes

_ROWS_PER_BLOCK = 4096
_MAX_DOUBLE_CELLS = 2**25


class PackedCounts(NamedTuple):
    """The rows of a sparse (rows, themes) matrix, in the smallest integer types that fit."""

    starts: np.ndarray
    themes: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_rows(cls, starts: np.ndarray, themes: np.ndarray, counts: np.ndarray) -> Self:
        arrays = starts, themes, counts
        return cls(*(array.astype(np.min_scalar_type(array.max(initial=0))) for array in arrays))

    def to_matrix(self, theme_count: int) -> sparse.csr_array:
        arrays = (array.astype(np.int32) for array in reversed(self))
        return sparse.csr_array(tuple(arrays), (len(self.starts) - 1, theme_count))


@dataclass(frozen=True)
class Sample:
    """A chain's themes after one sweep."""

    sweep: int
    theme_ids: np.ndarray  # (themes,), equal for one theme in every sample of its chain
    theme_tables: np.ndarray  # (themes,)
    word_rows: PackedCounts
    document_rows: PackedCounts

    @classmethod
    def from_franchise(cls, franchise: Franchise, bursts: Bursts | None, sweep: int) -> Self:
        served = np.flatnonzero(franchise.dish_tables)
        themes = np.zeros(len(franchise.dish_ids), np.min_scalar_type(len(served)))
        themes[served] = np.arange(len(served))
        rows = WordDishes.from_franchise(franchise, has_room=False)
        dishes, counts = rows.dishes[: rows.ends[-1]], rows.counts[: rows.ends[-1]]

        tables, token_counts = np.flatnonzero(franchise.table_size), franchise.table_size
        if bursts is not None:
            is_customer = franchise.token_table != NO_TABLE
            token_counts = np.bincount(
                franchise.token_table[is_customer], bursts.sizes[is_customer]
            )
        starts = np.searchsorted(tables, franchise.table_starts)
        by_table = (
            token_counts[tables].astype(np.int32),
            themes[franchise.table_dish[tables]],
            starts,
        )
        documents = sparse.csr_array(by_table, (len(starts) - 1, len(served)))
        documents.sum_duplicates()
        return cls(
            sweep,
            franchise.dish_ids[served],
            franchise.dish_tables[served],
            PackedCounts.from_rows(rows.starts, themes[dishes], counts),
            PackedCounts.from_rows(documents.indptr, documents.indices, documents.data),
        )

    @property
    def theme_words(self) -> sparse.csr_array:
        """The (themes, words) counts of customers: tokens or, with burstiness, bursts."""
        return self.word_rows.to_matrix(len(self.theme_ids)).T.tocsr()

    @property
    def document_themes(self) -> sparse.csr_array:
        """The (documents, themes) counts of tokens."""
        return self.document_rows.to_matrix(len(self.theme_ids))

    def check_shapes(self, document_count: int, word_count: int) -> None:
        """Raise a ValueError unless the sample fits a corpus of this shape."""
        check_number("a sample's sweep", self.sweep, 0, integer=True)
        check_array("theme_ids", self.theme_ids, (None,), below=2**62)
        check_array("theme_tables", self.theme_tables, self.theme_ids.shape, below=2**31)
        for rows, row_count in ((self.word_rows, word_count), (self.document_rows, document_count)):
            check_array("a sample's counts", rows.counts, (None,), below=2**31)
            check_array(
                "a sample's themes", rows.themes, rows.counts.shape, below=len(self.theme_ids)
            )
            check_array(
                "a sample's rows", rows.starts, (row_count + 1,), below=len(rows.counts) + 1
            )
            check_sparse(rows.to_matrix(len(self.theme_ids)))


@dataclass(frozen=True)
class Estimate:
    """A chain's live themes, largest first, with counts averaged over its kept samples."""

    word_counts: sparse.csr_array  # (themes, words)
    document_counts: sparse.csr_array  # (documents, themes)
    theme_sizes: np.ndarray  # (themes,), tokens; they add up to the corpus's
    prior_counts: np.ndarray  # (themes,), alpha times the theme's fraction of the tables
    eta: float

    @classmethod
    def from_samples(cls, latest: Sample, kept: list[Sample], hyper: Concentrations) -> Self:
        """Average the themes that are alive in `latest` over the samples that contain them."""
        samples = [sample for sample in kept if sample.sweep != latest.sweep] + [latest]
        matches = [sparse.csr_array(one.theme_ids[:, None] == latest.theme_ids) for one in samples]
        document_counts = _sum_rows([sample.document_rows for sample in samples], matches)
        sizes = document_counts.sum(axis=0)
        order = np.argsort(-sizes, kind="stable")
        matches = [match[:, order] for match in matches]
        word_counts = _sum_rows([sample.word_rows for sample in samples], matches).T.tocsr()
        appearances = np.sum([match.sum(axis=0) for match in matches], axis=0)
        for theme, (start, end) in enumerate(pairwise(word_counts.indptr)):
            word_counts.data[start:end] /= appearances[theme]
        return cls(
            word_counts,
            document_counts[:, order] / len(samples),
            # The tokens of themes that have since died are spread in proportion.
            sizes[order] * (latest.document_rows.counts.sum() / sizes.sum()),
            hyper.alpha * latest.theme_tables[order] / latest.theme_tables.sum(),
            hyper.eta,
        )

    @property
    def normalisers(self) -> np.ndarray:
        """Each theme's n_k + V eta. A word's probability is its count plus eta, divided by this."""
        return self.word_counts.sum(axis=1) + self.word_counts.shape[1] * self.eta

    @cached_property
    def components(self) -> np.ndarray:
        """The dense (themes, words) probabilities. Rows sum to 1; a very large array is float32."""
        counts, is_large = self.word_counts, math.prod(self.word_counts.shape) > _MAX_DOUBLE_CELLS
        data = counts.data.astype(np.float32 if is_large else float, copy=False)
        components = sparse.csr_array((data, counts.indices, counts.indptr), counts.shape).toarray()
        components += self.eta
        components /= self.normalisers[:, None]
        return components

    def proportions(self, documents: slice) -> np.ndarray:
        """Return the (documents, themes) proportions of a range of training documents."""
        counts = self.document_counts[documents].toarray()
        counts += self.prior_counts
        counts /= counts.sum(axis=1, keepdims=True)
        return counts


def _sum_rows(samples: list[PackedCounts], matches: list[sparse.csr_array]) -> sparse.csr_array:
    """Return the sum of each sample's rows, with its themes mapped through its match."""
    stacked, blocks = sparse.vstack(matches, "csr", float), []
    stacked.indices, stacked.indptr = sparse.safely_cast_index_arrays(stacked)
    for first_row in range(0, len(samples[0].starts) - 1, _ROWS_PER_BLOCK):
        block = []
        for rows, match in zip(samples, matches, strict=True):
            starts = rows.starts[first_row : first_row + _ROWS_PER_BLOCK + 1]
            span = slice(starts[0], starts[-1])
            packed = PackedCounts(starts - starts[0], rows.themes[span], rows.counts[span])
            block.append(packed.to_matrix(match.shape[0]))
        blocks.append(sparse.hstack(block, "csr") @ stacked)
    return sparse.vstack(blocks, "csr")
