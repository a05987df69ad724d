"""Codes, which represent a descriptor by a weight for each of a dictionary's atoms."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from shapemask.features.clustering import find_nearest_centres
from shapemask.runtime.jit import jit_inline, jit_kernel
from shapemask.runtime.validation import check_array, check_number

from .lasso import MAX_ATOMS, ActiveSet, allocate_aligned, solve_lassos

_BLOCK_SIZE = 2**18  # products per block, so that they stay in cache
_LLC_RIDGE = 1e-4  # of the trace
_MAX_MAGNITUDE = 1e12  # products of larger values could overflow float32


def sparse_code(
    descriptors: np.ndarray, dictionary: np.ndarray, penalty: float = 0.15
) -> csr_array:
    """Find the code u of each descriptor x that minimises ½‖x − uV‖² + penalty ‖u‖₁.

    Parameters
    ----------
    descriptors : (n, dimensions) array
    dictionary : (atoms, dimensions) array
        V. Its atoms may have any length, and may repeat.
    penalty : float
        Larger gives sparser codes. The default suits descriptors and atoms of unit length.

    Returns
    -------
    (n, atoms) float32 CSR array
    """
    return GramCodebook(dictionary).encode_sparse(descriptors, penalty).sorted_indices()


def llc_code(descriptors: np.ndarray, dictionary: np.ndarray, n_neighbours: int = 5) -> csr_array:
    """Reconstruct each descriptor from its nearest atoms, with weights that sum to 1.

    This is locality-constrained linear coding (Wang et al., CVPR 2010), with a ridge of 1e-4 of
    the local covariance's trace. Shapes are as in `sparse_code`.
    """
    return GramCodebook(dictionary).encode_llc(descriptors, n_neighbours).sorted_indices()


def hard_code(descriptors: np.ndarray, dictionary: np.ndarray) -> csr_array:
    """Give each descriptor a 1 at its nearest atom. Shapes are as in `sparse_code`."""
    return Codebook(dictionary).encode_hard(descriptors)


def triangle_code(descriptors: np.ndarray, dictionary: np.ndarray) -> np.ndarray:
    """Give each atom max(0, the descriptor's mean distance to all atoms − its distance to this).

    This is the soft code of Coates, Lee and Ng (AISTATS 2011). About half of it is not zero, so
    it is a dense float32 array. Shapes are as in `sparse_code`.
    """
    return Codebook(dictionary).encode_triangle(descriptors)


class Codebook:
    """A validated dictionary, for encoding many images. It is immutable, so threads share one."""

    def __init__(self, dictionary: np.ndarray) -> None:
        self.atoms = _as_matrix("dictionary", dictionary, None)
        check_number("the number of atoms", len(self.atoms), 1, MAX_ATOMS)
        self._squared_norms = np.einsum("ij,ij->i", self.atoms, self.atoms)

    def __reduce__(self) -> tuple[type[Self], tuple[np.ndarray]]:
        return type(self), (self.atoms,)  # a worker recomputes the derived arrays

    def encode_hard(self, descriptors: np.ndarray) -> csr_array:
        """See `hard_code`."""
        descriptors = _as_matrix("descriptors", descriptors, self.atoms.shape[1])
        nearest = find_nearest_centres(descriptors, self.atoms)
        return self._build_codes([(np.ones_like(nearest), nearest, np.ones(len(nearest), "f4"))])

    def encode_triangle(self, descriptors: np.ndarray) -> np.ndarray:
        """See `triangle_code`."""
        descriptors = _as_matrix("descriptors", descriptors, self.atoms.shape[1])
        return _compute_triangle_codes(descriptors @ self.atoms.T, descriptors, self._squared_norms)

    def _build_codes(self, blocks: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> csr_array:
        """Concatenate blocks of row sizes, atom indices and values."""
        sizes, indices, values = map(np.concatenate, zip(*blocks, strict=True))
        row_starts = np.cumulative_sum(sizes, include_initial=True)
        return csr_array((values, indices, row_starts), (len(sizes), len(self.atoms)))


class GramCodebook(Codebook):
    """A codebook with its Gram matrix. The indices in a row of its codes are not sorted."""

    def __init__(self, dictionary: np.ndarray) -> None:
        super().__init__(dictionary)
        buffer = allocate_aligned((len(self.atoms), len(self.atoms)))
        self._gram = np.matmul(self.atoms, self.atoms.T, out=buffer)

    def encode_sparse(self, descriptors: np.ndarray, penalty: float) -> csr_array:
        """See `sparse_code`."""
        check_number("penalty", penalty, 1e-6)
        capacity, blocks = min(self.atoms.shape) + 1, []
        active = ActiveSet.allocate_workspace(capacity, len(self.atoms))
        for block, products in self._correlate_blocks(descriptors):
            sizes = np.empty(len(block), np.int32)
            indices = np.empty(len(block) * capacity, np.int32)
            values = np.empty(len(indices), np.float32)
            end = solve_lassos(active, self._gram, products, float(penalty), sizes, indices, values)
            blocks.append((sizes, indices[:end].copy(), values[:end].copy()))
        return self._build_codes(blocks)

    def encode_llc(self, descriptors: np.ndarray, n_neighbours: int) -> csr_array:
        """See `llc_code`."""
        check_number("n_neighbours", n_neighbours, 1, len(self.atoms), integer=True)
        half_norms, blocks = np.diag(self._gram) / np.float32(2), []
        for block, products in self._correlate_blocks(descriptors):
            products -= half_norms
            nearest = _find_largest(products, int(n_neighbours))
            weights = _solve_affine_weights(block, self.atoms, nearest)
            blocks.append((np.full(len(block), n_neighbours), nearest.ravel(), weights.ravel()))
        return self._build_codes(blocks)

    def _correlate_blocks(self, descriptors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield one or more blocks of descriptors, each with its products with every atom."""
        descriptors = _as_matrix("descriptors", descriptors, self.atoms.shape[1])
        row_count = max(64, _BLOCK_SIZE // len(self.atoms))
        buffer = allocate_aligned((row_count, len(self.atoms)))
        for block in np.split(descriptors, range(row_count, len(descriptors), row_count)):
            yield block, np.matmul(block, self.atoms.T, out=buffer[: len(block)])


def _as_matrix(name: str, matrix: np.ndarray, n_columns: int | None) -> np.ndarray:
    matrix = np.asarray(matrix)
    check_array(name, matrix, (None, n_columns))
    check_number(f"the number of columns of {name}", matrix.shape[1], 1)
    magnitude = max(float(matrix.max(initial=0)), -float(matrix.min(initial=0)))
    check_number(f"the largest magnitude in {name}", magnitude, 0, _MAX_MAGNITUDE)
    return np.ascontiguousarray(matrix, np.float32)


@jit_kernel
def _compute_triangle_codes(
    products: np.ndarray, descriptors: np.ndarray, atom_norms: np.ndarray
) -> np.ndarray:
    """Turn descriptors' products with the atoms into codes, in place. Norms are squared."""
    for row in range(len(products)):
        codes, norm, total = products[row], np.float32(0), np.float32(0)
        for d in range(descriptors.shape[1]):
            norm += descriptors[row, d] * descriptors[row, d]
        for j in range(len(codes)):
            codes[j] = np.sqrt(max(norm + atom_norms[j] - codes[j] - codes[j], np.float32(0)))
            total += codes[j]
        mean = total / np.float32(len(codes))
        for j in range(len(codes)):
            codes[j] = max(mean - codes[j], np.float32(0))
    return products


@jit_kernel
def _find_largest(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of each row's `count` largest values."""
    indices = np.zeros((len(scores), count), np.int32)
    largest = np.empty(count, np.float32)
    for row in range(len(scores)):
        largest[:] = threshold = np.float32(-np.inf)
        for j in range(scores.shape[1]):
            if scores[row, j] > threshold:
                rank = count - 1
                while rank > 0 and scores[row, j] > largest[rank - 1]:
                    largest[rank], indices[row, rank] = largest[rank - 1], indices[row, rank - 1]
                    rank -= 1
                largest[rank], indices[row, rank] = scores[row, j], j
                threshold = largest[count - 1]
    return indices


@jit_inline
def _solve_linear_system(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Solve a small positive definite system in place, without the overhead of a LAPACK call."""
    for pivot in range(len(vector)):
        for row in range(len(vector)):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                for column in range(pivot + 1, len(vector)):
                    matrix[row, column] -= factor * matrix[pivot, column]
                vector[row] -= factor * vector[pivot]
    for row in range(len(vector)):
        vector[row] /= matrix[row, row]


@jit_kernel
def _solve_affine_weights(
    descriptors: np.ndarray, atoms: np.ndarray, nearest: np.ndarray
) -> np.ndarray:
    """Return the weights, summing to 1, with which the nearest atoms best reconstruct each row."""
    count, dimensions = nearest.shape[1], atoms.shape[1]
    weights = np.empty(nearest.shape, np.float32)
    offsets = np.empty((count, dimensions), np.float32)
    covariance, solution = np.empty((count, count)), np.empty(count)
    for row in range(len(descriptors)):
        trace = 0.0
        for a in range(count):
            for d in range(dimensions):
                offsets[a, d] = atoms[nearest[row, a], d] - descriptors[row, d]
            for b in range(a + 1):
                product = np.float32(0)
                for d in range(dimensions):
                    product += offsets[a, d] * offsets[b, d]
                covariance[a, b] = covariance[b, a] = product
            trace += covariance[a, a]
        for a in range(count):
            covariance[a, a] += _LLC_RIDGE * trace if trace > 0 else 1.0
            solution[a] = 1
        _solve_linear_system(covariance, solution)
        total = solution.sum()
        for a in range(count):
            weights[row, a] = solution[a] / total
    return weights
