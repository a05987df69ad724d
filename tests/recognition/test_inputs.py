"""Training data as users supply it: table columns, masks with void pixels, and copies."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import dhdp
from dhdp.recognition import classifier as classifier_module
from shapemask import ShapeMaskVoter, as_mask, read_image
from shapemask.io import copies

VOID = 255


@pytest.fixture(scope="module")
def data(sample_split):
    """Three images of each class."""
    return sample_split[1]


@pytest.fixture
def frame(data):
    """A shuffled table, in which one image has no mask."""
    paths, masks = list(map(str, data.images)), [None, *map(str, data.masks[1:])]
    table = pd.DataFrame({"path": paths, "label": data.labels, "mask": masks})
    return table.sample(frac=1, random_state=0)


def test_series_are_read_by_position(frame, data):
    rows = frame.index.tolist()
    images, labels = [data.images[row] for row in rows], data.labels[rows]
    masks = [data.masks[row] if row else None for row in rows]
    classifier = dhdp.make_classifier("thesis-e2", n_words=10)
    expected = clone(classifier).fit(images, labels, masks).predict_proba(images)
    classifier.fit(frame["path"], frame["label"], frame["mask"])
    np.testing.assert_array_equal(classifier.predict_proba(frame["path"]), expected)
    voter = ShapeMaskVoter.thesis().fit(frame["path"], frame["mask"], frame["label"])
    np.testing.assert_equal(voter.exemplars_, classifier.voter_.exemplars_)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, " "])
def test_a_missing_label_is_reported_with_its_position(frame, missing):
    labels = frame["label"].astype(object)
    labels.iloc[4] = missing
    with pytest.raises(ValueError, match=r"missing.* index 4"):
        dhdp.make_classifier().fit(frame["path"], labels)
    with pytest.raises(ValueError, match=r"missing.* index 4"):
        ShapeMaskVoter().fit(frame["path"], frame["mask"], labels)


def test_columns_of_different_lengths_are_refused(frame):
    with pytest.raises(ValueError, match="`masks` must have one entry for each of the 12 images"):
        dhdp.make_classifier().fit(frame["path"], frame["label"], frame["mask"][:5])
    with pytest.raises(ValueError, match=r"`labels` must have one entry .* got 5"):
        ShapeMaskVoter().fit(frame["path"], frame["mask"], frame["label"][:5])


def make_void_masks(data):
    """Return label masks in which the columns from 95 to 104 are void."""
    masks = [as_mask(*pair).astype(np.uint8) for pair in zip(data.masks, data.images, strict=True)]
    for mask in masks:
        mask[:, 95:105] = VOID
    return masks


@pytest.mark.parametrize(
    "voter", [ShapeMaskVoter(), ShapeMaskVoter(pieces=True), ShapeMaskVoter.thesis()]
)
def test_the_voter_indexes_no_region_with_a_void_centre(voter, data):
    def count_void_centres(masks):
        exemplars = voter.fit(data.images, masks).exemplars_
        widths = exemplars.image_shapes[exemplars.mask_indices, 1]
        columns = (exemplars.geometry[:, 0] + 0.5) / widths * masks[0].shape[1]
        return np.count_nonzero((columns > 95.01) & (columns < 104.99))

    masks = make_void_masks(data)
    assert count_void_centres([mask > 0 for mask in masks]) > 0
    assert count_void_centres(masks) == 0


def test_void_pixels_take_the_nearest_label_and_do_not_vote_as_background(data):
    image = read_image(data.images[0])
    mask = np.zeros(image.shape[:2], np.uint8)
    mask[30:120, 40:160] = 1
    with_void = mask.copy()
    with_void[60:90, 80:120] = with_void[:10] = VOID
    expected, actual = (
        ShapeMaskVoter().fit([image], [source]).exemplars_.masks for source in (mask, with_void)
    )
    np.testing.assert_array_equal(actual, expected)


def test_foreground_only_trains_on_no_void_region(data):
    masks = make_void_masks(data)
    classifier = dhdp.make_classifier("thesis-e2", n_words=5)
    bags = classifier.fit_words(data.images, data.labels, masks)
    labels = [bag.regions.sample(mask) for bag, mask in zip(bags, masks, strict=True)]
    assert set(np.concatenate(labels)) == {1}


def test_copies_share_a_calibration_fold(data, tmp_path, monkeypatch):
    image_copies = [
        shutil.copy(path, tmp_path / f"{index}") for index, path in enumerate(data.images)
    ]
    calls = []
    monkeypatch.setattr(classifier_module, "fit_controls", lambda *args: calls.append(args) or {})
    classifier = dhdp.make_classifier("thesis-e1", n_words=10, n_sweeps=1)
    classifier.fit([*data.images, *image_copies], np.tile(data.labels, 2))
    ((_, _, folds, _, _),) = calls
    assert sorted(np.concatenate(folds)) == list(range(24))
    for fold in folds:
        assert set(fold) == set((fold + 12) % 24)


def test_a_copys_mask_does_not_vote_for_a_training_image(data):
    # Only the first image and its copy have masks, so no other mask can vote for these two.
    images = [data.images[0], data.images[3], read_image(data.images[0]), data.images[1]]
    masks = [data.masks[0], None, data.masks[0], None]
    bags = dhdp.make_classifier(n_words=10).fit_words(images, list("abaa"), masks)
    assert [bag.object_map.any() for bag in bags] == [False, True, False, True]


def test_prepared_images_are_decoded_for_the_copy_check_once(data, monkeypatch):
    sources, decode = [], copies.as_image
    monkeypatch.setattr(copies, "as_image", lambda *args: sources.append(args[0]) or decode(*args))
    classifier = dhdp.make_classifier("thesis-e1", n_words=10, n_sweeps=1)
    prepared = classifier.prepare(data.images)
    for _ in range(2):
        classifier.fit(prepared, data.labels)
    assert sorted(sources) == sorted(data.images)
