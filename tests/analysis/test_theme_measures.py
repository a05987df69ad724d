from pathlib import Path

import numpy as np
import pytest
from planted_corpora import draw_bursty_documents, plant_themes
from scipy import sparse, stats
from sklearn.metrics import mutual_info_score

import dhdp
from dhdp.analysis.theme_measures import compute_shared_fraction, tabulate_classes

RELEASED = Path(__file__).parents[1] / "storage" / "released"


def test_class_information_equals_that_of_the_tokens():
    counts = np.random.default_rng(0).poisson(np.arange(36).reshape(9, 4) % 5)
    labels = np.array(list("aabbbbcca"))
    documents, themes = (np.repeat(index, counts[counts > 0]) for index in counts.nonzero())
    entropy = stats.entropy(np.unique_counts(labels[documents]).counts)
    table = tabulate_classes(sparse.csr_array(counts), labels)
    assert table.information == pytest.approx(
        mutual_info_score(labels[documents], themes) / entropy
    )
    np.testing.assert_allclose(table.fractions[2], counts[6:8].sum(axis=0) / counts[6:8].sum())


def test_one_class_has_no_information():
    assert tabulate_classes(sparse.csr_array(np.eye(3)), ["a"] * 3)[2:] == (0, 0)


def test_a_shared_theme_needs_five_effective_documents():
    counts = np.array([[2, 1, 96], [2, 1, 1], [2, 1, 1], [2, 1, 1], [2, 0, 1]], float)
    assert compute_shared_fraction(sparse.csr_array(counts)) == pytest.approx(10 / 114)


def test_the_control_exposes_themes_of_single_documents():
    model = dhdp.HDP(eta=0.05, n_sweeps=20).fit(draw_bursty_documents())
    shared, information, shuffled = dhdp.measure_themes(model, np.arange(60) % 3)
    assert shared < 0.3 and information > 0.5 and shuffled == pytest.approx(information, abs=0.1)


def test_real_classes_exceed_the_control():
    counts, _, proportions = plant_themes(3, 90, 80, 200, alpha=0.02)
    model = dhdp.HDP(n_sweeps=40).fit(dhdp.Corpus(counts, labels=proportions.argmax(axis=1)))
    shared, information, shuffled = dhdp.measure_themes(model)
    assert shared > 0.95 and information > 0.7 and shuffled < 0.1
    assert dhdp.measure_themes(dhdp.HDP(n_sweeps=2).fit(counts))[1:] == (None, None)
    with pytest.raises(ValueError, match=r"`labels` must have shape \(90,\); got \(2,\)"):
        dhdp.measure_themes(model, [0, 1])


def test_a_saved_classifier_keeps_its_measures(default_classifier, tmp_path):
    dhdp.save(default_classifier, tmp_path / "model")
    measures = dhdp.measure_themes(dhdp.load(tmp_path / "model"))
    assert measures == dhdp.measure_themes(default_classifier)
    assert measures.class_information > measures.shuffled_class_information


def test_a_classifier_of_an_earlier_release_has_no_measures():
    classifier = dhdp.load(RELEASED / "0.2.0/theme-evaluation-output/first-split.dhdp")
    assert dhdp.measure_themes(classifier) is None
