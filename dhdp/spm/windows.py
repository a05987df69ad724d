"""The geometry of spatial windows: grids, overlaps, circles, checkerboards and sliding windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapemask import Regions
from shapemask.runtime.validation import check_array, check_choice, check_number

from .parameters import as_tuple

#: Each scheme's default ω.
DEFAULT_OVERLAPS = {"grid": 0.0, "overlap": 0.3, "circle": 0.0, "interleaved": 0.3}
MAX_LAYER = 5
MAX_WINDOWS_PER_SIDE = 2**MAX_LAYER

_EDGE_TOLERANCE = 1e-9  # assigns points on an edge consistently, despite rounding


@dataclass(frozen=True)
class Windows:
    """The areas of an image to pool over.

    Attributes
    ----------
    boxes : (n, 4) array
        Left, top, right and bottom, as fractions of the image's width and height. A box contains
        its left and top edges, so a point lies in one box of a grid.
    layers : (n,) integer array
        The pyramid layer of each window.
    circular : bool
        Whether each window is its box's circumcircle, in pixels, edge included.
    """

    boxes: np.ndarray
    layers: np.ndarray
    circular: bool = False

    def __post_init__(self) -> None:
        check_array("boxes", self.boxes, (None, 4))
        check_array("layers", self.layers, (len(self.boxes),))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: np.ndarray | slice | list[int]) -> Windows:
        return Windows(self.boxes[index], self.layers[index], self.circular)

    def compute_membership(self, regions: Regions) -> np.ndarray:
        """Return (windows, regions) booleans: whether each window contains each region's centre."""
        height, width = regions.image_shape
        x, y = (np.asarray(regions.centres, np.float64).T + 0.5) / [[width], [height]]
        x, y = np.clip(x, 0, 1 - 2 * _EDGE_TOLERANCE), np.clip(y, 0, 1 - 2 * _EDGE_TOLERANCE)
        if self.circular:
            centres, radii = self.compute_circles(regions.image_shape)
            squares = (x * width - centres[:, :1]) ** 2 + (y * height - centres[:, 1:]) ** 2
            return squares <= radii[:, None] ** 2 * (1 + _EDGE_TOLERANCE)
        left, top, right, bottom = self.boxes.T[:, :, None] - _EDGE_TOLERANCE
        return (left <= x) & (x < right) & (top <= y) & (y < bottom)

    def compute_circles(self, image_shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the circumcircles' centres and radii, in pixels from the image's corner."""
        top_left, bottom_right = np.hsplit(self.boxes * np.tile(image_shape[1::-1], 2), 2)
        return (top_left + bottom_right) / 2, np.hypot(*(bottom_right - top_left).T) / 2


def pyramid_windows(
    scheme: str = "grid",
    layers: int | Sequence[int] = (0, 1, 2),
    overlap: float | None = None,
    parity: int = 0,
) -> Windows:
    """Lay out a spatial pyramid, layer by layer and then row by row.

    Parameters
    ----------
    scheme : {"grid", "overlap", "circle", "interleaved"}
        Disjoint boxes (SPM), overlapping boxes (OWSPM), their circumcircles (CWSPM), or every
        other overlapping box, as on a checkerboard (IWSPM).
    layers : int or sequence of int
        The layer or layers to use. Layer l has 2^l windows per side.
    overlap : float, optional
        ω: the fraction of a box that its neighbour covers. The default is 0.3 for "overlap" and
        "interleaved", and 0 for "circle". A grid has none.
    parity : {0, 1}
        Which checkerboard: 0 keeps each layer's top left window. Layer 0 is in both.
    """
    check_choice("windows", scheme, DEFAULT_OVERLAPS)
    check_number("overlap", overlap, 0, 1, optional=True)
    check_number("parity", parity, 0, 1, integer=True)
    if scheme == "grid" and overlap:
        raise ValueError(f"overlap must be 0 or None with windows='grid'; got {overlap}")
    layer_indices = as_tuple("layers", layers)
    for layer in layer_indices:
        check_number("each of layers", layer, 0, MAX_LAYER, integer=True)
    if len(set(layer_indices)) < len(layer_indices):
        raise ValueError(f"layers must be distinct; got {layers!r}")

    omega = DEFAULT_OVERLAPS[scheme] if overlap is None else overlap
    boxes, box_layers = [], []
    for layer in layer_indices:
        side = 1 / (2**layer * (1 - omega) + omega)
        for row, column in np.ndindex(2**layer, 2**layer):
            left, top = column * side * (1 - omega), row * side * (1 - omega)
            boxes.append((left, top, left + side, top + side))
            box_layers.append(layer)
    windows = Windows(np.array(boxes), np.array(box_layers), circular=scheme == "circle")
    if scheme == "interleaved":
        return windows[list(select_checkerboard(layers, parity))]
    return windows


def sliding_windows(size: float = 1 / 3, step: float = 1 / 3) -> Windows:
    """Slide one window over the image, row by row (Lim and Tay).

    Parameters
    ----------
    size : float
        The window's sides, as a fraction of the image's width and height.
    step : float
        The fraction of the window by which it moves. It is rounded so that the last window ends at
        the image's edge. Both 1/2 give the paper's method A, 3 x 3; both 1/3 its B, 7 x 7.
    """
    check_number("window_size", size, 1 / MAX_WINDOWS_PER_SIDE, 1)
    check_number("window_step", step, 1e-3, MAX_WINDOWS_PER_SIDE)
    count = 1 if size == 1 else 1 + max(1, round((1 - size) / (size * step)))
    check_number("the number of sliding windows per side", count, 1, MAX_WINDOWS_PER_SIDE)
    corners = np.linspace(0, 1 - size, count)[np.indices((count, count)).reshape(2, -1).T[:, ::-1]]
    return Windows(np.hstack([corners, corners + size]), np.zeros(count * count, int))


def select_checkerboard(layers: int | Sequence[int], parity: int) -> tuple[int, ...]:
    """Return the indices, in the full pyramid, of a checkerboard's windows."""
    is_selected = [
        layer == 0 or (row + column) % 2 == parity
        for layer in as_tuple("layers", layers)
        for row, column in np.ndindex(2**layer, 2**layer)
    ]
    return tuple(np.flatnonzero(is_selected).tolist())
