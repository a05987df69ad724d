import numpy as np
import pytest

from dhdp.classification.typicality import MIN_KNOWN_TYPICALITY, Typicality


def test_the_fraction_counts_the_held_out_images_with_a_lower_top_score():
    typicality = Typicality.from_scores(np.array([[0.9, 0], [0, 0.5], [0.7, 0.1], [0.2, 0.8]]))
    fractions = [typicality.compute_fraction(score) for score in (0.1, 0.5, 0.6, 0.85, 2)]
    assert fractions == [0, 0, 0.25, 0.75, 1]


@pytest.mark.parametrize("held_out_count", [10, 30, 400])
def test_known_images_are_rarely_unknown_and_lose_little_probability(held_out_count):
    rng, estimates, limited = np.random.default_rng(0), [], []
    for _ in range(60):
        logits = np.tile([9.0, 0, 0, 0], (held_out_count, 1))
        typicality = Typicality.from_scores(rng.normal(size=(held_out_count, 1)), logits)
        estimates += map(typicality.estimate_fraction, rng.normal(size=50))
        limited += (typicality.limit_probabilities(np.eye(4)[0], one) for one in estimates[-50:])
        assert typicality.estimate_fraction(-12) < MIN_KNOWN_TYPICALITY
    assert np.mean(np.less(estimates, MIN_KNOWN_TYPICALITY)) < 0.025
    assert np.mean(limited, axis=0)[0] > 0.97


@pytest.mark.parametrize(("uncertain_count", "expected"), [(0, 0.15), (200, 0.35), (900, 0.5)])
def test_the_threshold_rises_past_the_images_that_are_uncertain_anyway(uncertain_count, expected):
    ranks = np.random.default_rng(0).permutation(1000)[:, None]
    logits = np.where(ranks < uncertain_count, [1, 0], [30, 0])
    typicality = Typicality.from_scores(ranks, logits)
    assert typicality.threshold == pytest.approx(expected, abs=0.003)
    certain = np.array([1.0, 0.0])
    assert 0.89 < typicality.limit_probabilities(certain, expected - 0.01)[0] < 0.9
    assert typicality.limit_probabilities(certain, expected + 0.06)[0] == 1


def test_limited_probabilities_keep_their_order_and_fall_to_the_prior():
    probabilities = np.array([0.001, 0.995, 0.004])
    typicality = Typicality(np.arange(2.0), 0.2)
    limited = np.array([typicality.limit_probabilities(probabilities, t / 100) for t in range(101)])
    assert limited.sum(axis=1) == pytest.approx(1)
    assert (limited.argsort(axis=1) == [0, 2, 1]).all()
    assert (np.diff(limited[:, 1]) >= 0).all()
    assert limited[0] == pytest.approx(1 / 3, abs=0.01)
    assert np.array_equal(limited[50], probabilities)


@pytest.mark.parametrize("scores", [np.empty((0, 2)), np.ones((5, 2))])
def test_scores_without_spread_give_no_record(scores):
    assert Typicality.from_scores(scores) is None
