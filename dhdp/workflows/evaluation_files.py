"""An evaluation's files: the splits that earlier runs saved, progress, and the final commit."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..analysis.results import MODEL_FILE, PREDICTIONS_FILE, RESULTS_FILE, TRACES_FILE, Results
from ..classification.protocol import ImageClassifier
from ..storage.model_file import can_save, save
from ..storage.output_directory import UNFINISHED_PREFIX, OutputDirectory
from .fingerprint import EvaluationInputs
lazy from ..plot.report.writing import (
    REPORT_FILE,
    REPORT_FILES,
    find_figure_files,
    stage_evaluation_report,
)

_FILES = (RESULTS_FILE, PREDICTIONS_FILE, MODEL_FILE)


class EvaluationFiles:
    """Saves one evaluation in a locked output directory.

    If the directory holds a complete or a different evaluation, progress is saved under
    `UNFINISHED_PREFIX`, so that those files stay intact until `commit_results`.
    """

    def __init__(self, directory: OutputDirectory, inputs: EvaluationInputs) -> None:
        directory.check_run_type("evaluation")
        # In a directory of release 0.2.0, the traces may be those of a sampling run beside it.
        self._trace_files = [] if "sampling run" in directory.find_runs() else [TRACES_FILE]
        directory.check_writable((*_FILES, *self._trace_files))
        self._directory, self._inputs = directory, inputs
        saved = {
            prefix: Results.read(directory.path / prefix / RESULTS_FILE)
            for prefix in ("", UNFINISHED_PREFIX)
            if directory.is_generated(prefix + RESULTS_FILE)
        }
        self._matches = {key: value for key, value in saved.items() if inputs.match_results(value)}
        current = self._matches.get("")
        is_partial = current and len(current.splits) < current.protocol["n_splits"]
        self._prefix = UNFINISHED_PREFIX if "" in saved and not is_partial else ""
        self._model_prefix = next(iter(self._matches), self._prefix)
        directory.check_writable(self._prefix + name for name in _FILES)

    def restore_splits(self, results: Results) -> Results:
        """Return the new evaluation's `results` with every matching saved split."""
        saved = max(self._matches.values(), key=lambda match: len(match.splits), default=None)
        if saved is not None:
            release, saved_releases = results.versions["dhdp"], saved.versions["dhdp"].split(", ")
            if saved_releases != [release]:
                warnings.warn(
                    f"{self._directory.path}: reusing splits from dhdp {saved.versions['dhdp']}; "
                    "choose another output directory to compute them again",
                    stacklevel=4,
                )
            if len(saved.splits) >= results.protocol["n_splits"]:
                protocol = saved.protocol | {"n_splits": len(saved.splits)}
                return replace(saved, protocol=protocol, method=results.method)
            results.splits = list(saved.splits)
            results.versions["dhdp"] = ", ".join(dict.fromkeys([*saved_releases, release]))
        results.protocol["fingerprint"] = self._inputs.compute_fingerprint(results)
        return results

    def commit_progress(self, results: Results, first_model: ImageClassifier | None) -> None:
        """Save the splits finished so far, and `first_model` unless it is None."""
        staging = self._directory.staging / self._prefix
        obsolete = [self._prefix + name for name in (*REPORT_FILES, *self._trace_files)]
        if self._prefix not in self._matches:
            obsolete.append(self._prefix + MODEL_FILE)  # another evaluation's
        if first_model is not None and can_save(first_model):
            save(first_model, staging / MODEL_FILE)
        self._write_tables(results, staging)
        self._directory.commit_files(obsolete)
        self._matches[self._prefix] = results

    def has_report(self, results: Results, figure_format: str) -> bool:
        """Return whether the directory holds `results` with their report, in this format."""
        figures = find_figure_files(self._directory)
        return (
            self._matches.get("") == results
            and any(name.endswith(figure_format) for name in figures)
            and all(map(self._directory.is_generated, (REPORT_FILE, *figures)))
        )

    def commit_results(
        self, results: Results, figure_format: str | None, prepared: Mapping[str, Any] | None = None
    ) -> None:
        """Replace the directory's evaluation by `results` in one commit.

        With a `figure_format`, the report is drawn too, from any `prepared` images by name.
        """
        directory, current = self._directory, self._matches.get("")
        model_path = directory.path / self._model_prefix / MODEL_FILE
        obsolete = list(self._trace_files)
        if figure_format or current is None or len(current.splits) < len(results.splits):
            obsolete += REPORT_FILES
        if UNFINISHED_PREFIX in self._matches:
            obsolete += (UNFINISHED_PREFIX + name for name in (*_FILES, TRACES_FILE, *REPORT_FILES))
        self._write_tables(results, directory.staging)
        if self._model_prefix:
            obsolete.append(MODEL_FILE)
            if model_path.exists():
                model_path.copy_into(directory.staging)
        if figure_format:
            stage_evaluation_report(directory, results, model_path, figure_format, prepared)
        directory.commit_files(obsolete)

    def _write_tables(self, results: Results, staging: Path) -> None:
        results.write(staging)
        if self._trace_files:
            results.write_traces(staging)
