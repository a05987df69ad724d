"""Ground-truth masks, from mask images, annotation files, Caltech outlines or boxes."""

import os
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from .annotations import MAX_BYTES, Annotation, read_annotations
from .decoding import read_raster
from .drawing import Box, draw_annotation, draw_boxes, draw_caltech_outline
from .errors import attribute_errors
from .images import ImageSource, read_image_shape
from .labels import GroundTruth, ObjectLabels, interpret_mask, normalise_label, parse_object_labels

ANNOTATION_SUFFIXES = tuple(MAX_BYTES)


@dataclass(frozen=True)
class MaskFile:
    """A mask image with the labels that are its object."""

    path: Path
    object_labels: tuple[str, ...]


type MaskSource = str | os.PathLike[str] | np.ndarray | Box | list[Box] | MaskFile | Annotation


def as_mask(
    source: MaskSource, image: ImageSource, object_labels: ObjectLabels = None
) -> np.ndarray:
    """Return the boolean mask of `image`, at the image's size. Void pixels are False.

    Parameters
    ----------
    source
        An array; a `Box` or a list of them; an entry of `Dataset.masks`; or the path of a mask
        image, a Caltech ``.mat`` outline, or a COCO, labelme or VOC annotation file.
    image : path or array
        A mask of another size than its image is an error.
    object_labels : sequence of int or str, optional
        The label values, ``#rrggbb`` colours, or category names or ids that are the object.
        By default it is every label but the background.
    """
    return read_ground_truth(source, image, object_labels).mask


def read_ground_truth(
    source: MaskSource, image: ImageSource, object_labels: ObjectLabels = None
) -> GroundTruth:
    """Return the mask of `image` and its void pixels. The parameters are those of `as_mask`."""
    shape, labels = read_image_shape(image), parse_object_labels(object_labels)
    if isinstance(source, MaskFile):
        labels, source = labels or source.object_labels, source.path
    elif isinstance(source, str | os.PathLike):
        source = Path(source)
    elif isinstance(source, Box):
        source = [source]
    path = source.path if isinstance(source, Annotation) else source
    with attribute_errors(path if isinstance(path, Path) else image):
        if isinstance(source, Path) and source.suffix.lower() in ANNOTATION_SUFFIXES:
            source = _select_annotation(read_annotations(source), image)
        if isinstance(source, Annotation):
            with attribute_errors(source.path, f"for the image {source.image_name!r}, "):
                check_shape(source.shape or shape, shape)
                labels = labels or source.object_labels
                return draw_annotation(replace(source, object_labels=labels), shape)
        truth = _decode_source(source, shape, labels)
        check_shape(truth.mask.shape, shape)
    return truth


def mask_iou(predicted: np.ndarray, true: np.ndarray, void: np.ndarray | None = None) -> float:
    """Return intersection over union of two boolean masks outside `void`; 1 if both are empty."""
    if void is not None:
        predicted, true = predicted & ~void, true & ~void
    union = np.count_nonzero(predicted | true)
    return float(np.count_nonzero(predicted & true) / union) if union else 1.0


def _decode_source(
    source: Path | np.ndarray | list[Box], shape: tuple[int, int], labels: tuple[str, ...]
) -> GroundTruth:
    if isinstance(source, list) and all(isinstance(box, Box) for box in source):
        mask = draw_boxes(source, shape)
    elif not isinstance(source, Path):
        return interpret_mask(np.asarray(source), labels)
    elif source.suffix.lower() == ".mat":
        mask = draw_caltech_outline(source, shape)
    else:
        raster = read_raster(source)
        if raster.mode == "CMYK":
            raise ValueError("a mask must be grey, RGB or a palette image; got CMYK")
        check_shape(raster.shape, shape)
        return interpret_mask(raster.samples, labels, raster.indices, raster.is_lossy)
    if labels:
        raise ValueError("--object-labels cannot apply, since outlines and boxes have no labels")
    return GroundTruth(mask, np.zeros(shape, bool))


def _select_annotation(annotations: list[Annotation], image: ImageSource) -> Annotation:
    if not annotations:
        raise ValueError("it is not a COCO, labelme or PASCAL VOC annotation file")
    if len(annotations) > 1 and isinstance(image, str | os.PathLike):
        components = tuple(map(normalise_label, Path(image).absolute().parts))
        names = [PureWindowsPath(normalise_label(one.image_name)).parts for one in annotations]
        pairs = zip(annotations, names, strict=True)
        annotations = [one for one, name in pairs if components[-len(name) :] == name]
    if len(annotations) != 1:
        raise ValueError(f"exactly 1 of its entries must match the image; got {len(annotations)}")
    return annotations[0]


def check_shape(actual: tuple[int, ...], expected: tuple[int, int]) -> None:
    """Raise a ValueError unless a mask has the height and width of its image."""
    if actual != expected:
        raise ValueError(
            f"the mask is {actual[1]}x{actual[0]} pixels, "
            f"but its image is {expected[1]}x{expected[0]}"
        )
