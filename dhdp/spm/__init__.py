"""Regions to vectors: coders, spatial windows, pooling, linear models and window search."""

lazy from ..classification.linear import LinearModel, train_svm
lazy from .classifier import PyramidClassifier
lazy from .codes import hard_code, llc_code, sparse_code, triangle_code
lazy from .dictionary import learn_dictionary
lazy from .ensemble import Ensemble, fit_ensemble
lazy from .fisher import FisherCodebook, Mixture
lazy from .methods import METHODS
lazy from .model import WindowModel, fit_window_model
lazy from .pooling import pool, pool_feature_map
lazy from .windows import Windows, pyramid_windows, sliding_windows

__all__ = [
    "METHODS",
    "Ensemble",
    "FisherCodebook",
    "LinearModel",
    "Mixture",
    "PyramidClassifier",
    "WindowModel",
    "Windows",
    "fit_ensemble",
    "fit_window_model",
    "hard_code",
    "learn_dictionary",
    "llc_code",
    "pool",
    "pool_feature_map",
    "pyramid_windows",
    "sliding_windows",
    "sparse_code",
    "train_svm",
    "triangle_code",
]
