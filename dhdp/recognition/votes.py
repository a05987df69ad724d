"""From themes to classes: each word's vote for each class.

Every vote is learned from one table of tokens, each with its image, word and theme. So a control
is the same vote on other themes, and cross-validation is the same vote on fewer images.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
lazy from sklearn.linear_model import Ridge

from shapemask.runtime.validation import check_array, check_choice

from ..classification.imbalance import fit_class_correction
from ..sampler import Cardinality
from .vocabulary import Bag

RULES = ("learned", "combined", "sum", "log")
_REGRESSION_RULES = ("learned", "combined")

_POWER = 1 / 3  # damps words that come in bursts
_RIDGE = 0.5  # in units of the mean squared feature length


class Histograms(NamedTuple):
    """(images, words) sums of weights, and unweighted counts."""

    weights: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_bags(cls, bags: Sequence[Bag], n_words: int) -> Histograms:
        histograms = cls(*np.zeros((2, len(bags), n_words), np.float32))
        for row, bag in enumerate(bags):
            histograms.weights[row] = np.bincount(bag.words.ravel(), bag.weights.ravel(), n_words)
            histograms.counts[row] = np.bincount(bag.words.ravel(), minlength=n_words)
        return histograms

    def select_images(self, image_indices: np.ndarray) -> Histograms:
        return Histograms(self.weights[image_indices], self.counts[image_indices])


class Vote(NamedTuple):
    """A voting rule with its (classes, words) votes and (classes,) offsets."""

    rule: str
    word_votes: np.ndarray
    offsets: np.ndarray
    cardinality: Cardinality | None

    def compute_contributions(
        self, histograms: Histograms, image_index: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return an image's distinct words, and their (classes, distinct words) votes."""
        words = np.flatnonzero(histograms.counts[image_index])
        weights = histograms.weights[image_index, words]
        votes = self.word_votes[:, words] * (
            _power_normalise(weights) if self.rule in _REGRESSION_RULES else weights
        )
        if self.cardinality is not None:
            votes *= self.cardinality.coefficient(
                slice(None), words, histograms.counts[image_index, words]
            )
        return words, votes

    def compute_scores(self, histograms: Histograms) -> np.ndarray:
        """Return (images, classes) scores, on a scale where differences mean log odds."""
        totals = np.tile(self.offsets.astype(float), (len(histograms.counts), 1))
        for index in range(len(totals)):
            totals[index] += self.compute_contributions(histograms, index)[1].sum(axis=1)
        return np.log(totals + 1e-300) if self.rule == "sum" else totals

    def compute_word_margins(self, histograms: Histograms) -> np.ndarray:
        """Return each word's margin for the first image's predicted class, per unit of weight."""
        words, votes = self.compute_contributions(histograms, 0)
        margins = np.zeros(self.word_votes.shape[1])
        margins[words] = votes[self.compute_scores(histograms)[0].argmax()] - votes.mean(axis=0)
        return margins / np.maximum(histograms.weights[0], 1e-12)

    def correct_imbalance(
        self, scores: np.ndarray, class_indices: np.ndarray, class_sizes: np.ndarray
    ) -> tuple[Vote, np.ndarray]:
        """Return this vote and its held-out `scores`, corrected for unequal `class_sizes`."""
        fit_scales = self.rule in _REGRESSION_RULES
        correction = fit_class_correction(scores, class_indices, class_sizes, fit_scales=fit_scales)
        factors, offsets = correction.scales, correction.correct_scores(self.offsets)
        if self.rule == "sum":  # its scores are the logarithms of the totals
            factors = np.exp(correction.offsets)
            offsets = factors * self.offsets
        word_votes = (self.word_votes * factors[:, None]).astype(self.word_votes.dtype)
        vote = self._replace(word_votes=word_votes, offsets=offsets.astype(self.offsets.dtype))
        return vote, correction.correct_scores(scores)

    def check_shapes(self, n_classes: int, n_words: int) -> None:
        check_choice("rule", self.rule, RULES)
        check_array("offsets", self.offsets, (n_classes,))
        check_array("word_votes", self.word_votes, (n_classes, n_words))
        for table in self.cardinality or ():
            check_array("cardinality", table, (n_classes, n_words))


class TrainingSet(NamedTuple):
    """Training images with their classes, and the sampler's tokens with their themes."""

    histograms: Histograms
    class_indices: np.ndarray
    token_images: np.ndarray
    token_words: np.ndarray
    token_themes: np.ndarray | None  # None for the control without themes
    eta: float
    variance_floor: float

    def drop_images(self, image_indices: np.ndarray) -> TrainingSet:
        """Return the training set without these images, which must not be a whole class."""
        is_kept = ~np.isin(np.arange(len(self.class_indices)), image_indices)
        is_token_kept = is_kept[self.token_images]
        return self._replace(
            histograms=self.histograms.select_images(is_kept),
            class_indices=self.class_indices[is_kept],
            token_images=(np.cumsum(is_kept) - 1)[self.token_images[is_token_kept]],
            token_words=self.token_words[is_token_kept],
            token_themes=None if self.token_themes is None else self.token_themes[is_token_kept],
        )

    def fit_vote(self, rule: str, cardinality: bool) -> Vote:
        """Learn a vote. Only the thesis's "sum" can be weighted by the cardinality coefficient."""
        if rule in _REGRESSION_RULES:
            return Vote(rule, *self._fit_ridge(with_words=rule == "combined"), None)
        likelihoods = self._compute_word_likelihoods()
        offsets = np.zeros(len(likelihoods))
        if rule == "log":
            return Vote(rule, np.log(likelihoods), offsets, None)
        if not cardinality:
            return Vote(rule, likelihoods, offsets, None)
        counts = sparse.csr_array(self.histograms.counts)
        statistics = Cardinality.from_counts(counts, self.class_indices, self.variance_floor)
        return Vote(rule, likelihoods, offsets, statistics)

    def score_held_out(self, vote: Vote, image_indices: np.ndarray) -> np.ndarray:
        """Return the scores of these images, from `vote` refitted on the other images."""
        refitted = self.drop_images(image_indices).fit_vote(vote.rule, vote.cardinality is not None)
        return refitted.compute_scores(self.histograms.select_images(image_indices))

    def _count_theme_words(self, themes: np.ndarray) -> np.ndarray:
        shape = themes.max(initial=0) + 1, self.histograms.counts.shape[1]
        return _count_pairs(themes, self.token_words, shape)

    def _compute_word_likelihoods(self) -> np.ndarray:
        """Return p(word | class), equation 3.16. Without themes, each class is one theme."""
        token_classes = self.class_indices[self.token_images]
        themes = token_classes if self.token_themes is None else self.token_themes
        theme_words = self._count_theme_words(themes) + self.eta
        shape = self.class_indices.max() + 1, len(theme_words)
        class_themes = _count_pairs(token_classes, themes, shape)
        return _normalise_rows(class_themes + 1e-9) @ _normalise_rows(theme_words)

    def _fit_ridge(self, with_words: bool) -> tuple[np.ndarray, np.ndarray]:
        """Weight the themes for each class by ridge regression, and map the weights to words.

        An image's features are its projection on the square roots of the themes' word counts,
        followed by its words if `with_words`.
        """
        features, axes = _power_normalise(self.histograms.weights), None
        if self.token_themes is not None:
            roots = np.sqrt(self._count_theme_words(self.token_themes))
            eigenvalues, eigenvectors = linalg.eigh(roots @ roots.T)
            is_nonzero = eigenvalues > 1e-9 * eigenvalues[-1]
            axes = (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).T @ roots
            features = np.hstack([features @ axes.T, features[:, : None if with_words else 0]])
        class_sizes = np.bincount(self.class_indices)
        sample_weights = class_sizes.mean() / class_sizes[self.class_indices]
        ridge = Ridge(_RIDGE * features.var(axis=0).sum() + 1e-6)
        ridge.fit(features, np.eye(len(class_sizes))[self.class_indices], sample_weights)
        coefficients = np.atleast_2d(ridge.coef_)  # a single class gives one dimension
        if axes is None:
            return coefficients, ridge.intercept_
        theme_weights, word_weights = np.split(coefficients, [len(axes)], axis=1)
        return theme_weights @ axes + (word_weights if with_words else 0), ridge.intercept_


def _power_normalise(weights: np.ndarray) -> np.ndarray:
    roots = weights**_POWER
    return roots / np.maximum(np.linalg.norm(roots, axis=-1, keepdims=True), 1e-12)


def _count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    cells = np.ravel_multi_index((rows, columns), shape)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(float)


def _normalise_rows(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=1, keepdims=True)
