from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import dhdp
from dhdp.spm import METHODS, PyramidClassifier
from shapemask.features import extractors
from shapemask.features.evidence import NoEvidenceWarning

CORNERS = {"top left": (18, 18), "top right": (18, 60), "bottom left": (60, 18)}


def draw_scenes(per_class, seed):
    """Every class shows the same stripes on noise, so only their position identifies the class."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(list(CORNERS), per_class)
    images = []
    for label in labels:
        image, (top, left) = rng.uniform(110, 140, (96, 96)), CORNERS[label]
        image[top : top + 18, left : left + 18] += 80 * np.sin(np.arange(18) + rng.uniform(0, 6))
        images.append(image.astype(np.uint8))
    return images, labels


TRAIN, TEST, BACKGROUND = draw_scenes(8, 0), draw_scenes(10, 1), draw_scenes(2, 2)[0]


def make_pyramid(**settings):
    return PyramidClassifier(**{"n_words": 16, **settings})


def record_calls(monkeypatch, name):
    monkeypatch.setattr(extractors, name, mock := Mock(wraps=getattr(extractors, name)))
    return mock.call_args_list


@pytest.fixture(scope="module")
def fitted():
    return make_pyramid().fit(*TRAIN)


@pytest.mark.parametrize(
    "settings",
    [
        *(row | {"n_words": 16} for row in METHODS.values()),
        {"n_words": (16, 8)},
        {"windows": "overlap"},
        {"windows": "circle", "layers": (1, 3)},
        {"windows": "interleaved"},
        {"windows": "interleaved", "arrange": "linear"},
        {"arrange": "greedy"},
        {"arrange": "swap"},
        {"arrange": "per-class"},
    ],
    ids=str,
)
def test_every_variant_discriminates_by_position(settings):
    assert make_pyramid(**settings).fit(*TRAIN).score(*TEST) > 0.9


@pytest.mark.parametrize("method", ["sspm", "fisher"])
def test_ensemble_round_trips_and_does_not_depend_on_n_jobs(method, tmp_path):
    settings = METHODS[method] | {"n_words": (6, 4), "n_components": 8}
    serial, threaded = (
        make_pyramid(**settings, n_jobs=n).fit(*TRAIN, background=["unused"]) for n in (1, 2)
    )
    dhdp.save(threaded, tmp_path / "model.dhdp")
    loaded = dhdp.load(tmp_path / "model.dhdp")
    np.testing.assert_array_equal(loaded.predict_proba(TEST[0]), serial.predict_proba(TEST[0]))
    with pytest.warns(NoEvidenceWarning):
        np.testing.assert_allclose(loaded.predict_proba([np.zeros((50, 50))]), 1 / 3)
    with pytest.raises(ValueError, match="must have shape"):
        loaded.set_params(n_words=(4, 6)).check_fitted_state()


def test_each_image_is_read_and_described_once(monkeypatch):
    reads, descriptions = (record_calls(monkeypatch, name) for name in ("as_image", "dense_sift"))
    classifier = make_pyramid(n_words=(8,) * 3, mirror=0.5).fit(*TRAIN)
    classifier.predict(TEST[0])
    image_count = len(TRAIN[0]) + len(TEST[0])
    assert (len(reads), len(descriptions)) == (image_count, 2 * image_count)


def test_full_mirror_gives_flip_invariance():
    classifier = make_pyramid(mirror=1.0).fit(*TRAIN)
    flipped = [image[:, ::-1] for image in TEST[0]]
    np.testing.assert_allclose(*map(classifier.predict_proba, (flipped, TEST[0])), atol=1e-6)


def test_unsigned_models_are_invariant_to_negation():
    image = np.dstack([TEST[0][0]] * 3)
    classifier = make_pyramid(coder="triangle", n_words=(8, 8), unsigned=(False, True)).fit(*TRAIN)
    original, negative = classifier.map_pooled(list, [image, 255 - image])
    np.testing.assert_allclose(original[:, 8:], negative[:, 8:], atol=2e-3)
    assert np.abs(original[:, :8] - negative[:, :8]).max() > 0.02


def test_fisher_trained_on_grey_images_classifies_colour_images():
    classifier = make_pyramid(**METHODS["fisher"] | {"n_words": (8, 8)}).fit(*TRAIN)
    tinted = [(image[..., None] * [1, 0.9, 0.7]).astype(np.uint8) for image in TEST[0]]
    assert classifier.score(tinted, TEST[1]) > 0.9


def test_layer_zero_does_not_discriminate_by_position():
    assert make_pyramid(layers=0).fit(*TRAIN).score(*TEST) < 0.8


def test_interleaving_keeps_eleven_windows():
    assert make_pyramid(windows="interleaved").fit(*TRAIN).model_.weights.shape == (3, 11, 16)


def test_probabilities_are_high_but_below_one(fitted):
    probabilities = fitted.predict_proba(TEST[0])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert 0.8 < probabilities.max(axis=1).mean() < 0.999
    assert fitted.predict([]).shape == (0,)


def test_predictions_do_not_depend_on_n_jobs():
    serial, threaded = (make_pyramid(arrange="per-class", n_jobs=n).fit(*TRAIN) for n in (1, 2))
    np.testing.assert_array_equal(serial.predict_proba(TEST[0]), threaded.predict_proba(TEST[0]))


def test_prepared_images_give_the_same_results():
    direct = make_pyramid(windows="circle").fit(*TRAIN, background=BACKGROUND)
    prepared = clone(direct).prepare(TRAIN[0] + TEST[0], BACKGROUND)
    shared = clone(direct).fit(prepared[:24], TRAIN[1])
    np.testing.assert_array_equal(
        shared.predict_proba(prepared[24:]), direct.predict_proba(TEST[0])
    )
    np.testing.assert_array_equal(shared.predict_proba(TEST[0]), direct.predict_proba(TEST[0]))


def test_prepare_without_background_shares_descriptors_between_fits(fitted, monkeypatch):
    expected, descriptions = fitted.predict_proba(TEST[0]), record_calls(monkeypatch, "dense_sift")
    images = make_pyramid().prepare(TRAIN[0] + TEST[0])
    for _ in range(2):
        probabilities = make_pyramid().fit(images[:24], TRAIN[1]).predict_proba(images[24:])
        np.testing.assert_array_equal(probabilities, expected)
    assert len(descriptions) == len(images)


def test_random_state_instance_and_negative_n_jobs_are_accepted():
    first, second, third = (
        make_pyramid(random_state=np.random.RandomState(seed), n_jobs=-2).fit(*TRAIN).dictionary_
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, third)


def test_series_are_read_by_position(fitted):
    index = np.random.default_rng(0).permutation(24)
    classifier = make_pyramid().fit(*(pd.Series(list(values), index) for values in TRAIN))
    actual = classifier.predict_proba(pd.Series(TEST[0], range(30, 0, -1)))
    np.testing.assert_array_equal(actual, fitted.predict_proba(TEST[0]))


@pytest.mark.parametrize(
    "labels",
    [["a", "b", None], ["a", "b", np.nan], [0, 1, np.nan], pd.Series([0, 1, None], dtype="Int64")],
)
def test_missing_label_is_reported_with_its_index(labels):
    with pytest.raises(ValueError, match=r"missing.*index 2"):
        make_pyramid().fit(TRAIN[0][:3], labels)


def test_label_count_must_equal_image_count():
    with pytest.raises(ValueError, match=r"24 images; got .*23"):
        make_pyramid().fit(TRAIN[0], TRAIN[1][1:])


def test_failed_fit_does_not_leave_the_old_model_with_new_classes():
    classifier = make_pyramid().fit(*TRAIN)
    with pytest.raises(FileNotFoundError):
        classifier.fit(["a.png", "b.png", "c.png"], ["a", "b", "c"])
    with pytest.raises(NotFittedError):
        classifier.predict(TEST[0])


def test_images_prepared_with_other_settings_are_rejected(fitted):
    prepared = make_pyramid().prepare(TRAIN[0], BACKGROUND)
    for other in (
        make_pyramid(windows="circle"),
        make_pyramid(penalty=0.2),
        make_pyramid(n_words=8),
    ):
        with pytest.raises(ValueError, match="other settings"):
            other.fit(prepared, TRAIN[1])
    with pytest.raises(ValueError, match="another dictionary"):
        fitted.predict(prepared)


def test_blank_image_gets_the_prior_and_a_warning_with_its_path(tmp_path):
    Image.new("L", (50, 50), 7).save(path := tmp_path / "blank.png")
    classifier = make_pyramid().fit([*TRAIN[0], path], [*TRAIN[1], "top left"])
    with pytest.warns(NoEvidenceWarning) as caught:
        probabilities = classifier.predict_proba([path, np.eye(3)])
    assert [str(warning.message).split(": ")[0] for warning in caught] == [str(path), "image 1"]
    np.testing.assert_allclose(probabilities, [[8 / 25, 9 / 25, 8 / 25]] * 2)


def test_one_image_per_class_is_sufficient():
    images, labels = draw_scenes(1, 3)
    assert make_pyramid(arrange="greedy").fit(images, labels).predict_proba(images).shape == (3, 3)
    assert make_pyramid().fit(images, labels).score(*TEST) > 0.9


def test_grid_search_selects_the_pyramid():
    search = GridSearchCV(make_pyramid(), {"layers": [0, (0, 1)]}, cv=2).fit(*TRAIN)
    assert search.best_params_ == {"layers": (0, 1)}


@pytest.mark.parametrize(
    "settings",
    [
        {"windows": "spiral"},
        {"windows": "sliding", "window_step": 0.01},
        {"windows": "grid", "window_size": "x"},
        {"windows": "grid", "window_step": -1},
        {"windows": "sliding", "overlap": 2},
        {"arrange": "best"},
        {"coder": "vlad"},
        {"colour": "lab"},
        {"loss": "huber"},
        {"n_words": ()},
        {"n_words": (8, 8, 8), "unsigned": (True, False)},
        {"unsigned": "yes"},
        {"n_words": (16, 0.5)},
        {"patch_size": (16, 2)},
        {"n_words": 0},
        {"n_words": 16384, "layers": 5},
        {"coder": "llc", "n_neighbours": 17},
        {"cost": 0},
        {"step": "6"},
        {"step": 10**400},
        {"min_contrast": 1e308},
        {"n_words": 10**24},
        {"n_words": range(1, 10**12)},
        {"n_words": [1, [2]]},
        {"layers": [1, [2]]},
        {"unsigned": []},
        {"random_state": "0"},
    ],
    ids=str,
)
def test_invalid_parameters_are_rejected_before_any_image_is_read(settings):
    with pytest.raises(ValueError, match="must be"):
        make_pyramid(**settings).fit(["missing.png", "absent.png"], [0, 1])


def test_inconsistent_fitted_state_is_rejected(fitted):
    model = fitted.model_
    for name, value in [
        ("dictionary_", fitted.dictionary_[:, :64]),
        ("n_words", 8),
        ("layers", (0, 1)),
        ("classes_", fitted.classes_[:2]),
        ("model_", tuple(model)),
        ("model_", model._replace(weights=model.weights * np.nan)),
        ("model_", model._replace(arrangement=~model.arrangement)),
        ("model_", model._replace(temperature=0.0)),
    ]:
        inconsistent = make_pyramid()
        vars(inconsistent).update(vars(fitted), **{name: value})
        with pytest.raises(ValueError, match="must"):
            inconsistent.check_fitted_state()
