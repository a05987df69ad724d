"""A data set by name or by directory."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapemask.io.labels import ObjectLabels, parse_object_labels
from shapemask.runtime.validation import InputFileError

from . import caltech
from .dataset import Dataset
from .directories import find_split_directories, read_image_directory
from .masks import find_masks
from .sidecars import find_sidecar_masks


def load_dataset(
    source: str | os.PathLike[str],
    masks: str | os.PathLike[str] | None = None,
    object_labels: ObjectLabels = None,
) -> Dataset:
    """List a data set's images, labels and masks.

    Parameters
    ----------
    source : "caltech4", "caltech101", "caltech256", or a directory with one directory per class
        A name is looked up under ``$DHDP_DATA``, or else downloaded once to the user's cache.
        If the class directories are inside ``train``, ``val`` and ``test``, the result holds the
        training images, and its `test_data` the test images.
    masks : path, optional
        A directory of mask images or annotation files, a COCO JSON file, or a CSV file of boxes.
        It is `source` itself if each mask is stored beside its image.
    object_labels : sequence of int or str, optional
        The label values, ``#rrggbb`` colours, or category names or ids that are the object.
        By default it is every label but the background.
    """
    masks, labels = None if masks is None else Path(masks), _parse_labels(object_labels, masks)
    if isinstance(source, str) and source in caltech.SETS:
        data, outlines = caltech.load_caltech(source)
        masks = masks or outlines
        return data if masks is None else replace(data, masks=find_masks(masks, data, labels))

    root = Path(source)
    splits = find_split_directories(root, masks)
    exclude = None if masks and masks.resolve() == root.resolve() else masks
    subsets = [read_image_directory(path, exclude=exclude) for path in splits.values() or [root]]
    images = [image for subset in subsets for image in subset.images]
    class_labels = np.concatenate([subset.labels for subset in subsets])
    data = Dataset(images, class_labels, name=root.resolve().name, root=root)
    data = attach_masks(data, masks, object_labels)
    return _apply_splits(data, splits) if splits else data


def attach_masks(data: Dataset, masks: Path | None, object_labels: ObjectLabels) -> Dataset:
    """Return `data` with the masks at `masks`, and without those that it lists as images."""
    assert data.root is not None
    root, labels = data.root, _parse_labels(object_labels, masks)
    if sidecars := find_sidecar_masks(data.images):
        if masks is None or masks.resolve() != root.resolve():
            mask, image = next(iter(sidecars.items()))
            top = root / mask.relative_to(root).parts[0]
            directory = root if image.is_relative_to(top) or top == mask else top
            raise InputFileError(
                mask,
                f"it looks like the mask of {image}, and {len(sidecars)} such files would be taken "
                f"for images; give `--masks {directory}`, or move them",
            )
        data = data.subset([path not in sidecars for path in data.images])
    return data if masks is None else replace(data, masks=find_masks(masks, data, labels, sidecars))


def _parse_labels(object_labels: ObjectLabels, masks: object) -> tuple[str, ...]:
    if (labels := parse_object_labels(object_labels)) and masks is None:
        raise ValueError(f"`object_labels` needs `masks`; got {object_labels!r} without masks")
    return labels


def _apply_splits(data: Dataset, splits: dict[str, Path]) -> Dataset:
    def select_images(directory: Path) -> Dataset:
        return data.subset([path.is_relative_to(directory) for path in data.images])

    if len(splits) == 3:
        warnings.warn(f"{splits['validation']} is neither trained nor tested on", stacklevel=3)
    test = splits.get("test") or splits.get("validation")
    return replace(select_images(splits["train"]), test_data=select_images(test) if test else None)
