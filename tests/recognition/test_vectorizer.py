"""`VisualWordVectorizer`: images to counts, without labels."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import dhdp
from dhdp.recognition import ThemeClassifier, VisualWordVectorizer
from dhdp.recognition.votes import Histograms
from shapemask.features.extractors import DenseExtractor


def test_salient_counts_are_the_classifiers(sample_split):
    train, _ = sample_split
    bags = ThemeClassifier("kadir-brady", n_words=40).fit_words(train.images, train.labels)
    counts = VisualWordVectorizer("kadir-brady", n_words=40).fit_transform(train.images)
    np.testing.assert_array_equal(counts.toarray(), Histograms.from_bags(bags, 40).counts)


def test_a_pipeline_classifies_the_counts(sample_split):
    train, test = sample_split
    steps = VisualWordVectorizer(n_words=200), TfidfTransformer(sublinear_tf=True), LinearSVC()
    pipeline = clone(make_pipeline(*steps)).fit(train.images, train.labels)
    assert pipeline.score(test.images, test.labels) > 0.7
    assert len(pipeline[0].get_feature_names_out()) == 200


def test_a_saved_vectorizer_gives_each_image_the_same_counts(sample_split, tmp_path):
    train, test = sample_split
    vectorizer = VisualWordVectorizer(n_words=50).fit(train.images[::3], masks=train.masks[::3])
    dhdp.save(vectorizer, tmp_path / "words.dhdp")
    expected = vectorizer.transform(test.images[:3]).toarray()
    actual = dhdp.load(tmp_path / "words.dhdp").transform(test.images[2::-1]).toarray()
    np.testing.assert_array_equal(actual[::-1], expected)


def test_masks_keep_the_regions_on_the_object(sample_split):
    train, _ = sample_split
    images, mask = train.images[:4], np.zeros(dhdp.datasets.synthetic.SHAPE, bool)
    mask[:, :50] = True
    vectorizer = VisualWordVectorizer(n_words=20).fit(images)
    totals = vectorizer.transform([images[0]] * 2, [mask, None]).sum(axis=1)
    assert totals[0] / totals[1] == pytest.approx(0.25, abs=0.05)


def test_images_beyond_the_cache_are_described_once(sample_split, monkeypatch):
    train, _ = sample_split
    calls, compute_regions = [], DenseExtractor._compute_regions
    monkeypatch.setattr(DenseExtractor, "cache_bytes", 2**23)
    monkeypatch.setattr(
        DenseExtractor,
        "_compute_regions",
        lambda *arguments: calls.append(1) or compute_regions(*arguments),
    )
    VisualWordVectorizer(n_words=20).fit_transform(train.images[:10])
    assert len(calls) == 10


def test_blank_images_and_empty_lists_have_no_counts(sample_split):
    vectorizer = VisualWordVectorizer("kadir-brady", n_words=10).fit(sample_split[0].images[:4])
    assert vectorizer.transform([]).shape == (0, 10)
    assert vectorizer.transform([np.zeros((80, 80), np.uint8)]).nnz == 0


def test_invalid_use_names_the_cause():
    with pytest.raises(NotFittedError):
        VisualWordVectorizer().transform([])
    with pytest.raises(ValueError, match="at least one image"):
        VisualWordVectorizer().fit([])
    with pytest.raises(ValueError, match="n_words"):
        VisualWordVectorizer(n_words=0).fit(["unread.png"])
