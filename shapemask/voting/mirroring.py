"""Matches between a region and the mirror image of another, with each described and indexed once.

Of a descriptor and its mirror image, the one with more gradient along one diagonal is canonical.
Two regions whose canonical descriptors match are mirror images if exactly one was reflected.
"""

from functools import cache

import numpy as np

from ..features.descriptors import COLOUR_DIMENSIONS
from ..features.sift import SIFT_LENGTH

_N_BINS = 8
_DIAGONAL_SIGNS = np.array([0, 1, 0, -1, 0, 1, 0, -1], np.float32)  # of each orientation bin


@cache
def compute_mirror_permutation(n_dimensions: int) -> np.ndarray:
    """Return the columns that turn an upright descriptor into that of its left-right reflection.

    The descriptor is SIFT on one or more planes, optionally followed by its quadrants' colours.
    """
    n_sift = n_dimensions // SIFT_LENGTH * SIFT_LENGTH
    cells = np.arange(n_sift).reshape(-1, 4, _N_BINS)[:, ::-1]
    reflected_bins = (_N_BINS // 2 - np.arange(_N_BINS)) % _N_BINS
    quadrants = np.arange(n_sift, n_dimensions).reshape(-1, 2, COLOUR_DIMENSIONS // 4)[:, ::-1]
    return np.concatenate([cells[..., reflected_bins].ravel(), quadrants.ravel()])


def canonicalise_descriptors(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the canonical descriptors, and whether each is the mirror image of the given one."""
    n_dimensions = descriptors.shape[1]
    signs = np.tile(_DIAGONAL_SIGNS, n_dimensions // SIFT_LENGTH * SIFT_LENGTH // _N_BINS)
    is_mirrored = descriptors[:, : len(signs)] @ signs < 0
    canonical = descriptors.copy()
    canonical[is_mirrored] = descriptors[is_mirrored].take(
        compute_mirror_permutation(n_dimensions), axis=1
    )
    return canonical, is_mirrored
