"""Readers of COCO JSON, labelme JSON and PASCAL VOC XML files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
lazy from xml.etree import ElementTree
lazy from xml.parsers import expat

from .errors import attribute_errors
from .labels import normalise_label

MAX_BYTES = {".json": 2**30, ".xml": 2**22}  # by suffix; COCO's largest file has 470 MB


class AnnotatedObject(NamedTuple):
    """One object, as its file stores it. It is validated when it is drawn."""

    labels: tuple[str, ...]  # its name and, in COCO, its category id
    shape_type: str  # labelme's, or "voc_box" or "coco"
    geometry: Any


@dataclass(frozen=True)
class Annotation:
    """The annotated objects of one image."""

    path: Path
    image_name: str
    shape: tuple[int, int] | None  # the image's declared height and width
    objects: list[AnnotatedObject]
    object_labels: tuple[str, ...] = ()  # all objects if empty


def read_annotations(path: Path) -> list[Annotation]:
    """Return an annotation for each image that a ``.json`` or ``.xml`` file describes.

    A well-formed file in none of the three formats describes no image.
    """
    suffix = path.suffix.lower()
    with attribute_errors(path), describe_structure_errors():
        if (byte_count := path.stat().st_size) > MAX_BYTES[suffix]:
            raise ValueError(f"it has {byte_count:,} bytes; the limit is {MAX_BYTES[suffix]:,}")
        if suffix == ".xml":
            return _parse_voc(path, _parse_xml(path.read_bytes()))
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not valid JSON: {error}") from None
        match document:
            case {"images": _, "annotations": _}:
                return _parse_coco(path, document)
            case {"shapes": _}:
                return [_parse_labelme(path, document)]
        return []


@contextmanager
def describe_structure_errors() -> Iterator[None]:
    """Convert the errors that a missing or mistyped field causes to a ValueError."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"an entry has no field {error}") from None
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"a field has an unexpected type: {error}") from None


def _parse_coco(path: Path, document: dict[str, Any]) -> list[Annotation]:
    names = {_parse_id(entry["id"]): entry["name"] for entry in document.get("categories") or ()}
    labels = {key: (normalise_label(name), key) for key, name in names.items()}
    annotations: dict[str, Annotation] = {}
    for image in document["images"]:
        if (image_id := _parse_id(image["id"])) in annotations:
            raise ValueError(f"two images have the id {image_id}")
        shape = _parse_shape(image.get("height"), image.get("width"))
        annotations[image_id] = Annotation(path, image["file_name"].strip(), shape, [])
    for entry in document["annotations"]:
        if "segments_info" in entry:
            raise ValueError("it is COCO's panoptic format; use the instances file")
        if (image_id := _parse_id(entry["image_id"])) not in annotations:
            raise ValueError(f"an annotation has the image_id {image_id}, which no image has")
        category_id = _parse_id(entry.get("category_id"))
        category = labels.get(category_id, (category_id,))
        if segmentation := entry.get("segmentation"):
            annotated = AnnotatedObject(category, "coco", segmentation)
        else:
            x, y, width, height = map(float, entry["bbox"])
            corners = [x, y, x + width, y, x + width, y + height, x, y + height]
            annotated = AnnotatedObject(category, "coco", [corners])
        annotations[image_id].objects.append(annotated)
    return list(annotations.values())


def _parse_labelme(path: Path, document: dict[str, Any]) -> Annotation:
    objects = []
    for entry in document["shapes"]:
        shape_type = normalise_label(entry.get("shape_type") or "polygon")
        geometry = (entry["points"], entry["mask"]) if shape_type == "mask" else entry["points"]
        if shape_type not in ("point", "points", "line", "linestrip"):  # these have no area
            objects.append(
                AnnotatedObject((normalise_label(entry["label"]),), shape_type, geometry)
            )
    shape = _parse_shape(document.get("imageHeight"), document.get("imageWidth"))
    return Annotation(path, str(document.get("imagePath") or ""), shape, objects)


def _parse_xml(content: bytes) -> ElementTree.Element:
    def refuse_entity(name: str, *_: Any) -> None:
        raise ValueError(f"it declares the XML entity {name!r}; entities are not supported")

    # ElementTree has no hook for entity declarations, so expat drives its tree builder.
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate(namespace_separator="}")
    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler = lambda tag, _: builder.start(tag.rpartition("}")[2], {})
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition("}")[2])
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"it is not valid XML: {error}") from None
    return builder.close()


def _parse_voc(path: Path, root: ElementTree.Element) -> list[Annotation]:
    if root.tag != "annotation":
        return []
    objects = []
    for element in root.iterfind("object"):
        corners = [element.findtext(f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
        try:
            geometry = [float(corner or "") for corner in corners]
        except ValueError:
            raise ValueError(
                f"an object's bndbox must have numbers in xmin, ymin, xmax and ymax; got {corners}"
            ) from None
        label = normalise_label(element.findtext("name", ""))
        objects.append(AnnotatedObject((label,), "voc_box", geometry))
    shape = _parse_shape(root.findtext("size/height"), root.findtext("size/width"))
    return [Annotation(path, root.findtext("filename", "").strip(), shape, objects)]


def _parse_id(value: Any) -> str:
    """Return an id as text, since converters mix 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _parse_shape(height: Any, width: Any) -> tuple[int, int] | None:
    """Return a declared size, or None for the blanks and zeros that some tools write."""
    shape = round(float(height or 0)), round(float(width or 0))
    return shape if all(shape) else None
