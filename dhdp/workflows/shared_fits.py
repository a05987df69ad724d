"""Fitting several classifiers to one split, with the work that they have in common done once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from shapemask.backbones.backbone import is_backbone
from shapemask.features.extraction import cache_images
from shapemask.features.extractors import make_extractor
from shapemask.runtime.serialization import measure_pickle_size

from ..analysis.results import get_settings
from ..classification.protocol import ImageClassifier
from ..datasets import Dataset
lazy from ..recognition import ThemeClassifier
lazy from ..spm import PyramidClassifier
lazy from ..spm.encoding import get_prepared_encoders

# The parameters that take effect only after the images are bags of words, or pooled codes.
_THEME_PARAMETERS = {"sampler", "scale_sampler", "vote", "cardinality_vote"}
_PYRAMID_PARAMETERS = {"arrange", "cost", "loss"}
# Above this, each classifier encodes the images again, a batch at a time.
_MAX_SHARED_BYTES = 2**30


class SharedFit(NamedTuple):
    """The shared first half of a fit."""

    finish_fit: Callable[[Any], ImageClassifier]  # returns a fitted clone; threads may share it
    test_images: list[Any]  # in a form that the fitted classifiers accept
    can_overlap: bool = False  # whether `finish_fit` mostly uses one thread


def group_by_key[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Return the items in groups of equal `key`, in order of first appearance."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def get_feature_key(classifier: Any) -> Hashable:
    """Return a key that is equal for classifiers that can share a feature cache."""
    if isinstance(classifier, PyramidClassifier) and not is_backbone(classifier.features):
        return classifier.build_encoder().extractor
    return repr(classifier.features), classifier.colour


def get_encoding_key(classifier: Any) -> Hashable:
    """Return a key that is equal for classifiers that can share a `SharedFit`."""
    ignored = _THEME_PARAMETERS if isinstance(classifier, ThemeClassifier) else _PYRAMID_PARAMETERS
    settings = get_settings(classifier).items()
    return repr([item for item in settings if item[0].partition("__")[0] not in ignored])


def attach_cache(classifier: Any, images: Sequence[Any]) -> list[Any]:
    """Return `images` in a cache for all classifiers with `classifier`'s feature key."""
    return cache_images(make_extractor(classifier.features), images)


def start_fits(
    classifiers: Sequence[Any], train: Dataset, train_images: list[Any], test_images: list[Any]
) -> SharedFit:
    """Do the common work of classifiers with one encoding key, on prepared images."""
    first = classifiers[0]
    if len(classifiers) > 1 and isinstance(first, ThemeClassifier):
        return _share_words(first, train, train_images, test_images)
    if len(classifiers) > 1 and not get_prepared_encoders(train_images):
        images, encoder = train_images + test_images, first.build_encoder()
        feature_count = len(encoder.windows) * sum(encoder.widths)
        if (
            len(images) * feature_count * np.dtype(encoder.coder.dtype).itemsize
            <= _MAX_SHARED_BYTES
        ):
            # `fit` would learn the same dictionary from the training images.
            images = clone(first).set_params(use_background=True).prepare(images, train_images)
            train_images, test_images = images[: len(train_images)], images[len(train_images) :]

    def fit_classifier(classifier: Any) -> ImageClassifier:
        return clone(classifier).fit(train_images, train.labels, train.masks, train.background)

    return SharedFit(fit_classifier, test_images)


def _share_words(
    first: ThemeClassifier, train: Dataset, train_images: list[Any], test_images: list[Any]
) -> SharedFit:
    words, labels = clone(first), train.labels
    bags = words.fit_words(train_images, labels, train.masks, train.background)
    parameters = words.get_params(deep=False)
    state = {name: value for name, value in vars(words).items() if name not in parameters}
    is_small = measure_pickle_size(bags[0]) * len(test_images) <= _MAX_SHARED_BYTES

    def fit_themes(classifier: ThemeClassifier) -> ImageClassifier:
        fitted = clone(classifier)
        vars(fitted).update(state)
        return fitted.fit_themes(bags, labels)

    return SharedFit(fit_themes, words.bags(test_images) if is_small else test_images, is_small)
