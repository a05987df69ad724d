"""Fitting a coarse map of an object to the colours and edges of its image."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from ..io.images import resize_image

_N_ROUNDS = 2
_LAB_STEPS = (16, 6, 6)
_COLOUR_BINS = (16, 43, 43)
_COLOUR_WEIGHT = 0.75
_PROBABILITY_FLOOR = 0.03  # keeps the log odds of the coarse map finite
_DENSITY_FLOOR = 2e-4
_EDGE_VARIANCE = 0.003
_blur_box: Callable[[np.ndarray], np.ndarray] = partial(cv2.blur, ksize=(7, 7))


def refine_map(image: np.ndarray, coarse_map: np.ndarray) -> np.ndarray:
    """Return a sharper map in [0, 1], at the resolution of `coarse_map`.

    The map weights one colour histogram for the object and one for the background. Their ratio
    updates each pixel's odds, and a guided filter (He, Sun and Tang, 2010) then smooths the result
    within regions but not across edges.
    """
    lab = cv2.cvtColor(resize_image(image, coarse_map.shape), cv2.COLOR_RGB2Lab)
    colour_bins = np.ravel_multi_index(tuple(np.moveaxis(lab // _LAB_STEPS, 2, 0)), _COLOUR_BINS)
    guide = lab.astype(np.float32) * np.array([1, 2, 2], np.float32) / 255
    guide_mean = _blur_box(guide)
    covariance = np.stack([_blur_box(guide * guide[..., [axis]]) for axis in range(3)], axis=-1)
    covariance -= guide_mean[..., None] * guide_mean[..., None, :]
    precision = np.linalg.inv(covariance + _EDGE_VARIANCE * np.eye(3, dtype=np.float32))

    def compute_density(weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(colour_bins.ravel(), weights.ravel(), np.prod(_COLOUR_BINS))
        smoothed = gaussian_filter(counts.reshape(_COLOUR_BINS), 0.6).ravel()
        return smoothed[colour_bins] / max(weights.sum(), 1) + _DENSITY_FLOOR

    log_odds = np.log((coarse_map + _PROBABILITY_FLOOR) / (1 - coarse_map + _PROBABILITY_FLOOR))
    probability = coarse_map
    for _ in range(_N_ROUNDS):
        ratio = compute_density(probability) / compute_density(1 - probability)
        probability = expit(log_odds + _COLOUR_WEIGHT * np.log(ratio)).astype(np.float32)
        mean = _blur_box(probability)
        cross_covariance = _blur_box(guide * probability[..., None]) - guide_mean * mean[..., None]
        slope = np.einsum("yxij,yxj->yxi", precision, cross_covariance)
        offset = mean - (slope * guide_mean).sum(axis=2)
        probability = ((_blur_box(slope) * guide).sum(axis=2) + _blur_box(offset)).clip(0, 1)
    return probability
