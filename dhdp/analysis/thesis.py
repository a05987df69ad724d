"""The accuracies that the thesis reports, for printing beside our own."""

from .results import Results

PROTOCOL_NOTE = (
    "The thesis's Table 3.1 has one split, of 100 training and 100 test images per class."
)

_CLASSES = "airplanes", "Faces", "Leopards", "Motorbikes"
_TABLE_3_1 = {
    "thesis-dhdp": (0.91, 0.68, 0.55, 0.68),
    "thesis-e1": (0.68, 0.83, 0.86, 0.70),
    "thesis-e2": (0.96, 0.70, 0.70, 0.91),
}


def get_thesis_accuracies(results: Results) -> dict[str, float]:
    """Return the thesis's accuracy by class for this method and data set; empty if it has none."""
    is_caltech4 = results.dataset == "caltech4" and set(results.per_class) == set(_CLASSES)
    accuracies = _TABLE_3_1.get(results.method or "", ()) if is_caltech4 else ()
    return dict(zip(_CLASSES, accuracies, strict=False))
