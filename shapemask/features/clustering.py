"""Summaries of many descriptors: k-means centres and principal components."""

import warnings
from typing import NamedTuple

import numpy as np
lazy from sklearn.cluster import KMeans
lazy from sklearn.decomposition import PCA
lazy from sklearn.exceptions import ConvergenceWarning

from ..runtime.threads import limit_threads
from ..runtime.validation import check_array

_BLOCK_SIZE = 2**18  # distances per block, which fit in the CPU cache
_MAX_EXACT_DIMENSIONS = 512


def draw_exemplars(points: np.ndarray, n_words: int, rng: np.random.Generator) -> np.ndarray:
    """Return `n_words` of the points, drawn at random."""
    if len(points) < n_words:
        raise ValueError(
            f"cannot learn {n_words} words from {len(points)} patches: "
            "lower `n_words`, or give more images"
        )
    return points[rng.choice(len(points), n_words, replace=False)]


def learn_centres(
    points: np.ndarray, n_centres: int, rng: np.random.Generator, n_rounds: int = 20
) -> np.ndarray:
    """Return (n_centres, dimensions) float32 k-means centres of `points`."""
    points = np.asarray(points, np.float32)
    start = draw_exemplars(points, n_centres, rng)
    # Construct it first: `limit_threads` covers only the libraries that are already imported.
    kmeans = KMeans(n_centres, init=start, n_init=1, max_iter=n_rounds)
    # Duplicate points leave some centres unused, which is harmless.
    with limit_threads(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return kmeans.fit(points).cluster_centers_


def find_nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of each point's nearest centre."""
    half_norms = 0.5 * np.einsum("ij,ij->i", centres, centres)
    nearest = np.empty(len(points), np.int32)
    row_count = max(64, _BLOCK_SIZE // len(centres))
    for start in range(0, len(points), row_count):
        similarities = points[start : start + row_count] @ centres.T
        similarities -= half_norms
        nearest[start : start + row_count] = similarities.argmax(axis=1)
    return nearest


class Projection(NamedTuple):
    """Principal components: (dimensions,) means and (dimensions, components) axes."""

    mean: np.ndarray
    axes: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ self.axes - self.mean @ self.axes

    def check_shapes(self, n_dimensions: int) -> None:
        check_array("the projection's mean", self.mean, (n_dimensions,))
        check_array("the projection's axes", self.axes, (n_dimensions, None))


def fit_projection(points: np.ndarray, n_components: int) -> Projection:
    """Return the first `n_components` principal components, or all if there are fewer."""
    if len(points) <= n_components:
        raise ValueError(
            f"PCA needs over {n_components} regions; the images give only {len(points)} regions, "
            "so they may be blank or too small"
        )
    # An eigendecomposition of a wide backbone's covariance would take seconds.
    solver = "covariance_eigh" if points.shape[1] <= _MAX_EXACT_DIMENSIONS else "randomized"
    n_components = min(n_components, points.shape[1])
    pca = PCA(n_components, svd_solver=solver, iterated_power=2, random_state=0)
    with limit_threads(), np.errstate(invalid="ignore"):
        pca.fit(points)
    axes = np.ascontiguousarray(pca.components_.T, np.float32)
    return Projection(pca.mean_.astype(np.float32), axes)
