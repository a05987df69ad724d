"""Ward's hierarchical clustering of weighted points, which SciPy offers only without weights."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from shapemask.runtime.jit import jit_kernel

# Added in quadrature to each distance, so that a cluster of one point has a width.
_RESOLUTION = 0.2


def merge_points(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the merges, cheapest first: a point of each of two clusters, and the cost.

    The cost is the increase in the weighted sum of squared distances from the centroids.
    """
    pairs, costs = np.empty((len(points) - 1, 2), np.intp), np.empty(len(points) - 1)
    _run_neighbour_chain(
        np.array(points, np.float32, order="C"), weights.astype(float), pairs, costs
    )
    order = np.argsort(costs, kind="stable")
    return pairs[order], costs[order]


def assign_clusters(pairs: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return each point's cluster, after the merges that leave `cluster_count` clusters."""
    point_count = len(pairs) + 1
    edges = pairs[: point_count - cluster_count]
    graph = sparse.csr_array((np.ones(len(edges)), edges.T), (point_count, point_count))
    return connected_components(graph, directed=False)[1]


def compute_silhouette(points: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> float:
    """Return the weighted mean silhouette, with root-mean-square distances to the clusters."""
    indices = np.arange(len(points))
    members = sparse.csr_array(
        (weights / np.bincount(clusters, weights)[clusters], (clusters, indices))
    )
    norms = np.square(points).sum(axis=1)
    squares = norms[:, None] - 2 * points @ (members @ points).T + members @ norms + _RESOLUTION**2
    inner = np.sqrt(squares[indices, clusters])
    squares[indices, clusters] = np.inf
    outer = np.sqrt(squares.min(axis=1))
    return float(np.average((outer - inner) / np.maximum(inner, outer), weights=weights))


@jit_kernel
def _run_neighbour_chain(
    centroids: np.ndarray, weights: np.ndarray, pairs: np.ndarray, costs: np.ndarray
) -> None:
    """Follow nearest neighbours until two are mutual, and merge them. Weight 0 marks a removal."""
    chain, length = np.zeros(len(weights), np.intp), 1
    for merge in range(len(costs)):
        while True:
            current, previous = chain[length - 1], chain[length - 2] if length > 1 else -1
            nearest, lowest = -1, np.inf
            for other in range(len(weights)):
                if weights[other] == 0 or other == current:
                    continue
                square = np.float32(0)
                for axis in range(centroids.shape[1]):
                    difference = centroids[current, axis] - centroids[other, axis]
                    square += difference * difference
                cost = square / (1 / weights[current] + 1 / weights[other])
                if cost < lowest or (cost == lowest and other == previous):
                    nearest, lowest = other, cost
            # Rounding can make an earlier link the nearest; to follow it would loop forever.
            is_in_chain = False
            for link in range(length):
                is_in_chain |= chain[link] == nearest
            if is_in_chain:
                break
            chain[length] = nearest
            length += 1
        fraction = weights[current] / (weights[current] + weights[previous])
        for axis in range(centroids.shape[1]):
            centroids[previous, axis] += fraction * (
                centroids[current, axis] - centroids[previous, axis]
            )
        weights[previous] += weights[current]
        weights[current] = 0
        pairs[merge, 0], pairs[merge, 1], costs[merge] = previous, current, lowest
        length = max(length - 2, 1)  # an emptied chain restarts from the merged cluster
