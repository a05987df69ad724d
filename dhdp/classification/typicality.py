"""Images of no known class: how typical an image's top score is, and how sure that lets it be."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from shapemask.runtime.validation import check_array, check_number

#: Below this typicality, an image is reported as belonging to no known class.
MIN_KNOWN_TYPICALITY = 0.01

# The largest probability rises to `_LIMIT` over the lowest typicalities, and to 1 over a short
# range above the model's threshold.
_LIMIT, _TAIL_TYPICALITY, _RAMP_RATIO = 0.9, 0.016, 1.1
_MAX_MEAN_LOSS = 0.015  # of probability to that limit, over held-out images of the known classes
_THRESHOLD_BOUNDS = (0.05, 0.5)
_MIN_WEIGHT = 0.01  # of the classifier's own probabilities, so that their order is kept


class UnknownClassWarning(UserWarning):
    """An image is less typical than nearly all training images, so its class may be unknown."""


class Typicality(NamedTuple):
    """The distribution of the top class score over held-out training images.

    No probability exceeds 0.9 at a typicality below `threshold`. The threshold is as high as
    calibration allows: it is low if even the least typical known images are easy to classify.
    """

    top_scores: np.ndarray  # (images,), ascending
    threshold: float = _THRESHOLD_BOUNDS[0]

    @classmethod
    def from_scores(cls, scores: np.ndarray, logits: np.ndarray | None = None) -> Self | None:
        """Return the record of (images, classes) held-out scores, or None if all tops are equal.

        With `logits`, it also calls `fit_threshold`.
        """
        typicality = cls(np.sort(scores.max(axis=1)).astype(float))
        if len(set(typicality.top_scores)) < 2:
            return None
        return typicality if logits is None else typicality.fit_threshold(scores, logits)

    def fit_threshold(self, scores: np.ndarray, logits: np.ndarray) -> Self:
        """Set `threshold` from held-out images' (images, classes) scores and calibrated logits."""
        order = scores.max(axis=1).argsort()
        losses = (softmax(logits[order], axis=1).max(axis=1) - _LIMIT).clip(0)
        count = np.searchsorted(losses.cumsum(), _MAX_MEAN_LOSS * len(losses), side="right")
        threshold = np.clip(count / (len(losses) + 1), *_THRESHOLD_BOUNDS)
        return self._replace(threshold=float(threshold))

    def compute_fraction(self, top_score: float) -> float:
        """Return the fraction of the held-out images whose top score is lower."""
        return int(np.searchsorted(self.top_scores, top_score)) / len(self.top_scores)

    def estimate_fraction(self, top_score: float) -> float:
        """Return the same fraction for new images: interpolated, with an exponential lower tail.

        With 20 held-out images, one new image in 21 is below them all, and still of a known class.
        """
        scores, count = self.top_scores, len(self.top_scores)
        if top_score >= scores[0]:
            return float(np.interp(top_score, scores, np.arange(1, count + 1) / (count + 1)))
        decay = np.log((count + 1) / 2) / max(np.median(scores) - scores[0], 1e-12)
        return float(np.exp(decay * (top_score - scores[0])) / (count + 1))

    def limit_probabilities(self, probabilities: np.ndarray, fraction: float) -> np.ndarray:
        """Mix (classes,) probabilities with equal ones, until none exceeds `fraction`'s limit."""
        knots = 0, _TAIL_TYPICALITY, self.threshold, _RAMP_RATIO * self.threshold
        limit = np.interp(fraction, knots, (0, _LIMIT - 0.01, _LIMIT, 1))
        prior = 1 / len(probabilities)
        if probabilities.max() <= max(limit, prior + 1e-9):
            return probabilities
        weight = max((limit - prior) / (probabilities.max() - prior), _MIN_WEIGHT)
        return weight * probabilities + (1 - weight) * prior

    def check_shapes(self) -> None:
        check_number("threshold", self.threshold, *_THRESHOLD_BOUNDS)
        check_array("top_scores", self.top_scores, (None,))
        if len(self.top_scores) < 2 or (np.diff(self.top_scores) < 0).any():
            raise ValueError("`top_scores` must hold at least 2 values in ascending order")
