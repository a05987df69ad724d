"""What a comparison reads from the directory of one finished evaluation or sampling run."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shapemask.runtime.validation import InputFileError

from .diagnostics import COLLAPSED_SHARE
from .results import MODEL_FILE, RESULTS_FILE, TRACES_FILE, Results
from .sampling_output import SUMMARY_FILE
lazy from ..storage.model_file import load

COMPARED_TRACES = "n_themes", "largest_share", "log_joint"


@dataclass(frozen=True)
class RunRecord:
    """A finished run. An evaluation's splits count as further chains in its `traces`."""

    path: Path
    settings: dict[str, Any]
    metrics: dict[str, list[float]]  # one value for each split or chain, or for the whole run
    traces: dict[str, np.ndarray]  # (chains, sweeps) for each of `COMPARED_TRACES`, or empty
    results: Results | None = None  # None for a sampling run
    status: str = ""  # the headline of a sampling run's verdict
    corpus_checksum: str | None = None

    @property
    def collapse_sweeps(self) -> list[int]:
        """For each chain that ends collapsed, the sweep from which it has stayed so."""
        return [
            int(np.flatnonzero(shares < COLLAPSED_SHARE).max(initial=-1)) + 2
            for shares in self.traces.get("largest_share", ())
            if shares[-1] >= COLLAPSED_SHARE
        ]


def read_run(path: Path) -> RunRecord:
    """Read a run's directory, or an evaluation's ``results.json``."""
    if path.is_file():
        return _read_evaluation(path)
    if (path / RESULTS_FILE).exists():
        return _read_evaluation(path / RESULTS_FILE)
    if (path / SUMMARY_FILE).exists():
        return _read_sampling_run(path)
    reason = f"not a finished run: it has no {RESULTS_FILE} and no {SUMMARY_FILE}"
    raise InputFileError(path, reason if path.exists() else "No such file or directory")


def _read_evaluation(path: Path) -> RunRecord:
    results = Results.read(path)
    split_count, expected = len(results.splits), results.protocol.get("n_splits")
    if isinstance(expected, int) and split_count < expected:
        reason = f"only {split_count} of {expected} splits are finished; repeat its command"
        raise InputFileError(path, reason)
    names = ["mean_class_accuracy", "accuracy"] * (len(results.classes) > 1) + ["mask_iou"]
    metrics = {name: values for name in names if (values := results.over_splits(name))}
    traces: list[Any] = [split.traces for split in results.splits if split.traces]
    if all(split.themes for split in results.splits):
        for name in COMPARED_TRACES[:2]:
            metrics[name] = [split.themes[name] for split in results.splits]
        if not traces and path.with_name(MODEL_FILE).exists():  # a run of release 0.2.0
            traces = [getattr(load(path.with_name(MODEL_FILE)), "trace_", {})]
    settings = {
        "data": results.dataset,
        "method": str(results.method or results.settings.get("classifier")),
        "n_train": results.protocol.get("n_train"),
        "seed": results.seed,
    }
    stacked = {
        name: np.vstack([trace[name] for trace in traces])
        for name in COMPARED_TRACES
        if traces and all(np.size(trace.get(name, ())) for trace in traces)
    }
    return RunRecord(path.parent, settings | results.settings, metrics, stacked, results)


def _read_sampling_run(directory: Path) -> RunRecord:
    path = directory / TRACES_FILE  # each step names the file that an error then reports
    try:
        columns = _read_columns(path)
        chain_count = len(set(columns["chain"]))
        traces = {n: np.array(columns[n], float).reshape(chain_count, -1) for n in COMPARED_TRACES}
        metrics = {name: trace[:, -1].tolist() for name, trace in traces.items()}
        # Release 0.2.0 wrote neither of these two tables.
        if (path := directory / "groups.csv").exists():
            metrics["n_groups"] = [len(_read_columns(path)["group"])]
        if (path := directory / "class-information.csv").exists():
            columns = _read_columns(path)
            for name in ("class_information", "shuffled_class_information"):
                metrics[name] = [float(columns[name][columns["level"].index("themes")])]
        summary = json.loads((path := directory / SUMMARY_FILE).read_bytes())
        if summary["perplexity"] is not None:
            metrics["perplexity"] = [float(summary["perplexity"])]
        settings = {"model": summary["model"].lower()} | summary["settings"]
        settings |= summary.get("words") or {}
        status = str(summary.get("status") or summary["verdict"].partition(":")[0])
    except (ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        reason = f"no field `{error.args[0]}`" if isinstance(error, KeyError) else error
        raise InputFileError(path, f"not the output of a sampling run ({reason})") from None
    checksum = str(summary.get("corpus") or "") or None
    return RunRecord(directory, settings, metrics, traces, None, status, checksum)


def _read_columns(path: Path) -> dict[str, tuple[str, ...]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = filter(None, csv.reader(file))
    return dict(zip(header, zip(*rows, strict=True), strict=True))
