"""The figures and template variables of a comparison's report."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .figure_sets import NamedFigures
lazy from ...analysis import comparison_tables
lazy from ...analysis.comparison import Comparison
lazy from ...analysis.thesis import PROTOCOL_NOTE, get_thesis_accuracies
lazy from .. import comparison as charts

_MAX_PARAMETER_FIGURES = 4
_MAX_BARS = 160


def draw_comparison_figures(comparison: Comparison) -> NamedFigures:
    runs = comparison.runs
    bar_count = len(comparison_tables.find_tested_classes(comparison)) * len(runs)
    if comparison_tables.build_class_table(comparison) and bar_count <= _MAX_BARS:
        yield "accuracy", charts.plot_compared_classes(comparison)
    if any(run.differences for run in runs):
        yield "differences", charts.create_difference_figure(comparison)
    # Beside other parameters, each method is a line in their figures.
    swept = [name for name in comparison.parameters if name not in ("method", "model")]
    for name in (swept or comparison.parameters or [""])[:_MAX_PARAMETER_FIGURES]:
        if comparison.metrics:
            stem = re.sub(r"\W", "_", name or "run", flags=re.ASCII)[:64]
            yield f"against-{stem}", charts.create_metric_figure(comparison, name or None)
    if any(run.record.traces for run in runs):
        yield "largest-share", charts.create_collapse_figure(comparison)
        yield "traces", charts.create_trace_figure(comparison)


def build_comparison_context(comparison: Comparison, output_directory: Path) -> dict[str, Any]:
    first, *others = (run.record.settings for run in comparison.runs)
    results = filter(None, (run.record.results for run in comparison.runs))
    return {
        "template": "comparison.html",
        "title": comparison.title,
        "comparison": comparison,
        "settings": {
            name: value
            for name, value in first.items()
            if all(settings.get(name, ...) == value for settings in others)
        },
        "summary_table": comparison_tables.build_summary_table(comparison),
        "class_table": comparison_tables.build_class_table(comparison),
        "control_table": comparison_tables.build_control_table(comparison),
        "thesis_note": PROTOCOL_NOTE * any(map(get_thesis_accuracies, results)),
        # A link to a run elsewhere would reveal its path.
        "links": {
            run.name: f"{quote(run.record.path.name, errors='replace')}/report.html"
            for run in comparison.runs
            if run.record.path.resolve().parent == output_directory.resolve()
        },
    }
