"""Sliding SPM: Tables 1 to 4 of Lim and Tay, and other settings that might explain their 83.46%."""

import numpy as np
from scipy.special import log_expit
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from dhdp.analysis.results import format_mean_sd

from ..common import print_table
from ..study import Study

FIXED_SIZES, DECREASING_SIZES = (1000,) * 10, tuple(range(1000, 0, -100))
METHOD_A = {"colour": "grey", "window_size": 1 / 2, "window_step": 1 / 2}

# Each column's settings, and the paper's accuracies in its first and last rows.
TABLES_1_TO_3 = {
    "A, 1,000 words each": (METHOD_A | {"n_words": FIXED_SIZES}, "71.13 to 73.78"),
    "A": (METHOD_A, "70.92 to 73.84"),
    "B": ({"colour": "grey"}, "72.78 to 75.47"),
    "B, HSV": ({"colour": "hsv"}, "74.22 to 78.94"),
    "B, opponent": ({"colour": "opponent"}, "78.18 to 82.44"),
    "B, transformed": ({}, "79.03 to 83.14"),
}
# Indices of the ensemble's members. Method D has three of each size, and method C two.
TABLE_4 = {
    "One model": [0],
    "C, 10 models": [index for index in range(15) if index % 3 < 2],
    "D, 15 models": list(range(15)),
}
SINGLE_MODELS = {
    "The paper's settings": {},
    "Mean pooling": {"pooling": "mean"},
    "C = 1,000": {"cost": 1000.0},
    "Three times the points, from enlarged images": {"area_side": 440},
    "Dense regions": {"features": "dense"},
    "Dense regions, grey": {"features": "dense", "colour": "grey"},
    "Dense regions, opponent": {"features": "dense", "colour": "opponent"},
}


def compute_accuracies(study, classifier, split, subsets):
    """Return the overall and the mean per-class accuracy of each subset of the members."""
    train, test = map(study.data.subset, split)
    members = classifier.fit(train.images, train.labels).model_.members
    boundaries = np.cumsum([member.weights.shape[2] for member in members])[:-1]

    def score_members(pooled):
        pairs = zip(members, np.split(pooled, boundaries, axis=2), strict=True)
        return np.stack([member.scores(codes) for member, codes in pairs], axis=1)

    scores = np.array(list(classifier.map_pooled(score_members, test.images)), np.float64)
    # The product of probabilities. Normalising each member would not change the best class.
    winners = [log_expit(scores[:, subset]).sum(axis=1).argmax(axis=1) for subset in subsets]
    metrics = accuracy_score, balanced_accuracy_score
    return [
        [metric(test.labels, row) for metric in metrics] for row in classifier.classes_[winners]
    ]


def format_pair(accuracies):
    return " / ".join(f"{100 * accuracy:.2f}" for accuracy in accuracies)


def main(arguments=None):
    study = Study(__doc__, arguments, train=[30], splits=4, tables=("4", "1-3", "single"))
    compute_cached = study.cache_results(compute_accuracies)

    def run_split(settings, subsets, split=study.splits[0]):
        return compute_cached(study.make_classifier("sspm", **settings), split, list(subsets))

    if "4" in study.options.tables:
        rows = []
        for features in ("harris-laplace", "dense"):
            runs = [run_split({"features": features}, TABLE_4.values(), s) for s in study.splits]
            for name, accuracies in zip(TABLE_4, np.transpose(runs, (1, 2, 0)), strict=True):
                rows.append([features, name, *map(format_mean_sd, accuracies)])
        print_table(["Table 4", "", "Overall", "Mean per-class"], rows)
    if "1-3" in study.options.tables:
        prefixes = [list(range(size)) for size in range(1, 11)]
        columns = [
            [
                *map(format_pair, run_split({"n_words": DECREASING_SIZES} | settings, prefixes)),
                paper,
            ]
            for settings, paper in TABLES_1_TO_3.values()
        ]
        names = [*map(len, prefixes), "The paper"]
        print_table(["Tables 1 to 3", *TABLES_1_TO_3], zip(names, *columns, strict=True))
    if "single" in study.options.tables:
        rows = (
            [name, format_pair(run_split({"n_words": 1000} | settings, [[0]])[0])]
            for name, settings in SINGLE_MODELS.items()
        )
        print_table(["One model of 1,000 words", "Overall / mean per-class"], rows)


if __name__ == "__main__":
    main()
