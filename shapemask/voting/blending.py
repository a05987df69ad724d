"""The blend of whole masks, which have the object's shape, and patches, which follow its image."""

import numpy as np

from ..io.images import resize_image
from .exemplars import Exemplars
from .hypotheses import Hypotheses
from .matching import Neighbours, compute_gaussian
from .patches import cast_patches
from .stacking import stack_layers, warp_masks

_STACK_STEP, _PATCH_STEP = 2, 3  # pixels of the map per pixel of each component
_STACK_WEIGHT, _PATCH_WEIGHT = 1.1, 0.9
_PATCH_SIGMA = 0.3
_MIN_CLASS_WEIGHT = 0.05  # the other classes' patches still describe the background
_SCALE_PENALTY = 1.5  # per squared logarithm of a hypothesis's scale
_OVERLAP_POWER, _VISIBILITY_POWER = 3, 2


def render_blend(
    exemplars: Exemplars,
    neighbours: Neighbours,
    hypotheses: Hypotheses,
    class_weights: np.ndarray,
    max_objects: int,
    shape: tuple[int, ...],
) -> np.ndarray:
    """Return a map in [0, 1] of the given shape. It is 0 if no hypothesis has weight."""
    if not hypotheses.weights.any():
        return np.zeros(shape, np.float32)
    stack_shape, patch_shape = (
        tuple(-(-side // step) for side in shape) for step in (_STACK_STEP, _PATCH_STEP)
    )
    patch_map = _render_patches(exemplars, neighbours, class_weights, patch_shape)
    layers = warp_masks(exemplars, hypotheses, neighbours.image_shape, stack_shape)
    scores = _score_layers(
        exemplars, hypotheses, layers, resize_image(patch_map, stack_shape), neighbours.image_shape
    )
    stack = stack_layers(layers, hypotheses.weights * scores, max_objects)
    blend = _STACK_WEIGHT * resize_image(stack, shape)
    blend += _PATCH_WEIGHT * resize_image(patch_map, shape)
    return (blend - 0.5).clip(0, 1)


def _render_patches(
    exemplars: Exemplars, neighbours: Neighbours, class_weights: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Return the map of the patches, weighted by their classes and scaled to a maximum of 1."""
    assert exemplars.patches is not None
    class_weights = np.sqrt(class_weights / class_weights.max()) + _MIN_CLASS_WEIGHT
    weights = compute_gaussian(neighbours.distances - neighbours.distances[:, :1], _PATCH_SIGMA)
    weights *= class_weights[exemplars.class_indices][exemplars.mask_indices[neighbours.points]]
    patch_map = cast_patches(neighbours, weights, exemplars.patches, shape)
    return patch_map / patch_map.max()


def _score_layers(
    exemplars: Exemplars,
    hypotheses: Hypotheses,
    layers: np.ndarray,
    patch_map: np.ndarray,
    image_shape: tuple[int, int],
) -> np.ndarray:
    """Favour hypotheses that overlap the patches, lie inside the image and keep their size."""
    target = (2.5 * patch_map - 0.75).clip(0, 1)
    areas = layers.sum(axis=(1, 2), dtype=np.float32) / 255
    intersections = np.einsum("ijk,jk->i", layers, target) / 255
    overlaps = intersections / (areas + target.sum() - intersections + 1e-6)

    indices, scales = hypotheses.mask_indices % len(exemplars.masks), abs(hypotheses.multipliers)
    source_areas = exemplars.masks[indices].mean(axis=(1, 2), dtype=np.float32) / 255
    source_areas *= exemplars.image_shapes[indices].prod(axis=1) / np.prod(image_shape)
    visibilities = np.minimum(areas / target.size / (source_areas * scales**2 + 1e-9), 1)
    scale_priors = np.exp(-_SCALE_PENALTY * np.log(scales) ** 2)
    return overlaps**_OVERLAP_POWER * visibilities**_VISIBILITY_POWER * scale_priors
