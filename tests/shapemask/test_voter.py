from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data

from shapemask import Regions, ShapeMaskVoter, as_mask, mask_iou, read_image
from shapemask.voting import hypotheses
from shapemask.voting.hypotheses import Matches, compute_frames
from shapemask.voting.refinement import refine_map

SIZE = 200


def is_in_l_shape(x, y):
    """An L, which no rotation or reflection maps to itself."""
    return (abs(x - 100) < 45) & (abs(y - 100) < 55) & ((x < 95) | (y > 115))


def draw_l_shape(multiplier, shift):
    y, x = np.indices((SIZE, SIZE))
    source_points = (x + 1j * y - shift) / multiplier
    return is_in_l_shape(source_points.real, source_points.imag)


def make_transform(scale, degrees, offset):
    multiplier = scale * np.exp(1j * np.radians(degrees))
    return multiplier, (100 + 100j) * (1 - multiplier) + offset


@pytest.mark.parametrize("scale, degrees, offset", [(1, 0, 17 - 9j), (0.6, 0, 30j), (1.2, 50, -8)])
def test_a_match_warps_the_mask_by_its_transform(scale, degrees, offset):
    multiplier, shift = make_transform(scale, degrees, offset)
    source = replace(Regions.upright([[70, 80]], 10, (SIZE, SIZE)), angles=np.float32([0.3]))
    position = multiplier * (70 + 80j) + shift
    target = Regions.upright([[position.real, position.imag]], 10 * scale, (SIZE, SIZE))
    target = replace(target, angles=source.angles + np.radians(degrees))
    hypothesis = hypotheses.make_match_hypotheses(
        Matches(
            np.zeros(1, int), *compute_frames(source), *compute_frames(target), np.ones(1), [0], [0]
        )
    )
    small_mask = cv2.resize(np.float32(draw_l_shape(1, 0)), (96, 64), interpolation=cv2.INTER_AREA)
    shape = SIZE, SIZE
    warped = hypotheses.warp_mask(
        small_mask, shape, hypothesis.multipliers[0], hypothesis.shifts[0], shape, shape
    )
    assert mask_iou(warped > 0.5, draw_l_shape(multiplier, shift)) > 0.96


@pytest.mark.nojit
@pytest.mark.parametrize("degrees", [0, 35])
def test_agreement_recovers_a_transform_among_outliers(degrees):
    rng, (multiplier, shift) = np.random.default_rng(0), make_transform(1.3, degrees, 12 - 5j)
    sources, outliers = rng.uniform(0, 200, (2, 90, 2)).view(complex)[..., 0]
    targets = np.where(np.arange(90) % 3, outliers, multiplier * sources + shift)
    frames, indices = np.full(90, 8 + 0j), np.arange(90)
    # Frames give the scale only to the nearest half octave.
    matches = Matches(
        np.zeros(90, int),
        sources,
        frames,
        targets,
        frames * multiplier * 1.09,
        np.ones(90),
        indices,
        indices,
    )
    consensus = hypotheses.fit_consensus(
        matches, rotation=degrees != 0, n_transforms=1, max_seeds=24
    )
    assert consensus.multipliers[0] == pytest.approx(multiplier, abs=0.02)
    assert consensus.shifts[0] == pytest.approx(shift, abs=2)


def draw_scene(multiplier, shift, clutter):
    texture = data.astronaut()[::2, ::2][:SIZE, :SIZE]
    matrix = np.array(
        [
            [multiplier.real, -multiplier.imag, shift.real],
            [multiplier.imag, multiplier.real, shift.imag],
        ]
    )
    mask = draw_l_shape(multiplier, shift)
    return np.where(mask[..., None], cv2.warpAffine(texture, matrix, (SIZE, SIZE)), clutter), mask


@pytest.mark.parametrize(
    "voter, scale, degrees, min_iou",
    [
        (ShapeMaskVoter(), 0.8, 0, 0.85),
        (ShapeMaskVoter(rotation=True), 0.9, 70, 0.85),
        (ShapeMaskVoter.thesis(), 1, 0, 0.8),
        (ShapeMaskVoter.thesis(rotation=True), 1, 90, 0.8),
    ],
)
def test_one_training_image_finds_its_moved_object(voter, scale, degrees, min_iou):
    image, mask = draw_scene(1 + 0j, 0j, data.coffee()[:SIZE, :SIZE])
    moved, truth = draw_scene(
        *make_transform(scale, degrees, 24 - 16j), data.rocket()[:SIZE, :SIZE]
    )
    assert mask_iou(mask, truth) < 0.45
    assert mask_iou(voter.fit([image], [mask]).predict([moved])[0], truth) > min_iou


def test_new_objects_are_found_at_the_image_size(default_classifier, sample_split):
    _, test = sample_split
    doubled = [cv2.resize(read_image(path), (400, 300)) for path in test.images]
    truths = [
        as_mask(*pair).repeat(2, 0).repeat(2, 1)
        for pair in zip(test.masks, test.images, strict=True)
    ]
    maps = default_classifier.voter_.predict_proba(doubled)
    assert all(object_map.min() >= 0 and object_map.max() <= 1 for object_map in maps)
    assert (
        np.mean(
            [
                mask_iou(object_map > 0.5, truth)
                for object_map, truth in zip(maps, truths, strict=True)
            ]
        )
        > 0.9
    )


def test_refinement_snaps_to_a_colour_edge():
    truth = draw_l_shape(0.5, 0)[:100, :100]
    image = np.where(truth[..., None], [200, 40, 40], [40, 90, 160]).astype(np.uint8)
    coarse_map = cv2.GaussianBlur(np.float32(np.roll(truth, 5, axis=1)), (0, 0), 6)
    assert (
        mask_iou(refine_map(image, coarse_map) > 0.5, truth)
        > mask_iou(coarse_map > 0.5, truth) + 0.15
    )


def test_a_narrow_gaussian_does_not_underflow(sample_split):
    train, test = sample_split
    voter = ShapeMaskVoter.thesis(sigma=1e-3).fit(train.images, train.masks)
    assert voter.predict_proba(test.images[:1])[0].max() == pytest.approx(1, abs=0.01)


def test_blank_and_thin_images_get_empty_masks(default_classifier):
    images = [np.zeros((50, 70), np.uint8), np.random.default_rng(0).random((1, 900))]
    for image, mask in zip(images, default_classifier.voter_.predict(images), strict=True):
        assert mask.shape == image.shape
        assert not mask.any()


def test_training_without_a_usable_mask_is_refused():
    image = data.coffee()
    with pytest.raises(ValueError, match="no training image has a mask"):
        ShapeMaskVoter().fit([image], [None])
    for voter in (ShapeMaskVoter(), ShapeMaskVoter.thesis()):
        with pytest.raises(ValueError, match="inside"):
            voter.fit([image], [np.zeros(image.shape[:2], bool)])


@pytest.mark.parametrize("sigma", [0, 1e300])
def test_sigma_out_of_range_is_rejected_by_name(sigma):
    with pytest.raises(ValueError, match="`sigma` must be"):
        ShapeMaskVoter(sigma=sigma).fit(["missing.png"], ["absent.png"])
