"""Every method with each type of features."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from tiny_models import save_tiny

import dhdp
import shapemask
from shapemask import as_mask, mask_iou
from shapemask.features import extractors
from shapemask.voting.hypotheses import Matches, compute_frames
from shapemask.voting.pieces import cast_pieces

METHODS = ["dhdp", "thesis-dhdp", "thesis-e1", "thesis-e2", *dhdp.spm.METHODS]


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    directory = tmp_path_factory.mktemp("backbone")
    save_tiny(directory, "resnet")
    return str(directory)


@pytest.fixture
def forward_passes(backbone, monkeypatch):
    """The number of images in each call of the network, once it is loaded."""
    network = type(shapemask.Backbone.find(backbone).load_network())
    sizes, call = [], network.__call__
    monkeypatch.setattr(
        network, "__call__", lambda *args: sizes.append(len(args[1])) or call(*args)
    )
    return sizes


@pytest.fixture(scope="module")
def painted_split(sample_split):
    """The sample with each class's objects in one colour, which even a random network detects."""
    colours = dict(zip(np.unique(sample_split[0].labels), 255 * np.eye(4, 3), strict=True))

    def paint_object(path, mask, label):
        image = shapemask.read_image(path)
        return np.where(as_mask(mask, path)[..., None], colours[label], image).astype(np.uint8)

    return [
        replace(
            dataset,
            images=list(
                map(paint_object, dataset.images, dataset.masks, dataset.labels, strict=False)
            ),
        )
        for dataset in sample_split
    ]


def compute_mean_iou(masks, data):
    true_masks = map(as_mask, data.masks, data.images, strict=True)
    return np.mean(list(map(mask_iou, masks, true_masks, strict=True)))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_a_backbone_and_runs_it_once_per_image(
    method, backbone, painted_split, forward_passes, tmp_path
):
    train, test = painted_split
    classifier = dhdp.make_classifier(method, features=backbone, n_words=100)
    probabilities = classifier.fit(train.images, train.labels, train.masks).predict_proba(
        test.images
    )
    assert sum(forward_passes) == len(train.images) + len(test.images)
    assert np.mean(classifier.classes_[probabilities.argmax(axis=1)] == test.labels) > 0.7
    dhdp.save(classifier, tmp_path / "model")
    assert np.array_equal(dhdp.load(tmp_path / "model").predict_proba(test.images), probabilities)
    with pytest.warns(UserWarning, match="no regions"):
        blank = classifier.predict_proba([np.zeros((40, 40))])
    np.testing.assert_allclose(blank[0], classifier.class_prior_)


@pytest.mark.parametrize("method", ["dhdp", "scspm"])
def test_splits_share_one_pass(method, backbone, sample_directories, forward_passes):
    data = dhdp.load_dataset(*sample_directories)
    dhdp.evaluate(dhdp.make_classifier(method, features=backbone), data, n_splits=2)
    assert sum(forward_passes) == len(data.images)


def record_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)

    def record_call(*args, **kwargs):
        calls.append(args)
        return function(*args, **kwargs)

    monkeypatch.setattr(module, name, record_call)
    return calls


@pytest.mark.parametrize(
    ("method", "step", "n_grids"),
    [("dhdp", "enrich_descriptors", 2), ("thesis-e2", "kadir_brady", 1)],
)
def test_an_evaluation_reads_each_image_once_and_describes_it_once_per_grid(
    method, step, n_grids, sample_split, monkeypatch
):
    data = sample_split[1]
    reads, calls = (record_calls(monkeypatch, extractors, name) for name in ("as_image", step))
    dhdp.evaluate(dhdp.make_classifier(method, n_words=10), data, n_train=2, n_splits=2)
    assert len(reads) == len(calls) / n_grids == len(data.images)


@pytest.mark.parametrize(
    ("method", "step", "n_grids", "n_passes"),
    [("dhdp", "enrich_descriptors", 2, 7), ("thesis-e2", "kadir_brady", 1, 1)],
)
def test_the_cache_budget_changes_only_the_amount_of_work(
    method, step, n_grids, n_passes, sample_split, monkeypatch
):
    train, test = (dataset.subset(np.arange(0, len(dataset.images), 3)) for dataset in sample_split)
    calls = record_calls(monkeypatch, extractors, step)
    classifier = dhdp.make_classifier(method, n_words=20)
    expected = classifier.fit(train.images, train.labels, train.masks).predict_proba(test.images)
    assert len(calls) == n_grids * (len(train.images) + len(test.images))

    calls.clear()
    monkeypatch.setattr(extractors.Extractor, "cache_bytes", 0)  # detections are still cached
    uncached = clone(classifier).fit(train.images, train.labels, train.masks)
    assert np.array_equal(uncached.predict_proba(test.images), expected)
    assert len(calls) == n_passes * len(train.images) + n_grids * len(test.images)


def test_a_chosen_coder_is_kept_and_a_misspelt_backbone_fails_early():
    assert dhdp.make_classifier("llc", features="dinov2").coder == "none"
    classifier = dhdp.make_classifier("llc", features="dinov2", coder="llc")
    assert (classifier.coder, classifier.power) == ("llc", 0.5)
    with pytest.raises(ValueError, match="did you mean dinov2"):
        dhdp.make_classifier(features="dinov")


@pytest.mark.parametrize("method", ["dhdp", "spm"])
def test_a_saved_model_finds_its_backbone_or_reports_it_missing_or_changed(
    method, sample_split, tmp_path, monkeypatch
):
    train, test = sample_split
    original_directory, other_directory = tmp_path / "home", tmp_path / "away"
    save_tiny(original_directory / "net", "vit")
    save_tiny(other_directory / "net", "vit", seed=1)
    monkeypatch.chdir(original_directory)
    classifier = dhdp.make_classifier(method, features="net", n_words=30)
    expected = classifier.fit(train.images, train.labels, train.masks).predict_proba(test.images)
    dhdp.save(classifier, tmp_path / "model")

    def load_and_predict():
        return dhdp.load(tmp_path / "model").predict_proba(test.images)

    monkeypatch.chdir(other_directory)  # where the same name means another network
    assert np.array_equal(load_and_predict(), expected)
    shutil.move(original_directory / "net", tmp_path / "net")
    with pytest.raises(ValueError, match="has changed since"):
        load_and_predict()
    monkeypatch.chdir(original_directory)
    with pytest.raises(ValueError, match="backbone is missing"):
        load_and_predict()
    monkeypatch.chdir(tmp_path)
    assert np.array_equal(load_and_predict(), expected)
    save_tiny(tmp_path / "net", "vit", seed=2)
    with pytest.raises(ValueError, match="has changed since"):
        load_and_predict()


@pytest.mark.parametrize(
    ("features", "colour"),
    [("harris-laplace", "grey"), ("kadir-brady", "opponent"), ("dense", "hsv")],
)
def test_themes_and_masks_take_every_detector_and_colour(features, colour, sample_split, tmp_path):
    train, test = sample_split
    settings = {"features": features, "colour": colour}
    classifier = dhdp.make_classifier(
        n_words=60, voter=shapemask.ShapeMaskVoter(**settings), **settings
    )
    dhdp.save(classifier.fit(train.images, train.labels, train.masks), tmp_path / "model")
    loaded = dhdp.load(tmp_path / "model")
    assert loaded.score(test.images, test.labels) > 0.6
    assert compute_mean_iou(loaded.voter_.predict(test.images), test) > 0.45
    grey = shapemask.read_image(test.images[0])[..., 1]
    # With `blend`, HSV would match a grey image only to this sample's grey backgrounds.
    voter = shapemask.ShapeMaskVoter(**settings, blend=False, rejection_rate=0)
    assert voter.fit(train.images, train.masks).predict([grey])[0].any()


def test_a_backbones_pieces_find_the_object(backbone, painted_split):
    train, test = painted_split
    voter = shapemask.ShapeMaskVoter(backbone).fit(train.images, train.masks)
    assert compute_mean_iou(voter.predict(test.images), test) > 0.8
    for settings, cause in ({"rotation": True}, "needs SIFT"), ({"colour": "hsv"}, "uses colour"):
        with pytest.raises(ValueError, match=cause):
            clone(voter).set_params(**settings).fit(train.images, train.masks)


def test_pieces_of_a_mask_reconstruct_it():
    mask = np.zeros((96, 96), np.uint8)
    mask[12:40, 30:80] = 255
    points, frames = compute_frames(shapemask.Regions.from_grid((16, 16), (224, 224)))
    mask_indices, weights = np.zeros(256, np.int32), np.random.default_rng(0).random(256) + 0.1
    canvas, indices = np.zeros((48, 96), np.float32), np.arange(256)
    # From an image of twice the size, in which the object lies 1/8 of the width further right.
    matches = Matches(
        mask_indices,
        2 * points + 0.5 + 0.5j + 56,
        2 * frames,
        points,
        frames,
        weights,
        indices,
        indices,
    )
    cast_pieces(matches, mask[None], np.array([[448, 448]]), (224, 224), canvas)
    np.testing.assert_allclose(canvas, np.roll(mask, -12, axis=1)[::2] / 255, atol=1e-5)


def test_dinov2_recognises_and_outlines_real_objects(real_data):
    try:
        shapemask.Backbone.find("dinov2")
    except ValueError as error:
        pytest.skip(str(error))
    data = dhdp.load_dataset("caltech4")
    results = dhdp.evaluate(dhdp.make_classifier(features="dinov2"), data, 8, 5, 1)
    assert results.mean_class_accuracy >= 0.95
    assert results.mask_iou > 0.8


def test_a_voter_with_invalid_values_is_refused(sample_split, tmp_path):
    train, _ = sample_split
    voter = shapemask.ShapeMaskVoter.thesis(n_neighbours=1).fit(train.images[:3], train.masks[:3])
    with pytest.raises(ValueError, match="`n_neighbours` must be an integer"):
        clone(voter).set_params(n_neighbours=True).fit(train.images[:3], train.masks[:3])
    voter.projection_ = 1e300
    dhdp.save(voter, tmp_path / "model")
    with pytest.raises(ValueError, match="`projection_` must be a NoneType; got float"):
        dhdp.load(tmp_path / "model")
