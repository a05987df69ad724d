"""Overlapping windows partition an image into cells, so that dense codes are pooled only once."""

from typing import NamedTuple, Self

import numpy as np

from shapemask.runtime.jit import jit_kernel


class Cells(NamedTuple):
    """Groups of regions that lie in the same windows."""

    region_cells: np.ndarray  # (regions,) cell indices
    membership: np.ndarray  # (windows, cells) booleans
    sizes: np.ndarray  # (cells,) region counts

    @classmethod
    def from_membership(cls, membership: np.ndarray) -> Self:
        """Group the regions, given the result of `Windows.compute_membership`."""
        cells, representatives = _partition_regions(membership)
        return cls(cells, np.take(membership, representatives, axis=1), np.bincount(cells))

    def pool_codes(self, codes: np.ndarray, mean: bool) -> np.ndarray:
        """Return each window's mean or maximum of (regions, words) float32 codes."""
        members = self.region_cells == np.arange(len(self.sizes))[:, None]
        merged = _reduce_groups(self.membership, _reduce_groups(members, codes, mean), mean)
        if mean:
            merged /= np.maximum(self.membership @ self.sizes, 1).astype(np.float32)[:, None]
        return merged


@jit_kernel
def _partition_regions(membership: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the regions by each window in turn. Return their cells, and a region of each cell."""
    cells = np.zeros(membership.shape[1], np.int64)
    representatives, cell_count = np.zeros_like(cells), min(1, len(cells))
    for is_inside in membership:
        new_cells, cell_count = np.full(2 * cell_count, -1), 0
        for region in range(len(cells)):
            key = 2 * cells[region] + is_inside[region]
            if new_cells[key] < 0:
                new_cells[key], representatives[cell_count] = cell_count, region
                cell_count += 1
            cells[region] = new_cells[key]
    return cells, representatives[:cell_count]


@jit_kernel
def _reduce_groups(members: np.ndarray, rows: np.ndarray, add: bool) -> np.ndarray:
    """Return the sum or the maximum of each group's rows; zeros for an empty group."""
    reduced = np.zeros((len(members), rows.shape[1]), np.float32)
    for group in range(len(members)):
        result, started = reduced[group], False
        for member in range(len(rows)):
            if members[group, member]:
                row = rows[member]
                if add or not started:
                    for i in range(len(row)):
                        result[i] += row[i]
                else:
                    for i in range(len(row)):
                        result[i] = max(result[i], row[i])
                started = True
    return reduced
