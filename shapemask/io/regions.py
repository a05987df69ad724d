"""The record that every detector and descriptor fills."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Regions:
    """Circular regions of one image.

    Attributes
    ----------
    centres : (n, 2) float32
        x then y, in pixels. The top left pixel's centre is (0, 0).
    scales : (n,) float32
        Radii in pixels: half the side of the patch that a descriptor covers.
    angles : (n,) float32
        Radians from the x axis towards the y axis; 0 is upright.
    descriptors : (n, dimensions) float32
        It has no columns until a descriptor fills it.
    image_shape : (height, width)
    """

    centres: np.ndarray
    scales: np.ndarray
    angles: np.ndarray
    descriptors: np.ndarray
    image_shape: tuple[int, int]

    @classmethod
    def upright(
        cls, centres: np.ndarray, scales: np.ndarray | float, image_shape: Sequence[int]
    ) -> Regions:
        """Return regions with no rotation and no descriptors yet."""
        count = len(centres)
        return cls(
            np.asarray(centres, np.float32).reshape(count, 2),
            np.full(count, scales, np.float32),
            np.zeros(count, np.float32),
            np.empty((count, 0), np.float32),
            (image_shape[0], image_shape[1]),
        )

    @classmethod
    def from_grid(
        cls, grid_shape: Sequence[int], image_shape: Sequence[int], dtype: type = np.float32
    ) -> Regions:
        """Return the cells of a (rows, columns) grid that tiles an image, in row-major order.

        `dtype` is that of the centres. With float64, a centre on a window's edge stays on it.
        """
        cell_shape = np.divide(image_shape[:2], np.maximum(grid_shape, 1))
        centres = ((np.indices(grid_shape).reshape(2, -1).T + 0.5) * cell_shape - 0.5)[:, ::-1]
        regions = cls.upright(centres, cell_shape.mean() / 2, image_shape)
        return replace(regions, centres=centres.astype(dtype))

    @classmethod
    def concatenate(cls, region_sets: Sequence[Regions]) -> Regions:
        """Join sets of regions of one image."""
        return cls(
            np.concatenate([regions.centres for regions in region_sets]),
            np.concatenate([regions.scales for regions in region_sets]),
            np.concatenate([regions.angles for regions in region_sets]),
            np.concatenate([regions.descriptors for regions in region_sets]),
            region_sets[0].image_shape,
        )

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, selection: np.ndarray | slice) -> Regions:
        return Regions(
            self.centres[selection],
            self.scales[selection],
            self.angles[selection],
            self.descriptors[selection],
            self.image_shape,
        )

    def with_descriptors(self, descriptors: np.ndarray) -> Regions:
        """Return the same regions with other descriptors."""
        return replace(self, descriptors=descriptors)

    @property
    def nbytes(self) -> int:
        """The total size of the arrays."""
        arrays = self.centres, self.scales, self.angles, self.descriptors
        return sum(array.nbytes for array in arrays)

    @property
    def positions(self) -> np.ndarray:
        """The centres as fractions of the image's width and height."""
        return (self.centres + 0.5) / np.array(self.image_shape[::-1], np.float32)

    def sample(self, values: np.ndarray) -> np.ndarray:
        """Return the value under each centre, from a map of the image at any resolution."""
        size = np.array(values.shape[1::-1])
        x, y = np.clip((self.positions * size).astype(int), 0, size - 1).T
        return values[y, x]
