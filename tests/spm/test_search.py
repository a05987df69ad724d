from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from dhdp.classification.linear import encode_one_vs_rest
from dhdp.spm import fit_window_model, grams, train_svm
from dhdp.spm.grams import WindowGrams, score_leave_one_out
from dhdp.spm.search import (
    ArrangementScorer,
    find_greedy_path,
    find_linear_path,
    find_local_optimum,
)


class FormulaScorer(ArrangementScorer):
    def __init__(self, formula):
        self.formula, self.requested = formula, set()

    def score(self, arrangements):
        self.requested.update(arrangements)
        return np.array([self.formula(set(subset)) for subset in arrangements])


def draw_pooled_codes(class_windows, n_windows=6, per_class=20, seed=0):
    """Pooled codes in which subset class has a signal in the given windows, plus noise."""
    labels = np.repeat(np.arange(len(class_windows)), per_class)
    pooled = np.random.default_rng(seed).normal(size=(len(labels), n_windows, 12))
    for label, windows in enumerate(class_windows):
        for window in windows:
            pooled[labels == label, window, label] += 5
    return pooled.astype(np.float32), labels


def concatenate_windows(pooled, windows):
    vectors = pooled[:, windows].reshape(len(pooled), -1)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


@pytest.mark.nojit
def test_leave_one_out_equals_refitting_on_the_selected_windows():
    pooled, labels = draw_pooled_codes([[0], [1], [2]], per_class=5)
    pooled[4] = 0
    targets = encode_one_vs_rest(labels, 15)
    features = np.c_[concatenate_windows(pooled, [1, 2, 5]), np.ones(15)]
    expected = [
        Ridge(0.1, fit_intercept=False)
        .fit(np.delete(features, row, 0), np.delete(targets, row, 0))
        .predict(features[[row]])[0]
        for row in range(15)
    ]
    scores = score_leave_one_out(WindowGrams(pooled).compute_gram((1, 2, 5)), targets, cost=5)
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_score_is_the_mean_per_class_accuracy():
    targets = encode_one_vs_rest(np.array([0, 0, 0, 1]), 4)
    scores = np.array([[1, 0], [1, 0], [0, 1], [0, 1.0]])
    accuracy = ArrangementScorer(lambda windows: scores, targets).score([(0,)])[0]
    assert accuracy == pytest.approx((2 / 3 + 1) / 2, abs=1e-4)


def test_greedy_search_adds_the_best_window_first():
    gains = np.array([1, 5, -2, 3])
    path = find_greedy_path(
        FormulaScorer(lambda selected: gains[list(selected)].sum()).score, (0, 1, 2, 3)
    )
    assert path == [(1,), (1, 3), (0, 1, 3), (0, 1, 2, 3)]


def test_linear_search_is_exact_for_additive_gains_and_scores_only_pairs():
    gains = np.random.default_rng(0).normal(size=21)
    scorer = FormulaScorer(lambda selected: gains[list(selected)].sum())
    order = [0, *(1 + np.argsort(-gains[1:]))]
    assert find_linear_path(scorer, tuple(range(21))) == [
        tuple(sorted(order[:n])) for n in range(1, 22)
    ]
    assert len(scorer.requested) == 1 + 20 + 190


def test_swap_search_improves_on_a_suboptimal_greedy_result():
    def score_windows(selected):  # window 0 is the best alone, but cancels the gain of 1 and 2
        return (
            (3 if 0 in selected else 2 * len(selected & {1, 2}))
            + 0.1 * (1 in selected)
            - (3 in selected)
        )

    scorer, windows = FormulaScorer(score_windows), (0, 1, 2, 3)
    greedy = scorer.select_best(find_greedy_path(scorer.score, windows))
    optimum = scorer.select_best(
        [subset for n in range(1, 5) for subset in combinations(windows, n)]
    )
    assert greedy != optimum == find_local_optimum(scorer, windows, greedy)


@pytest.mark.parametrize("arrange", ["greedy", "linear", "swap"])
def test_searches_keep_the_informative_windows(arrange):
    pooled, labels = draw_pooled_codes([[0], [0], [4], [4]])
    model = fit_window_model(pooled, labels, arrange=arrange)
    assert np.flatnonzero(model.arrangement.any(axis=0)).tolist() == [0, 4]
    assert model.weights.shape == (4, 2, 12)


def test_per_class_search_trains_each_svm_on_its_windows():
    pooled, labels = draw_pooled_codes([[0], [2], [5]])
    model = fit_window_model(pooled, labels, arrange="per-class")
    assert model.arrangement[[0, 1, 2], [0, 2, 5]].all()
    assert len(np.unique(model.arrangement, axis=0)) > 1
    test_codes, _ = draw_pooled_codes([[0], [2], [5]], seed=1)
    for label, windows in enumerate(model.arrangement):
        expected = train_svm(concatenate_windows(pooled, windows), labels).scores(
            concatenate_windows(test_codes, windows)
        )
        np.testing.assert_allclose(
            model.scores(test_codes)[:, label], expected[:, label], atol=0.03
        )


def test_best_start_is_selected():
    pooled, labels = draw_pooled_codes([[1], [3], [5]])
    model = fit_window_model(pooled, labels, starts=[(0, 2, 4), (1, 3, 5)])
    assert np.flatnonzero(model.arrangement[0]).tolist() == [1, 3, 5]


def test_search_samples_the_images_above_the_memory_limit(monkeypatch):
    sizes = []
    build = WindowGrams.__init__
    monkeypatch.setattr(grams, "MAX_GRAM_BYTES", 4 * 10 * 60**2)
    monkeypatch.setattr(
        WindowGrams, "__init__", lambda self, p, n: sizes.append(len(p)) or build(self, p, n)
    )
    pooled, labels = draw_pooled_codes([[2], [2], [2]], per_class=50)
    model = fit_window_model(pooled, labels, arrange="greedy")
    assert sizes == [60]
    assert model.arrangement[:, 2].all()
    assert (model.scores(pooled).argmax(axis=1) == labels).mean() > 0.95
