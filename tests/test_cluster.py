"""Tasks on a real Dask cluster: two worker processes, on the loopback interface."""

import os
import shutil
import socket
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from crf_reference import draw_bars
from PIL import Image
from typer.testing import CliRunner

import dhdp
import shapemask.runtime.cluster
from dhdp.cli import app
from dhdp.workflows.evaluation import Candidate, evaluate_candidates
from shapemask import Backbone, ShapeMaskVoter, on_cluster, read_image
from shapemask.runtime.parallel import get_task_seconds, map_concurrently, map_tasks, parallel_map
from shapemask.runtime.validation import InputFileError
from shapemask.runtime.worker_context import emit_warning

distributed = pytest.importorskip("distributed")


def start_local_cluster(n_workers, **options):
    return distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=2,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        silence_logs=60,
        **options,
    )


@pytest.fixture(scope="module")
def shared_client():
    with (
        start_local_cluster(2) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2)  # Dask restarts a worker that a test killed
    return shared_client


@pytest.fixture
def address(client):
    return client.scheduler.address


def make_crash_function(marker):
    """Return a function that terminates the first worker process that calls it."""

    def crash_once():
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    return crash_once


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_only_portable_tasks_are_sent_and_their_subtasks_stay_on_the_worker(address):
    def get_pid(_):
        return os.getpid()

    def get_nested_pids(_):
        return {os.getpid(), *parallel_map(get_pid, range(4), 2, portable=True)}

    with on_cluster(address):
        worker_pids = set(parallel_map(get_pid, range(50), portable=True))
        assert len(worker_pids) == 2 and os.getpid() not in worker_pids
        assert set(parallel_map(get_pid, range(5))) == {os.getpid()}
        assert [len(pids) for pids in map_tasks(get_nested_pids, range(3))] == [1, 1, 1]
    assert set(map_tasks(get_pid, range(5))) == {os.getpid()}


def test_a_function_is_serialized_once_and_deserialized_once_per_worker(address, tmp_path):
    class LargeState:
        def __getstate__(self):
            serializations.append(1)
            return {"log": tmp_path / "log", "array": np.arange(2_000_000)}

    def restore_state(self, attributes):
        vars(self).update(attributes)
        with self.log.open("a") as log:
            log.write("x")

    LargeState.__setstate__, serializations = restore_state, []
    state = LargeState()
    with on_cluster(address), warnings.catch_warnings(action="error"):
        results = list(parallel_map(lambda index: state.array[index], range(300), portable=True))
    assert results == list(range(300))
    assert len(serializations) == 1 and len((tmp_path / "log").read_text()) <= 2


def test_a_task_above_max_bytes_runs_locally_and_sends_its_subtasks(address):
    payload = np.zeros(10**6, np.uint8)

    def get_pids(_):
        inner_pids = parallel_map(lambda _: os.getpid(), payload[:2], portable=True)
        return os.getpid(), set(inner_pids)

    with on_cluster(address):
        for outer_pid, inner_pids in map_tasks(get_pids, [1, 2], max_bytes=payload.nbytes):
            assert outer_pid == os.getpid() and outer_pid not in inner_pids
        assert os.getpid() not in dict(map_tasks(get_pids, [1, 2], max_bytes=2 * payload.nbytes))


def test_time_slices_are_longer_on_a_cluster(address):
    assert get_task_seconds(5, payload_bytes=10**9) == 0.05
    with on_cluster(address):
        assert get_task_seconds(5) == 2
        assert get_task_seconds(5, payload_bytes=10**9) == 250
        assert get_task_seconds(1) == 0.25  # a single task runs locally


def test_warnings_and_errors_are_returned_in_order(client):
    def emit_warnings(item):
        list(parallel_map(lambda _: emit_warning(f"item {item}"), [0, 1], 2))
        if item == 30:
            raise ValueError("thirty")
        return item

    def get_warning_state():
        return repr((warnings.showwarning, [row for row in warnings.filters if row[0] == "always"]))

    initial_state = client.run(get_warning_state)
    for _ in range(2):  # a worker does not suppress a repeated warning
        results = []
        with (
            on_cluster(client),
            pytest.warns(UserWarning) as records,
            pytest.raises(ValueError, match="thirty"),
        ):
            results.extend(parallel_map(emit_warnings, range(64), portable=True))
        assert results == list(range(30))
        assert [str(record.message) for record in records] == [f"item {n // 2}" for n in range(62)]
    assert client.run(get_warning_state) == initial_state
    assert not any("partial" in state or "shapemask" in state for state in initial_state.values())


def test_an_error_for_a_missing_file_names_the_worker(address, tmp_path):
    message = r"on the worker tcp://127.0.0.1:\d+; workers must see the files at the same paths"
    with on_cluster(address), pytest.raises(FileNotFoundError, match=message):
        list(parallel_map(read_image, [tmp_path / "a.png"] * 2, portable=True))
    backbone = Backbone(str(tmp_path / "network"), None, "", False, 1, 1)
    with on_cluster(address), pytest.raises(InputFileError, match=message):
        list(map_tasks(Backbone.load_network, [backbone] * 2))


def test_relative_strings_start_at_the_clients_working_directory(
    address, sample_directories, monkeypatch
):
    monkeypatch.chdir(sample_directories[0].parent)  # the workers keep their working directory
    images, masks = (
        [str(path) for path in sorted(Path(directory.name, "ringed-disc").iterdir())[:3]]
        for directory in sample_directories
    )
    expected = ShapeMaskVoter().fit(images, masks).predict_proba(images)
    with on_cluster(address):
        actual = ShapeMaskVoter().fit(images, masks).predict_proba(images)
    assert all(map(np.array_equal, actual, expected, strict=True))


def test_a_moved_backbone_is_found_in_the_clients_working_directory(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("network").mkdir()
    backbone = Backbone(str(tmp_path / "original/network"), None, "", False, 1, 1)
    with on_cluster(address):
        locations = set(map_tasks(lambda _: backbone._resolve_location(), range(2)))
    assert locations == {str(tmp_path / "network")}


def test_predict_gives_the_same_rows_errors_and_warnings(
    address, default_classifier, sample_directories, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # the workers keep their working directory
    monkeypatch.setattr("dhdp.workflows.prediction._BATCH_SIZE", 4)
    dhdp.save(default_classifier, "model")
    shutil.copytree(sample_directories[0] / "ringed-disc", "photos")
    Path("photos/004.jpg").write_bytes(b"")
    Image.new("RGB", (50, 50)).save("photos/blank.png")
    local, remote = (
        run_command("predict", "model", "photos", *options)
        for options in ([], ["--scheduler", address])
    )
    assert (remote.exit_code, remote.stdout) == (2, local.stdout)
    assert remote.stderr.replace(f"{tmp_path}/", "") == local.stderr  # workers get absolute paths
    assert "004.jpg: cannot read" in remote.stderr and "blank.png: no regions" in remote.stderr


@pytest.mark.parametrize("method, n_splits", [("dhdp", 2), ("dhdp", 1), ("scspm", 2), ("scspm", 1)])
def test_evaluations_equal_local_ones(
    client, sample_directories, tmp_path, monkeypatch, method, n_splits
):
    """With several splits each is one task; with one split, the feature extraction is sent."""
    monkeypatch.chdir(sample_directories[0].parent)
    data = dhdp.load_dataset(*(directory.name for directory in sample_directories))
    classifier = dhdp.make_classifier(method, n_words=32)
    local = dhdp.evaluate(classifier, data, 3, 1, n_splits, output=tmp_path / "local")
    initial_count = count_executed_tasks(client)
    with on_cluster(client):
        remote = dhdp.evaluate(classifier, data, 3, 1, n_splits, output=tmp_path / "remote")
    assert count_executed_tasks(client) - initial_count > n_splits
    assert strip_timings(remote) == strip_timings(local)
    models = [(tmp_path / name / "first-split.dhdp").read_bytes() for name in ("local", "remote")]
    assert models[0] == models[1]


@pytest.mark.parametrize("n_splits", [1, 2])
def test_evaluation_grids_equal_local_ones(client, sample_directories, n_splits):
    """With several splits each is one task; with one split, each setting is."""
    data = dhdp.load_dataset(sample_directories[0])
    settings = {"n_words": 16, "n_sweeps": 4}
    candidates = [Candidate(dhdp.make_classifier("thesis-e1", eta=e, **settings)) for e in (0.1, 1)]
    local = evaluate_candidates(candidates, data, 2, 1, n_splits)
    initial_count = count_executed_tasks(client)
    with on_cluster(client):
        remote = evaluate_candidates(candidates, data, 2, 1, n_splits)
    assert count_executed_tasks(client) > initial_count
    assert list(map(strip_timings, remote)) == list(map(strip_timings, local))


def test_concurrent_calls_each_send_their_own_single_task(client):
    def run_call(factor):
        return [next(map_tasks(lambda x: (factor * x, os.getpid()), [x])) for x in range(3)]

    with on_cluster(client):
        results = np.array(map_concurrently(run_call, [1, 2, 3], n_jobs=1))
    assert np.array_equal(results[..., 0], np.outer([1, 2, 3], range(3)))
    assert os.getpid() not in results[..., 1]


def test_splits_find_a_relative_backbone_directory(address, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(Path(__file__).parent / "storage/released/0.2.0")  # not the workers'
    command = "evaluate", "images", "--method=scspm", "--features=./tiny-backbone", "--splits=2"
    local = run_command(*command, "-o", tmp_path / "local")
    remote = run_command(*command, "-o", tmp_path / "remote", "--scheduler", address)
    assert (remote.exit_code, remote.stdout) == (0, local.stdout)


def count_executed_tasks(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def strip_timings(results):
    return [replace(split, seconds={}) for split in results.splits]


def test_splits_survive_a_killed_worker_and_are_written_incrementally(
    address, sample_directories, tmp_path
):
    crash_once, client_pid = make_crash_function(tmp_path / "killed"), os.getpid()

    class CrashingClassifier(dhdp.spm.PyramidClassifier):
        def classify_images(self, images):
            if os.getpid() != client_pid:
                crash_once()
            return super().classify_images(images)

    data, classifier = (
        dhdp.load_dataset(sample_directories[0]),
        CrashingClassifier(n_words=32, coder="hard"),
    )
    written, write = [], dhdp.Results.write
    with on_cluster(address), pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            dhdp.Results, "write", lambda *call: (written.append(len(call[0].splits)), write(*call))
        )
        remote = dhdp.evaluate(classifier, data, 2, 2, 3, output=tmp_path / "out")
    assert (tmp_path / "killed").exists() and written[:3] == [1, 2, 3]
    assert strip_timings(remote) == strip_timings(dhdp.evaluate(classifier, data, 2, 2, 3))


@pytest.mark.parametrize("estimator_class", [dhdp.HDP, dhdp.DHDP])
def test_chains_equal_local_ones_through_checkpoints(
    address, estimator_class, tmp_path, monkeypatch
):
    # So that each chain needs many tasks
    monkeypatch.setattr("shapemask.runtime.parallel._MIN_REMOTE_SECONDS", 0)
    monkeypatch.setattr("shapemask.runtime.parallel._REMOTE_SECONDS_PER_BYTE", 0)
    counts, settings = draw_bars(60)[0], {"n_chains": 3, "burn_in": 2, "thin": 2, "max_samples": 3}
    with on_cluster(address):
        for n_sweeps in (7, 14):
            model = estimator_class(n_sweeps=n_sweeps, **settings)
            dhdp.fit_with_checkpoints(model, counts, path=tmp_path / "remote", resume=True)
    dhdp.save(estimator_class(n_sweeps=14, **settings).fit(counts), tmp_path / "local")
    assert (tmp_path / "remote").read_bytes() == (tmp_path / "local").read_bytes()


def test_chains_survive_a_worker_killed_during_a_task(client, tmp_path):
    crash_once = make_crash_function(tmp_path / "killed")

    def install_crash():
        from dhdp.sampler.runner import Runner

        finish = Runner._finish_sweep

        def finish_or_crash(runner):
            if runner.chain.n_sweeps == 15:
                crash_once()
            finish(runner)

        Runner._finish_sweep = finish_or_crash

    client.run(install_crash)
    counts, remote = draw_bars(60)[0], dhdp.HDP(n_sweeps=30, n_chains=3)
    with on_cluster(client):
        assert list(remote.initialise(counts).sweeps(every=10)) == [10, 20, 30]
    local = dhdp.HDP(n_sweeps=30, n_chains=3).fit(counts)
    assert (tmp_path / "killed").exists()
    assert np.array_equal(remote.trace_["log_joint"], local.trace_["log_joint"])
    assert np.array_equal(remote.components_, local.components_)


def test_another_version_on_a_worker_is_rejected(address, monkeypatch):
    message = r"the worker tcp://127.0.0.1:\d+ has dhdp .*; this machine has dhdp 99"
    with on_cluster(address):  # as if the worker had joined late
        monkeypatch.setattr(shapemask.runtime.cluster, "_get_local_versions", lambda: "dhdp 99")
        with pytest.raises(ImportError, match=message):
            list(map_tasks(abs, [1, 2]))
    with pytest.raises(ImportError, match=message), on_cluster(address):
        pass


def test_a_cluster_with_no_workers_or_a_lost_one_is_an_error(monkeypatch):
    monkeypatch.setattr(shapemask.runtime.cluster, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(shapemask.runtime.cluster, "_CONNECT_SECONDS", 1)
    with start_local_cluster(0) as cluster, on_cluster(cluster.scheduler_address, patience=0.1):
        with pytest.warns(match="waiting"), pytest.raises(ConnectionError, match="has no workers"):
            list(map_tasks(abs, [1, 2]))
        cluster.close()
        with pytest.raises(ConnectionError, match="lost the Dask scheduler"):
            list(map_tasks(abs, [1, 2]))


def test_an_unreachable_scheduler_gets_one_line(sample_directories, tmp_path, monkeypatch):
    monkeypatch.setattr(shapemask.runtime.cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        result = run_command(
            "evaluate", sample_directories[0], "-o", tmp_path, "--scheduler", address
        )
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 2 and f"cannot reach a Dask scheduler at '{address}'" in line


def test_a_grid_on_images_equals_a_local_one(client, sample_directories, tmp_path, monkeypatch):
    monkeypatch.setattr("dhdp.plot.report.sampler_report.draw_sampler_figures", lambda *_: [])
    monkeypatch.chdir(sample_directories[0])  # the workers keep their working directory
    command = "sample ringed-disc --features kadir-brady --sweeps 4 --chains 1 --grid eta=0.1,1"
    run_command(*command.split(), "-o", tmp_path / "local")
    initial_count, scheduler = count_executed_tasks(client), client.scheduler.address
    run_command(*command.split(), "--scheduler", scheduler, "-o", tmp_path / "remote")
    assert count_executed_tasks(client) - initial_count > 2
    for name in ("eta=0.1/model.dhdp", "eta=1/model.dhdp"):
        assert (tmp_path / "remote" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()
