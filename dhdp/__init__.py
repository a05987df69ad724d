"""Bayesian nonparametric object recognition with the HDP and the Dependent HDP."""

lazy from . import datasets, plot, sampler, spm
lazy from .analysis.diagnostics import diagnose, match_themes
lazy from .analysis.results import Results
lazy from .analysis.summaries import coherence, top_documents, top_words
lazy from .analysis.theme_measures import measure_themes
lazy from .analysis.theme_tree import build_theme_tree
lazy from .classification.typicality import UnknownClassWarning
lazy from .datasets import Dataset, load_dataset, read_corpus
lazy from .joint import JointClassifier
lazy from .methods import make_classifier
lazy from .recognition import ThemeClassifier, VisualWordVectorizer
lazy from .sampler import DHDP, HDP, completion_perplexity
lazy from .sampler.corpus import Corpus
lazy from .storage.model_file import load, save
lazy from .workflows.checkpoints import fit_with_checkpoints
lazy from .workflows.evaluation import evaluate

__all__ = [
    "DHDP",
    "HDP",
    "Corpus",
    "Dataset",
    "JointClassifier",
    "Results",
    "ThemeClassifier",
    "UnknownClassWarning",
    "VisualWordVectorizer",
    "build_theme_tree",
    "coherence",
    "completion_perplexity",
    "datasets",
    "diagnose",
    "evaluate",
    "fit_with_checkpoints",
    "load",
    "load_dataset",
    "make_classifier",
    "match_themes",
    "measure_themes",
    "plot",
    "read_corpus",
    "sampler",
    "save",
    "spm",
    "top_documents",
    "top_words",
]
