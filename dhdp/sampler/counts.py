"""The one check that every count matrix passes before a kernel sees it."""

from typing import Any

import numpy as np
from scipy import sparse

from shapemask.runtime.validation import check_sparse

MAX_TOKENS = 1_000_000_000
MAX_WORDS = 10_000_000
MAX_DOCUMENTS = 100_000_000


def check_size(n_documents: int, n_words: int) -> None:
    """Refuse a corpus whose shape is past the limits, before anything is allocated for it."""
    if n_words > MAX_WORDS:
        raise ValueError(f"{n_words:,} words is over the limit of {MAX_WORDS:,}")
    if n_documents > MAX_DOCUMENTS:
        raise ValueError(f"{n_documents:,} documents is over the limit of {MAX_DOCUMENTS:,}")


def as_counts(matrix: Any, copy: bool = True) -> sparse.csr_array:
    """Return a (documents, words) matrix of integer counts as a sorted int32 CSR array.

    Without `copy`, a matrix that already has that form shares its memory with the result.
    """
    if np.ndim(matrix) != 2:
        raise ValueError(
            f"counts must be a (documents, words) matrix; got shape {np.shape(matrix)}"
        )
    check_size(*np.shape(matrix))
    check_sparse(matrix)
    counts = sparse.csr_array(matrix)
    values = counts.data
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise ValueError("counts must be finite real numbers; found NaN, infinity or another type")
    if (values < 0).any():
        raise ValueError(f"Negative values in data: a count of {values.min():g}")
    if values.dtype.kind == "f" and (values % 1).any():
        raise ValueError(f"counts must be whole numbers; got {values[values % 1 != 0][0]:g}")
    if (n_tokens := values.sum(dtype=float)) > MAX_TOKENS:
        raise ValueError(f"{n_tokens:,.0f} tokens is over the limit of {MAX_TOKENS:,}")
    copy = copy or not (counts.has_canonical_format and values.all())
    arrays = values, counts.indices, counts.indptr
    counts = sparse.csr_array(
        tuple(array.astype(np.int32, copy=copy) for array in arrays), shape=counts.shape
    )
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts
