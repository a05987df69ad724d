"""Figures' formats, titles, labels and legends."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from command_line import read_tree, run_command, run_expecting_error
from matplotlib import rcParams
from matplotlib.colors import to_rgb
from PIL import Image

import dhdp
from dhdp.analysis.comparison import compare_runs
from dhdp.analysis.results import Results, SplitResult
from dhdp.plot import comparison as charts
from dhdp.plot.images import create_mask_figure
from shapemask import Regions

RELEASED = Path(__file__).parents[1] / "storage/released/0.2.0"
COSTS = {"c": 100, "a": 1, "b": 10}


@pytest.fixture
def runs(tmp_path):
    """Three evaluations of two splits. A run with cost 10**k has k errors in four images."""
    labels = ["x", "x", "y", "y"]
    for name, cost in COSTS.items():
        error_count = round(np.log10(cost))
        predicted = ["y"] * error_count + labels[error_count:]
        splits = [SplitResult(labels, labels, predicted, [1.0] * 4, {}, [], [], {}, {})] * 2
        results = Results("data", ["x", "y"], {"cost": cost}, {}, 0, {}, splits, method="spm")
        results.write(tmp_path / "runs" / name)
    return [tmp_path / "runs" / name for name in COSTS]


def test_formats_and_titles(runs, tmp_path):
    font_type, output = rcParams["pdf.fonttype"], tmp_path / "figures"
    for figure_format in ("png", "pdf", "svg"):
        run_command("plot", runs[0], "--figure-format", figure_format, "-o", output)
    assert rcParams["pdf.fonttype"] == font_type
    with Image.open(output / "accuracy.png") as image:
        assert round(image.info["dpi"][0]) >= 200
    pdf = (output / "accuracy.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    ElementTree.parse(output / "confusion.svg")
    assert "<!-- data: spm -->" in (output / "confusion.svg").read_text("utf-8")
    assert (output / "report.html").read_text("utf-8").count("data:image/png") == 1


def test_metric_is_drawn_against_the_swept_parameter(runs):
    axes = charts.plot_metric(compare_runs(runs), "mean_class_accuracy", "cost")
    assert axes.lines[0].get_xydata().tolist() == [[1, 100], [10, 75], [100, 50]]
    assert (axes.get_xlabel(), axes.get_xscale()) == ("cost", "log")


def test_traces_are_overlaid_with_one_colour_per_run(tmp_path):
    first = RELEASED / "sampling-output"
    runs = compare_runs([first, shutil.copytree(first, tmp_path / "copy")])
    figure = charts.create_collapse_figure(runs)
    lines = figure.axes[0].lines[:4]
    expected = dhdp.load(first / "model.dhdp").trace_["largest_share"]
    assert np.allclose([line.get_ydata() for line in lines], np.tile(expected, (2, 1)))
    assert len({str(line.get_color()) for line in lines}) == 2
    assert [text.get_text() for text in figure.legends[0].texts] == ["sampling-output", "copy"]


def test_plot_redraws_a_comparison_that_has_moved(runs, tmp_path):
    run_command("compare", *runs, "-o", tmp_path / "runs")
    moved = (tmp_path / "runs").rename(tmp_path / "moved")
    run_command("plot", moved, "-o", tmp_path / "again")
    names = ["accuracy.png", "against-cost.png", "comparison.csv", "differences.png"]
    again, original = read_tree(tmp_path / "again"), read_tree(moved)
    assert sorted(again) == [".dhdp-manifest.json", *names, "report.html"]
    assert all(again[name] == original[name] for name in names)
    links = re.findall(r'href="(\w+)/report.html"', original["report.html"].decode())
    assert set(links) == set(COSTS)

    run_command("compare", moved, "--figure-format", "svg", "-o", moved)
    assert not list(moved.glob("*.png")) and (moved / "against-cost.svg").exists()
    (moved / "comparison.json").write_text('{"runs": [{}]}')
    assert "no field `parameters`" in run_expecting_error("plot", moved, "-o", tmp_path / "again")


def test_heat_map_names_the_theme_of_each_column():
    class_themes = np.array([[0.1, 0.6, 0.3], [0.7, 0.1, 0.2]])
    axes = dhdp.plot.plot_class_themes(class_themes, ["x", "y"])
    themes = [int(label.get_text()) for label in axes.get_xticklabels()]
    assert np.array_equal(axes.images[0].get_array(), class_themes[:, themes])
    named = dhdp.plot.plot_class_themes(class_themes, ["x", "y"], theme_names=list("abc"))
    assert [label.get_text() for label in named.get_xticklabels()] == ["abc"[t] for t in themes]
    many = dhdp.plot.plot_class_themes(np.random.default_rng(0).random((2, 500)), ["x", "y"])
    assert 20 < len(many.get_xticks()) <= 56


def test_vote_legend_has_the_colours_of_the_circles():
    regions = Regions.upright(np.array([[10, 10], [20, 20], [30, 30]]), 4, (40, 40))
    themes, votes = np.array([27, 7, 3]), np.array([2.0, 1.0, -1.0])
    axes = dhdp.plot.plot_votes(np.zeros((40, 40), np.uint8), regions, themes, votes)
    legend = {handle.get_label(): handle for handle in axes.get_legend().legend_handles}
    assert "theme 3" not in legend  # it votes against the class, so it is not drawn
    for theme, face in zip((27, 7), axes.collections[0].get_facecolor(), strict=True):
        assert to_rgb(legend[f"theme {theme}"].get_markerfacecolor()) == to_rgb(face)


def test_mask_panels_align_whatever_their_images_shapes():
    images = [np.full((*shape, 3), 240, np.uint8) for shape in ((20, 90), (70, 30))]
    object_maps, true_masks = [np.eye(8)] * 2, [np.tri(6, dtype=bool)] * 2
    figure = create_mask_figure(images, object_maps, ["a", "b"], true_masks, [0.25, 0.5])
    figure.draw_without_rendering()
    boxes = np.array([axes.get_position().bounds for axes in figure.axes]).reshape(4, 2, 4)
    assert np.allclose(boxes[:, 0, 1], boxes[:, 1, 1]) and np.allclose(
        boxes[..., 2:], boxes[0, 0, 2:]
    )
    assert [axes.get_xlabel() for axes in figure.axes[-2:]] == ["IoU 0.25", "IoU 0.50"]
    true_panel = figure.axes[-1].images[0].get_array()
    assert true_panel[-1, 0, 0] == 240 > true_panel[0, -1, 0]
