"""Paired differences between two evaluations on the same splits."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from .results import Results, SplitResult

_QUANTILE = 0.975  # of a two-sided 95% interval


class Difference(NamedTuple):
    """A mean paired difference, and its 95% confidence interval."""

    mean: float
    low: float
    high: float

    def format_interval(self, percent: bool = True) -> str:
        """Return, for example, "+2.00 (-0.48, +4.48)"."""
        mean, low, high = (f"{100 * end:+.2f}" if percent else f"{end:+.3f}" for end in self)
        return f"{mean} ({low}, {high})"


def have_same_splits(first: Results, second: Results) -> bool:
    """Return whether the splits that both have finished hold the same images on both sides."""
    for one, other in zip(first.splits, second.splits, strict=False):
        if one.checksum and other.checksum:
            if one.checksum != other.checksum:
                return False
        elif _describe_legacy_split(first, one) != _describe_legacy_split(second, other):
            return False
    return True


def pair_results(results: Results, baseline: Results) -> dict[str, Difference]:
    """Return `results` minus `baseline` in each of their metrics, over the splits of both.

    With several splits, the interval is Student's t over the splits. With one, it is over the
    test images, and so leaves out the variation between training sets.
    """
    if not have_same_splits(results, baseline):
        raise ValueError("evaluations cannot be paired, because their splits differ")
    pairs = list(zip(results.splits, baseline.splits, strict=False))
    (split, other), differences = pairs[0], {}
    metrics = ["mean_class_accuracy"] * (len(results.classes) > 1)
    if all(len(one.mask_ious) == len(two.mask_ious) > 1 for one, two in pairs):
        metrics.append("mask_iou")
    for metric in metrics:
        if len(pairs) > 1:
            values = [one.metrics[metric] - two.metrics[metric] for one, two in pairs]
            differences[metric] = estimate_difference(values)
        elif metric == "mask_iou":
            differences[metric] = estimate_difference(np.subtract(split.mask_ious, other.mask_ious))
        else:
            differences[metric] = _compare_predictions(split, other)
    return differences


def estimate_difference(differences: Any) -> Difference:
    """Return the mean of two or more paired differences, with Student's t interval."""
    count, mean = len(differences), float(np.mean(differences))
    margin = float(stdtrit(count - 1, _QUANTILE) * np.std(differences, ddof=1) / np.sqrt(count))
    return Difference(mean, mean - margin, mean + margin)


def _compare_predictions(split: SplitResult, other: SplitResult) -> Difference:
    """Return the difference in mean class accuracy, with a normal interval stratified by class."""
    labels = np.array(split.labels)
    changes = (labels == split.predicted).astype(float) - (labels == other.predicted)
    _, class_indices, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    weights = 1 / (len(sizes) * sizes[class_indices])
    mean = float(weights @ changes)
    # A class of one image has no variance of its own, so it deviates from the overall mean.
    centres = np.where(sizes > 1, np.bincount(class_indices, changes) / sizes, mean)
    corrections = sizes / np.maximum(sizes - 1, 1)
    squares = corrections[class_indices] * np.square(weights * (changes - centres[class_indices]))
    # Agresti and Min's half count in each discordant cell, so that agreement is not certainty.
    variance = squares.sum() + weights.max() ** 2
    margin = float(ndtri(_QUANTILE) * np.sqrt(variance))
    return Difference(mean, max(mean - margin, -1), min(mean + margin, 1))


def _describe_legacy_split(results: Results, split: SplitResult) -> tuple[Any, ...]:
    """Release 0.2.0 recorded the test images, and only the settings that drew the others."""
    names = [image.replace("\\", "/").split("/")[-2:] for image in split.images]
    protocol = [results.protocol.get(name) for name in ("n_train", "model")]
    seed = object() if results.seed is None else results.seed
    return results.dataset, seed, protocol, names, split.labels
