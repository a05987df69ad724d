"""Harris-Laplace against OpenCV-contrib's and VLFeat's: repeatability and time, on one thread.

The peers need VLFeat's library, and opencv-contrib-python-headless in place of OpenCV's main wheel.
"""

from functools import partial

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

import dhdp
import shapemask
from dhdp.analysis.results import format_mean_sd
from shapemask.features.harris import RADIUS_PER_SIGMA
from shapemask.io.images import as_grey, as_image, resize_image, zoom_to_longest_side
from shapemask.runtime.threads import limit_threads

from ..common import parse_options, print_table
from . import peers
from .measuring import import_peer, measure_min_time

# Rotation in degrees, and zoom factor
TRANSFORMS = [(15, 1), (45, 1), (90, 1), (0, 0.85), (0, 0.7), (0, 0.5), (0, 1.5), (30, 0.7)]
N_STRONGEST = 100
NOISE_DEVIATION = 2  # grey levels, so that a 90° rotation is not an exact copy


def detect_points(grey):
    """Return rows of x, y and σ, strongest first."""
    regions = shapemask.harris_laplace(grey)
    return np.column_stack([regions.centres, regions.scales / RADIUS_PER_SIGMA])


def find_detectors():
    """Return our detector and those of the installed peers."""
    detectors = {"dhdp": detect_points}
    if import_peer("cv2.xfeatures2d"):
        detectors["OpenCV-contrib"] = peers.detect_with_opencv
    if peers.load_vlfeat():
        for name, first_octave in (("VLFeat", -1), ("VLFeat, without doubling the image", 0)):
            detectors[name] = partial(peers.detect_with_vlfeat, first_octave=first_octave)
    return detectors


def transform_image(grey, degrees, zoom, rng):
    """Return the image scaled, rotated and with noise, and the affine matrix that maps points."""
    scaled = resize_image(grey, [round(zoom * side) for side in grey.shape])
    y, x = np.divide(scaled.shape, grey.shape)
    side, centre = int(np.hypot(*scaled.shape)), (np.array(scaled.shape[::-1]) - 1) / 2
    rotation = cv2.getRotationMatrix2D(centre, degrees, 1)
    rotation[:, 2] += np.round(side / 2 - centre)
    image = cv2.warpAffine(
        scaled, rotation, (side, side), None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
    )
    image = np.clip(image + rng.normal(0, NOISE_DEVIATION, image.shape), 0, 255).round()
    return image.astype(np.uint8), rotation @ [[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]


def compute_repeatability(original, transformed, matrix, zoom, shape, max_count):
    """Return the fraction of points that match one to one, by Mikolajczyk and Schmid's rule.

    A match is within 1.5 pixels of the smaller image, and its areas differ by under 40%.
    """
    centres = (transformed[:, :2] - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
    upper_bounds = np.array(shape[::-1]) - 9
    first, second = (
        points[((points[:, :2] > 8) & (points[:, :2] < upper_bounds)).all(axis=1)][:max_count]
        for points in (original, np.column_stack([centres, transformed[:, 2] / zoom]))
    )
    if not len(first) * len(second):
        return 0.0
    is_near = cdist(first[:, :2], second[:, :2]) < 1.5 / min(zoom, 1)
    has_similar_area = 2 * np.abs(np.log(first[:, 2:] / second[:, 2])) < -np.log(0.6)
    matches = maximum_bipartite_matching(csr_array(is_near & has_similar_area))
    return (matches >= 0).sum() / min(len(first), len(second))


def measure_repeatabilities(detect, images):
    """Return an (images, transforms, 2) array: of all the points, and of the strongest."""
    rng, rows = np.random.default_rng(0), []
    for grey in images:
        points = detect(grey)
        for degrees, zoom in TRANSFORMS:
            image, matrix = transform_image(grey, degrees, zoom, rng)
            compute = partial(
                compute_repeatability, points, detect(image), matrix, zoom, grey.shape
            )
            rows.append([compute(None), compute(N_STRONGEST)])
    return np.reshape(rows, (len(images), len(TRANSFORMS), 2))


def print_repeatabilities(detectors, images):
    results = {name: measure_repeatabilities(detect, images) for name, detect in detectors.items()}
    for index, title in enumerate(["All points", f"The {N_STRONGEST} strongest"]):
        header = [title, *(f"{degrees}°, ×{zoom}" for degrees, zoom in TRANSFORMS), "Mean ± SD"]
        selected = {name: values[..., index] for name, values in results.items()}
        rows = (
            [name, *(100 * values.mean(axis=0)).round(1), format_mean_sd(values.mean(axis=1))]
            for name, values in selected.items()
        )
        print_table(header, rows)


def print_times(detectors, images):
    def count_points(detect):
        return np.mean([len(detect(grey)) for grey in images])

    milliseconds = {
        name: 1000 * measure_min_time(partial(count_points, detect)) / len(images)
        for name, detect in detectors.items()
    }
    rows = (
        [
            name,
            round(count_points(detectors[name])),
            f"{ms:.1f}",
            f"{ms / milliseconds['dhdp']:.1f}",
        ]
        for name, ms in milliseconds.items()
    )
    print_table([f"{max(images[0].shape)} px", "Points", "ms per image", "Ratio"], rows)


def main(arguments=None):
    options = parse_options(__doc__, arguments, benchmarks=("repeatability", "time"), images=40)
    paths = dhdp.load_dataset("caltech101").images
    paths = np.random.default_rng(0).choice(paths, options.images, replace=False)
    images = [as_grey(as_image(path, zoom_to_longest_side(300))) for path in paths]
    detectors = find_detectors()
    with limit_threads():
        if "repeatability" in options.benchmarks:
            print_repeatabilities(detectors, images)
        if "time" in options.benchmarks:
            print_times(detectors, images)
            enlarged = [resize_image(grey, np.multiply(grey.shape, 4)) for grey in images[:4]]
            print_times(detectors, enlarged)


if __name__ == "__main__":
    main()
