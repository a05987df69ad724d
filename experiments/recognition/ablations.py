"""Ablations and calibration of the default method, on Caltech-101 classes that set no default."""

import copy

import numpy as np
from sklearn.base import clone

import dhdp
from dhdp.plot.style import create_axes, save_figure
from dhdp.workflows.scoring import score_split

from ..common import cache_results, draw_grouped_splits, parse_options, scale_word_count
from .reporting import (
    compute_calibration,
    measure_unknown,
    print_unknown,
    print_variants,
    select_first_images,
)

EXCLUDED_CLASSES = {"airplanes", "Faces", "Faces_easy", "Leopards", "Motorbikes"}
# These variants share the default method's voter and vocabulary.
THEME_VARIANTS = {
    "without cardinality": {"sampler__cardinality": False},
    "without linkage (HDP)": {"sampler__tau": 1},
    "with the themes alone in the vote": {"vote": "learned"},
}


def draw_class_groups(labels, n_classes):
    """Return the classes that were used in development, and as many others."""
    candidates = sorted(set(labels) - EXCLUDED_CLASSES)
    development = np.random.default_rng(0).choice(candidates, n_classes, replace=False)
    remaining = sorted(set(candidates) - set(development))
    held_out = np.random.default_rng(1).choice(remaining, n_classes, replace=False)
    return np.sort(development), np.sort(held_out)


def run_split(train, test, unknown_images, seed, word_fraction, default_only):
    """Return the result of each variant on one split, and the default's on unknown classes."""
    classifier = dhdp.make_classifier("dhdp", seed)
    bags = classifier.fit_words(train.images, train.labels, train.masks)
    test_bags, results = classifier.bags(test.images), {}
    for name, settings in ({"default": {}} | ({} if default_only else THEME_VARIANTS)).items():
        variant = copy.copy(classifier).set_params(sampler=clone(classifier.sampler), **settings)
        results[name] = score_split(variant.fit_themes(bags, train.labels), train, test, test_bags)
        if name == "default":
            unknown_row = measure_unknown(variant, test_bags, unknown_images)
    if not default_only:
        unmasked = clone(classifier).fit(train.images, train.labels)
        results["without masks"] = score_split(unmasked, train, test)
        thesis = scale_word_count(dhdp.make_classifier("thesis-e2", seed), word_fraction)
        thesis.fit(train.images, train.labels, train.masks, train.background)
        results["`thesis-e2`"] = score_split(thesis, train, test)
    return results, unknown_row


def draw_calibration(splits, path):
    axes = create_axes((4.2, 4))
    axes.plot([0, 1], [0, 1], color="0.8")
    axes.plot(*compute_calibration(splits), "o-")
    axes.set(xlabel="score of the predicted class", ylabel="accuracy")
    save_figure(axes, path)


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        classes=20,
        train=30,
        test=50,
        unknown=10,  # images of each development class
        splits=2,
        word_fraction=1.0,
        figures_only=False,
    )
    data = dhdp.load_dataset("caltech101")
    development, classes = draw_class_groups(data.labels, options.classes)
    unknown = select_first_images(data, development, options.unknown)
    data = data.subset(np.isin(data.labels, classes))
    splits = draw_grouped_splits(data, options.train, options.test, options.splits)
    run_cached = cache_results(run_split, options.output)
    settings = options.word_fraction, options.figures_only
    outputs = [
        run_cached(*map(data.subset, split), unknown, seed, *settings)
        for seed, split in enumerate(splits)
    ]
    runs, unknown_rows = zip(*outputs, strict=True)
    results = {name: [run[name] for run in runs] for name in runs[0]}
    draw_calibration(results["default"], options.figures / "calibration.png")
    if not options.figures_only:
        print_variants(results)
        print_unknown(unknown_rows)
        print("Development classes:", *development, "\nEvaluated classes:", *classes)


if __name__ == "__main__":
    main()
