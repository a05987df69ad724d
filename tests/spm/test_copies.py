"""Copies of one image must not make held-out scores optimistic."""

from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from dhdp.classification.calibration import draw_calibration_folds, draw_class_ranks
from dhdp.spm import PyramidClassifier, fit_ensemble, fit_window_model


@pytest.mark.parametrize("seed", range(20))
def test_folds_hold_out_whole_groups_and_no_whole_class(seed):
    rng = np.random.default_rng(seed)
    groups, class_indices = 7 * rng.integers(12, size=30), rng.integers(9, size=30)
    folds = draw_calibration_folds(class_indices, rng, groups)
    assert folds
    for fold in folds:
        assert not set(groups[fold]) & set(np.delete(groups, fold))
        assert set(np.delete(class_indices, fold)) == set(class_indices)


def test_folds_without_copies_are_stratified_by_class_rank():
    class_indices = np.arange(47) % 3
    ranks = draw_class_ranks(class_indices, np.random.default_rng(0))
    folds = draw_calibration_folds(class_indices, np.random.default_rng(0), np.arange(47)[::-1])
    assert [fold.tolist() for fold in folds] == [
        np.flatnonzero(ranks % 5 == fold).tolist() for fold in range(5)
    ]


@pytest.mark.parametrize(
    "fit", [fit_window_model, lambda *data, **options: fit_ensemble(*data, [40, 40], **options)]
)
def test_copies_with_arbitrary_labels_do_not_raise_confidence(fit):
    pooled = np.repeat(np.random.default_rng(0).normal(size=(30, 1, 80)), 3, axis=0)
    labels = np.repeat(np.arange(30) % 2, 3)
    assert fit(pooled, labels).probabilities(pooled).max() < 0.7
    assert fit(pooled, labels, groups=np.arange(90)).probabilities(pooled).max() > 0.95


def test_search_does_not_select_a_window_that_only_identifies_copies():
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    pooled = rng.normal(size=(40, 2, 200))  # window 0 is noise that a linear model can memorise
    pooled[:, 1] = 0
    pooled[:, 1, 0] = 2 * labels - 1
    pooled[:4, 1, 0] *= -1  # window 1 gives 90% accuracy
    data, starts = (np.repeat(pooled, 3, axis=0), np.repeat(labels, 3)), [(0,), (1,)]
    assert fit_window_model(*data, starts=starts).arrangement[0].tolist() == [False, True]
    ungrouped = fit_window_model(*data, starts=starts, groups=np.arange(120))
    assert ungrouped.arrangement[0].tolist() == [True, False]


@pytest.mark.parametrize("prepared", [False, True])
def test_classifier_groups_recompressed_copies(prepared, tmp_path, monkeypatch):
    rng, paths = np.random.default_rng(0), []
    for index in range(16):
        image = Image.fromarray(rng.integers(256, size=(12, 12), dtype=np.uint8)).resize((96, 96))
        for quality in (85, 90, 95):
            paths.append(tmp_path / f"{index}-{quality}.jpg")
            image.save(paths[-1], quality=quality)
    classifier = PyramidClassifier(coder="hard", n_words=64)
    images = classifier.prepare(paths, paths[:6]) if prepared else paths
    monkeypatch.setattr(
        "dhdp.spm.model.draw_calibration_folds", draw := Mock(wraps=draw_calibration_folds)
    )
    classifier.fit(images, np.repeat(np.arange(16) % 2, 3))
    assert draw.call_args.args[2].tolist() == np.repeat(range(0, 48, 3), 3).tolist()
