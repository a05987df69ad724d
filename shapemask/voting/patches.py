"""A map of the object from the small patch of its mask that each training region stores."""

import numpy as np

from ..io.regions import Regions
from ..runtime.jit import jit_kernel
from .hypotheses import compute_frames
from .matching import Neighbours
from .pieces import get_pixel_range

PATCH_SIDE = 4
_PATCH_RADIUS = 1.5  # in radii of the region
_PRIOR, _PRIOR_WEIGHT = 0.2, 1e-3  # the value of a pixel that no patch covers


def sample_patches(mask: np.ndarray, regions: Regions) -> np.ndarray:
    """Return (regions, side, side) samples of `mask` around each region, in the region's frame."""
    steps = ((np.arange(PATCH_SIDE) + 0.5) * 2 / PATCH_SIDE - 1) * _PATCH_RADIUS
    centres, frames = compute_frames(regions)
    points = centres[:, None, None] + frames[:, None, None] * (steps + 1j * steps[:, None])
    rows, columns = (
        ((coordinates + 0.5) * (side / image_side)).clip(0, side - 1).astype(int)
        for coordinates, side, image_side in zip(
            (points.imag, points.real), mask.shape, regions.image_shape, strict=True
        )
    )
    return mask[rows, columns]


def cast_patches(
    neighbours: Neighbours, weights: np.ndarray, patches: np.ndarray, canvas_shape: tuple[int, ...]
) -> np.ndarray:
    """Return the weighted mean of the neighbours' patches, each cast around its query's region."""
    frames = neighbours.frames * np.float32(_PATCH_RADIUS)
    sums, weight_sums = _sum_patches(neighbours.points, neighbours.is_mirrored, weights, patches)
    pixel_y, pixel_x = np.divide(neighbours.image_shape, canvas_shape)
    canvas, total = _spread_patches(
        sums, weight_sums, neighbours.centres, frames, pixel_y, pixel_x, canvas_shape
    )
    return (canvas / 255 + _PRIOR_WEIGHT * _PRIOR) / (total + _PRIOR_WEIGHT)


@jit_kernel
def _sum_patches(
    points: np.ndarray, is_mirrored: np.ndarray, weights: np.ndarray, patches: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    sums = np.zeros((len(points), PATCH_SIDE, PATCH_SIDE), np.float32)
    weight_sums = np.zeros(len(points), np.float32)
    for query in range(len(points)):
        for rank in range(points.shape[1]):
            point, weight = points[query, rank], weights[query, rank]
            if point < 0:
                break
            weight_sums[query] += weight
            for row in range(PATCH_SIDE):
                for column in range(PATCH_SIDE):
                    source = PATCH_SIDE - 1 - column if is_mirrored[query, rank] else column
                    sums[query, row, column] += weight * patches[point, row, source]
    return sums, weight_sums


@jit_kernel
def _spread_patches(
    sums: np.ndarray,
    weight_sums: np.ndarray,
    centres: np.ndarray,
    frames: np.ndarray,
    pixel_y: float,
    pixel_x: float,
    canvas_shape: tuple[int, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """Add each patch to the canvas under a window that has equal volume at every scale."""
    canvas, total = np.zeros(canvas_shape, np.float32), np.zeros(canvas_shape, np.float32)
    for query in range(len(sums)):
        centre, frame = centres[query], frames[query]
        inverse, reach = 1 / frame, abs(frame.real) + abs(frame.imag)
        gain = pixel_x * pixel_y / abs(frame) ** 2
        for y in range(*get_pixel_range(centre.imag, reach, pixel_y, canvas_shape[0])):
            for x in range(*get_pixel_range(centre.real, reach, pixel_x, canvas_shape[1])):
                point = complex((x + 0.5) * pixel_x - 0.5, (y + 0.5) * pixel_y - 0.5)
                offset = (point - centre) * inverse
                if abs(offset.real) < 0.999 and abs(offset.imag) < 0.999:
                    window = gain * (1 - offset.real**2) * (1 - offset.imag**2)
                    row = np.uint32((offset.imag + 1) * (PATCH_SIDE / 2))
                    column = np.uint32((offset.real + 1) * (PATCH_SIDE / 2))
                    canvas[y, x] += window * sums[query, row, column]
                    total[y, x] += window * weight_sums[query]
    return canvas, total
