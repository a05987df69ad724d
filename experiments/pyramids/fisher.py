"""Ablations of the method `fisher`, by leave-one-out inside the first split's training images."""

import numpy as np

from dhdp.classification.linear import encode_one_vs_rest
from dhdp.spm.grams import score_leave_one_out
from dhdp.spm.vectors import UnitVectors

from ..common import print_table
from ..study import Study

SIGNED = {"n_words": 96, "unsigned": False, "mirror": 0.0}
VARIANTS = {
    "`fisher`": {},
    "The signed model, without the mirror term": SIGNED,
    "That, with plain SIFT for RootSIFT and colour": SIGNED | {"rich": False},
    "That, with 28-pixel patches alone": SIGNED | {"patch_size": 28, "step": 7},
    "That, with the grid for overlapping windows": SIGNED | {"windows": "grid"},
}
MEMBER_NAMES = ("Its signed model alone", "Its unsigned model alone")


def compute_accuracies(study, classifier, indices):
    """Return the leave-one-out accuracy of the ensemble, and then of each of its members."""
    train, n_jobs = study.data.subset(indices), study.options.jobs
    encoder = classifier.build_encoder().fit_dictionary(train.images, study.options.seed, n_jobs)
    row_type = np.dtype((encoder.coder.dtype, (len(encoder.windows), sum(encoder.widths))))
    pooled = np.fromiter(encoder.map_pooled(list, train.images, n_jobs), row_type, len(indices))
    targets, member_scores = encode_one_vs_rest(train.labels, len(pooled)), []
    for codes in np.split(pooled, np.cumsum(encoder.widths)[:-1], axis=2):
        gram = UnitVectors(codes, range(len(encoder.windows))).compute_gram(n_jobs)
        member_scores.append(score_leave_one_out(gram, targets, classifier.cost))
    return [
        np.mean(scores.argmax(axis=1) == targets.argmax(axis=1))
        for scores in (sum(member_scores), *member_scores)
    ]


def main(arguments=None):
    study = Study(__doc__, arguments, train=[30])
    compute_cached, accuracies = study.cache_results(compute_accuracies), {}
    for name, settings in VARIANTS.items():
        classifier = study.make_classifier("fisher", **settings)
        accuracies[name], *members = compute_cached(classifier, study.splits[0][0])
        if len(members) > 1:
            accuracies.update(zip(MEMBER_NAMES, members, strict=True))
    rows = ((name, f"{100 * accuracy:.1f}") for name, accuracy in accuracies.items())
    print_table(["", "Leave-one-out"], rows)


if __name__ == "__main__":
    main()
