"""The weights with which the members' scores add up, fitted on held-out training images."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..classification.calibration import smooth_targets

VOTE = "theme vote"

# Relative weights before any evidence. On easy or few images, the fit stays near them.
_VOTE_PRIOR, _PRIOR_DEVIATION = 0.3, 0.7  # the deviation is that of a weight's logarithm
_LOG_SCALE_BOUNDS = (-3.0, 1.0)


def fit_weights(logits: Mapping[str, np.ndarray], class_indices: np.ndarray) -> dict[str, float]:
    """Return positive weights for members' (rows, classes) logits, each calibrated on its own.

    They minimise the cross-entropy of the weighted sum's softmax, under a log-normal prior.
    """
    stacked = np.array(list(logits.values()), float)
    priors = np.array([_VOTE_PRIOR if name == VOTE else 1 for name in logits])
    log_priors = np.log(priors / priors.sum())
    if not len(class_indices):
        return dict(zip(logits, np.exp(log_priors).tolist(), strict=True))
    targets = smooth_targets(class_indices, stacked.shape[2])

    def compute_weights(parameters: np.ndarray) -> np.ndarray:
        return np.exp(parameters[0] + parameters[1:] + log_priors)

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, deviations = compute_weights(parameters), parameters[1:] / _PRIOR_DEVIATION
        log_probabilities = log_softmax(np.tensordot(weights, stacked, 1), axis=1)
        residuals = targets.sum(axis=1, keepdims=True) * np.exp(log_probabilities) - targets
        gradients = weights * np.tensordot(stacked, residuals, 2)
        loss = deviations @ deviations / 2 - np.sum(targets * log_probabilities)
        return loss, np.array([gradients.sum(), *(gradients + deviations / _PRIOR_DEVIATION)])

    bounds = [_LOG_SCALE_BOUNDS] + [(-5, 5)] * len(logits)
    optimum = minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds)
    return dict(zip(logits, compute_weights(optimum.x).tolist(), strict=True))


def combine_logits(logits: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """Return the weighted sum of the logits of the members that `weights` names."""
    return np.sum([weight * logits[name] for name, weight in weights.items()], axis=0)


def list_member_sets(names: list[str]) -> dict[str, list[str]]:
    """Return the members of each control: every member alone, and all but each one."""
    member_sets = {f"{name} alone": [name] for name in names}
    if len(names) > 2:
        member_sets |= {f"without {name}": [one for one in names if one != name] for name in names}
    return member_sets
