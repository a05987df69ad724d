"""Fitting a coarse map to its image by colour and texture, with a recursive edge-aware filter."""

import cv2
import numpy as np

from ..io.images import resize_image
from ..runtime.jit import jit_inline, jit_kernel

_PROBABILITY_FLOOR = 0.06  # keeps the log odds of the coarse map finite
_DENSITY_FLOOR = 2e-4
_COLOUR_STEPS = (16, 6, 6)  # the bin widths of L, a and b
_TEXTURE_STEPS = (24, 12, 8)  # of L, texture and b
_TEXTURE_SCALE = 45  # maps the logarithm of the texture's energy to a byte
# Weights in the log odds: of the two histograms' ratios, and of the relative texture.
_COLOUR_WEIGHT, _TEXTURE_WEIGHT, _CONTRAST_WEIGHT, _BIAS = 0.75, 0.4, 0.5, -0.4
_GUIDE_WEIGHTS = np.array([1, 2, 2, 20], np.float32)  # of L, a, b and texture, for the edges
_DECAY_PER_PIXEL, _DECAY_PER_EDGE = 0.07, 0.4  # of the filter; an edge has the mean strength


def segment_image(image: np.ndarray, coarse_map: np.ndarray) -> np.ndarray:
    """Return a sharper map in [0, 1], at the resolution of `coarse_map`.

    The map weights histograms of the object and of the background, over colour and over texture.
    Their ratios update each pixel's odds, and the result is smoothed up to the image's edges.
    """
    lab = cv2.cvtColor(resize_image(image, coarse_map.shape), cv2.COLOR_RGB2Lab)
    texture = _compute_texture(image, coarse_map.shape)
    textured = lab.copy()
    textured[..., 1] = texture * _TEXTURE_SCALE
    log_odds = np.log((coarse_map + _PROBABILITY_FLOOR) / (1 - coarse_map + _PROBABILITY_FLOOR))
    log_odds += _CONTRAST_WEIGHT * (texture - texture.mean()) + _BIAS
    log_odds += _COLOUR_WEIGHT * np.log(_compute_ratios(lab, coarse_map, _COLOUR_STEPS))
    log_odds += _TEXTURE_WEIGHT * np.log(_compute_ratios(textured, coarse_map, _TEXTURE_STEPS))
    probability = 1 / (1 + np.exp(-log_odds))

    guide = np.dstack([lab, texture]) * _GUIDE_WEIGHTS
    edges = _compute_edges(cv2.GaussianBlur(guide, (0, 0), 0.7))
    edges /= edges.mean() + 0.75  # the offset keeps noise in a flat image from becoming edges
    _smooth_map(probability, np.exp(-_DECAY_PER_PIXEL - _DECAY_PER_EDGE * edges))
    return probability


def _compute_texture(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the logarithm of the local mean of the absolute Laplacian."""
    laplacian = cv2.Laplacian(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.CV_16S)
    energy = resize_image(cv2.convertScaleAbs(laplacian), shape).astype(np.float32)
    return np.log(cv2.GaussianBlur(energy, (0, 0), 1.5) + 2)


@jit_kernel
def _compute_ratios(
    values: np.ndarray, object_map: np.ndarray, steps: tuple[int, int, int]
) -> np.ndarray:
    """Return the ratio of the object's to the background's density at each pixel's three bytes."""
    height, width = object_map.shape
    # A margin of one bin on each side lets every bin be smoothed with its neighbours.
    shape = 255 // steps[0] + 3, 255 // steps[1] + 3, 255 // steps[2] + 3
    counts, table = np.zeros((*shape, 2), np.float32), np.zeros(shape, np.float32)
    bins = np.empty((3, 256), np.uint8)
    for axis in range(3):
        for value in range(256):
            bins[axis, value] = value // steps[axis] + 1
    object_total = background_total = 1.0
    for y in range(height):
        for x in range(width):
            i, j, k = bins[0, values[y, x, 0]], bins[1, values[y, x, 1]], bins[2, values[y, x, 2]]
            # Squares give uncertain pixels little weight in either histogram.
            inside, outside = object_map[y, x] ** 2, (1 - object_map[y, x]) ** 2
            counts[i, j, k, 0] += inside
            counts[i, j, k, 1] += outside
            object_total += inside
            background_total += outside
    ratios = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            i, j, k = bins[0, values[y, x, 0]], bins[1, values[y, x, 1]], bins[2, values[y, x, 2]]
            if not table[i, j, k]:  # an image occupies few bins, so only those are smoothed
                inside, outside = _smooth_bin(counts, np.int64(i), np.int64(j), np.int64(k))
                density = inside / object_total + _DENSITY_FLOOR
                table[i, j, k] = density / (outside / background_total + _DENSITY_FLOOR)
            ratios[y, x] = table[i, j, k]
    return ratios


@jit_inline
def _smooth_bin(counts: np.ndarray, i: np.int64, j: np.int64, k: np.int64) -> tuple[float, float]:
    weights, inside, outside = (1 / 6, 2 / 3, 1 / 6), 0.0, 0.0
    for di in range(3):
        for dj in range(3):
            for dk in range(3):
                weight = weights[di] * weights[dj] * weights[dk]
                inside += weight * counts[i + di - 1, j + dj - 1, k + dk - 1, 0]
                outside += weight * counts[i + di - 1, j + dj - 1, k + dk - 1, 1]
    return inside, outside


@jit_kernel
def _compute_edges(guide: np.ndarray) -> np.ndarray:
    """Return each pixel's distance in `guide` from the one on its left, and from the one above."""
    height, width, n_channels = guide.shape
    squares = np.zeros((2, height, width), np.float32)
    for y in range(height):
        for x in range(width):
            for channel in range(n_channels):
                squares[0, y, x] += (guide[y, x, channel] - guide[y, max(x - 1, 0), channel]) ** 2
                squares[1, y, x] += (guide[y, x, channel] - guide[max(y - 1, 0), x, channel]) ** 2
    return np.sqrt(squares)


@jit_kernel
def _smooth_map(values: np.ndarray, couplings: np.ndarray) -> None:
    """Filter in place, forward and backward along the rows and then along the columns."""
    _smooth_columns(values.T, couplings[0].T)
    _smooth_columns(values, couplings[1])


@jit_inline
def _smooth_columns(values: np.ndarray, couplings: np.ndarray) -> None:
    height, width = values.shape
    for y in range(1, height):
        for x in range(width):
            values[y, x] += couplings[y, x] * (values[y - 1, x] - values[y, x])
    for y in range(height - 1, 0, -1):
        for x in range(width):
            values[y - 1, x] += couplings[y, x] * (values[y, x] - values[y - 1, x])
