"""Charts of an evaluation's results."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from .style import create_axes, estimate_axis_length, estimate_label_width, set_class_ticks
lazy from ..analysis.results import Results
lazy from ..analysis.thesis import get_thesis_accuracies

_MAX_ANNOTATED_CLASSES = 12


def plot_class_accuracy(results: Results, axes: Axes | None = None) -> Axes:
    """Draw each class's mean accuracy as a bar, with a dot for each split."""
    per_class = results.per_class
    height = 1.2 + max(estimate_axis_length(len(per_class), 0.18), 1.4)
    axes = axes or create_axes((6 + estimate_label_width(per_class), height))
    rows, accuracies = np.arange(len(per_class)), np.array(list(per_class.values()))
    axes.barh(rows, accuracies.mean(axis=1), color="#9ecae1")
    axes.plot(accuracies, rows, ".", color="#08519c", markersize=4, clip_on=False)
    if thesis := get_thesis_accuracies(results):
        axes.plot([thesis[name] for name in per_class], rows, "kD", markersize=5)
    set_class_ticks(axes.yaxis, per_class)
    label = "accuracy (dots: splits" + "; diamonds: the thesis" * bool(thesis) + ")"
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel=label)
    axes.set_title(f"{results.mean_class_accuracy:.1%} over classes")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return axes


def plot_confusion(results: Results, axes: Axes | None = None) -> Axes:
    """Draw the confusion matrix, summed over splits and shaded by the fraction of each row."""
    counts, classes = results.confusion, results.classes
    is_small = len(classes) <= _MAX_ANNOTATED_CLASSES
    side = max(1 + estimate_axis_length(len(classes), 0.105), 6)
    side = 2.6 + 0.3 * len(classes) if is_small else side
    side += estimate_label_width(classes) * (1 if is_small else 0.7)
    axes = axes or create_axes((side + 1, side))
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    # With many classes, each error is a small fraction that a linear scale would leave white.
    norm = PowerNorm(1 if is_small else 0.5, 0, 1)
    # `imshow` would resample to the output's pixels in floats, which takes 0.7 GB for 256 classes.
    edges = np.arange(len(classes) + 1) - 0.5
    image = axes.pcolormesh(edges, edges, fractions, cmap="Blues", norm=norm, rasterized=True)
    axes.set(aspect="equal", ylim=(edges[-1], edges[0]))
    set_class_ticks(axes.xaxis, classes, rotation=45 if is_small else 90, rotation_mode="xtick")
    set_class_ticks(axes.yaxis, classes)
    axes.tick_params(labelsize=9 if is_small else 7)
    axes.set(xlabel="predicted", ylabel="true")
    for row, column in np.argwhere(counts) if is_small else ():
        colour = "white" if fractions[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    aspect = 20 if is_small else 40
    axes.figure.colorbar(image, ax=axes, shrink=0.7, aspect=aspect, format=PercentFormatter(1))
    return axes
