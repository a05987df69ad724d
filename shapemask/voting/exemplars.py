"""The training masks and regions of a voter, and the choice of hypotheses from them."""

from typing import NamedTuple

import numpy as np

from ..runtime.validation import check_array
from .hypotheses import Hypotheses, Matches, discount_repeats, fit_consensus
from .matching import Neighbours
from .patches import PATCH_SIDE

MASK_SIDE = 96


class Exemplars(NamedTuple):
    """The training masks, and the training regions in the order of the voter's index.

    In matches and hypotheses, the mask index `len(masks) + i` is the mirror image of mask `i`.
    """

    masks: np.ndarray  # (masks, side, side) uint8
    image_shapes: np.ndarray  # (masks, 2): the working height and width
    class_indices: np.ndarray  # (masks,)
    region_counts: np.ndarray  # (masks,): of the regions on the object
    mask_indices: np.ndarray  # (regions,)
    geometry: np.ndarray  # (regions, 4): the point and the frame, as pairs of float32
    is_mirrored: np.ndarray  # (regions,): whether the code is that of the region's mirror image
    is_on_object: np.ndarray  # (regions,)
    patches: np.ndarray | None  # (regions, side, side) uint8, if the voter blends

    def check_shapes(self, n_regions: int, has_patches: bool) -> None:
        """Raise a ValueError unless the arrays match one another and `n_regions`."""
        check_array("masks", self.masks, (None, MASK_SIDE, MASK_SIDE), below=256)
        n_masks = len(self.masks)
        check_array("image_shapes", self.image_shapes, (n_masks, 2), below=2**31)
        check_array("class_indices", self.class_indices, (n_masks,), below=n_masks)
        check_array("region_counts", self.region_counts, (n_masks,), below=2**31)
        check_array("mask_indices", self.mask_indices, (n_regions,), below=n_masks)
        check_array("geometry", self.geometry, (n_regions, 4))
        for name in ("is_mirrored", "is_on_object"):
            check_array(name, flags := getattr(self, name), (n_regions,))
            if flags.dtype != bool:
                raise ValueError(f"`{name}` must be a boolean array; got dtype {flags.dtype}")
        if has_patches:
            check_array("patches", self.patches, (n_regions, PATCH_SIDE, PATCH_SIDE), below=256)

    def get_mask(self, index: int) -> tuple[np.ndarray, tuple[int, ...]]:
        """Return a mask, which may be a mirror image, and the shape of its image."""
        is_mirrored, index = divmod(int(index), len(self.masks))
        return self.masks[index, :, :: -1 if is_mirrored else 1], tuple(self.image_shapes[index])

    def make_matches(
        self, neighbours: Neighbours, weights: np.ndarray, on_object_only: bool
    ) -> Matches:
        """Return each query and neighbour as a match, with their entry of `weights`."""
        is_used = neighbours.points >= 0
        if on_object_only:
            is_used &= self.is_on_object[neighbours.points]
        used = np.flatnonzero(is_used)
        queries, points = used // is_used.shape[1], neighbours.points.take(used)
        is_mirrored, mask_indices = neighbours.is_mirrored.take(used), self.mask_indices[points]
        sources, source_frames = self.geometry.take(points, axis=0).view(np.complex64).T
        reflected = np.float32(self.image_shapes[:, 1] - 1)[mask_indices] - sources.conj()
        return Matches(
            mask_indices + len(self.masks) * is_mirrored,
            np.where(is_mirrored, reflected, sources),
            source_frames,
            neighbours.centres[queries],
            neighbours.frames[queries],
            weights.take(used),
            points + len(self.geometry) * is_mirrored,
            queries,
        )

    def find_consensus(
        self, matches: Matches, rotation: bool, n_transforms: int, max_seeds: int
    ) -> Hypotheses:
        """Return the transforms on which each mask's matches agree, weighted by their support."""
        hypotheses = fit_consensus(discount_repeats(matches), rotation, n_transforms, max_seeds)
        # An image with many regions collects more matches by chance.
        region_counts = self.region_counts.take(hypotheses.mask_indices, mode="wrap")
        return hypotheses._replace(weights=hypotheses.weights / region_counts**0.25)

    def compute_class_support(self, hypotheses: Hypotheses) -> np.ndarray:
        """Return the fraction of the hypotheses' weight in each class; zeros without weight."""
        classes = self.class_indices.take(hypotheses.mask_indices, mode="wrap")
        support = np.bincount(classes, hypotheses.weights, self.class_indices.max() + 1)
        return support / (support.sum() or 1)

    def select_hypotheses(
        self, candidates: Hypotheses, class_weights: np.ndarray, count: int
    ) -> Hypotheses:
        """Return the `count` hypotheses to stack, with weights of at most 1."""
        classes = self.class_indices.take(candidates.mask_indices, mode="wrap")
        weights = candidates.weights * np.sqrt(class_weights[classes])
        weights /= weights.max(initial=0) or 1
        return candidates._replace(weights=weights).select_strongest(count)
