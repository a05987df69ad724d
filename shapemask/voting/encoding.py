"""The choice of an image's regions for matching, and the form in which they are compared."""

from typing import NamedTuple

import numpy as np

from ..features.cache import CachedImage
from ..features.extractors import Extractor
from ..features.sift import SIFT_LENGTH, merge_opposite_directions
from ..io.regions import Regions
from .mirroring import canonicalise_descriptors

MAX_REGIONS_PER_IMAGE = 1500
_SCALE_POWER = 1.5  # a region's chance of selection grows with its scale to this power
_LOW_CONTRAST_CHANCE = 0.3
_MIN_RELATIVE_ENERGY = 0.8
_COLOUR_WEIGHT = 0.6
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Encoder(NamedTuple):
    """The settings that training images and new images share."""

    extractor: Extractor
    rotation: bool
    blend: bool
    mirror: bool

    def select_regions(self, image: CachedImage) -> Regions:
        """Return the regions to match. With `blend`, a denser grid does not give more of them."""
        if self.rotation or not self.blend:
            regions = self.extractor.extract_matching_regions(image, self.rotation)
        else:  # regions of low contrast also vote, mostly for the background
            (regions,) = self.extractor.extract_regions([image])
        if not self.blend or len(regions) <= MAX_REGIONS_PER_IMAGE:
            return regions
        chances = np.where(has_contrast(regions), 1, _LOW_CONTRAST_CHANCE)
        chances *= regions.scales**_SCALE_POWER
        # Multiples of the golden ratio cover a grid more evenly than random numbers do.
        keys = np.arange(1, len(regions) + 1) * _GOLDEN_RATIO % 1 / chances
        selected = np.argpartition(keys, MAX_REGIONS_PER_IMAGE)[:MAX_REGIONS_PER_IMAGE]
        return regions[np.sort(selected)]

    def normalise_descriptors(self, regions: Regions) -> tuple[np.ndarray, np.ndarray]:
        """Return the descriptors to compare, and whether each is of its region's mirror image."""
        descriptors = regions.descriptors
        if self.blend:
            # An outline has the same shape on a darker and on a lighter background.
            descriptors = merge_opposite_directions(descriptors)
            descriptors += regions.descriptors
            descriptors *= 0.5
            descriptors[:, _count_sift_dimensions(regions) :] *= _COLOUR_WEIGHT
        if self.mirror:
            return canonicalise_descriptors(descriptors)
        return descriptors, np.zeros(len(regions), bool)


def has_contrast(regions: Regions) -> np.ndarray:
    """Return whether each region's SIFT has about full length. Shorter ones match everything."""
    sift = regions.descriptors[:, : _count_sift_dimensions(regions)]
    energies = np.einsum("ij,ij->i", sift, sift)
    return energies > _MIN_RELATIVE_ENERGY * energies.max(initial=0)


def _count_sift_dimensions(regions: Regions) -> int:
    return regions.descriptors.shape[1] // SIFT_LENGTH * SIFT_LENGTH
