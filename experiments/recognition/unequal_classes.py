"""Each method's recall of two classes, with equal and with unequal numbers of training images.

Dictionaries are learned from a few images of the other classes, so that a pyramid method encodes
each image once for all splits.
"""

import numpy as np
from sklearn.base import clone
from sklearn.metrics import recall_score

import dhdp
from dhdp.analysis.results import format_mean_sd
from dhdp.datasets.splits import draw_splits

from ..common import cache_results, parse_options, print_table, scale_word_count

METHODS = ["spm", "fisher", "scspm", "llc", "sspm", "thesis-e1", "thesis-dhdp", "dhdp"]
BACKGROUND_COUNT = 60
THESIS_WORDS_PER_IMAGE = 15


def compute_recalls(classifier, data, background, splits, classes):
    """Return, for each split, each class's recall and the mean confidence minus the accuracy."""
    images, results = classifier.prepare(data.images, background), []
    for train, test in splits:
        fitted = clone(classifier).fit([images[index] for index in train], data.labels[train])
        probabilities = fitted.predict_proba([images[index] for index in test])
        predicted, expected = fitted.classes_[probabilities.argmax(axis=1)], data.labels[test]
        recalls = recall_score(expected, predicted, labels=classes, average=None)
        results.append([*recalls, np.mean(probabilities.max(axis=1) - (predicted == expected))])
    return np.array(results)


def draw_nested_splits(labels, options):
    """Return splits with equal classes, then the same splits with more of the second class."""
    equal, unequal, rng = [], [], np.random.default_rng(0)
    for train, test in draw_splits(labels, options.large, None, options.splits):
        first, second = (rng.permutation(train[labels[train] == name]) for name in options.classes)
        equal.append((np.concatenate([first[: options.small], second[: options.small]]), test))
        unequal.append((np.concatenate([first[: options.small], second]), test))
    return equal + unequal


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        data="scene15",
        classes=["Kitchen", "Office"],
        methods=METHODS,
        features="",  # by default, each method's own
        small=10,
        large=60,
        test=100,
        splits=5,
        jobs=-1,
        word_fraction=1.0,
    )
    data, classes = dhdp.load_dataset(options.data), options.classes
    if len(classes) != 2 or len(set(classes) & set(data.labels)) != 2:
        raise SystemExit(f"--classes must be two classes of {data.name}; got {classes}")
    order = np.random.default_rng(0).permutation(len(data.labels))
    background = data.subset(order[~np.isin(data.labels[order], classes)][:BACKGROUND_COUNT]).images
    members = [
        order[data.labels[order] == name][: options.large + options.test] for name in classes
    ]
    data = data.subset(np.concatenate(members))
    splits = draw_nested_splits(data.labels, options)
    compute_cached = cache_results(compute_recalls, options.output)
    settings = {"features": options.features} if options.features else {}

    def compute_row(method):
        classifier, cells = dhdp.make_classifier(method, 0, options.jobs, **settings), []
        if isinstance(classifier, dhdp.spm.PyramidClassifier):
            scale_word_count(classifier.set_params(use_background=True), options.word_fraction)
        elif method.startswith("thesis"):  # it has only 35 regions per image
            classifier.set_params(n_words=THESIS_WORDS_PER_IMAGE * 2 * options.small)
        for results in np.split(compute_cached(classifier, data, background, splits, classes), 2):
            *recalls, gaps = results.T
            cells += [*map(format_mean_sd, recalls), f"{100 * gaps.mean():+.1f}"]
        return [f"`{method}`", *cells]

    header = [""]
    for size in (options.small, options.large):
        header += [f"{classes[0]}, {options.small}", f"{classes[1]}, {size}", "Overconfidence"]
    print_table(header, map(compute_row, options.methods))


if __name__ == "__main__":
    main()
