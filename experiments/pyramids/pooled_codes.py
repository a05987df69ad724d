"""Pooled codes of a whole data set, stored on disk, and predictions from them."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np

from dhdp.spm import Windows, fit_window_model
from dhdp.spm.windows import select_checkerboard
from dhdp.storage.atomic import open_atomic

_NON_CODING_PARAMETERS = {"windows", "layers", "overlap", "cost", "n_jobs"}


@dataclass(frozen=True)
class StackedWindows:
    """Several sets of windows as one, so that each image is coded once for all of them."""

    window_sets: list[Windows]

    def compute_membership(self, regions):
        return np.vstack([windows.compute_membership(regions) for windows in self.window_sets])


def load_pooled_codes(study, classifier, train, other_classifiers=()):
    """Return the (images, windows, words) codes of all of the study's images, memory-mapped.

    Any `other_classifiers` that differ only in their windows are pooled in the same pass.
    """
    dictionary_images = study.data.background or study.data.subset(train).images
    image_names = [Path(image).parts[-2:] for image in dictionary_images]

    def get_path(variant):
        windows = variant.candidate_windows()
        key = _get_coding_parameters(variant), windows.boxes.tolist(), windows.circular, image_names
        return study.array_directory / f"{joblib.hash(repr(key))}.f4"

    if not get_path(classifier).exists():
        missing = {
            get_path(variant): variant.candidate_windows()
            for variant in (classifier, *other_classifiers)
            if _get_coding_parameters(variant) == _get_coding_parameters(classifier)
            and not get_path(variant).exists()
        }
        _write_pooled_codes(study, classifier, dictionary_images, missing)
    shape = len(study.labels), len(classifier.candidate_windows()), -1
    return np.memmap(get_path(classifier), np.float32, "r").reshape(shape)


def predict_split(study, classifier, split, other_classifiers=()):
    """Return the labels that `classifier` predicts for the split's test images."""
    load_pooled_codes(study, classifier, split[0], other_classifiers)
    return study.cache_results(_predict_from_codes)(classifier, *split)


def _predict_from_codes(study, classifier, train, test):
    pooled, starts = load_pooled_codes(study, classifier, train), None
    if classifier.windows == "interleaved":
        starts = [select_checkerboard(classifier.layers, parity) for parity in (0, 1)]
    settings = {"starts": starts, "cost": classifier.cost, "n_jobs": classifier.n_jobs}
    model = fit_window_model(pooled[train], study.labels[train], **settings)
    return np.unique(study.labels)[model.scores(pooled[test]).argmax(axis=1)]


def _get_coding_parameters(classifier):
    parameters = classifier.get_params()
    return {name: parameters[name] for name in parameters if name not in _NON_CODING_PARAMETERS}


def _write_pooled_codes(study, classifier, dictionary_images, windows_by_path):
    seed, n_jobs = study.options.seed, study.options.jobs
    encoder = classifier.build_encoder().fit_dictionary(dictionary_images, seed, n_jobs)
    encoder = replace(encoder, windows=StackedWindows(list(windows_by_path.values())))
    boundaries = np.cumsum(list(map(len, windows_by_path.values())))[:-1]
    with ExitStack() as stack:
        files = [stack.enter_context(open_atomic(path, "wb")) for path in windows_by_path]
        for pooled in encoder.map_pooled(list, study.data.images, n_jobs):
            for file, codes in zip(files, np.split(pooled, boundaries), strict=True):
                file.write(codes.astype(np.float32).tobytes())
