import numpy as np
import pytest
from crf_reference import compute_cardinality

from dhdp.recognition.votes import Histograms, TrainingSet

ETA, FLOOR = 0.05, 0.5
CLASSES = np.arange(12) % 3


@pytest.fixture
def training():
    rng = np.random.default_rng(0)
    counts = rng.poisson(1.5, (12, 8))
    images, words = (np.repeat(axis.ravel(), counts.ravel()) for axis in np.indices(counts.shape))
    histograms = Histograms(counts * rng.random(counts.shape), counts)
    return TrainingSet(
        histograms, CLASSES, images, words, rng.integers(4, size=len(words)), ETA, FLOOR
    )


def compute_word_likelihood(training, word, label):
    """Equation 3.16."""
    themes, words = training.token_themes, training.token_words
    in_class = themes[CLASSES[training.token_images] == label]
    return sum(
        (np.sum(words[themes == k] == word) + ETA)
        / (np.sum(themes == k) + 8 * ETA)
        * np.mean(in_class == k)
        for k in range(4)
    )


def test_the_thesis_votes_follow_their_equations(training):
    weights, counts = training.histograms
    summed, logged = np.zeros((2, 12, 3))
    for image, label, word in np.ndindex(12, 3, 8):
        # D of this image's count under a class: as if the image were a member that adds nothing.
        peers = counts[label == CLASSES, word]
        D = np.exp(-((counts[image, word] - peers.mean()) ** 2) / (2 * max(peers.var(), FLOOR)))
        if label == CLASSES[image]:
            assert pytest.approx(compute_cardinality(counts, CLASSES, FLOOR, image, word)) == D
        summed[image, label] += (
            compute_word_likelihood(training, word, label) * D * weights[image, word]
        )
        logged[image, label] += (
            np.log(compute_word_likelihood(training, word, label)) * weights[image, word]
        )
    np.testing.assert_allclose(
        np.exp(training.fit_vote("sum", True).compute_scores(training.histograms)), summed
    )
    np.testing.assert_allclose(
        training.fit_vote("log", True).compute_scores(training.histograms), logged
    )


def test_without_themes_the_vote_is_the_class_histogram(training):
    vote = training._replace(token_themes=None).fit_vote("sum", False)
    histogram = training.histograms.counts[CLASSES == 1].sum(axis=0) + ETA
    np.testing.assert_allclose(vote.word_votes[1], histogram / histogram.sum())


def test_the_learned_vote_passes_through_the_themes(training):
    one_theme = training._replace(token_themes=0 * training.token_themes).fit_vote("learned", False)
    assert np.linalg.matrix_rank(one_theme.word_votes, tol=1e-9) == 1
    # With a theme for each word nothing is lost, so it equals the vote without themes.
    full = training._replace(token_themes=training.token_words).fit_vote("learned", False)
    direct = training._replace(token_themes=None).fit_vote("learned", False)
    np.testing.assert_allclose(full.word_votes, direct.word_votes, atol=1e-9)


def test_the_combined_vote_keeps_the_words_that_the_themes_lose(training):
    direct = training._replace(token_themes=None).fit_vote("learned", False)
    one_theme = training._replace(token_themes=0 * training.token_themes).fit_vote(
        "combined", False
    )
    assert np.corrcoef(one_theme.word_votes.ravel(), direct.word_votes.ravel())[0, 1] > 0.95
    # With a theme for each word, every feature appears twice, and so does the penalty's scale.
    full = training._replace(token_themes=training.token_words).fit_vote("combined", False)
    np.testing.assert_allclose(full.word_votes, direct.word_votes, atol=1e-5)


def test_held_out_images_leave_no_tokens(training):
    remaining = training.drop_images(np.array([1, 5]))
    assert np.array_equal(
        np.bincount(remaining.token_images), remaining.histograms.counts.sum(axis=1)
    )
    assert len(remaining.class_indices) == 10


@pytest.mark.parametrize("rule", ["combined", "sum", "log"])
def test_a_corrected_vote_gives_the_corrected_scores(training, rule):
    class_indices = np.repeat([0, 1, 2], [2, 3, 7])
    vote = training._replace(class_indices=class_indices).fit_vote(rule, True)
    scores = vote.compute_scores(training.histograms)
    corrected, expected = vote.correct_imbalance(scores, class_indices, np.array([2, 3, 7]))
    assert not np.allclose(expected, scores, atol=1e-3)
    np.testing.assert_allclose(corrected.compute_scores(training.histograms), expected, atol=1e-6)
