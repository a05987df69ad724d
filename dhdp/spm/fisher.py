"""Improved Fisher vectors, over a Gaussian mixture with diagonal covariances.

References
----------
Perronnin, Sánchez and Mensink, "Improving the Fisher kernel for large-scale image
classification", ECCV 2010.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from shapemask import Projection, Regions
from shapemask.features.clustering import find_nearest_centres, fit_projection, learn_centres
from shapemask.runtime.jit import jit_kernel
from shapemask.runtime.threads import limit_threads
from shapemask.runtime.validation import check_array, check_choice, check_number

from .cells import Cells
from .grams import compute_inverse_norms
from .pooling import apply_signed_power

POSITION_DIMENSIONS = 2
KMEANS_ROUNDS = 4

_POSITION_WEIGHT = np.float32(0.5)  # relative to unit descriptors; it affects only k-means
_SCALE_WEIGHT, _SCALE_JITTER = 0.1, 0.02  # per octave; jitter hides a grid's few discrete sizes
_SQRT_HALF = np.float32(0.5**0.5)  # whitens the gradient with respect to a deviation
# A posterior below this fraction of a point's largest is 0, or normalisation would amplify it.
_LOG_THRESHOLD = np.float32(math.log(1e-3))
_SHARPNESS = 0.4  # at 1, in 70 dimensions, nearly every point is assigned to one Gaussian
_MIN_VARIANCE = 1e-2  # of the points' mean variance, so that no Gaussian degenerates


class Mixture(NamedTuple):
    """(gaussians,) weights, and (gaussians, dimensions) means and standard deviations."""

    weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def fit(
        cls, points: np.ndarray, n_gaussians: int, rng: np.random.Generator, n_rounds: int = 6
    ) -> Self:
        """Fit by expectation maximisation from k-means."""
        centres = learn_centres(points, n_gaussians, rng, KMEANS_ROUNDS)
        return cls.fit_from_centres(points, centres, n_rounds)

    @classmethod
    def fit_from_centres(cls, points: np.ndarray, centres: np.ndarray, n_rounds: int = 6) -> Self:
        """Fit by expectation maximisation, with one Gaussian starting at each of `centres`."""
        floor = _MIN_VARIANCE * points.var(axis=0).mean() + np.float32(1e-8)
        with limit_threads():
            residuals = points - centres[find_nearest_centres(points, centres)]
            deviations = np.sqrt(residuals.var(axis=0) + floor) * np.ones_like(centres)
            weights = np.full(len(centres), 1 / len(centres), np.float32)
            mixture = cls(weights, centres, deviations)
            cells = Cells.from_membership(np.ones((1, len(points)), bool))
            for _ in range(n_rounds):
                scores = mixture.score_points(points)
                (sums,), masses = _sum_residuals(mixture, points, scores, cells)
                # The previous parameters act as a prior, so an empty Gaussian stays defined.
                masses += np.float32(0.1)
                shifts, excesses = np.hsplit(sums / masses[:, None], 2)
                variances = mixture.deviations**2 * (1 + excesses / _SQRT_HALF - shifts**2)
                means = mixture.means + mixture.deviations * shifts
                mixture = cls(masses / masses.sum(), means, np.sqrt(np.maximum(variances, floor)))
        return mixture

    def score_points(self, points: np.ndarray, start: int = 0, sharpness: float = 1) -> np.ndarray:
        """Return (points, gaussians) log densities, up to a constant, times `sharpness`.

        `points` may hold only the dimensions from `start`; the parts' scores add up to the whole's.
        """
        dimensions = slice(start, start + points.shape[1])
        means, precisions = self.means[:, dimensions], self.deviations[:, dimensions] ** -2
        constants = (np.log(precisions) - means**2 * precisions).sum(axis=1) / 2
        constants += 0 if start else np.log(self.weights)
        factors = np.column_stack([means * precisions, -precisions / 2, constants])
        return _compute_moments(points) @ (sharpness * factors).astype(np.float32).T

    def pool_points(
        self,
        points: np.ndarray,
        cells: Cells,
        scores: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return (windows, gaussians x 2 x dimensions) Fisher vectors, not yet normalised."""
        scores = self.score_points(points) if scores is None else scores
        sums, _ = _sum_residuals(self, points, scores, cells, weights)
        counts = np.maximum(cells.membership @ cells.sizes, 1)
        sums *= (1 / np.outer(counts, np.sqrt(self.weights)))[..., None].astype(np.float32)
        return sums.reshape(len(sums), -1)

    def check_state(self, n_gaussians: int, n_dimensions: int) -> None:
        """Raise a ValueError unless the arrays have these sizes and the divisors are positive."""
        check_array("the mixture's weights", self.weights, (n_gaussians,))
        check_array("the mixture's means", self.means, (n_gaussians, n_dimensions))
        check_array("the mixture's deviations", self.deviations, (n_gaussians, n_dimensions))
        check_number("the mixture's smallest weight", float(self.weights.min()), 1e-12)
        check_number("the mixture's smallest deviation", float(self.deviations.min()), 1e-12)


class Appearances(NamedTuple):
    """Projected descriptors, and their (regions, gaussians) part of the log densities."""

    points: np.ndarray
    scores: np.ndarray


class FisherCodebook(NamedTuple):
    """Principal components of the descriptors, and a mixture of those and the regions' geometry.

    The geometry is the position and, if the mixture has a dimension for it, the size.
    """

    projection: Projection
    mixture: Mixture

    @classmethod
    def fit(
        cls,
        sample: Sequence[Regions],
        size: int,
        rng: np.random.Generator,
        n_components: int,
        with_scale: bool = False,
    ) -> Self:
        """Learn `size` Gaussians from some regions of each of many images."""
        descriptors = np.concatenate([regions.descriptors for regions in sample])
        projection = fit_projection(descriptors, min(n_components, descriptors.shape[1]))
        points = compute_training_points(sample, projection, rng, with_scale)
        return cls(projection, Mixture.fit(points, size, rng))

    @property
    def has_scale(self) -> bool:
        return self.mixture.means.shape[-1] > self.projection.axes.shape[1] + POSITION_DIMENSIONS

    def pool_regions(self, regions: Regions, cells: Cells, power: float) -> np.ndarray:
        """Return each window's Fisher vector.

        After the signed `power`, each Gaussian's block is scaled to unit length, so that none
        dominates, and then the whole vector is.
        """
        return self.pool_appearances(self.score_appearances(regions), regions, cells, power)

    def score_appearances(self, regions: Regions) -> Appearances:
        """Do the part of `pool_regions` that does not depend on the regions' geometry."""
        points = self.projection(regions.descriptors).astype(np.float32, copy=False)
        return Appearances(points, self.mixture.score_points(points, 0, _SHARPNESS))

    def pool_appearances(
        self,
        appearances: Appearances,
        regions: Regions,
        cells: Cells,
        power: float,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """Finish `pool_regions`, with the geometry of `regions` and optionally their `weights`."""
        geometry, start = _describe_geometry(regions, self.has_scale), appearances.points.shape[1]
        scores = self.mixture.score_points(geometry, start, _SHARPNESS)
        scores += appearances.scores
        points = np.hstack([appearances.points, geometry])
        vectors = apply_signed_power(
            self.mixture.pool_points(points, cells, scores, weights), power
        )
        blocks = vectors.reshape(len(vectors), len(self.mixture.weights), -1)
        scales = compute_inverse_norms(np.einsum("wkd,wkd->wk", blocks, blocks))
        scales /= np.sqrt(np.maximum(np.count_nonzero(scales, axis=1, keepdims=True), 1))
        blocks *= scales[..., None]
        return blocks.reshape(vectors.shape)

    def check_state(
        self, size: int, n_dimensions: int, n_components: int, with_scale: bool = False
    ) -> None:
        """Raise a ValueError unless the arrays have these sizes."""
        check_choice("a codebook's field types", tuple(map(type, self)), [(Projection, Mixture)])
        self.projection.check_shapes(n_dimensions)
        check_array("the projection's axes", self.projection.axes, (None, n_components))
        self.mixture.check_state(size, n_components + POSITION_DIMENSIONS + with_scale)


def compute_training_points(
    sample: Sequence[Regions], projection: Projection, rng: np.random.Generator, with_scale: bool
) -> np.ndarray:
    """Return a row for each region: its projected descriptor, x, y and optionally its size."""
    with limit_threads():
        appearances = projection(np.concatenate([regions.descriptors for regions in sample]))
    geometry = np.concatenate([_describe_geometry(regions, with_scale) for regions in sample])
    points = np.hstack([appearances, geometry], dtype=np.float32)
    if with_scale:
        points[:, -1] += rng.normal(0, _SCALE_JITTER, len(points))
    return points


def _describe_geometry(regions: Regions, with_scale: bool) -> np.ndarray:
    columns = [_POSITION_WEIGHT * (regions.positions - 0.5)]
    if with_scale:
        relative_scales = regions.scales / math.sqrt(math.prod(regions.image_shape))
        columns.append(_SCALE_WEIGHT * np.log2(10 * relative_scales)[:, None])
    return np.hstack(columns, dtype=np.float32)


@jit_kernel
def _compute_moments(points: np.ndarray) -> np.ndarray:
    """Return rows of x, x² and 1, in which a Gaussian's log density is linear."""
    n = points.shape[1]
    moments = np.ones((len(points), 2 * n + 1), np.float32)
    for row in range(len(points)):
        firsts, seconds = moments[row, :n], moments[row, n:]
        for d in range(n):
            firsts[d], seconds[d] = points[row, d], points[row, d] * points[row, d]
    return moments


def _sum_residuals(
    mixture: Mixture,
    points: np.ndarray,
    scores: np.ndarray,
    cells: Cells,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return posterior-weighted sums of z and (z² - 1) / √2, where z is a whitened residual.

    The sums are (windows, gaussians, 2 x dimensions). The second result is each Gaussian's mass.
    """
    weights = np.ones(len(points), np.float32) if weights is None else weights.astype(np.float32)
    return _accumulate_windows(mixture, points, *_select_posteriors(scores, weights), cells)


@jit_kernel
def _select_posteriors(
    scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each Gaussian's number of significant posteriors, their points and weighted values."""
    n_points, n_gaussians = scores.shape
    counts, selected = np.zeros(n_gaussians, np.int64), np.empty(n_gaussians + 1, np.uint32)
    indices = np.empty((n_gaussians, n_points), np.uint32)
    densities = np.empty(n_gaussians, np.float32)
    posteriors = np.empty((n_gaussians, n_points), np.float32)
    for point in range(n_points):
        row, largest, count, total = scores[point], scores[point, 0], 0, np.float32(0)
        for k in range(n_gaussians):
            largest = row[k] if row[k] > largest else largest
        for k in range(n_gaussians):  # without a branch, which would often be mispredicted
            selected[count] = k
            count += row[k] - largest > _LOG_THRESHOLD
        for rank in range(count):
            densities[rank] = math.exp(row[selected[rank]] - largest)
            total += densities[rank]
        gain = weights[point] / total
        for rank in range(count):
            k = selected[rank]
            indices[k, counts[k]], posteriors[k, counts[k]] = point, densities[rank] * gain
            counts[k] += 1
    return counts, indices, posteriors


@jit_kernel
def _accumulate_windows(
    mixture: Mixture,
    points: np.ndarray,
    counts: np.ndarray,
    indices: np.ndarray,
    posteriors: np.ndarray,
    cells: Cells,
) -> tuple[np.ndarray, np.ndarray]:
    """Process one Gaussian at a time, so that its sums for all cells stay in cache."""
    (n_gaussians, n), (n_windows, n_cells) = mixture.means.shape, cells.membership.shape
    sums = np.zeros((n_windows, n_gaussians, 2 * n), np.float32)
    masses, cell_sums = np.zeros(n_gaussians, np.float32), np.empty((n_cells, 2 * n), np.float32)
    for k in range(n_gaussians):
        means, inverses = mixture.means[k], np.float32(1) / mixture.deviations[k]
        is_used = np.zeros(n_cells, np.bool_)
        cell_sums[:] = 0
        for entry in range(counts[k]):
            point, weight = points[indices[k, entry]], posteriors[k, entry]
            cell = cells.region_cells[indices[k, entry]]
            firsts, seconds = cell_sums[cell, :n], cell_sums[cell, n:]
            for d in range(n):
                z = (point[d] - means[d]) * inverses[d]
                firsts[d] += weight * z
                seconds[d] += weight * _SQRT_HALF * (z * z - np.float32(1))
            masses[k] += weight
            is_used[cell] = True
        for window in range(n_windows):
            window_sums = sums[window, k]
            for cell in range(n_cells):
                if is_used[cell] and cells.membership[window, cell]:
                    row = cell_sums[cell]
                    for d in range(2 * n):
                        window_sums[d] += row[d]
    return sums, masses
