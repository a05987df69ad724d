"""The theme tree over a backbone's words."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import dhdp
from dhdp.analysis import neighbourhoods


def draw_images(class_sizes, offset=0.0):
    """Return counts, a vectorizer and labels. Each class has two views that share no word."""
    rng, labels = np.random.default_rng(0), np.repeat(range(len(class_sizes)), class_sizes)
    classes = rng.normal(size=(len(class_sizes), 1, 1, 200))
    views = classes + 0.3 * rng.normal(size=(len(class_sizes), 2, 1, 200))
    vectors = (views + 2 * rng.normal(size=(len(class_sizes), 2, 20, 200))).reshape(-1, 200)
    counts = np.zeros((len(labels), len(vectors)), int)
    for row, label in enumerate(labels):
        np.add.at(counts[row], 20 * (2 * label + row % 2) + rng.choice(20, 8), 5)
    vocabulary = SimpleNamespace(reconstruct_words=lambda: vectors + offset)
    return counts, SimpleNamespace(backbone_=True, vocabulary_=vocabulary), labels


def fit_tree(counts, vectorizer):
    model = dhdp.HDP(burstiness=True, n_sweeps=20, n_chains=2).fit(counts)
    return dhdp.build_theme_tree(model, vectorizer)


def test_weighted_average_linkage_equals_scipys_on_repeated_points():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(30, 150)), rng.integers(1, 4, 30)
    repeated = np.repeat(points, weights, axis=0)
    expected = linkage(squareform(200 - repeated @ repeated.T, checks=False), "average")
    _, costs = neighbourhoods.merge_by_similarity(points, weights)
    np.testing.assert_allclose(200 + costs, expected[-29:, 2])


@pytest.mark.parametrize(
    ("class_sizes", "offset"), [((30, 30), 0), ((60, 30, 20, 12, 12), 0), ((16,) * 8, 2)]
)
def test_the_cut_finds_the_classes_and_not_their_views(class_sizes, offset):
    counts, vectorizer, labels = draw_images(class_sizes, offset)
    groups = fit_tree(counts, vectorizer).cut()
    largest, _ = groups.find_largest_groups()
    assert len(groups) == len(class_sizes) and adjusted_rand_score(labels, largest) == 1
    np.testing.assert_array_equal(groups.transform(counts).argmax(axis=1), largest)


def test_images_beyond_the_anchors_and_blank_ones_are_placed(monkeypatch):
    monkeypatch.setattr(neighbourhoods, "_MAX_ANCHORS", 45)
    counts, vectorizer, labels = draw_images((40, 40, 40))
    counts[0] = 0
    groups = fit_tree(counts, vectorizer).cut()
    assert np.isfinite(groups.proportions).all()
    assert adjusted_rand_score(labels[1:], groups.find_largest_groups()[0][1:]) == 1


@pytest.mark.parametrize("image_count", [1, 2, 7])
def test_copies_of_one_image_form_one_group(image_count):
    counts, vectorizer, _ = draw_images((1,))
    assert len(fit_tree(sparse.csr_array(counts.repeat(image_count, 0)), vectorizer).cut()) == 1
