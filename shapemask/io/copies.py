"""Detection of images that are copies of one another, by content."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import cv2
lazy from scipy.cluster.hierarchy import DisjointSet
lazy from scipy.spatial import KDTree

from ..runtime.parallel import parallel_map
from .images import (
    ImageSource,
    as_grey,
    as_image,
    read_image_shape,
    resize_image,
    zoom_to_longest_side,
)

_THUMBNAIL_SHAPE = (16, 16)
_INDEX_SHAPE = (4, 4)
_NEIGHBOUR_COUNT = 4
_COMPARED_SIDE = 128
_MIN_COMPARED_SIDE = 32  # with fewer pixels, different images can pass the comparison
_LOSSY_SUFFIXES = {".avif", ".jfif", ".jpe", ".jpeg", ".jpg", ".webp"}
# Upper limits on the difference between copies, in grey levels of 255
_MAX_INDEX_DIFFERENCE = 12
_MAX_THUMBNAIL_DIFFERENCE = 8  # the mean
_MAX_LOCAL_DIFFERENCE = 24


class _Pair(NamedTuple):
    """The indices of two images that may be copies, as they are or with the second mirrored."""

    first: int
    second: int
    is_mirrored: bool


def group_copies(
    images: Sequence[ImageSource],
    n_jobs: int | None = 1,
    thumbnails: Sequence[np.ndarray] | None = None,
) -> np.ndarray:
    """Return for each image the index of its first copy, which is its own index if it has none.

    Images with equal pixels are grouped, whatever their formats and metadata. A recompressed or
    resized copy is grouped if it differs little from the original at every position. A left-right
    mirror image counts as a copy.
    `thumbnails` are the results of `read_thumbnail`, if the caller has kept them.
    """
    images = list(images)
    if thumbnails is None:
        thumbnails = list(parallel_map(read_thumbnail, images, n_jobs, "Checking images"))
    if len(images) < 2:
        return np.arange(len(images))
    pairs = _find_similar_pairs(thumbnails)

    groups, first_indices = DisjointSet(range(len(images))), dict[bytes, int]()
    candidates = sorted({index for pair in pairs for index in pair[:2]})
    digests = parallel_map(_hash_pixels, [images[index] for index in candidates], n_jobs)
    for index, digest in zip(candidates, digests, strict=True):
        groups.merge(index, first_indices.setdefault(digest, index))

    pairs = [pair for pair in pairs if not groups.connected(pair.first, pair.second)]
    matches = parallel_map(lambda pair: _is_near_copy(images, pair), pairs, n_jobs)
    for pair, is_match in zip(pairs, matches, strict=True):
        if is_match:
            groups.merge(pair.first, pair.second)
    roots = [groups[index] for index in range(len(images))]
    _, first, inverse = np.unique(roots, return_index=True, return_inverse=True)
    return first[inverse]


def read_thumbnail(image: ImageSource) -> np.ndarray:
    """Return the small RGB array by which `group_copies` finds its candidates."""
    # A JPEG is decoded at a reduced size that still has several pixels per thumbnail pixel.
    pixels = as_image(image, zoom_to_longest_side(2 * _THUMBNAIL_SHAPE[0]))
    return cv2.resize(pixels, _THUMBNAIL_SHAPE, interpolation=cv2.INTER_AREA)


def compute_checksums(thumbnails: Sequence[np.ndarray]) -> np.ndarray:
    """Return a 64-bit hash of each result of `read_thumbnail`, to recognise its image later."""
    digests = (hashlib.sha256(thumbnail.tobytes()).digest()[:8] for thumbnail in thumbnails)
    return np.frombuffer(b"".join(digests), "<i8").astype(np.int64)


def _find_similar_pairs(thumbnails: Sequence[np.ndarray]) -> list[_Pair]:
    """Return a bounded number of candidate pairs per image."""
    points = np.array([resize_image(one.astype(np.float32), _INDEX_SHAPE) for one in thumbnails])
    points, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
    pairs = {_Pair(int(first[point]), index, False) for index, point in enumerate(inverse)}
    tree = KDTree(points.reshape(len(points), -1))
    for is_mirrored, step in ((False, 1), (True, -1)):
        queries = points[:, :, ::step].reshape(len(points), -1)
        _, neighbours = tree.query(
            queries, _NEIGHBOUR_COUNT + 1, p=np.inf, distance_upper_bound=_MAX_INDEX_DIFFERENCE
        )
        for point, rank in np.argwhere(neighbours < len(points)):
            low, high = sorted(first[[point, neighbours[point, rank]]].tolist())
            difference = cv2.absdiff(thumbnails[low], thumbnails[high][:, ::step])
            if difference.mean() <= _MAX_THUMBNAIL_DIFFERENCE:
                pairs.add(_Pair(low, high, is_mirrored))
    return sorted(pair for pair in pairs if pair.first != pair.second)


def _hash_pixels(image: ImageSource) -> bytes:
    """Return a hash that is the same for an image and its mirror image."""
    pixels = as_image(image)
    digest = min(hashlib.sha256(one.data).digest() for one in (pixels, cv2.flip(pixels, 1)))
    return digest + repr(pixels.shape).encode()


def _is_near_copy(all_images: Sequence[ImageSource], pair: _Pair) -> bool:
    images = all_images[pair.first], all_images[pair.second]
    small, large = sorted(map(read_image_shape, images))
    if small == large and not any(map(_is_lossy, images)):
        return False  # neither compression nor resizing explains the difference
    if min(small) < _MIN_COMPARED_SIDE:
        return False
    scale = min(1.0, _COMPARED_SIDE / max(small))
    shape = tuple(max(1, round(side * scale)) for side in small)
    first, second = (_read_smoothed_grey(image, shape) for image in images)
    difference = np.abs(first - (np.fliplr(second) if pair.is_mirrored else second))
    # The limit falls with the contrast, so that images with little content stay distinct.
    return difference.max() < min(_MAX_LOCAL_DIFFERENCE, first.std() / 2)


def _read_smoothed_grey(image: ImageSource, shape: tuple[int, ...]) -> np.ndarray:
    grey = as_grey(as_image(image, zoom_to_longest_side(4 * _COMPARED_SIDE)))
    return cv2.GaussianBlur(resize_image(grey, shape).astype(np.float32), (0, 0), 1)


def _is_lossy(image: ImageSource) -> bool:
    return isinstance(image, str | os.PathLike) and Path(image).suffix.lower() in _LOSSY_SUFFIXES
