"""The commands that learn from labelled images, and draw the results."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

lazy from shapemask import on_cluster

from .comparison import print_comparison
from .console import print_output_location, print_stderr
from .options import (
    FigureFormat,
    Grid,
    Groups,
    Jobs,
    Output,
    Scheduler,
    Seed,
    Settings,
    omit_none,
    parse_grid,
    parse_settings,
    split_list,
)
from .results import print_results
lazy from ..datasets import load_dataset
lazy from ..methods import make_classifier
lazy from ..plot import write_figures
lazy from ..storage.output_directory import check_outside_inputs
lazy from ..workflows.demo import write_demo_data
lazy from ..workflows.evaluation import evaluate
lazy from ..workflows.evaluation_grid import build_candidates, evaluate_grid
lazy from ..workflows.evaluation_of_model import evaluate_saved_model
lazy from ..workflows.grid import expand_grid
lazy from ..workflows.training import train_model

Data = Annotated[
    str, Argument(help="One subdirectory per class; or caltech4, caltech101 or caltech256.")
]
_METHOD_HELP = (
    "dhdp (the default); thesis-hdp, thesis-dhdp, thesis-e1 or thesis-e2; "
    "or spm, scspm, llc, sspm or fisher."
)
Method = Annotated[str, Option(help=_METHOD_HELP, show_default=False)]
Features = Annotated[
    str | None,
    Option(
        help="dense, kadir-brady or harris-laplace; or, with the deep extra, dinov2, resnet, "
        "a Hugging Face model's name or its directory. Each method has its own default."
    ),
]
Masks = Annotated[Path | None, Option(help="A directory that mirrors the images, or one file.")]
ObjectLabels = Annotated[
    str | None, Option(metavar="A,B,...", help="The masks' labels or colours that are the object.")
]
Windows = Annotated[
    str | None, Option(help="Pyramids: grid, overlap, circle, interleaved or sliding.")
]
Arrange = Annotated[
    str | None, Option(help="Pyramids: the window search: greedy, linear, swap or per-class.")
]


def run_demo(
    output: Output = Path("dhdp-demo"),
    seed: Seed = 0,
    jobs: Jobs = -1,
    figure_format: FigureFormat = "png",
) -> None:
    """Run the whole pipeline on a small synthetic sample. It needs no data and no network."""
    images, masks = write_demo_data(output, seed)
    print_stderr("Training on a synthetic sample. The first run also compiles the kernels.")
    options: dict[str, Any] = {"seed": seed, "jobs": jobs, "figure_format": figure_format}
    run_evaluate(str(images), output, masks=masks, settings=["n_words=1000"], **options)


def run_evaluate(
    data: Data,
    output: Output,
    method: Annotated[
        str | None, Option(metavar="A,B,...", help=f"{_METHOD_HELP} Several are compared.")
    ] = None,
    grid: Grid = None,
    model: Annotated[Path | None, Option(help="Score this saved model; train nothing.")] = None,
    features: Features = None,
    masks: Masks = None,
    object_labels: ObjectLabels = None,
    train: Annotated[int | None, Option(metavar="N", help="Training images per class.")] = None,
    test: Annotated[int | None, Option(metavar="N", help="Maximum test images per class.")] = None,
    test_data: Annotated[Path | None, Option(help="Test on this directory instead.")] = None,
    test_masks: Annotated[Path | None, Option(help="Its masks, to score predicted ones.")] = None,
    splits: Annotated[int | None, Option(metavar="N", help="Number of random splits.")] = None,
    windows: Windows = None,
    arrange: Arrange = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    settings: Settings = None,
    figure_format: FigureFormat = "png",
) -> None:
    """Train and test a method, or compare several; write results, figures and a report.

    Repeat the command to resume after an interruption; finished splits are kept.
    """
    if test_masks and not test_data:
        raise ValueError("--test-masks requires --test-data")
    training_options = omit_none(
        method=method, grid=grid, features=features, windows=windows, arrange=arrange,
        set=settings, train=train, splits=splits, test_data=test_data,
    )  # fmt: skip
    if model and training_options:
        flag = next(iter(training_options)).replace("_", "-")
        raise ValueError(f"--model scores a trained model on DATA, so --{flag} does not apply")
    methods = split_list("--method", "dhdp" if method is None else method)
    parameters = _collect_parameters(features, windows, arrange, settings)
    axes = {"method": methods} if len(methods) > 1 else {}
    axes |= parse_grid(grid, fixed=parameters)
    parameters = {"method": methods[0], "random_state": seed, "n_jobs": jobs, **parameters}
    if axes:
        points = expand_grid(axes)
        candidates = build_candidates(points, parameters, output)
    elif not model:
        classifier = make_classifier(**parameters)

    # --object-labels applies to each set that has masks; with none, `load_dataset` refuses it.
    dataset = load_dataset(data, masks, object_labels if masks or not test_masks else None)
    test_labels = object_labels if test_masks else None
    test_set = load_dataset(test_data, test_masks, test_labels) if test_data else None
    check_outside_inputs(
        output,
        {"data": dataset.root, "masks": masks, "test data": test_data, "test masks": test_masks},
    )
    options: dict[str, Any] = {"n_train": train, "n_test": test, "n_splits": splits}
    options |= {"random_state": seed, "test_data": test_set, "figure_format": figure_format}
    with on_cluster(scheduler):
        if model:
            print_results(
                evaluate_saved_model(model, dataset, output, test, seed, jobs, figure_format)
            )
        elif axes:
            print_comparison(evaluate_grid(points, candidates, dataset, output, **options))
        else:
            options |= {"output": output, "method": methods[0], "report": True}
            print_results(evaluate(classifier, dataset, **options))
    print_output_location(output)


def run_train(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Method = "dhdp",
    features: Features = None,
    masks: Masks = None,
    object_labels: ObjectLabels = None,
    windows: Windows = None,
    arrange: Arrange = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    settings: Settings = None,
) -> None:
    """Train a method on all the images, and save the model."""
    parameters = _collect_parameters(features, windows, arrange, settings)
    classifier = make_classifier(method, **omit_none(random_state=seed, n_jobs=jobs) | parameters)
    dataset = load_dataset(data, masks, object_labels)
    with on_cluster(scheduler):
        train_model(classifier, dataset, output)
    class_count, image_count = len(classifier.classes_), len(dataset.images)
    classes = f"{class_count} classes" if class_count > 1 else "1 class"
    print_stderr(f"Saved {output}: {classes}, from {image_count} images")


def run_plot(
    source: Annotated[Path, Argument(help="An output directory, a results.json or a saved model.")],
    output: Output,
    groups: Groups = None,
    figure_format: FigureFormat = "png",
) -> None:
    """Draw the figures and report of an evaluation, a sampling run, a comparison or a model."""
    write_figures(source, output, groups, figure_format)
    print_output_location(output)


def _collect_parameters(
    features: Features, windows: Windows, arrange: Arrange, settings: Settings
) -> dict[str, Any]:
    return omit_none(features=features, windows=windows, arrange=arrange) | parse_settings(settings)
