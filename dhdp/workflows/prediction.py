"""Applying a saved model to image files: labels and masks."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, chain
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import Image

from shapemask.runtime.parallel import map_tasks
from shapemask.runtime.progress import progress_display
from shapemask.runtime.validation import InputFileError, check_jobs
lazy from shapemask import ShapeMaskVoter

from ..classification.protocol import ImageClassifier
from ..datasets import find_images
from ..storage.atomic import open_atomic
from ..storage.model_file import load
lazy from ..recognition import ThemeClassifier
lazy from ..storage.output_directory import open_output_directory

type Predict = Callable[[Sequence[Path]], Iterable[Any]]
type FileError = InputFileError | OSError

_BATCH_SIZE = 32


def predict_labels(
    classifier: Any, model_path: Path, inputs: Sequence[Path], n_jobs: int = -1
) -> Iterator[tuple[str, Any, float] | FileError]:
    """Return an iterator of each image's (path, label, probability), or else its error."""
    check_jobs(n_jobs)
    if not isinstance(classifier, ImageClassifier):
        raise InputFileError(model_path, f"expected a classifier; got {type(classifier).__name__}")
    classifier.set_params(n_jobs=n_jobs)
    paths = [path for source in inputs for path in list_images(source)]
    return (
        result
        if isinstance(result, InputFileError | OSError)
        else (str(path), classifier.classes_[result.argmax()], float(result.max().round(6)))
        for path, result in zip(paths, map_files(classifier.predict_proba, paths), strict=True)
    )


def write_masks(
    model_path: Path, inputs: Sequence[Path], output_directory: Path, n_jobs: int = -1
) -> list[FileError]:
    """Write each image's mask as a PNG of 0 and 255, and return the unreadable images' errors."""
    check_jobs(n_jobs)
    model = load(model_path)
    voter = model.voter_ if isinstance(model, ThemeClassifier) else model
    if not isinstance(voter, ShapeMaskVoter):
        raise InputFileError(model_path, "has no mask voter; train dhdp or thesis-e2 with --masks")
    model.set_params(n_jobs=n_jobs)
    predict_masks = voter.predict if model is voter else model.predict_masks
    names, errors = _name_masks(inputs, output_directory), []
    with open_output_directory(output_directory, nested_masks=True) as directory:
        directory.check_writable(names.values())
        try:
            masks = map_files(predict_masks, list(names))
            for name, mask in zip(names.values(), masks, strict=True):
                if isinstance(mask, InputFileError | OSError):
                    errors.append(mask)
                    continue
                with open_atomic(directory.staging / name, "wb") as file:
                    Image.fromarray(mask * np.uint8(255)).save(file, "PNG", compress_level=3)
        finally:
            directory.commit_files()  # an interrupted run keeps its finished masks
    return errors


def remove_common_ancestor(paths: Sequence[PurePath]) -> list[PurePath]:
    """Make absolute `paths` relative to their common ancestor, or prefix each with its drive."""
    for ancestor in paths[0].parents:
        if all(path.parent.is_relative_to(ancestor) for path in paths):
            return [path.relative_to(ancestor) for path in paths]
    return [PurePath(re.sub(r"\W+", "_", path.drive).strip("_"), *path.parts[1:]) for path in paths]


def list_images(source: Path) -> list[Path]:
    images = find_images(source) if source.is_dir() else [source]
    if not images:
        raise InputFileError(source, "no images in this directory")
    return images


def _name_masks(inputs: Sequence[Path], output_directory: Path) -> dict[Path, str]:
    """Map each image to its mask's relative name. Images that share a stem keep their suffix."""
    prefixes = remove_common_ancestor([Path(os.path.normpath(path.absolute())) for path in inputs])
    if len(inputs) == 1 and inputs[0].is_dir():
        prefixes = [PurePath()]
    relative_paths = {
        image: prefix / image.relative_to(source)
        for source, prefix in zip(inputs, prefixes, strict=True)
        for image in list_images(source)
    }
    names = {image: path.with_suffix(".png").as_posix() for image, path in relative_paths.items()}
    name_counts = Counter(map(str.casefold, names.values()))
    for image, name in names.items():
        if name_counts[name.casefold()] > 1:
            names[image] = f"{relative_paths[image].as_posix()}.png"

    input_files, name_counts = {image.resolve() for image in names}, Counter(names.values())
    for name, count in name_counts.items():
        path = output_directory / name
        if count > 1:
            raise InputFileError(path, f"would be the mask of {count} images; rename one of them")
        if path.resolve() in input_files:
            raise InputFileError(path, "this input would be overwritten; choose another directory")
    return names


def map_files(predict: Predict, paths: list[Path]) -> Iterator[Any]:
    batches = list(batched(paths, _BATCH_SIZE, strict=False))
    return chain.from_iterable(map_tasks(partial(_predict_batch, predict), batches, "Images"))


def _predict_batch(predict: Predict, batch: Sequence[Path]) -> list[Any]:
    """Return each file's prediction, or its error."""
    try:
        with progress_display.set(None):  # hide the per-batch progress bars
            return list(predict(batch))
    except (InputFileError, OSError) as error:
        filename = error.path if isinstance(error, InputFileError) else error.filename
        if not filename or Path(filename).absolute() not in map(Path.absolute, batch):
            raise  # the cause is not an input image, so every batch would fail
        if len(batch) == 1:
            return [error]
    return [result for path in batch for result in _predict_batch(predict, [path])]
