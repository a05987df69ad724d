"""A map of the objects from whole training masks."""

import numpy as np

from .exemplars import Exemplars
from .hypotheses import Hypotheses, warp_mask


def warp_masks(
    exemplars: Exemplars,
    hypotheses: Hypotheses,
    image_shape: tuple[int, int],
    canvas_shape: tuple[int, ...],
) -> np.ndarray:
    """Return one uint8 layer of `canvas_shape` for each hypothesis."""
    layers = np.empty((len(hypotheses.weights), *canvas_shape), np.uint8)
    for layer, index, multiplier, shift, _ in zip(layers, *hypotheses, strict=True):
        mask, shape = exemplars.get_mask(index)
        layer[:] = warp_mask(mask, shape, multiplier, shift, image_shape, canvas_shape)
    return layers


def stack_layers(layers: np.ndarray, weights: np.ndarray, max_objects: int) -> np.ndarray:
    """Return the weighted sum of the layers, scaled to a maximum of 1.

    The layers that cover the maximum belong to the first object. The others are stacked again to
    find the next object, whose height is raised to its square root.
    """
    weights = weights.astype(np.float32)
    stack = np.einsum("i,ijk->jk", weights, layers)
    if not (peak := stack.max()):
        return stack
    stack /= peak
    remainder = stack
    for _ in range(max_objects - 1):
        y, x = np.unravel_index(remainder.argmax(), stack.shape)
        weights[layers[:, y, x] > 127] = 0
        remainder = np.einsum("i,ijk->jk", weights, layers) / peak
        if not (height := remainder.max()):
            break
        stack = np.maximum(stack, remainder / np.sqrt(height))
    return stack
