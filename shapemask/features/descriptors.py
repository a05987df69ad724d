"""Rich descriptors: RootSIFT, followed by the mean colour of each quadrant of a region."""

import cv2
import numpy as np

from ..io.regions import Regions
from ..runtime.jit import jit_kernel

COLOUR_DIMENSIONS = 12
_COLOUR_WEIGHTS = np.array([0.3, 1.5, 1.5]) / 255  # of L, a and b, relative to a unit-length SIFT


def enrich_descriptors(image: np.ndarray, regions: Regions) -> Regions:
    """Convert the regions' SIFT to RootSIFT, and append the mean Lab colour of each quadrant."""
    half_frames = (regions.scales * np.exp(1j * regions.angles))[:, None] / 2
    offsets = (half_frames * [-1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j])[..., None].view(float)
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
    means = compute_box_means(lab, regions.centres[:, None] + offsets, regions.scales[:, None] / 2)
    colours = (means.reshape(-1, COLOUR_DIMENSIONS) - 128) * np.tile(_COLOUR_WEIGHTS, 4)
    return regions.with_descriptors(_join_root_sift(regions.descriptors, colours))


def compute_box_means(image: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return a uint8 image's (..., channels) means over the squares at (..., 2) centres."""
    integral = np.atleast_3d(cv2.integral(image))
    radii = np.broadcast_to(radii, centres.shape[:-1]).astype(float)
    means = _average_boxes(integral, centres.astype(float).reshape(-1, 2), radii.ravel())
    return means.reshape(*radii.shape, integral.shape[2])


@jit_kernel
def _join_root_sift(descriptors: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The roots keep each descriptor's length, so low-contrast ones stay short."""
    length = descriptors.shape[1]
    joined = np.empty((len(descriptors), length + colours.shape[1]), np.float32)
    for region in range(len(descriptors)):
        row, result = descriptors[region], joined[region]
        energy, total = np.float32(0), np.float32(0)
        for i in range(length):
            energy += row[i] * row[i]
            total += row[i]
        gain = energy / max(total, np.float32(1e-12))
        for i in range(length):
            result[i] = np.sqrt(gain * row[i])
        for i in range(colours.shape[1]):
            result[length + i] = colours[region, i]
    return joined


@jit_kernel
def _average_boxes(integral: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    height, width = integral.shape[0] - 1, integral.shape[1] - 1
    means = np.empty((len(centres), integral.shape[2]))
    for box in range(len(centres)):
        left = min(max(int(centres[box, 0] - radii[box] + 1), 0), width - 1)
        top = min(max(int(centres[box, 1] - radii[box] + 1), 0), height - 1)
        side = max(int(2 * radii[box]), 1)
        right, bottom = min(left + side, width), min(top + side, height)
        for channel in range(integral.shape[2]):
            total = integral[bottom, right, channel] - integral[bottom, left, channel]
            total -= integral[top, right, channel] - integral[top, left, channel]
            means[box, channel] = total / ((right - left) * (bottom - top))
    return means
