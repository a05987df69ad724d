"""Scoring a saved classifier, without training."""

import warnings
from pathlib import Path

import numpy as np

from shapemask.io.copies import compute_checksums, group_copies, read_thumbnail
from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.validation import InputFileError, check_number

from ..analysis.results import MODEL_FILE, Results, get_settings
from ..classification.protocol import ImageClassifier
from ..datasets import Dataset
from ..storage.model_file import load
from ..storage.output_directory import UNFINISHED_PREFIX, open_output_directory
from .evaluation import check_scorable
from .evaluation_files import EvaluationFiles
from .fingerprint import EvaluationInputs, get_versions
from .scoring import format_image_name, record_seconds, score_split
from .training import check_masks


def evaluate_saved_model(
    model_path: Path,
    data: Dataset,
    output_directory: Path,
    n_test: int | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    figure_format: str = "png",
) -> Results:
    """Score a saved classifier on `data`, or on its `test_data`, as an evaluation of one split.

    Images that the model was trained on are left out. `n_test` limits the others, per class.
    """
    check_number("n_test", n_test, 1, integer=True, optional=True)
    for prefix in ("", UNFINISHED_PREFIX):
        if model_path.resolve() == (output_directory / prefix / MODEL_FILE).resolve():
            reason = "belongs to the evaluation that this one would replace"
            raise InputFileError(model_path, f"{reason}; choose another output directory")
    if not isinstance(model := load(model_path), ImageClassifier):
        raise InputFileError(model_path, f"expected a classifier; got a {type(model).__name__}")
    model.set_params(n_jobs=n_jobs)
    test, seconds = _match_labels(data.test_data or data, model), dict[str, float]()
    with record_seconds(seconds, "check"):
        indices = _find_unseen_images(model, model_path, test)
        indices = np.random.default_rng(seed).permutation(indices)
        by_class = (indices[test.labels[indices] == label][:n_test] for label in model.classes_)
        test = test.subset(np.sort(np.concatenate(list(by_class))))
        check_scorable(len(model.classes_), test)
        check_masks(test, n_jobs)

    protocol = {"n_train": None, "n_test": n_test, "n_splits": 1, "model": model_path.name}
    classes, settings, versions = model.classes_.tolist(), get_settings(model), get_versions(model)
    results = Results(data.name, classes, settings, protocol, seed, versions, [], seconds)
    results.method = model_path.name
    with open_output_directory(output_directory) as directory:
        # Without a seed nothing is reused; the fingerprint does not cover the model's weights.
        files = EvaluationFiles(directory, EvaluationInputs(model, test, (indices, indices), None))
        results.splits.append(score_split(model, test.subset([]), test))
        files.commit_progress(results, model)
        files.commit_results(results, figure_format)
    return results


def _match_labels(data: Dataset, model: ImageClassifier) -> Dataset:
    """Return `data` with the model's classes, which may be numbers, in place of their names."""
    indices = {str(label): index for index, label in enumerate(model.classes_)}
    if unknown := sorted(set(map(str, data.labels)) - indices.keys()):
        raise ValueError(f"the test class {unknown[0]!r} is not among the model's classes")
    labels = model.classes_[[indices[str(label)] for label in data.labels]]
    return Dataset(data.images, labels, data.masks, name=data.name)


def _find_unseen_images(model: ImageClassifier, model_path: Path, data: Dataset) -> np.ndarray:
    thumbnails = list(parallel_map(read_thumbnail, data.images, model.n_jobs, "Checking images"))
    if (checksums := model.training_checksums_) is None:
        warnings.warn(
            f"{model_path} does not record its training images; any of them among the test "
            "images will inflate the result",
            stacklevel=3,
        )
        return np.arange(len(thumbnails))
    groups = group_copies(data.images, model.n_jobs, thumbnails)
    is_seen = np.isin(groups, groups[np.isin(compute_checksums(thumbnails), checksums)])
    if is_seen.all():
        raise InputFileError(model_path, f"was trained on all {len(is_seen)} test images")
    if is_seen.any():
        index = int(is_seen.argmax())
        warnings.warn(
            f"the model was trained on {is_seen.sum()} of {len(is_seen)} test images, which are "
            f"left out, such as {format_image_name(data.images[index], index)}",
            stacklevel=3,
        )
    return np.flatnonzero(~is_seen)
