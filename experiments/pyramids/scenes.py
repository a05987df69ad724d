"""The thesis's 15-Scene rows: Tables 4.3, 4.7, 5.1 and 6.2.

15-Scene has no background class. A few images of each class are set aside to learn the
dictionaries, and are in no split, so that all splits share one encoding of each image.
"""

from dataclasses import replace

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from dhdp.analysis.results import format_mean_sd
from dhdp.datasets.splits import draw_splits

from ..common import print_table
from ..study import Study, format_paired_difference
from .pooled_codes import predict_split
from .search import BASELINE, BIASED, print_results, run_splits

# Each row's settings, and the thesis's accuracy. The first row of a table is its baseline.
TABLES = {
    "ScSPM (Tables 4.3, 4.7 and 5.1)": {
        "grid": ({}, "80.28"),
        "overlap": ({"windows": "overlap"}, "81.54"),
        "circle": ({"windows": "circle"}, "81.62"),
        "overlap, layer 2 alone": ({"windows": "overlap", "layers": 2}, "80.30"),
        "circle, layer 2 alone": ({"windows": "circle", "layers": 2}, "80.48"),
        "interleaved": ({"windows": "interleaved"}, "80.48"),
    },
    "LLC (Table 4.3)": {
        "grid": ({"method": "llc"}, "80.11"),
        "overlap": ({"method": "llc", "windows": "overlap"}, "80.27"),
        "circle": ({"method": "llc", "windows": "circle"}, "80.58"),
    },
}


def reserve_background(study):
    """Move `--background` images of each class to the background, and draw the splits again."""
    options = study.options
    reserved, remaining = draw_splits(study.labels, options.background, None, 1, options.seed)[0]
    study.data = replace(
        study.data.subset(remaining), background=study.data.subset(reserved).images
    )
    study.labels, n_train = study.data.labels, max(options.train)
    study.splits = draw_splits(study.labels, n_train, options.test, options.splits, options.seed)
    study.splits_by_size = {n_train: study.splits}
    # The cached results do not have the background in their keys.
    study.directory /= f"background-{options.background}"


def main(arguments=None):
    defaults = {"data": "scene15", "train": [100], "test": 400, "splits": 3}
    study = Study(__doc__, arguments, **defaults, background=10)
    reserve_background(study)
    all_classifiers = [
        study.make_classifier(**settings)
        for table in TABLES.values()
        for settings, _ in table.values()
    ]

    def compute_accuracies(settings):
        classifier, accuracies = study.make_classifier(**settings), []
        for split in study.splits:
            predicted = predict_split(study, classifier, split, all_classifiers)
            accuracies.append(balanced_accuracy_score(study.labels[split[1]], predicted))
        return np.array(accuracies)

    for title, table in TABLES.items():
        results = [compute_accuracies(settings) for settings, _ in table.values()]
        rows = (
            [name, format_mean_sd(row), format_paired_difference(row, results[0]), table[name][1]]
            for name, row in zip(table, results, strict=True)
        )
        print(title, end="\n\n")
        print_table(["", "Accuracy", "Against first row", "Thesis"], rows)
    print("Circles, searched (Table 6.2)", end="\n\n")
    methods = BASELINE, "greedy", BIASED
    print_results(run_splits(study, "circle", max(study.options.train), methods))


if __name__ == "__main__":
    main()
