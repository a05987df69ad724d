"""The Kadir-Brady scale-saliency detector."""

from collections.abc import Iterable

import numpy as np

from ..io.images import as_grey
from ..io.regions import Regions
from ..runtime.jit import jit_inline, jit_kernel
from ..runtime.validation import check_number

N_BINS = 16
MAX_RADIUS = 63  # two rows of a disc must fit a byte
_ENTROPY_TOLERANCE = 1e-9  # entropies closer than this are equal


def kadir_brady(
    image: np.ndarray, radii: Iterable[int] = range(5, 21), n_regions: int = 35
) -> Regions:
    """Find the most salient circular regions of an image.

    A candidate is a disc whose grey-level entropy H is greater than at the radii on both sides.
    Its saliency is H times s**2 / (2s - 1) times the change of its histogram from the previous
    radius (summed over bins, and averaged with the change to the next radius). The most salient
    candidate is taken, all those centred inside it are dropped, and so on.

    Parameters
    ----------
    image : (height, width) or (height, width, 3) array
    radii : ascending integers
        At least three, up to 63. The first and last serve only as neighbours. A disc counts only
        where it lies wholly inside the image.
    n_regions : int
        The maximum number of regions.

    Returns
    -------
    Regions
        Most salient first, with no descriptors. Blank and tiny images give none.

    References
    ----------
    T. Kadir and M. Brady, "Saliency, scale and image description", IJCV 45(2), 2001.
    """
    radii = list(radii)
    for radius in radii:
        check_number("each radius", radius, 1, MAX_RADIUS, integer=True)
    if len(radii) < 3 or np.any(np.diff(radii) <= 0):
        raise ValueError(f"`radii` must be at least 3 ascending integers; got {radii}")
    check_number("n_regions", n_regions, 0, integer=True)
    bins = as_grey(image) // (256 // N_BINS)
    pixel_counts = np.arange((2 * radii[-1] + 1) ** 2)
    n_log_n = pixel_counts * np.log(np.maximum(pixel_counts, 1))
    saliency, scale = _compute_saliency(_compute_row_sums(bins), np.array(radii, np.int64), n_log_n)
    maxima = _select_maxima(saliency, scale, min(n_regions, bins.size))
    return Regions.upright(maxima[:, :2], maxima[:, 2], bins.shape)


@jit_kernel
def _compute_row_sums(bins: np.ndarray) -> np.ndarray:
    """Return each bin's count to the left of each pixel. Overflow cancels in differences."""
    height, width = bins.shape
    sums = np.zeros((height, width + 1, N_BINS), np.uint8)
    for y in range(height):
        for x in range(width):
            for bin_index in range(N_BINS):
                sums[y, x + 1, bin_index] = sums[y, x, bin_index] + (bins[y, x] == bin_index)
    return sums


@jit_kernel
def _compute_saliency(
    row_sums: np.ndarray, radii: np.ndarray, n_log_n: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's most salient candidate: its saliency, or 0, and its radius."""
    height, width = row_sums.shape[0], row_sums.shape[1] - 1
    saliency, scale = np.zeros((height, width)), np.zeros((height, width), np.int64)
    # Only three consecutive radii of one row are held at a time.
    histograms = np.zeros((3, width, N_BINS), np.int16)
    entropies = np.zeros((3, width))
    areas = np.zeros(3, np.int64)
    folded = np.empty((radii[-1] + 1, (width + 1) * N_BINS), np.uint8)
    for y in range(height):
        _fold_rows(row_sums, y, folded)
        for index, radius in enumerate(radii):
            if radius > min(y, height - 1 - y) or 2 * radius >= width:
                break
            outer, middle, inner = index % 3, (index - 1) % 3, (index - 2) % 3
            areas[outer] = _fill_disc_histograms(folded, radius, histograms[outer].reshape(-1))
            for x in range(radius, width - radius):
                entropies[outer, x] = _compute_entropy(histograms, outer, x, areas[outer], n_log_n)
            if index < 2:
                continue
            peak = radii[index - 1]
            for x in range(radius, width - radius):
                entropy = entropies[middle, x]
                if entropy > max(entropies[inner, x], entropies[outer, x]) + _ENTROPY_TOLERANCE:
                    change = _compute_change(histograms, areas, x, inner, middle)
                    change += _compute_change(histograms, areas, x, middle, outer)
                    value = entropy * peak**2 / (2 * peak - 1) * change / 2
                    if value > saliency[y, x]:
                        saliency[y, x], scale[y, x] = value, peak
    return saliency, scale


@jit_kernel
def _fold_rows(row_sums: np.ndarray, y: int, folded: np.ndarray) -> None:
    """Sum the two rows at each distance from `y`: every disc is symmetric about its centre row."""
    rows = row_sums.reshape(len(row_sums), -1)
    for dy in range(min(len(folded), y + 1, len(rows) - y)):
        above, below, row_sum = rows[y - dy], rows[y + dy], folded[dy]
        for index in range(len(row_sum)):
            row_sum[index] = above[index] + (below[index] if dy else 0)


@jit_kernel
def _fill_disc_histograms(folded: np.ndarray, radius: int, histograms: np.ndarray) -> int:
    """Fill the flat histograms of the discs along one row, and return a disc's area."""
    inside = histograms[radius * N_BINS : len(histograms) - radius * N_BINS]
    inside[:] = 0
    area = -(2 * radius + 1)
    for dy in range(0, radius + 1, 3):  # three rows per pass, for fewer memory accesses
        left, right = _get_row_ends(folded, radius, dy)
        left_2, right_2 = _get_row_ends(folded, radius, dy + 1)
        left_3, right_3 = _get_row_ends(folded, radius, dy + 2)
        for index in range(len(inside)):
            inside[index] += (
                np.int16(np.uint8(np.int16(right[index]) - left[index]))
                + np.uint8(np.int16(right_2[index]) - left_2[index])
                + np.uint8(np.int16(right_3[index]) - left_3[index])
            )
    for dy in range(radius + 1):
        area += 2 * (2 * int(np.sqrt(radius**2 - dy**2)) + 1)
    return area


@jit_kernel
def _get_row_ends(folded: np.ndarray, radius: int, dy: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums at both ends of a disc's row, by centre; outside the disc they are equal."""
    if dy > radius:
        return folded[0], folded[0]
    half_width = int(np.sqrt(radius**2 - dy**2))
    left, right = radius - half_width, radius + half_width + 1
    return folded[dy, left * N_BINS :], folded[dy, right * N_BINS :]


@jit_inline
def _compute_entropy(
    histograms: np.ndarray, disc: int, x: int, area: int, n_log_n: np.ndarray
) -> float:
    total = 0.0
    for bin_index in range(N_BINS):
        total += n_log_n[np.uint16(histograms[disc, x, bin_index])]
    return (n_log_n[area] - total) / area


@jit_inline
def _compute_change(
    histograms: np.ndarray, areas: np.ndarray, x: int, first: int, second: int
) -> float:
    total = 0
    for bin_index in range(N_BINS):
        count_1, count_2 = histograms[first, x, bin_index], histograms[second, x, bin_index]
        total += abs(count_1 * areas[second] - count_2 * areas[first])
    return total / (areas[first] * areas[second])


@jit_kernel
def _select_maxima(saliency: np.ndarray, scale: np.ndarray, n_regions: int) -> np.ndarray:
    """Return the chosen regions as rows of x, y and radius."""
    maxima = np.empty((n_regions, 3), np.int64)
    best_x = np.array([np.argmax(row) for row in saliency])
    for count in range(n_regions):
        y = 0
        for row in range(len(saliency)):
            if saliency[row, best_x[row]] > saliency[y, best_x[y]]:
                y = row
        x = best_x[y]
        if saliency[y, x] == 0:
            return maxima[:count]
        radius = scale[y, x]
        maxima[count, 0], maxima[count, 1], maxima[count, 2] = x, y, radius
        for row in range(y - radius, y + radius + 1):
            half_width = int(np.sqrt(radius**2 - (row - y) ** 2))
            saliency[row, x - half_width : x + half_width + 1] = 0
            if abs(best_x[row] - x) <= half_width:
                best_x[row] = np.argmax(saliency[row])
    return maxima
