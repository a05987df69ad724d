"""SIFT descriptors, for detected regions and on a dense grid.

All regions of one size share their work. Gradient orientations are gathered on a lattice with
two nodes per cell, each node holding the histogram of the cell around it. A descriptor then
only reads 4 x 4 points of that lattice.

References
----------
Lowe, "Distinctive image features from scale-invariant keypoints", IJCV 60, 2004.
"""

import math

import cv2
import numpy as np

from ..io.regions import Regions
from ..runtime.jit import jit_inline, jit_kernel
from ..runtime.validation import check_array, check_number
from .colour import blur_plane, compute_colour_planes

MAX_REGIONS = 5_000_000

_CELLS = 4
_BINS = 8
SIFT_LENGTH = _CELLS * _CELLS * _BINS
_CLIP = np.float32(0.2)
_BLUR = 0.2  # the Gaussian's sigma, in cells
_SIZES_PER_OCTAVE = 3
_MIN_CELL_SIZE = 2.0  # pixels; a finer lattice adds no information
_MAX_CELL_SIZE = 6.0  # pixels; above it the image is halved first
_MARGIN = 2  # lattice nodes outside each edge of the image
_CONTRAST_TOLERANCE = 1e-5  # less contrast than this is rounding error

_OFFSETS = np.arange(_CELLS) - (_CELLS - 1) / 2
_CELL_WEIGHTS = np.exp(-(_OFFSETS[:, None] ** 2 + _OFFSETS**2) / (2 * (_CELLS / 2) ** 2))


def sift(
    image: np.ndarray, regions: Regions, *, min_contrast: float = 0.0, colour: str = "grey"
) -> Regions:
    """Describe regions of any size and angle.

    Parameters
    ----------
    image : (height, width) or (height, width, 3) array
    regions : Regions
        Found in an image of this shape. What lies outside the image counts as flat.
    min_contrast : float
        Descriptors have unit length, except that a patch with less contrast than this gets
        the length contrast / `min_contrast`. Contrast is the length of the raw histogram, in
        change of brightness (0 to 1) across a cell; 0.1 is faint texture. A flat patch gets zeros.
    colour : {"grey", "hsv", "opponent", "transformed"}
        The planes to describe. "transformed" standardises red, green and blue, so that a gain and
        an offset in each make no difference.

    Returns
    -------
    Regions
        With (n, 128) float32 descriptors: 4 rows of 4 cells of 8 orientations, clipped at 0.2.
        In colour they are (n, 384): the three planes' descriptors in turn, each over √3.
    """
    planes = compute_colour_planes(image, colour)
    shape = planes[0].shape
    check_number("min_contrast", min_contrast, 0)
    if tuple(regions.image_shape) != shape:
        raise ValueError(f"`regions.image_shape` must be {shape}; got {regions.image_shape}")
    check_array("centres", regions.centres, (len(regions), 2))
    check_array("scales", regions.scales, (len(regions),))
    check_array("angles", regions.angles, (len(regions),))
    if (regions.scales <= 0).any():
        raise ValueError(f"`scales` must be positive; got {regions.scales.min()}")

    pyramids = [[plane] for plane in planes]
    sizes = np.rint(_SIZES_PER_OCTAVE * np.log2(regions.scales / (_CELLS / 2)))
    descriptors = np.empty((len(regions), len(planes) * SIFT_LENGTH), np.float32)
    for size in np.unique(sizes):
        cell = 2 ** (float(size) / _SIZES_PER_OCTAVE)
        selected = sizes == size
        descriptors[selected] = _describe_planes(pyramids, regions[selected], cell, min_contrast)
    return regions.with_descriptors(descriptors)


def dense_sift(
    image: np.ndarray,
    size: float = 16,
    step: float = 6,
    *,
    min_contrast: float = 0.0,
    colour: str = "grey",
    overhang: bool = False,
) -> Regions:
    """Describe upright patches on a grid, row by row from the top left corner.

    Parameters
    ----------
    image : (height, width) or (height, width, 3) array
    size, step : float
        The side of a patch, and the distance between patches, in pixels.
    min_contrast, colour
        As in `sift`.
    overhang : bool
        Whether the centres run from edge to edge, so that patches extend past the border.

    Returns
    -------
    Regions
        Without `overhang`, every patch that lies inside the image. Empty if the image is blank.
    """
    planes = compute_colour_planes(image, colour)
    shape = planes[0].shape
    check_number("size", size, _CELLS)
    check_number("step", step, 1)
    check_number("min_contrast", min_contrast, 0)
    inset = 0 if overhang and min(shape) >= size else size / 2
    ys, xs = (
        inset - 0.5 + step * np.arange(max(0, math.floor((side - 2 * inset) / step + 1e-9) + 1))
        for side in shape
    )
    if len(xs) * len(ys) > MAX_REGIONS:
        raise ValueError(
            f"a grid must have at most {MAX_REGIONS:,} patches; got {len(xs) * len(ys):,}: "
            "shrink the image or raise `step`"
        )
    if not (len(xs) and len(ys)) or all(plane.min() == plane.max() for plane in planes):
        empty_regions = Regions.upright(np.empty((0, 2)), size / 2, shape)
        return empty_regions.with_descriptors(np.empty((0, len(planes) * SIFT_LENGTH), np.float32))
    centres = np.empty((len(ys), len(xs), 2), np.float32)
    centres[..., 0], centres[..., 1] = xs, ys[:, None]
    regions = Regions.upright(centres.reshape(-1, 2), size / 2, shape)
    pyramids, cell = [[plane] for plane in planes], size / _CELLS
    return regions.with_descriptors(_describe_planes(pyramids, regions, cell, min_contrast))


@jit_kernel
def merge_opposite_directions(descriptors: np.ndarray) -> np.ndarray:
    """Give opposite directions one value, so that dark on light matches light on dark.

    Lengths are kept, and so is whatever follows the SIFT in a row.
    """
    merged, length = descriptors.copy(), descriptors.shape[1] // SIFT_LENGTH * SIFT_LENGTH
    half = _BINS // 2
    for row in merged:
        for start in range(0, length, _BINS):
            for octant in range(half):
                i = np.uint64(start + octant)
                j = np.uint64(start + octant + half)
                row[i] = row[j] = np.sqrt((row[i] * row[i] + row[j] * row[j]) * np.float32(0.5))
    return merged


def _describe_planes(
    pyramids: list[list[np.ndarray]], regions: Regions, cell: float, min_contrast: float
) -> np.ndarray:
    """Concatenate the planes' descriptors into one of at most unit length."""
    blocks = [_describe_plane(octaves, regions, cell, min_contrast) for octaves in pyramids]
    if len(blocks) == 1:
        return blocks[0]
    joined = np.hstack(blocks)
    joined *= np.float32(len(blocks) ** -0.5)
    return joined


def _describe_plane(
    octaves: list[np.ndarray], regions: Regions, cell: float, min_contrast: float
) -> np.ndarray:
    """Describe regions whose cells are about `cell` pixels wide. `octaves` grows as needed."""
    cell = max(cell, _MIN_CELL_SIZE)
    octave = max(0, math.floor(math.log2(cell / _MAX_CELL_SIZE)) + 1)
    while len(octaves) <= octave:
        octaves.append(cv2.pyrDown(octaves[-1]))
    stride = 2.0**octave
    blur_from_halving = (1 - stride**-2) / 3
    sigma = math.sqrt((_BLUR * cell / stride) ** 2 - blur_from_halving)
    blurred = blur_plane(octaves[octave], sigma)

    pitch = cell / 2
    rows, columns = (_convert_to_lattice(np.arange(side) * stride, pitch) for side in blurred.shape)
    return _read_descriptors(
        _gather_orientations(blurred, rows, columns, np.float32(stride / cell)),
        _convert_to_lattice(regions.centres, pitch),
        np.asarray(regions.scales, np.float64) / (_CELLS / 2) / pitch,
        np.asarray(regions.angles, np.float64) % (2 * np.pi),
        np.float32(min_contrast),
    )


def _convert_to_lattice(pixels: np.ndarray, pitch: float) -> np.ndarray:
    return (np.ascontiguousarray(pixels, np.float64) + 0.5) / pitch + _MARGIN


@jit_inline
def _compute_direction(dx: np.float32, dy: np.float32) -> np.float32:
    """Return atan2 in eighths of a turn, from 0 to 8, by a polynomial that vectorises."""
    ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), np.float32(1e-20))
    octant = ratio + ratio * (np.float32(1) - ratio) * (
        np.float32(0.3116) + np.float32(0.0844) * ratio
    )
    octant = np.float32(2) - octant if abs(dy) > abs(dx) else octant
    octant = np.float32(4) - octant if dx < 0 else octant
    return np.float32(8) - octant if dy < 0 else octant


@jit_inline
def _split_gradients(
    dx: np.ndarray, dy: np.ndarray, bins: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> None:
    """Divide each gradient's magnitude between the orientation bin below it and the one above."""
    for x in range(len(dx)):
        magnitude = np.sqrt(dx[x] * dx[x] + dy[x] * dy[x])
        direction = _compute_direction(dx[x], dy[x])
        below = np.floor(direction)
        bins[x] = np.int32(below)
        upper[x] = magnitude * (direction - below)
        lower[x] = magnitude - upper[x]


@jit_inline
def _differentiate_row(image: np.ndarray, y: int, dx: np.ndarray, dy: np.ndarray) -> None:
    """Take central differences along one row, repeating the image's edge."""
    height, width = image.shape
    above, below = max(y - 1, 0), min(y + 1, height - 1)
    for x in range(width):
        dy[x] = image[below, x] - image[above, x]
    for x in range(width - 2):
        dx[x + 1] = image[y, x + 2] - image[y, x]
    dx[0] = image[y, min(1, width - 1)] - image[y, 0]
    dx[width - 1] = image[y, width - 1] - image[y, max(width - 2, 0)]


@jit_kernel
def _gather_orientations(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, gain: np.float32
) -> np.ndarray:
    """Return the lattice (rows, columns x 8), given where each pixel row and column falls on it.

    Dividing a pixel between two nodes and then filtering with [1, 2, 1] makes SIFT's triangle of
    half-width one cell.
    """
    height, width = image.shape
    length = (int(columns[-1]) + 2 + _MARGIN) * _BINS
    lattice = np.zeros((int(rows[-1]) + 2 + _MARGIN, length), np.float32)
    line, filtered = np.zeros((2, length), np.float32)
    dx, dy, lower, upper = np.empty((4, width), np.float32)
    bins = np.empty(width, np.int32)
    lefts = columns.astype(np.uint32) * np.uint32(_BINS)
    right_weights = (columns - np.floor(columns)).astype(np.float32)
    gain = gain / np.float32(8)  # differences span two pixels, and both filters double

    for y in range(height):
        _differentiate_row(image, y, dx, dy)
        _split_gradients(dx, dy, bins, lower, upper)
        line[:] = 0
        for x in range(width):
            right, left = right_weights[x], np.float32(1) - right_weights[x]
            for octant, magnitude in ((0, lower[x]), (1, upper[x])):
                index = lefts[x] + ((bins[x] + octant) & (_BINS - 1))
                line[index] += left * magnitude
                line[index + _BINS] += right * magnitude
        for i in range(length - 2 * _BINS):
            filtered[i + _BINS] = line[i] + line[i + _BINS] + line[i + _BINS] + line[i + 2 * _BINS]
        top = int(rows[y])
        for node in range(top - 1, top + 3):
            weight = gain * np.float32(2 - abs(rows[y] - node))
            for i in range(length):
                lattice[node, i] += weight * filtered[i]
    return lattice


@jit_inline
def _read_cell(
    lattice: np.ndarray, x: float, y: float, weight: float, out: np.ndarray, start: int
) -> None:
    """Interpolate one cell's histogram into `out`, which stays zero for a cell off the lattice."""
    if not (0 <= y < lattice.shape[0] - 1 and 0 <= x < lattice.shape[1] // _BINS - 1):
        return
    top, left = np.uint32(y), np.uint32(x)
    right, down = x - left, y - top
    for row, row_weight in ((top + 0, 1 - down), (top + 1, down)):
        for column, column_weight in ((left + 0, 1 - right), (left + 1, right)):
            node_weight = np.float32(weight * row_weight * column_weight)
            if node_weight > 0:  # on a dense grid, most cells sit on a node
                for octant in range(_BINS):
                    out[start + octant] += node_weight * lattice[row, column * _BINS + octant]


@jit_inline
def _rotate_bins(histogram: np.ndarray, angle: float, buffer: np.ndarray) -> None:
    """Measure orientations from `angle`."""
    shift = angle * _BINS / (2 * np.pi)
    bin_shift = int(shift)
    fraction = np.float32(shift - bin_shift)
    for i in range(SIFT_LENGTH):
        buffer[i] = histogram[i]
    for start in range(0, SIFT_LENGTH, _BINS):
        for octant in range(_BINS):
            below = buffer[start + (octant + bin_shift) % _BINS]
            above = buffer[start + (octant + bin_shift + 1) % _BINS]
            histogram[start + octant] = below + fraction * (above - below)


@jit_inline
def _compute_norm(vector: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(vector)):
        total += vector[i] * vector[i]
    return np.sqrt(total)


@jit_kernel
def _read_descriptors(
    lattice: np.ndarray,
    centres: np.ndarray,
    cells: np.ndarray,
    angles: np.ndarray,
    min_contrast: np.float32,
) -> np.ndarray:
    """Return descriptors, given centres and cell widths in lattice units."""
    descriptors = np.empty((len(centres), SIFT_LENGTH), np.float32)
    histogram, buffer = np.empty((2, SIFT_LENGTH), np.float32)
    for region in range(len(centres)):
        cos, sin = cells[region], 0.0
        if angles[region]:
            cos, sin = cos * math.cos(angles[region]), cos * math.sin(angles[region])
        histogram[:] = 0
        for row in range(_CELLS):
            for column in range(_CELLS):
                x = centres[region, 0] + cos * _OFFSETS[column] - sin * _OFFSETS[row]
                y = centres[region, 1] + sin * _OFFSETS[column] + cos * _OFFSETS[row]
                start = (row * _CELLS + column) * _BINS
                _read_cell(lattice, x, y, _CELL_WEIGHTS[row, column], histogram, start)
        if angles[region]:
            _rotate_bins(histogram, angles[region], buffer)

        contrast = _compute_norm(histogram)
        for i in range(len(histogram)):
            histogram[i] = min(histogram[i], _CLIP * contrast)
        gain = np.float32(0)
        if contrast > _CONTRAST_TOLERANCE:
            gain = contrast / max(contrast, min_contrast) / _compute_norm(histogram)
        for i in range(len(histogram)):
            descriptors[region, i] = gain * histogram[i]
    return descriptors
