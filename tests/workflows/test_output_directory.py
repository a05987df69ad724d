import hashlib
import json
import shutil
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from command_line import parse_csv, read_tree, run_command
from PIL import Image, PngImagePlugin

import dhdp
from dhdp.analysis.group_tables import GROUP_FILES
from dhdp.datasets.splits import draw_splits
from dhdp.storage.output_directory import MANIFEST_FILE, OutputDirectory, open_output_directory
from dhdp.workflows import fingerprint

RELEASED = Path(__file__).parents[1] / "storage/released/0.2.0"


def write_files(path, files, obsolete=()):
    with open_output_directory(path) as directory:
        for name, content in files.items():
            (directory.staging / name).parent.mkdir(parents=True, exist_ok=True)
            (directory.staging / name).write_bytes(content)
        directory.commit_files(obsolete)


def read_outputs(path):
    return {name: content for name, content in read_tree(path).items() if name != MANIFEST_FILE}


def test_a_commit_replaces_and_deletes_only_unmodified_files_of_its_own(tmp_path):
    write_files(tmp_path, {"a": b"1", "b": b"1", "nested/c": b"1"})
    (tmp_path / "a").chmod(0o600)
    mode = (tmp_path / "a").stat().st_mode
    (tmp_path / "b").write_bytes(b"edited")
    (tmp_path / "d").write_bytes(b"user")
    write_files(tmp_path, {"a": b"2"}, obsolete=["b", "nested/c", "d"])
    assert read_outputs(tmp_path) == {"a": b"2", "b": b"edited", "d": b"user"}
    assert (tmp_path / "a").stat().st_mode == mode
    for name in "bd":
        with pytest.raises(ValueError, match=f"{name}: would be overwritten"):
            write_files(tmp_path, {"a": b"3", name: b"3"})
    assert read_outputs(tmp_path) == {"a": b"2", "b": b"edited", "d": b"user"}


@pytest.mark.parametrize("move_count", range(3))
def test_the_next_run_completes_an_aborted_commit(tmp_path, monkeypatch, move_count):
    write_files(tmp_path, {"report": b"1", "results": b"1", "table": b"1"})
    move, targets = Path.move, []

    def move_then_fail(source, target):
        if len(targets) == move_count:
            raise KeyboardInterrupt
        targets.append(move(source, target))

    expected = {"report": b"2", "results": b"2", "table": b"2"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "move", move_then_fail)
        write_files(tmp_path, expected, obsolete=["report"])
    assert not (tmp_path / "report").exists()
    with open_output_directory(tmp_path) as directory:
        assert all(map(directory.is_generated, expected))
    assert read_outputs(tmp_path) == expected


def test_a_locked_directory_is_refused(tmp_path):
    with open_output_directory(tmp_path):
        for _ in range(2):
            with pytest.raises(ValueError, match="another dhdp run"):
                write_files(tmp_path, {"a": b"1"})
    assert read_tree(tmp_path) == {}


@pytest.mark.parametrize("name", ["evaluation-output", "sampling-output"])
def test_a_0_2_0_directory_is_adopted_and_plots(name, tmp_path):
    path = shutil.copytree(RELEASED / name, tmp_path / name)
    expected = set(read_tree(path))
    Image.new("L", (4, 4)).save(path / "masks.png")
    run_command("plot", path, "-o", path)
    added = set(GROUP_FILES) if name == "sampling-output" else set()
    assert set(json.loads((path / MANIFEST_FILE).read_bytes())["files"]) == expected | added
    if name == "sampling-output":
        perplexity = json.loads((path / "summary.json").read_bytes())["perplexity"]
        assert f">{perplexity:.1f}<" in (path / "report.html").read_text("utf-8")


def test_0_2_0_masks_are_adopted(tmp_path):
    (tmp_path / "class").mkdir()
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", "dhdp mask")
    Image.new("L", (4, 4)).save(tmp_path / "class/predicted.png", pnginfo=metadata)
    Image.new("L", (4, 4)).save(tmp_path / "class/true.png")
    assert list(OutputDirectory(tmp_path, nested_masks=True).checksums) == ["class/predicted.png"]


@pytest.mark.parametrize(
    "options",
    [[], ["--chains", 2, "--held-out", 0.125, "--min-df", 1, "--labels", RELEASED / "labels.txt"]],
)
def test_a_0_2_0_sampling_run_resumes(tmp_path, options):
    path = shutil.copytree(RELEASED / "sampling-output", tmp_path / "run")
    saved_rows, saved_documents = (
        parse_csv(path / name) for name in ("traces.csv", "proportions.csv")
    )
    run_command("sample", RELEASED / "corpus.txt", *options, "--resume", "--sweeps", 25, "-o", path)
    assert [
        (int(row["document"]), row["label"]) for row in parse_csv(path / "proportions.csv")
    ] == [(int(row["document"]) + 1, row["label"]) for row in saved_documents]
    rows = parse_csv(path / "traces.csv")
    assert len(rows) == 2 * 25
    assert [row["log_joint"] for row in rows if int(row["sweep"]) <= 20] == [
        row["log_joint"] for row in saved_rows
    ]


@pytest.mark.parametrize(
    "omitted_setting, numpy_version, resumes",
    [(None, None, True), ("mirror", None, True), ("n_words", None, False), (None, "1.0", False)],
)
def test_a_0_2_0_evaluation_resumes_if_its_record_matches(
    tmp_path, monkeypatch, omitted_setting, numpy_version, resumes
):
    """`omitted_setting` stands for a newer parameter: `mirror` is at its default, `n_words` not."""
    path = shutil.copytree(RELEASED / "evaluation-output", tmp_path / "run")
    data, classifier = (
        dhdp.load_dataset(RELEASED / "images"),
        dhdp.make_classifier("spm", n_words=12),
    )
    saved = json.loads((path / "results.json").read_bytes())
    saved["settings"].pop(omitted_setting, None)
    versions = {name: fingerprint.get_versions(classifier)[name] for name in saved["versions"]}
    saved["versions"] = versions | {"dhdp": "0.2.0", "numpy": numpy_version or np.__version__}

    # The fingerprint of 0.2.0, for this checkout's paths and modification times.
    settings = {name: value for name, value in saved["settings"].items() if name != "n_jobs"}
    digest = hashlib.sha256(repr((settings, 0, saved["versions"])).encode())
    for image in data.images:
        digest.update(repr((str(image), image.stat().st_size, image.stat().st_mtime_ns)).encode())
    for array in (np.array(data.labels, str), *draw_splits(data.labels, 3, 1)[0]):
        digest.update(array.tobytes())
    saved["protocol"]["fingerprint"] = digest.hexdigest()
    (path / "results.json").write_text(json.dumps(saved))

    monkeypatch.setattr(
        fingerprint, "version", lambda name: "9.0" if name == "dhdp" else version(name)
    )
    with pytest.warns(match="reusing splits from dhdp 0.2.0") if resumes else nullcontext():
        results = dhdp.evaluate(classifier, data, 3, 1, 3, output=path)
    assert results.versions["dhdp"] == ("0.2.0, 9.0" if resumes else "9.0")
    assert dhdp.load(path / "first-split.dhdp").n_words == 12
    reused = [split.images[0].startswith("/data/images/") for split in results.splits]
    assert reused == [resumes, resumes, False]
