import numpy as np
import pytest
from scipy.special import softmax
from sklearn.svm import LinearSVC

from dhdp.classification import linear
from dhdp.classification.calibration import draw_calibration_folds, fit_temperature
from dhdp.spm import train_svm


def draw_clusters(n, dimensions, n_classes=4):
    rng = np.random.default_rng(0)
    labels = np.arange(n) % n_classes
    features = rng.random((n_classes, dimensions))[labels] + 2 * rng.random((n, dimensions))
    return (features / np.linalg.norm(features, axis=1, keepdims=True)).astype(np.float32), labels


@pytest.mark.parametrize(
    ("n", "dimensions"), [pytest.param(16, 30, marks=pytest.mark.nojit), (300, 200), (300, 20)]
)
def test_svm_equals_liblinear(n, dimensions):
    features, labels = draw_clusters(n, dimensions)
    reference = LinearSVC(C=5, tol=1e-8, dual=False).fit(features.astype(float), labels)
    model = train_svm(features, labels, 5)
    np.testing.assert_allclose(
        model.scores(features), reference.decision_function(features), atol=0.02
    )


def test_model_is_unchanged_above_the_gram_row_limit(monkeypatch):
    features, labels = draw_clusters(200, 150)
    with_gram = train_svm(features, labels)
    monkeypatch.setattr(linear, "MAX_GRAM_ROWS", 199)
    assert linear.Trainer(features, 5).data is features
    np.testing.assert_allclose(train_svm(features, labels).weights, with_gram.weights, atol=0.01)


@pytest.mark.parametrize("dimensions", [10, 100])
def test_held_out_rows_do_not_affect_training(dimensions):
    features, labels = draw_clusters(90, dimensions)
    targets = linear.encode_one_vs_rest(labels, 90)
    scores = linear.Trainer(features, 5).score_held_out(targets, np.arange(20))
    expected = train_svm(features[20:], labels[20:]).scores(features[:20])
    np.testing.assert_allclose(scores, expected, atol=0.02)


def test_invalid_labels_are_rejected():
    with pytest.raises(ValueError, match="two classes"):
        train_svm(np.eye(3), [1, 1, 1])
    with pytest.raises(ValueError, match="one entry for each"):
        train_svm(np.eye(3), [1, 2])


def test_generating_temperature_is_recovered():
    rng = np.random.default_rng(1)
    scores = rng.normal(size=(5000, 6))
    class_indices = rng.multinomial(1, softmax(scores / 0.4, axis=1)).argmax(axis=1)
    assert fit_temperature(scores, class_indices) == pytest.approx(0.4, rel=0.06)


def test_platt_smoothing_bounds_the_probability():
    scores = np.tile([1.0, -1.0], (8, 1))
    temperature = fit_temperature(scores, np.zeros(8, int))
    assert softmax(scores[0] / temperature)[0] == pytest.approx(0.9, abs=1e-3)


def test_no_fold_contains_a_whole_class():
    class_indices = np.repeat([0, 1, 2], [1, 2, 13])
    folds = draw_calibration_folds(class_indices, np.random.default_rng(0))
    assert sorted(np.concatenate(folds)) == list(range(1, 16))
    assert all(len(set(np.delete(class_indices, fold))) == 3 for fold in folds)
