from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dhdp import Dataset

FRAME = pd.DataFrame(
    {"path": ["a.jpg", "b.jpg", "c.jpg"], "label": [*"xyz"], "mask": ["a.png", None, "c.png"]}
)


def test_a_shuffled_frame_is_read_by_position():
    frame = FRAME.iloc[[2, 0, 1]]
    data = Dataset(frame.path, frame[["label"]], frame["mask"]).subset([0, 2])
    assert data.images == [Path("c.jpg"), Path("b.jpg")]
    assert data.labels.tolist() == ["z", "y"]
    assert data.masks == [Path("c.png"), None]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, " "])
@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical])
def test_a_missing_label_is_refused(missing, container):
    with pytest.raises(ValueError, match="`labels` has 1 missing values, the first at index 1"):
        Dataset(FRAME.path, container(["x", missing, "z"]))


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((FRAME.path, [1, 2]), "`labels` must have one entry for each of the 3 images; got 2"),
        ((FRAME.path, FRAME.label, [None]), "`masks` must have one entry"),
        ((FRAME["mask"], FRAME.label), "`images` has a missing value at index 1"),
        ((set(FRAME.path), FRAME.label), "must be a sequence; got set"),
        ((FRAME.path, np.eye(3)), "must have 1 column"),
    ],
)
def test_mismatched_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Dataset(*arguments)
