import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC

from dhdp.classification.protocol import adapt_classifier
from dhdp.spm import PyramidClassifier

IMAGES, LABELS = [np.full((8, 8), value) for value in (0, 10, 200, 210)], ["a", "a", "b", "b"]


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(1), LinearSVC()])
def test_adapter_fits_a_clone_of_a_pipeline(estimator):
    flatten = FunctionTransformer(lambda images: np.reshape(images, (len(images), -1)))
    pipeline = make_pipeline(flatten, StandardScaler(), estimator)
    adapter = clone(adapt_classifier(pipeline)).fit(IMAGES, LABELS, masks=[None] * 4)
    predictions = adapter.classify_images([np.full((8, 8), 190), np.full((8, 8), 30)])
    assert predictions.probabilities.tolist() == [[0, 1], [1, 0]]
    assert (predictions.controls, predictions.object_maps) == ({}, [None, None])
    with pytest.raises(NotFittedError):
        pipeline.predict(IMAGES)


def test_adapter_passes_only_the_arguments_that_fit_accepts():
    class MaskRecorder(ClassifierMixin, BaseEstimator):
        def fit(self, images, y, masks=None):
            self.classes_, self.masks_ = np.unique(y), masks
            return self

    adapter = adapt_classifier(MaskRecorder()).fit(IMAGES, LABELS, ["mask"] * 4, IMAGES)
    assert adapter.estimator_.masks_ == ["mask"] * 4


def test_image_classifier_is_not_wrapped():
    classifier = PyramidClassifier()
    assert adapt_classifier(classifier) is classifier
    with pytest.raises(NotFittedError):
        classifier.predict(IMAGES)
