"""The interface of every image classifier, and an adapter for scikit-learn's classifiers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from shapemask.features.evidence import get_image_name, warn_no_evidence
from shapemask.io.images import ImageSource
from shapemask.io.sequences import as_label_array
from shapemask.runtime.validation import as_image_list, check_array, check_choice, check_number
from shapemask.runtime.worker_context import emit_warning

from .typicality import MIN_KNOWN_TYPICALITY, Typicality, UnknownClassWarning


class ImagePrediction(NamedTuple):
    """A classifier's output for one image."""

    source: Any  # the path or array, to name the image in a warning
    probabilities: np.ndarray | None  # (classes,); None if the image has no regions
    controls: Mapping[str, Any] = MappingProxyType({})  # each control's predicted label
    object_map: np.ndarray | None = None
    top_score: float = np.inf  # on the scale of the classifier's `typicality_`


class Predictions(NamedTuple):
    """A classifier's output for a sequence of images."""

    probabilities: np.ndarray  # (images, classes)
    controls: dict[str, np.ndarray]  # each control's (images,) predicted labels
    object_maps: list[np.ndarray | None]
    typicalities: np.ndarray  # (images,): see `score_samples`
    is_unknown: np.ndarray  # (images,): whether the image seems to be of no known class


def encode_labels(
    labels: Any, image_count: int, allow_one_class: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Validate training labels; return the sorted classes and each image's class index."""
    classes, class_indices = np.unique(as_label_array(labels, image_count), return_inverse=True)
    if len(classes) < 2 - allow_one_class:
        raise ValueError(f"training needs images of at least two classes; got {len(classes)}")
    return classes, class_indices


class ImageClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Base class of the image classifiers. A subclass implements `fit` and `_predict_images`."""

    classes_: np.ndarray
    class_prior_: np.ndarray
    #: From `compute_checksums`, so that a test can omit these images. None if they are unknown.
    training_checksums_: np.ndarray | None = None
    #: None if no training image could be held out, or in a model of release 0.2.0 or earlier.
    typicality_: Typicality | None = None
    n_jobs: int | None

    def prepare(
        self, images: Sequence[Any], background: Sequence[ImageSource] | None = None
    ) -> list[Any]:
        """Do the work that many fits share; the other methods accept the result as images."""
        return as_image_list(images)

    @abstractmethod
    def fit(
        self,
        images: Sequence[Any],
        y: Any,
        masks: Sequence[Any] | None = None,
        background: Sequence[ImageSource] | None = None,
    ) -> Self:
        """Train on images, their labels and masks, and `background` images of no class."""

    def classify_images(self, images: Sequence[Any], *, controls: bool = True) -> Predictions:
        """Return class probabilities, the controls' labels and the object maps.

        With `controls=False`, the controls and the maps are omitted. An image with no regions
        gets the class prior and a `NoEvidenceWarning`. One of no known class gets an empty map.
        """
        check_is_fitted(self, "classes_")
        images = as_image_list(images)
        shape = len(images), len(self.classes_)
        result = Predictions(np.empty(shape), {}, [], np.zeros(shape[0]), np.zeros(shape[0], bool))
        for index, prediction in enumerate(self._predict_images(images, controls)):
            if prediction.probabilities is None:
                warn_no_evidence(prediction.source, index)
                result.probabilities[index] = self.class_prior_
            elif self.typicality_ is None:
                result.probabilities[index] = prediction.probabilities
            else:
                estimate = self.typicality_.estimate_fraction(prediction.top_score)
                result.probabilities[index] = self.typicality_.limit_probabilities(
                    prediction.probabilities, estimate
                )
                result.typicalities[index] = self.typicality_.compute_fraction(prediction.top_score)
                result.is_unknown[index] = estimate < MIN_KNOWN_TYPICALITY
            for name, label in prediction.controls.items():
                if name not in result.controls:
                    result.controls[name] = np.empty(len(images), self.classes_.dtype)
                result.controls[name][index] = label
            object_map = prediction.object_map if controls else None
            if object_map is not None and result.is_unknown[index]:
                object_map = np.zeros_like(object_map)
            result.object_maps.append(object_map)
        return result

    def predict_proba(self, images: Sequence[Any]) -> np.ndarray:
        """Return (images, classes) probabilities, calibrated on held-out training images.

        Those of an image of no known class are nearly equal, with an `UnknownClassWarning`.
        """
        images = as_image_list(images)
        predictions = self.classify_images(images, controls=False)
        for index in np.flatnonzero(predictions.is_unknown).tolist():
            message = (
                f"{get_image_name(images[index], index)}: less typical than "
                f"{1 - MIN_KNOWN_TYPICALITY:.0%} of training images; it may be of no known class"
            )
            emit_warning(UnknownClassWarning(message), stacklevel=2)
        return predictions.probabilities

    def score_samples(self, images: Sequence[Any]) -> np.ndarray:
        """Return the fraction of held-out training images that are less typical than each image.

        It is about uniform from 0 to 1 for images of the known classes, and near 0 for others.
        """
        check_is_fitted(self, "classes_")
        if self.typicality_ is None:
            raise ValueError(
                "`score_samples` needs held-out training images, and this model has none: it was "
                "saved by release 0.2.0 or earlier, or trained on one image per class"
            )
        return self.classify_images(images, controls=False).typicalities

    def predict(self, images: Sequence[Any]) -> np.ndarray:
        """Return each image's most probable class."""
        class_indices = self.predict_proba(images).argmax(axis=1)
        return self.classes_[class_indices]

    def get_theme_statistics(self) -> dict[str, float]:
        """Return the statistics of the fitted themes that an evaluation records, if any."""
        return {}

    def check_fitted_state(self) -> None:
        """Raise a ValueError unless the parameters and the fitted attributes are consistent."""
        check_is_fitted(self, ["classes_", "class_prior_"])
        if not isinstance(self.classes_, np.ndarray) or self.classes_.ndim != 1:
            raise ValueError(f"classes_ must be a 1-dimensional array; got {self.classes_!r}")
        check_number("the length of classes_", len(self.classes_), 1)
        check_array("class_prior_", self.class_prior_, (len(self.classes_),))
        if self.training_checksums_ is not None:
            check_array("training_checksums_", self.training_checksums_, (None,))
        if self.typicality_ is not None:
            check_choice("the type of typicality_", type(self.typicality_), [Typicality])
            self.typicality_.check_shapes()

    @abstractmethod
    def _predict_images(self, images: list[Any], controls: bool) -> Iterator[ImagePrediction]:
        """Yield each image's prediction, with the controls' labels if `controls` is true."""

    def _fit_classes(self, y: Any, image_count: int, allow_one_class: bool = False) -> np.ndarray:
        """Validate `y`, set `classes_` and `class_prior_`, and return the class indices."""
        classes, class_indices = encode_labels(y, image_count, allow_one_class)
        check_classification_targets(classes[class_indices])
        self.classes_, self.class_prior_ = classes, np.bincount(class_indices) / image_count
        return class_indices


class ClassifierAdapter(ImageClassifier):
    """Any scikit-learn classifier of images as an `ImageClassifier`. It cannot be saved."""

    n_jobs = 1

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(
        self,
        images: Sequence[Any],
        y: Any,
        masks: Sequence[Any] | None = None,
        background: Sequence[ImageSource] | None = None,
    ) -> Self:
        """Fit a clone of `estimator`, with `masks` and `background` if its `fit` has them."""
        optional = {"masks": masks, "background": background}
        accepted = {
            name: value
            for name, value in optional.items()
            if has_fit_parameter(self.estimator, name)
        }
        self.estimator_ = clone(self.estimator).fit(images, y, **accepted)
        self.classes_ = self.estimator_.classes_
        return self

    def _predict_images(self, images: list[Any], controls: bool) -> Iterator[ImagePrediction]:
        if hasattr(self.estimator_, "predict_proba"):
            probabilities = self.estimator_.predict_proba(images)
        else:  # such as LinearSVC: the predicted class gets probability 1
            probabilities = np.asarray(self.estimator_.predict(images))[:, None] == self.classes_
        return map(ImagePrediction, images, probabilities, strict=True)


def adapt_classifier(classifier: Any) -> ImageClassifier:
    """Return `classifier` if it is an `ImageClassifier`, and otherwise an adapter of it."""
    return classifier if isinstance(classifier, ImageClassifier) else ClassifierAdapter(classifier)
