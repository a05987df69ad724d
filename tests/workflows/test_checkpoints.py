import os
import signal
import subprocess
import sys
import time
from functools import partialmethod

import numpy as np
import pytest
from command_line import read_tree
from crf_reference import draw_bars

import dhdp

COUNTS, _ = draw_bars(60)


@pytest.fixture
def checkpoint_path(tmp_path):
    dhdp.save(dhdp.HDP(n_sweeps=20).fit(COUNTS), tmp_path / "model.dhdp")
    return tmp_path / "model.dhdp"


@pytest.mark.skipif(os.name == "nt", reason="it sends POSIX signals")
def test_a_run_that_is_stopped_and_killed_resumes_exactly(tmp_path):
    counts, path = draw_bars(1500)[0], tmp_path / "run"
    np.save(tmp_path / "counts.npy", counts)
    code = (
        "import sys, numpy, dhdp; dhdp.fit_with_checkpoints(dhdp.HDP(n_sweeps=10**6, burn_in=0), "
        "numpy.load(sys.argv[1]), path=sys.argv[2], resume=True, every_seconds=0)"
    )
    for signal_number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        previous_mtime = path.exists() and path.stat().st_mtime_ns
        process = subprocess.Popen(
            [sys.executable, "-c", code, tmp_path / "counts.npy", path],
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while (path.exists() and path.stat().st_mtime_ns) == previous_mtime:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert process.wait(60) == -signal_number
    model = dhdp.HDP(n_sweeps=dhdp.load(path).chains_[0].n_sweeps + 15, burn_in=0)
    uninterrupted = dhdp.HDP(**model.get_params()).fit(counts)
    dhdp.fit_with_checkpoints(model, counts, path=path, resume=True)
    assert np.array_equal(model.components_, uninterrupted.components_)
    assert np.array_equal(model.trace_["log_joint"], uninterrupted.trace_["log_joint"])


@pytest.mark.parametrize(
    "model, counts, message",
    [
        (dhdp.HDP(n_sweeps=30), COUNTS[1:], "another corpus"),
        (dhdp.HDP(n_sweeps=30, random_state=1), COUNTS, "random_state=0, not 1"),
        (dhdp.HDP(n_sweeps=10), COUNTS, "already run 20"),
        (dhdp.DHDP(), COUNTS, "holds a HDP"),
    ],
)
def test_another_run_is_not_resumed(checkpoint_path, model, counts, message):
    with pytest.raises(ValueError, match=message):
        dhdp.fit_with_checkpoints(model, counts, path=checkpoint_path, resume=True)


def test_a_failed_periodic_checkpoint_is_retried(tmp_path, monkeypatch):
    path, attempts = tmp_path / "model.dhdp", []

    def save_unless_locked(model, path):
        attempts.append(path)
        if len(attempts) == 2:
            raise PermissionError(13, "Access is denied", str(path))
        dhdp.save(model, path)

    monkeypatch.setattr("dhdp.workflows.checkpoints.save", save_unless_locked)
    monkeypatch.setattr(dhdp.HDP, "sweeps", partialmethod(step_each_sweep, dhdp.HDP.sweeps))
    with pytest.warns(match=r"checkpoint not saved \(Access is denied\)"):
        dhdp.fit_with_checkpoints(dhdp.HDP(n_sweeps=4), COUNTS, path=path, every_seconds=0)
    assert len(attempts) == 5  # the initial state, sweeps 2 to 4, and the final state
    assert dhdp.load(path).chains_[0].n_sweeps == 4


def step_each_sweep(model, sweeps, every):
    return sweeps(model, every=1)


def test_resuming_keeps_the_saved_vocabulary_and_labels(tmp_path):
    words, labels, path = list("abcdefghijklmnopqrstuvwxy"), ["x", "y"] * 30, tmp_path / "model"
    dhdp.fit_with_checkpoints(dhdp.DHDP(n_sweeps=2), COUNTS, labels, words, path=path)
    for changes, message in (
        ({"vocabulary": words[::-1]}, "'a', not 'y', in its vocabulary"),
        ({"y": ["x", "z"] * 30}, "'y', not 'z', in its labels"),
    ):
        with pytest.raises(ValueError, match=message):
            dhdp.fit_with_checkpoints(dhdp.DHDP(), COUNTS, **changes, path=path, resume=True)
    dhdp.fit_with_checkpoints(dhdp.DHDP(n_sweeps=4), COUNTS, path=path, resume=True)
    resumed, expected = dhdp.load(path), dhdp.DHDP(n_sweeps=4).fit(COUNTS, labels)
    assert (resumed.vocabulary_, resumed.classes_.tolist()) == (words, ["x", "y"])
    assert np.array_equal(resumed.trace_["log_joint"], expected.trace_["log_joint"])


def test_a_run_that_fails_to_start_leaves_the_file_as_it_was(checkpoint_path, monkeypatch):
    def fail_first_step(model, every):
        raise MemoryError
        yield

    before = read_tree(checkpoint_path.parent)
    monkeypatch.setattr(dhdp.HDP, "sweeps", fail_first_step)
    for path in (checkpoint_path, checkpoint_path.with_name("new")):
        with pytest.raises(MemoryError):
            dhdp.fit_with_checkpoints(dhdp.HDP(), COUNTS, path=path)
    assert read_tree(checkpoint_path.parent) == before
