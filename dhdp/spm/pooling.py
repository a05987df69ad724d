"""Pooling: one vector for each window, from the codes of the regions in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from shapemask import Regions
from shapemask.runtime.jit import jit_kernel
from shapemask.runtime.validation import check_array, check_choice, check_sparse

from .cells import Cells
from .windows import Windows

POOLINGS = ("max", "max_abs", "mean")


def pool(
    codes: np.ndarray | csr_array, regions: Regions, windows: Windows, pooling: str = "max"
) -> np.ndarray:
    """Pool any codes over windows.

    Parameters
    ----------
    codes : (regions, words) array, dense or sparse
    regions : Regions
        Only their centres and image shape are used.
    windows : Windows
    pooling : {"max", "max_abs", "mean"}
        The largest code, the largest magnitude, or the mean. A sparse array's zeros are included.

    Returns
    -------
    (windows, words) float32 array
        Not normalised. An empty window gives zeros.
    """
    check_choice("pooling", pooling, POOLINGS)
    check_array("centres", regions.centres, (None, 2))
    if np.ndim(codes) != 2 or np.shape(codes)[0] != len(regions):
        raise ValueError(f"codes must have shape ({len(regions)}, words); got {np.shape(codes)}")
    membership = windows.compute_membership(regions)
    if not issparse(codes):
        check_array("codes", np.asarray(codes), (None, None))
        return pool_codes(codes, Cells.from_membership(membership), pooling)

    sparse = csr_array(codes, copy=True)
    check_array("codes", sparse.data, (None,))
    check_sparse(sparse)
    sparse.sum_duplicates()
    return pool_codes(sparse, membership, pooling)


def pool_feature_map(
    feature_map: np.ndarray,
    windows: Windows,
    pooling: str = "max",
    image_shape: Sequence[int] | None = None,
) -> np.ndarray:
    """Pool a (rows, columns, channels) map whose cells tile the image, such as a network's.

    `image_shape` matters only to circles, and only if its aspect is not the map's.
    """
    feature_map = np.asarray(feature_map)
    check_array("feature_map", feature_map, (None, None, None))
    rows, columns, channels = feature_map.shape
    regions = Regions.from_grid((rows, columns), image_shape or (rows, columns), np.float64)
    return pool(feature_map.reshape(-1, channels), regions, windows, pooling)


def pool_codes(codes: Any, layout: np.ndarray | Cells, pooling: str) -> np.ndarray:
    """Pool valid codes: dense ones in `Cells`, or CSR ones, without duplicates, by membership."""
    values = np.ascontiguousarray(codes if isinstance(layout, Cells) else codes.data, np.float32)
    values = np.abs(values) if pooling == "max_abs" else values
    if isinstance(layout, Cells):
        return layout.pool_codes(values, pooling == "mean")
    starts, words = codes.indptr.astype(np.int64), codes.indices.astype(np.uint32)
    return _pool_rows(starts, words, values, codes.shape[1], layout, pooling == "mean")


def apply_signed_power(pooled: np.ndarray, power: float) -> np.ndarray:
    """Raise the magnitude of each value to `power`, keeping its sign."""
    return pooled if power == 1 else np.copysign(np.abs(pooled) ** np.float32(power), pooled)


@jit_kernel
def _pool_rows(
    starts: np.ndarray,
    words: np.ndarray,
    values: np.ndarray,
    n_words: int,
    membership: np.ndarray,
    mean: bool,
) -> np.ndarray:
    pooled = np.empty((len(membership), n_words), np.float32)
    entry_counts = np.empty(n_words, np.int32)
    for window in range(len(membership)):
        result, n_regions = pooled[window], 0
        result[:] = 0 if mean else -np.inf
        entry_counts[:] = 0
        for region in range(membership.shape[1]):
            if membership[window, region]:
                n_regions += 1
                for entry in range(starts[region], starts[region + 1]):
                    word, value = words[entry], values[entry]
                    result[word] = result[word] + value if mean else max(result[word], value)
                    entry_counts[word] += 1
        for word in range(n_words):
            if mean:
                result[word] /= max(n_regions, 1)
            elif entry_counts[word] < max(n_regions, 1):  # some region has an implicit zero
                result[word] = max(result[word], 0)
    return pooled
