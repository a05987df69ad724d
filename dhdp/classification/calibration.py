"""Conversion of scores to probabilities, with one temperature fitted on held-out scores."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

LOG_TEMPERATURE_BOUNDS = (-5.0, 3.0)

_FOLD_COUNT = 5
_HELD_OUT_TARGET = 500  # effective sample size; sufficient to fit a few parameters


def draw_class_ranks(class_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each row's rank, from 0, in a random order of the rows of its class."""
    order = np.lexsort((rng.random(len(class_indices)), class_indices))
    ranks, sorted_indices = np.empty(len(order), int), class_indices[order]
    ranks[order] = np.arange(len(order)) - np.searchsorted(sorted_indices, sorted_indices)
    return ranks


def select_representatives(groups: np.ndarray) -> np.ndarray:
    """Return the first row of each group, in ascending order."""
    return np.sort(np.unique(groups, return_index=True)[1])


def count_distinct_rows(class_indices: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return each class's number of rows, where rows with equal ids in `groups` count once."""
    if groups is not None:
        class_indices = np.unique(np.column_stack([class_indices, groups]), axis=0)[:, 0]
    return np.bincount(class_indices.astype(int))


def draw_calibration_folds(
    class_indices: np.ndarray, rng: np.random.Generator, groups: np.ndarray | None = None
) -> list[np.ndarray]:
    """Return as many stratified folds as calibration needs. No fold contains a whole class.

    Rows with equal ids in `groups`, such as copies of one image, are held out together.
    """
    groups = np.arange(len(class_indices)) if groups is None else np.asarray(groups)
    representatives = select_representatives(groups)
    ranks = draw_class_ranks(class_indices[representatives], rng)
    folds: list[np.ndarray] = []
    for fold in range(_FOLD_COUNT):
        is_held_out = np.isin(groups, groups[representatives[ranks % _FOLD_COUNT == fold]])
        is_whole_class = ~np.isin(class_indices, class_indices[~is_held_out])
        rows = np.flatnonzero(is_held_out & ~np.isin(groups, groups[is_whole_class]))
        if len(rows):
            folds.append(rows)
            weights = compute_row_weights(class_indices[np.concatenate(folds)])
            if round(weights.sum()) >= _HELD_OUT_TARGET:
                break
    return folds


def compute_row_weights(class_indices: np.ndarray) -> np.ndarray:
    """Return weights that give each class the same total, and sum to the effective sample size.

    They are all 1 if the classes have equally many rows.
    """
    weights = 1 / np.bincount(class_indices)[class_indices]
    return weights * weights.sum() / (weights @ weights)


def smooth_targets(class_indices: np.ndarray, class_count: int) -> np.ndarray:
    """Return (rows, classes) targets of a cross-entropy. A row sums to `compute_row_weights`."""
    weights = compute_row_weights(class_indices)[:, None]
    error_rate = 1 / (weights.sum() + 2)  # Platt smoothing keeps probabilities below 1
    is_true_class = class_indices[:, None] == np.arange(class_count)
    return weights * np.where(is_true_class, 1 - error_rate, error_rate / max(class_count - 1, 1))


def compute_cross_entropy(logits: np.ndarray, targets: np.ndarray) -> float:
    """Return the total cross-entropy of softmax(logits), given `smooth_targets`."""
    return -np.sum(targets * log_softmax(logits, axis=1))


def fit_temperature(scores: np.ndarray, class_indices: np.ndarray) -> float:
    """Return the T that minimises the cross-entropy of softmax(scores / T), under equal priors."""
    if not len(scores):
        return 1.0
    targets = smooth_targets(class_indices, scores.shape[1])

    def compute_loss(log_temperature: float) -> float:
        return compute_cross_entropy(scores / np.exp(log_temperature), targets)

    optimum = minimize_scalar(compute_loss, bounds=LOG_TEMPERATURE_BOUNDS, method="bounded")
    return float(np.exp(optimum.x))
