"""Examples of each group of a sampler that was run on images: thumbnails and patches."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from shapemask import Regions
from shapemask.features.orientations import cut_patches
from shapemask.io.images import as_image, zoom_to_longest_side

from ..analysis.theme_groups import ThemeGroups
from ..recognition.image_record import REGION_LEVELS
from .style import create_axes

MAX_GROUPS = 100
_IMAGE_COUNT, _PATCH_COUNT = 10, 20
_CANDIDATE_FACTOR = 3  # candidate patches for each that is shown
_THUMBNAIL_SIDE, _PATCH_SIDE, _GAP = 120, 56, 4
_DECODED_SIDE = 360
_MIN_PATCH_RADIUS = 0.07  # in image widths; a backbone's cell alone is too small to recognise
_MAX_DRAWN_GROUPS = 25


class Gallery(NamedTuple):
    """One group's examples, as uint8 RGB."""

    member_count: int  # the images whose largest group it is
    rows: list[int]  # the images that are shown, as indices into the corpus
    thumbnails: list[np.ndarray | None]  # None for a file that can no longer be read
    patches: list[np.ndarray]


def build_galleries(groups: ThemeGroups) -> list[Gallery]:
    """Read the examples of up to `MAX_GROUPS` groups from the images' files.

    The images are evenly spaced by proportion, so they show a group's worst members too.
    """
    paths, errors = groups.model.images_.paths, []
    largest, proportions = groups.find_largest_groups()
    best_rows, word_totals = groups.top_documents(_IMAGE_COUNT), groups.word_counts.sum(axis=0)

    def read_pixels(row: int) -> np.ndarray | None:
        try:
            return as_image(paths[row], zoom_to_longest_side(_DECODED_SIDE))
        except (ValueError, OSError) as error:
            errors.append(error)
            return None

    galleries = []
    for group in range(min(len(groups), MAX_GROUPS)):
        members = np.flatnonzero(largest == group)
        ranked = members[np.argsort(-proportions[members], kind="stable")]
        ranks = np.linspace(0, len(ranked) - 1, min(len(ranked), _IMAGE_COUNT)).round().astype(int)
        rows = (ranked[ranks] if len(members) else best_rows[group]).tolist()
        images = list(map(read_pixels, rows))
        # A word scores by its count in the group, times the group's fraction of its tokens.
        scores = groups.word_counts[[group]].toarray()[0] ** 2 / (word_totals + 1)
        patches = _cut_word_patches(groups, dict(zip(rows, images, strict=True)), scores)
        galleries.append(Gallery(len(members), rows, list(map(_make_thumbnail, images)), patches))
    if errors:
        message = f"{len(errors)} images cannot be read, and are not shown: {errors[0]}"
        warnings.warn(message, stacklevel=2)
    return galleries


def plot_group_images(galleries: Sequence[Gallery], axes: Axes | None = None) -> Axes:
    """Draw a row of images for each of the largest groups."""
    rows = [gallery.thumbnails for gallery in galleries]
    return _plot_montage(rows, _IMAGE_COUNT, _THUMBNAIL_SIDE, axes)


def plot_group_patches(galleries: Sequence[Gallery], axes: Axes | None = None) -> Axes:
    """Draw a row of patches for each of the largest groups: one for each characteristic word."""
    rows = [gallery.patches for gallery in galleries]
    return _plot_montage(rows, _PATCH_COUNT, _PATCH_SIDE, axes)


def _make_thumbnail(pixels: np.ndarray | None) -> np.ndarray | None:
    if pixels is None:
        return None
    image = Image.fromarray(pixels)
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    square = Image.new("RGB", (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), "white")
    left, top = ((_THUMBNAIL_SIDE - side) // 2 for side in image.size)
    square.paste(image, (left, top))
    return np.asarray(square)


def _cut_word_patches(
    groups: ThemeGroups, images: dict[int, np.ndarray | None], scores: np.ndarray
) -> list[np.ndarray]:
    """Return patches of words with high `scores`, spread over the `images`, keyed by row."""
    counts, entry_regions = groups.model.counts_, groups.model.images_.entry_regions
    candidates: dict[int, list[tuple[int, int]]] = {}
    for row in (row for row, pixels in images.items() if pixels is not None):
        for entry in range(counts.indptr[row], counts.indptr[row + 1]):
            candidates.setdefault(int(counts.indices[entry]), []).append((row, entry))
    patches, use_counts = [], dict.fromkeys(images, 0)
    for word in sorted(candidates, key=lambda word: -scores[word])[
        : _CANDIDATE_FACTOR * _PATCH_COUNT
    ]:
        row, entry = min(candidates[word], key=lambda candidate: use_counts[candidate[0]])
        use_counts[row] += 1
        pixels = np.asarray(images[row])
        (x, y, radius), size = entry_regions[entry] / REGION_LEVELS, np.array(pixels.shape[1::-1])
        radius = min(max(radius, _MIN_PATCH_RADIUS) * size[0], size.min() / 2)
        centre = np.clip(size * (x, y), radius, size - radius) - 0.5
        region = Regions.upright(centre[None], radius, pixels.shape)
        patches.append(cut_patches(pixels, region, _PATCH_SIDE)[0])
    # Frequent words are often plain sky or ground, so the patches with the most contrast are kept.
    contrasts = np.array([patch.std(axis=(0, 1)).sum() for patch in patches])
    return [patches[index] for index in np.sort(np.argsort(-contrasts)[:_PATCH_COUNT])]


def _plot_montage(
    rows: Sequence[Sequence[np.ndarray | None]], column_count: int, side: int, axes: Axes | None
) -> Axes:
    rows, stride = rows[:_MAX_DRAWN_GROUPS], side + _GAP
    montage = np.full((len(rows) * stride, column_count * stride, 3), 255, np.uint8)
    for row, cells in enumerate(rows):
        for column, pixels in enumerate(cells):
            if pixels is not None:
                montage[row * stride :, column * stride :][:side, :side] = pixels
    axes = axes or create_axes((8.6, 8 * len(rows) / column_count + 0.5))
    axes.imshow(montage)
    axes.set(xticks=[], frame_on=False, ylabel="group")
    axes.set_yticks(stride * np.arange(len(rows)) + side / 2, map(str, range(len(rows))))
    return axes
