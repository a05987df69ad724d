import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from shapemask import harris_laplace
from shapemask.features.harris import RADIUS_PER_SIGMA


def draw_blobs(shape, *blobs):
    y, x = np.indices(shape)
    gaussians = (np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * sigma**2)) for a, b, sigma in blobs)
    return np.rint(20 + 220 * sum(gaussians)).astype(np.uint8)


def make_texture(seed, side=200):
    rng = np.random.default_rng(seed)
    noise = sum(
        sigma * ndimage.gaussian_filter(rng.normal(size=(side, side)), sigma) for sigma in (3, 7)
    )
    return np.clip(128 + 40 * noise / noise.std(), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("sigma", [2.2, 3, 4.5, 7, 11])
@pytest.mark.parametrize("dark", [False, True])
def test_a_blob_is_found_at_its_centre_and_its_sigma(sigma, dark):
    image = draw_blobs((128, 150), (70.3, 61.6, sigma))
    strongest = harris_laplace(255 - image if dark else image, n_regions=1)
    np.testing.assert_allclose(strongest.centres, [[70.3, 61.6]], atol=0.1 * sigma)
    np.testing.assert_allclose(strongest.scales / RADIUS_PER_SIGMA, sigma, rtol=0.1)


def test_stronger_points_come_first_and_the_threshold_drops_the_weak():
    image = draw_blobs((100, 200), (150, 50, 4)) // 2 + draw_blobs((100, 200), (50, 50, 4)) // 12
    assert harris_laplace(image, threshold=0.003).centres.round().tolist() == [[150, 50], [50, 50]]
    assert harris_laplace(image, threshold=0.03).centres.round().tolist() == [[150, 50]]


@pytest.mark.parametrize(("degrees", "zoom"), [(30, 1), (90, 1), (0, 0.7), (0, 1.4), (50, 0.8)])
def test_points_follow_a_rotation_and_a_scaling(degrees, zoom):
    image = make_texture(0)
    matrix = cv2.getRotationMatrix2D((100, 100), degrees, zoom)
    warped = cv2.warpAffine(image, matrix, (200, 200), None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
    before, after = harris_laplace(image), harris_laplace(warped)
    before = before[(np.hypot(*(before.centres - 100).T) < 60) & (before.scales > 15)]
    is_near = cdist(before.centres @ matrix[:, :2].T + matrix[:, 2], after.centres) < 1.5
    has_same_scale = np.abs(np.log(zoom * before.scales[:, None] / after.scales)) < 0.25
    assert len(before) > 20
    assert (is_near & has_same_scale).any(axis=1).mean() > 0.75


def test_a_straight_edge_gives_no_regions():
    assert not len(harris_laplace(np.repeat([[0] * 40 + [255] * 40], 80, axis=0).astype(np.uint8)))


def test_a_square_gives_its_four_corners():
    image = np.zeros((120, 120), np.uint8)
    image[30:90, 30:90] = 255
    regions = harris_laplace(cv2.GaussianBlur(image, (0, 0), 1.5))
    corners = [[x, y] for x in (29.5, 89.5) for y in (29.5, 89.5)]
    distances = cdist(corners, regions.centres) / (regions.scales / RADIUS_PER_SIGMA)
    assert (distances.min(axis=1) < 2).all()


@pytest.mark.nojit
@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (40, 7)])
def test_an_image_with_a_side_under_eight_pixels_gives_no_regions(shape):
    assert not len(harris_laplace(np.random.default_rng(0).integers(256, size=shape, dtype="u1")))


@pytest.mark.nojit
@pytest.mark.parametrize("shape", [(11, 11), (11, 17), (24, 20)])
def test_a_small_image_gives_its_blob_and_a_blank_one_gives_no_regions(shape):
    centre = shape[1] // 2, shape[0] // 2
    regions = harris_laplace(draw_blobs(shape, (*centre, 1.8)))
    np.testing.assert_allclose(regions.centres, [centre], atol=0.3)
    assert not len(harris_laplace(np.full(shape, 9, np.uint8)))


@pytest.mark.parametrize("settings", [{"n_regions": 0}, {"threshold": 0}, {"threshold": "low"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match="must be"):
        harris_laplace(make_texture(0), **settings)
