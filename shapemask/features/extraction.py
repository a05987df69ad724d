"""Parallel passes over images, which read from and write to the feature cache."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import batched, chain
from typing import Any

import numpy as np

from ..io.copies import group_copies, read_thumbnail
from ..runtime.parallel import parallel_map, runs_on_cluster
from .cache import CachedImage, FeatureCache, ImageInput, copy_image, get_source
from .extractors import Extractor


def cache_images(extractor: Extractor, images: Sequence[ImageInput]) -> list[CachedImage]:
    """Attach images to a new cache, unless they have one, for work that makes several passes."""
    return FeatureCache(extractor.cache_bytes).attach_images(images)


def prefetch_regions(
    extractor: Extractor, images: Sequence[ImageInput], n_jobs: int | None
) -> list[CachedImage]:
    """Return cached images that have priority in their cache: call this in `prepare` and `fit`.

    A network runs now, so that splits on a cluster's workers do not each run it again.
    """
    cached = cache_images(extractor, images)
    for cache in {image.cache for image in cached if image.cache}:
        cache.prioritise_images(cached)
    prefetched = cached[: extractor.n_prefetched_images]
    missing = [image for image in prefetched if (extractor, False) not in image.entries]
    list(map_images(extractor, lambda index, image: None, missing, n_jobs, "Describing images"))
    return cached


def find_copy_groups(images: Sequence[ImageInput], n_jobs: int | None) -> np.ndarray:
    """Return `group_copies` of the images."""
    return group_copies(list(map(get_source, images)), n_jobs, read_thumbnails(images, n_jobs))


def read_thumbnails(images: Sequence[ImageInput], n_jobs: int | None) -> list[np.ndarray]:
    """Return `read_thumbnail` of each image. A `CachedImage` keeps it for later calls."""

    def get_thumbnail(image: ImageInput) -> np.ndarray:
        cached = image if isinstance(image, CachedImage) else CachedImage(image)
        return cached.get_or_compute("thumbnail", lambda: read_thumbnail(cached.source))

    return list(parallel_map(get_thumbnail, images, n_jobs, "Finding copies"))


def map_images[Result](
    extractor: Extractor,
    function: Callable[[int, CachedImage], Result],
    images: Sequence[ImageInput],
    n_jobs: int | None,
    description: str | None = None,
) -> Iterator[Result]:
    """Yield `function(index, image)` for each image, after `extractor` has described it."""

    def process_batch(indices: Sequence[int], batch: Sequence[CachedImage]) -> list[Result]:
        extractor.extract_regions(batch)
        return list(map(function, indices, batch, strict=True))

    return map_batches(extractor, process_batch, images, n_jobs, description)


def map_batches[Result](
    extractor: Extractor,
    function: Callable[[Sequence[int], Sequence[CachedImage]], Sequence[Result]],
    images: Sequence[ImageInput],
    n_jobs: int | None,
    description: str | None = None,
    *,
    batch_size: int | None = None,
    portable: bool = True,
) -> Iterator[Result]:
    """Yield one result per image from `function(indices, batch)`, which runs in `parallel_map`.

    The batch holds working copies. Their new entries are then offered to each image's cache.
    """
    batches = list(batched(enumerate(images), batch_size or extractor.batch_size, strict=False))
    stores_entries = extractor.is_expensive or not (portable and runs_on_cluster(batches))

    def process_batch(batch: Sequence[tuple[int, ImageInput]]) -> list[tuple[Result, dict]]:
        indices, originals = zip(*batch, strict=True)
        copies = list(map(copy_image, originals))
        results = function(indices, copies)
        return [
            (result, _get_new_entries(original, copy) if stores_entries else {})
            for result, original, copy in zip(results, originals, copies, strict=True)
        ]

    outputs = parallel_map(process_batch, batches, n_jobs, description, portable=portable)
    for (result, entries), image in zip(chain.from_iterable(outputs), images, strict=True):
        if isinstance(image, CachedImage) and image.cache:
            image.cache.store_entries(image, entries)
        yield result


def _get_new_entries(original: ImageInput, copy: CachedImage) -> dict[Hashable, Any]:
    if not (isinstance(original, CachedImage) and original.cache):
        return {}
    return {key: value for key, value in copy.entries.items() if key not in original.entries}
