"""The colour spaces on whose planes SIFT is computed.

References
----------
van de Sande, Gevers and Snoek, "Evaluating color descriptors for object and scene recognition",
PAMI 32, 2010.
"""

import math

import cv2
import numpy as np

from ..io.images import as_grey, as_image
from ..runtime.validation import check_choice

COLOURS = ("grey", "hsv", "opponent", "transformed")

_OPPONENT = np.array([[1, -1, 0], [1, 1, -2], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])
_TARGET_DEVIATION = 0.25  # typical of a photograph, so contrasts are comparable across spaces


def compute_colour_planes(image: np.ndarray, colour: str) -> list[np.ndarray]:
    """Return an image's one or three float32 planes, in which full brightness is about 1."""
    check_choice("colour", colour, COLOURS)
    pixels = as_grey(image) if colour == "grey" else as_image(image)
    values = np.multiply(pixels, np.float32(1 / 255), dtype=np.float32)
    if colour == "grey":
        return [values]
    if colour == "hsv":
        hue, saturation, value = cv2.split(cv2.cvtColor(values, cv2.COLOR_RGB2HSV))
        return [hue / np.float32(360), saturation, value]
    if colour == "opponent":
        return list(cv2.split(cv2.transform(values, _OPPONENT)))
    means, deviations = (statistic.ravel().tolist() for statistic in cv2.meanStdDev(pixels))
    return [
        (plane - np.float32(mean)) * np.float32(_TARGET_DEVIATION / deviation if deviation else 0)
        for plane, mean, deviation in zip(cv2.split(pixels), means, deviations, strict=True)
    ]


def blur_plane(plane: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    """Apply a Gaussian filter, truncated at 3 `sigma`, with reflected borders."""
    width = 2 * math.ceil(3 * sigma) + 1
    return cv2.GaussianBlur(plane, (width, width), sigma, out, borderType=cv2.BORDER_REFLECT)
