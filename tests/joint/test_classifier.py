import numpy as np
import pytest

import dhdp
from shapemask import as_mask, mask_iou


def draw_patch(texture, rng):
    """Return a noisy image with a textured square at a random position, and the square's mask."""
    y, x = np.indices((120, 160))
    mask = (abs(y - rng.integers(45, 75)) < 40) & (abs(x - rng.integers(50, 110)) < 40)
    image = 128 + mask * 80 * np.sin(texture(x, y) / 2) + rng.normal(0, 2, mask.shape)
    return image.astype(np.uint8), mask


def test_each_member_is_reported_alone_and_removed(default_classifier, sample_split):
    _, test = sample_split
    controls = default_classifier.classify_images(test.images).controls
    assert list(default_classifier.member_weights_) == ["image", "foreground", "box", "theme vote"]
    for name in default_classifier.member_weights_:
        assert np.mean(controls[f"{name} alone"] == test.labels) > 0.7
        assert name not in default_classifier.control_weights_[f"without {name}"]
    assert {"no themes", "themes alone", "shuffled themes", "D alone"} < controls.keys()


def test_images_of_no_known_class_get_the_prior_a_warning_and_no_mask():
    rng, textures = np.random.default_rng(0), [lambda x, y: x, lambda x, y: y]
    images, masks = zip(*(draw_patch(texture, rng) for texture in textures * 8), strict=True)
    classifier = dhdp.make_classifier(n_words=50, n_gaussians=8).fit(images, [0, 1] * 8, masks)
    known = [draw_patch(texture, rng)[0] for texture in textures * 2]
    new_images = [*known, draw_patch(lambda x, y: np.hypot(x - 80, y - 60), rng)[0]]
    with pytest.warns(dhdp.UnknownClassWarning, match="image 4: less typical") as warnings:
        probabilities = classifier.predict_proba(new_images)
    assert len(warnings) == 1
    assert probabilities[4] == pytest.approx(0.5, abs=0.02)
    assert np.median(probabilities[:4].max(axis=1)) > 0.9
    assert classifier.score_samples(new_images)[4] == 0
    predicted = classifier.predict_masks(new_images)
    assert [mask.any() for mask in predicted] == [True] * 4 + [False]
    assert predicted[4].shape == (120, 160)


def test_images_of_known_classes_are_typical(default_classifier, sample_split):
    assert 0.25 < default_classifier.score_samples(sample_split[1].images).mean() < 0.75


def test_a_single_class_is_trained_for_its_masks(sample_split, tmp_path):
    train, test = (data.subset(data.labels == sample_split[0].labels[0]) for data in sample_split)
    classifier = dhdp.make_classifier(n_words=50, n_gaussians=8)
    with pytest.raises(ValueError, match="at least two classes; got 1"):
        classifier.fit(train.images, train.labels)
    dhdp.save(classifier.fit(train.images, train.labels, train.masks), tmp_path / "model.dhdp")
    loaded = dhdp.load(tmp_path / "model.dhdp")
    true_masks = map(as_mask, test.masks, test.images, strict=True)
    ious = list(map(mask_iou, loaded.predict_masks(test.images), true_masks, strict=True))
    assert np.median(ious) > 0.6
    assert loaded.predict_proba(test.images).tolist() == [[1]] * len(test.images)


def test_one_image_per_class_is_enough_to_predict_but_not_to_score(sample_split):
    train = sample_split[0].subset(np.unique(sample_split[0].labels, return_index=True)[1])
    classifier = dhdp.make_classifier(n_words=50, n_gaussians=8).fit(train.images, train.labels)
    assert classifier.score(train.images, train.labels) == 1
    with pytest.raises(ValueError, match="needs held-out training images"):
        classifier.score_samples(train.images)
    with pytest.raises(ValueError, match="trained with `masks`"):
        classifier.predict_masks(train.images)


def test_copies_do_not_vouch_for_one_another(sample_split):
    images = list(sample_split[0].images[:6])
    classifier = dhdp.make_classifier(n_words=50, n_gaussians=8)
    bags = classifier.fit_words(images * 2, [0, 1] * 6)
    label_scores = [bag.member_scores[0, index % 2] for index, bag in enumerate(bags)]
    assert np.mean(label_scores) < 0.7  # a copy in the training set would give 1
