"""The pooled members of the joint classifier: a ridge regression on the pyramid of each view."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from shapemask import Regions
from shapemask.features.cache import CachedImage
from shapemask.features.extraction import map_images
from shapemask.features.extractors import DenseExtractor, Extractor
from shapemask.features.sift import merge_opposite_directions
from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.threads import limit_threads
from shapemask.runtime.validation import check_choice

from ..classification.ridge import select_ridge_fit
from ..spm import FisherCodebook, WindowModel, pyramid_windows
from ..spm.cells import Cells
from ..spm.encoding import sample_patches
from ..spm.fisher import Appearances
from ..spm.vectors import UnitVectors
from .symmetry import fit_symmetric_codebook, split_by_symmetry
from .views import IMAGE, SIGNED_IMAGE, VIEW_NAMES, select_view

_GRIDS = tuple((size, size / 3) for size in 18 * 2 ** (np.arange(5) / 2))
_WINDOWS = pyramid_windows("overlap")
# A layer has four times the windows of the one above it, and gets only twice its weight.
_WINDOW_WEIGHTS = (2 ** (-_WINDOWS.layers / 2)).astype(np.float32)[:, None]
_N_COMPONENTS, _PATCHES_PER_GAUSSIAN, _MAX_SAMPLED_IMAGES = 64, 500, 300
_FISHER_RIDGE, _CHANNEL_RIDGE = 0.005, 0.02  # of unit vectors
# For the halves from `split_by_symmetry`: from no invariance to mirroring, to nearly complete
_COMPONENT_WEIGHTS = [(1.0, 1.0), (1.0, 0.4), (1.0, 0.1)]


class Member(NamedTuple):
    """One view's classifier. Without a codebook, it max-pools a backbone's channels."""

    view: str
    codebook: FisherCodebook | None
    model: WindowModel

    def check_state(self, n_classes: int, extractor: Extractor) -> None:
        """Raise a ValueError unless the arrays agree with these classes and descriptors."""
        check_choice("view", self.view, VIEW_NAMES)
        check_choice("the type of model", type(self.model), [WindowModel])
        expected = type(None) if extractor.is_semantic else FisherCodebook
        check_choice("the type of codebook", type(self.codebook), [expected])
        width = extractor.n_dimensions
        if self.codebook is not None:
            n_gaussians = np.size(self.codebook.mixture.weights)
            self.codebook.check_state(n_gaussians, width, _N_COMPONENTS, with_scale=True)
            if _is_symmetric(self.view, extractor):
                check_choice("the number of Gaussians modulo 2", n_gaussians % 2, [0])
            width = 2 * self.codebook.mixture.means.size
        self.model.check_state(n_classes, len(_WINDOWS), [width])


@dataclass(frozen=True)
class ViewPooler:
    """Converts an image's regions to the (windows, width) vectors of views with one codebook."""

    extractor: Extractor
    views: Sequence[str]
    codebook: FisherCodebook | None

    def pool_image(self, image: CachedImage, object_map: np.ndarray | None) -> list[np.ndarray]:
        """Return each view's vectors. Fisher vectors are int8, so that thousands fit in memory."""
        (regions,) = self.extractor.extract_regions([image])
        regions = _adapt_descriptors(self.views[0], self.extractor, regions)
        appearances = self.codebook.score_appearances(regions) if self.codebook else None
        return [self._pool_view(name, regions, appearances, object_map) for name in self.views]

    def _pool_view(
        self,
        name: str,
        regions: Regions,
        appearances: Appearances | None,
        object_map: np.ndarray | None,
    ) -> np.ndarray:
        rows, view, weights = select_view(name, regions, object_map)
        cells = Cells.from_membership(_WINDOWS.compute_membership(view))
        if self.codebook is None or appearances is None:
            codes = regions.descriptors[rows] * (1 if weights is None else weights[:, None])
            return cells.pool_codes(codes, mean=False) * _WINDOW_WEIGHTS
        selected = Appearances(*(array[rows] for array in appearances))
        # Small patches outnumber large ones.
        weights = np.sqrt(view.scales) * (1 if weights is None else weights)
        vectors = self.codebook.pool_appearances(selected, view, cells, 1, weights)
        if _is_symmetric(name, self.extractor):
            vectors = split_by_symmetry(vectors, self.codebook, _WINDOWS)
        vectors *= _WINDOW_WEIGHTS
        vectors *= 127 / max(vectors.max(), -vectors.min(), np.float32(1e-12))
        return np.rint(vectors, out=vectors).astype(np.int8)


@dataclass(frozen=True)
class MemberTrainer:
    """Trains members on one set of images. Rows with equal `groups` are held out together."""

    extractor: Extractor
    images: Sequence[CachedImage]
    class_indices: np.ndarray
    groups: np.ndarray
    n_jobs: int | None

    def learn_codebooks(self, n_gaussians: int, seed: int) -> list[Any]:
        """Return the codebook of the view "image", and that of the other views."""
        if self.extractor.is_semantic:
            return [None, None]
        rng, n_patches = np.random.default_rng(seed), _PATCHES_PER_GAUSSIAN * n_gaussians
        sample = sample_patches(
            self.extractor, self.images, n_patches, _MAX_SAMPLED_IMAGES, rng, self.n_jobs
        )

        def fit_codebook(task: tuple[str, np.random.Generator]) -> FisherCodebook:
            inputs = [_adapt_descriptors(task[0], self.extractor, regions) for regions in sample]
            if _is_symmetric(task[0], self.extractor):
                return fit_symmetric_codebook(inputs, n_gaussians, task[1], _N_COMPONENTS)
            return FisherCodebook.fit(inputs, n_gaussians, task[1], _N_COMPONENTS, with_scale=True)

        tasks = list(zip((IMAGE, SIGNED_IMAGE), rng.spawn(2), strict=True))
        return list(parallel_map(fit_codebook, tasks, self.n_jobs))

    def fit_members(
        self,
        views: Sequence[str],
        codebook: FisherCodebook | None,
        object_maps: Sequence[np.ndarray | None] | None = None,
    ) -> tuple[list[Member], np.ndarray]:
        """Return a member for each view, and the (images, views, classes) held-out scores."""
        pooler = ViewPooler(self.extractor, views, codebook)

        def pool_image(index: int, image: CachedImage) -> list[np.ndarray]:
            return pooler.pool_image(image, object_maps[index] if object_maps else None)

        rows = map_images(self.extractor, pool_image, self.images, self.n_jobs, "Pooling")
        pooled = _stack_rows(rows, len(self.images))
        with limit_threads():
            fits = map(self._fit_model, views, pooled.swapaxes(0, 1), strict=True)
            models, scores = zip(*fits, strict=True)
        members = [Member(view, codebook, model) for view, model in zip(views, models, strict=True)]
        return members, np.stack(scores, axis=1)

    def _fit_model(self, view: str, pooled: np.ndarray) -> tuple[WindowModel, np.ndarray]:
        """Fit a ridge regression, with the best weight for the features that mirroring negates."""
        candidates = _COMPONENT_WEIGHTS if _is_symmetric(view, self.extractor) else [(1.0,)]
        component_count = len(candidates[0])
        slices = range(len(_WINDOWS) * component_count)
        vectors = UnitVectors(pooled.reshape(len(pooled), len(slices), -1), slices)
        grams = [
            vectors.select_windows(slices[start::component_count]).compute_gram(self.n_jobs)
            for start in range(component_count)
        ]
        ridge = _CHANNEL_RIDGE if self.extractor.is_semantic else _FISHER_RIDGE
        fit = select_ridge_fit(grams, candidates, self.class_indices, self.groups, ridge)
        weights = fit.duals.T.astype(np.float32) @ vectors
        arrangement = np.ones((len(weights), len(_WINDOWS)), bool)
        weights = weights.reshape(*arrangement.shape, component_count, -1)
        weights *= np.array(fit.gram_weights, np.float32)[:, None]
        weights, biases = weights.reshape(*arrangement.shape, -1), fit.biases.astype(np.float32)
        return WindowModel(arrangement, weights, biases, fit.temperature), fit.scores


def make_pooling_extractor(extractor: Extractor) -> Extractor:
    """Return the extractor for pooling, given that for words. Only a dense grid differs.

    Pooling needs patches up to the image's edge, where the outline of a large object lies.
    """
    if not isinstance(extractor, DenseExtractor):
        return extractor
    return replace(extractor, settings=extractor.settings._replace(grids=_GRIDS, overhang=True))


def score_members(
    members: Sequence[Member],
    extractor: Extractor,
    images: Sequence[CachedImage],
    object_maps: Sequence[np.ndarray | None],
) -> np.ndarray:
    """Return the (images, members, classes) scores of members that share a codebook."""
    pooler = ViewPooler(extractor, [member.view for member in members], members[0].codebook)
    pooled = np.array(list(map(pooler.pool_image, images, object_maps, strict=True)))
    return np.stack([member.model.scores(pooled[:, i]) for i, member in enumerate(members)], axis=1)


def _is_symmetric(view: str, extractor: Extractor) -> bool:
    """Return whether the view has a symmetric codebook, which is less accurate if unsigned."""
    return view != IMAGE and extractor.has_sift


def _adapt_descriptors(view: str, extractor: Extractor, regions: Regions) -> Regions:
    """Give the view "image" unsigned gradients, so that its errors differ from the others'."""
    if view == IMAGE and extractor.has_sift:
        return regions.with_descriptors(merge_opposite_directions(regions.descriptors))
    return regions


def _stack_rows(rows: Iterable[list[np.ndarray]], row_count: int) -> np.ndarray:
    """Stack rows as they arrive, so that they are never in memory twice."""
    stacked = np.empty(0)
    for index, row in enumerate(rows):
        if index == 0:
            stacked = np.empty((row_count, *np.shape(row)), row[0].dtype)
        stacked[index] = row
    return stacked
