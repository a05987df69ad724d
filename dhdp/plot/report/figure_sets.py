"""The sets of figures for a classifier and an evaluation."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from PIL import Image

lazy from shapemask.io.images import as_image, zoom_to_longest_side

lazy from ...analysis.results import Results, SplitResult, select_examples
lazy from ...analysis.theme_measures import format_control, measure_themes
lazy from ...classification.protocol import ImageClassifier
lazy from ...recognition import ThemeClassifier
lazy from ...spm import PyramidClassifier
lazy from .. import images, pyramids, recognition, style, themes

_PHOTO_FIGURE_NAMES = ("theme-patches", "votes", "regions", "masks")
FIGURE_NAMES = (
    *_PHOTO_FIGURE_NAMES,
    *("accuracy", "confusion", "class-themes", "theme-distributions", "traces", "windows"),
)
_MAX_DISTRIBUTIONS = 12
_MONTAGE_IMAGE_COUNT, _MAX_IMAGE_SIDE = 40, 480

type NamedFigures = Iterator[tuple[str, Axes | Figure]]


def is_photo_figure(name: str) -> bool:
    """Return whether a figure consists of photographs, which JPEG compresses better than PNG."""
    return name in _PHOTO_FIGURE_NAMES or name.endswith(("-patches", "-images"))


def draw_classifier_figures(classifier: ImageClassifier | None) -> NamedFigures:
    match classifier:
        case PyramidClassifier():
            windows, arrangement = classifier.candidate_windows(), classifier.model_.arrangement
            yield "windows", pyramids.create_window_figure(windows, arrangement)
        case ThemeClassifier() if len(classifier.classes_) > 1:
            yield "traces", themes.create_trace_figure(classifier.trace_)
            control = "No control: this model's release did not save its images' themes"
            if measures := measure_themes(classifier):
                control = format_control(
                    measures.class_information, measures.shuffled_class_information
                )
            yield from draw_class_themes(classifier.class_themes_, classifier.classes_, control)


def draw_evaluation_figures(
    results: Results, classifier: ImageClassifier | None, prepared: Mapping[str, Any] | None = None
) -> NamedFigures:
    """Yield the figures of `results`, and those of the first split's `classifier`.

    `prepared` has results of its `prepare` by image name; those images are not described again.
    """
    if len(results.classes) > 1:
        yield "accuracy", recognition.plot_class_accuracy(results)
        yield "confusion", recognition.plot_confusion(results)
    yield from draw_classifier_figures(classifier)
    if isinstance(classifier, ThemeClassifier):
        split = results.splits[0]
        inputs = [(prepared or {}).get(name, Path(name)) for name in split.images]
        try:
            if len(results.classes) > 1:
                yield from _draw_votes(classifier, split, inputs)
            if classifier.voter_ is not None:
                yield "masks", _create_mask_figure(classifier, split, inputs)
        except (ValueError, OSError, ImportError) as error:  # the charts need no image or backbone
            warnings.warn(f"no test image is drawn: {error}", stacklevel=2)


def draw_class_themes(
    class_themes: np.ndarray,
    classes: np.ndarray,
    control: str,
    theme_names: Sequence[str] | None = None,
) -> NamedFigures:
    axes = themes.plot_class_themes(class_themes, classes, theme_names=theme_names)
    axes.figure.supxlabel(control, fontsize="medium")
    yield "class-themes", axes
    if len(classes) <= _MAX_DISTRIBUTIONS:
        figure = themes.theme_distributions(class_themes, classes)
        figure.supxlabel(control, fontsize="medium")
        yield "theme-distributions", figure


def _draw_votes(classifier: ThemeClassifier, split: SplitResult, inputs: list[Any]) -> NamedFigures:
    rows = select_examples(len(split.images), _MONTAGE_IMAGE_COUNT)
    paths = [Path(split.images[row]) for row in rows]
    pixels = [as_image(path, zoom_to_longest_side(_MAX_IMAGE_SIDE)) for path in paths]
    bags = classifier.bags([inputs[row] for row in rows])
    regions = [bag.regions for bag in bags]
    region_themes, votes = zip(*map(classifier.explain, bags), strict=True)
    if any(map(len, regions)):
        yield "theme-patches", images.plot_theme_montage(pixels, regions, region_themes, votes)
    shown = select_examples(len(rows))

    def create_panels(width: float) -> Iterator[tuple[int, Axes]]:
        figure = style.create_figure((width, 5.4))
        for position, index in enumerate(shown, 1):
            axes = figure.add_subplot(2, 4, position)
            axes.set_title(_format_outcome(split, rows[index], 36), fontsize=9)
            yield index, axes

    colours = images.select_theme_colours([(region_themes[i], votes[i]) for i in shown])
    for index, axes in create_panels(13):
        arguments = pixels[index], regions[index], region_themes[index], votes[index]
        images.plot_votes(*arguments, axes, colours=colours)
    images.add_vote_legend(axes.figure, colours, loc="outside right center")
    yield "votes", axes
    for index, axes in create_panels(12):
        # A dense grid would hide its image, so draw only the regions with the highest votes.
        top = np.argsort(-votes[index])[: classifier.n_regions]
        images.plot_regions(pixels[index], regions[index][top], axes)
    yield "regions", axes


def _create_mask_figure(
    classifier: ThemeClassifier, split: SplitResult, inputs: list[Any]
) -> Figure:
    examples = split.mask_examples
    rows = [example["index"] for example in examples] or select_examples(len(split.images))
    paths = [Path(split.images[row]) for row in rows]
    true_masks = [Image.open(io.BytesIO(base64.b64decode(one["true_mask"]))) for one in examples]
    return images.create_mask_figure(
        [as_image(path, zoom_to_longest_side(_MAX_IMAGE_SIDE)) for path in paths],
        list(
            map(np.asarray, classifier.classify_images([inputs[row] for row in rows]).object_maps)
        ),
        [_format_outcome(split, row, 18) for row in rows],
        list(map(np.asarray, true_masks)),
        [example["iou"] for example in examples],
    )


def _format_outcome(split: SplitResult, row: int, max_length: int) -> str:
    names = dict.fromkeys([split.labels[row], split.predicted[row]])
    return ",\npredicted as\n".join(style.format_label(name, max_length) for name in names)
