"""The votes of an image's matches: its hypotheses, and the support for each class."""

from typing import NamedTuple

import numpy as np

from .exemplars import Exemplars
from .hypotheses import Hypotheses, make_match_hypotheses
from .matching import Neighbours, compute_gaussian

_MAX_SEEDS = 24
_BLEND_SEED_TOTAL, _BLEND_SEED_RANGE = 1200, (12, 96)
_SUPPORT_POWER = 3
_N_SUPPORTING_HYPOTHESES = 5


class Votes(NamedTuple):
    """All that an image's map needs from matching."""

    neighbours: Neighbours
    hypotheses: Hypotheses
    class_support: np.ndarray  # (classes,): sums to 1, or is 0 if nothing matched
    support: float  # of the best hypotheses, on a scale that all images share


def count_votes(
    exemplars: Exemplars,
    neighbours: Neighbours,
    *,
    sigma: float,
    agreement: bool,
    rotation: bool,
    max_objects: int,
    n_hypotheses: int,
    blend: bool,
) -> Votes:
    """Return the votes of the neighbours that lie on the training objects.

    With `blend`, all hypotheses support their classes; otherwise the strongest `n_hypotheses`.
    """
    # Subtract the smallest distance, so that the Gaussians cannot all underflow.
    min_distance = neighbours.distances.min(initial=np.inf)
    weights = compute_gaussian(neighbours.distances - min_distance, sigma)
    matches = exemplars.make_matches(neighbours, weights, on_object_only=True)
    if agreement:
        max_seeds = _MAX_SEEDS
        if blend:  # with fewer masks, each has more false matches and needs more seeds
            max_seeds = int(np.clip(_BLEND_SEED_TOTAL // len(exemplars.masks), *_BLEND_SEED_RANGE))
        hypotheses = exemplars.find_consensus(matches, rotation, max_objects, max_seeds)
    else:
        hypotheses = make_match_hypotheses(matches)
    supports = np.sort(hypotheses.weights)[-_N_SUPPORTING_HYPOTHESES:]
    if agreement and supports.any():
        sharpened = (hypotheses.weights / supports[-1]) ** _SUPPORT_POWER
        hypotheses = hypotheses._replace(weights=sharpened)
    counted = hypotheses if blend else hypotheses.select_strongest(n_hypotheses)
    support = float(supports.sum() * compute_gaussian(min_distance, sigma))
    return Votes(neighbours, hypotheses, exemplars.compute_class_support(counted), support)
