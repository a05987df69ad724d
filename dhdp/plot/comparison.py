"""Charts of a comparison between runs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from ..analysis.comparison import ComparedRun, Comparison
from ..analysis.comparison_tables import METRICS, find_tested_classes
from ..analysis.diagnostics import COLLAPSED_SHARE
from ..analysis.run_records import COMPARED_TRACES
from ..analysis.thesis import get_thesis_accuracies
from .style import create_axes, create_figure, estimate_label_width, format_label, hide_outer_spines
from .themes import TRACE_LABELS

_MAX_LEGEND_ENTRIES = 24
_MAX_PANELS = 12
_MAX_LINES_PER_RUN = 20
_MIN_LOG_RATIO = 30  # of the largest value to the smallest, for a logarithmic axis


def plot_compared_traces(
    runs: Sequence[ComparedRun],
    name: str = "largest_share",
    axes: Axes | None = None,
    labels: Sequence[str] | None = None,
) -> Axes:
    """Draw one trace of each run in its own colour, with a line per chain."""
    axes = axes or create_axes()
    labels = labels or [run.name for run in runs]
    for run, label, colour in zip(runs, labels, _select_colours(len(runs)), strict=True):
        if name in run.record.traces:
            trace = run.record.traces[name][:_MAX_LINES_PER_RUN]
            sweeps, marker = np.arange(1, trace.shape[1] + 1), "." * (trace.shape[1] == 1)
            lines = axes.plot(sweeps, trace.T, color=colour, linewidth=0.9, marker=marker)
            lines[0].set_label(format_label(label))
    axes.set(xlabel="sweep", ylabel=TRACE_LABELS[name])
    if name == "largest_share":
        axes.axhline(COLLAPSED_SHARE, color="0.6", linestyle=":", linewidth=0.8)
        axes.set_ylim(0, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def create_trace_figure(comparison: Comparison) -> Figure:
    """Return the main traces side by side, each with every run overlaid."""
    figure = create_figure((12, 3.4))
    for axes, name in zip(figure.subplots(1, 3), COMPARED_TRACES, strict=True):
        plot_compared_traces(comparison.runs, name, hide_outer_spines(axes))
    return _add_legend(figure)


def create_collapse_figure(comparison: Comparison) -> Figure:
    """Return the largest theme's share against sweeps: the rich-get-richer curves.

    The last parameter has the colours, and each combination of the others has a panel.
    """
    runs = [run for run in comparison.runs if run.record.traces]
    last = comparison.parameters[-1] if comparison.parameters else None
    panels = _group_runs(runs, last)
    labels = [
        [f"{last}={run.parameters[last]}" for run in group] for group in panels.values() if last
    ]
    if not (1 < len(panels) <= _MAX_PANELS and all(row == labels[0] for row in labels)):
        panels, labels = {"": runs}, [[run.name for run in runs]]
    row_count = math.ceil(len(panels) / 4)
    column_count = math.ceil(len(panels) / row_count)
    figure = create_figure((max(6, 2.8 * column_count), max(4, 2.8 * row_count)))
    for index, (title, group) in enumerate(panels.items()):
        first = figure.axes[0] if index else None
        axes = figure.add_subplot(row_count, column_count, index + 1, sharex=first, sharey=first)
        plot_compared_traces(group, "largest_share", hide_outer_spines(axes), labels[0])
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.set_title(format_label(title), fontsize="medium")
        if index % column_count:
            axes.set_ylabel("")
    return _add_legend(figure)


def plot_metric(
    comparison: Comparison, metric: str, parameter: str | None, axes: Axes | None = None
) -> Axes:
    """Draw a metric's mean and SD against `parameter`, or against the runs' names if it is None.

    Each combination of the other parameters has a line.
    """
    axes = axes or create_axes()
    values: dict[str, Any] = {
        run.name: run.parameters[parameter] if parameter else run.name for run in comparison.runs
    }
    distinct = list(dict.fromkeys(map(str, values.values())))
    is_numeric = all(type(value) in (int, float) for value in values.values())
    positions = values if is_numeric else {n: distinct.index(str(v)) for n, v in values.items()}
    label, factor, _ = METRICS[metric]
    series = _group_runs(comparison.runs, parameter) if parameter else {"": comparison.runs}
    for (name, runs), colour in zip(series.items(), _select_colours(len(series)), strict=True):
        runs = [run for run in runs if metric in run.record.metrics]
        runs.sort(key=lambda run: positions[run.name])
        samples = [factor * np.array(run.record.metrics[metric]) for run in runs]
        axes.errorbar(
            [positions[run.name] for run in runs],
            [sample.mean() for sample in samples],
            [sample.std(ddof=1) if len(sample) > 1 else np.nan for sample in samples],
            fmt="o-" if is_numeric else "o",
            color=colour,
            markersize=4,
            label=format_label(name),
        )
    axes.set(xlabel=format_label(parameter or "run"), ylabel=label)
    axes.ticklabel_format(axis="y", useOffset=False)
    if not is_numeric:
        names = [format_label(name, 24) for name in distinct]
        rotation = 40 * (sum(map(len, names)) > 28)
        axes.set_xticks(range(len(names)), names, rotation=rotation, rotation_mode="xtick")
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif 0 < _MIN_LOG_RATIO * min(values.values()) <= max(values.values()):
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    return axes


def create_metric_figure(comparison: Comparison, parameter: str | None) -> Figure:
    """Return a panel of `plot_metric` for each metric."""
    metrics = [name for name in METRICS if name in comparison.metrics and "shuffled" not in name]
    row_count = math.ceil(len(metrics) / 4)
    column_count = math.ceil(len(metrics) / row_count)
    figure = create_figure((max(5, 3.1 * column_count), 0.5 + 2.9 * row_count))
    for index, metric in enumerate(metrics, 1):
        axes = hide_outer_spines(figure.add_subplot(row_count, column_count, index))
        plot_metric(comparison, metric, parameter, axes)
    return _add_legend(figure)


def create_difference_figure(comparison: Comparison) -> Figure:
    """Return each paired run's differences from the first run, with their intervals."""
    paired = {run.name: run.differences for run in comparison.runs if run.differences}
    metrics = list(dict.fromkeys(metric for row in paired.values() for metric in row))
    width = 1.5 + 4 * len(metrics) + estimate_label_width(paired)
    figure = create_figure((width, 1.6 + 0.25 * len(paired)))
    panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    for axes, metric in zip(panels, metrics, strict=True):
        label, factor, _ = METRICS[metric]
        for index, row in enumerate(paired.values()):
            if metric in row:
                mean, low, high = factor * np.array(row[metric])
                axes.errorbar(mean, index, xerr=[[mean - low], [high - mean]], fmt="C0o", capsize=3)
        hide_outer_spines(axes).axvline(0, color="0.4", linewidth=0.8)
        baseline = format_label(comparison.runs[0].name, 32)
        axes.set(xlabel=f"{label}, minus {baseline}", ylim=(len(paired) - 0.5, -0.5))
    panels[0].set_yticks(range(len(paired)), list(map(format_label, paired)))
    return figure


def plot_compared_classes(comparison: Comparison, axes: Axes | None = None) -> Axes:
    """Draw each run's accuracy by class with its SD, and the thesis's, as in its Figure 3.8."""
    classes, runs = find_tested_classes(comparison), comparison.runs
    axes = axes or create_axes((np.clip(2 + 0.2 * len(classes) * (len(runs) + 1), 6.5, 14), 3.8))
    width, thesis_points = 0.8 / len(runs), []
    for index, (run, colour) in enumerate(zip(runs, _select_colours(len(runs)), strict=True)):
        if results := run.record.results:
            per_class, offset = results.per_class, width * (index + 0.5) - 0.4
            positions = {label: classes.index(label) + offset for label in per_class}
            values = np.array(list(per_class.values()))
            style: dict[str, Any] = {
                "color": colour,
                "alpha": 0.75,
                "label": format_label(run.name),
            }
            if values.shape[1] > 1:
                style["yerr"] = values.std(axis=1, ddof=1)
            axes.bar(list(positions.values()), values.mean(axis=1), 0.92 * width, **style)
            thesis_points += [(positions[n], y) for n, y in get_thesis_accuracies(results).items()]
    if thesis_points:
        axes.plot(*np.transpose(thesis_points), "kD", markersize=5, label="in the thesis")
    names = [format_label(label, 24) for label in classes]
    rotation = 40 * (sum(map(len, names)) > 48)
    axes.set_xticks(range(len(names)), names, rotation=rotation, rotation_mode="xtick")
    axes.set(ylabel="accuracy", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(axes.figure)
    return axes


def _group_runs(runs: Sequence[ComparedRun], parameter: str | None) -> dict[str, list[ComparedRun]]:
    """Group runs by their values of every parameter but `parameter`."""
    groups: dict[str, list[ComparedRun]] = {}
    for run in runs:
        others = (f"{name}={value}" for name, value in run.parameters.items() if name != parameter)
        groups.setdefault(", ".join(others).removeprefix("method="), []).append(run)
    return groups


def _select_colours(count: int) -> Any:
    if count <= 10:
        return colormaps["tab10"](range(count))
    return colormaps["turbo"](np.linspace(0.05, 0.95, count))


def _add_legend(figure: Any) -> Any:
    """Widen `figure` for a legend of its first panel."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if 0 < len(labels) <= _MAX_LEGEND_ENTRIES:
        column_count = math.ceil(len(labels) / (4 * figure.get_figheight()))
        figure.set_figwidth(
            figure.get_figwidth() + column_count * (estimate_label_width(labels) + 0.6)
        )
        figure.legend(
            handles, labels, loc="outside right center", ncols=column_count, frameon=False
        )
    return figure
