"""The record of an evaluation, its metrics and its files."""

import base64
import json
import os
from collections import Counter
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from shapemask.runtime.validation import InputFileError, check_number, freeze_random_state

from ..storage.atomic import write_csv, write_json

RESULTS_FILE, PREDICTIONS_FILE, MODEL_FILE = "results.json", "predictions.csv", "first-split.dhdp"
TRACES_FILE = "traces.csv"


@dataclass(frozen=True)
class SplitResult:
    """One split's predictions, in the order of its test images, and their metrics."""

    images: list[str]
    labels: list[Any]
    predicted: list[Any]
    scores: list[float]
    controls: dict[str, list[Any]]  # the labels that each control predicts
    mask_ious: list[float]  # of the test images that have a true mask
    mean_mask_ious: list[float]  # the same, for the mean training mask; empty for a saved model
    themes: dict[str, Any]  # n_themes, n_words, largest_share and `ThemeMeasures`, or empty
    seconds: dict[str, float]
    # Release 0.2.0 recorded none of the following.
    checksum: str | None = None  # of the training and the test images
    traces: dict[str, list[list[float]]] = field(default_factory=dict)  # by chain and sweep
    # A few test images' "index", "iou" and "true_mask", which is a small PNG file in base 64
    mask_examples: list[dict[str, Any]] = field(default_factory=list)
    metrics: dict[str, Any] = field(init=False, default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        labels = np.array(self.labels)
        classes, indices, sizes = np.unique(labels, return_inverse=True, return_counts=True)

        def compute_recalls(predicted: list[Any]) -> np.ndarray:
            if not len(predicted) == len(labels) > 0:
                raise ValueError(
                    f"expected {len(labels) or 'some'} predictions; got {len(predicted)}"
                )
            return np.bincount(indices, labels == np.array(predicted)) / sizes

        recalls = compute_recalls(self.predicted)
        self.metrics.update(
            mean_class_accuracy=float(recalls.mean()),
            accuracy=float(np.mean(labels == np.array(self.predicted))),
            per_class=dict(zip(classes.tolist(), recalls.tolist(), strict=True)),
            control_accuracy={
                name: float(compute_recalls(predicted).mean())
                for name, predicted in self.controls.items()
            },
        )
        if self.mask_ious:
            self.metrics["mask_iou"] = float(np.mean(self.mask_ious))
        if self.mean_mask_ious:
            self.metrics["mean_mask_iou"] = float(np.mean(self.mean_mask_ious))

    @property
    def accuracy(self) -> float:
        return self.metrics["accuracy"]

    @property
    def rows(self) -> list[tuple[str, Any, Any, float]]:
        """Each test image with its label, predicted label and score."""
        return list(zip(self.images, self.labels, self.predicted, self.scores, strict=True))


@dataclass
class Results:
    """An evaluation's splits and settings. Accuracies are fractions, and means over splits."""

    dataset: str
    classes: list[Any]
    settings: dict[str, Any]
    protocol: dict[str, Any]
    seed: int | None
    versions: dict[str, str]
    splits: list[SplitResult] = field(default_factory=list)
    shared_seconds: dict[str, float] = field(default_factory=dict)
    method: str | None = None

    @property
    def mean_class_accuracy(self) -> float:
        return float(np.mean(self.over_splits("mean_class_accuracy")))

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.over_splits("accuracy")))

    @property
    def mask_iou(self) -> float | None:
        values = self.over_splits("mask_iou")
        return float(np.mean(values)) if values else None

    @property
    def per_class(self) -> dict[Any, list[float]]:
        """Each class's accuracy in each split."""
        return _transpose_records(self.over_splits("per_class"))

    @property
    def controls(self) -> dict[str, list[float]]:
        """Each control's mean per-class accuracy in each split."""
        return _transpose_records(self.over_splits("control_accuracy"))

    @property
    def confusion(self) -> np.ndarray:
        """Counts over all splits, of shape (true classes, predicted classes)."""
        indices = {label: index for index, label in enumerate(self.classes)}
        counts = np.zeros((len(self.classes), len(self.classes)), int)
        for split in self.splits:
            for (label, predicted), count in Counter(
                zip(split.labels, split.predicted, strict=True)
            ).items():
                if label in indices and predicted in indices:
                    counts[indices[label], indices[predicted]] += count
        return counts

    @property
    def seconds(self) -> dict[str, float]:
        """The duration of each stage, summed over splits."""
        stages = _transpose_records([split.seconds for split in self.splits])
        return self.shared_seconds | {name: sum(times) for name, times in stages.items()}

    def over_splits(self, metric: str) -> list[Any]:
        """Return the value of `metric` in each split that has it."""
        return [split.metrics[metric] for split in self.splits if metric in split.metrics]

    def write(self, output_directory: str | os.PathLike[str]) -> None:
        """Write ``results.json`` and ``predictions.csv``."""
        content: dict[str, Any] = {
            metric: np.mean(values)
            for metric in ("mean_class_accuracy", "accuracy", "mask_iou", "mean_mask_iou")
            if (values := self.over_splits(metric))
        }
        for name, table in (("per_class", self.per_class), ("controls", self.controls)):
            content[name] = {key: np.mean(values) for key, values in table.items()}
        splits = [split.metrics | _select_fields(SplitResult, vars(split)) for split in self.splits]
        content |= {"seconds": self.seconds} | vars(self) | {"splits": splits}
        write_json(Path(output_directory, RESULTS_FILE), content)
        write_csv(
            Path(output_directory, PREDICTIONS_FILE),
            ["split", "path", "label", "predicted", "score"],
            ([index, *row] for index, split in enumerate(self.splits) for row in split.rows),
        )

    def write_traces(self, output_directory: Path) -> None:
        """Write ``traces.csv``, if any split has a sampler's traces."""
        traces = {index: split.traces for index, split in enumerate(self.splits) if split.traces}
        if not traces:
            return
        names = list(dict.fromkeys(name for trace in traces.values() for name in trace))
        rows = (
            [
                index,
                chain,
                sweep + 1,
                *(trace[n][chain][sweep] if n in trace else "" for n in names),
            ]
            for index, trace in traces.items()
            for chain, sweep in np.ndindex(np.shape(trace["n_themes"]))
        )
        write_csv(output_directory / TRACES_FILE, ["split", "chain", "sweep", *names], rows)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Results:
        """Read a ``results.json``."""
        try:
            content = _select_fields(cls, json.loads(Path(path).read_bytes()))
            splits = (_select_fields(SplitResult, split) for split in content.pop("splits"))
            results = cls(**content, splits=[SplitResult(**split) for split in splits])
            results._check_fields()
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            reason = f"no field `{error.args[0]}`" if isinstance(error, KeyError) else error
            raise InputFileError(path, f"not the results of an evaluation ({reason})") from None
        return results

    def _check_fields(self) -> None:
        for name in ("settings", "protocol", "versions", "seconds"):
            if not isinstance(value := getattr(self, name), dict):
                raise ValueError(f"`{name}` must be an object; got {value!r}")
        scores = [score for split in self.splits for *_, score in split.rows]
        if not (scores and np.isfinite(scores).all()):
            raise ValueError("`splits` must hold at least one prediction, and only finite scores")
        for split in self.splits:
            shapes = {np.array(trace, float).shape for trace in split.traces.values()}
            if shapes and not (len(shapes) == 1 and np.ndim(split.traces["n_themes"]) == 2):
                raise ValueError("`traces` must be arrays of one shape, (chains, sweeps)")
            for example in split.mask_examples:
                check_number("index", example["index"], 0, len(split.images) - 1, integer=True)
                check_number("iou", example["iou"], 0, 1)
                base64.b64decode(example["true_mask"], validate=True)
        if not self.per_class or self.confusion.sum() != len(scores):
            raise ValueError(f"`classes` must list every label; got {self.classes}")


def get_settings(estimator: Any) -> dict[str, Any]:
    """Return an estimator's class name and its parameters, nested ones included, as JSON values."""
    values = {name: freeze_random_state(value) for name, value in estimator.get_params().items()}
    return {"classifier": type(estimator).__name__} | {
        name: value if isinstance(value, str | int | float | None) else repr(value)
        for name, value in values.items()
        if not isinstance(value, BaseEstimator)
    }


def format_mean_sd(values: Any, percent: bool = True) -> str:
    """Format the mean of `values`, with the standard deviation if there are several."""
    values, digits = (100 * np.array(values), 2) if percent else (np.array(values), 3)
    deviation = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{deviation}"


def select_examples(length: int, max_count: int = 8) -> list[int]:
    """Return evenly spaced indices into a split's images, for a figure."""
    return np.linspace(0, length - 1, min(max_count, length)).round().astype(int).tolist()


def _select_fields(record_class: Any, content: dict[str, Any]) -> dict[str, Any]:
    names = [item.name for item in fields(record_class) if item.init]
    return {name: content[name] for name in names if name in content}


def _transpose_records(records: list[dict[Any, float]]) -> dict[Any, list[float]]:
    # Splits that two releases ran may have different controls and stages.
    return {key: [record[key] for record in records if key in record] for key in records[0]}
