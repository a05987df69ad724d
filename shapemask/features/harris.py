"""The Harris-Laplace detector: corners, each at the scale where the Laplacian peaks.

References
----------
Mikolajczyk and Schmid, "Scale and affine invariant interest point detectors", IJCV 60, 2004.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..io.regions import Regions
from ..runtime.jit import jit_inline, jit_kernel
from ..runtime.validation import check_number
from .colour import blur_plane, compute_colour_planes

RADIUS_PER_SIGMA = 6.0  # as in SIFT: four cells of three sigmas each

_LEVELS = 4  # per octave
_INTEGRATION_OFFSET = 2  # levels from the derivative scale to the window scale, a factor of √2
_FIRST_SIGMA = 1.0  # of the derivatives, in an octave's pixels
_CAMERA_SIGMA = 0.5
_HARRIS_K = np.float32(0.05)
_MAX_PEAK_OFFSET = 1.5  # levels from a corner within which the Laplacian must peak
_MIN_SIDE = 8


def harris_laplace(
    image: np.ndarray, n_regions: int | None = None, *, threshold: float = 0.01
) -> Regions:
    """Find corners and their characteristic scales, strongest first.

    Parameters
    ----------
    image : (height, width) or (height, width, 3) array
    n_regions : int, optional
        Keep at most this many.
    threshold : float
        The minimum strength: the fourth root of the scale-normalised Harris measure, which is
        proportional to a corner's contrast (0 to 1).

    Returns
    -------
    Regions
        Upright, with radii of six times the characteristic σ; none if the image is blank.
    """
    check_number("n_regions", n_regions, 1, integer=True, optional=True)
    check_number("threshold", threshold, 1e-4)
    (brightness,) = compute_colour_planes(image, "grey")
    candidates = [np.empty((0, 4), np.float32)]
    for stride, levels in _generate_octaves(brightness):
        for level in range(_LEVELS):
            window = _get_sigma(level + _INTEGRATION_OFFSET)
            products = _compute_gradient_products(levels[level], _get_sigma(level))
            moments = blur_plane(products, window)
            corners = _find_corners(_compute_harris_measure(moments), np.float32(threshold**4))
            points = _select_laplacian_peaks(corners, levels, level + _INTEGRATION_OFFSET)
            points[:, :3] *= stride
            candidates.append(points)
    points = np.concatenate(candidates)
    points = points[np.argsort(-points[:, 3], kind="stable")]
    y_order = np.argsort(points[:, 1], kind="stable")
    points = points[_mark_distinct_points(points, y_order)][:n_regions]
    return Regions.upright(points[:, :2], RADIUS_PER_SIGMA * points[:, 2], brightness.shape)


@jit_inline
def _get_sigma(level: float) -> float:
    return _FIRST_SIGMA * 2.0 ** (level / _LEVELS)


def _generate_octaves(image: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each octave's pixel size, and its Gaussian scale space."""
    stride, blur = 1, _CAMERA_SIGMA
    while min(image.shape) >= _MIN_SIDE:
        levels = np.empty((_LEVELS + _INTEGRATION_OFFSET + 1, *image.shape), np.float32)
        for level in range(len(levels)):
            if (sigma := _get_sigma(float(level))) > blur:
                blur_plane(image, math.sqrt(sigma**2 - blur**2), levels[level])
            else:
                levels[level] = image
            image, blur = levels[level], sigma
        yield stride, levels
        image, blur, stride = levels[_LEVELS, ::2, ::2], _FIRST_SIGMA, 2 * stride


@jit_kernel
def _compute_gradient_products(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return (height, width, 3) scale-normalised xx, xy and yy; zero along the border."""
    height, width = image.shape
    products = np.zeros((height, width, 3), np.float32)
    gain = np.float32(sigma / 12)
    for y in range(1, height - 1):
        above, row, below, out = image[y - 1], image[y], image[y + 1], products[y].ravel()
        for x in range(width - 2):
            # With weights 1, 4, 1 across the difference, its error is the same in all directions.
            diagonal, antidiagonal = below[x + 2] - above[x], above[x + 2] - below[x]
            dx = gain * (diagonal + antidiagonal + np.float32(4) * (row[x + 2] - row[x]))
            dy = gain * (diagonal - antidiagonal + np.float32(4) * (below[x + 1] - above[x + 1]))
            out[3 * x + 3], out[3 * x + 4], out[3 * x + 5] = dx * dx, dx * dy, dy * dy
    return products


@jit_kernel
def _compute_harris_measure(moments: np.ndarray) -> np.ndarray:
    flat = moments.ravel()
    measure = np.empty(len(flat) // 3, np.float32)
    for i in range(len(measure)):
        xx, xy, yy = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        measure[i] = xx * yy - xy * xy - _HARRIS_K * (xx + yy) * (xx + yy)
    return measure.reshape(moments.shape[:2])


@jit_inline
def _interpolate_peak(before: float, centre: float, after: float) -> float:
    """Return the peak of the parabola through three values; a huge offset if it is convex."""
    return (after - before) / max(2 * (2 * centre - before - after), 1e-30)


@jit_kernel
def _find_corners(measure: np.ndarray, threshold: np.float32) -> np.ndarray:
    """Return x, y, an unset σ and the height of the quadric through each local maximum."""
    height, width = measure.shape
    corners, count = np.empty((height * width // 4 + 1, 4), np.float32), 0
    is_peak = np.empty(width - 4, np.bool_)
    for y in range(2, height - 2):
        above, row, below = measure[y - 1], measure[y], measure[y + 1]
        for x in range(width - 4):
            earlier = max(max(above[x + 1], above[x + 2]), max(above[x + 3], row[x + 1]))
            later = max(max(below[x + 1], below[x + 2]), max(below[x + 3], row[x + 3]))
            is_peak[x] = (row[x + 2] > max(earlier, threshold)) & (row[x + 2] >= later)
        for x in range(2, width - 2):
            if is_peak[x - 2]:
                dx, dy = (row[x + 1] - row[x - 1]) / 2, (below[x] - above[x]) / 2
                xx, yy = 2 * row[x] - row[x - 1] - row[x + 1], 2 * row[x] - above[x] - below[x]
                xy = (above[x + 1] + below[x - 1] - above[x - 1] - below[x + 1]) / 4
                determinant = max(xx * yy - xy * xy, 1e-60)
                x_offset = min(max((yy * dx - xy * dy) / determinant, -0.9), 0.9)
                y_offset = min(max((xx * dy - xy * dx) / determinant, -0.9), 0.9)
                corners[count, 0], corners[count, 1] = x + x_offset, y + y_offset
                corners[count, 3] = row[x] + (x_offset * dx + y_offset * dy) / 2
                count += 1
    return corners[:count]


@jit_inline
def _compute_laplacian(levels: np.ndarray, level: int, x: float, y: float) -> float:
    """Return the absolute scale-normalised Laplacian, interpolated at (x, y)."""
    total, left, top = 0.0, int(x), int(y)
    for row in range(top, top + 2):
        for column in range(left, left + 2):
            curvature = -20.0 * levels[level, row, column]
            for step in (-1, 1):
                curvature += 4 * (
                    levels[level, row + step, column] + levels[level, row, column + step]
                )
                curvature += (
                    levels[level, row + step, column - 1] + levels[level, row + step, column + 1]
                )
            total += (1 - abs(x - column)) * (1 - abs(y - row)) * curvature
    return abs(total) * _get_sigma(level) ** 2


@jit_kernel
def _select_laplacian_peaks(corners: np.ndarray, levels: np.ndarray, level: int) -> np.ndarray:
    """Keep the corners whose Laplacian peaks near `level`, and fill in the σ at which it does."""
    count = 0
    for corner in corners:
        x, y = corner[0], corner[1]
        offset = _interpolate_peak(
            _compute_laplacian(levels, level - 1, x, y),
            _compute_laplacian(levels, level, x, y),
            _compute_laplacian(levels, level + 1, x, y),
        )
        if abs(offset) <= _MAX_PEAK_OFFSET:
            corners[count] = corner
            corners[count, 2] = _get_sigma(level + offset)
            count += 1
    return corners[:count].copy()


@jit_kernel
def _mark_distinct_points(points: np.ndarray, y_order: np.ndarray) -> np.ndarray:
    """Mark the points that do not duplicate a stronger point from a neighbouring level."""
    is_distinct = np.ones(len(points), np.bool_)
    for rank, point in enumerate(y_order):
        x, y, sigma, _ = points[point]
        for other in y_order[rank + 1 :]:
            if points[other, 1] - y > sigma:
                break
            is_near = math.hypot(points[other, 0] - x, points[other, 1] - y) < sigma
            if is_near and 0.8 < points[other, 2] / sigma < 1.25:
                is_distinct[max(point, other)] = False
    return is_distinct
