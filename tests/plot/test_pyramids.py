import numpy as np
import pytest
from matplotlib.figure import Figure

from dhdp.plot.pyramids import (
    plot_arrangement,
    plot_coverage,
    plot_mistakes,
    plot_search,
    plot_windows,
)
from dhdp.spm import pyramid_windows

INVALID_MATHTEXT = r"$\nonsense{$"


@pytest.fixture
def axes():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


@pytest.mark.parametrize(
    "plot, arguments",
    [
        (plot_windows, [pyramid_windows()]),
        (plot_coverage, [pyramid_windows()]),
        (plot_arrangement, [pyramid_windows(), np.ones(21, bool)]),
        (plot_search, [{"greedy": np.ones(3)}]),
        (plot_mistakes, [[np.eye(8)], ["caption"]]),
    ],
)
def test_axes_are_used_if_given_and_otherwise_created(plot, arguments, axes):
    assert plot(*arguments).has_data()
    assert plot(*arguments, axes) is axes


def test_circles_pass_through_their_boxes_corners(axes):
    circle = plot_windows(pyramid_windows("circle", 1), axes, (60, 80)).patches[3]
    assert (*circle.center, circle.radius) == (60, 45, 25)


def test_a_grid_covers_every_pixel_once_per_layer(axes):
    assert (plot_coverage(pyramid_windows(), axes, (9, 14)).images[0].get_array() == 3).all()


def test_an_arrangement_is_shaded_by_its_fraction_of_rows(axes):
    arrangement = np.array([[1, 0, 1, 0, 0], [1, 0, 1, 1, 0]], bool)
    layers = plot_arrangement(pyramid_windows(layers=(0, 1)), arrangement, axes).collections
    assert [layer.get_array().tolist() for layer in layers] == [[[1]], [[0, 1], [0.5, 0]]]


def test_a_search_curve_is_the_mean_over_splits(axes):
    line = plot_search({INVALID_MATHTEXT: np.array([[0.2, 0.5], [0.4, 0.7]])}, axes).lines[0]
    np.testing.assert_allclose(line.get_xydata(), [[1, 0.3], [2, 0.6]])


def test_mistakes_show_their_captions_as_typed(axes):
    plot_mistakes([np.eye(8)] * 3, [INVALID_MATHTEXT, "b\n\x07", "c"], axes, n_slots=2)
    assert [text.get_text() for text in axes.texts] == [r"\$\nonsense{\$", "b\n\\x07"]
    assert len(axes.images) == 2
