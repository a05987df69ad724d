"""The default method on Caltech-4: unmodified, moved on a larger canvas, and as centre crops.

The images of unknown classes come from Caltech-101 classes that set no default.
"""

from dataclasses import replace
from functools import partial

import numpy as np

import dhdp
from dhdp.workflows.scoring import score_split
from shapemask import as_mask, read_image
from shapemask.io.images import resize_image

from ..common import cache_results, draw_grouped_splits, parse_options
from .ablations import draw_class_groups
from .reporting import measure_unknown, print_unknown, print_variants, select_first_images

CROP_SHAPE = (240, 240)


def transform_dataset(data, transform):
    """Replace each image and its mask by `transform(image, mask)`."""
    pairs = zip(data.images, data.masks, strict=True)
    transformed = [transform(read_image(path), as_mask(mask, path)) for path, mask in pairs]
    images, masks = zip(*transformed, strict=True)
    return replace(data, images=images, masks=masks)


def resize_mask(mask, shape):
    return resize_image(mask * np.uint8(255), shape) > 127


def crop_centre(image, mask):
    """Crop to the central square, and resize it to `CROP_SHAPE`."""
    side = min(mask.shape)
    top, left = (np.array(mask.shape) - side) // 2
    square = np.s_[top : top + side, left : left + side]
    return resize_image(image[square], CROP_SHAPE), resize_mask(mask[square], CROP_SHAPE)


def paste_on_background(background, rng, image, mask):
    """Paste the image, scaled by 0.7 to 1.2, on a background image of 1.5 times its size."""
    size = np.array(mask.shape)
    canvas_shape = tuple((1.5 * size).astype(int))
    canvas = resize_image(read_image(rng.choice(background)), canvas_shape).copy()
    height, width = (rng.uniform(0.7, 1.2) * size).astype(int)
    top, left = rng.integers(np.subtract(canvas_shape, (height, width)))
    target, canvas_mask = (
        np.s_[top : top + height, left : left + width],
        np.zeros(canvas_shape, bool),
    )
    canvas[target] = resize_image(image, (height, width))
    canvas_mask[target] = resize_mask(mask, (height, width))
    return canvas, canvas_mask


def run_split(condition, features, unknown_images, seed, split):
    """Return the result of each of the table's rows on one split, and that on unknown classes."""
    train, test = map(dhdp.load_dataset("caltech4").subset, split)
    if condition == "crops":
        train, test = (transform_dataset(data, crop_centre) for data in (train, test))
    classifier = dhdp.make_classifier("dhdp", seed, features=features)
    bags = classifier.fit(train.images, train.labels, train.masks).bags(test.images)
    results, unknown_row = {"default": score_split(classifier, train, test, bags)}, None
    if condition == "unmodified":
        unknown_row = measure_unknown(classifier, bags, unknown_images)
        paste = partial(paste_on_background, test.background, np.random.default_rng(0))
        moved = transform_dataset(test.subset(np.arange(0, len(test.images), 2)), paste)
        results["moved on a larger canvas"] = score_split(classifier, train, moved)
    return results, unknown_row


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        conditions=("unmodified", "crops"),
        train=100,
        test=100,
        splits=3,
        features="dense",
        unknown=[20, 10],  # classes, and images of each
    )
    others, (class_count, image_count) = dhdp.load_dataset("caltech101"), options.unknown
    _, classes = draw_class_groups(others.labels, class_count)
    unknown = select_first_images(others, classes, image_count)
    data = dhdp.load_dataset("caltech4")
    splits = draw_grouped_splits(data, options.train, options.test, options.splits)
    run_cached = cache_results(run_split, options.output)
    for condition in options.conditions:
        outputs = [
            run_cached(condition, options.features, unknown, *pair) for pair in enumerate(splits)
        ]
        runs, unknown_rows = zip(*outputs, strict=True)
        print(condition, end="\n\n")
        print_variants({name: [run[name] for run in runs] for name in runs[0]})
        if condition == "unmodified":
            print_unknown(unknown_rows)


if __name__ == "__main__":
    main()
