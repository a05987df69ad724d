import gc
import pickle
import weakref

import numpy as np
import pytest

from shapemask import Regions, dense_sift
from shapemask.features.cache import FeatureCache, copy_image
from shapemask.features.extraction import map_images, prefetch_regions
from shapemask.features.extractors import SiftSettings, WorkingSize, make_extractor
from shapemask.io.images import zoom_to_longest_side

IMAGES = list(np.random.default_rng(0).integers(256, size=(6, 40, 60, 3), dtype=np.uint8))
EXTRACTOR = make_extractor(
    "dense", settings=SiftSettings(WorkingSize(zoom_to_longest_side, 60), grids=((16, 6),))
)
BYTES_PER_IMAGE = IMAGES[0].nbytes + dense_sift(IMAGES[0]).nbytes


def extract_descriptors(images):
    def get_descriptors(index, image):
        return EXTRACTOR.extract_regions([image])[0].descriptors

    return list(map_images(EXTRACTOR, get_descriptors, images, n_jobs=2))


def get_cached_indices(images):
    return [index for index, image in enumerate(images) if image.entries]


def test_a_full_cache_keeps_its_first_images_and_changes_no_result():
    cache = FeatureCache(2 * BYTES_PER_IMAGE)
    images = cache.attach_images(IMAGES)
    expected = [dense_sift(image).descriptors for image in IMAGES]
    for _ in range(2):
        np.testing.assert_array_equal(extract_descriptors(images), expected)
        assert get_cached_indices(images) == [0, 1]
        assert cache.n_bytes == cache.max_bytes


def test_a_new_fit_evicts_only_the_images_that_it_does_not_use():
    cache = FeatureCache(3 * BYTES_PER_IMAGE)
    images = cache.attach_images(IMAGES)
    extract_descriptors(images)
    extract_descriptors(prefetch_regions(EXTRACTOR, images[2:], n_jobs=1))
    assert get_cached_indices(images) == [2, 3, 4]
    assert cache.n_bytes == cache.max_bytes


def test_entries_are_freed_without_a_garbage_collection():
    images = FeatureCache(2**30).attach_images(IMAGES)
    descriptors = weakref.ref(extract_descriptors(images)[0])
    assert descriptors() is not None
    gc.disable()
    try:
        del images
        assert descriptors() is None
    finally:
        gc.enable()


def test_a_pickled_image_carries_no_other_images_entries():
    images = FeatureCache(2**30).attach_images(IMAGES)
    extract_descriptors(images)
    pickled = pickle.dumps(images[0])
    assert pickle.loads(pickled).entries.keys() == images[0].entries.keys()
    assert len(pickled) < 2 * BYTES_PER_IMAGE


@pytest.mark.parametrize("features", ["dense", "harris-laplace", "kadir-brady"])
def test_mirrored_regions_are_those_of_the_mirror_image(features):
    extractor, image = make_extractor(features, settings=EXTRACTOR.settings), copy_image(IMAGES[0])
    (original,) = extractor.extract_regions([image])
    (mirrored,) = extractor.extract_regions([image], mirrored=True)
    (expected,) = extractor.extract_regions([copy_image(IMAGES[0][:, ::-1])])
    np.testing.assert_array_equal(mirrored.descriptors, expected.descriptors)
    assert mirrored.descriptors.shape[1] == extractor.n_dimensions
    assert not np.array_equal(mirrored.descriptors, original.descriptors)


def test_grid_cells_tile_the_image_in_row_major_order():
    regions = Regions.from_grid((2, 3), (20, 30))
    assert regions.centres.tolist() == [[x, y] for y in (4.5, 14.5) for x in (4.5, 14.5, 24.5)]
    assert regions.scales.tolist() == [5] * 6
