import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import dhdp
from dhdp.recognition import Bag, Vocabulary
from dhdp.recognition.votes import Histograms
from dhdp.recognition.words import fit_word_encoder
from shapemask import as_mask, read_image
from shapemask.features.extractors import make_extractor


def test_the_default_recognises_paths_and_arrays_identically(default_classifier, sample_split):
    _, test = sample_split
    probabilities = default_classifier.predict_proba(test.images)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.mean(default_classifier.classes_[probabilities.argmax(axis=1)] == test.labels) > 0.9
    assert np.array_equal(
        default_classifier.predict_proba(list(map(read_image, test.images))), probabilities
    )


def test_jobs_do_not_change_the_result(default_classifier, sample_split):
    train, test = sample_split
    single_threaded = (
        clone(default_classifier).set_params(n_jobs=1).fit(train.images, train.labels, train.masks)
    )
    assert np.array_equal(
        single_threaded.predict_proba(test.images), default_classifier.predict_proba(test.images)
    )


def test_a_random_state_instance_and_negative_jobs_are_accepted(sample_split):
    train = sample_split[0].subset(np.arange(0, 28, 3))

    def fit_classifier(random_state):
        classifier = dhdp.make_classifier("thesis-e2", random_state, n_jobs=-2, n_words=10)
        return classifier.fit(train.images, train.labels, train.masks)

    shared = np.random.RandomState(0)
    first, second, repeated = map(fit_classifier, (shared, shared, np.random.RandomState(0)))
    assert np.array_equal(first.vote_.word_votes, repeated.vote_.word_votes)
    assert not np.array_equal(first.vote_.word_votes, second.vote_.word_votes)
    voter = clone(first.voter).set_params(random_state=shared, n_jobs=-2)
    assert voter.fit(train.images, train.masks).predict(train.images[:1])[0].any()


@pytest.mark.parametrize("mask_step", [None, 2])
def test_the_default_works_with_no_masks_or_only_some(sample_split, mask_step):
    train, test = sample_split
    masks = mask_step and [
        None if index % mask_step else mask for index, mask in enumerate(train.masks)
    ]
    classifier = dhdp.make_classifier(n_words=200).fit(train.images, train.labels, masks)
    assert classifier.score(test.images, test.labels) > 0.7
    assert (classifier.voter_ is None) == (mask_step is None)


@pytest.mark.parametrize("method", ["thesis-dhdp", "thesis-e1", "thesis-e2"])
def test_thesis_methods_learn(sample_split, method):
    train, test = sample_split
    classifier = dhdp.make_classifier(method, n_words=60).fit(
        train.images, train.labels, train.masks
    )
    assert classifier.score(test.images, test.labels) > 0.55
    assert classifier.class_themes_.sum(axis=1) == pytest.approx(1)


def test_e2_learns_only_from_the_foreground(sample_split):
    train, _ = sample_split
    classifier = dhdp.make_classifier("thesis-e2", n_words=20)
    bags = classifier.fit_words(train.images, train.labels, train.masks)
    for bag, mask, image in zip(bags, train.masks, train.images, strict=True):
        assert bag.regions.sample(as_mask(mask, image)).all()
    assert 0 < sum(len(bag.regions) for bag in bags) < 35 * len(bags)
    with pytest.raises(ValueError, match="needs masks"):
        classifier.fit(train.images, train.labels)


def test_words_are_learned_without_labels(sample_split):
    images = sample_split[1].images[::3]
    encoder, bags = fit_word_encoder(make_extractor("harris-laplace"), images, n_words=12)
    assert encoder.vocabulary.n_words == 12 + 2 * 3
    for training_bag, new_bag in zip(bags, encoder.encode_images(images, 1), strict=True):
        assert len(training_bag.words) > 10
        assert np.array_equal(training_bag.words, new_bag.words)


def test_no_evidence_gives_the_prior_and_a_warning(sample_split):
    train, _ = sample_split
    blank, thin = np.zeros((90, 90), np.uint8), np.random.default_rng(0).random((2, 700))
    labels = [*train.labels[:8], train.labels[0]]  # the second class has one image
    for method in ("dhdp", "thesis-e1"):
        classifier = dhdp.make_classifier(method, n_words=20).fit(
            [*train.images[:8], blank], labels
        )
        with pytest.warns(UserWarning, match="image [01]: no regions"):
            probabilities = classifier.predict_proba([blank, thin])
        np.testing.assert_allclose(probabilities, [[8 / 9, 1 / 9]] * 2)


def test_regions_votes_sum_to_the_margin_and_lie_on_the_object(default_classifier, sample_split):
    _, test = sample_split
    (bag,) = default_classifier.bags(test.images[:1])
    themes, votes = default_classifier.explain(bag)
    scores = default_classifier.vote_.compute_scores(
        Histograms.from_bags([bag], default_classifier.vocabulary_.n_words)
    )[0]
    from_words = scores - default_classifier.vote_.offsets
    assert votes.sum() == pytest.approx(from_words[scores.argmax()] - from_words.mean(), rel=1e-3)
    on_object = bag.regions.sample(as_mask(test.masks[0], test.images[0]))
    assert on_object[np.argsort(-votes)[:30]].mean() > 0.7
    assert (
        default_classifier.class_themes_[:, np.bincount(themes[on_object]).argmax()].argmax() == 0
    )


def test_grid_search_reaches_the_sampler(sample_split):
    train, _ = sample_split
    classifier = dhdp.make_classifier("thesis-e1", n_words=40, n_sweeps=5)

    def get_final_eta(fitted, *_):
        return fitted.trace_["eta"][0, -1]

    search = GridSearchCV(classifier, {"sampler__eta": [0.25, 1000]}, scoring=get_final_eta, cv=2)
    assert search.fit(train.images, train.labels).cv_results_["mean_test_score"].tolist() == [
        0.25,
        1000,
    ]


def test_settings_are_found_by_their_short_names():
    classifier = dhdp.make_classifier("thesis-e2", eta=0.2, sigma=0.3)
    assert (classifier.sampler.eta, classifier.voter.sigma) == (0.2, 0.3)
    assert dhdp.make_classifier("thesis-e2").sampler.eta == 0.05
    with pytest.raises(ValueError, match="did you mean n_words"):
        dhdp.make_classifier(nwords=3)


def test_real_images_reach_the_thesis_figures(real_data):
    data = dhdp.load_dataset("caltech4")
    first, second = (dhdp.evaluate(dhdp.make_classifier(f"thesis-e{n}"), data) for n in (1, 2))
    assert first.mean_class_accuracy > 0.7675
    assert second.mean_class_accuracy > 0.75
    controls, themes = first.controls, first.splits[0].themes
    assert controls["without D"][0] > controls["shuffled themes"][0] + 0.15
    assert themes["n_themes"] < 300
    assert themes["largest_share"] < 0.5


def test_many_classes_get_more_themes_unless_the_sampler_is_set():
    rng, classes = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    words = 5 * classes[:, None, None] + rng.integers(5, size=(600, 8, 1))
    bags = [Bag(None, None, image_words, np.ones(image_words.shape), None) for image_words in words]

    def get_first_sweep(n_classes, **settings):
        default = dhdp.make_classifier(n_sweeps=1, **settings)
        classifier = dhdp.ThemeClassifier(
            sampler=default.sampler, scale_sampler=default.scale_sampler
        )
        classifier.vocabulary_ = Vocabulary(None, np.zeros((300, 2)), None)
        classifier.fit_themes(bags[: 10 * n_classes], classes[: 10 * n_classes])
        return classifier.trace_["eta"][0, 0], classifier.trace_["n_themes"][0, 0]

    assert get_first_sweep(60)[0] == pytest.approx(0.5 / 3)
    assert get_first_sweep(20)[0] == 0.5
    eta, n_themes = get_first_sweep(60, eta=0.5 / 3)
    assert eta == 0.5 / 3
    assert n_themes < get_first_sweep(60)[1]
