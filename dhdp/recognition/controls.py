"""Variants of a vote on the same tokens: its controls, and its held-out calibration."""

from functools import partial

import numpy as np

from shapemask.runtime.parallel import parallel_map

from .votes import TrainingSet, Vote


def fit_controls(
    training: TrainingSet,
    vote: Vote,
    folds: list[np.ndarray],
    class_sizes: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Vote]:
    """Return the votes that show what the themes and the coefficient D contribute to `vote`."""
    themes = np.asarray(training.token_themes)
    theme_rule = "learned" if vote.rule == "combined" else vote.rule
    variants = {
        "no themes": (None, vote.rule, False),
        "shuffled themes": (rng.permutation(themes), theme_rule, False),
        "D alone": (np.zeros_like(themes), "sum", True),
    }
    if vote.rule == "combined":
        variants["themes alone"] = themes, theme_rule, False
    if vote.cardinality is not None:
        variants["without D"] = themes, vote.rule, False

    def fit_control(token_themes: np.ndarray | None, rule: str, cardinality: bool) -> Vote:
        variant = training._replace(token_themes=token_themes)
        control = variant.fit_vote(rule, cardinality)
        if not np.ptp(class_sizes):  # the correction would be the identity
            return control
        return calibrate_vote(variant, control, folds, class_sizes, 1)[0]

    return {name: fit_control(*settings) for name, settings in variants.items()}


def calibrate_vote(
    training: TrainingSet,
    vote: Vote,
    folds: list[np.ndarray],
    class_sizes: np.ndarray,
    n_jobs: int | None,
) -> tuple[Vote, np.ndarray]:
    """Return `vote` corrected for `class_sizes`, and its held-out scores, fold by fold."""
    fold_scores = parallel_map(partial(training.score_held_out, vote), folds, n_jobs)
    scores = np.vstack([np.empty((0, len(vote.offsets))), *fold_scores])
    class_indices = training.class_indices[[row for fold in folds for row in fold]]
    return vote.correct_imbalance(scores, class_indices, class_sizes)
