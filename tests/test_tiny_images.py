"""No method finds evidence in an image that is too small to show anything."""

import numpy as np
import pytest

import dhdp
from shapemask.features.evidence import NoEvidenceWarning

SHAPES = [(1, 1), (2, 2), (7, 7), (1, 500), (7, 300), (3000, 5)]
IMAGES = [np.random.default_rng(0).integers(256, size=(*shape, 3), dtype="u1") for shape in SHAPES]


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("dhdp", {}),
        ("dhdp", {"features": "harris-laplace"}),
        ("thesis-e2", {}),
        ("scspm", {}),
        ("sspm", {}),
        ("fisher", {}),
    ],
)
def test_tiny_and_thin_images_get_the_prior_and_no_mask(method, settings, sample_split):
    train = sample_split[0].subset(np.arange(0, len(sample_split[0].images), 3))
    classifier = dhdp.make_classifier(method, n_words=8, **settings)
    classifier.fit(train.images, train.labels, train.masks)
    with pytest.warns(NoEvidenceWarning) as caught:
        probabilities = classifier.predict_proba(IMAGES)
    assert len(caught) == len(IMAGES)
    np.testing.assert_allclose(probabilities, [classifier.class_prior_] * len(IMAGES))
    if voter := getattr(classifier, "voter_", None):
        masks = voter.predict(IMAGES)
        assert [mask.shape for mask in masks] == SHAPES
        assert not any(mask.any() for mask in masks)
