"""Figures of spatial windows and of searches over them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import isqrt

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

lazy from shapemask import Regions
lazy from shapemask.io.images import ImageSource, as_image

from .style import create_axes, create_figure, format_label
lazy from ..spm import Windows

_IMAGE_SHAPE = (240, 300)
_THUMBNAIL_SIDE = 120
_LAYER_STRIDE = 1.15  # in layer widths


def plot_windows(
    windows: Windows, axes: Axes | None = None, image_shape: Sequence[int] = _IMAGE_SHAPE
) -> Axes:
    """Outline the windows within an image's border. Overlapping areas are darker."""
    axes, (height, width) = _prepare_image_axes(axes, image_shape), image_shape
    patches: list[Patch]
    if windows.circular:
        patches = list(map(Circle, *windows.compute_circles(image_shape), strict=True))
    else:
        boxes = windows.boxes * [width, height, width, height]
        patches = [Rectangle((x, y), right - x, bottom - y) for x, y, right, bottom in boxes]
    for patch in patches:
        patch.set(facecolor=("C0", min(0.18, 3 / len(patches))), edgecolor="C0", linewidth=0.9)
        axes.add_patch(patch)
    return axes


def plot_coverage(
    windows: Windows,
    axes: Axes | None = None,
    image_shape: Sequence[int] = _IMAGE_SHAPE,
    max_count: int | None = None,
) -> Axes:
    """Shade each pixel by the number of windows that contain it, from 0 to `max_count`."""
    axes, (height, width) = _prepare_image_axes(axes, image_shape), image_shape
    pixels = Regions.from_grid((height, width), (height, width), np.float64)
    counts = windows.compute_membership(pixels).sum(axis=0).reshape(height, width)
    axes.imshow(counts, "Blues", vmin=0, vmax=max_count, extent=(0, width, height, 0))
    return axes


def plot_arrangement(windows: Windows, arrangement: np.ndarray, axes: Axes | None = None) -> Axes:
    """Draw a pyramid's layers side by side, shading each window by how often it is selected.

    `arrangement` is boolean, with a column per window and a row per class or split. Windows are
    drawn without their overlap.
    """
    axes, fractions = axes or create_axes((7, 2.7)), np.atleast_2d(arrangement).mean(axis=0)
    sides = {layer: isqrt(size) for layer, size in Counter(windows.layers.tolist()).items()}
    offsets = _LAYER_STRIDE * np.arange(len(sides))
    for offset, (layer, side) in zip(offsets, sides.items(), strict=True):
        grid = fractions[windows.layers == layer].reshape(side, side)
        edges = np.linspace(0, 1, side + 1)
        mesh = axes.pcolormesh(offset + edges, edges, grid, cmap="Blues", vmin=0, vmax=1)
        mesh.set(edgecolor="0.5", linewidth=0.5)
    labels = [f"layer {layer}" if n == 2**layer else f"{n} × {n}" for layer, n in sides.items()]
    axes.set_xticks(offsets + 0.5, labels)
    axes.set(yticks=[], ylim=(1.01, -0.01), aspect="equal", frame_on=False)
    axes.tick_params(length=0)
    axes.grid(False)
    return axes


def create_window_figure(windows: Windows, arrangement: np.ndarray) -> Figure:
    """Return a figure of a classifier's arrangement, beside the outlines of its windows."""
    widths = [_LAYER_STRIDE * len(np.unique(windows.layers)), 1.25]
    figure = create_figure((2 * sum(widths) + 0.5, 3))
    left, right = figure.subplots(1, 2, width_ratios=widths)
    plot_arrangement(windows, arrangement, left)
    selected = windows[np.flatnonzero(arrangement.any(axis=0))]
    plot_windows(selected, right).set_xlabel(f"{len(selected)} of {len(windows)}, on an image")
    return figure


def plot_search(curves: Mapping[str, np.ndarray], axes: Axes | None = None) -> Axes:
    """Plot accuracy against the number of windows, with its standard error.

    Each curve is a (splits, windows) array, whose column n is the accuracy with n + 1 windows.
    """
    axes, lines = axes or create_axes(), []
    for accuracies in map(np.atleast_2d, curves.values()):
        counts, mean = np.arange(accuracies.shape[1]) + 1, accuracies.mean(axis=0)
        lines += axes.plot(counts, mean, marker="o", markersize=3)
        if len(accuracies) > 1:
            error = accuracies.std(axis=0, ddof=1) / np.sqrt(len(accuracies))
            colour = lines[-1].get_color()
            axes.fill_between(counts, mean - error, mean + error, color=colour, alpha=0.15, lw=0)
    axes.legend(lines, map(format_label, curves), loc="lower right")
    axes.set(xlabel="Windows", ylabel="Mean per-class accuracy")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def plot_mistakes(
    images: Sequence[ImageSource],
    captions: Sequence[str],
    axes: Axes | None = None,
    n_slots: int = 8,
) -> Axes:
    """Draw the first `n_slots` images in a row, each above its caption."""
    axes = axes or create_axes((1.4 * n_slots, 1.9))
    for slot, (image, caption) in enumerate(list(zip(images, captions, strict=True))[:n_slots]):
        pixels = as_image(image, lambda height, width: _THUMBNAIL_SIDE / max(height, width))
        height, width = 0.47 * np.array(pixels.shape[:2]) / _THUMBNAIL_SIDE
        axes.imshow(pixels, extent=(slot - width, slot + width, height, -height))
        text = "\n".join(map(format_label, caption.split("\n")))
        axes.text(slot, 0.52, text, ha="center", va="top", size="small")
    if not len(images):
        axes.text(0, 0, "none", ha="center", va="center")
    axes.set(xlim=(-0.5, n_slots - 0.5), ylim=(0.75, -0.5), aspect="equal")
    axes.set_axis_off()
    return axes


def _prepare_image_axes(axes: Axes | None, image_shape: Sequence[int]) -> Axes:
    axes, (height, width) = axes or create_axes((5, 4)), image_shape
    axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[], aspect="equal")
    axes.spines[:].set_visible(True)
    return axes
