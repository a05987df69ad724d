from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage import data

from shapemask import Regions, orientation_histograms
from shapemask.features.cache import copy_image
from shapemask.features.clustering import find_nearest_centres
from shapemask.features.descriptors import compute_box_means
from shapemask.features.extractors import make_extractor
from shapemask.features.orientations import compute_dominant_angles
from shapemask.voting.matching import build_index

CENTRAL_REGION = Regions.upright([[30, 30]], 20, (61, 61))


def make_ramp(degrees):
    y, x = np.indices((61, 61)) - 30
    angle = np.radians(degrees)
    return np.rint(128 + 2.9 * (x * np.cos(angle) + y * np.sin(angle))).astype(np.uint8)


@pytest.mark.parametrize("step", [0, 2, 7, 13])
def test_a_ramp_fills_one_orientation_of_each_quadrant(step):
    quadrants = orientation_histograms(make_ramp(20 * step), CENTRAL_REGION).descriptors.reshape(
        4, 18
    )
    assert quadrants[:, step] == pytest.approx(0.5, abs=0.03)
    assert np.exp(
        1j * compute_dominant_angles(make_ramp(20 * step), CENTRAL_REGION)[0]
    ) == pytest.approx(np.exp(1j * np.radians(20 * step)), abs=0.02)


def test_histograms_are_invariant_when_region_and_image_rotate():
    image = data.camera()[100:161, 200:261]
    rotated = replace(CENTRAL_REGION, angles=np.float32([np.pi / 2]))
    upright = orientation_histograms(image, CENTRAL_REGION).descriptors
    clockwise = orientation_histograms(np.rot90(image, -1), rotated).descriptors
    assert np.linalg.norm(upright - clockwise) < 0.05


def test_flat_regions_give_zeros():
    assert not orientation_histograms(
        np.full((61, 61), 9, np.uint8), CENTRAL_REGION
    ).descriptors.any()


def test_box_means_equal_slices():
    image = data.astronaut()[:40, :50]
    means = compute_box_means(image, np.array([[10.5, 20.5], [47.5, 3.5]]), np.array([4, 2]))
    np.testing.assert_allclose(
        means, [image[17:25, 7:15].mean((0, 1)), image[2:6, 46:].mean((0, 1))]
    )


def test_rich_descriptors_encode_colour():
    grey = cv2.cvtColor(data.camera()[100:180, 200:280], cv2.COLOR_GRAY2RGB)
    images = copy_image(grey), copy_image(grey // np.uint8([1, 2, 2]))
    plain, tinted = make_extractor("dense").extract_regions(images)
    assert len(np.unique(plain.scales)) == 5
    assert not plain.descriptors[:, 129::3].any()
    assert (tinted.descriptors[:, 129::3] > 0).all()  # towards red


@pytest.mark.nojit
def test_searches_equal_exhaustive_ones():
    rng = np.random.default_rng(0)
    codes, queries = (rng.integers(-127, 128, (n, 8)).astype(np.int8) for n in (60, 9))
    assert np.array_equal(
        find_nearest_centres(queries, np.float32(codes)), cdist(queries, codes).argmin(1)
    )
    index, _ = build_index(codes, 1000, rng)
    groups = np.arange(60, dtype=np.int32) % 3
    neighbours, distances = index.search_neighbours(queries, 4, groups, np.arange(3) == 1)
    expected = np.where(groups == 1, np.inf, cdist(queries, index.codes, "sqeuclidean"))
    assert np.array_equal(neighbours, np.argsort(expected)[:, :4])
    np.testing.assert_allclose(distances, np.sort(expected)[:, :4] / 127**2)
