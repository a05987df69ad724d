"""The method `dhdp` on a backbone's cells: its accuracy, its controls and its masks.

For Caltech-4, pass `--data caltech4 --train 100 --test 100`.
"""

import dhdp
from dhdp.workflows.scoring import score_split

from ..recognition.reporting import print_variants
from ..study import Study
from .feature_maps import attach_feature_maps, load_feature_maps


def run_split(study, features, seed, split):
    def prepare_images(indices):
        descriptors, _ = load_feature_maps(study, features, indices)
        feature_maps = (descriptors[index] for index in indices)
        return attach_feature_maps(features, study.data.subset(indices).images, feature_maps)

    train, test = map(study.data.subset, split)
    classifier = dhdp.make_classifier("dhdp", seed, study.options.jobs, features=features)
    classifier.fit(prepare_images(split[0]), train.labels, train.masks)
    return score_split(classifier, train, test, prepare_images(split[1]))


def main(arguments=None):
    study = Study(__doc__, arguments, train=[30], splits=3, features="dinov2")
    run_cached, features = study.cache_results(run_split), study.options.features
    splits = [run_cached(features, seed, split) for seed, split in enumerate(study.splits)]
    print_variants({"`dhdp`": splits})


if __name__ == "__main__":
    main()
