"""The record of a labelled set of images."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapemask.io.sequences import as_label_array, as_mask_list, is_missing
from shapemask.runtime.validation import as_image_list


class Protocol(NamedTuple):
    """Images of each class to train and test on, and the number of splits."""

    n_train: int | None = None
    n_test: int | None = None
    n_splits: int = 1


@dataclass(frozen=True)
class Dataset:
    """Labelled images. Sequences, including pandas Series, are read by position.

    Attributes
    ----------
    images : list of paths or arrays
    labels : (images,) array
    masks : list or None
        For each image, None or a source for `shapemask.as_mask`.
    background : list of paths
        Images of no class, from which methods may learn descriptors' bases and dictionaries.
    name : str
    protocol : Protocol
        The defaults of `evaluate`.
    root : Path or None
        The parent of the class directories.
    test_data : Dataset or None
        The test images of a directory that is already split; `images` are its training images.
    """

    images: Sequence[Any]
    labels: np.ndarray
    masks: Sequence[Any] | None = None
    background: Sequence[Any] = ()
    name: str = "images"
    protocol: Protocol = field(default_factory=Protocol)
    root: Path | None = None
    test_data: Dataset | None = None

    def __post_init__(self) -> None:
        if isinstance(self.images, Mapping | Set):
            raise ValueError(f"`images` must be a sequence; got {type(self.images).__name__}")
        images = as_image_list(self.images)
        for index, image in enumerate(images):
            if is_missing(image) or (isinstance(image, Path) and not image.name):
                raise ValueError(f"`images` has a missing value at index {index}")
        # The fields are frozen, so they cannot be assigned.
        vars(self).update(
            images=images,
            labels=as_label_array(self.labels, len(images)),
            masks=None if self.masks is None else as_mask_list(self.masks, len(images)),
            background=as_image_list(self.background),
        )

    def subset(self, indices: Sequence[int] | np.ndarray) -> Dataset:
        """Return the images at these indices, with their labels and masks."""
        indices = np.arange(len(self.images))[np.asarray(indices) if len(indices) else []]
        return replace(
            self,
            images=[self.images[index] for index in indices],
            labels=self.labels[indices],
            masks=None if self.masks is None else [self.masks[index] for index in indices],
            test_data=None,
        )
