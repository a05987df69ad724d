"""Wall time of `ShapeMaskVoter` against its number of training masks, on Caltech-101."""

import numpy as np

import dhdp
from shapemask import ShapeMaskVoter

from ..common import parse_options, print_table
from .measuring import time_call


def measure_row(train, test):
    voter, fit_seconds = time_call(ShapeMaskVoter().fit, train.images, train.masks, train.labels)
    rate = len(test.images) / time_call(voter.predict, test.images)[1]
    return f"{len(train.images):,}", f"{fit_seconds:.0f} s", f"{rate:.0f} images per second"


def main(arguments=None):
    options = parse_options(__doc__, arguments, masks=[400, 4000], test=100)
    data = dhdp.load_dataset("caltech101")
    order = np.random.default_rng(0).permutation(len(data.images))
    test = data.subset(order[-options.test :])
    measure_row(data.subset(order[:10]), test.subset([0]))  # compiles the kernels
    rows = (measure_row(data.subset(order[:n_masks]), test) for n_masks in options.masks)
    print_table(("`ShapeMaskVoter`, masks", "`fit`", "`predict`"), rows)


if __name__ == "__main__":
    main()
