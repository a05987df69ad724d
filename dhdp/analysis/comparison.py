"""Finished runs side by side: the parameters that vary, paired differences, and collapses."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapemask.runtime.validation import InputFileError

from ..storage.atomic import write_json
from ..storage.output_directory import COMPARISON_FILE
from .diagnostics import COLLAPSED_SHARE
from .pairing import Difference, have_same_splits, pair_results
from .run_records import RunRecord, read_run

_FAMILY_PARAMETERS = "method", "model"  # each value has its own parameters and defaults


@dataclass(frozen=True)
class ComparedRun:
    """A run's row in a comparison."""

    name: str
    record: RunRecord
    parameters: dict[str, Any]  # every run of a comparison has the same keys
    differences: dict[str, Difference] | None  # from the first run; None if the splits differ


@dataclass(frozen=True)
class Comparison:
    """Runs of one type. The first is the baseline of the paired differences."""

    runs: list[ComparedRun]

    @property
    def is_evaluation(self) -> bool:
        return self.runs[0].record.results is not None

    @property
    def parameters(self) -> list[str]:
        """The names of the parameters that vary between the runs."""
        return list(self.runs[0].parameters)

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that any run has."""
        return list(dict.fromkeys(name for run in self.runs for name in run.record.metrics))

    @property
    def title(self) -> str:
        """The data set and the method or model, where the runs share them."""
        keys = ("data", "method") if self.is_evaluation else ("model",)
        values = [{str(run.record.settings[key]) for run in self.runs} for key in keys]
        shared = ": ".join(names.pop() for names in values if len(names) == 1)
        if not self.is_evaluation:
            shared = shared.upper()
        varied = f" by {', '.join(self.parameters)}" if self.parameters else ""
        return f"{shared or 'Runs'}{varied}"

    def describe_collapses(self) -> list[str]:
        """Return a sentence for each run that collapsed, or one that says that none did."""
        sentences = []
        for run in self.runs:
            if sweeps := run.record.collapse_sweeps:
                count = len(run.record.traces["largest_share"])
                chains = f" in {len(sweeps)} of {count} chains" * (count > 1)
                span = " to ".join(map(str, sorted({min(sweeps), max(sweeps)})))
                sentences.append(f"{run.name} collapsed{chains}, at sweep {span}.")
        limit = f"{COLLAPSED_SHARE:.0%} or more of the tokens"
        if sentences:
            return [*sentences, f"A chain has collapsed if it ends with {limit} in one theme."]
        has_traces = any(run.record.traces for run in self.runs)
        return [f"No run collapsed: no chain ends with {limit} in one theme."] * has_traces

    def describe_pairing(self) -> list[str]:
        """Return sentences on what the differences mean, and on runs that are not comparable."""
        (baseline, *others), sentences = self.runs, []
        if len({run.record.corpus_checksum for run in self.runs} - {None}) > 1:
            sentences.append("The runs sampled different counts: do not compare their likelihoods.")
        split_counts = {
            min(len(run.record.results.splits), len(baseline.record.results.splits))
            for run in others
            if run.differences and run.record.results and baseline.record.results
        }
        if split_counts:
            sentences.append(f"Differences are from {baseline.name}, with 95% intervals.")
        if split_counts - {1}:
            sentences.append("With several splits in common, an interval is over those splits.")
        if 1 in split_counts:
            sentences.append("With one split, an interval is over its test images alone.")
        return sentences + [
            f"{run.name} is not paired with {baseline.name}: their splits differ."
            for run in others
            if run.differences is None
        ]

    def write_index(self, directory: Path, final_directory: Path) -> None:
        """Write the list of runs to `directory`, with paths relative to `final_directory`."""

        def format_path(path: Path) -> str:
            path, start = path.resolve(), final_directory.resolve()
            return (
                path.relative_to(start, walk_up=True) if path.anchor == start.anchor else path
            ).as_posix()

        runs = [
            {"path": format_path(run.record.path), "name": run.name, "parameters": run.parameters}
            for run in self.runs
        ]
        write_json(directory / COMPARISON_FILE, {"format_version": 1, "runs": runs})


def compare_runs(
    paths: Sequence[Path],
    names: Sequence[str] | None = None,
    parameters: Sequence[dict[str, Any]] | None = None,
) -> Comparison:
    """Read finished runs. `parameters` defaults to the settings in which they differ."""
    records = list(map(read_run, paths))
    baseline = records[0].results
    for record in records:
        if (record.results is None) != (baseline is None):
            types = "a sampling run", "an evaluation"
            reason = (
                f"is {types[baseline is None]}, but {paths[0]} is {types[baseline is not None]}"
            )
            raise InputFileError(record.path, reason)

    def pair_record(record: RunRecord) -> dict[str, Difference] | None:
        if record is records[0] or record.results is None or baseline is None:
            return {}
        is_paired = have_same_splits(record.results, baseline)
        return pair_results(record.results, baseline) if is_paired else None

    names = names or _name_runs([record.path for record in records])
    parameters = parameters or _find_varied_settings(records)
    rows = zip(names, records, parameters, map(pair_record, records), strict=True)
    return Comparison([ComparedRun(*row) for row in rows])


def read_index(path: Path) -> tuple[list[Path], list[str], list[dict[str, Any]]]:
    """Return the arguments of `compare_runs` that a ``comparison.json`` holds."""
    try:
        runs = json.loads(path.read_bytes())["runs"]
        keys = list(runs[0]["parameters"].keys())
        return (
            [Path(os.path.normpath(path.resolve().parent / run["path"])) for run in runs],
            [str(run["name"]) for run in runs],
            [{key: run["parameters"][key] for key in keys} for run in runs],
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        reason = f"no field `{error.args[0]}`" if isinstance(error, KeyError) else error
        raise InputFileError(path, f"not a comparison ({reason})") from None


def _name_runs(paths: Sequence[Path]) -> list[str]:
    """Return the fewest final components that tell the paths apart."""
    components = [path.resolve().parts for path in paths]
    for length in range(1, max(map(len, components)) + 1):
        if len(set(names := ["/".join(parts[-length:]) for parts in components])) == len(paths):
            return names
    repeated = next(path for index, path in enumerate(paths) if names[index] in names[:index])
    raise InputFileError(repeated, "is given twice")


def _find_varied_settings(records: Sequence[RunRecord]) -> list[dict[str, Any]]:
    """Return each run's values of the settings that vary, by their short names."""
    families = [repr(list(map(record.settings.get, _FAMILY_PARAMETERS))) for record in records]
    columns: dict[str, list[Any]] = {}
    for key in dict.fromkeys(key for record in records for key in record.settings):
        name, values = key.rpartition("__")[2], [record.settings.get(key) for record in records]
        # A method implies its settings, so those count only where they vary within one method.
        is_implied = records[0].results and key not in ("data", "method", "n_train", "seed")
        groups: dict[str, set[str]] = {}
        for family, record in zip(families, records, strict=True):
            if key in record.settings:
                groups.setdefault(family if is_implied else "", set()).add(
                    repr(record.settings[key])
                )
        is_varied = any(len(group) > 1 for group in groups.values())
        is_seed = name == "random_state" and values == columns.get("seed")
        if is_varied and name != "n_jobs" and not is_seed and values != columns.get(name):
            columns[key if name in columns else name] = values
    return [
        {name: column[index] for name, column in columns.items()} for index in range(len(records))
    ]
