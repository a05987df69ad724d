import re
import threading
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shapemask.runtime.parallel import parallel_map
from shapemask.runtime.validation import (
    as_image_list,
    check_array,
    check_choice,
    check_number,
    freeze_random_state,
    resolve_seed,
)


@pytest.mark.parametrize(("n_jobs", "thread_count"), [(None, 1), (-1, 4), (-2, 3), (-9, 1)])
def test_negative_n_jobs_counts_down_from_the_core_count(monkeypatch, n_jobs, thread_count):
    monkeypatch.setattr("shapemask.runtime.threads.cpu_count", lambda: 4)
    barrier = threading.Barrier(thread_count)

    def get_thread_id(_):
        barrier.wait(timeout=60)
        return threading.get_ident()

    assert len(set(parallel_map(get_thread_id, range(12), n_jobs))) == thread_count


@pytest.mark.parametrize("make_generator", [np.random.RandomState, np.random.default_rng])
def test_resolving_a_generator_advances_it_and_freezing_does_not(make_generator):
    generator = make_generator(3)
    frozen_seed = freeze_random_state(generator)
    assert frozen_seed == resolve_seed(generator) == resolve_seed(make_generator(3))
    assert resolve_seed(generator) != frozen_seed


def test_an_integer_is_its_own_seed_and_none_draws_a_new_one():
    assert [resolve_seed(np.int32(7)), resolve_seed(2**100)] == [7, 2**100]
    assert resolve_seed(None) != resolve_seed(None)
    assert freeze_random_state(None) is None


@pytest.mark.parametrize("random_state", [-1, 0.5, True, "7"])
def test_an_invalid_random_state_is_rejected(random_state):
    with pytest.raises(ValueError, match=f"`random_state` must be .*; got {random_state!r}"):
        resolve_seed(random_state)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0, "be an integer of at least 1"),
        (2.0, "be an integer of at least 1"),
        (True, "be an integer of at least 1"),
        (2**63, "fit in a 64-bit integer"),
    ],
)
def test_a_number_error_gives_the_name_and_both_values(value, expected):
    with pytest.raises(ValueError, match=f"^`n_chains` must {expected}; got {value}$"):
        check_number("n_chains", value, 1, integer=True)


@pytest.mark.parametrize(
    ("array", "below", "expected"),
    [
        (np.zeros((2, 4)), None, "have shape (any, 3); got (2, 4)"),
        ([[1, 2, 3]], None, "be a numeric array; got list"),
        (np.full((2, 3), np.nan), None, "be finite; got NaN or infinity"),
        (np.zeros((2, 3)), 5, "be an integer array; got dtype float64"),
        (np.array([[1, 2, 5]]), 5, "have values from 0 to 4; got 1 to 5"),
    ],
)
def test_an_array_error_gives_the_name_and_both_values(array, below, expected):
    with pytest.raises(ValueError, match=re.escape(f"`components_` must {expected}")):
        check_array("components_", array, (None, 3), below=below)


@pytest.mark.parametrize("value", [pd.NA, np.array(1), np.ones(2), Fraction(1, 2), 10**30])
def test_values_of_unsupported_types_are_rejected_by_name(value):
    with pytest.raises(ValueError, match="`mirror` must be one of True, False"):
        check_choice("mirror", value, (True, False))
    with pytest.raises(ValueError, match="`eta` must"):
        check_number("eta", value, 0)


def test_pandas_objects_are_read_by_position():
    table = pd.DataFrame({"path": ["b.png", "a.png"], "label": ["x", "y"]}, index=[1, 0])
    expected = [Path("b.png"), Path("a.png")]
    assert as_image_list(table["path"]) == as_image_list(table[["path"]]) == expected
    with pytest.raises(ValueError, match="must have 1 column; got 2"):
        as_image_list(table)


@pytest.mark.parametrize("image", ["a.png", np.zeros((9, 9)), np.zeros((9, 9, 3))])
def test_a_single_image_is_not_a_list_of_images(image):
    with pytest.raises(ValueError, match="expected a list of images"):
        as_image_list(image)
