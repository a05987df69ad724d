"""Class discovery by `dhdp sample` in a flat directory, beside HDBSCAN and k-means."""

import os
import tempfile
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

import dhdp
from shapemask.backbones.backbone import describe_images

from ..common import cache_results, parse_options, print_table, run_command
from .ablations import draw_class_groups

SETS = ("vehicles", "held-out", "development", "caltech4")
HDBSCAN_SIZES = (5, 10)  # scikit-learn's default minimum cluster size, and twice that


def load_images(name, options):
    """Return the first images of each class of a set."""
    if name == "vehicles":
        return dhdp.load_dataset(Path(os.environ["DHDP_DATA"], "vehicles", "images"))
    data = dhdp.load_dataset("caltech4" if name == "caltech4" else "caltech101")
    classes, count = np.unique(data.labels), options.caltech4_images
    if name != "caltech4":
        classes = draw_class_groups(data.labels, options.classes)[name == "held-out"]
        count = options.images
    return data.subset(
        np.concatenate([np.flatnonzero(data.labels == one)[:count] for one in classes])
    )


def discover_groups(images, features, seed):
    """Run the command on shuffled, renamed images; return their groups and their word counts."""
    ranks = np.random.default_rng(seed).permutation(len(images))
    with tempfile.TemporaryDirectory() as temporary:
        (flat := Path(temporary, "photos")).mkdir()
        for rank, path in zip(ranks, images, strict=True):
            (flat / f"{rank:06}{path.suffix}").symlink_to(path.absolute())
        run = Path(temporary, "run")
        run_command("sample", flat, "--features", features, "--seed", seed, "-o", run)
        groups = pd.read_csv(run / "documents.csv")["group"].to_numpy()
        return groups[ranks], dhdp.load(run / "model.dhdp").counts_[ranks]


def compute_mean_descriptors(images, features):
    batches = (describe_images(batch, features) for batch in batched(images, 32, strict=False))
    return normalize([regions.descriptors.mean(axis=0) for batch in batches for regions in batch])


def compute_matched_fraction(labels, groups):
    """Return the accuracy of the best one-to-one matching. Noise, group -1, matches no class."""
    table = contingency_matrix(labels, groups)[:, int(min(groups) < 0) :]
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)


def format_scores(labels, clusterings):
    """Give the mean and range of the matched percentage, the mean ARI, and the group counts."""
    matched = [100 * compute_matched_fraction(labels, groups) for groups in clusterings]
    spread = f" ({min(matched):.1f} to {max(matched):.1f})" * bool(np.ptp(matched))
    ari = np.mean([adjusted_rand_score(labels, groups) for groups in clusterings])
    counts = sorted({len(set(groups) - {-1}) for groups in clusterings})
    return f"{np.mean(matched):.1f}{spread}", f"{ari:.2f}", ", ".join(map(str, counts))


def compare_methods(name, options):
    data, features = load_images(name, options), "dense" if name == "caltech4" else options.backbone
    discover = cache_results(discover_groups, options.output)
    runs = [discover(data.images, features, seed) for seed in range(options.seeds)]
    if features == "dense":
        vectors = TfidfTransformer(sublinear_tf=True).fit_transform(runs[0][1]).toarray()
    else:
        vectors = cache_results(compute_mean_descriptors, options.output)(data.images, features)
    class_count = len(set(data.labels))
    methods = {"`dhdp sample`": [groups for groups, _ in runs]}
    for size in HDBSCAN_SIZES:
        methods[f"HDBSCAN, clusters of {size} or more"] = [
            HDBSCAN(size, copy=True).fit_predict(vectors)
        ]
    methods["k-means, told the number"] = [
        KMeans(class_count, n_init=10, random_state=seed).fit_predict(vectors)
        for seed in range(options.seeds)
    ]
    title = f"{name}: {len(data.images)} images, {class_count} classes"
    return [(title, method, *format_scores(data.labels, runs)) for method, runs in methods.items()]


def main(arguments=None):
    options = parse_options(
        __doc__, arguments, sets=SETS, backbone="dinov2", classes=20, images=40,
        caltech4_images=100, seeds=3,
    )  # fmt: skip
    rows = [row for name in options.sets for row in compare_methods(name, options)]
    print_table(("Images", "Method", "Matched, %", "ARI", "Groups"), rows)


if __name__ == "__main__":
    main()
