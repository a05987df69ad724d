"""The evaluation loop: split, train, predict and score, for every method."""

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shapemask.io.copies import group_copies
from shapemask.runtime.validation import RandomStateLike, check_choice, check_number, resolve_seed

from ..analysis.results import Results, get_settings
from ..classification.protocol import adapt_classifier
from ..datasets import Dataset
from ..datasets.splits import draw_splits
from ..storage.output_directory import FIGURE_FORMATS, open_output_directory
from .evaluation_files import EvaluationFiles
from .evaluation_tasks import run_splits
from .fingerprint import EvaluationInputs, get_versions
from .scoring import format_image_name, record_seconds

MAX_SPLITS = 10_000


class Candidate(NamedTuple):
    """The arguments of `evaluate` that differ between evaluations on the same splits."""

    classifier: Any
    output: str | os.PathLike[str] | None = None
    method: str | None = None


def evaluate(
    classifier: Any,
    data: Dataset,
    n_train: int | None = None,
    n_test: int | None = None,
    n_splits: int | None = None,
    random_state: RandomStateLike = 0,
    *,
    test_data: Dataset | None = None,
    output: str | os.PathLike[str] | None = None,
    method: str | None = None,
    report: bool = False,
    figure_format: str = "png",
) -> Results:
    """Train and test clones of a classifier on random splits of a data set.

    Copies of an image are never on both sides of a split.

    Parameters
    ----------
    classifier : a scikit-learn classifier of images
    data : Dataset
    n_train, n_test : int, optional
        Images per class; `n_test` is an upper limit. The default is the data set's published
        protocol, or else 70% and the rest.
    n_splits : int, optional
    random_state : int, RandomState or None
        The seed of the splits. The classifier has its own.
    test_data : Dataset, optional
        Test on all of these images instead, and by default train on all of `data`. The default is
        `data.test_data`. A test image that is a copy of an image in `data` is left out.
    output : directory, optional
        Results are saved there after each split, with the first split's model. Splits that the
        same evaluation has already finished there are not run again, nor deleted.
    method : str, optional
        The classifier's name in the results and the report.
    report : bool
        Whether to write the figures and ``report.html`` to `output` as well.
    figure_format : {"png", "pdf", "svg"}
    """
    candidates, sizes = [Candidate(classifier, output, method)], (n_train, n_test, n_splits)
    options: dict[str, Any] = {"test_data": test_data, "figure_format": figure_format}
    return evaluate_candidates(candidates, data, *sizes, random_state, report=report, **options)[0]


def evaluate_candidates(
    candidates: Sequence[Candidate],
    data: Dataset,
    n_train: int | None = None,
    n_test: int | None = None,
    n_splits: int | None = None,
    random_state: RandomStateLike = 0,
    *,
    test_data: Dataset | None = None,
    report: bool = False,
    figure_format: str = "png",
) -> list[Results]:
    """Do as `evaluate` for each candidate, with their splits, features and words computed once.

    Several candidates must all be dhdp's own classifiers.
    """
    check_choice("figure_format", figure_format, FIGURE_FORMATS)
    seed = None if random_state is None else resolve_seed(random_state)
    n_train = data.protocol.n_train if n_train is None else n_train
    n_splits = data.protocol.n_splits if n_splits is None else n_splits
    check_number("n_splits", n_splits, 1, MAX_SPLITS, integer=True)
    test_data = data.test_data if test_data is None else test_data
    classifiers = [adapt_classifier(candidate.classifier) for candidate in candidates]
    n_jobs, seconds = classifiers[0].n_jobs, dict[str, float]()
    with record_seconds(seconds, "check"):
        if test_data is None:
            n_test = data.protocol.n_test if n_test is None else n_test
            groups = group_copies(data.images, n_jobs)
            splits = draw_splits(data.labels, n_train, n_test, n_splits, seed, groups=groups)
        elif n_test is not None:
            raise ValueError(f"`n_test` cannot be set when there is a test set; got {n_test}")
        else:
            drawn = draw_splits(data.labels, n_train, None, n_splits, seed, hold_out=False)
            data, test = _append_test_data(data, test_data, n_jobs)
            splits = [(train, test) for train, _ in drawn]

    classes = np.unique(data.labels).tolist()
    check_scorable(len(classes), data.subset(splits[0][1]))

    protocol = {"n_train": n_train, "n_test": n_test, "n_splits": n_splits}
    results, files = list[Results](), dict[int, EvaluationFiles]()
    with ExitStack() as stack:
        for index, (classifier, output, method) in enumerate(candidates):
            settings, versions = get_settings(classifier), get_versions(classifier)
            new = Results(
                data.name,
                classes,
                settings,
                dict(protocol),
                seed,
                versions,
                [],
                dict(seconds),
                method,
            )
            if output is not None:
                inputs = EvaluationInputs(classifier, data, splits[0], seed)
                files[index] = EvaluationFiles(
                    stack.enter_context(open_output_directory(output)), inputs
                )
                new = files[index].restore_splits(new)
            results.append(new)
        is_grid, report_format = len(candidates) > 1, figure_format if report else None
        for index, one in enumerate(results):
            if index in files and len(one.splits) >= n_splits:
                is_drawn = is_grid and files[index].has_report(one, figure_format)
                files[index].commit_results(one, None if is_drawn else report_format)
        for index, first_model, prepared in run_splits(classifiers, data, splits, results):
            if index in files:
                files[index].commit_progress(results[index], first_model)
                if len(results[index].splits) == n_splits:
                    files[index].commit_results(results[index], report_format, prepared)
    for candidate, one in zip(candidates, results, strict=True):
        if len(one.splits) > n_splits:
            warnings.warn(
                f"{candidate.output} keeps all its {len(one.splits)} finished splits; "
                f"this result covers the first {n_splits}",
                stacklevel=3,
            )
    return [
        replace(one, splits=one.splits[:n_splits], protocol=one.protocol | {"n_splits": n_splits})
        for one in results
    ]


def check_scorable(class_count: int, test: Dataset) -> None:
    """Raise if a test would measure nothing: neither classes nor masks."""
    if class_count == 1 and all(mask is None for mask in test.masks or ()):
        raise ValueError(
            "an evaluation needs at least two classes, or masks of its test images; "
            "got 1 class and no such mask"
        )


def _append_test_data(
    train: Dataset, test: Dataset, n_jobs: int | None
) -> tuple[Dataset, np.ndarray]:
    """Return both sets as one, and the indices of the test images that copy no training image."""
    if unknown := sorted(set(test.labels) - set(train.labels)):
        raise ValueError(f"the test class {str(unknown[0])!r} is not among the training classes")
    images, train_count = [*train.images, *test.images], len(train.images)
    is_copy = group_copies(images, n_jobs)[train_count:] < train_count
    if is_copy.all():
        raise ValueError(f"all {len(is_copy)} test images are copies of training images")
    if is_copy.any():
        index = int(is_copy.argmax())
        warnings.warn(
            f"{is_copy.sum()} of {len(is_copy)} test images are copies of training images and are "
            f"left out, such as {format_image_name(test.images[index], index)}",
            stacklevel=4,
        )
    masks = [mask for data in (train, test) for mask in data.masks or [None] * len(data.images)]
    labels = np.concatenate([train.labels, test.labels])
    combined = replace(train, images=images, labels=labels, masks=masks, test_data=None)
    return combined, train_count + np.flatnonzero(~is_copy)
