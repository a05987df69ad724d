"""The spatial pyramid classifier."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from shapemask.features.cache import ImageInput, get_source
from shapemask.features.extraction import prefetch_regions, read_thumbnails
from shapemask.features.extractors import Extractor, SiftSettings, WorkingSize, make_extractor
from shapemask.io.copies import compute_checksums, group_copies
from shapemask.io.images import MAX_WORKING_SIDE, ImageSource, zoom_to_area, zoom_to_longest_side
from shapemask.runtime.validation import (
    RandomStateLike,
    as_image_list,
    check_choice,
    check_number,
    resolve_seed,
)

from ..classification.protocol import ImageClassifier, ImagePrediction
from ..classification.typicality import Typicality
from .coders import CODERS, Coder
from .encoding import Encoder, get_prepared_encoders
from .ensemble import Ensemble, train_members
from .model import WindowModel, WindowTrainer
from .parameters import as_tuple
from .windows import (
    DEFAULT_OVERLAPS,
    Windows,
    pyramid_windows,
    select_checkerboard,
    sliding_windows,
)

MAX_FEATURES = 2**23  # windows x words

_MAX_PATCH_SIZES = 16


@dataclass(kw_only=True, eq=False, repr=False)
class PyramidClassifier(ImageClassifier):
    """Local features, coded, pooled over windows and classified by linear models.

    The defaults are ScSPM (Yang et al., CVPR 2009). `METHODS` holds the other named settings.

    Parameters
    ----------
    features : str
        "dense", "harris-laplace" or "kadir-brady" regions, described by SIFT; or a pretrained
        network, as in `shapemask.backbones.describe_images`.
    colour : {"grey", "hsv", "opponent", "transformed"}
        The planes that SIFT reads.
    rich : bool
        Whether SIFT is rooted, and followed by the mean colour of each quarter of the patch.
    unsigned : bool or sequence of bool
        Whether SIFT's opposite directions are merged: for all models, or for each.
    mirror : float
        This fraction of the mirror image's pooled codes is added to an image's own. At 1, an image
        and its mirror image get the same prediction.
    windows : {"grid", "overlap", "circle", "interleaved", "sliding"}
        See `pyramid_windows`. The better of the two checkerboards is chosen in training.
    window_size, window_step : float
        See `sliding_windows`.
    layers : int or sequence of int
        Layer l has 2^l windows per side.
    overlap : float, optional
        ω; by default 0.3 for "overlap" and "interleaved", and 0 for "circle".
    arrange : {None, "greedy", "linear", "swap", "per-class"}
        Search for the best subset of the windows, by leave-one-out accuracy in training:
        OA-SPM, LA-SPM, OA-SPM followed by drops and swaps, or a subset for each class.
    coder : {"sparse", "llc", "hard", "triangle", "fisher", "none"}
        "none" pools the descriptors themselves.
    n_words : int or sequence of int
        K, the number of atoms or Gaussians. Several give an ensemble, with a model for each.
    vocabulary : {"learned", "random"}
        Whether atoms are fitted to the patches, or drawn from them.
    use_background : bool
        Whether the dictionary comes from background images, when there are any.
    n_components : int
        Principal components of the descriptors that Fisher vectors keep.
    penalty : float
        λ of sparse coding.
    n_neighbours : int
        Atoms in an LLC code.
    pooling : {"max_abs", "max", "mean"}
    power : float
        Pooled values are raised to it. 0.5 on histograms gives the Hellinger kernel.
    loss : {"hinge", "squared", "logistic"}
        An SVM, ridge regression, or logistic regression on centred vectors.
    cost : float
        The loss's weight, C.
    max_side : int
        Larger images are shrunk to this longest side.
    area_side : int, optional
        Scale every image, up or down, to the area of a square of this side instead.
    patch_size, step, overhang, min_contrast
        See `shapemask.dense_sift`. With several patch sizes, `step` is that of the smallest, and
        the others' are in proportion.
    random_state : int, RandomState or None
    n_jobs : int
        Threads; -1 for all cores, -2 for all but one. Results do not depend on it.

    Attributes
    ----------
    classes_ : (classes,) array
    class_prior_ : (classes,) array
    dictionary_ : (words of all models, dimensions) array, or list of FisherCodebook
    backbone_ : Backbone or None
    model_ : WindowModel or Ensemble
        `model_.arrangement` marks which of `candidate_windows()` each class uses.
    """

    features: str = "dense"
    colour: str = "grey"
    rich: bool = False
    unsigned: bool | Sequence[bool] = False
    mirror: float = 0.0
    windows: str = "grid"
    window_size: float = 1 / 3
    window_step: float = 1 / 3
    layers: int | Sequence[int] = (0, 1, 2)
    overlap: float | None = None
    arrange: str | None = None
    coder: str = "sparse"
    n_words: int | Sequence[int] = 1024
    vocabulary: str = "learned"
    use_background: bool = True
    n_components: int = 64
    penalty: float = 0.15
    n_neighbours: int = 5
    pooling: str = "max_abs"
    power: float = 1.0
    loss: str = "hinge"
    cost: float = 5.0
    max_side: int = 300
    area_side: int | None = None
    patch_size: float | Sequence[float] = 16
    step: float = 6
    overhang: bool = False
    min_contrast: float = 0.1
    random_state: RandomStateLike = 0
    n_jobs: int | None = 1

    def candidate_windows(self) -> Windows:
        """Return the windows that are pooled; for "interleaved", those of both checkerboards."""
        check_choice("windows", self.windows, [*DEFAULT_OVERLAPS, "sliding"])
        if self.windows == "sliding":
            return sliding_windows(self.window_size, self.window_step)
        scheme = "overlap" if self.windows == "interleaved" else self.windows
        return pyramid_windows(scheme, self.layers, self.overlap)

    def prepare(
        self, images: Sequence[ImageInput], background: Sequence[ImageSource] | None = None
    ) -> list[Any]:
        """Encode images once, for many fits; the other methods accept the result as images.

        The dictionary, if the coder has one, is learned from `background` only. Without that, each
        fit learns from its training images, so the images are only attached to a feature cache.
        """
        encoder, images = self.build_encoder(), as_image_list(images)
        background = self._select_background(background)
        if encoder.coder.n_patches and not background:
            return prefetch_regions(encoder.extractor, images, self.n_jobs)
        encoder = encoder.fit_dictionary(background, resolve_seed(self.random_state), self.n_jobs)
        return encoder.prepare_images(images, self.n_jobs)

    def fit(
        self,
        images: Sequence[ImageInput],
        y: Any,
        masks: Any = None,
        background: Sequence[ImageSource] | None = None,
    ) -> Self:
        """Train on paths, arrays or prepared images.

        The dictionary is learned from `background`, images of no class, if there are any, and
        otherwise from `images`. `masks` are ignored.
        """
        encoder, images = self.build_encoder(), as_image_list(images)
        class_indices, seed = self._fit_classes(y, len(images)), resolve_seed(self.random_state)
        self.__dict__.pop("model_", None)  # after a failed fit, it would have other classes
        if prepared := get_prepared_encoders(images):
            encoder = encoder.bind_dictionary(prepared[0].dictionary)
        else:
            background = self._select_background(background)
            if encoder.coder.n_patches and not background:
                images = prefetch_regions(encoder.extractor, images, self.n_jobs)
            encoder = encoder.fit_dictionary(background or images, seed, self.n_jobs)

        row_type = np.dtype((encoder.coder.dtype, (len(encoder.windows), sum(encoder.widths))))
        pooled = np.fromiter(encoder.map_pooled(list, images, self.n_jobs), row_type, len(images))
        trainer = WindowTrainer(self.loss, **self._get_training_parameters())
        trainer = replace(trainer, random_state=seed)
        thumbnails = read_thumbnails(images, self.n_jobs)
        groups = group_copies(list(map(get_source, images)), self.n_jobs, thumbnails)
        self.training_checksums_ = compute_checksums(thumbnails)
        self.model_: WindowModel | Ensemble
        if len(encoder.widths) == 1 and self.loss == "hinge":
            self.model_, scores = trainer.fit_calibrated(pooled, class_indices, groups)
            logits = scores / self.model_.temperature
        else:
            arguments = pooled, class_indices, encoder.widths, groups
            self.model_, scores, logits = train_members(trainer, *arguments)
        self.typicality_ = Typicality.from_scores(scores, logits)
        self.dictionary_, self.backbone_ = encoder.dictionary, encoder.extractor.backbone
        return self

    def build_encoder(self, *, fitted: bool = False) -> Encoder:
        """Validate the parameters and return their encoder, with no dictionary bound to it.

        If `fitted`, it uses `backbone_`. Otherwise a network may be downloaded.
        """
        check_choice("coder", self.coder, CODERS)
        check_number("mirror", self.mirror, 0, 1)
        for name in ("rich", "overhang", "use_background"):
            check_choice(name, getattr(self, name), (True, False))
        n_words, unsigned = as_tuple("n_words", self.n_words), as_tuple("unsigned", self.unsigned)
        n_words *= len(unsigned) if len(n_words) == 1 else 1  # one value applies to every model
        unsigned *= len(n_words) if len(unsigned) == 1 else 1
        parameters = {field.name: getattr(self, field.name) for field in fields(Coder)[1:]}
        coder = CODERS[self.coder](n_words, **parameters)
        extractor, windows = self._build_extractor(), self.candidate_windows()
        check_choice("the length of `unsigned`", len(unsigned), (1, len(n_words)))
        for flag in unsigned:
            check_choice("unsigned", flag, (True, False))
        if any(unsigned) and not extractor.has_sift:
            raise ValueError(
                "`unsigned` merges SIFT's directions, so a backbone needs False; got True"
            )
        WindowTrainer(self.loss, **self._get_training_parameters())
        if not fitted:  # a saved model may hold any value in a parameter that it does not use
            sliding_windows(self.window_size, self.window_step)
            pyramid_windows("overlap", self.layers, self.overlap)
        extractor = extractor.bind_backbone(self.backbone_) if fitted else extractor.load_weights()
        encoder = Encoder(extractor, coder, windows, unsigned, self.mirror)
        n_features = len(windows) * sum(encoder.widths)
        check_number("the number of features (windows x words)", n_features, 1, MAX_FEATURES)
        return encoder

    def map_pooled[Result](
        self, function: Callable[[np.ndarray], Sequence[Result]], images: Sequence[ImageInput]
    ) -> Iterator[Result]:
        """Yield one result per image, from `function` of a batch's (images, windows, words)."""
        self.check_fitted_state()
        encoder = self.build_encoder(fitted=True).bind_dictionary(self.dictionary_)
        return encoder.map_pooled(function, as_image_list(images), self.n_jobs)

    def check_fitted_state(self) -> None:
        super().check_fitted_state()
        check_is_fitted(self, ["backbone_", "dictionary_", "model_"])
        encoder = self.build_encoder(fitted=True)
        encoder.coder.check_dictionary(self.dictionary_, encoder.extractor.n_dimensions)
        check_choice("the type of model_", type(self.model_), (WindowModel, Ensemble))
        self.model_.check_state(len(self.classes_), len(encoder.windows), encoder.widths)

    def _predict_images(self, images: list[Any], controls: bool) -> Iterator[ImagePrediction]:
        check_is_fitted(self, "model_")
        model = self.model_

        def predict_batch(pooled: np.ndarray) -> list[tuple[np.ndarray | None, float]]:
            rows = zip(*model.classify_codes(pooled), pooled, strict=True)
            return [(row if codes.any() else None, scores.max()) for row, scores, codes in rows]

        results = self.map_pooled(predict_batch, images)
        for image, (probabilities, top_score) in zip(images, results, strict=True):
            yield ImagePrediction(image, probabilities, top_score=top_score)

    def _build_extractor(self) -> Extractor:
        check_number("max_side", self.max_side, 4, MAX_WORKING_SIDE, integer=True)
        check_number("area_side", self.area_side, 4, MAX_WORKING_SIDE, integer=True, optional=True)
        check_number("step", self.step, 1, 1e6)
        check_number("min_contrast", self.min_contrast, 0, 1e3)
        zoom = zoom_to_area if self.area_side else zoom_to_longest_side
        size = WorkingSize(zoom, self.area_side or self.max_side)
        patch_sizes = as_tuple("patch_size", self.patch_size)
        check_number("the length of patch_size", len(patch_sizes), 1, _MAX_PATCH_SIZES)
        for patch_size in patch_sizes:
            check_number("patch_size", patch_size, 4, size.n_pixels)
        grids = tuple((float(side), self.step * (side / min(patch_sizes))) for side in patch_sizes)
        settings = SiftSettings(size, grids, self.overhang, self.min_contrast, self.rich)
        return make_extractor(self.features, self.colour, settings=settings)

    def _get_training_parameters(self) -> dict[str, Any]:
        names = "arrange", "cost", "random_state", "n_jobs"
        parameters = {name: getattr(self, name) for name in names}
        if self.windows == "interleaved":
            parameters["starts"] = [select_checkerboard(self.layers, parity) for parity in (0, 1)]
        return parameters

    def _select_background(self, images: Sequence[ImageSource] | None) -> list[Any]:
        return as_image_list(images) if self.use_background and images is not None else []
