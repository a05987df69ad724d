"""Building a voter's index and exemplars from images and their masks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from ..features.cache import CachedImage, ImageInput, get_source
from ..features.clustering import Projection, fit_projection
from ..features.descriptors import compute_box_means
from ..features.extraction import cache_images, map_images
from ..io.images import ImageSource, resize_image
from ..io.masks import MaskSource, read_ground_truth
from ..io.regions import Regions
from ..runtime.parallel import parallel_map
from .encoding import MAX_REGIONS_PER_IMAGE, Encoder, has_contrast
from .exemplars import MASK_SIDE, Exemplars
from .hypotheses import compute_frames
from .matching import Index, build_index, quantise_descriptors
from .patches import sample_patches

_N_COMPONENTS = 64
_MIN_COVERAGE = 0.15
_CELL_SIZE, _BLEND_CELL_SIZE = 500, 200
_SPARSE_CELL_SIZE = 50_000  # sparse regions allow an exhaustive search
_MAX_PROJECTION_IMAGES = 60
_MAX_BLEND_SAMPLE = 400  # regions per image, for the projection


class EncodedImage(NamedTuple):
    """The regions of a training image, with codes for descriptors and the fields of `Exemplars`."""

    regions: Regions
    is_mirrored: np.ndarray
    is_on_object: np.ndarray
    patches: np.ndarray


def encode_training_images(
    encoder: Encoder,
    images: Sequence[ImageInput],
    masks: Sequence[MaskSource],
    keeps_background: bool,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Projection | None, np.ndarray, list[EncodedImage]]:
    """Return the projection, the masks as `Exemplars` stores them, and each image's regions."""
    extractor, images = encoder.extractor, list(images)
    pairs = list(zip(masks, map(get_source, images), strict=True))
    decoded = parallel_map(_read_mask, pairs, n_jobs, "Reading masks")
    small_masks, has_void = map(np.array, zip(*decoded, strict=True))
    void_sources = {index: masks[index] for index in np.flatnonzero(has_void).tolist()}
    seed, projection = int(rng.integers(2**32)), None

    def select_regions(index: int, image: CachedImage) -> tuple[Regions, np.ndarray]:
        regions = encoder.select_regions(image)
        if index in void_sources:  # read again, since full-size masks would fill the memory
            _, void = read_ground_truth(void_sources[index], image.source)
            regions = regions[~regions.sample(void)]
        is_on_object = _is_on_object(regions, small_masks[index], extractor.is_sparse)
        if encoder.blend:
            is_on_object &= has_contrast(regions)
        indices = np.flatnonzero(is_on_object | keeps_background)
        order = np.random.default_rng([seed, index]).permutation(len(indices))
        indices = indices[order[:MAX_REGIONS_PER_IMAGE]]
        return regions[indices], is_on_object[indices]

    def encode_image(index: int, image: CachedImage) -> EncodedImage:
        regions, is_on_object = select_regions(index, image)
        descriptors, is_mirrored = encoder.normalise_descriptors(regions)
        regions = regions.with_descriptors(quantise_descriptors(descriptors, projection))
        patches = sample_patches(small_masks[index], regions)
        return EncodedImage(regions, is_mirrored, is_on_object, patches)

    if not extractor.is_sparse:
        indices = rng.permutation(len(images))[:_MAX_PROJECTION_IMAGES].tolist()
        cached = cache_images(extractor, [images[index] for index in indices])
        for index, image in zip(indices, cached, strict=True):
            images[index] = image

        def sample_descriptors(row: int, image: CachedImage) -> np.ndarray:
            regions, _ = select_regions(indices[row], image)
            step = 1 + len(regions) // _MAX_BLEND_SAMPLE if encoder.blend else 1
            return encoder.normalise_descriptors(regions[::step])[0]

        descriptors = np.vstack(list(map_images(extractor, sample_descriptors, cached, n_jobs)))
        if len(descriptors) <= _N_COMPONENTS:
            raise ValueError(
                f"over {_N_COMPONENTS} regions must lie inside the training masks; "
                f"got {len(descriptors)}"
            )
        projection = fit_projection(descriptors, _N_COMPONENTS)
    encoded = list(map_images(extractor, encode_image, images, n_jobs, "Describing objects"))
    if not any(image.is_on_object.any() for image in encoded):
        raise ValueError("no region of any training image lies inside its mask")
    return projection, small_masks, encoded


def index_exemplars(
    encoder: Encoder,
    images: Sequence[EncodedImage],
    masks: np.ndarray,
    class_indices: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Index, Exemplars]:
    """Return the index of all the images' regions, and their exemplars in its order."""
    regions = Regions.concatenate([image.regions for image in images])
    cell_size = _BLEND_CELL_SIZE if encoder.blend else _CELL_SIZE
    cell_size = _SPARSE_CELL_SIZE if encoder.extractor.is_sparse else cell_size
    index, order = build_index(regions.descriptors, cell_size, rng, two_levels=encoder.blend)
    region_counts = [len(image.regions) for image in images]
    return index, Exemplars(
        masks,
        np.array([image.regions.image_shape for image in images]),
        class_indices,
        np.array([np.count_nonzero(image.is_on_object) for image in images]),
        np.repeat(np.arange(len(images), dtype=np.int32), region_counts)[order],
        np.column_stack(compute_frames(regions))[order].view(np.float32),
        np.concatenate([image.is_mirrored for image in images])[order],
        np.concatenate([image.is_on_object for image in images])[order],
        np.concatenate([image.patches for image in images])[order] if encoder.blend else None,
    )


def _read_mask(sources: tuple[MaskSource, ImageSource]) -> tuple[np.ndarray, bool]:
    """Return an image's mask as `Exemplars` stores it, and whether it has void pixels."""
    mask, void = read_ground_truth(*sources)
    if has_void := bool(void.any()):
        # Void pixels take the nearest label, so that they do not all vote as background.
        mask = mask[*distance_transform_edt(void, return_distances=False, return_indices=True)]
    return resize_image(mask * np.uint8(255), (MASK_SIDE, MASK_SIDE)), has_void


def _is_on_object(regions: Regions, mask: np.ndarray, centre_only: bool) -> np.ndarray:
    if centre_only:
        return regions.sample(mask) > 127
    # Regions that straddle the outline constrain its position best.
    mask = resize_image(mask, regions.image_shape)
    return compute_box_means(mask, regions.centres, regions.scales).ravel() > 255 * _MIN_COVERAGE
