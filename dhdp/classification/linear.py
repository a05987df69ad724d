"""One-vs-rest SVMs, ridge and logistic regressions, by dual coordinate descent.

All classes visit the images in the same order, so a block of images gets every class's scores
from one matrix product. With fewer images than features that product uses the Gram matrix.

References
----------
Hsieh et al., "A dual coordinate descent method for large-scale linear SVM", ICML 2008.
Yu, Huang and Lin, "Dual coordinate descent methods for logistic regression and maximum entropy
models", Machine Learning 85, 2011.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shapemask.runtime.jit import jit_inline, jit_noalloc
from shapemask.runtime.threads import limit_threads
from shapemask.runtime.validation import check_array, check_choice, check_number
from shapemask.runtime.worker_context import emit_warning

from .protocol import encode_labels

LOSSES = ("hinge", "squared", "logistic")
MAX_GRAM_ROWS = 16_384  # 1 GiB

_BLOCK_ROWS = 128
_TOLERANCE = 0.01  # the largest error in any margin
_MAX_EPOCHS = 2000
_NEWTON_STEPS, _NEWTON_TOLERANCE = 40, 1e-3


class LinearModel(NamedTuple):
    """Weights (columns, classes) and biases (classes,)."""

    weights: np.ndarray
    biases: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's score for each class; the largest is the prediction."""
        return rows @ self.weights + self.biases


def train_svm(
    features: np.ndarray, labels: np.ndarray, cost: float = 5.0, loss: str = "hinge"
) -> LinearModel:
    """For each class, minimise ½‖w‖² + ½b² + cost Σ max(0, 1 − y(w·z + b))², as LIBLINEAR does.

    Parameters
    ----------
    features : (n, dimensions) array
        Rows of about unit length train fastest.
    labels : (n,) array
        The model's classes are `np.unique(labels)`.
    cost : float
        C.
    loss : {"hinge", "squared", "logistic"}
        For the margin m = y(w·z + b), the others put (1 − m)² or log(1 + exp(−m)) in the sum.
    """
    check_choice("loss", loss, LOSSES)
    features = np.asarray(features)
    check_array("features", features, (None, None))
    check_number("cost", cost, 1e-6, 1e6)
    targets = encode_one_vs_rest(labels, len(features))
    features = np.ascontiguousarray(features, np.float32)
    with limit_threads():
        return Trainer(features, cost, loss=loss).fit(targets)


def encode_one_vs_rest(labels: np.ndarray, n_rows: int) -> np.ndarray:
    """Return (rows, classes) targets: 1 for a row's class, -1 for the others."""
    classes, class_indices = encode_labels(labels, n_rows)
    return np.where(class_indices[:, None] == range(len(classes)), np.float32(1), np.float32(-1))


def is_gram_faster(n_rows: int, n_features: int) -> bool:
    """Return whether training on the rows' Gram matrix is faster than on their features."""
    return n_rows <= min(MAX_GRAM_ROWS, 2 * n_features)


class Trainer:
    """Trains on one feature matrix, or on subsets of its rows, with at most one Gram matrix.

    If `gram` is given, `features` only has to support `array @ features`.
    """

    def __init__(
        self, features: Any, cost: float, gram: np.ndarray | None = None, loss: str = "hinge"
    ) -> None:
        if gram is None and is_gram_faster(*features.shape):
            gram = features @ features.T
        self.features, self.is_gram = features, gram is not None
        self.data = features if gram is None else gram
        self.cost, self.loss = float(cost), loss

    def fit(self, targets: np.ndarray) -> LinearModel:
        """Train on every row, and return a model of the features."""
        weights, biases = self.solve_dual(targets, np.arange(len(targets)))
        return LinearModel((weights.T @ self.features).T if self.is_gram else weights, biases)

    def score_held_out(self, targets: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """Score the rows `held_out` with a model trained on the other rows."""
        training_rows = np.setdiff1d(np.arange(len(targets)), held_out)
        return self.solve_dual(targets, training_rows).scores(self.data[held_out])

    def solve_dual(self, targets: np.ndarray, rows: np.ndarray) -> LinearModel:
        """Train on `rows`, and return a model of the rows of `data`."""
        duals, n_classes = np.zeros(targets.shape, np.float32), targets.shape[1]
        weights = duals if self.is_gram else np.zeros((self.data.shape[1], n_classes), np.float32)
        model = LinearModel(weights, np.zeros(n_classes, np.float32))
        loss_settings = self.cost, self.loss == "hinge", self.loss == "logistic"
        # With correlated rows, any fixed order converges very slowly. The optimum is unique, so
        # the shuffle needs no seed from the caller.
        rng = np.random.default_rng(0)
        for _ in range(_MAX_EPOCHS):
            order, max_error = rng.permutation(rows), 0.0
            for block in np.split(order, range(_BLOCK_ROWS, len(order), _BLOCK_ROWS)):
                data = self.data[block]
                products = np.take(data, block, axis=1) if self.is_gram else data @ data.T
                change = np.empty((len(block), n_classes), np.float32)
                state = products, model.scores(data), targets[block], duals[block]
                max_error = max(max_error, _descend_block(*state, *loss_settings, change))
                duals[block] += change
                model.biases[:] += change.sum(axis=0)
                if not self.is_gram:
                    weights += data.T @ change
            if max_error < _TOLERANCE:
                return model
        message = f"training did not converge with cost={self.cost:g}; lower it, or scale features"
        emit_warning(message, stacklevel=2)
        return model


@jit_inline
def _solve_logistic(margin: float, dual: float, curvature: float, cost: float) -> float:
    """Return the row's optimal dual: cost / (1 + exp(m)), where m is the resulting margin.

    `margin` includes the current `dual`, and rises by `curvature` for each unit of it.
    """
    base_margin = margin - curvature * dual
    low, high = base_margin, base_margin + curvature * cost
    for _ in range(_NEWTON_STEPS):
        error_probability = 1 / (1 + math.exp(min(margin, 60.0)))
        residual = margin - base_margin - curvature * cost * error_probability
        slope = cost * error_probability * (1 - error_probability)
        step = -residual / (1 + curvature * slope)
        if abs(step) < _NEWTON_TOLERANCE:
            return cost * error_probability - slope * step
        low, high = (low, margin) if residual > 0 else (margin, high)
        # Newton's method can cycle on a sigmoid, so bisect if its step is large or out of bounds.
        margin = margin + step if low < margin + step < high and abs(step) < 4 else (low + high) / 2
    return cost / (1 + math.exp(min(margin, 60.0)))


@jit_noalloc
def _descend_block(
    products: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
    duals: np.ndarray,
    cost: float,
    is_hinge: bool,
    is_logistic: bool,
    change: np.ndarray,
) -> float:
    """Fill `change` with each row's optimal step in turn; return the largest projected gradient.

    A dual has its target's sign. The bias is a constant feature of 1.
    """
    max_gradient, ridge = 0.0, 0.0 if is_logistic else 0.5 / cost
    for row in range(len(products)):
        curvature = np.float32(products[row, row] + 1 + ridge)
        if is_logistic:
            for c in range(targets.shape[1]):
                sign, dual = targets[row, c], duals[row, c]
                margin = sign * scores[row, c]
                optimum = _solve_logistic(margin, sign * dual, float(curvature), cost)
                change[row, c] = sign * optimum - dual
        else:
            for c in range(targets.shape[1]):
                gradient = scores[row, c] + np.float32(ridge) * duals[row, c] - targets[row, c]
                step = -gradient / curvature
                crosses_zero = is_hinge & ((duals[row, c] + step) * targets[row, c] < 0)
                change[row, c] = -duals[row, c] if crosses_zero else step
        for c in range(targets.shape[1]):
            max_gradient = max(max_gradient, abs(change[row, c]) * curvature)
        for later_row in range(row + 1, len(products)):
            product = products[row, later_row] + np.float32(1)
            for c in range(targets.shape[1]):
                scores[later_row, c] += product * change[row, c]
    return max_gradient
