"""The tables of a theme classifier's results. Each `splits` is a list of `SplitResult`."""

import numpy as np
from scipy.stats import mannwhitneyu

from dhdp.analysis.results import format_mean_sd

from ..common import print_table

_MAX_PRINTED_CLASSES = 20
_CONFIDENT = 0.9


def print_variants(results):
    """Print the splits of each variant in `results`. The first is the baseline, with controls."""
    baseline = next(iter(results.values()))

    def format_accuracies(accuracies):
        differences = np.subtract(accuracies, get_metric(baseline, "mean_class_accuracy"))
        return format_mean_sd(accuracies), format_mean_sd(differences)

    rows = [
        (
            name,
            *format_accuracies(get_metric(splits, "mean_class_accuracy")),
            " / ".join(f"{average_statistic(splits, key):.0f}" for key in ("n_themes", "n_words")),
            *(format_iou(splits, key) for key in ("mask_iou", "mean_mask_iou")),
        )
        for name, splits in results.items()
    ]
    for name in baseline[0].controls:
        accuracies = [controls[name] for controls in get_metric(baseline, "control_accuracy")]
        rows.append((f"control: {name}", *format_accuracies(accuracies), "", "", ""))
    header = "", "Accuracy, %", "Against the default", "Themes / words", "Mask IoU", "Mean-mask IoU"
    print_table(header, rows)

    classes = np.unique(baseline[0].labels)
    if baseline[0].mask_ious and len(classes) <= _MAX_PRINTED_CLASSES:
        for label in classes:
            ious = [np.mean(s.mask_ious, where=np.equal(s.labels, label)) for s in baseline]
            print(f"{label}: mask IoU {format_mean_sd(ious, percent=False)}")
    scores, accuracies = compute_calibration(baseline)
    error = abs(scores - accuracies).mean()
    print(f"Mean score {scores.mean():.3f}; calibration error {error:.3f}\n")


def measure_unknown(classifier, known_images, unknown_images):
    """Return a row of `print_unknown`, for test images and for images of other classes."""
    known, unknown = (
        classifier.classify_images(images, controls=False)
        for images in (known_images, unknown_images)
    )
    pair_count = len(known_images) * len(unknown_images)
    return [
        *(np.mean(one.probabilities.max(axis=1) > _CONFIDENT) for one in (known, unknown)),
        *(one.is_unknown.mean() for one in (known, unknown)),
        mannwhitneyu(known.typicalities, unknown.typicalities).statistic / pair_count,
    ]


def print_unknown(rows):
    """Print the mean of `measure_unknown` over splits, in percent."""
    header = "Known, over 0.9", "Unknown, over 0.9", "Known, warned", "Unknown, warned", "AUC"
    print_table(("", *header), [("unknown classes", *map(format_mean_sd, np.transpose(rows)))])


def select_first_images(data, classes, count):
    """Return the first `count` images of each of `classes`."""
    rows = [np.flatnonzero(data.labels == label)[:count] for label in classes]
    return data.subset(np.concatenate(rows)).images


def get_metric(splits, name):
    return [split.metrics[name] for split in splits]


def average_statistic(splits, name):
    """Return the mean of "n_themes", "n_words" or "largest_share"."""
    return np.mean([split.themes[name] for split in splits])


def format_iou(splits, name):
    return format_mean_sd(get_metric(splits, name), percent=False) if splits[0].mask_ious else ""


def compute_calibration(splits, n_bins=10):
    """Return the mean score and the accuracy in each quantile of the predictions' scores."""
    scores = np.concatenate([split.scores for split in splits])
    is_correct = np.concatenate([np.equal(split.labels, split.predicted) for split in splits])
    bins = np.array_split(np.argsort(scores), min(n_bins, len(scores)))
    return np.transpose([(scores[indices].mean(), is_correct[indices].mean()) for indices in bins])
