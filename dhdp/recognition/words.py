"""From images to bags of visual words. This step needs no labels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shapemask import Regions, ShapeMaskVoter, as_mask
from shapemask.features.cache import CachedImage, ImageInput
from shapemask.features.evidence import get_path
from shapemask.features.extraction import cache_images, find_copy_groups, map_images
from shapemask.features.extractors import Extractor
from shapemask.io.images import ImageSource
from shapemask.io.masks import MaskSource
from shapemask.runtime.threads import limit_threads

from .vocabulary import (
    Bag,
    Vocabulary,
    compute_object_positions,
    fit_appearance_vocabulary,
    fit_dense_vocabulary,
    fit_salient_vocabulary,
)

_MAX_AUTOMATIC_WORDS, _MAX_AUTOMATIC_APPEARANCE_WORDS = 4000, 2000
_REGIONS_PER_WORD = 30  # in the sample for k-means


class WordEncoder(NamedTuple):
    """The fitted steps from an image to its bag. The voter, if any, weights the words."""

    extractor: Extractor
    vocabulary: Vocabulary
    voter: ShapeMaskVoter | None = None

    def encode_images(
        self,
        images: Sequence[ImageInput],
        n_jobs: int | None,
        masks: Sequence[MaskSource | None] | None = None,
    ) -> list[Bag]:
        """Return the bag of each new image. One with a mask keeps only the regions inside it."""

        def encode_image(index: int, image: CachedImage) -> Bag:
            mask = masks[index] if masks else None
            regions, object_map = _select_regions(self.extractor, image, mask), None
            if self.voter and mask is None:
                object_map = self.voter.compute_object_map(image)
            return self.vocabulary.encode_regions(get_path(image), regions, object_map)

        return list(map_images(self.extractor, encode_image, images, n_jobs, "Finding words"))


def fit_word_encoder(
    extractor: Extractor,
    images: Sequence[ImageInput],
    masks: Sequence[MaskSource | None] | None = None,
    *,
    n_words: int | None = None,
    voter: ShapeMaskVoter | None = None,
    class_weights: np.ndarray | None = None,
    foreground_only: bool = False,
    background: Sequence[ImageSource] = (),
    seed: int = 0,
    n_jobs: int | None = -1,
) -> tuple[WordEncoder, list[Bag]]:
    """Learn a vocabulary, and return its encoder with the bags of the training images.

    `voter` must have been fitted to these `images` and `masks`. `class_weights` has a row for each
    image, for its `render_map`. `ThemeClassifier` documents the other parameters.
    """
    images = cache_images(extractor, images)
    masks = masks or [None] * len(images)
    copy_groups = find_copy_groups(images, n_jobs)
    mask_groups = copy_groups[[mask is not None for mask in masks]]
    foreground_masks = masks if foreground_only else [None] * len(images)

    def compute_object_map(index: int, image: CachedImage) -> np.ndarray | None:
        if not voter or foreground_only:
            return None
        # Without its mask and its copies' masks, its map is no better than a new image's.
        excluded = np.flatnonzero(mask_groups == copy_groups[index]).tolist()
        weights = None if class_weights is None else class_weights[index]
        return voter.render_map(image, voter.collect_votes(image, excluded), weights)

    vocabulary, object_maps = fit_vocabulary(
        extractor, images, foreground_masks, n_words, background, seed, n_jobs, compute_object_map
    )

    def encode_image(index: int, image: CachedImage) -> Bag:
        regions = _select_regions(extractor, image, foreground_masks[index])
        bag = vocabulary.encode_regions(get_path(image), regions, object_maps[index])
        return replace(bag, copy_group=int(copy_groups[index]))

    bags = list(map_images(extractor, encode_image, images, n_jobs, "Finding words"))
    return WordEncoder(extractor, vocabulary, voter), bags


def fit_vocabulary(
    extractor: Extractor,
    images: Sequence[ImageInput],
    masks: Sequence[MaskSource | None],
    n_words: int | None,
    background: Sequence[ImageSource],
    seed: int,
    n_jobs: int | None,
    compute_object_map: Callable[[int, CachedImage], np.ndarray | None] | None = None,
) -> tuple[Vocabulary, list[np.ndarray | None]]:
    """Learn words from the regions inside `masks`, and return them with each image's object map.

    Dense regions have spatial words only if there is a `compute_object_map`.
    """
    rng = np.random.default_rng(seed)
    sampling_seed = int(rng.integers(2**32))
    max_words = _MAX_AUTOMATIC_WORDS if compute_object_map else _MAX_AUTOMATIC_APPEARANCE_WORDS
    sample_size = math.ceil(_REGIONS_PER_WORD * (n_words or max_words) / len(images))

    def sample_regions(index: int, image: CachedImage) -> tuple[Regions, np.ndarray | None]:
        regions = _select_regions(extractor, image, masks[index])
        if not extractor.is_sparse:
            order = np.random.default_rng([sampling_seed, index]).permutation(len(regions))
            regions = regions[order[:sample_size]]
        return regions, compute_object_map(index, image) if compute_object_map else None

    samples = list(map_images(extractor, sample_regions, images, n_jobs, "Finding regions"))
    descriptors = np.vstack([regions.descriptors for regions, _ in samples])
    n_words = n_words or min(max_words, 1 + len(descriptors) // _REGIONS_PER_WORD)
    with limit_threads():
        if extractor.is_sparse:
            # Only the thesis's descriptor fits its PCA to the background images.
            background = () if extractor.has_sift else background
            vocabulary = fit_salient_vocabulary(descriptors, n_words, background, rng, n_jobs)
        elif compute_object_map is None:
            vocabulary = fit_appearance_vocabulary(descriptors, n_words, rng)
        else:
            positions = np.vstack([compute_object_positions(*sample) for sample in samples])
            vocabulary = fit_dense_vocabulary(descriptors, positions, n_words, rng, n_jobs)
    return vocabulary, [object_map for _, object_map in samples]


def _select_regions(extractor: Extractor, image: CachedImage, mask: MaskSource | None) -> Regions:
    (regions,) = extractor.extract_regions([image])
    return regions if mask is None else regions[regions.sample(as_mask(mask, image.source))]
