import numpy as np
import pytest
from scipy.special import softmax

from dhdp.joint.combination import VOTE, fit_weights, list_member_sets
from dhdp.joint.views import select_view
from shapemask import Regions

GRID = Regions.from_grid((120, 180), (120, 180))


def make_map(top, left, height, width):
    object_map = np.zeros((60, 90), np.float32)
    object_map[top : top + height, left : left + width] = 1
    return object_map


@pytest.mark.parametrize("box", [(10, 12, 20, 30), (28, 40, 24, 18)])
def test_the_box_view_centres_the_object_whatever_its_position_and_size(box):
    object_map = make_map(*box)
    rows, regions, weights = select_view("box", GRID, object_map)
    is_object = GRID.sample(object_map)[rows] > 0
    assert is_object.sum() == GRID.sample(object_map).sum()
    positions = regions.positions[is_object]
    assert positions.min(axis=0) == pytest.approx(0.5 - 0.5 / 1.4, abs=0.06)
    assert positions.max(axis=0) == pytest.approx(0.5 + 0.5 / 1.4, abs=0.06)
    assert weights[is_object].mean() > 3 * weights[~is_object].mean()


@pytest.mark.parametrize("name", ["foreground", "box"])
def test_an_empty_map_gives_the_whole_image(name):
    _, regions, weights = select_view(name, GRID, make_map(0, 0, 0, 0))
    assert np.array_equal(regions.centres, GRID.centres)
    assert weights is None


def test_the_weights_that_generated_the_labels_are_recovered():
    rng = np.random.default_rng(0)
    logits = dict(zip(["image", "box", VOTE], rng.normal(0, 2, (3, 4000, 5)), strict=True))
    probabilities = softmax(0.8 * logits["image"] + 0.4 * logits[VOTE], axis=1)
    class_indices = rng.multinomial(1, probabilities).argmax(axis=1)
    weights = fit_weights(logits, class_indices)
    assert weights == pytest.approx({"image": 0.8, "box": 0, VOTE: 0.4}, abs=0.06)


def test_two_members_have_no_control_that_repeats_another():
    assert list_member_sets(["image", VOTE]) == {"image alone": ["image"], f"{VOTE} alone": [VOTE]}
