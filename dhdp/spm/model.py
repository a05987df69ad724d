"""From pooled codes to class probabilities: window selection, training and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.threads import limit_threads
from shapemask.runtime.validation import (
    RandomStateLike,
    check_array,
    check_choice,
    check_number,
    check_random_state,
)

from ..classification.calibration import (
    count_distinct_rows,
    draw_calibration_folds,
    draw_class_ranks,
    fit_temperature,
    select_representatives,
)
from ..classification.imbalance import fit_class_correction
from ..classification.linear import LOSSES, Trainer, encode_one_vs_rest, is_gram_faster
from .grams import WindowGrams, compute_inverse_norms, score_leave_one_out
from .search import SEARCHES, Arrangement, ArrangementScorer, search_arrangements
from .vectors import UnitVectors


class WindowModel(NamedTuple):
    """A linear classifier of pooled codes, in which each class has its own windows.

    Attributes
    ----------
    arrangement : (classes, windows) bool array
        The windows that each class uses. Their concatenation is scaled to unit length.
    weights : (classes, windows that any class uses, words) float32 array
    biases : (classes,) float32 array
    temperature : float
        Probabilities are softmax(scores / temperature).
    """

    arrangement: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    temperature: float

    def scores(self, pooled: np.ndarray) -> np.ndarray:
        """Return (images, classes) decision scores of (images, windows, words) pooled codes."""
        pooled = np.asarray(pooled)
        check_array("pooled", pooled, (None, self.arrangement.shape[1], self.weights.shape[2]))
        pooled = pooled.astype(np.float32, copy=False)
        squared_norms = np.einsum("iwk,iwk->iw", pooled, pooled) @ self.arrangement.T
        weights = self.weights.reshape(len(self.biases), -1)
        vectors = pooled[:, self.arrangement.any(axis=0)].reshape(-1, weights.shape[1])
        return vectors @ weights.T * compute_inverse_norms(squared_norms) + self.biases

    def probabilities(self, pooled: np.ndarray) -> np.ndarray:
        """Return (images, classes) probabilities."""
        return self.classify_codes(pooled)[0]

    def classify_codes(self, pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (images, classes) probabilities and scores."""
        scores = self.scores(pooled).astype(np.float64)
        return softmax(scores / self.temperature, axis=1), scores

    def check_state(self, n_classes: int, n_windows: int, widths: Sequence[int]) -> None:
        """Raise a ValueError unless the arrays agree with these sizes and with one another."""
        check_array("arrangement", self.arrangement, (n_classes, n_windows))
        check_choice("the dtype of arrangement", self.arrangement.dtype.name, ["bool"])
        check_number("each class's window count", self.arrangement.sum(axis=1).min(), 1)
        used_count = int(self.arrangement.any(axis=0).sum())
        check_array("weights", self.weights, (n_classes, used_count, sum(widths)))
        check_array("biases", self.biases, (n_classes,))
        check_number("temperature", self.temperature, 1e-6)


def fit_window_model(
    pooled: np.ndarray,
    labels: np.ndarray,
    *,
    arrange: str | None = None,
    starts: Sequence[Arrangement] | None = None,
    groups: np.ndarray | None = None,
    cost: float = 5.0,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = 1,
) -> WindowModel:
    """Train a classifier on any pooled codes, choosing its windows on the training images alone.

    Its scores and probabilities give each class an equal prior, whatever the classes' sizes.

    Parameters
    ----------
    pooled : (images, windows, words) array
    labels : (images,) array
        The model's classes are `np.unique(labels)`.
    arrange : {None, "greedy", "linear", "swap", "per-class"}
        How to search for a subset of the windows; None keeps all.
    starts : sequence of tuples of window indices, optional
        Candidate sets of windows, such as the two checkerboards. The best one is searched.
    groups : (images,) integer array, optional
        Images with equal ids are copies: calibration holds them out together, and a search uses
        one of them. By default, images are copies if their pooled codes are equal.
    cost : float
        The SVM's C.
    """
    trainer = WindowTrainer("hinge", arrange, starts, cost, random_state, n_jobs)
    return trainer.fit_calibrated(pooled, labels, resolve_groups(pooled, groups))[0]


def resolve_groups(pooled: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return `groups` as an array or, if it is None, ids that are equal for equal pooled codes."""
    if groups is None:
        groups = np.array([hash(row.tobytes()) for row in np.atleast_1d(pooled)])
    return np.asarray(groups)


@dataclass(frozen=True)
class WindowTrainer:
    """The validated parameters of `fit_window_model`, with any loss."""

    loss: str = "hinge"
    arrange: str | None = None
    starts: Sequence[Arrangement] | None = None
    cost: float = 5.0
    random_state: RandomStateLike = 0
    n_jobs: int | None = 1

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, LOSSES)
        check_choice("arrange", self.arrange, (None, *SEARCHES))
        check_number("cost", self.cost, 1e-6, 1e6)
        check_random_state(self.random_state)

    def fit(
        self, pooled: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> tuple[WindowModel, np.ndarray, np.ndarray]:
        """Return a model of temperature 1, and the scores and class indices of held-out images.

        The model and the scores are corrected for unequal class sizes.
        """
        pooled = np.asarray(pooled)
        for block in np.array_split(np.atleast_1d(pooled), 1 + pooled.size // 2**24):
            check_array("pooled", block, (None, None, None))  # in blocks, to limit memory
        targets = encode_one_vs_rest(labels, len(pooled))
        check_array("groups", groups, (len(pooled),))
        check_number("the number of windows and of words in pooled", min(pooled.shape), 1)
        class_indices, rng = targets.argmax(axis=1), np.random.default_rng(self.random_state)
        folds = draw_calibration_folds(class_indices, rng, groups)
        with limit_threads():
            selected, grams = self._select_windows(pooled, targets, groups, rng)
            arrangement = np.array([np.isin(range(pooled.shape[1]), row) for row in selected])
            model, scores = self._train_classes(pooled, targets, arrangement, folds, grams)
        held_out = np.concatenate([np.empty(0, int), *folds])
        class_sizes = count_distinct_rows(class_indices, groups)
        correction = fit_class_correction(scores[held_out], class_indices[held_out], class_sizes)
        model.weights[:] *= correction.scales.astype(np.float32)[:, None, None]
        model.biases[:] = correction.correct_scores(model.biases)
        return model, correction.correct_scores(scores[held_out]), class_indices[held_out]

    def fit_calibrated(
        self, pooled: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> tuple[WindowModel, np.ndarray]:
        """Return a model with its temperature, and the scores of held-out images."""
        model, scores, class_indices = self.fit(pooled, labels, groups)
        return model._replace(temperature=fit_temperature(scores, class_indices)), scores

    def _select_windows(
        self, pooled: np.ndarray, targets: np.ndarray, groups: np.ndarray, rng: np.random.Generator
    ) -> tuple[list[Arrangement], WindowGrams | None]:
        """Return each class's windows, and the search's Gram matrices if they cover all images."""
        n_windows, n_classes = pooled.shape[1], targets.shape[1]
        starts = [tuple(sorted(set(start))) for start in self.starts or [tuple(range(n_windows))]]
        for start in starts:
            check_array("starts", np.array(start), (None,), below=n_windows)
        if not self.arrange and len(starts) == 1:
            return starts * n_classes, None
        # Leave-one-out is valid only without copies. If memory limits it, classes are balanced.
        rows = select_representatives(groups)
        order = np.argsort(draw_class_ranks(targets[rows].argmax(axis=1), rng), kind="stable")
        rows = np.sort(rows[order[: WindowGrams.compute_capacity(n_windows)]])
        has_all_rows = len(rows) == len(pooled)
        grams = WindowGrams(pooled if has_all_rows else pooled[rows], self.n_jobs)
        predict = partial(score_leave_one_out, targets=targets[rows], cost=self.cost)
        scorer = ArrangementScorer(
            lambda windows: predict(grams.compute_gram(windows)),
            targets[rows],
            self.n_jobs,
            correct_imbalance=True,
        )
        selected = [scorer.select_best(starts)] * n_classes
        if self.arrange:
            selected = search_arrangements(self.arrange, scorer, selected[0], n_classes)
        return selected, grams if has_all_rows else None

    def _train_classes(
        self,
        pooled: np.ndarray,
        targets: np.ndarray,
        arrangement: np.ndarray,
        folds: list[np.ndarray],
        grams: WindowGrams | None,
    ) -> tuple[WindowModel, np.ndarray]:
        """Return the model, and scores that are held out in the rows of `folds`."""
        is_used = arrangement.any(axis=0)
        weights = np.zeros((len(arrangement), is_used.sum(), pooled.shape[2]), np.float32)
        biases, scores = np.zeros(len(arrangement), np.float32), np.zeros(targets.shape)
        # Triangle codes are so correlated that logistic regression converges only if centred.
        centred = self.loss == "logistic"
        grams = None if centred else grams

        def train_arrangement(window_mask: np.ndarray) -> None:
            classes = np.flatnonzero((arrangement == window_mask).all(axis=1))
            windows, class_targets = np.flatnonzero(window_mask), np.take(targets, classes, axis=1)
            vectors = UnitVectors(pooled, windows, centred)
            if grams or is_gram_faster(*vectors.shape):
                gram = grams.compute_gram(windows) if grams else vectors.compute_gram(self.n_jobs)
                trainer = Trainer(vectors, self.cost, gram, self.loss)
            else:
                trainer = Trainer(vectors.to_array(), self.cost, loss=self.loss)
            model = trainer.fit(class_targets)
            scaled = model.weights.T / np.float32(vectors.deviation)
            shape = len(classes), len(windows), -1
            weights[np.ix_(classes, window_mask[is_used])] = scaled.reshape(shape)
            biases[classes] = model.biases - scaled @ vectors.mean
            for fold in folds:
                scores[np.ix_(fold, classes)] = trainer.score_held_out(class_targets, fold)

        # Without shared Gram matrices, each task would copy all of the pooled codes.
        masks, n_jobs = list(np.unique(arrangement, axis=0)), self.n_jobs if grams else 1
        list(parallel_map(train_arrangement, masks, n_jobs, "Training"))
        return WindowModel(arrangement, weights, biases, 1.0), scores
