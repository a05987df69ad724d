"""Kadir-Brady detection against scikit-image's disc entropies at the same radii, on one thread."""

from functools import partial

import numpy as np
from skimage.filters.rank import entropy
from skimage.morphology import disk

import dhdp
import shapemask
from shapemask.io.images import as_grey, as_image, zoom_to_height

from ..common import parse_options, print_table
from .measuring import measure_min_time

RADII = range(5, 21)


def compute_peer_entropies(grey):
    bins = grey // 16  # the detector's 16 bins
    return [entropy(bins, disk(radius)) for radius in RADII]


def measure_row(paths, height, n_images):
    paths = np.random.default_rng(0).choice(paths, n_images, replace=False)
    images = [as_grey(as_image(path, zoom_to_height(height))) for path in paths]
    seconds = [measure_min_time(partial(shapemask.kadir_brady, grey, RADII)) for grey in images]
    peer_seconds = [measure_min_time(partial(compute_peer_entropies, grey), 2) for grey in images]
    ratios = np.divide(peer_seconds, seconds)
    return (
        height,
        f"{1e3 * np.mean(seconds):.1f} ms",
        f"{1e3 * np.mean(peer_seconds):.0f} ms",
        f"{ratios.mean():.0f} ({ratios.min():.0f} to {ratios.max():.0f})",
    )


def main(arguments=None):
    options = parse_options(__doc__, arguments, heights=[150, 600], images=[12, 2])
    measure = partial(measure_row, dhdp.load_dataset("caltech4").images)
    rows = map(measure, options.heights, options.images, strict=True)
    print_table(("Image height", "`kadir_brady`", "`rank.entropy`", "Ratio (range)"), rows)


if __name__ == "__main__":
    main()
