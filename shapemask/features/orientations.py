"""The thesis's patch descriptor: 18 gradient orientations in each quadrant of a region."""

import cv2
import numpy as np

from ..io.images import as_grey
from ..io.regions import Regions

PATCH_SIDE = 48
N_ORIENTATIONS = 18


def cut_patches(image: np.ndarray, regions: Regions, side: int) -> np.ndarray:
    """Resample each region to (side, side) pixels, rotated upright."""
    patches = np.empty((len(regions), side, side, *image.shape[2:]), image.dtype)
    for patch, centre, scale, angle in zip(
        patches, regions.centres, regions.scales, regions.angles, strict=True
    ):
        cos, sin = np.cos(angle), np.sin(angle)
        linear_map = 2 * scale / side * np.array([[cos, -sin], [sin, cos]])
        to_image = np.column_stack([linear_map, centre - linear_map.sum(axis=1) * (side - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(image, to_image, (side, side), patch, flags, cv2.BORDER_REPLICATE)
    return patches


def orientation_histograms(image: np.ndarray, regions: Regions) -> Regions:
    """Describe each region by a unit vector of 72 values, or zeros where it is flat.

    The region is resampled to 48 by 48 pixels. Each 24 by 24 quadrant, in row-major order, gives a
    histogram of gradient directions weighted by their magnitudes (thesis, section 3.7).
    """
    n_bins = 4 * N_ORIENTATIONS
    patches = cut_patches(as_grey(image).astype(np.float32), regions, PATCH_SIDE)
    dy, dx = np.gradient(patches, axis=(1, 2))
    bin_positions = np.arctan2(dy, dx) * np.float32(N_ORIENTATIONS / (2 * np.pi))
    direction = (bin_positions + N_ORIENTATIONS + 0.5).astype(np.int32) % N_ORIENTATIONS
    half_indices = np.arange(PATCH_SIDE) // (PATCH_SIDE // 2)
    first_bin = N_ORIENTATIONS * (2 * half_indices[:, None] + half_indices)
    bins = direction + first_bin + n_bins * np.arange(len(regions))[:, None, None]
    magnitudes = np.sqrt(dx * dx + dy * dy)
    histograms = np.bincount(bins.ravel(), magnitudes.ravel(), n_bins * len(regions))
    histograms = histograms.reshape(-1, n_bins)
    lengths = np.linalg.norm(histograms, axis=1, keepdims=True)
    return regions.with_descriptors((histograms / np.maximum(lengths, 1)).astype(np.float32))


def compute_dominant_angles(image: np.ndarray, regions: Regions) -> np.ndarray:
    """Return the direction in which each region gets brighter: that of its mean gradient."""
    side = 16
    patches = cut_patches(as_grey(image).astype(np.float32), regions, side)
    y, x = (np.indices((side, side)) - (side - 1) / 2) / (side / 2)
    # A radially symmetric window makes the moment equivariant under rotation.
    moments = np.tensordot(patches, (x + 1j * y) * np.maximum(1 - x * x - y * y, 0))
    return (regions.angles + np.angle(moments)).astype(np.float32)
