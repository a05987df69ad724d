"""The figures and template variables of a sampling run's report."""

from typing import Any

lazy from PIL import Image

from .figure_sets import NamedFigures, draw_class_themes
from .page import encode_jpeg
lazy from ...analysis.sampling_output import Summary, get_word_settings
lazy from ...analysis.summaries import find_top_words
lazy from ...analysis.theme_measures import format_control
lazy from ...sampler import HDP
lazy from .. import themes
lazy from ..galleries import Gallery, build_galleries, plot_group_images, plot_group_patches

#: The figures that only a sampling run has.
FIGURE_NAMES = ("theme-sizes", "top-words", "group-images", "group-patches")


def draw_sampler_figures(model: HDP, summary: Summary, galleries: list[Gallery]) -> NamedFigures:
    yield "traces", themes.create_trace_figure(model.trace_, model.n_burn_in)
    yield "theme-sizes", themes.plot_theme_sizes(summary.sizes)
    if model.images_ is None:
        yield "top-words", themes.plot_top_words(summary.words[:25], summary.sizes)
    elif any(gallery.patches for gallery in galleries):
        yield "group-images", plot_group_images(galleries)
        yield "group-patches", plot_group_patches(galleries)
    if table := summary.class_themes:
        control = format_control(table.information, table.shuffled_information)
        names = None
        if model.vocabulary_:
            names = [f"{theme} {''.join(words[:1])}" for theme, words in enumerate(summary.words)]
        yield from draw_class_themes(table.fractions, table.classes, control, names)


def build_sampler_context(model: HDP, summary: Summary) -> dict[str, Any]:
    groups = summary.groups
    return {
        "template": "sampler.html",
        "model": model,
        "model_name": type(model).__name__,
        "summary": summary,
        "corpus": model.corpus_,
        "background_words": find_top_words(groups.background_counts, 10, model.vocabulary_)[0],
        "galleries": [] if model.images_ is None else build_galleries(groups),
        "encode_pixels": lambda pixels: encode_jpeg(Image.fromarray(pixels)),
        "settings": get_word_settings(model) | model.get_params(),
    }
