"""The commands that apply a saved model to new images or documents."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

lazy from shapemask import on_cluster

from .console import EXIT_BAD_INPUT, print_error, print_stderr
from .options import Jobs, Output, Scheduler, omit_none
lazy from ..sampler import HDP
lazy from ..storage.atomic import write_rows
lazy from ..storage.escaping import escape_control_characters
lazy from ..storage.model_file import load
lazy from ..workflows.group_prediction import predict_groups
lazy from ..workflows.prediction import predict_labels, write_masks

Model = Annotated[Path, Argument(help="A file written by `dhdp train`.")]
Inputs = Annotated[list[Path], Argument(metavar="IMAGE_OR_DIR...", help="Images or directories.")]


def run_predict(
    model: Annotated[Path, Argument(help="A file written by `dhdp train` or `dhdp sample`.")],
    inputs: Annotated[
        list[str],
        Argument(metavar="DATA...", help="Images or directories; for a model of text, corpora."),
    ],
    groups: Annotated[
        int | None, Option(help="Samplers: the number of groups; by default, the run's.")
    ] = None,
    format: Annotated[str | None, Option(help="Corpora: as for `dhdp sample`.")] = None,
    text_column: Annotated[str | None, Option(help="Tables: the run's by default.")] = None,
    id_column: Annotated[str | None, Option(help="Tables: the run's by default.")] = None,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
) -> None:
    """Print CSV: a classifier's path,label,score or a sampler's document,group,proportion."""
    corpus_options = omit_none(format=format, text_column=text_column, id_column=id_column)
    exit_status = 0
    rows: Iterable[Any]
    with on_cluster(scheduler):
        if isinstance(loaded := load(model), HDP):
            header = "document", "group", "proportion"
            rows = predict_groups(loaded, model, inputs, groups, corpus_options, jobs)
        elif names := [*corpus_options, *omit_none(groups=groups)]:
            raise ValueError(f"--{names[0].replace('_', '-')} applies only to a sampler's model")
        else:
            header = "path", "label", "score"
            rows = predict_labels(loaded, model, list(map(Path, inputs)), jobs)
        write_rows(sys.stdout, [header])
        for row in rows:
            if isinstance(row, Exception):
                print_error(row)
                exit_status = EXIT_BAD_INPUT
            else:
                names = [escape_control_characters(str(name)) for name in row[:-1]]
                write_rows(sys.stdout, [(*names, row[-1])])
                sys.stdout.flush()
    raise Exit(exit_status)


def run_mask(
    model: Model, inputs: Inputs, output: Output, jobs: Jobs = -1, scheduler: Scheduler = None
) -> None:
    """Write each image's predicted mask as a PNG, in a tree that mirrors the input."""
    with on_cluster(scheduler):
        errors = write_masks(model, inputs, output, jobs)
    if any(output.resolve().is_relative_to(path.resolve()) for path in inputs):
        print_stderr(f"warning: {output} is inside an input; later runs will read masks as images")
    for error in errors:
        print_error(error)
    raise Exit(EXIT_BAD_INPUT if errors else 0)
