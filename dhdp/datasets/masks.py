"""Finding each image's mask in a directory, an annotation file or a table of boxes."""

import difflib
import errno
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from shapemask.io.annotations import read_annotations
from shapemask.io.errors import attribute_errors
from shapemask.io.images import read_image_shape
from shapemask.io.labels import get_border, normalise_label
from shapemask.io.masks import ANNOTATION_SUFFIXES, Box, MaskFile, as_mask, check_shape
from shapemask.runtime.validation import InputFileError

from .boxes import read_box_table
from .dataset import Dataset
from .directories import find_images
from .matching import ImageIndex, ReferenceLog

_POLARITY_SAMPLE_SIZE = 8
_TABLE_SUFFIXES = (".csv", ".tsv")
# Caltech-101 stores four classes' outlines under other names.
_OUTLINE_DIRECTORIES = {
    "Airplanes_Side_2": "airplanes",
    "Faces_2": "Faces",
    "Faces_3": "Faces_easy",
    "Motorbikes_16": "Motorbikes",
}


def find_masks(
    source: Path,
    data: Dataset,
    object_labels: tuple[str, ...] = (),
    sidecars: Mapping[Path, Path] | None = None,
) -> list[Any]:
    """Return None or a source for `as_mask` for each image of `data`.

    `sidecars` maps the masks that are stored among the images to their images.
    """
    if not source.exists():
        raise FileNotFoundError(errno.ENOENT, "no such directory or file of masks", str(source))
    assert data.root is not None
    finder = _MaskFinder(ImageIndex(data.images, data.root), object_labels)
    if source.is_dir():
        finder.read_directory(source, data.root, sidecars or {})
    elif source.suffix.lower() in ANNOTATION_SUFFIXES:
        with attribute_errors(source):
            if not finder.read_annotation_file(source, (source.name,)):
                raise ValueError("it is not a COCO, labelme or PASCAL VOC annotation file")
    else:
        finder.read_table(source)

    masks = [finder.masks.get(index) for index in range(len(data.images))]
    if not finder.masks:
        raise InputFileError(source, f"no mask matches an image, such as {data.images[0]}")
    _check_unmatched(source, data, masks, finder)
    if object_labels:
        _check_object_labels(source, data, masks, finder)
    elif _are_inverted(masks, data):
        raise InputFileError(
            source,
            "the masks' background is ambiguous: their borders are white. For black objects pass "
            "--object-labels 0 (`object_labels`), and for white ones 255",
        )
    return masks


class _MaskFinder:
    """Collects the mask of each image, and the masks that match no image."""

    def __init__(self, index: ImageIndex, object_labels: tuple[str, ...]) -> None:
        self.index, self.object_labels = index, object_labels
        self.masks: dict[int, Any] = {}
        self.unmatched: list[Path] = []  # relative paths
        self.category_labels: set[str] = set()
        self._files: dict[int, tuple[int, str]] = {}  # each mask's rank and origin

    def read_directory(self, directory: Path, root: Path, sidecars: Mapping[Path, Path]) -> None:
        positions = {image: index for index, image in enumerate(self.index.images)}
        for mask, image in sidecars.items():
            self._add_mask_file([positions[image]], mask)
        # The directory may also contain the images.
        real_directory, real_root, tables = directory.resolve(), root.resolve(), []
        extra_suffixes = (".mat", *ANNOTATION_SUFFIXES, *_TABLE_SUFFIXES)
        contains_root = real_root.is_relative_to(real_directory)
        for path in find_images(directory, extra_suffixes, warn=not contains_root):
            components, suffix = path.parts[len(directory.parts) :], path.suffix.lower()
            if suffix in _TABLE_SUFFIXES:
                tables.append(path)
            elif suffix in ANNOTATION_SUFFIXES:
                with attribute_errors(path):
                    self.read_annotation_file(path, components)
            elif suffix == ".mat" or not (
                contains_root and real_directory.joinpath(*components).is_relative_to(real_root)
            ):
                self._add_mask_file(self._match_file(path, components), path)
        for path in [] if self.masks else tables:
            self.read_table(path, path.parent.relative_to(directory).parts)

    def read_annotation_file(self, path: Path, components: tuple[str, ...]) -> bool:
        """Add the annotations in a file, and return whether it has any."""
        annotations = read_annotations(path)
        references = ReferenceLog(self.index)
        for annotation in annotations:
            # A file for one image often records a name that the image no longer has.
            indices = self.index.match_file(components) if len(annotations) == 1 else []
            if not indices:
                indices = self.index.match_reference(annotation.image_name, path, components[:-1])
                for image_index in indices:
                    references.add_reference(image_index, annotation.image_name)
            if not indices:
                name = annotation.image_name if annotations[1:] else path.name
                self.unmatched.append(Path(*components[:-1], name))
            self.category_labels.update(*(annotated.labels for annotated in annotation.objects))
            if annotation.objects:
                origin = f"{path} ({annotation.image_name})"
                rank = 1 + ANNOTATION_SUFFIXES.index(path.suffix.lower())
                self._add_mask(
                    indices, replace(annotation, object_labels=self.object_labels), rank, origin
                )
        return bool(annotations)

    def read_table(self, path: Path, scope: tuple[str, ...] = ()) -> None:
        references, boxes = ReferenceLog(self.index), defaultdict[int, list[Box]](list)
        indices_by_reference: dict[str, list[int]] = {}
        rows = read_box_table(path, bool(self.object_labels))
        for line_number, reference, box, label, image_shape in rows:
            if reference not in indices_by_reference:
                with attribute_errors(path, f"line {line_number}: "):
                    if not (indices := self.index.match_reference(reference, path, scope)):
                        raise ValueError(f"{reference!r} matches no image")
                    references.add_reference(indices[0], reference)
                    if image_shape:
                        check_shape(image_shape, read_image_shape(self.index.images[indices[0]]))
                indices_by_reference[reference] = indices
            self.category_labels.add(label)
            is_selected = not self.object_labels or label in self.object_labels
            boxes[indices_by_reference[reference][0]] += [box] if is_selected else []
        with attribute_errors(path):
            for image_index, image_boxes in boxes.items():
                self._add_mask([image_index], image_boxes, 0, str(path))

    def _match_file(self, path: Path, components: tuple[str, ...]) -> list[int]:
        *parents, name = components
        with attribute_errors(path):
            indices = []
            if path.suffix.lower() == ".mat":
                parents = [_OUTLINE_DIRECTORIES.get(parent, parent) for parent in parents]
                indices = self.index.match_file((*parents, name.replace("annotation_", "image_")))
            indices = indices or self.index.match_file(components)
        if not indices:
            self.unmatched.append(Path(*components))
        return indices

    def _add_mask_file(self, indices: list[int], path: Path) -> None:
        mask = MaskFile(path, self.object_labels) if self.object_labels else path
        with attribute_errors(path):
            self._add_mask(indices, mask, 0, str(path))

    def _add_mask(self, indices: list[int], mask: Any, rank: int, origin: str) -> None:
        """Of several formats, keep the lowest `rank`: mask images, then JSON, then XML."""
        for index in indices:
            earlier_rank, earlier_origin = self._files.get(index, (rank + 1, ""))
            if rank == earlier_rank:
                raise ValueError(f"{earlier_origin} and {origin} are both masks of one image")
            if rank < earlier_rank:
                self.masks[index], self._files[index] = mask, (rank, origin)


def _check_unmatched(source: Path, data: Dataset, masks: list[Any], finder: _MaskFinder) -> None:
    """Refuse a misspelt class directory, and warn of other masks that match no image."""
    stems_by_directory = defaultdict(set)
    for path in finder.unmatched:
        for name in path.parts[:-1]:
            if normalise_label(name) not in finder.index.directories:
                stems_by_directory[name].add(normalise_label(path.stem))
    masked = {label for label, mask in zip(data.labels, masks, strict=True) if mask is not None}
    stems_by_class = defaultdict(set)
    for image, label in zip(data.images, data.labels.tolist(), strict=True):
        if label not in masked:
            stems_by_class[label].add(normalise_label(image.stem))
    for label in sorted(stems_by_class):
        names = [
            name for name, stems in stems_by_directory.items() if stems & stems_by_class[label]
        ]
        if names := difflib.get_close_matches(label, stems_by_directory, 1, 0.8) or names:
            raise InputFileError(
                source,
                f"class {label!r} has no masks, and the directory {names[0]!r} matches no class; "
                "rename it if it is misspelt, or else move it",
            )
        warnings.warn(f"{source} has no masks for class {label!r}", stacklevel=4)
    # A directory of another class is no mistake, nor is Caltech's metadata.
    paths = [
        path
        for path in finder.unmatched
        if path.parts[0] not in stems_by_directory and (path.parts[1:] or path.suffix != ".mat")
    ]
    if paths:
        warnings.warn(
            f"{len(paths)} masks in {source} match no image, such as {paths[0]}", stacklevel=4
        )


def _are_inverted(masks: list[Any], data: Dataset) -> bool:
    """Return whether, in each of a sample of the mask files, the object covers the border."""
    pairs = [pair for pair in zip(masks, data.images, strict=True) if isinstance(pair[0], Path)]
    for pair in pairs[:: 1 + len(pairs) // _POLARITY_SAMPLE_SIZE]:
        try:
            mask = as_mask(*pair)
        except ValueError, OSError:  # it is reported when the masks are checked
            return False
        if mask.all() or get_border(mask).mean() < 0.9:
            return False
    return len(pairs) > 1


def _check_object_labels(
    source: Path, data: Dataset, masks: list[Any], finder: _MaskFinder
) -> None:
    labels = ",".join(finder.object_labels)
    if any(isinstance(mask, MaskFile) for mask in masks):
        pairs = zip(masks, data.images, strict=True)
        if not any(mask is not None and as_mask(mask, image).any() for mask, image in pairs):
            raise InputFileError(source, f"no mask has a pixel of --object-labels {labels}")
    elif unknown := set(finder.object_labels) - finder.category_labels:
        known = ", ".join(sorted(finder.category_labels)[:40])
        raise InputFileError(source, f"--object-labels must be among {known}; got {min(unknown)}")
