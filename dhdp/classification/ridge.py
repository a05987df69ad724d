"""One-vs-rest ridge regression on a Gram matrix, with exact held-out scores in closed form."""

from collections.abc import Sequence
from functools import reduce
from operator import iadd, mul
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .calibration import compute_cross_entropy, count_distinct_rows, fit_temperature, smooth_targets
from .imbalance import ClassCorrection, fit_class_correction

_SCALE_POWER = 0.3
_PRIOR_ROW_COUNT = 3  # pulls a small class's mean score toward that of all classes


class RidgeFit(NamedTuple):
    """A corrected and calibrated ridge regression on a weighted sum of Gram matrices."""

    gram_weights: Sequence[float]
    duals: np.ndarray  # (rows, classes)
    biases: np.ndarray  # (classes,)
    scores: np.ndarray  # (rows, classes), held out
    temperature: float
    loss: float  # the cross-entropy of the calibrated scores


def select_ridge_fit(
    grams: Sequence[np.ndarray],
    candidates: Sequence[Sequence[float]],
    class_indices: np.ndarray,
    groups: np.ndarray,
    ridge: float,
) -> RidgeFit:
    """Try each candidate's weights for `grams` in turn, until the held-out loss stops falling."""
    is_held_out = (count_distinct_rows(class_indices, groups) > 1)[class_indices]

    def fit_candidate(gram_weights: Sequence[float]) -> RidgeFit:
        gram = reduce(iadd, map(mul, gram_weights, grams, strict=True))
        duals, scores = solve_ridge(gram, class_indices, groups, ridge)
        correction = fit_ridge_correction(scores, class_indices, groups)
        duals, scores = duals * correction.scales, correction.correct_scores(scores)
        held_out, labels = scores[is_held_out], class_indices[is_held_out]
        temperature = fit_temperature(held_out, labels)
        loss = 0.0
        if len(labels):
            targets = smooth_targets(labels, scores.shape[1])
            loss = compute_cross_entropy(held_out / temperature, targets)
        return RidgeFit(gram_weights, duals, correction.offsets, scores, temperature, loss)

    best = fit_candidate(candidates[0])
    for fit in map(fit_candidate, candidates[1:]):
        if fit.loss >= best.loss:
            break
        best = fit
    return best


def solve_ridge(
    gram: np.ndarray, class_indices: np.ndarray, groups: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Regress class indicators, with no bias, so that an image unlike all others scores 0.

    Returns (rows, classes) dual weights, and each row's scores from the model that is trained
    without the rows of its group.
    """
    targets = np.eye(class_indices.max() + 1)[class_indices]
    regularised = gram.astype(float)
    regularised[np.diag_indices_from(gram)] += ridge
    inverse = linalg.inv(regularised, overwrite_a=True, assume_a="pos")
    duals = inverse @ targets
    residuals = duals / np.diag(inverse)[:, None]
    ids, sizes = np.unique(groups, return_counts=True)
    for group in ids[sizes > 1]:
        rows = np.flatnonzero(groups == group)
        residuals[rows] = linalg.solve(inverse[np.ix_(rows, rows)], duals[rows], assume_a="pos")
    return duals, targets - residuals


def fit_ridge_correction(
    scores: np.ndarray, class_indices: np.ndarray, groups: np.ndarray
) -> ClassCorrection:
    """Make the classes' held-out ridge scores comparable.

    A varied class scores low on its own images, so its scores are raised. The remaining effect of
    the classes' sizes is then removed.
    """
    sizes = count_distinct_rows(class_indices, groups)
    label_scores = scores[np.arange(len(scores)), class_indices].clip(0)
    totals = np.bincount(class_indices, label_scores) / np.bincount(class_indices) * (sizes - 1)
    prior = max(totals.sum() / max(np.sum(sizes - 1), 1), 1e-6)
    means = (totals + _PRIOR_ROW_COUNT * prior) / (sizes - 1 + _PRIOR_ROW_COUNT)
    scales = (prior / means) ** _SCALE_POWER
    correction = fit_class_correction(scores * scales, class_indices, sizes)
    return correction._replace(scales=scales * correction.scales)
