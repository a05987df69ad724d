"""Mask images and arrays to the object's pixels and the void pixels."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
lazy import cv2

from .images import scale_to_8_bits

VOID_LABEL = 255
VOID_COLOUR = 0xE0E0C0  # entry 255 of PASCAL VOC's palette

_WHITE = 0xFFFFFF
_MIN_INTENSITY = 64  # a mask whose values are all lower holds labels
_FEW_VALUES = 32
_OPTION = "--object-labels (object_labels in Python)"

type ObjectLabels = str | int | Iterable[str | int] | None


class GroundTruth(NamedTuple):
    """Two boolean arrays: the object, and the pixels that are neither object nor background."""

    mask: np.ndarray
    void: np.ndarray


def parse_object_labels(labels: ObjectLabels) -> tuple[str, ...]:
    """Return normalised labels from one label, a sequence, or text such as ``"1,3"``."""
    if labels is None:
        return ()
    items = labels.split(",") if isinstance(labels, str) else labels
    names = tuple(map(normalise_label, items if isinstance(items, Iterable) else [items]))
    if not (names and all(names)):
        raise ValueError(f"`object_labels` must list one or more labels; got {labels!r}")
    return names


def normalise_label(label: object) -> str:
    """Return the form in which labels are compared."""
    return unicodedata.normalize("NFC", str(label)).strip().casefold()


def interpret_mask(
    values: np.ndarray,
    object_labels: tuple[str, ...] = (),
    indices: np.ndarray | None = None,
    is_lossy: bool = False,
) -> GroundTruth:
    """Separate the object from the background and the void in grey, RGB or RGBA `values`.

    `indices` are those of a palette image. `is_lossy` says that `values` hold compression noise.
    """
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    is_image = values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (3, 4))
    if not (is_image and values.size and values.dtype.kind in "biuf"):
        raise ValueError(
            f"mask must be a numeric image; got {values.dtype} of shape {values.shape}"
        )
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError("mask must be finite; got NaN or infinity")
    if object_labels and is_lossy:
        raise ValueError(f"lossy compression alters labels, so {_OPTION} cannot apply; use PNG")
    if values.ndim == 2:
        return _interpret_grey(values, object_labels, is_lossy)
    return _interpret_channels(values, object_labels, indices, is_lossy)


def _interpret_channels(
    values: np.ndarray, object_labels: tuple[str, ...], indices: np.ndarray | None, is_lossy: bool
) -> GroundTruth:
    # Plane by plane: NumPy is many times slower along a short last axis.
    red, green, blue, *alpha = np.moveaxis(scale_to_8_bits(values), 2, 0)
    colours = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    is_grey = all(np.array_equal(values[..., 0], values[..., plane]) for plane in (1, 2))
    is_opaque = alpha[0] > alpha[0].max() / 2 if alpha and alpha[0].any() else np.True_
    # A palette may make only its void transparent.
    if not (is_opaque.all() or (indices is not None and (indices[~is_opaque] == VOID_LABEL).all())):
        if not object_labels:
            void = is_opaque & (colours == VOID_COLOUR) & (np.ptp(colours[is_opaque]) > 0)
            return GroundTruth(is_opaque & ~void, void)
        colours[~is_opaque] = -1

    labels: np.ndarray | None
    if indices is not None and not (is_grey and _has_grey_labels(red, indices)):
        labels = indices
    else:
        labels = values[..., 0] if is_grey else None
    void = colours == VOID_COLOUR
    if labels is not None and (object_labels or labels is indices):
        is_void_label = labels == VOID_LABEL
        if object_labels or labels[~is_void_label].any():  # alone, 255 is the object
            void |= is_void_label
    if object_labels:
        return _select_labels(object_labels, labels, colours, void)
    if labels is None:
        return _interpret_colours(colours, (red, green, blue), void, is_lossy)
    if labels is indices:
        return _interpret_palette(labels, colours, void)
    return _interpret_grey(labels, (), is_lossy)


def _interpret_grey(
    values: np.ndarray, object_labels: tuple[str, ...], is_lossy: bool
) -> GroundTruth:
    if object_labels:
        colours = values.astype(np.int32) * 0x010101 if values.dtype == np.uint8 else None
        return _select_labels(object_labels, values, colours, values == VOID_LABEL)
    low, high = values.min(), values.max()
    no_void = np.zeros(values.shape, bool)
    is_intermediate = (values != low) & (values != high)
    if low == high or (low == 0 and not is_intermediate.any()):
        return GroundTruth(values > 0, no_void)
    has_fractions = values.dtype.kind == "f" and bool((values % 1).any())
    if has_fractions or (
        high >= _MIN_INTENSITY and (is_lossy or _is_blended(values, is_intermediate, high))
    ):
        return GroundTruth(values > high / 2, no_void)
    if low != 0:
        raise _build_ambiguity_error("it has no label 0", values)
    void = values == VOID_LABEL if high == VOID_LABEL else no_void
    mask = (values > 0) & ~void
    # Void lies along the background; the 255 of a matting trimap lies inside a band of grey.
    is_trimap = void.any() and np.isin(values[mask], (127, 128)).all()
    if is_trimap and not (_dilate_mask(void) & (values == 0)).any():
        raise _build_ambiguity_error("255 may be the object or void", values)
    return GroundTruth(mask, void)


def _interpret_colours(
    colours: np.ndarray, planes: tuple[np.ndarray, ...], void: np.ndarray, is_lossy: bool
) -> GroundTruth:
    is_black = colours == 0
    is_blended = is_lossy or (
        len(np.unique_values(colours)) > _FEW_VALUES and _is_blended(colours, ~is_black)
    )
    if is_blended:
        # Each plane has its own threshold, since one label may be much darker than another.
        peaks = [int(cv2.blur(plane, (7, 7)).max()) for plane in planes]
        thresholds = [peak / 2 if 4 * peak >= max(peaks) else 255 for peak in peaks]
        is_black = np.logical_and.reduce(list(map(np.less_equal, planes, thresholds, strict=True)))
        void = np.zeros_like(void)
    is_white = (colours & 0xE0E0E0 == 0xE0E0E0) if is_blended else colours == _WHITE
    if np.ptp(colours) and not void.any():
        if not is_black.any():
            raise _build_ambiguity_error("it has no black", colours, "#{:06x}")
        if get_border(is_white).mean() > 0.5:
            raise _build_ambiguity_error("it may be black or white", colours, "#{:06x}")
    return GroundTruth(~is_black & ~void, void)


def _interpret_palette(indices: np.ndarray, colours: np.ndarray, void: np.ndarray) -> GroundTruth:
    candidates = [indices != 0]
    # An optimised palette is in any order, so black may be the background at another index.
    if colours[indices == 0].any() or (indices.all() and not void.any()):
        if colours.any() and not colours.all():
            candidates.insert(0, colours != 0)
        elif np.ptp(indices) and get_border(indices).all():
            raise _build_ambiguity_error("index 0 is not on its border", indices)
    mask = min(candidates, key=lambda candidate: get_border(candidate).sum())
    return GroundTruth(mask & ~void, void)


def _has_grey_labels(levels: np.ndarray, indices: np.ndarray) -> bool:
    """Return whether a grey palette's levels, not its indices, are the mask's values."""
    is_intermediate = (levels != levels.min()) & (levels != levels.max())
    if not is_intermediate.any():
        return False
    # Writers order a grey image's palette by level, and nobody displays labels in near-black.
    palette = levels.ravel()[np.unique(indices, return_index=True)[1]]
    return bool(
        (palette[1:] > palette[:-1]).all()
        or levels[is_intermediate].max() < _MIN_INTENSITY
        or _is_blended(levels, is_intermediate, levels.max())
    )


def _is_blended(values: np.ndarray, is_tested: np.ndarray, high: float = 255) -> bool:
    """Return whether the tested pixels are smoothed edges or noise, and not labelled areas."""
    has_few_values = len(np.unique_values(values[is_tested])) <= _FEW_VALUES
    if has_few_values and high not in (255, 65535):
        return False
    plane, kernel = values.astype(np.float32), np.ones((3, 3), np.uint8)
    is_minimum = cv2.erode(plane, kernel) == plane
    # A labelled area is constant or, if it is thin, enclosed by void.
    is_label = is_minimum & ((cv2.dilate(plane, kernel) == plane) | (plane < _MIN_INTENSITY))
    return bool(is_label[is_tested].sum() < (0.1 if has_few_values else 0.4) * is_tested.sum())


def _select_labels(
    object_labels: tuple[str, ...],
    labels: np.ndarray | None,
    colours: np.ndarray | None,
    void: np.ndarray,
) -> GroundTruth:
    mask = np.zeros(void.shape, bool)
    for label in object_labels:
        if labels is not None and re.fullmatch(r"-?\d{1,18}", label):
            mask |= labels == int(label)
        elif colours is not None and re.fullmatch(r"#[0-9a-f]{6}", label):
            mask |= colours == int(label[1:], 16)
        else:
            expected = "colours such as #ff0000" if labels is None else "integers"
            raise ValueError(f"{_OPTION} must be {expected} for this mask; got {label!r}")
    void = void & ~mask
    if labels is not None and not (labels[~mask] == 0).any() and get_border(void).mean() > 0.5:
        void &= labels != VOID_LABEL  # with no background at label 0, white is the background
    return GroundTruth(mask, void)


def _build_ambiguity_error(reason: str, values: np.ndarray, template: str = "{:g}") -> ValueError:
    labels, counts = np.unique_counts(values)
    commonest = ", ".join(map(template.format, np.sort(labels[np.argsort(-counts)[:8]]).tolist()))
    return ValueError(
        f"the mask's background is ambiguous: {reason}. Its labels include {commonest}; "
        f"give the object's with {_OPTION}"
    )


def _dilate_mask(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0


def get_border(values: np.ndarray) -> np.ndarray:
    """Return the values on the four edges of an image."""
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
