"""The HTML report: one self-contained file that reveals no directory names."""

import base64
import io
import re
from collections import Counter
from pathlib import PureWindowsPath
from typing import Any
lazy from importlib.metadata import version

import numpy as np
lazy from jinja2 import Environment, PackageLoader, StrictUndefined
lazy from markupsafe import Markup
lazy from PIL import Image

lazy from shapemask.io.images import as_image, zoom_to_longest_side

from ...storage.escaping import escape_control_characters
from .figure_sets import is_photo_figure
lazy from ...analysis.diagnostics import MAX_R_HAT, MIN_ESS, diagnose_run
lazy from ...analysis.results import Results, format_mean_sd, get_settings
lazy from ...analysis.sampling_output import MIN_STABILITY
lazy from ...analysis.theme_measures import format_control, measure_themes
lazy from ...analysis.thesis import PROTOCOL_NOTE, get_thesis_accuracies
lazy from ...classification.protocol import ImageClassifier
lazy from ...recognition import ThemeClassifier
lazy from ...sampler import DHDP
lazy from ..style import DPI
lazy from ..themes import TRACE_LABELS

_MAX_MISTAKES, _MAX_CONFUSIONS = 24, 12
_MAX_CLASS_CELLS = 20_000
_THUMBNAIL_SIDE = 240
_CSS_PIXELS_PER_INCH = 96
_PHOTO_SCALE = 1.25  # embedded pixels per CSS pixel
_PATH_PREFIX = re.compile(r"~?[/\\]|[A-Za-z]:[/\\]|\.\.[/\\]")

type Context = dict[str, Any]


def render_html(context: Context, figures: dict[str, bytes]) -> str:
    """Render the template that `context` names, with the PNG files of `figures` embedded."""
    environment = Environment(
        loader=PackageLoader("dhdp.plot.report"),
        autoescape=True,
        finalize=_escape_expression,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(format_mean_sd=format_mean_sd, mean=np.mean, redact=_redact_paths)
    environment.globals.update(format_control=format_control)
    return environment.get_template(context["template"]).render(
        context,
        figures={name: _embed_figure(name, png) for name, png in figures.items()},
        version=version("dhdp"),
        trace_labels=TRACE_LABELS,
        limits={
            "r_hat": MAX_R_HAT,
            "ess": MIN_ESS,
            "stable": MIN_STABILITY,
            "class_cells": _MAX_CLASS_CELLS,
        },
    )


def build_classifier_context(classifier: ImageClassifier) -> Context:
    return {
        "template": "classifier.html",
        "classifier": classifier,
        "settings": get_settings(classifier),
        **_describe_themes(classifier),
    }


def build_evaluation_context(results: Results, classifier: ImageClassifier | None) -> Context:
    """Return the template variables of `results` and of the first split's `classifier`."""
    counts = results.confusion
    errors = counts - np.diag(counts.diagonal())
    confusions = sorted(np.argwhere(errors).tolist(), key=lambda cell: -errors[*cell])
    return {
        "template": "evaluation.html",
        "title": results.dataset,
        "results": results,
        "settings": results.settings,
        **_describe_themes(classifier),
        "classes": sorted(results.per_class.items(), key=lambda pair: np.mean(pair[1])),
        "test_counts": Counter(results.splits[0].labels),
        "thesis": get_thesis_accuracies(results),
        "thesis_note": PROTOCOL_NOTE,
        "counts": counts,
        "confusions": confusions[:_MAX_CONFUSIONS],
        "mistakes": _find_confident_mistakes(results),
    }


def _describe_themes(classifier: ImageClassifier | None) -> Context:
    if not (isinstance(classifier, ThemeClassifier) and len(classifier.classes_) > 1):
        return {"convergence": None}
    sampler, traces = classifier.sampler or DHDP(), classifier.trace_
    burn_in = traces["n_themes"].shape[1] // 2
    return {
        "convergence": diagnose_run(sampler, traces, burn_in, classifier.image_themes_),
        "measures": measure_themes(classifier),
    }


def _find_confident_mistakes(results: Results) -> list[tuple[Any, ...]]:
    """Return the (file name, thumbnail, label, prediction, score) rows with the highest scores."""
    rows = [
        row
        for split in results.splits
        for row in zip(split.images, split.labels, split.predicted, split.scores, strict=True)
        if row[1] != row[2]
    ]
    by_image: dict[str, Any] = {}
    for image, *outcome in sorted(rows, key=lambda row: -row[3]):
        by_image.setdefault(image, outcome)
    return [
        (PureWindowsPath(image).name, _create_thumbnail(image), *outcome)
        for image, outcome in list(by_image.items())[:_MAX_MISTAKES]
    ]


def _create_thumbnail(path: str) -> str | None:
    try:
        return encode_jpeg(Image.fromarray(as_image(path, zoom_to_longest_side(_THUMBNAIL_SIDE))))
    except ValueError, OSError:  # the file has moved, or the image was an array
        return None


def _embed_figure(name: str, png: bytes) -> dict[str, Any]:
    with Image.open(io.BytesIO(png)) as image:
        width, height = (round(side * _CSS_PIXELS_PER_INCH / DPI) for side in image.size)
        if is_photo_figure(name):
            size = round(_PHOTO_SCALE * width), round(_PHOTO_SCALE * height)
            url = encode_jpeg(image.convert("RGB").resize(size, Image.Resampling.HAMMING))
        else:  # a palette makes a chart's file a third as large
            palette_image = image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
            palette_image.save(file := io.BytesIO(), "PNG")
            url = _encode_data_url(file.getvalue(), "png")
    return {"url": url, "width": width, "height": height}


def encode_jpeg(image: Image.Image) -> str:
    jpeg = io.BytesIO()
    image.convert("RGB").save(jpeg, "JPEG", quality=85, subsampling=0)
    return _encode_data_url(jpeg.getvalue(), "jpeg")


def _encode_data_url(content: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"


def _escape_expression(value: object) -> str:
    # Markup is a macro's output, whose own expressions are already escaped.
    return value if isinstance(value, Markup) else escape_control_characters(str(value))


def _redact_paths(setting: object) -> str:
    """Reduce a setting that is a path, and each path quoted inside it, to its last component."""

    def redact_path(text: str) -> str:
        return f"…/{PureWindowsPath(text).name}" if _PATH_PREFIX.match(text) else text

    quoted = r"""(['"])(.*?)\1"""
    return re.sub(
        quoted, lambda match: match[1] + redact_path(match[2]) + match[1], redact_path(str(setting))
    )
