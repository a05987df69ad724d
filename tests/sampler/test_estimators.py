import subprocess
import sys

import numpy as np
import pytest
from crf_reference import draw_bars
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import dhdp

COUNTS, THEMES = draw_bars()


def have_equal_chains(one, other):
    return np.array_equal(one.components_, other.components_) and all(
        np.array_equal(one.trace_[name], other.trace_[name]) for name in one.trace_
    )


@pytest.fixture(scope="module")
def fitted():
    words = [f"{row}{column}" for row in "abcde" for column in range(5)]
    return dhdp.HDP(n_sweeps=300, n_chains=2).fit(COUNTS, vocabulary=words)


@pytest.mark.parametrize("estimator_class", [dhdp.HDP, dhdp.DHDP])
def test_scikit_learn_protocol(estimator_class):
    check_estimator(estimator_class(n_sweeps=5), on_skip=None)


@pytest.mark.parametrize("start", [1, 400, "words"])
def test_bars_are_recovered(start):
    model = dhdp.HDP(start=start).fit(COUNTS)
    distances = abs(model.components_[:, None] - THEMES).sum(axis=2) / 2
    assert distances.min(axis=0).max() < 0.1
    assert model.theme_sizes_[distances.min(axis=1) < 0.2].sum() > 0.9 * COUNTS.sum()


@pytest.mark.nojit
@pytest.mark.parametrize("estimator_class", [dhdp.HDP, dhdp.DHDP])
@pytest.mark.parametrize("burstiness", [False, True])
def test_pauses_and_jobs_change_nothing(estimator_class, burstiness, monkeypatch):
    monkeypatch.setattr("dhdp.sampler.runner._TOKENS_PER_BLOCK", 40)
    counts = np.random.default_rng(0).poisson(0.5, (12, 30))
    # A high gamma outgrows the dish slots in mid-sweep.
    model = estimator_class(alpha=50, gamma=500, n_sweeps=22, n_chains=2, start=1, thin=1)
    model.set_params(burstiness=burstiness)
    unbroken = estimator_class(**model.get_params()).fit(counts)
    assert unbroken.trace_["n_themes"].max() > 32
    assert not np.array_equal(*unbroken.trace_["log_joint"])
    assert have_equal_chains(
        estimator_class(**model.get_params()).set_params(n_jobs=2).fit(counts), unbroken
    )

    monkeypatch.setattr("shapemask.runtime.parallel._LOCAL_SECONDS", 0)
    model.initialise(counts)
    n_pauses = 0
    while next(model.sweeps(every=None), None) is not None:  # each call recounts from the record
        n_pauses += 1
    assert n_pauses > 60
    assert have_equal_chains(model, unbroken)


def test_numbers_fix_hyperparameters_and_none_samples_them():
    trace = dhdp.HDP(alpha=2, n_sweeps=10).fit(COUNTS).trace_
    assert (trace["alpha"] == 2).all()
    assert len(set(trace["gamma"][0])) == len(set(trace["eta"][0])) == 10


@pytest.mark.parametrize("word_count, expected", [(100, 0.03), (10_000, 0.025), (50_000, 0.02)])
def test_the_lower_bound_of_eta_follows_the_vocabulary(word_count, expected):
    counts = 30 * sparse.eye_array(100, word_count)  # one word per document favours a tiny eta
    assert dhdp.HDP(n_sweeps=9).fit(counts).trace_["eta"][0, -1] == pytest.approx(
        expected, rel=0.05
    )


def test_burn_in_and_thinning_choose_the_kept_samples():
    model = dhdp.HDP(n_sweeps=20, burn_in=4, thin=4, max_samples=3).fit(COUNTS)
    assert [sample.sweep for sample in model.chains_[0].samples] == [12, 16, 20]
    for sample in model.chains_[0].samples:
        assert np.array_equal(sample.theme_words.sum(axis=0), COUNTS.sum(axis=0))
        assert np.array_equal(sample.document_themes.sum(axis=1), COUNTS.sum(axis=1))


def test_new_documents_get_their_own_themes(fitted):
    proportions = fitted.transform(np.rint(THEMES * 100))
    assert proportions.sum(axis=1) == pytest.approx(1)
    assert abs(proportions @ fitted.components_ - THEMES).sum(axis=1).max() / 2 < 0.1


def test_perplexity_is_near_that_of_the_true_themes(fitted):
    held_out, _ = draw_bars(100, seed=1)
    truth = dhdp.completion_perplexity(THEMES, held_out)
    assert fitted.perplexity(held_out) == pytest.approx(truth, rel=0.03)
    assert dhdp.completion_perplexity(np.full((3, 25), 1 / 25), held_out) == pytest.approx(25)
    assert fitted.score(held_out) == pytest.approx(-np.log(fitted.perplexity(held_out)))


def test_summaries_describe_the_bars(fitted):
    words, documents = dhdp.top_words(fitted, 5), dhdp.top_documents(fitted, 1)
    holds = COUNTS > 0
    for theme in range(5):
        assert any(len({word[position] for word in words[theme]}) == 1 for position in (0, 1))
        ids = [fitted.vocabulary_.index(word) for word in words[theme]]
        assert COUNTS[documents[theme, 0], ids].sum() > 40
        both = [((holds[:, a] & holds[:, b]).mean(), a, b) for a in ids for b in ids if a < b]
        npmi = [
            np.log(p / holds[:, a].mean() / holds[:, b].mean()) / -np.log(p) for p, a, b in both
        ]
        assert dhdp.coherence(fitted, n_words=5)[theme] == pytest.approx(np.mean(npmi))


def test_bars_are_stable_across_chains(fitted):
    matches = dhdp.match_themes(fitted)
    assert matches.stability[:8].min() > 0.9
    partner = fitted.estimate(1).components[matches.partners[0, 0]]
    np.testing.assert_allclose(partner, fitted.components_[0], atol=0.05)


def test_verdicts():
    counts = np.random.default_rng(0).poisson(1, (4, 5))
    assert dhdp.diagnose(dhdp.HDP(n_sweeps=3000, n_chains=3).fit(counts)).converged
    assert "Too short" in dhdp.diagnose(dhdp.HDP(n_sweeps=10).fit(counts)).verdict
    assert "drifting" in dhdp.diagnose(dhdp.HDP(n_sweeps=40, burn_in=0).fit(COUNTS)).verdict
    early = dhdp.diagnose(dhdp.HDP(n_sweeps=40, burn_in=0, n_chains=2).fit(COUNTS))
    assert not early.converged
    assert early.r_hat["log_joint"] > 1.1


@pytest.mark.nojit
def test_empty_documents_and_unused_words_are_fine():
    counts = np.array([[0, 0, 0, 0], [3, 0, 1, 0], [0, 0, 0, 0], [1, 0, 2, 0], [0, 0, 0, 0]])
    model = dhdp.DHDP(n_sweeps=5).fit(counts, list("abbcc"))
    for rows in (
        model.components_,
        model.proportions_,
        model.class_themes_,
        model.transform(counts),
    ):
        assert rows.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    "counts, settings, message",
    [
        ([[1, -1]], {}, "Negative"),
        ([[1, 0.5]], {}, "whole numbers"),
        ([[1, np.nan]], {}, "NaN"),
        ([[0, 0]], {}, "no tokens"),
        ([[2**40, 1]], {}, "tokens is over the limit"),
        (sparse.csr_array((1, 10**8)), {}, "words is over the limit"),
        ([[1, 1]], {"eta": 0}, "`eta` must be"),
        ([[1, 1]], {"alpha": np.nan}, "`alpha` must be"),
        ([[1, 1]], {"start": "many"}, "start"),
    ],
)
def test_bad_input_is_named(counts, settings, message):
    with pytest.raises(ValueError, match=message):
        dhdp.HDP(**settings).fit(counts)


def test_the_sampler_loads_no_imaging_library():
    code = "import sys, dhdp; dhdp.HDP; assert not {'cv2', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
