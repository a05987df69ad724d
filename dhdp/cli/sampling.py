"""The command that samples documents or images."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option
lazy import numpy as np

lazy from shapemask import on_cluster

from .console import print_output_location, print_stderr, print_stdout, print_table
from .options import (
    FigureFormat,
    Grid,
    Groups,
    Jobs,
    Output,
    Scheduler,
    Settings,
    omit_none,
    parse_grid,
    parse_settings,
)
lazy from ..analysis.sampling_output import Summary
lazy from ..analysis.theme_measures import format_control
lazy from ..sampler import HDP
lazy from ..workflows.sampling import OutputOptions, sample_corpus, sample_grid
lazy from ..workflows.sampling_plans import RunRequest
lazy from .comparison import print_comparison

_MAX_PRINTED_GROUPS = _MAX_PRINTED_CLASSES = 30
_EXCERPT_LENGTH = 60


def run_sample(
    data: Annotated[
        str,
        Argument(
            help="Text, a table, sparse counts, a directory of documents or images; "
            "or caltech4, caltech101 or caltech256."
        ),
    ],
    output: Output,
    model: Annotated[
        Literal["hdp", "dhdp"] | None, Option(help="The exact HDP (default), or with linkage.")
    ] = None,
    chains: Annotated[int | None, Option(help="4 by default; 1 for the thesis's run.")] = None,
    sweeps: Annotated[int | None, Option(help="500, or 100 for images; half are burn-in.")] = None,
    groups: Groups = None,
    held_out: Annotated[float | None, Option(help="Fraction held out for perplexity.")] = None,
    features: Annotated[
        str | None,
        Option(
            help="Images: dense (default), kadir-brady or harris-laplace; or, with the deep "
            "extra, dinov2, resnet, a Hugging Face model's name or its directory."
        ),
    ] = None,
    masks: Annotated[
        Path | None, Option(help="Images: sample only the regions inside these masks.")
    ] = None,
    object_labels: Annotated[
        str | None, Option(metavar="A,B,...", help="The masks' labels that are the object.")
    ] = None,
    vocabulary: Annotated[Path | None, Option(help="One word per line.")] = None,
    labels: Annotated[Path | None, Option(help="One class per line, for each document.")] = None,
    format: Annotated[
        str | None, Option(help="ldac, uci, mtx, npz, text, csv, tsv, table or jsonl.")
    ] = None,
    text_column: Annotated[str | None, Option(help="Tables: a name, or a number from 1.")] = None,
    label_column: Annotated[str | None, Option(help="Tables: each document's class.")] = None,
    id_column: Annotated[str | None, Option(help="Tables: each document's id.")] = None,
    transpose: Annotated[bool, Option("--transpose", help="Counts: the rows are words.")] = False,
    token_pattern: Annotated[str | None, Option(metavar="REGEX", help="Text: a word.")] = None,
    stop_words: Annotated[str | None, Option(help="Text: english, or a file.")] = None,
    min_df: Annotated[int | None, Option(help="Text: minimum documents per word.")] = None,
    max_df: Annotated[float | None, Option(help="Text: maximum fraction of documents.")] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue from the checkpoint, with its settings.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier run.")] = False,
    checkpoint_every: Annotated[float, Option(metavar="SECONDS", help="How often to save.")] = 30,
    seed: Annotated[int | None, Option(help="0 by default.", min=0)] = None,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    settings: Settings = None,
    grid: Grid = None,
    figure_format: FigureFormat = "png",
) -> None:
    """Sample the themes of documents or images; write tables, figures and a report.

    With --features kadir-brady --model dhdp, the defaults are those of the thesis.
    """
    # An option that was not given is None, so that a resumed run can take it from the checkpoint.
    parameters = omit_none(n_sweeps=sweeps, n_chains=chains, random_state=seed, n_jobs=jobs)
    corpus_options = omit_none(
        vocabulary=vocabulary,
        labels=labels,
        format=format,
        text_column=text_column,
        label_column=label_column,
        id_column=id_column,
        transpose=transpose or None,
        token_pattern=token_pattern,
        stop_words=stop_words,
        min_df=min_df,
        max_df=max_df,
        held_out=held_out,
        seed=seed,
        groups=groups,
        features=features,
        masks=masks,
        object_labels=object_labels,
    )
    request = RunRequest(model, parameters, corpus_options).set_values(parse_settings(settings))
    grid_values = parse_grid(grid, request.list_names())
    options = OutputOptions(resume, overwrite, checkpoint_every, figure_format)
    try:
        with on_cluster(scheduler):
            if grid_values:
                comparison = sample_grid(data, output, request, options, grid_values)
                print_comparison(comparison)
            else:
                sampler, summary = sample_corpus(data, output, request, options)
                _print_groups(summary, sampler)
                _print_convergence(summary, sampler.n_sweeps)
    except KeyboardInterrupt:
        print_stderr("Interrupted. Repeat the command with --resume to continue.")
        raise
    print_output_location(output)


def _print_groups(summary: Summary, sampler: HDP) -> None:
    groups, shown = summary.groups, slice(_MAX_PRINTED_GROUPS)
    fractions, corpus = groups.sizes / groups.sizes.sum(), sampler.corpus_
    if sampler.images_ is None:
        print("group  tokens  support  words, and best document")
        descriptions = [" ".join(map(str, words)) for words in groups.top_words(8)[shown]]
    else:
        print("group  tokens  support  images, and the best one")
        counts = np.bincount(groups.find_largest_groups()[0], minlength=len(groups))
        descriptions = list(map(str, counts[shown]))
    documents = groups.top_documents(1)
    for group, description in enumerate(descriptions):
        numbers = f"{group:5} {fractions[group]:7.1%} {groups.support[group]:8.2f}"
        print_stdout(f"{numbers}  {description}")
        for row in documents[group]:
            excerpt = "" if corpus.excerpts is None else f": {corpus.excerpts[row]}"
            print_stdout(f"{'':26}{corpus.document_ids[row]}{excerpt[:_EXCERPT_LENGTH]}")
    if len(groups) > _MAX_PRINTED_GROUPS:
        print(f"groups.csv has all {len(groups)} groups.")
    if table := summary.class_groups:
        print()
        if len(table.classes) <= _MAX_PRINTED_CLASSES:
            print("Per cent of each class's tokens, by group:")
            cells = [[f"{100 * value:.0f}" for value in row[shown]] for row in table.fractions]
            rows = ([name, *row] for name, row in zip(table.classes, cells, strict=True))
            print_table(("class", *map(str, range(len(groups))[shown])), rows)
        print(format_control(table.information, table.shuffled_information))


def _print_convergence(summary: Summary, sweep_count: int) -> None:
    convergence = summary.convergence
    print(f"\n{len(summary.sizes)} themes after {sweep_count} sweeps.", end=" ")
    print(f"Held-out perplexity: {summary.perplexity:.1f}.\n" if summary.perplexity else "\n")
    if convergence.r_hat:
        rows = (
            (name, f"{r_hat:.2f}", f"{convergence.ess[name]:.0f}")
            for name, r_hat in convergence.r_hat.items()
        )
        print_table(("trace", "R-hat", "ESS"), rows)
    print(convergence.verdict)
