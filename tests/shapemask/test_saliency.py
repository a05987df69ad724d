import cv2
import numpy as np
import pytest
from scipy import ndimage, stats

from shapemask import kadir_brady


def detect_by_brute_force(grey, radii, n_regions):
    height, width = grey.shape
    ys, xs = np.indices(grey.shape)
    candidates = []
    for y, x in np.ndindex(grey.shape):
        fitting = [r for r in radii if r <= min(x, y, width - 1 - x, height - 1 - y)]
        discs = [grey[(xs - x) ** 2 + (ys - y) ** 2 <= r * r] // 16 for r in fitting]
        p = [np.bincount(disc, minlength=16) / len(disc) for disc in discs]
        H = [-np.sum(q[q > 0] * np.log(q[q > 0])) for q in p]
        for i in range(1, len(fitting) - 1):
            if H[i] > max(H[i - 1], H[i + 1]) + 1e-9:
                s, change = fitting[i], (abs(p[i] - p[i - 1]) + abs(p[i + 1] - p[i])).sum() / 2
                candidates.append((-H[i] * s * s / (2 * s - 1) * change, y, x, s))
    selected = []
    for _, y, x, s in sorted(candidates):
        if all((x - a) ** 2 + (y - b) ** 2 > r * r for a, b, r in selected):
            selected.append((x, y, s))
    return selected[:n_regions]


@pytest.mark.parametrize(
    "seed, shape, radii",
    [(0, (30, 41), range(2, 9)), (1, (37, 24), [1, 3, 4, 7, 11]), (2, (12, 300), range(2, 6))],
)
def test_equals_brute_force(seed, shape, radii):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 1.5)
    grey = (255 * (stats.rankdata(noise).reshape(shape) / noise.size) ** 3).astype(np.uint8)
    regions = kadir_brady(grey, radii, 25)
    expected = detect_by_brute_force(grey, list(radii), 25)
    assert len(expected) > 5
    assert np.column_stack([regions.centres, regions.scales]).tolist() == list(map(list, expected))


@pytest.mark.nojit
@pytest.mark.filterwarnings("ignore:overflow")
def test_finds_a_disc_at_the_radius_where_it_is_half_of_the_region():
    image = cv2.circle(np.zeros((25, 27), np.uint8), (14, 12), 5, 255, -1)
    best = kadir_brady(image, range(3, 11), 1)
    assert best.centres[0] == pytest.approx((14, 12), abs=1)
    assert best.scales[0] == pytest.approx(5 * 2**0.5, abs=1)


def test_the_largest_radii_do_not_overflow():
    image = cv2.circle(np.zeros((131, 131), np.uint8), (65, 65), 44, 255, -1)
    best = kadir_brady(image, range(58, 64), 1)
    assert best.scales[0] == 62


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 3), (8, 8)])
def test_tiny_thin_and_blank_images_give_no_regions(shape):
    assert not len(kadir_brady(np.random.default_rng(0).integers(256, size=shape)))
    assert not len(kadir_brady(np.full((60, 60, 3), 7, np.uint8)))


@pytest.mark.parametrize("radii", [[5, 6], [5, 7, 6], [0, 1, 2], [5, 6, 64], [1.5, 2, 3]])
def test_bad_radii_are_refused(radii):
    with pytest.raises(ValueError, match="radi"):
        kadir_brady(np.zeros((50, 50)), radii)
