"""Whether themes are shared between documents, and how much they say about classes."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.preprocessing import normalize

from ..sampler import DHDP, HDP
lazy from ..recognition import ThemeClassifier

MIN_SHARED_DOCUMENTS = 5
_SHUFFLE_COUNT = 20


class ClassTable(NamedTuple):
    """The classes' distributions over themes or groups, with the control that they need."""

    classes: np.ndarray
    fractions: np.ndarray  # (classes, themes), of each class's tokens
    information: float  # I(theme; class) / H(class), over the tokens
    shuffled_information: float  # its mean when the labels are permuted among the documents


class ThemeMeasures(NamedTuple):
    """The result of `measure_themes`. Each value is from 0 to 1, or None without labels."""

    shared_fraction: float
    class_information: float | None
    shuffled_class_information: float | None


def measure_themes(model: HDP | ThemeClassifier, labels: Any = None) -> ThemeMeasures | None:
    """Measure the first chain's themes on the training documents or images.

    `shared_fraction` is the fraction of tokens in themes that at least five documents share, by
    the exponential of the entropy of a theme's tokens over documents. `class_information` is
    I(theme; class) / H(class) over the tokens, and `shuffled_class_information` is its mean over
    20 permutations of the labels. `labels` has one entry per document, and defaults to the model's.

    The result is None for a classifier saved by release 0.2.0 or earlier, which lacks the counts.
    """
    if isinstance(model, HDP):
        counts = model.estimate().document_counts
        labels = get_training_labels(model) if labels is None else labels
    elif isinstance(model, ThemeClassifier):
        check_is_fitted(model, "components_")
        if model.image_themes_ is None:
            return None
        counts, labels = model.image_themes_, model.image_classes_ if labels is None else labels
    else:
        raise TypeError(f"`model` must be an HDP or a ThemeClassifier; got {type(model).__name__}")
    shared_fraction = compute_shared_fraction(counts)
    if labels is None:
        return ThemeMeasures(shared_fraction, None, None)
    table = tabulate_classes(counts, labels)
    return ThemeMeasures(shared_fraction, table.information, table.shuffled_information)


def get_training_labels(model: HDP) -> np.ndarray | None:
    """Return each training document's label, or None if the model holds none."""
    if isinstance(model, DHDP) and model.classes_.tolist() != [0]:
        return model.classes_[model.document_classes_]
    return None if model.document_labels_ is None else np.array(model.document_labels_, object)


def compute_shared_fraction(
    document_counts: sparse.csr_array, min_documents: float = MIN_SHARED_DOCUMENTS
) -> float:
    """Return the fraction of tokens in themes with at least `min_documents` effective documents."""
    sizes, themes = document_counts.sum(axis=0), document_counts.indices
    entropies = np.bincount(themes, entr(document_counts.data / sizes[themes]), len(sizes))
    return float(np.average(np.exp(entropies) >= min_documents - 1e-6, weights=sizes))


def tabulate_classes(document_counts: sparse.csr_array, labels: Any) -> ClassTable:
    """Sum (documents, themes) token counts by each document's label."""
    if (shape := np.shape(labels)) != (expected := document_counts.shape[:1]):
        raise ValueError(f"`labels` must have shape {expected}; got {shape}")
    classes, class_indices = np.unique(labels, return_inverse=True)
    indicators, rng = sparse.eye_array(len(classes), format="csr"), np.random.default_rng(0)

    def sum_by_class(indices: np.ndarray) -> sparse.csr_array:
        return indicators[indices].T.tocsr() @ document_counts

    counts = sum_by_class(class_indices)
    shuffled = [
        _compute_information(sum_by_class(rng.permutation(class_indices)))
        for _ in range(_SHUFFLE_COUNT)
    ]
    fractions = normalize(counts, "l1").toarray()
    return ClassTable(classes, fractions, _compute_information(counts), float(np.mean(shuffled)))


def format_control(information: float | None, shuffled_information: float | None) -> str:
    """Return the sentence that accompanies a table or figure of classes."""
    return f"Class information: {information:.2f}; with shuffled labels: {shuffled_information:.2f}"


def _compute_information(counts: sparse.csr_array) -> float:
    """Return I(row; column) / H(row) of a contingency table, or 0 if one row has all the counts."""
    joint = counts / counts.sum()
    if np.count_nonzero(rows := joint.sum(axis=1)) < 2:
        return 0.0
    conditional_entropy = entr(joint.data).sum() - entr(joint.sum(axis=0)).sum()
    return float(np.clip(1 - conditional_entropy / entr(rows).sum(), 0, 1))
