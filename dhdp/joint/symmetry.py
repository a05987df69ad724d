"""The components of a Fisher vector that mirroring its image keeps and negates, from one encoding.

In a symmetric codebook, mirroring a descriptor keeps or negates each principal component, and the
Gaussians in reverse order are their own reflections. Mirroring an image then only reorders its
Fisher vectors' entries and changes some of their signs.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from shapemask import Regions
from shapemask.features.clustering import fit_projection, learn_centres
from shapemask.voting.mirroring import compute_mirror_permutation

from ..spm import FisherCodebook, Windows
from ..spm.fisher import KMEANS_ROUNDS, Mixture, compute_training_points

_GEOMETRY_SIGNS = (-1, 1, 1)  # of x, y and size


def fit_symmetric_codebook(
    sample: Sequence[Regions], size: int, rng: np.random.Generator, n_components: int
) -> FisherCodebook:
    """Learn from SIFT regions and their mirror images. An odd `size` is rounded up."""
    descriptors = np.concatenate([regions.descriptors for regions in sample])
    mirrored = descriptors.take(compute_mirror_permutation(descriptors.shape[1]), axis=1)
    projection = fit_projection(np.vstack([descriptors, mirrored]), n_components)
    points = compute_training_points(sample, projection, rng, with_scale=True)
    signs = _compute_signs(projection.axes)
    # Half of the centres cover one side of the antisymmetric dimension with the most variance.
    points[points[:, signs.argmin()] < 0] *= signs
    centres = learn_centres(points, (size + 1) // 2, rng, KMEANS_ROUNDS)
    points, centres = (np.vstack([rows, rows[::-1] * signs]) for rows in (points, centres))
    return FisherCodebook(projection, Mixture.fit_from_centres(points, centres))


def split_by_symmetry(
    vectors: np.ndarray, codebook: FisherCodebook, windows: Windows
) -> np.ndarray:
    """Change the basis of (windows, width) vectors from a symmetric `codebook`.

    Mirroring the image keeps the first half of each new row, and negates the second half. All inner
    products are doubled.
    """
    signs = _compute_signs(codebook.projection.axes)
    mirrored_boxes = windows.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
    order = cdist(mirrored_boxes, windows.boxes).argmin(axis=1)
    first, second = np.hsplit(vectors.reshape(len(windows), -1, 2 * len(signs)), 2)
    # The gradients with respect to the deviations keep their signs.
    mirrored = second[order, ::-1] * np.concatenate([signs, abs(signs)])
    return np.hstack([first + mirrored, first - mirrored]).reshape(vectors.shape)


def _compute_signs(axes: np.ndarray) -> np.ndarray:
    """Return -1 for each dimension of the mixture that mirroring negates, and 1 for the others."""
    cosines = np.einsum("dc,dc->c", axes, axes[compute_mirror_permutation(len(axes))])
    return np.concatenate([np.copysign(1, cosines), _GEOMETRY_SIGNS], dtype=np.float32)
