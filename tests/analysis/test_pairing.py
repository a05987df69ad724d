"""Paired differences: their values, their coverage, and when they are refused."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from dhdp.analysis.pairing import have_same_splits, pair_results
from dhdp.analysis.results import Results, SplitResult

LABELS = np.repeat([0, 1, 2], [60, 30, 10])
IMAGES = [f"/data/{label}/{index}.jpg" for index, label in enumerate(LABELS)]


def create_results(*is_correct, ious=(), checksum="same"):
    """Return results with one split for each array of flags."""
    splits = [
        SplitResult(
            IMAGES,
            LABELS.tolist(),
            np.where(flags, LABELS, (LABELS + 1) % 3).tolist(),
            [1.0] * len(LABELS),
            *({}, list(ious), list(ious), {}, {}, checksum),
        )
        for flags in is_correct
    ]
    return Results("data", [0, 1, 2], {}, {"n_train": 5}, 0, {}, splits)


def test_several_splits_give_the_paired_t_interval():
    rng = np.random.default_rng(0)
    first, second = (create_results(*rng.random((count, 100)) < 0.8) for count in (4, 6))
    accuracies = (
        [balanced_accuracy_score(LABELS, split.predicted) for split in results.splits[:4]]
        for results in (first, second)
    )
    expected = stats.ttest_rel(*accuracies).confidence_interval()
    difference = pair_results(first, second)["mean_class_accuracy"]
    assert difference == pytest.approx((np.mean(expected), *expected))


@pytest.mark.parametrize("accuracies", [(0.8, 0.7), (0.99, 0.97), (0.5, 0.5)])
def test_one_split_interval_covers_the_true_difference(accuracies):
    rng, covered, widths, means = np.random.default_rng(0), [], [], []
    for _ in range(400):
        pair = (create_results(rng.random(100) < accuracy) for accuracy in accuracies)
        mean, low, high = pair_results(*pair)["mean_class_accuracy"]
        covered.append(low <= accuracies[0] - accuracies[1] <= high)
        widths.append(high - low)
        means.append(mean)
    assert np.mean(covered) > 0.92
    assert np.mean(widths) < 2 * 2 * 1.96 * np.std(means)


def test_one_split_pairs_mask_ious_by_image():
    flags, ious = np.ones(100, bool), np.random.default_rng(0).random((2, 20))
    differences = pair_results(*(create_results(flags, ious=row) for row in ious))
    assert differences["mask_iou"][1:] == pytest.approx(
        stats.ttest_rel(*ious).confidence_interval()
    )
    mean, low, high = differences["mean_class_accuracy"]
    assert low < mean == 0 < high


def test_different_splits_are_refused():
    flags = np.ones(100, bool)
    with pytest.raises(ValueError, match="splits differ"):
        pair_results(create_results(flags), create_results(flags, checksum="other"))
    legacy = create_results(flags, checksum=None)
    assert have_same_splits(legacy, create_results(flags))
    assert not have_same_splits(legacy, replace(legacy, seed=1))
    assert not have_same_splits(legacy, replace(legacy, protocol={"n_train": 6}))
    reordered = replace(legacy.splits[0], images=IMAGES[::-1])
    assert not have_same_splits(legacy, replace(legacy, splits=[reordered]))
