"""Comparing finished runs into an output directory."""

import os
from collections.abc import Sequence
from pathlib import Path

from shapemask.runtime.validation import check_choice

from ..analysis.comparison import Comparison, compare_runs, read_index
from ..plot.report.writing import find_figure_files, stage_comparison_report
from ..storage.output_directory import COMPARISON_FILE, FIGURE_FORMATS, OutputDirectory
from .grid import Setting, open_grid_directory


def write_comparison(
    runs: Sequence[str | os.PathLike[str]],
    output_directory: str | os.PathLike[str],
    figure_format: str = "png",
) -> Comparison:
    """Compare finished evaluations, or finished sampling runs, as ``dhdp compare`` does.

    A grid's or a comparison's directory stands for its runs. The first run is the baseline.
    """
    check_choice("figure_format", figure_format, FIGURE_FORMATS)
    paths: list[Path] = []
    for run in map(Path, runs):
        index_path = run / COMPARISON_FILE
        paths += read_index(index_path)[0] if index_path.exists() else [run]
    if len(paths) < 2:
        raise ValueError(f"a comparison needs at least two runs; got {len(paths)}")
    with open_grid_directory(Path(output_directory)) as directory:
        return commit_comparison(directory, paths, figure_format)


def commit_comparison(
    directory: OutputDirectory,
    runs: Sequence[Path],
    figure_format: str = "png",
    settings: Sequence[Setting] | None = None,
) -> Comparison:
    """Replace the directory's comparison by that of `runs`, which may be a grid's `settings`."""
    parameters = None
    if settings is not None:
        values = [setting.values for setting in settings]
        varied = [name for name in values[0] if len({repr(row[name]) for row in values}) > 1]
        parameters = [{name: row[name] for name in varied} for row in values]
    comparison = compare_runs(runs, None, parameters)
    comparison.write_index(directory.staging, directory.path)
    stage_comparison_report(directory, comparison, figure_format)
    directory.commit_files(find_figure_files(directory))
    return comparison
