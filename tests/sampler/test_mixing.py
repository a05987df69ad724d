"""Planted themes are recovered from any start, and burstiness explains repeated words."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import dhdp


def draw_corpus(themes, document_count, length, concentration, rng):
    mixtures = rng.dirichlet(np.full(len(themes), concentration), document_count)
    return rng.multinomial(length, mixtures @ themes)


def assert_recovered(model, themes):
    """Assert that the themes over 1% of the tokens are exactly the planted ones."""
    large = model.components_[model.theme_sizes_ > 0.01 * model.counts_.sum()]
    assert len(large) == len(themes)
    assert cosine_similarity(themes, large).max(axis=1).min() > 0.95


@pytest.mark.parametrize("start", [1, 400])
def test_many_themes_are_recovered_from_any_start(start):
    rng = np.random.default_rng(0)
    themes = rng.dirichlet(np.full(1500, 0.01), 20)
    counts = draw_corpus(themes, 600, 80, 0.1, rng)
    assert_recovered(dhdp.HDP(n_sweeps=200, start=start).fit(counts), themes)


@pytest.mark.parametrize("seed", range(3))
def test_long_documents_give_no_near_copies(seed):
    rng = np.random.default_rng(seed)
    themes = rng.dirichlet(np.full(96, 0.2), 3)
    assert_recovered(dhdp.HDP(n_sweeps=260).fit(draw_corpus(themes, 30, 1500, 1.0, rng)), themes)


@pytest.mark.nojit
def test_no_sample_from_before_an_optimiser_is_kept():
    rng = np.random.default_rng(0)
    counts = draw_corpus(np.kron(np.eye(2), np.ones(4)) / 4, 12, 100, 1.0, rng)
    optimised = dhdp.HDP(n_sweeps=12, thin=1).fit(counts).chains_[0]
    assert optimised.optimised_sweeps == 10
    assert [sample.sweep for sample in optimised.samples] == [11, 12]
    exact = dhdp.HDP(n_sweeps=12, thin=1, burn_in=6).fit(counts).chains_[0]
    assert exact.optimised_sweeps == 0
    assert [sample.sweep for sample in exact.samples] == list(range(7, 13))


def test_without_burn_in_a_chain_begins_at_its_start():
    counts = np.random.default_rng(0).poisson(0.3, (300, 200))
    first_counts = [
        dhdp.HDP(n_sweeps=1, start=2, burn_in=burn_in).fit(counts).trace_["n_themes"][0, 0]
        for burn_in in (0, None)
    ]
    assert first_counts[0] <= 2 < first_counts[1]


def draw_bursty_corpus(themes, discount, strength, rng):
    """Draw 25 documents of each theme, token by token, from a Pitman-Yor restaurant."""
    counts = np.zeros((25 * len(themes), themes.shape[1]), int)
    for row, theme in zip(counts, np.repeat(themes, 25, axis=0), strict=True):
        sizes = []
        for index in range(300):
            weights = np.append(np.subtract(sizes, discount), strength + discount * len(sizes))
            burst = np.searchsorted(np.cumsum(weights), rng.random() * (index + strength))
            sizes += [0] * int(burst == len(sizes))
            sizes[burst] += 1
        np.add.at(row, rng.choice(len(theme), len(sizes), p=theme), sizes)
    return counts


def test_burstiness_recovers_shared_themes_and_its_own_parameters():
    rng = np.random.default_rng(0)
    themes = rng.dirichlet(np.full(600, 0.2), 3)
    counts = draw_bursty_corpus(themes, 0.5, 10, rng)
    bursty = dhdp.HDP(n_sweeps=150, burstiness=True).fit(counts)
    assert_recovered(bursty, themes)
    assert bursty.trace_["discount"][0, 75:].mean() == pytest.approx(0.5, abs=0.05)
    assert bursty.trace_["strength"][0, 75:].mean() == pytest.approx(10, rel=0.25)
    assert bursty.theme_sizes_.sum() == pytest.approx(counts.sum())
    documents, words, _ = bursty.assignments()
    assert np.array_equal(
        np.bincount(documents * 600 + words, minlength=counts.size), counts.ravel()
    )
    assert len(dhdp.HDP(n_sweeps=150).fit(counts).components_) > 30
