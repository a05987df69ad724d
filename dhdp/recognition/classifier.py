"""The classifier behind the methods ``thesis-*``, and the theme vote of the method ``dhdp``."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from itertools import batched
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from shapemask import ShapeMaskVoter
from shapemask.features.cache import CachedImage, ImageInput
from shapemask.features.extraction import prefetch_regions, read_thumbnails
from shapemask.features.extractors import Extractor, make_extractor
from shapemask.io.copies import compute_checksums
from shapemask.io.images import ImageSource
from shapemask.io.sequences import as_mask_list
from shapemask.runtime.threads import limit_threads
from shapemask.runtime.validation import (
    RandomStateLike,
    as_image_list,
    check_array,
    check_choice,
    check_number,
    check_random_state,
    resolve_seed,
)

from ..classification.calibration import (
    count_distinct_rows,
    draw_calibration_folds,
    fit_temperature,
)
from ..classification.protocol import ImageClassifier, ImagePrediction, encode_labels
from ..classification.typicality import Typicality
from ..sampler import DHDP, HDP
from ..sampler.completion import infer_proportions
from .controls import calibrate_vote, fit_controls
from .themes import sample_themes, scale_sampler_settings
from .vocabulary import Bag
from .votes import RULES, Histograms
from .words import WordEncoder, fit_word_encoder

_BATCH_SIZE = 256  # images whose histograms are in memory at once


@dataclass(eq=False, repr=False)
class ThemeClassifier(ImageClassifier):
    """Recognise images through the themes of their visual words.

    `dhdp.make_classifier` gives the named settings of this class.

    Parameters
    ----------
    features : "dense", "harris-laplace", "kadir-brady" or a backbone
        RootSIFT and colour on grids or at corners; the thesis's 72-bin descriptor on `n_regions`
        salient regions; or a pretrained network (see `shapemask.backbones.describe_images`).
    colour : {"grey", "hsv", "opponent", "transformed"}
        The planes that SIFT describes. Colour SIFT replaces the 72-bin descriptor.
    n_regions : int
    n_words : int or None
        The size of the k-means vocabulary. None is up to 4,000, as the images allow.
    sampler : HDP or DHDP, optional
    scale_sampler : bool
        Whether the sampler's settings are meant for up to 20 classes. With n times as many, up to
        five, it then starts from n times as many themes, and its η is n times smaller.
    voter : ShapeMaskVoter, optional
        It is used if `fit` is given masks: it weights each region by its object probability.
    foreground_only : bool
        Learn only from regions inside the training masks, which are then required.
    vote : {"combined", "learned", "sum", "log"}
        Weight the themes and the words for each class by regression, or the themes alone; or sum
        p(word | class), as in the thesis (3.17); or sum its logarithm.
    cardinality_vote : bool
        Whether the "sum" vote is weighted by the cardinality coefficient D.
    random_state : int, RandomState or None
    n_jobs : int or None
        These two replace those of the sampler and the voter.

    Attributes
    ----------
    classes_ : (classes,) array
    components_ : (themes, words) array
    class_themes_ : (classes, themes) array
    image_themes_, image_classes_ : (images, themes) CSR array and (images,) array
        Each training image's tokens by theme, and its index into `classes_`, for
        `dhdp.measure_themes`. Both are None in a model saved by release 0.2.0 or earlier.
    trace_ : dict of (chains, sweeps) arrays
    voter_ : ShapeMaskVoter or None
    backbone_ : Backbone or None
    """

    features: str = "dense"
    _: KW_ONLY
    colour: str = "grey"
    n_regions: int = 35
    n_words: int | None = None
    sampler: HDP | None = None
    scale_sampler: bool = False
    voter: ShapeMaskVoter | None = None
    foreground_only: bool = False
    vote: str = "combined"
    cardinality_vote: bool = True
    random_state: RandomStateLike = 0
    n_jobs: int | None = -1

    _fits_one_class: ClassVar[bool] = False  # if there are masks

    def prepare(
        self, images: Sequence[ImageInput], background: Sequence[ImageSource] | None = None
    ) -> list[Any]:
        """Attach images to one feature cache, for many fits; the other methods accept them."""
        self._check_parameters()
        extractor = self._make_extractor().load_weights()
        return prefetch_regions(extractor, as_image_list(images), self.n_jobs)

    def fit(
        self,
        images: Sequence[ImageInput],
        y: Any,
        masks: Sequence[Any] | None = None,
        background: Sequence[ImageSource] | None = None,
    ) -> Self:
        """Train on paths or arrays. An image may have None for its mask.

        `background` is images of no class, from which the thesis's descriptor learns its PCA.
        """
        seed = resolve_seed(self.random_state)
        return self.fit_themes(self.fit_words(images, y, masks, background, seed), y, seed)

    def fit_words(
        self,
        images: Sequence[ImageInput],
        y: Any,
        masks: Sequence[Any] | None = None,
        background: Sequence[ImageSource] | None = None,
        seed: int | None = None,
    ) -> list[Bag]:
        """Run the first half of `fit`: train the voter and the vocabulary, and return the bags.

        `seed` overrides `random_state`, so that both halves can share one draw from it.
        """
        self._check_parameters()
        seed = resolve_seed(self.random_state) if seed is None else seed
        images = as_image_list(images)
        masks = as_mask_list(masks, len(images))
        has_masks = any(mask is not None for mask in masks)
        has_voter = has_masks and self.voter is not None
        _, class_indices = encode_labels(y, len(images), has_voter and self._fits_one_class)
        if self.foreground_only and not has_masks:
            raise ValueError(
                "this method needs masks of the training images (`foreground_only`); got none"
            )
        extractor = self._make_extractor().load_weights()
        images = prefetch_regions(extractor, images, self.n_jobs)
        self.training_checksums_ = compute_checksums(read_thumbnails(images, self.n_jobs))
        self.backbone_, self.voter_ = extractor.backbone, None
        if has_voter:
            self.voter_ = self._clone_with_seed(self.voter, seed).fit(images, masks, class_indices)
        background = [] if background is None else as_image_list(background)
        return self._fit_bags(images, class_indices, masks, background, seed)

    def fit_themes(self, bags: Sequence[Bag], y: Any, seed: int | None = None) -> Self:
        """Run the second half of `fit`: sample themes, and learn the vote and its controls."""
        self._check_parameters()
        seed = resolve_seed(self.random_state) if seed is None else seed
        rng = np.random.default_rng(seed)
        class_indices = self._fit_classes(y, len(bags), self._fits_one_class)
        sampler = self._clone_with_seed(self.sampler or DHDP(burstiness=True), seed)
        if self.scale_sampler:
            scale_sampler_settings(sampler, len(self.classes_))
        histograms = Histograms.from_bags(bags, self.vocabulary_.n_words)
        training = sample_themes(sampler, histograms, class_indices, rng)
        self.components_ = sampler.components_.astype(np.float32)
        self.class_themes_, self.trace_ = sampler.class_themes(class_indices), sampler.trace_
        self.image_themes_, self.image_classes_ = sampler.estimate().document_counts, class_indices
        copy_groups = [bag.copy_group for bag in bags]
        groups = None if None in copy_groups else np.array(copy_groups)
        folds = draw_calibration_folds(class_indices, rng, groups)
        sizes = count_distinct_rows(class_indices, groups)
        with limit_threads():
            vote = training.fit_vote(self.vote, self.cardinality_vote)
            self.controls_ = fit_controls(training, vote, folds, sizes, rng)
        self.vote_, scores = calibrate_vote(training, vote, folds, sizes, self.n_jobs)
        rows = np.concatenate([np.empty(0, int), *folds])
        self._fit_calibration(bags, class_indices, rows, scores)
        return self

    def bags(self, images: Sequence[ImageInput | Bag]) -> list[Bag]:
        """Return images as bags of words. `explain` and the prediction methods accept these."""
        check_is_fitted(self, "vocabulary_")
        inputs = as_image_list(images)
        missing = [image for image in inputs if not isinstance(image, Bag)]
        encoded = iter(self._encode_images(missing))
        return [image if isinstance(image, Bag) else next(encoded) for image in inputs]

    def predict_masks(self, images: Sequence[ImageInput]) -> list[np.ndarray]:
        """Return a boolean mask at each image's size."""
        return copy(self._get_voter()).set_params(n_jobs=self.n_jobs).predict(images)

    def explain(self, bag: Bag) -> tuple[np.ndarray, np.ndarray]:
        """Return each region's most probable theme, and its margin for the predicted class."""
        histograms = Histograms.from_bags([bag], self.vocabulary_.n_words)
        weights, prior = sparse.csr_array(histograms.weights), self.class_themes_.mean(axis=0)
        proportions = infer_proportions(self.components_, weights, prior)[0]
        word_themes = (self.components_ * proportions[:, None]).argmax(axis=0)
        word_margins = self.vote_.compute_word_margins(histograms)
        return word_themes[bag.words[:, 0]], (word_margins[bag.words] * bag.weights).sum(axis=1)

    def get_theme_statistics(self) -> dict[str, float]:
        """Return the numbers of themes and words, and the largest theme's share of the tokens."""
        n_themes, n_words = self.components_.shape
        largest_share = float(self.trace_["largest_share"][0, -1:].max(initial=0))
        return {"n_themes": n_themes, "n_words": n_words, "largest_share": largest_share}

    def check_fitted_state(self) -> None:
        """Raise a ValueError unless the parameters and the fitted attributes are consistent."""
        super().check_fitted_state()
        self._check_parameters()
        self.vocabulary_.check_shapes(self._get_fitted_extractor())
        n_classes, n_words = len(self.classes_), self.vocabulary_.n_words
        for vote in (self.vote_, *self.controls_.values()):
            vote.check_shapes(n_classes, n_words)
        check_array("components_", self.components_, (None, n_words))
        check_array("class_themes_", self.class_themes_, (n_classes, len(self.components_)))
        if self.image_themes_ is not None:
            check_array("image_classes_", self.image_classes_, (None,), below=n_classes)
            expected = len(self.image_classes_), len(self.components_)
            if not sparse.issparse(self.image_themes_) or self.image_themes_.shape != expected:
                raise ValueError(f"`image_themes_` must be a sparse array of shape {expected}")
        check_number("temperature_", self.temperature_, 1e-9)
        if self.voter_ is not None:
            self.voter_.check_fitted_state()

    def _fit_bags(
        self,
        images: list[CachedImage],
        class_indices: np.ndarray,
        masks: list[Any],
        background: list[ImageSource],
        seed: int,
        class_weights: np.ndarray | None = None,
    ) -> list[Bag]:
        """Learn the vocabulary, and return the training images' bags."""
        encoder, bags = fit_word_encoder(
            self._get_fitted_extractor(),
            images,
            masks,
            n_words=self.n_words,
            voter=self.voter_,
            class_weights=class_weights,
            foreground_only=self.foreground_only,
            background=background,
            seed=seed,
            n_jobs=self.n_jobs,
        )
        self.vocabulary_ = encoder.vocabulary
        return bags

    def _fit_calibration(
        self, bags: Sequence[Bag], class_indices: np.ndarray, rows: np.ndarray, scores: np.ndarray
    ) -> None:
        """Fit what needs held-out images, from the vote's `scores` for these `rows` of `bags`."""
        self.temperature_ = fit_temperature(scores, class_indices[rows])
        self.typicality_ = Typicality.from_scores(
            _centre_scores(scores), scores / self.temperature_
        )

    def _encode_images(self, images: list[ImageInput]) -> list[Bag]:
        encoder = WordEncoder(self._get_fitted_extractor(), self.vocabulary_, self.voter_)
        return encoder.encode_images(images, self.n_jobs)

    def _score_bags(
        self, bags: list[Bag], scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Return logits, top scores and further controls' scores, given the vote's `scores`."""
        return scores / self.temperature_, _centre_scores(scores).max(axis=1), {}

    def _predict_images(self, images: list[Any], controls: bool) -> Iterator[ImagePrediction]:
        for batch in batched(images, _BATCH_SIZE, strict=False):
            bags = self.bags(batch)
            histograms = Histograms.from_bags(bags, self.vocabulary_.n_words)
            scores = self.vote_.compute_scores(histograms)
            logits, top_scores, control_scores = self._score_bags(bags, scores)
            for name, control in self.controls_.items() if controls else ():
                control_scores[name] = control.compute_scores(histograms)
            for row, bag in enumerate(bags):
                yield ImagePrediction(
                    bag.source,
                    softmax(logits[row]) if histograms.weights[row].any() else None,
                    {
                        name: self.classes_[scores[row].argmax()]
                        for name, scores in (control_scores.items() if controls else ())
                    },
                    bag.object_map,
                    top_scores[row],
                )

    def _get_voter(self) -> ShapeMaskVoter:
        check_is_fitted(self, "voter_")
        if self.voter_ is None:
            raise ValueError("`predict_masks` needs a classifier that was trained with `masks`")
        return self.voter_

    def _get_fitted_extractor(self) -> Extractor:
        return self._make_extractor().bind_backbone(self.backbone_)

    def _make_extractor(self) -> Extractor:
        return make_extractor(self.features, self.colour, n_regions=self.n_regions, histograms=True)

    def _clone_with_seed(self, estimator: Any, seed: int) -> Any:
        return clone(estimator).set_params(random_state=seed, n_jobs=self.n_jobs)

    def _check_parameters(self) -> None:
        self._make_extractor()
        check_choice("vote", self.vote, RULES)
        for name in ("scale_sampler", "foreground_only", "cardinality_vote"):
            check_choice(name, getattr(self, name), (True, False))
        check_number("n_regions", self.n_regions, 1, integer=True)
        check_number("n_words", self.n_words, 1, integer=True, optional=True)
        check_random_state(self.random_state)
        for name, expected in (("sampler", HDP), ("voter", ShapeMaskVoter)):
            if not isinstance(estimator := getattr(self, name), expected | None):
                raise ValueError(
                    f"`{name}` must be a {expected.__name__} or None; got {estimator!r}"
                )
            if estimator is not None:
                estimator._check_parameters()  # fail before feature extraction starts


def _centre_scores(scores: np.ndarray) -> np.ndarray:
    """Remove each image's mean, which in a log likelihood reflects only its number of words."""
    return scores - scores.mean(axis=1, keepdims=True)
