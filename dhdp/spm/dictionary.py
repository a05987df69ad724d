"""Dictionary learning for sparse codes (the thesis's Algorithm 3)."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array, vstack

from shapemask.features.clustering import learn_centres
from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.progress import track_progress
from shapemask.runtime.threads import limit_threads
from shapemask.runtime.validation import (
    RandomStateLike,
    check_array,
    check_number,
    check_random_state,
)

from .codes import GramCodebook
from .lasso import MAX_ATOMS

_BATCH_SIZE = 4096  # descriptors per task
_KMEANS_ROUNDS = 5  # k-means only initialises the atoms, so it need not converge


def learn_dictionary(
    descriptors: np.ndarray,
    n_atoms: int = 1024,
    penalty: float = 0.15,
    *,
    n_rounds: int = 12,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = 1,
) -> np.ndarray:
    """Learn atoms that give `descriptors` a low `sparse_code` objective.

    It starts from k-means centres, then solves in turn for the codes and for the atoms.

    Parameters
    ----------
    descriptors : (n, dimensions) array
        At least `n_atoms` of them; 50 per atom is typical.
    n_atoms, penalty
        K and λ.
    n_rounds : int
        No round raises the objective.

    Returns
    -------
    (n_atoms, dimensions) float32 array
        Atoms of unit length at most.
    """
    descriptors = np.asarray(descriptors)
    check_array("descriptors", descriptors, (None, None))
    check_number("n_atoms", n_atoms, 1, MAX_ATOMS, integer=True)
    check_number("n_rounds", n_rounds, 0, integer=True)
    check_random_state(random_state)
    descriptors = descriptors.astype(np.float32, copy=False)
    atoms = learn_centres(descriptors, n_atoms, np.random.default_rng(random_state), _KMEANS_ROUNDS)
    atoms /= np.maximum(np.linalg.norm(atoms, axis=1, keepdims=True), np.float32(1e-12))
    batches = np.split(descriptors, range(_BATCH_SIZE, len(descriptors), _BATCH_SIZE))
    with limit_threads(), track_progress("Learning the dictionary", n_rounds) as report_progress:
        for round_index in range(n_rounds):
            encode = partial(GramCodebook(atoms).encode_sparse, penalty=penalty)
            _update_atoms(atoms, vstack(list(parallel_map(encode, batches, n_jobs))), descriptors)
            report_progress(round_index + 1)
    return atoms


def _update_atoms(atoms: np.ndarray, codes: csr_array, descriptors: np.ndarray) -> None:
    """Move each atom in turn to its optimum in the unit ball, given the codes and other atoms."""
    code_gram = (codes.T @ codes).toarray()
    targets = codes.T @ descriptors
    for k in np.flatnonzero(np.diag(code_gram) > 1e-12):
        atom = atoms[k] + (targets[k] - code_gram[k] @ atoms) / code_gram[k, k]
        atoms[k] = atom / max(1.0, np.linalg.norm(atom))
