"""A map of the object from pieces of training masks, one around each match."""

import numpy as np

from ..runtime.jit import jit_inline, jit_kernel
from .hypotheses import Matches

_PIECE_RADIUS = 3.0  # in radii of the matched region


@jit_kernel
def cast_pieces(
    matches: Matches,
    masks: np.ndarray,
    source_shapes: np.ndarray,
    target_shape: tuple[int, int],
    canvas: np.ndarray,
) -> None:
    """Fill a zeroed canvas of any resolution with the weighted mean of the pieces, in [0, 1].

    A piece is warped by its match's transform, and its weight falls to 0 at its boundary.
    """
    weight_sums, side = np.zeros_like(canvas), masks.shape[1]
    pixel_y, pixel_x = target_shape[0] / canvas.shape[0], target_shape[1] / canvas.shape[1]
    for match, mask_index in enumerate(matches.mask_indices):
        target, frame = matches.targets[match], matches.target_frames[match]
        source, inverse = matches.sources[match] + 0.5 + 0.5j, matches.source_frames[match] / frame
        height, width = source_shapes[mask_index, 0], source_shapes[mask_index, 1]
        to_mask_y, to_mask_x = side / height, side / width
        radius = _PIECE_RADIUS * abs(frame)
        falloff = 1 / radius**2
        for y in range(*get_pixel_range(target.imag, radius, pixel_y, canvas.shape[0])):
            for x in range(*get_pixel_range(target.real, radius, pixel_x, canvas.shape[1])):
                offset = complex((x + 0.5) * pixel_x - 0.5, (y + 0.5) * pixel_y - 0.5) - target
                window = 1 - falloff * (offset.real * offset.real + offset.imag * offset.imag)
                if window > 0:
                    point = source + inverse * offset
                    row = min(max(int(point.imag * to_mask_y), 0), side - 1)
                    column = min(max(int(point.real * to_mask_x), 0), side - 1)
                    weight = matches.weights[match] * window * window
                    canvas[y, x] += weight * masks[mask_index, row, column]
                    weight_sums[y, x] += weight
    canvas /= 255 * weight_sums + 1e-30


@jit_inline
def get_pixel_range(
    centre: float, radius: float, pixel_size: float, n_pixels: int
) -> tuple[int, int]:
    start, stop = (centre + 0.5 - radius) / pixel_size, (centre + 0.5 + radius) / pixel_size
    return max(int(start + 0.5), 0), min(int(stop + 0.5), n_pixels)
