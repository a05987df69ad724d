"""Printing the results of one evaluation."""

from statistics import fmean

from .console import print_stdout, print_table
lazy from ..analysis.results import Results, format_mean_sd
lazy from ..analysis.theme_measures import format_control
lazy from ..analysis.thesis import PROTOCOL_NOTE, get_thesis_accuracies


def print_results(results: Results) -> None:
    """Print the accuracy by class and the themes or, for a single class, only the masks' IoU."""
    split_count, first_split = len(results.splits), results.splits[0]
    splits = f"{split_count} splits (mean ± SD)" if split_count > 1 else "1 split"
    if "model" in results.protocol:
        print_stdout(f"{results.dataset}, model {results.method}, {len(first_split.images)} images")
    else:
        print_stdout(f"{results.dataset}, method {results.method}, {splits}")
    print()
    if len(results.classes) > 1:
        _print_accuracies(results)
        _print_themes(results)
    else:
        print_stdout(f"The only class is {results.classes[0]}, so only masks are scored.")
    if results.mask_iou is not None:
        line = f"mask IoU {format_mean_sd(results.over_splits('mask_iou'), percent=False)}"
        if control := results.over_splits("mean_mask_iou"):
            line += f"; the mean training mask gives {format_mean_sd(control, percent=False)}"
        print(line)


def _print_accuracies(results: Results) -> None:
    thesis = get_thesis_accuracies(results)
    thesis_mean = fmean(thesis.values()) if thesis else None
    rows = [
        *((name, values, thesis.get(name)) for name, values in results.per_class.items()),
        ("", [], None),
        ("mean over classes", results.over_splits("mean_class_accuracy"), thesis_mean),
        ("over all images", results.over_splits("accuracy"), None),
        *((f"control: {name}", values, None) for name, values in results.controls.items()),
    ]
    header = ["class", "accuracy, %", *["in the thesis"] * bool(thesis)]
    cells = (
        (name, format_mean_sd(values) if values else "", format_mean_sd([other]) if other else "")
        for name, values, other in rows
    )
    print_table(header, (row[: len(header)] for row in cells))
    if thesis:
        print(f"\n{PROTOCOL_NOTE}")


def _print_themes(results: Results) -> None:
    if themes := results.splits[0].themes:
        print(
            f"\n{themes['n_themes']} themes from {themes['n_words']} words; the largest holds "
            f"{themes['largest_share']:.0%} of the patches"
            + " (first split)"
            * (len(results.splits) > 1)
        )
        if "class_information" in themes:  # absent from splits of release 0.2.0
            print(f"{themes['shared_fraction']:.0%} of the patches are in shared themes.", end=" ")
            print(format_control(themes["class_information"], themes["shuffled_class_information"]))
