"""A comparison's tables: the CSV file, and the text that the terminal and the report share."""

from typing import Any

import numpy as np

from .comparison import ComparedRun, Comparison
from .results import format_mean_sd
from .thesis import get_thesis_accuracies

#: Each metric's label, the factor from its value to the printed one, and its decimals.
METRICS = {
    "mean_class_accuracy": ("mean class accuracy, %", 100, 2),
    "mask_iou": ("mask IoU", 1, 3),
    "n_themes": ("themes", 1, 0),
    "largest_share": ("largest theme, %", 100, 1),
    "log_joint": ("log joint", 1, 0),
    "perplexity": ("perplexity", 1, 1),
    "n_groups": ("groups", 1, 0),
    "class_information": ("class information", 1, 2),
    "shuffled_class_information": ("shuffled", 1, 2),
}
MAX_TABULATED_CLASSES = 20

type Table = list[list[str]]  # the first row is the header


def build_summary_table(comparison: Comparison) -> Table:
    """Return a row for each run: its metrics, each with its paired difference."""
    runs = comparison.runs
    columns = {"run": [run.name for run in runs]}
    for name in comparison.parameters:
        values = [str(run.parameters[name]) for run in runs]
        labels = [value if name in ("method", "model") else f"{name}={value}" for value in values]
        if not all(label in run.name.split(",") for label, run in zip(labels, runs, strict=True)):
            columns[name] = values
    table = [[name, *cells] for name, cells in columns.items()]
    for metric in (name for name in METRICS if name in comparison.metrics):
        table.append([METRICS[metric][0], *(_format_metric(run, metric) for run in runs)])
        is_main = comparison.is_evaluation and metric == comparison.metrics[0]
        if any(
            metric in run.differences if run.differences is not None else is_main for run in runs
        ):
            table.append(["difference", *(_format_difference(run, metric) for run in runs)])
    if not comparison.is_evaluation:
        statuses = (
            "Collapsed" if run.record.collapse_sweeps else run.record.status for run in runs
        )
        table.append(["verdict", *statuses])
    return list(map(list, zip(*table, strict=True)))


def build_class_table(comparison: Comparison) -> Table:
    """Return each run's accuracy by class, above the thesis's; empty if there are many classes."""
    classes = find_tested_classes(comparison)
    if not 1 < len(classes) <= MAX_TABULATED_CLASSES:
        return []
    table = [["accuracy, %", *map(str, classes), "mean"]]
    last_runs = {run.record.settings["method"]: run for run in comparison.runs}
    for run in comparison.runs:
        if results := run.record.results:
            is_last = run is last_runs[run.record.settings["method"]]
            rows: dict[str, Any] = {
                run.name: results.per_class,
                "  in the thesis": get_thesis_accuracies(results) if is_last else {},
            }
            for name, row in rows.items():
                if means := {label: 100 * np.mean(values) for label, values in row.items()}:
                    cells = (f"{means[label]:.1f}" if label in means else "" for label in classes)
                    table.append([name, *cells, f"{np.mean(list(means.values())):.2f}"])
    return table


def build_control_table(comparison: Comparison) -> Table:
    """Return a row for each run with its controls' accuracy; empty if there are none."""
    rows = {run.name: run.record.results.controls for run in comparison.runs if run.record.results}
    names = list(dict.fromkeys(name for controls in rows.values() for name in controls))
    body = [
        [run_name, *(format_mean_sd(controls[name]) if name in controls else "" for name in names)]
        for run_name, controls in rows.items()
    ]
    return [["run", *names], *body] if names else []


def build_csv_rows(comparison: Comparison) -> list[list[Any]]:
    """Return the header and the rows of ``comparison.csv``. Accuracies are fractions."""
    records = list(map(_build_csv_record, comparison.runs))
    header = list(dict.fromkeys(name for record in records for name in record))
    return [header, *([record.get(name, "") for name in header] for record in records)]


def find_tested_classes(comparison: Comparison) -> list[Any]:
    """Return the classes that any run was tested on, in alphabetical order."""
    results = filter(None, (run.record.results for run in comparison.runs))
    classes = {label for one in results for label in one.per_class}
    return sorted(classes, key=lambda label: (str(label).casefold(), str(label)))


def _build_csv_record(run: ComparedRun) -> dict[str, Any]:
    record, results = run.record, run.record.results
    cells: dict[str, Any] = {"run": run.name} | {
        n: str(v) for n, v in run.parameters.items() if n != "run"
    }
    cells |= {
        name: value for name, value in run.parameters.items() if isinstance(value, float | int)
    }
    if results:
        cells |= {"splits": len(results.splits), "paired": run.differences is not None}
    for metric, values in record.metrics.items():
        cells[metric] = np.mean(values)
        if len(values) > 1:
            cells[f"{metric}_sd"] = np.std(values, ddof=1)
    for metric, difference in (run.differences or {}).items():
        names = (f"{metric}_difference{suffix}" for suffix in ("", "_low", "_high"))
        cells |= dict(zip(names, difference, strict=True))
    if record.traces:
        sweeps = record.collapse_sweeps
        cells["chains"], cells["collapsed_chains"] = len(record.traces["n_themes"]), len(sweeps)
        cells["collapse_sweep"] = np.median(sweeps) if sweeps else ""
    if results is None:
        return cells | {"status": record.status}
    tables: dict[str, Any] = {"control": results.controls, "thesis": get_thesis_accuracies(results)}
    if len(results.classes) > 1:
        tables["class"] = results.per_class
    for prefix, table in tables.items():
        cells |= {f"{prefix}: {name}": np.mean(values) for name, values in table.items()}
    return cells


def _format_metric(run: ComparedRun, metric: str) -> str:
    if metric not in run.record.metrics:
        return ""
    _, factor, decimals = METRICS[metric]
    values = factor * np.array(run.record.metrics[metric])
    deviation = f" ± {values.std(ddof=1):.{decimals}f}" if len(values) > 1 else ""
    return f"{values.mean():.{decimals}f}{deviation}"


def _format_difference(run: ComparedRun, metric: str) -> str:
    if run.differences is None:
        return "not paired"
    difference = run.differences.get(metric)
    return difference.format_interval(percent=metric != "mask_iou") if difference else ""
