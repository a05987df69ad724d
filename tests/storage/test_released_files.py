"""Files saved by every release open with their full content, also after conversion."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import dhdp
import shapemask

RELEASE_1, RELEASE_2, RELEASE_3 = (Path(__file__).parent / f"released/0.{n}.0" for n in (1, 2, 3))
EXPECTED_1 = json.loads((RELEASE_1 / "expected.json").read_text())
EXPECTED_2 = dict(np.load(RELEASE_2 / "expected.npz"))
EXPECTED_3 = dict(np.load(RELEASE_3 / "expected.npz"))
TEST_IMAGES = sorted(RELEASE_2.glob("images/*/004.jpg"))

# Rounding differs between processors, and can move a region to another word.
TOLERANCE = 0.001
BACKBONE_TOLERANCE = 0.005  # some processors run the network in bfloat16


@pytest.fixture(params=["as released", "saved again"])
def load_model(request, tmp_path):
    def load(path):
        model = dhdp.load(path)
        if request.param == "saved again":
            dhdp.save(model, tmp_path / "converted.dhdp")
            model = dhdp.load(tmp_path / "converted.dhdp")
        return model

    return load


def select_expected(prefix):
    values = {
        key.removeprefix(prefix): value
        for key, value in EXPECTED_2.items()
        if key.startswith(prefix)
    }
    assert values
    return values


def assert_masks_match(voter, name, min_iou):
    for mask, expected in zip(voter.predict(TEST_IMAGES), EXPECTED_2[f"{name}/masks"], strict=True):
        assert shapemask.mask_iou(mask, expected) >= min_iou


@pytest.mark.parametrize("name", ["HDP", "DHDP"])
def test_release_1_chains_open_and_continue(load_model, name):
    model = load_model(RELEASE_1 / f"{name}.dhdp")
    assert_allclose(model.components_, EXPECTED_1[name])
    assert model.vocabulary_ == list("abcde")
    assert list(model.set_params(n_sweeps=22).sweeps()) == [21, 22]


@pytest.mark.parametrize("name", ["method-dhdp", "method-thesis-e2", "method-scspm"])
def test_release_1_classifiers_predict_as_they_did(load_model, name):
    model = load_model(RELEASE_1 / f"{name}.dhdp")
    images = [data.chelsea()[::3, ::3], data.coffee()[::4, ::4]]
    assert_allclose(model.predict_proba(images), EXPECTED_1[name], atol=TOLERANCE)
    assert (model.colour, model.backbone_) == ("grey", None)


@pytest.mark.parametrize("name", ["sspm", "fisher", "llc", "spm-arranged", "colour-themes"])
def test_release_2_classifiers_predict_as_they_did(load_model, name):
    model = load_model(RELEASE_2 / f"models/{name}.dhdp")
    assert model.classes_.tolist() == [image.parent.name for image in TEST_IMAGES]
    expected = EXPECTED_2[f"{name}/probabilities"]
    assert_allclose(model.predict_proba(TEST_IMAGES), expected, atol=TOLERANCE)


@pytest.mark.parametrize("name", ["backbone-pyramid", "backbone-themes"])
def test_backbone_classifiers_predict_as_they_did(load_model, name, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.chdir(RELEASE_2)
    model = load_model(RELEASE_2 / f"models/{name}.dhdp")
    expected = EXPECTED_2[f"{name}/probabilities"]
    assert_allclose(model.predict_proba(TEST_IMAGES), expected, atol=BACKBONE_TOLERANCE)
    if name == "backbone-themes":
        assert_masks_match(model.voter_, name, 0.97)


def test_a_searched_arrangement_is_kept(load_model):
    model = load_model(RELEASE_2 / "models/spm-arranged.dhdp")
    assert_array_equal(model.model_.arrangement, EXPECTED_2["spm-arranged/arrangement"])


def test_controls_predict_as_they_did(load_model):
    controls = (
        load_model(RELEASE_2 / "models/colour-themes.dhdp").classify_images(TEST_IMAGES).controls
    )
    np.testing.assert_equal(controls, select_expected("colour-themes/controls/"))


def test_a_voter_predicts_as_it_did(load_model):
    assert_masks_match(load_model(RELEASE_2 / "models/voter.dhdp"), "voter", 0.99)


@pytest.mark.parametrize("name", ["hdp-checkpoint", "dhdp-checkpoint"])
def test_checkpoints_open_in_their_exact_state(load_model, name):
    model, expected = load_model(RELEASE_2 / f"models/{name}.dhdp"), select_expected(f"{name}/")
    assert model.vocabulary_ == expected["vocabulary"].tolist()
    assert any(" " in word for word in model.vocabulary_)  # bigrams
    assert_array_equal(model.counts_.toarray(), expected["counts"])
    assert_array_equal([model.assignments(chain) for chain in (0, 1)], expected["assignments"])
    for key, trace in select_expected(f"{name}/trace/").items():
        assert_array_equal(model.trace_[key], trace)
    assert [sample.sweep for sample in model.chains_[1].samples] == [8, 12, 16]
    # Release 0.2.0 left out the tokens of dead themes; the sizes now add up to the corpus's.
    sizes = expected["theme_sizes_"]
    expected["theme_sizes_"] = sizes * expected["counts"].sum() / sizes.sum()
    for attribute in (key for key in expected if key.endswith("_")):
        assert_allclose(getattr(model, attribute), expected[attribute], rtol=1e-12)
    assert_allclose(model.estimate(1).components, expected["second_chain_components"], rtol=1e-12)
    assert_allclose(model.transform(model.counts_[:4]), expected["transform"], atol=1e-5)


@pytest.mark.parametrize("name", ["hdp-checkpoint", "dhdp-checkpoint"])
def test_checkpoints_resume(load_model, name, tmp_path):
    path = tmp_path / "checkpoint.dhdp"
    path.write_bytes((RELEASE_2 / f"models/{name}.dhdp").read_bytes())
    saved, expected = load_model(path), select_expected(f"{name}/")
    labels = (RELEASE_2 / "labels.txt").read_text().split()
    # A program for release 0.2.0 leaves out the parameters that had their defaults.
    old_defaults = {("start", 400), ("split_merge", 0), ("min_eta", 0.03)}
    model = type(saved)(**dict(saved.get_params().items() - old_defaults))
    dhdp.fit_with_checkpoints(
        model, saved.counts_, labels, saved.vocabulary_, path=path, resume=True
    )

    resumed, previous_trace = dhdp.load(path), expected["trace/log_joint"]  # loading validates it
    trace = resumed.trace_["log_joint"]
    assert trace.shape == (2, 30)
    assert_array_equal(trace[:, : previous_trace.shape[1]], previous_trace)
    # The chains were near equilibrium, so corrupted counts would move the log joint far away.
    assert_allclose(trace[:, -1], previous_trace[:, -1], rtol=0.1)
    assert [sample.sweep for sample in resumed.chains_[0].samples] == [8, 12, 16, 20, 24, 28]


@pytest.mark.parametrize("name", ["evaluation-output", "theme-evaluation-output"])
def test_results_open(name):
    path = RELEASE_2 / name / "results.json"
    results, expected = dhdp.Results.read(path), json.loads(path.read_text())
    assert len(results.splits) == 2
    assert results.mean_class_accuracy == pytest.approx(expected["mean_class_accuracy"])
    assert results.settings == expected["settings"]
    assert dhdp.load(path.with_name("first-split.dhdp")).classes_.tolist() == results.classes


@pytest.mark.parametrize("name", ["joint", "joint-masks", "spm"])
def test_release_3_classifiers_predict_as_they_did(load_model, name):
    model = load_model(RELEASE_3 / f"{name}.dhdp")
    # The limit on an atypical image's probabilities amplifies rounding differences.
    assert_allclose(
        model.predict_proba(TEST_IMAGES), EXPECTED_3[f"{name}/probabilities"], atol=0.02
    )
    assert_allclose(model.score_samples(TEST_IMAGES), EXPECTED_3[f"{name}/typicalities"], atol=0.1)
    if name == "joint-masks":
        masks = model.predict_masks(TEST_IMAGES), EXPECTED_3[f"{name}/masks"]
        assert min(map(shapemask.mask_iou, *masks, strict=True)) > 0.95


def test_a_release_3_vectorizer_counts_the_same_words(load_model):
    counts = load_model(RELEASE_3 / "vectorizer.dhdp").transform(TEST_IMAGES).toarray()
    assert_allclose(counts, EXPECTED_3["vectorizer/counts"], atol=3)


def test_a_release_3_bursty_chain_opens_and_continues(load_model):
    model = load_model(RELEASE_3 / "bursty-hdp.dhdp")
    assert_allclose(model.components_, EXPECTED_3["bursty-hdp/components"])
    assert_array_equal(model.trace_["log_joint"], EXPECTED_3["bursty-hdp/log_joint"])
    assert list(model.set_params(n_sweeps=22).sweeps()) == [21, 22]


def test_release_3_results_open():
    path = RELEASE_3 / "results.json"
    results, expected = dhdp.Results.read(path), json.loads(path.read_text())
    assert results.mask_iou == pytest.approx(expected["mask_iou"])
    assert [split.traces for split in results.splits] == [s["traces"] for s in expected["splits"]]
