"""Images with a classifier's regions, votes, object maps and themes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from shapemask.io.images import ImageSource, as_image, resize_image
lazy from shapemask import Regions
lazy from shapemask.features.orientations import cut_patches

from .style import create_axes, create_figure

_MAX_VOTES = 150
_THEME_COLOURS = (
    *("tab:blue", "tab:orange", "tab:green", "tab:red", "tab:purple", "tab:brown", "tab:pink"),
    *("yellow", "cyan", "lime", "magenta", "navy"),
)
_OTHER_COLOUR = "0.85"
_PANEL_ASPECT = 4 / 3
_PATCH_SIDE, _GAP = 32, 2


def plot_regions(image: ImageSource, regions: Regions, axes: Axes | None = None) -> Axes:
    """Draw each region as a circle on its image."""
    return _plot_circles(image, regions, regions.scales, axes, facecolor="none", edgecolor="yellow")


def plot_votes(
    image: ImageSource,
    regions: Regions,
    themes: np.ndarray,
    votes: np.ndarray,
    axes: Axes | None = None,
    *,
    colours: dict[int, Any] | None = None,
) -> Axes:
    """Draw the regions with the highest votes for the predicted class, and a legend.

    Colour shows `themes` and area shows `votes`; both come from `ThemeClassifier.explain`.
    With `colours`, by theme, the legend is left to the caller, so that panels can share one.
    """
    top = _find_top_votes(votes)
    max_radius = np.sqrt(np.prod(regions.image_shape) / max(len(top), 30)) / 3
    radii = max_radius * np.sqrt(votes[top] / votes.max(initial=1e-300))
    palette = select_theme_colours([(themes, votes)]) if colours is None else colours
    faces = [to_rgba(palette.get(theme, _OTHER_COLOUR), 0.85) for theme in themes[top]]
    axes = _plot_circles(image, regions[top], radii, axes, facecolor=faces, edgecolor="black")
    if colours is None:
        add_vote_legend(axes, palette, loc="center left", bbox_to_anchor=(1, 0.5))
    return axes


def select_theme_colours(explanations: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[int, Any]:
    """Return a colour for each of the themes with the most votes, from (themes, votes) pairs."""
    totals: Counter[int] = Counter()
    for themes, votes in explanations:
        for index in _find_top_votes(votes):
            totals[int(themes[index])] += votes[index] / votes.max()
    top_themes = sorted(theme for theme, _ in totals.most_common(len(_THEME_COLOURS)))
    return dict(zip(top_themes, _THEME_COLOURS, strict=False))


def add_vote_legend(parent: Any, colours: dict[int, Any], **position: Any) -> None:
    """Add the legend of `plot_votes` to an axes or a figure."""
    entries = [(f"theme {theme}", colour, 8) for theme, colour in colours.items()]
    entries += [("other themes", _OTHER_COLOUR, 8)] * (len(colours) == len(_THEME_COLOURS))
    entries += [("highest vote", "none", 12), ("a quarter of it", "none", 6)]
    handles = [
        Line2D([], [], ls="", marker="o", ms=size, mfc=colour, mec="black", mew=0.6, label=label)
        for label, colour, size in entries
    ]
    parent.legend(handles=handles, frameon=False, fontsize=9, **position)


def create_mask_figure(
    images: Sequence[np.ndarray],
    object_maps: Sequence[np.ndarray],
    titles: Sequence[str],
    true_masks: Sequence[np.ndarray] = (),
    ious: Sequence[float] = (),
) -> Figure:
    """Return a column for each image: it, its object map, its predicted mask and any true mask."""
    labels = ["image", "object map", "predicted mask", *["true mask"] * bool(true_masks)]
    figure = create_figure((max(0.4 + 1.45 * len(images), 4), 1 + 1.1 * len(labels)))
    columns = figure.subplots(len(labels), len(images), squeeze=False).T
    for index, (column, image) in enumerate(zip(columns, images, strict=True)):
        weights = resize_image(object_maps[index].astype(np.float32), image.shape).clip(0, 1)
        masks = [weights > 0.5]
        if true_masks:
            masks.append(resize_image(true_masks[index].astype(np.float32), image.shape) > 0.5)
            column[-1].set_xlabel(f"IoU {ious[index]:.2f}")
        panels = [image, (255 * weights).astype(np.uint8)[..., None].repeat(3, 2)]
        panels += [np.where(mask[..., None], image, image // 6) for mask in masks]
        # Every panel has the same frame, whatever the shape of its image.
        height, width = image.shape[:2]
        half_width = max(width, _PANEL_ASPECT * height) / 2
        for axes, pixels in zip(column, panels, strict=True):
            _plot_pixels(pixels, axes).set(
                xlim=width / 2 + half_width * np.array([-1, 1]),
                ylim=height / 2 + half_width / _PANEL_ASPECT * np.array([1, -1]),
            )
        for axes, mask in zip(column[2:], masks, strict=True):
            if mask.any() and not mask.all() and min(mask.shape) > 1:  # dark objects need an edge
                axes.contour(mask, [0.5], colors="yellow", linewidths=0.5)
        column[0].set_title(titles[index], fontsize=9)
    for axes, label in zip(columns[0], labels, strict=True):
        axes.set_ylabel(label, fontsize=9)
    return figure


def plot_mask_strip(image: ImageSource, object_map: np.ndarray, axes: Axes | None = None) -> Axes:
    """Draw an image, its object map and their product, as in the thesis's Figure 3.5."""
    pixels = as_image(image) / 255
    weights = resize_image(object_map.astype(np.float32), pixels.shape).clip(0, 1)[..., None]
    gap = np.ones((_GAP, *pixels.shape[1:]))
    return _plot_pixels(np.vstack([pixels, gap, weights.repeat(3, 2), gap, pixels * weights]), axes)


def plot_theme_montage(
    images: Sequence[ImageSource],
    regions: Sequence[Regions],
    themes: Sequence[np.ndarray],
    votes: Sequence[np.ndarray],
    axes: Axes | None = None,
    shape: tuple[int, int] = (16, 16),
) -> Axes:
    """Draw the most frequent themes, each as a row of the patches with the highest votes.

    The first four arguments have one entry per image; `shape` is (themes, patches per theme).
    """
    image_indices = np.repeat(np.arange(len(images)), list(map(len, regions)))
    all_regions, all_themes = Regions.concatenate(regions), np.concatenate(themes)
    order = np.lexsort((-np.concatenate(votes), image_indices))
    theme_ids, sizes = np.unique(all_themes, return_counts=True)
    top_themes = theme_ids[np.argsort(-sizes, kind="stable")[: shape[0]]]
    stride = _PATCH_SIDE + _GAP
    montage = np.full((max(len(top_themes), 1) * stride, shape[1] * stride, 3), 255, np.uint8)
    for row, theme in enumerate(top_themes):
        members = order[all_themes[order] == theme]
        sources = image_indices[members]
        rank_in_image = np.arange(len(members)) - np.searchsorted(sources, sources)
        # An image with more regions of this theme contributes more patches.
        priority = (rank_in_image + 1) / np.sqrt(np.bincount(sources)[sources])
        for column, index in enumerate(np.argsort(priority, kind="stable")[: shape[1]]):
            source, region = sources[index], all_regions[members[[index]]]
            pixels = resize_image(as_image(images[source]), regions[source].image_shape)
            cell = montage[row * stride :, column * stride :]
            cell[:_PATCH_SIDE, :_PATCH_SIDE] = cut_patches(pixels, region, _PATCH_SIDE)[0]
    axes = axes or create_axes((0.45 * shape[1] + 0.7, 0.45 * len(top_themes) + 0.5))
    _plot_pixels(montage, axes).set_ylabel("theme")
    axes.set_yticks(stride * (np.arange(len(top_themes)) + 0.5), map(str, top_themes))
    return axes


def _find_top_votes(votes: np.ndarray) -> np.ndarray:
    return np.argsort(-votes)[: min(_MAX_VOTES, np.count_nonzero(votes > 0))]


def _plot_pixels(pixels: np.ndarray, axes: Axes | None) -> Axes:
    axes = axes or create_axes((5, 5))
    axes.imshow(pixels)
    axes.set(xticks=[], yticks=[], frame_on=False)
    return axes


def _plot_circles(
    image: ImageSource, regions: Regions, radii: np.ndarray, axes: Axes | None, **style: Any
) -> Axes:
    axes = _plot_pixels(resize_image(as_image(image), regions.image_shape), axes)
    circles = EllipseCollection(2 * radii, 2 * radii, 0, units="xy", linewidth=0.6, **style)
    circles.set(offsets=regions.centres, offset_transform=axes.transData)
    axes.add_collection(circles, autolim=False)
    return axes
