"""The images' concatenated window vectors, as a matrix that is computed block by block."""

from collections.abc import Sequence
from copy import copy
from functools import reduce
from itertools import batched
from operator import iadd
from typing import Self

import numpy as np

from shapemask.runtime.parallel import parallel_map

from .grams import compute_inverse_norms

_BLOCK_BYTES = 2**27
_MAX_THREADED_ROWS = 6000  # each thread allocates a Gram matrix


class UnitVectors:
    """Some windows of (images, windows, words) pooled codes, concatenated and L2-normalised.

    If `centred`, their `mean` is then subtracted, and the result is divided by `deviation`.
    """

    __array_ufunc__ = None  # makes `array @ vectors` call `__rmatmul__`

    def __init__(
        self, pooled: np.ndarray, windows: Sequence[int] | np.ndarray, centred: bool = False
    ) -> None:
        n_images, _, n_words = pooled.shape
        self.shape = n_images, len(windows) * n_words
        # With blocks much smaller than the Gram matrix, accumulating it would dominate the time.
        block_size = max(1, _BLOCK_BYTES // (4 * n_images * n_words), 2 * n_images // n_words)
        self._pooled, self._blocks = pooled, list(batched(windows, block_size, strict=False))
        blocks = map(self._copy_block, self._blocks)
        squared_norms = np.sum([np.einsum("ij,ij->i", block, block) for block in blocks], axis=0)
        self._scales = compute_inverse_norms(squared_norms)
        self._means: dict[tuple[int, ...], np.ndarray] = {}
        self.mean, self.deviation = np.zeros(self.shape[1], np.float32), 1.0
        if centred:
            weights = self._scales / n_images
            self._means = {block: weights @ self._copy_block(block) for block in self._blocks}
            means = list(self._means.values())
            variance = np.mean(squared_norms > 0) - sum(float(mean @ mean) for mean in means)
            self.mean, self.deviation = np.concatenate(means), float(max(variance, 1e-5) ** 0.5)

    def to_array(self) -> np.ndarray:
        """Return the whole float32 matrix."""
        blocks = list(map(self._compute_block, self._blocks))
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def select_windows(self, windows: Sequence[int]) -> Self:
        """Return the columns of some windows of uncentred vectors, with the rows' scales kept."""
        selected = copy(self)
        selected.shape = self.shape[0], len(windows) * self._pooled.shape[2]
        selected._blocks = list(batched(windows, len(self._blocks[0]), strict=False))
        return selected

    def compute_gram(self, n_jobs: int | None = 1) -> np.ndarray:
        """Return the inner products of all pairs of rows."""

        def compute_products(windows: tuple[int, ...]) -> np.ndarray:
            block = self._compute_block(windows)
            return block @ block.T

        n_jobs = n_jobs if self.shape[0] <= _MAX_THREADED_ROWS else 1
        return reduce(iadd, parallel_map(compute_products, self._blocks, n_jobs))

    def __rmatmul__(self, weights: np.ndarray) -> np.ndarray:
        return np.hstack([weights @ self._compute_block(windows) for windows in self._blocks])

    def _copy_block(self, windows: tuple[int, ...]) -> np.ndarray:
        return np.hstack([self._pooled[:, window] for window in windows], dtype=np.float32)

    def _compute_block(self, windows: tuple[int, ...]) -> np.ndarray:
        block = self._copy_block(windows)
        block *= (self._scales / np.float32(self.deviation))[:, None]
        if self._means:
            block -= self._means[windows] / np.float32(self.deviation)
        return block
