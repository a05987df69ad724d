"""Mask IoU of `ShapeMaskVoter` with the class unknown, what each part adds, and empty masks.

`--data` is "caltech4" or a directory of images, with their masks in `--masks`. The unknown images
are Caltech-101's background images.
"""

import time
from collections import defaultdict

import numpy as np

import dhdp
from dhdp.analysis.results import format_mean_sd
from shapemask import ShapeMaskVoter, as_mask, mask_iou, read_ground_truth
from shapemask.features.cache import FeatureCache
from shapemask.features.extraction import map_images
from shapemask.features.extractors import make_extractor
from shapemask.io.images import resize_image

from ..common import draw_grouped_splits, parse_options, print_table

VARIANTS = {
    "default": {},
    "mirror": {"mirror": False},
    "max_objects": {"max_objects": 1},
    "blend": {"blend": False},
    "all": {"mirror": False, "max_objects": 1, "blend": False},
}


def score_map(object_map, truth):
    return mask_iou(resize_image(object_map, truth.mask.shape) > 0.5, *truth)


def compute_mean_mask(data):
    masks = map(as_mask, data.masks, data.images, strict=True)
    total = sum(resize_image(np.float32(mask), (96, 96)) for mask in masks)
    return total / total.max()


def score_voter(voter, images, labels, truths):
    """Return each row's IoU for each image, whether each is rejected, and its seconds."""

    def score_image(index, image):
        start = time.process_time()
        votes = voter.collect_votes(image)
        maps = {"": voter.render_map(image, votes)}
        seconds, is_rejected = time.process_time() - start, voter.is_rejected(votes)
        if voter.rejection_rate:
            maps["with empty masks"] = maps[""] * (not is_rejected)
            maps["no second pass"] = voter.render_map(image, votes, np.ones(len(voter.classes_)))
            maps["true class"] = voter.render_map(image, votes, voter.classes_ == labels[index])
        ious = {name: score_map(object_map, truths[index]) for name, object_map in maps.items()}
        return ious, is_rejected, seconds

    scores = map_images(make_extractor(voter.features), score_image, images, n_jobs=1)
    ious, is_rejected, seconds = zip(*scores, strict=True)
    return {name: [row[name] for row in ious] for name in ious[0]}, is_rejected, seconds


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        data="caltech4",
        masks="",
        features="dense",
        variants=tuple(VARIANTS),
        train=100,
        test=100,
        unknown=100,
        splits=3,
    )
    data = dhdp.load_dataset(options.data, options.masks or None)
    cache = FeatureCache(2**31)
    images = cache.attach_images(data.images)
    unknown = cache.attach_images(dhdp.load_dataset("caltech4").background[: options.unknown])
    ious, seconds, figures = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed, split in enumerate(
        draw_grouped_splits(data, options.train, options.test, options.splits)
    ):
        train, test = map(data.subset, split)
        train_images, test_images = ([images[index] for index in indices] for indices in split)
        truths = list(map(read_ground_truth, test.masks, test.images, strict=True))
        for variant in options.variants:
            is_default = variant == "default"
            settings = (
                VARIANTS[variant] if is_default else VARIANTS[variant] | {"rejection_rate": 0}
            )
            voter = ShapeMaskVoter(options.features, random_state=seed, n_jobs=1, **settings)
            voter.fit(train_images, train.masks, train.labels)
            rows, is_rejected, times = score_voter(voter, test_images, test.labels, truths)
            title = variant if is_default else f"without {variant}"
            seconds[title].append(np.median(times))
            for name, values in rows.items():
                ious[name or title].append(np.mean(values))
            if is_default:
                for label in voter.classes_:
                    figures[f"IoU of {label}"].append(np.mean(rows[""], where=test.labels == label))
                figures["empty masks, test images"].append(np.mean(is_rejected))
                is_empty = [not mask.any() for mask in voter.predict(unknown)]
                figures["empty masks, unknown images"].append(np.mean(is_empty))
        mean_mask = compute_mean_mask(train)
        ious["control: mean training mask"].append(
            np.mean([score_map(mean_mask, truth) for truth in truths])
        )
    print_results(ious, seconds, figures)


def print_results(ious, seconds, figures):
    baseline = next(iter(ious.values()))
    rows = [
        (
            name,
            format_mean_sd(values, percent=False),
            format_mean_sd(np.subtract(values, baseline), percent=False),
            f"{1000 * np.mean(seconds[name]):.0f}" if name in seconds else "",
        )
        for name, values in ious.items()
    ]
    print_table(("", "Mask IoU", "Against the first row", "Processor ms per map"), rows)
    for name, values in figures.items():
        print(f"{name}: {format_mean_sd(values, percent=False)}")


if __name__ == "__main__":
    main()
