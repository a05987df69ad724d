"""Extractors: the objects that turn images into described regions, and their factory."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import cv2
import numpy as np

from ..backbones.backbone import (
    BATCH_SIZE,
    Backbone,
    describe_images,
    is_backbone,
    zoom_for_backbone,
)
from ..backbones.model_files import HAND_CRAFTED, OBJECT_BANK
from ..io.images import ImageSource, Zoom, as_grey, as_image, zoom_to_area, zoom_to_height
from ..io.regions import Regions
from ..runtime.validation import check_choice
from .cache import CachedImage
from .colour import COLOURS
from .descriptors import COLOUR_DIMENSIONS, enrich_descriptors
from .harris import harris_laplace
from .orientations import N_ORIENTATIONS, compute_dominant_angles, orientation_histograms
from .saliency import kadir_brady
from .sift import SIFT_LENGTH, dense_sift, sift

_MIN_MATCHING_NORM = 0.9  # SIFT of low contrast is shorter than this, and matches everything
_MEAN_CELL_FRACTION = 0.5


class WorkingSize(NamedTuple):
    """A zoom rule and its argument, such as `(zoom_to_area, 240)`."""

    make_zoom: Callable[[int], Zoom]
    n_pixels: int

    def read_image(self, source: ImageSource) -> np.ndarray:
        return as_image(source, self.make_zoom(self.n_pixels))


class SiftSettings(NamedTuple):
    """The settings of hand-crafted features. See `dense_sift` and `enrich_descriptors`."""

    working_size: WorkingSize
    grids: tuple[tuple[float, float], ...] = ()  # (patch size, step) of each dense grid
    overhang: bool = False
    min_contrast: float = 0.0
    rich: bool = False


SALIENT_SETTINGS = SiftSettings(WorkingSize(zoom_to_height, 150))
RICH_SETTINGS = SiftSettings(
    WorkingSize(zoom_to_area, 240),
    tuple((size, 0.375 * size) for size in (16, 16 * 2**0.5, 32, 32 * 2**0.5, 64)),
    min_contrast=0.05,
    rich=True,
)


class Extractor(ABC):
    """The protocol of all features. Equal extractors give equal regions and share cache entries."""

    batch_size: ClassVar[int] = 1
    cache_bytes: ClassVar[int] = 2**29  # the budget of a run's `FeatureCache`
    is_sparse: ClassVar[bool] = False  # an image has only a few dozen regions
    is_expensive: ClassVar[bool] = False  # extraction costs more than a transfer of its result
    has_sift: ClassVar[bool] = False  # descriptors start with SIFT's orientation bins
    is_semantic: ClassVar[bool] = False  # a descriptor identifies a part of an object

    @property
    @abstractmethod
    def n_dimensions(self) -> int:
        """The length of a descriptor."""

    @property
    def backbone(self) -> Backbone | None:
        """The record of the network, which a fitted model stores as `backbone_`."""
        return None

    @property
    def n_prefetched_images(self) -> int:
        """The maximum number of images that `prefetch_regions` describes."""
        return 0

    def load_weights(self) -> Self:
        """Return the extractor for a new fit. This may download a network."""
        return self

    def bind_backbone(self, backbone: Any) -> Self:
        """Return the extractor of a fitted model with this `backbone_`. No network is loaded."""
        if backbone is not None:
            raise ValueError(
                "the model was trained on other features: "
                f"`backbone_` must be None for hand-crafted `features`; got {backbone!r}"
            )
        return self

    @abstractmethod
    def read_pixels(self, image: CachedImage) -> np.ndarray:
        """Return the image as uint8 RGB at the working size."""

    @abstractmethod
    def extract_regions(
        self, images: Sequence[CachedImage], mirrored: bool = False
    ) -> list[Regions]:
        """Return the described regions of each image, or of its mirror image.

        `images` are working copies, from `map_batches` or `copy_image`. Callers must not modify
        the returned arrays, which the cache may hold.
        """

    @abstractmethod
    def extract_matching_regions(self, image: CachedImage, rotation: bool) -> Regions:
        """Return the regions in the form that suits nearest-neighbour matching between images."""


@dataclass(frozen=True)
class SiftExtractor(Extractor):
    """The base of the hand-crafted extractors: SIFT on the regions of a detector or grid."""

    settings: SiftSettings
    colour: str
    has_sift = True

    @property
    def n_dimensions(self) -> int:
        n_planes = 1 if self.colour == "grey" else 3
        return n_planes * SIFT_LENGTH + COLOUR_DIMENSIONS * self.settings.rich

    def read_pixels(self, image: CachedImage) -> np.ndarray:
        size = self.settings.working_size
        return image.get_or_compute(size, partial(size.read_image, image.source))

    def extract_regions(
        self, images: Sequence[CachedImage], mirrored: bool = False
    ) -> list[Regions]:
        return [
            image.get_or_compute((self, mirrored), partial(self._extract_image, image, mirrored))
            for image in images
        ]

    def extract_matching_regions(self, image: CachedImage, rotation: bool) -> Regions:
        (regions,) = self.extract_regions([image])
        if self.settings.rich:
            n_planes = self.n_dimensions // SIFT_LENGTH
            planes = regions.descriptors[:, :-COLOUR_DIMENSIONS].reshape(-1, n_planes, SIFT_LENGTH)
            # Use the maximum over planes, since a grey image has contrast in only one.
            norms = np.linalg.norm(planes, axis=2).max(axis=1) * n_planes**0.5
            regions = regions[norms > _MIN_MATCHING_NORM]
        if not rotation:
            return regions
        pixels = self.read_pixels(image)
        rotated = replace(regions, angles=compute_dominant_angles(pixels, regions))
        return self._describe_regions(pixels, rotated)

    @abstractmethod
    def _compute_regions(self, pixels: np.ndarray, image: CachedImage, mirrored: bool) -> Regions:
        """Detect and describe the regions of `pixels`, which are already mirrored if required."""

    def _extract_image(self, image: CachedImage, mirrored: bool) -> Regions:
        pixels = self.read_pixels(image)
        return self._compute_regions(cv2.flip(pixels, 1) if mirrored else pixels, image, mirrored)

    def _describe_regions(self, pixels: np.ndarray, regions: Regions) -> Regions:
        regions = sift(pixels, regions, min_contrast=self.settings.min_contrast, colour=self.colour)
        return enrich_descriptors(pixels, regions) if self.settings.rich else regions


class DenseExtractor(SiftExtractor):
    """SIFT on one regular grid for each patch size."""

    def _compute_regions(self, pixels: np.ndarray, image: CachedImage, mirrored: bool) -> Regions:
        settings = self.settings
        describe_grid = partial(
            dense_sift,
            as_grey(pixels) if self.colour == "grey" else pixels,
            min_contrast=settings.min_contrast,
            colour=self.colour,
            overhang=settings.overhang,
        )
        regions = Regions.concatenate([describe_grid(*grid) for grid in settings.grids])
        return enrich_descriptors(pixels, regions) if settings.rich else regions


class CornerExtractor(SiftExtractor):
    """SIFT on all Harris-Laplace corners."""

    def _compute_regions(self, pixels: np.ndarray, image: CachedImage, mirrored: bool) -> Regions:
        return self._describe_regions(pixels, harris_laplace(pixels))


@dataclass(frozen=True)
class SalientExtractor(SiftExtractor):
    """SIFT on the `n_regions` most salient Kadir-Brady regions."""

    n_regions: int
    is_sparse = is_expensive = True

    def _compute_regions(self, pixels: np.ndarray, image: CachedImage, mirrored: bool) -> Regions:
        # The key omits the descriptor, so that a classifier and its voter share the detections.
        key = "kadir-brady", self.settings.working_size, self.n_regions, mirrored
        regions = image.get_or_compute(key, partial(kadir_brady, pixels, n_regions=self.n_regions))
        return self._describe_regions(pixels, regions)


class HistogramExtractor(SalientExtractor):
    """The thesis's orientation histograms on Kadir-Brady regions."""

    has_sift = False

    @property
    def n_dimensions(self) -> int:
        return 4 * N_ORIENTATIONS

    def _describe_regions(self, pixels: np.ndarray, regions: Regions) -> Regions:
        return orientation_histograms(pixels, regions)


@dataclass(frozen=True)
class BackboneExtractor(Extractor):
    """The cells of a pretrained network's last feature map."""

    features: str | os.PathLike[str] | Backbone
    batch_size, cache_bytes = BATCH_SIZE, 2**32
    is_expensive = is_semantic = True

    @property
    def backbone(self) -> Backbone:
        return Backbone.find(self.features)

    @property
    def n_dimensions(self) -> int:
        return self.backbone.n_channels

    @property
    def n_prefetched_images(self) -> int:
        pixel_bytes = 3 * RICH_SETTINGS.working_size.n_pixels**2
        return self.cache_bytes // (pixel_bytes + 2 * self.backbone.n_cells * self.n_dimensions)

    def load_weights(self) -> Self:
        return replace(self, features=self.backbone)

    def bind_backbone(self, backbone: Any) -> Self:
        if not isinstance(backbone, Backbone):
            raise ValueError(
                "the model was trained on other features: "
                f"`backbone_` must be a Backbone for features={self.features!r}; got {backbone!r}"
            )
        backbone.check_fields()
        return replace(self, features=backbone)

    def read_pixels(self, image: CachedImage) -> np.ndarray:
        if "backbone pixels" not in image.entries:
            self._read_network_input(image)
        return image.entries["backbone pixels"]

    def extract_regions(
        self, images: Sequence[CachedImage], mirrored: bool = False
    ) -> list[Regions]:
        key = self, mirrored
        if missing := [image for image in images if key not in image.entries]:
            inputs = list(map(self._read_network_input, missing))
            inputs = [cv2.flip(pixels, 1) for pixels in inputs] if mirrored else inputs
            for image, regions in zip(missing, describe_images(inputs, self.features), strict=True):
                # `describe_images` has rounded to half precision, so this cast is lossless.
                image.entries[key] = _cast_descriptors(regions, np.float16)
        return [_cast_descriptors(image.entries[key], np.float32) for image in images]

    def extract_matching_regions(self, image: CachedImage, rotation: bool) -> Regions:
        (regions,) = self.extract_regions([image])
        if not len(regions):
            return regions
        # The component that all cells share, such as the class token, blurs the outline.
        cells = regions.descriptors
        return regions.with_descriptors(cells - _MEAN_CELL_FRACTION * cells.mean(axis=0))

    def _read_network_input(self, image: CachedImage) -> np.ndarray:
        """Decode the image for the network, and derive its working-size pixels from that."""
        if "backbone input" not in image.scratch:
            image.scratch["backbone input"] = as_image(image.source, zoom_for_backbone)
        pixels = image.scratch["backbone input"]
        image.get_or_compute(
            "backbone pixels", partial(RICH_SETTINGS.working_size.read_image, pixels)
        )
        return pixels


def make_extractor(
    features: Any,
    colour: str = "grey",
    *,
    n_regions: int = 35,
    histograms: bool = False,
    settings: SiftSettings | None = None,
) -> Extractor:
    """Validate the parameters and return their extractor. No network is loaded or downloaded.

    Parameters
    ----------
    features : "dense", "harris-laplace", "kadir-brady" or a backbone
    colour : {"grey", "hsv", "opponent", "transformed"}
    n_regions : int
        The number of Kadir-Brady regions.
    histograms : bool
        Whether grey Kadir-Brady regions get the thesis's descriptor instead of SIFT.
    settings : SiftSettings, optional
        The default is `SALIENT_SETTINGS` for "kadir-brady", and otherwise `RICH_SETTINGS`.
    """
    check_choice("colour", colour, COLOURS)
    if is_backbone(features):
        if colour != "grey":
            raise ValueError(
                "`colour` selects the planes of SIFT, so it must be 'grey' with a backbone, "
                f"which always uses colour; got {colour!r}"
            )
        return BackboneExtractor(features)
    check_choice("features", features, (*HAND_CRAFTED, "dinov2", "resnet", OBJECT_BANK))
    if features == "kadir-brady":
        salient_class = HistogramExtractor if histograms and colour == "grey" else SalientExtractor
        return salient_class(settings or SALIENT_SETTINGS, colour, n_regions)
    extractor_class = DenseExtractor if features == "dense" else CornerExtractor
    return extractor_class(settings or RICH_SETTINGS, colour)


def _cast_descriptors(regions: Regions, dtype: type) -> Regions:
    return regions.with_descriptors(regions.descriptors.astype(dtype))
