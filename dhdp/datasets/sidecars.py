"""Masks that are stored among the images, such as ``x_mask.png`` beside ``x.jpg``."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from shapemask.io.images import as_image
from shapemask.io.labels import normalise_label

_MASK_WORDS = (
    r"masks?|seg|segmentations?|segmentation(?:class|object)|labels?|labelids|gt"
    r"|ground[ _-]?truth|trimaps?|annotations?"
)
_IMAGE_WORDS = r"(?:jpeg)?images?|imgs?"
_MASK_DIRECTORY = re.compile(_MASK_WORDS)
# Directories that name their files' role, and not a class.
ROLE_DIRECTORY = re.compile(rf"{_MASK_WORDS}|{_IMAGE_WORDS}|xmls?|jsons?|(?:train|val)20\d\d|\.\.")
MASK_AFFIX = re.compile(rf"^(?:{_MASK_WORDS})[ ._-]|[ ._-](?:{_MASK_WORDS})(?:_\d+)?$")
_IMAGE_AFFIX = re.compile(rf"^(?:{_IMAGE_WORDS})[ ._-]|[ ._-](?:{_IMAGE_WORDS})$")

_MAX_LABEL_COLOURS = 32


def find_sidecar_masks(paths: Iterable[Path]) -> dict[Path, Path]:
    """Map each of `paths` that is the mask of another, by both name and content, to that image."""
    by_key, by_stem = defaultdict(list), defaultdict(list)
    for path in paths:
        stem = _IMAGE_AFFIX.sub("", MASK_AFFIX.sub("", normalise_label(path.stem)))
        parents = [name for name in path.parts[:-1] if not ROLE_DIRECTORY.fullmatch(name.lower())]
        by_key[*parents, stem].append(path)
        by_stem[stem].append(path)
    sidecars: dict[Path, Path] = {}
    for (*_, stem), related in by_key.items():
        # A flat directory of masks lies beside the class directories.
        is_apart = not related[1:] and _MASK_DIRECTORY.fullmatch(related[0].parts[-2].lower())
        if is_apart and _is_lossless(related[0]):
            related = [min(by_stem[stem], key=_count_mask_words), *related]
        if related[1:]:
            # The likeliest image has the fewest mask words, and may be a JPEG.
            image = min(related, key=lambda path: (_count_mask_words(path), _is_lossless(path)))
            sidecars |= {path: image for path in related if path != image and _is_mask(path, image)}
    return sidecars


def _count_mask_words(path: Path) -> int:
    names = [name.lower() for name in path.parent.parts]
    in_directories = sum(bool(_MASK_DIRECTORY.fullmatch(name)) for name in names)
    return in_directories + bool(MASK_AFFIX.search(path.stem.lower()))


def _is_lossless(path: Path) -> bool:
    return path.suffix.lower() in (".png", ".gif", ".bmp", ".tif", ".tiff")


def _is_mask(path: Path, image: Path) -> bool:
    try:
        if not _is_flat(pixels := as_image(path)):
            return False
        if _count_mask_words(path) > _count_mask_words(image):
            return True
        image_pixels = as_image(image)
    except ValueError, OSError:  # it is reported when the images are checked
        return False
    # With the same stem, it could also be the image in another format.
    return (
        pixels.shape == image_pixels.shape
        and not _is_flat(image_pixels)
        and np.abs(pixels - image_pixels.astype(np.int16)).mean() > 16
    )


def _is_flat(pixels: np.ndarray) -> bool:
    """Return whether an image has few colours or solid areas, or is nearly all black and white."""
    colours = pixels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    is_extreme = (pixels < 16) | (pixels > 239)
    return bool(
        len(np.unique_values(colours)) <= _MAX_LABEL_COLOURS
        or np.mean(colours == np.roll(colours, 1, axis=1)) > 0.8
        or is_extreme.mean() > 0.9
    )
