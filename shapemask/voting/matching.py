"""Nearest training regions, from an inverted file of one-byte descriptors."""

import math
from typing import NamedTuple

import numpy as np

from ..features.clustering import Projection, find_nearest_centres, learn_centres
from ..runtime.jit import jit_kernel
from ..runtime.validation import check_array

_STEPS_PER_UNIT = 127  # descriptors are about unit length, so each component fits a byte
_MAX_CELLS = 2048  # of an index with one level
_CODES_PER_CENTRE = 25


def quantise_descriptors(descriptors: np.ndarray, projection: Projection | None) -> np.ndarray:
    """Return the int8 codes of descriptors, after `projection` if there is one."""
    points = descriptors if projection is None else projection(descriptors)
    return np.rint(points * _STEPS_PER_UNIT).clip(-127, 127).astype(np.int8)


def compute_gaussian(squared_distances: np.ndarray, sigma: float) -> np.ndarray:
    """Return the weights of matches at these squared distances."""
    return np.exp(-squared_distances / (2 * sigma**2))


class Neighbours(NamedTuple):
    """The regions of a new image (the queries), with the nearest training regions of each."""

    image_shape: tuple[int, int]
    centres: np.ndarray  # (queries,) complex
    frames: np.ndarray  # (queries,) complex
    points: np.ndarray  # (queries, neighbours): indices into the index, then -1
    distances: np.ndarray  # (queries, neighbours): squared and ascending
    is_mirrored: np.ndarray  # (queries, neighbours)


class Index(NamedTuple):
    """Codes sorted into k-means cells. A query searches only its nearest cell.

    In an index of two levels, `centres` is itself an index, whose codes are the centres.
    """

    centres: np.ndarray | Index  # (cells, dimensions)
    cell_starts: np.ndarray  # (cells + 1,)
    codes: np.ndarray  # (points, dimensions) int8

    def search_neighbours(
        self, queries: np.ndarray, n_neighbours: int, groups: np.ndarray, is_excluded: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (queries, n_neighbours) point indices and squared distances, nearest first.

        A point is skipped if `is_excluded[groups[point]]`. A missing neighbour has the index -1.
        """
        cells = _find_cells(queries, self.centres)
        order = np.argsort(cells)  # a cell's codes then stay in the CPU cache
        points, distances = _search_cells(
            self.codes, self.cell_starts, queries, cells, order, n_neighbours, groups, is_excluded
        )
        return points, distances / _STEPS_PER_UNIT**2

    def check_shapes(self, n_dimensions: int) -> None:
        if isinstance(centres := self.centres, Index):
            centres.check_shapes(n_dimensions)
            centres = centres.codes
        check_array("centres", centres, (None, n_dimensions))
        check_array("codes", self.codes, (None, n_dimensions))
        check_array("cell_starts", self.cell_starts, (len(centres) + 1,), below=len(self.codes) + 1)


def build_index(
    codes: np.ndarray, cell_size: int, rng: np.random.Generator, two_levels: bool = False
) -> tuple[Index, np.ndarray]:
    """Return the index of `codes`, and the order in which it stores them.

    With `two_levels`, cells keep their size however many codes there are.
    """
    n_cells = max(1, len(codes) // cell_size)
    centres: np.ndarray | Index
    if two_levels:
        centres = _learn_centre_index(codes, n_cells, rng)
        n_cells = len(centres.codes)
    else:
        n_cells = min(n_cells, _MAX_CELLS)
        centres = learn_centres(_draw_codes(codes, 50 * n_cells, rng), n_cells, rng, n_rounds=10)
    cell_starts, order = _sort_into_cells(codes, centres, n_cells)
    return Index(centres, cell_starts, codes[order]), order


def _learn_centre_index(codes: np.ndarray, n_cells: int, rng: np.random.Generator) -> Index:
    """Return about `n_cells` centres: k-means within each cell of a coarser k-means."""
    sample = _draw_codes(codes, _CODES_PER_CENTRE * n_cells, rng)
    n_branches = math.isqrt(n_cells)
    branches = learn_centres(_draw_codes(sample, 200 * n_branches, rng), n_branches, rng, 10)
    starts, order = _sort_into_cells(sample, branches, n_branches)
    centres = [
        learn_centres(members, count, rng, n_rounds=5)
        if (count := len(members) // _CODES_PER_CENTRE)
        else branch[None]
        for branch, members in zip(branches, np.split(sample[order], starts[1:-1]), strict=True)
    ]
    starts = np.cumsum([0, *map(len, centres)])
    return Index(branches, starts, np.rint(np.vstack(centres)).astype(np.int8))


def _draw_codes(codes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return codes[rng.choice(len(codes), min(len(codes), count), replace=False)]


def _sort_into_cells(
    codes: np.ndarray, centres: np.ndarray | Index, n_cells: int
) -> tuple[np.ndarray, np.ndarray]:
    cells = _find_cells(codes, centres)
    order = np.argsort(cells, kind="stable")
    return np.searchsorted(cells[order], np.arange(n_cells + 1)), order


def _find_cells(queries: np.ndarray, centres: np.ndarray | Index) -> np.ndarray:
    if not isinstance(centres, Index):
        return find_nearest_centres(queries, centres)
    groups = np.zeros(len(centres.codes), np.int32)
    return centres.search_neighbours(queries, 1, groups, np.zeros(1, bool))[0].ravel()


@jit_kernel
def _search_cells(
    codes: np.ndarray,
    cell_starts: np.ndarray,
    queries: np.ndarray,
    cells: np.ndarray,
    order: np.ndarray,
    n_neighbours: int,
    groups: np.ndarray,
    is_excluded: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    points = np.full((len(queries), n_neighbours), -1, np.int32)
    distances = np.full((len(queries), n_neighbours), 2**31 - 1, np.int32)
    for query in order:
        for point in range(cell_starts[cells[query]], cell_starts[cells[query] + 1]):
            distance = np.int32(0)
            for axis in range(codes.shape[1]):
                delta = np.int32(
                    np.int32(queries[query, axis]) - np.int32(codes[np.uint64(point), axis])
                )
                distance = np.int32(distance + np.int32(delta * delta))
            rank = n_neighbours - 1
            if distance < distances[query, rank] and not is_excluded[groups[point]]:
                while rank > 0 and distances[query, rank - 1] > distance:
                    distances[query, rank] = distances[query, rank - 1]
                    points[query, rank] = points[query, rank - 1]
                    rank -= 1
                distances[query, rank], points[query, rank] = distance, point
    return points, distances
