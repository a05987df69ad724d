import json
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from command_line import read_tree
from PIL import Image
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier

import dhdp
from dhdp.classification.protocol import ImageClassifier, ImagePrediction
from dhdp.datasets.splits import draw_splits
from dhdp.storage.output_directory import MANIFEST_FILE
from dhdp.workflows.fingerprint import EvaluationInputs, get_versions
from shapemask import Backbone

RELEASED = Path(__file__).parents[1] / "storage/released/0.2.0"
LABELS = np.repeat(["a", "b", "c"], [20, 10, 2])
DATA = dhdp.Dataset([np.full((4, 4), intensity, np.uint8) for intensity in range(32)], LABELS)


class IntensityClassifier(BaseEstimator):
    """Predicts from an image's intensity, and raises KeyboardInterrupt after `remaining_fits`."""

    remaining_fits = np.inf

    def __init__(self, shift=0):
        self.shift = shift

    def fit(self, images, y):
        IntensityClassifier.remaining_fits -= 1
        if IntensityClassifier.remaining_fits < 0:
            raise KeyboardInterrupt
        self.classes_, self.seen_ = np.unique(y), {image[0, 0] for image in images}
        return self

    def predict_proba(self, images):
        assert not self.seen_ & {image[0, 0] for image in images}
        return np.eye(3)[[(image[0, 0] + self.shift) % 3 for image in images]]


def test_splits_are_stratified_disjoint_and_stable():
    splits = draw_splits(LABELS, n_splits=3)
    for train, test in splits:
        assert np.unique(LABELS[train], return_counts=True)[1].tolist() == [14, 7, 1]
        assert sorted([*train, *test]) == list(range(32))
    assert not np.array_equal(splits[0][0], splits[1][0])
    assert np.array_equal(draw_splits(LABELS)[0][0], splits[0][0])
    assert len(draw_splits(LABELS, 1, 4)[0][1]) == 4 + 4 + 1
    with pytest.raises(ValueError, match="class 'c' has 2 images"):
        draw_splits(LABELS, 2)


def test_metrics_equal_their_definitions(tmp_path):
    results = dhdp.evaluate(IntensityClassifier(), DATA, n_splits=3, output=tmp_path)
    confusions = np.zeros((3, 3, 3))
    for confusion, split in zip(confusions, results.splits, strict=True):
        for label, predicted in zip(split.labels, split.predicted, strict=True):
            confusion["abc".index(label), "abc".index(predicted)] += 1
    correct = confusions.diagonal(axis1=1, axis2=2)
    written = json.loads((tmp_path / "results.json").read_text())
    assert written["mean_class_accuracy"] == pytest.approx(
        np.mean(correct / confusions.sum(axis=2))
    )
    assert written["accuracy"] == pytest.approx(correct.sum() / confusions.sum())
    assert np.array_equal(results.confusion, confusions.sum(axis=0))
    assert dhdp.Results.read(tmp_path / "results.json") == results


def test_an_interrupted_evaluation_keeps_its_finished_splits(tmp_path, monkeypatch):
    uninterrupted = dhdp.evaluate(IntensityClassifier(), DATA, n_splits=4)
    monkeypatch.setattr(IntensityClassifier, "remaining_fits", 2)
    with pytest.raises(KeyboardInterrupt):
        dhdp.evaluate(IntensityClassifier(), DATA, n_splits=4, output=tmp_path)
    IntensityClassifier.remaining_fits = 2
    resumed = dhdp.evaluate(IntensityClassifier(), DATA, n_splits=4, output=tmp_path)
    assert resumed.over_splits("per_class") == uninterrupted.over_splits("per_class")
    for changes in ({"classifier": IntensityClassifier(1)}, {"n_train": 1}, {"random_state": 1}):
        with pytest.raises(KeyboardInterrupt):  # the saved splits were not reused
            dhdp.evaluate(
                **{"classifier": IntensityClassifier(), "data": DATA, "output": tmp_path} | changes
            )


def test_test_images_that_copy_training_images_are_left_out(sample_directories, tmp_path):
    data = dhdp.load_dataset(sample_directories[0])
    train = data.subset(range(1, 40))
    Image.open(data.images[5]).save(tmp_path / "converted.png")
    test = dhdp.Dataset(
        [data.images[1], data.images[0], tmp_path / "converted.png"], data.labels[:3]
    )
    with pytest.warns(match="2 of 3 test images are copies"):
        results = dhdp.evaluate(DummyClassifier(), train, test_data=test)
    assert results.splits[0].images == [str(data.images[0])]
    with pytest.raises(ValueError, match="all 39 test images are copies"):
        dhdp.evaluate(DummyClassifier(), train, test_data=train)


def test_copies_are_never_on_both_sides_of_a_split():
    # IntensityClassifier asserts that it predicts no image on which it was trained.
    data = dhdp.Dataset(DATA.images[:12] * 3, np.tile(list("abc"), 12))
    results = dhdp.evaluate(IntensityClassifier(), data, n_splits=5)
    assert [len(split.images) for split in results.splits] == [9] * 5


def test_void_pixels_are_not_scored():
    class LeftHalfClassifier(ImageClassifier):
        n_jobs = 1

        def fit(self, images, y, masks=None, background=None):
            self._fit_classes(y, len(images))
            return self

        def _predict_images(self, images, controls):
            object_map = np.repeat(np.float32([[1, 1, 0, 0]]), 4, axis=0)
            return (ImagePrediction(image, self.class_prior_, {}, object_map) for image in images)

    mask = np.repeat(np.uint8([[1, 255, 0, 0]]), 4, axis=0)
    data = dhdp.Dataset(DATA.images, LABELS, [mask] * len(LABELS))
    assert dhdp.evaluate(LeftHalfClassifier(), data).mask_iou == 1


def test_fewer_splits_keep_the_finished_ones(tmp_path, monkeypatch):
    expected = dhdp.evaluate(IntensityClassifier(), DATA, n_splits=3, output=tmp_path)
    before = read_tree(tmp_path)
    monkeypatch.setattr(IntensityClassifier, "remaining_fits", 0)
    with pytest.warns(match="keeps all its 3 finished splits"):
        results = dhdp.evaluate(IntensityClassifier(), DATA, n_splits=2, output=tmp_path)
    assert results.splits == expected.splits[:2]
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize("shift, reused_count", [(0, 1), (1, 0)])
def test_a_complete_evaluation_stays_until_its_replacement_is_complete(
    tmp_path, monkeypatch, shift, reused_count
):
    dhdp.evaluate(IntensityClassifier(), DATA, output=tmp_path, report=True)
    before = read_tree(tmp_path)
    del before[MANIFEST_FILE]
    expected = dhdp.evaluate(IntensityClassifier(shift), DATA, n_splits=4)
    arguments = {"n_splits": 4, "output": tmp_path, "report": True}

    monkeypatch.setattr(IntensityClassifier, "remaining_fits", 2)
    with pytest.raises(KeyboardInterrupt):
        dhdp.evaluate(IntensityClassifier(shift), DATA, **arguments)
    assert before.items() <= read_tree(tmp_path).items()

    IntensityClassifier.remaining_fits = 2 - reused_count
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("dhdp.plot.report.page.render_html", Mock(side_effect=KeyboardInterrupt))
        dhdp.evaluate(IntensityClassifier(shift), DATA, **arguments)
    assert before.items() <= read_tree(tmp_path).items()

    dhdp.evaluate(IntensityClassifier(shift), DATA, **arguments)
    assert dhdp.Results.read(tmp_path / "results.json").per_class == expected.per_class
    assert "4 of 4" in (tmp_path / "report.html").read_text("utf-8")
    assert {path.name for path in tmp_path.iterdir()} == {*before, MANIFEST_FILE}


def test_new_results_without_a_report_remove_the_old_report(tmp_path):
    dhdp.evaluate(IntensityClassifier(), DATA, output=tmp_path, report=True)
    dhdp.evaluate(IntensityClassifier(), DATA, output=tmp_path)
    assert (tmp_path / "report.html").exists()
    dhdp.evaluate(IntensityClassifier(1), DATA, output=tmp_path)
    assert set(read_tree(tmp_path)) == {"results.json", "predictions.csv", MANIFEST_FILE}


@pytest.mark.parametrize(
    "damage", [{"splits": []}, {"classes": ["a"]}, {"settings": 3}, {"shared_seconds": None}]
)
def test_damaged_results_are_refused_by_name(damage, tmp_path):
    dhdp.evaluate(IntensityClassifier(), DATA, output=tmp_path)
    path = tmp_path / "results.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(ValueError, match=r"results\.json: not the results"):
        dhdp.Results.read(path)


def test_separate_test_data():
    test = dhdp.Dataset(
        [np.full((4, 4), intensity, np.uint8) for intensity in (99, 100)], np.array(["a", "c"])
    )
    assert dhdp.evaluate(IntensityClassifier(), DATA, test_data=test).per_class == {
        "a": [1],
        "c": [0],
    }
    with pytest.raises(ValueError, match="'z' is not among"):
        dhdp.evaluate(
            IntensityClassifier(), DATA, test_data=dhdp.Dataset(test.images, np.array(["a", "z"]))
        )


def test_a_random_state_object_gives_a_recorded_seed():
    results = dhdp.evaluate(IntensityClassifier(), DATA, random_state=np.random.RandomState(3))
    repeated = dhdp.evaluate(IntensityClassifier(), DATA, random_state=results.seed)
    assert repeated.splits[0].predicted == results.splits[0].predicted


def test_another_opencv_version_invalidates_saved_splits(tmp_path, monkeypatch):
    results = dhdp.evaluate(IntensityClassifier(), DATA, output=tmp_path)
    assert results.versions["opencv"] == cv2.__version__
    assert "torch" not in results.versions
    monkeypatch.setattr(IntensityClassifier, "remaining_fits", 0)
    dhdp.evaluate(IntensityClassifier(), DATA, output=tmp_path)
    monkeypatch.setattr(cv2, "__version__", "0.0")
    with pytest.raises(KeyboardInterrupt):
        dhdp.evaluate(IntensityClassifier(), DATA, output=tmp_path)


def test_a_backbone_adds_its_libraries_to_the_versions():
    torch = pytest.importorskip("torch")
    backbone = RELEASED / "tiny-backbone"
    versions = get_versions(dhdp.make_classifier("dhdp", features=str(backbone)))
    assert torch.__version__.startswith(versions["torch"])
    assert versions["transformers"] == pytest.importorskip("transformers").__version__


def test_a_backbones_preprocessing_is_part_of_the_fingerprint(monkeypatch):
    pytest.importorskip("torch")
    classifier = dhdp.make_classifier("scspm", features=str(RELEASED / "tiny-backbone"))
    data = dhdp.load_dataset(RELEASED / "images")
    inputs = EvaluationInputs(classifier, data, draw_splits(data.labels)[0], 0)
    recorded = SimpleNamespace(settings={}, versions={})
    current, backbone = inputs.compute_fingerprint(recorded), Backbone.find(classifier.features)
    monkeypatch.setattr(Backbone, "find", lambda _: backbone._replace(version=1))
    assert inputs.compute_fingerprint(recorded) != current


def test_a_relative_backbone_is_found_from_a_worker_directory(tmp_path, monkeypatch):
    def map_in_another_directory(function, indices, *_):
        with chdir(tmp_path):
            return list(map(function, indices))

    pytest.importorskip("torch")
    monkeypatch.chdir(RELEASED)
    monkeypatch.setattr("dhdp.workflows.evaluation_tasks.map_tasks", map_in_another_directory)
    classifier = dhdp.make_classifier("scspm", features="./tiny-backbone")
    results = dhdp.evaluate(classifier, dhdp.load_dataset(RELEASED / "images"), 3, 1)
    assert len(results.splits[0].predicted) == 3
    assert classifier.features == results.settings["features"] == "./tiny-backbone"
