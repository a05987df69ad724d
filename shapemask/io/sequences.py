"""Labels and masks that accompany a list of images. A pandas Series is read by position."""

import math
from collections.abc import Mapping, Set
from os import PathLike
from typing import Any

import numpy as np

from ..runtime.validation import as_image_list


def is_missing(value: Any) -> bool:
    """Return whether `value` is an empty table cell: None, NaN, blank text, or pandas' NA."""
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # avoids importing pandas


def as_label_array(labels: Any, n_images: int) -> np.ndarray:
    """Return one label per image. A missing label is an error that gives its index."""
    values = _as_value_list("labels", labels, n_images)
    if missing := [index for index, value in enumerate(values) if value is None]:
        raise ValueError(
            f"`labels` has {len(missing)} missing values, the first at index {missing[0]}"
        )
    if (array := np.array(values)).ndim != 1:
        raise ValueError(f"`labels` must have shape ({n_images},); got {array.shape}")
    return array


def as_mask_list(masks: Any, n_images: int) -> list[Any]:
    """Return one mask per image, with None for a missing mask."""
    if masks is None:
        return [None] * n_images
    return as_image_list(_as_value_list("masks", masks, n_images))


def _as_value_list(name: str, values: Any, n_images: int) -> list[Any]:
    if isinstance(values, str | PathLike | Mapping | Set | None):
        raise ValueError(f"`{name}` must be a sequence; got {type(values).__name__}")
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if len(shape) == 2:
        if shape[1] != 1:
            raise ValueError(f"a table of `{name}` must have 1 column; got shape {shape}")
        values = np.asarray(values)[:, 0]
    values = [None if is_missing(value) else value for value in values]
    if len(values) != n_images:
        raise ValueError(
            f"`{name}` must have one entry for each of the {n_images} images; got {len(values)}"
        )
    return values
