"""What a sampler that was run on images keeps of them, besides their counts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shapemask.runtime.validation import check_array

from .vectorizer import VisualWordVectorizer
from .vocabulary import Bag

REGION_LEVELS = 255  # the unit of a stored region is this fraction of the image's size


class ImageRecord(NamedTuple):
    """The images behind a sampler's counts. It holds no pixels.

    Attributes
    ----------
    vectorizer : VisualWordVectorizer
    paths : list of str
        The absolute path of each sampled image.
    checksum : str
        Of the names and contents of all the images and masks, the held-out ones included.
    entry_regions : (nonzero counts, 3) uint8
        For each entry of the counts, one region of that image with that word: its x and radius
        in image widths, and its y in image heights, times `REGION_LEVELS`.
    held_out_counts : (held-out images, words) CSR array
    """

    vectorizer: VisualWordVectorizer
    paths: list[str]
    checksum: str
    entry_regions: np.ndarray
    held_out_counts: sparse.csr_array

    def check_shapes(self, counts: sparse.csr_array) -> None:
        """Raise a ValueError unless this record describes the (images, words) `counts`."""
        self.vectorizer.check_fitted_state()
        check_array("entry_regions", self.entry_regions, (counts.nnz, 3), below=REGION_LEVELS + 1)
        shapes = {
            (len(self.paths), self.vectorizer.vocabulary_.n_words),
            (counts.shape[0], self.held_out_counts.shape[1]),
        }
        if shapes != {counts.shape} or not all(isinstance(path, str) for path in self.paths):
            raise ValueError(f"`images_` must describe counts of shape {counts.shape}")


def locate_entries(bags: list[Bag], counts: sparse.csr_array) -> np.ndarray:
    """Return the `entry_regions` of `counts`, which has a row for each of `bags`."""
    entry_regions = np.empty((counts.nnz, 3), np.uint8)
    for bag, start, end in zip(bags, counts.indptr[:-1], counts.indptr[1:], strict=True):
        # Of a word's regions, prefer the one that is most surely on the object, then the largest.
        order = np.lexsort((-bag.regions.scales, -bag.weights[:, 0]))
        words, first_ranks = np.unique(bag.words[order, 0], return_index=True)
        regions = bag.regions[order[first_ranks[np.searchsorted(words, counts.indices[start:end])]]]
        fractions = np.column_stack([regions.positions, regions.scales / regions.image_shape[1]])
        entry_regions[start:end] = np.rint(REGION_LEVELS * fractions.clip(0, 1))
    return entry_regions
