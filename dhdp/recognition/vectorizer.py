"""Images as counts of visual words, for the samplers or any scikit-learn pipeline."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from shapemask import ShapeMaskVoter
from shapemask.features.cache import ImageInput
from shapemask.features.extraction import cache_images
from shapemask.features.extractors import Extractor, make_extractor
from shapemask.io.images import ImageSource
from shapemask.io.sequences import as_mask_list
from shapemask.runtime.validation import (
    RandomStateLike,
    as_image_list,
    check_jobs,
    check_number,
    check_random_state,
    resolve_seed,
)

from .vocabulary import Bag
from .words import WordEncoder, fit_vocabulary

_DENSE_BYTES_PER_DIMENSION = 14_000  # of one image's cache entries: 3,500 regions in float32


@dataclass(eq=False, repr=False)
class VisualWordVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Convert images to counts of visual words, as `CountVectorizer` converts text.

    Parameters
    ----------
    features : "dense", "harris-laplace", "kadir-brady" or a backbone
    colour : {"grey", "hsv", "opponent", "transformed"}
    n_regions : int
        These three are those of `ThemeClassifier`.
    n_words : int or None
        The size of the k-means vocabulary. None is up to 2,000, as the images allow.
    voter : ShapeMaskVoter, optional
        If `fit` is given masks, it finds the object in the images that have none. The default
        has the same features.
    random_state : int, RandomState or None
    n_jobs : int or None

    Attributes
    ----------
    vocabulary_ : Vocabulary
    voter_ : ShapeMaskVoter or None
    backbone_ : Backbone or None
    """

    features: str = "dense"
    _: KW_ONLY
    colour: str = "grey"
    n_regions: int = 35
    n_words: int | None = None
    voter: ShapeMaskVoter | None = None
    random_state: RandomStateLike = 0
    n_jobs: int | None = -1

    def prepare(self, images: Sequence[ImageInput]) -> list[Any]:
        """Attach images to one feature cache, for many calls; the other methods accept them."""
        self._check_parameters()
        return cache_images(self._make_extractor(), as_image_list(images))

    def fit(
        self,
        images: Sequence[ImageInput],
        y: Any = None,
        masks: Sequence[Any] | None = None,
        background: Sequence[ImageSource] | None = None,
    ) -> Self:
        """Learn the vocabulary from paths or arrays. `y` is ignored.

        Regions outside an image's mask are left out. `background` is images of no class, from
        which the thesis's descriptor learns its PCA. If the images' features exceed the cache,
        a random subset that fits it is used.
        """
        images = self.prepare(images)
        if not images:
            raise ValueError("`images` must have at least one image; got none")
        masks = as_mask_list(masks, len(images))
        extractor, seed = self._make_extractor().load_weights(), resolve_seed(self.random_state)
        indices = _draw_fit_indices(extractor, masks, seed)
        images, masks = [images[index] for index in indices], [masks[index] for index in indices]
        voter = None
        if any(mask is not None for mask in masks):
            voter = clone(self.voter or self._make_default_voter())
            voter.set_params(random_state=seed, n_jobs=self.n_jobs).fit(images, masks)
        background = [] if background is None else as_image_list(background)
        self.vocabulary_, _ = fit_vocabulary(
            extractor, images, masks, self.n_words, background, seed, self.n_jobs
        )
        self.backbone_, self.voter_ = extractor.backbone, voter
        return self

    def transform(
        self, images: Sequence[ImageInput], masks: Sequence[Any] | None = None
    ) -> sparse.csr_array:
        """Return (images, words) integer counts. A blank or tiny image has none.

        An image with a mask counts only the regions inside it. If `fit` was given masks, an image
        without one counts each region by its probability of lying on the object.
        """
        return count_words(self.encode_images(images, masks), self._n_features_out)

    def fit_transform(
        self,
        images: Sequence[ImageInput],
        y: Any = None,
        masks: Sequence[Any] | None = None,
        background: Sequence[ImageSource] | None = None,
    ) -> sparse.csr_array:
        """Run `fit` and `transform`, and describe each image once."""
        images = self.prepare(images)
        return self.fit(images, y, masks, background).transform(images, masks)

    def encode_images(
        self, images: Sequence[ImageInput], masks: Sequence[Any] | None = None
    ) -> list[Bag]:
        """Return each image's regions, with their words and weights."""
        encoder = WordEncoder(self._get_fitted_extractor(), self.vocabulary_, self.voter_)
        images = as_image_list(images)
        return encoder.encode_images(images, self.n_jobs, as_mask_list(masks, len(images)))

    def check_fitted_state(self) -> None:
        """Raise a ValueError unless the parameters and the fitted attributes are consistent."""
        self.vocabulary_.check_shapes(self._get_fitted_extractor())
        if self.voter_ is not None:
            self.voter_.check_fitted_state()

    @property
    def _n_features_out(self) -> int:
        return self.vocabulary_.n_words

    def _make_extractor(self) -> Extractor:
        return make_extractor(self.features, self.colour, n_regions=self.n_regions, histograms=True)

    def _get_fitted_extractor(self) -> Extractor:
        check_is_fitted(self, "vocabulary_")
        self._check_parameters()
        return self._make_extractor().bind_backbone(self.backbone_)

    def _make_default_voter(self) -> ShapeMaskVoter:
        voter = ShapeMaskVoter.thesis() if self._make_extractor().is_sparse else ShapeMaskVoter()
        return voter.set_params(
            features=self.features, colour=self.colour, n_regions=self.n_regions
        )

    def _check_parameters(self) -> None:
        self._make_extractor()
        check_number("n_regions", self.n_regions, 1, integer=True)
        check_number("n_words", self.n_words, 1, integer=True, optional=True)
        check_random_state(self.random_state)
        check_jobs(self.n_jobs)
        if not isinstance(self.voter, ShapeMaskVoter | None):
            raise ValueError(f"`voter` must be a ShapeMaskVoter or None; got {self.voter!r}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags


def count_words(bags: Sequence[Bag], n_words: int) -> sparse.csr_array:
    """Return (bags, words) integer counts. Fractional weights are rounded systematically."""
    rows = [sparse.csr_array((0, n_words), dtype=np.int32)]
    for bag in bags:
        weights = np.bincount(bag.words.ravel(), bag.weights.ravel(), n_words)
        # Rounding the running sum keeps the total, where rounding each would drop the rare words.
        counts = np.diff(np.rint(weights.cumsum()), prepend=0)
        rows.append(sparse.csr_array(counts[None].astype(np.int32)))
    return sparse.vstack(rows, format="csr")


def _draw_fit_indices(extractor: Extractor, masks: list[Any], seed: int) -> np.ndarray:
    """Return as many images as the cache holds, so that none has to be described twice."""
    if extractor.is_sparse:
        return np.arange(len(masks))
    dense_bytes = _DENSE_BYTES_PER_DIMENSION * extractor.n_dimensions
    max_count = extractor.n_prefetched_images or extractor.cache_bytes // dense_bytes
    order = np.random.default_rng(seed).permutation(len(masks))
    # At least one mask must remain for the voter.
    first_masked = next((rank for rank, index in enumerate(order) if masks[index] is not None), 0)
    return np.sort(np.roll(order, -first_masked)[:max_count])
