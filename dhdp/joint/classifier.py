"""The classifier behind the method ``dhdp``."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from shapemask.features.cache import CachedImage, ImageInput, get_source
from shapemask.features.evidence import get_path
from shapemask.features.extraction import find_copy_groups, map_batches
from shapemask.io.images import ImageSource, read_image_shape, resize_image
from shapemask.runtime.validation import as_image_list, check_choice, check_number

from ..classification.calibration import count_distinct_rows, fit_temperature
from ..classification.typicality import Typicality
from ..recognition import ThemeClassifier
from ..recognition.vocabulary import Bag
from .combination import VOTE, combine_logits, fit_weights, list_member_sets
from .members import Member, MemberTrainer, make_pooling_extractor, score_members
from .views import BOX, FOREGROUND, IMAGE, SIGNED_IMAGE

_BATCH_SIZE = 16  # images per pass over the members' weights, which exceed the CPU's cache
_MAX_GAUSSIANS = 1024
_SPARSE_REGIONS_PER_GAUSSIAN = 20


@dataclass(frozen=True, kw_only=True)
class ScoredBag(Bag):
    """A bag with its image's (members, classes) scores, which for a training image are held out."""

    member_scores: np.ndarray


@dataclass(eq=False, repr=False)
class JointClassifier(ThemeClassifier):
    """Pool over the image and over its object, and combine those with the theme vote.

    The whole image is classified first, and that evidence guides the mask voter. With masks, a
    single class can be trained.

    Parameters
    ----------
    n_gaussians : int
        The size of each mixture for Fisher vectors, rounded up to an even number where they come
        in mirror-image pairs. A backbone's channels are max-pooled instead.

    The others are those of `ThemeClassifier`.

    Attributes
    ----------
    members_ : list of Member
        The classifier of each view: "image", and then "foreground" and "box" if there were masks.
    member_weights_ : dict
        The weight of each view's logits, and of the "theme vote"'s.
    control_weights_ : dict of dict
        Those of the controls that use only some members.

    The others are those of `ThemeClassifier`.
    """

    _: KW_ONLY
    n_gaussians: int = 96

    _fits_one_class: ClassVar[bool] = True

    def predict_masks(self, images: Sequence[ImageInput]) -> list[np.ndarray]:
        """Return a boolean mask at each image's size. It is empty if the class seems unknown."""
        self._get_voter()
        images = as_image_list(images)
        shapes = (read_image_shape(get_source(image)) for image in images)
        object_maps: list[Any] = self.classify_images(images).object_maps
        return [resize_image(*pair) > 0.5 for pair in zip(object_maps, shapes, strict=True)]

    def check_fitted_state(self) -> None:
        super().check_fitted_state()
        extractor = self._get_fitted_extractor()
        check_choice("the types in members_", set(map(type, self.members_)), [{Member}])
        views = [member.view for member in self.members_]
        check_choice("the views of members_", views, [[IMAGE, *self._list_later_views()]])
        for member in self.members_:
            member.check_state(len(self.classes_), extractor)
        for weights in (self.member_weights_, *self.control_weights_.values()):
            check_number("the number of member weights", len(weights), 1)
            for name, weight in weights.items():
                check_choice("a weighted member", name, [*views, VOTE])
                check_number("a member's weight", weight, 0)

    def _fit_bags(
        self,
        images: list[CachedImage],
        class_indices: np.ndarray,
        masks: list[Any],
        background: list[ImageSource],
        seed: int,
        class_weights: np.ndarray | None = None,
    ) -> list[Bag]:
        extractor, n_gaussians = self._get_fitted_extractor(), self.n_gaussians
        if extractor.is_sparse:
            region_count = len(images) * self.n_regions
            n_gaussians = min(n_gaussians, 1 + region_count // _SPARSE_REGIONS_PER_GAUSSIAN)
        groups = find_copy_groups(images, self.n_jobs)
        trainer = MemberTrainer(
            make_pooling_extractor(extractor), images, class_indices, groups, self.n_jobs
        )
        is_held_out = (count_distinct_rows(class_indices, groups) > 1)[class_indices]
        image_codebook, codebook = trainer.learn_codebooks(n_gaussians, seed)
        self.members_, scores = trainer.fit_members([IMAGE], image_codebook)
        class_weights = self._compute_class_weights(scores)
        bags = super()._fit_bags(images, class_indices, masks, background, seed, class_weights)
        if views := self._list_later_views():
            object_maps = [bag.object_map for bag in bags]
            members, later_scores = trainer.fit_members(views, codebook, object_maps)
            self.members_, scores = self.members_ + members, np.hstack([scores, later_scores])
        has_regions = np.array([len(bag.regions) > 0 for bag in bags])
        self.typicality_ = Typicality.from_scores(
            self._score_objects(scores[is_held_out & has_regions])
        )
        return list(map(_attach_scores, bags, scores, strict=True))

    def _fit_calibration(
        self, bags: Sequence[Bag], class_indices: np.ndarray, rows: np.ndarray, scores: np.ndarray
    ) -> None:
        self.temperature_ = fit_temperature(scores, class_indices[rows])
        member_scores = self._stack_scores(bags)[rows]
        logits = self._compute_logits(member_scores, scores)
        self.member_weights_ = fit_weights(logits, class_indices[rows])
        if self.typicality_ is not None:
            self.typicality_ = self.typicality_.fit_threshold(
                self._score_objects(member_scores), combine_logits(logits, self.member_weights_)
            )
        self.control_weights_ = {
            control: fit_weights({name: logits[name] for name in names}, class_indices[rows])
            for control, names in list_member_sets(list(logits)).items()
        }

    def _encode_images(self, images: list[ImageInput]) -> list[Bag]:
        extractor, voter = self._get_fitted_extractor(), self.voter_
        pooling_extractor = make_pooling_extractor(extractor)
        first_members, later_members = self.members_[:1], self.members_[1:]

        def encode_batch(indices: Sequence[int], batch: Sequence[CachedImage]) -> list[Bag]:
            regions = extractor.extract_regions(batch)
            maps: list[Any] = [None] * len(batch)
            scores = score_members(first_members, pooling_extractor, batch, maps)
            if voter is not None:
                votes = map(voter.collect_votes, batch)
                weights = self._compute_class_weights(scores)
                maps = list(map(voter.render_map, batch, votes, weights, strict=True))
            if later_members:
                later_scores = score_members(later_members, pooling_extractor, batch, maps)
                scores = np.hstack([scores, later_scores])
            paths = map(get_path, batch)
            bags = map(self.vocabulary_.encode_regions, paths, regions, maps, strict=True)
            return list(map(_attach_scores, bags, scores, strict=True))

        arguments = extractor, encode_batch, images, self.n_jobs, "Recognising"
        return list(map_batches(*arguments, batch_size=_BATCH_SIZE))

    def _score_bags(
        self, bags: list[Bag], scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        member_scores = self._stack_scores(bags)
        logits = self._compute_logits(member_scores, scores)
        controls = {
            name: combine_logits(logits, one) for name, one in self.control_weights_.items()
        }
        top_scores = self._score_objects(member_scores).max(axis=1)
        return combine_logits(logits, self.member_weights_), top_scores, controls

    def _score_objects(self, member_scores: np.ndarray) -> np.ndarray:
        """Return the scores for typicality. A known object must be typical at any position."""
        return member_scores.mean(axis=1) if self.voter_ is None else member_scores[:, -1]

    def _compute_logits(
        self, member_scores: np.ndarray, vote_scores: np.ndarray
    ) -> dict[str, np.ndarray]:
        logits = {
            member.view: member_scores[:, index] / member.model.temperature
            for index, member in enumerate(self.members_)
        }
        return logits | {VOTE: vote_scores / self.temperature_}

    def _compute_class_weights(self, member_scores: np.ndarray) -> Any:
        """Return each image's probabilities of the voter's classes, from the view "image"."""
        if self.voter_ is None:
            return None
        logits = member_scores[:, 0, self.voter_.classes_] / self.members_[0].model.temperature
        return softmax(logits.astype(float), axis=1)

    def _list_later_views(self) -> list[str]:
        if self.voter_ is not None:
            return [FOREGROUND, BOX]
        return [SIGNED_IMAGE] if self._make_extractor().has_sift else []

    def _stack_scores(self, bags: Sequence[Any]) -> np.ndarray:
        for bag in bags:
            if not isinstance(bag, ScoredBag):
                raise ValueError("a bag must come from this classifier's `fit_words` or `bags`")
        return np.array([bag.member_scores for bag in bags], float)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("n_gaussians", self.n_gaussians, 1, _MAX_GAUSSIANS, integer=True)


def _attach_scores(bag: Bag, member_scores: np.ndarray) -> Bag:
    return ScoredBag(**vars(bag), member_scores=member_scores)
