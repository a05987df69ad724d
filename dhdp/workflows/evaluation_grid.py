"""Evaluating several methods or settings on the same splits, and comparing them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..analysis.comparison import Comparison
from ..datasets import Dataset
from ..methods import make_classifier
from .comparison import commit_comparison
from .evaluation import Candidate, evaluate_candidates
from .grid import Setting, open_grid_directory


def build_candidates(
    settings: Sequence[Setting], parameters: dict[str, Any], output_directory: Path
) -> list[Candidate]:
    """Return each setting's validated classifier. Its values override the shared `parameters`."""
    candidates = []
    for setting in settings:
        values = parameters | setting.values
        try:
            classifier = make_classifier(**values)
            classifier.prepare([])  # validates the parameters
        except ValueError as error:
            raise ValueError(f"{setting.name}: {error}") from None
        candidates.append(Candidate(classifier, output_directory / setting.name, values["method"]))
    return candidates


def evaluate_grid(
    settings: Sequence[Setting],
    candidates: Sequence[Candidate],
    data: Dataset,
    output_directory: Path,
    figure_format: str = "png",
    **options: Any,
) -> Comparison:
    """Evaluate `candidates` with the `options` of `evaluate`, and write their comparison."""
    for setting, candidate in zip(settings, candidates, strict=True):
        needs_masks = getattr(candidate.classifier, "foreground_only", False)
        if needs_masks and all(mask is None for mask in data.masks or ()):
            raise ValueError(f"{setting.name}: this method needs masks of the training images")
    with open_grid_directory(output_directory) as directory:
        evaluate_candidates(candidates, data, **options, report=True, figure_format=figure_format)
        runs = [output_directory / setting.name for setting in settings]
        return commit_comparison(directory, runs, figure_format, settings)
