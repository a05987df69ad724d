"""Shape-mask voting: find the object in a new image from training images and their masks."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..features.cache import CachedImage, ImageInput
from ..features.clustering import Projection
from ..features.extraction import map_images
from ..features.extractors import Extractor, make_extractor
from ..io.images import read_image_shape, resize_image
from ..io.masks import MaskSource
from ..io.regions import Regions
from ..io.sequences import as_label_array, as_mask_list
from ..runtime.parallel import parallel_map
from ..runtime.validation import (
    RandomStateLike,
    as_image_list,
    check_array,
    check_choice,
    check_number,
    check_random_state,
    resolve_seed,
)
from .blending import render_blend
from .encoding import Encoder
from .hypotheses import compute_frames
from .matching import Neighbours, compute_gaussian, quantise_descriptors
from .pieces import cast_pieces
from .refinement import refine_map
from .rejection import compute_min_supports, draw_held_out_indices, measure_held_out_support
from .segmentation import segment_image
from .stacking import stack_layers, warp_masks
from .training import EncodedImage, encode_training_images, index_exemplars
from .votes import Votes, count_votes

_N_NEIGHBOURS, _N_BLEND_NEIGHBOURS = 20, 16


@dataclass(eq=False, repr=False)
class ShapeMaskVoter(BaseEstimator):
    """Segment objects by casting training masks through matches between regions.

    Parameters
    ----------
    features : "dense", "harris-laplace", "kadir-brady" or a backbone
        RootSIFT and colour on grids of five sizes or at corners; SIFT on the `n_regions` most
        salient regions; or a pretrained network (see `shapemask.backbones.describe_images`).
    colour : {"grey", "hsv", "opponent", "transformed"}
        The planes that SIFT describes.
    n_regions : int
    n_neighbours : int or None
        Training regions matched to each region of a new image. None is 16 with `blend`, or 20.
    sigma : float
        The width of the Gaussian that turns a match's descriptor distance into its weight.
    pieces : bool or None
        Whether each match casts only the piece of its mask around it, and the map is their mean.
        None does so for a backbone, whose cells identify the parts of an object. The next
        three settings apply only to whole masks.
    blend : bool
        Whether the stack of whole masks is averaged with a map of local patches, which regions off
        the object also vote for. It needs SIFT.
    agreement : bool
        Whether each training image casts its mask through the transform on which most of its
        matches agree, weighted by their support. Otherwise every match casts a mask.
    n_hypotheses : int
        The number of hypotheses that are stacked, in order of weight.
    rotation : bool
        Whether objects may be rotated. Upright matching is more accurate when they are not.
    mirror : bool
        Whether objects may be left-right mirror images of the training objects. It applies to
        whole masks from upright SIFT.
    max_objects : int
        The number of transforms through which a training image may cast its mask, and of peaks
        that are sought in the stack. Further objects are found if their support is similar.
    refine : bool
        Whether to fit the map to the image's colours and edges, and with `blend` to its texture.
    rejection_rate : float
        The fraction of images of the training classes that may lose their mask. An image gets an
        empty mask if its matches have less support than that quantile of held-out training images.
    random_state : int, RandomState or None
    n_jobs : int

    Attributes
    ----------
    classes_ : (classes,) array
        The sorted labels of the images that had masks.
    min_supports_ : (classes,) array
        The support below which an image that most resembles each class gets an empty mask.

    Notes
    -----
    `ShapeMaskVoter.thesis()` has the settings of the thesis's section 3.5.

    References
    ----------
    M. Marszałek and C. Schmid, "Accurate object localization with shape masks", CVPR 2007.
    """

    features: str = "dense"
    _: KW_ONLY
    colour: str = "grey"
    n_regions: int = 35
    n_neighbours: int | None = None
    sigma: float = 0.4
    pieces: bool | None = None
    blend: bool = True
    agreement: bool = True
    n_hypotheses: int = 60
    rotation: bool = False
    mirror: bool = True
    max_objects: int = 2
    refine: bool = True
    rejection_rate: float = 0.01
    random_state: RandomStateLike = 0
    n_jobs: int | None = -1

    @classmethod
    def thesis(cls, **settings: Any) -> Self:
        """Return a voter that works as the thesis describes."""
        voter = cls(
            "kadir-brady",
            n_neighbours=10,
            sigma=0.15,
            pieces=False,
            blend=False,
            agreement=False,
            n_hypotheses=200,
            mirror=False,
            max_objects=1,
            refine=False,
            rejection_rate=0.0,
        )
        return voter.set_params(**settings)

    def fit(
        self, images: Sequence[ImageInput], masks: Sequence[MaskSource | None], labels: Any = None
    ) -> Self:
        """Learn from images and their masks; an image whose mask is None is skipped.

        With `labels`, each mask is also weighted by the total support for its class. A region
        whose centre is a void pixel is not used.
        """
        self._check_parameters()
        images = as_image_list(images)
        masks = as_mask_list(masks, len(images))
        labels = np.zeros(len(images)) if labels is None else as_label_array(labels, len(images))
        indices = [index for index, mask in enumerate(masks) if mask is not None]
        if not indices:
            raise ValueError("no training image has a mask: every entry of `masks` is None")
        encoder = self._make_encoder(self._make_extractor().load_weights())
        images, masks = [images[index] for index in indices], [masks[index] for index in indices]
        rng = np.random.default_rng(resolve_seed(self.random_state))
        keeps_background = encoder.blend or self._casts_pieces
        self.projection_, small_masks, encoded = encode_training_images(
            encoder, images, masks, keeps_background, rng, self.n_jobs
        )
        self.backbone_ = encoder.extractor.backbone
        self.classes_, class_indices = np.unique(labels[indices], return_inverse=True)
        self.index_, self.exemplars_ = index_exemplars(
            encoder, encoded, small_masks, class_indices, rng
        )
        self.min_supports_ = self._fit_min_supports(encoder, encoded, rng)
        return self

    def predict_proba(self, images: Sequence[ImageInput]) -> list[np.ndarray]:
        """Return, at each image's size, a float32 map in [0, 1] of where its objects are.

        The map is 0 if the image holds no known object (see `rejection_rate`).
        """
        return self._predict_maps(images, lambda object_map: object_map)

    def predict(self, images: Sequence[ImageInput]) -> list[np.ndarray]:
        """Return a boolean mask at each image's size: where `predict_proba` exceeds 0.5."""
        return self._predict_maps(images, lambda object_map: object_map > 0.5)

    def compute_object_map(self, image: CachedImage, excluded: Sequence[int] = ()) -> np.ndarray:
        """Return the map of a working copy from `map_images`, at half the working resolution.

        The training masks whose indices are in `excluded` do not vote. No image is rejected.
        """
        return self.render_map(image, self.collect_votes(image, excluded))

    def collect_votes(self, image: CachedImage, excluded: Sequence[int] = ()) -> Votes:
        """Match an image's regions: the first half of `compute_object_map`."""
        encoder = self._make_encoder(self._get_fitted_extractor())
        if encoder.blend != (self.exemplars_.patches is not None):
            raise ValueError("`blend` or `pieces` has changed since `fit`: fit the voter again")
        regions = encoder.select_regions(image)
        descriptors, is_mirrored = encoder.normalise_descriptors(regions)
        codes = quantise_descriptors(descriptors, self.projection_)
        return self._match_codes(encoder, regions.with_descriptors(codes), is_mirrored, excluded)

    def render_map(
        self, image: CachedImage, votes: Votes, class_weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Turn an image's votes into its map: the second half of `compute_object_map`.

        `class_weights` are the probabilities of `classes_`, up to a factor. If they are None or
        all 0, the voter uses its own, `votes.class_support`. Pieces do not depend on them.
        """
        encoder, exemplars = self._make_encoder(self._get_fitted_extractor()), self.exemplars_
        weights = votes.class_support if class_weights is None else np.asarray(class_weights)
        check_array("class_weights", weights, self.classes_.shape)
        if weights.min() < 0:
            raise ValueError(f"`class_weights` must be at least 0; got {weights.min()}")
        weights = weights if weights.any() else votes.class_support
        pixels = encoder.extractor.read_pixels(image)
        shape = tuple((side + 1) // 2 for side in pixels.shape[:2])
        neighbours = votes.neighbours
        if self._casts_pieces:
            coarse_map = self._render_pieces(neighbours, shape)
        else:
            selected = exemplars.select_hypotheses(votes.hypotheses, weights, self.n_hypotheses)
            if encoder.blend:
                coarse_map = render_blend(
                    exemplars, neighbours, selected, weights, self.max_objects, shape
                )
            else:
                layers = warp_masks(exemplars, selected, neighbours.image_shape, shape)
                coarse_map = stack_layers(layers, selected.weights, self.max_objects)
        if self.refine and coarse_map.any():
            return (segment_image if encoder.blend else refine_map)(pixels, coarse_map)
        return coarse_map

    def is_rejected(self, votes: Votes) -> bool:
        """Return whether the votes are too weak for the image to hold a known object."""
        threshold = self.min_supports_[votes.class_support.argmax()]
        return bool(self.rejection_rate and votes.support < threshold)

    def check_fitted_state(self) -> None:
        """Raise a ValueError unless the parameters and the fitted attributes are consistent."""
        extractor = self._get_fitted_extractor()
        n_dimensions = extractor.n_dimensions
        expected = type(None) if extractor.is_sparse else Projection
        if not isinstance(self.projection_, expected):
            actual = type(self.projection_).__name__
            raise ValueError(f"`projection_` must be a {expected.__name__}; got {actual}")
        if self.projection_ is not None:
            self.projection_.check_shapes(n_dimensions)
            n_dimensions = self.projection_.axes.shape[1]
        self.index_.check_shapes(n_dimensions)
        self.exemplars_.check_shapes(len(self.index_.codes), self._make_encoder(extractor).blend)
        expected_shape = (int(self.exemplars_.class_indices.max(initial=-1)) + 1,)
        if not isinstance(self.classes_, np.ndarray) or self.classes_.shape != expected_shape:
            raise ValueError(
                f"`classes_` must be an array of shape {expected_shape}; got {self.classes_!r}"
            )
        check_array("min_supports_", self.min_supports_, expected_shape)

    @property
    def _casts_pieces(self) -> bool:
        return self._make_extractor().is_semantic if self.pieces is None else self.pieces

    def _make_extractor(self) -> Extractor:
        return make_extractor(self.features, self.colour, n_regions=self.n_regions)

    def _get_fitted_extractor(self) -> Extractor:
        check_is_fitted(self, "exemplars_")
        self._check_parameters()
        return self._make_extractor().bind_backbone(self.backbone_)

    def _make_encoder(self, extractor: Extractor) -> Encoder:
        stacks_sift = extractor.has_sift and not self._casts_pieces
        mirror = self.mirror and stacks_sift and not self.rotation
        return Encoder(extractor, self.rotation, self.blend and stacks_sift, mirror)

    def _match_codes(
        self, encoder: Encoder, regions: Regions, is_mirrored: np.ndarray, excluded: Sequence[int]
    ) -> Votes:
        exemplars = self.exemplars_
        is_excluded = np.isin(np.arange(len(exemplars.masks)), excluded)
        count = self.n_neighbours or (_N_BLEND_NEIGHBOURS if encoder.blend else _N_NEIGHBOURS)
        points, distances = self.index_.search_neighbours(
            regions.descriptors, int(count), exemplars.mask_indices, is_excluded
        )
        is_mirrored = exemplars.is_mirrored[points] ^ is_mirrored[:, None]
        neighbours = Neighbours(
            regions.image_shape, *compute_frames(regions), points, distances, is_mirrored
        )
        return count_votes(
            exemplars,
            neighbours,
            sigma=self.sigma,
            agreement=self.agreement,
            rotation=self.rotation,
            max_objects=int(self.max_objects),
            n_hypotheses=self.n_hypotheses,
            blend=encoder.blend,
        )

    def _render_pieces(self, neighbours: Neighbours, shape: tuple[int, ...]) -> np.ndarray:
        exemplars, distances = self.exemplars_, neighbours.distances
        # Every region must fill its area of the map, so its nearest neighbour has the weight 1.
        weights = compute_gaussian(distances - distances[:, :1], self.sigma)
        matches = exemplars.make_matches(neighbours, weights, on_object_only=False)
        canvas = np.zeros(shape, np.float32)
        cast_pieces(
            matches, exemplars.masks, exemplars.image_shapes, neighbours.image_shape, canvas
        )
        return canvas / (canvas.max() or np.float32(1))

    def _fit_min_supports(
        self, encoder: Encoder, images: list[EncodedImage], rng: np.random.Generator
    ) -> np.ndarray:
        if not self.rejection_rate:
            return np.zeros(len(self.classes_))

        def measure_support(index: int) -> tuple[int, float]:
            regions, is_mirrored, *_ = images[index]
            collect_votes = partial(self._match_codes, encoder, regions, is_mirrored)
            return measure_held_out_support(self.exemplars_, collect_votes, index)

        indices = draw_held_out_indices(len(images), self.rejection_rate, rng)
        measured = parallel_map(measure_support, indices, self.n_jobs, portable=False)
        classes, supports = map(np.array, zip(*measured, strict=True))
        return compute_min_supports(classes, supports, len(self.classes_), self.rejection_rate)

    def _predict_maps(
        self, images: Sequence[ImageInput], convert: Callable[[np.ndarray], np.ndarray]
    ) -> list[np.ndarray]:
        def predict_map(index: int, image: CachedImage) -> np.ndarray:
            shape, votes = read_image_shape(image.source), self.collect_votes(image)
            if self.is_rejected(votes):
                return convert(np.zeros(shape, np.float32))
            return convert(resize_image(self.render_map(image, votes), shape).clip(0, 1))

        extractor, images = self._get_fitted_extractor(), as_image_list(images)
        return list(map_images(extractor, predict_map, images, self.n_jobs, "Masking"))

    def _check_parameters(self) -> None:
        if not self._make_extractor().has_sift and self.rotation:
            raise ValueError(f"`rotation` needs SIFT; got features={self.features!r}")
        for name in ("n_regions", "n_hypotheses"):
            check_number(name, getattr(self, name), 1, 10_000, integer=True)
        for name in ("blend", "agreement", "rotation", "mirror", "refine"):
            check_choice(name, getattr(self, name), (True, False))
        check_choice("pieces", self.pieces, (True, False, None))
        check_number("n_neighbours", self.n_neighbours, 1, 10_000, integer=True, optional=True)
        check_number("max_objects", self.max_objects, 1, 20, integer=True)
        check_number("rejection_rate", self.rejection_rate, 0, 0.5)
        check_number("sigma", self.sigma, 1e-3, 1e100)
        check_random_state(self.random_state)
