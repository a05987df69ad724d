import cv2
import numpy as np
import pytest
from scipy import ndimage

from shapemask import Regions
from shapemask.features.sift import dense_sift, sift


def make_texture(shape, blur=2.0, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return np.rint(255 * (noise - noise.min()) / np.ptp(noise)).astype(np.uint8)


def compute_reference_sift(grey, centre, size):
    """Lowe's upright descriptor, pixel by pixel, and its length before normalisation."""
    cell = size / 4
    smoothed = np.pad(ndimage.gaussian_filter(grey / 255, 0.2 * cell), 1, "edge")
    dy, dx = (slope[1:-1, 1:-1] for slope in np.gradient(smoothed))
    direction = np.arctan2(dy, dx) * 4 / np.pi
    y, x = np.indices(grey.shape)
    histogram = np.zeros((4, 4, 8))
    for row, column, octant in np.ndindex(4, 4, 8):
        weights = (
            np.maximum(0, 1 - abs((x - centre[0]) / cell - (column - 1.5)))
            * np.maximum(0, 1 - abs((y - centre[1]) / cell - (row - 1.5)))
            * np.maximum(0, 1 - abs((direction - octant + 4) % 8 - 4))
            * np.exp(-((row - 1.5) ** 2 + (column - 1.5) ** 2) / 8)
        )
        histogram[row, column, octant] = (weights * np.hypot(dx, dy)).sum() / cell
    contrast = np.linalg.norm(histogram)
    clipped = np.minimum(histogram.ravel() / contrast, 0.2)
    return clipped / np.linalg.norm(clipped), contrast


def make_region(shape, centre, scale, angle=0.0):
    upright = Regions.upright(np.array([centre]), scale, shape)
    return Regions(upright.centres, upright.scales, np.float32([angle]), upright.descriptors, shape)


@pytest.mark.nojit
def test_the_default_grid_equals_the_reference_descriptor():
    grey = make_texture((28, 35))
    regions = dense_sift(grey, min_contrast=10)
    assert regions.centres.tolist() == [
        [7.5 + 6 * x, 7.5 + 6 * y] for y in range(3) for x in range(4)
    ]
    for centre, descriptor in zip(regions.centres, regions.descriptors, strict=True):
        expected, contrast = compute_reference_sift(grey, centre, 16)
        np.testing.assert_allclose(descriptor * 10 / contrast, expected, atol=2e-3)


@pytest.mark.parametrize(("size", "step"), [(12, 20), (21.5, 17.3), (40, 25), (64, 13)])
def test_other_sizes_are_close_to_the_reference_descriptor(size, step):
    grey = make_texture((80, 90), blur=size / 8)
    regions = dense_sift(grey, size, step)[:4]
    for centre, descriptor in zip(regions.centres, regions.descriptors, strict=True):
        assert descriptor @ compute_reference_sift(grey, centre, size)[0] > 0.99


def test_detected_and_dense_regions_get_the_same_descriptor():
    grey = make_texture((70, 90))
    regions = Regions.concatenate([dense_sift(grey, 16), dense_sift(grey, 32)])
    np.testing.assert_allclose(sift(grey, regions).descriptors, regions.descriptors, atol=1e-6)


@pytest.mark.nojit
@pytest.mark.parametrize(("angle", "zoom"), [(np.pi / 2, 1), (0.5, 1), (-2.2, 1.4), (0, 2.3)])
def test_a_descriptor_follows_rotation_and_scaling(angle, zoom):
    grey = make_texture((81, 81), blur=2.5)
    warped = cv2.warpAffine(
        grey, cv2.getRotationMatrix2D((40, 40), -np.degrees(angle), zoom), (81, 81)
    )
    before = sift(grey, make_region(grey.shape, (40, 40), 10)).descriptors[0]
    after = sift(warped, make_region(grey.shape, (40, 40), 10 * zoom, angle)).descriptors[0]
    unrelated = sift(grey, make_region(grey.shape, (20, 60), 10)).descriptors[0]
    assert before @ after > 0.96
    assert before @ unrelated < 0.8


def test_low_contrast_descriptors_are_short_and_flat_ones_are_zero():
    grey = make_texture((16, 120))
    grey[:, 40:] //= 32
    grey[:, 80:] = 3
    lengths = np.linalg.norm(dense_sift(grey, step=50, min_contrast=0.1).descriptors, axis=1)
    assert lengths[0] == pytest.approx(1)
    assert 0 < lengths[1] < 0.6
    assert lengths[2] == 0
    assert np.linalg.norm(dense_sift(grey, step=50).descriptors[1]) == pytest.approx(1)


@pytest.mark.parametrize(
    "image", [np.full((40, 40, 3), 9, np.uint8), make_texture((15, 300)), np.eye(2)]
)
def test_blank_thin_and_tiny_images_give_no_regions(image):
    assert dense_sift(image).descriptors.shape == (0, 128)


@pytest.mark.nojit
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 2), (12, 13)])
def test_regions_of_any_size_anywhere_are_safe(shape):
    rng = np.random.default_rng(1)
    regions = Regions(
        rng.uniform(-15, 25, (12, 2)),
        10 ** rng.uniform(-3, 6, 12),
        rng.uniform(-20, 20, 12),
        np.empty((12, 0)),
        shape,
    )
    lengths = np.linalg.norm(sift(rng.integers(256, size=shape), regions).descriptors, axis=1)
    assert (np.isclose(lengths, 1) | (lengths == 0)).all()


def test_bad_arguments_are_refused():
    grey = make_texture((20, 20))
    with pytest.raises(ValueError, match="step"):
        dense_sift(grey, step=0)
    with pytest.raises(ValueError, match="centres"):
        sift(grey, make_region((20, 20), (np.nan, 3), 5))
    with pytest.raises(ValueError, match="positive"):
        sift(grey, make_region((20, 20), (3, 3), 0))
    with pytest.raises(ValueError, match="image_shape"):
        sift(grey, make_region((30, 20), (3, 3), 5))


def test_an_overhanging_grid_runs_from_edge_to_edge_and_contains_the_inner_one():
    image = np.random.default_rng(0).integers(256, size=(40, 48), dtype=np.uint8)
    inner, outer = (dense_sift(image, 16, 4, overhang=flag) for flag in (False, True))
    assert outer.positions[[0, -1]].tolist() == [[0, 0], [1, 1]]
    middle = outer.descriptors.reshape(11, 13, 128)[2:-2, 2:-2]
    np.testing.assert_array_equal(middle.reshape(-1, 128), inner.descriptors)
    assert not len(dense_sift(image[:15], 16, 4, overhang=True))
