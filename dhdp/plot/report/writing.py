"""Writing a set of figures and their HTML report to an output directory."""

import io
import os
import threading
import warnings
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from shapemask.runtime.validation import InputFileError, check_choice

from ...analysis.comparison import Comparison, compare_runs, read_index
from ...analysis.comparison_tables import build_csv_rows
from ...analysis.group_tables import build_group_tables
from ...analysis.results import MODEL_FILE, RESULTS_FILE, Results
from ...analysis.sampling_output import (
    CHECKPOINT_FILE,
    SUMMARY_FILE,
    Summary,
    read_document_labels,
    read_perplexity,
    summarize_model,
)
from ...classification.protocol import ImageClassifier
from ...sampler import HDP
from ...storage.atomic import open_atomic, write_rows
from ...storage.model_file import load
from ...storage.output_directory import (
    COMPARISON_FILE,
    COMPARISON_TABLE_FILE,
    FIGURE_FORMATS,
    OutputDirectory,
    open_output_directory,
)
from ..style import finish_layout, render_figure
from . import comparison_report, figure_sets, page, sampler_report

REPORT_FILE = "report.html"
_FIGURE_NAMES = *figure_sets.FIGURE_NAMES, *sampler_report.FIGURE_NAMES
REPORT_FILES = REPORT_FILE, *map(".".join, product(_FIGURE_NAMES, FIGURE_FORMATS))
_CREATOR = "dhdp, with Matplotlib"
_METADATA = {  # without dates, so that the same run gives the same file
    "png": {"Software": _CREATOR},
    "pdf": {"Creator": _CREATOR, "CreationDate": None},
    "svg": {"Creator": _CREATOR, "Date": None},
}
_DRAWING_LOCK = threading.Lock()  # matplotlib is not thread-safe, and a grid's runs are threads


def write_figures(
    source: str | os.PathLike[str],
    output_directory: str | os.PathLike[str],
    n_groups: int | None = None,
    figure_format: str = "png",
) -> Path | None:
    """Draw a saved model, a ``results.json``, or an output directory's run or comparison.

    Write the figures as files and in ``report.html``, and return that file's path. A file
    of the user's with one of these names is kept, with a warning; if it is ``report.html``,
    return None. For a sampler, also write the tables of `n_groups` groups, by default as many as
    its run had.
    """
    check_choice("figure_format", figure_format, FIGURE_FORMATS)
    source = _find_run_file(Path(source))
    with open_output_directory(output_directory) as directory:
        run_files = [directory.path / name for name in directory.find_runs().values()]
        if run_files and source.resolve() not in map(Path.resolve, run_files):
            reason = f"holds a run whose report would be replaced by that of {source}"
            raise InputFileError(directory.path, f"{reason}; choose another output directory")
        model = None if source.suffix.lower() == ".json" else load(source)
        if n_groups is not None and not isinstance(model, HDP):
            raise InputFileError(source, f"only a sampling run has groups; got {n_groups} groups")
        if source.name == COMPARISON_FILE:
            stage_comparison_report(directory, compare_runs(*read_index(source)), figure_format)
        elif model is None:
            results, model_path = Results.read(source), source.with_name(MODEL_FILE)
            stage_evaluation_report(directory, results, model_path, figure_format)
        else:
            _stage_model_report(directory, model, source, n_groups, figure_format)
        # Figures in another format stay, unless they may show another cut of the tree.
        directory.commit_files(() if n_groups is None else find_figure_files(directory))
    return get_report_path(directory.path)


def write_sampler_figures(
    model: HDP,
    output_directory: str | os.PathLike[str],
    labels: np.ndarray | None = None,
    *,
    title: str = "Themes of a corpus",
    n_groups: int | None = None,
    figure_format: str = "png",
) -> Path | None:
    """Write the figures, group tables and report of a fitted sampler.

    `labels` defaults to the model's. The files and the return value are those of `write_figures`.
    """
    check_choice("figure_format", figure_format, FIGURE_FORMATS)
    with open_output_directory(output_directory) as directory:
        directory.check_run_type("sampling run")
        labels = read_document_labels(model) if labels is None else labels
        summary = summarize_model(model, labels, n_groups)
        stage_sampler_report(directory, model, summary, title, figure_format)
        directory.commit_files()
    return get_report_path(directory.path)


def get_report_path(output_directory: Path) -> Path | None:
    """Return the path of the report in `output_directory`, or None if dhdp wrote none."""
    has_report = OutputDirectory(output_directory).is_generated(REPORT_FILE)
    return output_directory / REPORT_FILE if has_report else None


def find_figure_files(directory: OutputDirectory) -> list[str]:
    """Return the names of the figures that dhdp has written to `directory`."""
    names = (name for name in directory.checksums if "/" not in name)
    return [name for name in names if name.rpartition(".")[2] in FIGURE_FORMATS]


def stage_comparison_report(
    directory: OutputDirectory, comparison: Comparison, figure_format: str
) -> None:
    """Stage a comparison's report and its table."""
    write_rows(text := io.StringIO(), build_csv_rows(comparison))
    _stage_report(
        directory,
        comparison_report.draw_comparison_figures(comparison),
        comparison_report.build_comparison_context(comparison, directory.path),
        comparison.title,
        {COMPARISON_TABLE_FILE: text.getvalue().encode(errors="backslashreplace")},
        figure_format,
    )


def stage_evaluation_report(
    directory: OutputDirectory,
    results: Results,
    model_path: Path,
    figure_format: str,
    prepared: Mapping[str, Any] | None = None,
) -> None:
    """Stage an evaluation's report, with the first split's model if `model_path` exists."""
    classifier = load(model_path) if model_path.exists() else None
    named_figures = figure_sets.draw_evaluation_figures(results, classifier, prepared)
    _stage_report(
        directory,
        named_figures,
        page.build_evaluation_context(results, classifier),
        f"{results.dataset}: {results.method or results.settings.get('classifier')}",
        figure_format=figure_format,
    )


def stage_sampler_report(
    directory: OutputDirectory, model: HDP, summary: Summary, title: str, figure_format: str = "png"
) -> None:
    """Stage a sampling run's report, and the tables of the groups that it shows."""
    context = sampler_report.build_sampler_context(model, summary)
    context["title"] = title
    tables = {}
    for name, rows in build_group_tables(model, summary):
        write_rows(text := io.StringIO(), rows)
        tables[name] = text.getvalue().encode(errors="backslashreplace")
    _stage_report(
        directory,
        sampler_report.draw_sampler_figures(model, summary, context["galleries"]),
        context,
        f"{title}: {type(model).__name__}",
        tables=tables,
        figure_format=figure_format,
    )


def _stage_model_report(
    directory: OutputDirectory, model: object, path: Path, n_groups: int | None, figure_format: str
) -> None:
    if isinstance(model, HDP):
        labels = read_document_labels(model, path)
        summary = summarize_model(model, labels, n_groups, read_perplexity(model, path))
        title = "Themes of a corpus" if model.images_ is None else "Themes of images"
        stage_sampler_report(directory, model, summary, title, figure_format)
    elif isinstance(model, ImageClassifier):
        context = page.build_classifier_context(model) | {"title": path.name}
        figures = figure_sets.draw_classifier_figures(model)
        title = f"{path.name}: {type(model).__name__}"
        _stage_report(directory, figures, context, title, figure_format=figure_format)
    else:
        raise InputFileError(path, f"a {type(model).__name__} has no figures; try `dhdp mask`")


def _find_run_file(source: Path) -> Path:
    if not source.is_dir():
        return source
    names = [CHECKPOINT_FILE, RESULTS_FILE]
    for name in (
        *(names if (source / SUMMARY_FILE).exists() else reversed(names)),
        COMPARISON_FILE,
    ):
        if (source / name).exists():
            return source / name
    raise InputFileError(source, f"this directory has no {RESULTS_FILE} and no {CHECKPOINT_FILE}")


def _stage_report(
    directory: OutputDirectory,
    named_figures: figure_sets.NamedFigures,
    context: page.Context,
    figure_title: str,
    tables: dict[str, bytes] | None = None,
    figure_format: str = "png",
) -> None:
    figures, files = dict[str, bytes](), dict(tables or {})
    with _DRAWING_LOCK:
        for name, drawing in named_figures:
            finish_layout(drawing, figure_title)
            for suffix in dict.fromkeys(["png", figure_format]):
                options: dict[str, Any] = {"format": suffix, "metadata": _METADATA[suffix]}
                if suffix == "png" and figure_sets.is_photo_figure(name):
                    options["pil_kwargs"] = {"compress_level": 1}  # more effort gains little
                render_figure(drawing, file := io.BytesIO(), **options)
                figures.setdefault(name, file.getvalue())
            files[f"{name}.{figure_format}"] = file.getvalue()
    files[REPORT_FILE] = page.render_html(context, figures).encode(errors="replace")

    if user_files := sorted(name for name in files if not directory.can_write(name)):
        warnings.warn(
            f"{directory.path}: not replacing {', '.join(user_files)}, which dhdp did not write; "
            "move them, or give `dhdp plot` another output directory",
            stacklevel=4,
        )
    for name in files.keys() - user_files:
        with open_atomic(directory.staging / name, "wb") as output:
            output.write(files[name])
