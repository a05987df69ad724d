"""Results as figures. Each `plot_` function takes or creates an `Axes`, and returns it."""

lazy from . import pyramids
lazy from .images import plot_mask_strip, plot_regions, plot_theme_montage, plot_votes
lazy from .pyramids import plot_arrangement, plot_coverage, plot_mistakes, plot_search, plot_windows
lazy from .recognition import plot_class_accuracy, plot_confusion
lazy from .report.writing import write_figures, write_sampler_figures
lazy from .style import save_figure
lazy from .themes import (
    plot_class_themes,
    plot_theme_distribution,
    plot_theme_sizes,
    plot_top_words,
    plot_trace,
    theme_distributions,
)

__all__ = [
    "plot_arrangement",
    "plot_class_accuracy",
    "plot_class_themes",
    "plot_confusion",
    "plot_coverage",
    "plot_mask_strip",
    "plot_mistakes",
    "plot_regions",
    "plot_search",
    "plot_theme_distribution",
    "plot_theme_montage",
    "plot_theme_sizes",
    "plot_top_words",
    "plot_trace",
    "plot_votes",
    "plot_windows",
    "pyramids",
    "save_figure",
    "theme_distributions",
    "write_figures",
    "write_sampler_figures",
]
