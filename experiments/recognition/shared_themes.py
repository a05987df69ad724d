"""Whether the default method's themes are shared between images, and what they say of the class.

The shuffled control fits the sampler again, with the labels permuted among the images. Each row is
over `--seeds` splits. The first split's theme montage is saved in the output directory.
"""

import copy
import os
from pathlib import Path

import numpy as np
from sklearn.base import clone

import dhdp
from dhdp.analysis.results import format_mean_sd
from shapemask import read_image

from ..common import cache_results, draw_grouped_splits, parse_options, print_table

SETS = ("vehicles", "vehicles-masks", "caltech4")


def load_set(name):
    if name == "caltech4":
        return dhdp.load_dataset(name)
    root = Path(os.environ["DHDP_DATA"], "vehicles")
    return dhdp.load_dataset(root / "images", root / "masks" if name.endswith("masks") else None)


def save_montage(classifier, bags, paths, output_path):
    themes, votes = zip(*map(classifier.explain, bags), strict=True)
    images, regions = list(map(read_image, paths)), [bag.regions for bag in bags]
    dhdp.plot.save_figure(dhdp.plot.plot_theme_montage(images, regions, themes, votes), output_path)


def run_split(name, features, sizes, seed, output_directory):
    """Return the measurements with burstiness and without it."""
    data = load_set(name)
    train, test = map(data.subset, draw_grouped_splits(data, *sizes, 1, seed)[0])
    classifier = dhdp.make_classifier("dhdp", seed, features=features)
    bags = classifier.fit_words(train.images, train.labels, train.masks)
    test_bags, rows = classifier.bags(test.images), {}
    for burstiness in (True, False):
        sampler = clone(classifier.sampler).set_params(burstiness=burstiness)
        fitted, control = (
            copy.copy(classifier).set_params(sampler=sampler).fit_themes(bags, labels)
            for labels in (train.labels, np.random.default_rng(seed).permutation(train.labels))
        )
        probabilities, controls, *_ = fitted.classify_images(test_bags)
        answers = fitted.classes_[probabilities.argmax(axis=1)], controls["themes alone"]
        rows[burstiness] = (
            len(fitted.components_),
            *dhdp.measure_themes(fitted)[:2],
            dhdp.measure_themes(control).class_information,
            *(np.mean(labels == test.labels) for labels in (*answers, controls["no themes"])),
        )
        if burstiness and seed == 0:
            path = output_directory / f"montage-{name}.png"
            save_montage(fitted, test_bags[::4], test.images[::4], path)
    return rows


def list_rows(options):
    run_cached = cache_results(run_split, options.output)
    for name in options.sets:
        sizes = options.caltech_sizes if name == "caltech4" else options.vehicle_sizes
        runs = [
            run_cached(name, options.features, sizes, seed, options.output)
            for seed in range(options.seeds)
        ]
        for burstiness in (True, False):
            n_themes, *columns = np.transpose([run[burstiness] for run in runs])
            cells = (format_mean_sd(column, index > 2) for index, column in enumerate(columns))
            yield name, burstiness, f"{n_themes.mean():.0f}", *cells


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        sets=SETS,
        features="dense",
        seeds=3,
        vehicle_sizes=[30, 30],  # training and test images per class
        caltech_sizes=[100, 100],
    )
    measures = "Themes", "Shared", "Class information", "Shuffled"
    accuracies = "Accuracy", "Themes alone", "No themes"
    print_table(("Images", "Burstiness", *measures, *accuracies), list_rows(options))


if __name__ == "__main__":
    main()
