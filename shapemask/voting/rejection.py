"""The least support with which an image is taken to show an object of a known class."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from .exemplars import Exemplars
from .matching import Neighbours
from .votes import Votes

_MIN_HELD_OUT_IMAGES, _DEFAULT_HELD_OUT_IMAGES = 5, 100
_PRIOR_COUNT = 3  # each class's moments are shrunk towards those of all classes by so many images
_MIN_DEVIATION = 0.05  # of the logarithm of the support
_COPY_DISTANCE_RATIO, _COPY_REGION_FRACTION = 0.25, 0.1


def draw_held_out_indices(n_masks: int, rate: float, rng: np.random.Generator) -> list[int]:
    """Return the indices of enough training masks to estimate the quantile `rate`."""
    count = max(_DEFAULT_HELD_OUT_IMAGES, math.ceil(min(1 / rate, n_masks)))
    return rng.permutation(n_masks)[:count].tolist()


def measure_held_out_support(
    exemplars: Exemplars, collect_votes: Callable[[list[int]], Votes], index: int
) -> tuple[int, float]:
    """Return a training image's best class and its support, without its own or its copies' votes.

    `collect_votes` takes the indices of the masks to exclude.
    """
    votes = collect_votes([index])
    if copies := _find_copies(exemplars, votes.neighbours):
        votes = collect_votes([index, *copies])
    return int(votes.class_support.argmax()), votes.support


def compute_min_supports(
    classes: np.ndarray, supports: np.ndarray, n_classes: int, rate: float
) -> np.ndarray:
    """Return each class's threshold, given the best classes and supports of held-out images.

    Log supports are standardised within each class, and the thresholds share one quantile of the
    standard scores. A new image then falls below its threshold with a probability of about `rate`.
    """
    classes, values = classes[supports > 0], np.log(supports[supports > 0])
    if len(values) < _MIN_HELD_OUT_IMAGES:
        return np.zeros(n_classes)
    powers = values[:, None] ** np.arange(3)
    sums = np.tile(_PRIOR_COUNT * powers.mean(axis=0), (n_classes, 1))
    np.add.at(sums, classes, powers)
    # A new image has no part in its class's moments, so each held-out image is removed from them.
    means, deviations = _compute_moments(sums[classes] - powers)
    scores = np.sort((values - means) / deviations)
    if rank := int(rate * (len(scores) + 1)):
        min_score = scores[rank - 1]
    else:  # too few images for an order statistic
        min_score = min(scores[0], stdtrit(len(scores) - 1, rate))
    means, deviations = _compute_moments(sums)
    return np.exp(means + min_score * deviations)


def _compute_moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and deviations, from rows of the count, the sum and the sum of squares."""
    means, squares = sums[:, 1:].T / sums[:, 0]
    return means, np.sqrt(np.maximum(squares - means**2, _MIN_DEVIATION**2))


def _find_copies(exemplars: Exemplars, neighbours: Neighbours) -> list[int]:
    """Return the masks with many unusually close matches, as a mirrored or cropped copy has."""
    is_matched = neighbours.points >= 0
    farthest = neighbours.distances.max(axis=1, where=is_matched, initial=0, keepdims=True)
    is_close = is_matched & (neighbours.distances < _COPY_DISTANCE_RATIO * farthest)
    counts = np.bincount(exemplars.mask_indices[neighbours.points[is_close]])
    return np.flatnonzero(counts > _COPY_REGION_FRACTION * len(is_matched)).tolist()
