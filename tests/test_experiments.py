"""Every script in experiments/ runs at a tiny size, on a synthetic sample in Caltech's layout."""

import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import balanced_accuracy_score
from tiny_models import save_tiny

import dhdp
import experiments
from dhdp.datasets.splits import draw_splits
from experiments.benchmarks.measuring import simulate_corpus
from experiments.benchmarks.sampler_runs import draw_planted_corpus, run_sampler
from experiments.common import cache_results
from experiments.pretrained.feature_maps import attach_feature_maps
from experiments.pyramids.pooled_codes import load_pooled_codes
from experiments.study import Study, format_paired_difference
from shapemask.features.cache import copy_image
from shapemask.features.extractors import make_extractor

ROOT = Path(__file__).parents[1]
MODULES = {
    module.name: Path(module.module_finder.find_spec(module.name).origin).read_text("utf-8")
    for module in pkgutil.walk_packages(experiments.__path__, "experiments.")
}
SCRIPTS = {
    "test_" + name.removeprefix("experiments.").replace(".", "_"): name
    for name, source in MODULES.items()
    if "__main__" in source
}
CALTECH_4 = ("airplanes", "Faces", "Leopards", "Motorbikes")
CHANCE = 25  # percent, with four classes
TINY_PYRAMIDS = "--data caltech4 --train 4 --test 3 --word-fraction 0.02"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's resource usage")


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Caltech-4's classes and four more, of seven images each; background images; corpora."""
    root = tmp_path_factory.mktemp("data")
    image_root = root / "caltech-101" / "101_ObjectCategories"
    for seed, classes in enumerate([CALTECH_4, ("anchor", "bass", "crab", "dolphin")]):
        sources = dhdp.datasets.write_synthetic_sample(root / str(seed), 7, seed)
        for source, target in zip(
            sources, (image_root, image_root.with_name("Annotations")), strict=True
        ):
            for directory, name in zip(sorted(source.iterdir()), classes, strict=True):
                shutil.copytree(directory, target / name)
    images, _ = dhdp.datasets.write_synthetic_sample(root / "background", 1, 2)
    (image_root / "BACKGROUND_Google").mkdir()
    for index, path in enumerate(sorted(images.glob("*/*.jpg"))):
        path.rename(image_root / "BACKGROUND_Google" / f"{index}.jpg")

    counts = simulate_corpus(3000, 60, n_themes=8, document_length=50)
    entries = counts.tocoo()
    uci = [*counts.shape, counts.nnz]
    uci += map("{} {} {}".format, entries.row + 1, entries.col + 1, entries.data, strict=True)
    ldac = [
        f"{np.count_nonzero(row)} " + " ".join(f"{word}:{row[word]}" for word in row.nonzero()[0])
        for row in counts.toarray()
    ]
    for name, lines in (("kos/docword.kos.txt", uci), ("ap/ap.dat", ldac)):
        (path := root / "corpora" / name).parent.mkdir(parents=True)
        path.write_text("".join(f"{line}\n" for line in lines))
    return root


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The scripts share their cached runs, as they do in real use."""
    return tmp_path_factory.mktemp("output")


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    save_tiny(directory := tmp_path_factory.mktemp("backbone"), "registers")
    return str(directory)


@pytest.fixture
def run_script(request, data_directory, output_directory, tmp_path, monkeypatch, capsys):
    """A function that runs the script which the test is named after, and returns its `Output`."""
    monkeypatch.setenv("DHDP_DATA", str(data_directory))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (name,) = (
        SCRIPTS[key] for key in SCRIPTS if f"{request.node.originalname}_".startswith(f"{key}_")
    )

    def run(arguments=""):
        directories = [f"--output={output_directory}", f"--figures={tmp_path}"]
        import_module(name).main([*shlex.split(arguments), *directories])
        return Output(capsys.readouterr().out)

    return run


class Output(list):
    """A script's Markdown tables, each as its rows of cells below the header, and its `text`."""

    def __init__(self, text):
        self.text = text
        for table in re.findall(r"^\|---.*\n((?:\|.*\n)*)", text, re.MULTILINE):
            self.append([line[2:-2].split(" | ") for line in table.splitlines()])

    def get_row(self, name, table_index=0):
        """Return each cell's first number, or NaN, from the first row with this name."""
        _, *cells = next(row for row in self[table_index] if row[0] == name)
        return [parse_number(cell) for cell in cells]

    def get_column(self, index, table_index=0):
        return np.array([parse_number(row[index]) for row in self[table_index]])

    def find_numbers(self, pattern):
        return list(map(float, re.findall(pattern, self.text)))


def parse_number(cell):
    match = re.search(r"[-+]?\d[\d,]*(\.\d+)?", cell)
    return float(match[0].replace(",", "")) if match else np.nan


def assert_figures(directory, *names):
    assert {path.name for path in directory.glob("*.png")} == {f"{name}.png" for name in names}
    for path in directory.glob("*.png"):
        with Image.open(path) as image:
            assert np.ptp(np.asarray(image.convert("RGB")), axis=2).any(), "no data is drawn"


@pytest.mark.parametrize("test_name", SCRIPTS)
def test_every_script_has_a_test(test_name):
    assert test_name in globals()


def test_cached_results_are_reused_for_equal_arguments(tmp_path):
    calls = []

    def record_call(value):
        calls.append(value)
        return 2 * value

    assert [cache_results(record_call, tmp_path)(value) for value in (1, 1, 2)] == [2, 2, 4]
    assert calls == [1, 2]


def test_paired_difference_has_a_t_interval():
    # The standard error is 1 / √3, and t(0.975, 2) is 4.303.
    assert format_paired_difference([0.51, 0.62, 0.73], [0.5, 0.6, 0.7]) == "+2.00 (-0.48, +4.48)"


def test_figures(run_script, tmp_path):
    run_script("--names pyramid-layouts")
    assert_figures(tmp_path, "pyramid-layouts")


def test_recognition_caltech4(run_script, tmp_path):
    output = run_script("--train 3 --test 2 --splits 1 --words 40")
    assert output.text.count("  in the thesis") == 3 and len(output[0]) == 6
    for row in output[0]:
        *class_accuracies, mean = map(parse_number, row[1:])
        assert np.mean(class_accuracies) == pytest.approx(mean, abs=0.1)
    assert output.get_column(5).mean() > CHANCE
    assert_figures(tmp_path, "caltech4-accuracy", "themes-e1", "themes-e2")


def test_recognition_default_method(run_script):
    output = run_script("--train 3 --test 2 --splits 1 --unknown 2 1")
    assert len(output.get_row("unknown classes", 1)) == 5
    for table_index in (0, 2):
        accuracy, _, _, iou, mean_mask_iou = output.get_row("default", table_index)
        assert accuracy > 2 * CHANCE and iou > mean_mask_iou
    assert output.get_row("moved on a larger canvas")[3] > 0.2
    assert output.get_row("control: image size alone", 2)[0] == CHANCE


def test_recognition_ablations(run_script, tmp_path):
    output = run_script("--classes 2 --train 3 --test 3 --splits 1 --unknown 1 --word-fraction 0.1")
    accuracies, differences = output.get_column(1), output.get_column(2)
    assert accuracies[0] > 50
    assert differences == pytest.approx(accuracies - accuracies[0], abs=0.02)
    assert np.isnan(output.get_row("without masks")[3]) and output.get_row("default")[3] > 0.3
    development, evaluated = (set(x.split()) for x in re.findall("classes:(.*)", output.text))
    assert len(development | evaluated) == 4 and evaluated.isdisjoint(CALTECH_4)
    assert_figures(tmp_path, "calibration")


def test_recognition_discovery(run_script, backbone):
    sets = "--sets held-out caltech4 --classes 2 --images 6 --caltech4-images 3"
    rows = run_script(f"{sets} --seeds 1 --backbone {backbone}")[-1]
    assert [row[0] for row in rows[::4]] == [
        "held-out: 12 images, 2 classes",
        "caltech4: 12 images, 4 classes",
    ]
    assert [row[4] for row in rows[3::4]] == ["2", "4"]  # k-means is told the number
    assert parse_number(rows[3][2]) >= 50 and parse_number(rows[4][2]) > CHANCE


def test_recognition_masks(run_script):
    output = run_script("--train 3 --test 2 --unknown 2 --splits 1 --variants default all")
    ious, differences = output.get_column(1), output.get_column(2)
    assert differences == pytest.approx(ious - ious[0], abs=0.002)
    control = output.get_row("control: mean training mask")[0]
    assert min(output.get_row("default")[0], output.get_row("without all")[0]) > control
    assert len(output.find_numbers(r"empty masks, \w+ images: (\S+)")) == 2


def test_recognition_rich_get_richer(run_script, tmp_path):
    text = run_script("--dampings 1 --train 3 --words 40 --sweeps 5 --chains 2").text
    assert re.findall(r"^(thesis-\w+),dish_damping=1 ", text, re.MULTILINE)[:3] == [
        *("thesis-dhdp", "thesis-e1", "thesis-e2")
    ]
    assert_figures(tmp_path, "rich-get-richer")


def test_pyramids_layouts(run_script, tmp_path):
    run_script()
    assert_figures(tmp_path, "pyramid-layouts")


def test_pyramids_windows(run_script):
    output = run_script(f"{TINY_PYRAMIDS} --splits 1")
    assert list(map(len, output)) == [5, 4, 2, 4, 6, 6]
    grid_accuracy = output.get_row("grid")[0]
    assert grid_accuracy > CHANCE and output.get_row("ω = 0", 4)[0] == grid_accuracy


def test_codes_pooled_in_one_pass_equal_each_classifiers(data_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("DHDP_DATA", str(data_directory))
    study = Study("", f"{TINY_PYRAMIDS} --output {tmp_path} --figures {tmp_path}".split())
    variants = {"windows": "circle"}, {"layers": 2}, {"power": 0.5}
    classifiers = [
        study.make_classifier("spm", **settings | {"pooling": "max"}) for settings in variants
    ]
    for classifier in classifiers:
        codes = load_pooled_codes(study, classifier, study.splits[0][0], classifiers)
        classifier.fit(study.data.images, study.labels, background=study.data.background)
        np.testing.assert_array_equal(codes, list(classifier.map_pooled(list, study.data.images)))


def test_pyramids_mistakes(run_script):
    output = run_script(f"{TINY_PYRAMIDS} --label Faces")
    data = dhdp.load_dataset("caltech4")
    train, test = map(data.subset, draw_splits(data.labels, 4, 3)[0])
    classifier = dhdp.make_classifier("scspm", n_words=21)
    classifier.fit(train.images, train.labels, background=data.background)
    is_predicted, is_true = classifier.predict(test.images) == "Faces", test.labels == "Faces"
    expected = [sum(is_true & ~is_predicted), sum(is_predicted & ~is_true)]
    assert output.find_numbers(r"grid: (\d+) false") == expected
    assert Path(output.text.splitlines()[-1]).is_file()
    with pytest.raises(SystemExit, match="--label must be a class of caltech4; got 'cat'"):
        run_script(f"{TINY_PYRAMIDS} --label cat")


def test_pyramids_search(run_script, tmp_path):
    output = run_script(f"{TINY_PYRAMIDS} --splits 2")
    baseline_accuracy, _, window_count = output.get_row("all windows")
    assert baseline_accuracy > CHANCE and window_count == 21
    assert output.get_row("greedy")[2] < 21
    # The greedy path ends with all windows, so selecting on test images cannot score lower.
    assert output.get_row("greedy, chosen on test images")[0] >= baseline_accuracy
    assert_figures(tmp_path, "pyramid-search", "pyramid-arrangement")


def test_pyramids_scenes(run_script):
    output = run_script(f"{TINY_PYRAMIDS} --background 1 --splits 1")
    assert list(map(len, output)) == [6, 3, 3]
    circle_accuracy = output.get_row("circle")[0]
    assert circle_accuracy > CHANCE and output.get_row("all windows", 2)[0] == circle_accuracy


def test_recognition_unequal_classes(run_script):
    sizes = "--small 2 --large 5 --test 2 --splits 2 --word-fraction 0.02"
    output = run_script(f"--data caltech4 --classes Faces Leopards --methods spm {sizes}")
    *_, small_recall, large_recall, _ = output.get_row("`spm`")
    assert min(small_recall, large_recall) >= 50


def test_pyramids_fisher(run_script):
    output = run_script("--data caltech4 --train 3 --word-fraction 0.02")
    assert len(output[0]) == 7 and output.get_row("`fisher`")[0] > CHANCE


def test_pyramids_sliding_spm(run_script):
    output = run_script("--data caltech4 --train 2 --test 2 --splits 1 --word-fraction 0.02")
    assert list(map(len, output)) == [6, 11, 7]
    data = dhdp.load_dataset("caltech4")
    train, test = map(data.subset, draw_splits(data.labels, 2, 2)[0])
    classifier = dhdp.make_classifier("sspm", n_words=np.repeat([20, 16, 12, 8, 4], 3))
    predicted = classifier.fit(train.images, train.labels).predict(test.images)
    expected = f"{100 * balanced_accuracy_score(test.labels, predicted):.2f}"
    assert output[0][2] == ["harris-laplace", "D, 15 models", expected, expected]


def test_attached_feature_maps_replace_the_network(backbone, sample_split):
    extractor = make_extractor(backbone).load_weights()
    feature_maps = np.ones((1, extractor.backbone.n_cells, extractor.n_dimensions), np.float16)
    (image,) = attach_feature_maps(backbone, sample_split[0].images[:1], feature_maps)
    assert (extractor.extract_regions([copy_image(image)])[0].descriptors == 1).all()


def test_pretrained_windows(run_script, backbone):
    output = run_script(f"--data caltech4 --train 4 --test 3 --splits 1 --features {backbone}")
    data = dhdp.load_dataset("caltech4")
    train, test = map(data.subset, draw_splits(data.labels, 4, 3)[0])
    classifier = dhdp.make_classifier("scspm", features=backbone).fit(train.images, train.labels)
    expected = 100 * balanced_accuracy_score(test.labels, classifier.predict(test.images))
    assert output.get_row("Grid (the default)")[0] == pytest.approx(expected, abs=0.01)
    assert output.get_row("Whole image")[2] == output.get_row("Linear probe")[2] == 1


def test_pretrained_themes(run_script, backbone):
    output = run_script(f"--data caltech4 --train 4 --test 3 --splits 1 --features {backbone}")
    assert 0 < output.get_row("`dhdp`")[3] < 1
    assert output.get_row("control: image size alone")[0] == CHANCE
    assert len(output.find_numbers(r": mask IoU (\S+)")) == 4


def test_pretrained_settings(run_script, backbone):
    output = run_script(f"--data caltech4 --train 4 --images 4 --features {backbone}")
    defaults = output.get_row(backbone)
    assert output.get_row("224", 1) == [0.5, defaults[0], defaults[-2]]
    assert len(set(output.get_column(3, 1))) > 1  # the input's settings reach the voter


def test_benchmarks_pretrained(run_script, backbone):
    output = run_script(f"--classes 2 --train 3 --test 2 --features {backbone}")
    assert [row[1] for row in output[0]] == ["scspm", "dhdp", "dhdp, with masks"]
    assert all((output.get_column(index) > 0).all() for index in range(2, 6))


def test_benchmarks_kadir_brady(run_script):
    output = run_script("--heights 60 --images 1")
    milliseconds, peer_milliseconds, ratio = output.get_row("60")
    assert ratio == pytest.approx(peer_milliseconds / milliseconds, rel=0.3, abs=1)


def test_benchmarks_harris_laplace(run_script):
    output = run_script("--images 1")
    assert min(output.get_row("dhdp")) > 40  # percent of the points, under every transform
    assert output.get_row("dhdp", 2)[0] > 20


def test_benchmarks_voter(run_script):
    output = run_script("--masks 4 8 --test 2")
    assert output.get_column(0).tolist() == [4, 8] and np.isfinite(output.get_column(2)).all()


@linux_only
def test_benchmarks_pyramids(run_script):
    output = run_script(f"{TINY_PYRAMIDS} --large-images 60")
    patch_count, opencv_patch_count, *_ = output.find_numbers(r"(\d+) patches")
    assert patch_count == opencv_patch_count > 0
    (accuracy,) = output.find_numbers(r"train_svm: .* (\S+)%")
    assert output.find_numbers(r"LIBLINEAR, primal: .* (\S+)%") == [pytest.approx(accuracy, abs=9)]
    assert output.find_numbers(r"28 images: .* (\S+)%") == [accuracy]
    assert "231 refits" in output.text and "60 images, with a Gram matrix" in output.text


def test_benchmarks_pyramids_against_spams(run_script):
    pytest.importorskip("spams")
    output = run_script(f"{TINY_PYRAMIDS} --benchmarks coding")
    objective, peer_objective = output.find_numbers(r"objective (\S+)")
    assert objective == pytest.approx(peer_objective, rel=1e-5)


def test_benchmarks_functions(run_script):
    output = run_script("--tokens 2000 4000 --words 100")
    assert len(output[0]) == 24 and {len(row) for row in output[0]} == {5}
    assert all(np.isfinite(output.get_column(index)).all() for index in range(1, 5))


def test_recognition_shared_themes(run_script, output_directory):
    output = run_script("--sets caltech4 --seeds 1 --caltech-sizes 3 2")
    assert [row[1] for row in output[0]] == ["True", "False"]
    assert (output.get_column(6) > 50).all()  # chance is 25%
    assert (output_directory / "montage-caltech4.png").exists()


def test_benchmarks_sampler_worker():
    counts, themes = draw_planted_corpus(2, 20, 50, 100, (0.05, 0.01), seed=0)
    job = {"train": counts, "marks": [3, 30], "planted": themes}
    local, remote = (run_sampler(baseline, **job) for baseline in ("", ROOT))
    assert [row["log_joint"] for row in remote] == [row["log_joint"] for row in local]
    assert remote[-1]["recovered"] == 2


def test_benchmarks_perplexity(run_script, tmp_path):
    baseline = Path(dhdp.__file__).parents[1]  # this checkout, so both reach the same score
    output = run_script(
        f"--corpora KOS --n-seeds 1 --n-sweeps 100 --baseline-sweeps 100 --baseline '{baseline}'"
    )
    assert output[1][0][1] == "baseline, 100 sweeps, last"
    assert float(output[1][0][2]) == pytest.approx(float(output[0][0][2]), abs=0.6)
    assert (tmp_path / "perplexity.png").exists()


def test_benchmarks_throughput(run_script):
    output = run_script("--n-sweeps 10")
    assert len(output[0]) == 3
    assert (output.get_column(1) > 0).all()


def test_benchmarks_releases(run_script):
    sizes = "--n-train 3 --word-fraction 0.1 --planted-sizes 2 20 50 100 --lengths 50"
    output = run_script(f"--n-seeds 1 --n-sweeps 10 {sizes}")
    assert [row[0] for row in output[0]] == ["E1", "Default"]
    assert (output.get_column(1) < 0).all()  # log probabilities
    assert output[1][-1][1] == "2.0"


def test_benchmarks_mixing(run_script):
    sizes = "--planted-sizes 2 20 100 300 --length 100 --corpus KOS"
    output = run_script(f"--starts 1 --n-sweeps 45 --n-seeds 1 {sizes}")
    assert output.get_column(2).tolist() == [2, 2]


@linux_only
def test_benchmarks_scaling(run_script):
    output = run_script("--sizes 2000 --n-words 300 --command-sizes 2000 300 10 3")
    assert output[0][0][0] == "2,000"
    assert 0.05 < output.get_column(4)[0] < 2  # gigabytes


def test_benchmarks_theme_groups(run_script):
    output = run_script("--corpora kos --sizes 2 3 --n-sweeps 5 --lda-iterations 5 --lda-workers 1")
    assert [row[0] for row in output[0]] == ["2", "3"]
    assert (abs(output.get_column(1)) <= 1).all()


@linux_only
def test_benchmarks_commands(run_script):
    output = run_script("--benchmarks help mask predict-documents --sizes 2 --warm")
    names = [row[0].split("`")[1] for row in output[0]]
    assert names == ["--help", "sample", "train", "mask", "predict-documents"]
    assert (output.get_column(3)[1:] > 0.05).all()  # gigabytes


@linux_only
def test_fuzzing_fuzz(tmp_path):
    # A new process, because the script forks under a memory limit.
    command = [sys.executable, "-m", "experiments.fuzzing.fuzz", "--unchecked", "--seconds=0"]
    command += [f"--output={tmp_path}", f"--figures={tmp_path}"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    output = Output(process.stdout)
    suffixes = {Path(row[0]).suffix for row in output[0]}
    assert suffixes >= {".csv", ".tsv", ".jsonl", ".json", ".xml", ".tif", ".png", ".dhdp"}
    assert (output.get_column(1) + output.get_column(2) == 20).all()
    assert output.get_column(1).sum() > 100 and output.get_column(2).sum() > 100
