"""The visual-word corpora of Caltech-4."""

import numpy as np
from scipy import sparse

import dhdp
from dhdp.datasets.splits import draw_splits
from dhdp.recognition.votes import Histograms

from ..common import scale_word_count


def fit_histograms(classifier, n_train):
    """Return the word histograms and labels of Caltech-4's first training split."""
    data = dhdp.load_dataset("caltech4")
    train = data.subset(draw_splits(data.labels, n_train)[0][0])
    bags = classifier.fit_words(train.images, train.labels, train.masks, train.background)
    return Histograms.from_bags(bags, classifier.vocabulary_.n_words), train.labels


def build_thesis_corpus(method, n_train=100, word_fraction=1.0, **settings):
    """Return a thesis method's word counts, and the labels."""
    classifier = scale_word_count(dhdp.make_classifier(method, **settings), word_fraction)
    histograms, labels = fit_histograms(classifier, n_train)
    return histograms.counts, labels


def build_default_corpus(n_train=100):
    """Return the default method's word weights, rounded at random to counts."""
    weights = fit_histograms(dhdp.make_classifier(), n_train)[0].weights
    return sparse.csr_array(np.floor(weights + np.random.default_rng(0).random(weights.shape)))
