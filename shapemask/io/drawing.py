"""Rasterisation of boxes, outlines and annotated objects."""

import base64
import io
import math
from collections.abc import Iterable, Iterator
from itertools import accumulate, batched, chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import cv2
lazy from PIL import Image, ImageDraw
lazy from pycocotools import mask as coco_mask

from . import matlab
from .annotations import AnnotatedObject, Annotation, describe_structure_errors
from .labels import GroundTruth

MAX_OUTLINE_LENGTH = 5_000_000  # in pixels, of all the outlines in one image
MAX_RUN_COUNT = 4_000_000  # of one run-length encoding, or characters if it is compressed

_BACKGROUND, _OBJECT, _VOID = range(3)
_LABELME_FILLS = {"_background_": _BACKGROUND, "__ignore__": _VOID}


class Box(NamedTuple):
    """A rectangle in 0-based pixels. Both its minimum and its maximum pixels are inside it."""

    x_min: float
    y_min: float
    x_max: float
    y_max: float


def draw_boxes(boxes: list[Box], shape: tuple[int, int]) -> np.ndarray:
    """Return the union of `boxes` as a boolean mask."""
    mask = np.zeros(shape, bool)
    for box in boxes:
        # One past the last pixel is accepted: many tools write exclusive maxima.
        if not (
            0 <= box.x_min <= box.x_max <= shape[1] and 0 <= box.y_min <= box.y_max <= shape[0]
        ):
            raise ValueError(f"{box} does not fit the {shape[1]}x{shape[0]} image")
        x_min, y_min, x_max, y_max = map(round, box)
        mask[y_min : y_max + 1, x_min : x_max + 1] = True
    return mask


def draw_caltech_outline(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """Return the inside of a ``.mat`` file's outline as a boolean mask."""
    with path.open("rb") as file:
        content = file.read(min(path.stat().st_size, matlab.MAX_BYTES + 1))
    try:
        box, contour = matlab.read_matrices(content, ("box_coord", "obj_contour"))
        top, bottom, left, right = box.ravel() - 1
        points = contour.reshape(2, -1).T
    except ValueError as error:
        raise ValueError(f"not a Caltech outline: {error}") from None
    if len(points) < 3:
        points = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [right - left, bottom - top]
    points = _check_points(points + np.array([left, top]), shape, margin=0.1)
    _check_total_length([points])
    fraction_bits = 4
    polygon = np.rint(points * 2**fraction_bits).astype(np.int32)
    return cv2.fillPoly(np.zeros(shape, np.uint8), [polygon], 1, shift=fraction_bits) > 0


def draw_annotation(annotation: Annotation, shape: tuple[int, int]) -> GroundTruth:
    """Draw the selected objects, each as the tool that defines its format does."""
    labels = {*annotation.object_labels, *_LABELME_FILLS}
    objects = [
        annotated
        for annotated in annotation.objects
        if not annotation.object_labels or labels.intersection(annotated.labels)
    ]
    canvas = Image.new("L", shape[::-1], _BACKGROUND)
    columns = np.zeros(shape[::-1], bool)  # COCO's runs are in column-major order
    with describe_structure_errors():
        outlines = [
            [_check_points(one, shape) for one in _list_outlines(annotated)]
            for annotated in objects
        ]
        _check_total_length(chain.from_iterable(outlines))
        for annotated, polygons in zip(objects, outlines, strict=True):
            if annotated.shape_type != "coco":
                _draw_shape(annotated, polygons[0], ImageDraw.Draw(canvas), shape)
            elif isinstance(annotated.geometry, dict):
                _draw_runs(annotated.geometry, columns.reshape(-1), shape)
            # Fewer than three points enclose no area, and pycocotools would take two for a box.
            elif flattened := [points.ravel().tolist() for points in polygons if len(points) >= 3]:
                for encoding in coco_mask.frPyObjects(flattened, *shape):
                    _draw_runs(encoding, columns.reshape(-1), shape)
    fills = np.asarray(canvas)
    return GroundTruth((fills == _OBJECT) | columns.T, fills == _VOID)


def _list_outlines(annotated: AnnotatedObject) -> list[Any]:
    _, shape_type, geometry = annotated
    if shape_type != "coco":
        return [geometry[0] if shape_type == "mask" else geometry]
    if isinstance(geometry, dict):
        return []
    return list(filter(None, geometry)) if isinstance(geometry[0], list) else [geometry]


def _draw_shape(
    annotated: AnnotatedObject,
    points: np.ndarray,
    draw: ImageDraw.ImageDraw,
    shape: tuple[int, int],
) -> None:
    (label,), shape_type, geometry = annotated
    fill = _LABELME_FILLS.get(label, _OBJECT)
    if shape_type == "voc_box":  # 1-based, with both ends inside
        points = np.rint(points - 1)
    corners = [*points.min(axis=0), *points.max(axis=0)]
    match shape_type, len(points):
        case "voc_box" | "rectangle", _:
            draw.rectangle(corners, fill)
        case "circle", 2:
            draw.circle(points[0].tolist(), math.dist(*points), fill)
        case "polygon" | "oriented_rectangle", point_count if point_count >= 3:
            draw.polygon(points.ravel().tolist(), fill, outline=fill)
        case "mask", 2:
            draw.bitmap(tuple(map(int, corners[:2])), _decode_patch(geometry[1], shape), fill)
        case _:
            raise ValueError(
                f"cannot draw a shape of type {shape_type!r} with {len(points)} points"
            )


def _decode_patch(text: str, shape: tuple[int, int]) -> Image.Image:
    """Decode the PNG in a labelme shape of type mask."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as patch:
            if patch.height > shape[0] + 1 or patch.width > shape[1] + 1:
                raise ValueError("it is larger than the image")
            return Image.fromarray(np.asarray(patch.convert("L")) > 0)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read a shape's mask: {error}") from None


def _draw_runs(encoding: dict[str, Any], pixels: np.ndarray, shape: tuple[int, int]) -> None:
    if tuple(map(float, encoding["size"])) != shape:
        raise ValueError(f"a run-length `size` must be {list(shape)}; got {encoding['size']}")
    if len(counts := encoding["counts"]) > MAX_RUN_COUNT:
        raise ValueError(f"a run-length encoding has more than {MAX_RUN_COUNT:,} entries")
    runs = list(_decompress_runs(counts) if isinstance(counts, str | bytes) else map(int, counts))
    if min(runs, default=0) < 0 or sum(runs) != pixels.size:
        raise ValueError(
            f"runs must be non-negative and sum to {pixels.size}; got a sum of {sum(runs)}"
        )
    for start, end in batched(accumulate(runs[: len(runs) // 2 * 2]), 2, strict=True):
        pixels[start:end] = True


def _decompress_runs(text: str | bytes) -> Iterator[int]:
    """Yield the run lengths in COCO's text form: signed differences, 5 bits per character.

    pycocotools' decoder returns uninitialised memory if the runs do not fill the image.
    """
    previous, value, shift, index = [0, 0], 0, 0, 0
    for character in text.encode() if isinstance(text, str) else text:
        if not 0 <= (code := character - 48) < 64 or shift > 30:
            raise ValueError("a run-length `counts` string is damaged")
        value |= (code & 0x1F) << shift
        shift += 5
        if not code & 0x20:
            if code & 0x10:
                value -= 1 << shift
            previous[index % 2] = value + (previous[index % 2] if index > 2 else 0)
            yield previous[index % 2]
            value, shift, index = 0, 0, index + 1


def _check_points(coordinates: Any, shape: tuple[int, int], margin: float = 0.25) -> np.ndarray:
    """Return (points, 2) x and y, which may leave the image by the fraction `margin` of it."""
    values = np.asarray(coordinates, float)
    if not values.size or values.size % 2:
        raise ValueError(f"an outline must have pairs of coordinates; got {values.size} numbers")
    if not np.isfinite(values).all():
        raise ValueError("an outline's coordinates must be finite; got null, NaN or infinity")
    points, size = values.reshape(-1, 2), np.array(shape[::-1])
    if not np.all(np.abs(points - size / 2) <= (0.5 + margin) * size + 8):
        raise ValueError(f"an outline does not fit its {shape[1]}x{shape[0]} image")
    if points.max() <= 1 and (points % 1).any():
        raise ValueError("an outline is in fractions of the image; give it in pixels")
    return points


def _check_total_length(outlines: Iterable[np.ndarray]) -> None:
    length = sum(
        np.abs(points - np.roll(points, 1, 0)).max(axis=1, initial=1).sum() for points in outlines
    )
    if length > MAX_OUTLINE_LENGTH:
        raise ValueError(f"its outlines are longer than {MAX_OUTLINE_LENGTH:,} pixels")
