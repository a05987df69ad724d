"""Correction of class scores for unequal numbers of training images.

A linear model with more features than images interpolates its training set, so weighting the
classes barely changes it. On new images, a small class then has low scores of low variance. The
correction is a scale and an offset for each class. Both are functions of the class's size alone,
so that classes of equal size are treated alike and a few held-out images suffice.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .calibration import LOG_TEMPERATURE_BOUNDS, compute_row_weights, smooth_targets

_SLOPE_RIDGE = 0.005  # damps the correction if the sizes differ by less than about 10%
_PRIOR_DEVIATION = 0.3  # of the refined slopes, around those that standardise the scores
_MIN_RELATIVE_DEVIATION = 0.01  # of a class's scores; bounds the scale of a constant score


class ClassCorrection(NamedTuple):
    """A (classes,) scale and offset of the scores."""

    scales: np.ndarray
    offsets: np.ndarray

    def correct_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return (rows, classes) scores that are comparable between classes."""
        return scores * self.scales + self.offsets


def fit_class_correction(
    scores: np.ndarray,
    class_indices: np.ndarray,
    class_sizes: np.ndarray | None = None,
    *,
    fit_scales: bool = True,
) -> ClassCorrection:
    """Fit the correction that gives each class an equal prior. For equal sizes it is the identity.

    Parameters
    ----------
    scores : (rows, classes) array
        Held-out or leave-one-out scores of training images.
    class_indices : (rows,) integer array
    class_sizes : (classes,) array, optional
        Each class's number of distinct training images; by default, its number of rows. A class of
        one image cannot be held out, so it is corrected as the smallest other class is.
    fit_scales : bool
        True suits one-vs-rest scores. Use False for log-likelihoods, whose rows have arbitrary
        offsets: all scales are then 1.
    """
    class_count = scores.shape[1]
    row_counts = np.bincount(class_indices, minlength=class_count)
    sizes = row_counts if class_sizes is None else np.asarray(class_sizes)
    is_fitted = (sizes > 1) & (row_counts > 0)
    identity = ClassCorrection(np.ones(class_count), np.zeros(class_count))
    if len(set(sizes[is_fitted])) < 2:
        return identity
    log_sizes = np.log(sizes.clip(sizes[is_fitted].min(), sizes[is_fitted].max()))
    log_sizes -= log_sizes[is_fitted].mean()
    fitted_sizes, rows = log_sizes[is_fitted], is_fitted[class_indices]
    scores = scores[np.ix_(rows, is_fitted)].astype(float)
    class_indices = (np.cumsum(is_fitted) - 1)[class_indices[rows]]
    if not fit_scales:
        scores -= scores.mean(axis=1, keepdims=True)

    def regress_on_size(values: np.ndarray) -> np.ndarray:
        slope = values @ fitted_sizes / (fitted_sizes @ fitted_sizes + _SLOPE_RIDGE)
        return values.mean() + slope * log_sizes

    # Standardise the columns as if the classes were equally frequent, then refine the slopes.
    weights = compute_row_weights(class_indices)
    means = np.average(scores, axis=0, weights=weights)
    deviations = np.sqrt(np.average((scores - means) ** 2, axis=0, weights=weights))
    if deviations.max() < 1e-9:
        return identity
    log_deviations = np.log(deviations.clip(_MIN_RELATIVE_DEVIATION * deviations.max()))
    centres, unit = regress_on_size(means), np.exp(log_deviations.mean())
    scales = unit / np.exp(regress_on_size(log_deviations)) if fit_scales else identity.scales
    standardised = (scores - centres[is_fitted]) * scales[is_fitted] / unit
    scale_slope, offset_slope = _refine_slopes(
        standardised, class_indices, fitted_sizes, fit_scales
    )
    scales = scales * np.exp(scale_slope * log_sizes)
    offsets = means.mean() - scales * centres + offset_slope * unit * log_sizes
    return ClassCorrection(scales, offsets)


def _refine_slopes(
    scores: np.ndarray, class_indices: np.ndarray, log_sizes: np.ndarray, fit_scales: bool
) -> np.ndarray:
    """Return the most probable a and b in softmax((scores exp(a z) + b z) / T), z = `log_sizes`."""
    targets = smooth_targets(class_indices, len(log_sizes))
    weights = targets.sum(axis=1, keepdims=True)

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        temperature, slopes = np.exp(parameters[0]), parameters[1:]
        scaled = scores * np.exp(slopes[0] * log_sizes)
        logits = (scaled + slopes[1] * log_sizes) / temperature
        log_probabilities = log_softmax(logits, axis=1)
        residuals = weights * np.exp(log_probabilities) - targets
        column_gradients = np.array([(residuals * scaled).sum(axis=0), residuals.sum(axis=0)])
        slope_gradients = column_gradients @ log_sizes / temperature + slopes / _PRIOR_DEVIATION**2
        loss = slopes @ slopes / (2 * _PRIOR_DEVIATION**2) - np.sum(targets * log_probabilities)
        return loss, np.array([-np.sum(residuals * logits), *slope_gradients])

    bounds = LOG_TEMPERATURE_BOUNDS, (-2, 2) if fit_scales else (0, 0), (None, None)
    return minimize(compute_loss, np.zeros(3), jac=True, method="L-BFGS-B", bounds=bounds).x[1:]
