"""The time of a backbone's forward pass, and of everything else, on one thread.

Each method trains on the first split's training images and predicts some of its test images.
The forward passes are timed inside that run. The remaining time includes reading the images.
"""

from functools import partial
from unittest.mock import patch

import numpy as np

import dhdp
from dhdp.datasets.splits import draw_splits
lazy from shapemask.backbones.network import Network

from ..common import parse_options, print_table
from .measuring import time_call

METHODS = (("scspm", False), ("dhdp", False), ("dhdp", True))  # with whether to use masks


def measure_milliseconds(function, data):
    """Return the time per image of `function(data)` inside the network, and outside it."""
    run_network, network_seconds = Network.__call__, []

    def run_timed(network, images):
        outputs, seconds = time_call(run_network, network, images)
        network_seconds.append(seconds)
        return outputs

    with patch.object(Network, "__call__", run_timed):
        _, total_seconds = time_call(function, data)
    seconds = np.array([sum(network_seconds), total_seconds - sum(network_seconds)])
    return [f"{milliseconds:.1f}" for milliseconds in 1000 * seconds / len(data.images)]


def measure_row(train, test, features, method, use_masks):
    classifier = dhdp.make_classifier(method, n_jobs=1, features=features)

    def fit(data):
        classifier.fit(data.images, data.labels, data.masks if use_masks else None)

    def predict(data):
        classifier.predict(data.images)

    fit(train.subset(draw_splits(train.labels, 2, hold_out=False)[0][0]))  # compiles the kernels
    predict(test.subset([0]))
    times = *measure_milliseconds(fit, train), *measure_milliseconds(predict, test)
    return features, f"{method}, with masks" if use_masks else method, *times


def main(arguments=None):
    options = parse_options(
        __doc__, arguments, features=["dinov2", "resnet"], classes=10, train=30, test=10
    )
    data = dhdp.load_dataset("caltech101")
    classes = np.random.default_rng(0).permutation(np.unique(data.labels))[: options.classes]
    data = data.subset(np.isin(data.labels, classes))
    (split,) = draw_splits(data.labels, options.train, options.test)
    measure = partial(measure_row, *map(data.subset, split))
    print_table(
        ("ms per image", "", "Training: network", "the rest", "Prediction: network", "the rest"),
        (measure(features, *method) for features in options.features for method in METHODS),
    )


if __name__ == "__main__":
    main()
