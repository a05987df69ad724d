"""From images to pooled codes: an extractor, a coder and windows, applied in batches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import joblib
import numpy as np

from shapemask import Regions
from shapemask.features.cache import CachedImage, ImageInput, get_source
from shapemask.features.extraction import map_batches, map_images
from shapemask.features.extractors import Extractor
from shapemask.features.sift import merge_opposite_directions

from .cells import Cells
from .coders import Coder, Dictionary
from .windows import Windows

_BATCH_SIZE = 8  # images
_MAX_NETWORK_IMAGES = 500  # in a dictionary's sample
_PREPARED_KEY = "pooled codes"


class PreparedCodes(NamedTuple):
    """The entry of a `CachedImage` that `Encoder.prepare_images` has encoded."""

    pooled: np.ndarray
    encoder: Encoder


def get_prepared_encoders(images: Sequence[ImageInput]) -> list[Encoder]:
    """Return the distinct encoders that have prepared any of the images."""
    entries = [image.entries for image in images if isinstance(image, CachedImage)]
    return list({entry[_PREPARED_KEY].encoder: 0 for entry in entries if _PREPARED_KEY in entry})


def sample_patches(
    extractor: Extractor,
    images: Sequence[ImageInput],
    n_patches: int,
    max_images: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> list[Regions]:
    """Draw about `n_patches` regions that are not blank, equally many from each sampled image."""
    images = [images[index] for index in rng.permutation(len(images))[:max_images]]
    quota, generators = math.ceil(n_patches / len(images)), rng.spawn(len(images))

    def sample_regions(index: int, image: CachedImage) -> Regions:
        (regions,) = extractor.extract_regions([image])
        rows = generators[index].permutation(np.flatnonzero(regions.descriptors.any(axis=1)))
        return regions[rows[:quota]]

    return list(map_images(extractor, sample_regions, images, n_jobs, "Sampling patches"))


@dataclass(frozen=True, eq=False)
class Encoder:
    """Converts an image to (windows, words of all models) pooled codes. Threads may share one."""

    extractor: Extractor
    coder: Coder
    windows: Windows
    unsigned: tuple[bool, ...]  # one per model
    mirror: float
    dictionary: Dictionary | None = None
    codebooks: Sequence[Any] = ()

    @property
    def widths(self) -> list[int]:
        """The length of each model's vector for one window."""
        return self.coder.get_widths(self.extractor.n_dimensions)

    def bind_dictionary(self, dictionary: Dictionary | None) -> Self:
        """Return a copy that encodes with `dictionary`."""
        codebooks = self.coder.build_codebooks(dictionary)
        return replace(self, dictionary=dictionary, codebooks=codebooks)

    def fit_dictionary(self, images: Sequence[ImageInput], seed: int, n_jobs: int | None) -> Self:
        """Return a copy with a dictionary learned from a sample of these images' patches."""
        extractor, rng = self.extractor, np.random.default_rng(seed)
        if not self.coder.n_patches:
            return self.bind_dictionary(np.empty((0, extractor.n_dimensions), np.float32))
        limit = self.coder.max_sampled_images if extractor.has_sift else _MAX_NETWORK_IMAGES
        sample = sample_patches(extractor, images, self.coder.n_patches, limit, rng, n_jobs)
        samples = list(map(list, zip(*map(self._get_model_inputs, sample), strict=True)))
        return self.bind_dictionary(self.coder.learn_dictionary(samples, rng, n_jobs))

    def pool_regions(self, regions: Regions) -> np.ndarray:
        """Return the float32 pooled codes of one image's regions."""
        membership = self.windows.compute_membership(regions)
        layout = Cells.from_membership(membership) if self.coder.is_dense else membership
        models = zip(self._get_model_inputs(regions), self.codebooks, strict=False)
        return np.hstack([self.coder.pool_regions(*model, layout) for model in models])

    def map_pooled[Result](
        self,
        function: Callable[[np.ndarray], Sequence[Result]],
        images: Sequence[ImageInput],
        n_jobs: int | None,
    ) -> Iterator[Result]:
        """Yield one result per image, from `function` of a batch's (images, windows, words)."""
        prepared = get_prepared_encoders(images)
        if any(other._compute_identity() != self._compute_identity() for other in prepared):
            raise ValueError("an image was prepared with other settings or another dictionary")
        return map_batches(
            self.extractor,
            lambda indices, batch: function(self._encode_batch(batch)),
            images,
            n_jobs,
            "Encoding images",
            batch_size=_BATCH_SIZE,
            portable=not prepared,
        )

    def prepare_images(self, images: Sequence[ImageInput], n_jobs: int | None) -> list[CachedImage]:
        """Return the images with their pooled codes, which `map_pooled` then reuses."""
        return [
            CachedImage(get_source(image), entries={_PREPARED_KEY: PreparedCodes(pooled, self)})
            for image, pooled in zip(images, self.map_pooled(list, images, n_jobs), strict=True)
        ]

    def _encode_batch(self, batch: Sequence[CachedImage]) -> np.ndarray:
        missing = [image for image in batch if _PREPARED_KEY not in image.entries]
        pooled = np.array(list(map(self.pool_regions, self.extractor.extract_regions(missing))))
        if self.mirror:
            mirrored = map(self.pool_regions, self.extractor.extract_regions(missing, True))
            pooled += np.float32(self.mirror) * np.array(list(mirrored))
        computed = iter(pooled)
        entries = [image.entries.get(_PREPARED_KEY) for image in batch]
        return np.array([e.pooled if e else next(computed) for e in entries], self.coder.dtype)

    def _get_model_inputs(self, regions: Regions) -> list[Regions]:
        merged = regions
        if any(self.unsigned):
            merged = regions.with_descriptors(merge_opposite_directions(regions.descriptors))
        return [merged if unsigned else regions for unsigned in self.unsigned]

    def _compute_identity(self) -> tuple[Any, ...]:
        digest = joblib.hash((self.dictionary, self.windows.boxes, self.windows.circular))
        return self.extractor, self.coder, self.unsigned, self.mirror, digest
