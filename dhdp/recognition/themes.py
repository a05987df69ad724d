"""From the training images' words to themes: the call of the sampler."""

import numpy as np
from scipy import sparse

from ..sampler import HDP
from .votes import Histograms, TrainingSet

_MAX_TOKENS = 1_200_000  # above it, weights are scaled down, by at most a half
_BASE_CLASS_COUNT, _MAX_SCALE = 20, 5


def scale_sampler_settings(sampler: HDP, n_classes: int) -> None:
    """Raise `start` and lower `eta` for many classes, so that a theme does not merge several."""
    if n_classes > _BASE_CLASS_COUNT:
        scale = min(n_classes / _BASE_CLASS_COUNT, _MAX_SCALE)
        if not isinstance(sampler.start, str):
            sampler.start = round(sampler.start * scale)
        if sampler.eta is not None:
            sampler.eta /= scale


def sample_themes(
    sampler: HDP, histograms: Histograms, class_indices: np.ndarray, rng: np.random.Generator
) -> TrainingSet:
    """Fit `sampler` in place, and return its tokens with their themes."""
    # The sampler needs integer counts, so the weights are rounded stochastically.
    expected = histograms.weights * np.clip(_MAX_TOKENS / (histograms.weights.sum() + 1), 0.5, 1)
    sampler.fit(sparse.csr_array(np.floor(expected + rng.random(expected.shape))), class_indices)
    eta, variance_floor = sampler.chains_[0].hyper.eta, getattr(sampler, "variance_floor", 1.0)
    return TrainingSet(histograms, class_indices, *sampler.assignments(), eta, variance_floor)
