"""Grids of evaluations, ``dhdp compare``, and scoring a saved model."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from command_line import parse_csv, read_tree, run_command, run_expecting_error
from PIL import Image, ImageOps

import dhdp
from dhdp.analysis.results import Results, SplitResult
from dhdp.plot.report import figure_sets
from dhdp.plot.report.figure_sets import draw_evaluation_figures
from dhdp.recognition import ThemeClassifier
from dhdp.spm.encoding import Encoder
from shapemask.features import extractors

RELEASED = Path(__file__).parents[1] / "storage/released/0.2.0"
SMALL = "--train", 3, "--test", 2, "--set", "n_words=24"
THESIS = *SMALL, "--set", "n_sweeps=4"


@pytest.fixture(autouse=True)
def skip_figures(monkeypatch):
    """Rendering takes most of a small run's time, and tests/plot covers it."""
    for name in (
        "figure_sets.draw_evaluation_figures",
        "comparison_report.draw_comparison_figures",
    ):
        monkeypatch.setattr(f"dhdp.plot.report.{name}", Mock(return_value=[]))


@pytest.fixture
def images(sample_directories):
    return sample_directories[0]


def record_calls(monkeypatch, owner, name):
    """Wrap a function or method, and return the list of its calls' positional arguments."""
    calls, function = [], getattr(owner, name)

    def record_call(*arguments, **keywords):
        calls.append(arguments)
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, name, record_call)
    return calls


def read_splits(run):
    return [replace(split, seconds={}) for split in Results.read(run / "results.json").splits]


def test_grid_detects_each_image_once_and_equals_separate_runs(images, tmp_path, monkeypatch):
    # The figures show test images' regions, and must not detect them again.
    figure_sets.draw_evaluation_figures.side_effect = lambda *arguments: list(
        draw_evaluation_figures(*arguments)
    )[:0]
    detections = record_calls(monkeypatch, extractors, "kadir_brady")
    descriptions = record_calls(monkeypatch, extractors, "orientation_histograms")
    vocabularies = record_calls(monkeypatch, ThemeClassifier, "fit_words")
    options = "--train", 3, "--test", 2, "--splits", 2, "--set", "n_sweeps=4"
    grid = "--method", "thesis-dhdp,thesis-e1", "--grid", "n_words=16,24", "--jobs", 2
    run_command("evaluate", images, *options, *grid, "-o", tmp_path / "grid")
    figure_sets.draw_evaluation_figures.side_effect = None
    assert len(vocabularies) == 2 * 2  # sizes and splits; the two methods share them
    distinct = {pixels.tobytes() for pixels, *_ in detections}
    assert len(detections) == len(descriptions) == len(distinct) >= 20

    rows = parse_csv(tmp_path / "grid/comparison.csv")
    assert len(rows) == 4
    for row in rows[::3]:
        run, separate = tmp_path / "grid" / row["run"], tmp_path / row["run"]
        setting = "--method", row["method"], "--set", f"n_words={row['n_words']}"
        run_command("evaluate", images, *options, *setting, "--jobs", 1, "-o", separate)
        assert read_splits(run) == read_splits(separate)
        assert (run / "traces.csv").read_bytes() == (separate / "traces.csv").read_bytes()
        expected = Results.read(separate / "results.json").mean_class_accuracy
        assert float(row["mean_class_accuracy"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "name", "values"), [("dhdp", "alpha", (0.01, 1)), ("spm", "cost", (0.01, 10))]
)
def test_grid_shares_a_vocabulary(method, name, values, sample_directories, tmp_path, monkeypatch):
    owner = (Encoder, "pool_regions") if method == "spm" else (ThemeClassifier, "fit_words")
    calls = record_calls(monkeypatch, *owner)
    command = "evaluate", sample_directories[0], "--masks", sample_directories[1], *SMALL
    command += "--method", method
    run_command(*command, "--grid", f"{name}={values[0]},{values[1]}", "-o", tmp_path / "grid")
    grid_count = len(calls)
    run_command(*command, "--set", f"{name}={values[1]}", "-o", tmp_path / "separate")
    assert len(calls) == 2 * grid_count > 0
    first, second = (read_splits(tmp_path / f"grid/{name}={value}") for value in values)
    assert first != second == read_splits(tmp_path / "separate")


def test_interrupted_grid_resumes(images, tmp_path, monkeypatch):
    command = "evaluate", images, *THESIS, "--method", "thesis-e1", "--grid", "eta=0.1,0.2,0.4"
    command += "--jobs", 1, "-o", tmp_path
    fit_themes, fitted = ThemeClassifier.fit_themes, []

    def fit_or_interrupt(self, *arguments):
        fitted.append(self.sampler.eta)
        if len(fitted) == 2:
            raise KeyboardInterrupt
        return fit_themes(self, *arguments)

    monkeypatch.setattr(ThemeClassifier, "fit_themes", fit_or_interrupt)
    run_command(*command, status=130)
    assert not (tmp_path / "report.html").exists()
    run_command(*command)
    assert fitted == [0.1, 0.2, 0.2, 0.4]
    assert [row["eta"] for row in parse_csv(tmp_path / "comparison.csv")] == ["0.1", "0.2", "0.4"]
    assert len(list(tmp_path.glob("*/report.html"))) == 3
    assert "earlier comparison" in run_expecting_error("evaluate", images, *SMALL, "-o", tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "spm,thesis-e1", "--grid", "eta=1,2"], "spm,eta=1: this method has no"),
        (["--method", "thesis-e1", "--grid", "eta=1,-2"], "eta=-2: "),
        (["--method", "spm,thesis-e2"], "thesis-e2: this method needs masks"),
        (["--method", "spm,spm"], "'spm' twice"),
        (["--method", "spm,"], "separated by commas"),
        (["--method", "spm,other"], "got 'other'"),
        (["--features", "dense", "--grid", "features=dense,kadir-brady"], "conflicts"),
        (["--model", "model.dhdp", "--train", 3], "--train does not apply"),
    ],
)
def test_invalid_options_fail_before_any_work(options, message, images, tmp_path):
    assert message in run_expecting_error("evaluate", images, *options, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_traces_csv_holds_each_splits_sweeps(images, tmp_path):
    run_command("evaluate", images, *THESIS, "--method", "thesis-e1", "--splits", 2, "-o", tmp_path)
    rows = parse_csv(tmp_path / "traces.csv")
    assert [(row["split"], row["sweep"]) for row in rows] == [(a, b) for a in "01" for b in "1234"]
    expected = dhdp.load(tmp_path / "first-split.dhdp").trace_["log_joint"][0].tolist()
    assert [float(row["log_joint"]) for row in rows[:4]] == expected
    run_command("evaluate", images, *SMALL, "--method", "spm", "-o", tmp_path)
    assert not (tmp_path / "traces.csv").exists()


def test_compare_pairs_only_runs_with_the_same_splits(images, tmp_path):
    moved = shutil.copytree(images, tmp_path / "moved images")
    runs = {"a": [images], "b": [moved, "--set", "cost=0.01"], "c": [images, "--seed", 1]}
    for name, arguments in runs.items():
        run_command("evaluate", *arguments, *SMALL, "--method", "spm", "-o", tmp_path / name)
    output = run_command("compare", *(tmp_path / name for name in runs), "-o", tmp_path / "out")
    refusal = "c is not paired with a: their splits differ."
    assert refusal in output.stdout and "b is not paired" not in output.stdout
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert refusal in page and str(tmp_path) not in page
    first, second, third = parse_csv(tmp_path / "out/comparison.csv")
    assert (second["cost"], third["seed"], third["paired"]) == ("0.01", "1", "False")
    expected = float(second["mean_class_accuracy"]) - float(first["mean_class_accuracy"])
    assert float(second["mean_class_accuracy_difference"]) == pytest.approx(expected)
    assert third["mean_class_accuracy_difference"] == ""


def test_compare_reads_runs_of_release_0_2(tmp_path):
    runs = RELEASED / "evaluation-output", RELEASED / "theme-evaluation-output"
    before = read_tree(RELEASED)
    run_command("compare", *runs, "-o", tmp_path / "evaluations")
    for run, row in zip(runs, parse_csv(tmp_path / "evaluations/comparison.csv"), strict=True):
        expected = json.loads((run / "results.json").read_text())["mean_class_accuracy"]
        assert float(row["mean_class_accuracy"]) == pytest.approx(expected)
    assert row["chains"] == "1"  # from its model

    # The second chain of the copy dips at sweep 17, and stays collapsed from sweep 18.
    collapsed = shutil.copytree(RELEASED / "sampling-output", tmp_path / "collapsed")
    lines = [line.split(",") for line in (collapsed / "traces.csv").read_text().splitlines()]
    for line in (*lines[-10:-4], *lines[-3:]):
        line[4] = "0.95"
    (collapsed / "traces.csv").write_text("\n".join(map(",".join, lines)))
    output = run_command("compare", RELEASED / "sampling-output", collapsed, "-o", tmp_path / "out")
    assert "collapsed collapsed in 1 of 2 chains, at sweep 18." in output.stdout
    assert "sampling-output collapsed" not in output.stdout
    rows = parse_csv(tmp_path / "out/comparison.csv")
    assert [row["collapsed_chains"] for row in rows] == ["0", "1"]
    assert float(rows[0]["perplexity"]) == pytest.approx(14.165, abs=1e-3)
    assert read_tree(RELEASED) == before


def test_compare_refuses_bad_input(tmp_path):
    evaluation, sampling = RELEASED / "evaluation-output", RELEASED / "sampling-output"
    damaged = shutil.copytree(sampling, tmp_path / "damaged")
    (damaged / "traces.csv").write_text("chain,sweep\n0,1\n")
    partial = Results.read(evaluation / "results.json")
    replace(partial, protocol={"n_splits": 9}).write(tmp_path / "partial")
    for runs, message in [
        ([evaluation], "at least two runs; got 1"),
        ([evaluation, evaluation], "given twice"),
        ([evaluation, sampling], "is a sampling run, but"),
        ([evaluation, tmp_path], "not a finished run"),
        ([evaluation, tmp_path / "absent"], "No such file"),
        ([evaluation, tmp_path / "partial"], "of 9 splits are finished"),
        ([sampling, damaged], "traces.csv: not the output of a sampling run (no field `n_themes`)"),
    ]:
        assert message in run_expecting_error("compare", *runs, "-o", tmp_path / "out")
        assert not (tmp_path / "out").exists()
    assert "earlier sampling run" in run_expecting_error(
        "compare", sampling, damaged, "-o", damaged
    )


@pytest.mark.parametrize(("dataset", "has_thesis"), [("caltech4", True), ("photos", False)])
def test_thesis_figures_are_printed_only_for_caltech4(dataset, has_thesis, tmp_path, capsys):
    labels = ["Faces", "Leopards", "Motorbikes", "airplanes"]
    split = SplitResult(labels, labels, labels, [1.0] * 4, {}, [], [], {}, {})
    for method in ("thesis-e1", "thesis-hdp"):
        results = Results(dataset, labels, {}, {}, 0, {}, [split], method=method)
        results.write(tmp_path / method)
    output = run_command("compare", *sorted(tmp_path.iterdir()), "-o", tmp_path / "out").stdout
    rows = [line.split()[3:] for line in output.splitlines() if "  in the thesis" in line]
    assert rows == [["68.0", "83.0", "86.0", "70.0", "76.75"]] * has_thesis
    dhdp.cli.results.print_results(Results.read(tmp_path / "thesis-e1/results.json"))
    assert ("76.75" in capsys.readouterr().out) == has_thesis


def test_saved_model_is_scored_without_its_training_images(sample_split, images, tmp_path):
    (train, test), path = sample_split, tmp_path / "model.dhdp"
    model = dhdp.make_classifier("spm", n_words=24).fit(train.images, train.labels)
    dhdp.save(model, path)
    renamed = shutil.copytree(images, tmp_path / "renamed")
    for image in list(renamed.glob("*/*.jpg")):
        image.rename(image.with_stem(f"copy-{image.stem}"))
    mirrored = renamed / train.labels[0] / "mirrored.jpg"
    ImageOps.mirror(Image.open(train.images[0])).save(mirrored, quality=95)
    output = run_command("evaluate", renamed, "--model", path, "-o", tmp_path / "out")
    assert "trained on 29 of 41 test images" in output.stderr
    (split,) = read_splits(tmp_path / "out")
    assert split.predicted == model.predict(test.images).tolist()
    assert np.allclose(split.scores, model.predict_proba(test.images).max(axis=1))

    output_model = tmp_path / "out/first-split.dhdp"
    message = run_expecting_error(
        "evaluate", images, "--model", output_model, "-o", tmp_path / "out"
    )
    assert "would replace" in message
    for image in test.images:
        (renamed / image.parent.name / f"copy-{image.name}").unlink()
    command = "evaluate", renamed, "--model", path, "-o", tmp_path / "other"
    assert "trained on all 29 test images" in run_expecting_error(*command)
    next(renamed.iterdir()).rename(renamed / "new")
    assert "'new' is not among the model's classes" in run_expecting_error(*command)


def test_saved_model_without_a_record_of_its_images_warns(sample_directories, tmp_path):
    images, masks = sample_directories
    model = dhdp.make_classifier("thesis-e2", n_words=24, n_sweeps=2)
    data = dhdp.load_dataset(images, masks).subset(range(0, 40, 5))
    model.fit(data.images, data.labels, data.masks).training_checksums_ = None
    dhdp.save(model, tmp_path / "model.dhdp")
    options = "--masks", masks, "--test", 2, "--model", tmp_path / "model.dhdp"
    output = run_command("evaluate", images, *options, "-o", tmp_path / "out")
    assert "does not record its training images" in output.stderr
    assert "8 images" in output.stdout and "mask IoU" in output.stdout
    assert "mean training mask" not in output.stdout


def test_single_class_is_scored_by_its_masks(sample_directories, tmp_path, monkeypatch):
    monkeypatch.setattr(figure_sets, "draw_evaluation_figures", draw_evaluation_figures)
    for source, name in zip(sample_directories, ("images", "masks"), strict=True):
        shutil.copytree(source / "ringed-disc", tmp_path / name / "disc")
    command, output = ("evaluate", tmp_path / "images", "--train", 5, "--test", 3), tmp_path / "out"
    assert "or masks of its test images" in run_expecting_error(*command, "-o", output)
    text = run_command(*command, "--masks", tmp_path / "masks", "-o", output).stdout
    assert "mask IoU" in text and "accuracy" not in text
    (split,) = read_splits(output)
    assert np.mean(split.mask_ious) > np.mean(split.mean_mask_ious) and not split.controls
    page = (output / "report.html").read_text("utf-8")
    assert "Mask IoU" in page and "ccuracy" not in page and "Themes" not in page
    assert (output / "masks.png").exists() and not (output / "confusion.png").exists()
