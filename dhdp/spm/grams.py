"""Leave-one-out scores for any subset of the windows, from per-window Gram matrices.

The images' Gram matrix is a sum over windows, and a ridge classifier's leave-one-out scores
follow from it in closed form.
"""

import ctypes
from collections.abc import Sequence

import numpy as np
from numba.extending import get_cython_function_address

from shapemask.runtime.jit import jit_kernel
from shapemask.runtime.parallel import parallel_map

MAX_GRAM_BYTES = 1_500_000_000

_SMALLEST_RIDGE = 0.02  # keeps a float32 Cholesky factorisation stable


class WindowGrams:
    """One Gram matrix for each window of (images, windows, words) pooled codes."""

    def __init__(self, pooled: np.ndarray, n_jobs: int | None = 1) -> None:
        n_images, n_windows, _ = pooled.shape
        self._grams = np.empty((n_windows, n_images, n_images), np.float32)

        def fill_gram(window: int) -> None:
            vectors = np.ascontiguousarray(pooled[:, window], np.float32)
            np.matmul(vectors, vectors.T, out=self._grams[window])

        list(parallel_map(fill_gram, range(n_windows), n_jobs))
        self._squared_norms = np.einsum("wii->wi", self._grams).copy()

    @staticmethod
    def compute_capacity(n_windows: int) -> int:
        """Return the largest number of images whose matrices fit in `MAX_GRAM_BYTES`."""
        return int((MAX_GRAM_BYTES / 4 / (n_windows + 4)) ** 0.5)  # 4 temporary matrices

    def compute_gram(self, windows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return the Gram matrix of the unit vectors built from these windows only."""
        indices = np.arange(len(self._grams))[list(windows)]
        scales = compute_inverse_norms(self._squared_norms[indices].sum(axis=0))
        return _sum_scaled_grams(self._grams, indices, scales)


def compute_inverse_norms(squared_norms: np.ndarray) -> np.ndarray:
    """Return 1 / norm for each vector, or 0 for a zero vector."""
    norms = np.sqrt(squared_norms)
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)


def score_leave_one_out(gram: np.ndarray, targets: np.ndarray, cost: float) -> np.ndarray:
    """Score each image with the ridge classifier trained on all others. It overwrites `gram`.

    That classifier is the SVM with its hinge removed: the same cost, bias and targets.
    """
    _regularise_lower_triangle(gram, max(0.5 / cost, _SMALLEST_RIDGE))
    _call_lapack("spotrf", gram, b"U")  # Fortran's upper triangle is C's lower
    _call_lapack("strtri", gram, b"U", b"N")
    duals = gram.T @ (gram @ targets)
    return targets - duals / np.einsum("ij,ij->j", gram, gram)[:, None]


def _call_lapack(name: str, matrix: np.ndarray, *flags: bytes) -> None:
    """Run a routine in place on a square matrix. SciPy's wrappers would hold the GIL."""
    if matrix.dtype != np.float32 or not matrix.flags.c_contiguous:
        raise ValueError(f"gram must be a C-contiguous float32 array; got {matrix.dtype}")
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (len(flags) + 4))(address)
    size, status = ctypes.c_int(len(matrix)), ctypes.c_int()
    routine(
        *flags, ctypes.byref(size), matrix.ctypes.data, ctypes.byref(size), ctypes.byref(status)
    )
    if status.value:
        raise np.linalg.LinAlgError(f"gram must be positive definite; {name} gave {status.value}")


@jit_kernel
def _sum_scaled_grams(grams: np.ndarray, windows: np.ndarray, scales: np.ndarray) -> np.ndarray:
    n = len(scales)
    total = np.empty((n, n), np.float32)
    for i in range(n):
        total[i] = 0
        for window in windows:
            for j in range(n):
                total[i, j] += grams[window, i, j]
        for j in range(n):
            total[i, j] *= scales[i] * scales[j]
    return total


@jit_kernel
def _regularise_lower_triangle(gram: np.ndarray, ridge: float) -> None:
    """Add the bias feature and the ridge to the lower triangle, and clear the upper."""
    for i in range(len(gram)):
        for j in range(i + 1):
            gram[i, j] += np.float32(1)
        gram[i, i] += ridge
        gram[i, i + 1 :] = 0
