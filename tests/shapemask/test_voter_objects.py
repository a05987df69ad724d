"""Mirror images, several objects, class weights and images with no known object."""

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage import data

import dhdp
from shapemask import Regions, ShapeMaskVoter, as_mask, mask_iou, read_image, sift
from shapemask.features.cache import copy_image
from shapemask.features.descriptors import enrich_descriptors
from shapemask.voting.hypotheses import compute_frames
from shapemask.voting.matching import Neighbours, build_index
from shapemask.voting.mirroring import canonicalise_descriptors, compute_mirror_permutation
from shapemask.voting.patches import cast_patches, sample_patches
from shapemask.voting.rejection import compute_min_supports
from shapemask.voting.segmentation import segment_image

OBJECT = cv2.resize(data.astronaut()[:280, 100:350], (90, 100), interpolation=cv2.INTER_AREA)
L_SHAPE = np.fromfunction(lambda y, x: (x < 45) | (y > 60), (100, 90))


def draw_objects(background, *corners, shape=L_SHAPE):
    image, mask = background[:180, :320].copy(), np.zeros((180, 320), bool)
    for top, left in corners:
        window = np.s_[top : top + 100, left : left + 90]
        image[window][shape], mask[window] = OBJECT[shape], shape
    return image, mask


def fit_to_one_object(**settings):
    image, mask = draw_objects(data.coffee(), (40, 110))
    return ShapeMaskVoter(**settings).fit([image], [mask])


@pytest.mark.parametrize("colour", ["grey", "opponent"])
def test_the_permutation_gives_the_descriptor_of_the_mirror_image(colour):
    def describe_region(image, x):
        regions = Regions.upright([[x, 49.5]], 10, image.shape)
        return enrich_descriptors(image, sift(image, regions, colour=colour)).descriptors

    original, mirrored = (
        describe_region(OBJECT, 34.5),
        describe_region(OBJECT[:, ::-1].copy(), 54.5),
    )
    assert abs(original - mirrored).max() > 0.1
    permutation = compute_mirror_permutation(original.shape[1])
    np.testing.assert_allclose(original[:, permutation], mirrored, atol=0.01)
    canonical, is_mirrored = canonicalise_descriptors(np.vstack([original, mirrored]))
    np.testing.assert_allclose(*canonical, atol=0.01)
    assert is_mirrored.sum() == 1


def test_a_mirror_image_is_found_only_with_mirror():
    image, mask = (array[:, ::-1] for array in draw_objects(data.rocket(), (60, 30)))
    assert mask_iou(fit_to_one_object().predict([image])[0], mask) > 0.85
    assert mask_iou(fit_to_one_object(mirror=False).predict([image])[0], mask) < 0.7


@pytest.mark.parametrize("blend", [True, False])
def test_max_objects_finds_a_second_object(blend):
    image, mask = draw_objects(data.rocket(), (10, 20), (70, 200))
    one, two = (
        mask_iou(fit_to_one_object(blend=blend, max_objects=count).predict([image])[0], mask)
        for count in (1, 2)
    )
    assert two > max(0.9, one + 0.05)


def test_class_weights_choose_between_two_outlines_of_one_image():
    square = np.ones_like(L_SHAPE)
    image, square_mask = draw_objects(data.coffee(), (40, 110), shape=square)
    l_mask = draw_objects(data.coffee(), (40, 110))[1]
    voter = ShapeMaskVoter().fit([image] * 3, [None, l_mask, square_mask], ["a", "l", "square"])
    assert voter.classes_.tolist() == ["l", "square"]
    copy = copy_image(image)
    votes = voter.collect_votes(copy)
    for weights, expected in ([1, 0], l_mask), ([0, 7], square_mask):
        assert mask_iou(voter.render_map(copy, votes, weights) > 0.5, expected[::2, ::2]) > 0.88
    np.testing.assert_equal(voter.render_map(copy, votes, [0, 0]), voter.compute_object_map(copy))
    assert voter.collect_votes(copy, excluded=[0]).class_support.tolist() == [0, 1]
    assert not voter.compute_object_map(copy, excluded=[0, 1]).any()
    for weights, cause in ([1], r"must have shape \(2,\)"), ([1, -1], "must be at least 0"):
        with pytest.raises(ValueError, match=f"`class_weights` {cause}"):
            voter.render_map(copy, votes, weights)


@pytest.mark.parametrize("has_copies", [False, True])
def test_one_class_keeps_its_masks_and_other_images_get_none(has_copies, sample_split, tmp_path):
    train, test = (split.subset(split.labels == split.labels[0]) for split in sample_split)
    images, masks = (
        list(map(read_image, train.images)),
        list(map(as_mask, train.masks, train.images, strict=True)),
    )
    if has_copies:
        images, masks = (
            arrays + [array[:, ::-1] for array in arrays] for arrays in (images, masks)
        )
    dhdp.save(ShapeMaskVoter(rejection_rate=0.05).fit(images, masks), tmp_path / "voter")
    voter, unknown = dhdp.load(tmp_path / "voter"), [data.brick(), data.grass()]
    assert all(mask.any() for mask in voter.predict(test.images))
    assert not any(object_map.any() for object_map in voter.predict_proba(unknown))
    assert voter.compute_object_map(copy_image(unknown[0])).max() > 0.5
    assert voter.set_params(rejection_rate=0).predict(unknown)[0].any()


@pytest.mark.parametrize("n_images, rate", [(100, 0.01), (100, 0.1), (12, 0.01)])
def test_thresholds_reject_about_the_given_rate(n_images, rate):
    rng, rates = np.random.default_rng(0), []

    def draw_supports(count):
        classes = rng.integers(3, size=count)
        return classes, rng.lognormal(2 + classes, 0.2 + 0.2 * classes)

    for _ in range(200):
        thresholds = compute_min_supports(*draw_supports(n_images), 3, rate)
        classes, supports = draw_supports(500)
        rates.append(np.mean(supports < thresholds[classes]))
    assert np.mean(rates) < 1.3 * rate
    assert n_images < 100 or np.mean(rates) > 0.7 * rate


@pytest.mark.nojit
@pytest.mark.parametrize("is_mirrored, angle", [(False, 0), (True, 0), (False, 0.7)])
def test_patches_of_a_mask_reconstruct_it(is_mirrored, angle):
    mask = np.pad(L_SHAPE, 20).astype(np.uint8) * 255
    regions = Regions.from_grid((20, 20), mask.shape)
    regions.angles[:] = angle
    patches = sample_patches(mask[:, ::-1] if is_mirrored else mask, regions)
    points = np.arange(400, dtype=np.int32).reshape(20, 20)[:, :: -1 if is_mirrored else 1]
    ones = np.ones((400, 1))
    neighbours = Neighbours(
        mask.shape, *compute_frames(regions), points.reshape(-1, 1), ones, ones == is_mirrored
    )
    assert (
        mask_iou(cast_patches(neighbours, ones, patches, (70, 65)) > 0.5, mask[::2, ::2] > 0) > 0.9
    )


@pytest.mark.nojit
def test_segmentation_follows_texture_where_colour_is_equal():
    truth = np.pad(L_SHAPE, 20)
    checks = np.indices(truth.shape).sum(axis=0) % 2 * 60 - 30
    image = np.repeat(np.uint8(128 + checks * truth)[..., None], 3, axis=2)
    truth = truth[::2, ::2]
    coarse_map = cv2.GaussianBlur(np.float32(np.roll(truth, 4, axis=1)), (0, 0), 5)
    refined = segment_image(image, coarse_map)
    assert mask_iou(refined > 0.5, truth) > mask_iou(coarse_map > 0.5, truth) + 0.05


@pytest.mark.nojit
def test_an_index_of_two_levels_finds_the_nearest_points_of_clusters():
    rng = np.random.default_rng(0)
    centres = rng.integers(-100, 100, (40, 8))
    codes, queries = (
        (centres.repeat(count, 0) + rng.integers(-2, 3, (40 * count, 8))).astype(np.int8)
        for count in (25, 1)
    )
    index, order = build_index(codes, 100, rng, two_levels=True)
    index.check_shapes(8)
    assert np.diff(index.cell_starts).max() < 400
    np.testing.assert_array_equal(index.codes, codes[order])
    _, distances = index.search_neighbours(queries, 1, np.zeros(1000, np.int32), np.zeros(1, bool))
    expected = cdist(queries, codes, "sqeuclidean").min(axis=1) / 127**2
    assert np.isclose(distances.ravel(), expected).mean() > 0.9


def test_changing_blend_after_fit_is_refused():
    with pytest.raises(ValueError, match="`blend` or `pieces` has changed since `fit`"):
        fit_to_one_object(blend=False).set_params(blend=True).predict([OBJECT])


@pytest.mark.parametrize(
    "name, value", [("max_objects", 0), ("rejection_rate", 0.9), ("mirror", "yes"), ("blend", None)]
)
def test_invalid_settings_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"`{name}` must be"):
        ShapeMaskVoter(**{name: value}).fit(["missing.png"], ["absent.png"])
