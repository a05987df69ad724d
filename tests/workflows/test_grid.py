"""Grids: their options, their directory names, and running their settings concurrently."""

import threading

import pytest

from dhdp.cli.options import parse_grid
from dhdp.workflows.grid import expand_grid, run_settings
from shapemask.runtime.parallel import current_interrupt
from shapemask.runtime.threads import count_threads


def test_grid_option_parses_literals_and_lists():
    grid = parse_grid(["dish-damping=0, 0.25,none", "levels=[1,2],(1, 2, 4)", "vote=sum,log"])
    assert grid == {
        "dish_damping": [0, 0.25, None],
        "levels": [[1, 2], (1, 2, 4)],
        "vote": ["sum", "log"],
    }


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["eta"], "expects name=a,b"),
        (["eta="], "separated by commas"),
        (["eta=1,,2"], "separated by commas"),
        (["eta=[1,2"], "separated by commas"),
        (["eta=1,1e999"], "finite number"),
        (["eta=1", "eta=2"], "conflicts"),
        (["alpha=1,2"], "conflicts"),
        (["method=spm,llc"], "with --method"),
        (["eta=0,0.0"], "twice"),
        (["vote=sum,SUM"], "twice"),
        ([f"{name}=1,2,3,4,5,6" for name in "abcd"], "at most 200 settings; got 1296"),
    ],
)
def test_invalid_grid_is_refused(assignments, message):
    with pytest.raises(ValueError, match=message):
        expand_grid(parse_grid(assignments, fixed={"alpha"}))


def test_directory_names_are_readable_distinct_and_single_components():
    settings = expand_grid({"method": ["spm", "llc"], "cost": [1, 0.5]})
    expected = ["spm,cost=1", "spm,cost=0.5", "llc,cost=1", "llc,cost=0.5"]
    assert [setting.name for setting in settings] == expected
    assert settings[1].values == {"method": "spm", "cost": 0.5}

    values = ["a/b", "a%2Fb", "..", "c:\\d", "x" * 300, "x" * 301]
    names = [setting.name for setting in expand_grid({"model": values})]
    assert len(set(names)) == len(values)
    assert all(len(name) <= 120 and not set(name) & set("/\\:") and name != ".." for name in names)


def test_settings_run_concurrently_and_divide_the_threads(tmp_path):
    barrier, thread_counts = threading.Barrier(2, timeout=30), {}

    def run_setting(setting, run_directory):
        barrier.wait()
        thread_counts[run_directory.name] = count_threads(6)

    runs = run_settings(run_setting, expand_grid({"eta": [1, 2]}), tmp_path, n_jobs=6)
    assert runs == [tmp_path / "eta=1", tmp_path / "eta=2"]
    assert thread_counts == {"eta=1": 3, "eta=2": 3}


def test_error_interrupts_the_running_settings(tmp_path):
    started, interrupted = threading.Event(), []

    def run_setting(setting, run_directory):
        if setting.values["eta"] == 1:
            started.set()
            interrupted.append(current_interrupt.get().wait(30))
            raise KeyboardInterrupt
        started.wait(30)
        raise ValueError("invalid setting")

    with pytest.raises(ValueError, match="invalid setting"):
        run_settings(run_setting, expand_grid({"eta": [1, 2]}), tmp_path, n_jobs=2)
    assert interrupted == [True]
