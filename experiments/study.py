"""The data set, splits and options that the pyramid and backbone experiments share."""

from functools import partial

import numpy as np

import dhdp
from dhdp.analysis.pairing import estimate_difference
from dhdp.datasets.splits import draw_splits

from .common import cache_results, get_cache_directory, parse_options, scale_word_count

DEFAULTS = {
    "data": "caltech101",  # a name or a directory
    "train": [15, 30],  # images per class
    "test": 50,  # images per class, at most
    "splits": 1,
    "seed": 0,
    "jobs": -1,
    "word_fraction": 1.0,  # see `scale_word_count`
}


class Study:
    """A data set and its splits. The parameters are those of `parse_options`.

    Attributes
    ----------
    splits_by_size : dict
        The (training indices, test indices) of each split, for each value of `--train`.
    splits : list
        Those of the largest value.
    """

    def __init__(self, description, arguments, **defaults):
        self.options = options = parse_options(description, arguments, **DEFAULTS | defaults)
        self.data = dhdp.load_dataset(options.data)
        self.labels = self.data.labels
        self.splits_by_size = {
            n_train: draw_splits(self.labels, n_train, options.test, options.splits, options.seed)
            for n_train in options.train
        }
        self.splits = self.splits_by_size[max(options.train)]
        self.directory = options.output / f"{self.data.name}-seed-{options.seed}"
        self.array_directory = get_cache_directory(self.directory) / "arrays"
        self.array_directory.mkdir(parents=True, exist_ok=True)

    def make_classifier(self, method="scspm", **settings):
        """Return a named pyramid method with `settings`, and with `--word-fraction` applied."""
        classifier = dhdp.make_classifier(method, self.options.seed, self.options.jobs, **settings)
        return scale_word_count(classifier, self.options.word_fraction)

    def cache_results(self, function):
        """Return `function` with this study bound to its `study` parameter, cached on disk."""
        return partial(cache_results(function, self.directory, ignore=["study"]), self)


def format_paired_difference(accuracies, baseline):
    """Format the mean difference over the same splits and its 95% t interval, in points."""
    differences = np.asarray(accuracies) - baseline
    if not differences.any():
        return ""
    if not np.ptp(differences):  # the interval is undefined, as with one split
        return f"{100 * differences.mean():+.2f}"
    return estimate_difference(differences).format_interval()
