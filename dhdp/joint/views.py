"""The views of an image that are pooled: all of it, its foreground, and its object's box."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from shapemask import Regions

from ..recognition.vocabulary import measure_object

IMAGE, SIGNED_IMAGE, FOREGROUND, BOX = VIEW_NAMES = "image", "signed image", "foreground", "box"

_BOX_SIZE = 1.4  # in object widths and heights: the outline's surroundings describe its shape
_BACKGROUND_WEIGHT = 0.05
_MAP_BLUR = 3.0  # in map pixels, so that a patch near the outline counts in part


class View(NamedTuple):
    """Some of an image's regions, positioned in the view, without their descriptors."""

    rows: np.ndarray | slice  # into the image's regions
    regions: Regions
    weights: np.ndarray | None


def select_view(name: str, regions: Regions, object_map: np.ndarray | None) -> View:
    """Return the named view. Without an object, every view is the whole image."""
    regions = regions.with_descriptors(regions.descriptors[:, :0])
    if name not in (FOREGROUND, BOX) or object_map is None or not object_map.any():
        return View(slice(None), regions, None)
    weights = regions.sample(cv2.GaussianBlur(object_map, (0, 0), _MAP_BLUR)) + _BACKGROUND_WEIGHT
    centre, size = measure_object(object_map)
    size *= _BOX_SIZE
    positions = (regions.positions - centre) / size + 0.5
    rows = np.flatnonzero(((positions >= 0) & (positions < 1)).all(axis=1))
    if name == FOREGROUND or not len(rows):
        return View(slice(None), regions, weights)
    centres = (positions * regions.image_shape[::-1] - 0.5).astype(np.float32)
    zoomed = replace(regions, centres=centres, scales=regions.scales / float(size.prod() ** 0.5))
    return View(rows, zoomed[rows], weights[rows])
