"""Running the unfinished splits of several evaluations, on threads or on a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from shapemask.backbones.backbone import resolve_directories
from shapemask.runtime.parallel import map_tasks, parallel_map, runs_on_cluster
from shapemask.runtime.progress import track_items
from shapemask.runtime.validation import as_image_list

from ..analysis.results import Results, SplitResult
from ..classification.protocol import ImageClassifier
from ..datasets import Dataset
from ..datasets.splits import Split
from . import shared_fits
from .scoring import format_image_name, record_seconds, score_split
from .training import check_masks

# Above this size, splits run locally: each worker would hold three copies of the prepared images.
_MAX_TASK_BYTES = 2**29

#: An evaluation's index, its split's result, and its model if that is the first split.
type _Outcome = tuple[int, SplitResult, ImageClassifier | None]


class Progress(NamedTuple):
    """A split that one classifier has finished."""

    position: int  # of the classifier, in the arguments of `run_splits`
    first_model: ImageClassifier | None  # None after every split but the first
    prepared: dict[str, Any]  # the result of `prepare` by image name, for the figures


class _Evaluation(NamedTuple):
    position: int  # in the arguments of `run_splits`
    classifier: ImageClassifier
    finished_count: int


def run_splits(
    classifiers: Sequence[ImageClassifier],
    data: Dataset,
    splits: list[Split],
    results: Sequence[Results],
) -> Iterator[Progress]:
    """Append each missing split to its classifier's `results`, and yield after each."""
    # A worker has another working directory, so every path must be absolute or a Path.
    pending = [
        _Evaluation(index, clone(one).set_params(**resolve_directories(one.get_params())), count)
        for index, one in enumerate(classifiers)
        if (count := len(results[index].splits)) < len(splits)
    ]
    if not pending:
        return
    masks = None if data.masks is None else as_image_list(data.masks)
    data = replace(data, images=as_image_list(data.images), masks=masks)
    first_split = min(evaluation.finished_count for evaluation in pending)
    used = np.unique(np.concatenate([np.concatenate(split) for split in splits[first_split:]]))
    seconds: dict[str, float] = {}
    with record_seconds(seconds, "check masks"):
        check_masks(data.subset(used), pending[0].classifier.n_jobs)

    sources = data.subset(used).images
    for group, images in _group_evaluations(pending, sources):
        with record_seconds(seconds, "prepare"):
            images = group[0].classifier.prepare(images, data.background)
        for evaluation in group:
            results[evaluation.position].shared_seconds.update(seconds)
        outcomes = _run_group(group, data, splits, dict(zip(used, images, strict=True)))
        prepared = dict(
            zip(map(format_image_name, sources, used, strict=True), images, strict=True)
        )
        for index, result, first_model in outcomes:
            results[index].splits.append(result)
            yield Progress(index, first_model, prepared)


def _group_evaluations(
    evaluations: list[_Evaluation], images: Sequence[Any]
) -> Iterator[tuple[list[_Evaluation], Sequence[Any]]]:
    """Yield each group that shares its encoding, with images in the cache of its features."""
    if len(evaluations) == 1:  # it may be another library's classifier
        yield evaluations, images
        return
    group_by_key = shared_fits.group_by_key
    for family in group_by_key(
        evaluations, lambda one: shared_fits.get_feature_key(one.classifier)
    ):
        groups = group_by_key(family, lambda one: shared_fits.get_encoding_key(one.classifier))
        cached = shared_fits.attach_cache(family[0].classifier, images) if groups[1:] else images
        for group in groups:
            yield group, cached


def _run_group(
    group: list[_Evaluation], data: Dataset, splits: list[Split], prepared: dict[int, Any]
) -> Iterator[_Outcome]:
    def run_split(split_index: int) -> Iterator[_Outcome]:
        members = [one for one in group if one.finished_count <= split_index]
        train, test = map(data.subset, splits[split_index])
        images = ([prepared[row] for row in rows] for rows in splits[split_index])
        shared_seconds: dict[str, float] = {}
        with record_seconds(shared_seconds, "fit"):
            shared = shared_fits.start_fits([one.classifier for one in members], train, *images)

        def run_evaluation(evaluation: _Evaluation) -> _Outcome:
            seconds: dict[str, float] = {}
            with record_seconds(seconds, "fit"):
                fitted = shared.finish_fit(evaluation.classifier)
            result = score_split(fitted, train, test, shared.test_images)
            result.seconds["fit"] = round(seconds["fit"] + shared_seconds["fit"], 3)
            return evaluation.position, result, fitted if split_index == 0 else None

        description = "Settings" if len(members) > 1 else None
        if shared.can_overlap:
            n_jobs = members[0].classifier.n_jobs
            return parallel_map(run_evaluation, members, n_jobs, description, portable=True)
        return map_tasks(run_evaluation, members, description, _MAX_TASK_BYTES)

    indices = range(min(evaluation.finished_count for evaluation in group), len(splits))
    description = "Splits" if len(splits) > 1 else None
    batches: Iterator[Any]
    if runs_on_cluster(indices):
        batches = map_tasks(lambda i: list(run_split(i)), indices, description, _MAX_TASK_BYTES)
    else:  # each outcome is saved as soon as it is computed
        batches = track_items(map(run_split, indices), description, len(indices))
    for outcomes in batches:
        yield from outcomes
