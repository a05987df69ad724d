"""Charts of a sampler's traces and themes."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from . import style
from .style import create_axes, create_figure, format_label, hide_outer_spines

TRACE_LABELS = {
    "n_themes": "themes",
    "n_tables": "tables",
    "largest_share": "largest theme's share",
    "log_likelihood": "log likelihood",
    "log_joint": "log joint probability",
    "alpha": "α",
    "gamma": "γ",
    "eta": "η",
    "n_bursts": "bursts",
    "discount": "burst discount",
    "strength": "burst strength",
}
_MAX_THEME_LABELS = 56
_MAX_HEAT_MAP_COLUMNS = 800  # more would be narrower than a pixel

_create_integer_locator = partial(MaxNLocator, integer=True, min_n_ticks=1, steps=[1, 2, 5])


def plot_trace(
    trace: dict[str, np.ndarray], name: str = "n_themes", axes: Axes | None = None, burn_in: int = 0
) -> Axes:
    """Draw one quantity of a model's `trace_` as a line per chain, with the burn-in shaded."""
    axes = axes or create_axes()
    sweeps = np.arange(1, trace[name].shape[1] + 1)
    axes.plot(sweeps, trace[name].T, linewidth=0.9, marker="." if len(sweeps) == 1 else "")
    axes.xaxis.set_major_locator(_create_integer_locator(5))
    if burn_in:
        axes.axvspan(0, min(burn_in, len(sweeps)), color="0.93", zorder=0)
    axes.set(xlabel="sweep", ylabel=TRACE_LABELS[name])
    return axes


def create_trace_figure(trace: dict[str, np.ndarray], burn_in: int = 0) -> Figure:
    """Return a figure of the main traces, and of the concentrations that were sampled."""
    names = ["n_themes", "largest_share", "log_joint"]
    parameters = "alpha", "gamma", "eta", "discount", "strength"
    names += [name for name in parameters if len(np.unique(trace.get(name, []))) > 1]
    row_count = math.ceil(len(names) / 3)
    figure = create_figure((11, 2.8 * row_count))
    for index, name in enumerate(names, 1):
        plot_trace(trace, name, hide_outer_spines(figure.add_subplot(row_count, 3, index)), burn_in)
    return figure


def plot_theme_sizes(sizes: np.ndarray, axes: Axes | None = None) -> Axes:
    """Draw each theme's token count."""
    return _plot_theme_values(sizes, axes or create_axes(), "C0", ylabel="tokens", yscale="log")


def plot_top_words(words: Sequence[Any], sizes: np.ndarray, axes: Axes | None = None) -> Axes:
    """Draw the first themes' token fractions as bars, each with its row of `dhdp.top_words`."""
    axes = axes or create_axes((9, 1 + 0.28 * len(words)))
    fractions, themes = sizes[: len(words)] / sizes.sum(), range(len(words))
    axes.barh(themes, fractions, color="#c6dbef")
    for theme, row in enumerate(words):
        text = format_label(" ".join(map(str, row)), sys.maxsize)
        axes.text(0.01 * fractions.max(), theme, text, va="center", clip_on=True)
    axes.set(xlabel="share of tokens", ylabel="theme", yticks=themes, ylim=(len(words) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return axes


def plot_theme_distribution(
    probabilities: np.ndarray, name: Any = "", axes: Axes | None = None, colour: str = "C0"
) -> Axes:
    """Draw one class's row of `class_themes_`, as in the thesis's Figures 3.6 and 3.7."""
    axes, limits = axes or create_axes((7, 2.5)), (-0.9, len(probabilities) - 0.1)
    axes.set_title(format_label(name), loc="left")
    return _plot_theme_values(probabilities, axes, colour, ylabel="p(theme | class)", xlim=limits)


def theme_distributions(class_themes: np.ndarray, classes: Sequence[Any] | np.ndarray) -> Figure:
    """Return a figure with one class's theme distribution per row."""
    figure = create_figure((9, 0.6 + 1.3 * len(classes)))
    panels = figure.subplots(len(classes), sharex=True, sharey=True, squeeze=False)[:, 0]
    for index, (axes, row, name) in enumerate(zip(panels, class_themes, classes, strict=True)):
        plot_theme_distribution(row, name, hide_outer_spines(axes), f"C{index}").set_ylabel("")
        axes.label_outer()
    figure.supylabel("p(theme | class)", fontsize="medium")
    return figure


def plot_class_themes(
    class_themes: np.ndarray,
    classes: Sequence[Any] | np.ndarray,
    axes: Axes | None = None,
    *,
    theme_names: Sequence[str] | None = None,
) -> Axes:
    """Draw the (classes, themes) probabilities as a heat map, with themes grouped by class.

    Columns are labelled with `theme_names`, or with their indices. Of many, the largest are.
    """
    row_height, font_size = (0.11, 7) if len(classes) > 20 else (0.2, 10)
    height = (2.1 if theme_names is None else 3.1) + style.estimate_axis_length(
        len(classes), row_height
    )
    axes = axes or create_axes((8.5 + style.estimate_label_width(classes), height))
    largest = np.sort(np.argsort(-class_themes.sum(axis=0), kind="stable")[:_MAX_HEAT_MAP_COLUMNS])
    order = largest[np.argsort(class_themes[:, largest].argmax(axis=0), kind="stable")]
    values = class_themes[:, order]
    image = axes.imshow(values, "Blues", PowerNorm(0.5), aspect="auto", interpolation="nearest")
    style.set_class_ticks(axes.yaxis, classes, size=font_size)
    count = f"{len(order)} of " * (len(order) < class_themes.shape[1]) + str(class_themes.shape[1])
    axes.set(xlabel=f"{count} themes, grouped by the class that uses each most")
    ticks: list[int] = []
    for column in np.argsort(-values.sum(axis=0), kind="stable").tolist():
        if all(abs(column - tick) * _MAX_THEME_LABELS >= len(order) for tick in ticks):
            ticks.append(column)
    themes = order[ticks := sorted(ticks)]
    names = [
        format_label(theme if theme_names is None else theme_names[theme], 20) for theme in themes
    ]
    is_crowded = len(order) * (1 + max(map(len, names))) > 1.5 * _MAX_THEME_LABELS
    axes.set_xticks(ticks, names, size=8, rotation=90 * is_crowded)
    axes.figure.colorbar(image, ax=axes, label="p(theme | class)", aspect=max(20, 5 * height))
    return axes


def _plot_theme_values(values: np.ndarray, axes: Axes, colour: str, **properties: Any) -> Axes:
    axes.stairs(values, np.arange(len(values) + 1) - 0.5, fill=True, color=colour)
    axes.set(xlabel="theme", **properties)
    axes.xaxis.set_major_locator(_create_integer_locator(10))
    return axes
