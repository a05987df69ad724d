"""Searches for the best arrangement: the subset of a pyramid's windows that a classifier uses."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.progress import track_progress

from ..classification.imbalance import fit_class_correction

type Arrangement = tuple[int, ...]  # window indices, in ascending order

SEARCHES = ("greedy", "linear", "swap", "per-class")

_MARGIN_WEIGHT = 1e-5  # margins only break ties in accuracy


class ArrangementScorer:
    """Scores arrangements by mean per-class accuracy, and caches the results.

    Parameters
    ----------
    predict : callable
        Takes an arrangement, and returns (images, classes) held-out decision scores.
    targets : (images, classes) array
        1 at each image's class and -1 elsewhere.
    n_jobs : int or None
    correct_imbalance : bool
        Whether accuracy is measured after `fit_class_correction`. The images must then be the
        training images.
    """

    def __init__(
        self,
        predict: Callable[[Arrangement], np.ndarray],
        targets: np.ndarray,
        n_jobs: int | None = 1,
        correct_imbalance: bool = False,
    ) -> None:
        self._predict, self._targets, self._n_jobs = predict, targets, n_jobs
        self._correct_imbalance = correct_imbalance
        counts = (targets > 0).sum(axis=0)
        self._weights = 1 / counts[targets.argmax(axis=1)] / np.count_nonzero(counts)
        self.accuracies: dict[Arrangement, float] = {}
        self.class_losses: dict[Arrangement, np.ndarray] = {}

    def select_best(self, arrangements: Sequence[Arrangement]) -> Arrangement:
        """Return the most accurate arrangement, the first if several tie."""
        return arrangements[int(np.argmax(self.score(arrangements)))]

    def score(self, arrangements: Sequence[Arrangement]) -> np.ndarray:
        """Return each arrangement's accuracy."""
        uncached = [key for key in dict.fromkeys(arrangements) if key not in self.accuracies]
        results = parallel_map(self._evaluate_arrangement, uncached, self._n_jobs, "Trying windows")
        for key, result in zip(uncached, results, strict=True):
            self.accuracies[key], self.class_losses[key] = result
        return np.array([self.accuracies[key] for key in arrangements])

    def _evaluate_arrangement(self, arrangement: Arrangement) -> tuple[float, np.ndarray]:
        scores, is_positive = self._predict(arrangement), self._targets > 0
        losses = (np.maximum(0, 1 - self._targets * scores) ** 2).sum(axis=0)
        if self._correct_imbalance:
            scores = fit_class_correction(scores, is_positive.argmax(axis=1)).correct_scores(scores)
        margins = scores[is_positive] - np.where(is_positive, -np.inf, scores).max(axis=1)
        accuracy = self._weights @ ((margins > 0) + _MARGIN_WEIGHT * np.tanh(margins))
        return float(accuracy), losses


def search_arrangements(
    method: str, scorer: ArrangementScorer, windows: Arrangement, n_classes: int
) -> list[Arrangement]:
    """Return each class's arrangement, chosen from `windows` by one of `SEARCHES`."""
    if method == "linear":
        return [scorer.select_best(find_linear_path(scorer, windows))] * n_classes
    best = scorer.select_best(find_greedy_path(scorer.score, windows))
    if method == "per-class":
        # Each class's SVM gets unit vectors and the same targets, so its scores stay comparable.
        scored = [key for key in scorer.class_losses if set(key) <= set(windows)]
        return [scored[i] for i in np.argmin([scorer.class_losses[key] for key in scored], axis=0)]
    return [find_local_optimum(scorer, windows, best) if method == "swap" else best] * n_classes


def find_greedy_path(
    score: Callable[[list[Arrangement]], np.ndarray], windows: Arrangement, start: Arrangement = ()
) -> list[Arrangement]:
    """Add the best remaining window until none is left, and list the steps (OA-SPM)."""
    path = [start] if start else []
    with track_progress("Arranging windows", len(windows)) as report_progress:
        while len(start) < len(windows):
            candidates = [_add_window(start, window) for window in windows if window not in start]
            start = candidates[int(np.argmax(score(candidates)))]
            path.append(start)
            report_progress(len(start))
    return path


def find_linear_path(scorer: ArrangementScorer, windows: Arrangement) -> list[Arrangement]:
    """Grow from the first window by equation 6.8, which scores a set from its pairs (LA-SPM)."""
    base = windows[:1]
    subsets = [subset for size in (0, 1, 2) for subset in combinations(windows[1:], size)]
    measured = dict(zip(subsets, scorer.score([base + subset for subset in subsets]), strict=True))

    def estimate_score(arrangement: Arrangement) -> float:
        added = arrangement[1:]
        if added in measured:
            return measured[added]
        gains = sum(measured[window,] - measured[()] for window in added)
        pair_mean = np.mean([measured[pair] for pair in combinations(added, 2)])
        return float(pair_mean + (1 - 2 / len(added)) * gains)

    return find_greedy_path(lambda keys: np.array(list(map(estimate_score, keys))), windows, base)


def find_local_optimum(
    scorer: ArrangementScorer, windows: Arrangement, start: Arrangement
) -> Arrangement:
    """Add, remove or exchange one window at a time until the score stops improving."""
    while True:
        unused = [window for window in windows if window not in start]
        subsets = list(combinations(start, len(start) - 1))
        extended = [_add_window(base, window) for base in [start, *subsets] for window in unused]
        best = scorer.select_best([start, *filter(None, subsets), *extended])
        if best == start:
            return best
        start = best


def _add_window(arrangement: Arrangement, window: int) -> Arrangement:
    return tuple(sorted([*arrangement, window]))
