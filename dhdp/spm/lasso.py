"""An exact active-set solver for many small lasso problems that share one dictionary.

A code is optimal when every active atom's correlation with the residual equals the penalty in
magnitude, and no other atom's is larger. Each step raises the coefficient of the atom with the
largest violation, while the active atoms' correlations stay fixed; an atom whose coefficient
reaches zero is removed. The active Gram matrix's inverse is updated, so nothing is factorised.

References
----------
Goldfarb and Idnani, Mathematical Programming 27, 1983: this is their method, on the lasso's dual.
"""

from typing import NamedTuple, Self

import numpy as np

from shapemask.runtime.jit import jit_inline, jit_noalloc

_INDEX_BITS = 14
MAX_ATOMS = 2**_INDEX_BITS

_TOLERANCE = 1e-4  # of the penalty
_ROUNDING_ERROR = 2e-6  # of the largest correlation
_MIN_DISTANCE = 1e-7  # from the active atoms' span, as a fraction of the atom's squared norm


class ActiveSet(NamedTuple):
    """Workspace for one problem. The first `size` entries of each small array are in use."""

    atoms: np.ndarray
    values: np.ndarray
    signs: np.ndarray
    inverse: np.ndarray
    direction: np.ndarray  # the entering atom, as a combination of the active ones
    residual: np.ndarray  # every atom's correlation with the residual

    @classmethod
    def allocate_workspace(cls, capacity: int, n_atoms: int) -> Self:
        """Allocate for codes of up to `capacity` atoms."""
        values, signs, direction = np.zeros((3, capacity))
        atoms, inverse = np.zeros(capacity, np.uint32), np.zeros((capacity, capacity))
        return cls(atoms, values, signs, inverse, direction, allocate_aligned((n_atoms,)))


def allocate_aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Return an empty float32 array that is aligned to a cache line, for vector loads."""
    size = int(np.prod(shape))
    buffer = np.empty(size + 16, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size].reshape(shape)


@jit_inline
def _correlate_residual(
    active: ActiveSet, size: int, gram: np.ndarray, correlations: np.ndarray
) -> None:
    """Subtract the active atoms' contributions, four at a time to save loads and stores."""
    atoms, values, residual = active.atoms, active.values, active.residual
    for j in range(len(residual)):
        residual[j] = correlations[j]
    for i in range(0, size - 3, 4):
        a, b, c, d = atoms[i], atoms[i + 1], atoms[i + 2], atoms[i + 3]
        p, q = np.float32(values[i]), np.float32(values[i + 1])
        r, s = np.float32(values[i + 2]), np.float32(values[i + 3])
        for j in range(len(residual)):
            residual[j] -= p * gram[a, j] + q * gram[b, j] + r * gram[c, j] + s * gram[d, j]
    for i in range(size - size % 4, size):
        a, p = atoms[i], np.float32(values[i])
        for j in range(len(residual)):
            residual[j] -= p * gram[a, j]
    for i in range(size):
        residual[atoms[i]] = 0


@jit_inline
def _find_violating_atom(residual: np.ndarray, limit: np.float32) -> int:
    """Return the atom whose correlation exceeds `limit` by the largest amount, or -1.

    Positive floats order as their bits do. With the index in the lowest bits, the search is an
    integer maximum, which vectorises where an argmax does not.
    """
    maximum = np.int32(-1)
    for j in range(len(residual)):
        excess = np.float32(abs(residual[j]) - limit).view(np.int32)
        maximum = max(maximum, np.int32((excess & -MAX_ATOMS) | j))
    return -1 if maximum < 0 else int(maximum & (MAX_ATOMS - 1))


@jit_inline
def _project_atom(active: ActiveSet, size: int, gram: np.ndarray, atom: int) -> float:
    """Fill `direction`, and return the atom's squared distance from the active atoms' span."""
    for i in range(size):
        active.direction[i] = 0
    for k in range(size):
        product = float(gram[active.atoms[k], atom])
        for i in range(size):
            active.direction[i] += product * active.inverse[k, i]
    distance = squared_norm = float(gram[atom, atom])
    for i in range(size):
        distance -= active.direction[i] * gram[active.atoms[i], atom]
    return max(distance, _MIN_DISTANCE * squared_norm)


@jit_inline
def _extend_inverse(active: ActiveSet, size: int, distance: float) -> None:
    """Border the inverse with the atom that was last projected."""
    for k in range(size):
        factor = active.direction[k] / distance
        for i in range(size):
            active.inverse[k, i] += factor * active.direction[i]
        active.inverse[k, size] = active.inverse[size, k] = -factor
    active.inverse[size, size] = 1 / distance


@jit_inline
def _remove_atom(active: ActiveSet, size: int, index: int) -> None:
    """Remove the atom at `index`, and move the last atom there."""
    inverse, last = active.inverse, size - 1
    for k in range(size):
        if k != index:
            factor = inverse[k, index] / inverse[index, index]
            for i in range(size):
                inverse[k, i] -= factor * inverse[index, i]
    for i in range(size):
        inverse[index, i] = inverse[last, i]
    for k in range(size):
        inverse[k, index] = inverse[k, last]
    active.atoms[index] = active.atoms[last]
    active.values[index] = active.values[last]
    active.signs[index] = active.signs[last]


@jit_inline
def _add_atom(active: ActiveSet, size: int, gram: np.ndarray, atom: int, penalty: float) -> int:
    """Raise an atom's coefficient until its correlation falls to the penalty; return the size."""
    sign = 1.0 if active.residual[atom] > 0 else -1.0
    excess, value = abs(float(active.residual[atom])) - penalty, 0.0
    while True:
        distance = _project_atom(active, size, gram, atom)
        step, blocking_index = excess / distance, -1
        for i in range(size):
            decrease = sign * active.signs[i] * active.direction[i]
            if decrease * step > abs(active.values[i]):
                step, blocking_index = abs(active.values[i]) / decrease, i
        for i in range(size):
            active.values[i] -= sign * step * active.direction[i]
        value += sign * step
        excess -= step * distance
        if blocking_index < 0:
            break
        _remove_atom(active, size, blocking_index)
        size -= 1
    _extend_inverse(active, size, distance)
    active.atoms[size], active.values[size], active.signs[size] = atom, value, sign
    return size + 1


@jit_inline
def _solve_lasso(
    active: ActiveSet, gram: np.ndarray, correlations: np.ndarray, penalty: float
) -> int:
    """Store one descriptor's code in `active`, and return its size."""
    capacity = len(active.atoms)
    size, limit = 0, penalty * (1 + _TOLERANCE)
    for step in range(50 * capacity):  # a bound that only rounding error could reach
        _correlate_residual(active, size, gram, correlations)
        atom = _find_violating_atom(active.residual, np.float32(limit))
        if atom < 0 or size == capacity:
            break
        if step == 0:
            limit += _ROUNDING_ERROR * abs(correlations[atom])
        size = _add_atom(active, size, gram, atom, penalty)
    return size


@jit_noalloc
def solve_lassos(
    active: ActiveSet,
    gram: np.ndarray,
    correlations: np.ndarray,
    penalty: float,
    sizes: np.ndarray,
    atoms: np.ndarray,
    values: np.ndarray,
) -> int:
    """Encode each row of `correlations`, concatenate the codes, and return their total length."""
    end = 0
    for row in range(len(correlations)):
        sizes[row] = _solve_lasso(active, gram, correlations[row], penalty)
        for i in range(sizes[row]):
            atoms[end], values[end] = active.atoms[i], active.values[i]
            end += 1
    return end
