"""Hypotheses of where a training mask lies in a new image.

Points are complex numbers, x + iy, so a similarity transform is z -> multiplier * z + shift. A
region's frame, its scale times exp(i angle), is the rectification of the thesis's equation 3.15.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..io.regions import Regions
from ..runtime.jit import jit_inline, jit_kernel

_N_REFITS = 3
_POSITION_TOLERANCE = 0.6  # in radii of the matched region
_FRAME_PRECISION = 1 / 0.45**2


def compute_frames(regions: Regions) -> tuple[np.ndarray, np.ndarray]:
    """Return the regions' centres and frames as complex numbers."""
    x, y = regions.centres.T
    frames = regions.scales * np.exp(1j * regions.angles)
    return (x + 1j * y).astype(np.complex64), frames.astype(np.complex64)


class Matches(NamedTuple):
    """Pairs of a training region (the source) and a region of the new image (the target)."""

    mask_indices: np.ndarray
    sources: np.ndarray
    source_frames: np.ndarray
    targets: np.ndarray
    target_frames: np.ndarray
    weights: np.ndarray
    source_indices: np.ndarray
    target_indices: np.ndarray


class Hypotheses(NamedTuple):
    """Training masks, each with a transform into the new image and a weight."""

    mask_indices: np.ndarray
    multipliers: np.ndarray
    shifts: np.ndarray
    weights: np.ndarray

    def select_strongest(self, count: int) -> Hypotheses:
        order = np.argsort(-self.weights, kind="stable")[:count]
        return Hypotheses(*(array[order] for array in self))


def make_match_hypotheses(matches: Matches) -> Hypotheses:
    """Return one hypothesis per match, as the thesis does."""
    multipliers = matches.target_frames / matches.source_frames
    shifts = matches.targets - multipliers * matches.sources
    return Hypotheses(matches.mask_indices, multipliers, shifts, matches.weights)


def discount_repeats(matches: Matches) -> Matches:
    """Down-weight regions that match many in one image, as on a texture; favour large ones."""
    repeats = np.ones(len(matches.weights))
    pair_ids = (
        matches.target_indices * (matches.mask_indices.max(initial=0) + 1) + matches.mask_indices
    )
    for ids in (matches.source_indices, pair_ids):
        _, group, sizes = np.unique(ids, return_inverse=True, return_counts=True)
        repeats *= sizes[group]
    return matches._replace(
        weights=matches.weights * abs(matches.target_frames) ** 0.5 / repeats**0.75
    )


def fit_consensus(
    matches: Matches, rotation: bool, n_transforms: int, max_seeds: int
) -> Hypotheses:
    """Return, for each training mask, the transform on which most of its matches agree.

    Up to `n_transforms` - 1 more transforms put the mask elsewhere, on other objects. Each is
    refitted from the transform of one match, of which a mask tries at most `max_seeds`.
    """
    order = np.lexsort((-matches.weights, matches.mask_indices))
    matches = Matches(*(array.take(order) for array in matches))
    starts = np.flatnonzero(np.diff(matches.mask_indices, prepend=-1))
    fitted = _find_consensus(
        matches, np.append(starts, len(order)), rotation, n_transforms, max_seeds
    )
    mask_indices = np.repeat(matches.mask_indices[starts], n_transforms)
    return Hypotheses(mask_indices, *(array.ravel() for array in fitted))


@jit_kernel
def _find_consensus(
    matches: Matches, starts: np.ndarray, rotation: bool, n_transforms: int, max_seeds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape = len(starts) - 1, n_transforms
    multipliers, shifts = np.ones(shape, np.complex128), np.zeros(shape, np.complex128)
    supports, seed_supports = np.zeros(shape), np.empty(max_seeds)
    seeds = np.empty((max_seeds, 2), np.complex128)  # the multiplier and the shift
    for group in range(shape[0]):
        start, stop = starts[group], starts[group + 1]
        seed_supports[:] = 0
        for seed, match in enumerate(range(start, stop, 1 + (stop - start - 1) // max_seeds)):
            multiplier = complex(matches.target_frames[match] / matches.source_frames[match])
            shift = complex(matches.targets[match] - multiplier * matches.sources[match])
            # One match gives only an approximate scale, so the first tolerance is doubled.
            seed_supports[seed], seeds[seed, 0], seeds[seed, 1] = _refit_transform(
                matches, start, stop, multiplier, shift, 2 * _POSITION_TOLERANCE, rotation
            )
        centre, radius = _measure_sources(matches, start, stop)
        for rank in range(n_transforms):
            best = np.argmax(seed_supports)
            if not seed_supports[best]:
                break
            support, multiplier, shift = 0.0, seeds[best, 0], seeds[best, 1]
            for _ in range(_N_REFITS):
                support, multiplier, shift = _refit_transform(
                    matches, start, stop, multiplier, shift, _POSITION_TOLERANCE, rotation
                )
            supports[group, rank], seed_supports[best] = support, 0
            multipliers[group, rank], shifts[group, rank] = multiplier, shift
            for seed in range(max_seeds):  # discard the seeds that lie on this object
                if seed_supports[seed]:
                    offset = (seeds[seed, 0] - multiplier) * centre + seeds[seed, 1] - shift
                    if _square_modulus(offset) < _square_modulus(multiplier * radius):
                        seed_supports[seed] = 0
    return multipliers, shifts, supports


@jit_inline
def _measure_sources(matches: Matches, start: int, stop: int) -> tuple[complex, float]:
    """Return the centroid of the source regions, and their root mean square distance from it."""
    total, squares = 0j, 0.0
    for match in range(start, stop):
        total += matches.sources[match]
        squares += _square_modulus(matches.sources[match])
        squares += _square_modulus(matches.source_frames[match])
    centre = total / (stop - start)
    return centre, math.sqrt(max(squares / (stop - start) - _square_modulus(centre), 0.0))


@jit_inline
def _refit_transform(
    matches: Matches,
    start: int,
    stop: int,
    multiplier: complex,
    shift: complex,
    position_tolerance: float,
    rotation: bool,
) -> tuple[float, complex, complex]:
    """Return a transform's support, and the least-squares transform of its inliers."""
    support, second_moment, source_sum, target_sum, product = 0.0, 0.0, 0j, 0j, 0j
    position_precision = 1 / position_tolerance**2
    for match in range(start, stop):
        source, target = matches.sources[match], matches.targets[match]
        source_frame, target_frame = matches.source_frames[match], matches.target_frames[match]
        error = _square_modulus(multiplier * source + shift - target) * position_precision
        error += _square_modulus(multiplier * source_frame - target_frame) * _FRAME_PRECISION
        square_radius = _square_modulus(target_frame)
        if error < 9 * square_radius:
            weight = matches.weights[match] * math.exp(-error / (2 * square_radius))
            support += weight
            source_sum += weight * source
            target_sum += weight * target
            product += weight * target * source.conjugate()
            product += weight * target_frame * source_frame.conjugate()
            second_moment += weight * (_square_modulus(source) + _square_modulus(source_frame))
    if support < 1e-100:
        return 0.0, multiplier, shift
    product -= target_sum * source_sum.conjugate() / support
    second_moment -= _square_modulus(source_sum) / support
    fitted = (product if rotation else product.real + 0j) / second_moment
    if _square_modulus(fitted - multiplier) < _square_modulus(multiplier) / 4:
        multiplier = fitted
    return support, multiplier, (target_sum - multiplier * source_sum) / support


@jit_inline
def _square_modulus(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


def warp_mask(
    mask: np.ndarray,
    source_shape: tuple[int, ...],
    multiplier: complex,
    shift: complex,
    target_shape: tuple[int, ...],
    canvas_shape: tuple[int, ...],
) -> np.ndarray:
    """Warp a map of the source image through a transform, onto a map of the target image.

    Either map may have any resolution; the transform is between the images' pixel coordinates.
    """
    multiplier, shift = complex(multiplier), complex(shift)
    real, imaginary = multiplier.real, multiplier.imag
    from_y, from_x = int(source_shape[0]) / mask.shape[0], int(source_shape[1]) / mask.shape[1]
    to_y, to_x = canvas_shape[0] / target_shape[0], canvas_shape[1] / target_shape[1]
    origin = multiplier * complex(from_x - 1, from_y - 1) / 2 + shift + (0.5 + 0.5j)
    affine = [
        [to_x * real * from_x, -to_x * imaginary * from_y, to_x * origin.real - 0.5],
        [to_y * imaginary * from_x, to_y * real * from_y, to_y * origin.imag - 0.5],
    ]
    return cv2.warpAffine(mask, np.array(affine), canvas_shape[1::-1])
