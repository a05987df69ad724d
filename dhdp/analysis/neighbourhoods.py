"""The theme tree's geometry for a backbone's words, whose vectors say which images are alike."""

import numpy as np
from scipy import sparse
from scipy.special import ndtr
lazy from sklearn.preprocessing import normalize

# The constants were set on Caltech-101's development classes, with DINOv2.
_BASELINE_QUANTILE = 0.1  # of the similarities: that of unrelated images
_NEIGHBOUR_COUNT = 5  # the nearest images, which have equal weights
_TEMPERATURE = 0.04  # of the weights of the others, in units of similarity
_THRESHOLD_MEAN, _THRESHOLD_DEVIATION = 0.35, 0.1  # of the similarity that separates classes
_MIN_WEIGHT = 1e-7  # smaller ones would give subnormal products, which are slow
_MAX_ANCHORS = 2000  # the images that a random walk can visit


def embed_images(counts: sparse.csr_array, word_vectors: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the images' positions, and the inner product that typically separates classes.

    An image's vector is the mean of its words'. Up to a constant, the inner product of two
    positions is the mean of two similarities: the vectors' cosine, and the Bhattacharyya
    coefficient of two-step random walks between neighbours. The second joins a class's views.
    """
    vectors = normalize(counts.astype(np.float32) @ word_vectors.astype(np.float32))
    has_words = np.diff(counts.indptr) > 0
    anchors = np.random.default_rng(0).permutation(np.flatnonzero(has_words))[:_MAX_ANCHORS]
    cosines = vectors @ vectors[anchors].T
    baseline = min(float(np.quantile(cosines[anchors], _BASELINE_QUANTILE)), 0.99)
    distances = (1 - cosines) / (1 - baseline)
    distances[anchors, np.arange(len(anchors))] = np.inf if len(anchors) > 1 else 0
    rank = max(min(_NEIGHBOUR_COUNT, len(anchors) - 1) - 1, 0)
    radii = np.partition(distances, rank, axis=1)[:, [rank]]
    weights = np.exp(-np.maximum(distances - radii, 0) / _TEMPERATURE)
    weights[(weights < _MIN_WEIGHT) | ~has_words[:, None]] = 0
    steps = normalize(weights, "l1")
    steps[anchors] = normalize(steps[anchors] + steps[anchors].T, "l1")
    walks = np.sqrt(steps @ steps[anchors])
    positions = np.hstack([walks, vectors / (1 - baseline) ** 0.5]) / 2**0.5
    return positions, _THRESHOLD_MEAN + baseline / (1 - baseline) / 2


def merge_by_similarity(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the merges of weighted average linkage on inner products, as `merge_points` does.

    A merge's cost is minus the mean inner product between its two clusters.
    """
    similarities, weights = (points @ points.T).astype(float), weights.astype(float)
    similarities = np.maximum(similarities, similarities.T)
    np.fill_diagonal(similarities, -np.inf)
    pairs, costs = np.empty((len(points) - 1, 2), np.intp), np.empty(len(points) - 1)
    chain = [0]
    for merge in range(len(costs)):
        # Follow nearest neighbours until two are mutual. Similarity rises, so this ends.
        while len(chain) < 2 or (row := similarities[chain[-1]]).max() > row[chain[-2]]:
            chain.append(int(similarities[chain[-1]].argmax()))
        pair = [kept, removed] = chain[-2:]
        pairs[merge], costs[merge] = pair, -similarities[kept, removed]
        merged = np.average(similarities[pair], 0, weights[pair])
        similarities[kept], similarities[:, kept] = merged, merged
        similarities[removed] = similarities[:, removed] = -np.inf
        weights[kept] += weights[removed]
        chain = chain[:-2] or [kept]
    order = np.argsort(costs, kind="stable")
    return pairs[order], costs[order]


def choose_cluster_count(costs: np.ndarray, threshold: float) -> int:
    """Return the likeliest cut of `merge_by_similarity`, if the `threshold` is only its mean."""
    bounds = np.concatenate([[-np.inf], -costs[::-1], [np.inf]])
    return 1 + int(np.diff(ndtr((bounds - threshold) / _THRESHOLD_DEVIATION)).argmax())


def find_nearest_clusters(
    images: np.ndarray, points: np.ndarray, weights: np.ndarray, clusters: np.ndarray
) -> np.ndarray:
    """Return for each of `images` the cluster of `points` with the highest mean inner product."""
    members = sparse.csr_array((weights, (clusters, np.arange(len(points)))))
    return (images @ (normalize(members, "l1").astype(np.float32) @ points).T).argmax(axis=1)
