from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array

from dhdp.spm import pool, pool_feature_map, pyramid_windows
from dhdp.spm.windows import select_checkerboard
from shapemask import Regions

REDUCERS = {
    "max": lambda codes: codes.max(axis=0),
    "max_abs": lambda codes: np.abs(codes).max(axis=0),
    "mean": lambda codes: codes.mean(axis=0),
}


def compute_exact_membership(centres, shape, scheme, layers, omega, parity):
    """Equation 4.2 in rational arithmetic: the points that each window contains."""
    height, width = shape
    points = [(Fraction(x + 0.5), Fraction(y + 0.5)) for x, y in centres.tolist()]
    for layer in layers:
        for row, column in product(range(2**layer), repeat=2):
            if scheme == "interleaved" and layer and (row + column) % 2 != parity:
                continue
            w, h = (side / (2**layer * (1 - omega) + omega) for side in (width, height))
            left, top = column * w * (1 - omega), row * h * (1 - omega)
            yield [
                (x - left - w / 2) ** 2 + (y - top - h / 2) ** 2 <= (w**2 + h**2) / 4
                if scheme == "circle"
                else left <= x < left + w and top <= y < top + h
                for x, y in points
            ]


@pytest.mark.nojit
@pytest.mark.parametrize("n_regions", [0, 4, 150])
@pytest.mark.parametrize(
    ("scheme", "layers", "omega", "parity", "shape"),
    [
        ("grid", (0, 1, 2, 3), "0", 0, (8, 12)),
        ("overlap", (0, 1, 2), "0.3", 0, (17, 31)),
        ("overlap", (2,), "0.5", 0, (10, 5)),
        ("overlap", (1,), "1", 0, (6, 6)),
        ("circle", (0, 1, 2), "0", 0, (12, 16)),
        ("circle", (2, 0), "0.2", 0, (17, 34)),
        ("interleaved", (0, 1, 2), "0.3", 0, (31, 17)),
        ("interleaved", (0, 1, 2), "0.3", 1, (31, 17)),
    ],
)
def test_pooling_equals_a_naive_reference(scheme, layers, omega, parity, shape, n_regions):
    # At these sizes many integer points lie exactly on window edges.
    rng = np.random.default_rng(n_regions)
    centres = rng.integers(0, shape[::-1], (n_regions, 2)) - 0.5
    codes = rng.normal(size=(n_regions, 6)) * (rng.random((n_regions, 6)) < 0.4)
    codes[:, 0] = -1 - rng.random(n_regions)  # a word whose maximum is negative
    regions = Regions.upright(centres, 1, shape)
    windows = pyramid_windows(scheme, layers, float(omega), parity)
    members = list(
        compute_exact_membership(centres, shape, scheme, layers, Fraction(omega), parity)
    )
    assert windows.compute_membership(regions).tolist() == members
    for pooling, reduce in REDUCERS.items():
        expected = [
            reduce(codes[is_member]) if any(is_member) else np.zeros(6) for is_member in members
        ]
        for convert in (np.asarray, csr_array):
            pooled = pool(convert(codes), regions, windows, pooling)
            np.testing.assert_allclose(pooled, expected, atol=1e-5)


def test_grid_contains_every_point_once_per_layer():
    regions = Regions.upright(np.array([[-0.5, -0.5], [7.5, 7.5], [3.5, 3.5], [99, -9]]), 1, (8, 8))
    assert pyramid_windows().compute_membership(regions).sum(axis=0).tolist() == [3, 3, 3, 3]
    assert pyramid_windows("circle", 0).compute_membership(regions).all()


def test_neighbours_overlap_by_omega():
    first, second = pyramid_windows("overlap", 3, 0.35).boxes[:2]
    assert (first[2] - second[0]) / (first[2] - first[0]) == pytest.approx(0.35)


def test_checkerboards_have_eleven_windows_and_intersect_in_the_first():
    even, odd = (select_checkerboard((0, 1, 2), parity) for parity in (0, 1))
    assert (len(even), len(odd), set(even) & set(odd)) == (11, 11, {0})
    np.testing.assert_array_equal(
        pyramid_windows("overlap")[list(odd)].boxes, pyramid_windows("interleaved", parity=1).boxes
    )


def test_feature_map_is_pooled_by_blocks():
    feature_map = np.random.default_rng(0).normal(size=(8, 12, 5))
    expected = feature_map.reshape(4, 2, 4, 3, 5).max(axis=(1, 3)).reshape(16, 5)
    pooled = pool_feature_map(feature_map, pyramid_windows(layers=2), image_shape=(100, 70))
    np.testing.assert_allclose(pooled, expected, rtol=1e-6)


def test_duplicate_sparse_entries_are_summed():
    codes = csr_array((np.array([1.0, 2.0]), np.array([1, 1]), np.array([0, 2])), (1, 2))
    regions = Regions.upright(np.zeros((1, 2)), 1, (4, 4))
    for convert in (codes, coo_array(codes)):
        assert pool(convert, regions, pyramid_windows(layers=0)).tolist() == [[0, 3]]


@pytest.mark.parametrize(
    "settings",
    [
        {"scheme": "hexagon"},
        {"overlap": 0.3},
        {"scheme": "overlap", "overlap": 1.5},
        {"layers": ()},
        {"layers": (1, 1)},
        {"layers": 40},
        {"layers": 1.5},
    ],
)
def test_invalid_windows_are_rejected(settings):
    with pytest.raises(ValueError, match="must be"):
        pyramid_windows(**settings)


def test_codes_must_match_the_regions():
    with pytest.raises(ValueError, match=r"shape \(2, words\); got \(3, 4\)"):
        pool(np.ones((3, 4)), Regions.upright(np.zeros((2, 2)), 1, (4, 4)), pyramid_windows())
