"""A class with few training images must not be sacrificed to a larger one."""

import numpy as np
import pytest
from scipy.special import softmax

from dhdp.classification.calibration import (
    count_distinct_rows,
    draw_calibration_folds,
    fit_temperature,
)
from dhdp.classification.imbalance import fit_class_correction
from dhdp.spm import fit_ensemble, fit_window_model, train_svm

DIMENSIONS = 600


def draw_codes(sizes, seed):
    """Return (images, 3, 200) codes and labels of Gaussian classes. The means ignore `seed`."""
    means = 0.2 * np.random.default_rng(0).normal(size=(len(sizes), DIMENSIONS))
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), DIMENSIONS))
    return (0.5 + means[labels] + noise).reshape(len(labels), 3, -1), labels


def compute_recalls(scores, labels):
    return np.bincount(labels, scores.argmax(axis=1) == labels) / np.bincount(labels)


@pytest.mark.parametrize("sizes", [(6, 60), (5, 10, 40, 80)])
@pytest.mark.parametrize(
    "fit",
    [
        fit_window_model,
        lambda *data: fit_window_model(*data, arrange="greedy"),
        lambda *data: fit_ensemble(*data, [100, 100], loss="squared"),
        lambda *data: fit_ensemble(*data, [100, 100], loss="logistic", cost=100),
    ],
)
def test_every_class_keeps_its_recall(fit, sizes):
    (train, labels), (test, test_labels) = draw_codes(sizes, 1), draw_codes([200] * len(sizes), 2)
    train_vectors, test_vectors = (x.reshape(len(x), -1) / DIMENSIONS**0.5 for x in (train, test))
    uncorrected = train_svm(train_vectors, labels).scores(test_vectors)
    assert compute_recalls(uncorrected, test_labels)[0] < 0.25
    assert compute_recalls(fit(train, labels).probabilities(test), test_labels).min() > 0.7


def test_equal_sizes_give_the_identity():
    scores = np.random.default_rng(0).normal([0, 1, 5], size=(30, 3))
    correction = fit_class_correction(scores, np.arange(30) % 3)
    assert np.array_equal(correction.correct_scores(scores), scores)


@pytest.mark.parametrize("fit_scales", [True, False])
def test_true_probabilities_are_recovered_under_equal_priors(fit_scales):
    rng, sizes = np.random.default_rng(0), np.array([500, 1500, 4000, 9000])
    labels = np.repeat(np.arange(4), sizes)
    # For unit Gaussians around 2 e_k, the posterior under equal priors is softmax(2 x).
    points = 2 * np.eye(4)[labels] + rng.normal(size=(len(labels), 4))
    if fit_scales:
        scores = points * (sizes / 9000) ** 0.4 + 0.3 * np.log(sizes)
    else:
        scores = points + 0.3 * np.log(sizes) + 100 * rng.normal(size=(len(labels), 1))
    correction = fit_class_correction(scores, labels, fit_scales=fit_scales)
    corrected = correction.correct_scores(scores)
    probabilities = softmax(corrected / fit_temperature(corrected, labels), axis=1)
    assert np.abs(probabilities - softmax(2 * points, axis=1)).mean() < 0.01
    assert fit_scales or set(correction.scales) == {1}


def test_a_class_of_one_image_is_corrected_as_the_next_smallest():
    labels = np.repeat([0, 1, 2], [1, 4, 20])
    scores = np.eye(3)[labels] * [0, 0.3, 1] + np.random.default_rng(0).normal(0, 0.05, (25, 3))
    for values in fit_class_correction(scores, labels):
        assert values[0] == values[1] != values[2]


def test_constant_or_missing_scores_give_a_finite_correction():
    labels = np.repeat([0, 1, 2], [2, 4, 20])
    for scores in (np.zeros((26, 3)), np.eye(3)[labels] * [0, 1, 1]):
        assert np.isfinite(fit_class_correction(scores, labels)).all()
    correction = fit_class_correction(np.empty((0, 3)), labels[:0], np.array([1, 1, 1]))
    assert set(correction.scales) == {1} and not correction.offsets.any()


def test_copies_count_once_in_each_class():
    sizes = count_distinct_rows(np.array([0, 0, 0, 1, 1]), np.array([7, 7, 8, 8, 9]))
    assert sizes.tolist() == [2, 2]


def test_a_small_class_is_held_out_whole_beside_a_large_one():
    rng = np.random.default_rng(0)
    assert len(draw_calibration_folds(np.repeat([0, 1], [1500, 1500]), rng)) == 1
    assert len(draw_calibration_folds(np.repeat([0, 1], [10, 3000]), rng)) == 5
