"""Image directories, the Caltech sets, text corpora and the built-in synthetic sample."""

lazy from .corpora import read_corpus
lazy from .dataset import Dataset
lazy from .directories import find_images
lazy from .lists import read_labels
lazy from .loading import load_dataset
lazy from .synthetic import write_synthetic_sample

__all__ = [
    "Dataset",
    "find_images",
    "load_dataset",
    "read_corpus",
    "read_labels",
    "write_synthetic_sample",
]
