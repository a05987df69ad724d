"""A pretrained network's feature map as `Regions`. Torch is imported only when one is loaded."""

import itertools
import math
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..io.images import MIN_SIDE, ImageSource, as_image
from ..io.regions import Regions
from ..runtime.validation import InputFileError, as_image_list, check_choice, check_number
from . import model_files
lazy from .network import Network, open_network, silence_libraries

BATCH_SIZE = 8
INPUT_SIZE = 224

_LATEST_VERSION = 2
_CLASS_TOKEN_WEIGHT = 0.5  # a higher weight blurs the masks; a lower one reduces accuracy
_MIN_PIXEL_RANGE = 4  # grey levels: about the JPEG noise in a blank image
_load_lock = threading.Lock()


def is_backbone(features: Any) -> bool:
    """Return whether `features` names a pretrained network, and not a hand-crafted detector."""
    is_name = isinstance(features, str | os.PathLike | Backbone)
    return is_name and features not in model_files.HAND_CRAFTED


def resolve_directories(parameters: dict[str, Any]) -> dict[str, str]:
    """Return an estimator's `features` parameters that name directories, as absolute paths."""
    resolved = {}
    for name, value in parameters.items():
        if name.split("__")[-1] == "features" and isinstance(value, str) and is_backbone(value):
            with suppress(ValueError):  # another library's parameter, or one that `fit` rejects
                location, head = model_files.parse_features(value)
                if Path(location).is_absolute():
                    resolved[name] = f"{model_files.OBJECT_BANK}:{location}" if head else location
    return resolved


class Backbone(NamedTuple):
    """Identifies the network that described the training images. A fitted model stores it."""

    location: str  # a name on the hub, or an absolute directory
    revision: str | None  # the hub's commit; None for a directory
    checksum: str
    head: bool  # whether the channels are its classifier's responses
    n_cells: int
    n_channels: int
    # Version 1 applies only a scale, mean and deviation to the pixels, and no norm before the head.
    version: int = _LATEST_VERSION

    @classmethod
    def find(cls, features: str | os.PathLike[str] | Backbone) -> Backbone:
        """Load the network that `features` names, downloading it if necessary."""
        if isinstance(features, Backbone):
            return features
        location, head = model_files.parse_features(features)
        directory, network, checksum = _load_network(location, None, head, _LATEST_VERSION)
        revision = None if Path(location).is_absolute() else directory.name
        return cls(location, revision, checksum, head, network.cell_count, network.channel_count)

    def load_network(self) -> Network:
        """Return the network, or raise a ValueError if its files are missing or have changed."""
        location = self._resolve_location()
        if self.revision is None and not Path(location).is_dir():
            raise InputFileError(
                location,
                "the model's backbone is missing; restore this directory, or put it in the "
                f"working directory as {Path(location).name}",
            )
        _, network, checksum = _load_network(location, self.revision, self.head, self.version)
        if checksum != self.checksum:
            raise ValueError(
                f"the backbone {location} has changed since the model was trained: "
                "restore its files, or train again"
            )
        return network

    def check_fields(self) -> None:
        """Raise a ValueError unless a loaded record is valid. The network is not loaded."""
        strings = self.location, self.revision or "", self.checksum
        if not all(isinstance(string, str) for string in strings):
            raise ValueError(f"`location`, `revision` and `checksum` must be str; got {strings}")
        check_choice("head", self.head, (True, False))
        check_number("n_cells", self.n_cells, 1, integer=True)
        check_number("n_channels", self.n_channels, 1, integer=True)
        check_number("the backbone's version", self.version, 1, _LATEST_VERSION, integer=True)

    def __reduce__(self) -> tuple[type, tuple]:
        # A Dask worker has another working directory, so the sender resolves the location.
        return Backbone, (self._resolve_location(), *self[1:])

    def _resolve_location(self) -> str:
        """Return `location` or, if it has moved, the working directory's entry of that name."""
        fallback = Path(Path(self.location).name).absolute()
        has_moved = self.revision is None and not Path(self.location).is_dir() and fallback.is_dir()
        return str(fallback) if has_moved else self.location


def describe_images(
    sources: Sequence[ImageSource], features: str | os.PathLike[str] | Backbone
) -> list[Regions]:
    """Describe each image by the cells of a pretrained network's last feature map.

    Parameters
    ----------
    sources : paths or arrays
    features : str, path or Backbone
        "dinov2", "resnet", a model's name on the Hugging Face hub, or its directory.
        "object-bank" gives resnet-50's 1,000 class responses at each cell, and
        "object-bank:NAME" those of another classifier.

    Returns
    -------
    list of Regions
        Every image is resized to the same square, so the grid reveals neither its size nor its
        aspect ratio. An image's descriptors have a mean squared norm of 1. A blank or tiny image
        has no regions.
    """
    backbone = Backbone.find(features)
    network = backbone.load_network()
    sources = as_image_list(sources)
    regions = [as_regions(np.empty((0, backbone.n_channels), np.float32))] * len(sources)
    for batch in itertools.batched(enumerate(sources), BATCH_SIZE, strict=False):
        resized = ((index, as_square(source, network.input_size)) for index, source in batch)
        if squares := {index: square for index, square in resized if square is not None}:
            feature_maps = as_descriptors(*network(np.stack(list(squares.values()))))
            for index, descriptors in zip(squares, feature_maps, strict=True):
                regions[index] = as_regions(descriptors)
    return regions


def zoom_for_backbone(height: int, width: int) -> float:
    """Return the zoom factor at which to read an image for a network."""
    return min(1, 2 * INPUT_SIZE / min(height, width))


def as_square(source: ImageSource, size: int = INPUT_SIZE) -> np.ndarray | None:
    """Return an image resized to `size` × `size`, or None if it is blank or tiny."""
    image = as_image(source, zoom_for_backbone)
    square = Image.fromarray(image).resize((size, size), Image.Resampling.BICUBIC)
    is_blank = np.ptp(square.getextrema(), axis=1).max() < _MIN_PIXEL_RANGE
    return None if is_blank or min(image.shape[:2]) < MIN_SIDE else np.asarray(square)


def as_descriptors(
    cells: np.ndarray, class_tokens: np.ndarray | None, weight: float = _CLASS_TOKEN_WEIGHT
) -> np.ndarray:
    """Add `weight` × the class token to each cell, and scale to a mean squared norm of 1."""
    if class_tokens is not None:
        cells = cells + np.float32(weight) * class_tokens
    energies = np.square(cells).sum(axis=2, keepdims=True).mean(axis=1, keepdims=True)
    # Rounded to float16, so that a cache can store them losslessly in half the memory.
    return (cells / np.sqrt(np.maximum(energies, 1e-30))).astype(np.float16).astype(np.float32)


def as_regions(descriptors: np.ndarray) -> Regions:
    """Return (cells, channels) descriptors as the regions of a square grid, in row-major order."""
    grid_size = math.isqrt(len(descriptors))
    grid = Regions.from_grid((grid_size, grid_size), (INPUT_SIZE, INPUT_SIZE))
    return grid.with_descriptors(descriptors)


def _load_network(
    location: str, revision: str | None, head: bool, version: int
) -> tuple[Path, Network, str]:
    """Return a model's directory, its network and its checksum."""
    with _load_lock:
        try:
            silenced = silence_libraries()
        except ModuleNotFoundError as error:
            raise ValueError(
                f"pretrained features need {error.name}: "
                'run pip install ".[deep]" in a clone of dhdp'
            ) from error
        with silenced:
            directory = Path(location)
            if revision or not directory.is_absolute():
                directory = model_files.download_model(location, revision)
            stats = (path.stat() for path in model_files.list_model_files(directory))
            file_states = tuple((stat.st_mtime_ns, stat.st_size) for stat in stats)
            return directory, *_open_cached(location, directory, head, version, file_states)


@lru_cache(maxsize=2)
def _open_cached(
    location: str, directory: Path, head: bool, version: int, file_states: tuple
) -> tuple[Network, str]:
    # `file_states` is part of the cache key, so modified files are read again.
    try:
        network = open_network(directory, head, version, INPUT_SIZE)
    except Exception as error:  # the exception type depends on the architecture
        role = "an image classifier" if head else "a backbone for images"
        reason = model_files.get_first_line(error)
        raise ValueError(f"cannot use {location} as {role}: {reason}") from error
    return network, model_files.compute_checksum(model_files.list_model_files(directory))
