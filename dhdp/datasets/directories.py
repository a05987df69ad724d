"""Images stored in one directory per class."""

import errno
import re
import warnings
from collections.abc import Collection
from itertools import combinations
from pathlib import Path

import numpy as np
lazy from PIL import Image

from shapemask.io.decoding import RAW_SUFFIXES
from shapemask.io.images import read_image_shape
from shapemask.runtime.validation import InputFileError

from .dataset import Dataset
from .file_listing import SPLIT_NAME, decode_file_name, is_visible, iterate_visible_files
from .sidecars import ROLE_DIRECTORY

# Listed as images so that they raise an error instead of being skipped.
_CAMERA_SUFFIXES = RAW_SUFFIXES | {".avif", ".heic", ".heif", ".hif", ".jxl"}
# Pillow registers these, but they are documents, video or data.
_NON_IMAGE_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "PDF", "WMF"}
_LAYOUT_ADVICE = (
    ". Classes come from directories, not from VOC, COCO or YOLO annotations: put each class's "
    "images in a directory of its own, and pass the annotations as --masks"
)
_EXTENSION = re.compile(r"\.[a-zA-Z][a-zA-Z0-9]*")


def read_image_directory(
    root: Path, classes: Collection[str] | None = None, exclude: Path | None = None
) -> Dataset:
    """List the images in each class directory of `root`, or in those named by `classes`."""
    directories = [root / name for name in classes] if classes else _list_directories(root, exclude)
    if not directories:
        raise InputFileError(root, "no class directories; expected one directory for each class")
    for path in sorted(directories[0].parent.iterdir()):
        if is_visible(path.name) and path.suffix.lower() in _get_image_suffixes():
            warnings.warn(f"{path} is in no class directory, and is skipped", stacklevel=3)
    images, labels = [], []
    for directory in directories:
        paths = find_images(directory)
        if exclude and exclude.resolve().is_relative_to(directory.resolve()):
            nested = directory / exclude.resolve().relative_to(directory.resolve())
            paths = [path for path in paths if not path.is_relative_to(nested)]
        if not paths:
            advice = _LAYOUT_ADVICE if ROLE_DIRECTORY.fullmatch(directory.name.lower()) else ""
            raise InputFileError(directory, f"this class has no images{advice}")
        images += paths
        labels += [decode_file_name(directory.name)] * len(paths)
    return Dataset(images, np.array(labels), name=root.resolve().name, root=root)


def find_split_directories(root: Path, exclude: Path | None = None) -> dict[str, Path]:
    """Return the "train", "validation" and "test" directories of a `root` that is already split."""
    directories = _list_directories(root, exclude)
    matches = {path: match for path in directories if (match := SPLIT_NAME.fullmatch(path.name))}
    class_names = {path: {one.name for one in _list_directories(path)} for path in matches}
    # A class can be named "train" or "test" too, but it then shares no subdirectory with another.
    shares_classes = any(first & second for first, second in combinations(class_names.values(), 2))
    splits = {str(match.lastgroup): path for path, match in matches.items()}
    has_only_splits = len(splits) == len(directories) and "train" in splits
    if not (has_only_splits or (shares_classes and len(splits) > 1)):
        return {}
    if len(splits) != len(matches) or "train" not in splits:
        names = ", ".join(path.name for path in matches)
        raise InputFileError(
            root,
            f"cannot tell the training and test sets among {names}; "
            "run `dhdp evaluate TRAIN_DIRECTORY --test-data TEST_DIRECTORY`",
        )
    for path in matches:
        if not class_names[path]:
            raise InputFileError(
                path,
                "no class directories; put each class's images in a directory of its own"
                + f", or run `dhdp evaluate {splits['train']}`"
                * bool(class_names[splits["train"]]),
            )
    for path in sorted(set(directories) - set(matches)):
        warnings.warn(f"{path} is not a training or test directory, and is skipped", stacklevel=3)
    return splits


def _list_directories(root: Path, exclude: Path | None = None) -> list[Path]:
    if not root.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such directory", str(root))
    entries = sorted(path for path in root.iterdir() if is_visible(path.name))
    for path in entries:
        _check_link(path)
    excluded = exclude and exclude.resolve()
    directories = [path for path in entries if path.is_dir() and path.resolve() != excluded]
    if directories == [root / root.resolve().name]:  # an archive extracted under its own name
        return _list_directories(directories[0], exclude) or directories
    return directories


def _check_link(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise InputFileError(path, f"it is a broken link to {path.readlink()}")


def find_images(
    directory: Path, extra_suffixes: Collection[str] = (), *, warn: bool = True
) -> list[Path]:
    """List the image files at any depth under `directory`, sorted, skipping hidden ones.

    An image without an extension is skipped, with a warning unless `warn` is false.
    """
    suffixes = _get_image_suffixes() | set(extra_suffixes)
    paths = []
    for path in iterate_visible_files(Path(directory)):
        if path.suffix.lower() in suffixes:
            paths.append(path)
        elif not _EXTENSION.fullmatch(path.suffix):
            _check_link(path)  # it may have been a directory
            if warn and _is_image(path):
                warnings.warn(f"{path} has no image extension, and is skipped", stacklevel=2)
    return sorted(paths)


def _get_image_suffixes() -> set[str]:
    formats = Image.registered_extensions().items()
    return {suffix for suffix, name in formats if name not in _NON_IMAGE_FORMATS} | _CAMERA_SUFFIXES


def _is_image(path: Path) -> bool:
    try:
        return path.is_file() and bool(read_image_shape(path))
    except ValueError, OSError:
        return False
