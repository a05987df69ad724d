import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from command_line import parse_csv, read_tree, run_command, run_expecting_error
from crf_reference import draw_bars
from PIL import Image

import dhdp
from shapemask import mask_iou


@pytest.fixture
def images(sample_directories, tmp_path):
    return shutil.copytree(sample_directories[0], tmp_path / "my images")


@pytest.fixture(scope="module")
def model(default_classifier, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.dhdp"
    dhdp.save(default_classifier, path)
    return path


def test_help_loads_no_heavy_library():
    code = (
        "import sys, dhdp.cli; dhdp.cli.app(['sample', '--help'], standalone_mode=False); "
        "assert not {'numpy', 'sklearn', 'numba', 'rich.console'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)


def test_version():
    assert run_command("--version").stdout == f"dhdp {version('dhdp')}\n"


def test_demo(tmp_path):
    assert "synthetic" in run_command("demo", "-o", tmp_path).stdout
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["mean_class_accuracy"] > 0.9
    page = (tmp_path / "report.html").read_text("utf-8")
    assert str(tmp_path) not in page and page.count("<img") == 8
    assert results["mask_iou"] > results["mean_mask_iou"] + 0.3
    run_command("plot", tmp_path, "-o", tmp_path / "again")
    for name in (
        "theme-distributions",
        "accuracy",
        "confusion",
        "masks",
        "votes",
        "theme-patches",
        "regions",
    ):
        assert (tmp_path / f"{name}.png").read_bytes() == (
            tmp_path / f"again/{name}.png"
        ).read_bytes()


@pytest.mark.parametrize("method", ["thesis-e1", "scspm"])
def test_special_characters_in_class_names_stay_text(images, tmp_path, method):
    (images / "ringed-disc").rename(images / "=$x^$ 猫")
    options = "--method", method, "--set", "n_words=32"
    assert (
        "=$x^$ 猫"
        in run_command("evaluate", images, *options, "--splits", 2, "-o", tmp_path / "out").stdout
    )
    assert ",'=$x^$ 猫," in (tmp_path / "out/predictions.csv").read_text("utf-8")
    run_command("train", images, *options, "-o", tmp_path / "model")
    run_command("plot", tmp_path / "model", "-o", tmp_path / "plots")
    assert (tmp_path / "plots" / ("windows.png" if method == "scspm" else "traces.png")).exists()
    moved = images.rename(tmp_path / "moved")
    labels = [
        row["label"]
        for row in parse_csv(run_command("predict", tmp_path / "model", moved / "=$x^$ 猫").stdout)
    ]
    assert labels.count("'=$x^$ 猫") > 6


def test_bad_input_gets_one_line(images, tmp_path):
    options = "--method", "thesis-e1", "-o", tmp_path / "out"
    assert "nowhere: no such directory" in run_expecting_error(
        "evaluate", tmp_path / "nowhere", *options
    )
    assert "cannot learn 5000 words from" in run_expecting_error(
        "evaluate", images, "--set", "n_words=5000", *options
    )
    assert "`eta` must be" in run_expecting_error("evaluate", images, "--set", "eta=lots", *options)
    assert "needs masks" in run_expecting_error(
        "evaluate", images, *options, "--method", "thesis-e2"
    )
    assert "`method` must be one of" in run_expecting_error(
        "evaluate", images, *options, "--method", "best"
    )
    assert "inside the data" in run_expecting_error("evaluate", images, "-o", images / "out")
    assert "not a dhdp model" in run_expecting_error(
        "train", images, "-o", images / "ringed-disc/000.jpg"
    )
    assert "not a dhdp model" in run_expecting_error(
        "predict", images / "ringed-disc/000.jpg", images
    )
    damaged = images / "ringed-disc/003.jpg"
    damaged.write_bytes(damaged.read_bytes()[:2000])
    assert "003.jpg: cannot read" in run_expecting_error("evaluate", images, *options)
    (images / "empty").mkdir()
    assert "empty: this class has no images" in run_expecting_error("evaluate", images, *options)


def test_output_inside_an_input_directory_is_refused(images, sample_directories, tmp_path):
    masks = shutil.copytree(sample_directories[1], tmp_path / "masks")
    command = "evaluate", sample_directories[0], "--masks", masks, "--test-data", images, "-o"
    assert "inside the masks" in run_expecting_error(*command, masks)
    assert "inside the test data" in run_expecting_error(*command, images / "ringed-disc/out")
    assert "requires --test-data" in run_expecting_error(
        "evaluate", images, "--test-masks", masks, "-o", "."
    )


@pytest.mark.parametrize(
    "command, name",
    [
        *(("evaluate", name) for name in ("results.json", "predictions.csv", "first-split.dhdp")),
        *(("sample", name) for name in ("themes.csv", "summary.json", "model.dhdp")),
        ("demo", "synthetic/cats/000.jpg"),
    ],
)
def test_a_user_file_is_not_overwritten(command, name, sample_directories, tmp_path):
    user_file, corpus = tmp_path / "out" / name, tmp_path / "corpus.txt"
    user_file.parent.mkdir(parents=True)
    user_file.write_text("my own notes")
    corpus.write_text("some words\nother words")
    inputs = {"evaluate": [sample_directories[0]], "sample": [corpus, "--overwrite"], "demo": []}
    assert (
        str(user_file)
        in run_command(command, *inputs[command], "-o", tmp_path / "out", status=2).stderr
    )
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [user_file]
    assert user_file.read_text() == "my own notes"


def test_a_new_run_removes_only_the_earlier_runs_figures(tmp_path):
    (tmp_path / "corpus.txt").write_text("some words\nother words")
    (tmp_path / "labels.txt").write_text("a\nb")
    (tmp_path / "masks.png").write_text("mine")
    command = "sample", tmp_path / "corpus.txt", "--sweeps", 1, "--overwrite", "-o", tmp_path
    run_command(*command, "--labels", tmp_path / "labels.txt")
    assert (tmp_path / "class-themes.png").exists()
    before = (tmp_path / "model.dhdp").read_bytes()
    assert "`n_jobs` must be" in run_expecting_error(*command, "--jobs", 0)
    assert (tmp_path / "model.dhdp").read_bytes() == before
    run_command(*command)
    assert not (tmp_path / "class-themes.png").exists()
    assert (tmp_path / "masks.png").read_text() == "mine"


@pytest.mark.parametrize(
    "module, option, extra",
    [("distributed", "--scheduler=", "[cluster]"), ("torch", "--features=.", "[deep]")],
)
def test_a_missing_extra_is_named(module, option, extra, sample_directories, tmp_path):
    code = f"import sys; sys.modules[{module!r}] = None; import dhdp.cli; dhdp.cli.main()"
    command = [
        sys.executable,
        "-c",
        code,
        "train",
        sample_directories[0],
        option,
        "-o",
        tmp_path / "m",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 2 and extra in line


def test_predict_finishes_the_other_files(model, images):
    directory = images / "ringed-disc"
    (directory / "004.jpg").write_bytes(b"")
    Image.new("RGB", (50, 50)).save(directory / "blank.png")
    result = run_command("predict", model, directory, status=2)
    predictions = parse_csv(result.stdout)
    assert [row["label"] for row in predictions[:9]] == ["ringed-disc"] * 9
    assert (predictions[9]["path"], predictions[9]["score"]) == (
        str(directory / "blank.png"),
        "0.25",
    )
    assert "004.jpg: cannot read" in result.stderr
    assert "blank.png: no regions" in result.stderr


def test_masks_mirror_the_input_and_replace_no_user_file(
    model, images, sample_directories, tmp_path
):
    for name in ("chequered-cross", "spotted-flower", "striped-diamond"):
        shutil.rmtree(images / name)
    Image.open(images / "ringed-disc/001.jpg").save(images / "ringed-disc/001.png")
    for _ in range(2):
        run_command("mask", model, images, "-o", tmp_path / "out")
    for name in ("000.png", "001.jpg.png", "001.png.png"):
        predicted = np.asarray(Image.open(tmp_path / "out/ringed-disc" / name))
        truth = np.asarray(Image.open(sample_directories[1] / f"ringed-disc/{name[:3]}.png"))
        assert mask_iou(predicted == 255, truth) > 0.9
    truths = shutil.copytree(sample_directories[1], tmp_path / "truths")
    assert "would be overwritten" in run_expecting_error("mask", model, images, "-o", truths)
    assert "would be overwritten" in run_expecting_error(
        "mask", model, images / "ringed-disc/001.png", "-o", images / "ringed-disc"
    )


def test_sample_writes_tables_and_resumes(tmp_path):
    counts, _ = draw_bars(80)
    lines = (
        f"{np.count_nonzero(row)} " + " ".join(f"{w}:{row[w]}" for w in row.nonzero()[0])
        for row in counts
    )
    (tmp_path / "bars.dat").write_text("\n".join(lines))
    (tmp_path / "words").write_text("\n".join(f"=${word}^$" for word in range(25)))
    (tmp_path / "labels").write_text("odd\neven\n" * 40)
    command = ["sample", tmp_path / "bars.dat", "--model", "dhdp", "--held-out", 0.1, "--chains", 2]
    command += ["--vocabulary", tmp_path / "words", "--labels", tmp_path / "labels"]
    uninterrupted, resumed = tmp_path / "uninterrupted", tmp_path / "resumed"
    assert (
        "Held-out perplexity" in run_command(*command, "--sweeps", 50, "-o", uninterrupted).stdout
    )
    run_command(*command, "--sweeps", 17, "-o", resumed)
    assert "--resume" in run_expecting_error(*command, "--sweeps", 50, "-o", resumed)
    run_command(*command, "--sweeps", 50, "--resume", "-o", resumed)
    assert read_tree(uninterrupted) == read_tree(resumed)

    fitted = dhdp.load(uninterrupted / "model.dhdp")
    proportions = parse_csv(uninterrupted / "proportions.csv")
    assert all(row["label"] == ("even", "odd")[int(row["document"]) % 2] for row in proportions)
    assert [float(row["theme_0"]) for row in proportions] == pytest.approx(
        fitted.proportions_[:, 0], abs=1e-6
    )
    assert [
        int(row["n_themes"]) for row in parse_csv(uninterrupted / "traces.csv")
    ] == fitted.trace_["n_themes"].ravel().tolist()
    assert parse_csv(uninterrupted / "themes.csv")[0]["top_words"].startswith("'=$")
    run_command("plot", uninterrupted, "-o", tmp_path / "plots")
    perplexity = json.loads((uninterrupted / "summary.json").read_text())["perplexity"]
    assert f"{perplexity:.1f}" in (tmp_path / "plots/report.html").read_text("utf-8")
    figure_names = {path.stem for path in (tmp_path / "plots").iterdir()}
    assert figure_names >= {"report", "traces", "theme-sizes", "top-words", "class-themes"}


@pytest.mark.parametrize("stop_words", ["english", "file"])
def test_stop_words_are_not_sampled(stop_words, tmp_path):
    (tmp_path / "corpus.txt").write_text("the bread and the flour\nthe goal and the match")
    if stop_words == "file":
        (stop_words := tmp_path / "stop.txt").write_text("the\nand\n")
    options = "--stop-words", stop_words, "--sweeps", 2, "-o", tmp_path / "out"
    run_command("sample", tmp_path / "corpus.txt", *options)
    words = {row["word"] for row in parse_csv(tmp_path / "out/theme-words.csv")}
    assert words == {"bread", "flour", "goal", "match"}


def test_windows_and_arrange_reach_the_evaluated_model(sample_directories, tmp_path):
    options = "--method", "spm", "--windows", "circle", "--arrange", "greedy", "--jobs", -2
    result = run_command(
        "evaluate", sample_directories[0], *options, "--set", "n_words=32", "-o", tmp_path
    )
    classifier = dhdp.load(tmp_path / "first-split.dhdp")
    assert np.all(classifier.candidate_windows().circular)
    assert 0 < classifier.model_.arrangement.mean() < 1
    accuracy = dhdp.Results.read(tmp_path / "results.json").mean_class_accuracy
    assert accuracy > 0.7
    assert re.search(rf"^mean over classes +{100 * accuracy:.2f}$", result.stdout, re.MULTILINE)


def test_a_data_set_with_its_own_split(sample_split, tmp_path):
    for name, data in zip(("train", "test"), sample_split, strict=True):
        for image, label in zip(data.images, data.labels, strict=True):
            (tmp_path / "data" / name / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(image, tmp_path / "data" / name / label)
    options = "--method", "spm", "--set", "n_words=16", "-o", tmp_path / "out"
    run_command("evaluate", tmp_path / "data", *options)
    tested = [row["path"] for row in parse_csv(tmp_path / "out/predictions.csv")]
    assert tested == sorted(map(str, (tmp_path / "data/test").glob("*/*")))


def test_object_labels_select_the_object(sample_directories, tmp_path):
    masks = shutil.copytree(sample_directories[1], tmp_path / "masks")
    for path in masks.glob("*/*.png"):
        Image.fromarray(np.where(np.asarray(Image.open(path)), 1, 2).astype(np.uint8)).save(path)
    options = "--masks", masks, "--object-labels", 1, "--set", "n_words=60", "--train", 4
    run_command("evaluate", sample_directories[0], *options, "--test", 1, "-o", tmp_path / "out")
    classifier, split = (
        dhdp.load(tmp_path / "out/first-split.dhdp"),
        dhdp.Results.read(tmp_path / "out/results.json").splits[0],
    )
    expected = [
        mask_iou(predicted, np.asarray(Image.open(masks / label / f"{Path(image).stem}.png")) == 1)
        for image, label, predicted in zip(
            split.images, split.labels, classifier.voter_.predict(split.images), strict=True
        )
    ]
    assert split.mask_ious == pytest.approx(expected, abs=0.05)
    assert np.mean(expected) > 0.6


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no control code in a file name")
def test_control_codes_never_reach_the_terminal(images, tmp_path):
    name = "a\x1b[2J\x07\x9b\u202eb"
    data = images.rename(tmp_path / name)
    (data / "ringed-disc").rename(data / name)
    (tmp_path / "counts.ldac").write_text("1 0:3\n1 0:2\n")
    (tmp_path / "words.txt").write_text(name, "utf-8")
    method = "--method", "spm", "--set", "n_words=16"
    sample = "sample", tmp_path / "counts.ldac", "--vocabulary", tmp_path / "words.txt"
    for result in (
        run_command("evaluate", data, *method, "-o", tmp_path / f"{name}-out"),
        run_command("predict", tmp_path / f"{name}-out/first-split.dhdp", data / name),
        run_command(*sample, "--sweeps", 2, "-o", tmp_path / "run"),
        run_command("plot", data / name, "-o", tmp_path / "figures", status=2),
    ):
        assert r"a\x1b[2J\x07\x9b" in result.output
        assert result.output.replace("\n", "").isprintable()


@pytest.mark.parametrize("value", ["{1}", "b'x'", "[1e999]", "{1: 2}", "1j", "..."])
def test_a_setting_that_cannot_be_saved_is_refused_even_if_unused(
    value, sample_directories, tmp_path
):
    options = "--method", "spm", "--set", f"window_size={value}", "-o", tmp_path / "model"
    line = run_expecting_error("train", sample_directories[0], *options)
    assert line.startswith("error: --set window_size must be") and line.endswith(value)
