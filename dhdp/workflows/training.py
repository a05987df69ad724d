"""Training a classifier on a whole data set."""

from pathlib import Path

from shapemask import as_mask
from shapemask.io.copies import read_thumbnail
from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.validation import InputFileError

from ..classification.protocol import ImageClassifier
from ..datasets import Dataset
from ..sampler import HDP
from ..storage.model_file import check_destination, save
from ..storage.output_directory import OutputDirectory
from .checkpoints import read_model_class


def train_model(classifier: ImageClassifier, data: Dataset, model_path: Path) -> None:
    """Fit `classifier` on all of `data`, and save it to `model_path`."""
    check_destination(model_path)
    is_run_file = OutputDirectory(model_path.parent).is_generated(model_path.name)
    if is_run_file or issubclass(read_model_class(model_path) or object, HDP):
        reason = "belongs to a sampling run or an evaluation; choose another name"
        raise InputFileError(model_path, reason)
    # Decode every file, so that an invalid one raises before training starts.
    list(parallel_map(read_thumbnail, data.images, classifier.n_jobs, "Checking images"))
    check_masks(data, classifier.n_jobs)
    save(classifier.fit(data.images, data.labels, data.masks, data.background), model_path)


def check_masks(data: Dataset, n_jobs: int | None) -> None:
    """Decode every mask, and raise for one that is invalid."""

    def check_mask(index: int) -> None:
        if data.masks and data.masks[index] is not None:
            as_mask(data.masks[index], data.images[index])

    list(parallel_map(check_mask, range(len(data.masks or ())), n_jobs, "Checking masks"))
