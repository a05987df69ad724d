"""One tree over the themes of all chains, which can be cut into any number of groups."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.feature_extraction.text import TfidfTransformer
lazy from sklearn.preprocessing import normalize
lazy from sklearn.utils.extmath import randomized_svd

from shapemask.runtime.threads import limit_threads
from shapemask.runtime.validation import check_array, check_number

from ..sampler.hdp import HDP
from .neighbourhoods import (
    choose_cluster_count,
    embed_images,
    find_nearest_clusters,
    merge_by_similarity,
)
from .theme_groups import BACKGROUND, ThemeGroups, combine_themes
from .ward import assign_clusters, compute_silhouette, merge_points
lazy from ..recognition import VisualWordVectorizer

_DIMENSION_COUNT = 40
_BACKGROUND_RADIUS = 0.6  # relative to the root-mean-square distance from the centroid
_MAX_BACKGROUND_FRACTION = 1 / 3
_MAX_CHOSEN_GROUPS = 100
_MIN_VARIANCE = 1e-3  # of the positions; below it, the themes are copies of one
_MIN_EXPLAINED_VARIANCE = 0.6
_STEP_WEIGHT, _COST_OFFSET = 0.2, 1e-3
_PENALTY_SCALE, _PENALTY_OFFSET = 0.45, 10  # of the logarithm of the number of groups


@dataclass(frozen=True, eq=False, repr=False)
class ThemeTree:
    """The result of `build_theme_tree`. Its leaves are the themes outside the background."""

    model: HDP
    is_leaf: np.ndarray  # (themes of all chains,)
    positions: np.ndarray  # (leaves, dimensions)
    sizes: np.ndarray  # (leaves,), tokens
    merges: np.ndarray  # (leaves - 1, 2), a leaf of each of the two merged branches
    costs: np.ndarray  # (leaves - 1,), ascending
    # Only a tree over a backbone's words has these.
    image_positions: np.ndarray | None = None  # (documents, dimensions)
    threshold: float | None = None  # the similarity that typically separates classes

    @property
    def n_leaves(self) -> int:
        return len(self.sizes)

    def cut(self, n_groups: int | None = None) -> ThemeGroups:
        """Return `n_groups` groups, from 1 to `n_leaves`. With None, choose their number."""
        check_number("n_groups", n_groups, 1, self.n_leaves, integer=True, optional=True)
        theme_groups = np.full(len(self.is_leaf), BACKGROUND)
        group_count = n_groups or self._choose_group_count()
        theme_groups[self.is_leaf] = clusters = assign_clusters(self.merges, group_count)
        if self.image_positions is None:
            return combine_themes(self.model, theme_groups)
        with limit_threads():
            seeds = find_nearest_clusters(
                self.image_positions, self.positions, self.sizes, clusters
            )
        return combine_themes(self.model, theme_groups, seeds)

    def _choose_group_count(self) -> int:
        """Return the size that `threshold` sets, or the one with the best penalised silhouette."""
        if self.threshold is not None:
            return choose_cluster_count(self.costs, self.threshold)
        if self.costs.sum() <= _MIN_VARIANCE * self.sizes.sum():
            return 1
        largest = min(self.n_leaves, _MAX_CHOSEN_GROUPS)
        # Without this bound, one outlying group and all the rest would often score best.
        explained = np.cumsum(self.costs[::-1]) / self.costs.sum()
        smallest = min(int(np.searchsorted(explained, _MIN_EXPLAINED_VARIANCE)) + 2, largest)
        # A step in the merge costs marks the end of the copies. The offset hides negligible steps.
        costs = np.append(self.costs[::-1], 0) + _COST_OFFSET * self.costs.sum()

        def score_cut(group_count: int) -> float:
            groups = assign_clusters(self.merges, group_count)
            silhouette = compute_silhouette(self.positions, self.sizes, groups)
            if group_count > 2:  # the last merge is often costly only because it is the last
                step = costs[group_count - 2] / costs[group_count - 1]
                silhouette *= 1 + _STEP_WEIGHT * np.log(step)
            return silhouette - _PENALTY_SCALE * np.log(group_count + _PENALTY_OFFSET)

        with limit_threads():
            return max(range(smallest, largest + 1), key=score_cut)


def build_theme_tree(model: HDP, vectorizer: VisualWordVectorizer | None = None) -> ThemeTree:
    """Merge the themes of all the chains of a fitted `HDP` or `DHDP` into one tree.

    Themes are close if similar documents use them, and if their words are those of similar
    documents. They are merged by Ward's rule, weighted by tokens. Themes that all kinds of
    documents use alike are set aside as the background. Labels play no part.

    `vectorizer` is the one that gave the model's counts; a model from `dhdp sample` holds its own.
    If its features are a backbone's, the themes are instead merged by how alike their images look.
    """
    if not isinstance(model, HDP):
        raise TypeError(f"`model` must be an HDP or a DHDP; got {type(model).__name__}")
    check_is_fitted(model)
    estimates = [model.estimate(chain) for chain in range(len(model.chains_))]
    sizes = np.concatenate([estimate.document_counts.sum(axis=0) for estimate in estimates])
    vectorizer = vectorizer or (model.images_ and model.images_.vectorizer)
    with limit_threads():
        if vectorizer and vectorizer.backbone_:
            return _build_image_tree(model, sizes, vectorizer.vocabulary_.reconstruct_words())
        documents, words = _embed_corpus(model.counts_)
    by_documents = np.vstack([estimate.document_counts.T @ documents for estimate in estimates])
    by_words = np.vstack(
        [estimate.word_counts.astype(np.float32) @ words for estimate in estimates]
    )
    positions = np.hstack([by_documents / sizes[:, None], normalize(by_words)])
    is_leaf = ~_find_background(positions, sizes)
    leaves = positions[is_leaf], sizes[is_leaf]
    return ThemeTree(model, is_leaf, *leaves, *merge_points(*leaves))


def _build_image_tree(model: HDP, sizes: np.ndarray, word_vectors: np.ndarray) -> ThemeTree:
    check_array("the vectorizer's words", word_vectors, (model.counts_.shape[1], None))
    images, threshold = embed_images(model.counts_, word_vectors)
    counts = [model.estimate(chain).document_counts for chain in range(len(model.chains_))]
    positions = (sparse.hstack(counts) / sizes).T.astype(np.float32) @ images
    merges, costs = merge_by_similarity(positions, sizes)
    clusters = assign_clusters(merges, choose_cluster_count(costs, threshold))
    # A cluster that is no image's nearest holds themes that unlike images share, such as sky.
    has_words = np.diff(model.counts_.indptr) > 0
    is_leaf = np.isin(
        clusters, find_nearest_clusters(images, positions, sizes, clusters)[has_words]
    )
    leaves = positions[is_leaf], sizes[is_leaf]
    tree = merge_by_similarity(*leaves)
    return ThemeTree(model, is_leaf, *leaves, *tree, images, threshold)


def _find_background(positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return a mask of the themes that lie near the centroid, and so suit every document alike."""
    squares = np.square(positions - np.average(positions, 0, sizes)).sum(axis=1)
    is_central = squares < _BACKGROUND_RADIUS**2 * np.average(squares, weights=sizes)
    # A subject that dominates the corpus is also near the centroid.
    return is_central & (np.average(is_central, weights=sizes) <= _MAX_BACKGROUND_FRACTION)


def _embed_corpus(counts: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the documents' unit vectors and the words' vectors, in a truncated SVD of tf-idf."""
    tf_idf = TfidfTransformer(sublinear_tf=True)
    weighted = tf_idf.fit_transform(counts.astype(np.float32))
    rank = min(_DIMENSION_COUNT, *counts.shape)
    left, values, right = randomized_svd(weighted, rank, n_iter=4, random_state=0)
    # A second factor of the singular values favours broad contrasts over fine ones. The first
    # axis is about the mean document, so it gets no more weight than the second.
    emphasis = np.minimum(values, values[:2].min())
    right *= emphasis[:, None]
    right *= tf_idf.idf_
    return normalize(left * values * emphasis), np.ascontiguousarray(right.T)
