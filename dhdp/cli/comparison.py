"""The command that compares finished runs, and the printing of a comparison."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from .console import print_output_location, print_stdout, print_table
from .options import FigureFormat, Output
lazy from ..analysis.comparison import Comparison
lazy from ..analysis.comparison_tables import build_class_table, build_summary_table
lazy from ..analysis.thesis import PROTOCOL_NOTE, get_thesis_accuracies
lazy from ..workflows.comparison import write_comparison

Runs = Annotated[
    list[Path],
    Argument(metavar="RUN...", help="Output directories of evaluations, or of sampling runs."),
]


def run_compare(runs: Runs, output: Output, figure_format: FigureFormat = "png") -> None:
    """Compare finished runs; write a table, figures and a report.

    Each evaluation is paired with the first, if their splits are the same.
    """
    print_comparison(write_comparison(runs, output, figure_format))
    print_output_location(output)


def print_comparison(comparison: Comparison) -> None:
    """Print the tables, and say which runs collapsed and which could not be paired."""
    print_stdout(comparison.title)
    for table in filter(None, (build_class_table(comparison), build_summary_table(comparison))):
        print()
        print_table(table[0], table[1:])
    notes = [*comparison.describe_pairing(), *comparison.describe_collapses()]
    if any(
        run.record.results and get_thesis_accuracies(run.record.results) for run in comparison.runs
    ):
        notes.insert(0, PROTOCOL_NOTE)
    for line in ["", *notes] if notes else ():
        print_stdout(line)
