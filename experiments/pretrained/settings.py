"""How the defaults for backbones were selected, inside the first split's training images.

`--images` of each class are used. Accuracy is by five-fold cross-validation. The voter trains on
70% of them, and is scored on half of the others. The second table is for the first backbone.
"""

from functools import partial

import numpy as np

from dhdp.classification.linear import Trainer, encode_one_vs_rest
from dhdp.spm.vectors import UnitVectors
from shapemask import Backbone, ShapeMaskVoter, as_mask, mask_iou
from shapemask.backbones.backbone import INPUT_SIZE, as_descriptors

from ..common import print_table
from ..study import Study
from .feature_maps import attach_feature_maps, pool_feature_maps, run_network

N_FOLDS = 5
POOLINGS = {
    "**The defaults**": {},
    "Mean pooling": {"pooling": "mean"},
    "Square roots": {"power": 0.5},
    "C = 2": {"cost": 2.0},
    "C = 200": {"cost": 200.0},
}
INPUTS = ((224, 0.5), (224, 0), (224, 1), (168, 0.5), (280, 0.5))  # size, class token weight


def compute_network_outputs(study, features, indices, input_size):
    """Return the feature maps and, if there are any, the class tokens, in half precision."""
    images = study.data.subset(indices).images
    batches = run_network(Backbone.find(features), images, study.options.jobs, input_size)
    outputs = zip(*batches, strict=True)
    return [np.concatenate(output, dtype=np.float16) for output in outputs if output[0] is not None]


def score_pooling(study, data, ranks, features, feature_maps, **settings):
    classifier = study.make_classifier(features=features, **settings)
    pooled = pool_feature_maps(classifier, feature_maps)
    trainer = Trainer(UnitVectors(pooled, range(pooled.shape[1])).to_array(), classifier.cost)
    targets = encode_one_vs_rest(data.labels, len(pooled))
    folds = [np.flatnonzero(ranks % N_FOLDS == fold) for fold in np.unique(ranks % N_FOLDS)]
    is_correct = [
        targets[fold, trainer.score_held_out(targets, fold).argmax(axis=1)] > 0 for fold in folds
    ]
    return f"{100 * np.concatenate(is_correct).mean():.1f}"


def score_voter(study, data, ranks, features, feature_maps, **settings):
    is_training = ranks < round(0.7 * study.options.images)
    train_indices, test_indices = np.flatnonzero(is_training), np.flatnonzero(~is_training)[::2]
    train, test = data.subset(train_indices), data.subset(test_indices)
    train_images = attach_feature_maps(features, train.images, feature_maps[train_indices])
    test_images = attach_feature_maps(features, test.images, feature_maps[test_indices])
    voter = ShapeMaskVoter(features, n_jobs=study.options.jobs, **settings)
    predicted = voter.fit(train_images, train.masks, train.labels).predict(test_images)
    expected = map(as_mask, test.masks, test.images, strict=True)
    return f"{np.mean(list(map(mask_iou, predicted, expected, strict=True))):.3f}"


def main(arguments=None):
    backbones = ["dinov2", "resnet", "object-bank"]
    study = Study(__doc__, arguments, train=[30], images=10, features=backbones)
    options, train, rng = study.options, study.splits[0][0], np.random.default_rng(0)
    if options.images > max(options.train):
        raise SystemExit(f"--images must be at most {max(options.train)}; got {options.images}")
    members = (train[study.labels[train] == label] for label in np.unique(study.labels))
    indices = np.concatenate([rng.permutation(rows)[: options.images] for rows in members])
    sample = study, study.data.subset(indices), np.arange(len(indices)) % options.images
    get_accuracy, get_iou = partial(score_pooling, *sample), partial(score_voter, *sample)

    def load_descriptors(features, input_size=INPUT_SIZE, **weight):
        outputs = study.cache_results(compute_network_outputs)(features, indices, input_size)
        cells, *tokens = (output.astype(np.float32) for output in outputs)
        return as_descriptors(cells, tokens[0] if tokens else None, **weight)

    def run_backbone(features):
        inputs = features, load_descriptors(features)
        accuracies = [get_accuracy(*inputs, **settings) for settings in POOLINGS.values()]
        return features, *accuracies, get_iou(*inputs), get_iou(*inputs, pieces=False)

    def run_input(input_size, weight):
        features = options.features[0]
        inputs = features, load_descriptors(features, input_size, weight=weight)
        return input_size, weight, get_accuracy(*inputs), get_iou(*inputs)

    header = "", *POOLINGS, "IoU, pieces", "IoU, whole masks"
    print_table(header, map(run_backbone, options.features))
    header = "Input size", "Weight of the class token", "Accuracy, %", "Mask IoU"
    print_table(header, (run_input(*row) for row in INPUTS))


if __name__ == "__main__":
    main()
