"""The components of Sliding SPM: its windows, code, loss and ensemble."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

from dhdp import spm
from dhdp.spm import vectors
from shapemask import Regions

RNG = np.random.default_rng(0)
LABELS = np.arange(60) % 3
POOLED = (4 + RNG.normal(size=(60, 2, 30)) + 0.4 * RNG.normal(size=(3, 2, 30))[LABELS]).astype("f4")


def compute_logistic_scores(features, cost):
    """LIBLINEAR's objective, in which the bias is the weight of a constant feature."""
    features = np.column_stack([features, np.ones(len(features))])
    reference = LogisticRegression(alpha=1 / cost, fit_intercept=False, tol=1e-8, max_iter=1000)
    return np.column_stack(
        [reference.fit(features, label == LABELS).decision_function(features) for label in range(3)]
    )


@pytest.mark.parametrize(("fraction", "n", "stride"), [(1 / 2, 3, 1 / 4), (1 / 3, 7, 1 / 9)])
def test_sliding_windows_match_methods_a_and_b(fraction, n, stride):
    corners = [(stride * column, stride * row) for row in range(n) for column in range(n)]
    expected = np.hstack([corners, np.add(corners, fraction)])
    np.testing.assert_allclose(spm.sliding_windows(fraction, fraction).boxes, expected, atol=1e-12)
    assert len(spm.sliding_windows(round(fraction, 2), round(fraction, 2))) == n * n


@pytest.mark.parametrize(("size", "step"), [(1, 0.5), (0.9, 1), (0.4, 0.7), (0.15, 0.9)])
def test_windows_of_any_size_reach_both_edges(size, step):
    boxes = spm.sliding_windows(size, step).boxes
    np.testing.assert_allclose(boxes[:, 2:] - boxes[:, :2], size)
    np.testing.assert_allclose([boxes[0, :2], boxes[-1, 2:]], [[0, 0], [1, 1]])


@pytest.mark.nojit
@pytest.mark.parametrize(("pooling", "reduce"), [("max", np.max), ("mean", np.mean)])
def test_pooling_through_cells_equals_pooling_each_window(pooling, reduce):
    regions = Regions.upright(RNG.uniform(0, 60, (150, 2)), 4, (60, 100))
    codes, windows = RNG.normal(-1, size=(150, 3)), spm.sliding_windows()
    expected = [
        reduce(codes[is_member], axis=0) if is_member.any() else np.zeros(3)
        for is_member in windows.compute_membership(regions)
    ]
    np.testing.assert_allclose(spm.pool(codes, regions, windows, pooling), expected, atol=1e-5)
    assert not spm.pool(codes[:0], regions[:0], windows, pooling).any()


@pytest.mark.nojit
def test_triangle_codes_follow_their_definition():
    descriptors, dictionary = RNG.random((20, 16)), RNG.random((9, 16))
    distances = cdist(descriptors, dictionary)
    expected = np.maximum(0, distances.mean(axis=1, keepdims=True) - distances)
    np.testing.assert_allclose(spm.triangle_code(descriptors, dictionary), expected, atol=1e-5)
    assert (spm.triangle_code(dictionary, dictionary).argmax(axis=1) == np.arange(9)).all()


@pytest.mark.parametrize("n_features", [5, 60], ids=["on features", "on the Gram matrix"])
@pytest.mark.parametrize("cost", [0.1, 10, 100])
def test_logistic_regression_equals_scikit_learn(n_features, cost):
    features = normalize(POOLED.reshape(60, -1)[:, :n_features] - 4)
    actual = spm.train_svm(features, LABELS, cost, "logistic").scores(features)
    np.testing.assert_allclose(
        expit(actual), expit(compute_logistic_scores(features, cost)), atol=0.01
    )


def test_squared_loss_equals_ridge_regression():
    features = normalize(POOLED.reshape(60, -1) - 4)
    biased = np.column_stack([features, np.ones(60)])
    reference = Ridge(0.5 / 5, fit_intercept=False).fit(biased, 2 * np.eye(3)[LABELS] - 1)
    actual = spm.train_svm(features, LABELS, 5, "squared")
    np.testing.assert_allclose(actual.scores(features), reference.predict(biased), atol=0.02)


@pytest.mark.parametrize("centred", [False, True])
def test_blocked_unit_vectors_equal_the_full_matrix(centred, monkeypatch):
    monkeypatch.setattr(vectors, "_BLOCK_BYTES", 1)
    pooled = POOLED[:20]  # with 20 rows, each block is one window
    expected = normalize(pooled.reshape(20, -1).astype(float))
    if centred:
        expected = (expected - expected.mean(axis=0)) / expected.var(axis=0).sum() ** 0.5
    actual = vectors.UnitVectors(pooled, [0, 1], centred)
    np.testing.assert_allclose(actual.to_array(), expected, atol=1e-4)
    np.testing.assert_allclose(actual.compute_gram(2), expected @ expected.T, atol=1e-4)
    np.testing.assert_allclose(np.eye(2, 20) @ actual, expected[:2], atol=1e-4)


def test_ensemble_probability_is_the_product_over_members():
    ensemble, product = spm.fit_ensemble(POOLED, LABELS, [20, 10], cost=3), 1
    for member_codes in np.split(POOLED, [20], axis=2):
        unit = normalize(member_codes.reshape(60, -1).astype(float))
        product *= expit(
            compute_logistic_scores((unit - unit.mean(axis=0)) / unit.var(axis=0).sum() ** 0.5, 3)
        )
    untempered = ensemble._replace(temperature=1 / 2).probabilities(POOLED)
    np.testing.assert_allclose(untempered, normalize(product, "l1"), atol=0.01)


def test_duplicate_members_do_not_increase_confidence():
    one = spm.fit_ensemble(POOLED, LABELS, [30]).probabilities(POOLED)
    copies = np.tile(POOLED, 5)
    five = spm.fit_ensemble(copies, LABELS, [30] * 5, n_jobs=2).probabilities(copies)
    np.testing.assert_allclose(five, one, atol=1e-3)
