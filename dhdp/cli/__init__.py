"""The ``dhdp`` command. Its modules import the workflows lazily, so that help is fast."""

import logging
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from . import comparison, prediction, recognition, sampling
from .console import wrap_command

app = typer.Typer(
    help="Bayesian nonparametric object recognition, and HDP sampling of any corpus.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("demo")(wrap_command(recognition.run_demo))
app.command("evaluate")(wrap_command(recognition.run_evaluate))
app.command("train")(wrap_command(recognition.run_train))
app.command("predict")(wrap_command(prediction.run_predict))
app.command("mask")(wrap_command(prediction.run_mask))
app.command("sample")(wrap_command(sampling.run_sample))
app.command("compare")(wrap_command(comparison.run_compare))
app.command("plot")(wrap_command(recognition.run_plot))


@app.callback(invoke_without_command=True)
def print_version(
    requested: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if requested:
        print(f"dhdp {version('dhdp')}")
        raise typer.Exit


def main() -> None:
    """Run the command line."""
    # CSV output must not depend on the terminal's encoding.
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    # These libraries would log the details of a failure that the command reports in one line.
    for name in ("distributed.client", "tifffile"):
        logging.getLogger(name).disabled = True
    app(prog_name="dhdp")
