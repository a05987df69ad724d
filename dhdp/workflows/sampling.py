"""Sampling documents or images into an output directory: one run, or a grid of runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shapemask.runtime.validation import InputFileError, check_number

from ..analysis.group_tables import GROUP_FILES
from ..analysis.sampling_output import (
    CHECKPOINT_FILE,
    Summary,
    read_document_labels,
    summarize_model,
)
from ..plot.report.writing import REPORT_FILES, stage_sampler_report
from ..sampler import HDP
from ..storage.output_directory import (
    UNFINISHED_PREFIX,
    OutputDirectory,
    check_outside_inputs,
    open_output_directory,
)
from .checkpoints import read_model_class, run_with_checkpoints
from .grid import Setting, expand_grid, open_grid_directory, run_settings
from .sampling_plans import RunBuilder, RunRequest
from .sampling_tables import TABLE_FILES, write_tables
lazy from ..analysis.comparison import Comparison
lazy from .comparison import commit_comparison

_RUN_FILES = (CHECKPOINT_FILE, *TABLE_FILES, *GROUP_FILES)
_UNFINISHED_CHECKPOINT = UNFINISHED_PREFIX + CHECKPOINT_FILE


class OutputOptions(NamedTuple):
    """How a run treats its output directory."""

    resume: bool = False
    overwrite: bool = False
    checkpoint_seconds: float = 30
    figure_format: str = "png"


def sample_corpus(
    source: str | Path, output_directory: Path, request: RunRequest, options: OutputOptions
) -> tuple[HDP, Summary]:
    """Sample a corpus, a directory or a named data set; write its checkpoint, tables and report."""
    _check_outputs(source, output_directory, request, options)
    builder = RunBuilder(source, request.settings.get("n_jobs"))
    return _run_request(builder, output_directory, request, options)


def sample_grid(
    source: str | Path,
    output_directory: Path,
    request: RunRequest,
    options: OutputOptions,
    grid: Mapping[str, Sequence[Any]],
) -> Comparison:
    """Run `sample_corpus` for each setting of `grid`, and write and return their comparison."""
    _check_outputs(source, output_directory, request, options)
    builder, settings = RunBuilder(source, request.settings.get("n_jobs")), expand_grid(grid)

    def run_setting(setting: Setting, run_directory: Path) -> None:
        _run_request(builder, run_directory, request.set_values(setting.values), options)

    with open_grid_directory(output_directory) as directory:
        # Validate every setting before any long work starts.
        option_sets = []
        for name, values in settings:
            _, checkpoint = _select_checkpoint(OutputDirectory(output_directory / name), options)
            option_sets.append(builder.plan_run(request.set_values(values), checkpoint).options)
        builder.prefetch_corpora(option_sets)
        runs = run_settings(run_setting, settings, output_directory, builder.n_jobs)
        return commit_comparison(directory, runs, options.figure_format, settings)


def _run_request(
    builder: RunBuilder, output_directory: Path, request: RunRequest, options: OutputOptions
) -> tuple[HDP, Summary]:
    with open_output_directory(output_directory) as directory:
        name, checkpoint = _select_checkpoint(directory, options)
        model, test = builder.build_model(builder.plan_run(request, checkpoint))
        directory.register_file(name)
        run_with_checkpoints(model, path := output_directory / name, options.checkpoint_seconds)

        perplexity = None if test is None else model.perplexity(test)
        labels, n_groups = read_document_labels(model), request.options.get("groups")
        summary = summarize_model(model, labels, n_groups, perplexity)
        write_tables(directory.staging, model, summary)
        title = Path(builder.source).absolute().name
        stage_sampler_report(directory, model, summary, title, options.figure_format)
        if name == _UNFINISHED_CHECKPOINT:
            path.copy_into(directory.staging)
            directory.register_file(CHECKPOINT_FILE)
        directory.commit_files((*REPORT_FILES, *GROUP_FILES, _UNFINISHED_CHECKPOINT))
    return model, summary


def _check_outputs(
    source: str | Path, output_directory: Path, request: RunRequest, options: OutputOptions
) -> None:
    check_number("--checkpoint-every", options.checkpoint_seconds, 0)
    inputs = {"corpus": Path(source), "mask directory": request.options.get("masks")}
    check_outside_inputs(output_directory, inputs)
    outputs = {(output_directory / name).resolve() for name in _RUN_FILES}
    for path in (source, *map(request.options.get, ("vocabulary", "labels", "stop_words"))):
        if isinstance(path, str | Path) and Path(path).resolve() in outputs:
            raise InputFileError(path, "would be overwritten; choose another output directory")


def _select_checkpoint(
    directory: OutputDirectory, options: OutputOptions
) -> tuple[str, Path | None]:
    """Return the checkpoint's name and, to resume, its path. Raise if a file would be lost."""
    directory.check_run_type("sampling run")
    names = CHECKPOINT_FILE, _UNFINISHED_CHECKPOINT
    existing = [name for name in names if (directory.path / name).exists()]
    directory.check_writable((*TABLE_FILES, *GROUP_FILES))
    if existing and options.resume:
        return existing[-1], directory.path / existing[-1]
    for name in existing:
        # The manifest has no checksum for a checkpoint, and does not list one that was copied here.
        if not (model_class := read_model_class(directory.path / name)):
            directory.check_writable([name])
        elif not issubclass(model_class, HDP):
            reason = f"would be overwritten, and holds a {model_class.__name__}, not a sampler"
            raise InputFileError(directory.path / name, reason)
    if existing and not options.overwrite:
        reason = "holds an earlier run; pass --resume or --overwrite"
        raise InputFileError(directory.path / existing[-1], reason)
    has_run = existing or any(map(directory.is_generated, TABLE_FILES))
    return _UNFINISHED_CHECKPOINT if has_run else CHECKPOINT_FILE, None
