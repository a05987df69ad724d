import numpy as np
from planted_corpora import draw_bursty_documents, plant_themes

import dhdp

COUNTS, *_ = plant_themes(5, 150, 60, 100)


def test_a_collapse_by_linkage_is_named_and_its_advice_works():
    model = dhdp.DHDP(0.1, 1.0, 0.05, n_sweeps=60, n_chains=2, dish_damping=0.0)
    convergence = dhdp.diagnose(model.fit(COUNTS))
    assert convergence.status == "Collapsed" and "raise dish_damping" in convergence.verdict
    assert "sweeps" not in convergence.verdict
    assert dhdp.diagnose(model.set_params(dish_damping=1.0).fit(COUNTS)).status != "Collapsed"


def test_a_collapse_by_smoothing_is_named_and_its_advice_works():
    convergence = dhdp.diagnose(dhdp.HDP(eta=200, n_sweeps=200).fit(COUNTS))
    assert convergence.status == "Collapsed" and "Lower eta from 200" in convergence.verdict
    assert dhdp.diagnose(dhdp.HDP(n_sweeps=200).fit(COUNTS)).status != "Collapsed"


def test_one_theme_per_document_is_named_and_its_advice_works():
    model, counts = dhdp.HDP(eta=0.5, n_sweeps=100), draw_bursty_documents()
    convergence = dhdp.diagnose(model.fit(counts))
    assert convergence.status == "One theme per document"
    assert "burstiness=True" in convergence.verdict and "sweeps" not in convergence.verdict
    assert dhdp.measure_themes(model.set_params(burstiness=True).fit(counts)).shared_fraction > 0.5


def test_drift_is_named():
    convergence = dhdp.diagnose(dhdp.HDP(n_sweeps=30, n_chains=3, burn_in=0).fit(COUNTS))
    assert convergence.status == "Drifting" and "Run more sweeps" in convergence.verdict
    assert not convergence.converged


def test_chains_at_different_levels_disagree():
    model = dhdp.HDP(eta=0.1, n_sweeps=1000, n_chains=2).fit(COUNTS)
    model.chains_[1] = dhdp.HDP(eta=1.0, n_sweeps=1000).fit(COUNTS).chains_[0]
    assert dhdp.diagnose(model).status == "Chains disagree"


def test_near_copies_of_a_theme_are_not_stable():
    # Without a sweep, each document is a theme, so ten copies of each of two themes remain.
    counts = np.kron(np.eye(2), np.ones((10, 10))).astype(int) * 30
    model = dhdp.HDP(n_sweeps=0, n_chains=2).fit(counts)
    assert len(model.theme_sizes_) > 10
    matches = dhdp.match_themes(model)
    assert (matches.stability > 0.7).sum() == (matches.partners >= 0).sum() == 2
