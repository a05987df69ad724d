"""Pooled backbones under each window layout (thesis Tables 4.5 and 6.2), and a linear probe."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

from dhdp.analysis.results import format_mean_sd
from dhdp.spm import fit_window_model

from ..common import print_table
from ..study import Study, format_paired_difference
from .feature_maps import load_feature_maps, pool_feature_maps

BASELINE = "Grid (the default)"
LAYOUTS = {
    BASELINE: {},
    "Whole image": {"layers": 0},
    "Overlapping": {"windows": "overlap"},
    "Circles": {"windows": "circle"},
    "Circles, searched": {"windows": "circle", "arrange": "greedy"},
}


def score_pooling(study, classifier, train, test):
    """Return the accuracy, and the number of windows used."""

    def pool_images(indices):
        descriptors, _ = load_feature_maps(study, classifier.features, indices)
        return pool_feature_maps(classifier, (descriptors[index] for index in indices))

    settings = {name: getattr(classifier, name) for name in ("arrange", "cost", "n_jobs")}
    model = fit_window_model(pool_images(train), study.labels[train], **settings)
    predicted = np.unique(study.labels)[model.scores(pool_images(test)).argmax(axis=1)]
    return balanced_accuracy_score(study.labels[test], predicted), model.arrangement[0].sum()


def score_probe(study, features, train, test):
    """Return the accuracy of logistic regression on the class token, or None without a token."""
    tokens = normalize(load_feature_maps(study, features, np.concatenate([train, test]))[1][:, 0])
    if not tokens.any():
        return None
    probe = GridSearchCV(LogisticRegression(tol=1e-5), {"alpha": [0.1, 0.01, 0.001]}, cv=3)
    predicted = probe.fit(tokens[train], study.labels[train]).predict(tokens[test])
    return balanced_accuracy_score(study.labels[test], predicted)


def main(arguments=None):
    backbones = ["dinov2", "resnet", "object-bank"]
    study = Study(__doc__, arguments, train=[30], splits=3, features=backbones)
    run_pooling, run_probe = map(study.cache_results, (score_pooling, score_probe))
    for features in study.options.features:
        results = {}
        for name, layout in LAYOUTS.items():
            classifier = study.make_classifier(features=features, **layout)
            results[name] = np.transpose([run_pooling(classifier, *s) for s in study.splits])
        probe_accuracies = [run_probe(features, *split) for split in study.splits]
        if None not in probe_accuracies:
            results["Linear probe"] = probe_accuracies, [1]
        rows = (
            (
                name,
                format_mean_sd(accuracies),
                format_paired_difference(accuracies, results[BASELINE][0]),
                f"{np.mean(window_counts):.0f}",
            )
            for name, (accuracies, window_counts) in results.items()
        )
        print_table((features, "Accuracy, %", "Against the grid", "Windows"), rows)


if __name__ == "__main__":
    main()
