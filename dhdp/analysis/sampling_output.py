"""The summary of a sampling run, which its tables, its report and the terminal share."""

import csv
import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shapemask.runtime.validation import check_number

from ..sampler import HDP
from ..storage.output_directory import OutputDirectory
from .diagnostics import Convergence, diagnose, match_themes
from .summaries import coherence, top_words
from .theme_groups import ThemeGroups
from .theme_measures import ClassTable, get_training_labels, tabulate_classes
from .theme_tree import build_theme_tree

CHECKPOINT_FILE, SUMMARY_FILE, PROPORTIONS_FILE = "model.dhdp", "summary.json", "proportions.csv"
MIN_STABILITY = 0.7

_FORMULA_ESCAPE = re.compile(r"^'(?=\s*[-=+@])")


class Summary(NamedTuple):
    """Statistics of a sampling run. `sizes`, `words`, `npmi` and `stability` are by theme."""

    sizes: np.ndarray
    words: Sequence[np.ndarray]  # a theme may have fewer than 10
    npmi: np.ndarray
    stability: np.ndarray | None  # None with one chain
    convergence: Convergence
    perplexity: float | None
    groups: ThemeGroups
    labels: np.ndarray | None  # by document; without them, the class tables are None too
    class_groups: ClassTable | None
    class_themes: ClassTable | None

    @property
    def n_stable(self) -> int | None:
        return None if self.stability is None else int((self.stability >= MIN_STABILITY).sum())


def summarize_model(
    model: HDP, labels: Any = None, n_groups: int | None = None, perplexity: float | None = None
) -> Summary:
    """Compute the summary of a fitted sampler. `n_groups` defaults to that of its `dhdp sample`."""
    groups = cut_theme_tree(model, n_groups)
    class_groups = class_themes = None
    if labels is not None:
        class_groups = tabulate_classes(groups.document_counts, labels)
        class_themes = tabulate_classes(model.estimate().document_counts, labels)
    return Summary(
        model.theme_sizes_,
        top_words(model),
        coherence(model),
        match_themes(model).stability if len(model.chains_) > 1 else None,
        diagnose(model),
        perplexity,
        groups,
        None if labels is None else np.array(labels, object),
        class_groups,
        class_themes,
    )


def cut_theme_tree(model: HDP, n_groups: int | None) -> ThemeGroups:
    """Return up to `n_groups` groups; by default, as many as the model's `dhdp sample` had."""
    n_groups = (model.corpus_options_ or {}).get("groups") if n_groups is None else n_groups
    check_number("n_groups", n_groups, 1, integer=True, optional=True)
    tree = build_theme_tree(model)
    if n_groups and n_groups > tree.n_leaves:
        message = f"the tree has {tree.n_leaves} themes, so it cannot be cut into {n_groups} groups"
        warnings.warn(f"{message}; using {tree.n_leaves}", stacklevel=3)
    return tree.cut(n_groups and min(n_groups, tree.n_leaves))


def get_word_settings(model: HDP) -> dict[str, Any]:
    """Return the settings of a model's visual words; a model of documents has none."""
    if model.images_ is None:
        return {}
    vectorizer = model.images_.vectorizer
    settings = {name: getattr(vectorizer, name) for name in ("features", "colour", "n_regions")}
    return settings | {"n_words": model.n_features_in_, "masks": vectorizer.voter_ is not None}


def read_group_count(model: HDP, model_path: Path) -> int | None:
    """Return the number of groups in the tables beside `model_path`, or else that of its run."""
    if (path := _find_run_output(model_path, "groups.csv")) is None:
        return (model.corpus_options_ or {}).get("groups")
    with path.open(encoding="utf-8", newline="") as file:
        return sum(1 for _ in csv.DictReader(file))


def read_perplexity(model: HDP, model_path: Path) -> float | None:
    """Return the perplexity in the summary beside `model_path`, if it describes `model`."""
    if (path := _find_run_output(model_path, SUMMARY_FILE)) is None:
        return None
    summary = json.loads(path.read_bytes())
    # A subset test, since a later release may have more parameters.
    same_settings = summary["settings"].items() <= model.get_params().items()
    is_current = same_settings and summary["n_themes"] == len(model.theme_sizes_)
    return summary["perplexity"] if is_current else None


def read_document_labels(model: HDP, model_path: Path | None = None) -> np.ndarray | None:
    """Return each training document's label, or None if there are none.

    An HDP saved by release 0.2.0 has them only in the table beside `model_path`.
    """
    if (labels := get_training_labels(model)) is not None:
        return labels
    is_legacy = model.document_ids_ is None
    if is_legacy and model_path and (path := _find_run_output(model_path, PROPORTIONS_FILE)):
        with path.open(encoding="utf-8", newline="") as file:
            cells = [row["label"] for row in csv.DictReader(file) if "label" in row]
        if len(cells) == model.counts_.shape[0]:
            return np.array([_FORMULA_ESCAPE.sub("", cell) for cell in cells], object)
    return None


def _find_run_output(model_path: Path, name: str) -> Path | None:
    if model_path.name == CHECKPOINT_FILE and OutputDirectory(model_path.parent).is_generated(name):
        return model_path.with_name(name)
    return None
