"""Several models of one image, combined by the product of their probabilities."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_expit, log_softmax, softmax

from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.validation import (
    RandomStateLike,
    check_array,
    check_choice,
    check_number,
    resolve_seed,
)

from ..classification.calibration import fit_temperature
from ..classification.linear import LOSSES
from .model import WindowModel, WindowTrainer, resolve_groups


class Ensemble(NamedTuple):
    """Window models that use consecutive slices of the words.

    Attributes
    ----------
    members : list of WindowModel
    loss : {"hinge", "squared", "logistic"}
        The training loss, which determines how a member's scores become probabilities.
    temperature : float
        The product of correlated models is overconfident, so its root is taken.
    """

    members: list[WindowModel]
    loss: str
    temperature: float

    @property
    def arrangement(self) -> np.ndarray:
        """(classes, windows) booleans: the windows that any member uses for each class."""
        return np.any([member.arrangement for member in self.members], axis=0)

    def probabilities(self, pooled: np.ndarray) -> np.ndarray:
        """Return (images, classes) probabilities of (images, windows, words) pooled codes."""
        return self.classify_codes(pooled)[0]

    def classify_codes(self, pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (images, classes) probabilities, and the members' mean scores."""
        slices = _split_words(pooled, [member.weights.shape[2] for member in self.members])
        scores = list(map(WindowModel.scores, self.members, slices, strict=True))
        logits = _average_log_probabilities(scores, self.loss) / self.temperature
        return softmax(logits, axis=1), np.mean(scores, axis=0)

    def check_state(self, n_classes: int, n_windows: int, widths: Sequence[int]) -> None:
        """Raise a ValueError unless the members agree with these sizes."""
        check_choice("loss", self.loss, LOSSES)
        check_number("temperature", self.temperature, 1e-6)
        types = list(map(type, self.members))
        check_choice("the types in members", types, [[WindowModel] * len(widths)])
        for member, width in zip(self.members, widths, strict=True):
            member.check_state(n_classes, n_windows, [width])


def fit_ensemble(
    pooled: np.ndarray,
    labels: np.ndarray,
    widths: Sequence[int],
    *,
    loss: str = "logistic",
    groups: np.ndarray | None = None,
    random_state: RandomStateLike = 0,
    n_jobs: int | None = 1,
    **settings: Any,
) -> Ensemble:
    """Train one model on each slice of the words of (images, windows, words) pooled codes.

    `widths` is each model's word count. The other settings are those of `fit_window_model`.
    """
    groups = resolve_groups(pooled, groups)
    trainer = WindowTrainer(loss, random_state=random_state, n_jobs=n_jobs, **settings)
    return train_members(trainer, pooled, labels, widths, groups)[0]


def train_members(
    trainer: WindowTrainer,
    pooled: np.ndarray,
    labels: np.ndarray,
    widths: Sequence[int],
    groups: np.ndarray,
) -> tuple[Ensemble, np.ndarray, np.ndarray]:
    """Return an ensemble, and its members' mean scores and its logits for held-out images."""
    check_number("the length of widths", len(widths), 1)
    # Members are calibrated together, so they must all hold out the same images.
    trainer = replace(trainer, random_state=resolve_seed(trainer.random_state))
    loss, n_jobs = trainer.loss, trainer.n_jobs
    if is_parallel := len(widths) > 1 and not trainer.arrange:  # one search can fill the memory
        trainer = replace(trainer, n_jobs=1)
    slices = _split_words(pooled, widths)
    fit_member = partial(trainer.fit, labels=labels, groups=groups)
    results = parallel_map(fit_member, slices, n_jobs if is_parallel else 1, "Training models")
    members, scores, class_indices = zip(*results, strict=True)
    logits = _average_log_probabilities(scores, loss)
    temperature = fit_temperature(logits, class_indices[0])
    return Ensemble(list(members), loss, temperature), np.mean(scores, axis=0), logits / temperature


def _split_words(pooled: np.ndarray, widths: Sequence[int]) -> list[np.ndarray]:
    pooled = np.asarray(pooled)
    check_array("pooled", pooled[:0], (None, None, sum(widths)))  # the members check the values
    return np.split(pooled, np.cumsum(widths)[:-1], axis=2)


def _average_log_probabilities(member_scores: Sequence[np.ndarray], loss: str) -> np.ndarray:
    """Logistic one-vs-rest probabilities are normalised as in LIBLINEAR; others use a softmax."""
    scores = np.array(member_scores, np.float64)
    return log_softmax(log_expit(scores) if loss == "logistic" else scores, axis=2).mean(axis=0)
