"""Counts to themes: the Chinese Restaurant Franchise sampler. It knows nothing of images."""

lazy from .chain import Chain
lazy from .coefficients import Cardinality, acquaintance
lazy from .completion import completion_perplexity
lazy from .dependent import DHDP
lazy from .franchise import Concentrations
lazy from .hdp import HDP
lazy from .samples import Sample

__all__ = [
    "DHDP",
    "HDP",
    "Cardinality",
    "Chain",
    "Concentrations",
    "Sample",
    "acquaintance",
    "completion_perplexity",
]
