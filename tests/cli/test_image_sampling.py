"""`dhdp sample`, `plot` and `predict` on images."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
from command_line import parse_csv, read_tree, run_command, run_expecting_error
from PIL import Image

import dhdp
from dhdp.plot.galleries import build_galleries
from shapemask.features import extractors

SHORT = "--sweeps", 6, "--chains", 2, "--jobs", 1
SALIENT = "--features", "kadir-brady", *SHORT


@pytest.fixture
def skip_figures(monkeypatch):
    monkeypatch.setattr("dhdp.plot.report.sampler_report.draw_sampler_figures", lambda *_: [])


@pytest.fixture
def flat_directories(sample_directories, tmp_path):
    """Three images of each class in one directory, and their masks in another."""
    for source, name in zip(sample_directories, ("flat", "flat-masks"), strict=True):
        (tmp_path / name).mkdir()
        for path in source.glob("*/00[012].*"):
            shutil.copy(path, tmp_path / name / f"{path.parent.name}-{path.name}")
    return tmp_path / "flat", tmp_path / "flat-masks"


@pytest.fixture
def flat(flat_directories):
    return flat_directories[0]


@pytest.fixture(scope="module")
def labelled_run(sample_directories, tmp_path_factory):
    """A run on the whole sample's objects. Tests must not modify it."""
    (images, masks), run = sample_directories, tmp_path_factory.mktemp("images") / "run"
    options = "--masks", masks, "--set", "n_words=150", "--groups", 4, "--sweeps", 30
    run_command("sample", images, *options, "--chains", 2, "-o", run)
    return run


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(
        owner, name, lambda *args, **options: calls.append(1) or function(*args, **options)
    )
    return calls


def test_groups_recover_the_classes_and_are_shown(labelled_run):
    rows = parse_csv(labelled_run / "documents.csv")
    assert (rows[0]["document"], rows[0]["label"]) == ("chequered-cross/000.jpg", "chequered-cross")
    commonest = Counter((row["label"], row["group"]) for row in rows).most_common(4)
    assert len({group for (_, group), _ in commonest}) == 4
    assert sum(count for _, count in commonest) >= 36
    assert dhdp.load(labelled_run / "model.dhdp").burstiness
    html = (labelled_run / "report.html").read_text()
    assert html.count('class="gallery"') == html.count('class="gallery patches"') == 4
    assert str(labelled_run.parents[1]) not in html
    assert {"group-images.png", "group-patches.png"} <= read_tree(labelled_run).keys()


def test_stored_regions_lie_inside_the_masks(labelled_run, sample_directories):
    model = dhdp.load(labelled_run / "model.dhdp")
    for row, name in enumerate(model.document_ids_):
        mask = np.asarray(Image.open((sample_directories[1] / name).with_suffix(".png")))
        start, end = model.counts_.indptr[row : row + 2]
        x, y = (model.images_.entry_regions[start:end, :2] / 255 * mask.shape[::-1]).astype(int).T
        assert mask[y, x].mean() > 0.85


def test_predict_gives_the_groups_of_the_tables_and_continues_after_errors(
    labelled_run, flat, tmp_path
):
    (flat / "broken.jpg").write_text("no pixels")
    shutil.copy(labelled_run / "model.dhdp", tmp_path / "alone.dhdp")
    result = run_command("predict", tmp_path / "alone.dhdp", flat, status=2)
    assert "broken.jpg" in result.stderr
    tables = parse_csv(labelled_run / "documents.csv")
    expected = {str(flat / row["document"].replace("/", "-")): row["group"] for row in tables}
    rows = parse_csv(result.stdout)
    assert list(rows[0]) == ["document", "group", "proportion"]
    assert len(rows) == 12
    assert sum(row["group"] == expected[row["document"]] for row in rows) >= 10


def test_plot_cuts_again_without_features_or_images(flat, tmp_path, monkeypatch):
    run_command("sample", flat, *SALIENT, "-o", run := tmp_path / "run")
    assert {row["label"] for row in parse_csv(run / "documents.csv")} == {""}
    monkeypatch.delattr(extractors, "kadir_brady")
    run_command("plot", run, "--groups", 3, "-o", run)
    assert (run / "report.html").read_text().count('class="gallery"') == 3
    groups = dhdp.build_theme_tree(dhdp.load(run / "model.dhdp")).cut(3)
    assert sum(gallery.member_count for gallery in build_galleries(groups)) == 12
    shutil.rmtree(flat)
    assert "cannot be read" in run_command("plot", run, "-o", tmp_path / "moved").stderr


@pytest.mark.usefixtures("skip_figures")
def test_resume_equals_an_uninterrupted_run_and_describes_nothing(
    flat_directories, tmp_path, monkeypatch
):
    flat, masks = flat_directories
    options = *SALIENT, "--masks", masks, "--held-out", 0.2, "--set", "burn_in=4"
    run_command("sample", flat, *options, "--sweeps", 10, "-o", tmp_path / "expected")
    run_command("sample", flat, *options, "-o", run := tmp_path / "run")
    monkeypatch.delattr(extractors, "kadir_brady")
    command = "sample", flat, "--resume", "--jobs", 1, "-o", run
    run_command(*command, "--sweeps", 10)
    assert read_tree(run) == read_tree(tmp_path / "expected")
    assert json.loads((run / "summary.json").read_text())["perplexity"] > 1
    assert "features=kadir-brady, not dense" in run_expecting_error(*command, "--features=dense")
    first, second, *_ = sorted(flat.iterdir())
    shutil.copy(first, second)
    assert "other images" in run_expecting_error(*command)


@pytest.mark.usefixtures("skip_figures")
def test_the_thesis_run_has_the_thesis_defaults(flat, tmp_path):
    run_command(
        "sample", flat, *SALIENT, "--model", "dhdp", "--set", "tau=1.5", "-o", tmp_path / "a"
    )
    model = dhdp.load(tmp_path / "a/model.dhdp")
    assert (model.alpha, model.eta, model.start, model.table_damping) == (0.1, 0.05, "words", 0)
    assert (model.burstiness, model.tau, model.n_chains) == (False, 1.5, 2)


@pytest.mark.usefixtures("skip_figures")
def test_a_grid_detects_once_and_its_runs_are_ordinary(flat, tmp_path, monkeypatch):
    options = *SALIENT, "--model", "dhdp"
    values = "--set", "n_words=30", "--set", "dish_damping=1"
    run_command("sample", flat, *options, *values, "-o", tmp_path / "single")
    detections = count_calls(monkeypatch, extractors, "kadir_brady")
    descriptions = count_calls(monkeypatch, extractors, "orientation_histograms")
    vocabularies = count_calls(monkeypatch, dhdp.recognition.VisualWordVectorizer, "fit")
    command = "sample", flat, *options, "--grid", "n_words=20,30", "-o", tmp_path / "grid"
    run_command(*command, "--grid", "dish_damping=0,1")
    assert (len(detections), len(descriptions), len(vocabularies)) == (12, 12, 2)
    assert read_tree(tmp_path / "grid/n_words=30,dish_damping=1") == read_tree(tmp_path / "single")
    # New settings take their words from the finished ones.
    run_command(*command, "--grid", "dish_damping=0,0.5,1", "--resume")
    assert (len(detections), len(vocabularies)) == (12, 2)
    assert len(parse_csv(tmp_path / "grid/comparison.csv")) == 6


@pytest.mark.usefixtures("skip_figures")
def test_a_grid_describes_images_beyond_the_cache_once(flat, tmp_path, monkeypatch):
    monkeypatch.setattr(extractors.DenseExtractor, "cache_bytes", 2**23)
    calls = count_calls(monkeypatch, extractors.DenseExtractor, "_compute_regions")
    run_command("sample", flat, *SHORT, "--grid", "n_words=10,20", "-o", tmp_path / "grid")
    assert len(calls) == 12


@pytest.mark.usefixtures("skip_figures")
def test_a_mixed_directory_is_decided_by_options_or_a_clear_majority(flat, tmp_path):
    def list_suffixes(*options):
        command = "sample", flat, "--sweeps", 1, "--overwrite", "-o", tmp_path / "run"
        stderr = run_command(*command, *options).stderr
        rows = parse_csv(tmp_path / "run/documents.csv")
        return {row["document"][-4:] for row in rows}, "skipped" in stderr

    (flat / "notes.txt").write_text("taken in spring")
    assert list_suffixes("--held-out", 0.6) == ({".jpg"}, True)
    for index in range(8):
        (flat / f"{index}.txt").write_text("some more words")
    message = run_expecting_error("sample", flat, "-o", tmp_path / "other")
    assert "12 images and 9 text documents" in message
    assert list_suffixes("--format", "text") == ({".txt"}, True)
    assert list_suffixes("--features", "kadir-brady")[0] == {".jpg"}


@pytest.mark.usefixtures("skip_figures")
def test_blank_images_are_named_and_damaged_ones_refused(flat, tmp_path, monkeypatch):
    Image.new("L", (90, 90)).save(flat / "blank.png")
    assert "blank.png" in run_command("sample", flat, *SALIENT, "-o", tmp_path / "run").stderr
    (flat / "damaged.jpg").write_text("no pixels")
    monkeypatch.delattr(extractors, "kadir_brady")
    assert "damaged.jpg" in run_expecting_error("sample", flat, *SALIENT, "-o", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_misspelt_data_set_is_a_missing_file(tmp_path):
    message = run_expecting_error("sample", "caltech5", "--features=dense", "-o", tmp_path / "run")
    assert "caltech5: No such file" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--features=dense --min-df=2", "`min_df` applies only to documents"),
        ("--min-df=2", "`min_df` applies only to documents"),
        ("--features=dens", "did you mean dense"),
        ("--set=n_words=0", "n_words"),
        ("--object-labels=1", "needs `masks`"),
        ("--grid=eta=0.1,-1", "eta"),
        ("--grid=tau=1,2", "no parameter 'tau'"),
        ("--sweeps=3 --grid=sweeps=1,2", "conflicts"),
    ],
)
def test_invalid_options_are_refused_before_any_features(
    flat, tmp_path, monkeypatch, options, message
):
    monkeypatch.delattr(extractors, "dense_sift")
    assert message in run_expecting_error("sample", flat, *options.split(), "-o", tmp_path / "run")
    assert not (tmp_path / "run").exists()
