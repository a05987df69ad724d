import numpy as np
import pytest
from scipy import ndimage
from skimage.color import rgb2hsv

from shapemask import dense_sift, harris_laplace, sift
from shapemask.features.colour import COLOURS, compute_colour_planes

NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(70, 90, 3)), (2, 2, 0))
IMAGE = np.clip(40 + 12 * NOISE / NOISE.std(), 0, 80).astype(np.uint8)
ILLUMINATED = IMAGE * np.array([3, 1, 2], np.uint8) + np.array(
    [10, 150, 40], np.uint8
)  # exact in bytes


def compute_descriptors(image, colour):
    """Return dense and then detected descriptors; low-contrast ones are shorter than 1."""
    options = {"colour": colour, "min_contrast": 0.3}
    region_sets = dense_sift(image, **options), sift(image, harris_laplace(ILLUMINATED), **options)
    assert all(map(len, region_sets))
    return np.vstack([regions.descriptors for regions in region_sets])


def test_planes_follow_their_definitions():
    red, green, blue = np.moveaxis(IMAGE / 255, 2, 0)
    opponent = [
        (red - green) / 2**0.5,
        (red + green - 2 * blue) / 6**0.5,
        (red + green + blue) / 3**0.5,
    ]
    np.testing.assert_allclose(compute_colour_planes(IMAGE, "opponent"), opponent, atol=1e-6)
    hsv = np.moveaxis(rgb2hsv(IMAGE), 2, 0)
    np.testing.assert_allclose(compute_colour_planes(IMAGE, "hsv"), hsv, atol=1e-4)


def test_transformed_colour_alone_ignores_a_gain_and_offset_in_each_channel():
    change = {
        colour: np.abs(
            compute_descriptors(ILLUMINATED, colour) - compute_descriptors(IMAGE, colour)
        ).max()
        for colour in COLOURS
    }
    assert change.pop("transformed") < 1e-5
    assert min(change.values()) > 0.05


def test_transformed_colour_is_the_grey_sift_of_each_channel():
    channel_descriptors = [dense_sift(IMAGE[..., channel]).descriptors for channel in range(3)]
    joined = dense_sift(IMAGE, colour="transformed").descriptors
    np.testing.assert_allclose(joined, np.hstack(channel_descriptors) / 3**0.5, atol=1e-4)


@pytest.mark.parametrize(
    ("colour", "planes"), [("hsv", [0, 0, 1]), ("opponent", [0, 0, 1]), ("transformed", [1, 1, 1])]
)
def test_a_grey_image_gives_its_grey_sift_in_the_brightness_planes(colour, planes):
    grey = IMAGE[..., 0]
    expected = np.kron(planes, dense_sift(grey).descriptors) / 3**0.5
    np.testing.assert_allclose(dense_sift(grey, colour=colour).descriptors, expected, atol=1e-4)


@pytest.mark.parametrize("colour", COLOURS[1:])
def test_colour_describes_an_isoluminant_edge_but_not_a_blank_image(colour):
    image = np.full((32, 32, 3), (150, 0, 0), np.uint8)
    assert dense_sift(image, colour=colour).descriptors.shape == (0, 384)
    image[:, 16:] = 0, 76, 0
    assert not len(dense_sift(image))
    assert dense_sift(image, colour=colour).descriptors.any()
