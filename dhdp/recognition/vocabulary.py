"""The visual vocabulary, which quantises an image's regions into a weighted bag of words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shapemask import Projection, Regions, orientation_histograms
from shapemask.features.clustering import find_nearest_centres, fit_projection, learn_centres
from shapemask.features.extractors import SALIENT_SETTINGS, Extractor
from shapemask.io.images import ImageSource
from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.validation import check_array

_SALIENT_COMPONENTS, _DENSE_COMPONENTS = 15, 48
_DENSE_ROUNDS = 6  # of k-means
_POSITION_WEIGHT = 1.4
_MAX_POSITION = 0.7  # in object widths; all positions beyond it are equally outside the object
_MAX_BACKGROUND_IMAGES, _BACKGROUND_RADIUS = 60, 12


@dataclass(frozen=True)
class Bag:
    """One image as visual words. A region may give several words, each with a weight."""

    source: Any  # the image's path, or None
    regions: Regions  # without descriptors
    words: np.ndarray  # (regions, words per region)
    weights: np.ndarray  # (regions, words per region)
    object_map: np.ndarray | None  # the shape-mask vote, at a low resolution
    copy_group: int | None = None  # equal for training images that are copies of one another


class Vocabulary(NamedTuple):
    """K-means centres of projected descriptors.

    Without `spatial_centres`, a region gives one word, for its appearance. With them, it gives
    three: a spatial word for its appearance and its position on the object, and its appearance word
    twice, as foreground and as background.
    """

    projection: Projection
    appearance_centres: np.ndarray
    spatial_centres: np.ndarray | None

    @property
    def n_words(self) -> int:
        count = len(self.appearance_centres)
        return count if self.spatial_centres is None else len(self.spatial_centres) + 2 * count

    def encode_regions(self, source: Any, regions: Regions, object_map: np.ndarray | None) -> Bag:
        """Return the words of described regions, weighted by `object_map` if there is one."""
        points = self.projection(regions.descriptors)
        foreground = np.ones(len(regions), np.float32)
        if object_map is not None and object_map.any():
            foreground = regions.sample(object_map)
        appearance = find_nearest_centres(points, self.appearance_centres)
        words, weights = [appearance], [foreground]
        if self.spatial_centres is not None:
            points = _append_positions(points, compute_object_positions(regions, object_map))
            spatial = find_nearest_centres(points, self.spatial_centres)
            appearance = appearance + len(self.spatial_centres)
            words = [spatial, appearance, appearance + len(self.appearance_centres)]
            weights = [0.2 + 0.8 * foreground, 0.3 * foreground, 0.1 * (1 - foreground)]
        regions = regions.with_descriptors(np.empty((len(regions), 0), np.float32))
        return Bag(source, regions, np.column_stack(words), np.column_stack(weights), object_map)

    def reconstruct_words(self) -> np.ndarray:
        """Return the appearance centres in the space of the descriptors."""
        return self.appearance_centres @ self.projection.axes.T + self.projection.mean

    def check_shapes(self, extractor: Extractor) -> None:
        """Raise a ValueError unless the arrays match the descriptors of `extractor`."""
        self.projection.check_shapes(extractor.n_dimensions)
        n_components = self.projection.axes.shape[1]
        check_array("appearance_centres", self.appearance_centres, (None, n_components))
        if self.spatial_centres is not None:
            check_array("spatial_centres", self.spatial_centres, (None, n_components + 2))


def fit_salient_vocabulary(
    descriptors: np.ndarray,
    n_words: int,
    background: Sequence[ImageSource],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Vocabulary:
    """Learn the thesis's vocabulary. Its PCA is fitted to `background` images if there are any."""
    indices = rng.permutation(len(background))[:_MAX_BACKGROUND_IMAGES]
    patches = parallel_map(_describe_background, [background[index] for index in indices], n_jobs)
    basis = np.vstack([descriptors[:0], *patches])
    projection = fit_projection(basis if len(basis) else descriptors, _SALIENT_COMPONENTS)
    return Vocabulary(projection, learn_centres(projection(descriptors), n_words, rng), None)


def fit_appearance_vocabulary(
    descriptors: np.ndarray, n_words: int, rng: np.random.Generator
) -> Vocabulary:
    """Learn `n_words` words of dense regions that do not depend on position."""
    projection = fit_projection(descriptors, _DENSE_COMPONENTS)
    centres = learn_centres(projection(descriptors), n_words, rng, _DENSE_ROUNDS)
    return Vocabulary(projection, centres, None)


def fit_dense_vocabulary(
    descriptors: np.ndarray,
    positions: np.ndarray,
    n_words: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Vocabulary:
    """Learn `n_words` spatial words, and a quarter as many appearance words."""
    projection = fit_projection(descriptors, _DENSE_COMPONENTS)
    points = projection(descriptors)
    spatial_rng, appearance_rng = rng.spawn(2)
    tasks = [
        (_append_positions(points, positions), n_words, spatial_rng),
        (points[::2], 1 + (n_words - 1) // 4, appearance_rng),
    ]
    spatial, appearance = parallel_map(
        lambda task: learn_centres(*task, _DENSE_ROUNDS), tasks, n_jobs
    )
    return Vocabulary(projection, appearance, spatial)


def compute_object_positions(regions: Regions, object_map: np.ndarray | None) -> np.ndarray:
    """Return each region's offset from the object's centre, in object widths and heights."""
    if object_map is None:
        return regions.positions - 0.5
    centre, size = measure_object(object_map)
    return ((regions.positions - centre) / size).astype(np.float32)


def measure_object(object_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the object's centre and size, x then y, as fractions of the image's sides."""
    mass, centre, size = object_map.astype(float) ** 2 + 1e-6, np.empty(2), np.empty(2)
    for axis in (0, 1):
        profile = mass.sum(axis=axis) / mass.sum()
        coordinates = (np.arange(len(profile)) + 0.5) / len(profile)
        centre[axis] = profile @ coordinates
        # The side of a box with this variance
        size[axis] = np.sqrt(12 * profile @ (coordinates - centre[axis]) ** 2) + 0.02
    return centre, size


def _append_positions(points: np.ndarray, positions: np.ndarray) -> np.ndarray:
    positions = positions.clip(-_MAX_POSITION, _MAX_POSITION)
    return np.hstack([points, _POSITION_WEIGHT * positions], dtype=np.float32)


def _describe_background(source: ImageSource) -> np.ndarray:
    image, radius = SALIENT_SETTINGS.working_size.read_image(source), _BACKGROUND_RADIUS
    ys, xs = (np.arange(radius, side - radius, 2 * radius) for side in image.shape[:2])
    centres = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    return orientation_histograms(image, Regions.upright(centres, radius, image.shape)).descriptors
