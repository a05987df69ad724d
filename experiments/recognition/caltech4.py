"""The thesis's Table 3.1 and Figures 3.6 to 3.8, and the variants that no command option gives."""

import shutil
from dataclasses import replace

import numpy as np

import dhdp
from dhdp.analysis.results import format_mean_sd
from dhdp.workflows.evaluation import Candidate, evaluate_candidates
from shapemask import Box, as_mask, group_copies

from ..common import get_cache_directory, parse_options, print_table, run_command

METHODS = "thesis-hdp", "thesis-dhdp", "thesis-e1", "thesis-e2"
FIGURES = {
    "caltech4-accuracy.png": "accuracy.png",
    "themes-e1.png": "thesis-e1/theme-distributions.png",
    "themes-e2.png": "thesis-e2/theme-distributions.png",
}


def compute_bounding_box(mask, image):
    y, x = np.nonzero(as_mask(mask, image))
    return Box(x.min(), y.min(), x.max(), y.max())


def evaluate_first_images(data, options, settings):
    """Train on the first images of each class, as the thesis does, and test on random others.

    Copies follow their originals, since the last 100 leopards are the first 100 mirrored.
    """
    order = group_copies(data.images).argsort(kind="stable")
    members = [order[data.labels[order] == name] for name in np.unique(data.labels)]
    train = data.subset(np.concatenate([indices[: options.train] for indices in members]))
    runs = []
    for seed in range(options.splits):
        rng = np.random.default_rng(seed)
        rows = [rng.permutation(indices[options.train :])[: options.test] for indices in members]
        candidates = [Candidate(dhdp.make_classifier(m, seed, **settings)) for m in METHODS[1:]]
        test = data.subset(np.concatenate(rows))
        runs.append(evaluate_candidates(candidates, train, options.train, test_data=test))
    for method, results in zip(METHODS[1:], zip(*runs, strict=True), strict=True):
        splits = [one.splits[0] for one in results]
        yield f"`{method}`, first {options.train} images", replace(results[0], splits=splits)


def evaluate_variants(options, settings):
    data, sizes = dhdp.load_dataset("caltech4"), (options.train, options.test, options.splits)
    yield from evaluate_first_images(data, options, settings)
    boxes = replace(
        data, masks=list(map(compute_bounding_box, data.masks, data.images, strict=True))
    )
    for name, method, variant_data, overrides in [
        ("E1 with the rule as printed", "thesis-e1", data, {"dish_damping": 0}),
        ("E2, 1,200 words of 100 regions", "thesis-e2", data, {"n_words": 1200, "n_regions": 100}),
        ("E2 trained on boxes", "thesis-e2", boxes, {}),
    ]:
        classifier = dhdp.make_classifier(method, **overrides | settings)
        yield name, dhdp.evaluate(classifier, variant_data, *sizes)


def format_row(name, results):
    accuracies = (f"{100 * np.mean(values):.1f}" for values in results.per_class.values())
    return name, *accuracies, format_mean_sd(results.over_splits("mean_class_accuracy"))


def main(arguments=None):
    options = parse_options(
        __doc__, arguments, train=100, test=100, splits=5, words=0, figures_only=False
    )
    settings = {"n_words": options.words} if options.words else {}  # 0 is each method's own
    directory = get_cache_directory(options.output) / "table-3.1"
    run_command(
        *("evaluate", "caltech4", "--method", ",".join(METHODS), "-o", directory),
        *("--train", options.train, "--test", options.test, "--splits", options.splits),
        *(f"--set={name}={value}" for name, value in settings.items()),
    )
    for name, source in FIGURES.items():
        shutil.copyfile(directory / source, options.figures / name)
    if not options.figures_only:
        header = "", *dhdp.Results.read(directory / METHODS[0] / "results.json").classes, "Mean"
        print_table(header, (format_row(*row) for row in evaluate_variants(options, settings)))


if __name__ == "__main__":
    main()
