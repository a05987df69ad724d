"""Scoring a fitted classifier on one split, with its controls."""

import base64
import hashlib
import io
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
lazy from sklearn.ensemble import RandomForestClassifier

from shapemask import as_mask, mask_iou
from shapemask.features.cache import get_source
from shapemask.io.images import read_image_shape, resize_image
from shapemask.io.masks import read_ground_truth
from shapemask.runtime.parallel import parallel_map

from ..analysis.results import SplitResult, select_examples
from ..analysis.theme_measures import measure_themes
from ..classification.protocol import ImageClassifier
from ..datasets import Dataset
lazy from ..recognition import ThemeClassifier

_MEAN_MASK_SHAPE = (96, 96)
_SIZE_TREE_COUNT = 30
_EXAMPLE_MASK_SIDE = 320


def score_split(
    fitted: ImageClassifier, train: Dataset, test: Dataset, prepared: Sequence[Any] | None = None
) -> SplitResult:
    """Score `fitted` on `test`. `prepared` is the result of `prepare` for the test images.

    If `train` is empty, as for a saved model, the controls that need it are omitted.
    """
    seconds: dict[str, float] = {}
    with record_seconds(seconds, "predict"):
        probabilities, controls, object_maps, *_ = fitted.classify_images(prepared or test.images)
    with record_seconds(seconds, "score"):
        if len(fitted.classes_) == 1:
            controls = {}
        elif len(train.images):
            controls["image size alone"] = _predict_from_size(train, test)
        ious, mean_ious = _compute_mask_ious(object_maps, train, test, fitted.n_jobs)
        # With a single class only the masks count, and the themes play no part in them.
        themes = fitted.get_theme_statistics() if len(fitted.classes_) > 1 else {}
        if themes and isinstance(fitted, ThemeClassifier) and (measures := measure_themes(fitted)):
            themes |= measures._asdict()
        traces = getattr(fitted, "trace_", {}) if themes else {}
    return SplitResult(
        [format_image_name(image, index) for index, image in enumerate(test.images)],
        test.labels.tolist(),
        fitted.classes_[probabilities.argmax(axis=1)].tolist(),
        probabilities.max(axis=1).tolist(),
        {name: labels.tolist() for name, labels in controls.items()},
        list(ious.values()),
        mean_ious,
        themes,
        seconds,
        _compute_split_checksum(train, test),
        {name: trace.tolist() for name, trace in traces.items() if np.isfinite(trace).all()},
        _build_mask_examples(test, ious),
    )


def format_image_name(image: Any, index: int) -> str:
    """Return an image file's absolute path, or for an array its `index`."""
    return str(Path(image).absolute()) if isinstance(image, str | os.PathLike) else f"image {index}"


@contextmanager
def record_seconds(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """Store the block's duration in `seconds[stage]`."""
    start = time.perf_counter()
    yield
    seconds[stage] = round(time.perf_counter() - start, 3)


def _predict_from_size(train: Dataset, test: Dataset) -> np.ndarray:
    # One tree at a time, since each stores a value for every node and class.
    tree = RandomForestClassifier(1, random_state=np.random.RandomState(0))
    train_shapes, test_shapes = (list(map(read_image_shape, data.images)) for data in (train, test))
    classes, class_indices = np.unique(train.labels, return_inverse=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # small classes are valid
        votes = sum(
            tree.fit(train_shapes, class_indices).predict_proba(test_shapes)
            for _ in range(_SIZE_TREE_COUNT)
        )
    return classes[np.argmax(votes, axis=1)]


def _compute_split_checksum(train: Dataset, test: Dataset) -> str:
    """Hash both sides' labels and images. A file counts by name and size, so that it may move."""
    digest = hashlib.sha256()
    for data in (train, test):
        digest.update(repr(data.labels.tolist()).encode())
        for image in map(get_source, data.images):
            if isinstance(image, Path):
                digest.update(repr((image.name, image.stat().st_size)).encode())
            else:
                digest.update(np.asarray(image).tobytes())
    return digest.hexdigest()


def _compute_mask_ious(
    object_maps: list[Any], train: Dataset, test: Dataset, n_jobs: int | None
) -> tuple[dict[int, float], list[float]]:
    """Return the predicted masks' IoU by test image index, and the mean training mask's."""
    if object_maps[0] is None or not test.masks:
        return {}, []

    def read_small_mask(row: tuple[Any, Any]) -> np.ndarray:
        return resize_image(as_mask(*row) * np.uint8(255), _MEAN_MASK_SHAPE)

    def compute_ious(index: int) -> list[float]:
        true, void = read_ground_truth(true_masks[index], test.images[index])
        maps = [object_maps[index], mean] if train_rows else [object_maps[index]]
        return [mask_iou(resize_image(one, true.shape) > 0.5, true, void) for one in maps]

    true_masks = {index: mask for index, mask in enumerate(test.masks) if mask is not None}
    rows = zip(train.masks or (), train.images, strict=False)
    train_rows = [row for row in rows if row[0] is not None]
    mean = sum(parallel_map(read_small_mask, train_rows, n_jobs), np.zeros(_MEAN_MASK_SHAPE, "f4"))
    mean /= max(mean.max(), 1)  # scale the peak to 1, or scattered objects give an empty mask
    ious = dict(zip(true_masks, parallel_map(compute_ious, list(true_masks), n_jobs), strict=True))
    mean_ious = [iou for row in ious.values() for iou in row[1:]]
    return {index: row[0] for index, row in ious.items()}, mean_ious


def _build_mask_examples(test: Dataset, ious: dict[int, float]) -> list[dict[str, Any]]:
    """Keep small copies of some true masks, so that the figure needs no annotation files."""
    examples, indices = [], list(ious)
    for index in (indices[position] for position in select_examples(len(indices))):
        mask = Image.fromarray(as_mask((test.masks or [])[index], test.images[index]))
        mask.thumbnail((_EXAMPLE_MASK_SIDE, _EXAMPLE_MASK_SIDE))
        mask.save(png := io.BytesIO(), "PNG")
        true_mask = base64.b64encode(png.getvalue()).decode()
        examples.append({"index": index, "iou": ious[index], "true_mask": true_mask})
    return examples
