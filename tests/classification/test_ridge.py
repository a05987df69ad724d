import numpy as np
import pytest
from sklearn.linear_model import Ridge

from dhdp.classification.ridge import fit_ridge_correction, select_ridge_fit, solve_ridge


def test_weights_and_held_out_scores_equal_those_of_refitted_models():
    rng = np.random.default_rng(0)
    features, class_indices = rng.normal(size=(18, 30)), np.arange(18) % 3
    groups = np.array([0, 0, 2, 3, 0, *range(5, 16), 7, 17])
    duals, scores = solve_ridge(features @ features.T, class_indices, groups, 0.5)

    def fit_reference(rows):
        return Ridge(0.5, fit_intercept=False).fit(features[rows], np.eye(3)[class_indices[rows]])

    assert duals.T @ features == pytest.approx(fit_reference(slice(None)).coef_)
    for row, group in enumerate(groups):
        assert scores[row] == pytest.approx(fit_reference(groups != group).predict(features)[row])


@pytest.mark.parametrize("signal_index", [0, 1])
def test_the_weight_of_a_gram_matrix_falls_only_if_it_is_noise(signal_index):
    rng, class_indices = np.random.default_rng(0), np.arange(90) % 3
    features = rng.normal(size=(2, 90, 300))
    features[signal_index] += 0.25 * rng.normal(size=(3, 300))[class_indices]
    grams, candidates = features @ features.swapaxes(1, 2) / 600, [(1, 1), (1, 0.4), (1, 0.1)]
    fit = select_ridge_fit(grams, candidates, class_indices, np.arange(90), 0.005)
    assert (fit.gram_weights[1] < 1) == (signal_index == 0)
    assert np.mean(fit.scores.argmax(axis=1) == class_indices) > 0.8


def test_a_class_with_low_scores_of_its_own_gets_the_larger_scale():
    class_indices = np.arange(60) % 3
    scores = np.eye(3)[class_indices] * [0.2, 0.8, 0.8]
    scales, offsets = fit_ridge_correction(scores, class_indices, np.arange(60))
    assert scales[0] > 1.2 * scales[1]
    assert scales[1] == pytest.approx(scales[2])
    assert not offsets.any()


def test_classes_of_one_image_are_not_rescaled():
    scales, _ = fit_ridge_correction(np.eye(3)[::-1] / 5, np.arange(3), np.arange(3))
    assert scales == pytest.approx(1)
