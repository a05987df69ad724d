"""Collections of images that need no labels: a flat directory, a labelled one or a named set."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapemask.io.labels import ObjectLabels

from . import caltech
from .dataset import Dataset
from .directories import find_images
from .documents import find_directory_labels, is_document_name
from .file_listing import decode_file_name, iterate_visible_files
from .loading import attach_masks, load_dataset


class ImageCollection(NamedTuple):
    """Images with their ids, which are their paths relative to the collection's directory."""

    data: Dataset
    ids: list[str]
    has_labels: bool

    @property
    def labels(self) -> Any:
        return self.data.labels.tolist() if self.has_labels else None


def is_dataset_name(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` names a data set. A file of that name is a corpus instead."""
    return isinstance(source, str) and source in caltech.SETS and not Path(source).is_file()


def count_images_and_documents(directory: Path) -> tuple[int, int]:
    """Return the numbers of images and of text documents at any depth under `directory`."""
    images = set(find_images(directory, warn=False))
    others = (path for path in iterate_visible_files(directory) if path not in images)
    return len(images), sum(map(is_document_name, others))


def load_image_collection(
    source: str | os.PathLike[str], masks: Path | None = None, object_labels: ObjectLabels = None
) -> ImageCollection:
    """List a data set, or all the images under a directory.

    As for documents, the first subdirectories that are not splits are the labels. A named data
    set's own outlines are not used unless they are given as `masks`.
    """
    if is_dataset_name(source):
        data = load_dataset(source, masks, object_labels)
        data = data if masks else replace(data, masks=None)
        return ImageCollection(data, _list_ids(data), True)

    root = Path(source).absolute()
    images = find_images(root)
    if masks and masks.resolve() != root.resolve():
        images = [path for path in images if not path.resolve().is_relative_to(masks.resolve())]
    data = Dataset(images, np.zeros(len(images), int), name=root.resolve().name, root=root)
    data = attach_masks(data, masks, object_labels)
    labels = find_directory_labels(root, [path.relative_to(root) for path in data.images])
    if labels is not None:
        data = replace(data, labels=np.array(labels))
    return ImageCollection(data, _list_ids(data), labels is not None)


def _list_ids(data: Dataset) -> list[str]:
    return [decode_file_name(path.relative_to(data.root).as_posix()) for path in data.images]
